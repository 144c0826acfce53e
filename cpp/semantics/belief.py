"""Beliefs: a mass, times a product of certain values and independent factors."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from typing import Any

from cpp.semantics.factor import Factor
from madd.base.variables import Role, Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number
from madd.meta.order import by_rank
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.runtime.text import counted

MAX_LISTED = 10**6  # states in one collection

Part = int | Factor  # a variable's certain position in its domain, or the factor that it belongs to
Parts = Sequence[Part]  # one for each of a model's variables, by number
Point = tuple[int, ...]  # a state, as the parts of the belief that is sure of it


@dataclass(frozen=True)
class Belief:
    """An unnormalised distribution over states: `mass` times the normalised one that `parts` describe.

    Factors are split as far as they go, so equal distributions have equal parts. Without mass, there
    are no parts.
    """

    mass: Number
    parts: tuple[Part, ...]

    @property
    def factors(self) -> list[Factor]:
        """The independent distributions over the uncertain variables."""
        return list({id(part): part for part in self.parts if isinstance(part, Factor)}.values())

    @property
    def size(self) -> int:
        """The number of possible states."""
        return math.prod(factor.size for factor in self.factors) if self.mass else 0

    def probability_of(self, point: Point) -> Number:
        """The normalised probability of one state, given as a `point`: the index of each variable's value."""
        if any(isinstance(part, int) and part != position for part, position in zip(self.parts, point)):
            return 0
        return math.prod(value_at(factor.diagram, point) for factor in self.factors)

    def likeliest(self, count: int | None = None) -> list[tuple[Point, Number]]:
        """The `count` likeliest states, or else all, in that order and with their normalised probabilities."""
        count = listable(self.size) if count is None else count
        best: list[tuple[Number, Any]] = [(1, None)] if self.mass and count > 0 else []
        for factor in self.factors if best else ():
            own = list(islice(factor.assignments(), count))
            # Both lists fall, so i * j pairs are at least as likely as that of the i-th and the j-th.
            pairs = (
                (p * q, (chosen, factor, positions))
                for i, (p, chosen) in enumerate(best, 1)
                for positions, q in own[: count // i]
            )
            best = nlargest(count, limits.watched(pairs, count, "listing states"), key=itemgetter(0))
        return [(self._point(chosen), p) for p, chosen in best]

    def _point(self, chosen: Any) -> Point:
        limits.check("listing states")
        point: list[Any] = list(self.parts)
        while chosen:
            chosen, factor, positions = chosen
            for variable, position in zip(factor.variables, positions):
                point[variable.number] = position
        return tuple(point)

    def __repr__(self) -> str:
        sizes = f"{counted(self.size, 'state')}, {counted(len(self.factors), 'factor')}"
        return f"Belief(mass {float(self.mass):.6g}, {sizes})"


IMPOSSIBLE = Belief(0, ())


def listable(states: int) -> int:
    if states > MAX_LISTED:
        raise InputError(
            f"there are more than {MAX_LISTED:,} states to list; use likeliest, marginals or truth"
        )
    return states


def settle(diagram: Diagram, parts: Parts) -> Diagram:
    """The diagram with its certain variables fixed. Auxiliary and next ones stay."""
    known = {
        x: part
        for x in diagram.variables
        if x.role is Role.STATE and isinstance(part := parts[x.number], int)
    }
    return diagram.fix(known)


def value_at(diagram: Diagram, point: Point) -> Any:
    return settle(diagram, point).values[0]


def factors_of(variables: Iterable[Variable], parts: Parts) -> list[Factor]:
    """The factors that hold any of these variables, each once and from the top rank down."""
    found = (parts[x.number] for x in variables if x.role is Role.STATE)
    distinct = {id(part): part for part in found if isinstance(part, Factor)}
    return sorted(distinct.values(), key=lambda factor: by_rank(factor.variables[0]))


def install(factor: Factor, parts: list[Part]) -> None:
    """Make the parts of a factor's variables describe it."""
    for piece in factor.split():
        position = piece.certain_position
        for variable in piece.variables:
            parts[variable.number] = piece if position is None else position
