"""Figures of motifs: each one drawn once, where it occurs in two models, and which models have which mechanisms."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from textwrap import wrap
from typing import Any

import networkx as nx
import numpy as np

from madd import Comparison, Motif, Similarities
from madd.similarity.motifs.neighbourhoods import Neighbourhood
from madd.similarity.motifs.rules import MECHANISMS
from viz.scenes import text
from viz.scenes.colours import BLUE, FAINT, INK, MUTED, PAPER, WASH, category, ink_on, tint
from viz.scenes.scene import Box, Label, Pen, Point, Scene, Shape, above, beside, lines, note, rounded, titled

MAX_MOTIFS = 7  # each with a colour of its own
MAX_MODELS = 80

_MAX_NODES, _MAX_NAMED, _MAX_PARENTS, _MAX_VALUES = 150, 5, 4, 12
_SIDE, _CELL = 300.0, 15.0

Look = tuple[str, str]  # the fill of a dot, and what is written in it


def fill(number: int) -> str:
    """The colour of the n-th motif."""
    return tint(category(number), 0.7) if number < MAX_MOTIFS else MUTED


def overview(comparison: Comparison) -> Scene:
    """The shared motifs, and under them both models with each variable in the colour of its motif."""
    motifs = comparison.motifs
    looks = {
        x: (fill(i), str(i + 1))
        for i, own in reversed(list(enumerate(motifs)))
        for side in own.sides
        for x in side
    }
    cards = [_card(i, each) for i, each in enumerate(motifs[:MAX_MOTIFS])]
    cards += [note(f"and {text.count(len(motifs) - MAX_MOTIFS, 'more motif')}")] * (len(motifs) > MAX_MOTIFS)
    models = [
        titled(
            _model(comparison.neighbourhoods[side], looks, set(common)),
            text.shorten(f"{'AB'[side]}: {mdp.name}", 44),
            f"{text.count(len(mdp.variables), 'variable')}, {comparison.coverage[side]:.0%} covered",
        )
        for side, (mdp, common) in enumerate(
            zip((comparison.a, comparison.b), (comparison.common_part, comparison.common_part.values()))
        )
    ]
    key = [
        "A line joins a variable to one that it depends on. Grey variables are left over, and white ones trivial."
    ]
    key *= max(map(len, comparison.neighbourhoods)) > 1
    key += ["A one-hot group of variables has one dot."] * any(
        len(x.variables) > 1 and len(own) > 1 for own in comparison.neighbourhoods for x in own
    )
    key += ["Heavy lines mark the largest connected part found in both."] * (len(comparison.common_part) > 1)
    return above([above(cards, 14, 0), beside(models, 40, 0), note(*key)], 22)


def _card(number: int, motif: Motif) -> Scene:
    """The neighbourhood of an example from A, beside what the motif is."""
    example, counts = motif.example[0], [text.count(len(side), "variable") for side in motif.sides]
    look = fill(number), str(number + 1)
    picture = _star(example, look) if example.moves is None else _values(example, look[0], _MAX_VALUES, 80)
    picture.reserve(Box.around(picture.box.x, picture.box.y, 250, 0))
    such = [text.shorten(each.name, 30) for each in motif.example]
    words = [
        lines([text.shorten(f"{number + 1}. {motif.name}", 64)], align="left", bold=True),
        lines(wrap(motif.description, 78), text.SMALL, align="left"),
        lines(
            [
                f"The same {motif.match} in {counts[0]} of A and {len(motif.sides[1]):,} of B,",
                f"such as {such[0]} and {such[1]}.",
            ],
            text.SMALL,
            MUTED,
            "left",
        ),
    ]
    return beside([picture, above(words, 4, 0)], 16)


def _star(centre: Neighbourhood, look: Look) -> Scene:
    """A variable with its parents on the left, its actions above, and the reward on the right."""
    scene, parents = Scene(), centre.parents
    names = [text.shorten(each.name, 22) for each in parents]
    if len(names) > _MAX_PARENTS:
        names[_MAX_PARENTS - 1 :] = [f"{len(names) - _MAX_PARENTS + 1} more"]
    for i, name in enumerate(names):
        y = 15 * (i - (len(names) - 1) / 2)
        _link(scene, (-46, y), (0, 0), 4, 9, INK, True)
        _dot(scene, (-46, y), 4, (WASH, ""))
        scene.labels.append(Label(name, -54, y, text.SMALL, align="right"))
    if centre.actions:
        _link(scene, (0, -26), (0, 0), 0, 9, INK, True)
        scene.labels.append(Label(text.shorten(centre.actions[0], 20), 0, -32, text.SMALL))
    if any(centre.payoffs):
        _link(scene, (0, 0), (34, 0), 9, 0, INK, True)
        scene.labels.append(Label("reward", 37, 0, text.SMALL, align="left"))
    _dot(scene, (0, 0), 9, look)
    return scene


def _model(
    neighbourhoods: Sequence[Neighbourhood], looks: Mapping[Neighbourhood, Look], common: set[Any]
) -> Scene:
    """What depends on what. A model that is just one position has the graph of its states instead."""

    def look(each: Neighbourhood) -> Look:
        return looks.get(each) or (FAINT if each.rule.mechanisms else PAPER, "")

    if len(neighbourhoods) == 1 and (only := neighbourhoods[0]).moves:
        caption = note("One variable: dots are its values, and dark ones are never left.")
        return above([_values(only, look(only)[0], _MAX_NODES, _SIDE), caption])
    graph = nx.DiGraph((parent, each) for each in neighbourhoods for parent in each.parents)
    graph.add_nodes_from(neighbourhoods)
    names = {x: x.name for x in graph if len(graph) <= _MAX_NAMED}
    return _network(graph, neighbourhoods, _MAX_NODES, _SIDE, {x: look(x) for x in graph}, common, names)


def _values(walk: Neighbourhood, colour: str, most: int, side: float) -> Scene:
    """The moves among the values near the best one, without a sink that many lead to."""
    steps = {(v, w) for own in walk.moves or () for v, row in own.items() for w in row if v != w}
    graph = nx.DiGraph(sorted(steps))
    graph.remove_nodes_from([v for v in graph if not graph.out_degree(v) and graph.in_degree(v) > 4])
    graph.remove_nodes_from(list(nx.isolates(graph)))
    order = sorted(graph, key=lambda v: -walk.payoffs[v])
    looks = {v: (colour if graph.out_degree(v) else INK, "") for v in graph}
    return _network(graph, order, most, side, looks, set(), {})


def _network(
    graph: Any,
    order: Iterable[Hashable],
    most: int,
    side: float,
    looks: Mapping[Any, Look],
    heavy: set[Any],
    names: Mapping[Any, str],
) -> Scene:
    """The first nodes that a breadth-first search meets, placed so that distances follow those in the graph."""
    plain, shown = graph.to_undirected(as_view=True), dict[Any, None]()
    for root in order:
        if root not in shown and len(shown) < most:
            shown |= dict.fromkeys(
                [root, *(y for _, y in islice(nx.bfs_edges(plain, root), most - len(shown) - 1))]
            )
    part = nx.Graph()
    part.add_nodes_from(shown)
    part.add_edges_from((x, y) for x in shown for y in plain[x] if y in shown)
    scene, places = Scene(), _places(part, side)
    radius = float(np.clip(0.2 * side / max(len(part), 1) ** 0.5, 3, 9 if side >= _SIDE else 3))
    for x, y in part.edges:
        x, y = (x, y) if graph.has_edge(x, y) else (y, x)
        is_arrow = radius > 6 and not graph.has_edge(y, x)
        _link(scene, places[x], places[y], radius, radius, INK if {x, y} <= heavy else FAINT, is_arrow)
    for x, place in places.items():
        _dot(scene, place, radius, (looks[x][0], looks[x][1] * (radius > 5)))
        if x in names:
            scene.labels.append(
                Label(text.shorten(names[x], 36), place[0], place[1] + radius + 7, text.SMALL)
            )
    is_cut = len(part) < len(graph) and side >= _SIDE
    return above([scene, note(f"{len(part)} of {len(graph):,} are drawn.")]) if is_cut else scene


def _places(graph: Any, side: float) -> dict[Any, Point]:
    """Kamada and Kawai's layout, started from classical scaling so that a grid comes out untwisted."""
    if len(graph) < 2:
        return dict.fromkeys(graph, (0.0, 0.0))
    nodes, far = list(graph), nx.floyd_warshall_numpy(graph)
    far[np.isinf(far)] = far[np.isfinite(far)].max() / 2 + 1.5
    centred = np.eye(len(far)) - 1 / len(far)
    sizes, axes = np.linalg.eigh(-centred @ far**2 @ centred / 2)
    start = axes[:, :-3:-1] * np.sqrt(np.abs(sizes[:-3:-1])) + np.random.default_rng(0).normal(
        0, 0.05, (len(far), 2)
    )
    distances = {x: dict(zip(nodes, row)) for x, row in zip(nodes, far)}
    found = nx.kamada_kawai_layout(
        graph, distances, dict(zip(nodes, start)), scale=min(side / 2, 45 * far.max())
    )
    return {x: (float(place[0]), float(place[1])) for x, place in found.items()}


