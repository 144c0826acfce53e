"""Probability against plan length: what plans are known to reach, and what they cannot pass."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from gmpy2 import mpq

from madd.meta.numbers import Number
from madd.statespace.packed.effort import count
from madd.statespace.packed.operators import Operator

Bounds = Sequence[Number]  # for at most 0, 1, ... steps. They never fall, and the last holds for any number


def within(bounds: Bounds, steps: float) -> Number:
    return bounds[int(min(steps, len(bounds) - 1))]


class Path(NamedTuple):
    """A plan that shares its beginning with others."""

    before: "Path | None" = None
    last: Operator | None = None
    length: int = 0

    def then(self, operator: Operator) -> "Path":
        return Path(self, operator, self.length + 1)

    @classmethod
    def of(cls, operators: Sequence[Operator]) -> "Path":
        path = cls()
        for operator in operators:
            path = path.then(operator)
        return path

    def operators(self) -> list[Operator]:
        path, backwards = self, []
        while path.before is not None and path.last is not None:
            backwards.append(path.last)
            path = path.before
        return backwards[::-1]


class Entry(NamedTuple):
    length: int
    probability: Number
    parts: tuple[Any, ...] = ()  # of the plan, one after the other: paths, or the names of actions


_length, _probability = attrgetter("length"), attrgetter("probability")


class Curve:
    """The entries that no other beats in both length and probability, in rising order of both."""

    def __init__(self, entries: Iterable[Entry] = (), horizon: float = math.inf) -> None:
        self.entries, self._horizon = [Entry(0, 0)], horizon
        for entry in entries:
            self.add(entry)

    def at(self, steps: float) -> Entry:
        return self.entries[bisect_right(self.entries, steps, key=_length) - 1]

    def up_to(self, horizon: float) -> "Curve":
        curve = Curve(horizon=horizon)
        curve.entries = self.entries[: bisect_right(self.entries, horizon, key=_length)]
        return curve

    def reaching(self, probability: Number) -> Entry | None:
        """The shortest entry with at least this probability."""
        i = bisect_left(self.entries, probability, key=_probability)
        return self.entries[i] if i < len(self.entries) else None

    def offer(self, probability: Number, path: Path) -> None:
        if probability:
            self.add(Entry(path.length, probability, (path,)))

    def add(self, entry: Entry) -> None:
        if entry.length <= self._horizon and entry.probability > self.at(entry.length).probability:
            start = bisect_left(self.entries, entry.length, key=_length)
            self.entries[start : bisect_right(self.entries, entry.probability, key=_probability)] = [entry]

    def times(self, other: "Curve", least: Number) -> "Curve":
        """The best ways to divide the steps between two independent goals. Below `least`, only the best."""
        mine, theirs = (
            [e for e in c.entries if e.probability >= least] or c.entries[-1:] for c in (self, other)
        )
        count(len(mine) * len(theirs) * (4 + mpq(mine[-1].probability).denominator.bit_length() / 150))
        pairs = (
            Entry(a.length + b.length, a.probability * b.probability, a.parts + b.parts)
            for a in mine
            for b in theirs
        )
        return Curve(pairs, self._horizon)
