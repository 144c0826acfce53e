"""The semantics: where a formula holds under a belief, one case for each connective."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from cpp.semantics import dynamics, events
from cpp.semantics.belief import Belief, settle
from cpp.semantics.cone_of_influence import ConeOfInfluence
from cpp.semantics.dynamics import Preconditions
from cpp.semantics.events import ALWAYS, NEVER, Event, as_diagram, complement, join, meet
from cpp.semantics.vocabulary import Vocabulary
from cpp.syntax.formula import (
    RELATIONS,
    And,
    Atom,
    Comparison,
    Constant,
    Diamond,
    Formula,
    Iff,
    Implies,
    Is,
    Knows,
    Modal,
    Not,
    Or,
    Plan,
    Surely,
    Term,
    terms_of,
)
from madd.meta.numbers import Number, exact
from madd.runtime import limits
from madd.runtime.recursion import Recursion, each, recursive


class _World:
    """A normalised belief, compared by identity, that remembers where plans lead from it."""

    def __init__(self, belief: Belief, taken: int = 0) -> None:
        self.belief, self.taken = Belief(1, belief.parts), taken
        self.updates: dict[Plan, tuple[Number, _World]] = {}


class Checker:
    """Evaluates formulas under one belief, which it rescales to mass 1. It remembers what it has found.

    Given some terms, it is faster, but may be asked `only` about those and their parts.
    """

    def __init__(
        self, vocabulary: Vocabulary, reading: Preconditions, belief: Belief, only: Sequence[Term] = ()
    ) -> None:
        self._vocabulary, self._reading = vocabulary, reading
        self._cone = ConeOfInfluence(vocabulary, only) if only else None
        self._start = _World(belief)
        self._evaluate = recursive(self._define)

    def event(self, formula: Formula) -> Event:
        """The possible states at which the formula holds."""
        return self._evaluate((formula, self._start))

    def value(self, term: Term) -> Number:
        return self._evaluate((term, self._start))

    def terms(self, formula: Formula) -> Iterator[tuple[Plan, Term, Number]]:
        """Each term in the formula that is looked at, with the history that leads to it and its value."""
        seen: set[tuple[Formula | Term, Plan]] = set()
        stack: list[tuple[Formula | Term, Plan, _World]] = [(formula, (), self._start)]
        while stack:
            part, history, world = stack.pop()
            if (part, history) in seen:
                continue
            seen.add((part, history))
            if isinstance(part, Term):
                yield history, part, self._evaluate((part, world))
            if isinstance(part, Term | Modal):
                mass, there = self._update(world, part.plan)
                stack.extend([(part.body, history + part.plan, there)] if mass else [])
            else:
                inner: Sequence[Formula | Term] = terms_of(part) or part.children
                stack.extend((child, history, world) for child in reversed(inner))

    def _define(self, question: tuple[Formula | Term, _World]) -> Recursion[Any, Any]:
        formula, world = question
        parts = world.belief.parts
        match formula:
            case Constant(value):
                return ALWAYS if value else NEVER
            case Atom() | Is():
                return meet(settle(test, parts) for test in self._vocabulary.test(formula))
            case Not(body):
                return complement((yield body, world))
            case And(members):
                return meet((yield from each((member, world) for member in members)))
            case Or(members):
                return join((yield from each((member, world) for member in members)))
            case Implies(left, right):
                return join([complement((yield left, world)), (yield right, world)])
            case Iff(left, right):
                return as_diagram((yield left, world)).apply("==", as_diagram((yield right, world)))
            case Modal():
                return (yield from self._modal(formula, world))
            case Knows(body):
                return ALWAYS if (yield Term((), body), world) == 1 else NEVER
            case Comparison(relation=relation):
                difference = 0
                for term, weight in formula.difference.items():
                    difference += exact(weight) * ((yield term, world) if term else 1)
                return ALWAYS if RELATIONS[relation](difference, 0) else NEVER
            case Term(plan, body):
                mass, there = self._update(world, plan)
                return mass and mass * events.probability((yield body, there), there.belief.parts)

    def _update(self, world: _World, plan: Plan) -> tuple[Number, _World]:
        if not plan:
            return 1, world
        if plan not in world.updates:
            actions = list(map(self._vocabulary.action, plan))
            if self._cone:
                actions = self._cone.narrowed(actions, world.taken)
            belief = dynamics.after(world.belief, actions, self._reading)
            world.updates[plan] = belief.mass, _World(belief, world.taken + len(plan))
        return world.updates[plan]

    def _modal(self, formula: Modal, world: _World) -> Generator[Any, Event, Event]:
        """Go forwards to the updated model, evaluate the body there, and carry its event back."""
        steps, mass = [], 1
        for name in formula.plan:
            action = self._vocabulary.action(name)
            steps.append(dynamics.specialised(action, world.belief.parts, self._reading))
            mass, world = self._update(world, (name,))
            if not mass:
                break
        dual = isinstance(formula, Diamond)
        event = (yield Not(formula.body) if dual else formula.body, world) if mass else ALWAYS
        for executable, network in reversed(steps):
            limits.check("checking a formula")
            event = dynamics.inevitable(event, network)
            if isinstance(formula, Surely):
                event = meet([executable, event])
            elif executable is not ALWAYS:
                event = as_diagram(join([complement(executable), event]))
        return complement(event) if dual else event
