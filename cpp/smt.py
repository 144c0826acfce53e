"""Linear real arithmetic on z3, within the time and memory limits and open to Ctrl-C."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from fractions import Fraction
from typing import Any

from gmpy2 import mpq

from cpp.formula import And, Comparison, Constant, Formula, Iff, Implies, Not, Or, Term
from cpp.rewriting import is_connective
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import LimitReached
from madd.runtime.recursion import Recursion, each, recursive

_POLL = 0.01  # seconds
_BATCH = 2000  # lines
_CONNECTIVES: dict[type, str] = {Not: "not", And: "and", Or: "or", Implies: "=>", Iff: "="}


class Problem:
    """Constraints in SMT-LIB, which z3 reads much faster than it builds terms. Symbols are generated."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def declare(self, sort: str) -> str:
        symbol = f"v{len(self._lines)}"
        self._lines.append(f"(declare-const {symbol} {sort})")
        return symbol

    def require(self, constraint: str) -> None:
        self._lines.append(f"(assert {constraint})")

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

    def solve(self) -> dict[str, Any] | None:
        """The values of the real symbols in a solution, if there is one. Those left out are 0."""
        limits.check("solving constraints")
        with setting_up():
            import z3
        context = z3.Context()
        solver = z3.SimpleSolver(context)
        solver.set(ctrl_c=False)
        for start in range(0, len(self._lines), _BATCH):  # z3's parser cannot be interrupted
            limits.check("solving constraints")
            solver.from_string("\n".join(self._lines[start : start + _BATCH]))

        # z3 works in another thread, so that this one stays free to watch the limits and get signals.
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(solver.check)
            try:
                while wait([outcome], _POLL).not_done:
                    limits.check("solving constraints")
            finally:
                while not outcome.done():
                    context.interrupt()
                    wait([outcome], _POLL)
        if outcome.result() == z3.unsat:
            return None
        if outcome.result() == z3.unknown:
            raise LimitReached(f"z3 gave up: {solver.reason_unknown()}")
        model, values = solver.model(), {}
        for symbol in model:
            limits.check("reading a solution")
            if z3.is_rational_value(value := model[symbol]):
                values[symbol.name()] = mpq(value.as_string())
        return values


def total(summands: Iterable[str]) -> str:
    return f"(+ 0.0 {' '.join(summands) or '0.0'})"


def inequality(comparison: Comparison, value: Callable[[Term | None], str]) -> str:
    """The constraint for a comparison, given the value of each term and of the unit."""
    summands = (f"(* {_numeral(weight)} {value(term)})" for term, weight in comparison.difference.items())
    return f"({comparison.relation} {total(summands)} 0.0)"


def _numeral(number: Fraction) -> str:
    size = mpq(abs(number))
    text = f"(/ {size.numerator}.0 {size.denominator}.0)"
    return f"(- {text})" if number < 0 else text
