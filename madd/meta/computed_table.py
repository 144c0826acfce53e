"""Expansions of named structures, looked up in the knowledge base in use before they are computed."""

from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from madd.base.structure import MADD, MMADD, Indices
from madd.base.variables import Variable
from madd.meta import expand
from madd.meta.circuit import Circuit
from madd.meta.expand import Expansion, Places, Regression, Supports, arities_of
from madd.meta.knowledge_base import cache
from madd.meta.knowledge_base.validation import Fit, check_circuit, check_indices, check_placed, require
from madd.meta.order import Order, interleave
from madd.meta.traversal import DIAGONAL


def product(shapes: Sequence[MADD]) -> tuple[MADD, Indices]:
    """The common refinement of the shapes, and for each of them the slot behind each of its slots."""
    order, places = interleave([shape.variables for shape in shapes])
    found = product_of([shape.meta for shape in shapes], places, order)
    return MADD(found.result, order), found.sources


def product_key(operands: Sequence[MMADD], places: Sequence[Places]) -> cache.Key:
    return "product", tuple([operand.digest for operand in operands]), tuple(places)


def product_of(
    operands: Sequence[MMADD],
    places: Sequence[Places],
    names: Order | None,
    compute: Callable[..., Expansion] = expand.product,
) -> Expansion:
    """The product at third order. The `names` of the places only decide the order at which a reuse counts."""

    def check(found: Expansion) -> None:
        arities = arities_of(operands, places).tolist()
        _check(found, [operand.slots for operand in operands], arities)
        require(len(found.places) == len(arities), "places")

    key = product_key(operands, places)
    return cache.current().recall(key, lambda: compute(operands, places), names, Fit(Expansion, check))


def cofactors(shape: MADD, variable: Variable) -> tuple[MADD, Indices]:
    """The common refinement of the shape's cofactors, and each cofactor's slots."""
    if variable not in shape.variables:
        return shape, np.broadcast_to(np.arange(shape.slots), (variable.arity, shape.slots))
    level = shape.variables.index(variable)
    return _restricted(("cofactors", shape.meta.digest, level), shape, {level: DIAGONAL}, variable.arity)


def restrict(shape: MADD, positions: Mapping[Variable, int]) -> tuple[MADD, Indices]:
    """The shape with variables fixed at positions of their domains, and the slots that remain."""
    fixed = {level: positions[x] for level, x in enumerate(shape.variables) if x in positions}
    result, sources = _restricted(("restrict", shape.meta.digest, tuple(fixed.items())), shape, fixed, 1)
    return result, sources[0]


def _restricted(key: cache.Key, shape: MADD, fixed: Mapping[int, int], copies: int) -> tuple[MADD, Indices]:
    meta = shape.meta
    fit = Fit(Expansion, lambda found: _check(found, [meta.slots] * copies, meta.arities, fixed))
    found = cache.current().recall(key, lambda: expand.restrict(meta, fixed, copies), shape.variables, fit)
    return _named(found, shape.variables), found.sources


def merge(shape: MADD, labels: Indices) -> tuple[MADD, Indices]:
    """The reduced shape in which slots of one label are one, and each new slot's label."""
    meta = shape.meta

    def compute() -> Expansion:
        children = np.where(meta.children < 0, ~labels[np.maximum(~meta.children, 0)], meta.children)
        return expand.restrict(MMADD(meta.arities, meta.levels, children), {})

    fit = Fit(Expansion, lambda found: _check(found, [int(labels.max()) + 1], meta.arities))
    found = cache.current().recall(
        ("merge", meta.digest, cache.digest(labels)), compute, shape.variables, fit
    )
    return _named(found, shape.variables), found.sources[0]


def regress(shape: MADD, guides: Sequence[MADD], supports: Supports) -> tuple[MADD, Circuit]:
    """The shape of an expectation over the shape's variables, one guide each; see `expand.regress`."""
    order, places = interleave([guide.variables for guide in guides])
    meta, metas = shape.meta, [guide.meta for guide in guides]

    def check(found: Regression) -> None:
        check_placed(found.result, found.places, arities_of(metas, places).tolist())
        weights = sum(map(len, supports))
        check_circuit(found.circuit, meta.slots, weights, found.result.slots)
        require(weights > len(supports) or not found.circuit.stages, "sums")  # certainty needs none

    key = ("regress", meta.digest, tuple([guide.digest for guide in metas]), places, supports)
    fit = Fit(Regression, check)
    found = cache.current().recall(key, lambda: expand.regress(meta, metas, places, supports), order, fit)
    return _named(found, order), found.circuit


def _check(
    found: Expansion, slots: Sequence[int], arities: Sequence[int], fixed: Container[int] = ()
) -> None:
    """That a stored expansion fits operands with so many slots, over places with these arities."""
    check_placed(found.result, found.places, arities, fixed)
    require(found.sources.shape[:1] == (len(slots),), "number of operands")
    for row, bound in zip(found.sources, slots):
        check_indices(row, (found.result.slots,), bound, "sources")


def _named(expansion: Expansion | Regression, order: Order) -> MADD:
    return MADD(expansion.result, tuple([order[place] for place in expansion.places]))
