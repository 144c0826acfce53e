"""Where a policy spends its time in the long run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from madd.base.variables import spell
from madd.runtime import limits
from madd.solving.long_run import LongRun
from viz.models import charts
from viz.models.planes import columns_for
from viz.scenes import canvas, text
from viz.scenes.axes import Axis, finish
from viz.scenes.canvas import Chart
from viz.scenes.scene import Scene, titled
from viz.scenes.tables import MAX_ROWS, bars, with_rest

_SHARE = "share of the steps"
_MOST_UNCROPPED = 40  # values of a variable; of more, only the range that is visited is shown


def long_run(found: LongRun, *, over: Any = None) -> Chart | Scene:
    """The shares by one or two variables, summed over the others. If none is wide, a bar for each value."""
    variables, title = found.mdp.variables, f"{found.mdp.name} in the long run"
    if not (columns := columns_for(variables, range(len(variables)), over)):
        rows = [
            (f"{x} = {spell(v)}", p, f"{p:.3g}") for x in variables for v, p in found.distribution(x).items()
        ]
        return titled(with_rest(bars(rows[:MAX_ROWS], longest=1), len(rows) - MAX_ROWS), title, _SHARE)
    states = found.states[:, columns].astype(int)
    lows, highs = np.zeros(len(columns), int), np.array([variables[column].arity for column in columns])
    if highs.max() > _MOST_UNCROPPED:
        lows, highs = states.min(axis=0), states.max(axis=0) + 1
    limits.reserve(100 * int(np.prod(highs - lows)), "drawing")
    np.add.at(shares := np.zeros(highs - lows), tuple((states - lows).T), found.shares)
    shown = (variables[column] for column in columns)
    axes = [Axis(x.name, x.values[low:high], x.is_ordered) for x, low, high in zip(shown, lows, highs)]

    def paint(ax: Axes) -> None:
        if charts.suits_curves(axes):
            finish(ax, axes[:1], charts.curves(ax, axes, shares, _SHARE))
            ax.set_ylim(bottom=0)
        else:
            charts.heat_map(ax, axes, shares, _SHARE)
            finish(ax, axes, {})
        canvas.name_axes(ax, title=text.shorten(title))

    return Chart([paint], 5.2, 3.9)
