"""A model's states and choices as arrays of floats, for engines that need neither diagrams nor rationals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.model.functions import DiagramFunction
from madd.model.states import all_states

INDEX = np.int32
EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Matrices:
    """All states, numbered as `np.ravel_multi_index` numbers the value indices of the model's variables.

    State s has the choices `starts[s] : starts[s + 1]`, by rising action, and none if an episode ends there.
    A choice has an action's number, a reward, and one of the rows of a sparse matrix of transitions: row r
    has the entries `indptr[r] : indptr[r + 1]`, which are positive. Choices that lead to the same distribution
    may share a row. Open parameters have their present values.
    """

    starts: Indices
    actions: Indices
    rewards: Vector  # the state's and the action's together
    rows: Indices
    indptr: Indices
    successors: Indices
    probabilities: Vector
    goals: Vector
    final_rewards: Vector
    roundoff: float  # bounds the relative error of each probability above 1e-300, against the exact model
    reward_error: float  # bounds the absolute error of each reward

    @cached_property
    def _pairs(self) -> Indices:
        owners = np.repeat(np.arange(len(self.goals), dtype=np.int64), np.diff(self.starts))
        return np.append(owners << 32 | self.actions, np.iinfo(np.int64).max)

    def choices(self, states: Indices, actions: Indices) -> Indices:
        """The choice of each action in its state, or -1 where it does not apply."""
        wanted = states.astype(np.int64) << 32 | actions.astype(np.int64)
        found = self._pairs.searchsorted(wanted)
        return np.where(self._pairs[found] == wanted, found, -1)

    def only(self, choices: Indices) -> "Matrices":
        """The same with just these choices, which come in order."""
        own = {name: getattr(self, name)[choices] for name in ("actions", "rewards", "rows")}
        return replace(self, starts=choices.searchsorted(self.starts).astype(INDEX), **own)

    def ending(self, states: Vector) -> "Matrices":
        """The same without the choices of the states in this mask."""
        return self.only(np.flatnonzero(np.repeat(~states, np.diff(self.starts)))) if states.any() else self

    def earning(self, step: int | None) -> "Matrices":
        """The same without final rewards, and with this reward for every step unless it is None."""
        rewards = self.rewards if step is None else np.full(len(self.rewards), float(step))
        error = self.reward_error if step is None else 0.0
        return replace(self, rewards=rewards, final_rewards=np.zeros(len(self.goals)), reward_error=error)

    def towards(self, variables: Sequence[Variable], goal: Iterable[Diagram]) -> "Matrices":
        """The same with this goal. An episode still ends where it did."""
        states, goals = all_states([x.arity for x in variables]), np.ones(len(self.goals), bool)
        for conjunct in goal:
            goals &= DiagramFunction(variables, conjunct).at(states) != 0
        return replace(self, goals=goals, final_rewards=self.final_rewards * ~goals).ending(goals)

    def paying(self, variables: Sequence[Variable], sums: Sequence[Sequence[Diagram]]) -> "Matrices":
        """The same without final rewards, and with this sum as the reward of each action."""
        states = all_states([x.arity for x in variables]).repeat(np.diff(self.starts), axis=0)
        rewards, sizes = np.zeros((2, len(states)))
        groups = np.split(self.actions.argsort(kind="stable"), np.bincount(self.actions).cumsum())
        for choices, summands in zip(groups, sums):
            for terms in (DiagramFunction(variables, each).at(states[choices]) for each in summands):
                rewards[choices] += terms
                sizes[choices] += abs(terms)
        error = EPSILON * max(map(len, sums)) * float(sizes.max(initial=0))
        return replace(self.earning(None), rewards=rewards, reward_error=error)

    def negated(self) -> "Matrices":
        return replace(self, rewards=0 - self.rewards, final_rewards=0 - self.final_rewards)


def row_sums(entries: Vector, firsts: Indices) -> Vector:
    """The sums of the runs that begin at `firsts`, in long doubles, so that each is rounded about once."""
    return np.add.reduceat(entries, firsts, dtype=np.longdouble).astype(float) if len(entries) else entries


def summing_error(terms: int) -> float:
    """The relative error of such a sum of this many positive terms."""
    return EPSILON / 2 + terms * float(np.finfo(np.longdouble).eps)
