"""Rounding, and when two values count as equal. Of equally good actions, the first declared is taken."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from gmpy2 import mpq

from madd.meta.diagram import Diagram
from madd.model.mdp import MDP, Action
from madd.model.problem import Problem

TIE = 1e-12  # values this close, relative to their size, may differ by rounding alone
TIE_SHARE = 0.1  # of the tolerance: what a policy may lose to ties in a whole episode
ROUNDING = 2.0**-52
_LAST_BITS = 2.0**-46


def least_tied(best: Any, problem: Problem) -> Any:
    """The least value that ties with the best."""
    slack = np.minimum(TIE * np.abs(best), _per_step(problem))
    is_exact = np.asarray(best).dtype == object  # a float would round the difference
    return best - (np.frompyfunc(mpq, 1, 1)(slack) if is_exact else slack)


def least_tied_chance(best: Any, problem: Problem) -> Any:
    """The same for a chance, or minus one. It is relative, and never so strict that rounding overrules costs."""
    return best - np.abs(best) * max(_LAST_BITS, min(TIE, _per_step(problem)))


def tied(lookahead: Callable[[Any, int], Any], problem: Problem, states: Any, step: int) -> Any:
    """For each state and action, whether it is so near the best that a whole episode of such loses no tolerance.

    Where waiting may be free, none is: a mix of actions that look best might never make progress.
    """
    is_average = problem.objective == "average-reward"
    is_endless = problem.horizon is None and problem.discount == 1 and not is_average
    if is_endless and not (problem.needs_goal and problem.reward_range[1] < 0):
        return False
    worth = problem.sign * lookahead(states, step)
    best = np.fmax.reduce(worth, axis=1, keepdims=True)
    steps: Any = 1 if is_average else problem.weight_of(problem.horizon)
    if is_endless:
        steps = best / problem.reward_range[1]
    scale = np.abs(best) if problem.objective == "goal-probability" else 1
    with np.errstate(invalid="ignore"):
        return np.isfinite(best) & (worth >= best - problem.tolerance / 2 * scale / np.maximum(steps, 1))


def backup_noise(mdp: MDP) -> float:
    """A bound on the relative error of a backup that takes expectations one variable at a time."""

    @cache
    def widest(table: Diagram) -> int:
        return max(len(each.support) for each in table.values)

    def operations(action: Action) -> int:
        tables = *action.transition.effects.values(), *action.transition.draws.values()
        return len(action.reward) + 2 * sum(map(widest, tables))

    most = max(map(operations, mdp.actions), default=0)
    return ROUNDING * (4 + most + len(mdp.reward) + len(mdp.final_reward))


def mergeable(problem: Problem) -> float:
    """The relative gap up to which a diagram's leaves may be merged, at a tenth of the tolerance in all."""
    stakes = max(map(abs, problem.first_bounds())) * problem.weight_of(problem.horizon)
    return max(backup_noise(problem.mdp), min(TIE, problem.tolerance / 10 / max(stakes, 1)))


def _per_step(problem: Problem) -> float:
    """A third of a step's share: ties are broken in narrowing, within a group of actions, and between groups."""
    return TIE_SHARE * problem.tolerance / 3 / max(problem.weight_of(problem.horizon), 1)
