"""The last step, by LIN, and the instances of ADD and NONNEG that make the terms behave like a measure.

In the facts, terms with equivalent bodies are one unknown. So each step that is used is rewritten, by RE, to
have the one body that stands for its class.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial

from cpp.deciding.smt import Constraints
from cpp.proving.arithmetic import Arithmetic
from cpp.proving.outline import is_open, terms
from cpp.proving.steps import Step, instances
from cpp.proving.theory import Theory
from cpp.syntax.formula import (
    TRUE,
    And,
    Comparison,
    Formula,
    Iff,
    Implies,
    Junction,
    Plan,
    Term,
    is_inequality,
    rewriter,
    subformulas,
)
from cpp.syntax.rewriting import negation
from madd.base.cudd.add import ADD
from madd.runtime import limits

Family = tuple[Plan, Sequence[Formula]]  # formulas whose masses at a history are split into common cases


def whole_families(theory: Theory, wanted: Iterable[Term]) -> Iterator[Family]:
    """All that additivity says about the terms, at a cost that is exponential in the related ones."""
    bodies: dict[Plan, list[list[Formula]]] = {}
    for history, body in wanted:
        bodies.setdefault(history, []).append([body])
    return ((history, group) for history, sets in bodies.items() for group in theory.independent(sets))


def small_families(wanted: Iterable[Term]) -> Iterator[Family]:
    """Each connective with its operands. They give the natural proofs."""
    for history, body in wanted:
        for part in subformulas(body, into=is_open):
            if isinstance(part, Junction):
                for end in range(len(part.parts), 1, -1):
                    first, last = part.parts[: end - 1], part.parts[end - 1]
                    yield history, (part.of(first), last, part.of([*first, last]))
            else:
                yield history, (*part.children, part) if is_open(part) else (part,)


def conclude(
    theory: Theory, goal: Formula, lemmas: Iterable[Step], families: Iterable[Family]
) -> Step | None:
    """The goal's step, if it follows from the theory, the lemmas and the families' cases."""
    constraints, classes = Constraints(), _Classes(theory)
    mass = constraints.unknowns("Real")
    facts = Arithmetic[Callable[[], Step]](
        theory, goal, constraints, lambda h, body: mass(h, theory.key(body))
    )
    for lemma in (*instances("ONE"), *lemmas, *theory.theorems):
        facts.offer(lemma.formula, partial(lambda step: step, lemma))
    seen: set[tuple[Plan, ADD, ADD]] = set()
    for history, family in families:
        for whole, test in _splits(theory, family):
            key, meaning = theory.key(whole), theory.meaning(test)
            halves = (key & meaning, And.of([whole, test])), (key & ~meaning, And.of([whole, negation(test)]))
            if (history, key, halves[0][0]) not in seen:
                seen.update((history, key, half) for half, _ in halves)
                one, other = (mass(history, half) for half, _ in halves)
                adds_up = f"(= (+ {one} {other}) {mass(history, key)})"
                facts.offer(adds_up, partial(classes.split, history, whole, test))
                for half, body in halves:
                    facts.offer(
                        f"(>= {mass(history, half)} 0.0)", partial(classes.nonnegative, history, body)
                    )
    if isinstance(found := facts.refute(), dict):
        return None
    equalities = [step for term in found[0] for step in classes.equated(term)]
    cited = [*equalities, *(classes.rewritten(make()) for make in found[1])]
    claim = Implies(And.of(step.formula for step in cited), goal)
    return Step(
        goal, "TAUT" if claim.is_objective or ~theory.meaning(claim) == theory.never else "LIN", cited
    )


def _splits(theory: Theory, family: Sequence[Formula]) -> Iterator[tuple[Formula, Formula]]:
    """Each member, and then `true`, is split by the first member that splits it, and so are its halves."""
    waiting = [(formula, 0) for formula in (*family, TRUE)]
    for whole, first in waiting:
        limits.reserve(3000 * len(waiting), "splitting the states into cases")
        key = theory.key(whole)
        for i in range(first, len(family)):
            if key & theory.meaning(family[i]) not in (theory.never, key):
                yield whole, family[i]
                waiting += ((And.of([whole, half]), i + 1) for half in (family[i], negation(family[i])))
                break
    if any(theory.key(formula) in (theory.never, theory.possible) for formula in family):
        yield TRUE, TRUE  # which shows that `false` has no mass


class _Classes:
    """The first body of a class that a step has stands for the class."""

    def __init__(self, theory: Theory) -> None:
        self._theory, self._bodies = theory, dict[ADD, Formula]({theory.possible: TRUE})

    def _body(self, formula: Formula) -> Formula:
        return self._bodies.setdefault(self._theory.key(formula), formula)

    def split(self, history: Plan, whole: Formula, test: Formula) -> Step:
        return instances("ADD", x=history, f=self._body(whole), g=test)[0]

    def nonnegative(self, history: Plan, body: Formula) -> Step:
        return instances("NONNEG", x=history, f=self._body(body))[0]

    def equated(self, term: Term) -> list[Step]:
        """That a term of the goal equals the one that stands for it, if that is another."""
        if (equivalence := self._equivalence(term.body)) is None:
            return []
        own, other = (((Fraction(1), Term(term.plan, body)),) for body in (term.body, self._body(term.body)))
        same = Step(Comparison(own, "=", own), "LIN")
        return [Step(Comparison(own, "=", other), "RE", [equivalence, same])]

    def _equivalence(self, body: Formula) -> Step | None:
        theory, other = self._theory, self._body(body)
        return None if theory.expand(body) is theory.expand(other) else theory.tautology(Iff(body, other))

    def rewritten(self, step: Step) -> Step:
        for body in dict.fromkeys(body for _, body in terms(step.formula)):
            if equivalence := self._equivalence(body):
                step = Step(_replaced(step.formula, body, self._body(body)), "RE", [equivalence, step])
        return step


def _replaced(formula: Formula, old: Formula, new: Formula) -> Formula:
    """With the new body in the outermost terms that have the old one."""

    def rule(part: Formula, children: list[Formula]) -> Formula:
        return part.over(new if child is old and is_inequality(part) else child for child in children)

    return rewriter(rule, into=is_open)(formula)
