"""Bisimulation with actions recoded: states are alike if their choices are, whatever those are called.

This is the MDP homomorphism of Ravindran and Barto. Blocks are split by the expectations of random functions
of the blocks, which takes a replay each and no transition matrix. An expectation can hide a rare outcome, so the
matrix itself has the last word.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.model.states import all_states, initial_states
from madd.runtime import limits, progress
from madd.runtime.clock import setting_up
from madd.runtime.work import spend
from madd.similarity.matching.closeness import NOISE, TOLERANCE
from madd.similarity.matching.graph import mix, sums
from madd.solving.explicit.backups import Explicit
from madd.statespace.explore import Exploration, dead_ends
from madd.statespace.generator import NextStateGenerator

DOING = "merging states"

_BYTES_PER_ENTRY = 48  # of a sparse matrix, with the copies that making and comparing it take
_CELLS_PER_STATE = 64  # the partial sums that a state space may hold for each state that it is allowed
_PROBES = 3
_CANCELLATION = 2e-15  # the share of the terms of a reward that rounding may leave of their sum
_ENTRIES = 1 << 20  # in one piece of a transition matrix and its partial sums


def explore(
    mdp: MDP, generator: NextStateGenerator, most: int, depth: int | None = None
) -> "Explored | None":
    """The states within `depth` steps of the start, or all states if there is no start.

    None if there are more than `most`, or if they have too many successors.
    """
    initial, variables = mdp.initial, generator.variables
    starts = (
        min(len(each.support) for each in initial.effects[x].values) if initial else x.arity
        for x in variables
    )
    if math.prod(starts) > most:
        return None
    first = initial_states(initial, variables)[0] if initial else all_states([x.arity for x in variables])
    exploration = Exploration(generator, first, depth)
    for _ in exploration:
        if exploration.states > most or exploration.cells > most * _CELLS_PER_STATE:
            return None
    return Explored(Explicit(Problem(mdp, "reward", None, 1.0, TOLERANCE), generator, exploration.backup()))


class Explored:
    """An explored state space. A choice is an action in a state, and `owners` has the state of each."""

    def __init__(self, bellman: Explicit) -> None:
        self.bellman, self.mdp, self.backup = bellman, bellman.problem.mdp, bellman.explored
        self.variables, self.owners = bellman.generator.variables, self.backup.owners

    def __len__(self) -> int:
        return len(self.backup)

    def known_for(self, steps: int) -> int:
        """How many of the first states have all that can follow within so many steps explored too."""
        return int(self.backup.layers[-1 - steps]) if self.backup.cut else len(self)

    @cached_property
    def dead_ends(self) -> Vector:
        return dead_ends(self.bellman.generator, self.backup)

    @cached_property
    def rows(self) -> Indices:
        """The states, with a column for every variable of the model."""
        rows = np.zeros((len(self), len(self.mdp.variables)), np.int32)
        rows[:, [x.number for x in self.variables]] = self.bellman.generator.layout.unpack(self.backup.states)
        return rows

    def choices(self, states: Indices, actions: Indices) -> Indices:
        """The choice that stands for each action in a state where it applies."""
        count, default = len(self.mdp.actions), self.bellman.generator.default
        keys = self.owners.astype(np.int64) * count + self.backup.actions
        found = keys.searchsorted(states * count + actions)
        if len(default):  # an action is not listed where it is just the default one
            absent = keys.take(found, mode="clip") != states * count + actions
            found[absent] = keys.searchsorted(states[absent] * count + default[0])
        return found

    def entering(self, blocks: Indices, first: int, last: int) -> tuple[Any, int]:
        """A sparse matrix of each choice's probability of entering each of these blocks, and the work done."""
        with setting_up():
            from scipy import sparse
        circuit, inside = self.backup.circuit, (first <= blocks) & (blocks < last)
        members = (np.ones(inside.sum()), blocks[inside] - first, offsets(inside))
        cells = sparse.csr_array(members, (len(self), last - first))
        for stage in circuit.stages:
            entries = cells.nnz + int(np.diff(cells.indptr)[stage.sources].sum())
            limits.reserve(_BYTES_PER_ENTRY * (entries + len(stage.sources)), DOING)
            terms = (self.bellman.weights[stage.weights], stage.sources, stage.starts)
            weights = sparse.csr_array(terms, (len(stage), cells.shape[0]))
            cells = sparse.vstack((cells, weights @ cells), "csr")
        entries = int(np.diff(cells.indptr)[circuit.outputs].sum())
        limits.reserve(_BYTES_PER_ENTRY * (entries + len(circuit.outputs)), DOING)
        return cells[circuit.outputs], cells.nnz + entries


@dataclass(frozen=True, eq=False)
class Partition:
    """One model's share of a partition: a block for each state, and a kind for each choice."""

    space: Explored
    blocks: Indices
    kinds: Indices
    count: int

    @cached_property
    def representatives(self) -> Indices:
        """The first state of each block, or -1 if this model has none in it."""
        first = np.full(self.count, -1)
        present, states = np.unique(self.blocks, return_index=True)
        first[present] = states
        return first

    @cached_property
    def start(self) -> Vector | None:
        """The probability of starting in each block."""
        if self.space.mdp.initial is None:
            return None
        states, chances = self.space.bellman.initial
        return np.bincount(self.blocks[states], chances, self.count)


