"""Maps of states and actions between two models, over which policies and values are carried."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.rows import from_rows
from madd.model.functions import NO_ACTION, StateFunction
from madd.model.mdp import MDP
from madd.policies.policy import Policy, ValueFunction
from madd.runtime.errors import InputError
from madd.similarity.matching.renaming import Renaming
from madd.similarity.reducing.bisimulation import Partition
from madd.similarity.wording import brief

Function = TypeVar("Function", Policy, ValueFunction)


class StateImage(NamedTuple):
    """A state, one that is like it, and the actions that correspond there, all in words."""

    a: str
    b: str
    actions: dict[str, str]


class ModelMap(ABC):
    """A map of the states and actions of one model to those of another, which keeps what they do."""

    source: MDP
    target: MDP

    @property
    @abstractmethod
    def back(self) -> "ModelMap": ...

    @abstractmethod
    def states(self, rows: Indices) -> tuple[Indices, Vector]:
        """A state of the target for each of the source's, and whether that one has an image at all."""

    @abstractmethod
    def actions(self, rows: Indices, actions: Indices, images: Indices) -> Indices:
        """The target's action in each image that does what the source's action does in the row's state."""

    @abstractmethod
    def columns(self, carried: "_Carried") -> Sequence[Variable] | None: ...

    @abstractmethod
    def diagram(self, carried: "_Carried") -> Diagram: ...

    def carry(self, function: Function) -> Function:
        """The source's policy or values as the target's. Steps correspond by the number that are left."""
        if not isinstance(function, Policy | ValueFunction):
            raise InputError(f"expected a policy or a value function, found {type(function).__name__}")
        names = Renaming.by_name(self.source.variables, function.variables)
        if names is None:
            raise InputError(f"expected a policy or values of '{self.source.name}', found other variables")
        target = self.target
        if isinstance(function, ValueFunction):
            return ValueFunction(
                target.variables, target.horizon, partial(_Carried, self, function, names, None)
            )
        numbers = _numbers(self.source, [self.source.action(name).name for name in function.actions])
        at_step = partial(_Carried, self, function, names, numbers)
        return Policy(target.variables, target.action_names, target.horizon, at_step)


def _numbers(mdp: MDP, actions: Iterable[str | None]) -> Indices:
    number: dict[str | None, int] = {name: i for i, name in enumerate(mdp.action_names)}
    return np.array([number.get(name, NO_ACTION) for name in actions], np.intp)


@dataclass(frozen=True)
class _Carried:
    """One step of a policy or of values, on the states of the map's target."""

    model_map: ModelMap
    whole: Policy | ValueFunction
    names: Renaming  # from the source to the function's variables, which may be in another order
    numbers: Indices | None  # of a policy's actions in the source
    step: int

    @property
    def function(self) -> StateFunction:
        mine, theirs = self.whole.horizon, self.model_map.target.horizon
        return self.whole.at_step(0 if mine is None or theirs is None else max(0, mine - theirs + self.step))

    @property
    def columns(self) -> Sequence[Variable] | None:
        return self.model_map.columns(self)

    def at(self, states: Indices) -> Vector:
        rows, known = self.model_map.back.states(states)
        found = np.where(known, self.function.at(_moved(self.names, rows, [0] * rows.shape[1])), np.nan)
        if self.numbers is not None:
            acting = np.flatnonzero(found > NO_ACTION)
            actions = self.numbers[found[acting].astype(np.intp)]
            found[acting] = self.model_map.actions(rows[acting], actions, states[acting])
        return found

    def diagram(self) -> Diagram:
        return self.model_map.diagram(self)


def _moved(renaming: Renaming, rows: Indices, elsewhere: Iterable[int]) -> Indices:
    images = np.tile(np.fromiter(elsewhere, int), (len(rows), 1))
    for x, y in renaming.variables.items():
        images[:, y.number] = np.take(renaming.positions[x], rows[:, x.number])
    return images


