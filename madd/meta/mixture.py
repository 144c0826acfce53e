"""Mixtures: the abstract result of taking expectations, as stages of weighted sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import Indices
from madd.runtime.clock import setting_up

Vector = NDArray[Any]

_SPARSE_FROM = 200_000  # terms; from here on SciPy's fused loop repays importing it


def spans(starts: Indices, counts: Indices) -> Indices:
    """The ranges `starts[i] : starts[i] + counts[i]`, end to end."""
    ends = counts.cumsum()
    return np.repeat(starts - ends + counts, counts) + np.arange(ends[-1] if len(ends) else 0)


def offsets(counts: Any) -> Indices:
    """Where each of the runs of these lengths starts, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


@dataclass(frozen=True, eq=False)
class Stage:
    """Sums: number i adds `weight[weights[t]] * cell[sources[t]]` over `starts[i] <= t < starts[i + 1]`."""

    starts: Indices
    sources: Indices
    weights: Indices

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def width(self) -> int:
        """The number of terms that every sum has, or 0 if they differ."""
        counts = np.diff(self.starts)
        return int(counts[0]) if len(counts) and (counts == counts[0]).all() else 0

    def bind(self, weight: Vector, cells: int, sparse: bool) -> Callable[[Vector], Vector]:
        """The function from the cells to this stage's sums."""
        if sparse:
            with setting_up():
                from scipy.sparse import csr_array
            starts = self.starts.astype(self.sources.dtype) if len(self.sources) < 2**31 else self.starts
            return csr_array((weight[self.weights], self.sources, starts), (len(self), cells)).dot
        factors, sources = weight[self.weights], self.sources.astype(np.intp)
        if self.width != 2:
            return lambda cell: np.add.reduceat(factors * cell[sources], self.starts[:-1])
        p, q, i, j = (part.copy() for part in (factors[::2], factors[1::2], sources[::2], sources[1::2]))
        return lambda cell: p * cell.take(i, axis=0) + q * cell.take(j, axis=0)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A straight-line program over cells: first the `inputs`, then each stage's sums of earlier cells.

    Its result is the cells `outputs`. Weights are open, so it serves any probabilities of the same
    support. Vectors hold floats or exact numbers, with instances along a second axis if wanted.
    """

    inputs: int
    stages: tuple[Stage, ...]
    outputs: Indices

    @property
    def cells(self) -> int:
        return self.inputs + sum(map(len, self.stages))

    @property
    def terms(self) -> int:
        return sum(len(stage.sources) for stage in self.stages)

    @property
    def nbytes(self) -> int:
        arrays = [array for stage in self.stages for array in (stage.starts, stage.sources, stage.weights)]
        return self.outputs.nbytes + sum(array.nbytes for array in arrays)

    def bind(self, weight: Vector) -> Callable[[Vector], Vector]:
        """The function from inputs to outputs under these weights."""
        count = self.cells
        sparse = weight.ndim == 1 and weight.dtype == float and self.terms >= _SPARSE_FROM
        steps = [(len(stage), stage.bind(weight, count, sparse)) for stage in self.stages]

        def replay(inputs: Vector) -> Vector:
            cells = np.empty((count, *inputs.shape[1:]), np.result_type(inputs, weight))
            cells[: self.inputs] = inputs
            filled = self.inputs
            for size, step in steps:
                cells[filled : filled + size] = step(cells)
                filled += size
            return cells.take(self.outputs, axis=0)

        return replay

    @classmethod
    def from_tuples(
        cls, inputs: int, items: Indices, starts: Indices, weight_starts: Indices, outputs: Indices
    ) -> "Mixture":
        """From the leaves of a regression, each (row of weights, *cells), keeping those that outputs need.

        Cells that the row gives no weight are far out of range, and are skipped.
        """
        count = len(starts) - 1
        if outputs.max() < inputs:
            return cls(inputs, (), outputs)
        is_term = items < count
        is_term[starts[:-1]] = False
        sources = items[is_term]
        sizes = np.add.reduceat(is_term, starts[:-1], dtype=np.int64)
        firsts = offsets(sizes)

        # A cell's stage is its greatest distance from an output, so it runs before all that use it.
        distance = np.full(count, -1)
        wave, depth = np.unique(outputs), 0
        while len(wave := wave[wave >= inputs]):
            distance[wave] = depth
            wave, depth = np.unique(sources[spans(firsts[wave], sizes[wave])]), depth + 1

        renumbered, filled, stages = np.arange(count), inputs, []
        for level in reversed(range(depth)):
            members = np.flatnonzero(distance == level)
            renumbered[members] = np.arange(filled, filled + len(members))
            filled += len(members)
            terms = renumbered[sources[spans(firsts[members], sizes[members])]]
            weights = spans(weight_starts[items[starts[members]]], sizes[members])
            stages.append(Stage(offsets(sizes[members]), terms, weights))
        return cls(inputs, tuple(stages), renumbered[outputs])
