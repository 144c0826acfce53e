"""Many backups of a small model in one compiled loop, as calling NumPy would take longer than each of them."""

from typing import Any, NamedTuple

import numpy as np

from madd.meta.circuit import Vector
from madd.runtime.kernels import Loop
from madd.solving.topological.sparse import sums_of
from madd.statespace.backup import Backup


class _Bound(NamedTuple):
    """A backup with its numbers: the choices of each state, and the terms of each sum."""

    starts: Any
    outputs: Any
    firsts: Any
    sources: Any
    chances: Any
    rewards: Any


def repeated(
    backup: Backup, weights: Vector, rewards: Vector, discount: float, value: Vector, count: int
) -> tuple[Vector, list[float], float]:
    """What `Bellman.leap` gives, for these rewards of the choices."""
    stage, value, changes = sums_of(backup.circuit), value.copy(), np.zeros(count)
    indices = backup.starts, backup.circuit.outputs, stage.starts, stage.sources
    bound = _Bound._make([*(each.astype(int) for each in indices), weights[stage.weights], rewards])
    size = count * (len(rewards) + len(stage.sources))
    largest = _repeat(size, bound, discount, value, np.empty(backup.circuit.cells), changes)
    return value, changes.tolist(), max(largest - float(abs(value).max()), 0)


@Loop
def _repeat(bound: _Bound, discount: float, value: Any, cells: Any, changes: Any) -> float:
    """Gives the largest size of a value that it backed up."""
    largest, (starts, outputs, firsts, sources, chances, rewards) = 0.0, bound
    for step in range(len(changes)):
        for s in range(len(value)):
            cells[s], largest = discount * value[s], max(largest, abs(value[s]))
        for i in range(len(firsts) - 1):
            total = 0.0
            for t in range(firsts[i], firsts[i + 1]):
                total += chances[t] * cells[sources[t]]
            cells[len(value) + i] = total
        for s in range(len(value)):
            best = value[s] if starts[s] == starts[s + 1] else -np.inf
            for c in range(starts[s], starts[s + 1]):
                best = max(best, rewards[c] + cells[outputs[c]])
            changes[step], value[s] = max(changes[step], abs(best - value[s])), best
    return largest
