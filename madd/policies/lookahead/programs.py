"""Programs: arithmetic circuits in one flat array, in which probabilities multiply each other."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets
from madd.meta.diagram import Diagram
from madd.meta.expectation import expectation
from madd.meta.tallies import as_tally
from madd.runtime import work

Cell = int
Marginal = Mapping[int, Cell]  # the probability of each value index that a variable can have

ZERO, ONE = 0, 1  # cells that every assembler has

_WORK_PER_TERM = 2.0


class Program(NamedTuple):
    """The cells are the `inputs`, the `constants`, and then sums of products of earlier cells.

    Sum i adds `cell[left[t]] * cell[right[t]]` over `starts[i] <= t < starts[i + 1]`. If `clamped[i]`, it
    is then cut to the range from 0 to 1. The result is the cells `outputs`.
    """

    inputs: int
    constants: Vector
    starts: Indices
    left: Indices
    right: Indices
    clamped: Indices
    outputs: Indices

    @classmethod
    def of(cls, inputs: int, constants: Any, *indices: Any) -> "Program":
        """The program with its arrays in the types that the compiled loops take."""
        return cls(inputs, np.array(constants, np.float32), *(np.array(each, np.uint32) for each in indices))

    @property
    def cells(self) -> int:
        return self.inputs + len(self.constants) + len(self.clamped)

    @property
    def size(self) -> int:
        """The operations of one run."""
        return self.inputs + len(self.left) + len(self.outputs)


class Assembler:
    """Makes cells. Constants are folded, and equal sums are one cell."""

    def __init__(self) -> None:
        self._definitions: list[Any] = []  # a float, None for an input, or a sum's terms and its clamp
        self._cells: dict[Any, Cell] = {}
        self.constant(0)
        self.constant(1)

    def _cell(self, definition: Any) -> Cell:
        if (cell := self._cells.setdefault(definition, len(self._definitions))) == len(self._definitions):
            self._definitions.append(definition)
        return cell

    def constant(self, value: Any) -> Cell:
        return self._cell(float(value))

    def marginal(self, variable: Variable) -> Marginal:
        """New inputs, one for each value of a variable."""
        first = len(self._definitions)
        self._definitions += [None] * variable.arity
        return dict(enumerate(range(first, first + variable.arity)))

    def dot(self, pairs: Iterable[tuple[Cell, Cell]], clamped: bool = False) -> Cell:
        """The sum of the products of these pairs of cells."""
        known, terms, scaled = self._definitions, [], dict[Cell, float]()
        for a, b in pairs:
            if type(known[a]) is not float:
                a, b = b, a
            if type(known[a]) is not float:
                terms.append((a, b) if a < b else (b, a))
            elif type(known[b]) is float:
                scaled[ONE] = scaled.get(ONE, 0.0) + known[a] * known[b]
            else:
                scaled[b] = scaled.get(b, 0.0) + known[a]
        terms += [(self._cell(factor), cell) for cell, factor in scaled.items() if factor]
        if not terms or (len(terms) == 1 and terms[0][1] == ONE):
            value = scaled.get(ONE, 0.0)
            return self.constant(min(max(value, 0), 1) if clamped else value)
        if len(terms) == 1 and terms[0][0] == ONE and not clamped:
            return terms[0][1]
        return self._cell((tuple(sorted(terms)), clamped))

    def sum(self, cells: Iterable[Cell]) -> Cell:
        return self.dot((ONE, cell) for cell in cells)

    def product(self, cells: Iterable[Cell]) -> Cell:
        return reduce(lambda a, b: self.dot([(a, b)]), cells, ONE)

    def difference(self, first: Cell, second: Cell) -> Cell:
        return self.dot([(ONE, first), (self.constant(-1), second)])

    def mixture(self, parts: Iterable[tuple[Cell, Mapping[Any, Cell]]]) -> dict[Any, Cell]:
        """The weighted sum of some sparse vectors of cells."""
        pairs: dict[Any, list[tuple[Cell, Cell]]] = {}
        for weight, part in parts:
            for key, cell in part.items():
                pairs.setdefault(key, []).append((weight, cell))
        work.spend(_WORK_PER_TERM * sum(len(each) + 1 for each in pairs.values()), "compiling expectations")
        return {key: cell for key, each in pairs.items() if (cell := self.dot(each)) != ZERO}

    def expected(
        self, diagram: Diagram, marginals: Mapping[Any, Marginal], leaves: Iterable[Mapping[Any, Cell]]
    ) -> Mapping[Any, Cell]:
        """The mean of the sparse vectors in a diagram's slots, if its variables are independent.

        This replays the abstract result of the diagram's shape, or of its tally, on cells instead of numbers.
        """
        shape, vectors = diagram.shape, list(leaves)
        shape, variables, slots = as_tally(shape) or (shape, shape.variables, range(shape.slots))
        vectors = [vectors[slot] for slot in slots]
        given = ({0: ONE} if x is None else marginals[x] for x in variables)
        weights = [own.get(i, ZERO) for x, own in zip(shape.variables, given) for i in range(x.arity)]
        for stage in expectation(shape).stages if weights else ():
            edges = list(zip(stage.weights.tolist(), stage.sources.tolist()))
            for start, stop in pairwise(stage.starts.tolist()):
                ways: dict[int, list[Cell]] = {}
                for weight, source in edges[start:stop]:
                    if weights[weight] != ZERO:
                        ways.setdefault(source, []).append(weights[weight])
                first, *others = [vectors[i] for i in ways] or [{}]
                if shape is not diagram.shape and all(each == first for each in others):
                    vectors.append(first)  # a test of the tally that the diagram does without
                else:
                    vectors.append(self.mixture((self.sum(each), vectors[i]) for i, each in ways.items()))
        return vectors[-1]

    def mean(self, diagram: Diagram, marginals: Mapping[Any, Marginal], scale: float = 1.0) -> Cell:
        """The mean of a diagram of numbers, divided by the scale."""
        leaves = ({0: self.constant(float(value) / scale)} for value in diagram.values.tolist())
        return self.expected(diagram, marginals, leaves).get(0, ZERO)

    def program(self, inputs: Iterable[Marginal], outputs: Sequence[Cell]) -> Program:
        """The cells that these outputs need, as a program."""
        known, needed = self._definitions, set(outputs)
        for cell in reversed(range(len(known))):
            if cell in needed and type(known[cell]) is tuple:
                needed.update(*known[cell][0])
        given = [cell for marginal in inputs for cell in marginal.values()]
        constants, sums = ([i for i in sorted(needed) if type(known[i]) is kind] for kind in (float, tuple))
        place = {cell: i for i, cell in enumerate((*given, *constants, *sums))}
        return Program.of(
            len(given),
            [known[cell] for cell in constants],
            offsets([len(known[cell][0]) for cell in sums]),
            *([place[term[side]] for cell in sums for term in known[cell][0]] for side in (0, 1)),
            [known[cell][1] for cell in sums],
            [place[cell] for cell in outputs],
        )