def refinements(spaces: Sequence[Explored], proved: bool = False) -> Iterator[list[Partition]]:
    """Ever finer partitions of all the models' states together.

    The last is the coarsest bisimulation if it is to be `proved`, and otherwise nearly always.
    """
    limits.reserve(96 * sum(len(each.owners) for each in spaces), DOING)
    firsts = offsets([len(each) for each in spaces])
    first_choices = offsets([len(each.owners) for each in spaces])
    owners = np.concatenate([each.owners + first for each, first in zip(spaces, firsts)])
    rewards = np.concatenate([each.bellman.choice_rewards() for each in spaces])
    ends = np.concatenate([each.backup.goals for each in spaces]).astype(np.int64)
    if all(each.mdp.must_act for each in spaces):  # a dead end is then unlike any other end
        ends += 2 * np.concatenate([each.dead_ends for each in spaces])
    endings = np.concatenate([each.bellman.start() for each in spaces])
    magnitudes = np.concatenate([each.bellman.reward_magnitudes() for each in spaces])
    blocks = _split(ends, endings, NOISE * np.abs(endings))
    margins = NOISE * np.abs(rewards) + _CANCELLATION * magnitudes
    kinds = _split(np.zeros(len(owners), np.int64), rewards, margins)
    random, count = np.random.default_rng(0), 0
    while True:
        progress.report(DOING, count, len(blocks))
        spend(300 + (len(blocks) + len(owners)) / 4 + sum(each.backup.circuit.terms for each in spaces) / 64)
        blocks = _by_choices(blocks, owners, kinds)
        is_stable, count = int(blocks.max()) + 1 == count, int(blocks.max()) + 1
        shares = zip(spaces, np.split(blocks, firsts[1:-1]), np.split(kinds, first_choices[1:-1]))
        yield (partitions := [Partition(*share, count) for share in shares])
        if not is_stable:
            for probe in random.random((_PROBES, count)):
                expected = np.concatenate(
                    [each.space.bellman.replay(probe[each.blocks]) for each in partitions]
                )
                kinds = _split(kinds, expected, TOLERANCE * expected)
        elif proved and (finer := _by_transitions(partitions, kinds)) is not None:
            kinds = finer
        else:
            return


def _split(classes: Indices, numbers: Vector, margins: Vector) -> Indices:
    """The classes, split wherever their sorted numbers are over a margin apart. New ones get the next free numbers."""
    limits.reserve(96 * len(classes), DOING)
    sample = np.zeros(classes.max(initial=0) + 1)
    sample[classes] = numbers
    uneven = np.zeros(len(sample), bool)
    uneven[classes[np.abs(numbers - sample[classes]) > margins / 2]] = True
    order = np.flatnonzero(uneven[classes])  # most classes stay whole, and need no sorting
    order = order[np.argsort(numbers[order])]
    order = order[np.argsort(classes[order], kind="stable")]
    own, margins = classes[order], margins[order]
    leads, gaps = np.ones(len(order), bool), np.zeros(len(order), bool)
    leads[1:] = own[1:] != own[:-1]
    gaps[1:] = ~leads[1:] & (np.diff(numbers[order]) > np.maximum(margins[1:], margins[:-1]))
    names = np.where(gaps, len(sample) - 1 + gaps.cumsum(), own)[leads | gaps]
    result = classes.copy()
    result[order] = names[(leads | gaps).cumsum() - 1]
    return result


def _by_choices(blocks: Indices, owners: Indices, kinds: Indices) -> Indices:
    """The blocks, split by the set of kinds that each state offers."""
    limits.reserve(48 * len(owners), DOING)
    width = int(kinds.max(initial=0)) + 1
    pairs = np.sort(owners.astype(np.int64) * width + kinds)  # several times as fast as np.unique
    states, offered = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
    offers = sums(len(blocks), states, mix(offered.astype(np.uint64)))
    return np.unique(mix(blocks.astype(np.uint64), offers), return_inverse=True)[1]


def transitions(partitions: Sequence[Partition]) -> Iterator[Any]:
    """Every choice's probability of entering each block, as sparse matrices for a few blocks at a time.

    The whole matrix can be thousands of times as large as the backups.
    """
    with setting_up():
        from scipy.sparse import vstack
    rows = sum(each.space.backup.circuit.cells + len(each.kinds) for each in partitions)
    room, first, count = max(_ENTRIES, 2 * rows), 0, partitions[0].count
    width = room // rows
    while first < count:
        progress.report(DOING, first, count)
        last = min(first + width, count)
        pieces, work = zip(*(each.space.entering(each.blocks, first, last) for each in partitions))
        yield vstack(pieces, "csr")
        first, width = last, max(1, min(4 * width, room * width // sum(work, 1)))


def _by_transitions(partitions: Sequence[Partition], kinds: Indices) -> Indices | None:
    """Finer kinds, or None if the choices of each kind enter every block equally often."""
    leaders = np.zeros(kinds.max(initial=0) + 1, np.intp)
    leaders[kinds] = np.arange(len(kinds))
    marks = np.zeros(len(kinds), np.uint64)
    for piece in transitions(partitions) if len(kinds) else ():
        limits.reserve(64 * piece.nnz, DOING)
        spend(500 + piece.nnz / 8)
        rows, columns = (abs(piece - piece[leaders[kinds]]) > 2 * TOLERANCE * piece).nonzero()
        if len(rows):  # those that stray from their leader stay together if they do so alike
            _, places = np.unique(kinds[rows].astype(int) * piece.shape[1] + columns, return_inverse=True)
            chances = np.asarray(piece[rows, columns]).ravel()
            marks = np.where(marks, mix(marks), marks)
            np.add.at(marks, rows, mix(_split(places, chances, TOLERANCE * chances).astype(np.uint64)))
    return np.unique(mix(kinds.astype(np.uint64), marks), return_inverse=True)[1] if marks.any() else None
