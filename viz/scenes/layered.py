"""Layered layout after Sugiyama: items keep to their rows, and links join neighbouring rows only.

An edge that skips a row has an item of its own there, as has an edge's label. Items never overlap, and
links keep to the gaps between rows, so no edge can pass through a node or a label.
"""

from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise
from math import inf
from statistics import fmean

from matplotlib.path import Path

from madd.runtime import limits
from viz.scenes.scene import Pen

_SWEEPS = 12
_RELAXATIONS = 24
_PITCH = 8.0  # between the edges that meet a node
_WIDEST_GAP = 150.0
_SWAP_BUDGET = 60_000  # pairs of neighbours to try swapping


@dataclass(eq=False)
class Item:
    """It needs room `before` and `after` its position along the row, and `depth` across the row.

    A node has some `room` along its sides at which edges may meet it. An item without any is part of an edge.
    """

    row: int
    before: float
    after: float
    depth: float
    room: float
    above: list["Item"] = field(default_factory=list, repr=False)
    below: list["Item"] = field(default_factory=list, repr=False)
    position: float = 0.0
    band: tuple[float, float] = (0.0, 0.0)  # where its row starts and ends

    def __post_init__(self) -> None:
        self.passing = not self.room

    @property
    def middle(self) -> float:
        return sum(self.band) / 2


@dataclass(eq=False)
class Edge:
    items: Sequence[Item]
    ports: list[float]  # the positions at which it meets its first item and its last

    def curve(self, start: float, end: float, bend: float) -> Path:
        """A smooth line through the items, which starts and ends at these heights."""
        xs = [self.ports[0], *(item.position for item in self.items[1:-1]), self.ports[1]]
        pen, is_down = Pen((xs[0], start)), end > start
        for (here, there), (x0, x1) in zip(pairwise(self.items), pairwise(xs)):
            y0, y1 = here.band[is_down], min(there.band[0], end) if is_down else max(there.band[1], end)
            pen.line((x0, y0)).curve((x0, y0 + bend * (y1 - y0)), (x1, y1 - bend * (y1 - y0)), (x1, y1))
        return pen.line((xs[-1], end)).path()


