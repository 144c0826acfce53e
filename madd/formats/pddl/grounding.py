"""Formulas and effects with objects for their variables, and without the atoms that never change.

A *condition* is a tuple of terms that must all hold; None stands for false. A *rule* is a condition and what
follows from it: a literal that becomes true, which is a term too, a `Chance`, or a number, which is a reward.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from madd.formats.pddl.definitions import Task
from madd.formats.pddl.joins import Join, Relations, Row
from madd.formats.pddl.parser import with_rest
from madd.formats.pddl.syntax import (
    Atom,
    Effects,
    Formula,
    Junction,
    Literal,
    Probabilistic,
    When,
    literals,
    operands,
    spell,
)
from madd.meta.numbers import Number
from madd.model.distribution import rounding_slack
from madd.model.expressions.terms import Term, chain, relation
from madd.runtime import limits

Condition = tuple[Term, ...]
Rule = tuple[Condition, Any]
Rules = tuple[Rule, ...]

_NEVER_TRUE = (1, 0)


class Chance(NamedTuple):
    """One of the outcomes happens. They hold no rewards."""

    probabilities: tuple[Number, ...]
    outcomes: tuple[Rules, ...]


class Grounder:
    """Grounds under its `binding`. `relations` lists the atoms that can be true, and `truths` has their terms."""

    def __init__(self, task: Task, truths: Mapping[Atom, Any], relations: Relations) -> None:
        self.binding, self._notes, self._relations = task.symbols.binding(), task.notes, relations
        self._literals: dict[Atom, tuple[Any, Any]] = {}
        self._joins: dict[Junction | When, tuple[Row, Join]] = {}
        self.define(truths)

    def define(self, truths: Mapping[Atom, Any]) -> None:
        """From now on, these atoms have these terms or constants."""
        self._literals |= {atom: (relation("not", truth), truth) for atom, truth in truths.items()}

    def condition(self, formula: Formula) -> Condition | None:
        found: list[Term] = []
        parts: Any = (formula,)
        if type(formula) is Junction and formula.is_conjunction:
            parts = self._parts(formula) if formula.parameters else formula.parts
        for part in parts:
            if type(part) is Literal:
                term = self._literals.get(part.ground(self.binding), _NEVER_TRUE)[part.positive]
                if type(term) is Term:
                    found.append(term)
                elif not term:
                    return None
            elif (inner := self.condition(part) if part.is_conjunction else self._any(part)) is None:
                return None
            else:
                found += inner
        return tuple(found)

    def _any(self, disjunction: Junction) -> Condition | None:
        cases: dict[Condition, None] = {}
        for case in map(self.condition, self._parts(disjunction)):
            if case == ():
                return ()
            if case is not None:
                cases[case] = None
        if len(cases) > 1:
            return (chain("or", (chain("and", case) for case in cases)),)
        return next(iter(cases), None)

    def obstacles(self, formula: Formula) -> Iterator[str]:
        """Why a formula can never hold; nothing if it may."""
        if self.condition(formula) is not None:
            return
        if isinstance(formula, Literal):
            yield f"'{spell(formula.ground(self.binding))}' is never {str(formula.positive).lower()}"
        elif formula.is_conjunction or not formula.parameters:
            for part in self._parts(formula):
                yield from self.obstacles(part)
        else:
            atoms = [spell(tuple(term.partition("#")[0] for term in x.atom)) for x in literals(formula)]
            yield "no objects ever meet its condition on " + ", ".join(f"'{x}'" for x in reversed(atoms))

    def _parts(self, junction: Junction) -> Iterable[Formula]:
        """Its parts, again for each binding of its parameters."""
        if not junction.parameters:
            return junction.parts
        return (part for _ in self._instances(junction) for part in junction.parts)

    def _instances(self, quantifier: Junction | When) -> Iterator[None]:
        """Bind the quantified variables in every way that can matter."""
        if quantifier not in self._joins:
            atoms, parameters = _guards(quantifier), quantifier.parameters
            given = tuple(dict.fromkeys(x for atom in atoms for x in atom[1:] if x not in parameters))
            atoms += self._relations.typing(parameters, atoms)
            self._joins[quantifier] = given, Join(self._relations, atoms, given)
        given, join = self._joins[quantifier]
        for row in join.run(tuple([self.binding[term] for term in given])):
            limits.check("grounding")
            for variable in quantifier.parameters:
                self.binding[variable] = row[join.columns[variable]]
            yield

    def rules(self, effects: Effects) -> list[Rule]:
        """What the effects do."""
        found: list[Rule] = []
        alternatives: dict[Hashable, tuple[Condition, list[Any]]] = {}
        self._gather(effects, (), found, alternatives)
        for condition, members in alternatives.values():
            chances, forms, outcomes = zip(*members)
            slack = rounding_slack(form[1] for form in forms)
            odds = with_rest(chances, slack, slack, forms[-1], self._notes)
            found += _choose(condition, zip(odds, (*outcomes, [])))
        return found

    def _gather(
        self, effects: Effects, guard: Condition, found: list[Rule], alternatives: dict[Hashable, Any]
    ) -> None:
        for effect in effects:
            if type(effect) is Literal:
                term = self._literals.get(effect.ground(self.binding), _NEVER_TRUE)[effect.positive]
                if type(term) is Term:
                    found.append((guard, term))
            elif type(effect) is When:
                for _ in self._instances(effect) if effect.parameters else (None,):
                    if (condition := self.condition(effect.condition)) is None:
                        continue
                    if effect.chance is None:
                        self._gather(effect.effects, guard + condition, found, alternatives)
                    else:
                        key = frozenset(guard), frozenset(map(self._as_written, operands(effect.condition)))
                        members = alternatives.setdefault(key, (guard + condition, []))[1]
                        members.append((*effect.chance, self.rules(effect.effects)))
            elif type(effect) is Probabilistic:
                outcomes = zip(effect.odds(self.binding), effect.outcomes)
                found += _choose(guard, [(p, self.rules(each)) for p, each in outcomes if p])
            elif callable(effect) and (reward := effect(self.binding)):
                found.append((guard, reward))

    def _as_written(self, formula: Formula) -> Hashable:
        """A ground conjunct that keeps its static atoms: two conditions may differ in nothing else."""
        if isinstance(formula, Literal):
            return formula.ground(self.binding), formula.positive
        return self.condition(formula)


def _guards(quantifier: Junction | When) -> list[Atom]:
    """Atoms without which an instance of the quantifier's body is false, true or idle, so adds nothing."""
    is_needed = isinstance(quantifier, When) or not quantifier.is_conjunction
    parts = operands(quantifier.condition if isinstance(quantifier, When) else quantifier.parts[0], is_needed)
    return [part.atom for part in parts if isinstance(part, Literal) and part.positive == is_needed]


def _choose(guard: Condition, outcomes: Iterable[tuple[Number, list[Rule]]]) -> list[Rule]:
    """The rules for a random choice. Its expected rewards, and what all outcomes change, are taken out of it."""
    possible = [outcome for outcome in outcomes if outcome[0]]
    shared = [rule for rule in possible[0][1] if type(rule[1]) is Term]
    for _, rules in possible[1:]:
        shared = list(filter(set(rules).__contains__, shared)) if shared else shared
    certain, common = shared, set(shared)
    masses: dict[Rules, Number] = {}
    for probability, rules in possible:
        own = []
        for rule in rules:
            if type(rule[1]) not in (Term, Chance):
                certain.append((rule[0], probability * rule[1]))
            elif not (common and rule in common):
                own.append(rule)
        masses[tuple(own)] = masses.get(tuple(own), 0) + probability
    chance = Chance(tuple(masses.values()), tuple(masses))
    certain += chance.outcomes[0] if len(masses) == 1 else [((), chance)]
    return [(guard + condition, consequence) for condition, consequence in certain]
