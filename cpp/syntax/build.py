"""Building formulas in Python: `box("a", B(p) >= 0.5) & K(q)`."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from cpp.syntax.formula import (
    And,
    Atom,
    Box,
    Comparison,
    Diamond,
    Formula,
    FormulaLike,
    Knows,
    Or,
    PlanLike,
    Side,
    Surely,
    Term,
    as_formula,
)
from cpp.syntax.parser import as_plan
from cpp.syntax.printing import TEXT
from madd.meta.numbers import exact, fraction
from madd.runtime.errors import InputError
from madd.runtime.grouping import several


class Sum:
    """A linear combination of belief terms. Comparing it with a number or another gives a formula."""

    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to the sum

    def __init__(self, side: Side) -> None:
        self.side = side

    def __add__(self, other: Any) -> "Sum":
        return Sum(self.side + _side(other))

    def __radd__(self, other: Any) -> "Sum":
        return Sum(_side(other) + self.side) if _number(other) else self

    def __sub__(self, other: Any) -> "Sum":
        return self + -Sum(_side(other))

    def __rsub__(self, other: Any) -> "Sum":
        return other + -self

    def __mul__(self, other: Any) -> "Sum":
        factor = _number(other)
        return Sum(tuple((weight * factor, term) for weight, term in self.side))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> "Sum":
        return self * (1 / _number(other))

    def __neg__(self) -> "Sum":
        return self * -1

    def _compare(self, relation: str, other: Any) -> Formula:
        return as_formula(Comparison(self.side, relation, _side(other)))

    def __ge__(self, other: Any) -> Formula:
        return self._compare(">=", other)

    def __le__(self, other: Any) -> Formula:
        return self._compare("<=", other)

    def __gt__(self, other: Any) -> Formula:
        return self._compare(">", other)

    def __lt__(self, other: Any) -> Formula:
        return self._compare("<", other)

    def __eq__(self, other: Any) -> Formula:  # type: ignore[override]
        return self._compare("=", other)

    def __ne__(self, other: Any) -> Formula:  # type: ignore[override]
        return ~(self == other)

    def __repr__(self) -> str:
        return TEXT.write_side(self.side)


def _number(value: Any) -> Fraction:
    if isinstance(value, Sum):
        raise InputError("expected a number, found a belief term: comparisons are linear")
    return fraction(exact(value))


def _side(value: Any) -> Side:
    return value.side if isinstance(value, Sum) else ((_number(value), None),)


def atoms(*names: str) -> tuple[Formula, ...]:
    """A proposition for each of the names, as in `p, q = atoms('p', 'q')`."""
    return tuple(Atom(str(name)) for name in names)


def B(formula: FormulaLike, after: PlanLike = ()) -> Sum:
    """The term `B{after}(formula)`: the probability that the plan can be executed and ends where the formula holds.

    Terms can be added, and multiplied by numbers. A comparison, such as `B(p) >= 0.5`, is a formula.
    """
    return Sum(((Fraction(1), Term(as_plan(after), as_formula(formula))),))


def K(formula: FormulaLike) -> Formula:
    """`K formula`: it holds in every possible state."""
    return as_formula(Knows(as_formula(formula)))


def box(plan: PlanLike, formula: FormulaLike) -> Formula:
    """`[plan]formula`: it holds after every execution."""
    return as_formula(Box(as_plan(plan), as_formula(formula)))


def diamond(plan: PlanLike, formula: FormulaLike) -> Formula:
    """`<plan>formula`: it holds after some execution."""
    return as_formula(Diamond(as_plan(plan), as_formula(formula)))


def surely(plan: PlanLike, formula: FormulaLike) -> Formula:
    """`(|plan|)formula`: no execution gets stuck, and it holds after each."""
    return as_formula(Surely(as_plan(plan), as_formula(formula)))


def all_of(formulas: Iterable[FormulaLike]) -> Formula:
    """The conjunction of the formulas, which is true if there are none."""
    return as_formula(And.of(map(as_formula, several(formulas))))


def any_of(formulas: Iterable[FormulaLike]) -> Formula:
    """The disjunction of the formulas, which is false if there are none."""
    return as_formula(Or.of(map(as_formula, several(formulas))))
