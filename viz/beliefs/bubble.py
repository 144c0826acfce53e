"""One smooth outline around some boxes that leaves all others outside.

It is their convex hull if that is free. Otherwise a tree of corridors joins them, going around the
others; that region is rounded off on a grid, the others are cut out with a margin, and its contour is taken.
"""

import math
from collections.abc import Sequence

import numpy as np
from contourpy import contour_generator
from matplotlib.path import Path
from matplotlib.transforms import Bbox
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull

from madd.runtime import limits
from viz.scenes.scene import Box

PADDING = 9.0  # points around a member

_CORRIDOR = 8.0  # half its width
_MARGIN = 7.0  # kept free around every other box
_DETOUR = 70.0  # how far a corridor may stray from the members
_ROUNDING = 60.0  # the radius of the bays between members
_BLUR = 5.0


def bubble(members: Sequence[Box], others: Sequence[Box], labels: Sequence[Box] = ()) -> Path:
    """Boxes must be 28 points apart. Where it can, the outline avoids crossing the labels too."""
    held, loose = list(members), list(labels)
    while True:
        hull = _hull(held)
        if any(hull.intersects_bbox(Bbox.from_extents(*box.grown(_MARGIN))) for box in others):
            return _winding(members, others, labels)
        met = [box for box in loose if hull.intersects_bbox(Bbox.from_extents(*box))]
        if not met:
            return hull
        held += [box.grown(4 - PADDING) for box in met]
        loose = [box for box in loose if box not in met]


def _hull(boxes: Sequence[Box]) -> Path:
    """The convex hull of the padded boxes, whose corners are round."""
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.column_stack((np.cos(angles), np.sin(angles)))
    rims = []
    for box in (each.grown(PADDING) for each in boxes):
        radius = min(1.7 * PADDING, box.width / 2, box.height / 2)
        centres = np.where(circle > 0, box.grown(-radius)[2:], box.grown(-radius)[:2])
        rims.append(centres + radius * circle)
    points = np.concatenate(rims)
    corners = ConvexHull(points).vertices
    return Path(points[[*corners, corners[0]]], closed=True)


def _winding(members: Sequence[Box], others: Sequence[Box], labels: Sequence[Box]) -> Path:
    grid = _Grid(members)
    inside, clearance = grid.distance(members) <= PADDING, grid.distance(others)
    costs = 1 + 1000.0 * (clearance < _MARGIN + 4) + 2 * (clearance < 2 * _MARGIN + _CORRIDOR)
    costs += 4 * (grid.distance(labels) < _CORRIDOR + 5)
    core = inside | (grid.spread(_corridors(inside, costs)) <= _CORRIDOR)
    for radius in (_ROUNDING, _ROUNDING / 4, 0):
        rim = math.ceil(radius / grid.step) + 1
        region = (grid.spread(grid.spread(np.pad(core, rim)) > radius) > radius)[rim:-rim, rim:-rim]
        for label in labels:
            cells = grid.cells(label.grown(5))
            if region[cells].any():
                region[cells] = region[cells].mean() > 0.5 or core[cells].any()
        region = ndimage.binary_fill_holes(region | core) & (clearance > _MARGIN)
        pieces, _ = ndimage.label(region)
        region = np.isin(pieces, pieces[inside & region])
        if (ndimage.binary_fill_holes(region) == region).all():  # else it has closed around another box
            break
    field = ndimage.gaussian_filter(region.astype(float), _BLUR / grid.step, mode="constant")
    outlines = contour_generator(grid.x, grid.y, field, fill_type="OuterCode").filled(0.5, 2)
    return Path.make_compound_path(*map(Path, *outlines))


class _Grid:
    def __init__(self, members: Sequence[Box]) -> None:
        self.box = Box.of(members).grown(_DETOUR)
        self.step = min(4.0, max(2.0, math.sqrt(self.box.width * self.box.height / 50_000)))
        limits.reserve(400 * self.box.width * self.box.height / self.step**2, "drawing a belief")
        self.x = np.arange(self.box.left, self.box.right, self.step)
        self.y = np.arange(self.box.top, self.box.bottom, self.step)

    def cells(self, box: Box) -> tuple[slice, slice]:
        rows, columns = self.y.searchsorted((box.top, box.bottom)), self.x.searchsorted((box.left, box.right))
        return slice(*rows), slice(*columns)

    def distance(self, boxes: Sequence[Box]) -> np.ndarray:
        """From each cell to the nearest box, and infinite where all are too far to matter."""
        found = np.full((len(self.y), len(self.x)), np.inf)
        for box in boxes:
            rows, columns = near = self.cells(box.grown(2 * _MARGIN + _CORRIDOR))
            dx = np.maximum(abs(self.x[columns] - box.x) - box.width / 2, 0)
            dy = np.maximum(abs(self.y[rows] - box.y) - box.height / 2, 0)
            found[near] = np.minimum(found[near], np.hypot(dx, dy[:, None]))
        return found

    def spread(self, cells: np.ndarray) -> np.ndarray:
        """From each cell to the nearest of these."""
        limits.check("drawing a belief")
        if not cells.any():
            return np.full(cells.shape, np.inf)
        return ndimage.distance_transform_edt(~cells, self.step)


def _corridors(inside: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The cells of a cheap tree that joins the islands, by Mehlhorn's approximation of a Steiner tree."""
    islands, _ = ndimage.label(inside)
    chosen = np.zeros(inside.size, bool)
    index, costs = np.arange(inside.size).reshape(inside.shape), costs.ravel()
    sources = index[:, :-1], index[:-1], index[:-1, :-1], index[:-1, 1:]
    targets = index[:, 1:], index[1:], index[1:, 1:], index[1:, :-1]
    a, b = np.concatenate(sources, axis=None), np.concatenate(targets, axis=None)
    weights = np.repeat(np.sqrt([1, 1, 2, 2]), [cells.size for cells in sources]) * (costs[a] + costs[b])
    graph = sparse.csr_array((weights, (a, b)), (inside.size, inside.size))
    far, previous, nearest = dijkstra(graph, False, np.flatnonzero(inside), True, min_only=True)
    groups, lengths = islands.ravel()[nearest], far[a] + far[b] + weights
    borders = np.arange(len(a))
    while len(borders := borders[groups[a[borders]] != groups[b[borders]]]):
        # Of equally short crossings, such as those between two parallel sides, the middle one looks best.
        shortest = borders[lengths[borders] <= lengths[borders].min() + 1e-6]
        ends = a[middle := shortest[len(shortest) // 2]], b[middle]
        groups[groups == groups[ends[0]]] = groups[ends[1]]
        for cell in ends:
            while cell >= 0:
                chosen[cell], cell = True, previous[cell]
    return chosen.reshape(inside.shape)
