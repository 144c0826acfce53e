"""The probability or the cost of reaching a goal, within a relative error.

Each component's lower bounds rise from 0. Then upper bounds just above are guessed, and verified (Hartmanns and
Kaminski). That takes a few passes and little memory, but it may fail: on a component that mixes slowly, has a
free cycle or an infinite greatest cost, or has values too small for doubles. The topological solver never does.
"""

import numpy as np

from madd.base.structure import Indices
from madd.model.functions import NO_ACTION
from madd.runtime import limits, progress
from madd.runtime.work import spend
from madd.solving.explicit.backups import Explicit, backup_size
from madd.solving.optimistic import loops
from madd.solving.optimistic.loops import ERROR, FINISHED, PHASE, PLACE, Reachability, Work
from madd.solving.optimistic.sweeps import SubMDP
from madd.solving.ties import ROUNDING
from madd.solving.topological.bounds import Bounds
from madd.solving.topological.components import PER_EDGE
from madd.solving.topological.graph import Components
from madd.solving.topological.iteration import DOING
from madd.solving.topological.sparse import Rows, sums_of

LEAST_EDGES = 1 << 15  # on fewer, the topological solver takes no time either, and finds more digits

_PATIENCE = 1000  # passes over the whole model, which is about what the topological solver takes
_SMALLEST = 1e-25  # of a chance or a cost


def optimistically(bellman: Explicit) -> Bounds | None:
    """The states' values, with each one's action; or None if the method does not apply, or fails."""
    problem, explored = bellman.problem, bellman.explored
    size, is_chance = backup_size(explored), problem.objective == "goal-probability"
    costs, noise = problem.sign * bellman.rewards, 2 * bellman.noise + 4 * bellman.roundoff
    exact = bellman.generator.rewards
    # No path passes a state twice, so rounding adds up over all states and sums. `noise` is for the widest sum.
    widest = max((stage.widest for stage in explored.circuit.stages), default=0)
    rounding = len(explored) * noise + 4 * ROUNDING * (explored.circuit.terms - len(explored) * widest)
    if not (
        problem.is_checked
        and problem.is_total
        and (is_chance or (problem.objective == "goal-cost" and not problem.mdp.goal_reward))
        and (0 if bellman.components else LEAST_EDGES) < size < 2**31
        and len(explored.circuit.stages) <= 1
        and bellman.weights.dtype == float
        and bellman.weights.min(initial=1) >= _SMALLEST
        and all(_SMALLEST <= x <= 1 / _SMALLEST for x, own in zip(costs, exact) if own != 0)
        and rounding < problem.tolerance / 8
    ):
        return None

    graph = Rows.of(explored.starts, explored.circuit)
    order, is_last = bellman.components or Components.of(graph, np.ones(len(explored.actions), bool))
    bounds = np.flatnonzero(np.diff(is_last, prepend=True)).reshape(-1, 2) + np.array([0, 1])
    bounds = np.append(bounds, [[len(order)] * 2], axis=0)
    sizes = np.diff(bounds)
    task = Reachability(
        weights=_narrow(sums_of(explored.circuit).weights),
        chances=bellman.weights,
        kinds=_narrow(explored.kinds),
        costs=problem.sign * explored.kind_rewards.total(bellman.rewards),
        state_costs=problem.sign * bellman.state_rewards[: len(explored) * len(explored.state_rewards)],
        goals=explored.goals,
        searches=is_chance == (problem.sign > 0) and not bellman.components,
        share=problem.tolerance / 3 / max(int(sizes.sum()), 1),
    )
    limits.reserve(12 * len(order) + 30 * size * int(sizes.max()) / len(order), DOING)
    values, policy = np.empty(len(order)), np.empty(len(order), np.int32)
    work = Work(order, bounds, values, policy, np.zeros(loops.CELLS, np.int64), np.zeros(loops.GAUGES))
    part = SubMDP.of(is_chance, problem.sign > 0, noise, int(sizes.max()), size)
    patience = _PATIENCE * size
    while work.cursor[PHASE] < FINISHED and patience > 0:
        progress.report(DOING, int(work.cursor[PLACE]), len(order))
        done = loops.advance(10 * size, graph, task, work, part, 8 * loops.advance.piece())
        spend(PER_EDGE * done, DOING)
        patience -= done
    error = 1.001 * (work.gauges[ERROR] + rounding)
    if work.cursor[PHASE] != FINISHED or error > min(problem.tolerance / 2, 1e-3):
        return None
    errors = error * values
    errors[values == (1 if is_chance else np.inf)] = 0
    values *= problem.sign
    actions = explored.actions.astype(np.min_scalar_type(-bellman.generator.actions - 1)).take(policy)
    actions[policy < 0] = NO_ACTION
    return Bounds(values, errors, actions, [])


def _narrow(given: Indices) -> Indices:
    """In one of two types, since loops are compiled for each."""
    return np.ascontiguousarray(given, np.uint16 if given.itemsize <= 2 or not given.size else np.uint32)
