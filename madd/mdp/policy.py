"""Policies and value functions, queried by the names of variables and actions."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from madd.base.variables import Variable
from madd.mdp.route import NO_ACTION, StateFunction
from madd.mdp.states import State, row_of
from madd.meta.diagram import Diagram
from madd.runtime.errors import InputError


class Stepwise:
    """A function of the state and, under a horizon, of the number of steps already taken."""

    def __init__(
        self, variables: Sequence[Variable], horizon: int | None, at_step: Callable[[int], StateFunction]
    ) -> None:
        self.variables = tuple(variables)
        self.horizon = horizon
        self._at_step = lru_cache(64)(at_step)

    @property
    def _last_step(self) -> int | None:
        return self.horizon

    def at_step(self, step: int = 0) -> StateFunction:
        last = self._last_step
        if not isinstance(step, Integral) or step < 0 or (last is not None and step > last):
            raise InputError(f"expected a step from 0{'' if last is None else f' to {last}'}, found {step!r}")
        return self._at_step(0 if self.horizon is None else int(step))

    def number(self, state: State, step: int = 0) -> float:
        found = float(self.at_step(step).at(row_of(self.variables, state)[None, :])[0])
        if np.isnan(found):
            raise InputError(
                f"that state cannot occur at step {step} from the initial one, so it was not solved; "
                "solve with all_states=True"
            )
        return found


class ValueFunction(Stepwise):
    """What each state is worth, under the objective that was solved."""

    def __call__(self, state: State, step: int = 0) -> float:
        return self.number(state, step)

    def diagram(self, step: int = 0) -> Diagram:
        """The values as a diagram, which holds None for states that were not solved."""
        return self.at_step(step).diagram()

    def __repr__(self) -> str:
        return f"ValueFunction({len(self.variables)} variables, horizon {self.horizon})"


class Policy(Stepwise):
    """Which action to take in each state, and None where the episode has ended."""

    def __init__(
        self,
        variables: Sequence[Variable],
        actions: Sequence[str],
        horizon: int | None,
        at_step: Callable[[int], StateFunction],
    ) -> None:
        """`at_step(step)` gives each state's action as its number in `actions`, or NO_ACTION."""
        super().__init__(variables, horizon, at_step)
        self.actions = tuple(actions)

    @property
    def _last_step(self) -> int | None:
        return None if self.horizon is None else self.horizon - 1

    def __call__(self, state: State, step: int = 0) -> str | None:
        return self._name(self.number(state, step))

    def diagram(self, step: int = 0) -> Diagram:
        """The actions' names as a diagram, which holds None for states that have ended or were not solved."""
        return self.at_step(step).diagram().map(self._name)

    def _name(self, number: Any) -> str | None:
        return None if number is None or number == NO_ACTION else self.actions[int(number)]

    def __repr__(self) -> str:
        return f"Policy({len(self.variables)} variables, {len(self.actions)} actions, horizon {self.horizon})"
