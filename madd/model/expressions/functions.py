"""The named functions and distributions that terms can call, computed exactly wherever they can be."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from gmpy2 import is_square, isqrt, mpq

from madd.meta import numbers
from madd.meta.numbers import Expression, Number, quotient, show
from madd.model.distribution import FLOAT_SLACK, Distribution, rounding_slack
from madd.model.expressions.terms import Call, Term, Type, call, chain
from madd.model.expressions.values import Function, Lottery, Undefined, lifted, mixture
from madd.runtime.errors import InputError, Place, UndefinedValue

MAX_TRIALS = 1000
MAX_EXACT_BITS = 64_000  # of a power
_REMEMBERED = 4096  # results of one call
DISCRETE_SLACK = 1.001e-5  # how far pyRDDLGym lets the probabilities of a Discrete miss a sum of 1


def if_positive(margin: Expression) -> Number:
    """An open number that is 0 at the points where the margin is positive, and undefined at the others."""
    return 0 / numbers.call("max", 0, margin)


def discrete(labels: Sequence[Any], *chances: Number) -> Any:
    numerals = (show(p) for p in chances if not isinstance(p, Expression)) if sum(chances) != 1 else ()
    # Three times 0.333 is a rounding, but 0.35, 0.35 and 0.29 are a mistake.
    slack = max(DISCRETE_SLACK, rounding_slack(x for x in numerals if len(x.partition(".")[2]) >= 3))
    try:
        distribution = Distribution.checked(enumerate(chances), slack)
    except InputError as error:
        raise UndefinedValue(error.reason) from None
    return mixture((labels[i], p) for i, p in distribution.items())


def unnormalised(labels: Sequence[Any], *weights: Number) -> Any:
    if sum(weights) == 0 or any(not isinstance(weight, Expression) and weight < 0 for weight in weights):
        raise UndefinedValue("expected weights of zero or more, with a positive sum")
    return discrete(labels, *(numbers.divide(weight, sum(weights)) for weight in weights))


def bernoulli(p: Number) -> Any:
    if not isinstance(p, Expression) and not -FLOAT_SLACK <= p <= 1 + FLOAT_SLACK:
        raise UndefinedValue(f"expected a probability from 0 to 1, found {numbers.decimal(p)}")
    return Lottery({0: 1 - p, 1: p}) if isinstance(p, Expression) or 0 < p < 1 else int(p >= 1)


def binomial(trials: Number, p: Number) -> Any:
    if trials not in range(MAX_TRIALS + 1):
        raise UndefinedValue(f"expected from 0 to {MAX_TRIALS} trials, found {show(trials)}")
    n, trial = int(trials), bernoulli(p)
    if type(trial) is not Lottery:
        return n * trial
    return mixture((k, math.comb(n, k) * p**k * (1 - p) ** (n - k)) for k in range(n + 1))


def in_floats(function: Function, symbolic: str | None = None) -> Function:
    """A function that is computed in floats, and can stay open under its `symbolic` name.

    Its results stay floats, which marks them as rounded, except for whole ones like exp[0] and ln[1].
    """

    def apply(*operands: Number) -> Number:
        if any(isinstance(operand, Expression) for operand in operands):
            if symbolic is None:
                raise InputError("this function cannot take an open parameter; give that parameter a value")
            return numbers.call(symbolic, *operands)
        result = function(*map(float, operands))
        if not math.isfinite(result):
            raise OverflowError
        return int(result) if result in (0, 1) and all(x in (0, 1) for x in operands) else result

    return apply


def _power(base: Number, exponent: Number) -> Number:
    if _is_rational(base) and _is_rational(exponent) and exponent % 1 == 0:
        bits = abs(exponent) * max(abs(base.numerator), base.denominator).bit_length()
        if bits < MAX_EXACT_BITS:
            return base ** int(exponent) if exponent >= 0 else quotient(1, base ** int(-exponent))
    return in_floats(math.pow, "pow")(base, exponent)


def _exp(x: Number) -> Number:
    """Infinite where floats end, so that a steep sigmoid comes to 0."""
    try:
        return in_floats(math.exp, "exp")(x)
    except OverflowError:
        return 0.0 if x < 0 else math.inf if x > 0 else math.nan


def _root(x: Number) -> Number:
    if _is_rational(x) and is_square(x.numerator) and is_square(x.denominator):
        return mpq(isqrt(x.numerator), isqrt(x.denominator))
    return in_floats(math.sqrt, "sqrt")(x)


def _is_rational(x: Number) -> bool:
    return isinstance(x, int | mpq)


class Signature(NamedTuple):
    """What a function computes, from how many operands. A `result` of None is as whole as the operands are."""

    function: Function
    arity: int
    result: str | None  # bool, int or real


_ln = in_floats(math.log, "ln")

FUNCTIONS = {
    "/": Signature(quotient, 2, "real"),
    "abs": Signature(abs, 1, None),
    "sgn": Signature(lambda x: (x > 0) - (x < 0), 1, "int"),
    "round": Signature(lambda x: int(round(x)), 1, "int"),  # noqa: RUF046 (gmpy2 has its own integers)
    "floor": Signature(lambda x: int(x // 1), 1, "int"),
    "ceil": Signature(lambda x: -int(-x // 1), 1, "int"),
    "div": Signature(lambda a, b: int(a // b), 2, "int"),
    "mod": Signature(operator.mod, 2, "int"),
    "fmod": Signature(operator.mod, 2, "real"),
    "pow": Signature(_power, 2, None),
    "exp": Signature(_exp, 1, "real"),
    "sqrt": Signature(_root, 1, "real"),
    "ln": Signature(_ln, 1, "real"),
    "log": Signature(lambda x, base: quotient(_ln(x), _ln(base)), 2, "real"),
    "hypot": Signature(in_floats(math.hypot), 2, "real"),
    "lngamma": Signature(in_floats(math.lgamma), 1, "real"),
    **{
        name: Signature(in_floats(getattr(math, name)), 1, "real")
        for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "gamma")
    },
    "Bernoulli": Signature(bernoulli, 1, "bool"),
    "Binomial": Signature(binomial, 2, "int"),
}
# These pick one of some labels, and have an operand for each.
PICKS: dict[str, Function] = {
    "argmin": lambda labels, *scores: labels[scores.index(min(scores))],
    "argmax": lambda labels, *scores: labels[scores.index(max(scores))],
    "Discrete": discrete,
    "UnnormDiscrete": unnormalised,
}
SMOOTH = ("/", "abs", "pow", "exp", "sqrt", "ln", "log")  # these may take an open parameter, as draws may
_RANDOM = ("Bernoulli", "Binomial", "Discrete", "UnnormDiscrete")


def named(
    name: str,
    place: Place | Callable[[], Place | None] | None = None,
    parameters: Mapping[str, Number] | None = None,
    labels: Iterable[Any] = (),
    function: Function | None = None,
    is_random: bool = False,
    symbol: str | None = None,
) -> Call:
    """The Call of one of FUNCTIONS, or of one of PICKS among these labels.

    Where it fails, with open `parameters` at their present values, its value is Undefined at `place`.
    A `function` takes the place of the table's, or computes something under a name that is in neither table.
    Messages have the `symbol`, if that is how the user writes it.
    """
    labels = tuple(labels)
    compute = function or (partial(PICKS[name], labels) if name in PICKS else FUNCTIONS[name].function)
    where = cache(place) if callable(place) else lambda: place
    symbol, is_closed = symbol or name, name in FUNCTIONS and name not in (*SMOOTH, *_RANDOM)

    def guarded(*operands: Any) -> Any:
        if parameters and Expression in map(type, operands):
            closed = guarded(*numbers.substitute(operands, parameters))
            if type(closed) is Undefined:
                return closed
        if is_closed and Expression in map(type, operands):
            raise InputError(
                f"'{symbol}' cannot take an open parameter; give that parameter a value", where()
            )
        try:
            return compute(*operands)
        except UndefinedValue as error:
            return Undefined(f"{name}: {error.reason}", where())
        except InputError as error:
            error.place = error.place or where()
            raise
        except (ArithmeticError, ValueError, TypeError):
            shown = [show(operand) for operand in operands]
            if symbol == "**" and shown[0].startswith("-"):
                shown[0] = f"({shown[0]})"
            written = f"{symbol}[{', '.join(shown)}]" if symbol.isalpha() else f" {symbol} ".join(shown)
            return Undefined(f"{written} is undefined", where())

    kind: Type = "any" if name in PICKS else "bool" if name == "Bernoulli" else "number"
    return Call(
        str(name), lru_cache(_REMEMBERED)(lifted(guarded)), kind, is_random or name in _RANDOM, labels
    )


def divided(division: Call, above: Any, below: Any) -> Any:
    """A quotient of terms. Dividing by a constant is multiplying, which keeps the summands of a reward apart."""
    if type(above) is Term and type(below) is not Term and below != 0:
        return chain("*", (above, call(division, 1, below)))
    return call(division, above, below)
