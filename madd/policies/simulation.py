"""Seeded episodes of a policy, run side by side, with a confidence interval for its value."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from madd.meta.circuit import Vector
from madd.model.mdp import MDP
from madd.model.query import Asked, Objective, query_of
from madd.policies.episodes import Episode, Episodes, is_negligible
from madd.policies.following import chooser_of, posed
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError
from madd.runtime.results import Result, Tabular, beside, stacked
from madd.runtime.text import counted
from madd.statespace.sources import simulator_of

RANDOM = "random"
MAX_STEPS = 10_000  # of an episode without a horizon, by default


@dataclass(frozen=True, eq=False)
class Simulation(Result, Tabular):
    """The mean return of some episodes, and an interval that holds the policy's value with this confidence.

    `unfinished` episodes were cut off while more could still be earned. The mean counts what they had
    earned by then, and the interval allows for the least and the most that they might have added.
    """

    mean: float
    interval: tuple[float, float]
    confidence: float
    standard_error: float
    episodes: int
    unfinished: int
    goal_rate: float | None
    objective: Objective
    horizon: int | None
    discount: float
    returns: Vector = field(repr=False)
    steps: Vector = field(repr=False)
    notes: tuple[str, ...] = ()  # what the reader assumed
    recorded: tuple[Episode, ...] = field(default=(), repr=False)  # the first so many episodes, step by step

    _keys = """objective horizon discount mean interval confidence standard_error episodes unfinished goal_rate
        mean_steps recorded notes"""

    @property
    def mean_steps(self) -> float:
        """The length of the average episode."""
        return float(self.steps.mean())

    def columns(self, steps: bool = False) -> dict[str, Any]:
        """A row for each episode; or with `steps`, for each step of those that were recorded."""
        if not steps:
            return {"episode": np.arange(self.episodes), "return": self.returns, "steps": self.steps}
        if not self.recorded:
            raise InputError("no episode was recorded; simulate with record=True")
        numbered = enumerate(self.recorded)
        return stacked(beside({"episode": np.full(len(x.states), i)}, x.columns()) for i, x in numbered)

    def __repr__(self) -> str:
        interval = "{:g}% interval {:.6g} to {:.6g}".format(100 * self.confidence, *self.interval)
        return f"Simulation({counted(self.episodes, 'episode')}, {self.objective}, mean {self.mean:.6g}, {interval})"


def simulate(
    mdp: MDP,
    policy: Any,
    *,
    episodes: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    max_steps: int | None = None,
    record: int = 0,
    **asked: Unpack[Asked],
) -> Simulation:
    """The mean return of a `policy` in so many `episodes` of `mdp`, with an interval of this `confidence`.

    The policy is any that `evaluate` takes; or "random" or None, which picks among the actions that apply.
    The same `seed` gives the same episodes. They are cut off after `max_steps`, which is by default the horizon, and
    10,000 without one. The first `record` of them, or with True all, are kept step by step in `recorded`.
    What is `asked` is as for `solve`. A model without an initial state starts uniformly at random.
    """
    for name, number, least in (
        ("episodes", episodes, 1),
        ("seed", seed, 0),
        ("record", record, 0),
        ("max_steps", max_steps or 0, 0),
    ):
        if not isinstance(number, Integral) or number < least:
            raise InputError(f"expected a whole number of at least {least} for {name}, found {number!r}")
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"expected a confidence between 0 and 1, found {confidence!r}")
    problem = posed(mdp, policy, query_of(asked))
    model = problem.mdp
    simulator = simulator_of(model)
    names = simulator.controls.variables if simulator.controls else model.action_names
    is_random = policy is None or (isinstance(policy, str) and policy == RANDOM and RANDOM not in names)
    if max_steps is None:
        max_steps = MAX_STEPS if problem.horizon is None else problem.horizon
    chooser = None if is_random else chooser_of(model, policy, simulator.controls)
    random, record = np.random.default_rng(seed), episodes if record is True else record
    return summary_of(Episodes(problem, simulator, chooser, episodes, max_steps, random, record), confidence)


def summary_of(run: Episodes, confidence: float) -> Simulation:
    """What some episodes say of their policy. The interval allows for whatever those that were cut off might add."""
    problem, earned, left, notes = run.problem, run.earned, run.weights_left, run.problem.mdp.notes
    if problem.objective == "average-reward":
        earned, left = earned / max(run.max_steps, 1), 0 * left
        notes += (
            f"the mean and the interval are of the reward per step over the first {run.max_steps:,} steps",
        )
    is_proportion, returns = problem.objective == "goal-probability", problem.sign * earned + 0.0
    low, high = sorted(
        problem.sign * _end(earned + left * np.where(left, bound, 0), side, confidence, is_proportion) + 0.0
        for side, bound in zip((-1, 1), problem.first_bounds())
    )
    return Simulation(
        mean=float(returns.mean()),
        interval=(low, high),
        confidence=confidence,
        standard_error=_standard_error(returns),
        episodes=len(returns),
        unfinished=int(np.sum(~is_negligible(problem, left[left > 0]))),
        goal_rate=None if vars(problem.mdp)["goal"] is None else float(run.succeeded.mean()),
        objective=problem.objective,
        horizon=problem.horizon,
        discount=problem.discount,
        returns=returns,
        steps=run.steps,
        notes=notes,
        recorded=run.recorded(returns),
    )


def _standard_error(sample: Vector) -> float:
    if len(sample) < 2 or not np.isfinite(sample).all():
        return math.inf
    return float(sample.std(ddof=1)) / math.sqrt(len(sample))


def _end(sample: Vector, side: int, confidence: float, is_proportion: bool) -> float:
    """One end of the interval: Clopper and Pearson's for a proportion, and else Student's."""
    with setting_up():
        from scipy.special import betaincinv, stdtrit
    count, tail = len(sample), (1 - confidence) / 2
    if is_proportion:
        hits = int(sample.sum()) if side < 0 else count - int(sample.sum())
        bound = float(betaincinv(hits, count - hits + 1, tail)) if hits else 0.0
        return bound if side < 0 else 1 - bound
    if np.isinf(sample).any():
        return -math.inf if sample.min() == -math.inf else math.inf
    if count < 2:
        return side * math.inf
    return float(sample.mean() - side * stdtrit(count - 1, tail) * _standard_error(sample))
