"""The builder's expressions: ground terms that are written with Python's operators."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache, cached_property, lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np
from gmpy2 import mpq

from madd.base.variables import Role, Variable, spell
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression, exact, fraction, show
from madd.model.dbn import is_add, primed
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.functions import divided, named
from madd.model.expressions.ranges import enclosures
from madd.model.expressions.tails import MAX_OUTCOMES
from madd.model.expressions.terms import (
    FAN_OUT,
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
from madd.model.expressions.values import Function, Undefined, lifted
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several
from madd.runtime.interpreter import rare_collections

_NUMBERS = (float, Real, Decimal, np.bool_)
_POW = named("pow", symbol="**")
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
            part = Variable(f"#part{len(parts)}", range(int(low), int(high) + 1), len(parts), Role.AUXILIARY)
            parts[stand_in := atom_of(part)] = term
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


def _arithmetic(symbol: str, make: Function, order: int = 1) -> Callable[..., "Quantity"]:
    def method(*operands: Any) -> "Quantity":
        return Quantity(
            make(*(numeric(x, f"'{symbol}' expects numbers or conditions") for x in operands[::order]))
        )

    return method


def _both_ways(symbol: str, make: Function) -> tuple[Callable[..., "Quantity"], ...]:
    return _arithmetic(symbol, make), _arithmetic(symbol, make, -1)


def _joined(operator: str, a: Any, b: Any) -> Any:
    """An associative operator. A long chain that grows at its end, as in `sum`, is kept balanced."""
    if type(a) is Term and a.operator == operator and a.depth > FAN_OUT:
        *earlier, last = a.parts
        if type(last) is not Term or last.depth < a.depth - 1:
            return chain(operator, [*earlier, _joined(operator, last, b)])
    return chain(operator, [a, b])


def _power(base: Any, exponent: Any) -> Any:
    """A low power is a product, whose bounds are known."""
    return (
        chain("*", [base] * exponent)
        if type(exponent) is int and 0 < exponent <= 4
        else call(_POW, base, exponent)
    )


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
        return Quantity(_joined("and", truth(self), truth(other)))

    def __or__(self, other: Any) -> "Quantity":
        return Quantity(_joined("or", truth(self), truth(other)))

    def __xor__(self, other: Any) -> "Quantity":
        return Quantity(relation("!=", truth(self), truth(other)))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __add__ = __radd__ = _arithmetic("+", partial(_joined, "+"))
    __mul__ = __rmul__ = _arithmetic("*", partial(_joined, "*"))
    __sub__, __rsub__ = _both_ways("-", lambda a, b: _joined("+", a, chain("*", [b, -1])))
    __truediv__, __rtruediv__ = _both_ways("/", partial(divided, named("/")))
    __floordiv__, __rfloordiv__ = _both_ways("//", partial(call, named("div", symbol="//")))
    __mod__, __rmod__ = _both_ways("%", partial(call, named("mod", symbol="%")))
    __pow__, __rpow__ = _both_ways("**", _power)
    __lt__, __le__, __gt__, __ge__ = (_arithmetic(x, partial(relation, x)) for x in ("<", "<=", ">", ">="))
    __abs__ = _arithmetic("abs", partial(call, named("abs")))
    __hash__ = object.__hash__  # so that variables can be the keys of effects

    def minimum(self, other: Any) -> "Quantity":
        """The lesser of this quantity and the `other`."""
        return _arithmetic("min", partial(_joined, "min"))(self, other)

    def maximum(self, other: Any) -> "Quantity":
        """The greater of this quantity and the `other`."""
        return _arithmetic("max", partial(_joined, "max"))(self, other)

    def clip(self, low: Any, high: Any) -> "Quantity":
        """The nearest value from `low` to `high`."""
        return self.maximum(low).minimum(high)

    def isin(self, values: Iterable[Any]) -> "Quantity":
        """The condition that it has one of these `values`."""
        return self._looked_up(dict.fromkeys(several(values), 1), 0)

    def map(self, table: Mapping[Any, Any]) -> "Quantity":
        """What the `table` gives for its value: a constant or another quantity."""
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

    @cached_property
    def confined(self) -> Call:
        """The function that is 0 on its values, and undefined on all others."""
        listed = [spell(value) for value in self.variable.values]
        wanted = ", ".join(listed if len(listed) <= 6 else [*listed[:3], "...", listed[-1]])
        reason = f"expected one of {wanted}, found "
        return Call("", lifted(lambda x: 0 if x in self.domain else Undefined(reason + show(x))))

    def _comparable(self, other: Any) -> Any:
        term = term_of(other)
        are_numbers = is_number(term) and is_number(self.values[0])
        if type(term) is not Term and not are_numbers and term not in self.domain:
            raise unknown(f"value of {self.variable}", term, self.variable.values)
        return term

    def __repr__(self) -> str:
        return f"StateVariable({self.variable.name!r})"


def where(condition: Any, then: Any, otherwise: Any) -> Quantity:
    """The quantity that is `then` where the `condition` holds, and `otherwise` elsewhere."""
    return Quantity(cases([truth(condition), term_of(then), term_of(otherwise)]))


def apply(function: Callable[..., Any], *arguments: Any) -> Quantity:
    """The quantity that a Python `function` computes from the values of some quantities, its `arguments`.

    The function is called at once, for each combination of those values.
    """

    @lifted
    @cache
    def guarded(*values: Any) -> Any:
        limits.check("applying a function")
        try:
            return value_of(function(*(fraction(x) if isinstance(x, mpq) else x for x in values)))
        except ArithmeticError:
            name = getattr(function, "__name__", "the function")
            return Undefined(f"'{name}' is undefined for {' and '.join(map(show, values))}")

    given = list(map(term_of, arguments))
    with rare_collections():
        if len(given) == 1:  # the table is then over the argument's values, and not over all of its variables
            *keys, last = values_taken(given[0]) or [_NO_ENTRY]
            return Quantity(lookup(given[0], {key: guarded(key) for key in keys}, guarded(last)))
        translator, (terms, parts) = _translator(), _bounded(given)
        table = translator.embedded(translator(call(Call("", guarded), *terms)))
        return Quantity(substitution(parts)(table) if parts else table)
