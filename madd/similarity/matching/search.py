"""Finding mappings: refine colours, single out a value where classes stay large, and prove what is left.

Symmetries of the target that turn up on the way prune the search, as in McKay's nauty.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.runtime.recursion import Recursion, recursive
from madd.similarity.matching.graph import Colours, Graph, digest, mix
from madd.similarity.matching.renaming import Label, Prover, Renaming, labelling, matched, plain

Found = tuple[Renaming, Indices]  # a proved mapping, and the number of each value's image


def find_mapping(source: Graph, target: Graph, numbers: bool) -> Renaming | None:
    """A proved mapping of shapes, or of `numbers` too; if possible, one that takes start to start."""
    if source.fingerprint != target.fingerprint:
        return None
    label = labelling(source.form, target.form) if numbers else None
    a, b = _Side(source, label), _Side(target, label)
    for colours in ((a.at_start(), b.at_start()), (source.by_shapes, target.by_shapes)):
        if found := _mapping(_Goal(a, a.refined(colours[0]), b, b.refined(colours[1]))):
            return found[0]
    return None


def find_symmetries(graph: Graph, fixed_values: int = 0) -> tuple[list[Renaming], int]:
    """Generators of the group of renamings that keep a model's numbers, and the order of that group.

    The first `fixed_values` values stay where they are.
    """
    side = _Side(graph, labelling(graph.form))
    marks = np.zeros(len(graph.blank), np.uint64)
    marks[:fixed_values] = np.arange(1, fixed_values + 1)
    chain = [side.refined(mix(graph.blank, marks))]
    while len(cell := side.cell(chain[-1])):
        chain.append(side.singled(chain[-1], cell[0]))
    sizes = []
    for colours, fixed in reversed(list(pairwise(chain))):
        first, *others = side.cell(colours).tolist()
        orbit, apart = side.orbit([first], colours), set()
        for value in others:
            if value not in orbit and value not in apart:
                if found := _mapping(_Goal(side, fixed, side, side.singled(colours, value))):
                    side.symmetries.append(found)
                    orbit = side.orbit([first], colours)
                else:
                    apart |= side.orbit([value], colours)
        sizes.append(len(orbit))
    return [renaming for renaming, _ in side.symmetries], math.prod(sizes)


@dataclass(eq=False)
class _Side:
    """One of the two graphs of a search, with the `symmetries` of it that have turned up."""

    graph: Graph
    label: Label | None
    symmetries: list[Found] = field(default_factory=list)

    @cached_property
    def labels(self) -> Colours:
        return self.graph.labels(self.label)

    @cached_property
    def prove(self) -> Prover:
        return Prover(self.graph.form, self.label)

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        return [(plain(x), spell(value)) for x in self.graph.form.variables for value in x.values]

    def refined(self, colours: Colours) -> Colours:
        return self.graph.refined(colours, self.labels)

    def variables(self, colours: Colours) -> Iterator[tuple[Variable, int]]:
        return zip(self.graph.form.variables, self.graph.of_variables(colours).tolist())

    def sorted(self, owners: Indices, colours: Colours) -> Indices:
        """The values in the order of their owners, then of their colours, and then of their spelling."""
        return np.lexsort((np.array([value for _, value in self.names], str), colours[: len(owners)], owners))

    def at_start(self) -> Colours:
        """Colours that mark the values which the first state can have."""
        graph, initial = self.graph, self.graph.form.mdp.initial
        marks = np.zeros(len(graph.blank), np.uint64)
        for x, table in initial.effects.items() if initial else ():
            marks[[graph.first[x] + i for each in table.values for i in each.support]] = 1
        return mix(graph.by_shapes, marks)

    def singled(self, colours: Colours, value: int) -> Colours:
        return self.refined(mix(colours, (np.arange(len(colours)) == value).astype(np.uint64)))

    def cell(self, colours: Colours) -> Indices:
        """The smallest class of two or more values; empty if there is none."""
        values = colours[: self.graph.values]
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) == len(values):
            return np.empty(0, np.intp)
        return np.flatnonzero(values == distinct[np.where(counts > 1, counts, len(values) + 1).argmin()])

    def orbit(self, values: list[int], colours: Colours) -> set[int]:
        """Where the known symmetries that keep these colours can take the values."""
        own = colours[: self.graph.values]
        moves = np.array([image for _, image in self.symmetries if (own[image] == own).all()], np.intp)
        reached, frontier = set(values), values
        while frontier and len(moves):
            frontier = list(set(moves[:, frontier].ravel().tolist()) - reached)
            reached.update(frontier)
        return reached


@dataclass(eq=False)
class _Goal:
    """A mapping from `a` to `b` that takes my colours to theirs."""

    a: _Side
    mine: Colours
    b: _Side
    theirs: Colours


def _search(goal: _Goal) -> Recursion[_Goal, Found | None]:
    a, mine, b, theirs = goal.a, goal.mine, goal.b, goal.theirs
    if digest(mine) != digest(theirs):
        return None
    cell = a.cell(mine)
    if (found := _guess(a, mine, b, theirs, is_forced=not len(cell))) or not len(cell):
        return found
    value = int(cell[0])
    fixed = a.singled(mine, value)
    candidates = np.flatnonzero(theirs[: b.graph.values] == mine[value]).tolist()
    failed: dict[int, Colours] = {}
    hopeless: set[int] = set()
    for image in sorted(candidates, key=lambda image: b.names[image] != a.names[value]):
        if image in hopeless:
            continue
        colours = b.singled(theirs, image)
        for other in failed.values():
            if symmetry := (yield _Goal(b, other, b, colours)):
                b.symmetries.append(symmetry)
                break
        else:
            if found := (yield _Goal(a, fixed, b, colours)):
                return found
            failed[image] = colours
        hopeless = b.orbit(list(failed), theirs)
    return None


_mapping = recursive(_search, memoise=False)  # it goes one level deep for each variable


def _guess(a: _Side, mine: Colours, b: _Side, theirs: Colours, is_forced: bool) -> Found | None:
    """Pair the members of each class by name or in order, and see whether that is a mapping."""
    variables = matched(a.variables(mine), b.variables(theirs))
    if variables is None:
        return None
    owners = np.array([b.graph.first[y] for y in variables.values()], np.intp)[a.graph.variable_of]
    image = np.empty(a.graph.values, np.intp)
    image[a.sorted(owners, mine)] = b.sorted(b.graph.variable_of, theirs)
    if not is_forced:  # one round on distinct colours is a quick test that nearly always tells
        left, right = mine.copy(), theirs.copy()
        left[: len(image)], right[: len(image)] = image, np.arange(len(image))
        if digest(a.graph.step(left, a.labels)) != digest(b.graph.step(right, b.labels)):
            return None
    places, first = (image - owners).tolist(), a.graph.first
    positions = {x: tuple(places[first[x] : first[x] + x.arity]) for x in variables}
    proved = b.prove(a.graph.form, Renaming(variables, positions))
    return None if proved is None else (proved, image)
