"""What formulas and sweeps may ask about non-fluents, which are no variables of the model."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import filterfalse

from madd.formats.rddl.instance import Instance, ground_name
from madd.formats.rddl.syntax import COMPARISONS, Node
from madd.model.expressions.functions import SMOOTH

_SHAPED = {"Weibull": 1, "Gompertz": 1, "Kumaraswamy": 2}  # parameters that pass through special functions


def adjustable(instance: Instance) -> tuple[str, ...]:
    """The real non-fluents that decide no test: each whole if its atoms agree, else the atoms that matter."""
    conditions = filterfalse(
        instance.is_static, instance.constraints + instance.invariants + instance.endings
    )
    cpfs = {cpf.pvar[1][0]: cpf.expr for cpf in instance.domain.listed("cpfs")}
    roots = (instance.domain.sections["reward"], *cpfs.values(), *conditions)
    stack = [part for root in roots for node in root.walk() for part in _deciding(node)]
    stack += [cpfs[f"{each.name}'"] for each in instance.of_kind("state-fluent") if each.type == "int"]
    deciding: set[str] = set()
    while stack:
        node = stack.pop()
        if node.kind == "name" and node.word not in deciding:
            deciding.add(node.word)
            stack += [cpfs[node.word]] if node.word in cpfs else []
        elif node.kind != "discrete" and node.word not in ("Bernoulli", "Discrete", "UnnormDiscrete"):
            stack += node.parts  # chances weigh the outcomes of a draw, but do not change them
    return tuple(_names(instance, deciding))


def _deciding(node: Node) -> list[Node]:
    if node.kind == "distribution":
        return node.parts[: _SHAPED.get(node.word, 0)]
    is_stepped = node.kind == "function" and node.word not in SMOOTH
    return node.parts if is_stepped or node.kind in COMPARISONS or node.word in ("argmin", "argmax") else []


def _names(instance: Instance, deciding: set[str]) -> Iterator[str]:
    for fluent in instance.of_kind("non-fluent"):
        if fluent.type == "real" and fluent.name not in deciding:
            values = instance.values(fluent)
            if len(values) > 1:
                atoms = [objects for objects, value in fluent.given.items() if value != fluent.default]
                yield from (ground_name(fluent.name, each) for each in dict.fromkeys([*atoms, *fluent.used]))
            elif set(values) - {None, math.inf, -math.inf}:
                yield str(fluent.name)


class Facts(Mapping[str, bool]):
    """The Boolean non-fluents. Look-ups ignore case if that is unambiguous, and alone see atoms at their default."""

    def __init__(self, instance: Instance) -> None:
        fluents = [fluent for fluent in instance.of_kind("non-fluent") if fluent.type == "bool"]
        self._types = {str(name): set(map(str, objects)) for name, objects in instance.types.items()}
        self._declared = {str(f.name): (tuple(map(str, f.parameters)), f.default) for f in fluents}
        self._given = {
            ground_name(f.name, objects): bool(value) for f in fluents for objects, value in f.given.items()
        }

    def __getitem__(self, atom: str) -> bool:
        head, _, rest = atom.partition("(")
        name, arguments = _spelt(head, self._declared), rest.removesuffix(")").split(",") if rest else []
        types, default = self._declared[name]
        if len(arguments) != len(types):
            raise KeyError(atom)
        objects = tuple(_spelt(each, self._types[kind]) for each, kind in zip(arguments, types))
        if (value := self._given.get(ground_name(name, objects), default)) is None:
            raise KeyError(atom)
        return bool(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)


def _spelt(name: str, known: Collection[str]) -> str:
    alike = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if len(alike) != 1:
        raise KeyError(name)
    return alike[0]