@dataclass(frozen=True, eq=False)
class Renamed(ModelMap):
    """A renaming of the variables that matter. The others are taken to be as they are at the start."""

    source: MDP
    target: MDP
    renaming: Renaming
    actions_back: Mapping[str, str]

    @classmethod
    def of(
        cls, source: MDP, target: MDP, found: Renaming, merged: Sequence[Mapping[str, str]] = ()
    ) -> "Renamed":
        """From a mapping between reduced models, and the action that each side kept for each of its own."""
        there, back = found.actions, found.inverse.actions
        if merged:
            there, back = ({a: to[b] for a, b in own.items()} for to, own in zip((there, back), merged))
        pairs = {source.variable(x): y for x, y in found.variables.items() if x in source.variables}
        variables = {x: target.variable(y) for x, y in pairs.items()}
        return cls(source, target, Renaming(variables, {x: found.positions[x] for x in pairs}, there), back)

    @classmethod
    def by_name(cls, source: MDP, target: MDP, kept_for: Mapping[str, str] | None = None) -> "Renamed":
        """Onto a model with some of the source's variables, and with the action that is `kept_for` each."""
        variables = {source.variable(y.name): y for y in target.variables}
        positions = {x: tuple(map(y.position, x.values)) for x, y in variables.items()}
        same = {name: name for name in target.action_names}
        return cls(source, target, Renaming(variables, positions, kept_for or same), same)

    @cached_property
    def back(self) -> "Renamed":
        inverse = self.renaming.inverse
        renaming = Renaming(inverse.variables, inverse.positions, self.actions_back)
        return Renamed(self.target, self.source, renaming, self.renaming.actions)

    @cached_property
    def resting(self) -> dict[Variable, int]:
        """The positions of the target's variables where nothing else sets them."""
        start = self.target.initial_state
        return {y: y.position(start[y]) if start else 0 for y in self.target.variables}

    @cached_property
    def numbers(self) -> Indices:
        """The number of each action's image."""
        return _numbers(self.target, map(self.renaming.actions.get, self.source.action_names))

    def states(self, rows: Indices) -> tuple[Indices, Vector]:
        return _moved(self.renaming, rows, self.resting.values()), np.ones(len(rows), bool)

    def actions(self, rows: Indices, actions: Indices, images: Indices) -> Indices:
        return self.numbers[actions]

    def columns(self, carried: _Carried) -> Sequence[Variable] | None:
        own, images = carried.function.columns, self.renaming.variables
        return own and [images[x] for x in own if x in images]

    def diagram(self, carried: _Carried) -> Diagram:
        idle = {x: x.values[i] for x, i in self.back.resting.items() if x not in self.renaming.variables}
        own = carried.names.inverse.diagram(carried.function.diagram())
        diagram = self.renaming.diagram(own.restrict(idle))
        if carried.numbers is None:
            return diagram
        numbers = self.numbers[carried.numbers].tolist()
        return diagram.map(lambda i: i if i is None or i == NO_ACTION else numbers[int(i)])


@dataclass(frozen=True, eq=False)
class Merged(ModelMap):
    """A bisimulation between the reachable states of two models."""

    source: MDP
    target: MDP
    here: Partition
    there: Partition

    @cached_property
    def back(self) -> "Merged":
        return Merged(self.target, self.source, self.there, self.here)

    def states(self, rows: Indices) -> tuple[Indices, Vector]:
        states = self.here.space.bellman.numbers(rows)
        return self.there.space.rows[self.there.representatives[self.here.blocks[states]]], states >= 0

    @cached_property
    def _offers(self) -> tuple[Indices, Indices]:
        keys = self._keys(self.there.space.owners, self.there.kinds)
        keys, first = np.unique(keys, return_index=True)
        return keys, self.there.space.backup.actions[first]

    def _keys(self, states: Indices, kinds: Indices) -> Indices:
        return states.astype(np.int64) * (int(self.there.kinds.max(initial=0)) + 1) + kinds

    def actions(self, rows: Indices, actions: Indices, images: Indices) -> Indices:
        space, (keys, offered) = self.here.space, self._offers
        kinds = self.here.kinds[space.choices(space.bellman.numbers(rows), actions)]
        return offered[keys.searchsorted(self._keys(self.there.space.bellman.numbers(images), kinds))]

    def examples(self, most: int) -> list[StateImage]:
        """The images of the source's first states."""
        here, there = self.here.space, self.there.space
        rows, found = here.rows[:most], []
        for state, (row, image) in enumerate(zip(rows, self.states(rows)[0])):
            own = here.backup.actions[here.owners == state].astype(np.intp)
            images = self.actions(np.tile(row, (len(own), 1)), own, np.tile(image, (len(own), 1)))
            actions = {self.source.actions[a].name: self.target.actions[b].name for a, b in zip(own, images)}
            names = (
                brief(here.variables, row),
                brief(there.variables, image),
            )
            found.append(StateImage(*names, actions))
        return found

    def columns(self, carried: _Carried) -> Sequence[Variable]:
        return self.there.space.variables

    def diagram(self, carried: _Carried) -> Diagram:
        space = self.there.space
        variables, numbers = space.variables, carried.at(space.rows)
        solved = ~np.isnan(numbers)
        return from_rows(variables, space.rows[solved][:, [x.number for x in variables]], numbers[solved])
