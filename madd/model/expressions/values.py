"""What a term can come to in one state: a number, a label, a lottery, or nothing defined."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

from gmpy2 import mpfr

from madd.meta.diagram import Diagram
from madd.meta.numbers import Number
from madd.meta.operators import OPERATORS
from madd.runtime.errors import Place

Function = Callable[..., Any]


@dataclass(frozen=True)
class Undefined:
    """The result of a division by zero or the like. It is an error only where it decides something."""

    reason: str
    place: Place | None = None


def is_partial(diagram: Diagram) -> bool:
    return Undefined in map(type, diagram.values)


def patched(diagram: Diagram, stand_in: Any) -> Diagram:
    """The diagram with a stand-in where it is undefined."""
    return diagram.map(lambda value: stand_in if type(value) is Undefined else value)


def gaps_of(diagram: Diagram) -> tuple[Diagram, ...]:
    """If the diagram is undefined somewhere, one that is Undefined just there, and else 0."""
    return (diagram.map(lambda x: x if type(x) is Undefined else 0),) if is_partial(diagram) else ()


class Lottery:
    """Two or more values with their probabilities. Every use of it is a draw of its own."""

    __slots__ = ("_hash", "chances")

    def __init__(self, chances: dict[Any, Number]) -> None:
        self.chances = chances
        self._hash = hash(frozenset(chances.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lottery) and self.chances == other.chances

    def __hash__(self) -> int:
        return self._hash


def outcomes(value: Any) -> Iterable[tuple[Any, Number]]:
    return value.chances.items() if type(value) is Lottery else ((value, 1),)


def _plain(value: Any) -> Any:
    """A rational combined with a float comes out as gmpy2's own kind of float."""
    return float(value) if type(value) is mpfr else value


def mixture(parts: Iterable[tuple[Any, Number]]) -> Any:
    """The value that is each of these values, which may be lotteries, with its probability."""
    chances: dict[Any, Number] = {}
    for part, p in parts:
        if type(part) is Undefined:
            return part
        for value, q in outcomes(part):
            chances[value] = _plain(chances.get(value, 0) + p * q)
    return Lottery(chances) if len(chances) > 1 else next(iter(chances))


def lifted(function: Function, absorbing: int | None = None) -> Function:
    """The function on independent lotteries. An undefined operand spreads, unless another one absorbs it."""

    def apply(*operands: Any) -> Any:
        if _SPECIAL.isdisjoint(map(type, operands)):
            return _plain(function(*operands))
        for operand in operands:
            if type(operand) is Undefined:
                return absorbing if absorbing in operands else operand
        return mixture(
            (_plain(function(*(value for value, _ in picked))), math.prod(p for _, p in picked))
            for picked in product(*map(outcomes, operands))
        )

    return apply


def choose(test: Any, then: Any, otherwise: Any) -> Any:
    if type(test) is Lottery:
        return then if then == otherwise else mixture([(then, test.chances[1]), (otherwise, test.chances[0])])
    return test if type(test) is Undefined else then if test else otherwise


def expected(value: Any) -> Any:
    return _plain(sum(x * p for x, p in value.chances.items())) if type(value) is Lottery else value


_SPECIAL = {Lottery, Undefined}

# For each associative operator: its function, its neutral value, and the value that settles it alone.
CHAINS: dict[str, tuple[Function, Any, int | None]] = {
    "and": (lifted(min, 0), 1, 0),
    "or": (lifted(max, 1), 0, 1),
    "+": (lifted(operator.add), 0, None),
    "*": (lifted(operator.mul, 0), 1, 0),
    "min": (lifted(OPERATORS["min"].on_objects), math.inf, None),
    "max": (lifted(OPERATORS["max"].on_objects), -math.inf, None),
}
TESTS: dict[str, Function] = {
    **{symbol: lifted(OPERATORS[symbol].on_objects) for symbol in ("<", "<=", ">", ">=", "==", "!=")},
    "not": lifted(lambda a: 1 - a),
}
