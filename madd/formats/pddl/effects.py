"""From an action's rules to its DBN, by way of a term for each atom's next value."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, partial
from typing import Any

from madd.base.structure import MADD
from madd.base.variables import Variable
from madd.formats.pddl.grounding import Chance, Condition, Rule, Rules
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number
from madd.model.dbn import DBN, auxiliary_variable, is_unchanged
from madd.model.distribution import Distribution
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.terms import SHALLOW, Term, atom, cases, chain, embedded, lookup, relation
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import mixture
from madd.runtime import limits

_KEEP, _DELETE, _ADD = range(3)  # what a rule does to an atom; of several, the greatest wins

NEVER = (Diagram.constant(0),)


class ActionCompiler:
    """Makes the diagrams of one model, each shape once, and so that equal ones are the same object."""

    def __init__(self, variables: Mapping[Term, Variable]) -> None:
        self._translator = translator = Translator(variables, Drafts(UNLIMITED))
        self._variables, self._atoms = variables, {variable: x for x, variable in variables.items()}
        self._embedded: dict[Term, Diagram] = {}
        self._number = {x: variable.number for x, variable in self._variables.items()}.__getitem__
        self._certain = [translator.intern(Diagram.constant(Distribution.certain(i))) for i in (0, 1)]
        self._shapes: dict[Hashable, tuple[Diagram | None, list[Variable]]] = {}
        self._indicator = cache(self._make_indicator)
        self._test = cache(partial(self._by_shape, self._indicator))
        self._gain = cache(partial(self._by_shape, lambda when, amount: translator(_when(when, amount, 0))))
        self._cpt = cache(partial(self._by_shape, self._make_cpt))
        self._draw_cpt = cache(partial(self._by_shape, self._make_draw_cpt))
        self._drawn, self._atom_in = cache(_drawn), cache(atom_in)

    def term_of(self, diagram: Diagram) -> Any:
        """The term, or the constant, by which conditions test a derived atom with this indicator."""
        self._embedded[term := embedded(diagram, self._atoms)] = diagram
        return term

    def _make_indicator(self, term: Term) -> Diagram:
        """Where a condition holds. A goal can be huge, so this works on whole diagrams."""
        limits.check("building diagrams")
        if term in self._embedded:
            return self._embedded[term]
        if not term.parts:
            return Diagram.indicator(self._variables[term])
        parts = list(map(self._indicator, term.parts))
        if term.operator == "not":
            return ~parts[0]
        return reduce("&" if term.operator == "and" else "|", parts, None)

    def conjunction(self, condition: Condition | None) -> tuple[Diagram, ...]:
        """An indicator for each conjunct that can fail; NEVER if they plainly cannot all hold."""
        if condition is None:
            return NEVER
        tests, parts = [], dict.fromkeys(condition)
        for part in parts:
            test = self._test(part)
            if part.operator == "not" and part.parts[0] in parts:
                return NEVER
            if not part.parts or test.shape.variables:
                tests.append(test)
            elif not test.values[0]:
                return NEVER
        return tuple(tests)

    def outcome(self, rules: Iterable[Rule]) -> tuple[DBN, tuple[Diagram, ...]]:
        """The transition that the rules describe, and the terms of its expected reward."""
        changes: dict[Term, list[Rule]] = {}  # the rules for each atom
        draws: dict[Variable, Diagram] = {}
        gains: dict[Condition, Number] = {}

        waiting = list(rules)
        for rule in waiting:
            condition, consequence = rule
            if type(consequence) is Term:
                changes.setdefault(self._atom_in(consequence), []).append(rule)
            elif type(consequence) is not Chance:
                gains[condition] = gains.get(condition, 0) + consequence
            elif len(touched := _touched(consequence)) == 1:
                changes.setdefault(touched.pop(), []).append(rule)
            else:
                # A chance that changes several atoms gets an auxiliary variable. Where the condition fails, that
                # takes a value that does nothing, so only its own CPT tests the condition: CPTs that tested k
                # conditions above k draws could have 2^k nodes.
                chances, outcomes = consequence
                idle = outcomes.index(()) if () in outcomes else len(outcomes)
                variable = auxiliary_variable(len(draws), max(len(outcomes), idle + 1 if condition else 0))
                draws[variable] = self._draw_cpt(variable, condition, chances, idle)
                for drawn, own in zip(self._drawn(variable), outcomes):
                    waiting += [(drawn + inner, change) for inner, change in own]
        effects = {}
        for x in sorted(changes, key=self._number):
            (condition, first), *rest = changes[x]
            if not (condition or rest) and type(first) is Term:  # a plain add or delete, as most are
                effects[self._variables[x]] = self._certain[first is x]
            elif (cpt := self._cpt(x, tuple(changes[x]))) is not None:
                effects[self._variables[x]] = cpt
        return DBN(effects, draws), tuple([self._gain(when, gain) for when, gain in gains.items() if gain])

    def _make_draw_cpt(self, variable: Variable, condition: Condition, chances: Any, idle: int) -> Diagram:
        drawn = _when(condition, mixture(enumerate(chances)), idle)
        return self._translator.cpt(variable, self._translator(drawn))

    def _make_cpt(self, x: Term, rules: Rules) -> Diagram | None:
        translator, variable = self._translator, self._variables[x]
        cpt = translator.cpt(variable, translator(lookup(_fate(rules), {_DELETE: 0, _ADD: 1}, x)))
        return None if is_unchanged(variable, cpt) else cpt

    def _by_shape(self, make: Callable[..., Any], *arguments: Any) -> Any:
        """`make(*arguments)`, by renaming if it was made before for other atoms in the same order."""
        seen: dict[Term, int] = {}
        shape = _shape(arguments, seen)
        atoms = [x for x in seen if not x.parts]
        met = [self._variables[x] for x in atoms]
        key = make, shape, tuple([seen[x] for x in sorted(atoms, key=self._number)])
        if key not in self._shapes:
            made = make(*arguments)
            self._shapes[key] = None if made is None else self._translator.intern(made), met
        first, old = self._shapes[key]
        if first is None or not first.variables:
            return first
        names = dict(zip(old, met))
        variables = tuple([names.get(x, x) for x in first.variables])
        return self._translator.intern(Diagram(MADD(first.shape.meta, variables), first.values))


def _shape(item: Any, seen: dict[Term, int]) -> Hashable:
    """Nested tuples and terms without the names of their state atoms. A term that recurs is its number."""
    if type(item) is not Term:
        return tuple([_shape(part, seen) for part in item]) if isinstance(item, tuple) else item
    if item in seen or item.operator == "==":  # which tests an auxiliary variable, and so keeps its name
        return seen.get(item, item)
    seen[item] = ~len(seen)  # negative, unlike the constants within terms
    if not item.parts:
        return None
    return (item.operator, _shape(item.parts, seen)) if item.depth < SHALLOW else object()  # equals no other


def atom_in(literal: Term) -> Term:
    return literal.parts[0] if literal.parts else literal


def _when(condition: Condition, then: Any, otherwise: Any) -> Any:
    return cases([chain("and", condition), then, otherwise])


def _drawn(variable: Variable) -> list[Condition]:
    """For each value of an auxiliary variable, the condition that it was drawn."""
    drawn = atom("state", variable, "number")
    return [(relation("==", drawn, value),) for value in variable.values]


def _fate(rules: Rules) -> Any:
    """What rules that change only one atom do to it."""
    return chain("max", [_when(condition, _fate_of(each), _KEEP) for condition, each in rules] or [_KEEP])


def _fate_of(consequence: Term | Chance) -> Any:
    if isinstance(consequence, Term):
        return _DELETE if consequence.parts else _ADD
    *fates, last = map(_fate, consequence.outcomes)
    return lookup(mixture(enumerate(consequence.probabilities)), dict(enumerate(fates)), last)


def _touched(consequence: Term | Chance) -> set[Term]:
    """The atoms that may change."""
    if isinstance(consequence, Term):
        return {atom_in(consequence)}
    return {x for rules in consequence.outcomes for _, each in rules for x in _touched(each)}
