"""Finding the groups of variables that a diagram is a product over.

Weigh each value of each variable, and let F be the diagram's weighted sum. Variables x and y lie in
different factors just when the weights of x have no effect on the derivative of log F by those of y.
That is tested at one pseudo-random point modulo a prime, for all y in a single pass over the diagram.
An unlucky point gives too many groups, never too few, so the caller confirms a split exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from gmpy2 import lcm

from madd.base.variables import Variable
from madd.meta.circuit import offsets
from madd.meta.diagram import Diagram
from madd.runtime import limits
from madd.runtime.kernels import Loop

_PRIME = 2**31 - 1
_POINTS = (271828, 1), (314159, 1), (161803, 0)  # seeds and sums: of two sets of weights, and of a direction

Ints = Any  # an array when compiled, a memory view when interpreted


class _Graph(NamedTuple):
    levels: Ints
    children: Ints
    starts: Ints
    firsts: Ints  # for each level, where its weights begin
    leaves: Ints


def independent_groups(diagram: Diagram) -> list[tuple[Variable, ...]]:
    """The finest partition of the tested variables that the diagram appears to factor over."""
    if len(diagram.variables) < 2:
        return [diagram.variables] if diagram.variables else []
    meta, values = diagram.shape.meta, diagram.values.tolist()
    scale = lcm(*(value.denominator for value in values))
    leaves = np.array([int(value * scale) % _PRIME for value in values])
    firsts = offsets(meta.arities)
    weights, others, directions = (_random_weights(meta.arities, *each) for each in _POINTS)

    def slopes(weights: Ints) -> list[int]:
        found, sums = np.zeros(len(firsts), np.int64), np.zeros((2, len(meta.levels)), np.int64)
        graph = _Graph(meta.levels, meta.children, meta.starts, firsts, leaves)
        _differentiate(len(meta.children), graph, weights, directions, *sums, found)
        return found.tolist()

    before, groups, ungrouped = slopes(weights), [], list(range(len(meta.arities)))
    while ungrouped:
        limits.check("splitting a belief")
        x, *later = ungrouped
        changed, own = weights.copy(), slice(firsts[x], firsts[x + 1])
        changed[own] = others[own]
        after = slopes(changed) if later else before
        ungrouped = [y for y in later if not (before[y] * after[-1] - after[y] * before[-1]) % _PRIME]
        groups.append(tuple(diagram.variables[y] for y in sorted({x, *later} - {*ungrouped})))
    return groups


def _random_weights(arities: Ints, seed: int, total: int) -> Ints:
    """For each level in turn, weights with this sum: a level that a path skips then needs no work."""
    weights = []
    for arity in arities:
        rest = total
        for _ in range(arity - 1):
            seed = (seed * seed + 1234577) % _PRIME
            weights.append(seed)
            rest = (rest - seed) % _PRIME
        weights.append(rest)
    return np.array(weights)


@Loop
def _differentiate(
    graph: _Graph, weights: Ints, directions: Ints, below: Ints, above: Ints, slopes: Ints
) -> None:
    """Fill `slopes` with the derivative of F along each level's direction, and last F itself."""
    levels, children, starts, firsts, leaves = graph
    for node in range(len(levels)):
        shift, value = firsts[levels[node]] - starts[node], 0
        for edge in range(starts[node], starts[node + 1]):
            child = children[edge]
            value += weights[edge + shift] * (below[child] if child >= 0 else leaves[~child]) % _PRIME
        below[node] = value % _PRIME
    above[-1], slopes[-1] = 1, below[-1]
    for node in range(len(levels) - 1, -1, -1):
        shift, slope = firsts[levels[node]] - starts[node], 0
        for edge in range(starts[node], starts[node + 1]):
            child = children[edge]
            if child >= 0:
                above[child] = (above[child] + above[node] * weights[edge + shift]) % _PRIME
            slope += directions[edge + shift] * (below[child] if child >= 0 else leaves[~child]) % _PRIME
        slopes[levels[node]] = (slopes[levels[node]] + slope % _PRIME * above[node]) % _PRIME
