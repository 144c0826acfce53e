"""The engine that looks only at states which a good policy can reach."""

import math

from madd.model.problem import Problem
from madd.runtime import work
from madd.runtime.clock import setting_up
from madd.runtime.errors import LimitReached
from madd.solving.engine import MANY_STATES, Cost
from madd.solving.solution import Solution

_LEAST = 0.3 * work.SECOND
_SHARE = 0.3  # more than others get, as it often needs little where exploring never ends
_TRIAL = 2.5 * work.SECOND  # if an inexact engine would then answer, which searches on


def is_searchable(problem: Problem) -> bool:
    """Whether there is a start, a goal that is wanted, and a list of actions to get there by."""
    mdp = problem.mdp
    if (
        problem.objective == "average-reward"
        or mdp.commands
        or mdp.is_tabulated
        or (mdp.description and mdp.description.controls)
    ):
        return False
    return (
        mdp.goal is not None and mdp.initial is not None and not problem.is_opposite and mdp.goal_reward >= 0
    )


def steps_are(problem: Problem) -> str | None:
    """Where nothing but the goal can be earned, at any time: whether the steps are all "free" or all "costly"."""
    if not problem.is_total:
        return None
    if problem.reward_range == (0, 0) and not problem.needs_goal:
        return "free"
    return "costly" if problem.reward_range[1] < 0 else None


class SearchEngine:
    name, is_exact = "search", True

    def objection(self, problem: Problem) -> str | None:
        if is_searchable(problem) and not problem.all_states and steps_are(problem):
            return None
        return "needs a start, a goal, no horizon or discount, and steps that are all free or all have a cost"

    def cost(self, problem: Problem) -> Cost:
        return Cost(_LEAST, share=_SHARE) if problem.mdp.states > MANY_STATES else Cost(_LEAST)

    def solve(self, problem: Problem) -> Solution:
        with setting_up():
            from madd.solving.search.findings import by_lao_star, by_replanning
            from madd.solving.search.space import Space
            from madd.statespace.packed.effort import TooManyStates
        budget = math.inf if problem.patience is None else min(_TRIAL, problem.patience / 2)
        gave_up = LimitReached("search did not close the gap")
        try:
            with work.Meter(budget).counting():
                space, is_free = Space(problem), steps_are(problem) == "free"
                for found in by_replanning(problem, space, True) if is_free else by_lao_star(problem, space):
                    if isinstance(found, Solution):
                        return found
                    gave_up.best |= {"upper": found} if isinstance(found, float) else {}
        except TooManyStates:
            gave_up.args = ("an action has too many outcomes for search",)
        raise gave_up
