"""The engine for models that have their transition matrices, so that it needs no diagram and no exploring."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Circuit, Stage, Vector, offsets, spans
from madd.model.functions import NO_ACTION
from madd.model.matrices import Matrices
from madd.model.problem import Problem
from madd.model.states import all_states, initial_states
from madd.runtime.errors import LimitReached
from madd.solving.engine import Cost
from madd.solving.explicit.backups import TOO_COARSE, Explicit
from madd.solving.explicit.engine import iterate
from madd.solving.explicit.policy_iteration import PolicyIteration
from madd.solving.outcome import Outcome
from madd.solving.solution import Solution
from madd.solving.ties import ROUNDING
from madd.solving.value_iteration import to_convergence
from madd.statespace.backup import Backup, Terms
from madd.statespace.layout import Layout

_PATIENCE = 60  # policies, before the topological solver takes over


class MatrixEngine:
    name, is_exact = "matrix", True

    def objection(self, problem: Problem) -> str | None:
        if not problem.mdp.is_tabulated:
            return "needs a model that was built with its matrices"
        if problem.mdp.must_act or problem.puts_goal_first:
            return "does not put anything before the reward"
        if problem.is_total and problem.objective in ("reward", "goal-cost"):
            return (
                "cannot tell from floats which cycles earn nothing; it needs a horizon, or a discount below 1"
            )
        return None

    def cost(self, problem: Problem) -> Cost:
        return Cost()

    def solve(self, problem: Problem) -> Solution:
        matrices = problem.mdp.matrices
        assert matrices
        outcome = iterate(Tabulated(problem, matrices))
        steps = 1 if problem.is_total else problem.weight_of(problem.horizon) + 1
        slip = matrices.reward_error * steps
        outcome = replace(outcome, error=outcome.error + slip, start_error=outcome.start_error + slip)
        if outcome.loss > problem.tolerance:
            raise LimitReached(TOO_COARSE)
        return outcome.solution(explored=len(matrices.goals))


@dataclass(frozen=True)
class _Source:
    """As much of a generator as the explicit operator reads."""

    variables: tuple[Variable, ...]
    actions: int
    weights: Vector
    rewards: Vector
    default = np.empty(0, np.int64)
    reward_terms = (1, 0, 1)

    @cached_property
    def layout(self) -> Layout:
        count = len(self.variables)
        return Layout.of([x.arity for x in self.variables], [0] * count, range(count))


class Tabulated(Explicit):
    """The explicit operator, whose explored state space is the matrices. A discounted solve never builds that."""

    def __init__(self, problem: Problem, matrices: Matrices) -> None:
        self.problem, self.matrices, self.floats = problem, matrices, partial(np.asarray, dtype=float)
        self.weights, self._kind_rewards = matrices.probabilities, matrices.rewards
        self.discount, self.roundoff = problem.discount, matrices.roundoff
        self.state_rewards, self._scratch = np.zeros(len(matrices.goals)), threading.local()
        self.noise = (6 + int(np.diff(matrices.indptr).max(initial=0))) * ROUNDING + matrices.roundoff
        ranges = (matrices.rewards, matrices.final_rewards)
        self.reward_bounds = max(x.max(initial=0) for x in ranges), -min(x.min(initial=0) for x in ranges)
        self._arities = [x.arity for x in problem.mdp.variables]
        self._work = 30 + (len(self.weights) + len(matrices.rows)) / 512

    def __reduce__(self) -> tuple[Any, ...]:
        return Tabulated, (self.problem, self.matrices)

    @cached_property
    def rewards(self) -> Vector:  # type: ignore[override]
        return np.concatenate((self.matrices.rewards, self.matrices.final_rewards))

    @cached_property
    def generator(self) -> Any:  # type: ignore[override]
        mdp = self.problem.mdp
        return _Source(mdp.variables, len(mdp.action_names), self.weights, self.rewards)

    @cached_property
    def explored(self) -> Backup:  # type: ignore[override]
        own, states = self.matrices, self.generator.layout.pack(all_states(self._arities))
        count, choices = len(own.goals), np.arange(len(own.rows), dtype=np.int32)
        stage = Stage(own.indptr, own.successors, np.arange(len(own.successors), dtype=np.int32))
        return Backup(
            states=states,
            layers=np.array([count]),
            cut=False,
            goals=own.goals,
            ended=np.diff(own.starts) == 0,
            starts=own.starts,
            actions=own.actions,
            circuit=Circuit(count, (stage,) * bool(len(stage)), own.rows + np.int32(count)),
            state_rewards=np.empty((0, count), np.int32),
            final_rewards=len(choices) + np.arange(count)[None, :],
            kinds=choices,
            kind_rewards=Terms(len(choices), choices, choices),
        )

    def numbers(self, states: Indices) -> Indices:
        return np.ravel_multi_index(tuple(states.T), self._arities).reshape(len(states))

    @cached_property
    def initial(self) -> tuple[Indices, Any]:
        assert self.problem.mdp.initial is not None
        states, chances = initial_states(self.problem.mdp.initial, self.problem.mdp.variables)
        return self.numbers(states), chances

    def converged(self) -> Outcome:
        first = self.matrices.goals * float(self.problem.mdp.goal_reward)
        return to_convergence(self, first, _PATIENCE, PolicyIteration(self.problem, self.matrices))

    def first_action(self, value: Vector) -> tuple[Any, Any]:
        own, state = self.matrices, self.initial[0][0]
        if not len(rows := own.rows[(choices := slice(*own.starts[state : state + 2]))]):
            return NO_ACTION, np.inf
        sizes = own.indptr[rows + 1] - own.indptr[rows]
        entries = spans(own.indptr[rows], sizes)
        terms = own.probabilities[entries] * value[own.successors[entries]]
        expected = np.add.reduceat(terms, offsets(sizes)[:-1])
        return self._first_of(own.actions[choices], own.rewards[choices] + self.discount * expected)
