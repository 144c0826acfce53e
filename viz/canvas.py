"""From scenes to matplotlib's artists, and from figures to files. Nothing here uses pyplot."""

import io
import math
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text

from madd.runtime import limits
from viz import text
from viz.colours import PAPER
from viz.scene import Box, Role, Scene

MARGIN = 6.0  # points around a scene
DPI = 200

_MANY_PIXELS, _MOST_PIXELS, _LONGEST_SIDE = 6e6, 40e6, 30_000
_LEGIBLE_DPI = 100
_MOST_ZOOM = 1.25  # of a scene on axes that are larger than it needs
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

# Fixed ids make SVG repeatable. Text stays text, in fonts that publishers accept.
_SETTINGS: Any = {
    "svg.hashsalt": "madd",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.hinting": "no_hinting",
}


class Picture(Figure):
    """A figure that pyplot does not know of. It saves the same bytes every time, and shows in a notebook."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        FigureCanvasAgg(self)

    def savefig(self, fname: Any, **options: Any) -> None:
        write(self, fname, **options)

    def _repr_svg_(self) -> str:
        return svg(self)


def write(figure: Figure, target: Any, **options: Any) -> None:
    """`savefig` without dates or random ids, and at a resolution that a huge figure can afford."""
    name = Path(target).suffix[1:] if isinstance(target, str | Path) else None
    kind = (options.get("format") or name or "").lower()
    width, height = figure.get_size_inches()
    dpi = min(DPI, max(_LEGIBLE_DPI, math.sqrt(_MANY_PIXELS / (width * height))))
    dpi = min(dpi, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    defaults: dict[str, Any] = {"dpi": dpi} | ({"metadata": _UNDATED[kind]} if kind in _UNDATED else {})
    with matplotlib.rc_context(_SETTINGS), text.any_letters() if kind == "svg" else nullcontext():
        Figure.savefig(figure, target, **defaults | options)


def svg(figure: Figure) -> str:
    """The figure as one `<svg>` element."""
    buffer = io.StringIO()
    write(figure, buffer, format="svg")
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def chart(ax: Axes | None, width: float = 5.2, height: float = 3.2) -> Axes:
    """The given axes, or those of a new picture of so many inches."""
    if ax is None:
        ax = Picture((width, height), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def result(drawn: Axes, given: Axes | None) -> Any:
    """What drawing returns: the axes that were given, or else the new figure."""
    return drawn.figure if given is None else given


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


def show(scene: Scene, ax: Axes | None = None) -> Any:
    """Draw a scene to fit the axes and return them, or else return a new figure of the scene's size."""
    box = scene.box
    axes = blank(box) if ax is None else ax
    paint(scene, axes, box)
    return result(axes, ax)


def paint(scene: Scene, ax: Axes, box: Box) -> None:
    """Add the scene's artists to the axes, which then show the box. Each role is one collection."""
    frame, room = box.grown(MARGIN), 72 / ax.figure.dpi / _MOST_ZOOM
    width, height = max(frame.width, ax.bbox.width * room), max(frame.height, ax.bbox.height * room)
    frame = Box.around(frame.x, frame.y, width, height)
    ax.set(xlim=(frame.left, frame.right), ylim=(frame.bottom, frame.top), aspect="equal")
    ax.set_axis_off()
    scaler = _Scaler()
    for depth, role in enumerate(get_args(Role)):
        if shapes := [shape for shape in scene.shapes if shape.role == role]:
            widths = [shape.width for shape in shapes]
            collection = PathCollection(
                [shape.path for shape in shapes],
                facecolors=[shape.fill for shape in shapes],
                edgecolors=[shape.stroke for shape in shapes],
                linewidths=widths,
                linestyles=[(0, (3.5, 2.5)) if shape.dashed else "solid" for shape in shapes],
            )
            collection.set(gid=role, zorder=1 + depth / 10, snap=False)
            ax.add_collection(collection, autolim=False)
            scaler.strokes.append((collection, widths))
    for label in scene.labels:
        limits.check("drawing")
        drop = 0.35 * label.size  # from the middle of a line to its baseline
        artist = ax.text(
            label.x + drop * label.upright,
            label.y + drop * (not label.upright),
            label.text,
            color=label.colour,
            ha="left" if label.upright else label.align,
            va="baseline",
            rotation=90 * label.upright,
            rotation_mode="anchor",
            in_layout=False,
            **text.style(label.text, label.size, label.bold),
        )
        scaler.texts.append((artist, label.size))
    ax.add_artist(scaler)
    ax.apply_aspect()
    scaler.rescale()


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
