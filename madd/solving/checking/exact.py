"""Values as rationals, for a comparison that no bound can settle, since its two sides are equal or nearly."""

from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.model.problem import Problem
from madd.runtime import work
from madd.solving.explicit.backups import Explicit
from madd.solving.explicit.compiling import compile_backup
from madd.solving.explicit.flattening import Flattened
from madd.solving.explicit.total_reward import optimum
from madd.solving.topological.arithmetic import EXACT
from madd.solving.topological.graph import reachable, strong_components

MAX_TRANSITIONS = 3_000_000
MAX_COMPONENT = 3_000  # states that can all reach each other, whose equations have to be eliminated
MAX_BACKED_UP = 30_000_000  # transitions times steps
DOING = "solving in exact arithmetic"


def exact_values(problem: Problem, states: Indices) -> Vector | None:
    """The optimal values of these first states, or None if the model is too large for that."""
    bellman = Explicit(problem, *compile_backup(problem))
    size, horizon = bellman.explored.mixture.terms + len(bellman.explored.actions), problem.horizon
    if size > MAX_TRANSITIONS if horizon is None else size * horizon > MAX_BACKED_UP:
        return None
    flat = Flattened(bellman)
    if horizon is None:
        if np.bincount(strong_components(flat.mdp, np.ones(flat.mdp.choices, bool))).max() > MAX_COMPONENT:
            return None
        values = optimum(problem, flat, reachable(flat.mdp, bellman.initial[0] + 1), 0).values[flat.states]
    else:
        weights, rewards = flat.numbers.weights(EXACT)[1:], flat.numbers.rewards(EXACT)[flat.steps]
        start = EXACT(bellman.explored.goals * int(problem.mdp.goal_reward) + np.zeros(1, object))
        values = _induction(bellman, start, weights, rewards, (np.multiply, np.add, np.maximum))
    return problem.sign * values[bellman.numbers(states)]


def certainties(problem: Problem, states: Indices) -> tuple[Vector, Vector]:
    """Whether the probability of the goal within the horizon is above 0 in these first states, and whether it is 1."""
    bellman = Explicit(problem, *compile_backup(problem))
    goals, edges = bellman.explored.goals, np.ones(len(bellman.weights), bool)
    best = np.logical_or if problem.sign > 0 else np.logical_and
    possible, sure = (
        _induction(bellman, goals, edges, None, (np.logical_and, join, best))[bellman.numbers(states)]
        for join in (np.logical_or, np.logical_and)
    )
    return possible, sure


def _induction(
    bellman: Explicit, values: Vector, weights: Vector, rewards: Vector | None, algebra: Any
) -> Vector:
    """Backward induction, with these ways to weigh a successor, to join successors, and to pick a choice."""
    explored, (weigh, join, best) = bellman.explored, algebra
    choices, successors, chances = explored.transitions(weights)
    firsts = offsets(np.bincount(choices, minlength=len(explored.actions)))[:-1]
    for _ in range(bellman.problem.horizon or 0 if len(choices) else 0):
        work.spend(len(choices) if values.dtype == object else len(choices) / 200, DOING)
        worth = join.reduceat(weigh(chances, values[successors]), firsts)
        previous, values = values, values.copy()
        worth = worth if rewards is None else worth + rewards
        values[bellman.going] = best.reduceat(worth, explored.starts[bellman.going])
        if (values == previous).all():
            break
    return values
