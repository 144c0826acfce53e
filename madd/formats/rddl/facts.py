"""The Boolean non-fluents of an instance, which are no variables but which formulas may still name."""

from collections.abc import Collection, Iterator, Mapping

from madd.formats.rddl.instance import Instance, ground_name


class Facts(Mapping[str, bool]):
    """Look-ups ignore case where that is unambiguous. Only they see the atoms that are left at their default."""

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
