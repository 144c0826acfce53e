"""Variables with finite domains."""

import operator
from collections.abc import Hashable, Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from numbers import Real
from typing import Any, cast

from madd.runtime.errors import InputError, unknown

BOOLEAN = (False, True)
LONGEST_LISTED = 2**20  # a longer range of values stays a range


class Role(Enum):
    """What a variable stands for. Variables of one number are tested in the order of these values."""

    ACTION = 0  # a part of a factored action
    STATE = 1
    NEXT = 2  # a state variable one step later
    AUXILIARY = 3  # a random choice within a step, or any other helper


class Variable(str):
    """A variable: its `name`, and the finite list of its `values`, which are False and True by default.

    It is a string that equals its name, so a mapping from variables can be read and written with text. It does
    not equal a variable with other values. Diagrams refer to a value by its position in `values`.

    The `number` of a state variable is its place in the model, and its next value has the same. An action variable
    has that of the state variable which it precedes. Diagrams test variables in the order of `rank`: by number,
    then by `role`, then by `tie`. Auxiliary variables are numbered apart, and tested last.
    """

    name: str
    values: tuple[Hashable, ...]
    number: int
    role: Role
    rank: tuple[Any, ...]

    def __new__(
        cls,
        name: str,
        values: Iterable[Hashable] = BOOLEAN,
        number: int = 0,
        role: Role = Role.STATE,
        tie: int = 0,
    ) -> "Variable":
        self = super().__new__(cls, name)
        is_long = isinstance(values, range) and len(values) > LONGEST_LISTED
        self.name, self.number, self.role = str(name), number, role
        self.values = cast(tuple[Hashable, ...], values if is_long else tuple(values))
        self.rank = (role is Role.AUXILIARY, number, role._value_, tie, self.name)
        if not self.values:
            raise InputError(f"variable '{name}' needs at least one value")
        if (
            values is not BOOLEAN
            and not isinstance(values, range)
            and len(set(self.values)) < len(self.values)
        ):
            raise InputError(f"variable '{name}' lists a value twice")
        return self

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Variable):
            return self.name == other.name and (self.values is other.values or self.values == other.values)
        return self.name == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__  # stays in C, and a dictionary finds the very same object without `__eq__`

    @property
    def arity(self) -> int:
        """The number of values."""
        return len(self.values)

    @property
    def is_boolean(self) -> bool:
        """Whether its values are False and True."""
        return self.values == BOOLEAN and self.values[1] is True

    @cached_property
    def is_ordered(self) -> bool:
        """Whether its values are numbers that rise."""
        numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in self.values)
        return numeric and all(map(operator.lt, self.values, self.values[1:]))  # type: ignore[arg-type]

    def require_arity_of(self, other: "Variable") -> None:
        """Raise InputError unless the `other` variable has equally many values."""
        if self.arity != other.arity:
            raise InputError(f"'{self}' has {self.arity} values, but '{other}' has {other.arity}")

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        spelt = {spell(value): i for i, value in enumerate(self.values)}
        return spelt | {value: i for i, value in enumerate(self.values)}

    def position(self, value: Any) -> int:
        """Where a value stands in the domain. It may be given as it is spelt in a file."""
        if isinstance(values := cast(Any, self.values), range):
            with suppress(ValueError):
                return values.index(int(spell(value)))
            raise InputError(
                f"expected a value of {self} from {values[0]} to {values[-1]}, found {value!r:.40}"
            )
        if self.values is BOOLEAN and type(value) in (bool, int) and 0 <= value <= 1:
            return int(value)  # spares most variables their table of positions
        index = value - first if type(value) is type(first := cast(Any, self.values[0])) is int else -1
        if 0 <= index < self.arity and self.values[index] == value:
            return index  # likewise for consecutive integers
        for form in (value, spell(value)):
            if isinstance(form, Hashable) and form in self._positions:
                return self._positions[form]
        raise unknown(f"value of {self}", spell(value), map(spell, self.values))


class Clock(Variable):
    """A state variable that is added to a model to count its steps. Messages leave it out."""


def spell(value: object) -> str:
    """A variable's value as files and messages write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
