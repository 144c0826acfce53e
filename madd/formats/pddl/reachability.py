"""Relaxed reachability: which atoms may ever hold, which may be deleted, and which actions may apply.

The task becomes a Datalog program that errs on the side of "may", and is evaluated semi-naively.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from madd.formats.pddl.definitions import Task
from madd.formats.pddl.joins import Join, Relations, Row, picker
from madd.formats.pddl.syntax import (
    Atom,
    Effects,
    Formula,
    Literal,
    Parameters,
    Probabilistic,
    When,
    is_variable,
    literals,
)
from madd.model.mdp import require_few
from madd.runtime import limits

_MAX_CASES = 16  # a condition with more disjuncts than this is relaxed further


def applies(number: int) -> str:
    """The predicate that holds of the arguments with which the task's n-th action may apply."""
    return f"applies {number}"


def deleted(atom: Atom) -> Atom:
    """The atom that holds if this one may be deleted."""
    return (f"deleted {atom[0]}", *atom[1:])


class _Body(NamedTuple):
    """Some objects for the parameters make all of `atoms` hold, and none of the static atoms `absent`."""

    parameters: Parameters
    atoms: tuple[Atom, ...] = ()
    absent: tuple[Atom, ...] = ()


class _Rule:
    """The `heads` hold wherever the body does. Ground atoms are waited for, and the others are joined."""

    def __init__(self, body: _Body, heads: Sequence[Atom], relations: Relations) -> None:
        self._absent, self._heads, self._relations = body.absent, heads, relations
        self.awaited: list[Atom] = []
        self.joined: list[Atom] = []
        for atom in dict.fromkeys(body.atoms):
            (self.joined if any(map(is_variable, atom)) else self.awaited).append(atom)
        self.joined += relations.typing(body.parameters, self.joined)
        self._joins: dict[Atom | None, Join] = {}
        self._names: Row = ()

    def derive(
        self, certain: set[Atom], leading: Atom | None = None, new: list[Atom] | None = None
    ) -> list[Atom]:
        """The heads of all matches, or of those in which the `leading` atom is among the `new` ones."""
        if not self.joined:
            return list(self._heads) if certain.isdisjoint(self._absent) else []
        if leading not in self._joins:
            if not all(self._relations.of[atom[0]] for atom in self.joined):
                return []  # nothing matches yet, and a plan made now would rest on no sizes
            terms = (term for atom in (*self.joined, *self._absent, *self._heads) for term in atom)
            self._names = self._names or tuple(dict.fromkeys(x for x in terms if not is_variable(x)))
            self._joins[leading] = Join(self._relations, self.joined, self._names, leading)
        join = self._joins[leading]
        if not (rows := join.run(self._names, new)):
            return []
        for atom in self._absent:
            ground = picker([join.columns[term] for term in atom])
            rows = [row for row in rows if ground(row) not in certain]
        return [atom for head in self._heads for atom in map(picker([join.columns[x] for x in head]), rows)]


def explore(task: Task) -> Relations:
    """The atoms that may come to hold, with those of `applies` and `deleted`."""
    relations = Relations(task.symbols)
    certain = [*task.start.certain, *(("=", name, name) for name in task.symbols.objects)]
    relations.add([*certain, *task.start.uncertain])
    sure, ready = set(certain), [_Rule(body, heads, relations) for body, heads in _program(task)]
    waiting: defaultdict[Atom, list[_Rule]] = defaultdict(list)
    listening: defaultdict[str, list[tuple[_Rule, Atom]]] = defaultdict(list)
    found: list[Atom] = []
    applying, actions = set(map(applies, range(len(task.schemas)))), 0
    while ready or found:
        for rule in ready:
            limits.check("grounding")
            while rule.awaited and rule.awaited[-1] in relations.atoms:
                rule.awaited.pop()
            if rule.awaited:
                waiting[rule.awaited[-1]].append(rule)
                continue
            found += rule.derive(sure)
            for atom in rule.joined:
                listening[atom[0]].append((rule, atom))
        news, ready, found = relations.add(found), [], []
        actions += sum(len(news[predicate]) for predicate in news if predicate in applying)
        require_few(actions, "ground actions")
        for predicate, new in news.items():
            ready += (rule for atom in new if atom in waiting for rule in waiting.pop(atom))
            for rule, leading in listening[predicate]:
                found += rule.derive(sure, leading, new)
    return relations


def _program(task: Task) -> Iterator[tuple[_Body, list[Atom]]]:
    """The rules of a task. Universal conditions, and negations of what can change, count as true."""
    fluents = {x.atom[0] for schema in task.schemas for x in literals(*schema.effects, tests=False)}
    fluents.update(axiom.head[0] for axiom in task.axioms)

    def narrow(bodies: list[_Body], formula: Formula) -> list[_Body]:
        """Bodies of which one holds wherever one of these does, together with the formula."""
        if not (isinstance(formula, Literal) or formula.is_conjunction):
            if len(bodies) * len(formula.parts) > max(len(bodies), _MAX_CASES):
                return bodies
            inner = _ranging(bodies, formula.parameters)
            cases = [case for part in formula.parts for case in narrow(inner, part)]
            return cases if len(cases) <= _MAX_CASES else bodies
        atoms, absent = [], []
        for part in (
            (formula,) if isinstance(formula, Literal) else () if formula.parameters else formula.parts
        ):
            if not isinstance(part, Literal):
                bodies = narrow(bodies, part)
            elif part.positive:
                atoms.append(part.atom)
            elif part.atom[0] not in fluents:
                absent.append(part.atom)
        return [_Body(body.parameters, (*body.atoms, *atoms), (*body.absent, *absent)) for body in bodies]

    def consequences(bodies: list[_Body], effects: Effects) -> Iterator[tuple[_Body, list[Atom]]]:
        heads = []
        for effect in effects:
            if isinstance(effect, Literal):
                heads.append(effect.atom if effect.positive else deleted(effect.atom))
            elif isinstance(effect, Probabilistic):
                yield from consequences(bodies, tuple(chain.from_iterable(effect.outcomes)))
            elif isinstance(effect, When):
                inner = narrow(_ranging(bodies, effect.parameters), effect.condition)
                match effect.effects:
                    # Only what holds needs deleting, which spares the product of the parameters' types.
                    case (Literal(positive=False, atom=atom),) if effect.parameters:
                        inner = narrow(inner, Literal(atom, True))
                yield from consequences(inner, effect.effects)
        yield from ((body, heads) for body in bodies if heads)

    for axiom in task.axioms:
        yield from ((body, [axiom.head]) for body in narrow([_Body(axiom.parameters)], axiom.body))
    for number, schema in enumerate(task.schemas):
        action = (applies(number), *schema.parameters)
        yield from ((body, [action]) for body in narrow([_Body(schema.parameters)], schema.precondition))
        yield from consequences([_Body({}, (action,))], schema.effects)


def _ranging(bodies: list[_Body], parameters: Parameters) -> list[_Body]:
    """The bodies with these parameters too."""
    return [_Body({**body.parameters, **parameters}, body.atoms, body.absent) for body in bodies]
