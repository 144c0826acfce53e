"""An MDP as sparse rows, apart from its numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import Indices
from madd.meta.circuit import Circuit, Stage, offsets
from madd.runtime import limits
from madd.runtime.kernels import Loop, helper, signed, unsigned

Mask = NDArray[np.bool_]

SINK = 0  # the vertex at which every episode ends; it has no choices, and the value 0
CERTAIN = 0  # the index of the weight 1
INDEX = np.uint32  # unsigned, which spares compiled loops the check for negative indices
DOING = "analysing the graph of states"


class Rows(NamedTuple):
    """Vertex v has the choices `starts[v] : starts[v + 1]`, and choice c the edges `edges[c] : edges[c + 1]`.

    A backup's choices share their edges instead. Its choice c leads surely to the vertex `outputs[c]`, or if
    that is i past the vertices, along the edges `edges[i] : edges[i + 1]`. `span` and `head` read either kind.
    """

    starts: Any
    edges: Any
    heads: Any
    outputs: Any = np.empty(0, INDEX)

    @classmethod
    def of(cls, starts: Indices, circuit: Circuit) -> "Rows":
        """Those of a backup, whose circuit has at most one stage. Nothing is copied."""
        sums = sums_of(circuit)
        arrays = starts, sums.starts, sums.sources, circuit.outputs
        return cls(*(np.ascontiguousarray(each, np.int32).view(INDEX) for each in arrays))


def sums_of(circuit: Circuit) -> Stage:
    """Its stages end to end, as one whose sums must be taken in order."""
    if len(stages := circuit.stages) == 1:
        return stages[0]
    parts: Any = [(np.diff(each.starts), each.sources, each.weights) for each in stages] or [np.empty((3, 0))]
    widths, sources, weights = (
        np.concatenate(each, dtype=np.int32, casting="unsafe") for each in zip(*parts)
    )
    return Stage(offsets(widths), sources, weights)


@helper
def span(rows: Rows, choice: int) -> tuple[int, int]:
    """The range of a choice's edges. The one edge of a backup's certain choice is the complement of its number."""
    row = signed(rows.outputs[unsigned(choice)]) - (len(rows.starts) - 1) if len(rows.outputs) else choice
    if row < 0:
        return ~signed(choice), -signed(choice)
    return signed(rows.edges[unsigned(row)]), signed(rows.edges[unsigned(row + 1)])


@helper
def head(rows: Rows, edge: int) -> int:
    return rows.outputs[unsigned(~edge)] if edge < 0 else rows.heads[unsigned(edge)]


class Predecessors(NamedTuple):
    """The choices that can lead to vertex v are `choices[starts[v] : starts[v + 1]]`."""

    starts: Any
    choices: Any
    owners: Any  # of each choice: its vertex


@dataclass(frozen=True, eq=False)
class SparseMDP:
    """Vertices with choices, each of which earns a reward and leads on along weighted edges.

    Numbers are held elsewhere, in any arithmetic: `weights` has an index for each edge, and `origins` one
    for each choice's reward. A choice's edges to its own vertex may be left out, as it is then just repeated.
    """

    rows: Rows
    weights: Indices
    origins: Indices

    @property
    def vertices(self) -> int:
        return len(self.rows.starts) - 1

    @property
    def choices(self) -> int:
        return len(self.origins)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def everything(self) -> Mask:
        return np.ones(self.choices, bool)

    @property
    def tails(self) -> Indices:
        """Each edge's vertex."""
        return np.repeat(self.owners, np.diff(self.rows.edges))

    @cached_property
    def owners(self) -> Indices:
        """Each choice's vertex."""
        return np.repeat(np.arange(self.vertices, dtype=INDEX), np.diff(self.rows.starts))

    @cached_property
    def predecessors(self) -> Predecessors:
        limits.reserve(4 * (self.size + self.choices + self.vertices), DOING)
        return Predecessors(*_transposed(self.rows.edges, self.rows.heads, self.vertices), self.owners)

    @cached_property
    def stops(self) -> Mask:
        """The choices that surely end the episode."""
        edges = self.rows.edges
        return (np.diff(edges) == 1) & (self.rows.heads.take(edges[:-1]) == SINK)

    def owning(self, choices: Mask) -> Mask:
        """The vertices that have one of these choices."""
        found = np.zeros(self.vertices, bool)
        found[self.owners[choices]] = True
        return found

    def within(self, vertices: Mask) -> Mask:
        """The choices, of these vertices, that cannot lead to any other."""
        if vertices.all():
            return self.everything
        stays = np.logical_and.reduceat(vertices.take(self.rows.heads), self.rows.edges[:-1])
        return stays & vertices.take(self.owners)

    def with_stops(self, vertices: Mask, origin: int) -> "SparseMDP":
        """With a first choice in each of these vertices that ends the episode."""
        starts, edges = self.rows.starts, self.rows.edges
        places = starts[:-1][vertices].astype(int)
        firsts = edges[places].astype(int)
        starts, edges = starts + offsets(vertices), offsets(np.insert(np.diff(edges), places, 1))
        rows = Rows(starts.astype(INDEX), edges.astype(INDEX), np.insert(self.rows.heads, firsts, SINK))
        weights, origins = np.insert(self.weights, firsts, CERTAIN), np.insert(self.origins, places, origin)
        return SparseMDP(rows, weights, origins)

    def quotient(self, blocks: Indices, choices: Mask, stops: Mask | None = None) -> "SparseMDP":
        """The MDP of these choices in which vertex v has become `blocks[v]`.

        The choices in `stops` end the episode. Any other that cannot leave its block is dropped, as are the sink's.
        """
        limits.reserve(8 * self.size + 20 * self.choices + 20 * self.vertices, DOING)
        count = int(blocks.max()) + 1
        rows = Rows(np.zeros(count + 1, INDEX), np.zeros(self.choices + 1, INDEX), np.empty(self.size, INDEX))
        weights, picks = np.empty(self.size, INDEX), np.empty(self.choices, INDEX)
        stops = np.zeros(self.choices, bool) if stops is None else stops
        blocks = blocks.astype(INDEX, copy=False)
        _merge(
            self.size, self.rows, self.weights, sorting(blocks), blocks, choices, stops, rows, weights, picks
        )
        edges = rows.edges[: rows.starts[-1] + 1]
        rows = Rows(rows.starts, edges, rows.heads[: edges[-1]])
        return SparseMDP(rows, weights[: edges[-1]], self.origins.take(picks[: len(edges) - 1]))


