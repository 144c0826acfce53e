"""What `oneof` and `or` allow in a conformant initial state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from madd.base.variables import Variable
from madd.formats.pddl.lists import List
from madd.formats.pddl.syntax import Atom, Formula, Literal, literals, operands
from madd.meta.diagram import Diagram, reduce
from madd.meta.rows import from_rows
from madd.runtime import limits
from madd.runtime.errors import InputError

World = frozenset[Atom]  # the atoms that are true, among those of some group


class Constraint(NamedTuple):
    """A demand on some atoms: to form one of the listed worlds, or to satisfy a formula."""

    atoms: list[Atom]
    allows: list[World] | Formula
    written: List


def one_of(members: Sequence[Formula], written: List) -> Constraint:
    """One member holds. Atoms that it does not mention are false, unless their negation is a member too."""
    mentions: list[dict[Atom, bool]] = []
    for index, member in enumerate(members, 1):
        parts = [part for part in operands(member) if isinstance(part, Literal) and part.atom[0] != "="]
        if len(parts) < len(operands(member)):
            raise written.expected("a literal or a conjunction of literals", index)
        signs = {part.atom: part.positive for part in parts}
        if all(signs[part.atom] == part.positive for part in parts):
            mentions.append(signs)
    single = {(member.atom, member.positive) for member in members if isinstance(member, Literal)}
    negated = {atom for atom, positive in single if not positive}
    worlds = [World(negated.difference(signs).union(filter(signs.get, signs))) for signs in mentions]
    if any((atom, True) in single for atom in negated):  # one of such a pair holds in every world
        worlds = [world for world in worlds if sum((atom in world) == sign for atom, sign in single) == 1]
    atoms = dict.fromkeys(atom for signs in mentions for atom in signs)
    return Constraint(list(atoms), list(dict.fromkeys(worlds)), written)


def satisfying(formula: Formula, written: List) -> Constraint:
    return Constraint(list(dict.fromkeys(each.atom for each in literals(formula)))[::-1], formula, written)


def conjoin(group: Sequence[Constraint], given: Mapping[Atom, bool]) -> tuple[dict[Atom, Variable], Diagram]:
    """A variable for each atom of the group, and the indicator of what the group allows beside the given atoms."""
    group = sorted(group, key=lambda each: not isinstance(each.allows, list))  # lists rule out the most
    atoms = dict.fromkeys(atom for each in group for atom in each.atoms)
    variables = {atom: Variable(f"x{rank}", number=rank) for rank, atom in enumerate(atoms)}
    allowed = reduce("&", (Diagram.indicator(variables[x], given[x]) for x in atoms if x in given), 1)
    for own, allows, written in group:
        limits.check("reading the initial state")
        if not isinstance(allows, list):
            allowed &= indicator(allows, lambda atom: Diagram.indicator(variables[atom]), written)
        elif allows:
            own = sorted(own, key=lambda atom: variables[atom].rank)
            rows = np.array([[atom in world for atom in own] for world in allows], np.int8)
            allowed &= from_rows([variables[atom] for atom in own], rows, np.ones(len(rows), object), 0)
        if not (allows and any(allowed.values)):
            raise InputError("no initial state meets this and the other constraints", written.place())
    return variables, allowed


def indicator(formula: Formula, truth: Callable[[Atom], Diagram], written: List) -> Diagram:
    """Where a ground formula holds, given where its atoms do."""
    if isinstance(formula, Literal) and formula.atom[0] != "=":
        return truth(formula.atom) if formula.positive else ~truth(formula.atom)
    if isinstance(formula, Literal) or formula.parameters:
        raise written.unsupported("quantifiers and equalities in ':init'")
    parts = [indicator(part, truth, written) for part in formula.parts]
    return reduce("&", parts, 1) if formula.is_conjunction else reduce("|", parts, 0)


def solutions(variables: Mapping[Atom, Variable], allowed: Diagram) -> Iterator[World]:
    """The worlds where an indicator is 1."""
    atoms = {variable.name: atom for atom, variable in variables.items()}
    for path, holds in allowed.paths():
        if holds:
            options = [(path[name],) if name in path else (False, True) for name in atoms]
            for values in product(*options):
                yield World(atom for atom, value in zip(atoms.values(), values) if value)
