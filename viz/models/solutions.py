"""Policies, value functions, and how value iteration got there."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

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
from viz.models.planes import Axis, Plane, Slicer
from viz.scenes import canvas, text
from viz.scenes.colours import BLUE, MUTED, by_value
from viz.scenes.scene import Scene, above, strip, titled

FORMS = ("chart", "diagram")

_MOST_TO_PRUNE = 100_000  # nodes
_MOST_PANELS, _MOST_POINTS = 6, 200  # of a sweep, whose policies are drawn


def policy(found: Policy, *, step: int = 0, max_nodes: int = MAX_NODES) -> Scene:
    """An action has one colour at every step."""
    _require_steps(found)
    fills = dict(zip(found.actions, by_value(found.actions)))
    return _stepwise(found, "policy", step, fills, max_nodes)


def _require_steps(found: Stepwise) -> None:
    if isinstance(found, Policy) and found.horizon == 0:
        raise InputError("a horizon of 0 leaves no step to take, so there is no policy to draw")


def values(found: ValueFunction, *, step: int = 0, max_nodes: int = MAX_NODES) -> Scene:
    return _stepwise(found, "values" if found.name == "value" else found.name, step, {}, max_nodes)


def fitted_values(found: FittedValues, *, steps: int | None = None, top: int = 6) -> Scene:
    """The `top` diagrams of the sum that vary most, with so many `steps` to go."""
    constant, *parts = found.diagrams(steps)
    panels = [titled(diagram(part.map(lambda x: float(f"{x:.3g}"))), "+") for part in parts[:top]]
    rest = f", and {text.count(len(parts) - top, 'smaller one')}" * (len(parts) > top)
    return titled(
        strip(panels, columns=2),
        "fitted values",
        f"the sum of {constant.values[0]:.4g} and these diagrams{rest}",
    )


def _fitted(found: Solution | Stepwise) -> FittedValues | None:
    """What stands for a solution whose policy has too many states for a figure."""
    is_vast = (
        isinstance(found, Solution) and isinstance(found.policy, LookaheadPolicy) and found.policy.is_vast
    )
    return found.fitted if isinstance(found, Solution) and is_vast else None


def _stepwise(
    found: Policy | ValueFunction, title: str, step: int, fills: dict[Any, str], max_nodes: int
) -> Scene:
    shown = found.diagram(step)
    if shown.size <= _MOST_TO_PRUNE and isinstance(found, ValueFunction):
        shown = _without_noise(shown)
    details = _time_left(found, step)
    if shown.size <= _MOST_TO_PRUNE and None in shown.values.tolist():
        pruned = _pruned(shown)
        if not too_large(pruned.shape, max_nodes):
            shown = pruned
            which = " that have not ended" if isinstance(found, Policy) else ""
            details.append(f"for solved states{which}")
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


def solution(found: Solution, *, step: int = 0, max_nodes: int = MAX_NODES) -> Scene:
    if fitted := _fitted(found):
        return titled(fitted_values(fitted), found.mdp.name, _summary(found))
    drawers: Any = ((policy if isinstance(x, Policy) else values, x) for x in _parts(found, step))
    panels = [draw(part, step=step, max_nodes=max_nodes) for draw, part in drawers]
    joined = strip(panels) if sum(panel.box.width for panel in panels) <= LARGEST else above(panels, 24)
    return titled(joined, found.mdp.name, _summary(found))


def plane_of(
    found: Solution | Stepwise,
    step: int = 0,
    form: str | None = None,
    over: Any = None,
    at: Any = None,
    **_: Any,
) -> Plane | None:
    """The states over which a chart is drawn, or None if it is for a diagram to show them."""
    if form not in (None, *FORMS):
        raise unknown("form", form, FORMS)
    is_forced = form == "chart" or over is not None or at is not None
    if form == "diagram" or (_fitted(found) and not is_forced):
        if is_forced:
            raise InputError("a diagram shows all variables, so it takes neither `over` nor `at`")
        return None
    _require_steps(function := _parts(found, step)[0])
    slicer = Slicer(function, step, at)
    plane = (over is None and grids.of_atoms(slicer)) or slicer.plane(over, is_forced)
    if plane is None and is_forced:
        raise InputError("no variable is left to draw a chart over")
    if plane is None or plane.moves:
        return plane
    return grids.of_integers(slicer, plane.cropped(~np.isnan(plane.numbers(function, step))))


def chart(
    found: Solution | Stepwise,
    ax: Axes | None = None,
    *,
    step: int = 0,
    form: str | None = None,
    over: Any = None,
    at: Mapping[Any, Any] | None = None,
    max_nodes: int = MAX_NODES,
) -> Any:
    """Curves, heat maps or maps; or None, if the variables call for a diagram."""
    if (plane := plane_of(found, step, form, over, at)) is None:
        return None
    parts, (across, *up) = _parts(found, step), plane.exists.shape
    is_wide = bool(plane.moves) and across > 2 * up[0]
    if ax is not None:
        if len(parts) > 1:
            ax.set_axis_off()
        panels = [ax] if len(parts) == 1 else [ax.inset_axes((x, 0, 0.36, 1)) for x in (0, 0.58)]
    elif is_wide:
        panels = canvas.charts(len(parts), 1, 7.5, 1.6 + 6 * up[0] / across, True)
    else:
        panels = canvas.charts(1, len(parts), 4.8, 4.2 if up else 3.3, bool(plane.moves))
    for part, panel in zip(parts, panels):
        _paint(panel, part, plane, step)
    if ax is None and isinstance(found, Solution):
        canvas.name_figure(panels[0].figure, f"{text.shorten(found.mdp.name)}\n{_summary(found)}")
    return canvas.result(panels[0], ax)


def _best(found: Policy, plane: Plane, numbers: np.ndarray, step: int) -> np.ndarray:
    best = np.zeros((*numbers.shape, len(found.actions)), bool)
    best[numbers >= 0] = found.best(plane.states[numbers >= 0], step)
    return best


def _paint(ax: Axes, found: Policy | ValueFunction, plane: Plane, step: int) -> None:
    numbers = plane.numbers(found, step)
    if np.isnan(numbers).all():
        raise InputError("no state of that slice was solved; solve with all_states=True")
    if isinstance(found, ValueFunction):
        objective = found.mdp.objective if found.mdp else "reward"
        charts.values(ax, plane, numbers, objective if objective.startswith("goal") else found.name)
    elif plane.moves and max(numbers.shape) <= grids.MOST_SIDE:
        charts.arrows(ax, plane, numbers, _best(found, plane, numbers, step), found.actions)
    else:
        charts.actions(ax, plane.axes, numbers, _best(found, plane, numbers, step), found.actions)
    if plane.moves:
        ax.set_aspect("equal")
    heading = " ".join(["policy" if isinstance(found, Policy) else found.name, *_time_left(found, step)])
    where = [f"{'' if i else 'where '}{line}" for i, line in enumerate(text.wrap(plane.fixed, 46, 2))]
    title = "\n".join([heading, *where])
    ax.set_title(title, **text.style(title, text.SMALL if where else text.SIZE))


def policies(
    found: Policies, ax: Axes | None = None, *, step: int = 0, over: Any = None, at: Any = None
) -> Any:
    """Over one variable and one parameter, a heat map. Otherwise the policies at a few evenly spread points."""
    sweep, options = found.sweep, {"step": step, "over": over, "at": at}
    first, varying = plane_of(found[0], **options), np.flatnonzero(np.ptp(sweep.points, axis=0))
    if first is None or len(first.axes) > 1 or len(varying) != 1:
        from viz.drawing import draw

        rows = _spread(np.arange(len(found)), 2 if first is None else _MOST_PANELS)
        places = (", ".join(f"{x} = {text.value(v)}" for x, v in sweep.parameters(i).items()) for i in rows)
        return draw({place: found[row] for place, row in zip(places, rows)}, ax, **options)
    settings, rows = (
        _spread(x, _MOST_POINTS) for x in np.unique(sweep.points[:, varying[0]], return_index=True)
    )
    line = Slicer(found[0], step, at).plane(over, True)  # whole, as other points may reach other states
    assert line is not None
    each = [(policy := found[row], line.numbers(policy, step)) for row in rows]
    numbers, best = (
        np.array([own for _, own in each]),
        np.array([_best(x, line, own, step) for x, own in each]),
    )
    panel, axes = canvas.chart(ax, 6.0, 4.0), (Axis(sweep.names[varying[0]], settings, True), *line.axes)
    charts.actions(panel, axes, numbers, best, policy.actions)
    canvas.name_axes(
        panel, title=", ".join([f"{sweep.model}: policy", *_time_left(policy, step), *line.fixed])
    )
    return canvas.result(panel, ax)


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def convergence(found: Solution, /, ax: Axes | None = None) -> Any:
    """Draw the largest change of any value at each backup."""
    if not isinstance(found, Solution):
        raise InputError(f"expected a solution, found {type(found).__name__}")
    axes, changes = canvas.chart(ax), np.array(found.changes, float)
    positive = changes[np.isfinite(changes) & (changes > 0)]
    if len(positive) and positive.max() > 100 * positive.min():
        if changes.all():
            axes.set_yscale("log")
        else:  # a change of zero is the best news, and must not fall off the chart
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    axes.plot(
        np.arange(len(changes)) + 1, changes, color=BLUE, marker="o" if len(changes) <= 60 else "", ms=3
    )
    if axes.get_yscale() != "log":
        axes.set_ylim(0, 1.08 * positive.max() if len(positive) else 1)
    if not len(changes):
        axes.text(0.5, 0.5, "solved without backups", color=MUTED, ha="center", transform=axes.transAxes)
    axes.set_xlim(0, 1.03 * max(1, len(changes)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    canvas.name_axes(axes, "backup", "largest change of a value", found.mdp.name)
    return canvas.result(axes, ax)
