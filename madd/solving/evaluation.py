"""The exact value of a given policy: the optimum of the model in which it leaves no choice."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets
from madd.meta.diagram import Diagram
from madd.model.cone_of_influence import relevant_variables
from madd.model.functions import NO_ACTION, StateFunction
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.model.query import Asked, Objective, Query, query_of
from madd.model.states import all_states, initial_states
from madd.policies.following import Chooser, Follower, chooser_of, posed, require_actions
from madd.policies.policy import ValueFunction
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, LimitReached
from madd.solving.counting import with_counter
from madd.solving.explicit.backups import Explicit, PerState
from madd.solving.explicit.engine import iterate
from madd.solving.explicit.matrices import MatrixEngine
from madd.solving.explicit.precision import sharpened
from madd.solving.outcome import Outcome
from madd.solving.solution import Solution, Valued
from madd.solving.solver import solve
from madd.statespace.explore import Exploration, dead_ends
from madd.statespace.generator import Pairs
from madd.statespace.sources import generator_of


@dataclass(frozen=True)
class Evaluation(Valued):
    """What a policy is worth at the start, and in the states that it reaches. The bounds are as in a Solution.

    `value` is None without an initial state. `min`, `max` and `mean` range over all states, if all were asked for.
    """

    value: float | None
    error_bound: float
    global_error_bound: float
    objective: Objective
    horizon: int | None
    discount: float
    values: ValueFunction
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    notes: tuple[str, ...] = ()  # what the reader assumed
    goal_probability: float | None = None  # if the objective is steps or cost under a horizon

    _keys = "objective horizon discount value goal_probability? error_bound min? max? mean? notes"

    def columns(self, step: int | None = None) -> dict[str, Any]:
        """Each state that the policy reaches, with its value; under a horizon, after `step` steps."""
        return self.values.columns(step)

    def __repr__(self) -> str:
        return f"Evaluation({self.objective}, {self._found}, error at most {self.error_bound:.1e})"


def evaluate(mdp: MDP, policy: Any, *, all_states: bool = False, **asked: Unpack[Asked]) -> Evaluation:
    """The value of following a policy in `mdp`, from the start or from `all_states`. What is `asked` is as for `solve`.

    The policy is a Policy or Solution; a dict from tuples of values to actions; a Diagram of actions; a
    function of the state, or of the state and the step; or the name of the one action to take everywhere.
    The result has the policy's `value`, which is within its `error_bound`, and the `values` of single states.
    """
    problem = posed(mdp, policy, query_of(asked))
    chooser, everywhere = chooser_of(problem.mdp, policy), all_states or problem.mdp.initial is None
    if chooser.stepwise:
        return _by_steps(problem, chooser, everywhere)
    if not MatrixEngine().objection(problem) and (chain := induced_chain(problem, chooser)):
        with suppress(LimitReached):
            return _summary(MatrixEngine().solve(replace(chain, all_states=all_states)))
    bound = None if chooser.diagram is None or problem.is_checked else _bound(problem.mdp, chooser.diagram())
    if bound is None:
        bellman = followed(replace(problem, all_states=all_states), chooser, everywhere)
        return _summary(iterate(bellman).solution())
    query = Query(objective=problem.objective, tolerance=problem.tolerance)
    return _summary(solve(bound, query, all_states=everywhere))


def _summary(found: Solution) -> Evaluation:
    return Evaluation(**{each.name: getattr(found, each.name) for each in fields(Evaluation)})


def induced_chain(problem: Problem, chooser: Chooser) -> Problem | None:
    """The problem whose matrices have the policy's choices alone, if it has matrices and a choice in every state."""
    mdp = problem.mdp
    if not (matrices := mdp.matrices):
        return None
    going = np.flatnonzero(np.diff(matrices.starts))
    try:
        actions = chooser.choose(all_states([x.arity for x in mdp.variables])[going], 0)
    except Exception as error:  # a user's function need serve only the states that it reaches
        if isinstance(error, LimitReached):
            raise
        return None
    if (choices := matrices.choices(going, actions)).min(initial=0) < 0:
        return None
    return replace(problem, mdp=copy(mdp).as_read(matrices=matrices.only(choices)))


def _bound(mdp: MDP, choices: Diagram) -> MDP | None:
    """The model with the choices as its preconditions, if they apply everywhere. It needs no list of states."""
    if NO_ACTION in choices.values:
        return None
    actions = []
    for number in sorted(choices.values):
        action, chosen = mdp.actions[number], choices.apply("==", number)
        if any(any((chosen & ~part).values) for part in action.precondition):
            return None
        actions.append(replace(action, precondition=() if chosen.is_constant else (chosen,)))
    return replace(mdp, actions=tuple(actions))


