"""Actions and values along one or two axes: curves, heat maps, and maps with arrows.

An array of actions holds their numbers, NO_ACTION where the episode has ended, and NaN where nothing was solved.
`best` has one axis more, and says for each action whether it ties with that one.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch

from madd.model.functions import NO_ACTION
from madd.policies.covering import Series
from viz.scenes import axes as plain
from viz.scenes import canvas, text
from viz.scenes.axes import MOST_MARKS, Axis, Legend
from viz.scenes.colours import BLUE, CATEGORIES, FAINT, INK, MUTED, SCALE, WASH, category, ink_on, tint

_MOST_NAMES, _MOST_CURVES = 12, 6
_DIVERGING = ListedColormap(colormaps["RdBu_r"](np.linspace(0.1, 0.9, 256)))
_HATCHES = ("", "//", "..", "\\\\", "xx", "--", "||", "oo")
_ENDED, _TIED = "#555555", "#999999"
_ARROW: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.055}
_HEAD: Any = {"headwidth": 4, "headlength": 4, "headaxislength": 3.5}


class Palette:
    """Actions of a series, such as order0 to order9, have their number as a `level`. Others have a `row` each.

    Past the `most` rows, the actions that are `used` least share the last one.
    """

    def __init__(
        self, names: Sequence[str], used: np.ndarray, most: int = _MOST_NAMES, numbered: bool = True
    ) -> None:
        counts, series = np.bincount(used.astype(int), minlength=len(names)), numbered and Series.of(names)
        self.levels, self.quantity = np.full(len(names), np.nan), ""
        if series and (np.count_nonzero(counts[np.isfinite(series.numbers)]) > 4 or len(names) > most):
            self.levels, self.quantity = series.numbers, (series.prefix + series.suffix).strip("-_=() ")
            self.quantity = self.quantity if len(self.quantity) > 1 else "action"
        others = np.flatnonzero(counts * np.isnan(self.levels))
        room = most - (len(others) > most)
        kept = np.sort(others[np.argsort(-counts[others], kind="stable")[:room]])
        self.rows = np.full(len(names), len(kept))
        self.rows[kept] = range(len(kept))
        self.names = [names[i] for i in kept] + [f"{len(others) - room} others"] * (len(others) > room)
        # An action keeps its colour from step to step, if there are enough colours.
        order = map(sorted(names).index, self.names) if len(names) <= len(CATEGORIES) else range(room + 1)
        self.fills = [tint(category(i), 0.6) for i in order]
        shown = self.levels[(counts > 0) & np.isfinite(self.levels)]
        self.range = (shown.min(), shown.max()) if len(shown) else None


def steps(ax: Axes, axis: Axis, numbers: np.ndarray, best: np.ndarray, names: Sequence[str]) -> Legend:
    """Actions along a line, each at its own height."""
    x, (places, tied), acts = axis.places, best.nonzero(), numbers >= 0
    palette, legend = Palette(names, tied), Legend()
    low, high = palette.range or (0, 0)
    # Actions without a number stand in rows below the others.
    rows = low - max(1, (high - low) / 10) * np.arange(len(palette.names), 0, -1)
    heights = np.where(np.isnan(palette.levels), np.append(rows, np.nan)[palette.rows], palette.levels)
    y = np.where(acts, heights[np.where(acts, numbers, 0).astype(int)], np.nan)
    if axis.is_numeric and np.count_nonzero(np.diff(y[acts])) <= 200:
        ax.plot(x, y, color=FAINT, drawstyle="steps-mid", linewidth=0.9)
    ax.plot(x, y, color=BLUE, **plain.dots(len(x)))
    if (is_other := tied != numbers[places]).any():
        hollow: Any = plain.dots(len(x)) | {"color": MUTED, "fillstyle": "none", "mew": 0.6}
        (legend["as good"],) = ax.plot(x[places[is_other]], heights[tied[is_other]], **hollow)
    if len(ended := x[numbers == NO_ACTION]):
        along = ax.get_xaxis_transform()
        (legend["ended"],) = ax.plot(ended, 0 * ended + 0.02, "x", color=_ENDED, ms=4, transform=along)
    ticks = plain.whole_ticks(8).tick_values(low, high + (low == high)) if palette.range else []
    ticks = [int(tick) for tick in ticks if low <= tick <= high]
    ax.set_yticks([*rows, *ticks], [*(text.shorten(name, 28) for name in palette.names), *map(str, ticks)])
    canvas.literal(ax.get_yticklabels())
    ax.margins(y=0.08 if palette.range else 0.4 / max(1, len(rows) - 1))
    canvas.name_axes(ax, y=palette.quantity if palette.range else "action")
    return legend


def regions(
    ax: Axes, axes: Sequence[Axis], numbers: np.ndarray, best: np.ndarray | None, names: Sequence[str]
) -> Legend:
    """Actions as a heat map. Hatching marks the ties, or where those are not known, tells the actions apart."""
    acts, (xs, ys) = numbers >= 0, (axis.edges for axis in axes)
    chosen, palette = np.where(acts, numbers, 0).astype(int), Palette(names, numbers[acts])
    levels, rows = np.where(acts, palette.levels[chosen], np.nan), palette.rows[chosen]
    colours = to_rgba_array([*palette.fills, WASH])[rows]
    if palette.range:
        low, high = palette.range
        reach, each = max(-low, high), np.linspace(low, high, int(min(high - low + 1, 256)))
        shades = _DIVERGING(0.5 + each / reach / 2) if low < 0 < high else SCALE(Normalize(low, high)(each))
        scale = ScalarMappable(Normalize(low - 0.5, high + 0.5), ListedColormap(shades))
        colours[np.isfinite(levels)] = scale.to_rgba(levels[np.isfinite(levels)])
        plain.colour_bar(ax, scale, palette.quantity).yaxis.set_major_locator(plain.whole_ticks())
    colours[~acts] = 0
    ax.pcolormesh(xs, ys, colours.swapaxes(0, 1), rasterized=True)
    is_busy = len(np.unique(numbers)) > _MOST_NAMES + 3
    _outline(ax, xs, ys, np.nan_to_num(np.sign(levels) if is_busy else numbers, nan=-2))
    if max(numbers.shape) <= 25:
        _write(ax, axes, levels, colours, 6.0, "{:.0f}".format)
    legend = Legend()
    for row, (name, fill) in enumerate(zip(palette.names, palette.fills)):
        legend[name] = plain.hatch(ax, axes, rows == row, _HATCHES[row % 8] * (best is None), fill)
    if best is not None and (has_tie := best.sum(axis=-1) > 1).any():
        legend["another action ties"] = plain.hatch(ax, axes, has_tie, "////")
    return legend | _shade(ax, axes, numbers == NO_ACTION, _ENDED, "ended")


def arrows(
    ax: Axes,
    axes: Sequence[Axis],
    numbers: np.ndarray,
    best: np.ndarray,
    names: Sequence[str],
    moves: Mapping[str, Any],
) -> Legend:
    """Actions on a map. Those that go nowhere are marks, and those that tie are drawn faintly."""
    _shade(ax, axes, numbers >= 0, WASH, "", edgecolors="w", lw=0.8)
    is_idle: Any = best.all(axis=-1) & (len(names) > 1)
    ties, size, legend = best.sum(axis=-1) > 1, min(8, 80 / max(numbers.shape)), Legend()
    used = np.flatnonzero(best[~is_idle].any(axis=0)).tolist()
    for count, action in enumerate(used):
        xs, ys = (best[..., action] & ~is_idle).nonzero()
        is_own = numbers[xs, ys] == action
        if move := moves.get(names[action]):
            # An arrow spans its cell, or only the half of it that it heads for if others may cross it.
            dx, dy = np.divide(move, np.hypot(*move))
            back, length = np.where(ties[xs, ys], 0, 0.34), np.where(ties[xs, ys], 0.45, 0.68)
            inks = np.where(is_own, INK, _TIED)
            ax.quiver(xs - back * dx, ys - back * dy, length * dx, length * dy, color=inks, **_ARROW, **_HEAD)
            if len(used) <= _MOST_NAMES:
                turned: Any = MarkerStyle("$→$").rotated(rad=np.arctan2(dy, dx))
                legend[names[action]] = Line2D([], [], color=INK, marker=turned, ms=9, mew=0, linestyle="")
        else:
            inks = np.where(is_own, category(count), tint(category(count), 0.4))
            ax.scatter(xs, ys, size**2, inks, marker=plain.MARKERS[count % 8], linewidths=0, zorder=4)
            if len(legend) < _MOST_NAMES:
                legend[names[action]] = Line2D([], [], color=category(count), **plain.dots(1, count))
    if ties[~is_idle].any():
        legend["faint: as good"] = Line2D([], [], color=_TIED)
    if is_idle.any():
        (legend["any action"],) = ax.plot(*is_idle.nonzero(), "o", color=INK, fillstyle="none", ms=size)
    return legend | _shade(ax, axes, numbers == NO_ACTION, _ENDED, "ended")


def suits_curves(axes: Sequence[Axis]) -> bool:
    """Whether values along these axes are better seen as curves than as a heat map."""
    return len(axes) == 1 or len(axes[1].values) <= _MOST_CURVES < len(axes[0].values)


def curves(ax: Axes, axes: Sequence[Axis], numbers: np.ndarray, quantity: str) -> Legend:
    """Values along the first axis, with a curve for each place on the second."""
    x, legend = axes[0].places, Legend()
    for i, curve in enumerate(np.ma.masked_invalid(numbers).reshape(len(x), -1).T):
        look = plain.dots(len(x), i)
        if axes[0].is_numeric and _is_smooth(curve):
            look["linestyle"] = ("-", "--", "-.", ":")[i % 4]
            look["marker"] *= bool(len(x) <= 60 or np.ma.is_masked(curve))
        (line,) = ax.plot(x, curve, color=category(i), **look)
        legend |= {f"{axis.name} = {text.value(axis.values[i])}": line for axis in axes[1:]}
    canvas.name_axes(ax, y=quantity)
    return legend


def heat_map(ax: Axes, axes: Sequence[Axis], numbers: np.ndarray, quantity: str) -> None:
    """Values as colours, with their numbers if they are few, and else with contours."""
    if not (finite := np.ma.masked_invalid(numbers)).count():
        return
    x, y = axes
    mesh = ax.pcolormesh(x.edges, y.edges, finite.T, cmap=SCALE, rasterized=True)
    plain.colour_bar(ax, mesh, quantity)
    if max(numbers.shape) <= (7 if x.is_parameter else 10):  # a parameter's outer cells are narrow
        _write(ax, axes, numbers, mesh.to_rgba(finite), 7.0, lambda value: text.value(value, 3))
    elif x.is_numeric and y.is_numeric and min(numbers.shape) > 1 and _is_smooth(finite):
        ax.contour(x.places, y.places, finite.T, 8, colors=INK, linewidths=0.4, linestyles="-", alpha=0.6)


def _is_smooth(numbers: Any) -> bool:
    """Whether lines between neighbours would show a shape, and not merely fill the chart."""
    if numbers.ndim == 1 and len(numbers) <= 30:
        return True
    rises = np.ma.abs(numbers[1:] - numbers[:-1])
    return bool(rises.count() and 8 * rises.mean() <= np.ma.ptp(numbers))


def _shade(ax: Axes, axes: Sequence[Axis], cells: np.ndarray, colour: str, name: str, **look: Any) -> Legend:
    if not cells.any():
        return {}
    shown = np.ma.masked_array(cells, ~cells).T
    ax.pcolormesh(axes[0].edges, axes[1].edges, shown, cmap=ListedColormap([colour]), rasterized=True, **look)
    return {name: Patch(facecolor=colour)}


def _outline(ax: Axes, xs: np.ndarray, ys: np.ndarray, codes: np.ndarray) -> None:
    """Lines between the cells that differ, so that regions show without colour."""
    upright, level = (np.argwhere(np.diff(codes, axis=axis)) for axis in (0, 1))
    if len(upright) + len(level) <= MOST_MARKS:
        lines = [[(xs[i + 1], ys[j]), (xs[i + 1], ys[j + 1])] for i, j in upright]
        lines += [[(xs[i], ys[j + 1]), (xs[i + 1], ys[j + 1])] for i, j in level]
        ax.add_collection(LineCollection(lines, colors=INK, lw=0.5, capstyle="projecting"), autolim=False)


def _write(
    ax: Axes,
    axes: Sequence[Axis],
    numbers: np.ndarray,
    fills: Any,
    size: float,
    words: Callable[[float], str],
) -> None:
    xs, ys = (axis.between(axis.edges) for axis in axes)
    for i, j in np.argwhere(np.isfinite(numbers)):
        label, ink = words(float(numbers[i, j])), ink_on(tuple(fills[i, j]))
        canvas.inscribe(
            ax, xs[i], ys[j], label, color=ink, ha="center", va="center", **text.style(label, size)
        )
