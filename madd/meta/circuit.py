"""Arithmetic circuits: the abstract result of taking expectations, as stages of weighted sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import Indices
from madd.meta import loops

Vector = NDArray[Any]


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
    def widest(self) -> int:
        """The most terms that a sum has."""
        return int(np.diff(self.starts).max(initial=0))

    @property
    def is_pairs(self) -> bool:
        return len(self.sources) == 2 * len(self) and self.widest == 2

    def bind(self, weight: Vector) -> Callable[[Vector], Vector]:
        """The function from the cells to this stage's sums."""
        factors, sources = weight[self.weights], self.sources.astype(np.intp)
        if not self.is_pairs:
            return lambda cell: np.add.reduceat(factors * cell[sources], self.starts[:-1])
        p, q, i, j = (part.copy() for part in (factors[::2], factors[1::2], sources[::2], sources[1::2]))
        return lambda cell: p * cell.take(i, axis=0) + q * cell.take(j, axis=0)


@dataclass(frozen=True, eq=False)
class Circuit:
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

    def bind(self, weight: Vector, fused: bool = False) -> "Replay":
        """The function from inputs to outputs under these weights."""
        return Replay(self, weight, fused)

    def then(self, other: "Circuit") -> "Circuit":
        """The other circuit fed with this one's outputs. Both index the same weights."""
        cells = np.concatenate((self.outputs, np.arange(self.cells, self.cells + other.cells - other.inputs)))
        stages = (Stage(s.starts, cells[s.sources], s.weights) for s in other.stages)
        return Circuit(self.inputs, (*self.stages, *stages), cells[other.outputs])

    @classmethod
    def side_by_side(cls, parts: Sequence["Circuit"], weight_offsets: Sequence[int]) -> "Circuit":
        """Circuits of the same inputs as one, whose outputs are theirs end to end."""
        inputs = filled = parts[0].inputs
        cells = [np.arange(part.cells) for part in parts]
        done = [inputs] * len(parts)
        stages = []
        for depth in range(max(len(part.stages) for part in parts)):
            level = [(i, part.stages[depth]) for i, part in enumerate(parts) if depth < len(part.stages)]
            for i, stage in level:
                cells[i][done[i] : done[i] + len(stage)] += filled - done[i]
                done[i], filled = done[i] + len(stage), filled + len(stage)
            sizes = np.concatenate([np.diff(stage.starts) for _, stage in level])
            sources = np.concatenate([cells[i][stage.sources] for i, stage in level])
            weights = np.concatenate([stage.weights + weight_offsets[i] for i, stage in level])
            stages.append(Stage(offsets(sizes), sources, weights))
        return cls(
            inputs, tuple(stages), np.concatenate([own[part.outputs] for own, part in zip(cells, parts)])
        )

    @classmethod
    def from_tuples(
        cls, inputs: int, items: Indices, starts: Indices, weight_starts: Indices, outputs: Indices
    ) -> "Circuit":
        """From a regression's weighted sums, each (row of weights, *cells), keeping those that outputs need.

        Cells that the row gives no weight are far out of range, and are skipped.
        """
        if outputs.max() < inputs:
            return cls(inputs, (), outputs)
        count = inputs + len(starts)
        is_term = items < count
        is_term[starts] = False
        sources = items[is_term]
        sizes = np.concatenate((np.zeros(inputs, int), np.add.reduceat(is_term, starts, dtype=np.int64)))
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
            weights = spans(weight_starts[items[starts[members - inputs]]], sizes[members])
            stages.append(Stage(offsets(sizes[members]), terms, weights))
        return cls(inputs, tuple(stages), renumbered[outputs])


class Replay:
    """A circuit with its weights. If `fused`, it takes floats, alone or in batches of `loops.LANES`."""

    def __init__(self, circuit: Circuit, weight: Vector, fused: bool) -> None:
        self.circuit, self.weight, self.fused = circuit, weight, fused
        ends = offsets([circuit.inputs, *map(len, circuit.stages)]).tolist()
        self._places = [slice(start, stop) for start, stop in pairwise(ends[1:])]
        self._count = ends[-1]
        self._steps = [] if fused else [stage.bind(weight) for stage in circuit.stages]

    def __call__(self, inputs: Vector) -> Vector:
        return self.cells(inputs).take(self.circuit.outputs, axis=0)

    def cells(self, inputs: Vector, out: Vector | None = None) -> Vector:
        """Every cell's value. Reusing `out` saves the system from mapping a large array afresh."""
        shape, cells = (self._count, *inputs.shape[1:]), out
        if cells is None:
            cells = (
                loops.aligned(shape) if self.fused else np.empty(shape, np.result_type(inputs, self.weight))
            )
        cells[: self.circuit.inputs] = inputs
        for place, step in zip(self._places, self._steps):
            cells[place] = step(cells)
        for place, stage in zip(self._places, self.circuit.stages if self.fused else ()):
            starts = stage.starts[:0] if stage.is_pairs else stage.starts
            arrays = cells[place], cells, starts, stage.sources, stage.weights, self.weight
            loops.run(loops.sums, len(stage), len(stage.sources), *arrays)
        return cells

    def reverse(self, cells: Vector, on_cells: Vector, on_weights: Vector) -> None:
        """Reverse-mode differentiation, in place: pass derivatives from sums down to inputs and weights."""
        for place, stage in zip(reversed(self._places), reversed(self.circuit.stages)):
            arrays = (
                on_cells[place],
                cells,
                stage.starts,
                stage.sources,
                stage.weights,
                self.weight,
                on_cells,
                on_weights,
            )
            loops.run(loops.sums_reversed, len(stage), len(stage.sources), *arrays, threads=False)
