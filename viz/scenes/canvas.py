"""From scenes and charts to matplotlib's artists. Nothing here uses pyplot."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text

from madd.runtime import limits
from viz.scenes import files, text
from viz.scenes.colours import PAPER
from viz.scenes.scene import Box, Role, Scene, strip, titled

MARGIN = 6.0  # points around a scene

_SHAPES = 500  # in one collection, which no limit can stop once it is being rendered
_UPRIGHT: Any = {"ha": "left", "rotation": 90, "rotation_mode": "anchor"}
_MOST_ZOOM = 1.25  # of a scene on axes that are larger than it needs


class Picture(Figure):
    """A figure that pyplot does not know of. It saves the same bytes every time, and shows in a notebook."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        FigureCanvasAgg(self)

    def savefig(self, fname: Any, **options: Any) -> None:
        files.write(self, fname, **options)

    def _repr_svg_(self) -> str:
        return files.svg(self)


class Chart(NamedTuple):
    """Panels on axes of their own. Each is a function that draws on the axes, which get so many inches."""

    panels: Sequence[Callable[[Axes], Any]]
    width: float = 5.2
    height: float = 3.2
    columns: int = 1
    title: str | None = None
    is_map: bool = False  # its cells are square


def show(picture: Scene | Chart, ax: Axes | None = None, title: str | None = None) -> Any:
    """Draw to fit the axes and return them, or else return a new figure of the size that the picture needs."""
    if isinstance(picture, Scene):
        scene = picture if title is None else titled(picture, title)
        box = scene.box
        paint(scene, first := ax or blank(box), box)
        return ax or first.figure
    places = _places(picture, ax)
    for panel, place in zip(picture.panels, places):
        panel(place)
    if ax is None and (picture.title or len(places) > 1):
        if heading := picture.title if title is None else text.shorten(title):
            places[0].figure.suptitle(heading, **text.style(heading))
    elif title is not None:
        _, *details = (ax or places[0]).get_title().split("\n")  # a slice must still say where it is
        name_lines(ax or places[0], text.shorten(title), *details)
    return ax or places[0].figure


