"""Interval analysis: bounds on a term's values, and with them a proof that it is defined, without a diagram."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from madd.meta.numbers import Expression, Number, divide
from madd.model.expressions.terms import Term, memoised, values_of
from madd.model.expressions.values import CHAINS, TESTS, Function, Undefined, outcomes

_HUGE = 1e100  # beyond this, floats may overflow
_MONOTONE: dict[str, Function] = {"+": sum, "min": min, "max": max, "and": min, "or": max}


class Range(NamedTuple):
    """The defined values lie from `low` to `high`. Labels and open numbers have no finite bounds."""

    low: Number
    high: Number
    is_whole: bool = False
    is_open: bool = False  # whether it may depend on an open parameter, which no test can take
    is_defined: bool = True  # whether it surely has no undefined value

    def within(self, low: Number, high: Number) -> bool:
        return bool(low <= self.low and self.high <= high)


TRUTH, LABEL = Range(0, 1, True), Range(-math.inf, math.inf)


def enclosures(
    domain: Callable[[Term], Range] = lambda atom: hull(values_of(atom.tag)),
    tabulated: Callable[[Term], Range | None] = lambda _: None,
) -> Callable[[Any], Range]:
    """The function from a term to its Range.

    `domain` bounds the atoms. `tabulated` is asked about the calls that intervals do not settle.
    """

    def define(term: Term) -> Range:
        operator = term.operator
        if operator == "unbounded":
            return enclosure(term, ())
        if not term.parts:
            return TRUTH if term.type == "bool" else domain(term)
        parts = list(map(bounds, term.parts))
        if term.type == "bool" and operator != "call" and parts.count(TRUTH) == len(parts):
            return TRUTH  # most terms are of this kind
        *_, opens, defined = zip(*parts)
        found, are_defined = enclosure(term, parts), all(defined)
        if operator == "call" and not found.is_defined and (are_defined or not _is_tame(found)):
            return tabulated(term) or found
        if operator in TESTS or operator in ("and", "or"):
            is_safe = not any(opens)
        else:
            is_safe = operator in ("if", "lookup", "auxiliary") or _is_tame(found)
        return found if are_defined and is_safe else found._replace(is_defined=False)

    bounds = memoised(define, cache(lambda constant: hull([constant])))
    return bounds


def ranges(domain: Callable[[Term], Sequence[Any]]) -> Callable[[Any], Range | None]:
    """The function from a term to its Range, or to None if it may be undefined. `domain` gives an atom's values."""
    bounds = enclosures(lambda atom: hull(domain(atom)))
    return lambda term: found if (found := bounds(term)).is_defined else None


def enclosure(term: Term, parts: Sequence[Range]) -> Range:
    """Bounds on a term's defined values, from those on its operands."""
    operator = term.operator
    if operator == "unbounded":
        return Range(term.tag.law.least, math.inf, term.tag.law.pmf is not None, is_defined=False)
    if operator == "call":
        rule = None if any(part.is_open for part in parts) else _RULES.get(term.tag.name)
        return (rule and rule(*parts)) or _results(term, parts)._replace(is_defined=False)
    if operator in CHAINS:
        return _chained(operator, *parts)
    if operator == "not":
        return Range(1 - parts[0].high, 1 - parts[0].low, True)
    if operator in TESTS:
        (a, b), test = parts, TESTS[operator]
        signs = [(-1, a.low < b.high), (0, a.low <= b.high and b.low <= a.high), (1, a.high > b.low)]
        results = [test(sign, 0) for sign, is_possible in signs if is_possible]
        return Range(min(results), max(results), True)
    lows, highs, wholes, opens, _ = zip(*(parts[i] for i in branches(term, parts)))
    return Range(min(lows), max(highs), all(wholes), any(opens))


def branches(term: Term, parts: Sequence[Range]) -> list[int]:
    """The operands whose value a conditional or a lookup can take."""
    last = len(parts) - 1
    return [i for i in live_parts(term, parts) if i == last or (i % 2 if term.operator == "if" else i)]


