"""Objectives without a horizon: graph analysis first, so that what is left is a shortest-path problem."""

import math
from dataclasses import replace

import numpy as np

from madd.base.structure import Indices
from madd.mdp.enclosure import between, is_blurred
from madd.mdp.explicit.graph import Graph, Mask
from madd.mdp.explicit.linear import TooCoarse
from madd.mdp.explicit.route import Explicit, Table
from madd.mdp.explicit.shortest_path import STOP, ShortestPath, Unbounded
from madd.mdp.iteration import Outcome, to_convergence
from madd.meta.mixture import Vector
from madd.runtime.errors import LimitReached

_POLISH = 400  # backups after policy iteration, at most
_NEAR_ENOUGH = 0.01  # of a step, per step, when speed only breaks ties between policies that surely succeed


def solve_total(route: Explicit, everywhere: bool) -> Outcome:
    """The undiscounted optimum, with a policy that makes progress."""
    listed, graph = route.listed, Graph(route.listed)
    # A stored backup may list states that cannot occur, whose cycles must not count against the model.
    wanted = np.ones(graph.states, bool) if everywhere else graph.reachable(route.initial[0])
    solve = _greatest_probability if route.problem.objective == "goal-probability" else _greatest_reward
    outcome, policy = solve(route, graph, wanted)
    actions = route.actions_of(np.where(policy == STOP, listed.starts[:-1], policy)[route.going])
    outcome.value[~wanted] = np.nan
    outcome.policy = Table(route, actions if wanted.all() else np.where(wanted, actions, np.nan))
    return outcome


def _greatest_probability(route: Explicit, graph: Graph, wanted: Mask) -> tuple[Outcome, Indices]:
    goals, owners = route.listed.goals, route.listed.owners
    possible = graph.towards(goals, graph.edges())[0] & wanted
    sure, safe = graph.surely_reaching(goals)
    known = np.where(sure, 1.0, np.where(possible, np.nan, 0.0))
    outcome, policy = _optimise(route, graph, np.isnan(known)[owners], np.zeros(graph.choices), known)
    outcome.value = outcome.value.clip(0, 1)
    stops = np.where(sure & wanted & ~goals, np.nan, 0.0)
    hurried = ShortestPath(route, graph, safe & wanted[owners], np.full(graph.choices, -1.0), stops)
    try:
        onward = hurried.bound(-1, bonus=_NEAR_ENOUGH)[1]
    except TooCoarse:  # too many steps to count; any choice that makes progress still succeeds
        onward = graph.towards(goals, graph.edges(safe))[1]
    return outcome, np.where(sure, onward, policy)


def _greatest_reward(route: Explicit, graph: Graph, wanted: Mask) -> tuple[Outcome, Indices]:
    listed, rewards = route.listed, route.net_rewards()[0]
    if (rewards > 0).any():
        _refuse_paying_cycles(route, graph, wanted[listed.owners], rewards)
    if route.problem.needs_goal:
        stops = np.where(listed.goals, 0.0, np.nan)
    else:  # idling for ever at no cost is as good as stopping
        stops = np.where(listed.ended, route.payoffs(), np.nan)
        stops[listed.owners[graph.end_components(rewards == 0)[1]]] = 0
    finite = graph.surely_reaching(~np.isnan(stops))[0] & wanted
    outcome, policy = _optimise(
        route, graph, _staying_within(route, finite), rewards, np.where(finite, stops, 0.0)
    )
    outcome.value[~finite] = -np.inf
    return outcome, policy


def solve_discounted(route: Explicit, first: Outcome) -> Outcome:
    """Go on by policy iteration, where value iteration crawled, or stopped when huge values had settled."""
    stops = np.where(route.listed.ended, route.payoffs(), np.nan)
    choices = np.ones(len(route.listed.actions), bool)
    problem = ShortestPath(route, Graph(route.listed), choices, route.net_rewards()[0], stops)
    lower = problem.bound(-1, first.value)[0]
    outcome = first if first.converged else to_convergence(route, lower, _POLISH)
    if not outcome.converged or is_blurred(outcome):
        upper = problem.bound(1, lower)[0]
        if not outcome.converged:  # backups are as slow to wear off the charge as they were to converge
            outcome = to_convergence(route, (lower + upper) / 2, _POLISH)
        lower = np.maximum(lower, outcome.value - outcome.error)
        upper = np.minimum(upper, outcome.value + outcome.error)
        outcome = between(replace(outcome, value=(lower + upper) / 2, converged=True), lower, upper)
    return outcome if first.converged else replace(outcome, changes=first.changes + outcome.changes)


