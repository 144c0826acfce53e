"""A function of the state and the step, as a table of states, or as an array with an axis for each variable."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from madd.base.arrays import MAX_AXES
from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.model.functions import StateFunction
from madd.model.mdp import MDP
from madd.model.states import State, all_states, position_type, row_of
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown
from madd.runtime.results import Tabular, beside, stacked


class Stepwise(Tabular):
    """A function of the state and, under a horizon, of the number of steps already taken."""

    mdp: MDP | None = None  # the model, if it was solved here

    def __init__(
        self, variables: Sequence[Variable], horizon: int | None, at_step: Callable[[int], StateFunction]
    ) -> None:
        self.variables = tuple(variables)
        self.horizon = horizon
        self._at_step = lru_cache(64)(at_step)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_at_step": self._at_step.__wrapped__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _at_step=lru_cache(64)(state["_at_step"]))

    @property
    def _last_step(self) -> int | None:
        return self.horizon

    def at_step(self, step: int = 0) -> StateFunction:
        """The function after `step` steps. It takes many states at once, as rows of value indices."""
        last = self._last_step
        if not isinstance(step, Integral) or step < 0 or (last is not None and step > last):
            raise InputError(f"expected a step from 0{'' if last is None else f' to {last}'}, found {step!r}")
        return self._at_step(0 if self.horizon is None else int(step))

    def listable(self, step: int) -> StateFunction:
        """The function after `step` steps, for callers that need a single number for each state."""
        return self.at_step(step)

    def _number(self, state: State, step: int) -> float:
        found = float(self.at_step(step).at(row_of(self.variables, state)[None, :])[0])
        if np.isnan(found):
            when = "be reached" if self.horizon is None else f"occur at step {step}"
            raise InputError(
                f"that state cannot {when} from the initial one, so it was not solved; solve with all_states=True"
            )
        return found

    def columns(self, step: int | None = None, others: Sequence["Stepwise"] = ()) -> dict[str, Any]:
        """A table with a row for each state that was solved: at one `step`, or under a horizon at every step.

        `others` add their columns. Variables that the solver dropped, as they bear on nothing, have none.
        """
        if step is None and self._last_step is not None:
            tables = enumerate(self.columns(step, others) for step in range(self._last_step + 1))
            return stacked(beside({"step": np.full(len([*x.values()][-1]), i)}, x) for i, x in tables)
        function = self.listable(step or 0)
        states = solved_states(function, self.variables)
        assert states is not None
        table = state_columns(self.variables, bearing(function, self.variables), states)
        for each in (self, *others):
            table = beside(table, each._cells(states, step or 0), "optimal ")
        return table

    def _cells(self, states: Indices, step: int) -> dict[str, Any]:
        """Its own columns of the table."""
        raise NotImplementedError

    def numbers(self, *axes: Any, at: Mapping[Any, Any] | None = None, step: int = 0) -> Vector:
        """As `to_numpy`, with the same `axes`, `at` and `step`, but a policy's actions are their indices in `actions`.

        The index is -1 where the episode has ended, and NaN for a state that was not solved.
        """
        function, variables = self.listable(step), self.variables
        fixed = positions_of(variables, {} if at is None else at)
        free = [column_of(variables, x) for x in axes] or [i for i in range(len(variables)) if i not in fixed]
        for x in variables if axes else ():
            uses = [*free, *fixed].count(variables.index(x))
            if uses > 1 or (uses == 0 and x in bearing(function, variables)):
                raise InputError(f"expected '{x}' once, as an axis or with a value in `at`")
        if len(free) > MAX_AXES:
            raise InputError(
                f"a NumPy array has at most {MAX_AXES} axes, but this needs {len(free)}; use to_frame"
            )
        grid = all_states(shape := [variables[i].arity for i in free])
        states = _blank_states(len(grid), variables)
        states[:, free], states[:, list(fixed)] = grid, list(fixed.values())
        return np.asarray(function.at(states), float).reshape(shape)


def _blank_states(count: int, variables: Sequence[Variable]) -> Indices:
    return np.zeros((count, len(variables)), position_type(max((x.arity for x in variables), default=1)))


def bearing(function: StateFunction, variables: Sequence[Variable]) -> list[Variable]:
    """The variables, but for those that the solver dropped as bearing on nothing."""
    kept = set(variables if function.columns is None else function.columns)
    return [x for x in variables if x in kept]


def solved_states(
    function: StateFunction, variables: Sequence[Variable], most: float = math.inf
) -> Indices | None:
    """In order, the states at which a function is defined, with 0 for variables that have no `bearing`.

    None if they are more than `most`.
    """
    diagram = function.diagram()
    meta, is_solved = diagram.shape.meta, np.array([x is not None for x in diagram.values.tolist()])
    tested = list(diagram.variables)
    order = [*tested, *(x for x in bearing(function, variables) if x not in tested)]
    nodes, layers = np.array([meta.root] * bool(is_solved.any()), np.int32), []
    for level, x in enumerate(order):
        if level >= len(tested) and len(nodes) * x.arity > most:
            return None
        limits.reserve(len(nodes) * x.arity * (40 + len(variables)), "making a table")
        inner = np.flatnonzero(nodes >= 0)
        here, below = inner[meta.levels[nodes[inner]] == level], np.repeat(nodes[:, None], x.arity, axis=1)
        below[here] = meta.children[meta.starts[nodes[here], None] + np.arange(x.arity)]
        layers.append(kept := np.nonzero((below >= 0) | is_solved[~np.minimum(below, -1)]))
        if len(nodes := below[kept]) > most:
            return None
    states, rows = _blank_states(len(nodes), variables), np.arange(len(nodes))
    for x, (parents, positions) in zip(order[::-1], layers[::-1]):
        states[:, variables.index(x)], rows = positions[rows], parents[rows]
    return states[np.lexsort(states.T[::-1])] if variables else states


def state_columns(
    variables: Sequence[Variable], shown: Sequence[Variable], states: Indices
) -> dict[str, Any]:
    """The values that some of the variables have in these states."""

    def domain(x: Variable) -> Vector:
        is_plain = x.is_boolean or (x.is_ordered and all(type(value) in (int, float) for value in x.values))
        return np.array(x.values) if is_plain else np.fromiter(x.values, object)

    return {x.name: domain(x)[states[:, variables.index(x)]] for x in shown}


def column_of(variables: Sequence[Variable], name: Any) -> int:
    """The column of a variable, or of a builder's quantity that is one."""
    if (name := str(getattr(name, "variable", name))) not in variables:
        raise unknown("variable", name, variables)
    return variables.index(name)


def positions_of(variables: Sequence[Variable], at: Mapping[Any, Any]) -> dict[int, int]:
    """For each column that `at` gives a value, the position of that value."""
    if not isinstance(at, Mapping):
        raise InputError(f"expected `at` to map variables' names to values, found {at!r:.40}")
    columns = {column_of(variables, name): value for name, value in at.items()}
    return {column: variables[column].position(value) for column, value in columns.items()}
