"""A backup as a sparse MDP, whose numbers can be had in any arithmetic."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Rational
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.meta.numbers import exact
from madd.runtime import limits
from madd.runtime.errors import LimitReached
from madd.runtime.kernels import Loop
from madd.solving.explicit.backups import TOO_COARSE, Explicit, column_sums
from madd.solving.ties import ROUNDING
from madd.solving.topological.arithmetic import DOUBLES, Arithmetic, Numbers
from madd.solving.topological.sparse import CERTAIN, DOING, INDEX, SINK, Rows, SparseMDP, sums_of

_NARROW = 4  # terms of a sum that is copied into every choice that has it
_CANCELLED = 8  # how much smaller than its terms a reward may be before it is added up exactly
_PIECE = 15_000


class _Terms(NamedTuple):
    firsts: Any  # of each cell
    sources: Any
    weights: Any


class Flattened:
    """State s is vertex s + 1. An ended state has one choice, which earns its payoff and leads to the sink.

    A choice's sum becomes its own edges where that copies little. Any other sum is a vertex with one choice,
    so partial expectations stay shared. A discount is a chance of going to the sink.
    """

    def __init__(self, bellman: Explicit) -> None:
        self._bellman, explored = bellman, bellman.explored
        circuit, states = explored.circuit, len(explored)
        limits.reserve(30 * (len(explored.actions) + circuit.terms + circuit.cells), DOING)
        self.states = slice(1, states + 1)
        stage = sums_of(circuit)
        widths = np.append(np.ones(states, int), np.diff(stage.starts))
        is_vertex = (np.bincount(circuit.outputs, minlength=circuit.cells) > 1) & (widths > _NARROW)
        is_vertex[:states] = True
        if len(circuit.stages) > 1:
            is_vertex[stage.sources] = True
        sums = states + np.flatnonzero(is_vertex[states:])

        counts = np.concatenate(([0], np.maximum(np.diff(explored.starts), 1), np.ones(len(sums), int)))
        starts = offsets(counts).astype(INDEX)
        self.steps = np.zeros(starts[-1], bool)  # the choices that are the backup's, in their order
        self.steps[: starts[states + 1]] = np.repeat(np.diff(explored.starts) > 0, counts[1 : states + 1])
        self.goals = np.zeros(len(self.steps), bool)
        self.goals[starts[1 : states + 1][explored.goals]] = True

        cells = np.full(len(self.steps), -1)
        cells[self.steps], cells[starts[states + 1] :] = circuit.outputs, sums
        self._is_discounted = bellman.problem.discount != 1
        room = int(widths.take(cells).sum()) + len(cells) * self._is_discounted
        rows = Rows(starts, np.zeros(len(cells) + 1, INDEX), np.empty(room, INDEX))
        indices, vertices = np.empty(room, INDEX), (is_vertex.cumsum() * is_vertex).astype(INDEX)
        parts = np.append(np.zeros(states, INDEX), stage.starts), stage.sources, stage.weights
        terms = _Terms(*(part.astype(INDEX) for part in parts))
        shift = (len(bellman.weights) + 1) * self._is_discounted
        _copy_sums(room, cells, self.steps, vertices, terms, shift, rows, indices)
        size, origins = rows.edges[-1], np.arange(len(cells), dtype=INDEX)
        self.mdp = SparseMDP(rows._replace(heads=rows.heads[:size]), indices[:size], origins)
        additions = sum(bellman.generator.reward_terms[:2])
        roundings = 1 + _CANCELLED * additions * (additions > 1) + 2 * math.ceil(bellman.roundoff / ROUNDING)
        self.numbers = Numbers(cache(self._weights), cache(self._rewards), roundings)

    def choices_of(self, policy: Indices) -> Indices:
        """From each vertex's choice, or a negative number for any, to the backup's in each state that has one."""
        bellman, picks = self._bellman, policy[1:][self._bellman.going]
        own = (self.steps.cumsum() - 1).take(picks, mode="clip")
        return np.where(picks < 0, bellman.explored.starts[bellman.going], own)

    def _weights(self, arithmetic: Arithmetic) -> Vector:
        """1 and the model's weights; with a discount, then the same discounted, and the chance of ending."""
        bellman = self._bellman
        if bellman.roundoff and arithmetic != DOUBLES:
            raise LimitReached(TOO_COARSE)
        own = np.append(arithmetic([1]), _converted(bellman.generator.weights, bellman.weights, arithmetic))
        if not self._is_discounted:
            return own
        discount = exact(bellman.problem.mdp.discount)
        return np.concatenate((own, own * arithmetic([discount])[0], arithmetic([1 - discount])))

    def _rewards(self, arithmetic: Arithmetic) -> Vector:
        """Graph analysis rests on their signs, so terms that cancel are added exactly."""
        bellman, explored = self._bellman, self._bellman.explored
        rewards = arithmetic.zeros(len(self.steps))
        payoff = [bellman.problem.mdp.goal_reward]
        rewards[self.goals] = _converted(payoff, bellman.floats(payoff), arithmetic)[0]
        terms = _converted(bellman.generator.rewards, bellman.rewards, arithmetic)
        if not terms.any():
            return rewards
        totals = bellman.choice_rewards(terms)
        if terms.min() < 0 < terms.max():
            sizes = bellman.choice_rewards(abs(terms))
            if len(lost := np.flatnonzero(sizes > _CANCELLED * abs(totals))):
                exactly = _rationals(bellman.generator.rewards, bellman.rewards)
                own = explored.kind_rewards.total(exactly)
                for piece in np.array_split(lost, math.ceil(len(lost) / _PIECE)):
                    limits.check("adding up rewards")
                    shared = column_sums(exactly, explored.state_rewards[:, explored.owners[piece]])
                    found = shared + own[explored.kinds[piece]]
                    totals[piece] = _converted(found, DOUBLES(found), arithmetic)
            if not all(isinstance(term, Rational) for term in bellman.generator.rewards):
                totals[abs(totals) <= bellman.noise * sizes] = 0  # floats that were meant to cancel
        rewards[self.steps] = totals
        return rewards


