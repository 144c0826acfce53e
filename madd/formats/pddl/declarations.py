"""The sections of a definition, and the types, objects and predicates that they declare."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from madd.formats.pddl.lists import List, Notes, sketch, within
from madd.formats.pddl.syntax import OBJECT, Binding, Type
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.grouping import reachable

Sections = dict[str, list[List]]
Slot = tuple[str, int, Type]  # a predicate or function, the number of an argument, and its declared type

_NAME = re.compile(r"\w[\w.+-]*")
_VARIABLE = re.compile(r"\?+\w[\w.+-]*")
_UNSUPPORTED = {
    ":durative-action": "durative actions",
    ":axiom": "axioms",
    ":constraints": "trajectory constraints",
    ":process": "processes",
    ":event": "events",
    **dict.fromkeys((":observation", ":observations", ":observables", ":sensor", ":hidden"), "observations"),
}


@dataclass
class Symbols:
    """The declared names. `types` gives each type's objects, in the order of their declaration."""

    types: dict[str, dict[str, None]] = field(default_factory=dict)
    supertypes: dict[str, set[str]] = field(default_factory=dict)  # of each type, itself among them
    predicates: dict[str, tuple[Type, ...]] = field(default_factory=dict)
    functions: dict[str, tuple[Type, ...]] = field(default_factory=dict)

    @property
    def objects(self) -> dict[str, None]:
        return self.types["object"]

    def binding(self) -> Binding:
        """A new binding, of no variable."""
        return {name: name for name in (*self.objects, *self.predicates, *self.functions, "=")}

    def members(self, kind: Type) -> dict[str, None]:
        return {name: None for each in kind for name in self.types[each]}

    def overlap(self, a: Type, b: Type) -> bool:
        """Whether something can be of both types."""
        return any(
            not above.isdisjoint(a) and not above.isdisjoint(b) for above in self.supertypes.values()
        ) or not self.members(a).keys().isdisjoint(self.members(b))

    def type_of(self, name: str) -> Type:
        """An object's most specific types."""
        kinds = [kind for kind, members in self.types.items() if name in members]
        lowest = (x for x in kinds if not any(self.supertypes[x] < self.supertypes[y] for y in kinds))
        return tuple(lowest)

    def fits(self, names: tuple[str, ...], kinds: tuple[Type, ...]) -> bool:
        """Whether these are objects of those types."""
        return len(names) == len(kinds) and all(
            any(name in self.types[each] for each in kind) for name, kind in zip(names, kinds)
        )


def sections(definition: List, single: Collection[str], repeated: Collection[str]) -> Sections:
    """The sections of a `define` by keyword."""
    found: Sections = {keyword: [] for keyword in (*single, *repeated)}
    for index in range(2, len(definition)):
        section = definition.sublist(index, "a section such as (:keyword ...)")
        if section.head in _UNSUPPORTED:
            raise section.unsupported(_UNSUPPORTED[section.head])
        if section.head not in found:
            raise unknown("section", section.word(0, "a keyword"), found, section.place())
        if section.head in single and found[section.head]:
            raise InputError(f"section '{section.head}' is given twice", section.place())
        found[section.head].append(section)
    return found


def name_at(form: List, index: int, what: str) -> str:
    if not _NAME.fullmatch(form.word(index, what)):
        raise form.expected(what, index)
    return str(form[index])


def variable_at(form: List, index: int) -> str:
    if not _VARIABLE.fullmatch(form.word(index, "a variable")):
        raise form.expected("a variable such as ?x", index)
    return "?" + str(form[index]).lstrip("?")


def typed(form: List, start: int, known: Collection[str] | None) -> Iterator[tuple[int, Type]]:
    """The position and type of each entry of a list like `a b - t c`. Types must be `known`, if given."""
    waiting: list[int] = []
    positions = iter(range(start, len(form)))
    for index in positions:
        word = form.word(index, "a name")
        if not word.startswith("-"):
            waiting.append(index)
            continue
        where = next(positions, len(form)) if word == "-" else index
        kind = _type(form, where)
        for each in kind:
            if known is not None and each not in known:
                raise unknown("type", each, known, form.place(where))
        yield from ((position, kind) for position in waiting)
        waiting = []
    yield from ((position, OBJECT) for position in waiting)


def _type(form: List, index: int) -> Type:
    written = form.form(index, "a type")
    if written.head == "either" and len(written) > 1:
        return tuple(name_at(written, i, "a type") for i in range(1, len(written)))
    if len(written) != 1 or not _NAME.fullmatch(name := written.head.removeprefix("-")):
        raise form.expected("a type", index)
    return (name,)


