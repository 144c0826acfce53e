"""The engine that always has an answer."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real

from madd.model.problem import Problem
from madd.runtime import limits, work
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, LimitReached
from madd.solving.engine import Cost
from madd.solving.solution import Solution

DEFAULT_SECONDS = 30.0

_PACE = 0.8  # the share of its time that the work is planned to fill
_EXACT = 0.2  # the share of the work that exact engines get
_EXACT_MEGABYTES = 1400


@dataclass(frozen=True)
class ApproximateEngine:
    """Finds a good policy for a model that is too large to solve. Give it to `solve` as the `method`.

    It plans its work for the time limit. Given `seconds`, it plans for those, and sets no limit on the clock.
    If `exact` is a function that solves a problem exactly, that gets a share of the work first.
    """

    seconds: float | None = None
    exact: Callable[[Problem], Solution] | None = None

    name, is_exact = "approximate", False

    def __post_init__(self) -> None:
        if self.seconds is not None and not (isinstance(self.seconds, Real) and 0 < self.seconds < math.inf):
            raise InputError(f"expected a number of seconds above 0, found {self.seconds!r}")

    def objection(self, problem: Problem) -> str | None:
        """Why it cannot answer the `problem`, or None if it can."""
        return "values only the start, not all states" if problem.all_states else None

    def cost(self, problem: Problem) -> Cost:
        """Unknown for any `problem`, as it fills the time that it has."""
        return Cost()

    def solve(self, problem: Problem) -> Solution:
        """The best policy found for the `problem`, with its simulated value and a bound on the optimum."""
        seconds = self.seconds or limits.seconds_given()
        if not self.seconds and limits.seconds_left() < seconds / 2:  # the time limit has cut it short
            seconds = max(limits.seconds_left(), 0)
        with limits.limits(seconds=DEFAULT_SECONDS if math.isinf(seconds) else None):
            budget = _PACE * work.SECOND * (DEFAULT_SECONDS if math.isinf(seconds) else seconds)
            with work.Meter().counting() as meter:
                found = self._exactly(problem, _EXACT * budget)
            if not found:
                with setting_up():
                    from madd.solving.approximate.preparation import Preparation
                found = Preparation(problem, max(budget - meter.done, budget / 2, 1)).solution()
        return found if found.interval else _with_interval(found)

    def _exactly(self, problem: Problem, budget: float) -> Solution | None:
        with suppress(LimitReached), limits.limits(max(0, limits.seconds_left() / 3), _EXACT_MEGABYTES):
            if exact := self.exact:
                return work.attempt(budget, lambda: exact(replace(problem, patience=budget)))
        return None


def _with_interval(found: Solution) -> Solution:
    """An exact solution with the keys of a simulated one. The interval surely holds its policy's value."""
    value = found.value = found.mean if found.value is None else found.value
    assert value is not None
    sign = found.problem.sign
    error, loss = (found.error_bound, found.loss_bound) if math.isfinite(value) else (0, 0)
    found.optimum_bound, worst = value + sign * error, value - sign * (error + loss)
    found.interval = min(worst, found.optimum_bound), max(worst, found.optimum_bound)
    return found
