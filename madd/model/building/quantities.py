"""The builder's expressions: ground terms that are written with Python's operators."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
from gmpy2 import mpq

from madd.base.variables import Role, Variable
from madd.meta import numbers
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression, exact, fraction, quotient, show
from madd.model.dbn import is_add, primed
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.ranges import enclosures
from madd.model.expressions.tails import MAX_OUTCOMES
from madd.model.expressions.terms import (
    SHALLOW,
    Call,
    Term,
    atom,
    atom_of,
    call,
    cases,
    chain,
    embedded,
    lookup,
    memoised,
    rebuilt,
    relation,
    substitution,
    subterms,
    type_of,
    unary,
    values_of,
)
from madd.model.expressions.translator import Translator, possible
from madd.model.expressions.undefined import Undefined
from madd.model.expressions.values import Function, lifted
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several
from madd.runtime.interpreter import rare_collections

_NUMBERS = (float, Real, Decimal, np.bool_)
_NO_ENTRY = Undefined("the table given to map has no entry for the value")


class Foreign(Variable):
    """An ADD's variable, until a builder puts its own of that name in its place."""


def value_of(given: Any) -> Any:
    """What a term holds for a user's constant: an exact number, or else the label itself."""
    if type(given) is not int and isinstance(given, _NUMBERS):
        number = exact(given)
        return int(number) if number.denominator == 1 else number
    if not isinstance(given, Hashable):
        raise InputError(f"expected a number, a label or an expression, found {given!r:.40}")
    return given


def term_of(given: Any) -> Any:
    """The term for a Quantity, an ADD, a Diagram or a constant."""
    if isinstance(given, Quantity):
        return given.term
    if not (is_add(given) or isinstance(given, Diagram)):
        return value_of(given)
    shape, values = given.split()
    atoms = {x: _foreign(x, x.number) for x in shape.variables}
    return embedded(Diagram.of(shape, map(value_of, values.tolist())), atoms)


@cache
def _foreign(x: Variable, number: int) -> Term:
    return atom_of(Foreign(f"#add{number} {x}", x.values, number, Role.AUXILIARY))


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Expression)


def _translator() -> Translator:
    return Translator({}, Drafts(UNLIMITED))


def _bounded(terms: Sequence[Any]) -> tuple[list[Any], dict[Term, Term]]:
    """The terms with atoms for their greatest bounded parts that have an unbounded draw, and those parts."""
    bounds, parts = enclosures(), dict[Term, Term]()
    has_tail = memoised(lambda x: x.operator == "unbounded" or any(map(has_tail, x.parts)), lambda _: False)

    @cache
    def bounded(term: Any) -> Any:
        if not has_tail(term):
            return term
        low, high, is_whole, *_ = bounds(term)
        if is_whole and high - low < MAX_OUTCOMES:
            values = range(int(low), int(high) + 1)
            parts[stand_in := atom_of(Variable(f"#part{len(parts)}", values, len(parts), Role.AUXILIARY))] = (
                term
            )
            return stand_in
        if term.operator == "unbounded":
            raise InputError(
                f"'{term.tag.law.name}' has infinitely many outcomes; bound it with .minimum or .clip"
            )
        return rebuilt(term, bounded)

    return list(map(bounded, terms)), parts


@lru_cache(16)  # actions often differ only in a constant
def values_taken(term: Any) -> list[Any]:
    """The defined values that a term has for some values of its variables and draws."""
    (bounded,), parts = _bounded([term])
    if type(term) is Term and term.depth < SHALLOW and not parts and (inner := unary(term)):
        return [x for x in dict.fromkeys(map(inner[1], values_taken(inner[0]))) if type(x) is not Undefined]
    return possible(_translator()(bounded))


def numeric(given: Any, demand: str = "expected a number") -> Any:
    """The term, which must have no label among its values."""
    term = term_of(given)
    for value in values_taken(term) if type_of(term) == "any" else ():
        if not is_number(value):
            raise InputError(f"{demand}, found {value!r}")
    return term


