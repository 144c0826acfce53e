"""First-order algebraic decision diagrams."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from madd.base import arrays, graphs, storage
from madd.base.algebra import FOLDS, Algebra
from madd.base.cudd import bdds
from madd.base.cudd.encoding import EncodedVariable, Encoding, Floats
from madd.base.cudd.runner import Node
from madd.base.structure import MADD
from madd.base.variables import Variable
from madd.runtime.errors import InputError, UndefinedValue, unknown
from madd.runtime.files import PathLike

Name: TypeAlias = "str | ADD"
Assignment: TypeAlias = Mapping[Any, Any]

UNPICKLABLE = "a manager and its ADDs cannot be pickled or copied; send f.split() and bind it"


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real, Decimal, np.bool_))


class ADD(Algebra["ADD"]):
    """An algebraic decision diagram: an immutable function from variables' values to floats.

    A `Manager` makes the first ones, and operators make the rest; a number may stand for an ADD. `+ - * / **` and
    `abs` work value by value. `< <= > >=` give ADDs of 0 and 1, as do `& | ^ ~`, to which all but zero is true.
    `f == g` says whether two ADDs of one manager are the same function, and `f(x=1)` is the value there.
    Zero times infinity is zero; 0/0, inf - inf and inf/inf raise UndefinedValue.
    """

    __slots__ = ("_encoding", "_node", "manager")

    def __init__(self, manager: Any, node: Node) -> None:
        self.manager = manager
        self._encoding: Encoding = manager._encoding
        self._node = node

    def _operand(self, other: Any) -> "ADD":
        return self.manager.constant(other)

    def _fields(self, mapping: Assignment | None, named: Assignment) -> list[tuple[EncodedVariable, Any]]:
        """The items of a mapping from variables, and of keywords, with each variable's bits."""
        if mapping is not None and not hasattr(mapping, "items"):
            raise InputError(f"expected a mapping from variables, found {mapping!r}")
        items = (*(() if mapping is None else mapping.items()), *named.items())
        return [(self.manager._field(name), value) for name, value in items]

    def _literals(self, assignment: Assignment | None, named: Assignment) -> dict[int, int]:
        literals: dict[int, int] = {}
        for field, value in self._fields(assignment, named):
            literals |= field.spell(field.variable.position(value))
        return literals

    def apply(self, symbol: str, other: Any) -> "ADD":
        """The result of the operator with this `symbol`, such as "+", "max" or "==", on this and the `other`."""
        return ADD(self.manager, self._encoding.apply(symbol, self._node, self.manager._node(other)))

    def __invert__(self) -> "ADD":
        return ADD(self.manager, self._encoding.negation(self._node))

    def __pos__(self) -> "ADD":
        return self

    def __pow__(self, other: Any) -> "ADD":
        (first, bases), (second, exponents) = self.split(), self._operand(other).split()
        count = len(exponents)
        shape, pairs = (first.bind(np.arange(len(bases)) * count) + second.bind(np.arange(count))).split()
        with np.errstate(all="ignore"):
            powers = bases[pairs.astype(int) // count] ** exponents[pairs.astype(int) % count]
        if np.isnan(powers).any():
            raise UndefinedValue("the operation meets a fractional power of a negative number")
        return shape.bind(powers)

    def __rpow__(self, other: Any) -> "ADD":
        return self._operand(other) ** self

    def map(self, function: Callable[[float], Any]) -> "ADD":
        """The ADD with `function(value)` in place of each value. The function is called once for each leaf."""
        shape, values = self.split()
        return shape.bind([function(value) for value in values.tolist()])

    def ite(self, then: Any, otherwise: Any) -> "ADD":
        """The ADD that is `then` where this one is not zero, and `otherwise` where it is."""
        f, g = self.manager._node(then), self.manager._node(otherwise)
        return ADD(self.manager, self._encoding.ite(self._node, f, g))

    def eliminate(self, symbol: str, *variables: Name) -> "ADD":
        """The values for all settings of the `variables`, joined by the `symbol`: + * min max & | or ^."""
        if symbol not in FOLDS:
            raise unknown("associative operator", symbol, FOLDS)
        return ADD(
            self.manager, self._encoding.eliminate(symbol, self._node, self.manager._fields(variables))
        )

    def matmul(self, other: Any, *variables: Name) -> "ADD":
        """The matrix product, in which the `variables` index this one's columns and the `other`'s rows."""
        return (self * other).sum_out(*variables)

    def restrict(self, assignment: Assignment | None = None, /, **named: Any) -> "ADD":
        """The function of the other variables, with those of an `assignment`, or `named` as keywords, fixed."""
        return ADD(self.manager, self._encoding.restrict(self._node, self._literals(assignment, named)))

    def compose(self, replacements: Assignment | None = None, /, **named: Any) -> "ADD":
        """The ADD with `replacements` for variables, all at once. They may also be `named` as keywords.

        A replacement is a value of the variable, or an ADD that takes only values of the variable's own ADD.
        """
        guides: dict[int, ADD] = {}  # they keep their nodes claimed
        for field, replacement in self._fields(replacements, named):
            shape, positions = self.manager.declare(field.variable)._positions(replacement).split()
            guides |= {bit: shape.bind(ones) for bit, ones in field.spell(positions.astype(int)).items()}
        addresses = {bit: guide._node.address for bit, guide in guides.items()}
        return ADD(self.manager, self._encoding.compose(self._node, addresses))

    def rename(self, variables: Assignment | None = None, /, **named: Name) -> "ADD":
        """The ADD in which the `variables` of a mapping, or those `named` as keywords, give way to others.

        The two must have equally many values, which are matched by position.
        """
        addresses: dict[int, int] = {}
        for old, name in self._fields(variables, named):
            old.variable.require_arity_of((new := self.manager._field(name)).variable)
            addresses |= {bit: self._encoding.bits[other] for bit, other in zip(old.bits, new.bits)}
        return ADD(self.manager, self._encoding.compose(self._node, addresses))

    def __call__(self, assignment: Assignment | None = None, /, **named: Any) -> float:
        """The value at an assignment, which may leave out variables that its path does not test."""
        literals = self._literals(assignment, named)
        try:
            return self._encoding.evaluate(self._node, literals)
        except KeyError as error:
            missing = self._encoding.owners[error.args[0]].variable
            raise InputError(f"the assignment gives no value to '{missing}'") from None

    def __float__(self) -> float:
        if not self.is_constant:
            raise InputError(f"the ADD is no single number: it depends on '{self.support[0]}'")
        return self()

    def min(self) -> float:
        """The least value."""
        return self._encoding.extremes(self._node)[0]

    def max(self) -> float:
        """The greatest value."""
        return self._encoding.extremes(self._node)[1]

    def argmin(self) -> dict[str, Any]:
        """A value for each variable of the `support`, at which the function is least."""
        return self._witness(self.min())

    def argmax(self) -> dict[str, Any]:
        """A value for each variable of the `support`, at which the function is greatest."""
        return self._witness(self.max())

    def _witness(self, value: float) -> dict[str, Any]:
        shape, truths = self.apply("==", value).split()
        positions = shape.first_path(truths)
        return {x.name: x.values[positions.get(x, 0)] for x in self.support}

    @property
    def support(self) -> tuple[Variable, ...]:
        """The variables that the function depends on, from the root down."""
        return self._encoding.support(self._node)

    variables = support

    @property
    def size(self) -> int:
        """The number of nodes, leaves included. A test of a variable is one node, however many values it has."""
        return self._encoding.size(self._node)

    @property
    def is_constant(self) -> bool:
        """Whether the function depends on no variable."""
        return self._encoding.value(self._node) is not None

    def split(self) -> tuple[MADD, Floats]:
        """The diagram's shape, and an array of the value in each of its slots. `MADD.bind` undoes this."""
        shape, values = self._encoding.split(self._node)
        return MADD(shape.meta, shape.variables, self.manager), values

    def to_numpy(self, *variables: Name) -> Floats:
        """The table of values, with an axis for each of the `variables`, or else for each of the `support`."""
        axes = [field.variable for field in self.manager._fields(variables)]
        return arrays.to_numpy(*self.split(), axes or None)

    def to_bdd(self, bdd: Any = None) -> Any:
        """Where the function is not zero, as a BDD of the package dd: in its manager `bdd`, or else a new one."""
        return bdds.to_bdd(*self.apply("!=", 0).split(), bdd)

    def save(self, path: PathLike) -> None:
        """Write the ADD to the file at `path`, as JSON that `Manager.load` reads back."""
        storage.save(path, *self.split())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ADD):
            return self.manager is other.manager and self._node.address == other._node.address
        return is_number(other) and bool(self._encoding.value(self._node) == other)

    def __hash__(self) -> int:
        value = self._encoding.value(self._node)
        return hash(self._node.address if value is None else value)

    def __copy__(self, *_: object) -> "ADD":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> NoReturn:
        raise TypeError(UNPICKLABLE)

    def __repr__(self) -> str:
        shape, values = self.split()
        return f"ADD({shape.meta.sketch(shape.variables, lambda slot: graphs.leaf_text(values[slot]))})"


