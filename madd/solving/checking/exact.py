"""Values as rationals, for a comparison that no bound can settle, since its two sides are equal or nearly."""

from collections.abc import Callable

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.problem import Problem
from madd.runtime import work
from madd.solving.explicit.backups import Explicit, backup_size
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
    size, horizon = backup_size(bellman.explored), problem.horizon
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
        expected = bellman.explored.circuit.bind(weights)
        values = _induction(bellman, start, lambda values: expected(values) + rewards, np.maximum)
    return problem.sign * values[bellman.numbers(states)]


def certainties(problem: Problem, states: Indices) -> tuple[Vector, Vector]:
    """Whether the probability of the goal within the horizon is above 0 in these first states, and whether it is 1."""
    bellman = Explicit(problem, *compile_backup(problem))
    paths = bellman.explored.circuit.bind(np.ones(len(bellman.weights)))  # to the states that are marked
    best, goals = np.logical_or if problem.sign > 0 else np.logical_and, bellman.explored.goals
    possible = _induction(bellman, goals, lambda marked: paths(marked) > 0, best)
    sure = _induction(bellman, goals, lambda marked: paths(~marked) == 0, best)
    return possible[bellman.numbers(states)], sure[bellman.numbers(states)]


def _induction(
    bellman: Explicit, values: Vector, worth: Callable[[Vector], Vector], best: np.ufunc
) -> Vector:
    """Backward induction, given the worth of each choice under the next values, and how to pick among them."""
    explored, size = bellman.explored, backup_size(bellman.explored)
    for _ in range(bellman.problem.horizon or 0 if size else 0):
        work.spend(size if values.dtype == object else size / 200, DOING)
        previous, values = values, values.copy()
        values[bellman.going] = best.reduceat(worth(previous), explored.starts[bellman.going])
        if (values == previous).all():
            break
    return values
