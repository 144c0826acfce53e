"""First-order algebraic decision diagrams."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from madd.base import arithmetic, arrays, bdds, cudd, graphs, storage
from madd.base.arithmetic import FOLDS, OPERATORS, Function
from madd.base.encoding import Field, Floats
from madd.base.structure import MADD
from madd.base.variables import Variable
from madd.runtime.errors import InputError, UndefinedValue, unknown
from madd.runtime.files import PathLike

if TYPE_CHECKING:
    from madd.base.manager import Manager

Name: TypeAlias = "str | ADD"
Operand: TypeAlias = Any  # an ADD or a real number
Assignment: TypeAlias = Mapping[Any, Any]


def is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real, Decimal, np.bool_))


def _pairs(mapping: Assignment | None, named: Assignment) -> list[tuple[Any, Any]]:
    if mapping is not None and not hasattr(mapping, "items"):
        raise InputError(f"expected a mapping from variables, found {mapping!r}")
    return [*(() if mapping is None else mapping.items()), *named.items()]


def _operator(symbol: str, reflected: bool = False) -> Callable[["ADD", Operand], "ADD"]:
    operator = OPERATORS[symbol]

    def method(self: "ADD", other: Operand) -> "ADD":
        manager = self.manager
        f, g = self._function, manager._function(other)
        return ADD(manager, operator(manager._engine, g, f) if reflected else operator(manager._engine, f, g))

    return method


class ADD:
    """An immutable function from assignments to floats. A Manager makes the first ones.

    `f == g` says whether two ADDs of one manager are the same function. The other comparisons, `eq` and
    `ne` give ADDs of 0 and 1, as do `&`, `|`, `^` and `~`, to which all values but zero are true.
    Zero times infinity is zero; 0/0, inf - inf and inf/inf raise UndefinedValue.
    """

    __slots__ = ("_function", "manager")
    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to the ADD

    def __init__(self, manager: "Manager", function: Function) -> None:
        self.manager = manager
        self._function = function

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__ = __rxor__ = _operator("^")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    maximum, minimum = _operator("max"), _operator("min")

    def apply(self, symbol: str, other: Operand) -> "ADD":
        """A binary operator by its symbol, such as "+", "max" or "=="."""
        if symbol not in OPERATORS:
            raise unknown("operator", symbol, OPERATORS)
        return _operator(symbol)(self, other)

    def eq(self, other: Any) -> "ADD":
        return self.apply("==", other)

    def ne(self, other: Any) -> "ADD":
        return ~self.eq(other)

    def __invert__(self) -> "ADD":
        return ADD(self.manager, arithmetic.negation(self.manager._engine, self._function))

    def __neg__(self) -> "ADD":
        return self * -1

    def __pos__(self) -> "ADD":
        return self

    def __abs__(self) -> "ADD":
        return self.maximum(-self)

    def __pow__(self, other: Operand) -> "ADD":
        (first, bases), (second, exponents) = self.split(), self.manager.constant(other).split()
        count = len(exponents)
        shape, pairs = (first.bind(np.arange(len(bases)) * count) + second.bind(np.arange(count))).split()
        with np.errstate(all="ignore"):
            powers = bases[pairs.astype(int) // count] ** exponents[pairs.astype(int) % count]
        if np.isnan(powers).any():
            raise UndefinedValue("the operation meets a fractional power of a negative number")
        return shape.bind(powers)

    def __rpow__(self, other: Operand) -> "ADD":
        return self.manager.constant(other) ** self

    def map(self, function: Callable[[float], Any]) -> "ADD":
        """The diagram of `function(self)`, which is called once for each leaf."""
        shape, values = self.split()
        return shape.bind([function(value) for value in values.tolist()])

    def ite(self, then: Operand, otherwise: Operand) -> "ADD":
        """`then` where this diagram is not zero, and `otherwise` where it is."""
        manager = self.manager
        f, g = manager._function(then), manager._function(otherwise)
        return ADD(manager, arithmetic.ite(manager._engine, self._function, f, g))

    def eliminate(self, symbol: str, *variables: Name) -> "ADD":
        """Fold an operator over all values of the variables, whether or not they are tested."""
        if symbol not in FOLDS:
            raise unknown("associative operator", symbol, FOLDS)
        manager = self.manager
        fields = manager._distinct(variables)
        fields.sort(key=lambda field: -manager._encoding.ranked(field).rank)
        return ADD(manager, arithmetic.eliminate(manager._engine, symbol, self._function, fields))

    def sum_out(self, *variables: Name) -> "ADD":
        return self.eliminate("+", *variables)

    def max_out(self, *variables: Name) -> "ADD":
        return self.eliminate("max", *variables)

    def min_out(self, *variables: Name) -> "ADD":
        return self.eliminate("min", *variables)

    def matmul(self, other: Operand, *variables: Name) -> "ADD":
        """The matrix product, in which the variables index this one's columns and the other's rows."""
        return (self * other).sum_out(*variables)

    def _literals(self, assignment: Assignment | None, named: Assignment) -> dict[int, int]:
        literals: dict[int, int] = {}
        for name, value in _pairs(assignment, named):
            field = self.manager._field(name)
            literals |= field.spell(field.variable.position(value))
        return literals

    def restrict(self, assignment: Assignment | None = None, /, **named: Any) -> "ADD":
        """The function of the other variables, with these fixed at the given values."""
        f = self._function
        return ADD(
            self.manager, f.like(self.manager._engine.restrict(f.node, self._literals(assignment, named)))
        )

    def compose(self, replacements: Assignment | None = None, /, **named: Any) -> "ADD":
        """Replace variables, all at once, by values or by ADDs with values that their own ADDs take."""
        manager, guides = self.manager, {}
        for name, replacement in _pairs(replacements, named):
            field = manager._field(name)
            shape, positions = manager.declare(field.variable)._positions(replacement)
            for bit in field.bits:
                guides[bit] = shape.bind(positions >> (field.bits[-1] - bit) & 1)._function.node
        return self._substitute({bit: guide.address for bit, guide in guides.items()})

    def rename(self, variables: Assignment | None = None, /, **named: Name) -> "ADD":
        """Put other variables of the same arities in place of these, all at once. Positions carry over."""
        manager, addresses = self.manager, {}
        for pair in _pairs(variables, named):
            old, new = map(manager._field, pair)
            x, y = old.variable, new.variable
            if x.arity != y.arity:
                raise InputError(f"'{x}' has {x.arity} values, but '{y}' has {y.arity}")
            for bit, other in zip(old.bits, new.bits):
                addresses[bit] = manager._engine.bits[other]
        return self._substitute(addresses)

    def _substitute(self, addresses: Mapping[int, int]) -> "ADD":
        f = self._function
        return ADD(self.manager, f.like(self.manager._engine.compose(f.node, addresses)))

    def __call__(self, assignment: Assignment | None = None, /, **named: Any) -> float:
        """The value at an assignment, which may leave out variables that its path does not test."""
        literals = self._literals(assignment, named)

        def choose(bit: int, _: int) -> int:
            if bit not in literals:
                variable = self.manager._encoding.owners[bit].variable
                raise InputError(f"the assignment gives no value to '{variable}'")
            return literals[bit]

        return self.manager._engine.descend(self._function.node, choose)

    def __float__(self) -> float:
        if not self.is_constant:
            raise InputError(f"the ADD is no single number: it depends on '{self.support[0]}'")
        return self()

    def min(self) -> float:
        return self._function.extremes(self.manager._engine)[0]

    def max(self) -> float:
        return self._function.extremes(self.manager._engine)[1]

    def argmin(self) -> dict[str, Any]:
        """Values for all variables of the support at which the function is least."""
        return self._witness(self.min())

    def argmax(self) -> dict[str, Any]:
        """Values for all variables of the support at which the function is greatest."""
        return self._witness(self.max())

    def _witness(self, value: float) -> dict[str, Any]:
        encoding, positions = self.manager._encoding, dict.fromkeys(self.support, 0)

        def choose(bit: int, otherwise: int) -> int:
            # Preferring "else" finds the lowest pattern, which is never one past the last value.
            one, field = otherwise == encoding.engine.zero.address, encoding.owners[bit]
            positions[field.variable] |= one << (field.bits[-1] - bit)
            return one

        encoding.engine.descend(self.apply("==", value)._function.node, choose)
        return {variable.name: variable.values[position] for variable, position in positions.items()}

    def paths(self) -> Iterator[tuple[dict[str, Any], float]]:
        """Every path, as the values that it tests and the value that it ends in."""
        shape, values = self.split()
        return ((path, float(values[slot])) for path, slot in shape.paths())

    @property
    def support(self) -> tuple[Variable, ...]:
        """The variables that the function depends on, from the root down."""
        encoding = self.manager._encoding
        with encoding.engine.lock:
            bits = encoding.engine.read(self._function.node)[1]["bit"]
            return tuple(field.variable for field in encoding.tested(bits[bits != cudd.LEAF_BIT]))

    variables = support

    @property
    def size(self) -> int:
        """The number of nodes, leaves included. A test of a finite-domain variable is one node."""
        encoding = self.manager._encoding
        with encoding.engine.lock:
            if all(len(field.bits) < 2 for field in encoding.fields.values()):
                return len(encoding.engine.read(self._function.node)[0])
        return self.split()[0].size

    @property
    def is_constant(self) -> bool:
        return self.manager._engine.value(self._function.node) is not None

    def split(self) -> tuple[MADD, Floats]:
        """The structure, and the value in each of its slots."""
        shape, values = self.manager._encoding.split(self._function.node)
        return MADD(shape.meta, shape.variables, self.manager), values

    def to_numpy(self, *variables: Name) -> Floats:
        """The table of values, with an axis for each of the variables, or else for each of the support."""
        axes = [field.variable for field in self.manager._distinct(variables)]
        return arrays.to_numpy(*self.split(), axes or None)

    def to_bdd(self, bdd: Any = None) -> Any:
        """Where the function is not zero, as a BDD in a manager of dd, or else in a new one."""
        return bdds.to_bdd(*self.apply("!=", 0).split(), bdd)

    def to_networkx(self) -> Any:
        return graphs.to_networkx(*self.split())

    def to_dot(self) -> str:
        return graphs.to_dot(*self.split())

    def save(self, path: PathLike) -> None:
        storage.save(path, *self.split())

    def __eq__(self, other: object) -> bool:
        node = self._function.node
        if isinstance(other, ADD):
            return self.manager is other.manager and node.address == other._function.node.address
        return is_number(other) and bool(self.manager._engine.value(node) == other)

    def __hash__(self) -> int:
        value = self.manager._engine.value(self._function.node)
        return hash(self._function.node.address if value is None else value)

    def __bool__(self) -> NoReturn:
        raise InputError("an ADD has no single truth value; use &, |, ~ and ite, or compare with ==")

    def __deepcopy__(self, _: object) -> "ADD":
        return self

    def __repr__(self) -> str:
        shape, values = self.split()
        return f"ADD({shape.meta.sketch(shape.variables, lambda slot: graphs.leaf_text(values[slot]))})"


class VariableADD(ADD):
    """A variable as a function: its value if all of its values are numbers, else that value's position."""

    __slots__ = ("_field",)

    def __init__(self, manager: "Manager", function: Function, field: Field) -> None:
        super().__init__(manager, function)
        self._field = field

    @property
    def variable(self) -> Variable:
        return self.manager._encoding.ranked(self._field)

    @property
    def _is_numeric(self) -> bool:
        return all(map(is_number, self._field.variable.values))

    def eq(self, other: Any) -> ADD:
        """1 where the variable has this value, or the same value as another variable."""
        variable = self._field.variable
        if isinstance(other, VariableADD) and not (self._is_numeric and other._is_numeric):
            positions = {value: position for position, value in enumerate(variable.values)}
            theirs = self.manager.table(other, [positions.get(value, -1) for value in other.variable.values])
            return self.manager.table(self, range(variable.arity)).eq(theirs)
        if isinstance(other, ADD) or (is_number(other) and self._is_numeric):
            return super().eq(other)
        position = variable.position(other)
        return super().eq(variable.values[position] if self._is_numeric else position)

    def _positions(self, replacement: Any) -> tuple[MADD, Any]:
        """A replacement's structure, and the position in this variable's domain that each slot stands for."""
        variable, manager = self._field.variable, self.manager
        if isinstance(replacement, VariableADD):
            positions = manager.table(replacement, map(variable.position, replacement.variable.values))
        elif isinstance(replacement, ADD):
            own = {value: position for position, value in enumerate(self.to_numpy(self).tolist())}
            positions = manager.constant(replacement).map(lambda value: own.get(value, -1))
            if positions.min() < 0:
                stray = graphs.leaf_text(replacement(positions.argmin()))
                raise InputError(
                    f"what replaces '{variable}' takes the value {stray}, which it does not have"
                )
        else:
            positions = manager.constant(variable.position(replacement))
        shape, values = positions.split()
        return shape, values.astype(int)
