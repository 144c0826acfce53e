"""Flat models, as one variable with a value for each state. They stay floats until a diagram is needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact
from madd.model.building.rationals import action_of, indicator
from madd.model.dbn import DBN
from madd.model.deferred import later
from madd.model.distribution import FLOAT_SLACK, Distribution, Rescalings
from madd.model.matrices import EPSILON, INDEX, Matrices, row_sums, summing_error
from madd.model.mdp import MAX_GROUND, MDP
from madd.model.provenance import Provenance
from madd.model.query import Query
from madd.runtime import limits, progress
from madd.runtime.errors import InputError, naming

VARIABLE = "state"
_DOING = "reading the matrices"
_SINGLE_SLACK = 1e-5  # how far probabilities in single precision may miss a sum of 1
_PIECE = 2**15  # entries that are converted at a time, so that no second copy of a matrix is ever held


class _Choices(NamedTuple):
    """Pairs of a state and an action, in order. Each has a row of the user's matrices, counted through all of them."""

    states: Indices
    actions: Indices
    rewards: Vector
    origins: Indices

    def only(self, kept: Vector) -> "_Choices":
        return self if kept.all() else _Choices(*(each[kept] for each in self))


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
    s_indices: Any = None,
    a_indices: Any = None,
    states: Sequence[Any] | None = None,
    actions: Sequence[str] | None = None,
    name: str = "arrays",
) -> MDP:
    """A model with the one variable "state", in pymdptoolbox's layout or as QuantEcon's state-action pairs.

    `transitions` has the shape (A, S, S), or is a sequence of A dense or sparse matrices. `rewards` has the
    shape (S,) or (S, A), or is laid out like the transitions. Or else `s_indices` and `a_indices` list L pairs,
    `transitions` is one matrix of shape (L, S), and `rewards` has the shape (L,).

    `initial` is a state or S probabilities, `goal` and `terminal` list states, and `applicable` is a mask of
    shape (S, A). `states` and `actions` give names in place of numbers. A reward of -inf says that the action
    does not apply there. The model has this `name`, `discount`, and `horizon` in steps.
    """
    by_pairs = s_indices is not None or a_indices is not None
    if not by_pairs and _axes(transitions) < 3:
        raise InputError(
            "expected transitions of shape (A, S, S), a sequence of A matrices, or one with s_indices and a_indices"
        )
    with naming("the transitions"):
        sources = [_matrix(each) for each in ([transitions] if by_pairs else transitions)]
    size, names = sources[0].shape[by_pairs], [] if actions is None else list(map(str, actions))
    variable = Variable(VARIABLE, range(size) if states is None else states)
    choices = _paired(sources[0], rewards, s_indices, a_indices) if by_pairs else None
    count = max(int(choices.actions.max()) + 1, len(names)) if choices else len(sources)
    names = names or list(map(str, range(count)))
    if (variable.arity, len(names)) != (size, count):
        raise InputError(
            f"expected {size} states and {count} actions, found names for {variable.arity} and {len(names)}"
        )
    choices = choices or _stacked(sources, rewards, names)
    if applicable is not None:
        with naming("the mask of applicable actions"):
            if (mask := _numbers(applicable)).shape != (size, count):
                raise InputError(f"expected the shape {size, count}, found {mask.shape}")
        choices = choices.only(mask[choices.states, choices.actions] != 0)
    in_goal, in_terminal = (_among(variable, () if each is None else each) for each in (goal, terminal))
    rescalings, notes = Rescalings(), list[str]()
    with naming("the rewards"):
        choices = _unbarred(choices, variable, in_goal | in_terminal, notes)
    with naming("the initial state"):
        start = None if initial is None else _start(variable, initial, rescalings)

    def check(origin: int, chances: Vector) -> None:
        choice = (choices.origins == origin).argmax()
        action, state = names[choices.actions[choice]], variable.values[choices.states[choice]]
        with naming(f"action '{action}': state {state}"):
            _checked(
                chances, max(map(_slack, sources)), f"for action '{action}' in state {state}", rescalings
            )

    matrices = _matrices(sources, choices, in_goal, check)
    return MDP(
        name,
        (variable,),
        tuple(action_of(matrices, variable, i, x) for i, x in enumerate(names)),
        goal=None if goal is None else later(lambda: (indicator(variable, in_goal),)),
        terminal=None if terminal is None else later(indicator, variable, in_terminal),
        initial=start,
        query=Query(horizon=horizon, discount=discount),
        provenance=Provenance((*rescalings.notes, *notes)),
    ).as_read(matrices=matrices.ending(in_goal | in_terminal))


def _axes(given: Any) -> int:
    """How deep the first number lies, in lists, arrays and sparse matrices."""
    if isinstance(given, list | tuple) or (type(given) is np.ndarray and given.ndim):
        return 1 + _axes(given[0]) if len(given) else 0
    return getattr(given, "ndim", 0)


