"""A class's numbers at given values of its parameters, and their derivatives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from madd.meta.circuit import Vector
from madd.meta.numbers import FUNCTIONS, Expression, Number, subexpressions

# Each function's partial derivatives, given its result and its arguments.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "+": lambda _, a, b: (1, 1),
    "-": lambda _, a, b: (1, -1),
    "*": lambda _, a, b: (b, a),
    "/": lambda y, a, b: (np.divide(1, b), np.divide(-y, b)),
    "pow": lambda y, a, b: (
        np.where(b == 0, 0, b * np.power(a, b - 1.0)),
        np.where(y == 0, 0, y * np.log(a)),
    ),
    "min": lambda _, a, b: (a <= b, a > b),
    "max": lambda _, a, b: (a >= b, a < b),
    "abs": lambda _, a: (np.sign(a),),
    "exp": lambda y, a: (y,),
    "ln": lambda _, a: (np.divide(1, a),),
    "sqrt": lambda y, a: (np.divide(0.5, y),),
}


class Points:
    """Evaluates expressions at one point, or at several if the parameters' values are vectors."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.shape = np.broadcast_shapes(*map(np.shape, parameters.values()))
        self._known: dict[Expression, Any] = {Expression.parameter(name): x for name, x in parameters.items()}
        self._pulls: dict[Expression, Any] = {}

    def __call__(self, numbers: Sequence[Number]) -> Vector:
        """The numbers as floats, with a column for each point if there are several."""
        if getattr(numbers, "dtype", None) == np.float64:
            return np.multiply.outer(numbers, np.ones(self.shape))
        with np.errstate(all="ignore"):
            for expression in subexpressions(numbers):
                if expression not in self._known:
                    arguments = map(self._value, expression.arguments)
                    self._known[expression] = FUNCTIONS[expression.function](*arguments)
        floats = np.empty((len(numbers), *self.shape))
        for i, number in enumerate(numbers):
            floats[i] = self._value(number)
        return floats

    def _value(self, number: Number) -> Any:
        return self._known[number] if isinstance(number, Expression) else float(number)

    def pull(self, numbers: Sequence[Number], derivatives: Any) -> None:
        """Note the derivatives of some result with respect to these numbers, which have been evaluated."""
        for number, derivative in zip(numbers, derivatives):
            if isinstance(number, Expression):
                self._pulls[number] = self._pulls.get(number, 0) + derivative

    def gradient(self, names: Sequence[str]) -> Vector:
        """By the chain rule, the result's derivative with respect to each of these parameters."""
        with np.errstate(all="ignore"):
            for expression in reversed(subexpressions(self._pulls)):
                if expression.function != "parameter":
                    pull, arguments = self._pulls.pop(expression), expression.arguments
                    values = map(self._value, (expression, *arguments))
                    partials = _PARTIALS[expression.function](*values)
                    self.pull(arguments, [np.where(pull == 0, 0, pull * partial) for partial in partials])
        return np.array([self._pulls.get(Expression.parameter(x), 0) + np.zeros(self.shape) for x in names])
