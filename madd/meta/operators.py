"""The operators, as they act on vectors. At infinity and zero they agree with the ADDs of CUDD."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from madd.base.algebra import FOLDS
from madd.meta import numbers
from madd.meta.circuit import Vector
from madd.runtime import limits
from madd.runtime.errors import InputError, UndefinedValue, unknown

DOING = "operating on exact values"


def objects(values: Iterable[Any]) -> Vector:
    """A vector that keeps each value as the object that it is."""
    return np.fromiter(values, object)


def vector(values: Any) -> Vector:
    """Floats as a float array; anything exact as an array of objects. A batch has a row per slot."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("expected a vector of numbers, found rows of different lengths") from None
    if array.dtype.kind not in "biufO" or array.ndim == 0:
        raise InputError(f"expected a vector of numbers, found {values!r}")
    return array if array.dtype == object else array.astype(float, copy=False)


def batched(vectors: Sequence[Vector]) -> list[Vector]:
    """The vectors, ready to combine slot by slot: one that is no batch serves every instance of the others."""
    batches = {each.shape[1:] for each in vectors} - {()}
    if len(batches) > 1:
        raise InputError(f"expected batches of one size, found {' and '.join(map(str, sorted(batches)))}")
    axes = max(each.ndim for each in vectors)
    return [each.reshape(each.shape + (1,) * (axes - each.ndim)) for each in vectors]


@dataclass(frozen=True)
class LeafOperator:
    """A binary operator: its symbol, and what it does to floats and to exact values."""

    symbol: str
    on_floats: Callable[[Vector, Vector], Vector]
    on_objects: Callable[[Any, Any], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_named, (self.symbol,)

    def __call__(self, a: Vector, b: Vector) -> Vector:
        if a.dtype == object or b.dtype == object:
            a, b = (a, b) if a.shape == b.shape else np.broadcast_arrays(a, b)
            results = map(self.on_objects, a.ravel().tolist(), b.ravel().tolist())
            try:
                return objects(limits.watched(results, a.size, DOING)).reshape(a.shape)
            except TypeError as error:
                raise InputError(f"'{self.symbol}' needs numbers: {error}") from None
        a, b = a.astype(float, copy=False), b.astype(float, copy=False)  # narrower types would overflow
        try:
            with np.errstate(all="ignore", invalid="raise"):
                return self.on_floats(a, b).astype(float, copy=False)
        except FloatingPointError:
            if self.symbol != "*":
                raise UndefinedValue(
                    f"'{self.symbol}' meets an undefined case, such as 0/0 or inf - inf"
                ) from None
        with np.errstate(all="ignore"):
            return np.where((a == 0) | (b == 0), 0.0, a * b)

    def write(self, terms: list[str]) -> str:
        return (
            f"{self.symbol}({', '.join(terms)})" if self.symbol.isalpha() else f" {self.symbol} ".join(terms)
        )


def _checked(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Floats among exact values make the result a float, and must not make it NaN."""

    def apply(a: Any, b: Any) -> Any:
        if type(a) is not float and type(b) is not float:
            return function(a, b)
        result = function(a, b)
        if isinstance(result, numbers.Expression):
            return result
        if result != result:
            raise UndefinedValue(f"an operation on {a} and {b} is undefined")
        return float(result)

    return apply


def _times(a: Any, b: Any) -> Any:
    return a if a == 0 else b if b == 0 else a * b


def _divide(a: Any, b: Any) -> Any:
    quotient = numbers.divide(a, b)
    stay_fractions = Fraction in (type(a), type(b)) and isinstance(quotient, numbers.mpq)
    return numbers.fraction(quotient) if stay_fractions else quotient


def _test(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], int]:
    return lambda a, b: int(function(a, b))


def _equal(a: Any, b: Any) -> bool:
    undecided = a != b and (isinstance(a, numbers.Expression) or isinstance(b, numbers.Expression))
    return bool(a - b) if undecided else a == b  # the truth of an open expression raises


OPERATORS = {
    each.symbol: each
    for each in (
        LeafOperator("+", np.add, _checked(lambda a, b: a + b)),
        LeafOperator("-", np.subtract, _checked(lambda a, b: a - b)),
        LeafOperator("*", np.multiply, _checked(_times)),
        LeafOperator("/", lambda a, b: a / (b + 0.0), _checked(_divide)),  # adding 0.0 clears -0.0's sign
        LeafOperator("min", np.minimum, lambda a, b: numbers.call("min", a, b)),
        LeafOperator("max", np.maximum, lambda a, b: numbers.call("max", a, b)),
        LeafOperator("<", np.less, _test(lambda a, b: a < b)),
        LeafOperator("<=", np.less_equal, _test(lambda a, b: a <= b)),
        LeafOperator(">", np.greater, _test(lambda a, b: a > b)),
        LeafOperator(">=", np.greater_equal, _test(lambda a, b: a >= b)),
        LeafOperator("==", np.equal, _test(_equal)),
        LeafOperator("!=", np.not_equal, _test(lambda a, b: not _equal(a, b))),
        LeafOperator("&", np.logical_and, _test(lambda a, b: bool(a and b))),
        LeafOperator("|", np.logical_or, _test(lambda a, b: bool(a or b))),
        LeafOperator("^", np.logical_xor, _test(lambda a, b: bool(a) != bool(b))),
    )
}
_WORDS = {"sum": "+", "product": "*", "minimum": "min", "maximum": "max", "and": "&", "or": "|", "xor": "^"}


def operator_named(symbol: str) -> LeafOperator:
    if (found := OPERATORS.get(_WORDS.get(symbol, symbol))) is None:
        raise unknown("operator", symbol, OPERATORS)
    return found


def folding(symbol: str) -> LeafOperator:
    """An operator whose fold over a variable's values does not depend on their order."""
    if _WORDS.get(symbol, symbol) not in FOLDS:
        raise unknown("associative operator", symbol, FOLDS)
    return operator_named(symbol)


def fold(operator: LeafOperator, rows: Vector) -> Vector:
    """The operator over the first axis, pairing halves so that long axes take few calls."""
    while len(rows) > 1:
        half = len(rows) // 2
        folded = operator(rows[:half], rows[half : 2 * half])
        rows = np.concatenate((folded, rows[-1:])) if len(rows) % 2 else folded
    return rows[0]