def truth(given: Any) -> Any:
    """The term as a test. Other numbers than 0 and 1 come from slips, such as `n > 2 & p` or `~True`."""
    term = term_of(given)
    if type_of(term) == "bool":
        return term
    for value in values_taken(term):
        if isinstance(value, Expression):
            raise InputError("a condition cannot test a parameter; use chance for a probability")
        if value not in (0, 1):
            raise InputError(
                f"expected a condition, found the value {show(value) if is_number(value) else repr(value):.40}; "
                "put each comparison in brackets, and use chance for a probability"
            )
    return relation("==", term, 1)


def _guarded(symbol: str, function: Function) -> Function:
    def at(*values: Any) -> Any:
        try:
            return function(*values)
        except ArithmeticError:
            return Undefined(f"'{symbol}' is undefined for {' and '.join(map(show, values))}")

    return lifted(at)


def _calling(name: str, symbol: str, function: Function) -> Function:
    def at(*values: Any) -> Any:
        if symbol in ("//", "%") and Expression in map(type, values):
            raise InputError(f"'{symbol}' does not take a parameter; use a plain number")
        return function(*values)

    named = Call(name, _guarded(symbol, at), "number")
    return lambda *parts: call(named, *parts)


def _power(a: Any, b: Any) -> Any:
    whole = not isinstance(a, Expression) and not isinstance(b, Expression) and b % 1 == 0
    return mpq(a) ** int(b) if whole else numbers.call("pow", a, b)


def _divided(a: Any, b: Any) -> Any:
    """Dividing by a constant is multiplying, which keeps the summands of a reward apart."""
    return chain("*", [a, quotient(1, b)]) if is_number(b) and b != 0 else _quotient(a, b)


_quotient, _raised = _calling("/", "/", quotient), _calling("pow", "**", _power)
_ARITHMETIC: dict[str, Function] = {
    "-": lambda a, b: chain("+", [a, chain("*", [b, -1])]),
    "/": _divided,
    "//": _calling("div", "//", lambda a, b: int(a // b)),
    "%": _calling("mod", "%", operator.mod),
    "**": lambda a, b: chain("*", [a] * b) if type(b) is int and 0 < b <= 4 else _raised(a, b),
    "abs": _calling("abs", "abs", abs),
    **{symbol: lambda *parts, s=symbol: chain(s, parts) for symbol in ("+", "*", "min", "max")},
    **{symbol: lambda *parts, s=symbol: relation(s, *parts) for symbol in ("<", "<=", ">", ">=")},
}


def _arithmetic(symbol: str, order: int = 1) -> Callable[..., "Quantity"]:
    def method(*operands: Any) -> "Quantity":
        terms = [numeric(each, f"'{symbol}' expects numbers or conditions") for each in operands[::order]]
        return Quantity(_ARITHMETIC[symbol](*terms))

    return method


class Quantity:
    """A number, label or condition that may depend on the state, on chance and on parameters.

    Comparisons give conditions, which combine with `&`, `|`, `^` and `~`, and count as 1 or 0.
    """

    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to the quantity

    def __init__(self, term: Any) -> None:
        self.term = term

    @property
    def diagram(self) -> Diagram:
        """Its decision diagram, which may serve as a policy if its values are the names of actions."""
        return _translator()(self.term)

    def __neg__(self) -> "Quantity":
        return 0 - self

    def __eq__(self, other: Any) -> "Quantity":  # type: ignore[override]
        return Quantity(relation("==", self.term, self._comparable(other)))

    def __ne__(self, other: Any) -> "Quantity":  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> "Quantity":
        return Quantity(relation("not", truth(self)))

    def __and__(self, other: Any) -> "Quantity":
        return Quantity(chain("and", [truth(self), truth(other)]))

    def __or__(self, other: Any) -> "Quantity":
        return Quantity(chain("or", [truth(self), truth(other)]))

    def __xor__(self, other: Any) -> "Quantity":
        return Quantity(relation("!=", truth(self), truth(other)))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __add__ = __radd__ = _arithmetic("+")
    __mul__ = __rmul__ = _arithmetic("*")
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", -1)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", -1)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", -1)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", -1)
    __pow__, __rpow__ = _arithmetic("**"), _arithmetic("**", -1)
    __lt__, __le__, __gt__, __ge__ = map(_arithmetic, ("<", "<=", ">", ">="))
    __abs__, minimum, maximum = map(_arithmetic, ("abs", "min", "max"))
    __hash__ = object.__hash__  # so that variables can be the keys of effects

    def clip(self, low: Any, high: Any) -> "Quantity":
        """The nearest value from `low` to `high`."""
        return self.maximum(low).minimum(high)

    def isin(self, values: Iterable[Any]) -> "Quantity":
        """The condition that it has one of these values."""
        return self._looked_up(dict.fromkeys(several(values), 1), 0)

    def map(self, table: Mapping[Any, Any]) -> "Quantity":
        """What the table gives for its value: a constant or another quantity."""
        return self._looked_up(table, _NO_ENTRY)

    def _looked_up(self, table: Mapping[Any, Any], otherwise: Any) -> "Quantity":
        entries = {self._comparable(key): term_of(entry) for key, entry in table.items()}
        tests = [
            (relation("==", self.term, key), entries.pop(key)) for key in [*entries] if type(key) is Term
        ]
        return Quantity(cases([*(x for pair in tests for x in pair), lookup(self.term, entries, otherwise)]))

    def _comparable(self, other: Any) -> Any:
        return term_of(other)

    def __bool__(self) -> bool:
        raise InputError(
            "an expression has no single truth value: write & | ~ for and, or, not, with each comparison in "
            "brackets; madd.where for if; and .minimum, .maximum and .isin for min, max and in"
        )

    def __repr__(self) -> str:
        kinds = {"auxiliary": "chance", "unbounded": "chance"}
        names = [
            kinds.get(x.operator, x.tag) for x in subterms(self.term) if x.operator in kinds or not x.parts
        ]
        return f"Quantity(of {', '.join(dict.fromkeys(names))})" if names else f"Quantity({show(self.term)})"


