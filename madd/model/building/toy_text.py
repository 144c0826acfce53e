"""Gymnasium's toy-text environments, as flat models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from madd.model.building import probing
from madd.model.building.arrays import from_arrays
from madd.model.deferred import replace
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.runtime.errors import InputError

END = "end"  # the state that a Gymnasium transition with the flag `terminated` leads to


def from_gymnasium(
    source: Any,
    discount: Any = 1,
    *,
    horizon: int | None = None,
    initial: Any = None,
    goal: Iterable[int] | None = None,
    actions: Sequence[str] | None = None,
) -> MDP:
    """The model of a `source`: a toy-text environment, or its table `P[state][action]` of outcomes.

    An outcome is (probability, next state, reward, terminated).
    A transition that terminates leads to the added state "end", unless it enters one of the `goal` states.
    An environment gives its initial distribution too, but not the time limit of its wrapper. One whose
    steps contradict its table, through a wrapper or an option, is refused. The `discount`, `horizon`,
    `initial` state and names of `actions` are as in `from_arrays`.
    """
    environment = getattr(source, "unwrapped", source)
    table = getattr(environment, "P", environment)
    goal = None if goal is None else list(goal)
    size = len(_entries(table, "a table P[state][action], or an environment that has one"))
    rows = list(_rows(table, size, set(goal or ())))
    if not rows:
        raise InputError("expected a table with transitions, found none")
    rows += [(size, action, size, 1.0, 0.0) for action in range(1 + max(row[1] for row in rows))]
    origins, choices, successors, chances, earned = map(np.array, zip(*rows))
    width = choices.max() + 1
    pairs, which = np.unique(origins * width + choices, return_inverse=True)
    starts = getattr(environment, "initial_state_distrib", None) if initial is None else None
    initial = starts if initial is None else initial
    if np.ndim(initial) == 1 and len(initial) == size:
        initial = np.append(initial, np.zeros(1, np.asarray(initial).dtype))
    mdp = from_arrays(
        csr_array((chances, (which, successors)), (len(pairs), size + 1)),
        np.bincount(which, earned),
        discount,
        horizon=horizon,
        initial=initial,
        goal=goal,
        terminal=[END],
        s_indices=pairs // width,
        a_indices=pairs % width,
        states=[*range(size), END],
        actions=actions,
    )
    notes = probing.check(source, _choices(table), starts)
    spec = getattr(source, "spec", None)
    limit = source is not environment and getattr(spec, "max_episode_steps", None)
    if limit and horizon is None:
        notes += (f"the environment's time limit is no part of the model; horizon={limit} adds it",)
    return replace(mdp.noting(*notes), name=getattr(spec, "id", "gymnasium"))


def _rows(table: Any, size: int, goals: set[int]) -> Iterator[tuple[int, int, int, float, float]]:
    """Each outcome's state, action, next state, probability, and share of the expected reward."""
    for (state, action), outcomes in _choices(table):
        try:
            for p, successor, reward, terminated in outcomes:
                if not (0 <= state < size and 0 <= successor < size and action >= 0) or successor % 1:
                    raise ValueError
                following = size if terminated and successor not in goals else successor
                yield state, action, following, float(p), float(p) * float(reward) if p else 0.0
        except (TypeError, ValueError):
            raise InputError(
                f"state {state!r}, action {action!r}: expected a list of (probability, next state, reward, "
                f"terminated), with states from 0 to {size - 1}, found {outcomes!r:.60}"
            ) from None


def _choices(table: Any) -> Iterator[tuple[tuple[Any, Any], Any]]:
    for state, choices in _entries(table, "a table"):
        limits.check("reading the table")
        for action, outcomes in _entries(choices, f"the actions of state {state}"):
            yield (state, action), outcomes


def _entries(given: Any, wanted: str) -> list[tuple[Any, Any]]:
    if not isinstance(given, Mapping | list | tuple):
        raise InputError(f"expected {wanted}, found {type(given).__name__}")
    return list(given.items() if isinstance(given, Mapping) else enumerate(given))