def _staying_within(route: Explicit, states: Mask) -> Mask:
    """The choices, of these states, that cannot lead out of them."""
    count = route.listed.mixture.bind(np.ones(len(route.weights)), route.replay.fused)
    return states[route.listed.owners] & (count((~states).astype(float)) == 0)


def _collapsed(
    route: Explicit, graph: Graph, choices: Mask, rewards: Vector, stops: Vector
) -> tuple[ShortestPath, Mask]:
    """The problem in which each set of states that can be toured at no cost is one, and the choices for touring."""
    free = choices & (rewards == 0)
    if not free.any():
        return ShortestPath(route, graph, choices, rewards, stops), free
    blocks, inside = graph.end_components(free)
    return ShortestPath(route, graph, choices & ~inside, rewards, stops, blocks), inside


def _refuse_paying_cycles(route: Explicit, graph: Graph, choices: Mask, rewards: Vector) -> None:
    cyclic, stops = graph.end_components(choices)[1], np.zeros(graph.states)
    if not (rewards[cyclic] > 0).any():
        return
    problem, suspects = _collapsed(route, graph, cyclic, rewards, stops)
    try:
        problem.bound(1)  # with leave to stop anywhere, only a cycle that pays has no upper bound
        return
    except Unbounded as error:
        suspects[error.choices] = True
        if (suspects == cyclic).all():
            raise
    # The bonus may have outweighed what the suspects lose. On their own, they get one of their own size.
    _refuse_paying_cycles(route, graph, suspects, rewards)
    _upper_bound(route, graph, problem, cyclic, rewards, stops, problem.bound(-1)[0])


def _optimise(
    route: Explicit, graph: Graph, choices: Mask, rewards: Vector, stops: Vector
) -> tuple[Outcome, Indices]:
    owners = route.listed.owners
    problem, inside = _collapsed(route, graph, choices, rewards, stops)
    lower, policy = problem.bound(-1)
    try:
        upper = _upper_bound(route, graph, problem, choices, rewards, stops, lower)
    except LimitReached as error:
        if route.problem.mdp.initial is not None:
            error.best["lower"] = route.at_start(lower)
        raise
    outcome = between(Outcome(route, (lower + upper) / 2, math.inf, problem.changes), lower, upper)
    outcome.value = np.where(np.bincount(owners[choices], minlength=graph.states) == 0, stops, outcome.value)

    # In a block, one state takes the way out and the others head for it; to stop there is to tour for ever.
    if inside.any():
        leaves = (policy != STOP) & (owners[policy] == np.arange(graph.states))
        onward = graph.towards(leaves, graph.edges(inside))[1]
        touring = np.full(graph.states, STOP)
        touring[owners[inside]] = np.flatnonzero(inside)
        policy = np.where(leaves, policy, np.where(policy == STOP, touring, onward))
    return outcome, policy


def _upper_bound(
    route: Explicit,
    graph: Graph,
    problem: ShortestPath,
    choices: Mask,
    rewards: Vector,
    stops: Vector,
    lower: Vector,
) -> Vector:
    """No cycle pays, but one that costs less than the bonus seems to. Waiving its costs still bounds from above."""
    while True:
        try:
            return problem.bound(1, lower)[0]
        except Unbounded:
            margins = problem.margins(lower)[route.listed.owners]
            costs = np.where(choices & (rewards < 0), -rewards / margins, np.inf)
            if costs.min() == np.inf:
                raise TooCoarse(
                    "floating point is too coarse to bound this model's values: beside them, it cannot tell "
                    "whether a cycle pays; give a horizon, or a discount below 1"
                ) from None
        rewards = np.where(costs <= 16 * max(costs.min(), 1), 0, rewards)
        problem = _collapsed(route, graph, choices, rewards, stops)[0]