def followed(problem: Problem, chooser: Chooser, everywhere: bool, spill: bool = True) -> Explicit:
    """The states that a policy reaches, each with the policy's choice alone.

    A search that crawls takes in all states instead. Should the policy then fail in one that it reaches, or
    raise in any, the search is made again step by step.
    """
    mdp = problem.mdp
    clock = mdp.variables[-1:] if chooser.stepwise else ()
    variables = relevant_variables(mdp, [*map(mdp.variable, chooser.reads()), *clock])
    if everywhere or mdp.initial is None:
        first = all_states([1 if x in clock else x.arity for x in variables])
    else:
        first = initial_states(mdp.initial, variables)[0]
    generator, random = generator_of(mdp, variables), np.random.default_rng(0)
    follower = Follower(mdp, generator, chooser)

    def choose(states: Indices, step: int) -> Pairs:
        if step == problem.horizon:  # the policy has no say, but a dead end earns no final reward
            actions = generator.any_action(states, random)
        else:
            actions = follower.actions(states, step, strictly=not exploration.has_spilled)
            # Among all states, those that are doomed are worth minus infinity.
            if not (everywhere or exploration.has_spilled):
                require_actions(mdp, variables, states[actions == NO_ACTION], step)
        return np.flatnonzero(actions != NO_ACTION), actions[actions != NO_ACTION]

    spill &= problem.horizon is None and not everywhere
    exploration = Exploration(generator, first, problem.horizon, spill, choose)
    try:
        bellman = Explicit(problem, generator, exploration.run())
    except Exception as error:
        if isinstance(error, LimitReached) or not exploration.has_spilled:
            raise
        return followed(problem, chooser, everywhere, spill=False)
    if exploration.has_spilled and (ends := dead_ends(generator, bellman.explored)).any():
        with setting_up():
            from madd.solving.explicit.total_reward import reached
        # Only the solver for totals leaves out the values of states that cannot occur.
        stuck = bellman.explored.states[:, ends & (not problem.is_total or reached(bellman))]
        if (follower.can_act(generator.layout.unpack(stuck)) | mdp.must_act).any():
            return followed(problem, chooser, everywhere, spill=False)
    return bellman


def _backwards(bellman: Explicit) -> Outcome:
    """The values where each layer of states leads only to the next, in one pass from the last layer on."""
    explored, circuit = bellman.explored, bellman.explored.circuit
    value, error = bellman.start(), 0.0
    cells, bounds = np.zeros(circuit.cells, value.dtype), np.append(0, explored.layers)
    layer_of = np.zeros(circuit.cells, np.int32)
    layer_of[: len(explored)] = np.repeat(np.arange(len(explored.layers)), np.diff(bounds))
    stages = []
    for stage, first in zip(circuit.stages, circuit.inputs + offsets(list(map(len, circuit.stages)))):
        own = layer_of[first : first + len(stage)] = layer_of[stage.sources[stage.starts[:-1]]]
        stages.append((stage, first, own.searchsorted(np.arange(len(bounds)))))
    for layer in reversed(range(len(explored.layers))):
        limits.check("backing up values")
        here = slice(bounds[layer], bounds[layer + 1])
        choices = slice(explored.starts[here.start], explored.starts[here.stop])
        going = bellman.going[choices]
        value[going] = bellman.q(cells, choices) + bellman.state_rewards[going]
        cells[here] = bellman.discount * value[here]
        # Twice, as these values are rounded once when they are made, and again when they are averaged.
        error = max(error, bellman.problem.discount * error + 2 * bellman.rounding(value[here]))
        for stage, first, runs in stages:
            starts = stage.starts[runs[layer] : runs[layer + 1] + 1]
            terms = slice(starts[0], starts[-1])
            products = bellman.weights[stage.weights[terms]] * cells[stage.sources[terms]]
            sums = slice(first + runs[layer], first + runs[layer + 1])
            cells[sums] = np.add.reduceat(products, starts[:-1] - starts[0])
    return Outcome(bellman, value, error, [0.0])


def _chance_of(bellman: Explicit, ends: Vector) -> Vector:
    """Each state's chance to come to one of these ends, where each layer leads only to the next."""
    mdp = replace(bellman.problem.mdp.asking(Query(discount=1)), goal_reward=1)
    problem, backup = replace(bellman.problem, mdp=mdp, discount=1.0), replace(bellman.explored, goals=ends)
    unpaid = copy(bellman.generator)
    unpaid.rewards = [0] * len(unpaid.rewards)
    return _backwards(Explicit(problem, unpaid, backup)).value


def _by_steps(problem: Problem, chooser: Chooser, everywhere: bool) -> Evaluation:
    """With a clock among the variables, a policy that depends on the step depends on the state alone."""
    mdp, horizon = problem.mdp, problem.horizon
    if horizon is None:
        raise InputError("a policy that depends on the step needs a horizon; without one, simulate it")
    clocked = with_counter(mdp, horizon)
    unclocked = replace(chooser, choose=lambda states, step: chooser.choose(states[:, :-1], step))
    bellman = followed(replace(problem, mdp=clocked), unclocked, everywhere)
    found = sharpened(_backwards(bellman), _backwards)
    value, explored, chance = found.value, bellman.explored, None
    if mdp.may_get_stuck and everywhere:
        stuck = dead_ends(bellman.generator, explored)
        stuck[np.append(0, explored.layers)[min(horizon, len(explored.layers))] :] = False  # at the horizon
        value = np.where(_chance_of(bellman, stuck) > 0, -np.inf, value)
    if problem.puts_goal_first and mdp.initial is not None:
        chance = min(bellman.at_start(_chance_of(bellman, explored.goals)), 1.0)
    value = problem.sign * value + 0.0
    table, first = PerState(bellman, value), value[: explored.layers[0]]
    return Evaluation(
        None if mdp.initial is None else bellman.at_start(value),
        found.error if everywhere else found.error_at_start,
        found.error,
        problem.objective,
        horizon,
        problem.discount,
        ValueFunction(mdp.variables, horizon, partial(_AtStep, table, clocked.variables[-1])),
        min=float(first.min()) if everywhere else None,
        max=float(first.max()) if everywhere else None,
        mean=float(first.mean()) if everywhere else None,
        notes=mdp.notes,
        goal_probability=chance,
    )


@dataclass(frozen=True)
class _AtStep:
    function: StateFunction
    clock: Variable
    step: int

    columns = None

    def at(self, states: Indices) -> Vector:
        return self.function.at(np.column_stack((states, np.full(len(states), self.step))))

    def diagram(self) -> Diagram:
        return self.function.diagram().restrict({self.clock: self.step})
