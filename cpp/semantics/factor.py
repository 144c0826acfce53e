"""Factors: the independent pieces of a belief, each a distribution over some variables."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import Any

from gmpy2 import mpq

from cpp.semantics.independence import independent_groups
from madd.base.variables import Variable
from madd.meta.diagram import Diagram, align, reduce
from madd.meta.numbers import Number
from madd.meta.order import by_rank
from madd.runtime import limits


@dataclass(frozen=True)
class Factor:
    """A distribution over `variables`, in order of rank. The diagram need not test them all."""

    variables: tuple[Variable, ...]
    diagram: Diagram

    @classmethod
    def joint(cls, factors: Sequence["Factor"]) -> "Factor":
        if len(factors) == 1:
            return factors[0]
        variables = sorted((x for factor in factors for x in factor.variables), key=by_rank)
        return cls(tuple(variables), reduce("*", [factor.diagram for factor in factors], 1))

    @classmethod
    def proportional(cls, variables: tuple[Variable, ...], weights: Diagram) -> "Factor":
        return cls(variables, Diagram(weights.shape, weights.values / _total(weights, variables)))

    @classmethod
    def listed(
        cls,
        variables: tuple[Variable, ...],
        column: Callable[[Variable], Iterable[int]],
        chances: Iterable[Number],
    ) -> "Factor":
        """From the chances of some outcomes, and for each variable its positions in them.

        Outcomes that end alike share a numbered tail, so "one of n" with equal chances takes 2n nodes.
        """
        leaves: dict[Number, int] = {}
        tails = [leaves.setdefault(p, len(leaves)) for p in chances]
        layers: list[list[tuple[int, int]]] = []  # for each tail, its first position and the tail after that
        for variable in reversed(variables):
            limits.check("building a belief")
            numbers: dict[tuple[int, int], int] = {}
            tails = [numbers.setdefault(link, len(numbers)) for link in zip(column(variable), tails)]
            layers.append(list(numbers))
        layers.reverse()
        values = list(leaves)

        def branches(node: Any) -> tuple[Variable, list[Any]] | None:
            if not isinstance(node, tuple):
                return None
            limits.check("building a belief")
            depth, members = node
            groups: list[list[int]] = [[] for _ in range(variables[depth].arity)]
            for position, rest in map(layers[depth].__getitem__, members):
                groups[position].append(rest)
            if depth + 1 == len(variables):
                return variables[depth], [sum(values[leaf] for leaf in group) for group in groups]
            return variables[depth], [(depth + 1, tuple(group)) if group else 0 for group in groups]

        return cls(variables, Diagram.from_graph((0, tuple(tails)), branches, lambda p: p))

    def without(self, variables: Iterable[Variable]) -> "Factor":
        """The marginal distribution of the other variables."""
        gone = set(variables)
        kept = tuple(x for x in self.variables if x not in gone)
        if len(kept) == len(self.variables):
            return self
        return Factor(kept, self.diagram.sum_out(*gone) if kept else Diagram.constant(1))

    def mean(self, diagram: Diagram) -> Number:
        """The expected value of a diagram that tests only this factor's variables."""
        shape, (mine, theirs) = align([self.diagram, diagram])
        return _total(Diagram(shape, mine * theirs), self.variables)

    def split(self) -> list["Factor"]:
        """The same distribution as a product of as many factors as possible."""
        if len(self.variables) < 2:
            return [self] if self.variables else []
        diagram = self.diagram
        groups, tested = independent_groups(diagram), set(diagram.variables)
        if len(groups) == 1 and len(tested) == len(self.variables):
            return [self]
        point = diagram.witness()
        pieces = [
            Factor.proportional(group, diagram.fix({x: point[x] for x in tested.difference(group)}))
            for group in groups
        ]
        pieces += [Factor.proportional((x,), Diagram.constant(1)) for x in self.variables if x not in tested]
        return pieces if len(groups) < 2 or Factor.joint(pieces) == self else [self]

    @property
    def support(self) -> Diagram:
        """1 where the probability is positive."""
        return self.diagram.apply(">", 0)

    @cached_property
    def size(self) -> int:
        """The number of assignments with a positive probability."""
        return int(_total(self.diagram.map(lambda value: int(value > 0)), self.variables))

    @property
    def certain_position(self) -> int | None:
        """The position of the value that a factor over one variable is sure of, if there is one."""
        if len(self.variables) > 1 or 1 not in self.diagram.values.tolist():
            return None
        return self.diagram.witness().get(self.variables[0], 0)

    def assignments(self) -> Iterator[tuple[tuple[int, ...], Number]]:
        """The positions of the variables' values in each possible assignment, the likeliest first."""
        diagram, nodes = self.diagram, self.diagram.shape.meta.nodes()
        best: dict[int, Number] = {~slot: value for slot, value in enumerate(diagram.values.tolist())}
        for node, (_, children) in enumerate(nodes):
            best[node] = max(map(best.__getitem__, children))
        newest = count(0, -1)  # ties go to the deepest, so each assignment takes one descent
        heap: list[Any] = [(-best[len(nodes) - 1], 0, len(nodes) - 1, ())]
        while heap:
            limits.check("listing states")
            bound, _, node, positions = heappop(heap)
            if len(positions) == len(self.variables):
                yield positions, -bound
                continue
            variable = self.variables[len(positions)]
            tested = node >= 0 and diagram.variables[nodes[node][0]] == variable
            for position in reversed(range(variable.arity)):
                child = nodes[node][1][position] if tested else node
                if best[child]:
                    heappush(heap, (-best[child], next(newest), child, (*positions, position)))


def _total(diagram: Diagram, scope: tuple[Variable, ...]) -> Number:
    """The diagram's sum over all assignments to the scope, which holds every variable that it tests."""
    nodes, values = diagram.shape.meta.nodes(), diagram.values.tolist()
    means = [0] * len(nodes) + values[::-1]  # the child ~i, which counts from the end, is the i-th value
    for node, (_, children) in enumerate(limits.watched(nodes, len(nodes), "adding up a belief")):
        means[node] = sum(map(means.__getitem__, children), mpq(0)) / len(children)
    return mpq(means[len(nodes) - 1]) * math.prod(x.arity for x in scope)
