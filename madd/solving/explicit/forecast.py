"""Seeing early that a state space is too large to explore, where another engine would then answer."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from madd.base.structure import Indices
from madd.model.problem import Problem
from madd.runtime import limits, work
from madd.runtime.errors import LimitReached, MemoryLimit, TimeLimit
from madd.statespace.census import reachable_states
from madd.statespace.explore import Exploration
from madd.statespace.generator import DOING, NextStateGenerator

_FIRST_LOOK = work.SECOND
_SHARE = 0.75  # of the time limit; more would leave too little for solving, or for another engine
_BYTES_PER_STATE, _BYTES_PER_CELL = 60, 20  # less than solving has ever taken
_MOST_CELLS = 200  # for each state, since the first states' expectations serve many later ones
_WORK_PER_CELL = 0.2
_LEAST_SLOWING = 0.04  # of the layers' rate of growth, from each layer to the next
# Fast growth tends to end at once. So with fewer layers than this, extrapolating may only go so far beyond sampling.
_MANY_LAYERS, _MOST_TRUST = 10, 10
_CAUTION = 4  # by which extrapolating may be too high


@contextmanager
def forecasting(
    problem: Problem, generator: NextStateGenerator, first: Indices, exploration: Exploration
) -> Iterator[None]:
    """Count the block's exploring, and give it up once it is likely to outgrow the memory or the patience."""
    if (patience := problem.patience) is None:
        yield
        return
    due, room = min(_FIRST_LOOK, patience / 10), limits.bytes_left()
    sampled = cache(lambda: reachable_states(generator, first, problem.horizon, due / 2))

    def look(meter: work.Meter) -> None:
        meter.due = math.inf  # sampling is counted too
        found, layers, (estimate, bits) = exploration.states, exploration.layers, sampled()
        trusted = math.inf if len(layers) >= _MANY_LAYERS else _MOST_TRUST * estimate
        expected = max(estimate, min(_extrapolated(layers, problem.horizon) / _CAUTION, trusted))
        expected = max(found, min(expected, math.prod(generator.layout.arities.tolist())))
        cells = min(max(exploration.cells / found, bits**2 / 5), _MOST_CELLS)  # the square is from experience
        size = expected * (_BYTES_PER_STATE + _BYTES_PER_CELL * cells)
        if size > room:
            raise MemoryLimit("the reachable states are likely to outgrow the memory limit")
        if expected * max(cells * _WORK_PER_CELL, min(meter.done / found, 3)) > 2 * patience:
            raise LimitReached("the reachable states are likely too many for the time limit")
        meter.due = 1.5 * meter.done

    try:
        with work.Meter(due, look).counting(), limits.limits(seconds=max(0, _SHARE * limits.seconds_left())):
            yield
    except TimeLimit:
        limits.check(DOING)
        raise TimeLimit(f"most of the time limit of {limits.seconds_given():g} s went on {DOING}") from None


def _extrapolated(layers: Sequence[int], horizon: int | None) -> float:
    """The states in all, if the growth of these running totals goes on slowing down as it lately has."""
    if len(layers) < 4:
        return 0.0
    earlier, _, rate = (math.log(layers[i] / layers[i - 1]) for i in (-3, -2, -1))
    slowing = max((earlier - rate) / 2, _LEAST_SLOWING * rate)
    count = min(rate // slowing, math.inf if horizon is None else horizon + 1 - len(layers)) if rate else 0
    return layers[-1] * math.exp(min(count * (rate - slowing * (count + 1) / 2), 200))
