"""Writing formulas as constraints of linear real arithmetic."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache

from gmpy2 import mpq

from cpp.deciding.solver import Solution, solve
from cpp.syntax.formula import And, Comparison, Constant, Formula, Iff, Implies, Not, Or, Term, is_connective
from madd.runtime.recursion import Recursion, each, recursive

_CONNECTIVES: dict[type, str] = {Not: "not", And: "and", Or: "or", Implies: "=>", Iff: "="}


class Constraints:
    """Constraints in SMT-LIB, which z3 reads much faster than it builds terms. Symbols are generated."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._offered: list[str] = []
        self._propositions = self.unknowns("Bool")

    def declare(self, sort: str) -> str:
        symbol = f"v{len(self._lines)}"
        self._lines.append(f"(declare-const {symbol} {sort})")
        return symbol

    def require(self, constraint: str) -> None:
        self._lines.append(f"(assert {constraint})")

    def offer(self, constraint: str) -> None:
        """A constraint that `core` may leave out."""
        self._offered.append(symbol := self.declare("Bool"))
        self.require(f"(=> {symbol} {constraint})")

    def truths(self, leaf: Callable[[Formula], str]) -> Callable[[Formula], str]:
        """The function that gives a formula's truth, given that of what is no connective or constant."""

        def define(formula: Formula) -> Recursion[Formula, str]:
            if isinstance(formula, Constant):
                return str(formula)
            if is_connective(formula):
                meaning = f"({_CONNECTIVES[type(formula)]} {' '.join((yield from each(formula.children)))})"
            else:
                meaning = leaf(formula)
            symbol = self.declare("Bool")
            self.require(f"(= {symbol} {meaning})")
            return symbol

        return recursive(define)

    def linear(self, value: Callable[[Term], str] | None) -> Callable[[Formula], str]:
        """`truths`, with atoms and boxes as mere propositions; and comparisons too, unless terms have a `value`."""

        def leaf(part: Formula) -> str:
            if value and isinstance(part, Comparison):
                return inequality(part, lambda term: value(term) if term else "1.0")
            return self._propositions(part)

        return self.truths(leaf)

    def unknowns(self, sort: str) -> Callable[..., str]:
        """The function that gives a symbol of its own to each of its arguments."""
        return cache(lambda *_: self.declare(sort))

    def solve(self) -> Solution | None:
        return found if isinstance(found := self.core(), dict) else None

    def core(self) -> Solution | list[int]:
        """A solution, or else the numbers of a minimal set of offers that allows none. Early ones are preferred."""
        return solve(self._lines, self._offered)


def total(summands: Iterable[str]) -> str:
    return f"(+ 0.0 {' '.join(summands) or '0.0'})"


def inequality(comparison: Comparison, value: Callable[[Term | None], str]) -> str:
    """The constraint for a comparison, given the value of each term and of the unit."""
    summands = (f"(* {_numeral(weight)} {value(term)})" for term, weight in comparison.difference.items())
    return f"({comparison.relation} {total(summands)} 0.0)"


def _numeral(number: Fraction) -> str:
    size = mpq(abs(number.numerator), number.denominator)
    text = f"(/ {size.numerator}.0 {size.denominator}.0)"
    return f"(- {text})" if number < 0 else text
