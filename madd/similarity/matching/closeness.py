"""When two numbers count as equal: by a share of their size, so that nothing is zero but zero."""

import math
from collections.abc import Iterable
from typing import Any

from madd.meta.numbers import Number, exact

TOLERANCE = 1e-9  # of a probability; one near 1 is told apart by those of the other outcomes
NOISE = 1e-13  # of a reward, in which a large amount may hide the small one that decides a choice


def are_close(a: Any, b: Any, tolerance: float) -> bool:
    return bool(abs(a - b) <= tolerance * max(abs(a), abs(b)))


def same_discount(a: Number, b: Number) -> bool:
    """A discount is the probability of going on, and its complement that of stopping."""
    return are_close(a, b, TOLERANCE) and are_close(1 - a, 1 - b, TOLERANCE)


def ranks(numbers: Iterable[Number], tolerance: float, most: float = math.inf) -> dict[Number, int]:
    """A rank for each number, shared by those that are close and at `most` so far apart. Long chains are cut."""
    result, rank, first, last = {}, 0, -math.inf, -math.inf
    for number in sorted(set(numbers)):
        margin = min(tolerance * abs(float(number)), most)
        if float(number - last) > margin or float(number - first) > 3 * margin:
            rank, first = rank + 1, number
        result[number], last = rank, number
    return result


def as_meant(number: Number) -> Number:
    """The short decimal that a number misses only by rounding, or else the number. Sums of those cancel exactly."""
    return number if _is_whole(number) else exact(_short(number) or number)


def noise(numbers: Iterable[Number]) -> float:
    """How far rounding may have moved a sum of some of these numbers. Short decimals are exact."""
    return NOISE * max((abs(float(each)) for each in numbers if not _short(each)), default=0)


def _is_whole(number: Number) -> bool:
    return isinstance(number, int) and abs(number) < 1 / NOISE


def _short(number: Number) -> str | None:
    if _is_whole(number):
        return str(number)
    digits = f"{float(number):.10g}"
    return digits if float(digits) and are_close(float(number), float(digits), NOISE / 10) else None


def slack(amount: Any) -> Any:
    """A gap that is well above what rounding many parts can add up to. Only a wider one refutes anything."""
    return 1e-6 * (1 + abs(amount))
