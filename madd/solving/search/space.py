"""A problem's states one at a time: their choices, and what the relaxed model says of them."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.problem import Problem
from madd.model.states import initial_states
from madd.policies.lookahead.values import Literal, Product
from madd.runtime import progress, work
from madd.statespace.packed.effort import require_room
from madd.statespace.packed.graph import TRUE
from madd.statespace.packed.operators import Operator, needed_draws
from madd.statespace.packed.relaxation import Relaxation
from madd.statespace.packed.task import PackedTask
from madd.statespace.packed.trees import Condition, Tree, bits

DOING = "searching from the start"

Outcomes = list[tuple[int, float]]  # states with their probabilities

_MAX_OUTCOMES = 4096
_WORLD = np.eye(1, 64)[0]  # the relaxed model is explored in a single world


class Partial(NamedTuple):
    """The states with `state & mask == value`."""

    mask: int
    value: int


class Estimate(NamedTuple):
    """The length of a relaxed plan and its first steps; and the layers to the goal, which no episode beats."""

    length: float
    helpful: list[int]
    layers: float


def _has_floats(diagram: Diagram) -> bool:
    leaves = diagram.values.tolist()
    return isinstance(leaves[0], Distribution) and any(float in map(type, x.probabilities) for x in leaves)


def _exact(chances: Distribution) -> Distribution:
    """Operators weigh outcomes in whole numbers."""
    return Distribution((i, exact(p)) for i, p in chances.items())


class Space(PackedTask):
    def __init__(self, problem: Problem) -> None:
        mdp = problem.mdp
        work.spend(sum(20 + 25 * len(action.transition.effects) for action in mdp.actions), DOING)
        if any(map(_has_floats, {id(each): each for each in mdp.diagrams()}.values())):
            mdp = mdp.map(lambda each: each.map(_exact) if _has_floats(each) else each)
        super().__init__(mdp.variables, mdp.goal or (), mdp.actions, set(mdp.variables))
        self._terminal = self.forest.false if mdp.terminal is None else self.forest.tree(mdp.terminal)
        self._relaxation = Relaxation(self)
        self._fields = [self.forest.fields[x] for x in mdp.variables]
        self._columns = {field.shift: column for column, field in enumerate(self._fields)}
        literals = self._relaxation.literals
        tests = [(fact, self._columns[field.shift], i) for (field, i), fact in literals.items()]
        self._facts, self._tested, self._values = np.array(tests, int).reshape(-1, 3).T
        self._useful = {(field.shift, i) for field, i in literals}
        self._powers = np.array([1 << i for field in self._fields for i in bits(field.ones)])
        rows, chances = initial_states(mdp.initial or DBN(), mdp.variables)
        self.first = list(zip(map(self._packed, rows.tolist()), (chances / chances.sum()).tolist()))
        self.estimate = lru_cache(2**17)(self._estimate)

        # Each operator waits on the bit that its precondition needs and that fewest others do.
        needs = [list(bits(each.precondition.value)) for each in self.operators]
        counts = np.bincount([shift for each in needs for shift in each] or [0])
        self._waiting: dict[int, list[int]] = {}
        for number, shifts in enumerate(needs):
            self._waiting.setdefault(min(shifts, key=counts.__getitem__, default=-1), []).append(number)

    def _packed(self, row: Iterable[int]) -> int:
        return sum(i << field.shift for i, field in zip(row, self._fields))

    def row(self, state: int) -> Indices:
        data = np.frombuffer(state.to_bytes(self.forest.width // 8 + 1, "little"), np.uint8)
        unpacked = np.unpackbits(data, count=self.forest.width, bitorder="little")
        if len(unpacked) == len(self._fields):
            return unpacked
        return np.add.reduceat(unpacked * self._powers, list(self._columns))

    def product(self, partial: Partial) -> Product:
        """A partial state as tests. Those for a value other than the first say most, so they lead."""
        columns = (self._columns[shift] for shift in bits(partial.mask) if shift in self._columns)
        found = [(i, partial.value >> self._fields[i].shift & self._fields[i].ones) for i in columns]
        return tuple(Literal(i, value, value) for i, value in sorted(found, key=lambda test: not test[1]))

    def is_goal(self, state: int) -> bool:
        return self.wanted.holds(state)

    def is_terminal(self, state: int) -> bool:
        return bool(self._terminal.at(state))

    def applicable(self, state: int) -> list[int]:
        """The numbers of the operators that apply in a state which is no goal."""
        if self.is_terminal(state):
            return []
        numbers = [i for shift in (-1, *bits(state)) for i in self._waiting.get(shift, ())]
        work.spend(8 + 0.15 * len(numbers), DOING)
        return sorted(i for i in numbers if self.operators[i].precondition.holds(state))

    def outcomes(self, state: int, number: int) -> Outcomes:
        """Raises TooManyStates if there are too many to list."""
        operator = self.operators[number]
        if len(operator.tables) + len(operator.draws) > 12:
            trees = (tree for _, tree in (*operator.draws, *operator.tables))
            known = (tree.at(state) for tree in trees if not tree.reads >> self.forest.width)
            require_room(math.prod(len(each.support) for each in known), _MAX_OUTCOMES)
        effect = operator.effect
        found = effect.outcomes(state)
        work.spend(2 + len(found), DOING)
        return [(state & ~effect.writes | new, weight / effect.scale) for new, weight in found]

    def moves(self, state: int, number: int) -> Outcomes:
        """The outcomes that change the state. After any other, the operator is just tried again."""
        return [each for each in self.outcomes(state, number) if each[0] != state]

    def _estimate(self, state: int) -> Estimate:
        progress.report(DOING, self.estimate.cache_info().misses)
        if self.is_terminal(state) and not self.is_goal(state):
            return Estimate(math.inf, [], math.inf)
        labels = np.zeros((self._relaxation.facts, 1), np.int64)
        labels[self._facts[self.row(state)[self._tested] == self._values]] = labels[TRUE] = -1
        length, _, helpful, _, arrivals = self._relaxation.explore(labels, _WORLD, False, False)
        if length < 0 or not len(arrivals):
            return Estimate(math.inf, [], math.inf)
        return Estimate(length, list(helpful), arrivals[0])

    def is_no_worse(self, state: int, other: int) -> bool:
        """Whether the state has every fact of the other that the relaxed model has a use for."""
        shifts = {next(bits(self.masks[shift])) for shift in bits(state ^ other)}
        return not any((shift, (other & self.masks[shift]) >> shift) in self._useful for shift in shifts)

    def goal_around(self, state: int) -> Partial:
        """The part of a goal state that makes it one."""
        mask = self._read_by(self.wanted, state)
        return Partial(mask, state & mask)

    def regressed(self, after: Partial, state: int, number: int) -> Partial:
        """The part of a state from which the operator can lead into `after`, as it can from the whole."""
        operator: Operator = self.operators[number]
        tables = [(field, tree) for field, tree in operator.tables if field.mask & after.mask]
        mask = after.mask & ~sum(field.mask for field, _ in tables)
        mask |= self._read_by(operator.precondition, state) | self._on_path(self._terminal, state)
        for _, tree in (*tables, *needed_draws(tables, operator.draws)):
            mask |= self._on_path(tree, state)
        return Partial(mask, state & mask)

    def progressed(self, before: Partial, number: int) -> list[Partial]:
        """What is known after each outcome of an operator, from any of some states in which it applies."""
        operator, mask = self.operators[number], before.mask
        for table in operator.tables:
            trees = (tree for _, tree in (table, *needed_draws([table], operator.draws)))
            is_known = not any(self._on_path(tree, before.value) & ~before.mask for tree in trees)
            mask = mask | table[0].mask if is_known else mask & ~table[0].mask
        return [Partial(mask, state & mask) for state, _ in self.outcomes(before.value, number)]

    def _read_by(self, condition: Condition, state: int) -> int:
        mask = condition.mask
        for tree in condition.trees:
            mask |= self._on_path(tree, state)
        return mask

    def _on_path(self, root: Tree, state: int) -> int:
        """The bits that a tree tests in a state, whatever is drawn."""
        mask, layer = 0, {root}
        while layer:
            below = set[Tree]()
            for tree in layer:
                if tree.shift >= self.forest.width:
                    below.update(tree.children)
                elif tree.reads:
                    mask |= tree.ones << tree.shift
                    below.add(tree.children[state >> tree.shift & tree.ones])
            layer = below
        return mask
