"""Sets of states as matrices: a row for each state, holding a position for each variable."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets, spans
from madd.meta.numbers import Expression
from madd.meta.rows import slots_at
from madd.model.dbn import DBN
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

State = Mapping[str, Any]


def position_type(arity: int) -> np.dtype[np.integer]:
    """The narrowest type for positions in a domain of this size."""
    return np.min_scalar_type(arity - 1)


def row_of(variables: Sequence[Variable], state: Any) -> Indices:
    """The positions of a state: a mapping by name, its items, a tuple of values, or the only variable's value."""
    if isinstance(state, frozenset) and all(isinstance(item, tuple) and len(item) == 2 for item in state):
        state = dict(state)
    if not isinstance(state, Mapping):
        alone = len(variables) == 1 and not (isinstance(state, tuple) and len(state) == 1)
        values = (state,) if alone else state
        if not isinstance(values, tuple) or len(values) != len(variables):
            raise InputError(
                "expected a state that maps variables' names to values, "
                f"or a tuple of {len(variables)} values, found {state!r:.60}"
            )
        state = dict(zip(variables, values))
    for name in state.keys() - set(variables):
        raise unknown("variable", name, variables)
    for variable in variables:
        if variable not in state:
            raise InputError(f"the state gives no value to '{variable}'")
    return np.array([variable.position(state[variable]) for variable in variables], np.int64)


def state_of(variables: Sequence[Variable], row: Indices) -> dict[str, Any]:
    return {variable.name: variable.values[position] for variable, position in zip(variables, row.tolist())}


def assignment(text: str) -> dict[str, str]:
    """The values in "x=1,at(a,b)=true". A name alone is true."""
    parts = (part.partition("=") for part in re.split(r",(?![^(]*\))", text))
    return {name.strip(): value.strip() if equals else "true" for name, equals, value in parts}


def whole_state(variables: Sequence[Variable], given: Any, rest: State | None) -> dict[str, Any]:
    """A state as `row_of` takes it; or an `assignment`, which takes its other values from the `rest`."""
    if isinstance(given, str) and (len(variables) != 1 or given.startswith(f"{variables[0]}=")):
        given = {**(rest or {}), **assignment(given)}
    return state_of(variables, row_of(variables, given))


def count_states(variables: Sequence[Variable]) -> int:
    return math.prod(variable.arity for variable in variables)


def all_states(arities: Sequence[int]) -> Indices:
    count = math.prod(arities)
    limits.reserve(min(count, 2**80) * (10 * len(arities) + 60), "listing all states")
    matrix = np.empty((count, len(arities)), position_type(max(arities, default=1)))
    run = count
    for column, arity in enumerate(arities):
        run //= arity
        matrix[:, column] = np.tile(np.repeat(np.arange(arity), run), count // (run * arity))
    return matrix


def initial_states(network: DBN, variables: Sequence[Variable]) -> tuple[Indices, Vector]:
    """The values of these variables that an initial network can give, with their probabilities.

    A state comes once for each way of sampling it. Probabilities are floats, or expressions if any is open.
    """
    columns = [*variables, *network.draws]
    tables = {**network.draws, **{variable: network.effects[variable] for variable in variables}}
    matrix = np.zeros((1, len(columns)), position_type(max((x.arity for x in columns), default=1)))
    chances = np.ones(1)
    fewest = math.prod(min(len(each.support) for each in table.values) for table in tables.values())
    limits.reserve(min(fewest, 2**80) * (len(columns) + 60), "listing the initial states")
    column_of = {variable: column for column, variable in enumerate(columns)}
    for variable, table in tables.items():
        if table.is_constant and table.values[0].is_certain:
            matrix[:, column_of[variable]] = table.values[0].support[0]
            continue
        slots = slots_at(table.shape, columns, matrix)
        sizes = np.array([len(each.support) for each in table.values])
        limits.reserve(int(sizes[slots].sum()) * (len(columns) + 60), "listing the initial states")
        outcomes = spans(offsets(sizes)[slots], sizes[slots])
        if len(outcomes) > len(matrix):
            matrix, chances = np.repeat(matrix, sizes[slots], axis=0), np.repeat(chances, sizes[slots])
        positions, weights = zip(*(outcome for each in table.values for outcome in each.items()))
        matrix[:, column_of[variable]] = np.array(positions)[outcomes]
        chances = chances * np.array(weights, object if Expression in map(type, weights) else float)[outcomes]
    return matrix[:, : len(variables)], chances
