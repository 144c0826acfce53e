"""The manager: the variables, their order, and the ways to make an ADD."""

from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

import numpy as np

from madd.base import arrays, storage
from madd.base.cudd import bdds
from madd.base.cudd.add import ADD, UNPICKLABLE, Name, VariableADD, is_number
from madd.base.cudd.encoding import EncodedVariable, Encoding, Floats
from madd.base.cudd.runner import Node
from madd.base.structure import MADD
from madd.base.variables import BOOLEAN, Variable
from madd.runtime.errors import InputError, Place, UndefinedValue, placed, unknown
from madd.runtime.files import PathLike


class Manager:
    """The owner of some variables, of their order, and of the ADDs over them. Only ADDs of one manager combine.

    Wherever a variable is expected, give its name, its `Variable` or its ADD. Threads may share a manager and take
    turns; separate managers run side by side. Its memory is freed when it and all of its ADDs are dropped.
    """

    def __init__(self) -> None:
        self._encoding = Encoding()

    def variables(self, *names: str) -> tuple[VariableADD, ...]:
        """The ADDs of the variables with these `names`. New ones are Boolean, and go to the bottom of the order."""
        return tuple(self.variable(name) for name in names)

    def variable(self, name: str, values: Iterable[Hashable] | None = None) -> VariableADD:
        """The ADD of the variable with this `name`. If it is new, it has the given `values`, or else is Boolean.

        The ADD gives the variable's value if all its values are numbers, and otherwise the value's position.
        """
        if not isinstance(name, str):
            raise InputError(f"expected text as a variable's name, found {name!r}")
        if values is None:
            known = name if isinstance(name, Variable) else self.lookup(name)
            values = BOOLEAN if known is None else known.values
        try:
            variable = Variable(name, values.tolist() if isinstance(values, np.ndarray) else values)
        except TypeError:
            raise InputError(f"expected hashable values for '{name}', found {values!r}") from None
        return self.declare(variable)

    def declare(self, variable: Variable) -> VariableADD:
        """The ADD of a `Variable`. If it is new, it goes to the bottom of the order, whatever its rank."""
        encoding = self._encoding
        field = encoding.declare(variable)
        if variable.values == BOOLEAN:
            return VariableADD(self, encoding.bit(field.bits.start), field)
        numbers = variable.values if all(map(is_number, variable.values)) else range(variable.arity)
        return VariableADD(self, self.table(variable, numbers)._node, field)

    def lookup(self, name: str) -> Variable | None:
        """The variable with this `name`, or None if there is none."""
        field = self._encoding.variables.get(name)
        return self._encoding.ranked(field) if field else None

    @property
    def order(self) -> tuple[Variable, ...]:
        """All variables, from the root down."""
        with (encoding := self._encoding).lock:
            return tuple(field.variable for field in encoding.from_the_root(encoding.variables.values()))

    def reorder(self, order: Iterable[Name] | None = None) -> None:
        """Put the variables of `order` first; or, without it, search for an order with fewer nodes (sifting).

        Every ADD stays the same function. A limit or Ctrl-C leaves some order along the way.
        """
        self._encoding.reorder(None if order is None else self._fields(order))

    def constant(self, value: Any) -> ADD:
        """The ADD that has this `value` everywhere."""
        return ADD(self, self._node(value))

    def table(self, variable: Name, values: Iterable[Any]) -> ADD:
        """The ADD that is the i-th of the `values` where the `variable` has its i-th value."""
        return self.from_numpy(list(values), variable)

    def bind(self, shape: MADD, values: Any) -> ADD:
        """The ADD with these `values` in the slots of a `shape`. Variables that are new here are declared.

        It takes linear time if the shape's variables are in this manager's order.
        """
        vector = _floats(values)
        if vector.shape != (shape.slots,):
            found = len(vector) if vector.ndim == 1 else f"an array of shape {vector.shape}"
            raise InputError(f"expected {shape.slots} values, one for each slot, found {found}")
        bound, is_boolean = float(np.abs(vector).max()), bool(((vector == 0) | (vector == 1)).all())
        return ADD(self, self._encoding.bind(shape, vector).within(bound, is_boolean))

    def copy(self, f: Any) -> ADD:
        """This manager's ADD for `f`, which is a Diagram or an ADD of any manager."""
        return self.bind(*f.split())

    def from_numpy(self, array: Any, *variables: Name) -> ADD:
        """The ADD whose table of values is the `array`, which has an axis for each of the `variables`."""
        axes = [self._encoding.ranked(field) for field in self._fields(variables)]
        return self.bind(*arrays.from_numpy(_floats(array), axes))

    def from_bdd(self, function: Any) -> ADD:
        """The ADD of 0 and 1 for a `function` that is a BDD of the package dd. New variables are Boolean."""
        return self.bind(*bdds.from_bdd(function, self.order))

    def load(self, path: PathLike) -> ADD:
        """The ADD that `ADD.save` wrote to `path`. Variables that are new here are declared."""
        shape, values = storage.load(path)
        with placed(Place(str(path))):
            return self.bind(shape, values)

    def _node(self, operand: Any) -> Node:
        if isinstance(operand, ADD):
            if operand.manager is not self:
                raise InputError("the ADDs belong to different managers; copy one with manager.copy(f)")
            return operand._node
        if not is_number(operand):
            raise InputError(f"expected an ADD or a number, found {operand!r}")
        try:
            return self._encoding.constant(float(operand))
        except OverflowError:
            raise InputError("the number is too large for an ADD, whose values are floats") from None

    def _field(self, name: Name) -> EncodedVariable:
        if isinstance(name, VariableADD):
            self._node(name)  # refuses one of another manager
            return name._field
        if not isinstance(name, str):
            raise InputError(f"expected a variable or its name, found {name!r}")
        if name not in self._encoding.variables:
            raise unknown("variable", name, self.order)
        return self._encoding.variables[name]

    def _fields(self, names: Iterable[Name]) -> list[EncodedVariable]:
        fields = list(map(self._field, names))
        if len(set(fields)) < len(fields):
            raise InputError(f"expected different variables, found {[field.variable for field in fields]}")
        return fields

    def __reduce__(self) -> NoReturn:
        raise TypeError(UNPICKLABLE)

    def __repr__(self) -> str:
        order = self.order
        return f"Manager({', '.join(order[:12])}{f', ... {len(order):,} in all' if len(order) > 12 else ''})"


def _floats(values: Any) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf" and not all(map(is_number, array.flat)):
            raise TypeError
        array = array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise InputError("expected real numbers that fit in floats as the values of an ADD") from None
    if np.isnan(array).any():
        raise UndefinedValue("an ADD cannot hold NaN")
    return array
