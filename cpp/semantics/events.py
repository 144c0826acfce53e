"""Events: sets of states, kept as Boolean combinations of diagrams so that independence stays visible.

An event is relative to a belief: it tests only uncertain variables, and is exact on the possible states.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cpp.semantics.belief import Belief, Parts, Point, factors_of, value_at
from cpp.semantics.factor import Factor
from madd.base.variables import Variable
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number
from madd.runtime import limits
from madd.runtime.grouping import components


@dataclass(frozen=True, eq=False)
class Meet:
    """The states in all of the `members`, or else, if `negated`, the other states."""

    members: tuple["Event", ...]
    negated: bool = False

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(x for member in self.members for x in member.variables))

    @cached_property
    def diagram(self) -> Diagram:
        inside = reduce("&", map(as_diagram, self.members), 1)
        return ~inside if self.negated else inside


Event = Diagram | Meet  # a diagram has the values 0 and 1

NEVER, ALWAYS = Diagram.constant(0), Diagram.constant(1)


def as_diagram(event: Event) -> Diagram:
    return event.diagram if isinstance(event, Meet) else event


def complement(event: Event) -> Event:
    if isinstance(event, Meet):
        return Meet(event.members, not event.negated)
    return Diagram(event.shape, 1 - event.values)


def conjuncts(event: Event) -> tuple[Event, ...]:
    return event.members if isinstance(event, Meet) and not event.negated else (event,)


def is_never(event: Event) -> bool:
    return isinstance(event, Diagram) and event.is_constant and not event.values[0]


def meet(events: Iterable[Event]) -> Event:
    members = dict.fromkeys(member for event in events for member in conjuncts(event))
    if any(map(is_never, members)):
        return NEVER
    varying = tuple(member for member in members if member.variables)
    return Meet(varying) if len(varying) > 1 else varying[0] if varying else ALWAYS


def join(events: Iterable[Event]) -> Event:
    return complement(meet(map(complement, events)))


def support(belief: Belief, variables: Iterable[Variable]) -> Event:
    """The possible states, as a test of the certain variables too."""
    known = (
        Diagram.indicator(x, x.values[part])
        for x, part in zip(variables, belief.parts)
        if isinstance(part, int)
    )
    return meet([*known, *(factor.support for factor in belief.factors)])


def contains(event: Event, point: Point) -> bool:
    if isinstance(event, Meet):
        return all(contains(member, point) for member in event.members) != event.negated
    return bool(value_at(event, point))


def probability(event: Event, parts: Parts) -> Number:
    """The event's normalised probability. No two factors are ever multiplied with each other."""
    if isinstance(event, Diagram):
        return _expectation([event], parts)
    inside = 1
    for group in _linked(event.members, parts):
        lone = len(group) == 1
        inside *= probability(group[0], parts) if lone else _expectation(list(map(as_diagram, group)), parts)
    return 1 - inside if event.negated else inside


def example(event: Event, belief: Belief) -> Point:
    """A possible state in an event of positive probability."""
    point: list[Any] = list(belief.likeliest(1)[0][0])
    wanted = [event]
    while wanted:
        event = wanted.pop()
        if isinstance(event, Meet) and event.negated:
            wanted.append(complement(next(e for e in event.members if probability(e, belief.parts) < 1)))
            continue
        for group in _linked(conjuncts(event), belief.parts):
            factors = factors_of((x for member in group for x in member.variables), belief.parts)
            possible = reduce("&", [*map(as_diagram, group), *(factor.support for factor in factors)], 1)
            for variable, position in possible.witness().items():
                point[variable.number] = position
    return tuple(point)


def _linked(events: tuple[Event, ...], parts: Parts) -> list[list[Event]]:
    """The events in groups that share no factor, and so are independent."""
    return components(events, lambda event: [id(parts[x.number]) for x in event.variables])


def _expectation(diagrams: list[Diagram], parts: Parts) -> Number:
    """The expected product of the diagrams, by eliminating one factor after another from the bottom up."""
    factors = factors_of((x for diagram in diagrams for x in diagram.variables), parts)
    level = {x: i for i, factor in enumerate(factors, 1) for x in factor.variables}
    buckets: list[list[Diagram]] = [[] for _ in range(len(factors) + 1)]

    def put(diagram: Diagram) -> None:
        buckets[max(map(level.__getitem__, diagram.variables), default=0)].append(diagram)

    for diagram in diagrams:
        put(diagram)
    for factor in reversed(factors):
        limits.check("computing a probability")
        put(_averaged(reduce("*", buckets.pop(), 1), factor))
    return math.prod(constant.values[0] for constant in buckets[0])


def _averaged(diagram: Diagram, factor: Factor) -> Diagram:
    tested = set(diagram.variables)
    if tested.issubset(factor.variables):
        return Diagram.constant(factor.mean(diagram)) if tested else diagram
    marginal = factor.without(x for x in factor.variables if x not in tested)
    return (diagram * marginal.diagram).sum_out(*marginal.variables)
