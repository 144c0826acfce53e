"""Abstract results are recursive: that of two structures follows from those of their pairs of cofactors."""

from collections.abc import Sequence

import numpy as np

from madd.base.layers import distinct_rows
from madd.base.structure import MMADD, Indices
from madd.meta import computed_table, expand
from madd.meta.expand import Expansion, Places
from madd.meta.knowledge_base import cache

_WIDEST = 16  # values of the top variable; cutting out more cofactors costs more than it can save


def product(operands: Sequence[MMADD], places: Sequence[Places]) -> Expansion:
    """The product, put together from those for each value of the top variable if all are known."""
    memory = cache.current()
    tops = [each.arities[0] for each, own in zip(operands, places) if own[:1] == (0,)]
    if not len(memory) or len(set(tops)) != 1 or tops[0] > _WIDEST:
        return expand.product(operands, places)
    branches = []
    for value in range(tops[0]):
        cofactors = [
            expand.restrict(each, {0: value} if own[:1] == (0,) else {})
            for each, own in zip(operands, places)
        ]
        spots = [tuple(own[i] for i in cofactor.places) for cofactor, own in zip(cofactors, places)]
        pair = [cofactor.result for cofactor in cofactors], expand.packed(spots)
        if any(spots) and memory.peek(computed_table.product_key(*pair)) is None:
            return expand.product(operands, places)
        branches.append((pair, cofactors, spots))

    parts = []
    for pair, cofactors, spots in branches:
        known = memory.find(computed_table.product_key(*pair)) or expand.product(*pair)
        sources = np.array([cofactor.sources[0][row] for cofactor, row in zip(cofactors, known.sources)])
        parts.append(Expansion(known.result, tuple(sorted(set().union(*spots))), sources))
    return _under_one_test(parts, expand.arities_of(operands, places))


def _under_one_test(parts: Sequence[Expansion], arities: Indices) -> Expansion:
    """The parts as the branches of a test at place 0, with slots of equal sources merged."""
    sources, slots = distinct_rows(np.concatenate([part.sources.T for part in parts]))
    levels, children, roots = [], [], []
    nodes = first_slot = 0
    for part in parts:
        own = np.append(part.result.children, part.result.root)
        own = np.where(own >= 0, own + nodes, ~slots[first_slot + np.maximum(~own, 0)])
        levels.append(np.array(part.places, int)[part.result.levels])
        children.append(own[:-1])
        roots.append(own[-1])
        nodes, first_slot = nodes + len(part.result.levels), first_slot + part.result.slots
    joined = expand.restrict(
        MMADD(arities.tolist(), np.concatenate([*levels, [0]]), np.concatenate([*children, roots])), {}
    )
    return Expansion(joined.result, joined.places, sources[joined.sources[0]].T.astype(np.intp, order="C"))
