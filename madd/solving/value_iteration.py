"""Value iteration with guaranteed bounds, however values are held."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from madd.runtime import progress
from madd.runtime.errors import LimitReached
from madd.runtime.limits import MEGABYTE, grace
from madd.solving.bellman import Bellman
from madd.solving.outcome import Outcome
from madd.solving.ties import ROUNDING

DOING = "backing up values"

# Beyond these, only every so many values are kept, and the others are computed again on demand.
_KEPT_IN_FULL = 64
_KEPT_BYTES = 4 * MEGABYTE
_UNDERFLOW = 1e-300  # more than a backup can lose to it
# Interval iteration must promise to improve a bound by this factor, within so many backups for each one so far.
_GAIN, _EFFORT = 100, 100
_ROUNDED_UP = 1 + 1e-9


class Evaluator(Protocol):
    def backup(self, value: Any) -> Any: ...

    def evaluated(self, value: Any, low: float, high: float) -> Any:
        """A guess at the value of the last backup's policy, given the least and greatest change that it made."""


def by_backups(bellman: Bellman) -> Outcome:
    """Value iteration, followed by interval iteration where one bound for all states is too coarse."""
    horizon = bellman.problem.horizon
    outcome = to_convergence(bellman) if horizon is None else to_horizon(bellman, horizon)
    return _by_intervals(outcome) if _is_blurred(outcome) else outcome


