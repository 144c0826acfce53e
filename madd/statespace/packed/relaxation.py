"""The relaxed task, in which a variable keeps every value that it has had and every outcome happens.

It is a set of rules over facts. A fact is a literal, or says that a tree can reach some value.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from madd.meta.numbers import Number
from madd.model.distribution import Distribution
from madd.runtime import work
from madd.statespace.packed.graph import AXIOM, GATE, GOAL, TRUE, WAIT, PlanningGraph, Rule
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.task import PackedTask
from madd.statespace.packed.trees import Condition, Field, Tree, bits

UNLIKELY = 0.3  # an outcome with a lower probability is avoided if there is another way

Literal = tuple[Field, int]
Way = tuple[tuple[int, ...], float]  # facts that together allow something, and how likely it then is


class Relaxation(PlanningGraph):
    """The rules that the goal can depend on. `literals` gives the number of each fact that is one."""

    def __init__(self, task: PackedTask) -> None:
        self._task, self._forest = task, task.forest
        self._numbers: dict[Hashable, int] = {"true": TRUE, "goal": GOAL}
        self._undefined: list[Any] = []
        self._found: list[Rule] = []
        self._ways: dict[Hashable, list[Way]] = {}
        self._branches: dict[Tree, dict[int | None, list[tuple[int, Tree]]]] = {}
        self._chances: dict[Tree, dict[int, float]] = {}
        self.literals: dict[Literal, int] = {}
        self._writers: dict[Field, list[tuple[int, Tree]]] = {}
        for number, operator in enumerate(task.operators):
            for field, tree in operator.tables:
                self._writers.setdefault(field, []).append((number, tree))
        self._found.append((GOAL, AXIOM, self._conjuncts(task.wanted)))
        while self._undefined:
            self._visits = 1
            self._define(self._undefined.pop())
            work.spend(2 * self._visits, "preparing the search")
        super().__init__(self._found, len(self._numbers), len(task.operators))

    def _number(self, fact: Hashable) -> int:
        if fact not in self._numbers:
            self._numbers[fact] = len(self._numbers)
            self._undefined.append(fact)
        return self._numbers[fact]

    def _define(self, fact: Any) -> None:
        head = self._numbers[fact]
        if isinstance(fact, Condition):
            self._found.append((head, GATE, self._conjuncts(fact)))
        elif isinstance(fact[0], Tree):
            self._found += ((head, AXIOM, way or (TRUE,)) for way, _ in self._ways_to(*fact))
        elif fact[0] != "unlikely":
            self.literals[fact] = head
            field, position = fact
            for number, tree in self._writers.get(field, ()):
                operator = self._task.operators[number]
                if field.ones == 1:  # an atom needs no achiever while it has the value
                    tree = self._forest.restrict(tree, field.mask, (1 - position) << field.shift)
                for way, chance in self._ways_to(tree, position, operator):
                    result = head if chance >= UNLIKELY else self._number(("unlikely", fact))
                    self._found.append((result, number, (self._number(operator.precondition), *way)))
        else:
            self._found.append((self._numbers[fact[1]], WAIT, (head,)))

    def _conjuncts(self, condition: Condition) -> tuple[int, ...]:
        facts = []
        for mask in dict.fromkeys(self._task.masks[shift] for shift in bits(condition.mask)):
            shift = next(bits(mask))
            facts.append(self._number((Field(shift, mask >> shift), (condition.value & mask) >> shift)))
        return (*facts, *(self._number((tree, 1, None)) for tree in condition.trees)) or (TRUE,)

    def _ways_to(self, root: Tree, position: int, operator: Operator | None) -> list[Way]:
        """The paths on which a tree can give the value. A subtree that others share becomes a fact."""
        operator = operator if root.reads >> self._forest.width else None  # only its draws matter
        key = root, position, operator
        if key not in self._ways:
            ways = self._ways[key] = []
            stack: list[tuple[Tree, Way]] = [(root, ((), 1.0))]
            while stack:
                tree, (facts, chance) = stack.pop()
                self._visits += 1
                if not tree.reads:
                    ways += ((facts, chance * float(p)) for i, p in _outcomes(tree) if i == position)
                elif tree is not root and tree.parents > 1 and tree.reads != tree.ones << tree.shift:
                    ways.append(((*facts, self._number((tree, position, operator))), chance))
                else:
                    for child, (test, p) in self._steps(tree, position, operator):
                        stack.append((child, (facts + test, chance * p)))
        return self._ways[key]

    def _steps(self, tree: Tree, position: int, operator: Operator | None) -> Iterator[tuple[Tree, Way]]:
        if tree not in self._branches:
            groups = self._branches[tree] = {}
            for i, child in enumerate(tree.children):
                for value in [None] if child.reads else dict(_outcomes(child)):
                    groups.setdefault(value, []).append((i, child))
        arrived, onward = (self._branches[tree].get(value, []) for value in (position, None))
        field = Field(tree.shift, tree.ones)
        drawn = dict(operator.draws).get(field) if operator else None
        for i, child in arrived + onward:
            if drawn:
                yield child, ((self._number((drawn, i, operator)),), self._likeliest(drawn).get(i, 0))
            elif child.reads and len(arrived) == len(tree.children) - 1:  # any other value would do as well
                yield child, ((), 1.0)
            else:
                yield child, ((self._number((field, i)),), 1.0)

    def _likeliest(self, table: Tree) -> dict[int, float]:
        """The greatest probability that a table gives to each value."""
        if table not in self._chances:
            chances = self._chances[table] = {}
            layer = {table}
            while layer:
                for i, p in (outcome for tree in layer if not tree.reads for outcome in _outcomes(tree)):
                    chances[i] = max(chances.get(i, 0), float(p))
                layer = {child for tree in layer for child in tree.children}
        return self._chances[table]


def _outcomes(leaf: Tree) -> Iterable[tuple[int, Number]]:
    return leaf.value.items() if isinstance(leaf.value, Distribution) else [(leaf.value, 1)]
