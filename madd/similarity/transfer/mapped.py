"""Solving one model, and using its policy and its abstract results on another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from madd.meta.knowledge import KnowledgeBase
from madd.meta.knowledge_base.cache import Memory
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.model.query import Query
from madd.policies.policy import Policy, ValueFunction
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError
from madd.runtime.results import Result
from madd.runtime.work import SECOND, attempt
from madd.similarity.deciding.profile import Profile, pays_at_horizon
from madd.similarity.deciding.verdicts import Finding
from madd.similarity.matching.closeness import TOLERANCE
from madd.similarity.reducing.maps import ModelMap, Renamed
from madd.similarity.reuse.aligning import align
from madd.similarity.reuse.recognition import solve_with
from madd.solving.evaluation import evaluate
from madd.solving.explicit.compiling import compile_backup
from madd.solving.solution import Solution
from madd.solving.solver import solve

_ACCURACY = 1e-6  # of a value, as a share of its size
_RETRIES = 3
_ALIGNING = 10 * SECOND


@dataclass(frozen=True)
class Work(Result):
    """The abstract results that solving computed and reused, and its time."""

    computed: int
    reused: int
    seconds: float

    _keys = "computed reused seconds"


@dataclass(frozen=True, eq=False)
class Transfer(Result):
    """A's optimal `policy` and `values` in the names of B, and how that policy fares there.

    `value` and `optimum` are those of B's start, or means over all states if it has none. `warm` is the work
    of solving B after A, putting it in A's order included; `cold` is that of solving B alone, if measured.
    """

    policy: Policy
    values: ValueFunction
    is_exact: bool  # whether the verdict alone proves the policy optimal
    value: float
    optimum: float
    loss: float
    warm: Work
    cold: Work | None
    margin: float  # a loss up to this is within the errors of solving, and is given as 0
    is_mean: bool
    chances: tuple[float, float] | None  # of a goal that comes first, if the policy's is below the best

    _keys = "exact value optimum loss margin warm cold"

    @property
    def exact(self) -> bool:
        """`is_exact`, under its name in JSON."""
        return self.is_exact

    @property
    def summary(self) -> str:
        """A sentence that says what the policy is worth in B, and what it loses."""
        where = "on average over the states of B" if self.is_mean else "at the start of B"
        worth = f"The optimal policy of A is worth {self.value:.8g} {where}"
        if self.chances:
            own, best = self.chances
            return (
                f"{worth}, but reaches the goal with probability {own:.12g}, where {best:.12g} is possible."
            )
        if self.loss:
            return f"{worth}, where the optimum is {self.optimum:.8g}: a loss of {self.loss:.4g}."
        if self.is_exact:
            return f"{worth}. It is optimal in B too, as the mapping proves."
        within = f" to within {self.margin:.2g}" if self.margin else ""
        return f"{worth}. That is the optimum{within}, although the mapping does not promise it."

    def __repr__(self) -> str:
        return f"Transfer(value {self.value:.10g}, optimum {self.optimum:.10g}, loss {self.loss:.4g})"


def transfer(
    a: Profile, b: Profile, given: MDP, finding: Finding, kb: Memory, measure: bool, is_promised: bool
) -> Transfer:
    """`given` is B with the final reward that its profile may leave out."""
    first, second, model_map = _prepared(a, b, finding)
    tried = b.reduction.stripped if finding.verdict == "homomorphic" else b.mdp
    if pays_at_horizon(given) and not pays_at_horizon(b.mdp):
        second = tried = given
    everywhere = b.mdp.initial is None

    def warmly(mdp: MDP, all_states: bool = False, **asked: Any) -> Solution:
        return solve(mdp, Query(**asked), all_states=all_states, kb=kb, answer=partial(solve_with, kb))

    with kb.in_use():
        if not everywhere and first.initial and (finding.mapping is None or first.horizon != second.horizon):
            # B may come to a state at a step at which A cannot. A solves all that it has listed.
            compile_backup(replace(Problem.of(first), horizon=None))
        run = partial(warmly, first, all_states=everywhere and finding.mapping is not None)
        source = _sharpened(run(), run)
    if source.value is not None and math.isinf(source.value):
        raise InputError(
            "every policy of A has an infinite total, so none is better than another; "
            "give A a horizon, or a discount below 1"
        )

    watch = Stopwatch()
    aligned = None if finding.mapping is None else attempt(_ALIGNING, partial(align, second, first))
    target = warmly(aligned or second)
    warm = Work(target.abr.computed, target.abr.reused, watch.seconds)
    alone = solve(second, kb=KnowledgeBase()) if measure else None
    cold = Work(alone.abr.computed, alone.abr.reused, alone.seconds) if alone else None

    policy = model_map.carry(source.policy)
    followed = _sharpened(evaluate(tried, policy), partial(evaluate, tried, policy))
    target = _sharpened(target, partial(warmly, aligned or second))
    value, optimum = _headline(followed), _headline(target)
    # Both are known to within their error bounds only, and A's policy is optimal to within its tolerance.
    margin = 2 * (followed.error_bound + target.error_bound)
    if is_promised:
        margin = max(margin, 2 * source.problem.tolerance)
    gap = 0.0 if value == optimum else target.problem.sign * (optimum - value)
    chances = followed.goal_probability, target.goal_probability
    missed = chances if chances[1] is not None and chances[0] < (1 - TOLERANCE) * chances[1] else None
    loss = math.inf if missed else gap if gap > margin else 0.0  # no saving makes up for a missed goal
    is_exact = is_promised and not loss  # over many steps, numbers that count as equal can come to matter
    values = model_map.carry(source.values)
    return Transfer(policy, values, is_exact, value, optimum, loss, warm, cold, margin, everywhere, missed)


def _sharpened(result: Any, run: Callable[..., Any]) -> Any:
    """The result, found anew while it is too small for the tolerance, which is absolute, to give its digits."""
    for _ in range(_RETRIES if result.horizon is None else 0):
        if result.error_bound <= _ACCURACY * (size := abs(_headline(result))) or size >= 1:
            break
        try:
            result = run(tolerance=_ACCURACY / 2 * max(size, result.error_bound))
        except InputError:  # floating point can do no better
            break
    return result


def _prepared(a: Profile, b: Profile, finding: Finding) -> tuple[MDP, MDP, ModelMap]:
    """The two models to solve, the first from where B starts, and the map from the first to B."""
    assert finding.model_map is not None
    if finding.mapping is None:
        return a.reduction.stripped, b.reduction.stripped, finding.model_map
    (first, second), back = (graph.form.mdp for graph in finding.graphs), finding.mapping.inverse
    kept = {name: name for name in first.action_names}, b.reduction.kept_for
    model_map = (
        Renamed.of(first, b.mdp, finding.mapping, kept)
        if finding.verdict == "homomorphic"
        else finding.model_map
    )
    return replace(first, initial=second.initial and back.network(second.initial)), second, model_map


def _headline(result: Any) -> float:
    """The value of the start or the mean; 0 if the error bound leaves it no digit."""
    value = float(result.mean if result.value is None else result.value)
    return 0.0 if abs(value) <= result.error_bound < math.inf else value
