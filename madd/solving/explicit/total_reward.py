"""Problems without a horizon on explored states, handed to the topological solver."""

import math

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.problem import Problem
from madd.runtime.errors import InputError
from madd.solving.explicit.backups import Explicit, PerState
from madd.solving.explicit.flattening import Flattened
from madd.solving.explicit.optimism import optimistically
from madd.solving.outcome import Outcome
from madd.solving.ties import ROUNDING
from madd.solving.topological.average import Gains
from madd.solving.topological.bounds import Bounds
from madd.solving.topological.graph import reachable
from madd.solving.topological.objectives import Objectives
from madd.solving.topological.sparse import Mask


def optimum(problem: Problem, flat: Flattened, wanted: Mask, tolerance: float) -> Bounds:
    """The bounds of the wanted vertices' total reward."""
    solver = Objectives(flat.mdp, flat.numbers, wanted, flat.goals, flat.steps, tolerance, problem.is_checked)
    if not problem.is_total:
        return solver.discounted()
    if problem.objective == "goal-probability":
        return solver.least_probability() if problem.is_opposite else solver.greatest_probability()
    if problem.may_escape:
        return solver.greatest_reward_or_escape()
    return solver.greatest_reward(problem.needs_goal)


def solve_total(bellman: Explicit) -> Outcome:
    """The optimum, with a policy that is proved to come within the bounds."""
    problem, explored = bellman.problem, bellman.explored
    first = np.arange(len(explored)) if problem.everywhere else bellman.initial[0]
    found, bias = optimistically(bellman), None
    if found is None:
        found, bias = _topologically(bellman, first)
    values, errors = found.values, found.errors
    if np.isinf(errors[first]).any():
        raise InputError("the value is finite, but too large for floating point: it exceeds 10^308")
    error, start_error, reason = float(np.nanmax(errors)), math.inf, None
    if problem.everywhere:
        error += _averaging(len(values)) * _sizes(values).mean()
    if problem.mdp.initial is not None:
        states, chances = bellman.initial
        if np.isinf(values[states]).any():
            reason = _why_infinite(bellman, values)
        rounding = _averaging(len(states)) * (_sizes(values[states]) @ bellman.floats(chances))
        start_error = bellman.at_start(errors) + float(rounding)
        error = max(error, start_error)
    return Outcome(
        bellman,
        values,
        error,
        found.changes,
        policy=PerState(bellman, found.policy),
        start_error=start_error,
        reason=reason,
        bias=bias,
        errors=PerState(bellman, errors) if problem.is_checked else None,
    )


def _topologically(bellman: Explicit, first: Indices) -> tuple[Bounds, Vector | None]:
    """The states' bounds with their actions, and their bias if there is one; NaN for a state that cannot occur."""
    problem, flat, depth = bellman.problem, Flattened(bellman), len(bellman.explored.circuit.stages)
    # A stored backup may list states that cannot occur, whose cycles must not count against the model.
    wanted, bias = reachable(flat.mdp, first + 1), None
    if problem.objective == "average-reward":
        found, bias = Gains(flat.mdp, flat.numbers, flat.steps, depth, problem.tolerance).greatest_gain(
            wanted
        )
    else:
        found = optimum(problem, flat, wanted, problem.tolerance)

    def known(numbers: Vector) -> Vector:
        return numbers if wanted[flat.states].all() else np.where(wanted[flat.states], numbers, np.nan)

    actions = bellman.actions_of(flat.choices_of(found.policy))
    values, errors, actions = map(known, (found.values[flat.states], found.errors[flat.states], actions))
    return Bounds(values, errors, actions, found.changes), None if bias is None else known(bias[flat.states])


def _sizes(values: Vector) -> Vector:
    return np.abs(np.nan_to_num(values, posinf=0, neginf=0))


def reached(bellman: Explicit) -> Mask:
    """The explored states that can occur."""
    flat = Flattened(bellman)
    return reachable(flat.mdp, bellman.initial[0] + 1)[flat.states]


def _averaging(count: int) -> float:
    """The relative error of a weighted mean, which NumPy adds up in pairs."""
    return ROUNDING * 2 * math.log2(count)


def _why_infinite(bellman: Explicit, values: Vector) -> str:
    problem = bellman.problem
    if problem.may_escape:
        return "some policy may miss the goal"
    if (values[bellman.initial[0]] == np.inf).any():
        return f"some policy may {'lose' if problem.is_opposite else 'earn'} rewards for ever"
    endless = f"every policy risks {'earning' if problem.is_opposite else 'losing'} rewards for ever"
    if vars(problem.mdp)["goal"] is not None and not (reached(bellman) & bellman.explored.goals).any():
        safely = "" if bellman.narrowing.doom is None else " without risking a dead end"
        unreachable = f"the goal cannot be reached{safely}"
        return unreachable if problem.needs_goal else f"{unreachable}, and {endless}"
    if problem.needs_goal:
        return "no policy reaches the goal surely; the objective goal-probability gives the greatest chance"
    return endless
