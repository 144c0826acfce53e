"""Finds the map in a model: places on a grid, and the way in which each action moves among them.

A place is a pair of integers, a cell's number, or the one true atom of a family such as at(x1,y2) or at(cell-1-2).
Names only suggest a grid. Samples of the model's steps confirm it, put its rows in order, and give the arrows.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.model.mdp import MDP
from madd.runtime import work
from madd.statespace.sources import generator_of
from viz.models.planes import Plane, Slicer
from viz.scenes.axes import Axis

MOST_SIDE = 40  # places, beyond which arrows are too small

_TRIES = 12  # of each action in each place
_COMPASS = {"east|right": (1, 0), "west|left": (-1, 0), "north|up": (0, 1), "south|down": (0, -1)}


class Steps(NamedTuple):
    """Some steps of the model: the place that each left, its action, and the state that it reached."""

    places: Indices
    actions: Indices
    reached: Indices


def of_atoms(slicer: Slicer) -> Plane | None:
    """The map of the first family of atoms that is a position on a grid."""
    for name, cells in _families(slicer):
        columns, mdp = list(cells.values()), slicer.function.mdp
        witnesses = slicer.solved if slicer.start is None else slicer.start[None, :]
        if witnesses is None or witnesses[:, columns].sum(axis=1).max(initial=0) != 1:
            continue
        plane = _plane(slicer, name, cells)
        if mdp is None:
            return plane
        steps = _sampled(mdp, plane)
        if steps is None or (held := steps.reached[:, columns]).sum(axis=1).max(initial=0) != 1:
            continue
        xs, ys = (axis.values for axis in plane.axes)
        spots = np.array([(xs.index(x), ys.index(y)) for x, y in cells])
        kept = held.any(axis=1)
        sources, targets = steps.places[kept], spots[held.argmax(axis=1)][kept]
        for axis, size in enumerate(plane.exists.shape):
            order = _path(size, sources[:, axis], targets[:, axis])
            plane, ranks = plane.taken(axis, order), order.argsort()
            sources[:, axis], targets[:, axis] = ranks[sources[:, axis]], ranks[targets[:, axis]]
        moves = _headings(mdp, steps.actions[kept], targets - sources)
        if moves and np.any(list(moves.values()), axis=0).all():
            return _upright(replace(plane, moves=moves))
    return None


def of_integers(slicer: Slicer, plane: Plane) -> Plane:
    """The plane as a map, if actions take short steps in at least three of the four directions."""
    mdp, shape = slicer.function.mdp, plane.exists.shape
    is_pair = [axis.is_numeric for axis in plane.axes] == [True] * 2 and max(shape) <= MOST_SIDE
    if mdp is None or not (is_pair or (len(shape) == 1 and shape[0] <= MOST_SIDE**2 + 1)):
        return plane
    if not 3 <= len(mdp.actions) <= 20 or (steps := _sampled(mdp, plane)) is None:
        return plane
    columns = [slicer.variables.index(axis.name) for axis in plane.axes]
    sources, targets = plane.states[*steps.places.T][:, columns], steps.reached[:, columns]
    grid, shifts = (
        (plane, targets - sources) if is_pair else _folded(slicer, sources[:, 0], targets[:, 0], columns[0])
    )
    is_short = np.abs(shifts).max(axis=1) <= 2
    moves = _headings(mdp, steps.actions[is_short], shifts[is_short])
    if len({*moves.values()} & {*_COMPASS.values()}) < 3 or is_short.mean() < 0.75:
        return plane
    return _upright(replace(grid, axes=tuple(replace(x, is_numeric=False) for x in grid.axes), moves=moves))


def _folded(slicer: Slicer, sources: Indices, targets: Indices, column: int) -> tuple[Plane, Indices]:
    """One variable as cells that are numbered row by row from the top, and the shifts that these steps then are."""
    line, jumps = slicer.plane(x := slicer.variables[column], True), np.abs(targets - sources)
    assert line is not None
    width = int(np.bincount(jumps[jumps > 1], minlength=1).argmax()) or x.arity
    height = x.arity // width
    axes = (Axis(f"{x}: column", range(width)), Axis("row", range(height)[::-1]))
    states = line.states[: width * height].reshape(height, width, -1)[::-1].swapaxes(0, 1)
    shifts = np.stack((targets % width - sources % width, sources // width - targets // width), axis=1)
    is_inside = targets < width * height  # one state more may stand for the end
    is_grid = x.arity % width <= 1 and np.mean(np.abs(shifts[is_inside]).max(axis=1) <= 1) > 0.97
    shifts[~(is_inside & is_grid)] = 0
    return Plane(axes, states, np.ones((width, height), bool), line.fixed), shifts


def _families(slicer: Slicer) -> Iterator[tuple[str, dict[tuple[str, str], int]]]:
    """Atoms that differ in two last objects, or in two numbers of their last: the column for each pair."""
    families: dict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    for column in slicer.free:
        if (x := slicer.variables[column]).is_boolean:
            if parts := re.fullmatch(r"(.*[(,][^,\d]*)(\d+)([^,\d]+)(\d+)\)", x):
                families[f"{parts[1]}X{parts[3]}Y)"][parts[2], parts[4]] = column
            elif parts := re.fullmatch(r"(.*[(,])([^,]+),([^,]+)\)", x):
                families[f"{parts[1]}X,Y)"][parts[2], parts[3]] = column
    for name, cells in families.items():
        sides = [len(set(labels)) for labels in zip(*cells)]
        if min(sides) > 1 and 3 * len(cells) >= sides[0] * sides[1] and len(cells) > 3:
            yield name, cells


def _plane(slicer: Slicer, name: str, cells: dict[tuple[str, str], int]) -> Plane:
    def naturally(label: str) -> list[Any]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", label))]

    xs, ys = (sorted(set(labels), key=naturally) for labels in zip(*cells))
    base, fixed = slicer.base(columns := list(cells.values()))
    base[columns] = 0
    states, exists = np.tile(base, (len(xs), len(ys), 1)), np.zeros((len(xs), len(ys)), bool)
    for (x, y), column in cells.items():
        states[xs.index(x), ys.index(y), column] = exists[xs.index(x), ys.index(y)] = True
    return Plane((Axis(f"X in {name}", xs), Axis("Y", ys)), states, exists, fixed)


def _sampled(mdp: MDP, plane: Plane) -> Steps | None:
    def sample() -> Steps | None:
        generator, places = generator_of(mdp.bind()), np.argwhere(plane.exists)
        places = places[generator.goes_on(plane.states[*places.T])]
        rows, actions = (each.repeat(_TRIES) for each in generator.choices(plane.states[*places.T]))
        if not len(rows):
            return None
        reached, _ = generator.sample(plane.states[*places[rows].T], actions, np.random.default_rng(0))
        return Steps(places[rows], actions, reached.astype(int))

    return work.optional(5 * work.SECOND, sample)


def _path(size: int, sources: Indices, targets: Indices) -> Indices:
    """The order in which these steps link all places along an axis in a row; failing that, the given one."""
    linked = np.zeros((size, size), bool)
    linked[sources, targets] = linked[targets, sources] = True
    np.fill_diagonal(linked, False)
    order = np.flatnonzero(linked.sum(axis=1) == 1)[:1].tolist()
    while order and len(onward := np.setdiff1d(np.flatnonzero(linked[order[-1]]), order)) == 1:
        order.append(onward[0])
    return np.array(order) if len(order) == size else np.arange(size)


def _headings(mdp: MDP, actions: Indices, shifts: Indices) -> dict[str, tuple[int, int]]:
    """For each action that moves, the nearest of the eight directions to its mean step."""
    moves = {}
    for action in np.unique(actions):
        if np.hypot(*(mean := shifts[actions == action].mean(axis=0))) >= 0.15:
            dx, dy = np.sign(mean) * (np.abs(mean) > 0.41 * np.abs(mean).max())
            moves[mdp.actions[action].name] = int(dx), int(dy)
    return moves


def _upright(plane: Plane) -> Plane:
    """The map turned so that actions with names such as north or left point that way."""
    agreement = np.zeros((2, 2))  # of each direction on the page with each of the map's axes
    for words, meant in _COMPASS.items():
        for name, move in plane.moves.items():
            if re.search(rf"(?<![a-z])({words})(?![a-z])", name.lower()):
                agreement += np.outer(meant, move)
    if np.abs(agreement[::-1]).trace() > np.abs(agreement).trace():
        moves, agreement = {name: (dy, dx) for name, (dx, dy) in plane.moves.items()}, agreement[:, ::-1]
        plane = Plane(plane.axes[::-1], plane.states.swapaxes(0, 1), plane.exists.T, plane.fixed, moves)
    across, up = signs = [-1 if each < 0 else 1 for each in agreement.diagonal()]
    for axis, sign in enumerate(signs):
        plane = plane.taken(axis, np.arange(plane.exists.shape[axis])[::sign])
    return replace(plane, moves={name: (across * dx, up * dy) for name, (dx, dy) in plane.moves.items()})
