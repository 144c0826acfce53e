"""Linear systems of Markov chains that leak, so that x = Px + b has one solution."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab, splu

from madd.meta.mixture import Vector
from madd.runtime import limits

_FACTOR_UP_TO = 3000  # vertices in a cycle; a larger one may fill its factors, so iterating is tried first


def fixed_point(step: csr_array, earned: Vector, guess: Vector) -> Vector:
    system = eye_array(len(earned), format="csr") - step
    small = np.bincount(connected_components(step, connection="strong")[1]).max() <= _FACTOR_UP_TO
    solve = splu(system.tocsc()).solve if small else None
    values = guess.copy()
    for _ in range(3):  # each round solves for what the last one missed
        missing = earned - system @ values
        if solve is None:
            scale = np.abs(missing).max() or 1.0
            found, failed = bicgstab(
                system, missing / scale, rtol=1e-7, maxiter=500, callback=lambda _: limits.check()
            )
            if not failed:
                values += scale * found
                continue
            solve = splu(system.tocsc()).solve
        values += solve(missing)
    return values
