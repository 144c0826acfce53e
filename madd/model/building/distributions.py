"""Random terms, from lists of probabilities and from SciPy's discrete distributions."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from madd.meta.numbers import Expression, Number, exact, show, substitute
from madd.model.building.quantities import Quantity, apply, is_number, value_of, values_taken
from madd.model.distribution import Distribution
from madd.model.expressions.functions import named
from madd.model.expressions.tails import Law, unbounded
from madd.model.expressions.terms import Call, auxiliary, call
from madd.model.expressions.values import Undefined, lifted, mixture
from madd.runtime import limits
from madd.runtime.errors import InputError, UndefinedValue

MAX_VALUES = 10**6
_BLOCK = 256  # probabilities that SciPy computes in about the time of one


def discrete(probabilities: Sequence[Any], parameters: Mapping[str, Number]) -> Any:
    """A draw that is i with the i-th probability, and Undefined where those are no distribution."""
    if not probabilities:
        raise InputError("expected at least one outcome")
    indices = tuple(range(len(probabilities)))
    draw = Call(
        "Discrete", lifted(partial(_lottery, parameters)), "number" if indices[2:] else "bool", True, indices
    )
    return auxiliary(object(), call(draw, *probabilities))


def _lottery(parameters: Mapping[str, Number], *probabilities: Any) -> Any:
    for each in probabilities:
        if not is_number(each):
            return Undefined(f"expected a probability, found {each!r}")
    try:
        Distribution.checked(enumerate(substitute(probabilities, parameters)))
    except InputError as error:
        return Undefined(error.reason)
    return mixture(Distribution.checked(enumerate(probabilities)).items())


def from_scipy(given: Any, shape: Sequence[Any]) -> Any:
    """A draw from a frozen distribution, or from a family with these terms as its shape parameters."""
    family = getattr(given, "dist", given)
    name = getattr(family, "name", None) or type(family).__name__
    if not hasattr(given, "pmf") or any("Continuous" in kind.__name__ for kind in type(given).__mro__):
        raise InputError(f"expected a discrete distribution, but '{name}' is continuous")
    if len(shape) != (wanted := getattr(given, "numargs", 0)):
        needs = f"its shape parameters ({given.shapes})" if wanted else "no further parameters"
        raise InputError(f"the distribution '{name}' takes {needs}, but {len(shape)} were given")

    def ends_of(*values: Any) -> tuple[float, ...]:
        """The least and the greatest outcome; none if the parameters are outside the family's domain."""
        if Expression in map(type, values):
            raise InputError(f"a parameter of '{name}' cannot stay open; use a plain number")
        low, high = given.support(*map(float, values))
        if np.ndim(low) or np.ndim(high):
            raise InputError(f"expected one distribution, found an array of '{name}'")
        return (float(low), float(high)) if low <= high else ()

    def checked(*values: Any) -> tuple[float, ...]:
        if not (ends := ends_of(*values)):
            shown = values or (*getattr(given, "args", ()), *getattr(given, "kwds", {}).values())
            raise UndefinedValue(f"the parameters are outside its domain: {', '.join(map(show, shown))}")
        return ends

    @cache
    def block(number: int, *values: Any) -> list[float]:
        return given.pmf(np.arange(number * _BLOCK, (number + 1) * _BLOCK), *map(float, values)).tolist()

    def mean(*values: Any) -> float:
        checked(*values)
        return float(given.mean(*map(float, values)))

    def finite(*values: Any) -> Any:
        limits.check("listing a distribution")
        low, high = checked(*values)
        if hasattr(family, "xk"):  # from rv_discrete(values=...), whose outcomes need not be neighbours
            shift = low - family.xk.min()
            outcomes, chances = family.xk + shift if shift else family.xk, family.pk
        elif high - low < MAX_VALUES:
            chances = given.pmf(outcomes := np.arange(low, high + 1), *map(float, values))
        else:
            raise InputError(f"the distribution '{name}' has over {MAX_VALUES:,} outcomes, the limit")
        kept = Distribution.checked(enumerate(map(exact, chances.tolist())))
        return mixture((value_of(outcomes[i]), p) for i, p in kept.items())

    ends = [end for each in values_taken(apply(ends_of, *map(Quantity, shape)).term) for end in each]
    if all(map(math.isfinite, ends)):
        kind = named(name, labels=map(value_of, set(ends)), function=finite, is_random=True)
        return auxiliary(object(), call(kind, *shape))
    if any(end % 1 for end in ends if math.isfinite(end)):
        raise InputError(f"the distribution '{name}' must have whole numbers as its outcomes")
    survival = getattr(given, "sf", None) or given.ccdf
    law = Law(
        name,
        mean,
        lambda k, *values: block(k // _BLOCK, *values)[k % _BLOCK],
        min(ends),
        lambda k, *values: float(survival(k, *map(float, values))),
    )
    return unbounded(law, *shape)