def declare(domain: Sections, problem: Sections, notes: Notes) -> Symbols:
    """The names of a domain and its problem."""
    parents: dict[str, list[str]] = {"object": []}
    for section in domain[":types"]:
        for index, kind in typed(section, 1, None):
            parents.setdefault(name_at(section, index, "a type"), []).extend(kind)
            for parent in kind:
                parents.setdefault(parent, ["object"])
    objects: list[tuple[str, Type]] = []
    for section in (*domain[":constants"], *problem[":objects"]):
        for index, kind in typed(section, 1, None):
            objects.append((name_at(section, index, "an object's name"), kind))
            for each in kind:
                if each not in parents:
                    _require_intended(each, parents, domain, section.place(index))
                    notes.add(f"type '{each}' is not declared, and is taken as a subtype of object")
                    parents[each] = []
    above = {
        name: reachable([name, "object"], lambda x: () if x == "object" else parents[x]) for name in parents
    }
    symbols = Symbols({name: {} for name in parents}, above)
    for name, kind in objects:
        for each in kind:
            for supertype in symbols.supertypes[each]:
                symbols.types[supertype][name] = None

    def signature(form: List, what: str, known: dict[str, tuple[Type, ...]]) -> None:
        name = name_at(form, 0, f"a {what}'s name")
        kinds = tuple(kind for index, kind in typed(form, 1, parents) if variable_at(form, index))
        if known.setdefault(name, kinds) != kinds:
            raise InputError(f"{what} '{name}' is declared twice", form.place())

    for section in domain[":predicates"]:
        for index in range(1, len(section)):
            signature(section.form(index, "a predicate"), "predicate", symbols.predicates)
    for section in domain[":derived"]:
        if (head := section.form(1, "a predicate")).head not in symbols.predicates:
            signature(head, "predicate", symbols.predicates)
    for section in domain[":functions"]:
        for index in range(1, len(section)):
            if section[index] not in ("-", "number", "-number"):
                signature(section.form(index, "a function"), "function", symbols.functions)
    return symbols


def _require_intended(kind: str, declared: Collection[str], domain: Sections, place: Place) -> None:
    """Refuse an object's undeclared type if it looks like a slip for one that the domain does use."""
    from difflib import get_close_matches

    users = (*domain[":predicates"], *domain[":functions"], *domain[":action"], *domain[":derived"])
    forms = [form for section in users for form in within(section) if form.head[:1] not in ("", ":")]
    used = {
        word.removeprefix("-")
        for form in forms
        for before, word in pairwise(form)
        if isinstance(word, str) and (before == "-" or word[0] == "-" or form.head == "either")
    }
    if kind not in used and get_close_matches(kind, known := sorted({*declared, *used}), cutoff=0.75):
        raise unknown("type", kind, known, place)


class TypeChecker:
    """An object must be of its argument's type, and a variable of a type that shares objects with it."""

    def __init__(self, symbols: Symbols) -> None:
        self.variables: dict[str, Type] = {}
        self._symbols = symbols
        self._members, self._overlap = cache(symbols.members), cache(symbols.overlap)
        self._respected: set[Slot] = set()
        self._misfits: dict[Slot, list[tuple[str, List]]] = {}

    def see(self, term: str, slot: Slot, form: List) -> None:
        if self._fits(term, slot[2]):
            self._respected.add(slot)
        else:
            self._misfits.setdefault(slot, []).append((term, form))

    def _fits(self, term: str, kind: Type) -> bool:
        own = self.variables.get(term)
        return term in self._members(kind) if own is None else self._overlap(own, kind)

    def finish(self, notes: Notes) -> None:
        """Refuse the first misfit, unless variables and objects all agree that the declaration is the slip."""
        for slot, misfits in self._misfits.items():
            name, index, declared = slot
            kinds = [self.variables[term] for term, _ in misfits if term in self.variables]
            if (
                slot in self._respected
                or not 0 < len(kinds) < len(misfits)
                or not all(self._fits(term, kinds[0]) for term, _ in misfits)
            ):
                raise self._error(slot, *misfits[0])
            known = self._symbols.predicates if name in self._symbols.predicates else self._symbols.functions
            known[name] = (*known[name][: index - 1], kinds[0], *known[name][index:])
            notes.add(
                f"argument {index} of '{name}' is declared as {' or '.join(declared)}, "
                f"but is taken as {' or '.join(kinds[0])}, as in every use"
            )

    def _error(self, slot: Slot, term: str, form: List) -> InputError:
        _, index, declared = slot
        own = " or ".join(self.variables.get(term, ())) or " and ".join(self._symbols.type_of(term))
        return InputError(
            f"argument {index} of '{sketch(form)}' must be of type {' or '.join(declared)}, but '{form[index]}' "
            + ("is declared without a type" if own == "object" else f"is of type {own}"),
            form.place(index),
        )
