"""Any kind of policy, as one function from rows of a model's states to the numbers of its actions."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.model.controls import Controls, are_actions, no_actions
from madd.model.dbn import is_add
from madd.model.dead_ends import dead_end, describe
from madd.model.deferred import replace
from madd.model.functions import NO_ACTION, DiagramFunction
from madd.model.mdp import MDP, require_model
from madd.model.problem import Problem
from madd.model.query import COSTS, Query
from madd.model.states import State, row_of, state_of
from madd.policies.policy import Policy, action_code, answers_of
from madd.runtime.errors import InputError
from madd.statespace.generator import Simulator


@dataclass(frozen=True)
class Chooser:
    """`choose(states, step)` gives an action's number for each row, or NO_ACTION where it has none."""

    choose: Callable[[Indices, int], Indices]
    reads: Callable[[], Iterable[Variable]]  # the variables that it depends on, at most
    stepwise: bool = False
    is_code: bool = False  # a user's function, which may toss coins, or fail where no action applies
    diagram: Callable[[], Diagram] | None = None  # of actions' numbers, over the model's own variables


@dataclass(frozen=True)
class Follower:
    """Follows a policy in states over the simulator's variables."""

    mdp: MDP
    simulator: Simulator
    chooser: Chooser

    def can_act(self, states: Indices) -> Vector:
        return are_actions(self.simulator.any_action(states, np.random.default_rng(0)))

    def actions(self, states: Indices, step: int, strictly: bool = True) -> Indices:
        """The policy's actions, which must apply; but NO_ACTION at a dead end, whatever the policy says."""
        mdp, variables, controls = self.mdp, self.simulator.variables, self.simulator.controls
        actions = no_actions(len(states), controls)
        asked = np.flatnonzero(self.can_act(states)) if self.chooser.is_code else np.arange(len(states))
        if len(asked):
            rows = np.zeros((len(asked), len(mdp.variables)), states.dtype)
            rows[:, [x.number for x in variables]] = states[asked]
            actions[asked] = self.chooser.choose(rows, step)
        applies = are_actions(actions)
        applies[applies] = self.simulator.applies(states[applies], actions[applies])
        wrong = np.flatnonzero(~applies & strictly)
        for row in wrong[self.can_act(states[wrong])][:1] if len(wrong) else ():
            name = action_name(mdp, controls, actions[row])
            fault = "gives no action" if name is None else f"picks '{name}', which does not apply,"
            state = describe(mdp, state_of(variables, states[row]))
            raise InputError(f"the policy {fault} in a state that it reaches at step {step}: {state}")
        actions[~applies] = NO_ACTION
        return actions


def action_name(mdp: MDP, controls: Controls | None, action: Any) -> str | None:
    """The name of an action that is given by its number, or as a row of values for the `controls`."""
    return controls.name(action) if controls else None if action == NO_ACTION else mdp.action_names[action]


def require_actions(mdp: MDP, variables: Sequence[Variable], stuck: Indices, step: int) -> None:
    """Refuse these states, in which an episode goes on but no action applies, if the model forbids such."""
    if mdp.must_act and len(stuck):
        opening = f"at step {step} the policy reaches a state in which no action is legal"
        raise dead_end(mdp, state_of(variables, stuck[0]), opening)


def posed(mdp: MDP, policy: Any, query: Query) -> Problem:
    """The problem to follow a policy in. What is not given is the solution's, the policy's or the model's."""
    solved = getattr(policy, "problem", None)  # of a solution
    own = policy.horizon if solved or isinstance(policy, Policy) else None
    default = Query(horizon=own, start=solved and solved.query.start)
    if solved and query.property is None and query.over(solved.query).objective in (None, solved.objective):
        default = Query(
            property=None if query.is_question else solved.query.property,
            objective=solved.objective,
            goal=solved.query.goal,
            reward=solved.query.reward,
            start=solved.query.start,
            horizon=np.inf if own is None else own,
            discount=solved.mdp.discount,
        )
    query = replace(default, **query.given)
    # A given policy leaves nothing to choose, so no direction applies.
    is_cost = require_model(mdp).asking(query).objective in COSTS
    problem = Problem.of(mdp, replace(query, direction="least" if is_cost else "greatest"))
    if own is not None and (problem.horizon is None or problem.horizon > own):
        raise InputError(f"the policy covers {own} steps, so the horizon cannot be longer")
    return problem


