"""A class of models: the value over its parameters, where each action is best, and what matters most."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from madd.parametric.results import Sensitivities, Sweep
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several
from viz.models import charts
from viz.scenes import canvas, text
from viz.scenes.axes import MARKERS, MOST_MARKS, Axis, Legend, colour_bar, dots, finish
from viz.scenes.canvas import Chart
from viz.scenes.colours import BLUE, FAINT, MUTED, SCALE, VERMILION, category, tint
from viz.scenes.scene import Scene, above, note, titled
from viz.scenes.tables import MAX_ROWS, bars, with_rest

Over = str | Sequence[str] | None


def sweep(found: Sweep, *, over: Over = None) -> Chart:
    """The value along one parameter, with the best first action, or over two as a map."""
    return Chart([_Points(found, over).values], 5.6, 3.9)


def regions(found: Sweep, /, ax: Axes | None = None, *, over: Over = None) -> Any:
    """Draw where, among the parameters of the sweep `found`, each first action is best.

    `over` names one or two parameters for the axes; by default they are the first two that vary. The result
    is `ax` if that is given, and else a new figure.
    """
    if not isinstance(found, Sweep):
        raise InputError(f"expected a sweep, found {type(found).__name__}")
    return canvas.show(Chart([_Points(found, over).actions], 5.6, 3.9), ax)


class _Points:
    """A sweep's points along one or two of its parameters."""

    def __init__(self, found: Sweep, over: Over) -> None:
        varying = [name for name, span in zip(found.names, np.ptp(found.points, axis=0)) if span]
        names = varying[:2] or found.names[:1] if over is None else several(over)
        for name in names:
            if name not in found.names:
                raise unknown("parameter", name, found.names)
        if len(names) not in (1, 2) or len(set(names)) < len(names):
            raise InputError(f"expected one or two different parameters to draw over, found {names}")
        self.found, self.others = found, [name for name in varying if name not in names]
        self.places = [found.points[:, found.names.index(name)] for name in names]
        self.axes = [Axis(name, np.unique(own), True, True) for name, own in zip(names, self.places)]
        actions = [action or "none" for action in found.actions]
        self.names, self.chosen = np.unique(actions, return_inverse=True)

    def values(self, ax: Axes) -> None:
        found, legend = self.found, Legend()
        quantity = "value" if found.objective == "reward" else found.objective
        if len(self.axes) == 1:
            if not self.others:
                self._curve(ax)
            legend = self._dots(ax, self.places[0], found.values)
            canvas.name_axes(ax, y=quantity)
        elif found.axes is None:
            look: Any = {"edgecolors": MUTED, "linewidths": 0.3, "rasterized": len(found) > MOST_MARKS}
            x, y = self.places
            colour_bar(ax, ax.scatter(x, y, 24, found.values, cmap=SCALE, **look), quantity)
        else:
            charts.heat_map(ax, self.axes, self._means(found.values), "mean " * bool(self.others) + quantity)
        heading = "best first action" if legend else None
        if infinite := np.isinf(found.values).sum():
            legend[f"infinite at {infinite:,} of {text.count(len(found), 'point')}, not drawn"] = None
        self._finish(ax, legend, heading)

    def actions(self, ax: Axes) -> None:
        if len(self.axes) == 1:
            return self.values(ax)
        if self.found.axes is None or self.others:
            legend = self._dots(ax, *self.places)
        else:
            legend = charts.regions(ax, self.axes, self._means(self.chosen), None, self.names.tolist())
        return self._finish(ax, legend, "best first action")

    def _finish(self, ax: Axes, legend: Legend, heading: str | None) -> None:
        finish(ax, self.axes, legend, heading)
        others = f", over all {' '.join(text.wrap(self.others, 30, 1))}" if self.others else ""
        canvas.name_axes(ax, title=self.found.model + others)

    def _curve(self, ax: Axes) -> None:
        """A line through the values, and an upright one wherever the first action changes."""
        x, rows = np.unique(self.places[0], return_index=True)
        ax.plot(x, self.found.values[rows], color=MUTED, linewidth=0.9)
        switches = self.axes[0].between(x)[np.diff(self.chosen[rows]) != 0]
        for at in switches if len(switches) <= MAX_ROWS else ():
            ax.axvline(at, color=FAINT, linewidth=0.8, linestyle="--", zorder=0)

    def _dots(self, ax: Axes, x: np.ndarray, y: np.ndarray) -> Legend:
        palette, legend = charts.Palette(self.names.tolist(), self.chosen, len(MARKERS), False), Legend()
        for row, name in enumerate(palette.names):
            own = palette.rows[self.chosen] == row
            (legend[name],) = ax.plot(x[own], y[own], color=category(row), **dots(len(x), row))
        return legend if any(self.found.actions) else {}

    def _means(self, data: np.ndarray) -> np.ndarray:
        """The mean of the points' data in each cell of the grid."""
        shape = [len(axis.values) for axis in self.axes]
        indices = [axis.values.searchsorted(own) for axis, own in zip(self.axes, self.places)]
        cells = np.ravel_multi_index(indices, shape)
        return (np.bincount(cells, data) / np.bincount(cells)).reshape(shape)


def sensitivities(found: Sensitivities, *, top: int = MAX_ROWS // 2) -> Scene:
    """The `top` parameters by effect, as bars to either side of zero."""
    ranking, rows = found.ranking(), []
    for row in ranking[:top]:
        caption = f"{text.value(row.effect / 100, 3)}  (derivative {text.value(row.derivative)})"
        length = row.effect if math.isfinite(row.effect) else 0
        rows.append((f"{row.name} = {text.value(row.at)}", length, caption))
    scene = bars(rows, [tint(BLUE if effect > 0 else VERMILION, 0.8) for _, effect, _ in rows])
    legend = note("Bars: what raising the parameter by 1% adds to the value, to first order.")
    scene = above([with_rest(scene, len(ranking) - len(rows)), legend])
    return titled(scene, found.model, f"value {text.value(found.value, 8)}")
