"""Value functions as one number per explored state, backed up by replay."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta import loops
from madd.meta.circuit import Replay, Vector, offsets, spans
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, exact
from madd.meta.rows import from_rows
from madd.model.functions import NO_ACTION, DiagramFunction
from madd.model.problem import Problem
from madd.model.states import initial_states
from madd.runtime import limits
from madd.runtime.kernels import has_machine_code, has_room_for_numba
from madd.runtime.work import spend
from madd.solving.bellman import Bellman
from madd.solving.explicit.repeating import repeated
from madd.solving.narrowing import Criterion
from madd.solving.outcome import Outcome
from madd.solving.ties import least_tied
from madd.solving.value_iteration import to_convergence
from madd.statespace.backup import Backup
from madd.statespace.explore import dead_ends
from madd.statespace.generator import NextStateGenerator

TOO_COARSE = "the model's matrices hold doubles, which are too coarse for the tolerance"

_PIECE = 15_000  # states whose temporaries fit the processor's cache
_PATIENCE = 500  # discounted backups before the topological solver takes over
_FUSED_FROM = 3e7  # operations in all; from here on compiled loops repay loading numba
_LONG, _SMALL = 10_000, 20_000  # backups are `repeated` from this horizon on, up to so many operations
_DOUBLES = partial(np.array, dtype=float)


class Explicit(Bellman):
    """`floats` turns a list of the model's numbers into a vector, or a batch with a column per instance.

    Its sets of choices are packed bits.
    """

    # The strongly connected components, if an earlier solve has found them and ended all states that the graph settles.
    components: tuple[Indices, Indices] | None = None
    roundoff = 0.0  # the relative error of the weights, if the exact ones are not at hand

    def __init__(
        self,
        problem: Problem,
        generator: NextStateGenerator,
        backup: Backup,
        floats: Callable[[Sequence[Number]], Vector] = _DOUBLES,
    ) -> None:
        self.problem, self.generator, self.explored, self.floats = problem, generator, backup, floats
        self.weights, self.rewards = floats(generator.weights), floats(generator.rewards)
        lanes = math.prod(self.weights.shape[1:])
        limits.reserve(lanes * backup.working_bytes, "binding the model's numbers")
        self.state_rewards = column_sums(self.rewards, backup.state_rewards)
        self._kind_rewards = backup.kind_rewards.total(self.rewards)
        self.discount = floats([exact(problem.mdp.discount)]).flat[0]

        operations = (
            4 + sum(2 * stage.widest for stage in backup.circuit.stages) + sum(generator.reward_terms)
        )
        is_exact = self.weights.dtype == object
        self.noise = 0.0 if is_exact else operations * float(np.finfo(self.weights.dtype).eps)
        gains, losses = self.rewards.clip(min=0), -self.rewards.clip(max=0)
        self.reward_bounds = self._greatest_sum(gains), self._greatest_sum(losses)
        self._work = 30 + lanes * backup_size(backup) / 512
        self._scratch = threading.local()

    @cached_property
    def replay(self) -> Replay:
        work, is_batch = (
            backup_size(self.explored) * min(self.problem.horizon or 100, 1000),
            self.weights.ndim > 1,
        )
        fused = is_batch or (work > _FUSED_FROM / (100 if has_machine_code() else 1) and has_room_for_numba())
        return self.explored.circuit.bind(self.weights, fused and self.weights.dtype == float)

    def converged(self) -> Outcome:
        """Under a discount, what the quickest iteration finds before it runs out of patience."""
        return to_convergence(self, patience=_PATIENCE)

    def __reduce__(self) -> tuple[Any, ...]:
        return Explicit, (self.problem, self.generator, self.explored, self.floats)

    def _greatest_sum(self, sizes: Vector) -> float:
        """A bound on the sum of these sizes over the terms of any one reward."""
        if not sizes.any():
            return 0.0
        explored = self.explored
        shared = (column_sums(sizes, rows).max() for rows in (explored.state_rewards, explored.final_rewards))
        return float(max(shared) + explored.kind_rewards.total(sizes).max(initial=0))

    def reward_magnitudes(self) -> Vector:
        """For each choice, the sum of the sizes of the terms of its reward."""
        return self.choice_rewards(np.abs(self.rewards))

    def choice_rewards(self, terms: Vector | None = None) -> Vector:
        """What each choice earns, its state's reward included, with the model's own terms or with these."""
        explored, terms = self.explored, self.rewards if terms is None else terms
        shared = np.repeat(column_sums(terms, explored.state_rewards), np.diff(explored.starts), axis=0)
        return shared + explored.kind_rewards.total(terms).take(explored.kinds, axis=0)

    def start(self) -> Vector:
        value = column_sums(self.rewards, self.explored.final_rewards)
        value[self.explored.ended] = 0
        value[self.explored.goals] = self.floats([self.problem.mdp.goal_reward])[0]
        return value

    def cells(self, value: Vector) -> Vector:
        """The discounted expectations of a value, valid until the next call."""
        spend(self._work, "backing up values")
        discounted = value if self.discount == 1 else self.discount * value
        self._scratch.cells = self.replay.cells(discounted, getattr(self._scratch, "cells", None))
        return self._scratch.cells

    def q(self, cells: Vector, choices: Any = slice(None)) -> Vector:
        """The choices' worth, without the reward that their state earns under any action."""
        worth = cells.take(self.explored.circuit.outputs[choices], axis=0)
        if len(self.explored.kind_rewards.slots):
            worth += self._kind_rewards.take(self.explored.kinds[choices], axis=0)
        return worth

    def _open_q(self, cells: Vector, bits: Vector | None, choices: slice = slice(0, None)) -> Vector:
        """`q`, but minus infinity for the choices that are not among these."""
        return _only(bits, self.q(cells, choices), choices.start)

    def goals(self) -> Vector:
        return self.explored.goals.astype(self.weights.dtype)

    def dead_ends(self) -> Vector | None:
        dead = dead_ends(self.generator, self.explored)
        return dead.astype(self.weights.dtype) if dead.any() else None

    def narrowed(self, criterion: Criterion, score: Vector, choices: Any) -> tuple[Vector, Any]:
        limits.reserve(32 * len(self.explored.actions), "narrowing the choices")
        owners, best = self.explored.owners, criterion.ends.copy()
        expected = (
            self.q(self.cells(score)) + self.state_rewards[owners] if criterion.earns else self.replay(score)
        )
        expected = _only(choices, criterion.level(expected))
        best[self.going] = np.maximum.reduceat(expected, self._runs[:-1])
        kept = expected >= criterion.floor(best)[owners]
        return best, None if kept.all() else np.packbits(kept)

    def _doomed(self, value: Vector, doom: Vector) -> Vector:
        return np.where(doom, -np.inf, value)

    def pruned(self) -> "Explicit":
        """Without a horizon: the operator that lacks the choices which risk a dead end.

        A doomed state keeps one, which leads straight to a dead end, so that its cycles count for nothing.
        """
        if (doom := self.narrowing.doom) is None:
            return self
        explored = self.explored
        is_doomed, is_first = doom[explored.owners] > 0, np.diff(explored.owners, prepend=-1) > 0
        kept = np.where(is_doomed, is_first, _only(self.narrowing.open(None), np.zeros(len(is_first))) == 0)
        outputs = np.where(is_doomed, int(doom.argmax()), explored.circuit.outputs)
        fewer = replace(
            explored,
            starts=offsets(kept)[explored.starts],
            actions=explored.actions[kept],
            kinds=explored.kinds[kept],
            circuit=replace(explored.circuit, outputs=outputs[kept]),
        )
        return Explicit(self.problem, self.generator, fewer, self.floats)

    def _best(self, cells: Vector, base: Vector, idle: Vector, bits: Vector | None) -> Vector:
        """In each state, `base` plus the greatest worth of an open choice, or `idle` if there is none."""
        explored = self.explored
        if self.replay.fused and bits is None:
            limits.reserve(base.nbytes, "backing up values")
            best = np.empty(base.shape)
            choices = explored.starts, explored.circuit.outputs, explored.kinds, self._kind_rewards
            loops.run(loops.maxima, len(best), len(explored.actions), best, cells, *choices, base, idle)
            return best
        best, going = idle.copy(), self.going
        if len(going):
            best[going] = base[going] + np.maximum.reduceat(self._open_q(cells, bits), self._runs[:-1])
        return best

    @cached_property
    def going(self) -> Indices:
        """The states that have a choice."""
        return np.flatnonzero(np.diff(self.explored.starts))

    @cached_property
    def _runs(self) -> Indices:
        return np.append(self.explored.starts[self.going], len(self.explored.actions))

    def first_best(self, cells: Vector, steps: int | None = None) -> Indices:
        """The first choice that ties with the best, in each state that has a choice."""
        limits.reserve(5 * self.state_rewards.nbytes, "reading off the policy")
        zeros = np.zeros(self.state_rewards.shape, cells.dtype)
        bits = self.narrowing.open(steps, to_act=True)
        best = self._best(cells, zeros, zeros, bits)
        firsts = np.empty((len(self.going), *cells.shape[1:]), np.int64)
        for start in range(0, len(firsts), _PIECE):
            piece, runs = slice(start, start + _PIECE), self._runs[start : start + _PIECE + 1]
            floor = np.repeat(least_tied(best[self.going[piece]], self.problem), np.diff(runs), axis=0)
            tied = self._open_q(cells, bits, slice(runs[0], runs[-1])) >= floor
            for lane in np.ndindex(firsts.shape[1:]):
                choices = runs[0] + np.flatnonzero(tied[:, *lane])
                firsts[piece, *lane] = choices[choices.searchsorted(runs[:-1])]
        return firsts

    def backup(self, value: Vector, steps: int | None = None) -> Vector:
        return self._best(self.cells(value), self.state_rewards, value, self.narrowing.open(steps))

    def leap(self, value: Vector, count: int) -> tuple[Vector, list[float], float] | None:
        size, is_plain = backup_size(self.explored), value.ndim == 1 and value.dtype == float
        if not is_plain or (self.problem.horizon or 0) < _LONG or size > _SMALL or self.narrowing.depth:
            return None
        if not has_room_for_numba():  # NumPy is far quicker than the interpreted loop
            return None
        spend(50 + count * size / 512, "backing up values")
        return repeated(self.explored, self.weights, self.choice_rewards(), self.discount, value, count)

    def extremes(self, value: Vector) -> tuple[float, float]:
        return float(value.min()), float(value.max())

    def change(self, old: Vector, new: Vector) -> tuple[float, float]:
        pieces = (slice(start, start + _PIECE) for start in range(0, len(new), _PIECE))
        lows, highs = zip(*(self.extremes(new[piece] - old[piece]) for piece in pieces))
        return min(lows), max(highs)

    def mean(self, value: Vector) -> Any:
        return value.mean(axis=0).tolist()

    @cached_property
    def initial(self) -> tuple[Indices, Any]:
        """The initial states' numbers, and their probabilities."""
        assert self.problem.mdp.initial is not None
        matrix, chances = initial_states(self.problem.mdp.initial, self.generator.variables)
        return self.explored.find(self.generator.layout.pack(matrix)), chances

    def at_start(self, value: Vector) -> Any:
        states, chances = self.initial
        return (value[states] * self.floats(chances)).sum(axis=0).tolist()

    def numbers(self, states: Indices) -> Indices:
        """The number of each row of positions, a column per model variable; -1 if it is not explored."""
        columns = [variable.number for variable in self.generator.variables]
        return self.explored.find(self.generator.layout.pack(states[:, columns]))

    def function(self, value: Vector, steps: int | None) -> "PerState":
        if steps is not None and self.explored.cut:  # only the states that can occur by then were backed up
            value = value[: self.explored.layers[-1 - steps]]
        return PerState(self, value)

    def greedy(self, value: Vector, steps: int | None) -> "PerState":
        return _Greedy(self, value, steps)

    def first_action(self, value: Vector) -> tuple[Any, Any]:
        """What `greedy` gives for the sole initial state alone, and by how much that beats the next best."""
        if self.explored.ended[state := self.initial[0][0]]:
            return NO_ACTION, np.inf
        choices, steps = slice(*self.explored.starts[state : state + 2]), self.problem.horizon
        worth = self._open_q(self.cells(value), self.narrowing.open(steps, to_act=True), choices)
        return self._first_of(self.explored.actions[choices], worth)

    def _first_of(self, actions: Indices, worth: Vector) -> tuple[Any, Any]:
        best, *others = -np.sort(-worth, axis=0)[:2]
        first = (worth >= least_tied(best, self.problem)).argmax(axis=0)
        return actions[first], best - others[0] if others else np.inf

    def actions_of(self, choices: Indices) -> Vector:
        """A choice for each state that has one, as an action's number for every state."""
        kind = np.min_scalar_type(-self.generator.actions - 1)
        actions = np.full((len(self.explored), *choices.shape[1:]), NO_ACTION, kind)
        actions[self.going] = self.explored.actions[choices]
        return actions

    def q_values(self, value: Vector, states: Indices, steps: int | None) -> Vector:
        mdp, numbers, starts = self.problem.mdp, self.numbers(states), self.explored.starts
        sizes = starts[numbers + 1] - starts[numbers]
        rows, choices = np.repeat(np.arange(len(states)), sizes), spans(starts[numbers], sizes)
        q = self.q(self.cells(value), choices) + self.state_rewards[numbers[rows]]
        if (bits := self.narrowing.open(steps)) is not None:
            q[(bits[choices >> 3] >> (7 - (choices & 7)) & 1 == 0) | (q == -np.inf)] = np.nan
        worth = np.full((len(states), self.generator.actions), np.nan)
        for default in self.generator.default:  # it stands for the actions that apply but were left out
            is_default = self.explored.actions[choices] == default
            stand_in = np.full(len(states), np.nan)
            stand_in[rows[is_default]] = q[is_default]
            for number, action in enumerate(mdp.actions):
                parts = (DiagramFunction(mdp.variables, part).at(states) for part in action.precondition)
                worth[:, number] = np.where(math.prod(parts), stand_in, np.nan)
        worth[rows, self.explored.actions[choices]] = q
        return worth