def _dot(scene: Scene, place: Point, radius: float, look: Look) -> None:
    outline = rounded(Box.around(*place, 2 * radius, 2 * radius), radius)
    scene.shapes.append(Shape("node", outline, look[0], MUTED, 0.6))
    if look[1]:
        scene.labels.append(Label(look[1], *place, text.SMALL, ink_on(look[0])))


def _link(
    scene: Scene, start: Point, end: Point, before: float, after: float, colour: str, is_arrow: bool
) -> None:
    way = np.subtract(end, start)
    if (length := np.hypot(*way)) > before + after:
        (x, y), (u, v) = start + way * before / length, end - way * after / length
        scene.shapes.append(
            Shape("edge", Pen((x, y)).line((u, v)).path(), "none", colour, 1 if colour == INK else 0.7)
        )
        if is_arrow:
            scene.arrowhead((u, v), start, colour)


def mechanisms(similarities: Similarities) -> list[str]:
    """Those that any model has, in the order in which the families bring them up."""
    names = (name for family in similarities.families for name in family)
    return list(dict.fromkeys(x for name in names for x in MECHANISMS if x in similarities.motifs[name]))


def by_model(similarities: Similarities) -> Scene:
    """A row for each model, in bands by family, with a dot whose area is the share that has each mechanism."""
    scene, columns, y = Scene(), mechanisms(similarities), 0.0
    rows = [(number, name) for number, family in enumerate(similarities.families) for name in family]
    for i, mechanism in enumerate(columns):
        scene.labels.append(Label(mechanism, (i + 0.5) * _CELL, -4, text.SMALL, upright=True))
    for number, name in rows[:MAX_MODELS]:
        band = rounded(Box(0, y, len(columns) * _CELL, y + _CELL))
        scene.shapes.append(Shape("bubble", band, PAPER if number % 2 else WASH, "none"))
        scene.labels.append(Label(text.shorten(name, 40), -5, y + _CELL / 2, text.SMALL, align="right"))
        for mechanism, share in similarities.motifs[name].items():
            place = (columns.index(mechanism) + 0.5) * _CELL, y + _CELL / 2
            _dot(scene, place, 1 + 5 * share**0.5, (BLUE, ""))
        y += _CELL
    return above([scene, note(f"and {len(rows) - MAX_MODELS:,} more")]) if len(rows) > MAX_MODELS else scene