def live_parts(term: Term, parts: Sequence[Range]) -> Sequence[int]:
    """Those operands that can bear on a term's value, while all lie within these bounds."""
    numbers, operator = range(len(parts)), term.operator
    if operator in ("min", "max"):
        ends = [(x.low, x.high) if operator == "min" else (-x.high, -x.low) for x in parts]
        best = min(numbers, key=lambda i: ends[i][::-1])
        return [i for i in numbers if i == best or ends[i][0] < ends[best][1]]
    if operator == "lookup":
        low, high = parts[0][:2]
        keys = [i for i, key in enumerate(term.tag, 1) if not isinstance(key, Real) or low <= key <= high]
        return [0, *keys, numbers[-1]] if keys else numbers[-1:]
    if operator != "if":
        return numbers
    live: list[int] = []
    for i in numbers[:-1:2]:
        if parts[i].low == 1:
            return [*live, i + 1]
        live += (i, i + 1) * (parts[i].high != 0)
    return [*live, numbers[-1]]


def _results(term: Term, parts: Sequence[Range]) -> Range:
    """What a call can give, if it is defined at all."""
    if term.type == "bool":
        return TRUTH
    if term.tag.name == "Binomial":
        return Range(0, max(0, parts[0].high), True)
    return hull(term.tag.labels) if term.tag.labels else LABEL


def hull(values: Iterable[Any]) -> Range:
    """The Range of some values, which may be lotteries."""
    given = [value for each in values for value, _ in outcomes(each)]
    kinds, defined = (
        set(map(type, given)),
        [value for value in given if type(value) is not Undefined] or [0, 1],
    )
    if not all(issubclass(kind, Real | Undefined) for kind in kinds):
        return LABEL._replace(is_open=Expression in kinds, is_defined=Undefined not in kinds)
    found = Range(min(defined), max(defined), all(x % 1 == 0 for x in defined), False, Undefined not in kinds)
    return found if _is_tame(found) else LABEL._replace(is_defined=False)


def _quotient(above: Range, below: Range) -> Range | None:
    if below.low <= 0 <= below.high:
        return None
    return _chained("*", above, Range(divide(1, below.high), divide(1, below.low)))


def _rounded(x: Range) -> Range:
    low, high = (each if math.isinf(each) else int(each // 1) for each in (x.low, -x.high))
    return Range(low, -high, True)


_RULES: dict[str, Callable[..., Range | None]] = {
    "/": _quotient,
    "abs": lambda x: Range(max(x.low, -x.high, 0), max(-x.low, x.high), x.is_whole),
    "sgn": lambda x: Range((x.low > 0) - (x.low < 0), (x.high > 0) - (x.high < 0), True),
    **dict.fromkeys(("floor", "ceil", "round"), _rounded),
    "div": lambda a, b: (ratio := _quotient(a, b)) and _rounded(ratio),
    "mod": lambda a, b: Range(0, b.high - 1, True) if a.is_whole and b.is_whole and b.low > 0 else None,
    "exp": lambda x: Range(math.exp(x.low), math.exp(x.high)) if x.high < math.log(_HUGE) else None,
    "Bernoulli": lambda p: TRUTH if p.within(0, 1) else None,
}


def _is_tame(found: Range) -> bool:
    return found.is_open or found.within(-_HUGE, _HUGE)


def _chained(operator: str, *parts: Range) -> Range:
    lows, highs, wholes, opens, _ = zip(*parts)
    if any(opens):
        return LABEL._replace(is_open=True)
    if operator != "*":
        return Range(_MONOTONE[operator](lows), _MONOTONE[operator](highs), all(wholes))
    corners = [1]
    for low, high in zip(lows, highs):
        corners = [x * y if x and y else 0 for x in (min(corners), max(corners)) for y in (low, high)]
    return Range(min(corners), max(corners), all(wholes))
