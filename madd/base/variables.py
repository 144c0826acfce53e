"""Variables with finite domains."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

from madd.runtime.errors import InputError, unknown

BOOLEAN = (False, True)


class Variable(str):
    """A name that also knows its values, and its rank: lower ranks are tested nearer the root.

    It is equal to its name, so any mapping from variables can be read and written with plain text.
    Diagrams refer to a value by its position in `values`.
    """

    values: tuple[Hashable, ...]
    rank: float

    def __new__(cls, name: str, values: Iterable[Hashable] = BOOLEAN, rank: float = 0) -> "Variable":
        self = super().__new__(cls, name)
        self.values = tuple(values)
        self.rank = rank
        if not self.values:
            raise InputError(f"variable '{name}' needs at least one value")
        if self.values is not BOOLEAN and len(set(self.values)) < len(self.values):
            raise InputError(f"variable '{name}' lists a value twice")
        return self

    @property
    def name(self) -> str:
        return str(self)

    @property
    def arity(self) -> int:
        return len(self.values)

    @property
    def is_boolean(self) -> bool:
        return self.values == BOOLEAN and self.values[1] is True

    def require_arity_of(self, other: "Variable") -> None:
        if self.arity != other.arity:
            raise InputError(f"'{self}' has {self.arity} values, but '{other}' has {other.arity}")

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        spelt = {spell(value): i for i, value in enumerate(self.values)}
        return spelt | {value: i for i, value in enumerate(self.values)}

    def position(self, value: Any) -> int:
        """Where a value stands in the domain. It may be given as it is spelt in a file."""
        for form in (value, spell(value)):
            if isinstance(form, Hashable) and form in self._positions:
                return self._positions[form]
        raise unknown(f"value of {self}", spell(value), map(spell, self.values))


def spell(value: object) -> str:
    """A variable's value as files and messages write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
