"""Scenes: shapes and lines of text at fixed places, measured in points, with y growing downwards.

A scene is laid out once, at its natural size, and is then scaled as a whole. So what does not overlap
here does not overlap on any axes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.path import Path

from madd.runtime.errors import InputError
from viz.scenes import text
from viz.scenes.colours import FAINT, INK, MUTED, PAPER, ink_on
from viz.scenes.text import SIZE

Point = tuple[float, float]
Role = Literal["bubble", "guide", "edge", "arrow", "node", "mark"]  # from the back to the front
Align = Literal["left", "center", "right"]

ROW_WIDTH = 760.0  # at which a strip of panels wraps
ARROW = 5.5  # the length of an arrow's head


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def of(cls, boxes: Iterable["Box"]) -> "Box":
        """The least box that holds all of these."""
        lefts, tops, rights, bottoms = zip(*boxes)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def grown(self, margin: float) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


@dataclass(frozen=True)
class Shape:
    role: Role
    path: Path
    fill: str = "none"
    stroke: str = INK
    width: float = 0.9
    dashed: bool = False


@dataclass(frozen=True)
class Label:
    """A line of text whose middle is at height y."""

    text: str
    x: float
    y: float
    size: float = SIZE
    colour: str = INK
    align: Align = "center"
    bold: bool = False
    upright: bool = False  # read from the bottom up, starting at y

    @property
    def box(self) -> Box:
        length, height = text.width(self.text, self.size, self.bold), 1.15 * self.size
        if self.upright:
            return Box.around(self.x, self.y - length / 2, height, length)
        shift = {"left": 0.5, "center": 0, "right": -0.5}[self.align]
        return Box.around(self.x + shift * length, self.y, length, height)


@dataclass
class Scene:
    shapes: list[Shape] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    @property
    def box(self) -> Box:
        corners = [shape.path.vertices for shape in self.shapes]
        corners.append(np.reshape([label.box for label in self.labels], (-1, 2)))
        points = np.concatenate(corners)
        return Box(*points.min(0).tolist(), *points.max(0).tolist()) if len(points) else Box(0, 0, 0, 0)

    def __repr__(self) -> str:
        return f"Scene({text.count(len(self.shapes), 'shape')}, {text.count(len(self.labels), 'label')})"

    def add(self, other: "Scene", dx: float = 0, dy: float = 0) -> None:
        """Put a copy of another scene here, moved by so much."""
        shift = np.array((dx, dy))
        self.shapes += [replace(s, path=Path(s.path.vertices + shift, s.path.codes)) for s in other.shapes]
        self.labels += [replace(label, x=label.x + dx, y=label.y + dy) for label in other.labels]

    def reserve(self, box: Box) -> None:
        """Count this room as part of the scene, though nothing is drawn there."""
        self.shapes.append(Shape("guide", rounded(box), stroke="none"))

    def patch(self, box: Box, fill: str) -> None:
        self.shapes.append(Shape("mark", rounded(box), fill, "none"))

    def guide(self, start: Point, end: Point) -> None:
        """A faint line for the eye to follow."""
        self.shapes.append(Shape("guide", Path([start, end]), stroke=FAINT, width=0.3))

    def node(self, box: Box, name: str, fill: str = PAPER, radius: float = 2) -> None:
        """A box with a name in it."""
        self.shapes.append(Shape("node", rounded(box, radius), fill))
        if name:
            self.labels.append(Label(name, box.x, box.y, colour=ink_on(fill)))

    def arrowhead(self, tip: Point, origin: Point, colour: str = INK) -> None:
        """The head of an arrow that comes from the direction of `origin`."""
        back = np.subtract(origin, tip)
        back = back * ARROW / np.hypot(*back)
        side = 0.36 * back[::-1] * (1, -1)
        corners = np.array([(0, 0), back + side, back - side, (0, 0)]) + np.array(tip)
        self.shapes.append(Shape("arrow", Path(corners, closed=True), colour, colour, 0.4))


class Pen:
    """Draws a path piece by piece."""

    def __init__(self, start: Point) -> None:
        self.points, self.codes = [start], [Path.MOVETO]

    def line(self, end: Point) -> "Pen":
        self.points.append(end)
        self.codes.append(Path.LINETO)
        return self

    def curve(self, first: Point, second: Point, end: Point) -> "Pen":
        self.points += [first, second, end]
        self.codes += [Path.CURVE4] * 3
        return self

    def path(self, closed: bool = False) -> Path:
        if closed:
            return Path([*self.points, self.points[0]], [*self.codes, Path.CLOSEPOLY])
        return Path(self.points, self.codes)


def rounded(box: Box, radius: float = 0) -> Path:
    """A rectangle with round corners."""
    left, top, right, bottom = box
    if not radius:
        return Pen((left, top)).line((right, top)).line((right, bottom)).line((left, bottom)).path(True)
    r = min(radius, box.width / 2, box.height / 2)
    c = 0.448 * r  # the control points of a quarter circle
    pen = Pen((left + r, top))
    pen.line((right - r, top)).curve((right - c, top), (right, top + c), (right, top + r))
    pen.line((right, bottom - r)).curve((right, bottom - c), (right - c, bottom), (right - r, bottom))
    pen.line((left + r, bottom)).curve((left + c, bottom), (left, bottom - c), (left, bottom - r))
    pen.line((left, top + r)).curve((left, top + c), (left + c, top), (left + r, top))
    return pen.path(True)


def lines(
    texts: Iterable[str], size: float = SIZE, colour: str = INK, align: Align = "center", bold: bool = False
) -> Scene:
    """A paragraph."""
    step = text.LEADING * size
    return Scene([], [Label(line, 0, i * step, size, colour, align, bold) for i, line in enumerate(texts)])


def paragraph(texts: Sequence[str | Label], x: float, y: float, step: float = text.SMALL_LINE) -> list[Label]:
    """Lines that are centred on a point. Those that are not labels yet are in small print."""
    labels = (Label(line, 0, 0, text.SMALL) if isinstance(line, str) else line for line in texts)
    return [replace(label, x=x, y=y + (i - (len(texts) - 1) / 2) * step) for i, label in enumerate(labels)]


def note(*texts: str) -> Scene:
    """Small print."""
    return lines(texts, text.SMALL, MUTED)


def beside(scenes: Iterable[Scene], gap: float = 24, align: float = 0.5) -> Scene:
    """Scenes from left to right, with their tops (0), middles (0.5) or bottoms (1) level."""
    row, x = Scene(), 0.0
    for scene in scenes:
        box = scene.box
        row.add(scene, x - box.left, -box.top - align * box.height)
        x += box.width + gap if box.width else 0
    return row


def above(scenes: Iterable[Scene], gap: float = 10, align: float = 0.5) -> Scene:
    """Scenes from the top down, with their left sides (0), centres (0.5) or right sides (1) in line."""
    column, y = Scene(), 0.0
    for scene in scenes:
        box = scene.box
        column.add(scene, -box.left - align * box.width, y - box.top)
        y += box.height + gap if box.height else 0
    return column


def strip(scenes: Sequence[Scene], gap: float = 28, columns: int | None = None) -> Scene:
    """Panels in reading order, wrapped into rows of equal length."""
    if not scenes:
        return Scene()
    if columns is None:
        widths, most = [scene.box.width + gap for scene in scenes], ROW_WIDTH + gap
        for rows_needed in range(1, len(scenes) + 1):
            columns = -(-len(scenes) // rows_needed)
            if all(sum(widths[i : i + columns]) <= most for i in range(0, len(scenes), columns)):
                break
    if not isinstance(columns, int) or columns < 1:
        raise InputError(f"expected one column or more, found {columns!r}")
    rows = (beside(scenes[i : i + columns], gap, 0) for i in range(0, len(scenes), columns))
    return above(rows, gap, 0)


def titled(scene: Scene, title: str | None, *details: str) -> Scene:
    """The scene under a heading and its small print."""
    heading = lines([] if title is None else [text.shorten(title, 2 * text.LONGEST)], bold=True)
    return above([above([heading, note(*details)], 2), scene])
