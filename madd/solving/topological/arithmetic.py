"""The kinds of number that the solver computes in: doubles, wider floats, and rationals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from madd.meta.circuit import Vector
from madd.runtime import limits


@dataclass(frozen=True)
class Arithmetic:
    """Floats with this many bits of precision, or exact rationals if that is None."""

    bits: int | None

    def __call__(self, numbers: Sequence[Any] | Vector) -> Vector:
        if self == DOUBLES:
            return np.asarray(numbers, float)
        self.reserve(len(numbers))
        convert = gmpy2.mpq if self.bits is None else gmpy2.mpfr
        return np.fromiter(map(convert, numbers), object, len(numbers))

    def zeros(self, size: int) -> Vector:
        self.reserve(size)
        return np.zeros(size) if self == DOUBLES else np.full(size, self([0])[0])

    def reserve(self, size: int) -> None:
        limits.reserve(size * (8 if self == DOUBLES else 100 + (self.bits or 0) // 8), "bounding the values")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Overflows and NaNs pass in silence, as no bound that rests on them can be verified."""
        with gmpy2.context(precision=self.bits) if self.bits else nullcontext(), np.errstate(all="ignore"):
            yield

    @property
    def epsilon(self) -> Any:
        """Twice the relative error of one operation."""
        return self([0 if self.bits is None else gmpy2.mpq(2, 2**self.bits)])[0]

    @property
    def tiny(self) -> Any:
        """More than underflow can lose, and less than anything that matters. Only doubles have it."""
        return 1e-305 if self == DOUBLES else self.epsilon * 0


DOUBLES, EXACT = Arithmetic(53), Arithmetic(None)


def widening() -> Iterator[Arithmetic]:
    """Doubles, and then twice the bits each time."""
    return (Arithmetic(53 * 2**doublings) for doublings in count())


class Numbers(NamedTuple):
    """The weights and rewards that a SparseMDP indexes, in any arithmetic.

    A weight is within two roundings of the true one, and a reward within `roundings`.
    """

    weights: Callable[[Arithmetic], Vector]
    rewards: Callable[[Arithmetic], Vector]
    roundings: int = 1

    @classmethod
    def given(cls, weights: Vector, rewards: Vector) -> "Numbers":
        """For use in just the arithmetic that these are in."""
        return cls(lambda _: weights, lambda _: rewards)

    def earning(self, rewards: Vector) -> "Numbers":
        """The same weights with other rewards, which are exact as they are."""
        return Numbers(self.weights, cache(lambda arithmetic: arithmetic(rewards)))
