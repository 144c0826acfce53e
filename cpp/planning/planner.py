"""From a request for a plan to an answer that the checker has confirmed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from numbers import Integral
from typing import Any, NamedTuple

from cpp.loading import load
from cpp.model import Model, checked_threshold, goal_of
from cpp.planning.curves import Curve, Entry
from cpp.planning.goals import Goal, as_threshold
from cpp.planning.portfolio import Portfolio
from cpp.planning.result import PlanResult, Status
from cpp.planning.task import Task
from cpp.semantics.belief import Belief
from cpp.syntax.formula import Formula, FormulaLike, Plan
from madd.meta.knowledge import KnowledgeBase, knowledge_for
from madd.meta.numbers import Number, exact, fraction
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.files import PathLike
from madd.runtime.interpreter import rare_collections
from madd.statespace.packed.operators import Operator

MAX_HORIZON = 100_000
GRACE = 2.0  # seconds for checking the best plan, once a limit has been reached
SPARE = 1 / 8  # of the memory, which the search leaves for the same
LEAST_SPARE, MOST_SPARE = 2, 200  # megabytes
TOO_LARGE = "the beliefs have too many dependent states to search"


class _Request(NamedTuple):
    threshold: Number | None
    horizon: int | None
    shortest: bool


def plan(
    model: Model | MDP | PathLike | Mapping[str, Any],
    goal: FormulaLike | None = None,
    *,
    threshold: Any = None,
    horizon: int | None = None,
    shortest: bool = False,
    kb: KnowledgeBase | PathLike | None = None,
) -> PlanResult:
    """Find a plan that reaches the goal with a probability of `threshold` or more, in at most `horizon` steps.

    The model may be anything that `load` reads, and the goal any formula; by default it is the model's own.
    With a horizon and no threshold, find the most probable plan. With neither, the threshold is the model's own,
    or else 1. `shortest` goes on until no shorter plan is possible. The checker's structural work is kept
    in `kb`, as in `madd.solve`. At one of `madd.limits`, the result has the best plan so far and the status "gave-up".
    """
    model = model if isinstance(model, Model) else load(model)
    watch, wanted = Stopwatch(), _threshold(model, threshold, horizon)
    used = nullcontext() if (given := knowledge_for(kb)) is None else given.in_use()
    with used, rare_collections():
        found = _answer(model, goal_of(model, goal), _Request(wanted, horizon, shortest))
    return replace(found, seconds=watch.seconds)


class Certifier:
    """Asks the checker about plans. Nothing is reported but what is in `best`, which holds only what it has said."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self._known = goal, dict[Plan, Number]()
        self.shares_beginnings = False  # pays for a curve, unless the checker could leave variables out
        self._trail: list[tuple[str, Belief]] = []  # the last plan, whose beginning the next may share
        self.best = Curve([Entry(0, self._probability(()))])

    def probability(self, operators: Sequence[Operator]) -> Number:
        return self._probability(tuple(operator.name for operator in operators))

    def confirm(self, portfolio: Portfolio, threshold: Number | None) -> None:
        """Check the plans that will be reported, the most important first."""
        entries = portfolio.best.entries[::-1]
        if threshold is not None:
            entries = [] if portfolio.fewest_steps == math.inf else [portfolio.answer or entries[0]]
        for entry in entries:
            names = tuple(step.name for path in entry.parts for step in path.operators())
            if self.add(names) != entry.probability:
                raise AssertionError(f"the search and the checker disagree on the plan {' '.join(names)}")

    def add(self, names: Plan) -> Number:
        self.best.add(Entry(len(names), probability := self._probability(names), names))
        return probability

    def _probability(self, names: Plan) -> Number:
        if names not in self._known:
            start = (self._after(names), ()) if self.shares_beginnings else (self.goal.model.belief, names)
            self._known[names] = self.goal.chance(*start)
        return self._known[names]

    def _after(self, names: Plan) -> Belief:
        trail, model = self._trail, self.goal.model
        shared = next((i for i, (name, step) in enumerate(zip(names, trail)) if name != step[0]), len(names))
        del trail[shared:]
        for name in names[len(trail) :]:
            trail.append((name, model.after([name], trail[-1][1] if trail else None)))
        return trail[-1][1]