class VariableADD(ADD):
    """A variable as a function: its value if all of its values are numbers, else that value's position."""

    __slots__ = ("_field",)

    def __init__(self, manager: Any, node: Node, field: EncodedVariable) -> None:
        super().__init__(manager, node)
        self._field = field

    @property
    def variable(self) -> Variable:
        """The variable's name and values."""
        return self._encoding.ranked(self._field)

    @property
    def _is_numeric(self) -> bool:
        return all(map(is_number, self._field.variable.values))

    def eq(self, other: Any) -> ADD:
        """1 where the variable has the value `other`, or the same value as the variable `other`; else 0."""
        variable = self._field.variable
        if isinstance(other, VariableADD) and not (self._is_numeric and other._is_numeric):
            positions = {value: position for position, value in enumerate(variable.values)}
            theirs = self.manager.table(other, [positions.get(value, -1) for value in other.variable.values])
            return self.manager.table(self, range(variable.arity)).eq(theirs)
        if isinstance(other, ADD) or (is_number(other) and self._is_numeric):
            return super().eq(other)
        position = variable.position(other)
        return super().eq(variable.values[position] if self._is_numeric else position)

    def ne(self, other: Any) -> ADD:
        """1 where `eq` is 0, and 0 where it is 1."""
        return ~self.eq(other)

    def _positions(self, replacement: Any) -> ADD:
        """The position in this variable's domain of a replacement's value."""
        variable, manager = self._field.variable, self.manager
        if isinstance(replacement, VariableADD):
            return manager.table(replacement, map(variable.position, replacement.variable.values))
        if not isinstance(replacement, ADD):
            return manager.constant(variable.position(replacement))
        own = {value: position for position, value in enumerate(self.to_numpy(self).tolist())}
        positions = manager.constant(replacement).map(lambda value: own.get(value, -1))
        if positions.min() < 0:
            stray = graphs.leaf_text(replacement(positions.argmin()))
            raise InputError(f"what replaces '{variable}' takes the value {stray}, which it does not have")
        return positions
