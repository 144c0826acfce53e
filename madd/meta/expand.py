"""Expansion: the part of an operator that depends on structures alone.

Operands come with `places`: where each of their placeholders stands in one common order. That says how
their variables interleave and which they share, and is all that an expansion knows about names.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np

from madd.base.structure import MMADD, Indices
from madd.meta import traversal
from madd.meta.circuit import Circuit
from madd.runtime import limits, work
from madd.runtime.errors import InputError
from madd.runtime.kernels import Loop

_DOING = "expanding a diagram"
_PER_RUN, _PER_CELL = 100, 1 / 32  # units of counted work; a power of two adds up alike in any pieces

Places = tuple[int, ...]
Supports = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Expansion:
    """A result's structure and places; its slot s is fed by slot `sources[i, s]` of cursor i."""

    result: MMADD
    places: Places
    sources: Indices

    @property
    def nbytes(self) -> int:
        return self.result.nbytes + self.sources.nbytes


@dataclass(frozen=True, eq=False)
class Regression:
    """A result's structure and places, and the circuit that fills its slots."""

    result: MMADD
    places: Places
    circuit: Circuit

    @property
    def nbytes(self) -> int:
        return self.result.nbytes + self.circuit.nbytes


def product(
    operands: Sequence[MMADD], places: Sequence[Places], fixed: Mapping[int, int] = {}, copies: int = 1
) -> Expansion:
    """The coarsest structure on which every operand is a function of the slot.

    At a place that is `fixed`, all take the given branch; or, if that is DIAGONAL, each of `copies` takes its own.
    """
    arities, width = arities_of(operands, places), len(operands) * copies
    picks = _ints([fixed.get(place, traversal.BRANCH) for place in range(len(arities))])
    levels, children, sizes = _end_to_end(operands, places)
    guess = (6 + 2 * len(operands)) * len(children) + 8 * int(arities.sum())
    # An entry takes three cells or more; with many cursors, a visit and its node take over twenty.
    cells, space = 8 if width > 16 else 2, _space(width, levels, arities)
    heap = _run(traversal.product, guess, cells, space, levels, children, sizes, copies, arities, picks)
    *nodes, slots = _listed(traversal.result, heap, 3)
    return Expansion(*_structure(arities, *nodes), slots.reshape(-1, width).T.astype(np.intp, order="C"))


def restrict(operand: MMADD, fixed: Mapping[int, int], copies: int = 1) -> Expansion:
    """The product of one operand alone, which is reduced if it was not."""
    return product([operand], [tuple(range(len(operand.arities)))], fixed, copies)


def cofactors(operand: MMADD, placeholder: int) -> Expansion:
    """The product of the operand's cofactors, one for each value of a placeholder."""
    return restrict(operand, {placeholder: traversal.DIAGONAL}, operand.arities[placeholder])


def regress(
    operand: MMADD, guides: Sequence[MMADD], places: Sequence[Places], supports: Supports
) -> Regression:
    """The expected value of the operand when each placeholder is distributed as its guide says.

    `supports` has a row for each slot of each guide in turn: the values that are possible there, rising.
    The circuit's weights are their probabilities, in the same order. The operand need not be ordered.
    """
    arities = arities_of(guides, places)
    outcome_starts = _ints([0, *accumulate(map(len, supports))])
    first_rows = [0, *accumulate(guide.slots for guide in guides)]
    levels, children, sizes = _end_to_end(guides, places)
    shift = np.repeat(first_rows[:-1], [len(guide.children) for guide in guides]) if guides else 0
    first_branch = _ints([0, *accumulate(operand.arities)])
    heap = _run(
        traversal.regress,
        24 * len(operand.children) + 3 * len(children) + 8 * int(arities.sum()),
        2,
        _space(first_branch[-1] + 1, levels, arities),
        operand.levels,
        operand.children,
        operand.slots,
        _ints(operand.arities),
        first_branch,
        *(np.zeros(size, np.int32) for size in (first_branch[-1], len(guides), len(operand.levels))),
        levels,
        np.where(children < 0, children - shift, children).astype(np.int32),
        sizes,
        _ints(first_rows),
        _ints(list(chain.from_iterable(supports))),
        outcome_starts,
        arities,
        np.full(len(arities), traversal.BRANCH, np.int64),
    )
    *nodes, slots = _listed(traversal.result, heap, 3)
    starts, leaves = _listed(traversal.sums, heap, 2)
    circuit = Circuit.from_tuples(operand.slots, leaves, starts, outcome_starts, slots.astype(np.intp))
    return Regression(*_structure(arities, *nodes), circuit)


