"""Flat models, as one variable with a value for each state, from matrices."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from madd.base.variables import Variable
from madd.mdp.distribution import FLOAT_SLACK, Distribution
from madd.mdp.model import MDP, Action, Sum
from madd.mdp.network import Network
from madd.meta.diagram import Diagram
from madd.meta.mixture import Vector
from madd.meta.numbers import exact
from madd.runtime import progress
from madd.runtime.errors import InputError, naming

VARIABLE = "state"
_SINGLE_SLACK = 1e-5  # how far probabilities in single precision may miss a sum of 1


def from_arrays(
    transitions: Any,
    rewards: Any,
    discount: Any = 1,
    *,
    horizon: int | None = None,
    initial: Any = None,
    goal: Iterable[Any] | None = None,
    terminal: Iterable[Any] | None = None,
    applicable: Any = None,
    states: Sequence[Any] | None = None,
    actions: Sequence[str] | None = None,
    name: str = "arrays",
) -> MDP:
    """A model in pymdptoolbox's layout, with the one variable "state".

    `transitions` has the shape (A, S, S), or is a sequence of A dense or sparse matrices. `rewards` has the
    shape (S,) or (S, A), or is laid out like the transitions. `initial` is a state or S probabilities, `goal`
    and `terminal` list states, and `applicable` is a mask of shape (S, A). `states` and `actions` give names
    in place of numbers.
    """
    if not _is_stack(transitions):
        raise InputError("expected transitions of shape (A, S, S), or a sequence of A matrices")
    with naming("the transitions"):
        matrices = [_matrix(each) for each in transitions]
    size = matrices[0].shape[0]
    variable = Variable(VARIABLE, range(size) if states is None else states)
    names = [str(each) for each in (range(len(matrices)) if actions is None else actions)]
    if (variable.arity, len(names)) != (size, len(matrices)):
        raise InputError(
            f"expected {size} states and {len(matrices)} actions, found names for {variable.arity} and {len(names)}"
        )
    for action, matrix in zip(names, matrices):
        if matrix.shape != (size, size):
            raise InputError(
                f"action '{action}': expected a matrix of shape {size, size}, found {matrix.shape}"
            )
    with naming("the mask of applicable actions"):
        allowed = np.ones((size, len(names)), bool) if applicable is None else _numbers(applicable) != 0
        if allowed.shape != (size, len(names)):
            raise InputError(f"expected the shape {size, len(names)}, found {allowed.shape}")
    with naming("the rewards"):
        earned = np.where(allowed, _expected_rewards(rewards, matrices), 0)
        terms = [_terms(variable, column) for column in earned.T]

    def action_of(i: int) -> Action:
        with naming(f"action '{names[i]}'"):
            table = Diagram.table(variable, _rows(matrices[i], variable, allowed[:, i]))
        precondition = (
            () if allowed[:, i].all() else (Diagram.table(variable, allowed[:, i].astype(int).tolist()),)
        )
        return Action(names[i], Network.of({variable: table}), precondition, terms[i])

    with naming("the initial state"):
        start = None if initial is None else Network({variable: Diagram.constant(_start(variable, initial))})
    return MDP(
        name,
        (variable,),
        tuple(map(action_of, range(len(names)))),
        goal=None if goal is None else (_among(variable, goal),),
        terminal=None if terminal is None else _among(variable, terminal),
        initial=start,
        horizon=horizon,
        discount=exact(discount),
    )


def _is_stack(given: Any) -> bool:
    """Whether this is a matrix for each action."""
    is_sequence = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)
    if not is_sequence or not len(given):
        return False
    if isinstance(given, np.ndarray) and given.dtype != object:
        return given.ndim == 3
    first = given[0]
    nested = (
        isinstance(first, list | tuple) and len(first) and isinstance(first[0], list | tuple | np.ndarray)
    )
    return bool(nested) or getattr(first, "ndim", 0) == 2


def _numbers(given: Any) -> Vector:
    try:
        array = np.asarray(given.toarray() if issparse(given) else given)
        return array if array.dtype == np.float32 else array.astype(float, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"expected a rectangular array of numbers, found {given!r:.40}") from None


def _matrix(given: Any) -> csr_array:
    array = given if issparse(given) else _numbers(given)
    if array.ndim != 2:
        raise InputError(f"expected a matrix for each action, found the shape {array.shape}")
    matrix = csr_array(array, dtype=np.float32 if array.dtype == np.float32 else float, copy=True)
    matrix.sum_duplicates()
    return matrix


def _expected_rewards(given: Any, matrices: Sequence[csr_array]) -> Vector:
    """A row for each state, and a column for each action or one for all."""
    size, count = matrices[0].shape[0], len(matrices)
    if _is_stack(given):
        layers = [_matrix(each) for each in given]
        found: tuple[int, ...] = (
            len(layers),
            *next((m.shape for m in layers if m.shape != (size, size)), (size, size)),
        )
        if found == (count, size, size):
            return np.column_stack(
                [p.astype(float).multiply(r).sum(axis=1) for p, r in zip(matrices, layers)]
            )
    else:
        found = (given if issparse(given) else _numbers(given)).shape
        if found in ((size,), (size, 1), (1, size), (size, count)):
            return _numbers(given).reshape(size, -1)
    raise InputError(f"expected the shape {(size,)}, {size, count} or {count, size, size}, found {found}")


def _exactly(numbers: Vector) -> list[Any]:
    distinct, inverse = np.unique(numbers, return_inverse=True)
    return np.fromiter(map(exact, distinct), object)[inverse].tolist()


def _terms(variable: Variable, rewards: Vector) -> Sum:
    return (Diagram.table(variable, _exactly(rewards)),) if rewards.any() else ()


def _rows(matrix: csr_array, variable: Variable, wanted: Vector) -> list[Distribution]:
    """Each state's distribution of next states."""
    slack = _SINGLE_SLACK if matrix.dtype == np.float32 else FLOAT_SLACK

    @cache  # most models repeat a few patterns of probabilities
    def checked(pattern: bytes) -> Distribution:
        return Distribution.checked(enumerate(map(exact, np.frombuffer(pattern, matrix.dtype))), slack)

    starts, columns, rows = matrix.indptr.tolist(), matrix.indices.tolist(), []
    for state, (start, stop, is_wanted) in enumerate(zip(starts, starts[1:], wanted.tolist())):
        if not state & 0x3FF:
            progress.report("reading the matrices", state, len(wanted))
        try:
            outcomes = checked(matrix.data[start:stop].tobytes()) if is_wanted else None
        except InputError as error:
            raise InputError(f"state {variable.values[state]}: {error.reason}") from None
        rows.append(
            Distribution(
                [(state, 1)] if outcomes is None else [(columns[start + i], p) for i, p in outcomes.items()]
            )
        )
    return rows


def _start(variable: Variable, initial: Any) -> Distribution:
    if not isinstance(initial, list | np.ndarray) and (
        not isinstance(initial, tuple) or initial in variable.values
    ):
        return Distribution.certain(variable.position(initial))
    chances = _numbers(initial)
    if chances.shape != (variable.arity,):
        raise InputError(
            f"expected a state or {variable.arity} probabilities, found the shape {chances.shape}"
        )
    return Distribution.checked(
        enumerate(_exactly(chances)), _SINGLE_SLACK if chances.dtype == np.float32 else FLOAT_SLACK
    )


def _among(variable: Variable, states: Iterable[Any]) -> Diagram:
    listed = list(states) if isinstance(states, Iterable) and not isinstance(states, str) else [states]
    if len(listed) == variable.arity and all(isinstance(each, bool | np.bool_) for each in listed):
        return Diagram.table(variable, list(map(int, listed)))
    members = set(map(variable.position, listed))
    return Diagram.table(variable, [int(i in members) for i in range(variable.arity)])
