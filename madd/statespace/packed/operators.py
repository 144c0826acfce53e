"""Actions on packed states, and what is left of an action when some variables are known."""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

from madd.meta.numbers import Number
from madd.model.distribution import Distribution
from madd.model.mdp import Action
from madd.statespace.packed.effort import count, require_room
from madd.statespace.packed.trees import Condition, Field, Forest, Tree, bits, linked, union

Table = tuple[Field, Tree]  # a variable or a draw, and the distribution of its next value
Outcomes = tuple[tuple[int, int], ...]  # new values for the bits that are written, and their weights


class Effect:
    """Some tables, with their draws. Where the `guard` fails, they keep the values of the state and `old`."""

    def __init__(
        self,
        forest: Forest,
        tables: Sequence[Table],
        draws: Sequence[Table],
        guard: Condition | None = None,
        old: int = 0,
    ) -> None:
        self._draws, self._guard, self._old = draws, guard, old
        self.writes = sum(field.mask for field, _ in tables)
        tested = union(tree.reads for _, tree in (*tables, *draws))
        self.reads = (tested | guard.reads | self.writes if guard else tested) & (1 << forest.width) - 1
        self.scale = math.prod(tree.scale for _, tree in (*tables, *draws))  # the sum of a state's weights

        # A table that gives 0 while all that it reads is 0 needs a look only if one of those bits is set.
        zero = forest.leaf(Distribution.certain(0))
        self._always: list[Table] = []
        self._woken: dict[int, list[Table]] = {}
        for table in tables:
            field, tree = table
            if forest.restrict(tree, tree.reads, 0) is not zero:
                self._always.append(table)
                continue
            only_deletes = tree.reads & field.mask and forest.restrict(tree, field.mask, 0) is zero
            for shift in bits(field.mask if only_deletes else tree.reads):
                self._woken.setdefault(shift, []).append(table)
        self._wakers = sum(1 << shift for shift in self._woken)
        self.known: dict[int, Outcomes] = {}  # by `state & reads`

    def outcomes(self, state: int) -> Outcomes:
        state &= self.reads
        if state not in self.known:
            idle = self._guard and not self._guard.holds(state)
            self.known[state] = (
                ((state & self.writes | self._old, self.scale),) if idle else self._drawn(state)
            )
        return self.known[state]

    def _drawn(self, state: int) -> Outcomes:
        worlds: list[tuple[int, Number]] = [(state, self.scale)]
        for (shift, _), tree in self._draws:
            worlds = [(world | i << shift, p * q) for world, p in worlds for i, q in tree.at(world).items()]
            require_room(len(worlds))
        count(len(worlds) * (len(self._always) + len(self._woken)))
        weights: dict[int, int] = {}
        for world, weight in worlds:
            sure, branches = 0, [(0, weight)]
            woken = {table for shift in bits(world & self._wakers) for table in self._woken[shift]}
            for (shift, _), tree in (*self._always, *sorted(woken, key=itemgetter(0))):
                row = tree.at(world)
                if len(row.support) == 1:
                    sure |= row.support[0] << shift
                else:
                    require_room(len(weights) + len(branches) * len(row.support))
                    branches = [(new | i << shift, p * q) for new, p in branches for i, q in row.items()]
            for new, p in branches:
                weights[new | sure] = weights.get(new | sure, 0) + int(p)
        return tuple(weights.items())


class Case:
    """An operator under a belief that knows some variables.

    It needs `precondition` of the others. It flips the known bits in `flips`, and `tables` do the rest.
    """

    def __init__(self, operator: "Operator", precondition: Condition, known: int, uncertain: int) -> None:
        self._forest = forest = operator.forest
        fixed, state = operator.scope & ~uncertain, known
        self.precondition, self._known, self._operator = precondition, known, operator
        self._draws: list[Table] = []
        for field, tree in operator.draws:
            tree = forest.restrict(tree, fixed, state)
            if tree.reads or not tree.value.is_certain:
                self._draws.append((field, tree))
            else:
                fixed, state = fixed | field.mask, state | tree.value.support[0] << field.shift
        self.flips = 0
        self.tables: list[Table] = []
        self._sure: list[Table] = []
        for field, tree in operator.tables:
            tree = forest.restrict(tree, fixed, state)
            if tree.reads or field.mask & uncertain or not tree.value.is_certain:
                if not _keeps(field, tree):
                    self.tables.append((field, tree))
            elif flips := (known ^ tree.value.support[0] << field.shift) & field.mask:
                self.flips |= flips
                self._sure.append((field, tree))
        self._draws = needed_draws(self.tables, self._draws)
        self.scope = precondition.reads | _scope(self.tables + self._draws)
        self._splits: dict[tuple[int, ...], list[tuple[int, Effect]]] = {}

    def effects(self, factors: tuple[int, ...]) -> list[tuple[int, Effect]]:
        """The tables in independent groups, each with its scope, given the masks of the factors in reach."""
        if factors not in self._splits:
            own = (field.mask | tree.reads for field, tree in self.tables + self._draws)
            self._splits[factors] = [
                (scope, Effect(self._forest, tables, needed_draws(tables, self._draws)))
                for scope in linked((*factors, *own))
                if (tables := [table for table in self.tables if table[0].mask & scope])
            ]
        return self._splits[factors]

    @cached_property
    def guarded(self) -> Effect:
        """All that the operator does, where its precondition holds, and nothing elsewhere."""
        tables = self.tables + self._sure
        old = self._known & sum(field.mask for field, _ in tables)
        return Effect(self._forest, tables, self._draws, self.precondition, old)


class Operator:
    """An action, without the tables that cannot bear on the goal."""

    def __init__(
        self, action: Action, forest: Forest, precondition: Condition, tables: list[Table], draws: list[Table]
    ) -> None:
        self.action, self.name, self.forest, self.precondition = action, action.name, forest, precondition
        self.tables, self.draws = tables, draws
        # All variables that are read or written.
        self.scope = precondition.reads | _scope(tables + draws) & (1 << forest.width) - 1
        self._cases: dict[tuple[int, int], Case | None] = {}

    def may_apply(self, known: int, uncertain: int) -> bool:
        """Whether the precondition has no literal that is known to be false."""
        return not (known ^ self.precondition.value) & self.precondition.mask & ~uncertain

    def case(self, known: int, uncertain: int) -> Case | None:
        """None if the precondition is known to fail."""
        key = known & self.scope, uncertain & self.scope
        if key not in self._cases:
            left = self.forest.settle(self.precondition, self.scope & ~uncertain, known)
            self._cases[key] = None if left is None else Case(self, left, *key)
        return self._cases[key]

    @cached_property
    def effect(self) -> Effect:
        return Effect(self.forest, self.tables, self.draws)


def needed_draws(tables: Sequence[Table], draws: Sequence[Table]) -> list[Table]:
    """The draws that the tables test, directly or through other draws."""
    reads, needed = union(tree.reads for _, tree in tables) if draws else 0, []
    for field, tree in reversed(draws):
        if field.mask & reads:
            needed.append((field, tree))
            reads |= tree.reads
    return needed[::-1]


def _scope(tables: Sequence[Table]) -> int:
    return union(field.mask | tree.reads for field, tree in tables)


def _keeps(field: Field, tree: Tree) -> bool:
    return tree.reads == field.mask and all(
        child.value.support == (i,) for i, child in enumerate(tree.children)
    )
