"""Policies, value functions, and how value iteration got there."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from madd.base.structure import trace
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.parametric.results import Policies
from madd.policies.lookahead.values import FittedValues
from madd.policies.policy import LookaheadPolicy, Policy, ValueFunction
from madd.policies.tables import Stepwise
from madd.runtime.errors import InputError, unknown
from madd.solving.solution import Solution
from viz.diagrams.orders import LARGEST, MAX_NODES, diagram, too_large
from viz.models import charts, grids
from viz.models.planes import Plane, Slicer
from viz.scenes import canvas, text
from viz.scenes.axes import Axis, Legend, finish, whole_ticks
from viz.scenes.canvas import Chart
from viz.scenes.colours import BLUE, MUTED, by_value
from viz.scenes.scene import Scene, above, strip, titled

FORMS = ("chart", "diagram")

_MOST_TO_PRUNE = 100_000  # nodes
_MOST_PANELS, _MOST_POINTS = 6, 200  # of a sweep, whose policies are drawn


def solution(
    found: Solution | Stepwise,
    *,
    step: int = 0,
    form: str | None = None,
    over: Any = None,
    at: Mapping[Any, Any] | None = None,
    max_nodes: int = MAX_NODES,
) -> Scene | Chart:
    """A policy, a value function or both, in the form that the variables suggest."""
    heading = (text.shorten(found.mdp.name), _summary(found)) if isinstance(found, Solution) else ()
    plane, parts = plane_of(found, step, form, over, at), _parts(found, step)
    if plane is not None:
        painters, (across, *up) = [partial(_paint, part, plane, step) for part in parts], plane.exists.shape
        if plane.moves and across > 2 * up[0]:
            return Chart(painters, 7.5, 1.6 + 6 * up[0] / across, 1, "\n".join(heading), True)
        return Chart(painters, 4.8, 4.2 if up else 3.3, len(parts), "\n".join(heading), bool(plane.moves))
    if fitted := _fitted(found):
        scene = fitted_values(fitted)
    else:
        panels = [_diagram(part, step, max_nodes) for part in parts]
        scene = strip(panels) if sum(panel.box.width for panel in panels) <= LARGEST else above(panels, 24)
    return titled(scene, *heading) if heading else scene


def plane_of(
    found: Solution | Stepwise, step: int = 0, form: str | None = None, over: Any = None, at: Any = None
) -> Plane | None:
    """The states over which a chart is drawn, or None if it is for a diagram to show them."""
    if form not in (None, *FORMS):
        raise unknown("form", form, FORMS)
    is_forced = form == "chart" or over is not None or at is not None
    if form == "diagram" and is_forced:
        raise InputError("a diagram shows all variables, so it takes neither `over` nor `at`")
    if isinstance(found, Policy) and found.horizon == 0:
        raise InputError("a horizon of 0 leaves no step to take, so there is no policy to draw")
    if form == "diagram" or (_fitted(found) and not is_forced):
        return None
    slicer = Slicer(function := _parts(found, step)[0], step, at)
    plane = (over is None and grids.of_atoms(slicer)) or slicer.plane(over, is_forced)
    if plane is None and is_forced:
        raise InputError("no variable is left to draw a chart over")
    if plane is None or plane.moves:
        return plane
    return grids.of_integers(slicer, plane.cropped(~np.isnan(plane.numbers(function, step))))


def _time_left(found: Stepwise, step: int) -> list[str]:
    return [] if found.horizon is None else [f"with {text.count(found.horizon - step, 'step')} to go"]


def _parts(found: Solution | Stepwise, step: int) -> list[Any]:
    """What is drawn of it. Under average reward, the bias says more than a gain that is the same everywhere."""
    if not isinstance(found, Solution):
        return [found]
    parts = (None if step == found.horizon else found.policy, found.bias or found.table)
    return [part for part in parts if part] or [found.values]


def _summary(found: Solution) -> str:
    if found.value is None:
        facts = [f"values from {text.value(found.min, 8)} to {text.value(found.max, 8)}"]
    else:
        facts = [f"value {text.value(found.value, 8)}"]
        facts += [] if found.action is None else [f"first action {text.shorten(found.action)}"]
    facts += ["by simulation" if found.interval else f"error at most {found.error_bound:.1e}"]
    return f"{found.objective}: {', '.join(facts)}"


def _fitted(found: Solution | Stepwise) -> FittedValues | None:
    """What stands for a solution whose policy has too many states for a figure."""
    if isinstance(found, Solution) and isinstance(found.policy, LookaheadPolicy) and found.policy.is_vast:
        return found.fitted
    return None


def fitted_values(found: FittedValues, *, steps: int | None = None, top: int = 6) -> Scene:
    """The `top` diagrams of the sum that vary most, with so many `steps` to go."""
    constant, *parts = found.diagrams(steps)
    panels = [titled(diagram(part.map(lambda x: float(f"{x:.3g}"))), "+") for part in parts[:top]]
    rest = f", and {text.count(len(parts) - top, 'smaller one')}" * (len(parts) > top)
    details = f"the sum of {constant.values[0]:.4g} and these diagrams{rest}"
    return titled(strip(panels, columns=2), "fitted values", details)


def _diagram(found: Policy | ValueFunction, step: int, max_nodes: int) -> Scene:
    shown, details = found.diagram(step), _time_left(found, step)
    if isinstance(found, Policy):  # an action has one colour at every step
        title, fills = "policy", dict(zip(found.actions, by_value(found.actions)))
    else:
        title, fills = "values" if found.name == "value" else found.name, {}
        shown = _without_noise(shown) if shown.size <= _MOST_TO_PRUNE else shown
    if (
        shown.size <= _MOST_TO_PRUNE
        and None in shown.values.tolist()
        and not too_large((pruned := _pruned(shown)).shape, max_nodes)
    ):
        shown = pruned
        details.append("for solved states" + " that have not ended" * isinstance(found, Policy))
    return titled(diagram(shown, fills=fills, max_nodes=max_nodes), title, *details)


def _without_noise(exact: Diagram) -> Diagram:
    """The diagram in which values that differ only by rounding errors are one."""
    finite = sorted(x for x in exact.values.tolist() if x is not None and math.isfinite(x))
    merged: dict[float, float] = {}
    for lower, higher in pairwise(finite):
        if math.isclose(merged.get(lower, lower), higher, rel_tol=1e-12):
            merged[higher] = merged.get(lower, lower)
    return exact.map(lambda x: merged.get(x, x)) if merged else exact


def _pruned(full: Diagram) -> Diagram:
    """A diagram that agrees wherever this one has a value, without the tests that only rule states out."""
    absent = ~full.values.tolist().index(None)
    tests: dict[tuple[Variable, tuple[int, ...]], int] = {}
    stand_ins: list[int] = []
    for level, own in full.shape.meta.nodes():
        children = tuple(child if child < 0 else stand_ins[child] for child in own)
        useful = set(children) - {absent}
        test = full.variables[level], children
        stand_ins.append(useful.pop() if len(useful) == 1 else tests.setdefault(test, len(tests)))
    listed, root = list(tests), stand_ins[-1] if stand_ins else absent
    shape, leaves = trace(root, lambda node: listed[node] if node >= 0 else None)
    return Diagram(shape, full.values[[~leaf for leaf in leaves]])


def _best(found: Policy, plane: Plane, numbers: np.ndarray, step: int) -> np.ndarray:
    best = np.zeros((*numbers.shape, len(found.actions)), bool)
    best[numbers >= 0] = found.best(plane.states[numbers >= 0], step)
    return best


def _paint(found: Policy | ValueFunction, plane: Plane, step: int, ax: Axes) -> None:
    axes, numbers, legend = plane.axes, plane.numbers(found, step), Legend()
    if np.isnan(numbers).all():
        raise InputError("no state of that slice was solved; solve with all_states=True")
    if isinstance(found, Policy):
        best = _best(found, plane, numbers, step)
        if len(axes) == 1:
            legend = charts.steps(ax, axes[0], numbers, best, found.actions)
        elif plane.moves and max(numbers.shape) <= grids.MOST_SIDE:
            legend = charts.arrows(ax, axes, numbers, best, found.actions, plane.moves)
        else:
            legend = charts.regions(ax, axes, numbers, best, found.actions)
    else:
        quantity = found.mdp.objective if found.mdp and found.mdp.objective.startswith("goal") else found.name
        if charts.suits_curves(axes) and not plane.moves:
            axes, legend = axes[:1], charts.curves(ax, axes, numbers, quantity)
        else:
            charts.heat_map(ax, axes, numbers, quantity)
        if infinite := int(np.isinf(numbers).sum()):
            legend[f"infinite in {text.count(infinite, 'state')}, not drawn"] = None
    finish(ax, axes, legend | _unreached(numbers[plane.exists]) if len(axes) == 2 else legend)
    if plane.moves:
        ax.set_aspect("equal")
    heading = " ".join(["policy" if isinstance(found, Policy) else found.name, *_time_left(found, step)])
    where = [f"{'' if i else 'where '}{line}" for i, line in enumerate(text.wrap(plane.fixed, 46, 2))]
    canvas.name_lines(ax, heading, *where)


def _unreached(numbers: np.ndarray) -> Legend:
    return {"not reached": Patch(facecolor="w", edgecolor=MUTED, lw=0.5)} if np.isnan(numbers).any() else {}


def policies(found: Policies, *, step: int = 0, over: Any = None, at: Any = None) -> Scene | Chart:
    """Over one variable and one parameter, a heat map. Otherwise the policies at a few evenly spread points."""
    sweep, first = found.sweep, plane_of(found[0], step, None, over, at)
    varying = np.flatnonzero(np.ptp(sweep.points, axis=0))
    if first is None or len(first.axes) > 1 or len(varying) != 1:
        rows = _spread(np.arange(len(found)), 2 if first is None else _MOST_PANELS)
        places = [", ".join(f"{x} = {text.value(v)}" for x, v in sweep.parameters(i).items()) for i in rows]
        pictures = [solution(found[row], step=step, over=over, at=at) for row in rows]
        return canvas.side_by_side(pictures, places)
    settings, rows = np.unique(sweep.points[:, varying[0]], return_index=True)
    settings, each = _spread(settings, _MOST_POINTS), [found[row] for row in _spread(rows, _MOST_POINTS)]
    line = Slicer(found[0], step, at).plane(over, True)  # whole, as other points may reach other states
    assert line is not None
    axes = Axis(sweep.names[varying[0]], settings, True, True), *line.axes
    numbers = np.array([line.numbers(policy, step) for policy in each])
    best = np.array([_best(policy, line, own, step) for policy, own in zip(each, numbers)])
    title = ", ".join([f"{sweep.model}: policy", *_time_left(each[0], step), *line.fixed])

    def paint(ax: Axes) -> None:
        finish(ax, axes, charts.regions(ax, axes, numbers, best, each[0].actions) | _unreached(numbers))
        canvas.name_axes(ax, title=title)

    return Chart([paint], 6.0, 4.0)


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def convergence(found: Solution, /, ax: Axes | None = None) -> Any:
    """Draw the largest change of any value at each backup of the solution `found`.

    The result is `ax` if that is given, and else a new figure.
    """
    if not isinstance(found, Solution):
        raise InputError(f"expected a solution, found {type(found).__name__}")
    return canvas.show(Chart([partial(_changes, np.array(found.changes, float))]), ax, found.mdp.name)


def _changes(changes: np.ndarray, ax: Axes) -> None:
    positive = changes[np.isfinite(changes) & (changes > 0)]
    if len(positive) and positive.max() > 100 * positive.min():
        if changes.all():
            ax.set_yscale("log")
        else:  # a change of zero is the best news, and must not fall off the chart
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    ax.plot(np.arange(len(changes)) + 1, changes, color=BLUE, marker="o" * (len(changes) <= 60), ms=3)
    if ax.get_yscale() != "log":
        ax.set_ylim(0, 1.08 * positive.max() if len(positive) else 1)
    if not len(changes):
        ax.text(0.5, 0.5, "solved without backups", color=MUTED, ha="center", transform=ax.transAxes)
    ax.set_xlim(0, 1.03 * max(1, len(changes)))
    ax.xaxis.set_major_locator(whole_ticks())
    canvas.name_axes(ax, "backup", "largest change of a value")