def to_horizon(bellman: Bellman, horizon: int, history: bool = True) -> Outcome:
    """Backward induction, which stops early once it is clear what the remaining steps add.

    Without `history`, only the last two values are at hand afterwards.
    """
    problem, value = bellman.problem, bellman.start()
    outcome, stride = Outcome(bellman, value, bellman.rounding(value), [], kept={0: value}), 1
    room = min(_KEPT_IN_FULL, _KEPT_BYTES // getattr(value, "nbytes", 1))
    previous, changes, skipped = value, outcome.changes, 0.0

    def account_for(more: list[float], excess: float) -> float:
        slip = bellman.rounding(value, excess)
        outcome.error = problem.discount ** len(more) * outcome.error + problem.weight_of(len(more)) * slip
        changes.extend(more)
        return slip

    with _reporting(bellman) as bounds:
        while len(changes) < horizon:
            progress.report(DOING, len(changes), horizon)
            count = min(stride - len(changes) % stride, horizon - len(changes)) - 1
            if count and (leapt := bellman.leap(value, count)):  # to just before the next value that is kept
                value, more, excess = leapt
                account_for(more, excess)
            previous, value = value, bellman.backup(value, steps := len(changes) + 1)
            low, high = bellman.change(previous, value)
            slip = account_for([max(-low, high)], max(-low, high))
            if history and steps % stride == 0:
                outcome.kept[steps] = value
                if len(outcome.kept) > max(room, stride):
                    stride *= 2
                    outcome.kept = {each: kept for each, kept in outcome.kept.items() if each % stride == 0}
            if steps < bellman.narrowing.depth:  # from there on, all backups are the same
                continue
            ahead = problem.discount * problem.weight_of(horizon - steps)
            bounds[:] = value, ahead * (low - slip) - outcome.error, ahead * (high + slip) + outcome.error
            if steps < _KEPT_IN_FULL:
                continue
            rest = ahead * (changes[-1] + slip)
            if low == high == 0 or _is_negligible(rest, bellman, value):
                outcome.error, skipped = outcome.error + rest, 0 if low == high == 0 else rest
                break
            # If every value gains the same, each further step adds that again.
            rest = ahead * (high - low + slip + 8 * ROUNDING * changes[-1])
            if low * high > 0 and high - low <= slip and rest <= problem.tolerance / 10:
                outcome.error, outcome.drift = outcome.error + rest + slip, low
                break
    outcome.kept |= {max(len(changes) - 1, 0): previous, len(changes): value}
    outcome.value = outcome.with_steps(horizon)
    if problem.objective == "goal-probability" and problem.mdp.initial is not None:
        # Nothing is subtracted, so a small chance keeps its digits.
        chance = float(np.max(np.abs(bellman.at_start(value))))
        outcome.start_error = 2 * bellman.noise * (horizon + 1) * chance + skipped + horizon * _UNDERFLOW
    return outcome


def _is_negligible(amount: float, bellman: Bellman, value: Any) -> bool:
    """Beside the tolerance, which for a probability is a share of itself."""
    problem, small = bellman.problem, bellman.problem.tolerance / 1000
    if amount > small or problem.objective != "goal-probability":
        return amount <= small
    chances = bellman.extremes(value) if problem.mdp.initial is None else bellman.at_start(value)
    return bool(amount <= small * np.min(np.abs(chances)))


def to_convergence(
    bellman: Bellman, value: Any = None, patience: float = math.inf, policies: Evaluator | None = None
) -> Outcome:
    """Discounted value iteration, or modified policy iteration, for at most `patience` backups.

    If one backup changes every value by between `low` and `high`, then all further ones add between
    `low` and `high` times discount / (1 - discount) (MacQueen's bounds).
    """
    problem, changes = bellman.problem, list[float]()
    ahead = problem.discount / problem.decay
    value = bellman.start() if value is None else value
    expected = None
    with _reporting(bellman) as bounds:
        while True:
            progress.report(DOING, len(changes), expected)
            previous, value = value, (policies or bellman).backup(value)
            low, high = bellman.change(previous, value)
            changes.append(max(-low, high))
            # The changes are doubles, even if the values are finer.
            floor = bellman.rounding(value, changes[-1]) * (1 + ahead) + 2 * ROUNDING * ahead * changes[-1]
            bounds[:] = value, ahead * low - floor, ahead * high + floor
            shift = 0.0 if low <= 0 <= high else ahead * (low + high) / 2  # settled values stay as they are
            spread = max(ahead * high - shift, shift - ahead * low)
            wanted = max(problem.tolerance / 4, floor / 2)  # rounding keeps values from settling any closer
            if spread <= wanted or len(changes) >= patience:
                shifted = value + shift if shift else value
                return Outcome(bellman, shifted, spread + floor, changes, spread <= wanted, unshifted=value)
            expected = len(changes) + math.ceil(math.log(wanted / spread) / math.log(problem.discount))
            if policies:
                value, expected = policies.evaluated(value, low, high), None


def _is_blurred(outcome: Outcome) -> bool:
    """Whether the bound misses the tolerance, by far more than the small values call for."""
    bellman, problem = outcome.bellman, outcome.bellman.problem
    if outcome.error <= problem.tolerance:
        return False
    if problem.is_checked and outcome.error <= problem.tolerance * abs(bellman.at_start(outcome.value)):
        return False
    low, high = bellman.extremes(outcome.value)
    return outcome.error > _GAIN * bellman.noise * problem.weight_of(problem.horizon) * max(low, -high, 0)


def _by_intervals(outcome: Outcome) -> Outcome:
    """The outcome with a bound of its own for the start, which the huge values of other states do not blur.

    Rounding costs a state a share of the values that its best actions meet, and no more. Backups that are
    widened by that share, upwards or downwards, therefore keep the optimum between them.
    """
    bellman, problem, value = outcome.bellman, outcome.bellman.problem, outcome.value
    affordable = _EFFORT * (len(outcome.changes) + 100)
    if problem.horizon is None:  # iteration stopped once the large values had settled, so the small go on
        needed = math.log(problem.tolerance / outcome.error / 100) / math.log(problem.discount or 1e-300)
        steps = min(math.ceil(needed), affordable)
        lower, value, upper = (_outward(bellman, value + x * outcome.error, x, steps) for x in (-1, 0, 1))
    elif problem.mdp.initial is None or problem.horizon > affordable:
        return outcome
    else:
        lower, upper = (_outward(bellman, bellman.start(), side, problem.horizon) for side in (-1, 1))
    gaps = value - lower, upper - value
    error = _ROUNDED_UP * max(bellman.extremes(gap)[1] for gap in gaps)
    start_error = error if problem.mdp.initial is None else _ROUNDED_UP * max(map(bellman.at_start, gaps))
    error = error if problem.horizon is None else outcome.error  # which covers all steps
    return replace(outcome, value=value, unshifted=None, error=error, start_error=start_error)


def _outward(bellman: Bellman, bound: Any, side: int, steps: int) -> Any:
    """A bound on the value after these backups, from one on the value before them. Side 0 is no bound."""
    # Terms of a reward that cancel leave an error that no value shows.
    share, amount = side * 4 * bellman.noise, side * 2 * bellman.noise * min(bellman.reward_bounds)
    for step in range(steps + 1):
        progress.report(DOING, step, steps)
        bound = bellman.backup(bound, bellman.problem.horizon and step) if step else bound
        bound = bound + abs(bound) * share + amount
    return bound


@contextmanager
def _reporting(bellman: Bellman) -> Iterator[list[Any]]:
    """A list for the latest value and how far the optimum may lie below and above it, in case of a limit."""
    latest: list[Any] = []
    try:
        yield latest
    except LimitReached as error:
        if latest:
            value, below, above = latest
            with suppress(LimitReached), grace(seconds=0.5, megabytes=10):
                known = bellman.problem.mdp.initial is not None
                low, high = (bellman.at_start(value),) * 2 if known else bellman.extremes(value)
                error.best |= {"lower": float(np.min(low)) + below, "upper": float(np.max(high)) + above}
        raise
