"""Episodes of a model that came with its matrices."""

from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.model.functions import NO_ACTION
from madd.model.matrices import Matrices
from madd.statespace.generator import Simulator, drawn


class MatrixSimulator(Simulator):
    def __init__(self, variables: tuple[Variable, ...], matrices: Matrices) -> None:
        self.variables, self._matrices, self._arities = variables, matrices, [x.arity for x in variables]

    def _numbers(self, states: Indices) -> Indices:
        return np.ravel_multi_index(tuple(states.T), self._arities)

    def _choices(self, states: Indices, actions: Indices) -> Indices:
        return self._matrices.choices(self._numbers(states), actions)

    def is_goal(self, states: Indices) -> Vector:
        return self._matrices.goals[self._numbers(states)]

    def goes_on(self, states: Indices) -> Vector:
        numbers, starts = self._numbers(states), self._matrices.starts
        return starts[numbers + 1] > starts[numbers]

    def applies(self, states: Indices, actions: Indices) -> Vector:
        return self._choices(states, actions) >= 0

    def any_action(self, states: Indices, random: "np.random.Generator") -> Indices:
        actions, going = np.full(len(states), NO_ACTION), self.goes_on(states)
        numbers, starts = self._numbers(states[going]), self._matrices.starts
        actions[going] = self._matrices.actions[random.integers(starts[numbers], starts[numbers + 1])]
        return actions

    def reward(self, states: Indices, actions: Indices) -> Vector:
        return self._matrices.rewards[self._choices(states, actions)]

    def final_reward(self, states: Indices) -> Vector:
        return self._matrices.final_rewards[self._numbers(states)]

    @cached_property
    def _cumulative(self) -> Vector:
        return np.concatenate(([0], self._matrices.probabilities.cumsum()))

    def sample(
        self, states: Indices, actions: Indices, random: "np.random.Generator"
    ) -> tuple[Indices, Vector]:
        matrices = self._matrices
        rows = matrices.rows[self._choices(states, actions)]
        first, end = matrices.indptr[rows], matrices.indptr[rows + 1]
        entries = drawn(self._cumulative, first, end, random)
        successors = np.column_stack(np.unravel_index(matrices.successors[entries], self._arities))
        return successors.astype(states.dtype), np.log2(end - first)
