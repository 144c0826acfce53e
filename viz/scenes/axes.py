"""What all charts have: axes, marks, a colour bar and a legend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from viz.scenes import canvas, text
from viz.scenes.colours import MUTED
from viz.scenes.scene import Box, rounded

MARKERS = "os^Dv<>P"
MOST_MARKS = 2500  # past which they are a bitmap within SVG and PDF

_MOST_TICKS = 20
_LOG_FROM = 50  # times the least value of a parameter

Legend = dict[str, Any]  # a mark for each name; None for a remark


@dataclass(frozen=True)
class Axis:
    """Rising numbers have their own places along it. Anything else stands at 0, 1, 2 and so on."""

    name: str
    values: Any
    is_numeric: bool = False
    is_parameter: bool = False

    @property
    def places(self) -> np.ndarray:
        return np.array(self.values if self.is_numeric else range(len(self.values)), float)

    @property
    def is_logarithmic(self) -> bool:
        """Whether it is a parameter that spans orders of magnitude, and lies more evenly on such a scale."""
        x = self.places
        if not self.is_parameter or len(x) < 3 or x[0] <= 0 or x[-1] < _LOG_FROM * x[0]:
            return False
        return bool(np.diff(np.log(x)).max() / np.ptp(np.log(x)) < np.diff(x).max() / np.ptp(x))

    def between(self, x: np.ndarray) -> np.ndarray:
        """The places halfway between these."""
        return np.sqrt(x[:-1]) * np.sqrt(x[1:]) if self.is_logarithmic else (x[:-1] + x[1:]) / 2

    @property
    def edges(self) -> np.ndarray:
        """Of a cell around each place. A parameter's end at its outer values, as a probability must at 1."""
        if len(x := self.places) == 1:
            return x + np.array((-0.5, 0.5))
        inner = self.between(x)
        ends = x[[0, -1]] if self.is_parameter else 2 * x[[0, -1]] - inner[[0, -1]]
        return np.concatenate((ends[:1], inner, ends[1:]))


def whole_ticks(most: Any = "auto") -> MaxNLocator:
    return MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def dots(count: int, series: int = 0) -> dict[str, Any]:
    """The keywords with which so many points of the n-th series are plotted."""
    size, is_bitmap = 4 if count <= 60 else 2.5, count > MOST_MARKS
    return {"linestyle": "", "marker": MARKERS[series % 8], "ms": size, "mew": 0, "rasterized": is_bitmap}


def hatch(ax: Axes, axes: Sequence[Axis], cells: np.ndarray, pattern: str, fill: str = "none") -> Patch:
    """Hatch some cells of a grid, and return the mark for the legend."""
    xs, ys, runs = axes[0].edges, axes[1].edges, []
    for column, steps in enumerate(np.diff(cells.astype(int), prepend=0, append=0) if pattern else ()):
        for low, high in np.flatnonzero(steps).reshape(-1, 2):
            runs.append(rounded(Box(xs[column], ys[low], xs[column + 1], ys[high])))
    look: Any = {"edgecolor": MUTED, "linewidth": 0, "hatch": pattern}
    if runs:
        ax.add_patch(PathPatch(Path.make_compound_path(*runs), facecolor="none", **look))
    return Patch(facecolor=fill, **look)


def colour_bar(ax: Axes, scale: Any, quantity: str) -> Axes:
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.04, 1))).ax
    bar.tick_params(labelsize=text.SMALL)
    canvas.name_axes(bar, y=quantity)
    return bar


def finish(ax: Axes, axes: Sequence[Axis], legend: Legend, heading: str | None = None) -> None:
    """Scale and label the axes, and put the legend under them."""
    is_turned = False
    for axis, own, scale in zip(axes, (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale)):
        if not axis.is_numeric:
            stride = -(-len(axis.values) // _MOST_TICKS)
            labels = [text.shorten(text.value(value), 16) for value in axis.values[::stride]]
            own.set_ticks(axis.places[::stride], labels)
            canvas.literal(own.get_ticklabels())
            if own is ax.xaxis and (is_turned := sum(len(label) + 1 for label in labels) > 52):
                own.set_tick_params(labelrotation=90)
        elif axis.is_logarithmic:
            scale("log")
        elif (axis.places % 1 == 0).all():
            own.set_major_locator(whole_ticks())
    ax.tick_params(labelsize=text.SMALL)
    canvas.name_axes(ax, *(axis.name for axis in axes))
    if legend:
        names = [text.shorten(name, 56) for name in legend]
        below = ScaledTranslation(0, -0.45 - 0.4 * is_turned, ax.figure.dpi_scale_trans)
        made = ax.legend(
            [mark or Patch(visible=False) for mark in legend.values()],
            ["-"] * len(legend),  # as matplotlib would drop a name that starts with an underscore
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=ax.transAxes + below,
            ncols=max(1, 80 // (5 + max(map(len, names)))),
            columnspacing=1,
            handletextpad=0.4,
            frameon=False,
            fontsize=text.SMALL,
            title=heading,
            title_fontsize=text.SMALL,
        )
        for label, name in zip(made.get_texts(), names):
            label.set(text=name, **text.style(name, text.SMALL))