class PerState:
    """A number for each of the first so many explored states, or NaN for one that was not solved."""

    def __init__(self, bellman: Explicit, numbers: Vector) -> None:
        self.bellman, self.numbers = bellman, numbers

    @property
    def columns(self) -> Sequence[Variable]:
        return self.bellman.generator.variables

    def at(self, states: Indices) -> Vector:
        found = self.bellman.numbers(states)
        is_known = (found >= 0) & (found < len(self.numbers))
        return np.where(is_known, self.numbers.take(found, mode="clip"), np.nan)

    def diagram(self) -> Diagram:
        generator = self.bellman.generator
        matrix = generator.layout.unpack(self.bellman.explored.states[:, : len(self.numbers)])
        solved = ~np.isnan(self.numbers)
        return from_rows(generator.variables, matrix[solved], self.numbers[solved].astype(float))


class _Greedy(PerState):
    """The best actions, worked out on demand: most solves ask only for that of the start."""

    def __init__(self, bellman: Explicit, value: Vector, steps: int | None) -> None:
        self.bellman, self._value, self._steps = bellman, value, steps

    @cached_property
    def numbers(self) -> Vector:  # type: ignore[override]
        bellman, steps = self.bellman, self._steps
        actions = bellman.actions_of(bellman.first_best(bellman.cells(self._value), steps))
        return bellman.function(actions, steps).numbers

    def at(self, states: Indices) -> Vector:
        bellman, problem = self.bellman, self.bellman.problem
        is_first = self._steps == problem.horizon and problem.mdp.initial_state is not None
        if is_first and len(states) == 1 and bellman.numbers(states)[0] == bellman.initial[0][0]:
            return np.array([self._first], float)
        return super().at(states)

    @cached_property
    def _first(self) -> Any:
        return self.bellman.first_action(self._value)[0]


def _only(bits: Vector | None, worth: Vector, first: int = 0) -> Vector:
    """The worth of the choices from the first on, with minus infinity in place for those whose bit is not set."""
    if bits is not None:
        skipped = first % 8
        worth[np.unpackbits(bits[first // 8 :], count=skipped + len(worth))[skipped:] == 0] = -np.inf
    return worth


def backup_size(backup: Backup) -> int:
    """The operations that one backup takes."""
    return backup.circuit.terms + len(backup.actions)


def column_sums(rewards: Vector, slots: Indices) -> Vector:
    total = np.zeros((slots.shape[1], *rewards.shape[1:]), rewards.dtype)
    for row in slots:
        total += rewards.take(row, axis=0)
    return total
