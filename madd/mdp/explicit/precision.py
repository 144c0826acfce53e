"""A second solve in long doubles, for values so large or episodes so long that doubles miss the tolerance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Rational

import numpy as np
from gmpy2 import mpq

from madd.mdp.explicit.route import Explicit, Table
from madd.mdp.iteration import Outcome
from madd.meta.mixture import Vector
from madd.meta.numbers import Number
from madd.runtime.errors import LimitReached

_WORTH_UP_TO = 3e9  # operations in all; long doubles have no compiled loops


def sharpened(outcome: Outcome, solve: Callable[[Explicit], Outcome]) -> Outcome:
    """The outcome, with values that `solve` finds on a finer route if that brings them nearer the tolerance."""
    route = outcome.route
    if outcome.error <= route.problem.tolerance or not isinstance(route, Explicit):
        return outcome
    if route.problem.mdp.parameters or not all(isinstance(p, Rational) for p in route.lowering.weights):
        return outcome  # the model's own numbers are no finer than doubles
    listed, finite = route.listed, outcome.value[np.isfinite(outcome.value)]
    last_rounding = route.noise * float(np.abs(finite).max(initial=0))  # back to doubles, and averaging those
    work = (listed.mixture.terms + len(listed.actions)) * len(outcome.changes)
    if last_rounding > outcome.error / 2 or work > _WORTH_UP_TO:
        return outcome
    try:
        finer = solve(Explicit(route.problem, route.lowering, listed, _long))
    except LimitReached:
        return outcome
    return replace(
        finer,
        route=route,
        value=finer.value.astype(float),
        error=finer.error + last_rounding,
        policy=Table(route, finer.policy.numbers) if isinstance(finer.policy, Table) else None,
        kept={steps: value.astype(float) for steps, value in finer.kept.items()},
    )


def _long(numbers: Sequence[Number]) -> Vector:
    """Each number as the sum of its double and of what that leaves out."""
    rests = [float(mpq(number) - mpq(float(number))) for number in numbers]
    return np.array(numbers, float).astype(np.longdouble) + np.array(rests)