def _places(chart: Chart, ax: Axes | None) -> list[Axes]:
    """Axes for each panel: within the given ones, or else in a new picture."""
    count, across = len(chart.panels), chart.columns
    rows = -(-count // across)
    if ax is None:
        figure = Picture((across * chart.width, rows * chart.height))
        figure.set_layout_engine("compressed" if chart.is_map else "constrained", wspace=0.06)
        places = [figure.add_subplot(rows, across, i + 1) for i in range(count)]
    elif count > 1:
        ax.set_axis_off()
        corners = ((i % across / across, 1 - (i // across + 1) / rows) for i in range(count))
        places = [ax.inset_axes((*corner, 0.7 / across, 0.75 / rows)) for corner in corners]
    else:
        return [ax]
    for place in places:
        place.spines[["top", "right"]].set_visible(False)
    return places


def side_by_side(pictures: Sequence[Scene | Chart], titles: Iterable[str | None]) -> Scene | Chart:
    """One scene if all are scenes, and else a chart with a panel for each."""
    if len(scenes := [each for each in pictures if isinstance(each, Scene)]) == len(pictures):
        return strip([scene if name is None else titled(scene, name) for scene, name in zip(scenes, titles)])
    panels = [partial(show, picture, title=title) for picture, title in zip(pictures, titles)]
    return Chart(panels, 4.4, 3.9, 2 if len(panels) == 4 else min(len(panels), 3))


def name_lines(ax: Axes, title: str, *details: str) -> None:
    """Give a chart a title with more lines under it."""
    whole = "\n".join((title, *details))
    ax.set_title(whole, **text.style(whole, text.SMALL if details else text.SIZE))


def name_axes(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Label a chart with text that is drawn as typed."""
    for label, setter in ((x, ax.set_xlabel), (y, ax.set_ylabel), (title, ax.set_title)):
        if label is not None:
            setter(text.shorten(label), **text.style(label))


def literal(labels: Iterable[Text]) -> None:
    """Have labels that matplotlib made, such as those of ticks or a legend, drawn as typed."""
    for label in labels:
        label.set(**text.style(label.get_text(), text.SMALL))


def blank(box: Box) -> Axes:
    """Axes that fill a new picture, which shows the box at its natural size."""
    frame = box.grown(MARGIN)
    size = (math.ceil(frame.width) / 72, math.ceil(frame.height) / 72)
    return Picture(size, facecolor=PAPER, layout="none").add_axes((0, 0, 1, 1))


def paint(scene: Scene, ax: Axes, box: Box) -> None:
    """Add the scene's artists to the axes, which then show the box."""
    frame, room = box.grown(MARGIN), 72 / ax.figure.dpi / _MOST_ZOOM
    width, height = max(frame.width, ax.bbox.width * room), max(frame.height, ax.bbox.height * room)
    frame = Box.around(frame.x, frame.y, width, height)
    ax.set(xlim=(frame.left, frame.right), ylim=(frame.bottom, frame.top), aspect="equal")
    ax.set_axis_off()
    scaler = _Scaler()
    for depth, role in enumerate(get_args(Role)):
        own = [shape for shape in scene.shapes if shape.role == role]
        for first in range(0, len(own), _SHAPES):
            shapes = own[first : first + _SHAPES]
            widths = [shape.width for shape in shapes]
            collection = _Shapes(
                [shape.path for shape in shapes],
                facecolors=[shape.fill for shape in shapes],
                edgecolors=[shape.stroke for shape in shapes],
                linewidths=widths,
                linestyles=[(0, (3.5, 2.5)) if shape.dashed else "solid" for shape in shapes],
            )
            collection.set(gid=f"{role}-{first}" if first else role, zorder=1 + depth / 10, snap=False)
            ax.add_collection(collection, autolim=False)
            scaler.strokes.append((collection, widths))
    for label in scene.labels:
        drop = 0.35 * label.size  # from the middle of a line to its baseline
        x, y = (label.x + drop, label.y) if label.upright else (label.x, label.y + drop)
        look = text.style(label.text, label.size, label.bold)
        look |= _UPRIGHT if label.upright else {"ha": label.align}
        artist = inscribe(ax, x, y, label.text, color=label.colour, va="baseline", **look)
        scaler.texts.append((artist, label.size))
    ax.add_artist(scaler)
    ax.apply_aspect()
    scaler.rescale()


def inscribe(ax: Axes, x: float, y: float, line: str, **look: Any) -> Text:
    """Add a label, in a picture that may have thousands."""
    limits.check(files.DOING)
    ax.add_artist(artist := _Label(x, y, line, clip_on=False, in_layout=False, **look))
    return artist


class _Stoppable(Artist):
    """Looks at the limits before it is rendered."""

    def draw(self, renderer: Any) -> None:
        limits.check(files.DOING)
        super().draw(renderer)


class _Label(_Stoppable, Text):
    pass


class _Shapes(_Stoppable, PathCollection):
    pass


class _Scaler(Artist):
    """Drawn first, it sizes text and lines to the present scale of the axes, as if they were shapes."""

    zorder = 0

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[tuple[Text, float]] = []
        self.strokes: list[tuple[PathCollection, list[float]]] = []
        self.scale = 1.0
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        self.rescale()

    def rescale(self) -> None:
        assert self.axes is not None
        scale = round(abs(self.axes.transData.get_matrix()[0, 0]) * 72 / self.axes.figure.dpi, 2)
        if scale != self.scale:
            self.scale = scale
            for artist, size in self.texts:
                artist.set(fontsize=max(1.0, size * scale), visible=size * scale >= 1)  # FreeType's least
            for collection, widths in self.strokes:
                collection.set_linewidth([width * max(scale, 0.05) for width in widths])