def sorting(keys: Indices) -> Indices:
    """The stable order of small keys, in linear time."""
    return _transposed(np.arange(len(keys) + 1, dtype=INDEX), keys, int(keys.max()) + 1)[1]


def _transposed(edges: Indices, heads: Indices, columns: int) -> tuple[Indices, Indices]:
    """Where each column of a sparse matrix starts, and the rows of its entries."""
    starts, tails = np.zeros(columns + 2, INDEX), np.empty(len(heads), INDEX)
    _transpose(len(heads), edges, heads, starts, tails)
    return starts, tails


@Loop
def _transpose(edges: Any, heads: Any, starts: Any, tails: Any) -> None:
    for column in heads:  # counts are kept two places on, so that filling leaves each start in its place
        starts[column + 2] += 1
    for column in range(1, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(edges) - 1):
        for e in range(edges[row], edges[row + 1]):
            tails[starts[heads[e] + 1]] = row
            starts[heads[e] + 1] += 1


@Loop
def _merge(
    old: Rows,
    old_weights: Any,
    members: Any,
    blocks: Any,
    choices: Any,
    stops: Any,
    new: Rows,
    weights: Any,
    picks: Any,
) -> None:
    count = size = 0
    for v in members:
        block = blocks[v]
        for c in range(old.starts[v], old.starts[v + 1]):
            if block == SINK or not choices[c]:
                continue
            if stops[c]:
                new.heads[size], weights[size] = SINK, CERTAIN
                size += 1
            else:
                for e in range(old.edges[c], old.edges[c + 1]):
                    if blocks[old.heads[e]] != block:
                        new.heads[size], weights[size] = blocks[old.heads[e]], old_weights[e]
                        size += 1
            if size > new.edges[count]:
                picks[count] = c
                count += 1
                new.edges[count] = size
        new.starts[block + 1] = count
    for block in range(1, len(new.starts)):  # a number that no block has
        new.starts[block] = max(new.starts[block], new.starts[block - 1])
