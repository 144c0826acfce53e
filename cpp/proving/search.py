"""The instances of T, INTRO, BOUND and TIGHT that a valid formula needs, by lazy lemma generation.

The unknowns are the masses of the cases at each history. A solution that falsifies the formula is no model, so
it has a flaw: the state at which the formula is evaluated has no mass, or an action cannot carry one history's
masses to the next. Each flaw names an instance that the solution violates, and there are finitely many.
"""

import operator
from collections.abc import Container, Iterator
from functools import cache, partial, reduce

from gmpy2 import mpq

from cpp.deciding.smt import Constraints, total
from cpp.deciding.solver import Solution
from cpp.proving.arithmetic import Arithmetic
from cpp.proving.outline import Moment, leaves, opposite
from cpp.proving.steps import Step, instances
from cpp.proving.theory import Theory
from cpp.proving.transport import Transport
from cpp.syntax.formula import FALSE, TRUE, And, Box, Formula, Plan, Term, is_inequality
from madd.base.cudd.add import ADD
from madd.meta.numbers import Number


class LemmaSearch:
    def __init__(
        self, theory: Theory, goal: Formula, moments: dict[Plan, Moment], without: Container[str]
    ) -> None:
        self._theory, self._constraints, self._symbols = theory, Constraints(), cache(self._find_symbols)
        self._cells = {history: self._cases(history, moments) for history in moments}
        self._facts = Arithmetic[list[Step]](
            theory, goal, self._constraints, lambda history, body: self._mass(history, theory.meaning(body))
        )
        own = dict.fromkeys(leaf for leaf in leaves(goal) if not is_inequality(leaf))
        self._truths = {leaf: self._facts.truth(leaf) for leaf in own}
        self._transports = {
            (history, action): Transport(theory, action, list(bodies))
            for history, moment in moments.items()
            for action, bodies in moment.boxes.items()
        }
        self._offer(instances("ONE"))
        for history, action in self._transports:
            self._offer(instances("TIGHT" if "EXEC" in without else "EXEC", x=history, a=[action], f=TRUE))
        for history, moment in moments.items():
            for inequality in filter(is_inequality, moment.leaves):
                self._offer(instances("INTRO", x=history, f=TRUE, c=inequality))
        for leaf in own:
            self._offer(instances("T", f=leaf) + instances("T", f=opposite(leaf)))
        for history, action in self._transports:
            for body in moments[*history, action].bodies:
                for target in (body, opposite(body)) if body not in (TRUE, FALSE) else ():
                    self._offer_bounds(history, action, target)

    def run(self) -> tuple[list[Term], list[Step]]:
        """The goal's terms that matter, and lemmas from which the goal follows by additivity."""
        while isinstance(found := self._facts.refute(), dict):
            if not sum(self._mend(found)):
                raise AssertionError("the masses make a countermodel of a formula that was found valid")
        return found[0], list({step.formula: step for steps in found[1] for step in steps}.values())

    def _cases(self, history: Plan, moments: dict[Plan, Moment]) -> dict[str, dict[ADD, str]]:
        """For each atom, the cases of the formulas that are related to it, with their masses. "" has just one."""
        theory, constraints, moment = self._theory, self._constraints, moments[history]
        sets = [[formula] for formula in (*moment.bodies, *moment.leaves)]
        sets += ([Box((action,), body) for body in bodies] for action, bodies in moment.boxes.items())
        sets += [list(moments[history[:-1]].boxes[history[-1]])] if history else []
        found = {"": {theory.possible: (whole := constraints.declare("Real"))}}
        constraints.require(f"(>= {whole} 0.0)")
        for group in theory.independent(sets):
            masses = {cell: constraints.declare("Real") for cell, _ in theory.cells(group)}
            for mass in masses.values():
                constraints.require(f"(>= {mass} 0.0)")
            constraints.require(f"(= {whole} {total(masses.values())})")
            found |= {atom: masses for formula in group for atom in theory.atoms(theory.meaning(formula))}
        return found

    def _find_symbols(self, history: Plan, meaning: ADD) -> list[str]:
        cells = self._cells[history][next(iter(self._theory.atoms(meaning)), "")]
        return [mass for cell, mass in cells.items() if cell & meaning != self._theory.never]

    def _mass(self, history: Plan, meaning: ADD) -> str:
        return total(self._symbols(history, meaning))

    def _offer(self, lemmas: list[Step]) -> None:
        for lemma in lemmas:
            self._facts.offer(lemma.formula, [lemma])

    def _offer_bounds(self, history: Plan, action: str, target: Formula) -> None:
        """BOUND and TIGHT, as far as they speak of the boxes that the formula has."""
        theory, meaning = self._theory, self._theory.meaning(target)
        reaching, torn = (
            self._mass(history, reduce(operator.or_, sources, theory.never))
            for sources in self._transports[history, action].sources_of(target)
        )
        arrived = self._mass((*history, action), meaning)
        [bound], [tight] = (instances(name, x=history, a=[action], f=target) for name in ("BOUND", "TIGHT"))
        self._facts.offer(f"(<= {arrived} {reaching})", [bound])
        self._facts.offer(f"(or (not (= {arrived} {reaching})) (<= {torn} 0.0))", [bound, tight])

    def _mend(self, solution: Solution) -> Iterator[bool]:
        """Offer a lemma against each flaw of the solution."""
        theory = self._theory

        def mass(history: Plan, meaning: ADD) -> Number:
            return sum((solution.get(symbol, 0) for symbol in self._symbols(history, meaning)), mpq(0))

        point = [[leaf if solution.get(truth) else opposite(leaf)] for leaf, truth in self._truths.items()]
        for literals in theory.independent(point):
            if not mass((), theory.meaning(And.of(literals))):
                for literal in literals.copy():
                    fewer = [other for other in literals if other is not literal]
                    literals = literals if mass((), theory.meaning(And.of(fewer))) else fewer
                self._offer(instances("T", f=opposite(And.of(literals))))
                yield True
        for (history, action), transport in self._transports.items():
            if (
                trap := transport.obstacle(partial(mass, history), partial(mass, (*history, action)))
            ) is not None:
                self._offer_bounds(history, action, opposite(trap))
                yield True