class StateVariable(Quantity):
    """A variable's present value. `next` is its value after the step, for rewards and other variables' effects."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self.atom = variable, atom_of(variable)
        self.next_atom = atom("next", primed(variable), self.atom.type)
        given = values_of(variable)
        self.values: Sequence[Any] = tuple(map(value_of, given))  # exact, where the user's are floats
        self._exact = {} if all(map(operator.is_, given, self.values)) else dict(zip(given, self.values))
        self.term, self.next = self._read(self.atom), Quantity(self._read(self.next_atom))

    def _read(self, stored: Term) -> Any:
        return lookup(stored, self._exact, self.values[0]) if self._exact else stored

    def stored(self, term: Any) -> Any:
        """One of its `values`, in the form that the model's variable has."""
        given = self.variable.values
        return lookup(term, dict(zip(self.values, given)), given[0]) if self._exact else term

    @cached_property
    def domain(self) -> frozenset[Any]:
        return frozenset(self.values)

    def _comparable(self, other: Any) -> Any:
        term = term_of(other)
        if (
            type(term) is not Term
            and not (is_number(term) and is_number(self.values[0]))
            and term not in self.domain
        ):
            raise unknown(f"value of {self.variable}", term, self.variable.values)
        return term

    def __repr__(self) -> str:
        return f"StateVariable({self.variable.name!r})"


def where(condition: Any, then: Any, otherwise: Any) -> Quantity:
    """`then` where the condition holds, and `otherwise` elsewhere."""
    return Quantity(cases([truth(condition), term_of(then), term_of(otherwise)]))


def apply(function: Callable[..., Any], *arguments: Any) -> Quantity:
    """Any Python function of some quantities. It is called at once, for each combination of their values."""

    @cache
    def at(*values: Any) -> Any:
        return value_of(function(*(fraction(value) if isinstance(value, mpq) else value for value in values)))

    guarded, given = (
        _guarded(getattr(function, "__name__", "the function"), at),
        list(map(term_of, arguments)),
    )
    with rare_collections():
        if len(given) == 1:  # the table is then over the argument's values, and not over all of its variables
            *keys, last = values_taken(given[0]) or [_NO_ENTRY]
            return Quantity(lookup(given[0], {key: guarded(key) for key in keys}, guarded(last)))
        translator, (terms, parts) = _translator(), _bounded(given)
        table = translator.embedded(translator(call(Call("", guarded), *terms)))
        return Quantity(substitution(parts)(table) if parts else table)
