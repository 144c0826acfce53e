"""Draws with infinitely many outcomes, made finite without changing any transition or expected reward.

If from some value on a draw leaves every next value as it is, and every reward is linear in it, all those outcomes
can be one: their mean, or the two whole numbers around it. A draw in which the rewards are linear throughout is
thus replaced by its mean.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from madd.meta.numbers import Expression, Number, divide
from madd.model.expressions.functions import named
from madd.model.expressions.ranges import Range, branches, enclosure, live_parts
from madd.model.expressions.terms import (
    Term,
    auxiliary,
    call,
    memoised,
    rebuilt,
    unbounded_draw,
    users_in,
)
from madd.model.expressions.values import Function, mixture
from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.grouping import reachable

MAX_OUTCOMES = 100_000  # on either side of 0

_CONSTANT, _LINEAR, _CURVED = range(3)  # how a term depends on a draw
_SMALL = 1e-4  # a tail of less than this is added up, since 1 minus the rest would lose its digits
_LONGEST = 100_000  # outcomes of a tail that are added up


@dataclass(frozen=True, eq=False)
class Law:
    """A distribution. `mean` takes its parameters, and refuses bad ones with an UndefinedValue.

    One on the whole numbers from `least` on has `pmf(k, *parameters)`, and may have `sf`, the chance of more than k.
    The mean is linear in the parameters of each group in `linear` together, so that those may be drawn too.
    """

    name: str
    mean: Function
    pmf: Function | None = None
    least: float = -math.inf
    sf: Function | None = None
    linear: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class _Draw:
    law: Law
    place: Callable[[], Place | None]


def unbounded(law: Law, *parameters: Any, place: Callable[[], Place | None] = lambda: None) -> Term:
    """A new draw, whose outcome all its users see. It has no diagram until it is `cut`."""
    return unbounded_draw(_Draw(law, place), parameters)


def cut(
    values: Iterable[tuple[Any, str]],
    rewards: Iterable[Any],
    bounds: Callable[[Any], Range],
    parameters: Mapping[str, Number] | None = None,
) -> Function:
    """The function that gives these terms, and any part of them, finite draws in place of the unbounded ones.

    `values` are next values and conditions, each with words for an error. `bounds` gives any term's Range.
    """
    roots = dict.fromkeys(rewards, (_LINEAR, "the reward")) | {x: (_CONSTANT, what) for x, what in values}
    analysis = _Analysis(roots, bounds)
    ends = {draw: analysis.ends(draw) for draw in reversed(analysis.draws)}  # those that use others go first
    calls: dict[Any, Any] = {}

    def define(term: Term) -> Any:
        if term not in ends:
            return rebuilt(term, finite) if term.parts else term
        law, place, given = term.tag.law, term.tag.place, list(map(finite, term.parts))
        if (key := (law, place, ends[term])) not in calls:
            function = partial(_lumped, law, *own) if (own := ends[term]) else partial(_mean, law)
            calls[key] = named(law.name, place, parameters, function=function, is_random=bool(own))
        return auxiliary(term.tag, call(calls[key], *given))

    finite = memoised(define, lambda constant: constant)
    return finite if ends else lambda term: term


class _Analysis:
    """Interval analysis of the terms that depend on a draw, with the draw in a tail and all else anywhere."""

    def __init__(self, roots: Mapping[Any, tuple[int, str]], bounds: Callable[[Any], Range]) -> None:
        self._roots, self._bounds, self._means = roots, bounds, set[Term]()
        self._users = users_in(roots)
        self._order = {term: i for i, term in enumerate(self._users)}
        self.draws = [term for term in self._order if term.operator == "unbounded"]

    def ends(self, draw: Term) -> tuple[int, int, bool] | None:
        """The outcomes from which its two tails start, and whether a reward changes within them; None for a mean."""
        law = draw.tag.law
        above = sorted(reachable([draw], self._users.__getitem__), key=self._order.__getitem__)
        dependence = partial(self._dependence, above)
        fault = self._fault(dependence(self._bounds(draw)))
        if fault is None:
            self._means.add(draw)
            return None
        if law.pmf is None:
            raise InputError(
                f"the distribution '{law.name}' decides {fault}, where its mean is not enough; it is continuous, "
                "so it may only be added to the reward, with any independent factor",
                draw.tag.place(),
            )

        def start(sign: int, first: int) -> int:
            """The outcome nearest to `first` from which all further ones, upward or downward, can be one."""

            def fault_at(distance: int) -> str | None:
                low, high = sorted((first + sign * distance, sign * math.inf))
                return self._fault(dependence(Range(low, high)))

            if fault := fault_at(MAX_OUTCOMES):
                raise InputError(
                    f"the distribution '{law.name}' has infinitely many outcomes, and {fault} may tell them apart "
                    f"beyond {first + sign * MAX_OUTCOMES:,}; bound it by a minimum or maximum where it is drawn, or "
                    "bound the variables that it is compared with",
                    draw.tag.place(),
                )
            return first + sign * bisect_left(range(MAX_OUTCOMES), True, key=lambda each: not fault_at(each))

        has_least = math.isfinite(law.least)
        low = int(law.least) - 1 if has_least else start(-1, -1)
        high = start(1, low + 1 if has_least else 0)
        tails = [Range(high, math.inf), *([] if has_least else [Range(-math.inf, low)])]
        return low, high, any(dependence(tail).get(x) for tail in tails for x in above if x in self._roots)

    def _fault(self, dependence: Mapping[Term, int]) -> str | None:
        """The words for a root that depends on the draw more than it may."""
        faults = (x for x, degree in dependence.items() if x in self._roots and degree > self._roots[x][0])
        return next((self._roots[x][1] for x in faults), None)

    def _dependence(self, above: Sequence[Term], tail: Range) -> dict[Term, int]:
        """How each of these terms depends on the first of them, while that lies in the tail.

        A term may follow the draw in some states only, as `if (busy) then draw else 0` does. So besides its
        `bounds`, it has narrower ones for where it is `moving`, and each moving operand is a case of its own.
        """
        limits.check("bounding a distribution")
        bounds, moving, degrees = {above[0]: tail}, {above[0]: tail}, {above[0]: _LINEAR}
        for term in above[1:]:
            parts = [bounds.get(x) or self._bounds(x) for x in term.parts]
            bounds[term], degrees[term], reached = enclosure(term, parts), _CONSTANT, []
            if term.operator == "*":  # which does not move where another factor is 0
                parts = [p if x in moving else _nonzero(p) for x, p in zip(term.parts, parts)]
            for case in {
                tuple(moving[x] if x is mover else p for x, p in zip(term.parts, parts))
                for mover in moving.keys() & term.parts
            }:
                live = {i: degrees.get(term.parts[i], _CONSTANT) for i in live_parts(term, case)}
                own = enclosure(term, case)
                if own.low != own.high and (degree := self._degree(term, live, case)):
                    degrees[term] = max(degrees[term], degree)
                    is_picked = term.operator in ("if", "lookup") and not any(
                        live[i] for i in live.keys() - branches(term, case)
                    )
                    reached += [moving[term.parts[i]] for i in live if live[i]] if is_picked else [own]
            if reached:
                moving[term] = bounds[term]._replace(
                    low=min(x.low for x in reached), high=max(x.high for x in reached)
                )
        return degrees

    def _degree(self, term: Term, live: dict[int, int], parts: Sequence[Range]) -> int:
        """`live` has the degrees of those operands that can bear on the term's value."""
        operator, varying = term.operator, {i for i, degree in live.items() if degree}
        name = term.tag.name if operator == "call" else operator
        if operator == "*":
            return min(sum(live.values()), _CURVED)
        if operator == "unbounded":
            is_linear = term in self._means and any(varying.issubset(each) for each in term.tag.law.linear)
        elif operator == "if":
            is_linear = all(i % 2 or i == len(parts) - 1 for i in varying)
        elif name == "abs":
            is_linear = not parts[0].low < 0 < parts[0].high
        else:
            is_linear = (
                operator in ("+", "auxiliary")
                or (operator in ("min", "max") and len(live) == 1)
                or (operator == "lookup" and 0 not in varying)
                or (name == "/" and 1 not in varying)
            )
        return max(live.values(), default=_CONSTANT) if is_linear or not varying else _CURVED


