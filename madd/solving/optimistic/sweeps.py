"""Gauss-Seidel sweeps over one component, and Anderson's acceleration of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from madd.runtime.kernels import helper, unsigned

LOWER, UPPER = range(2)
FOLLOWED = 5  # sweeps of the greedy policy alone, in one accelerated step

_MEMORY = 6  # steps that an accelerated one draws on


class SubMDP(NamedTuple):
    """The open states of a component as an MDP of their own, in which the ways out are `constants`."""

    is_chance: bool
    is_greatest: bool
    noise: float  # bounds the relative error of one backup
    states: Any
    starts: Any
    edges: Any
    constants: Any
    heads: Any
    chances: Any
    bounds: Any  # a row for each side
    picks: Any  # the choices that gave those
    results: Any  # of the last few accelerated steps
    residuals: Any
    products: Any  # of those residuals with each other
    system: Any

    @classmethod
    def of(cls, is_chance: bool, is_greatest: bool, noise: float, states: int, size: int) -> "SubMDP":
        """With room for so many states, and choices and edges. What is never written takes no memory."""
        return cls(
            is_chance,
            is_greatest,
            noise,
            states=np.empty(states, np.uint32),
            starts=np.zeros(states + 1, np.uint32),
            edges=np.zeros(size + 1, np.uint32),
            constants=np.empty(size),
            heads=np.empty(size, np.uint32),
            chances=np.empty(size),
            bounds=np.empty((2, states)),
            picks=np.empty((2, states), np.uint32),
            results=np.empty((_MEMORY, states)),
            residuals=np.empty((_MEMORY, states), np.float32),
            products=np.empty((_MEMORY, _MEMORY)),
            system=np.empty((_MEMORY, _MEMORY + 1)),
        )


@helper
def _worth(p: SubMDP, side: int, choice: int) -> float:
    q = p.constants[choice]
    for e in range(p.edges[choice], p.edges[choice + unsigned(1)]):
        q += p.chances[e] * p.bounds[side, p.heads[e]]
    return q


@helper
def sweep(p: SubMDP, size: int, side: int) -> tuple[float, float, float]:
    """A backup of one side, rounded outwards. Gives the largest relative rise and fall, and the least value."""
    factor, sign = 1 + p.noise if side == UPPER else 1 - p.noise, 1.0 if p.is_greatest else -1.0
    rise, fall, least = 0.0, 0.0, math.inf
    for i in range(unsigned(0), unsigned(size)):
        old, best, pick = p.bounds[side, i], -math.inf, p.starts[i]
        for c in range(p.starts[i], p.starts[i + unsigned(1)]):
            q = factor * _worth(p, side, c)
            if side == UPPER and p.is_chance and q > old:
                # A mean is at most its greatest part. Rounding would otherwise raise an end component for ever.
                top = 1.0 if p.constants[c] else 0.0
                for e in range(p.edges[c], p.edges[c + unsigned(1)]):
                    top = max(top, p.bounds[side, p.heads[e]])
                q = min(q, top)
            pick, best = c if sign * q > best else pick, max(best, sign * q)
        new = sign * best
        if new - old > rise * new:
            rise = (new - old) / new
        if old - new > fall * old:
            fall = (old - new) / old
        p.bounds[side, i], p.picks[side, i], least = new, pick, min(least, new)
    return rise, fall, least


@helper
def accelerate(p: SubMDP, size: int, step: int) -> float:
    """Improve the estimate that has taken the place of the lower bounds, and return how far off a backup found it.

    Of the last few steps' results, it becomes the mixture whose residuals cancel best.
    """
    slot, count = step % _MEMORY, min(step + 1, _MEMORY)
    for i in range(size):
        p.results[slot, i] = p.bounds[LOWER, i]
    rise, fall, _ = sweep(p, size, LOWER)
    for _ in range(FOLLOWED):
        for i in range(unsigned(0), unsigned(size)):
            p.bounds[LOWER, i] = _worth(p, LOWER, p.picks[LOWER, i])
    for i in range(size):
        new = p.bounds[LOWER, i]
        p.residuals[slot, i], p.results[slot, i] = (new - p.results[slot, i]) / new if new else 0.0, new
    for j in range(count):
        product = 0.0
        for i in range(size):
            product += float(p.residuals[slot, i]) * float(p.residuals[j, i])
        p.products[slot, j] = p.products[j, slot] = product
    total = _mixture(p, count)
    for i in range(size if total > 0 else 0):
        mixed = 0.0
        for j in range(count):
            mixed += p.system[j, count] * p.results[j, i]
        mixed = min(max(mixed / total, p.results[slot, i] / 2), 2 * p.results[slot, i])
        p.bounds[LOWER, i] = min(mixed, 1.0) if p.is_chance else mixed
    return max(rise, fall)


@helper
def _mixture(p: SubMDP, count: int) -> float:
    """Solve products * weights = 1, into the system's last column. Gives the weights' sum, or 0 if there are none."""
    a, total = p.system, 0.0
    for j in range(count):
        for k in range(count):
            a[j, k] = p.products[j, k] * (1 + 1e-10 * (j == k))
        a[j, count] = 1.0
    for pivot in range(count):
        if not a[pivot, pivot] > 0:
            return 0.0
        for j in range(count):
            ratio = a[j, pivot] / a[pivot, pivot] * (j != pivot)
            for k in range(count + 1):
                a[j, k] -= ratio * a[pivot, k]
    for j in range(count):
        a[j, count] /= a[j, j]
        total += a[j, count]
    return total if total < math.inf else 0.0