def _numbers(given: Any) -> Vector:
    try:
        array = np.asarray(given.toarray() if issparse(given) else given)
        return array if array.dtype.kind in "fbiu" else array.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"expected a rectangular array of numbers, found {given!r:.40}") from None


def _doubles(numbers: Vector) -> Vector:
    """A copy in double precision, in which a short decimal stays what it was: 0.7 and not 0.69999999."""
    doubles = numbers.astype(float)
    for digits in range(9, 5, -1) if numbers.dtype == np.float32 else ():
        with np.errstate(all="ignore"):
            scale = 10 ** (digits - 1 - np.floor(np.log10(abs(doubles))))
            short = np.rint(numbers * scale) / scale
            doubles = np.where(short.astype(np.float32) == numbers, short, doubles)
    return doubles


def _matrix(given: Any) -> Any:
    array = given if issparse(given) else _numbers(given)
    if array.ndim != 2:
        raise InputError(f"expected a matrix for each action, found the shape {array.shape}")
    return array


def _pieces(*matrices: Any) -> Iterator[list[csr_array]]:
    """Copies of the matrices, a few rows at a time, in doubles and without zeros or repeated entries."""
    matrices = tuple(csr_array(each) if issparse(each) else each for each in matrices)
    rows, entries = matrices[0].shape[0], max(each.size for each in matrices)
    step = max(1, _PIECE * rows // max(entries, rows))
    for first in range(0, rows, step):
        progress.report(_DOING, first, rows)
        pieces = [csr_array(each[first : first + step], copy=True) for each in matrices]
        for piece in pieces:
            piece.data = _doubles(piece.data)
            piece.sum_duplicates()
            piece.eliminate_zeros()
        yield pieces


def _stacked(sources: Sequence[Any], rewards: Any, names: Sequence[str]) -> _Choices:
    """Every action in every state."""
    size, count = sources[0].shape[0], len(sources)
    for action, matrix in zip(names, sources):
        if matrix.shape != (size, size):
            advice = "; for the layout (S, A, S), pass its transpose(1, 0, 2)" * (matrix.shape[1] == count)
            raise InputError(
                f"action '{action}': expected a matrix of shape {size, size}, found {matrix.shape}{advice}"
            )
    with naming("the rewards"):
        earned = np.broadcast_to(_expected_rewards(rewards, sources), (size, count)).ravel()
    states, actions = np.divmod(np.arange(size * count, dtype=INDEX), count)
    return _Choices(states, actions, earned, states + size * actions)


def _paired(source: Any, rewards: Any, s_indices: Any, a_indices: Any) -> _Choices:
    count, size = source.shape

    def column(subject: str, given: Any, end: int | None = None) -> Vector:
        with naming(subject):
            if given is None or (found := _numbers(given)).shape != (count,) or not count:
                raise InputError(f"expected {count} numbers, one for each row of the transitions")
            if end is None:
                return _doubles(found)
            for wrong in found[~((found >= 0) & (found < end) & (found % 1 == 0))][:1]:
                raise InputError(f"expected whole numbers from 0 to {end - 1}, found {wrong}")
            return found.astype(INDEX)

    states, actions = column("s_indices", s_indices, size), column("a_indices", a_indices, MAX_GROUND)
    order = np.lexsort((actions, states)).astype(INDEX)
    states, actions = states[order], actions[order]
    for i in np.flatnonzero((states[1:] == states[:-1]) & (actions[1:] == actions[:-1]))[:1]:
        raise InputError(f"the pair of state {states[i]} and action {actions[i]} is listed twice")
    return _Choices(states, actions, column("the rewards", rewards)[order], order)


def _expected_rewards(given: Any, sources: Sequence[Any]) -> Vector:
    """A row for each state, and a column for each action or one for all."""
    size, count = sources[0].shape[0], len(sources)
    if _axes(given) >= 3:
        layers = [_matrix(each) for each in given]
        shape = next((each.shape for each in layers if each.shape != (size, size)), (size, size))
        if (found := (len(layers), *shape)) == (count, size, size):
            means = [_means(*pieces) for pair in zip(sources, layers) for pieces in _pieces(*pair)]
            return np.concatenate(means).reshape(count, size).T
    else:
        found = (given if issparse(given) else _numbers(given)).shape
        if found in ((size,), (size, 1), (1, size), (size, count)):
            return _doubles(_numbers(given)).reshape(size, -1)
    raise InputError(f"expected the shape {(size,)}, {size, count} or {count, size, size}, found {found}")


def _means(chances: csr_array, rewards: csr_array) -> Vector:
    """Each row's expected reward. A reward of -inf counts where it can be earned, or the row is a placeholder."""
    barred = rewards == -np.inf
    rewards.data[rewards.data == -np.inf] = 0
    means = chances.multiply(rewards).sum(axis=1)
    is_empty = ~(chances.sum(axis=1) > 0)
    means[(barred.multiply(chances != 0).sum(axis=1) > 0) | (is_empty & (barred.sum(axis=1) > 0))] = -np.inf
    return means


def _unbarred(choices: _Choices, variable: Variable, ended: Vector, notes: list[str]) -> _Choices:
    """The choices whose reward is not -inf."""
    kept = choices.only(choices.rewards != -np.inf)
    if kept is not choices:
        # To end the episode there would make the worst of states worth 0.
        is_stuck = ~ended & (np.bincount(kept.states, minlength=variable.arity) == 0)
        for state in choices.states[is_stuck[choices.states]][:1]:
            raise InputError(
                f"state {variable.values[state]}: every action has the reward -inf, so none applies; "
                "give one a finite reward, or list the state as terminal"
            )
        notes.append("an action does not apply where its reward is -inf")
    for reward in kept.rewards[~np.isfinite(kept.rewards)][:1]:
        exact(reward)  # which refuses it
    for state in kept.states[ended[kept.states] & (kept.rewards != 0)][:1]:
        notes.append(
            f"episodes end before they earn the reward of a goal or terminal state, such as {variable.values[state]}"
        )
    return kept


def _matrices(
    sources: Sequence[Any], choices: _Choices, goals: Vector, check: Callable[[int, Vector], None]
) -> Matrices:
    """The rows that the choices come from, rescaled. Floats pick the worst ones, for an exact `check`."""
    wanted = np.zeros(sum(each.shape[0] for each in sources), bool)
    wanted[choices.origins] = True
    room = sum(each.nnz if issparse(each) else int(np.count_nonzero(each)) for each in sources)
    limits.reserve(12 * room if room < 2**31 else np.inf, _DOING)
    successors, probabilities = np.empty(room, INDEX), np.empty(room)
    indptr, seen, done, worst = np.zeros(len(choices.origins) + 1, INDEX), 0, 0, 0.0
    for (piece,) in (each for source in sources for each in _pieces(source)):
        first, seen = seen, seen + piece.shape[0]
        if not len(own := np.flatnonzero(wanted[first:seen])):
            continue
        piece = piece if len(own) == seen - first else piece[own]
        if piece.data.min(initial=0) < 0:
            row = piece.indptr.searchsorted(piece.data.argmin(), "right") - 1
            check(first + own[row], piece[[row]].data)
            piece = piece.maximum(0)
            piece.eliminate_zeros()
        sizes = np.diff(piece.indptr)
        sums = row_sums(np.append(piece.data, 0), piece.indptr[:-1]) * (sizes > 0)
        misses = abs(sums - 1)
        if not misses[row := misses.argmax()] <= worst:
            check(first + own[row], piece[[row]].data)
            worst = misses[row]
        entries = slice(indptr[done], indptr[done] + piece.nnz)
        successors[entries] = piece.indices
        probabilities[entries] = piece.data / np.repeat(np.where(misses > 2 * EPSILON, sums, 1), sizes)
        indptr[done + 1 : done + 1 + len(own)] = entries.start + piece.indptr[1:]
        done += len(own)
    return Matrices(
        choices.states.searchsorted(np.arange(len(goals) + 1, dtype=INDEX)).astype(INDEX),
        choices.actions,
        choices.rewards,
        wanted.cumsum(dtype=INDEX)[choices.origins] - 1,
        indptr,
        successors[: indptr[-1]],
        probabilities[: indptr[-1]],
        goals,
        np.zeros(len(goals)),
        roundoff=4 * EPSILON + summing_error(int(np.diff(indptr).max(initial=0))),
        reward_error=EPSILON * float(abs(choices.rewards).max(initial=0)),
    )


def _slack(given: Any) -> float:
    return _SINGLE_SLACK if given.dtype == np.float32 else FLOAT_SLACK


def _checked(chances: Vector, slack: float, where: str, rescalings: Rescalings) -> Distribution:
    numbers = list(map(exact, chances.tolist()))
    rescalings.add(sum(numbers), lambda: where)
    return Distribution.checked(enumerate(numbers), slack)


def _start(variable: Variable, initial: Any, rescalings: Rescalings) -> DBN:
    if not isinstance(initial, list | tuple | np.ndarray) or (
        type(initial) is tuple and initial in variable.values
    ):
        return DBN.certain({variable: initial})
    chances = _numbers(initial)
    if chances.shape != (variable.arity,):
        raise InputError(
            f"expected a state or {variable.arity} probabilities, found the shape {chances.shape}"
        )
    possible = np.flatnonzero(chances)
    outcomes = _checked(_doubles(chances[possible]), _slack(chances), "for the initial state", rescalings)
    (moved,) = outcomes.moved([tuple(possible[list(outcomes.support)].tolist())])
    return DBN({variable: Diagram.constant(moved)})


def _among(variable: Variable, states: Iterable[Any]) -> Vector:
    """A mask of the states, which may be given as one."""
    listed = list(states) if isinstance(states, Iterable) and not isinstance(states, str) else [states]
    if len(listed) == variable.arity and all(isinstance(each, bool | np.bool_) for each in listed):
        return np.array(listed)
    mask = np.zeros(variable.arity, bool)
    mask[list(map(variable.position, listed))] = True
    return mask
