"""Goals. One about states is a condition; any other formula is left to the checker, with hints for the search."""

from collections.abc import Iterator
from fractions import Fraction

from gmpy2 import mpq

from cpp.model import Model
from cpp.semantics import events
from cpp.semantics.belief import Belief
from cpp.semantics.checker import Checker
from cpp.semantics.factor import Factor
from cpp.syntax.formula import (
    And,
    Atom,
    Comparison,
    Formula,
    Is,
    Knows,
    Modal,
    Not,
    Or,
    Plan,
    Term,
    actions_in,
    subformulas,
)
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, exact

_OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">=", "=": "!="}


class Goal:
    """What a formula asks of a belief. Its mass is never more than that of the conjunction `wanted` over `least`."""

    def __init__(self, model: Model, formula: Formula) -> None:
        self.model, self.formula, self.is_epistemic = model, formula, not _is_about_states(formula)
        wishes, parts, vocabulary = list(_wishes(formula)), list(subformulas(formula)), model.vocabulary
        self.wanted = [conjunct for wish, _ in wishes for conjunct in self._conjuncts(wish)]
        self.least: Number = mpq(1)
        if missing := sum(1 - least for _, least in wishes if least is not None):
            in_the_state = any(least is None for _, least in wishes)
            self.least = 0 if in_the_state else exact(max(0, 1 - missing))
        # Diagrams that read all variables that the goal looks at.
        self.tested = [
            test for part in parts if isinstance(part, Atom | Is) for test in vocabulary.test(part)
        ]
        self.tested += (test for name in actions_in(formula) for test in vocabulary.action(name).precondition)
        # Whether it matters only which states are possible, and whether the goal has one truth value in all.
        self.ignores_weights = all(_ignores_weights(part) for part in parts if isinstance(part, Comparison))
        outer = subformulas(formula, into=lambda part: not isinstance(part, Knows | Comparison))
        self.is_all_or_nothing = not any(isinstance(part, Atom | Is | Modal) for part in outer)

    def chance(self, belief: Belief, plan: Plan = ()) -> Number:
        """The mass at which the goal holds after a plan, as the checker has it."""
        model, term = self.model, Term(plan, self.formula)
        checker = Checker(model.vocabulary, model.preconditions, belief, [term] if plan else [])
        return belief.mass and belief.mass * checker.value(term)

    def at_most(self, wanted: Number) -> Number:
        """A bound on the goal's mass, from one on the wanted mass."""
        return min(1, wanted / self.least) if self.least else 1

    def _conjuncts(self, formula: Formula) -> list[Diagram]:
        """A formula about states as diagrams, from the checker under a belief that is sure of nothing."""
        mdp = self.model.mdp
        uniform = Factor(mdp.variables, Diagram.constant(mpq(1, mdp.states)))
        event = Checker(self.model.vocabulary, "lose", Belief(1, (uniform,) * len(mdp.variables))).event(
            formula
        )
        return list(map(events.as_diagram, events.conjuncts(event)))


def _is_about_states(formula: Formula) -> bool:
    return not any(isinstance(part, Knows | Comparison | Modal) for part in subformulas(formula))


def _wishes(formula: Formula, positive: bool = True) -> Iterator[tuple[Formula, Fraction | None]]:
    """Formulas about states that the goal needs: with at least some probability, or (None) in the state itself."""
    if _is_about_states(formula):
        yield formula if positive else Not(formula), None
    elif isinstance(formula, Not):
        yield from _wishes(formula.body, not positive)
    elif isinstance(formula, And if positive else Or):
        for part in formula.children:
            yield from _wishes(part, positive)
    elif isinstance(formula, Knows) and positive and _is_about_states(formula.body):
        yield formula.body, Fraction(1)
    elif isinstance(formula, Comparison) and (bound := _single_bound(formula, positive)):
        body, relation, number = bound
        if _is_about_states(body) and relation != "!=":
            if relation[0] == ">" or (relation == "=" and 2 * number >= 1):
                if number > 0 or relation == ">":
                    yield body, max(number, Fraction(0))
            elif number < 1 or relation == "<":
                yield Not(body), max(1 - number, Fraction(0))


def as_threshold(formula: Formula) -> tuple[Formula, Fraction] | None:
    """f and q, if the formula just says `B(f) >= q` of a formula f about states."""
    parts = formula.children if isinstance(formula, And) else (formula,)
    if all(isinstance(part, Knows) and _is_about_states(part.body) for part in parts):
        return And.of(part.children[0] for part in parts), Fraction(1)
    if isinstance(formula, Comparison) and (bound := _single_bound(formula)) and _is_about_states(bound[0]):
        body, relation, number = bound
        if 0 <= number <= 1 and (relation == ">=" or (relation, number) == ("=", 1)):
            return body, number
        if 0 <= number <= 1 and (relation == "<=" or (relation, number) == ("=", 0)):
            return Not(body), 1 - number
    return None


def _single_bound(comparison: Comparison, positive: bool = True) -> tuple[Formula, str, Fraction] | None:
    """A comparison as `B(f) relation number`, if it has that form."""
    weights = comparison.difference
    constant = weights.pop(None, Fraction(0))
    if len(weights) != 1:
        return None
    [(term, weight)] = weights.items()
    relation = comparison.relation if positive else _OPPOSITE[comparison.relation]
    if weight < 0:
        relation = relation.translate(str.maketrans("<>", "><"))
    return None if term is None or term.plan else (term.body, relation, -constant / weight)


def _ignores_weights(comparison: Comparison) -> bool:
    bound = _single_bound(comparison)
    return not 0 < bound[2] < 1 if bound else all(term is None for term in comparison.difference)
