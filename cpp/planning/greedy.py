"""Greedy best-first search for a threshold, with deferred evaluation and helpful actions. It proves nothing."""

import math
from collections.abc import Callable, Generator, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, Literal, NamedTuple

from cpp.planning.belief import PackedBelief
from cpp.planning.curves import Curve, Path
from cpp.planning.heuristic import Estimate, Heuristic
from cpp.planning.space import Space
from cpp.planning.symmetry import Symmetry
from madd.meta.numbers import Number
from madd.statespace.packed.operators import Operator

BOOST = 300  # extra turns for helpful actions whenever some order has made progress


class Signs(NamedTuple):
    """What is known about how far a belief is from the goal."""

    estimate: Estimate
    waste: float  # the mass that can no longer reach the goal, as so many steps
    closeness: float
    entropy: float
    steps: int  # taken so far
    is_novel: bool


Order = Callable[[Signs], tuple[float, ...]]


def by_length(signs: Signs) -> tuple[float, ...]:
    return signs.estimate.length + signs.waste, round(signs.estimate.mean, 9)


def by_mean(signs: Signs) -> tuple[float, ...]:
    """Steps count for a little, or else ever smaller gains would hold the search for ever."""
    return round(signs.estimate.mean + signs.waste / 2 + signs.steps / 32, 9), -signs.closeness


def by_knowledge(signs: Signs) -> tuple[float, ...]:
    """Where the relaxed task is blind, it often helps to meet more goals and to rule out more states."""
    return round(signs.entropy - signs.closeness + signs.waste, 9), signs.estimate.length


def by_novelty(signs: Signs) -> tuple[float, ...]:
    """On a plateau, try first what has not been seen there."""
    return signs.waste > 0, not signs.is_novel, *by_length(signs)


class Style(NamedTuple):
    """How to order beliefs, and which worlds the relaxed plan is to serve."""

    orders: tuple[Order, ...]
    worlds: Literal["all", "likely", "nearest"]
    repeats: bool = False  # whether the last action is the first to be tried again


STYLES = (
    Style((by_length, by_novelty), "likely"),
    Style((by_mean, by_knowledge, by_novelty), "all", repeats=True),
    Style((by_length, by_novelty), "nearest"),
)


class Greedy:
    """Keeps two queues for each order, one of helpful actions and one of all, and takes from them in turn."""

    def __init__(
        self,
        space: Space,
        heuristic: Heuristic,
        symmetry: Symmetry,
        style: Style,
        strict: bool,
        threshold: Number,
    ) -> None:
        self._space, self._heuristic, self._symmetry = space, heuristic, symmetry
        self._style, self._strict, self._threshold = style, strict, threshold
        self._queues: list[list[Any]] = [[] for _ in range(2 * len(style.orders))]
        self._turns = [0] * len(self._queues)
        self._least: dict[Order, tuple[float, ...]] = {}
        self._seen: dict[Any, Number] = {}
        self._plateaus: dict[int, tuple[int, int]] = {}  # the bits that have been true, and uncertain
        self._ticks = count()
        self._first: Estimate | None = None
        self._is_new(space.start)
        self._negligible = 0.0
        self._open(space.start, Path())
        if style.worlds == "likely" and self._first:
            # Each step of the relaxed plan may leave so much behind.
            self._negligible = -math.log(max(float(threshold), 1e-9)) / (self._first.length + 1)

    def find(self, wanted: Number, best: Curve) -> Generator[None, None, Path | None]:
        """Go on to the next plan that seems to have this probability. Those on the way are offered to `best`."""
        space = self._space
        while waiting := [i for i, queue in enumerate(self._queues) if queue]:
            yield
            i = min(waiting, key=self._turns.__getitem__)
            *_, belief, path, operators = self._queues[i][0]
            for operator in operators:
                child = space.after(belief, operator)
                if child and child.mass >= self._threshold and self._is_new(child):
                    self._turns[i] += 1
                    probability, longer = space.chance(child), path.then(operator)
                    if space.is_exact:
                        best.offer(probability, longer)
                    self._open(child, longer)
                    if probability >= wanted:
                        return longer
                    break
                yield
            else:
                heappop(self._queues[i])
        return None

    def _is_new(self, belief: PackedBelief) -> bool:
        key = self._symmetry.key(belief), belief.factors
        if belief.mass <= self._seen.get(key, 0):
            return False
        self._seen[key] = belief.mass
        return True

    def _open(self, belief: PackedBelief, path: Path) -> None:
        is_partial = self._style.worlds == "nearest"
        enough = max(1e-300, float(self._threshold / belief.mass)) if is_partial else math.inf
        estimate = self._heuristic.estimate(belief, self._strict, self._negligible, enough)
        while estimate and not estimate.length and self._negligible:  # what was neglected matters after all
            self._negligible = self._negligible / 4 if self._negligible > 1e-9 else 0
            estimate = self._heuristic.estimate(belief, self._strict, self._negligible, enough)
        if estimate is None:
            return
        self._first = first = self._first or estimate
        waste = self._waste(estimate.hope, first)
        is_novel, closeness = self._is_novel(belief, estimate.length), self._space.closeness(belief)
        signs, tick = (
            Signs(estimate, waste, closeness, belief.entropy, path.length, is_novel),
            next(self._ticks),
        )
        helpful = [path.last, *estimate.helpful] if path.last and self._style.repeats else estimate.helpful
        for i, order in enumerate(self._style.orders):
            key = order(signs)
            heappush(self._queues[2 * i], (key, tick, belief, path, iter(helpful)))
            heappush(self._queues[2 * i + 1], (key, tick, belief, path, self._choices(belief)))
            if order is not by_novelty and key[:1] < self._least.setdefault(order, key)[:1]:
                self._least[order] = key
                self._turns[::2] = [
                    max(turns - BOOST, min(self._turns[1::2]) - 3 * BOOST) for turns in self._turns[::2]
                ]

    def _is_novel(self, belief: PackedBelief, length: int) -> bool:
        before = self._plateaus.get(length, (0, 0))
        self._plateaus[length] = before[0] | belief.known, before[1] | belief.uncertain
        return self._plateaus[length] != before

    def _waste(self, hope: float, first: Estimate) -> float:
        """Using up all slack costs more than a whole plan. A loss within the error of sampling is free."""
        expected = first.hope - 0.4 * math.sqrt(max(0, first.hope * (1 - first.hope))) - 1e-9
        lost, slack = expected - hope, expected - float(self._threshold * self._space.task.goal.least)
        if lost <= 0:
            return 0
        return (2 * first.length + 10) * (lost / slack if lost <= slack else 10 + 10 * lost)

    def _choices(self, belief: PackedBelief) -> Iterator[Operator]:
        """Lazily, as most beliefs never get beyond their helpful actions."""
        yield from self._symmetry.choices(belief)
