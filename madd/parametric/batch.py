"""Solving a class at many points: together where one structure serves them all, else one by one."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.loops import LANES
from madd.model.cone_of_influence import count_choices
from madd.model.distribution import FLOAT_SLACK
from madd.model.functions import NO_ACTION
from madd.model.mdp import MDP
from madd.model.problem import LARGEST_REWARD, Problem
from madd.model.query import Query
from madd.model.states import row_of
from madd.parametric.gradient import pull_back
from madd.parametric.points import Points
from madd.runtime import limits, progress
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, MemoryLimit, naming
from madd.runtime.system import cores
from madd.runtime.tasks import results
from madd.solving.dead_ends import is_doomed
from madd.solving.explicit.backups import Explicit, PerState
from madd.solving.explicit.compiling import compile_backup
from madd.solving.explicit.engine import iterate
from madd.solving.outcome import Outcome
from madd.solving.solution import Solution
from madd.solving.solver import solve
from madd.solving.value_iteration import to_convergence, to_horizon
from madd.statespace.backup import Backup
from madd.statespace.explore import dead_ends
from madd.statespace.generator import NextStateGenerator

_BATCH_BYTES = 512 * limits.MEGABYTE  # beyond this a batch only misses the processor's cache more often
_BATCH_FROM, _LUMPED_FROM = 6, 8  # points
_EXPLORED_UP_TO = 2**22  # choices of a model without a start; beyond that its diagrams are the better hope
_WORTH_THREADS = 10_000  # states
_ALIKE = 10  # the ratio up to which the values of two points are of one size
_PATIENCE = 3000  # discounted backups of a batch, before each point gets its own policy iteration


class Answer(NamedTuple):
    """What is known of one point."""

    value: float
    action: str | None
    gradient: Vector | None
    error: float
    goal_probability: float | None


@dataclass(frozen=True)
class Job:
    """The points of a sweep that have one query, with all that it takes to solve them in any process.

    `compiled` is the backup of the class, in which every open probability counts as possible. Without it,
    `mdp` is bound to each point, or read again if it has an `origin` and lacks those parameters.
    """

    mdp: MDP
    query: Query
    names: tuple[str, ...]
    gradient: bool
    points: Vector  # a column for each name
    rows: Indices  # of those points in the sweep
    varied: dict[str, float]  # the fields of the query that the sweep has set
    problem: Problem | None = None
    compiled: tuple[NextStateGenerator, Backup] | None = None
    lumps: tuple[Backup, Any] | None = None  # a smaller backup, and its components if they are known

    def part(self, piece: slice) -> "Job":
        return replace(self, points=self.points[piece], rows=self.rows[piece])

    def compiling(self) -> "Job":
        """For a class in which all the names are open: the job with its backup, if there is room for that."""
        problem = Problem.of_class(self.mdp, self.query)
        if self.gradient and problem.objective == "average-reward":
            raise InputError("the objective average-reward gives no derivatives; sweep it without a gradient")
        may_be_symbolic = problem.mdp.initial is None and not (self.gradient or problem.is_total)
        if may_be_symbolic and count_choices(problem.mdp) > _EXPLORED_UP_TO:
            return self
        try:
            job = replace(self, problem=problem, compiled=compile_backup(problem))
        except MemoryLimit:
            if self.gradient:
                raise
            return self
        can_merge = problem.is_checked and problem.is_total and problem.objective != "average-reward"
        return job._lumping() if can_merge and len(self.rows) >= _LUMPED_FROM else job

    def _lumping(self) -> "Job":
        """The job that answers from merged states. A solve at one point shows what the graph settles."""
        if not (
            self.problem and self.compiled and (replayed := self._replayed(self.points[len(self.rows) // 2]))
        ):
            return self
        with setting_up():
            from madd.parametric.lumping import lumped
        problem, backup, outcome = self.problem, self.compiled[1], replayed[0]
        assert isinstance(outcome.errors, PerState)
        values, is_exact = np.abs(outcome.value), outcome.errors.numbers == 0
        sure, lost = is_exact & (values == 1), is_exact & (values == 0)
        if problem.objective != "goal-probability":
            sure, lost = np.zeros(len(backup), bool), np.isinf(values) & (problem.objective == "goal-cost")
        if (sure | lost)[: backup.layers[0]].any():  # the start must keep its choices
            return replace(self, lumps=(lumped(backup, sure & False, lost & False)[0], None))
        return replace(self, lumps=lumped(backup, sure, lost))

    @property
    def lanes(self) -> int:
        """How many points to solve at once."""
        if self.problem is None or self.compiled is None:
            return 1
        if self.lumps and len(self.lumps[0]) > _WORTH_THREADS:
            return LANES
        if self.problem.horizon is None and (self.gradient or self.problem.is_total):
            return 1
        generator, backup = self.compiled
        if self.problem.puts_goal_first or (self.mdp.may_get_stuck and dead_ends(generator, backup).any()):
            return 1  # each point has its own open choices
        size = backup.working_bytes
        if self.gradient:
            size = 2 * size + 8 * (130 * len(backup) + 4 * len(backup.actions))
        return LANES if LANES * size < min(_BATCH_BYTES, limits.bytes_left() / 2) else 1

    def answers(self) -> Iterator[list[Answer]]:
        """Those of all points, a few at a time."""
        for start in range(0, len(self.points), lanes := self.lanes):
            points = self.points[start : start + lanes]
            with progress.muted() if len(self.points) > lanes or self.varied else nullcontext():
                if self.lumps and len(points) > 1:
                    with ThreadPoolExecutor(cores()) as crew:
                        found = list(results(crew, self._alone, zip(points), "sweeping"))
                else:
                    found = self._together(points) or list(map(self._alone, points))
            yield found

    def _together(self, rows: Vector) -> list[Answer] | None:
        if len(rows) < _BATCH_FROM:
            return None
        bellman, points = self._bellman(rows[np.arange(LANES).clip(max=len(rows) - 1)])
        if (horizon := bellman.problem.horizon) is None:
            outcome = to_convergence(bellman, patience=_PATIENCE)
        else:
            outcome = to_horizon(bellman, horizon, self.gradient)
        # A batch has one error bound, which its largest values decide. Alone, a point may do better.
        least = np.abs(_summary(bellman, outcome)).min()
        spoilt = outcome.error > bellman.problem.tolerance and np.abs(outcome.value).max() > _ALIKE * least
        return None if spoilt or not outcome.converged else self._read(outcome, points, rows)

    def _replayed(self, row: Vector) -> tuple[Outcome, Points] | None:
        if self.compiled is None:
            return None
        bellman, points = self._bellman(row)
        # A sum that never ends is all or nothing, so graph analysis must see the transitions as they are.
        if (bellman.problem.is_total and not _all_possible(bellman, points)) or is_doomed(bellman):
            return None
        with naming(self._at(row)):
            return iterate(bellman), points

    def solution(self, row: Vector, all_states: bool = False) -> Solution:
        """The whole solution at one point."""
        replayed = None if all_states else replace(self, lumps=None)._replayed(row)
        if replayed is None or replayed[0].loss > replayed[0].bellman.problem.tolerance:
            return self._solved(row, all_states)
        return replayed[0].solution(route="explicit")

    def _alone(self, row: Vector) -> Answer:
        if replayed := self._replayed(row):
            return self._read(*replayed, row[None, :])[0]
        found = self._solved(row)
        gradient = np.full(len(self.names), math.nan) if self.gradient else None
        value = found.mean if found.value is None else found.value
        assert value is not None
        return Answer(value, found.action, gradient, found.error_bound, found.goal_probability)

    def _solved(self, row: Vector, all_states: bool = False) -> Solution:
        """The member at this point, with exact numbers and a structure of its own."""
        point = {name: int(x) if x.is_integer() else x for name, x in zip(self.names, row.tolist())}
        with naming(self._at(row)):
            reread = self.mdp.provenance.origin if point.keys() - self.mdp.parameters.keys() else None
            member = reread(parameters=point) if reread else self.mdp.bind(point) if point else self.mdp
            return solve(member, self.query, all_states=all_states)

    def _bellman(self, rows: Vector) -> tuple[Explicit, Points]:
        assert self.problem and self.compiled
        present = {name: float(value) for name, value in self.mdp.parameters.items()}
        points = Points(present | dict(zip(self.names, rows.T)))
        generator, initial = self.compiled[0], self.problem.mdp.initial
        tables = () if initial is None else (*initial.effects.values(), *initial.draws.values())
        first = [distribution for table in tables for distribution in table.values]
        numbers, runs = generator.distributions
        sizes = [*runs, *(len(each.support) for each in first)]
        chances = points([*numbers, *(p for each in first for p in each.probabilities)])
        totals = np.add.reduceat(chances, np.cumsum([0, *sizes[:-1]])) if sizes else chances
        rewards = points([*generator.rewards, self.problem.mdp.goal_reward])
        for fault, wrong in (
            ("a probability outside 0 to 1", ~(np.abs(chances - 0.5) <= 0.5 + FLOAT_SLACK)),
            ("probabilities that do not sum to 1", np.abs(totals - 1) > FLOAT_SLACK),
            (
                "a reward that is not finite, or too large for floating point",
                ~(abs(rewards) <= LARGEST_REWARD),
            ),
        ):
            if wrong.any():
                culprit = np.atleast_2d(rows)[np.atleast_1d(wrong.any(axis=0)).argmax()]
                raise InputError(f"{self._at(culprit)}: the model has {fault}")
        backup, components = self.lumps or (self.compiled[1], None)
        bellman = Explicit(self.problem, generator, backup, points)
        bellman.components = components
        support_matters = self.problem.is_total or self.problem.puts_goal_first or self.mdp.may_get_stuck
        negligible = 4 * np.finfo(float).eps if support_matters else 0  # as in 1 - 0.7 - 0.3
        bellman.weights[bellman.weights < negligible] = 0
        return bellman, points

    def _read(self, outcome: Outcome, points: Points, rows: Vector) -> list[Answer]:
        bellman = outcome.bellman
        assert isinstance(bellman, Explicit)
        problem, mdp = bellman.problem, bellman.problem.mdp
        values = problem.sign * _summary(bellman, outcome) + 0.0
        actions, leads = np.full(len(values), NO_ACTION), np.full(len(values), np.inf)
        if mdp.initial_state is not None and problem.horizon != 0:
            if outcome.policy:
                actions[:] = outcome.policy.at(row_of(mdp.variables, mdp.initial_state)[None, :])
            else:
                actions[:], leads[:] = bellman.first_action(outcome.following(problem.horizon))
        actions[np.isinf(values)] = NO_ACTION
        gradients: Sequence[Any] = [None] * len(values)
        if self.gradient:
            with np.errstate(invalid="ignore"):
                pull_back(bellman, outcome, points)
            found = problem.sign * points.gradient(self.names).reshape(len(self.names), len(values)).T + 0.0
            gradients = list(np.where(np.isfinite(values)[:, None], found, math.nan))
        names = [None if number == NO_ACTION else mdp.actions[number].name for number in actions]
        if outcome.loss > problem.tolerance:  # doubles cannot settle a close call
            for i in np.flatnonzero(leads[: len(rows)] <= outcome.loss):
                names[i] = self._solved(rows[i]).action
        rest = outcome.error_at_start, outcome.goal_probability
        return [Answer(*own, *rest) for own in zip(values[: len(rows)].tolist(), names, gradients)]

    def _at(self, row: Vector) -> str:
        point = (*self.varied.items(), *zip(self.names, row))
        return "at " + ", ".join(f"{name}={value:g}" for name, value in point)


def _summary(bellman: Explicit, outcome: Outcome) -> Vector:
    """For each point, the value at the start, or without one the mean."""
    if bellman.problem.mdp.initial is None:
        return np.atleast_1d(bellman.mean(bellman.doomed(outcome.value, bellman.problem.horizon)))
    return np.atleast_1d(bellman.at_start(outcome.value))


def _all_possible(bellman: Explicit, points: Points) -> bool:
    """Whether every transition and first state that the class lists can occur at this point."""
    chances = [] if bellman.problem.mdp.initial is None else bellman.initial[1]
    return bool(bellman.weights.all() and points(chances).all())
