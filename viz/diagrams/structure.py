"""The graph of a decision diagram, with a row for each variable and the leaves in the last."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from madd.base.structure import MADD, branch_order
from madd.base.variables import Variable, spell
from viz.scenes import text
from viz.scenes.colours import INK, MUTED, PAPER
from viz.scenes.layered import Edge, Item, Layers
from viz.scenes.scene import Box, Label, Pen, Scene, Shape, paragraph

_HEIGHT, _DOT, _SPACE = 20.0, 11.0, 5.0
_SMALL = 60  # nodes
_NAMED_ROW = 420.0  # the widest row of nodes that still hold their names


class Leaf(NamedTuple):
    label: str
    fill: str = PAPER
    stroke: str | None = None  # of the edges that lead to it


def structure(shape: MADD, leaves: Sequence[Leaf | None], marks: Mapping[int, Leaf] | None = None) -> Scene:
    """A leaf that is None is left out, with the edges to it. `marks` give some nodes a tag and a fill."""
    return _Layout(shape, leaves, marks or {}).scene()


class _Layout:
    def __init__(self, shape: MADD, leaves: Sequence[Leaf | None], marks: Mapping[int, Leaf]) -> None:
        self.shape, self.leaves, self.marks = shape, leaves, marks
        self.tests = shape.meta.nodes()
        self.names = [text.shorten(x) for x in shape.variables]
        # A variable with a finite domain has a second row, for its edges' labels.
        self.first_rows = [0, *accumulate(1 if x.is_boolean else 2 for x in shape.variables)]
        counts = Counter(level for level, _ in self.tests)
        widths = (count * (text.width(self.names[level]) + 24) for level, count in counts.items())
        self.named = max(widths, default=0) <= _NAMED_ROW
        self.layers = Layers(self.first_rows[-1] + 1)
        self.nodes: dict[int, Item] = {}
        self.captions: dict[Item, list[str]] = {}
        self.waypoints: dict[tuple[int, int, bool], Item] = {}
        self.edges: list[tuple[Edge, int, bool]] = []  # each with its child, and whether it is dashed
        self._walk()
        self.layers.arrange(18, 0.1)

    def _walk(self) -> None:
        """Depth first and "then" first, which lays out a tree without crossings."""
        stack: list[tuple[int | None, int, list[int]]] = [(None, self.shape.meta.root, [])]
        while stack:
            parent, node, taken = stack.pop()
            if node not in self.nodes:
                self._add_node(node)
                branches: dict[int, list[int]] = {}
                children = self.tests[node][1] if node >= 0 else []
                for i in branch_order(len(children)):
                    if children[i] >= 0 or self.leaves[~children[i]] is not None:
                        branches.setdefault(children[i], []).append(i)
                stack += [(node, child, sorted(own)) for child, own in reversed(branches.items())]
            if parent is not None:
                self._add_edge(parent, node, taken)

    def _look(self, node: int) -> Leaf:
        if node < 0:
            return self.leaves[~node] or Leaf("")
        tag, fill, _ = self.marks.get(node, Leaf(""))
        name = self.names[self.tests[node][0]] if self.named else ""
        return Leaf(f"{tag}: {name}" if tag and name else tag or name, fill)

    def _add_node(self, node: int) -> None:
        label, row = self._look(node).label, self.first_rows[self.tests[node][0] if node >= 0 else -1]
        height = _HEIGHT if label or node < 0 else _DOT
        padding = 0 if len(label) <= 1 else 9 if node < 0 else 13
        half = max(height, text.width(label) + padding) / 2
        self.nodes[node] = self.layers.add(row, half + _SPACE, half + _SPACE, height, 0.9 * half)

    def _add_edge(self, parent: int, child: int, taken: list[int]) -> None:
        variable, items = self.shape.variables[self.tests[parent][0]], [self.nodes[parent]]
        dashed = variable.is_boolean and taken == [0]
        if not variable.is_boolean:
            caption = text.wrap(_spelt(variable, taken), 14)
            half = max(text.width(line, text.SMALL) for line in caption) / 2 + _SPACE
            label = self.layers.add(items[0].row + 1, half, half, len(caption) * text.SMALL_LINE + 2)
            self.edges.append((self.layers.connect(items[0], label), child, dashed))
            self.captions[label], items = caption, [label]
        # Long edges of one style to one child run together, which keeps large diagrams narrow.
        last = self.nodes[child]
        for row in range(items[0].row + 1, last.row):
            if (child, row, dashed) in self.waypoints:
                last = self.waypoints[child, row, dashed]
                break
            items.append(self.waypoints.setdefault((child, row, dashed), self.layers.add(row, 4, 4)))
        self.edges.append((self.layers.connect(*items, last), child, dashed))

    def scene(self) -> Scene:
        scene, is_small = Scene(), len(self.nodes) <= _SMALL
        boxes = {
            x: Box.around(x.position, x.middle, 2 * (x.before - _SPACE), x.depth)
            for x in (*self.nodes.values(), *self.captions)
        }
        for node, item in self.nodes.items():
            scene.node(boxes[item], *self._look(node)[:2], radius=_HEIGHT if node >= 0 else 1.5)
        for item, caption in self.captions.items():
            scene.labels += paragraph(caption, item.position, item.middle)
        for edge, child, dashed in self.edges:
            first, *between, last = edge.items
            # In a small diagram an edge is straight if it joins no other, and nothing is in its way.
            is_alone = not (first.passing or last.passing or any(item.above[1:] for item in between))
            if is_small and is_alone and _in_sight(first, last, boxes):
                path = Pen((first.position, first.middle)).line((last.position, last.middle)).path()
            else:
                start = boxes[first].bottom if first.passing else first.middle
                end = last.band[0] if last not in boxes else boxes[last].top if last.passing else last.middle
                path = edge.curve(start, end, 0.42)
            stroke = self._look(child).stroke or (INK if is_small else MUTED)
            scene.shapes.append(Shape("edge", path, "none", stroke, 0.9 if is_small else 0.6, dashed))
        if not self.named:
            box = scene.box
            for name, row in zip(self.names, self.first_rows):
                y = self.layers.rows[row][0].middle
                scene.labels.append(Label(name, box.left - 12, y, align="right"))
                scene.guide((box.left - 8, y), (box.right, y))
        return scene


def _in_sight(first: Item, last: Item, boxes: Mapping[Item, Box]) -> bool:
    """Whether the line between two items keeps clear of all others."""
    start, end = boxes[first], boxes[last]
    slope = (end.x - start.x) / (end.y - start.y)
    for item, box in boxes.items():
        left, top, right, bottom = box.grown(3)
        if item not in (first, last) and top < end.y and bottom > start.y:
            xs = [start.x + slope * (y - start.y) for y in (max(top, start.y), min(bottom, end.y))]
            if min(xs) < right and max(xs) > left:
                return False
    return True


def _spelt(variable: Variable, positions: list[int]) -> list[str]:
    """The values at these positions, with runs of whole numbers as ranges."""
    values = [variable.values[i] for i in positions]
    numbers = [value for value in values if type(value) is int]
    if len(numbers) < len(values):
        return list(map(spell, values))
    spelt = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        spelt += run if len(run) < 3 else [f"{run[0]}…{run[-1]}"]
    return spelt
