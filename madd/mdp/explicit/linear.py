"""Linear systems of Markov chains that leak, so that x = Px + b has one solution."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab, splu

from madd.meta.mixture import Vector
from madd.runtime import limits
from madd.runtime.errors import LimitReached

_FACTOR_UP_TO = 3000  # vertices in a cycle; a larger one may fill its factors, so iterating is tried first


class TooCoarse(LimitReached):
    """A chain leaks less than floats can tell from nothing."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(
            reason or "floating point is too coarse to bound this model's values: its episodes last too long"
        )


def fixed_point(step: csr_array, earned: Vector, guess: Vector) -> Vector:
    """The solution, refined to the precision of the arguments, which may be finer than doubles."""
    system = eye_array(len(earned), format="csr") - step
    doubles = system.astype(float, copy=False)
    small = np.bincount(connected_components(doubles, connection="strong")[1]).max() <= _FACTOR_UP_TO
    solve = _factored(doubles) if small else None
    values = guess.copy()
    for _ in range(3):  # each round solves for what the last one missed
        missing = (earned - system @ values).astype(float)
        if not np.isfinite(missing).all():
            raise TooCoarse
        if solve is None:
            scale = np.abs(missing).max() or 1.0
            found, failed = bicgstab(
                doubles, missing / scale, rtol=1e-7, maxiter=500, callback=lambda _: limits.check()
            )
            if not failed:
                values += scale * found
                continue
            solve = _factored(doubles)
        values += solve(missing)
    return values


def _factored(system: csr_array) -> Callable[[Vector], Vector]:
    try:
        return splu(system.tocsc()).solve
    except RuntimeError:  # singular, once rounded
        raise TooCoarse from None
