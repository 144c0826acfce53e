"""Transfer between models that only share motifs: weights are fitted in A, and acted on in B as they are."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.knowledge import KnowledgeBase
from madd.meta.knowledge_base.cache import Memory
from madd.model.controls import NOOP
from madd.model.dead_ends import DeadEnd
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.policies.following import chooser_of
from madd.policies.lookahead import loops
from madd.policies.lookahead.aggregate import aggregate_of
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.programs import Program
from madd.policies.lookahead.values import FeatureValues
from madd.policies.policy import LookaheadPolicy
from madd.policies.simulation import Episodes, Simulation, simulate
from madd.runtime.clock import Stopwatch
from madd.runtime.results import Result
from madd.similarity.motifs.neighbourhoods import Census
from madd.similarity.transfer.features import Basis, Feature
from madd.similarity.transfer.mapped import Work
from madd.similarity.wording import distinct
from madd.solving.approximate.learning import walk
from madd.solving.portfolio import ENGINES
from madd.solving.solution import Solution
from madd.solving.solver import solve
from madd.statespace.sources import first_states, generator_of

_EPISODES, _LONGEST = 300, 1000  # in B; the steps are for episodes that neither a horizon nor a discount ends
_STEPS = 60  # the most that get weights of their own, and that an episode takes
_STATES = 2000  # about so many join the sample in each round
_NOISE = 0.3  # the greatest share of random actions in an episode that follows a policy
_ROUNDS = 3
_RIDGE, _TABLE_RIDGE = 0.1, 1e-6  # of a feature's variance; those that say nearly the same need much
_DIVERGED = 1e4  # times what all the steps can earn
_TRIALS = 200  # episodes by which a round's policy is judged
_HASTE = 0.99  # the discount of a policy that would otherwise have no reason to get anywhere


@dataclass(frozen=True, eq=False, repr=False)
class MotifTransfer(Result):
    """A `policy` for B that acts on `weights` which were fitted in A alone, and its mean return in B.

    B is solved only when `optimum` or what follows from it is read. `warm` is the work of making B's policy
    with the abstract results of A, and `cold` that without them, if it was measured.
    """

    policy: LookaheadPolicy
    weights: dict[str, float]
    warm: Work
    cold: Work | None
    _problem: Problem
    _runs: dict[str, Simulation | None]  # None for a policy that meets a forbidden dead end
    _solve: Callable[[], Solution]

    is_exact = exact = False
    _keys = """exact value interval baselines helps optimum is_optimum_proved loss share summary weights warm cold
        supplied seconds_saved"""

    def _mean(self, name: str) -> float:
        return run.mean if (run := self._runs[name]) else -self._problem.sign * math.inf

    @property
    def value(self) -> float:
        """The policy's mean return in B."""
        return self._mean("transfer")

    @property
    def interval(self) -> tuple[float, float]:
        """The range that holds the policy's true value with 95% confidence."""
        return run.interval if (run := self._runs["transfer"]) else (self.value, self.value)

    @property
    def baselines(self) -> dict[str, float]:
        """The mean returns in B of random play, of zero weights, and of doing nothing if B can."""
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
        """Whether B was solved exactly in the time that it was given."""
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
        """The time that the abstract results of A saved B, if it was measured."""
        return None if self.cold is None else self.cold.seconds - self.warm.seconds

    @property
    def summary(self) -> str:
        """A sentence that says whether the transfer helps, and by how much."""
        returns = f"The policy from A earns about {self.value:.5g} in simulations of B"
        rivals = (
            f"{self._mean(self._rival):.5g} for {self._rival} and {self.optimum:.5g} for {self.yardstick}"
        )
        if not self.helps:
            return f"Transfer does not help. {returns}, against {rivals}."
        share = "" if self.share is None else f": {self.share:.0%} of the gain from the one to the other"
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
        weights = _fitted(source, basis.program(source, a), basis.features)

    def made(memory: Memory, weights: Vector = weights) -> tuple[LookaheadPolicy, Work]:
        watch, before = Stopwatch(), memory.counts.copy()
        with memory.in_use():
            acting = _acting_on(target, FeatureValues(basis.program(target, b), weights))
        used = memory.counts - before
        return LookaheadPolicy(acting, target.horizon), Work(used.computed, used.reused, watch.seconds)

    def played(policy: Any) -> Simulation | None:
        with suppress(DeadEnd):
            return simulate(
                given, policy, episodes=_EPISODES, max_steps=_LONGEST if target.is_total else None
            )
        return None

    weightless, _ = made(KnowledgeBase(), 0 * weights)  # first, so that no timing pays for B's first use
    policy, warm = made(kb)
    cold = made(KnowledgeBase())[1] if measure else None
    runs = {"transfer": played(policy), "random play": played(None), "zero weights": played(weightless)}
    if (idle := _idle_action(b)) is not None:
        runs["doing nothing"] = played(idle)
    engine = replace(ENGINES["approximate"], seconds=seconds)  # type: ignore[type-var]
    named = dict(zip(distinct(map(str, basis.features)), weights[-1].tolist()))
    return MotifTransfer(policy, named, warm, cold, target, runs, partial(solve, given, method=engine))