def _rationals(numbers: Sequence[Any] | Vector, doubles: Vector) -> Vector:
    """The model's numbers, with those that are not exact, such as open ones, as their doubles."""
    pairs = zip(numbers, doubles.tolist())
    return np.fromiter((mpq(x if isinstance(x, Rational) else double) for x, double in pairs), object)


def _converted(numbers: Sequence[Any] | Vector, doubles: Vector, arithmetic: Arithmetic) -> Vector:
    """The numbers in an arithmetic. Doubles keep the sign of one that is too small for them."""
    if arithmetic != DOUBLES:
        return arithmetic(_rationals(numbers, doubles))
    doubles = doubles.astype(float)
    for i in () if getattr(numbers, "dtype", None) == np.float64 else np.flatnonzero(doubles == 0).tolist():
        if isinstance(numbers[i], Rational) and numbers[i]:
            doubles[i] = math.ulp(0) if numbers[i] > 0 else -math.ulp(0)
    return doubles


@Loop
def _copy_sums(
    cells: Any, steps: Any, vertices: Any, terms: _Terms, shift: int, rows: Rows, indices: Any
) -> None:
    """Each choice's edges, from its cell. A step's weights are discounted, which moves them `shift` places on."""
    size, (firsts, sources, weights) = 0, terms
    for c in range(len(cells)):
        cell, offset = cells[c], shift * steps[c]
        if cell < 0 or (steps[c] and vertices[cell]):
            rows.heads[size], indices[size] = SINK if cell < 0 else vertices[cell], CERTAIN + offset
            size += 1
        else:
            for t in range(firsts[cell], firsts[cell + 1]):
                rows.heads[size], indices[size] = vertices[sources[t]], weights[t] + 1 + offset
                size += 1
        if offset:
            rows.heads[size], indices[size] = SINK, 2 * shift
            size += 1
        rows.edges[c + 1] = size
