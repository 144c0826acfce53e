"""The distribution of the first state, from an `:init` section in any of the three dialects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from madd.base.structure import MADD, MMADD, branch_order
from madd.base.variables import Variable
from madd.formats.pddl import constraints
from madd.formats.pddl.constraints import Constraint, World
from madd.formats.pddl.lists import List, Notes
from madd.formats.pddl.parser import RESCALED, Parser, number_at, probability_at
from madd.formats.pddl.syntax import (
    TRUE,
    Atom,
    Binding,
    Effects,
    Formula,
    Literal,
    Probabilistic,
    literals,
    spell,
)
from madd.meta.diagram import Diagram, combine, reduce
from madd.meta.numbers import Number
from madd.meta.operators import objects
from madd.model.dbn import DBN, auxiliary_variable
from madd.model.distribution import Distribution, rounding_slack
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.runtime.grouping import components

MAX_WORLDS = 4096  # constraints that allow more worlds than this are drawn atom by atom
MAX_OUTCOMES = 100_000  # of one `probabilistic` entry, with those nested in it


@dataclass
class Start:
    """The atoms that are true for certain, and tables over the draws for those that may be."""

    certain: dict[Atom, None] = field(default_factory=dict)
    uncertain: dict[Atom, Diagram] = field(default_factory=dict)
    draws: dict[Variable, Diagram] = field(default_factory=dict)


class _Row(NamedTuple):
    """A `cpt` entry."""

    probability: Number
    condition: Formula
    written: List


def read_start(sections: Iterable[List], parser: Parser) -> Start:
    entries = _Entries(parser)
    for section in sections:
        entries.read_all(section)
    # Probabilities may be functions that later entries fix, so these come last.
    binding = parser.symbols.binding()
    entries.chances = [_worlds(parser.effects(form, {}), binding, form) for form in entries.blocks]
    return _Network(entries, parser.notes).start


class _Entries:
    """The entries of `:init`, sorted by kind."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self.blocks: list[List] = []  # the `probabilistic` entries
        self.given: dict[Atom, bool] = {}
        self.chances: list[dict[World, Number]] = []
        self.rows: dict[Atom, list[_Row]] = {}
        self.multis: list[tuple[list[Atom], List]] = []
        self.constraints: list[Constraint] = []
        self.unknown: dict[Atom, None] = {}

    def read_all(self, parent: List) -> None:
        for index in range(1, len(parent)):
            limits.check("reading the initial state")
            self._read(parent.form(index, "an atom"))

    def _read(self, form: List) -> None:
        parser, head = self._parser, form.head
        if head in parser.symbols.predicates and not any(isinstance(item, List) for item in form):
            self._give(form, True)
        elif head == "and" or not form:
            self.read_all(form)
        elif head == "not":
            form.require(2, "(not ATOM)")
            self._give(form.form(1, "an atom"), False)
        elif head == "=":
            self._assign(form)
        elif head == "probabilistic":
            self.blocks.append(form)
        elif head == "cpt":
            if len(form) not in (3, 4):
                raise form.expected("(cpt ATOM PROBABILITY) or (cpt ATOM PROBABILITY CONDITION)")
            condition = self._formula(form.form(3, "a condition")) if len(form) == 4 else TRUE
            rows = self.rows.setdefault(self._atom(form, 1), [])
            rows.append(_Row(probability_at(form, 2), condition, form))
        elif head == "multi":
            self.multis.append(([self._atom(form, i) for i in range(1, max(len(form), 2))], form))
        elif head in ("oneof", "or", "unknown"):
            parser.is_conformant = True
            parser.notes.add(
                "the initial states that 'oneof', 'or' and 'unknown' allow are taken as equally likely"
            )
            self._constrain(form)
        elif head == "at" and len(form) == 3 and isinstance(form[2], List):
            raise form.unsupported("timed initial literals")
        else:
            self._give(form, True)

    def _atom(self, form: List, index: int) -> Atom:
        return self._parser.basic_atom(form.form(index, "an atom"), {})

    def _formula(self, form: List) -> Formula:
        formula = self._parser.formula(form, {})
        if self._parser.derived and any(x.atom[0] in self._parser.derived for x in literals(formula)):
            raise form.unsupported("derived predicates in ':init'")
        return formula

    def _give(self, form: List, value: bool) -> None:
        atom = self._parser.basic_atom(form, {})
        if self.given.setdefault(atom, value) != value:
            raise InputError(f"'{spell(atom)}' is given as both true and false", form.place())

    def _assign(self, form: List) -> None:
        form.require(3, "(= (FUNCTION ...) NUMBER)")
        parser, term, value = self._parser, form.form(1, "a function"), number_at(form, 2)
        if term.head in parser.accounts:
            parser.balances[parser.account(term, {})] = value, form
            return
        ground = parser.application(term, {}, "function", parser.symbols.functions)
        if parser.values.setdefault(ground, value) != value:
            raise InputError(f"'{spell(ground)}' is given two values", form.place())

    def _constrain(self, form: List) -> None:
        if form.head == "unknown":
            form.require(2, "(unknown ATOM)")
            literal = self._formula(form.form(1, "an atom"))
            if not isinstance(literal, Literal) or literal.atom[0] == "=":
                raise form.expected("an atom", 1)
            self.unknown[literal.atom] = None
        elif form.head == "or":
            self.constraints.append(constraints.satisfying(self._formula(form), form))
        else:
            members = [self._formula(form.form(i, "a literal")) for i in range(1, len(form))]
            self.constraints.append(constraints.one_of(members, form))