def _idle_action(census: Census) -> str | None:
    """RDDL's noop, or else an action that always applies and gives every variable its usual CPT."""
    influences = census.influences
    busy = {name for x in influences.mdp.variables for name in influences.special_actions(x)}
    free = [action.name for action in influences.mdp.actions if not action.precondition]
    return NOOP if NOOP in free else next((name for name in free if name not in busy), None)


def _acting_on(problem: Problem, values: FeatureValues | None) -> Lookahead:
    """What takes the action that is best for one step, and then by these values."""
    return Lookahead(aggregate_of(problem), _HASTE if problem.is_total else problem.discount, values=values)


def _fitted(problem: Problem, program: Program, features: Sequence[Feature]) -> Vector:
    """The weights of the round whose policy does best. Each round adds that policy's states to the sample."""
    greedy, simulator, random = _acting_on(problem, None), generator_of(problem.mdp), np.random.default_rng(0)
    steps = max(min(problem.horizon or _STEPS, _STEPS), 1)

    def worth(values: FeatureValues) -> tuple[float, float]:
        chooser = chooser_of(problem.mdp, LookaheadPolicy(replace(greedy, values=values), problem.horizon))
        try:
            run = Episodes(problem, simulator, chooser, _TRIALS, steps, np.random.default_rng(1))
        except DeadEnd:
            return -math.inf, -math.inf
        return run.succeeded.mean() * (problem.needs_goal or problem.puts_goal_first), run.earned.mean()

    worths: dict[FeatureValues, tuple[float, float]] = {}
    sample, best = list[Indices](), None
    ridge = np.array([_TABLE_RIDGE if each.is_table else _RIDGE for each in features])
    noise = np.linspace(0, _NOISE, _STATES // steps)
    for _ in range(_ROUNDS):
        starts, guide = first_states(problem.mdp, len(noise), random), best and replace(greedy, values=best)
        sample.append(walk(simulator, starts, guide, range(steps, 0, -1), noise, random))
        values = FeatureValues(program, _backups(greedy, program, np.concatenate(sample), steps, ridge))
        worths[values] = worth(values)
        best = max(worths, key=worths.__getitem__)
    assert best is not None
    return best.weights


def _backups(greedy: Lookahead, program: Program, states: Indices, steps: int, ridge: Vector) -> Vector:
    """A row of weights for each number of steps to go: the least-squares fit to a backup of the row before."""
    model, marginals = greedy.model, greedy.model.marginals(states)
    features = loops.run(program, marginals).astype(float)
    means, spreads = features.mean(axis=1), features.std(axis=1)
    spreads[spreads <= 1e-6 * np.abs(means)] = math.inf  # such a feature gets no weight
    scores = (features - means[:, None]) / spreads[:, None]
    solver = np.linalg.solve(scores @ scores.T + np.diag(ridge * len(states)), scores)
    rows, last = list[Vector](), model.ending
    for _ in range(steps):
        targets = greedy.best(states, marginals, last)[1].astype(float)
        if rows and not np.abs(targets).max() < _DIVERGED * steps:
            break
        weights = solver @ targets / spreads
        weights[0] = (targets.mean() - weights @ means) / means[0]
        rows.append(weights)
        last = loops.Weighted(program, weights)
    return model.scale * np.array(rows)
