"""The value of a term whose atoms are known only to lie in intervals."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from madd.meta.numbers import Number, mpq
from madd.model.expressions.terms import Term, memoised, rebuilt
from madd.model.expressions.values import Undefined

_MONOTONE = ("/", "pow", "floor", "ceil", "ln", "log", "exp", "sgn")  # in each operand, on either side of 0


class Interval(NamedTuple):
    """The ends are exact. Truth is 0 or 1, so (0, 1) is undecided. Both ends of an undefined value are that."""

    low: Any
    high: Any

    @classmethod
    def around(cls, value: Number, error: float = 0) -> "Interval":
        if value in (math.inf, -math.inf):
            return cls(value, value)
        return cls(mpq(value) - mpq(error), mpq(value) + mpq(error))

    @property
    def is_point(self) -> bool:
        return bool(self.low == self.high)

    @property
    def middle(self) -> float:
        return _float(self.low if self.is_point else (self.low + self.high) / 2)

    @property
    def error(self) -> float:
        """A bound on how far the middle, as a float, is from any value within."""
        if not math.isfinite(middle := self.middle):
            return 0.0 if self.is_point else math.inf
        furthest = max(self.high - mpq(middle), mpq(middle) - self.low)
        return math.nextafter(float(furthest), math.inf) if furthest else 0.0


ANYTHING, UNDECIDED = Interval(-math.inf, math.inf), Interval(0, 1)


def evaluate(term: Any, atoms: Mapping[Term, Interval]) -> Interval:
    """An interval that holds every value which the term can have."""

    def define(term: Term) -> Interval:
        if term in atoms:
            return atoms[term]
        parts = dict(zip(term.parts, map(interval_of, term.parts)))
        vague = [each for each in parts.values() if not each.is_point]
        if term.operator == "if":
            return _chosen([parts[part] for part in term.parts])
        if vague and term.operator in ("==", "!="):
            a, b = (parts[part] for part in term.parts)
            if Undefined not in map(type, (a.low, b.low)) and a.low <= b.high and b.low <= a.high:
                return UNDECIDED
        is_signed = any(each.low < 0 < each.high for each in vague)
        if vague and term.operator == "call" and (term.tag.name not in _MONOTONE or is_signed):
            return ANYTHING
        if is_signed and len(parts) < len(term.parts):
            return ANYTHING  # a square is least between the ends
        corners = (dict(zip(parts, corner)) for corner in product(*map(set, parts.values())))
        return _hull([rebuilt(term, corner.__getitem__) for corner in corners])

    interval_of = memoised(define, lambda constant: Interval(constant, constant))
    found: Interval = interval_of(term)
    return found


def _chosen(parts: list[Interval]) -> Interval:
    possible: list[Any] = []
    for test, value in zip(parts[:-1:2], parts[1::2]):
        if type(test.low) is Undefined:
            return _hull([*possible, test.low])
        possible += value if test.high else ()
        if test.low:
            return _hull(possible)
    return _hull([*possible, *parts[-1]])


def _hull(values: list[Any]) -> Interval:
    values = [Undefined("a difference of infinities is undefined") if x != x else x for x in values]
    if undefined := [x for x in values if type(x) is Undefined]:
        return Interval(undefined[0], undefined[0]) if len(undefined) == len(values) else ANYTHING
    return Interval(min(values), max(values))


def _float(value: Number) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