def _worlds(effects: Effects, binding: Binding, written: List) -> dict[World, Number]:
    """The distribution of the sets of atoms that some effects add."""
    worlds: dict[World, Number] = {World(e.atom for e in effects if isinstance(e, Literal) and e.positive): 1}
    for effect in effects:
        if isinstance(effect, Probabilistic):
            outcomes = [(p, each) for p, each in zip(effect.odds(binding), effect.outcomes) if p]
            parts = [(w, p * q) for p, each in outcomes for w, q in _worlds(each, binding, written).items()]
            if len(parts) * len(worlds) > MAX_OUTCOMES:
                raise InputError(f"this entry has over {MAX_OUTCOMES:,} outcomes, the limit", written.place())
            before, worlds = worlds, {}
            for world, p in before.items():
                for part, q in parts:
                    worlds[world | part] = worlds.get(world | part, 0) + p * q
        elif not isinstance(effect, Literal):
            raise written.expected("only atoms in the outcomes of an initial 'probabilistic'")
    return worlds


class _Network:
    """Turns entries into a `start` with a draw for each group of atoms that depend on each other."""

    def __init__(self, entries: _Entries, notes: Notes) -> None:
        self._entries, self._notes = entries, notes
        self.start = Start({atom: None for atom, value in entries.given.items() if value})
        self._truths: dict[Atom, list[Diagram]] = {}  # an atom holds where one of its indicators does
        conditions = (row.condition for rows in entries.rows.values() for row in rows)
        self._parents = {literal.atom for literal in literals(*conditions)}
        self._sources = Counter(atom for chance in entries.chances for atom in World().union(*chance))
        nodes = self._nodes()
        for chance in entries.chances:
            self._choose(list(chance), Diagram.constant(Distribution(enumerate(chance.values()))))
        self._constrain()
        for atoms, written in nodes:
            self._weigh(atoms, written)
        for atom in self._truths:
            self._settle(atom, self._truth(atom).map(Distribution.certain))

    def _nodes(self) -> list[tuple[list[Atom], List]]:
        """The nodes of the Bayesian network, parents first: each `multi`, and each other atom with rows."""
        entries = self._entries
        grouped = {atom for atoms, _ in entries.multis for atom in atoms}
        nodes = entries.multis + [
            ([x], rows[0].written) for x, rows in entries.rows.items() if x not in grouped
        ]
        taken = set(self._sources)
        for atoms, written in [*nodes, *((each.atoms, each.written) for each in entries.constraints)]:
            weighted = written.head in ("cpt", "multi")
            for atom in atoms:
                if atom in taken or (weighted and atom in entries.given):
                    raise InputError(f"another entry also decides '{spell(atom)}'", written.place())
                if weighted:
                    taken.add(atom)
        owner = {atom: i for i, (atoms, _) in enumerate(nodes) for atom in atoms}
        tested = [
            [x.atom for atom in atoms for row in entries.rows.get(atom, ()) for x in literals(row.condition)]
            for atoms, _ in nodes
        ]
        parents = {i: [owner[atom] for atom in atoms if atom in owner] for i, atoms in enumerate(tested)}
        try:
            return [nodes[i] for i in TopologicalSorter(parents).static_order()]
        except CycleError as error:
            atoms, written = nodes[error.args[1][0]]
            raise InputError(f"the 'cpt' rows of '{spell(atoms[0])}' depend on it", written.place()) from None

    def _constrain(self) -> None:
        """Make the worlds that the constraints allow equally likely."""
        entries, given = self._entries, self._entries.given
        for group in components(entries.constraints, lambda c: (x for x in c.atoms if x not in given)):
            atoms, worlds, _ = group[0]
            if group[1:] or not (isinstance(worlds, list) and worlds and given.keys().isdisjoint(atoms)):
                variables, allowed = constraints.conjoin(group, given)
                if allowed.sum_out(*variables.values()).values[0] > MAX_WORLDS:
                    self._chain(variables, allowed)
                    continue
                worlds = list(constraints.solutions(variables, allowed))
            self._choose(worlds, _uniform(len(worlds)))
        decided = {*given, *entries.rows, *self._sources}
        decided.update(*(each.atoms for each in entries.constraints), *(atoms for atoms, _ in entries.multis))
        for atom in entries.unknown:
            if atom not in decided:
                self._choose([World(), World([atom])], _uniform(2))

    def _chain(self, variables: dict[Atom, Variable], allowed: Diagram) -> None:
        network, _ = DBN.from_weights(list(variables.values()), [allowed])
        numbered = enumerate(network.draws, len(self.start.draws))
        names = {old: auxiliary_variable(number, old.arity) for number, old in numbered}
        self.start.draws.update({names[old]: table.rename(names) for old, table in network.draws.items()})
        for atom, variable in variables.items():
            self._choose([World(), World([atom])], network.effects[variable].rename(names))

    def _weigh(self, atoms: list[Atom], written: List) -> None:
        """Draw a node of the Bayesian network."""
        rows = [self._entries.rows.get(atom, []) for atom in atoms]
        weights = list(map(self._weight, rows))
        if written.head == "cpt":
            self._choose([World(), World(atoms)], weights[0].map(Distribution.bernoulli))
            return
        slack = rounding_slack(row.written[2] for each in rows for row in each) if any(rows) else 0
        try:
            odds = combine(lambda *p: Distribution.checked(enumerate(p), slack), *weights) if slack else None
        except InputError as error:
            raise InputError(f"in the 'cpt' rows of this 'multi': {error.reason}", written.place()) from None
        if odds is None:
            self._notes.add("the atoms of a 'multi' without 'cpt' rows are taken as equally likely", written)
        elif any(total != 1 for total in reduce("+", weights, 0).values):
            self._notes.add(RESCALED, written)
        self._choose([World([atom]) for atom in atoms], _uniform(len(atoms)) if odds is None else odds)

    def _weight(self, rows: list[_Row]) -> Diagram:
        """The probability in the row that applies, or 0 where none does."""
        if len(rows) == 1 and rows[0].condition is TRUE:
            return Diagram.constant(rows[0].probability)
        weight = Diagram.constant(None)
        for probability, condition, written in rows:
            applies = constraints.indicator(condition, self._truth, written)
            if any(other not in (None, probability) for other in applies.ite(weight, None).values):
                raise InputError("an earlier 'cpt' row gives another probability here", written.place())
            weight = applies.ite(probability, weight)
        return weight.map(lambda probability: probability or 0)

    def _choose(self, worlds: Sequence[World], odds: Diagram) -> None:
        """Make the atoms of one world true. The values of `odds` are distributions over the worlds."""
        possible = {i for each in odds.values for i in each.support}
        places: dict[Atom, list[int]] = {}
        for i in sorted(possible):
            for atom in sorted(worlds[i]):
                places.setdefault(atom, []).append(i)
        self.start.certain.update({atom: None for atom, own in places.items() if len(own) == len(possible)})
        places = {atom: own for atom, own in places.items() if atom not in self.start.certain}
        if len(places) == 1:
            ((atom, own),) = places.items()
            if atom not in self._parents and self._sources[atom] <= 1:
                chance = odds.map(lambda each: Distribution.bernoulli(sum(map(each.probability, own))))
                self._settle(atom, chance)
                return
        if places:
            limits.reserve(4 * len(worlds) * len(places), "reading the initial state")
            variable = auxiliary_variable(len(self.start.draws), len(worlds))
            self.start.draws[variable] = odds
            for atom, own in places.items():
                self._truths.setdefault(atom, []).append(_among(variable, own))

    def _truth(self, atom: Atom) -> Diagram:
        if atom in self.start.certain:
            return Diagram.constant(1)
        return reduce("|", self._truths.get(atom, ()), 0)

    def _settle(self, atom: Atom, table: Diagram) -> None:
        if not (table.is_constant and table.values[0].is_certain):
            self.start.uncertain[atom] = table
        elif table.values[0].support[0]:
            self.start.certain[atom] = None


def _uniform(count: int) -> Diagram:
    return Diagram.constant(Distribution.uniform(count))


def _among(variable: Variable, values: list[int]) -> Diagram:
    """The indicator of some, but not all, of a draw's values. Draws are too wide to tabulate in Python."""
    inside = np.zeros(variable.arity, bool)
    inside[values] = True
    first = inside[branch_order(variable.arity)[0]]
    meta = MMADD([variable.arity], [0], np.where(inside == first, ~0, ~1))
    return Diagram(MADD(meta, (variable,)), objects([int(first), int(not first)]))
