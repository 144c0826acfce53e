"""A model's transitions as integer arrays: no names and no numbers, so one exploration serves them all."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets, spans
from madd.meta.knowledge_base import cache
from madd.meta.rows import Forest
from madd.runtime.work import spend
from madd.statespace.generator import Pairs
from madd.statespace.layout import Layout

_FEW = 8  # conjuncts of a goal, which rule out most states


@dataclass(frozen=True, eq=False)
class Lists:
    """Lists of integers, end to end."""

    starts: Indices
    items: Indices

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> "Lists":
        lists = list(lists)
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        return cls(offsets(sizes), np.fromiter(chain.from_iterable(lists), np.int64))

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def at(self, index: int) -> Indices:
        return self.items[self.starts[index] : self.starts[index + 1]]

    def spread(self, chosen: Indices) -> tuple[Indices, Indices]:
        """For every item of the chosen lists: its list's index within `chosen`, and its own within `items`."""
        sizes = self.sizes.take(chosen)
        return np.repeat(np.arange(len(chosen)), sizes), spans(self.starts.take(chosen), sizes)


@dataclass(frozen=True, eq=False)
class Triggers:
    """The literals that each action needs, so that not every action is tried in every state."""

    needs: Lists
    literals: Indices  # a row of variables over a row of value indices
    idle: Indices  # the actions that need the impossible

    @cached_property
    def _actions(self) -> tuple[Indices, Indices]:
        """Those that need something, and those that need nothing."""
        sizes = self.needs.sizes
        return np.flatnonzero(sizes), np.setdiff1d(np.flatnonzero(sizes == 0), self.idle, assume_unique=True)

    def candidates(self, matrix: Indices) -> Pairs:
        """Each action with the states that have the rarest of its literals, in no order."""
        guarded, free = self._actions
        states, actions = np.repeat(np.arange(len(matrix)), len(free)), np.tile(free, len(matrix))
        if not len(guarded) or not len(matrix):
            return states, actions
        (columns, indices), needs = self.literals, self.needs
        holds = matrix.T[columns] == indices.astype(matrix.dtype)[:, None]
        counts = np.count_nonzero(holds, axis=1)
        ranked = counts[needs.items] * len(counts) + needs.items
        rarest = np.minimum.reduceat(ranked, needs.starts[guarded]) % len(counts)
        used, which = np.unique(rarest, return_inverse=True)
        owners = Lists(offsets(counts[used]), np.nonzero(holds[used])[1])
        tried, items = owners.spread(which)
        return np.concatenate((states, owners.items[items])), np.concatenate((actions, guarded[tried]))


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Diagrams are numbers in `forest`, whose columns are the variables and then the auxiliary ones.

    A CPT's label is a code for its variable's field, or for an auxiliary variable a row of `outcomes`. A
    condition's is 0 or 1, and a reward's is an index into the model's reward values. Actions are told as
    changes to a base CPT for each variable, because most of them share most CPTs.
    """

    layout: Layout
    forest: Forest
    subjects: Indices  # of each diagram that is a CPT: its variable
    base: Indices  # the base CPTs of the variables that do not just keep their value
    changes: Lists  # of each action: its CPTs that are not the base's
    auxiliaries: Lists  # of each action: the CPTs of its auxiliary variables
    preconditions: Lists
    triggers: Triggers  # without which an action is inapplicable, or no different from `default`
    default: Indices  # none, or one that always applies and has the base CPTs
    endings: Lists  # the goal's conjuncts, and the terminal condition
    has_goal: Indices
    outcomes: Lists  # each row's possible value indices; weights are numbered as its items are
    first_rows: Indices  # of each variable: the row of its distribution number 0
    reward_terms: Lists  # of each action: those that not all actions have; then the common; then the final

    @property
    def actions(self) -> int:
        return len(self.changes.sizes)

    @cached_property
    def most_auxiliaries(self) -> int:
        return int(self.auxiliaries.sizes.max(initial=0))

    def is_goal(self, matrix: Indices) -> Vector:
        conjuncts = self.endings.at(0)
        holds = self.forest.grid(matrix, conjuncts[:_FEW]).all(axis=0) & self.has_goal[0]
        if len(conjuncts) > _FEW:
            holds[holds] = self.forest.grid(matrix[holds], conjuncts[_FEW:]).all(axis=0)
        return holds

    def is_terminal(self, matrix: Indices) -> Vector:
        return self.forest.grid(matrix, self.endings.at(1)).sum(axis=0) > 0

    def applicable(self, matrix: Indices, triggers: Triggers) -> Pairs:
        """The pairs of a state and an action that applies there, among those that the triggers let through."""
        (states, actions), conditions = triggers.candidates(matrix), self.preconditions
        if not len(conditions.items) and not len(triggers.needs.items):
            return states, actions
        found, checked = [np.empty(0, int)], 0
        while len(actions):  # one conjunct of every open pair at a time
            spend(0.02 * len(actions), "finding the applicable actions")
            done = conditions.sizes[actions] <= checked
            found.append(states[done] * self.actions + actions[done])
            states, actions = states[~done], actions[~done]
            conjuncts = conditions.items[conditions.starts[actions] + checked]
            holds = self.forest.labels(matrix, states, conjuncts) > 0
            states, actions, checked = states[holds], actions[holds], checked + 1
        return np.divmod(np.sort(np.concatenate(found)), self.actions)

    def auxiliary(self, number: int, matrix: Indices, actions: Indices) -> tuple[Indices, Indices]:
        """The rows whose action has an auxiliary variable of this number, and its row of `outcomes` in each."""
        rows = np.flatnonzero(self.auxiliaries.sizes[actions] > number)
        cpts = self.auxiliaries.items[self.auxiliaries.starts[actions[rows]] + number]
        return rows, self.forest.labels(matrix, rows, cpts)

    @cached_property
    def digest(self) -> bytes:
        return cache.digest(*_arrays(self))


def _arrays(part: Any) -> Iterator[Indices]:
    if is_dataclass(part):
        return chain.from_iterable(_arrays(getattr(part, field.name)) for field in fields(part))
    return iter([part])
