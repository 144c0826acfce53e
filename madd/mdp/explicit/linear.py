"""Linear systems of Markov chains that leak, so that x = Px + b has one solution."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, splu

from madd.meta.mixture import Vector
from madd.runtime import limits
from madd.runtime.apart import apart
from madd.runtime.errors import LimitReached, MemoryLimit

_FACTOR_UP_TO = 3000  # vertices in a cycle; a larger one may fill its factors, so iterating is tried first
# SuperLU cannot be interrupted, so it runs in this process only for a fraction of a second.
_QUICK_WORK, _QUICK_SIZE = 2 * 10**9, 200_000
_DOING = "solving a linear system"


class _Stalled(Exception):
    """Iterating did not converge."""


class TooCoarse(LimitReached):
    """A chain leaks less than floats can tell from nothing."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(
            reason or "floating point is too coarse to bound this model's values: its episodes last too long"
        )


def fixed_point(step: csr_array, earned: Vector, guess: Vector, may_iterate: bool = True) -> Vector:
    """The solution, refined to the precision of the arguments, which may be finer than doubles."""
    system = eye_array(len(earned), format="csr") - step
    doubles = system.astype(float, copy=False)
    if (
        may_iterate
        and np.bincount(connected_components(doubles, connection="strong")[1]).max() > _FACTOR_UP_TO
    ):
        with suppress(_Stalled):
            return _refined(system, earned, guess, partial(_iterated, doubles))
    if _is_quick_to_factor(doubles):
        return _by_factors(system, earned, guess)
    return apart(_DOING, _by_factors, system, earned, guess)


def _refined(system: csr_array, earned: Vector, guess: Vector, solve: Callable[[Vector], Vector]) -> Vector:
    values, sizes = guess.copy(), abs(system)
    for _ in range(3):  # each round solves for what the last one missed
        missing = earned - system @ values
        if not np.isfinite(missing).all():
            raise TooCoarse
        # What rounding leaves in the rows of huge values would drown the rest.
        missing[np.abs(missing) <= 2 * np.finfo(values.dtype).eps * (sizes @ np.abs(values))] = 0
        if not missing.any():
            break
        values += solve(missing.astype(float))
    return values


def _iterated(system: csr_array, missing: Vector) -> Vector:
    scale = np.abs(missing).max() or 1.0
    with np.errstate(all="ignore"):  # diverging is one more way to stall
        found, failed = bicgstab(
            system, missing / scale, rtol=1e-7, maxiter=500, callback=lambda _: limits.check(_DOING)
        )
    if failed:
        raise _Stalled
    return scale * found


def _is_quick_to_factor(system: csr_array) -> bool:
    """Whether it is even in a band, which SuperLU's own order of elimination seldom fails to beat."""
    size = system.shape[0]
    widest = math.sqrt(_QUICK_WORK / size)
    if size <= widest:
        return True
    rows, columns = system.nonzero()
    if size > _QUICK_SIZE or np.bincount(np.concatenate((rows, columns))).max(initial=0) > 4 * widest:
        return False  # no such band holds a hub, and ordering its neighbours would take quadratic time
    place = reverse_cuthill_mckee(system).argsort()
    return bool(np.abs(place[rows] - place[columns]).max(initial=0) <= widest)


def _by_factors(system: csr_array, earned: Vector, guess: Vector) -> Vector:
    try:
        # A leaking chain needs no pivoting, which would mix huge values into rows that do not depend on them.
        factors = splu(system.astype(float, copy=False).tocsc(), diag_pivot_thresh=0)
    except RuntimeError as error:
        if "singular" in str(error):  # once rounded
            raise TooCoarse from None
        raise MemoryLimit(f"memory ran out while {_DOING}") from None  # SuperLU's other complaints
    return _refined(system, earned, guess, factors.solve)