def _nonzero(factor: Range) -> Range:
    if not factor.is_whole or factor.low == factor.high:
        return factor
    return factor._replace(low=factor.low or 1, high=factor.high or -1)


def _mean(law: Law, *parameters: Number) -> Number:
    """The mean, for a reward that grows with the draw."""
    if isinstance(mean := law.mean(*parameters), float) and not math.isfinite(mean):
        reason = "has no finite mean, and a reward grows with it; bound it with min or max"
        raise InputError(f"the distribution '{law.name}' {reason}")
    return mean


def _lumped(law: Law, low: int, high: int, at_means: bool, *parameters: Number) -> Any:
    """The lottery in which the outcomes up to `low` are one, and so are those from `high` on."""
    pmf: Any = law.pmf
    mean = _mean(law, *parameters) if at_means else law.mean(*parameters)
    if at_means and Expression in map(type, parameters):
        raise InputError(f"a reward grows with the tail of '{law.name}', so its parameters cannot stay open")

    def outward(start: int, step: int) -> list[tuple[int, Number]]:
        found, total = [], 0.0
        for k in count(start, step):
            found.append((k, p := pmf(k, *parameters)))
            total += float(p)
            if len(found) >= _LONGEST or ((k - mean) * step > 0 and p <= 1e-18 * total):
                break
        return found

    chances = [(k, pmf(k, *parameters)) for k in range(low + 1, high)]
    if low >= law.least:
        below = outward(low, -1)
        mass = sum(p for _, p in below)
        first = min(low, divide(sum(k * p for k, p in below), mass)) if at_means and mass else low
        chances += _around(first, mass)
    mass = law.sf(high - 1, *parameters) if law.sf else 1 - sum(p for _, p in chances)
    if isinstance(mass, float) and mass < _SMALL and not law.sf:
        mass = sum(p for _, p in outward(high, 1))
    last = high
    if at_means and mass:
        excess = mean - high + sum((high - k) * p for k, p in chances)  # the mean of max(0, draw - high)
        if excess < _SMALL**2:  # the difference has lost its digits
            excess = sum((k - high) * p for k, p in outward(high, 1))
        last += divide(excess, mass)
    return mixture((k, p) for k, p in [*chances, *_around(last, mass)] if p != 0)


def _around(mean: Number, mass: Number) -> list[tuple[int, Number]]:
    """The two whole outcomes next to a mean that together have it, so that the draw stays whole."""
    below = int(mean // 1)
    return [(below, mass * (below + 1 - mean)), (below + 1, mass * (mean - below))]
