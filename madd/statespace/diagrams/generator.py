"""Choices, rewards and sampled successors, read off a model's diagrams."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.numbers import Number
from madd.model.functions import NO_ACTION
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.statespace.diagrams.dynamics import Lists
from madd.statespace.diagrams.expander import DiagramExpander
from madd.statespace.diagrams.lowering import Lowering
from madd.statespace.generator import Expander, NextStateGenerator, Pairs, drawn
from madd.statespace.numbering import Numbering

_GUESSES = 8  # at an applicable action, before all actions are tried
_PAIRS = 1 << 22  # of a state and an action, in one piece of work


class DiagramGenerator(NextStateGenerator):
    is_total = True

    def __init__(self, mdp: MDP, variables: Sequence[Variable]) -> None:
        lowering = Lowering(mdp, variables)
        model = self._model = lowering.dynamics
        self.variables, self.weights, self.rewards = tuple(variables), lowering.weights, lowering.rewards
        self.layout, self.actions, self.default = model.layout, model.actions, model.default
        *own, common, final = model.reward_terms.sizes.tolist()
        self.reward_terms, self._to_apply = (max(own, default=0), common, final), lowering.to_apply

    @property
    def digest(self) -> bytes:
        return self._model.digest

    @property
    def distributions(self) -> tuple[Sequence[Number], Sequence[int]]:
        return self.weights, self._model.outcomes.sizes.tolist()

    def expander(self, states: Numbering, first: Indices) -> Expander:
        return DiagramExpander(self._model, states, first)

    def is_goal(self, states: Indices) -> Vector:
        return self._model.is_goal(states)

    def goes_on(self, states: Indices) -> Vector:
        return ~self._model.is_goal(states) & ~self._model.is_terminal(states)

    def choices(self, states: Indices) -> Pairs:
        return self._model.applicable(states, self._to_apply)

    def applies(self, states: Indices, actions: Indices) -> Vector:
        rows, labels = self._labels(states, self._model.preconditions, actions)
        return np.bincount(rows[labels == 0], minlength=len(states)) == 0

    def any_action(self, states: Indices, random: "np.random.Generator") -> Indices:
        actions, open_ = np.full(len(states), NO_ACTION), np.arange(len(states) if self.actions else 0)
        for _ in range(_GUESSES):
            if not len(open_):
                return actions
            guesses = random.integers(self.actions, size=len(open_))
            right = self.applies(states[open_], guesses)
            actions[open_[right]], open_ = guesses[right], open_[~right]
        for rows in np.array_split(open_, 1 + len(open_) * self.actions // _PAIRS):
            limits.check("finding the applicable actions")
            actions[rows] = super().any_action(states[rows], random)
        return actions

    def reward(self, states: Indices, actions: Indices) -> Vector:
        return self._sum(states, actions) + self._sum(states, np.full(len(states), self.actions))

    def final_reward(self, states: Indices) -> Vector:
        return self._sum(states, np.full(len(states), self.actions + 1))

    def _labels(self, states: Indices, lists: Lists, chosen: Indices) -> tuple[Indices, Indices]:
        """For each diagram in each state's chosen list: the state, and the label that it reaches."""
        rows, items = lists.spread(chosen)
        return rows, self._model.forest.labels(states, rows, lists.items[items])

    def _sum(self, states: Indices, chosen: Indices) -> Vector:
        rows, labels = self._labels(states, self._model.reward_terms, chosen)
        return np.bincount(rows, self._rewards[labels], len(states))

    @cached_property
    def _rewards(self) -> Vector:
        return np.array(self.rewards, float)

    def sample(
        self, states: Indices, actions: Indices, random: "np.random.Generator", evenly: bool = False
    ) -> tuple[Indices, Vector]:
        model, width, bits = self._model, states.shape[1], np.zeros(len(states))
        outcomes, known = model.outcomes, states

        def draw(owners: Indices, rows: Indices) -> Indices:
            """A value index from each of these rows of the outcomes, for these states."""
            bits[:] += np.bincount(owners, np.log2(outcomes.sizes)[rows], len(states))
            if evenly:
                return outcomes.items[outcomes.starts[rows] + random.integers(outcomes.sizes[rows])]
            return outcomes.items[
                drawn(self._cumulative, outcomes.starts[rows], outcomes.starts[rows + 1], random)
            ]

        if model.most_auxiliaries:
            known = np.hstack((states, np.zeros((len(states), model.most_auxiliaries), int)))
        for number in range(model.most_auxiliaries):
            owners, rows = model.auxiliary(number, known, actions)
            known[owners, width + number] = draw(owners, rows)
        codes = states.astype(np.int64)
        codes[:, model.subjects[model.base]] = model.forest.grid(known, model.base).T
        owners, items = model.changes.spread(actions)
        cpts, flags = model.changes.items[items], model.layout.flags.astype(np.int64)
        codes[owners, model.subjects[cpts]] = model.forest.labels(known, owners, cpts)
        owners, columns = np.nonzero(codes & flags)
        codes[owners, columns] = draw(
            owners, model.first_rows[columns] + (codes[owners, columns] ^ flags[columns])
        )
        return codes.astype(states.dtype), bits

    @cached_property
    def _cumulative(self) -> Vector:
        return np.append(0, np.array(self.weights, float).cumsum())
