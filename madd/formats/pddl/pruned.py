"""The atoms and actions that grounding left out, which formulas and plans may still name."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from madd.formats.pddl.declarations import Symbols
from madd.formats.pddl.syntax import Type


@dataclass(frozen=True)
class LeftOut:
    """The well-typed applications of some predicates or actions, but for those that were `kept`."""

    symbols: Symbols
    signatures: Collection[tuple[str, tuple[Type, ...]]]  # a name may have several
    kept: Collection[str]

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or name in self.kept:
            return False
        head, opened, rest = name.partition("(")
        if opened and not rest.endswith(")"):
            return False
        arguments = tuple(rest[:-1].split(",")) if opened else ()
        return any(own == head and self.symbols.fits(arguments, kinds) for own, kinds in self.signatures)


class Facts(Mapping[str, bool]):
    """The atoms that never change. The false ones are too many to list, so only look-ups see them."""

    def __init__(self, true: Collection[str], left_out: LeftOut) -> None:
        self._true = dict.fromkeys(true)
        self._left_out = left_out

    def __getitem__(self, name: str) -> bool:
        if name not in self._true and name not in self._left_out:
            raise KeyError(name)
        return name in self._true

    def __iter__(self) -> Iterator[str]:
        return iter(self._true)

    def __len__(self) -> int:
        return len(self._true)

    def __bool__(self) -> bool:
        return True