class Layers:
    def __init__(self, count: int) -> None:
        self.rows: list[list[Item]] = [[] for _ in range(count)]
        self._edges: list[Edge] = []

    def add(self, row: int, before: float, after: float, depth: float = 0, room: float = 0) -> Item:
        """A new item. Items stay in the order of their adding unless another has fewer crossings."""
        self.rows[row].append(Item(row, before, after, depth, room))
        return self.rows[row][-1]

    def connect(self, *items: Item) -> Edge:
        """A new edge through these items, each in a row next to the last one's."""
        for pair in pairwise(items):
            upper, lower = sorted(pair, key=lambda item: item.row)
            upper.below.append(lower)
            lower.above.append(upper)
        self._edges.append(Edge(items, [0.0, 0.0]))
        return self._edges[-1]

    def arrange(self, gap: float, slope: float) -> None:
        """Place all items and edges. The `gap` under a row grows by `slope` times the longest way sideways."""
        self._order()
        self._spread()
        self._straighten()
        self._place_ports()
        start = 0.0
        for row in self.rows:
            end = start + max((item.depth for item in row), default=0)
            for item in row:
                item.band = start, end
            runs = [abs(item.position - other.position) for item in row for other in item.below]
            start = end + min(_WIDEST_GAP, gap + slope * max(runs, default=0) + 0.25 * len(runs))

    def _order(self) -> None:
        """Barycentre sweeps, each followed by swaps of neighbours; the order with fewest crossings wins."""
        for row in self.rows:
            _number(row)
        fewest, best = self._crossings(), [list(row) for row in self.rows]
        passes = min(4, _SWAP_BUDGET // (_SWEEPS * sum(map(len, self.rows))))
        for sweep in range(_SWEEPS):
            if not fewest:
                break
            for row in self.rows[:: -1 if sweep % 2 else 1]:
                limits.check("laying out a figure")
                _sort(row, upwards=bool(sweep % 2))
            for _ in range(passes):
                if not sum(map(_swap, self.rows)):
                    break
            if (crossings := self._crossings()) < fewest:
                fewest, best = crossings, [list(row) for row in self.rows]
        self.rows = best

    def _crossings(self) -> int:
        total = 0
        for row in self.rows:
            ends: list[float] = []
            for item in row:
                for end in sorted(other.position for other in item.below):
                    total += len(ends) - bisect_right(ends, end)
                    insort(ends, end)
        return total

    def _spread(self) -> None:
        """Move each row in turn as near to its neighbours as the widths of its items allow."""
        offsets = [[0.0, *accumulate(a.after + b.before for a, b in pairwise(row))] for row in self.rows]
        for row, packed in zip(self.rows, offsets):
            for item, offset in zip(row, packed):
                item.position = offset - packed[-1] / 2
        for turn in range(_RELAXATIONS):
            limits.check("laying out a figure")
            for row, packed in list(zip(self.rows, offsets))[:: -1 if turn % 2 else 1]:
                pulls = map(_pull, row)
                slack = _rising([(x - offset, weight) for (x, weight), offset in zip(pulls, packed)])
                for item, offset, shift in zip(row, packed, slack):
                    item.position = offset + shift

    def _straighten(self) -> None:
        """Put the items of each long edge in one line, in stretches as long as their neighbours allow."""
        lefts = {right: left for row in self.rows for left, right in pairwise(row)}
        rights = {left: right for right, left in lefts.items()}
        done: set[Item] = set()
        for first in chain.from_iterable(self.rows):
            item, stretch, low, high = first, [], -inf, inf
            while item.passing and item not in done:
                left, right = lefts.get(item), rights.get(item)
                least = max(low, left.position + left.after + item.before) if left else low
                most = min(high, right.position - right.before - item.after) if right else high
                if least > most + 1e-6:
                    break
                low, high = least, most
                stretch.append(item)
                done.add(item)
                item = item.below[0] if item.below else item
            line = min(high, max(low, fmean(each.position for each in stretch))) if stretch else 0
            for each in stretch:
                each.position = line

    def _place_ports(self) -> None:
        """Edges meet a side of a node in the order of where they go next, and as near to that as they can."""
        sides: dict[tuple[Item, int], list[tuple[float, Edge, int]]] = {}
        for edge in self._edges:
            for end, inner in ((0, edge.items[1]), (-1, edge.items[-2])):
                sides.setdefault((edge.items[end], inner.row), []).append((inner.position, edge, end))
        for (item, _), ends in sides.items():
            pitch, least = min(_PITCH, item.room / max(1, len(ends) - 1)), item.position - item.room / 2
            for i, (wanted, edge, end) in enumerate(sorted(ends, key=lambda each: each[0]), 1):
                most = item.position + item.room / 2 - (len(ends) - i) * pitch
                edge.ports[end] = max(least, min(wanted, most))
                least = edge.ports[end] + pitch


def _number(row: list[Item]) -> None:
    for position, item in enumerate(row):
        item.position = position


def _sort(row: list[Item], upwards: bool) -> None:
    """Sort by the mean position of neighbours on one side. Items without any stay where they are."""
    sides = ((item, item.below if upwards else item.above) for item in row)
    centres = {item: sum(other.position for other in side) / len(side) for item, side in sides if side}
    moved = iter(sorted(centres, key=centres.__getitem__))
    row[:] = [next(moved) if item in centres else item for item in row]
    _number(row)


def _swap(row: list[Item]) -> int:
    """Swap the neighbours whose links then cross less, and count them."""
    swaps = 0
    for i in range(len(row) - 1):
        left, right = row[i], row[i + 1]
        gain = 0
        for mine, theirs in ((left.above, right.above), (left.below, right.below)):
            for a in mine:
                for b in theirs:
                    gain += (a.position > b.position) - (a.position < b.position)
        if gain > 0:
            row[i], row[i + 1] = right, left
            left.position, right.position = i + 1, i
            swaps += 1
    return swaps


def _pull(item: Item) -> tuple[float, float]:
    """Where its links would have an item, and how hard they pull."""
    total, moment = 1e-6, 1e-6 * item.position
    for other in item.above + item.below:
        weight = 1.0 + item.passing + other.passing
        total += weight
        moment += weight * other.position
    return moment / total, total


def _rising(wishes: Sequence[tuple[float, float]]) -> list[float]:
    """The rising sequence nearest to weighted wishes, by pooling adjacent violators."""
    pools: list[tuple[float, float, int]] = []
    for mean, weight in wishes:
        size = 1
        while pools and pools[-1][0] > mean:
            other, more, count = pools.pop()
            mean, weight, size = (mean * weight + other * more) / (weight + more), weight + more, size + count
        pools.append((mean, weight, size))
    return [mean for mean, _, size in pools for _ in range(size)]
