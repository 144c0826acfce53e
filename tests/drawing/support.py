"""Random things to draw, and the geometry of a figure as matplotlib has it."""

import random
from fractions import Fraction
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.transforms import Bbox

import cpp
import madd


def random_add(seed):
    rng, manager = random.Random(seed), madd.Manager()
    domains = [
        rng.choice([None, None, ["low", "middle", "high"], range(4)]) for _ in range(rng.randint(1, 4))
    ]
    variables = [
        manager.variable("v" * rng.randint(1, 9) + str(i), values) for i, values in enumerate(domains)
    ]
    sizes = [len(values or "ft") for values in domains]
    table = np.random.default_rng(seed).choice([0, 0.25, -1234.5], sizes, p=[0.7, 0.2, 0.1])
    return manager.from_numpy(table, *variables)


def random_model(seed, most=10):
    rng = random.Random(seed)
    states = [f"s{i}" for i in range(rng.randint(1, most))]
    actions = "abcde"[: rng.choice([1, 2, 2, 3, 5])]

    def spread(limit):
        chosen = rng.sample(states, rng.randint(1, min(limit, len(states))))
        return {state: Fraction(1, len(chosen)) for state in chosen}

    labels = {state: rng.sample(["p", "q", "a_long_name"], rng.randint(0, 3)) for state in states}
    moves = {state: {a: spread(2) for a in actions if rng.random() < 0.7} for state in states}
    return cpp.Model.explicit(spread(4), labels, moves, states=states, actions=list(actions))


def paths(figure, role):
    return [
        path
        for each in figure.axes[0].collections
        if each.get_gid().split("-")[0] == role
        for path in each.get_paths()
    ]


def boxes(figure):
    return [Bbox([path.vertices.min(0), path.vertices.max(0)]) for path in paths(figure, "node")]


def words(figure):
    return [each.get_text() for ax in figure.axes for each in ax.texts]


def labels(figure):
    """Each text, and the box in which it is rendered, in the scene's coordinates."""
    ax = figure.axes[0]
    back, renderer = ax.transData.inverted(), RendererAgg(1, 1, figure.dpi)
    corners = (back.transform(each.get_window_extent(renderer).get_points()) for each in ax.texts)
    return [(each.get_text(), Bbox([c.min(0), c.max(0)])) for each, c in zip(ax.texts, corners)]


def holds(outer, inner):
    return outer.contains(*inner.min) and outer.contains(*inner.max)


def contents(figure):
    """Each node's box with the lines of text in it."""
    found = labels(figure)
    return [(box, [word for word, own in found if holds(box, own)]) for box in boxes(figure)]


def svg_words(text):
    return [each.text for each in ElementTree.fromstring(text).iter("{http://www.w3.org/2000/svg}text")]


def assert_tidy(figure):
    """Nothing overlaps, nothing is clipped, and an edge touches only the nodes at its ends."""
    nodes, texts = boxes(figure), [(word, box.padded(-0.6)) for word, box in labels(figure)]
    assert not any(a.overlaps(b) for a, b in combinations([box.padded(-0.1) for box in nodes], 2))
    assert not [(v, w) for (v, a), (w, b) in combinations(texts, 2) if a.overlaps(b)]
    limits = figure.axes[0].viewLim.get_points()
    view = Bbox([limits.min(0), limits.max(0)])
    assert all(holds(view, box) for box in (*nodes, *(box for _, box in texts)))
    assert all(holds(node, box) for _, box in texts for node in nodes if node.overlaps(box))
    free = [(word, box) for word, box in texts if not any(holds(node, box) for node in nodes)]
    for edge in paths(figure, "edge"):
        for node in nodes:
            if edge.intersects_bbox(node.padded(-0.5), filled=False):
                assert node.contains(*edge.vertices[0]) or node.contains(*edge.vertices[-1])
        assert not [word for word, box in free if edge.intersects_bbox(box, filled=False)]
