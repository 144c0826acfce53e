"""Transfer between models that only share motifs: weights are fitted in A, and acted on in B as they are."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from madd.meta.knowledge import KnowledgeBase
from madd.meta.knowledge_base.cache import Memory
from madd.model.controls import NOOP
from madd.model.dead_ends import DeadEnd
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import FeatureValues
from madd.policies.policy import LookaheadPolicy
from madd.policies.simulation import Simulation, simulate
from madd.runtime.clock import Stopwatch
from madd.runtime.results import Result
from madd.similarity.many import distinct
from madd.similarity.motifs.neighbourhoods import Census
from madd.similarity.transfer.features import Basis
from madd.similarity.transfer.fitting import acting_on, fitted
from madd.similarity.transfer.mapped import Work
from madd.solving.portfolio import ENGINES
from madd.solving.solution import Solution
from madd.solving.solver import solve

_EPISODES, _STEPS = 300, 1000  # in B; the steps are for episodes that neither a horizon nor a discount ends


@dataclass(frozen=True, eq=False)
class MotifTransfer(Result):
    """A `policy` for B that acts on `weights` which were fitted in A alone, and its mean return in B.

    The `baselines` are the returns of random play, of doing nothing if B has such an action, and of the same
    policy with zero weights. B is solved only when `optimum` or what follows from it is read. `warm` is the work
    of making B's policy with the abstract results of A, and `cold` that without them, if measured.
    """

    policy: LookaheadPolicy
    weights: dict[str, float]
    warm: Work
    cold: Work | None
    _problem: Problem = field(repr=False)
    _runs: dict[str, Simulation | None] = field(
        repr=False
    )  # None for a policy that meets a forbidden dead end
    _solve: Callable[[], Solution] = field(repr=False)

    is_exact = exact = False
    _keys = """exact value interval baselines helps optimum is_optimum_proved loss share summary weights warm cold
        supplied seconds_saved"""

    def _mean(self, name: str) -> float:
        return run.mean if (run := self._runs[name]) else -self._problem.sign * math.inf

    @property
    def value(self) -> float:
        return self._mean("transfer")

    @property
    def interval(self) -> tuple[float, float]:
        """It holds the policy's value with 95% confidence."""
        return run.interval if (run := self._runs["transfer"]) else (self.value, self.value)

    @property
    def baselines(self) -> dict[str, float]:
        return {name: self._mean(name) for name in self._runs if name != "transfer"}

    @property
    def _rival(self) -> str:
        return max(self.baselines, key=lambda name: self._problem.sign * self._mean(name))

    @property
    def helps(self) -> bool:
        """Whether the policy beats every baseline by more than the errors of simulating."""
        own, rival = self._runs["transfer"], self._runs[self._rival]
        if own is None or (own.unfinished and self._problem.needs_goal):  # its true cost may be anything
            return False
        errors = (run.standard_error for run in (own, rival) if run and math.isfinite(run.mean))
        return self._problem.sign * (self.value - self._mean(self._rival)) > 2 * math.hypot(*errors)

    @cached_property
    def _own(self) -> Solution:
        return self._solve()

    @property
    def optimum(self) -> float:
        """The optimum of B if `is_optimum_proved`, and else the return of the best policy that was found for B."""
        return float(self._own.value or 0)

    @property
    def is_optimum_proved(self) -> bool:
        return self._own.episodes is None

    @property
    def yardstick(self) -> str:
        """What `optimum` is, in words."""
        return "the optimum of B" if self.is_optimum_proved else "the best policy found for B"

    @property
    def loss(self) -> float:
        """How far the return falls short of `optimum`. The errors of simulating can make it negative."""
        return 0.0 if self.value == self.optimum else self._problem.sign * (self.optimum - self.value)

    @property
    def share(self) -> float | None:
        """The share of the gain from the best baseline to `optimum` that the policy wins, if there is a finite one."""
        base = self._mean(self._rival)
        gain = self.optimum - base
        return (self.value - base) / gain if 0 < self._problem.sign * gain < math.inf else None

    @property
    def supplied(self) -> int | None:
        """The abstract results that B did not have to compute, thanks to the knowledge base."""
        return None if self.cold is None else self.cold.computed - self.warm.computed

    @property
    def seconds_saved(self) -> float | None:
        return None if self.cold is None else self.cold.seconds - self.warm.seconds

    @property
    def summary(self) -> str:
        returns = f"The weights of A return {self.value:.5g} in B"
        rivals = (
            f"{self._mean(self._rival):.5g} for {self._rival} and {self.optimum:.5g} for {self.yardstick}"
        )
        if not self.helps:
            return f"Transfer does not help. {returns}, against {rivals}."
        share = "" if self.share is None else f": {self.share:.0%} of the gain"
        return f"Transfer helps. {returns}, against {rivals}{share}."

    def __repr__(self) -> str:
        return f"MotifTransfer(value {self.value:.6g}, {self._rival} {self._mean(self._rival):.6g})"


def transfer(
    a: Census, b: Census, posed: tuple[MDP, MDP], kb: Memory, measure: bool, seconds: float
) -> MotifTransfer:
    """`seconds` is the counted work for solving B on its own."""
    (source, target), given = map(Problem.of, posed), posed[1]
    with kb.in_use():
        basis = Basis(source, a)
        weights = fitted(source, basis.program(source, a), basis.features)

    def made(memory: Memory) -> tuple[Lookahead, Work]:
        watch, before = Stopwatch(), memory.counts.copy()
        with memory.in_use():
            acting = acting_on(target, FeatureValues(basis.program(target, b), weights))
        used = memory.counts - before
        return acting, Work(used.computed, used.reused, watch.seconds)

    if measure:
        made(KnowledgeBase())  # so that neither timing pays for what B makes on first use
    acting, warm = made(kb)
    policy = LookaheadPolicy(acting, target.horizon)
    assert acting.values is not None
    weightless = replace(acting, values=replace(acting.values, weights=0 * weights))
    policies = {
        "transfer": policy,
        "random play": None,
        "zero weights": LookaheadPolicy(weightless, target.horizon),
    }
    runs = {name: _played(target, given, each) for name, each in policies.items()}
    if (idle := _idle_action(b)) is not None:
        runs["doing nothing"] = _played(target, given, idle)
    engine = replace(ENGINES["approximate"], seconds=seconds)  # type: ignore[type-var]
    names = distinct(map(str, basis.features))
    return MotifTransfer(
        policy,
        dict(zip(names, weights[-1].tolist())),
        warm,
        made(KnowledgeBase())[1] if measure else None,
        target,
        runs,
        lambda: solve(given, method=engine),
    )


def _played(problem: Problem, mdp: MDP, policy: Any) -> Simulation | None:
    try:
        return simulate(mdp, policy, episodes=_EPISODES, max_steps=_STEPS if problem.is_total else None)
    except DeadEnd:
        return None


def _idle_action(census: Census) -> str | None:
    """RDDL's noop, or else an action that always applies and gives every variable its usual CPT."""
    influences = census.influences
    busy = {name for x in influences.mdp.variables for name in influences.special_actions(x)}
    free = [action.name for action in influences.mdp.actions if not action.precondition]
    return NOOP if NOOP in free else next((name for name in free if name not in busy), None)
