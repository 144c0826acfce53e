"""What depends on what in a factored model: its two-slice Bayesian network, over all actions at once."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from madd.meta.diagram import Diagram
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.runtime.errors import unknown
from madd.runtime.grouping import several
from viz.scenes import text
from viz.scenes.colours import BLUE, INK, MUTED, PAPER, WASH, tint
from viz.scenes.scene import ARROW, Box, Label, Pen, Scene, Shape, above, beside, note, titled
from viz.scenes.tables import MAX_ROWS, bars, with_rest

MAX_GRAPH, MAX_ARROWS = 24, 72  # variables and arrows; past either, a matrix
MAX_MATRIX = 80  # variables; past that, a summary

Parents = dict[str, bool]  # for each variable that matters, whether it does under most actions

_PITCH, _HEIGHT, _CELL = 25.0, 18.0, 11.0


def dependencies(
    mdp: MDP, *, colours: Mapping[str, str] | None = None, order: Sequence[str] | None = None
) -> Scene:
    """`colours` gives variables their fills, and those in `order` come first."""
    order = None if order is None else several(order)
    for name in (*(colours or ()), *(order or ())):
        if name not in mdp.variables:
            raise unknown("variable", name, mdp.variables)
    names = list(dict.fromkeys(map(str, (*(order or ()), *mdp.variables))))
    found, outputs = parents(mdp), _outputs(mdp)
    arrows = sum(map(len, (*found.values(), *outputs.values())))
    if len(names) <= MAX_GRAPH and arrows <= MAX_ARROWS:
        scene = _graph(names, found, outputs, colours or {})
    elif len(names) <= MAX_MATRIX:
        scene = _matrix(names, found, outputs, colours or {})
    else:
        scene = _summary(found)
    sizes = f"{text.count(len(names), 'variable')}, {text.count(len(mdp.actions), 'action')}"
    return titled(scene, mdp.name, sizes)


def parents(mdp: MDP) -> dict[str, Parents]:
    """The variables on which each variable's next value depends, directly or through an action's draws."""
    changing: Counter[str] = Counter()
    counts: dict[str, Counter[str]] = {x.name: Counter() for x in mdp.variables}
    for action in mdp.actions:
        limits.check("finding dependencies")
        behind: dict[str, set[str]] = {}
        for draw, table in action.transition.draws.items():
            behind[draw] = _tested([table], behind)
        for variable, table in action.transition.effects.items():
            changing[variable] += 1
            counts[variable].update(_tested([table], behind))
    for name, own in counts.items():
        own[name] += len(mdp.actions) - changing[name]
    return {
        x: {y: 2 * n > len(mdp.actions) for y, n in sorted(own.items()) if n} for x, own in counts.items()
    }


def _tested(diagrams: Iterable[Diagram], behind: Mapping[str, set[str]]) -> set[str]:
    return {y for diagram in diagrams for x in diagram.variables for y in behind.get(x, (x,))}


def _outputs(mdp: MDP) -> dict[str, Parents]:
    """What the reward, the preconditions and the end of an episode depend on."""

    def of(shared: Iterable[Diagram], by_action: Iterable[Iterable[Diagram]] = ()) -> Parents:
        counts = Counter(x for own in by_action for x in _tested(own, {}))
        always = dict.fromkeys(_tested(shared, {}), True)
        return dict(sorted(({x: 2 * n > len(mdp.actions) for x, n in counts.items()} | always).items()))

    outputs = {
        "precondition": of((), (action.precondition for action in mdp.actions)),
        "reward": of((*mdp.reward, *mdp.final_reward), (action.reward for action in mdp.actions)),
        "goal": of(mdp.goal or ()),
        "terminal": of(() if mdp.terminal is None else [mdp.terminal]),
    }
    return {name: own for name, own in outputs.items() if own}


def _graph(
    names: list[str], found: dict[str, Parents], outputs: dict[str, Parents], colours: Mapping[str, str]
) -> Scene:
    """Now in the middle, the next step on the right, and the reward and conditions on the left."""
    scene, row = Scene(), {name: i * _PITCH for i, name in enumerate(names)}
    width = max((text.width(f"{text.shorten(name)}′") for name in names), default=0) + 14
    gap = min(190, 70 + 7 * len(names))

    def arrow(start: tuple[float, float], tip: tuple[float, float], mostly: bool, colour: str) -> None:
        shaft = np.subtract(tip, start)
        x, y = tip - shaft * ARROW / np.hypot(*shaft)
        scene.shapes.append(Shape("edge", Pen(start).line((x, y)).path(), "none", colour, 0.8, not mostly))
        scene.arrowhead(tip, start, colour)

    def arrows(own: Parents, box: Box, target: str | None) -> None:
        start, end = (width, box.left) if target is not None else (0.0, box.right)
        sources = sorted(own, key=row.__getitem__)
        level = sources.index(target) if target in own else (len(sources) - 1) / 2  # its own arrow is level
        step = min(4.5, (box.height / 2 - 2) / max(1, level, len(sources) - 1 - level))
        for i, name in enumerate(sources):
            tip = (end, box.y + (i - level) * step)
            arrow((start, row[name]), tip, own[name], MUTED if target in (None, name) else INK)

    for name, y in row.items():
        now, then = (Box.around(x + width / 2, y, width, _HEIGHT) for x in (0, width + gap))
        scene.node(now, text.shorten(name), colours.get(name, PAPER), 4)
        scene.node(then, f"{text.shorten(name)}′", colours.get(name, PAPER), 4)
        arrows(found[name], then, name)
    pitch = max(_PITCH * len(names) / max(1, len(outputs)), 1.6 * _PITCH)
    for i, (name, own) in enumerate(outputs.items()):
        y = (_PITCH * (len(names) - 1) + pitch * (2 * i + 1 - len(outputs))) / 2
        half = text.width(name) / 2 + 7
        box = Box.around(-0.7 * gap - half, y, 2 * half, min(36, max(_HEIGHT, 4 * len(own) + 2)))
        scene.node(box, name, WASH, 0)
        arrows(own, box, None)
    for x, heading in ((0, "now"), (width + gap, "next")) if names else ():
        scene.labels.append(Label(heading, x + width / 2, -_HEIGHT, text.SMALL, MUTED))
    dashed = any(shape.dashed for shape in scene.shapes)
    return above([scene, note("Dashed: for at most half of the actions.")]) if dashed else scene


def _matrix(
    names: list[str], found: dict[str, Parents], outputs: dict[str, Parents], colours: Mapping[str, str]
) -> Scene:
    scene, column = Scene(), {name: (i + 0.5) * _CELL for i, name in enumerate(names)}
    rows = [(f"{text.shorten(x)}′", found[x], colours.get(x)) for x in names]
    rows += [(name, own, None) for name, own in outputs.items()]
    right, bottom, indent = len(names) * _CELL, len(rows) * _CELL, 4 + _CELL if colours else 4

    for i, (name, own, colour) in enumerate(rows):
        y = (i + 0.5) * _CELL
        scene.labels.append(Label(name, -indent, y, text.SMALL, align="right"))
        scene.guide((0, y), (right, y))
        for parent, mostly in own.items():
            size, fill = (9, BLUE) if mostly else (6, tint(BLUE, 0.55))
            scene.patch(Box.around(column[parent], y, size, size), fill)
        if colour:
            scene.patch(Box.around(-_CELL / 2 - 1, y, 9, 9), colour)
    for name, x in column.items():
        scene.labels.append(Label(text.shorten(name), x, -indent, text.SMALL, upright=True))
        scene.guide((x, 0), (x, bottom))
        if name in colours:
            scene.patch(Box.around(x, -_CELL / 2 - 1, 9, 9), colours[name])
    key = note("Each row depends on the marked columns.", "Small marks: for at most half of the actions.")
    return above([scene, key])


def _summary(found: dict[str, Parents]) -> Scene:
    def ranking(counts: Any, title: str) -> Scene:
        rows = [(name, n, f"{n:,}") for name, n in Counter(counts).most_common(MAX_ROWS // 2)]
        return titled(with_rest(bars(rows), len(found) - len(rows)), title)

    children = (parent for own in found.values() for parent in own)
    panels = [
        ranking({name: len(own) for name, own in found.items()}, "most parents"),
        ranking(children, "most children"),
    ]
    return above([beside(panels, 30, 0), note(f"More than {MAX_MATRIX} variables are too many to draw.")])
