"""Expansion: the part of an operator that depends on structures alone.

Operands come with `places`: where each of their placeholders stands in one common order. That says how
their variables interleave and which they share, and is all that an expansion knows about names.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from madd.base.structure import MMADD, Indices
from madd.meta import traversal
from madd.meta.mixture import Mixture
from madd.runtime.errors import InputError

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
    """A result's structure and places, and the mixture that fills its slots."""

    result: MMADD
    places: Places
    mixture: Mixture

    @property
    def nbytes(self) -> int:
        return self.result.nbytes + self.mixture.nbytes


def product(operands: Sequence[MMADD], places: Sequence[Places]) -> Expansion:
    """The coarsest structure on which every operand is a function of the slot."""
    return _traverse(operands, places)


def cofactors(operand: MMADD, placeholder: int) -> Expansion:
    """The product of the operand's cofactors, one for each value of a placeholder."""
    picks = {placeholder: traversal.DIAGONAL}
    return _traverse([operand], [_own_places(operand)], picks, operand.arities[placeholder])


def restrict(operand: MMADD, values: Mapping[int, int]) -> Expansion:
    """The operand with some placeholders fixed at the given positions of their domains."""
    return _traverse([operand], [_own_places(operand)], values)


def merge(operand: MMADD, labels: Indices) -> Expansion:
    """The reduced structure in which slots of equal label are one; `sources` holds each new slot's label."""
    children = operand.children.copy()
    leaves = children < 0
    children[leaves] = ~labels[~children[leaves]]
    return _traverse([MMADD(operand.arities, operand.levels, children)], [_own_places(operand)])


def regress(
    operand: MMADD, guides: Sequence[MMADD], places: Sequence[Places], supports: Supports
) -> Regression:
    """The expected value of the operand when each placeholder is drawn as its guide says.

    `supports` has a row for each slot of each guide in turn: the values that are possible there, rising.
    The mixture's weights are their probabilities, in the same order. The operand need not be ordered.
    """
    arities = _arities(guides, places)
    outcome_starts = _ints([0, *accumulate(map(len, supports))])
    (levels, children, used, slots), leaves, starts = traversal.regress(
        operand.levels,
        operand.children,
        operand.slots,
        *_end_to_end(guides, places),
        _ints([0, *accumulate(guide.slots for guide in guides)]),
        _ints(list(chain.from_iterable(supports))),
        outcome_starts,
        _ints(operand.arities),
        arities,
    )
    mixture = Mixture.from_tuples(operand.slots, leaves, starts, outcome_starts, slots)
    return Regression(MMADD(arities[used].tolist(), levels, children), tuple(used.tolist()), mixture)


def _traverse(
    operands: Sequence[MMADD],
    places: Sequence[Places],
    fixed: Mapping[int, int] | None = None,
    copies: int = 1,
) -> Expansion:
    arities = _arities(operands, places)
    picks = np.full(len(arities), traversal.BRANCH, np.int64)
    for place, pick in (fixed or {}).items():
        picks[place] = pick
    levels, children, used, slots = traversal.product(*_end_to_end(operands, places), copies, arities, picks)
    sources = np.ascontiguousarray(slots.reshape(-1, len(operands) * copies).T)
    return Expansion(MMADD(arities[used].tolist(), levels, children), tuple(used.tolist()), sources)


def _own_places(operand: MMADD) -> Places:
    return tuple(range(len(operand.arities)))


def _ints(values: Sequence[int]) -> Indices:
    return np.array(values, np.int64)


def _arities(operands: Sequence[MMADD], places: Sequence[Places]) -> Indices:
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
