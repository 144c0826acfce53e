"""What a stored result must satisfy before its indices are followed, as compiled loops check no bounds."""

from collections.abc import Callable, Container, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from madd.base.layers import is_ordered
from madd.base.structure import MMADD, Indices
from madd.meta.circuit import Circuit


class Damaged(Exception):
    """A stored entry is not what was written, or cannot be a result for its key."""


class Fit(NamedTuple):
    """The dataclass that a key stands for, and a check against the operands, which raises Damaged."""

    kind: type
    check: Callable[[Any], None]


def require(holds: Any, what: str) -> None:
    if not holds:
        raise Damaged(f"wrong {what}")


def check_indices(array: Indices, shape: tuple[int, ...], bound: int, what: str) -> None:
    """Integers of this shape, from 0 to below the bound."""
    require(array.shape == shape and array.dtype.kind in "iu", what)
    unsigned, negative = _unsigned(array.dtype)  # negative numbers look huge, so one pass sees both ends
    require(not array.size or int(np.maximum.reduce(array.view(unsigned), None)) < min(bound, negative), what)


@cache
def _unsigned(kind: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    return np.dtype(f"u{kind.itemsize}"), np.iinfo(kind).max + 1


def check_runs(starts: Indices, total: int, what: str, may_be_empty: bool = False) -> None:
    """Offsets that cut `total` items into runs."""
    require(starts.ndim == 1 and starts.dtype.kind in "iu" and len(starts), what)
    falls = starts[1:] < starts[:-1] if may_be_empty else starts[1:] <= starts[:-1]
    require(starts[0] == 0 and starts[-1] == total and not np.count_nonzero(falls), what)


def check_structure(meta: MMADD) -> None:
    """An ordered graph, children first, that tests each placeholder and reaches each slot."""
    nodes, edges = meta.levels.size, meta.children.size
    require(all(2 <= arity <= edges for arity in meta.arities), "arities")
    check_indices(meta.levels, (nodes,), len(meta.arities), "levels")
    require(np.count_nonzero(np.bincount(meta.levels)) == len(meta.arities), "levels")
    require(meta.children.shape == (meta.starts[-1],), "children")
    if nodes:
        require((np.maximum.reduceat(meta.children, meta.starts[:-1]) < np.arange(nodes)).all(), "children")
        require(meta.slots <= edges and np.bincount(~meta.children[meta.children < 0]).all(), "slots")
        require(is_ordered(meta), "order of placeholders")


def check_placed(
    meta: MMADD, places: Sequence[int], arities: Sequence[int], fixed: Container[int] = ()
) -> None:
    """A structure over some of the places that are not `fixed`, whose variables have these arities."""
    check_structure(meta)
    require(all(a < b for a, b in pairwise((-1, *places, len(arities)))), "places")
    require(meta.arities == tuple(arities[place] for place in places if place not in fixed), "arities")
    require(len(places) == len(meta.arities), "places")


def check_circuit(circuit: Circuit, inputs: int, weights: int, outputs: int) -> None:
    """A program with this many inputs, weights and outputs, whose sums read only earlier cells."""
    require(circuit.inputs == inputs, "number of inputs")
    cells = inputs
    for stage in circuit.stages:
        terms = stage.sources.size
        check_runs(stage.starts, terms, "sums")
        check_indices(stage.sources, (terms,), cells, "sources")
        check_indices(stage.weights, (terms,), weights, "weights")
        cells += len(stage)
    check_indices(circuit.outputs, (outputs,), cells, "outputs")
