"""The probability of a goal within a budget, one epoch of remaining budget after another.

A counter in the state multiplies the states by the budget. This explores the model once without it, and sweeps
the choices that cost nothing in topological order (Hartmanns, Junges, Katoen and Quatmann's sequential approach).
"""

from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.meta.diagram import Diagram
from madd.meta.rows import from_rows
from madd.model.checked.model import CommandModel
from madd.model.functions import NO_ACTION
from madd.model.problem import Problem
from madd.policies.policy import Policy, ValueFunction
from madd.runtime import limits, progress, work
from madd.runtime.errors import LimitReached
from madd.runtime.kernels import Loop
from madd.solving.explicit.backups import Explicit
from madd.solving.explicit.compiling import compile_backup
from madd.solving.solution import Solution
from madd.solving.ties import ROUNDING
from madd.solving.topological.graph import Components
from madd.solving.topological.sparse import INDEX, Rows

DOING = "solving the epochs of a reward bound"
_EDGES_PER_UNIT = 300
_UNDERFLOW = 1e-290


def solve_epochs(problem: Problem, uncounted: CommandModel) -> Solution:
    """The solution of a problem whose last variable counts the reward of the model without it."""
    plain = Problem.of(uncounted)
    epochs = _Epochs(problem, Explicit(plain, *compile_backup(plain)))
    value = float(epochs.first[0][epochs.bellman.initial[0][0]])
    error = epochs.relative_error * value + _UNDERFLOW
    if epochs.relative_error > problem.tolerance / 2:
        raise LimitReached("rounding over so many epochs may exceed the tolerance")
    mdp, errors = problem.mdp, epochs.relative_error + _UNDERFLOW
    return Solution(
        problem,
        Policy(mdp.variables, mdp.action_names, None, lambda _: _Table(epochs, 1)),
        value=value,
        error_bound=error,
        start_error_bound=error,
        global_error_bound=errors,
        loss_bound=2 * error,
        table=ValueFunction(mdp.variables, None, lambda _: _Table(epochs, 0)),
        explored=len(epochs.bellman.explored),
    )


class _Epochs:
    def __init__(self, problem: Problem, bellman: Explicit) -> None:
        self.problem, self.bellman, explored = problem, bellman, bellman.explored
        self.count = problem.mdp.variables[-1].arity - 1  # the counter's last value is past the bound
        choices, heads, self._chances = explored.transitions(bellman.weights)
        edges = offsets(np.bincount(choices, minlength=len(explored.actions)))
        self._rows = Rows(*(each.astype(INDEX) for each in (explored.starts, edges, heads)))
        costs = bellman.choice_rewards()
        if (costs < 0).any() or (costs % 1).any():
            raise LimitReached("the rewards are not whole multiples of a unit")
        self._costs = costs.clip(max=self.count).astype(np.int64)
        self._order, is_last = Components.of(self._rows, costs == 0)
        if not is_last.all():
            raise LimitReached("choices that cost nothing form a cycle")
        depths = np.zeros(len(explored), np.int64)
        _measure_depths(len(heads), self._rows, self._costs, self._order, depths)
        steps, widest = (int(depths.max()) + 1) * self.count, int(np.diff(edges).max(initial=0))
        self.relative_error = 1.01 * steps * 2 * (bellman.noise + ROUNDING * widest)
        self.first = self._run(None)

    def _run(self, kept: Vector | None) -> tuple[Vector, Vector]:
        """The values and actions with the whole budget. All epochs' are written to `kept`, by what has been spent."""
        explored, size = self.bellman.explored, len(self._chances)
        window = int(self._costs[self._costs < self.count].max(initial=0)) + 1
        limits.reserve(8 * window * len(explored), DOING)
        values, picks = np.tile(explored.goals.astype(float), (window, 1)), np.zeros(len(explored), INDEX)
        arrays = self._rows, self._chances, self._costs, self._order, values, picks
        for budget in range(self.count):
            progress.report(DOING, budget, self.count)
            work.spend(5 + size / _EDGES_PER_UNIT, DOING)
            _sweep(size * self.count, *arrays, budget, float(self.problem.sign))
            if kept is not None or budget == self.count - 1:
                found = values[budget % window], self.bellman.actions_of(picks[self.bellman.going])
            if kept is not None:
                kept[:, self.count - 1 - budget] = found
        return found

    @cached_property
    def tables(self) -> Vector:
        """Values and actions, by what has been spent and by state. They are large, so they wait for a reader."""
        limits.reserve(16 * (self.count + 1) * len(self.bellman.explored), DOING)
        kept = np.zeros((2, self.count + 1, len(self.bellman.explored)))
        kept[1, -1] = NO_ACTION
        self._run(kept)
        return kept


class _Table:
    """The values (0) or the actions (1) of states with a counter."""

    def __init__(self, epochs: _Epochs, part: int) -> None:
        self._epochs, self._part, self.columns = epochs, part, epochs.problem.mdp.variables

    def at(self, states: Indices) -> Vector:
        epochs, spent = self._epochs, states[:, -1]
        numbers = epochs.bellman.numbers(states)
        found = (
            epochs.tables[self._part][spent, numbers] if spent.any() else epochs.first[self._part][numbers]
        )
        return np.where(numbers >= 0, found, np.nan)

    def diagram(self) -> Diagram:
        bellman, table = self._epochs.bellman, self._epochs.tables[self._part]
        limits.reserve(table.size * (60 + 8 * len(self.columns)), DOING)
        states = bellman.generator.layout.unpack(bellman.explored.states)
        spent = np.repeat(np.arange(len(table), dtype=np.min_scalar_type(len(table))), len(states))
        rows = np.column_stack([np.tile(states, (len(table), 1)), spent])
        return from_rows(self.columns, rows, table.ravel())


@Loop
def _measure_depths(rows: Rows, costs: Any, order: Any, depths: Any) -> None:
    """The most free steps that can follow each other from each state."""
    for v in order:
        for c in range(rows.starts[v], rows.starts[v + 1]):
            for e in range(rows.edges[c], rows.edges[c + 1]):
                if costs[c] == 0 and rows.heads[e] != v:
                    depths[v] = max(depths[v], depths[rows.heads[e]] + 1)


@Loop
def _sweep(
    rows: Rows, chances: Any, costs: Any, order: Any, values: Any, picks: Any, budget: int, sign: float
) -> None:
    """One epoch, in its row of the ring `values`. A free choice is repeated until it moves."""
    now = budget % len(values)
    for v in order:
        best = -2.0
        for c in range(rows.starts[v], rows.starts[v + 1]):
            cost, total, onward = costs[c], 0.0, 0.0
            if cost <= budget:
                then = now - cost if cost <= now else now - cost + len(values)
                for e in range(rows.edges[c], rows.edges[c + 1]):
                    if cost or rows.heads[e] != v:
                        total += chances[e] * values[then, rows.heads[e]]
                        onward += chances[e]
            worth = sign * total / onward if total else 0.0
            if worth > best:
                best, picks[v] = worth, c
        if best > -2:
            values[now, v] = abs(best)
