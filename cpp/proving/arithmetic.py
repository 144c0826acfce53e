"""What the rule LIN sees of a goal and of the theorems on offer: boxes as propositions, terms as unknowns."""

from collections.abc import Callable
from typing import Generic, TypeVar

from cpp.deciding.smt import Constraints
from cpp.deciding.solver import Solution
from cpp.proving.outline import terms
from cpp.proving.theory import Theory
from cpp.syntax.formula import Formula, Plan, Term

Reason = TypeVar("Reason")


class Arithmetic(Generic[Reason]):
    """The goal's negation, and facts that may refute it. The earlier a fact is offered, the more it is preferred.

    `mass` gives the value of a term in a fact. The goal's own terms have that value by facts of their own, so
    that a refutation tells which of them matter.
    """

    def __init__(
        self, theory: Theory, goal: Formula, constraints: Constraints, mass: Callable[[Plan, Formula], str]
    ) -> None:
        self._theory, self._constraints, self._reasons = theory, constraints, list[Reason]()
        unknown = constraints.unknowns("Real")
        self._truth = constraints.linear(lambda term: mass(*term))
        constraints.require(f"(not {constraints.linear(unknown)(theory.expand(goal))})")
        self._terms = terms(goal)
        for plan, body in self._terms:
            constraints.offer(f"(= {unknown(Term(plan, theory.expand(body)))} {mass(plan, body)})")

    def truth(self, formula: Formula) -> str:
        return self._truth(self._theory.expand(formula))

    def offer(self, fact: Formula | str, reason: Reason) -> None:
        self._constraints.offer(fact if isinstance(fact, str) else self.truth(fact))
        self._reasons.append(reason)

    def refute(self) -> tuple[list[Term], list[Reason]] | Solution:
        """The goal's terms and the facts that a refutation needs, or else a solution."""
        found, own = self._constraints.core(), len(self._terms)
        if isinstance(found, dict):
            return found
        return [self._terms[i] for i in found if i < own], [self._reasons[i - own] for i in found if i >= own]
