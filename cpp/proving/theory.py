"""Propositional reasoning on BDDs, under the theorems that relate atoms and boxes to each other."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import combinations
from typing import TypeVar

from cpp.proving.outline import Moment, opposite
from cpp.proving.steps import Step, instances
from cpp.syntax.formula import (
    And,
    Atom,
    Box,
    Constant,
    Formula,
    Iff,
    Implies,
    Is,
    Knows,
    Not,
    Or,
    Plan,
    is_connective,
)
from cpp.syntax.rewriting import expansion
from madd.base.cudd.add import ADD
from madd.base.cudd.manager import Manager
from madd.runtime import limits
from madd.runtime.grouping import components
from madd.runtime.recursion import Recursion, each, recursive

Item = TypeVar("Item")
Cell = tuple[ADD, tuple[Formula, ...]]  # a set of valuations, and the conjuncts that pick it

_CONNECTIVES: dict[type, Callable[[ADD, ADD], ADD]] = {
    And: operator.and_,
    Or: operator.or_,
    Implies: lambda f, g: ~f | g,
    Iff: ADD.eq,
}


class Theory:
    """Atoms, boxes and inequalities are the BDDs' variables. `possible` is where all `theorems` hold."""

    def __init__(self) -> None:
        self.expand, self._manager = expansion(), Manager()
        self.never, self.possible = self._manager.constant(0), self._manager.constant(1)
        self.theorems: dict[Step, ADD] = {}
        self._bdd, self._variables = recursive(self._define), 0
        self.atoms = cache(lambda meaning: [x.name for x in meaning.support])

    def _define(self, formula: Formula) -> Recursion[Formula, ADD]:
        if isinstance(formula, Constant):
            return self._manager.constant(formula.value)
        if not is_connective(formula):
            self._variables += 1
            return self._manager.variable(str(self._variables))
        parts: list[ADD] = yield from each(formula.children)
        return ~parts[0] if isinstance(formula, Not) else reduce(_CONNECTIVES[type(formula)], parts)

    def meaning(self, formula: Formula) -> ADD:
        return self._bdd(self.expand(formula))

    def key(self, formula: Formula) -> ADD:
        """The same for two formulas exactly if the theorems make them equivalent."""
        return self.meaning(formula) & self.possible

    def excludes(self, meaning: ADD) -> bool:
        return meaning & self.possible == self.never

    def tautology(self, formula: Formula) -> Step:
        """The step for a formula that follows from the theorems so far, citing no more of them than it must."""
        known = dict(self.theorems)
        return Step(formula, "TAUT", lambda: self._needed(known, ~self.meaning(formula)))

    def _needed(self, premises: Mapping[Item, ADD], rest: ADD) -> list[Item]:
        """A minimal set of the premises that contradicts the rest, as all of them do."""
        kept: list[Item] = []
        while (left := rest) != self.never:
            kept.append(next(item for item, bdd in premises.items() if (left := left & bdd) == self.never))
            rest &= premises[kept[-1]]
        return kept[::-1]

    def cells(self, formulas: Iterable[Formula]) -> list[Cell]:
        """The atoms of the Boolean algebra that the formulas generate."""
        cells: list[Cell] = [(self.possible, ())]
        for formula in formulas:
            limits.reserve(1000 * len(cells), "splitting the states into cases")
            halves = (self.meaning(formula), formula), (~self.meaning(formula), opposite(formula))
            cells = [
                (half, conjuncts if half == cell else (*conjuncts, literal))
                for cell, conjuncts in cells
                for meaning, literal in halves
                if (half := cell & meaning) != self.never
            ]
        return cells

    def independent(self, sets: Iterable[Sequence[Formula]]) -> list[list[Formula]]:
        """The formulas in groups that say nothing about each other. Those of one set stay together."""
        items: list[tuple[Sequence[Formula], list[ADD]]] = [(s, [*map(self.meaning, s)]) for s in sets]
        items += (((), [meaning]) for meaning in self.theorems.values())

        def links(item: tuple[Sequence[Formula], list[ADD]]) -> Iterator[Hashable]:
            return (atom for meaning in item[1] for atom in self.atoms(meaning))

        groups = ([f for formulas, _ in group for f in formulas] for group in components(items, links))
        return [list(dict.fromkeys(group)) for group in groups if group]

    def learn(self, moments: Mapping[Plan, Moment]) -> None:
        """Later histories come first, as what holds there decides which boxes imply which."""
        for history in sorted(moments, key=len, reverse=True):
            leaves = moments[history].leaves
            tests = (leaf for leaf in leaves if isinstance(leaf, Atom | Is))
            for rivals in components(tests, lambda test: [test.name]):
                for one, other in combinations(rivals, 2):
                    if self.expand(one) is not self.expand(other):
                        self._add(Step(Not(And((one, other))), "VALUE"))
            for leaf in leaves:
                if isinstance(leaf, Knows):
                    self._add(*instances("T", f=leaf.body))
            for action, bodies in moments[history].boxes.items():
                for body in bodies:
                    for premises in self._reasons(action, body, [k for k in bodies if k is not body]):
                        self._add(self._boxed(action, premises, body))

    def _add(self, theorem: Step) -> None:
        if not self.excludes(~(meaning := self.meaning(theorem.formula))):
            self.theorems[theorem] = meaning
            self.possible &= meaning

    def _reasons(self, action: str, body: Formula, others: list[Formula]) -> Iterator[list[Formula]]:
        """Each minimal set of the others that implies the body, by MARCO. The boxes stand for the subsets."""
        chosen = {k: self.meaning(Box((action,), k)) for k in others}
        unexplored, refuted = ~self.never, ~self.meaning(body) & self.possible
        while (seed := unexplored) != self.never:
            limits.check("relating the boxes")
            greatest = {}
            for k, box in chosen.items():
                if seed & box != self.never:
                    seed, greatest[k] = seed & box, self.meaning(k)
            if reduce(operator.and_, greatest.values(), refuted) == self.never:
                yield (least := self._needed(greatest, refuted))
                unexplored &= ~reduce(operator.and_, map(chosen.__getitem__, least), ~self.never)
            else:
                unexplored &= reduce(
                    operator.or_, (chosen[k] for k in others if k not in greatest), self.never
                )

    def _boxed(self, action: str, premises: list[Formula], body: Formula) -> Step:
        """`[a]f & [a]g -> [a]k`, where `f & g -> k` follows from the theorems."""
        rest, distributed = body, list[Step]()
        for i in reversed(range(len(premises))):
            distributed[:0] = instances("DIST", a=[action], f=premises[i], g=rest)
            rest = Implies(premises[i], rest)
        necessary = Step(Box((action,), rest), "NEC", [self.tautology(rest)])
        if not premises:
            return necessary
        clause = Implies(And.of(Box((action,), k) for k in premises), Box((action,), body))
        return Step(clause, "TAUT" if premises[1:] else "MP", [necessary, *distributed])