def _space(cursors: int, levels: Indices, arities: Indices) -> Indices:
    return np.zeros(cursors + len(levels) + 2 * sum(arities.tolist()) + 5 * len(arities) + 2, np.int32)


def _run(loop: Loop, guess: int, cells_per_bucket: int, *arguments: Any) -> Indices:
    """Run a traversal on ever larger heaps, and return the one that it fitted. The first must hold the operands."""
    capacity = 1 << max(8, guess.bit_length())
    while True:
        work.spend(_PER_RUN, _DOING)
        limits.reserve(8 * capacity if capacity <= 2**30 else math.inf, _DOING)
        heap, buckets = np.zeros(capacity, np.int32), np.zeros(capacity // cells_per_bucket, np.int32)
        status = traversal.PAUSED
        while status == traversal.PAUSED:
            before = int(heap[traversal.USED])
            status = loop(guess // 8, loop.piece(), heap, buckets, *arguments)
            work.spend(_PER_CELL * (int(heap[traversal.USED]) - before), _DOING)
        if status == traversal.DONE:
            return heap
        capacity *= 4 if capacity < 2**26 else 2


def _listed(loop: Loop, heap: Indices, count: int) -> list[Indices]:
    """The lists that a loop reads off the heap. What stays untouched of their room costs no memory."""
    used = int(heap[traversal.USED])
    rooms = np.empty((count, used), np.int32)
    return [room[:size].copy() for room, size in zip(rooms, loop(used // 4, heap, *rooms))]


def _structure(arities: Indices, places: Indices, children: Indices) -> tuple[MMADD, Places]:
    """The MMADD whose nodes test these places, and the place of each of its placeholders."""
    tested = np.zeros(len(arities), bool)
    tested[places] = True
    levels = (tested.cumsum() - 1)[places]
    return MMADD(arities[tested].tolist(), levels, children), tuple(np.flatnonzero(tested).tolist())


def packed(places: Sequence[Sequence[int]]) -> tuple[Places, ...]:
    """The same interleaving, with the places numbered from 0 and none left out."""
    number = {place: i for i, place in enumerate(sorted(set().union(*places)))}
    return tuple(tuple(number[place] for place in own) for own in places)


def _ints(values: Sequence[int]) -> Indices:
    return np.array(values, np.int64)


def arities_of(operands: Sequence[MMADD], places: Sequence[Places]) -> Indices:
    """The number of values of the variable at each place."""
    arities: dict[int, int] = {}
    for operand, own in zip(operands, places):
        for place, arity in zip(own, operand.arities):
            if arities.setdefault(place, arity) != arity:
                raise InputError(
                    f"a shared variable has {arities[place]} values in one operand and {arity} in another"
                )
    return _ints([arities.get(place, 0) for place in range(max(arities, default=-1) + 1)])


def _end_to_end(operands: Sequence[MMADD], places: Sequence[Places]) -> tuple[Indices, Indices, Indices]:
    none = np.empty(0, np.int32)
    levels = [np.array(own, np.int32)[operand.levels] for operand, own in zip(operands, places)]
    return (
        np.concatenate([none, *levels]),
        np.concatenate([none, *(operand.children for operand in operands)]),
        _ints([len(operand.levels) for operand in operands]),
    )
