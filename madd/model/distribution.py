"""Distributions over one variable's values: the leaves of a model's transition diagrams."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from madd.meta.numbers import Expression, Number, decimal, divide, show
from madd.runtime.errors import InputError

FLOAT_SLACK = 1e-9  # how far numbers that a program computed in floats may miss a sum of 1
NOISE = 1e-13  # a miss that comes from adding up doubles, and is not worth a note


class Distribution:
    """The chances of a variable's values, each of which is known by its position among them, from 0.

    It is made from `outcomes`, which are pairs of a position and a probability. Repeated positions are added up,
    but the sum is trusted; `checked` does not trust it. `support` has the positions that are possible, in rising
    order, and `probabilities` has their chances.
    """

    __slots__ = ("_hash", "probabilities", "support")

    def __init__(self, outcomes: Iterable[tuple[int, Number]]) -> None:
        masses: dict[int, Number] = {}
        for position, probability in outcomes:
            masses[position] = masses[position] + probability if position in masses else probability
        self.support = tuple(sorted(position for position, mass in masses.items() if mass != 0))
        self.probabilities = (1,) if len(self.support) == 1 else tuple(masses[i] for i in self.support)
        self._hash = hash((self.support, hash(self.probabilities)))

    @staticmethod
    @cache
    def certain(position: int) -> "Distribution":
        """The distribution that surely gives this `position`."""
        return Distribution([(position, 1)])

    @classmethod
    def uniform(cls, count: int) -> "Distribution":
        """The distribution in which the first `count` positions are equally likely."""
        share = divide(1, count)
        return cls((position, share) for position in range(count))

    @classmethod
    def bernoulli(cls, probability: Number) -> "Distribution":
        """The distribution of a Boolean variable that is true, which is position 1, with this `probability`."""
        return cls.checked([(0, 1 - probability), (1, probability)])

    @classmethod
    def checked(cls, outcomes: Iterable[tuple[int, Number]], slack: float = FLOAT_SLACK) -> "Distribution":
        """The distribution of `outcomes` whose sum may miss 1 by `slack`, and is rescaled. Others are refused."""
        outcomes = list(outcomes)
        known = [p for _, p in outcomes if not isinstance(p, Expression)]
        for probability in sorted(known, reverse=True):
            if not -FLOAT_SLACK <= probability <= 1 + slack:
                raise InputError(f"expected a probability from 0 to 1, found {decimal(probability)}")
        if len(known) < len(outcomes):
            return cls(outcomes)  # checked when the parameters get their values
        outcomes = [(position, p) for position, p in outcomes if p > 0]
        total = sum(p for _, p in outcomes)
        if not total or abs(total - 1) > slack:
            raise InputError(f"expected probabilities that sum to 1, found a sum of {decimal(total)}")
        return cls(outcomes if total == 1 else [(position, divide(p, total)) for position, p in outcomes])

    def moved(self, supports: Iterable[tuple[int, ...]]) -> Iterator["Distribution"]:
        """The same probabilities on each of these rising supports, at a fraction of the constructor's cost."""
        probabilities, shared = self.probabilities, hash(self.probabilities)
        for support in supports:
            each = Distribution.__new__(Distribution)
            each.support, each.probabilities, each._hash = support, probabilities, hash((support, shared))
            yield each

    def mix(self, parts: Any) -> "Distribution":
        """The distribution of sampling a position i from this one, and then one from `parts[i]`."""
        first = parts[self.support[0]]
        if all(parts[i] == first for i in self.support[1:]):
            return first
        return Distribution((j, p * q) for i, p in self.items() for j, q in parts[i].items())

    @property
    def is_certain(self) -> bool:
        """Whether only one position is possible."""
        return len(self.support) == 1

    def items(self) -> Iterator[tuple[int, Number]]:
        """Each possible position with its probability."""
        return zip(self.support, self.probabilities)

    def probability(self, position: int) -> Number:
        """The chance of this `position`."""
        return self.probabilities[self.support.index(position)] if position in self.support else 0

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Distribution)
            and self.support == other.support
            and self.probabilities == other.probabilities
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (list(self.items()),)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{position}: {show(p)}" for position, p in self.items()) + "}"


class Rescalings:
    """The distributions that a reader rescaled, for a note to the user."""

    def __init__(self) -> None:
        self._worst: Number = 1
        self.notes: tuple[str, ...] = ()

    def add(self, total: Number, where: Callable[[], str]) -> None:
        if abs(total - 1) > max(NOISE, abs(self._worst - 1)):
            self._worst = total
            self.notes = (
                f"probabilities that miss a sum of 1 by rounding are rescaled; the sum that misses most is "
                f"{decimal(total)}, {where()}",
            )


def rounding_error(numeral: str) -> float:
    """How much of a sum's miss this numeral excuses, by being rounded to the digits that it shows.

    Numerals with one decimal or none, fractions, 0 and 1 count as exact: 0.5 and 0.4 are a mistake.
    """
    mantissa, _, exponent = numeral.lower().partition("e")
    decimals = len(mantissa.partition(".")[2]) - int(exponent or 0)
    if decimals < 2 or "/" in numeral or not float(numeral) % 1:
        return 0.0
    return 0.4995 * 10.0**-decimals  # two roundings by a full half are a typing error more often than not


def rounding_slack(numerals: Iterable[str]) -> float:
    """How far a sum of these numerals may miss 1."""
    return FLOAT_SLACK + sum(map(rounding_error, numerals))
