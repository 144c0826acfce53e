"""An instance's objects and fluents, with the values that its files and the user give them."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from madd.base.variables import spell
from madd.formats.rddl.syntax import Block, Node, Word
from madd.formats.request import Request
from madd.meta.numbers import Expression, Number, exact, show
from madd.model.mdp import MAX_GROUND
from madd.runtime.errors import InputError, unknown

Objects = tuple[str, ...]

NUMERIC = ("bool", "int", "real")
_INFINITE = {"pos-inf": math.inf, "neg-inf": -math.inf}


def ground_name(name: str, objects: Objects) -> str:
    return f"{name}({','.join(objects)})" if objects else str(name)


@dataclass(eq=False)
class Fluent:
    """A declared pvariable. Truth values are 0 and 1, and objects are their names, without any @."""

    name: Word
    kind: str  # non-fluent, state-fluent, action-fluent, interm-fluent or derived-fluent
    parameters: tuple[str, ...]
    type: str
    default: Any = None
    given: dict[Objects, Any] = field(default_factory=dict)  # a non-fluent's values, or the initial state's
    single: dict[Objects, None] = field(default_factory=dict)  # the atoms that the user set one by one
    used: dict[Objects, None] = field(default_factory=dict)  # the atoms whose value was asked for

    def value(self, objects: Objects) -> Any:
        self.used[objects] = None
        value = self.given.get(objects, self.default)
        if value is None:
            raise self.name.error(f"'{ground_name(self.name, objects)}' has no value and no default")
        return value


class Instance:
    def __init__(self, domain: Block, instance: Block, non_fluents: Block | None) -> None:
        self.domain, self.block = domain, instance
        blocks = [block for block in (non_fluents, instance) if block]
        self.types: dict[str, dict[str, int]] = {}  # the position of each object in its type
        self.fluents: dict[str, Fluent] = {}
        self.parameters: dict[str, Number] = {}  # the open ones, with their present values
        self.wholes: dict[str, tuple[str, ...]] = {}  # the atoms that are open in place of a fluent
        self.uneven: dict[str, Number] = {}  # the numeric non-fluents whose atoms differ, and a finite value
        self.notes: dict[str, None] = {}
        self.constraints: list[Node] = domain.listed("constraints") + domain.listed("preconds")
        self.invariants, self.endings = domain.listed("invariants"), domain.listed("terminals")
        if isinstance(horizon := instance.sections.get("horizon", "pos-inf"), Node):
            horizon, self.endings = "pos-inf", [*self.endings, horizon]
        self.horizon = None if horizon == "pos-inf" else int(horizon)
        self._declare_types(blocks)
        unnamed = "" if non_fluents else ", and the instance names no non-fluents"
        self._empty = {
            name: f"type '{name}' has no objects{unnamed}" for name, x in self.types.items() if not x
        }
        self.notes |= dict.fromkeys(self._empty.values())
        for declaration in domain.listed("pvariables"):
            self._declare_fluent(declaration)
        for block in blocks:
            self._assign(block.listed("init_non_fluent"), "non-fluent")
        self._assign(instance.listed("init_state"), "state-fluent")
        lacks_values = not non_fluents and not instance.listed("init_non_fluent")
        if lacks_values and any(fluent.parameters for fluent in self.of_kind("non-fluent")):
            self.note("the instance names no non-fluents, so it leaves them all at their defaults")
        for section, value in ("horizon", "pos-inf"), ("discount", "1"):
            if section not in instance.sections:
                self.note(f"the instance gives no {section}, which is read as {section} = {value}")

    def note(self, assumption: str) -> None:
        self.notes[assumption] = None

    def objects(self, type_name: Word) -> dict[str, int]:
        if type_name not in self.types:
            raise unknown("type", type_name, self.types, type_name.place)
        return self.types[type_name]

    def of_kind(self, *kinds: str) -> list[Fluent]:
        return [fluent for fluent in self.fluents.values() if fluent.kind in kinds]

    def is_static(self, node: Node) -> bool:
        """Whether an expression mentions no fluents but non-fluents."""
        names = (each.word.removesuffix("'") for each in node.walk() if each.kind == "name")
        return all(self.fluents[name].kind == "non-fluent" for name in names if name in self.fluents)

    def count(self, fluent: Fluent) -> int:
        """The number of its ground atoms."""
        count = math.prod(len(self.types[name]) for name in fluent.parameters)
        if count > MAX_GROUND:
            raise fluent.name.error(
                f"'{fluent.name}' has {count:,} ground atoms; the limit is {MAX_GROUND:,}"
            )
        return count

    def groundings(self, fluent: Fluent) -> Iterator[Objects]:
        return product(*(self.types[name] for name in fluent.parameters)) if self.count(fluent) else iter(())

    def _declare_types(self, blocks: list[Block]) -> None:
        listable = []
        for name, members in self.domain.listed("types"):
            if name in self.types:
                raise name.error(f"type '{name}' is declared twice")
            self.types[name] = {}
            if members == "object":
                listable.append(name)
            else:
                self._add_objects(name, members)
        for block in blocks:
            for name, members in block.listed("objects"):
                if name not in listable:
                    raise unknown("object type", name, listable, name.place)
                if list(self.types[name]) != members:  # both blocks may list the same objects
                    self._add_objects(name, members)

    def _add_objects(self, type_name: str, members: list[Word]) -> None:
        known = self.types[type_name]
        for member in members:
            if member.lstrip("@") in known:
                raise member.error(f"'{member}' is listed twice in type '{type_name}'")
            known[member.lstrip("@")] = len(known)

    def _declare_fluent(self, declaration: Any) -> None:
        name, kind, type_name = declaration.name, declaration.fluent_type, declaration.range
        if kind == "observ-fluent":
            raise name.error(
                f"'{name}' is an observation fluent, so this is a POMDP; only MDPs are supported"
            )
        if type_name == "real" and kind in ("state-fluent", "action-fluent"):
            what = kind.removesuffix("-fluent")
            raise name.error(f"{what} fluent '{name}' is real-valued; continuous {what}s are not supported")
        if name in self.fluents:
            raise name.error(f"fluent '{name}' is declared twice")
        parameters = tuple(declaration.param_types or ())
        for each in parameters if type_name in NUMERIC else (*parameters, type_name):
            self.objects(each)
        fluent = self.fluents[name] = Fluent(name, kind, parameters, str(type_name))
        if declaration.default is not None:
            try:
                fluent.default = self._typed(fluent, declaration.default)
            except InputError as error:
                raise error.at(name.place) from None

    def _assign(self, assignments: list[Any], kind: str) -> None:
        seen: dict[tuple[str, Objects], Any] = {}
        for (name, arguments), written in assignments:
            try:
                fluent = self._fluent(name, kind)
                objects, value = self._arguments(fluent, arguments or ()), self._typed(fluent, written)
            except InputError as error:
                raise error.at(name.place) from None
            if seen.setdefault((name, objects), value) != value:
                raise name.error(f"'{ground_name(name, objects)}' is given two different values")
            fluent.given[objects] = value

    def _fluent(self, name: str, kind: str) -> Fluent:
        fluent = self.fluents.get(name)
        if fluent is None:
            raise unknown(kind, name, (each.name for each in self.of_kind(kind)))
        if fluent.kind != kind:
            raise InputError(f"expected a {kind}, found the {fluent.kind} '{name}'")
        return fluent

    def _arguments(self, fluent: Fluent, arguments: Any) -> Objects:
        if len(arguments) != len(fluent.parameters):
            raise InputError(arity_reason(fluent, len(arguments)))
        objects = tuple([argument.lstrip("@$") for argument in arguments])
        for name, type_name in zip(objects, fluent.parameters):
            if type_name in self._empty:
                raise InputError(f"'{name}' is unknown: {self._empty[type_name]}")
            if name not in self.types[type_name]:
                raise unknown(type_name, name, self.types[type_name])
        return objects

    def _typed(self, fluent: Fluent, value: Any) -> Any:
        """A value from a file, the command line or Python, checked against the fluent's type."""
        text = spell(value).strip()
        if fluent.type not in NUMERIC:
            if text.lstrip("@$") not in self.types[fluent.type]:
                raise unknown(f"value of '{fluent.name}'", text, self.types[fluent.type])
            return text.lstrip("@$")
        if fluent.type == "bool":
            if text.lower() in ("true", "false", "1", "0"):
                return int(text.lower() in ("true", "1"))
        elif text in _INFINITE and fluent.kind == "non-fluent":
            return _INFINITE[text]
        elif isinstance(value, bool):  # as in pyRDDLGym, where `W(a);` gives a number the value 1
            self.note(f"'{fluent.name}' is a number, so true or a bare atom is read as 1, and false as 0")
            return int(value)
        elif re.match(r"[-+.\d]", text):
            number = exact(value)
            if fluent.type == "real" or number % 1 == 0:
                return number if number % 1 else int(number)
        wanted = {"bool": "true or false", "int": "a whole number", "real": "a number"}[fluent.type]
        found = text if isinstance(value, str) else show(value)
        raise InputError(f"expected {wanted} for '{fluent.name}', found '{found}'")

    def _setting(self, name: str) -> tuple[Fluent, Objects | None]:
        """The non-fluent that a user names, and the atom's objects unless all atoms are meant."""
        match = re.fullmatch(r"([^()]*)\(([^()]*)\)", "".join(name.split()))
        fluent = self._fluent(match[1] if match else name.strip(), "non-fluent")
        objects = self._arguments(fluent, match[2].split(",") if match[2] else ()) if match else ()
        return fluent, objects or None

    def override(self, request: Request) -> None:
        """Give non-fluents the user's values. A setting for one atom wins over one for the whole fluent."""
        for name in sorted(request.parameters, key=lambda name: "(" in name):
            fluent, objects = self._setting(name)
            value = self._typed(fluent, request.parameters[name])
            if objects is None:
                fluent.default, fluent.given = value, {}
            else:
                fluent.given[objects], fluent.single[objects] = value, None

    def values(self, fluent: Fluent, apart: Collection[Objects] = ()) -> list[Any]:
        """The distinct values of a fluent's atoms, but for those set `apart`, which have values of their own."""
        values = [value for objects, value in fluent.given.items() if objects not in apart]
        if len(fluent.given) < math.prod(len(self.types[name]) for name in fluent.parameters):
            values.append(fluent.default)
        return list(dict.fromkeys(values))

    def leave_open(self, names: tuple[str, ...]) -> None:
        """Make these non-fluents symbolic, and keep every atom's value as that of its parameter.

        A whole name stands for the atoms that are not named singly, here or in a setting. If their values
        differ, each of them is a parameter.
        """
        for fluent in self.of_kind("non-fluent"):
            if fluent.type in ("int", "real") and len(values := self.values(fluent, fluent.single)) > 1:
                self.uneven[str(fluent.name)] = next(
                    (x for x in values if x not in (None, *_INFINITE.values())), 0
                )
        settings = {name: self._setting(name) for name in names}
        for name, (fluent, objects) in sorted(settings.items(), key=lambda item: item[1][1] is None):
            if fluent.type not in ("int", "real"):
                raise InputError(
                    f"only numbers can be left open, and '{fluent.name}' is of type {fluent.type}"
                )
            if objects is None:
                self._open_whole(name, fluent)
            else:
                self._open_atom(name, fluent, objects)
        for name in dict.fromkeys([*names, *self.parameters]):  # in the order in which they were asked for
            if name in self.parameters:
                self.parameters[name] = self.parameters.pop(name)

    def _open_atom(self, name: str, fluent: Fluent, objects: Objects) -> None:
        if isinstance(value := fluent.value(objects), Expression):
            raise InputError(f"'{name}' and '{value}' are the same parameter")
        self.parameters[name], fluent.single[objects] = value, None
        fluent.given[objects] = Expression.parameter(name)

    def _open_whole(self, name: str, fluent: Fluent) -> None:
        rest = [objects for objects in self.groundings(fluent) if objects not in fluent.single]
        values = list(dict.fromkeys(map(fluent.value, rest))) or [fluent.default or 0]
        apart = [x for x in fluent.single if not isinstance(fluent.given[x], Expression)]
        if len(values) > 1:
            self.wholes[name] = tuple(ground_name(fluent.name, objects) for objects in rest)
            apart = rest + apart
        else:
            self.parameters[name], fluent.default = values[0], Expression.parameter(name)
            fluent.given = {objects: fluent.given[objects] for objects in fluent.single}
        for objects in apart:
            self._open_atom(ground_name(fluent.name, objects), fluent, objects)


def arity_reason(fluent: Fluent, found: int) -> str:
    count = len(fluent.parameters)
    return f"'{fluent.name}' takes {count} argument{'s' * (count != 1)}, found {found}"
