"""What ADDs and Diagrams share: all that follows from `apply`, `eliminate` and `split`."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, NoReturn, TypeVar

from madd.base import graphs
from madd.base.structure import MADD
from madd.runtime.errors import InputError

FOLDS = ("+", "*", "min", "max", "&", "|", "^")  # the operators whose operands may come in any order

Function = TypeVar("Function", bound="Algebra[Any]")


def _operator(symbol: str) -> Callable[["Algebra[Function]", Any], Function]:
    return lambda self, other: self.apply(symbol, other)


class Algebra(Generic[Function]):  # no ABC, which would slow every isinstance
    """A function of variables. An operand `other` is another function of the same class, or a number."""

    __slots__ = ()
    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to the diagram

    @abstractmethod
    def apply(self, symbol: str, other: Any) -> Function: ...

    @abstractmethod
    def eliminate(self, symbol: str, *variables: Any) -> Function: ...

    @abstractmethod
    def split(self) -> tuple[MADD, Any]: ...

    @abstractmethod
    def _operand(self, other: Any) -> Function:
        """A function as it is, and a number as a constant one."""

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __truediv__ = _operator("-"), _operator("/")
    __and__ = __rand__ = _operator("&")
    __or__ = __ror__ = _operator("|")
    __xor__ = __rxor__ = _operator("^")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")

    def __rsub__(self, other: Any) -> Function:
        return self._operand(other).apply("-", self)

    def __rtruediv__(self, other: Any) -> Function:
        return self._operand(other).apply("/", self)

    def __neg__(self) -> Function:
        return self.apply("*", -1)

    def __abs__(self) -> Function:
        return self.maximum(-self)

    def __invert__(self) -> Function:
        return self.apply("==", 0)

    def __bool__(self) -> NoReturn:
        raise InputError("a diagram has no single truth value; use &, |, ~ and ite, or compare with ==")

    def eq(self, other: Any) -> Function:
        """1 where this function equals the `other`, else 0. `==` compares whole functions instead."""
        return self.apply("==", other)

    def ne(self, other: Any) -> Function:
        """1 where this function differs from the `other`, else 0."""
        return self.apply("!=", other)

    def maximum(self, other: Any) -> Function:
        """The greater of this function and the `other`, at each assignment."""
        return self.apply("max", other)

    def minimum(self, other: Any) -> Function:
        """The lesser of this function and the `other`, at each assignment."""
        return self.apply("min", other)

    def sum_out(self, *variables: Any) -> Function:
        """The sum over all values of these variables, as a function of the others."""
        return self.eliminate("+", *variables)

    def max_out(self, *variables: Any) -> Function:
        """The maximum over all values of these variables, as a function of the others."""
        return self.eliminate("max", *variables)

    def min_out(self, *variables: Any) -> Function:
        """The minimum over all values of these variables, as a function of the others."""
        return self.eliminate("min", *variables)

    def paths(self) -> Iterator[tuple[dict[str, Any], Any]]:
        """Every path from the root, as a dictionary of the values that it tests and the value that it ends in."""
        shape, values = self.split()
        return (
            (path, values.item(slot) if values.ndim == 1 else values[slot]) for path, slot in shape.paths()
        )

    def to_networkx(self) -> Any:
        """The diagram as a `networkx.DiGraph`. A node has a `label`, and an edge has the `values` that take it."""
        return graphs.to_networkx(*self.split())

    def to_dot(self) -> str:
        """The diagram as text for Graphviz."""
        return graphs.to_dot(*self.split())
