"""Two kinds of leaf that stand in for numbers while trees are read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from madd.base.variables import Variable
from madd.meta.numbers import Number


@dataclass(frozen=True, slots=True)
class Rounded:
    """A numeral such as 0.333, which may have been rounded by `error`. No other's digits excuse its distribution."""

    value: Number
    error: float

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Weights):
            return NotImplemented
        return rounded(self.value + value_of(other), self.error + error_of(other))

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Weights):
            return NotImplemented
        # Of two rounded factors the finer counts, or else a long product would excuse any slip.
        pairs = [(self, other), (other, self)] if isinstance(other, Rounded) else [(self, other)]
        error = min(a.error * float(min(abs(value_of(b)), 1)) for a, b in pairs)
        return rounded(self.value * value_of(other), error)

    __radd__, __rmul__ = __add__, __mul__


def rounded(value: Number, error: float) -> Rounded | Number:
    return Rounded(value, error) if value and error else value


def value_of(leaf: Rounded | Number) -> Number:
    return leaf.value if isinstance(leaf, Rounded) else leaf


def error_of(leaf: Rounded | Number) -> float:
    return leaf.error if isinstance(leaf, Rounded) else 0.0


class Weights:
    """A leaf in place of a test of the next value, so that n rows of a table do not take n^2 branches.

    It adds and multiplies with numbers, and with weights of the same variable.
    """

    __slots__ = ("_hash", "nonzero", "variable")

    def __init__(self, variable: Variable, weights: Iterable[tuple[int, Number]]) -> None:
        self.variable = variable
        self.nonzero = {position: weight for position, weight in weights if weight}
        self._hash = hash((variable, frozenset(self.nonzero.items())))

    def __add__(self, other: Any) -> "Weights":
        if isinstance(other, Weights):
            positions: Iterable[int] = self.nonzero | other.nonzero
        else:
            positions = range(self.variable.arity) if other else self.nonzero
        return Weights(self.variable, ((i, weight_at(self, i) + weight_at(other, i)) for i in positions))

    def __mul__(self, other: Any) -> "Weights":
        return Weights(
            self.variable, ((i, weight * weight_at(other, i)) for i, weight in self.nonzero.items())
        )

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and (self.variable, self.nonzero) == (other.variable, other.nonzero)

    def __hash__(self) -> int:
        return self._hash


def weight_at(leaf: Weights | Number, position: int) -> Number:
    return leaf.nonzero.get(position, 0) if isinstance(leaf, Weights) else leaf


def numbers_in(leaves: Iterable[Weights | Number]) -> Iterable[Number]:
    return (x for leaf in leaves for x in (leaf.nonzero.values() if isinstance(leaf, Weights) else (leaf,)))
