"""A second solve in long doubles, and a third in rationals, where values under a horizon are too large for doubles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Rational

import numpy as np
from gmpy2 import mpq

from madd.meta.circuit import Vector
from madd.meta.numbers import Number
from madd.runtime.errors import LimitReached
from madd.solving.explicit.backups import Explicit, backup_size
from madd.solving.outcome import Outcome
from madd.solving.ties import ROUNDING, TIE_SHARE

_LOSS = 2 / (1 - TIE_SHARE)  # what a greedy policy may lose, in errors of its values
# Operations in all that are worth it, as neither has compiled loops. Those of rationals grow with every step.
_LONG_UP_TO, _EXACT_UP_TO, _STEPS_TO_DOUBLE = 3e9, 2e7, 100


def sharpened(outcome: Outcome, solve: Callable[[Explicit], Outcome]) -> Outcome:
    """The outcome, with values that `solve` finds in finer numbers if that brings them nearer the tolerance."""
    bellman, tolerance = outcome.bellman, outcome.bellman.problem.tolerance
    if outcome.error * _LOSS <= tolerance or not isinstance(bellman, Explicit):
        return outcome
    is_rounded = bellman.roundoff or bellman.problem.mdp.parameters
    if is_rounded or not all(isinstance(p, Rational) for p in bellman.generator.weights):
        return outcome  # the model's own numbers are no finer than doubles
    explored, finite, steps = (
        bellman.explored,
        outcome.value[np.isfinite(outcome.value)],
        len(outcome.changes),
    )
    # That of going back to doubles, and of averaging those.
    last_rounding = bellman.noise * float(np.abs(finite).max(initial=0))
    if outcome.loss <= tolerance:
        gains = last_rounding < tolerance
    else:
        gains = (
            last_rounding < outcome.error or _start_rounding(bellman, outcome.value) < outcome.error_at_start
        )
    operations = backup_size(explored) * steps
    if not gains or operations > _LONG_UP_TO:
        return outcome
    try:
        finer = solve(Explicit(bellman.problem, bellman.generator, explored, _long))
        if finer.loss > tolerance and operations * (1 + steps / _STEPS_TO_DOUBLE) <= _EXACT_UP_TO:
            finer = solve(Explicit(bellman.problem, bellman.generator, explored, _exact))
    except LimitReached:
        return outcome
    return replace(
        finer,
        bellman=bellman,
        value=finer.value.astype(float),
        error=finer.error + last_rounding,
        start_error=float(finer.error_at_start) + _start_rounding(bellman, finer.value),
        finer=finer,
        kept={steps: value.astype(float) for steps, value in finer.kept.items()},
    )


def _start_rounding(bellman: Explicit, value: Vector) -> float:
    """What the value at the start loses when the values of its states become doubles, and are averaged."""
    if bellman.problem.mdp.initial is None:
        return math.inf
    size = float(bellman.at_start(np.abs(np.nan_to_num(value.astype(float), neginf=0))))
    return size * (ROUNDING / 2 if len(bellman.initial[0]) == 1 else bellman.noise)


def _exact(numbers: Sequence[Number]) -> Vector:
    return np.fromiter(map(mpq, numbers), object)


def _long(numbers: Sequence[Number]) -> Vector:
    """Each number as the sum of its double and of what that leaves out."""
    rests = [float(mpq(number) - mpq(float(number))) for number in numbers]
    return np.array(numbers, float).astype(np.longdouble) + np.array(rests)
