"""The states that a chart shows: a line or a plane of them, with all other variables fixed."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.model.states import row_of
from madd.policies.tables import Stepwise, bearing, column_of, positions_of, solved_states
from madd.runtime import limits
from madd.runtime.errors import InputError
from viz.scenes.axes import Axis

_MOST_BRANCHES = 12  # of an unordered variable, in a diagram
_MOST_LISTED = 200_000  # states, among which the fullest slice is looked for


@dataclass(frozen=True)
class Plane:
    """`states` has a row of positions for each place along the one or two `axes`, where one `exists`."""

    axes: tuple[Axis, ...]
    states: Indices
    exists: np.ndarray
    fixed: Sequence[str]  # the other variables' values, in words
    moves: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # on a map: where each action heads

    def numbers(self, function: Stepwise, step: int) -> np.ndarray:
        """The function at each place; NaN where there is no solved state."""
        found = np.full(self.exists.shape, np.nan)
        found[self.exists] = function.listable(step).at(self.states[self.exists])
        return found

    def taken(self, axis: int, kept: Indices) -> "Plane":
        """With only these places along an axis, in this order."""
        axes = list(self.axes)
        axes[axis] = replace(axes[axis], values=[axes[axis].values[i] for i in kept])
        states, exists = self.states.take(kept, axis), self.exists.take(kept, axis)
        return replace(self, axes=tuple(axes), states=states, exists=exists)

    def cropped(self, is_shown: np.ndarray) -> "Plane":
        """Without the margins in which nothing is shown."""
        for axis, places in enumerate(is_shown.nonzero() if is_shown.any() else ()):
            self = self.taken(axis, np.arange(places.min(), places.max() + 1))
        return self


class Slicer:
    """Cuts planes through the states of a function, at the values that the user has fixed."""

    def __init__(self, function: Stepwise, step: int, at: Mapping[Any, Any] | None) -> None:
        self.function, self.variables, self._at_step = function, function.variables, function.listable(step)
        self._given = positions_of(self.variables, {} if at is None else at)
        self._bearing = list(map(self.variables.index, bearing(self._at_step, self.variables)))
        self.free = [column for column in self._bearing if column not in self._given]

    @cached_property
    def solved(self) -> Indices | None:
        """The solved states that have the fixed values, unless they are very many."""
        with suppress(InputError):  # of a policy that is worked out on demand
            if (states := solved_states(self._at_step, self.variables, _MOST_LISTED)) is not None:
                fixed = {i: position for i, position in self._given.items() if i in self._bearing}
                return states[(states[:, list(fixed)] == list(fixed.values())).all(axis=1)]
        return None

    @cached_property
    def start(self) -> Indices | None:
        first = self.function.mdp and self.function.mdp.initial_state
        return None if first is None else row_of(self.variables, first)

    def base(self, varied: Sequence[int]) -> tuple[Indices, list[str]]:
        """A state of the slice with the most solved states, the start's if it is one; and its values in words."""
        base = np.zeros(len(self.variables), int) if self.start is None else self.start.copy()
        others = [column for column in self.free if column not in varied]
        if others and self.solved is not None and len(self.solved):
            slices, sizes = np.unique(self.solved[:, others], axis=0, return_counts=True)
            base[others] = slices[(2 * sizes + (slices == base[others]).all(axis=1)).argmax()]
        base[list(self._given)] = list(self._given.values())
        fixed = [(self.variables[i], self.variables[i].values[base[i]]) for i in (*self._given, *others)]
        words = [
            x if value is True else f"not {x}" if value is False else f"{x} = {spell(value)}"
            for x, value in fixed
            if value is not False or len(fixed) <= 3
        ]
        return base, words + ["all else false"] * (len(words) < len(fixed))

    def plane(self, over: Any, is_forced: bool) -> Plane | None:
        """Over these variables; by default over the widest ordered ones, and None if a diagram would do."""
        variables = self.variables
        if not (columns := columns_for(variables, self.free, over, is_forced)):
            return None
        if not self._given.keys().isdisjoint(columns):
            raise InputError("expected one or two different variables to draw over, and neither in `at`")
        base, fixed = self.base(columns)
        shape = [variables[i].arity for i in columns]
        limits.reserve(int(np.prod(shape)) * 8 * (len(base) + 12), "drawing")
        states = np.tile(base, (*shape, 1))
        states[..., columns] = np.moveaxis(np.indices(shape), 0, -1)
        axes = (Axis(variables[i].name, variables[i].values, variables[i].is_ordered) for i in columns)
        return Plane(tuple(axes), states, np.ones(shape, bool), fixed)


def columns_for(
    variables: Sequence[Variable], free: Iterable[int], over: Any, is_forced: bool = False
) -> list[int]:
    """The columns that `over` names, or else the widest free ones; none if all are narrow."""
    if over is not None:
        columns = [column_of(variables, x) for x in (over if isinstance(over, list | tuple) else [over])]
        if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
            raise InputError("expected one or two different variables to draw over")
        return columns
    ranked = sorted(free, key=lambda i: (not _is_long(variables[i]), -variables[i].arity))
    if not ranked or not (is_forced or _is_long(variables[ranked[0]])):
        return []
    return sorted(ranked[:2], key=lambda i: (not _is_long(variables[i]), i))


def _is_long(x: Variable) -> bool:
    return x.arity > (2 if x.is_ordered else _MOST_BRANCHES)