def chooser_of(mdp: MDP, policy: Any, controls: Controls | None = None) -> Chooser:
    """With `controls`, it chooses rows of their values in place of numbers."""
    number = action_code(mdp, controls)
    policy = policy.policy if hasattr(policy, "problem") else policy
    if isinstance(policy, str | Integral):
        policy = Diagram.constant(policy)
    if is_add(policy):
        policy = mdp.diagram_of(policy)
    if isinstance(policy, Diagram):
        named = policy.map(lambda action: action_name(mdp, controls, number(action)))
        names = {name: i for i, name in enumerate(named.values.tolist())}
        function = DiagramFunction(named.variables, named.map(names.get))
        policy = Policy(named.variables, list(names), None, lambda _: function)
    if isinstance(policy, Policy):
        return _of_policy(mdp, policy, number, controls)
    if isinstance(policy, list | tuple | np.ndarray) and [x.arity for x in mdp.variables] in (
        [len(policy)],
        [len(policy) + 1],  # a Gymnasium model has one state more than its environment
    ):
        policy = dict(zip(mdp.variables[0].values, policy))
    if isinstance(policy, Mapping):
        table = {tuple(row_of(mdp.variables, key).tolist()): number(action) for key, action in policy.items()}
        none = number(None)
        return Chooser(
            lambda states, _: np.array([table.get(tuple(row), none) for row in states.tolist()], int),
            lambda: mdp.variables,
        )
    if not callable(policy):
        raise InputError(
            "expected a policy: a Policy, a dict, a Diagram, a function of the state or an action's name; "
            f"found {policy!r:.40}"
        )
    return _of_function(mdp, policy, controls)


def _of_function(mdp: MDP, function: Callable[..., Any], controls: Controls | None) -> Chooser:
    parameters = inspect.signature(function).parameters
    required = [p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    by_position, by_name = len(required) == 2, "step" in parameters
    if len(required) > 2 or not parameters:
        raise InputError("expected a function of the state, or of the state and the step")

    def ask(state: State, step: int) -> Any:
        return (
            function(state, step)
            if by_position
            else function(state, step=step)
            if by_name
            else function(state)
        )

    return Chooser(
        partial(answers_of, ask, mdp, controls), lambda: mdp.variables, by_position or by_name, is_code=True
    )


def _of_policy(mdp: MDP, policy: Policy, number: Callable[[Any], Any], controls: Controls | None) -> Chooser:
    """Variables, values and actions are matched by name, so the policy may come from another model."""
    own = [mdp.variable(x.name) for x in policy.variables]
    columns = [x.number for x in own]
    recoded = {
        i: np.array([theirs.position(value) for value in ours.values])
        for i, (ours, theirs) in enumerate(zip(own, policy.variables))
        if ours.values != theirs.values
    }

    @cache
    def action(theirs: float) -> Any:
        return number(None if theirs == NO_ACTION else policy.actions[int(theirs)])

    def choose(states: Indices, step: int) -> Indices:
        rows = states[:, columns].astype(int) if recoded else states[:, columns]
        for column, positions in recoded.items():
            rows[:, column] = positions[rows[:, column]]
        found = policy.at_step(step if policy.horizon else 0).at(rows)
        if policy.controls:
            is_same = policy.controls == controls
            return found if is_same else np.array([number(policy.controls.name(row)) for row in found], int)
        distinct, inverse = np.unique(np.nan_to_num(found, nan=NO_ACTION), return_inverse=True)
        return np.array([action(each) for each in distinct.tolist()], int)[inverse]

    def reads() -> Iterable[Variable]:
        for step in range(1 if policy.horizon is None else policy.horizon):
            function = policy.at_step(step)
            if function.columns is not None:
                yield from function.columns
                return
            yield from function.diagram().variables

    def diagram() -> Diagram:
        held = policy.at_step().diagram().rename(dict(zip(policy.variables, own)))
        return held.map(lambda theirs: NO_ACTION if theirs is None else action(theirs))

    stepwise = policy.horizon is not None
    has_diagram = not stepwise and not recoded and isinstance(policy.at_step(), DiagramFunction)
    return Chooser(choose, reads, stepwise, diagram=diagram if has_diagram else None)
