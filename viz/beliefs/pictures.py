"""Belief bubbles: a transition system, with a bubble around the states that the agent thinks possible."""

from collections.abc import Sequence
from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from cpp.deciding.validity import Decision, Witness
from cpp.model import Model
from cpp.semantics.belief import Point as State
from cpp.semantics.reports import Trace
from cpp.semantics.vocabulary import StateLike
from cpp.syntax.formula import PlanLike
from cpp.syntax.parser import as_plan
from madd.meta.numbers import Number, exact
from madd.runtime.errors import InputError
from viz.beliefs.marginals import belief_summary, trace_summary
from viz.beliefs.systems import MAX_STATES, explore, support
from viz.beliefs.transitions import Board
from viz.scenes import canvas, text
from viz.scenes.scene import Box, Scene, above, note, strip, titled

MAX_PANELS = 12
MAX_FRAMES = 200

_STATES_IN_A_STRIP = 3  # times the limit on states


def belief(
    model: Model,
    *,
    plan: PlanLike | None = None,
    at: StateLike | None = None,
    actions: PlanLike | None = None,
    max_states: int = MAX_STATES,
    columns: int | None = None,
) -> Scene:
    """The present belief, or those along a `plan`. The state `at` is ringed; only `actions` have arrows."""
    if plan is not None:
        return trace(model.trace(plan), at=at, actions=actions, max_states=max_states, columns=columns)
    system = explore(model, _chosen(model, actions), max_states)
    if system is None:
        return above([belief_summary(model), note(_too_large(max_states))])
    board = Board(system, [support(model.belief)], [{}])
    return above([board.panel(0, ringed=at), note(*board.notes)])


def trace(
    steps: Trace,
    *,
    at: StateLike | None = None,
    actions: PlanLike | None = None,
    max_states: int = MAX_STATES,
    columns: int | None = None,
) -> Scene:
    """A panel for the start and one for each step, in which the arrows that were taken stand out."""
    if len(steps) > MAX_PANELS:
        return trace_summary(steps)
    board = _board(steps, actions, min(max_states, _STATES_IN_A_STRIP * max_states // len(steps)))
    if board is None:
        return above([trace_summary(steps), note(_too_large(max_states))])
    notes = list(board.notes)
    if steps[-1].mass < 1:
        notes.append("Beliefs are rescaled to sum to 1; lost mass is not.")
    return above([strip(_panels(board, steps, at), 22, columns), note(*notes)])


def witness(found: Witness, *, max_states: int = MAX_STATES) -> Scene:
    """The model, with a ring in the state that it is about."""
    return belief(found.model, at=found.state, max_states=max_states)


def decision(found: Decision, *, max_states: int = MAX_STATES) -> Scene:
    cases = (("model", "true", found.model), ("countermodel", "false", found.countermodel))
    panels = [
        titled(witness(own, max_states=max_states), title, f"the formula is {truth} at {own.state}")
        for title, truth, own in cases
        if own is not None
    ]
    return titled(strip(panels), found.verdict)


class Film(FuncAnimation):
    """An animation that plays when it is the value of a notebook's cell."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def animate(
    steps: Trace,
    /,
    ax: Axes | None = None,
    *,
    seconds: float = 1.2,
    actions: PlanLike | None = None,
    max_states: int = MAX_STATES,
) -> Film:
    """An animation of the beliefs along `steps`, which is a trace as `model.trace(plan)` gives it.

    Each frame lasts so many `seconds`, and is drawn on `ax` if that is given. Only the `actions` have arrows,
    by default all. Past `max_states`, the frames show marginals. `save` writes the animation as a GIF.
    """
    if not isinstance(steps, Trace):
        raise InputError(f"expected a trace, as from model.trace(plan), found {type(steps).__name__}")
    if len(steps) > MAX_FRAMES or not seconds > 0:
        raise InputError(
            f"expected at most {MAX_FRAMES} frames of some length, found {len(steps)} of {seconds} s"
        )
    board = _board(steps, actions, max_states)
    if board is None:
        frames = [_headed(_summary(step.model), steps, i) for i, step in enumerate(steps)]
    else:
        frames = _panels(board, steps, None)
    box = Box.of(frame.box for frame in frames)
    axes = canvas.blank(box) if ax is None else ax

    def show(frame: Scene) -> Any:
        axes.clear()
        canvas.paint(frame, axes, box)

    return Film(axes.get_figure(root=True), show, frames, interval=1000 * seconds, cache_frame_data=False)  # type: ignore[arg-type]


def _summary(model: Model | None) -> Scene:
    return note("No state is possible.") if model is None else belief_summary(model)


def _too_large(max_states: int) -> str:
    return f"The transition system is too large to draw with max_states={max_states}."


def _chosen(model: Model, actions: PlanLike | None) -> Sequence[str]:
    if actions is None:
        return model.actions
    return list(dict.fromkeys(model.vocabulary.action(name).name for name in as_plan(actions)))


def _board(steps: Trace, actions: PlanLike | None, max_states: int) -> Board | None:
    model, taken = steps[0].model, [step.action for step in steps[1:]]
    system = explore(model, list(dict.fromkeys([*_chosen(model, actions), *taken])), max_states, steps)
    if system is None:
        return None
    beliefs = [support(step.model.belief) if step.model else {} for step in steps]
    losses: list[dict[State, Number]] = [{}]
    for before, step, held in zip(steps, steps[1:], beliefs):
        stuck = [s for s in held if step.lost and not (step.mass and system.applies(step.action, s))]
        losses.append({state: exact(before.mass) * held[state] for state in stuck})
    return Board(system, beliefs, losses)


def _panels(board: Board, steps: Trace, at: StateLike | None) -> list[Scene]:
    panels = [board.panel(i, step.action, None if i else at) for i, step in enumerate(steps)]
    frame = Box.of(panel.box for panel in panels)
    for panel in panels:
        panel.reserve(frame)
    return [_headed(panel, steps, i) for i, panel in enumerate(panels)]


def _headed(panel: Scene, steps: Trace, number: int) -> Scene:
    step, done = steps[number], [each.action for each in steps[1 : number + 1]]
    plan = " ".join(done) if len(" ".join(done)) <= 30 else f"step {number}, {text.shorten(step.action, 40)}"
    mass = f"mass {text.probability(step.mass)}"
    if step.lost:
        mass += f", lost {text.probability(step.lost)}"
    details = [mass] if steps[-1].mass < 1 else []
    heading, box = titled(Scene(), f"after {plan}" if number else "at first", *details), panel.box
    panel.add(heading, box.x - heading.box.x, box.top - 4 - heading.box.bottom)
    return panel
