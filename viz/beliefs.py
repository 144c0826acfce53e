"""Belief bubbles: a transition system, with a bubble around the states that the agent thinks possible."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from cpp.belief import Point as State
from cpp.formula import PlanLike, as_plan
from cpp.model import Model
from cpp.reports import Trace
from cpp.vocabulary import StateLike
from madd.meta.numbers import Number
from madd.runtime.errors import InputError
from viz import canvas, text
from viz.bubble import PADDING, bubble
from viz.colours import BLUE, FAINT, INK, MUTED, PAPER, VERMILION, tint
from viz.marginals import belief_summary, trace_summary
from viz.scene import Box, Label, Scene, Shape, above, note, rounded, strip, titled
from viz.systems import MAX_STATES, System, along, explore, support
from viz.transitions import Layout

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
    board = _Board(system, [support(model.belief)], [{}])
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


class Film(FuncAnimation):
    """An animation that plays when it is the value of a notebook's cell."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def animate(
    steps: Trace,
    ax: Axes | None = None,
    *,
    seconds: float = 1.2,
    actions: PlanLike | None = None,
    max_states: int = MAX_STATES,
) -> Film:
    """The panels of a trace as frames that last so many seconds each."""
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


def _board(steps: Trace, actions: PlanLike | None, max_states: int) -> "_Board | None":
    model, taken = steps[0].model, [step.action for step in steps[1:]]
    system = explore(model, list(dict.fromkeys([*_chosen(model, actions), *taken])), max_states)
    if system is None and taken:
        system = along(steps, max_states)
    if system is None:
        return None
    beliefs = [support(step.model.belief) if step.model else {} for step in steps]
    losses: list[dict[State, Number]] = [{}]
    for before, step, held in zip(steps, steps[1:], beliefs):
        stuck = [s for s in held if step.lost and not (step.mass and system.applies(step.action, s))]
        losses.append({state: before.mass * held[state] for state in stuck})
    return _Board(system, beliefs, losses)


def _panels(board: "_Board", steps: Trace, at: StateLike | None) -> list[Scene]:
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


class _Board:
    """One layout, with room on each state for what any of the beliefs will write there."""

    def __init__(
        self,
        system: System,
        beliefs: Sequence[Mapping[State, Number]],
        losses: Sequence[Mapping[State, Number]],
    ) -> None:
        self.system, self.beliefs, self.losses = system, beliefs, losses
        model = system.model
        labels = {state: model.vocabulary.labels(state) for state in system.depths}
        common: Collection[str] = ()
        if not model.is_explicit and len(labels) > 1:
            common = set.intersection(*map(set, labels.values()))
        self.names = {s: [text.shorten(model.vocabulary.state(s))] * model.is_explicit for s in labels}
        self.atoms = {
            state: text.wrap((p for p in own if p not in common), 20, 8) or ["∅"] * (not model.is_explicit)
            for state, own in labels.items()
        }
        self.notes = text.wrap(sorted(common), 70)
        self.notes[:1] = [f"True everywhere: {line}" for line in self.notes[:1]]
        self.notes += [system.omission] if system.omission else []
        if set(system.actions) < set(model.actions):
            self.notes.append(f"Arrows for {len(system.actions):,} of {len(model.actions):,} actions.")
        self.layout = Layout(system, self._size)

    def _lines(self, state: State, number: int) -> list[Label]:
        held, lost = self.beliefs[number].get(state), self.losses[number].get(state)
        lines = [Label(name, 0, 0, bold=True) for name in self.names[state]]
        lines += [Label(atoms, 0, 0, text.SMALL) for atoms in self.atoms[state]]
        if held:
            lines.append(Label(text.probability(held), 0, 0, text.SMALL, BLUE, bold=True))
        if lost:
            lines.append(Label(f"lost {text.probability(lost)}", 0, 0, text.SMALL, VERMILION, bold=True))
        return lines

    def _size(self, state: State) -> tuple[float, float]:
        """With room for any usual probability, so that the layout does not depend on the belief."""
        versions = [self._lines(state, number) for number in range(len(self.beliefs))]
        count = max(len(self.names[state]) + len(self.atoms[state]) + 1, *map(len, versions))
        usual = text.width("0.00001", text.SMALL, bold=True)
        return max(
            usual, *(line.box.width for lines in versions for line in lines)
        ) + 10, count * text.SMALL_LINE + 11

    def panel(self, number: int, action: str | None = None, ringed: StateLike | None = None) -> Scene:
        layout, model, scene, held = self.layout, self.system.model, Scene(), self.beliefs[number]
        for arrow in layout.arrows:
            if action is None:
                arrow.draw(scene, arrow.colour, arrow.colour, 0.9)
            elif held and action in arrow.moves and arrow.source in self.beliefs[number - 1]:
                arrow.draw(scene, arrow.colour, arrow.colour, 1.5)
            else:
                arrow.draw(scene, FAINT, tint(INK, 0.55), 0.8)
        frame = Box.of([*layout.extents.values(), *(label.box for label in scene.labels)])
        scene.reserve(frame.grown(PADDING + 1))  # so that the picture does not shift with the bubble
        if held:
            others = [box for state, box in layout.boxes.items() if state not in held]
            outline = bubble([layout.extents[s] for s in held], others, [each.box for each in scene.labels])
            scene.shapes.append(Shape("bubble", outline, tint(BLUE, 0.13), tint(BLUE, 0.5), 0.8))
        for state, box in layout.boxes.items():
            lost = state in self.losses[number]
            stroke, width = (VERMILION, 1.3) if lost else (INK, 1.1) if state in held else (MUTED, 0.7)
            key = model.vocabulary.state(state)
            scene.shapes.append(Shape("node", rounded(box, 6), PAPER, stroke, width, lost, key))
            lines = self._lines(state, number)
            for i, line in enumerate(lines):
                scene.labels.append(
                    replace(line, x=box.x, y=box.y + (i - (len(lines) - 1) / 2) * (text.SMALL_LINE + 0.3))
                )
        if ringed is not None:
            state = model.vocabulary.point(ringed, model.belief.parts)
            if state not in layout.boxes:
                raise InputError(f"state {ringed} cannot be reached, so it is not in the picture")
            scene.shapes.append(Shape("mark", rounded(layout.boxes[state].grown(-2.2), 4), width=0.7))
        return scene