def _answer(model: Model, goal: Formula, request: _Request) -> PlanResult:
    threshold, horizon, shortest = request
    with limits.grace(GRACE, LEAST_SPARE):
        checker = Certifier(Goal(model, goal))
    portfolio, reason = None, TOO_LARGE
    try:
        if threshold is None or checker.best.reaching(threshold) is None:
            task = Task(checker.goal)
            if (inner := as_threshold(goal)) and (threshold == 1 or not task.may_lose_mass):
                return _by_threshold(task, *inner, checker, request)
            checker.shares_beginnings = threshold is None and task.is_whole
            steps = math.inf if horizon is None else horizon
            portfolio = Portfolio(task, threshold, steps, shortest, checker.probability)
            left = max(0, limits.bytes_left() / limits.MEGABYTE)
            with limits.limits(megabytes=left - min(SPARE * left, MOST_SPARE)):
                portfolio.run()
            checker.confirm(portfolio, threshold)
    except LimitReached as error:
        reason = str(error)
        if portfolio is not None:
            with suppress(LimitReached), limits.grace(GRACE, LEAST_SPARE):
                checker.confirm(portfolio, threshold)
                list(portfolio.review())
                checker.confirm(portfolio, threshold)
    if portfolio is None:
        return _result(checker.best, lambda steps: 1, 0, request, reason)
    return _result(checker.best, portfolio.limit, portfolio.fewest_steps, request, reason)


def _by_threshold(
    task: Task, body: Formula, number: Fraction, checker: Certifier, request: _Request
) -> PlanResult:
    """Plan for `B(f) >= q` where no mass is lost, which is planning for f with the threshold q."""
    model = copy(task.goal.model)
    model.preconditions = "certain" if task.reading == "lose" else task.reading
    inner = _Request(exact(number), request.horizon, request.shortest or request.threshold is None)
    found = _answer(model, body, inner)
    fewest = math.inf if found.plan is None else len(found.plan) if found.optimal else 0
    reason = found.reason or ""
    try:
        with limits.grace(GRACE, LEAST_SPARE):
            checker.add(found.plan or ())
    except LimitReached as error:
        reason = str(error)

    def limit(steps: float) -> Number:
        return int(task.may_lose_mass or (steps >= fewest and fewest < math.inf))

    return _result(checker.best, limit, fewest, request, reason)


def _result(
    best: Curve, limit: Callable[[float], Number], fewest_steps: float, request: _Request, reason: str
) -> PlanResult:
    """The verdict, from the plans that are confirmed and the bounds that are proved."""
    threshold, horizon, shortest = request
    steps = math.inf if horizon is None else horizon
    entry = (None if threshold is None else best.reaching(threshold)) or best.at(steps)
    status: Status
    if threshold is None:
        optimal = entry.probability == limit(steps)
        status = "found" if optimal else "gave-up"
    elif entry.probability >= threshold:
        optimal = fewest_steps >= entry.length
        status = "found" if optimal or not shortest else "gave-up"
    else:
        optimal, status = False, "none" if fewest_steps == math.inf else "gave-up"
    lengths = range(int(steps) + 1 if threshold is None else 0)
    return PlanResult(
        status=status,
        plan=None if status == "none" else entry.parts,
        probability=None if status == "none" else fraction(entry.probability),
        optimal=optimal,
        upper_bound=fraction(limit(steps)),
        threshold=None if threshold is None else fraction(threshold),
        horizon=horizon,
        curve=_fractions(best.at(n).probability for n in lengths),
        curve_bounds=_fractions(map(limit, lengths)),
        reason=reason if status == "gave-up" else None,
    )


def _fractions(numbers: Iterable[Number]) -> tuple[Fraction, ...]:
    """A curve is level for most of a long horizon, so equal neighbours share their digits."""
    runs = ((fraction(number), run) for number, run in groupby(numbers))
    return tuple(shared for shared, run in runs for _ in run)


def _threshold(model: Model, given: Any, horizon: Any) -> Number | None:
    if horizon is not None and not (isinstance(horizon, Integral) and 0 <= int(horizon) <= MAX_HORIZON):
        raise InputError(f"expected a horizon from 0 to {MAX_HORIZON:,} whole steps, found {horizon}")
    if given is None:
        return None if horizon is not None else exact(1 if model.threshold is None else model.threshold)
    return checked_threshold(given)
