"""Policy evaluation by BiCGSTAB, for a component that is slow to leave and too tangled to eliminate."""

from collections.abc import Callable
from functools import partial

import numpy as np

from madd.meta.circuit import Vector
from madd.runtime.work import spend
from madd.solving.topological.components import PER_EDGE, SOLVED, UNFINISHED, Part, Task, follow

_STEPS = 40  # in one solve, for each unit of effort
_GAIN = 1e-7  # by which one solve shrinks the residual
_SOLVES = 8  # for one policy

# BLAS would wake its threads, which on a busy machine takes 100 times as long.
_dot = partial(np.einsum, "i,i")


def evaluate(task: Task, part: Part, improved: bool, effort: int) -> int:
    """Take the policy's values, if the effort is enough. Gauss-Seidel backups are the preconditioner."""
    here = slice(part.first, part.last)
    linear = task._replace(values=np.zeros_like(task.values), rewards=np.zeros_like(task.rewards))

    def change(of: Task, values: Vector) -> Vector:
        spend(20 + PER_EDGE * part.edges, "solving a linear system")
        of.values[here] = values
        follow(part.edges, of, of.policy, part.first, part.last)
        return of.values[here] - values

    def system(units: Vector, x: Vector) -> Vector:
        return -change(linear, x * units) / units

    values = task.values[here].copy()
    for _ in range(_SOLVES):  # each for what the last one missed, in units of the allowances
        missing = change(task, values)
        units = task.allowances[here] + task.precision * np.maximum(abs(values), abs(values + missing))
        if (abs(missing) <= units / 2).all():
            return SOLVED
        units = np.maximum(units, _GAIN * abs(missing).max())
        if (step := bicgstab(partial(system, units), missing / units, _STEPS * effort)) is None:
            break
        values += step * units
    task.values[here] = values
    return UNFINISHED


def bicgstab(times: Callable[[Vector], Vector], wanted: Vector, steps: int) -> Vector | None:
    """The x with `times(x) == wanted`, by van der Vorst's method, or None if that stalls."""
    x, residual, direction = np.zeros_like(wanted), wanted, wanted
    # Any shadow serves. The residual itself is often zero but near the way out, and then breaks the method down.
    shadow = np.random.default_rng(0).random(len(wanted))
    rho, enough = _dot(shadow, residual), max(_GAIN * abs(wanted).max(), 1 / 8)
    for _ in range(steps):
        image = times(direction)
        alpha = rho / _dot(shadow, image)
        x += alpha * direction
        residual = residual - alpha * image
        if not abs(residual).max() > enough:
            return x if np.isfinite(x).all() else None
        other = times(residual)
        omega = _dot(other, residual) / _dot(other, other)
        x += omega * residual
        residual = residual - omega * other
        before, rho = rho, _dot(shadow, residual)
        direction = residual + (rho / before) * (alpha / omega) * (direction - omega * image)
    return None
