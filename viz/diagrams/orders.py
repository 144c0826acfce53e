"""Diagrams of all three orders, alone or beside their vectors."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np

from madd.base.structure import MADD, MMADD, named
from madd.meta.recurring import recurring as find_recurring
from madd.runtime.errors import InputError
from viz.diagrams.profile import profile
from viz.diagrams.structure import Leaf, structure
from viz.scenes import text
from viz.scenes.colours import CATEGORIES, WASH, by_value, category, shade, tint
from viz.scenes.scene import Scene, above, beside, note, strip, titled
from viz.scenes.tables import MAX_ROWS, cells

MAX_NODES = 500  # leaves included
LARGEST = 1400  # points to a side, unless more nodes than that are asked for

_EDGES_PER_NODE, _WAYPOINTS_PER_NODE, _BRANCHES_PER_NODE = 4, 24, 400  # of the limit on nodes


def diagram(
    thing: Any,
    *,
    recurring: int | None = None,
    fills: Mapping[Any, str] | None = None,
    letter: str = "v",
    max_nodes: int = MAX_NODES,
) -> Scene:
    """An ADD, a Diagram, a MADD or an MMADD.

    With `recurring` as 2 or 3, the sub-structures that recur at that order are marked and listed. `fills`
    gives values their colours, and `letter` names the open slots.
    """
    shape, vector = (named(thing), None) if isinstance(thing, MADD | MMADD) else thing.split()
    values = None if vector is None else vector.tolist()
    if not (reason := too_large(shape, max_nodes)):
        leaves = _slots(shape, letter) if values is None else _leaves(values, fills or {})
        scene = structure(shape, leaves) if recurring is None else _recurrences(shape, leaves, recurring)
        if max_nodes > MAX_NODES or max(scene.box.width, scene.box.height) <= LARGEST:
            return above([scene, note("Branches without a value are left out.")]) if None in leaves else scene
        reason = f"Too large to read; max_nodes above {MAX_NODES} draws it."
    return profile(shape, values, fills or {}, reason)


def pair(split: tuple[MADD | MMADD, Sequence[Any]], *, max_nodes: int = MAX_NODES) -> Scene:
    """A MADD beside its values, or an MMADD beside its names: what `split` returns."""
    shape, vector = split
    wanted, noun = (shape.slots, "value") if isinstance(shape, MADD) else (len(shape.arities), "name")
    if len(vector) != wanted:
        raise InputError(f"expected {text.count(wanted, noun)} beside the structure, found {len(vector)}")
    shown = list(vector[:MAX_ROWS])
    if isinstance(shape, MADD):
        names = [f"v{slot + 1}" for slot in range(len(shown))]
        column = cells(names, text.values(shown), by_value(shown), wanted)
    else:
        column = cells(named(shape).variables[:MAX_ROWS], list(map(text.shorten, shown)), None, wanted)
    return beside([diagram(shape, max_nodes=max_nodes), column], 18)


def too_large(shape: MADD, max_nodes: int) -> str | None:
    """Why the diagram is not drawn, if it is not. Many edges, or long ones, count against the limit too."""
    meta, needed = shape.meta, max(shape.size, len(shape.meta.children) // _BRANCHES_PER_NODE)
    if needed <= max_nodes:
        parents = np.repeat(np.arange(len(meta.levels)), np.diff(meta.starts))
        edges = len(np.unique(parents * meta.size + meta.children % meta.size))
        levels = np.concatenate((meta.levels, np.full(meta.slots, len(meta.arities))))
        highest = levels.copy()
        np.minimum.at(highest, meta.children, meta.levels[parents] + 1)
        needed = max(needed, edges // _EDGES_PER_NODE, int((levels - highest).sum()) // _WAYPOINTS_PER_NODE)
    return f"Too large to draw with max_nodes={max_nodes}." if needed > max_nodes else None


def _slots(shape: MADD, letter: str) -> list[Leaf | None]:
    return [Leaf(f"{letter}{slot + 1}", WASH) for slot in range(shape.slots)]


def _leaves(values: list[Any], fills: Mapping[Any, str]) -> list[Leaf | None]:
    if all(value is None for value in values):
        return [Leaf("none", WASH)] * len(values)
    leaves: list[Leaf | None] = []
    for value, label, usual in zip(values, text.values(values), by_value(values)):
        fill = fills.get(value, usual) if fills else usual
        # Edges to an action take its colour, so that they are easy to follow.
        stroke = shade(fill) if isinstance(value, str) else None
        leaves.append(None if value is None else Leaf(label, fill, stroke))
    return leaves


def _recurrences(shape: MADD, leaves: list[Leaf | None], order: int) -> Scene:
    """The diagram with the root of each instance marked, beside the largest structures that recur."""
    found = find_recurring(shape, order)
    marks: dict[int, Leaf] = {}
    panels = []
    for number, each in enumerate(found[: len(CATEGORIES)]):
        mark, part = Leaf(ascii_uppercase[number], tint(category(number), 0.6)), named(each.structure)
        marks |= dict.fromkeys(each.nodes, mark)
        pattern = structure(part, _slots(part, "v"), {part.meta.root: mark})
        panels.append(titled(pattern, mark.label, f"{len(each.nodes)} times"))
    whole = structure(shape, [leaf and Leaf(leaf.label, WASH) for leaf in leaves], marks)
    if not found:
        return above([whole, note(f"No sub-structure recurs at order {order}.")])
    more = [f"and {len(found) - len(panels):,} smaller ones"] if len(found) > len(panels) else []
    return strip([whole, above([strip(panels, 20), note(*more)])], 36)
