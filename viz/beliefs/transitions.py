"""A transition system that is laid out once, and on which one belief after another is shown.

States stand in columns by their depth, and the labels of arrows in the columns between.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.path import Path

from cpp.semantics.belief import Point as State
from cpp.semantics.vocabulary import StateLike
from madd.meta.numbers import Number
from madd.runtime.errors import InputError
from viz.beliefs.bubble import PADDING, bubble
from viz.beliefs.systems import System
from viz.scenes import text
from viz.scenes.colours import BLUE, FAINT, INK, MUTED, PAPER, VERMILION, tint
from viz.scenes.layered import Edge, Item, Layers
from viz.scenes.scene import ARROW, Box, Label, Pen, Point, Scene, Shape, paragraph, rounded

Masses = Mapping[State, Number]

_CLEARANCE = 15.0  # around a state, so that a bubble can pass between any two
_LOOP = 15.0  # the height of a self-loop
_MOST_PARALLEL, _MOST_LOOPS = 3, 4  # more than these share one arrow
_COLOURED = (INK, "#117733", "#aa4499")  # for up to three actions; Tol's green and purple


@dataclass(eq=False)
class _Arrow:
    source: State
    target: State
    moves: dict[str, Number]
    colour: str
    caption: list[str]
    labels: list[Label] = field(init=False)
    shaft: Path = field(init=False)
    tip: Point = field(init=False)

    def __post_init__(self) -> None:
        self.width = max(text.width(line, text.SMALL) for line in self.caption)
        self.height = len(self.caption) * text.SMALL_LINE


class Board:
    """One layout, with room on each state for what any of the beliefs, and the mass lost there, will write."""

    def __init__(self, system: System, beliefs: Sequence[Masses], losses: Sequence[Masses]) -> None:
        self._model, self._beliefs, self._losses = (model := system.model), beliefs, losses
        labels = {state: model.vocabulary.labels(state) for state in system.depths}
        common = set.intersection(*map(set, labels.values())) if len(labels) > 1 else set()
        common, nothing = (set(), []) if model.is_explicit else (common, ["∅"])
        self._names: dict[State, list[Label]] = {}
        for state, own in labels.items():
            atoms = text.wrap((p for p in own if p not in common), 20, 8) or nothing
            self._names[state] = [Label(line, 0, 0, text.SMALL) for line in atoms]
            if model.is_explicit:
                self._names[state].insert(
                    0, Label(text.shorten(model.vocabulary.state(state)), 0, 0, bold=True)
                )
        self.notes = text.wrap(sorted(common), 70)
        self.notes[:1] = [f"True everywhere: {line}" for line in self.notes[:1]]
        self.notes += [system.omission] if system.omission else []
        if set(system.actions) < set(model.actions):
            self.notes.append(f"Arrows for {len(system.actions):,} of {len(model.actions):,} actions.")
        self._arrows = [arrow for pair in system.moves for arrow in _arrows(system, pair)]
        self._boxes: dict[State, Box] = {}
        self._extents: dict[State, Box] = {}  # each box together with its self-loops
        self._lay_out(system.depths)

    def _lines(self, state: State, number: int) -> list[Label]:
        lines = list(self._names[state])
        if held := self._beliefs[number].get(state):
            lines.append(Label(text.probability(held), 0, 0, text.SMALL, BLUE, bold=True))
        if lost := self._losses[number].get(state):
            lines.append(Label(f"lost {text.probability(lost)}", 0, 0, text.SMALL, VERMILION, bold=True))
        return lines

    def _lay_out(self, depths: Mapping[State, int]) -> None:
        between = [arrow for arrow in self._arrows if arrow.source != arrow.target]
        columns = _columns(depths, between)
        degrees = Counter(state for arrow in between for state in (arrow.source, arrow.target))
        layers, items, shapes = Layers(2 * max(columns.values()) + 2), {}, {}
        for state, column in columns.items():
            loops = [arrow for arrow in self._arrows if arrow.source == arrow.target == state]
            sides = loops[::2], loops[1::2]  # on top of the state, and under it
            # There is room for any usual probability, so that the layout does not depend on the belief.
            usual = [*self._names[state], Label("0.00001", 0, 0, text.SMALL, bold=True)]
            versions = [usual, *(self._lines(state, number) for number in range(len(self._beliefs)))]
            widths = [line.box.width + 10 for lines in versions for line in lines]
            width = max(widths + [sum(arrow.width + 8 for arrow in side) for side in sides if side[1:]])
            height = max(max(map(len, versions)) * text.SMALL_LINE + 11, 3.5 * degrees[state] + 12)
            over, under = (height / 2 + max((_LOOP + 2 + x.height for x in own), default=0) for own in sides)
            span = max([width, *(arrow.width for arrow in loops)])
            items[state] = layers.add(2 * column, over + _CLEARANCE, under + _CLEARANCE, span, height - 14)
            shapes[state] = width, height, sides
        edges = [_thread(layers, arrow, items[arrow.source], items[arrow.target]) for arrow in between]
        layers.arrange(20, 0.25)
        for state, (width, height, sides) in shapes.items():
            x, y, half = (item := items[state]).middle, item.position, item.depth / 2
            self._boxes[state] = box = Box.around(x, y, width, height)
            top, bottom = y - item.before + _CLEARANCE, y + item.after - _CLEARANCE
            self._extents[state] = Box(x - half, top, x + half, bottom)
            _route_loops(sides[0], x, box.top, -1)
            _route_loops(sides[1], x, box.bottom, 1)
        for arrow, edge in zip(between, edges):
            _route(arrow, edge, self._boxes[arrow.source], self._boxes[arrow.target])

    def panel(self, number: int, action: str | None = None, ringed: StateLike | None = None) -> Scene:
        """The n-th belief. The arrows by which the `action` led to it stand out."""
        scene, held = Scene(), self._beliefs[number]
        for arrow in self._arrows:
            stroke, ink, width = arrow.colour, arrow.colour, 0.9 if action is None else 1.5
            if action and not (held and action in arrow.moves and arrow.source in self._beliefs[number - 1]):
                stroke, ink, width = FAINT, tint(INK, 0.55), 0.8
            scene.shapes.append(Shape("edge", arrow.shaft, "none", stroke, width))
            scene.arrowhead(arrow.tip, np.asarray(arrow.shaft.vertices)[-1], stroke)
            scene.labels += [replace(label, colour=ink) for label in arrow.labels]
        captions = [label.box for label in scene.labels]
        # The picture must not shift with the bubble.
        scene.reserve(Box.of([*self._extents.values(), *captions]).grown(PADDING + 1))
        if held:
            others = [box for state, box in self._boxes.items() if state not in held]
            outline = bubble([self._extents[state] for state in held], others, captions)
            scene.shapes.append(Shape("bubble", outline, tint(BLUE, 0.13), tint(BLUE, 0.5), 0.8))
        for state, box in self._boxes.items():
            lost, lines = state in self._losses[number], self._lines(state, number)
            stroke, width = (VERMILION, 1.3) if lost else (INK, 1.1) if state in held else (MUTED, 0.7)
            scene.shapes.append(Shape("node", rounded(box, 6), PAPER, stroke, width, lost))
            scene.labels += paragraph(lines, box.x, box.y, text.SMALL_LINE + 0.3)
        if ringed is not None:
            state = self._model.vocabulary.point(ringed, self._model.belief.parts)
            if state not in self._boxes:
                raise InputError(f"state {ringed} cannot be reached, so it is not in the picture")
            scene.shapes.append(Shape("mark", rounded(self._boxes[state].grown(-2.2), 4), width=0.7))
        return scene


def _arrows(system: System, pair: tuple[State, State]) -> list[_Arrow]:
    """An arrow for each action between two states, or one for all if they are many."""
    moves, is_coloured = system.moves[pair], len(system.actions) <= len(_COLOURED)
    if len(moves) <= (_MOST_LOOPS if pair[0] == pair[1] else _MOST_PARALLEL):
        colours = dict(zip(sorted(system.actions), _COLOURED)) if is_coloured else {}
        captions = {action: f"{text.shorten(action)}: {text.probability(p)}" for action, p in moves.items()}
        return [_Arrow(*pair, {x: moves[x]}, colours.get(x, INK), [captions[x]]) for x in moves]
    alike: dict[Number, list[str]] = {}
    for action, p in moves.items():
        alike.setdefault(p, []).append(action)
    caption = []
    for p, actions in list(alike.items())[:6]:
        *first, last = text.wrap(actions, 24, 2)
        caption += [*first, f"{last}: {text.probability(p)}"]
    if rest := sum(map(len, list(alike.values())[6:])):
        caption.append(f"and {rest:,} more")
    return [_Arrow(*pair, moves, INK, caption)]


def _columns(depths: Mapping[State, int], arrows: list[_Arrow]) -> dict[State, int]:
    """States go by their depth, but move on from a column that would get a second arrow within it.

    Such arrows all turn at one line, where their labels could not be told apart.
    """
    columns: dict[State, int] = {}
    inner: Counter[int] = Counter()
    for state, depth in depths.items():
        ends = [(arrow.source, arrow.target) for arrow in arrows if state in (arrow.source, arrow.target)]
        placed = [other for pair in ends for other in pair if other in columns]
        column = min((columns[other] + 1 for other in placed if depths[other] < depth), default=0)
        met = Counter(columns[other] for other in placed)
        while inner[column] + met[column] > 1:
            column += 1
        columns[state] = column
        inner[column] += met[column]
    return columns


def _thread(layers: Layers, arrow: _Arrow, source: Item, target: Item) -> Edge:
    """Give an arrow an item in each column on its way. The first holds its label."""
    if source.row == target.row:
        half = arrow.height / 2 + 4
        return layers.connect(source, layers.add(source.row + 1, half, half, arrow.width + 4, 1), target)
    way = 1 if target.row > source.row else -1
    label = layers.add(source.row + way, arrow.height + 4, 4, arrow.width)
    passed = [layers.add(row, 4, 4) for row in range(source.row + 2 * way, target.row, way)]
    return layers.connect(source, label, *passed, target)


def _route(arrow: _Arrow, edge: Edge, source: Box, target: Box) -> None:
    (start, end), (first, via, *_, last) = edge.ports, edge.items
    if first.row == last.row:  # it turns back just before its label
        side, left, turn = first.band[1], via.band[0], via.position
        reach, out, back = side + 0.6 * (left - side), 0.55 * (turn - start), 0.55 * (end - turn)
        if out * back <= 0:  # the label is not between the ends, so the turn is a hairpin
            out = back = 4.0 if end > start else -4.0
        pen = Pen((source.right, start)).line((side, start))
        pen.curve((reach, start), (left, turn - out), (left, turn))
        pen.curve((left, turn + back), (reach, end), (side + ARROW, end)).line((target.right + ARROW, end))
        arrow.shaft, arrow.tip = pen.path(), (target.right, end)
        arrow.labels = paragraph(arrow.caption, left + 3 + arrow.width / 2, turn)
        return
    way = 1 if target.x > source.x else -1
    arrow.tip = target.x - way * target.width / 2, end
    shaft: Any = edge.curve(source.x + way * source.width / 2, arrow.tip[0] - way * ARROW, 0.5)
    arrow.shaft = Path(shaft.vertices[:, ::-1], shaft.codes)  # the layout's rows are columns here
    arrow.labels = paragraph(arrow.caption, via.middle, via.position - 1.5 - arrow.height / 2)


def _route_loops(loops: list[_Arrow], centre: float, side: float, way: int) -> None:
    left = centre - sum(arrow.width + 8 for arrow in loops) / 2
    for arrow in loops:
        x, left, far = left + arrow.width / 2 + 4, left + arrow.width + 8, side + way * _LOOP
        pen = Pen((x - 5, side)).curve((x - 11, far - way * 5), (x - 6, far), (x, far))
        arrow.shaft = pen.curve((x + 5, far), (x + 9, far - way * 4), (x + 7, side + way * 5)).path()
        arrow.tip = x + 5, side
        arrow.labels = paragraph(arrow.caption, x, far + way * (2 + arrow.height / 2))
