"""Solving one model, and using its policy and its abstract results on another."""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from madd.mdp.explicit.compiling import compile_backup
from madd.mdp.matching import align
from madd.mdp.model import MDP
from madd.mdp.network import Network
from madd.mdp.policies.evaluation import evaluate
from madd.mdp.policies.policy import Policy, ValueFunction
from madd.mdp.problem import Problem
from madd.mdp.solution import Solution
from madd.mdp.solver import solve
from madd.meta import memory
from madd.meta.knowledge import KnowledgeBase
from madd.meta.memory import Memory
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError
from madd.similarity.bridges import Bridge, Renamed
from madd.similarity.profile import Profile, pays_at_horizon
from madd.similarity.verdicts import SAME_PROBLEM, Finding


@dataclass(frozen=True)
class Work:
    """The abstract results that solving computed and reused, and its time."""

    computed: int
    reused: int
    seconds: float


@dataclass(frozen=True, eq=False)
class Transfer:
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

    @property
    def summary(self) -> str:
        if not self.loss:
            why = "as the mapping proves" if self.is_exact else "although the mapping does not promise it"
            return f"The optimal policy of A is optimal in B too, {why}: it is worth {self.value:.8g} there."
        return (
            f"The optimal policy of A is worth {self.value:.8g} in B, where the optimum is {self.optimum:.8g}: "
            f"a loss of {self.loss:.4g}."
        )

    def __repr__(self) -> str:
        return f"Transfer(value {self.value:.10g}, optimum {self.optimum:.10g}, loss {self.loss:.4g})"

    def to_json(self) -> dict[str, Any]:
        return {
            "exact": self.is_exact,
            "value": self.value,
            "optimum": self.optimum,
            "loss": self.loss,
            "warm": vars(self.warm),
            "cold": self.cold and vars(self.cold),
        }


def transfer(a: Profile, b: Profile, given: MDP, finding: Finding, kb: Memory, measure: bool) -> Transfer:
    """`given` is B with the final reward that its profile may leave out."""
    first, second, bridge = _prepared(a, b, finding)
    tried = b.reduction.stripped if finding.verdict == "homomorphic" else b.mdp
    if other_ending := pays_at_horizon(given) and not pays_at_horizon(b.mdp):
        second = tried = given
    everywhere = b.mdp.initial is None
    with kb.in_use():
        if not everywhere and first.initial and (finding.mapping is None or first.horizon != second.horizon):
            # B may come to a state at a step at which A cannot. A solves all that it has listed.
            deque(compile_backup(replace(Problem.of(first), horizon=None), False), maxlen=0)
        source = solve(first, all_states=everywhere and finding.mapping is not None)
    if source.value is not None and math.isinf(source.value):
        raise InputError(
            "every policy of A has an infinite total, so none is better than another; "
            "give A a horizon, or a discount below 1"
        )

    watch = Stopwatch()
    aligned = None if finding.mapping is None else align(second, first)
    with kb.in_use():
        target = solve(aligned or second)
    warm = _work(target, watch.seconds)
    empty = None if memory.chosen() is None else KnowledgeBase()  # the one in use would spare it the work
    cold = _work(alone := solve(second, kb=empty), alone.seconds) if measure else None

    policy = bridge.carry(source.policy)
    followed = evaluate(tried, policy)
    value, optimum = _headline(followed), _headline(target)
    # Both are known to within their error bounds only.
    gap = 0.0 if value == optimum else target.problem.sign * (optimum - value)
    loss = gap if gap > max(2 * target.problem.tolerance, followed.error_bound + target.error_bound) else 0.0
    is_same = finding.verdict in SAME_PROBLEM and _setting(source) == _setting(target) and not other_ending
    is_exact = is_same and not loss  # over many steps, numbers that count as equal can come to matter
    return Transfer(policy, bridge.carry(source.values), is_exact, value, optimum, loss, warm, cold)


def _prepared(a: Profile, b: Profile, finding: Finding) -> tuple[MDP, MDP, Bridge]:
    """The two models to solve, the first from where B starts, and the bridge from the first to B."""
    assert finding.bridge is not None
    if finding.mapping is None:
        return a.reduction.stripped, b.reduction.stripped, finding.bridge
    first, second = (graph.form.mdp for graph in finding.graphs)
    bridge, back = finding.bridge, finding.mapping.inverse
    if finding.verdict == "homomorphic":
        kept = {action.name: action.name for action in first.actions}
        bridge = Renamed.of(first, b.mdp, finding.mapping, (kept, b.reduction.kept_for))
    initial = second.initial and Network(
        {back.variables[y]: back.table(y, table) for y, table in second.initial.effects.items()},
        second.initial.draws,
    )
    return replace(first, initial=initial), second, bridge


def _work(solution: Solution, seconds: float) -> Work:
    return Work(solution.abr.computed, solution.abr.reused, seconds)


def _headline(result: Any) -> float:
    return float(result.mean if result.value is None else result.value)


def _setting(solution: Solution) -> tuple[object, ...]:
    return solution.objective, solution.horizon, round(solution.discount, 9)
