"""From a request for a plan to an answer that the checker has confirmed."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from numbers import Integral
from typing import Any

from cpp.belief import Belief
from cpp.formula import Formula, FormulaLike, Plan, as_formula
from cpp.loading import load
from cpp.model import Model
from cpp.planning.curves import Curve, Entry
from cpp.planning.goals import Goal
from cpp.planning.operators import Operator
from cpp.planning.portfolio import Portfolio
from cpp.planning.result import PlanResult, Status
from cpp.planning.task import Task
from madd.meta.numbers import Number, exact, fraction
from madd.runtime import limits
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError, LimitReached

MAX_HORIZON = 100_000
GRACE = 2.0  # seconds for checking the best plan, once a limit has been reached
TOO_LARGE = "the beliefs have too many dependent states to search"


def plan(
    model: Any,
    goal: FormulaLike | None = None,
    *,
    threshold: Any = None,
    horizon: int | None = None,
    shortest: bool = False,
    time_limit: float | None = None,
    memory_limit: float | None = None,
) -> PlanResult:
    """Find a plan x with `B{x}(goal) >= threshold`, of at most `horizon` steps if that is given.

    With a horizon and no threshold, find the most probable plan. With neither, the threshold is the
    model's own, or else 1. `shortest` goes on until no shorter plan is possible. The model may be
    anything that `load` reads. At a limit, in seconds or megabytes, the status is "gave-up".
    """
    model = model if isinstance(model, Model) else load(model)
    watch, checker = Stopwatch(), _Certifier(model, goal)
    wanted = _threshold(model, threshold, horizon)
    steps = math.inf if horizon is None else horizon
    portfolio, reason = None, TOO_LARGE
    try:
        with limits.limits(time_limit, memory_limit):
            if wanted is None or checker.best.reaching(wanted) is None:
                task = Task(Goal(model, checker.goal))
                portfolio = Portfolio(task, wanted, steps, shortest, checker.probability)
                portfolio.run()
                checker.confirm(portfolio, wanted)
    except LimitReached as error:
        reason = str(error)
        if portfolio is not None:
            with limits.unlimited(), suppress(LimitReached), limits.limits(GRACE):
                portfolio.review()
                checker.confirm(portfolio, wanted)

    def bound(steps: float) -> Fraction:
        return fraction(portfolio.limit(steps)) if portfolio else Fraction(1)

    entry = (None if wanted is None else checker.best.reaching(wanted)) or checker.best.at(steps)
    status: Status
    if wanted is None:
        optimal = entry.probability == bound(steps)
        status = "found" if optimal else "gave-up"
    elif entry.probability >= wanted:
        optimal = portfolio is None or portfolio.fewest_steps >= entry.length
        status = "found" if optimal or not shortest else "gave-up"
    else:
        optimal, status = False, "none" if portfolio and portfolio.fewest_steps == math.inf else "gave-up"
    lengths = range(int(steps) + 1 if wanted is None else 0)
    return PlanResult(
        status=status,
        plan=None if status == "none" else _names(entry),
        probability=None if status == "none" else fraction(entry.probability),
        optimal=optimal,
        upper_bound=bound(steps),
        threshold=None if wanted is None else fraction(wanted),
        horizon=horizon,
        curve=tuple(fraction(checker.best.at(n).probability) for n in lengths),
        curve_bounds=tuple(map(bound, lengths)),
        seconds=watch.seconds,
        reason=reason if status == "gave-up" else None,
    )


def _threshold(model: Model, given: Any, horizon: Any) -> Number | None:
    if horizon is not None and not (isinstance(horizon, Integral) and 0 <= int(horizon) <= MAX_HORIZON):
        raise InputError(f"expected a horizon from 0 to {MAX_HORIZON:,} whole steps, found {horizon}")
    if given is None:
        return None if horizon is not None else exact(1 if model.threshold is None else model.threshold)
    if not 0 <= (threshold := exact(given)) <= 1:
        raise InputError(f"expected a threshold from 0 to 1, found {given}")
    return threshold


def _names(entry: Entry) -> Plan:
    return tuple(operator.name for path in entry.paths for operator in path.operators())


class _Certifier:
    """Asks the checker about plans. `best` holds only what it has said."""

    def __init__(self, model: Model, goal: FormulaLike | None) -> None:
        self._model = model
        self.goal: Formula | None = model.goal if goal is None else as_formula(goal)
        self._known: dict[Plan, Number] = {(): exact(model.probability((), self.goal))}
        self._trail: list[tuple[str, Belief]] = []  # the last plan, whose beginning the next may share
        self.best = Curve([Entry(0, self._known[()])])

    def probability(self, operators: Sequence[Operator]) -> Number:
        return self._probability(tuple(operator.name for operator in operators))

    def confirm(self, portfolio: Portfolio, threshold: Number | None) -> None:
        """Check the plans that will be reported, the most important first."""
        entries = portfolio.best.entries[::-1]
        if threshold is not None:
            entries = [] if portfolio.fewest_steps == math.inf else [portfolio.answer or entries[0]]
        for entry in entries:
            probability = self._probability(_names(entry))
            if probability != entry.probability:
                raise AssertionError(f"search and checker disagree on the plan {' '.join(_names(entry))}")
            self.best.add(entry._replace(probability=probability))

    def _probability(self, names: Plan) -> Number:
        if names not in self._known:
            model, trail = self._model, self._trail
            shared = next(
                (i for i, (name, step) in enumerate(zip(names, trail)) if name != step[0]), len(names)
            )
            del trail[shared:]
            for name in names[len(trail) :]:
                trail.append((name, model.after([name], trail[-1][1] if trail else None)))
            self._known[names] = model.chance(trail[-1][1], self.goal)
        return self._known[names]
