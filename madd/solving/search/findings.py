"""What searches from the start find as they go: rules, bounds, and at best a solution."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from madd.meta.rows import from_rows
from madd.model.functions import DiagramFunction, StateFunction
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import aggregate_of
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import DecisionList
from madd.policies.policy import LookaheadPolicy, Policy, ValueFunction
from madd.runtime import work
from madd.solving.search.lao import LAOStar
from madd.solving.search.replanning import Replanner
from madd.solving.search.space import DOING, Space
from madd.solving.solution import Solution

Finding = DecisionList | float | Solution | None  # a number is a bound on the greatest reward


def by_replanning(problem: Problem, space: Space, is_free: bool) -> Iterator[Finding]:
    """Rules that reach the goal ever more surely. If steps are free, rules that cannot miss it are optimal."""
    reward = float(problem.mdp.goal_reward)
    if is_free:
        hope = sum(p for state, p in space.first if space.estimate(state).length < math.inf)
        yield reward * min(1, hope * (1 + 1e-12))
    for wary in (False, True):
        planner, offered = Replanner(space, problem.seed, wary), 0
        for is_settled in planner.rounds():
            if planner.closed and is_free:
                yield _solution(problem, space, planner.closed, dict.fromkeys(planner.closed, reward), 0)
            if planner.is_sure and is_free:
                rules = Lookahead(aggregate_of(problem), 1.0, 0, rules=planner.decision_list())
                yield Solution.bounded(problem, LookaheadPolicy(rules, None), reward, reward)
            is_news = len(planner) > (offered if is_settled else 2 * offered)
            offered = len(planner) if is_news else offered
            yield planner.decision_list() if is_news else None
            if planner.has_dead_ends and not wary:
                break
        if not planner.has_dead_ends:
            return


def by_lao_star(problem: Problem, space: Space) -> Iterator[Finding]:
    """Falling bounds, and the solution if they meet the worth of a policy."""
    search, reward = LAOStar(problem, space), float(problem.mdp.goal_reward)
    for lower, upper in search.passes():
        yield reward - lower
        if math.isinf(lower):
            return
        if upper - lower <= problem.tolerance / 2:
            values = {state: reward - search.values[state] for state in search.chosen}
            yield _solution(problem, space, search.chosen, values, upper - lower)
            return


def _solution(
    problem: Problem, space: Space, chosen: Mapping[int, int], values: Mapping[int, float], gap: float
) -> Solution:
    """For operators that lose at most `gap` against values that no policy beats, in all states that they reach."""
    mdp = problem.mdp
    work.spend(len(chosen) * (10 + 0.2 * len(mdp.variables)), DOING)
    rows = np.array(list(map(space.row, chosen)))

    def function(numbers: list[float]) -> partial[StateFunction]:
        return partial(
            _always, DiagramFunction(mdp.variables, from_rows(mdp.variables, rows, np.array(numbers)))
        )

    policy = Policy(mdp.variables, [each.name for each in mdp.actions], None, function(list(chosen.values())))
    upper = math.fsum(p * values[state] for state, p in space.first)
    found = Solution.bounded(problem, policy, upper - gap, upper)
    found.table = ValueFunction(
        mdp.variables, None, function([problem.sign * values[x] + 0.0 for x in chosen])
    )
    found.explored = len(chosen)
    return found


def _always(function: StateFunction, step: int) -> StateFunction:
    return function
