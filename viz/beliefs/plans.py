"""What planning found, beside what it proved that no plan can do."""

from functools import partial
from typing import Any

from matplotlib.axes import Axes

from cpp.planning.result import PlanResult
from viz.scenes import canvas, text
from viz.scenes.axes import whole_ticks
from viz.scenes.canvas import Chart
from viz.scenes.colours import BLUE, FAINT, INK, MUTED, VERMILION, tint

_MOST_MARKERS = 60


def plan_result(found: PlanResult) -> Chart:
    """The best probability at each horizon, or for a threshold, the plan's probability against that."""
    if found.threshold is None:
        return Chart([partial(_curve, found)])
    return Chart([partial(_gauge, found, float(found.threshold))], 5.2, 1.9)


def _curve(found: PlanResult, axes: Axes) -> None:
    best, bounds = ([float(p) for p in each] for each in (found.curve, found.curve_bounds))
    horizons, is_proved = range(len(best)), found.curve == found.curve_bounds
    marker = "o" if len(best) <= _MOST_MARKERS else ""
    label = "the best plan" if is_proved else "the best plan found"
    axes.plot(horizons, best, color=BLUE, marker=marker, markersize=4, clip_on=False, label=label)
    if not is_proved:
        axes.plot(horizons, bounds, "--", color=MUTED, linewidth=1, clip_on=False, label="upper bound")
        axes.fill_between(horizons, best, bounds, color=tint(BLUE, 0.13), linewidth=0)
        axes.legend(frameon=False, loc="lower right")
    axes.set_ylim(0, 1.03 * max(bounds) or 1)
    axes.xaxis.set_major_locator(whole_ticks())
    canvas.name_axes(axes, "horizon", "probability of the goal", _verdict(found))


def _gauge(found: PlanResult, threshold: float, axes: Axes) -> None:
    """A bar for the plan on a scale from 0 to 1, with a line at the threshold."""
    bound = float(found.upper_bound)
    if found.probability is not None:
        axes.barh(0, float(found.probability), 0.5, color=tint(BLUE, 0.7), label="the plan")
    if bound < 1:
        look: Any = {"color": "none", "edgecolor": FAINT, "hatch": "///"}
        axes.barh(0, 1 - bound, 0.5, bound, label="out of reach", **look)
    label = f"threshold {text.probability(found.threshold)}"
    colour = INK if found.status == "found" else VERMILION
    axes.axvline(threshold, ymax=0.6, color=colour, clip_on=False, label=label)
    axes.set(xlim=(0, 1), ylim=(-0.5, 1.1), yticks=[])
    axes.spines["left"].set_visible(False)
    canvas.literal(axes.legend(frameon=False, loc="upper center", ncols=3, borderaxespad=0).get_texts())
    canvas.name_axes(axes, "probability of the goal", title=_verdict(found))


def _verdict(found: PlanResult) -> str:
    if found.plan is None:
        within = "" if found.horizon is None else f" of up to {text.count(found.horizon, 'step')}"
        return f"no plan{within} reaches the threshold"
    facts = f"{text.count(len(found.plan), 'step')}, probability {text.probability(found.probability)}"
    if found.status == "gave-up":
        return f"gave up at {facts}"
    return f"{facts}, {'optimal' if found.threshold is None else 'shortest'}" if found.optimal else facts
