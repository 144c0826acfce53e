"""Products, each of which tests some variables: as weighted sums, which are fitted values, and as rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from numbers import Integral
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram, reduce
from madd.model.states import State, row_of
from madd.policies.lookahead import loops
from madd.policies.lookahead.programs import Assembler, Program
from madd.policies.rules import Rule
from madd.runtime import limits, work
from madd.runtime.errors import InputError
from madd.runtime.text import counted

_SPELT_OUT = 15  # nodes of a diagram
_MERGED = 3  # variables of a diagram, that may take in the products of some of them


class Literal(NamedTuple):
    """The test that the value index of the variable in this column is from `low` to `high`."""

    column: int
    low: int
    high: int


Product = tuple[Literal, ...]  # of different variables; the empty one is the constant 1


def products_program(variables: Sequence[Variable], products: Sequence[Product]) -> Program:
    """The program from marginals to the probability of each product."""
    cells = Assembler()
    state = [cells.marginal(x) for x in variables]
    tests = {test for product in products for test in product}
    holds = {t: cells.sum(state[t.column][i] for i in range(t.low, t.high + 1)) for t in sorted(tests)}
    return cells.program(state, [*(cells.product(map(holds.__getitem__, each)) for each in products)])


@dataclass(frozen=True, eq=False)
class DecisionList:
    """Rules in order: the first of the `products` that holds in a state gives it one of the `actions`."""

    variables: tuple[Variable, ...]
    products: tuple[Product, ...]
    actions: Indices

    @cached_property
    def _program(self) -> Program:
        work.spend(4 * sum(map(len, self.products)), "compiling rules")
        return products_program(self.variables, self.products)

    def choose(self, marginals: Vector, otherwise: Indices) -> Indices:
        holds = loops.run(self._program, marginals) > 0
        return np.where(holds.any(axis=0), self.actions[holds.argmax(axis=0)], otherwise)

    def rules(self, names: Sequence[str]) -> Iterator[Rule]:
        for product, action in zip(self.products, self.actions):
            yield Rule([(self.variables[i], range(low, high + 1)) for i, low, high in product], names[action])


def _branches(x: Variable, parts: list[str]) -> str:
    if x.is_boolean:
        return f"({x} ? {parts[1]} : {parts[0]})"
    cases = []
    for part, run in groupby(zip(x.values, parts), itemgetter(1)):
        first, *others = (spell(value) for value, _ in run)
        cases.append(f"{first} to {others[-1]}: {part}" if others else f"{first}: {part}")
    return f"({x} is {', '.join(cases)})"


@dataclass(frozen=True, eq=False)
class FeatureValues:
    """A weighted sum of the outputs of a program on the marginals.

    `weights[k, i]` is the weight of feature i with k + 1 steps to go. The last row serves for more.
    """

    program: Program
    weights: Vector

    noun = "feature"

    def with_steps(self, steps: int | None) -> Vector:
        """The weights with so many `steps` to go, or with the most."""
        if steps is not None and not (isinstance(steps, Integral) and steps > 0):
            raise InputError(f"expected a number of steps to go, from 1, found {steps!r}")
        return self.weights[-1 if steps is None else min(steps, len(self.weights)) - 1]

    def text(self, steps: int | None = None) -> str:
        """The weights with so many `steps` to go."""
        return "  weights: " + ", ".join(f"{x:.3g}" for x in self.with_steps(steps))

    def __repr__(self) -> str:
        steps, count = self.weights.shape
        return f"{type(self).__name__}({counted(count, self.noun)}, for 1 to {steps} steps to go)"


@dataclass(frozen=True, eq=False, repr=False)
class FittedValues(FeatureValues):
    """Values whose features are products of tests, with a row of `weights` for each number of steps to go."""

    variables: tuple[Variable, ...]
    products: tuple[Product, ...]

    noun = "product"

    def diagrams(self, steps: int | None = None) -> list[Diagram]:
        """Small diagrams that add up to the values with so many `steps` to go, by default the most.

        The constant comes first, and then the others by the width of their range.
        """
        groups: dict[frozenset[int], list[Diagram]] = {frozenset(): []}
        terms = zip(self.products, self.with_steps(steps).tolist())
        for product, weight in sorted(terms, key=lambda term: -len(term[0])):
            limits.check("making diagrams of the fitted values")
            scope = frozenset(test.column for test in product)
            home = next((each for each in groups if scope and scope <= each and len(each) <= _MERGED), scope)
            groups.setdefault(home, []).append(
                reduce("*", map(self._indicator, product), 1).floats() * weight
            )
        constant, *others = (reduce("+", parts, 0.0) for parts in groups.values())
        return [constant, *sorted(others, key=lambda each: -np.ptp(each.values))]

    def _indicator(self, test: Literal) -> Diagram:
        x = self.variables[test.column]
        return Diagram.table(x, [int(test.low <= i <= test.high) for i in range(x.arity)])

    def text(self, steps: int | None = None, top: int = 8) -> str:
        """The first `top` of the `diagrams` for so many `steps` to go, a line for each, and how many more there are."""

        def line(diagram: Diagram) -> str:
            if diagram.size > _SPELT_OUT:
                low, high = diagram.values.min(), diagram.values.max()
                return f"from {low:.3g} to {high:.3g}, by {', '.join(diagram.variables)}"
            text = diagram.shape.fold((f"{x + 0:.3g}" for x in diagram.values), _branches)
            return text if diagram.is_constant else text[1:-1]

        diagrams = self.diagrams(steps)
        rest = [f"{counted(len(diagrams) - top, 'smaller diagram')}"] * (len(diagrams) > top)
        return "  " + "\n+ ".join([*map(line, diagrams[:top]), *rest])

    def __call__(self, state: State, steps: int | None = None) -> float:
        """A `state`'s value with so many `steps` to go. It serves to rank states, and is no estimate of a return."""
        row = row_of(self.variables, state)
        holds = [all(low <= row[column] <= high for column, low, high in each) for each in self.products]
        return float(self.with_steps(steps) @ holds)

    def __str__(self) -> str:
        return self.text()
