"""Formulas: immutable trees in which equal subformulas are one object, so `==` takes constant time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, singledispatch
from operator import eq, ge, gt, le, lt
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from madd.runtime.errors import InputError
from madd.runtime.recursion import Recursion, each, recursive

MAX_DEPTH = 100
TOO_DEEP = f"the formula is nested past the limit of {MAX_DEPTH} levels"

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {">=": ge, "<=": le, ">": gt, "<": lt, "=": eq}

Plan = tuple[str, ...]

WRITERS: dict[str, Callable[["Formula"], str]] = {}  # the notations, which `printing` registers

_nodes: "WeakValueDictionary[tuple[Any, ...], Any]" = WeakValueDictionary()
_interning = threading.RLock()


class _Interned(type):
    def __call__(cls, *fields: Any) -> Any:
        key = (cls, *fields)
        with _interning:
            node = _nodes.get(key)
            if node is None:
                node = _nodes[key] = super().__call__(*fields)
                node._survey()
        return node


class Formula(metaclass=_Interned):
    """A formula. `~`, `&`, `|`, `>>` (implies) and `iff` build larger ones, from formulas or text."""

    __slots__ = ("__weakref__", "depth", "is_objective", "is_subjective")
    depth: int
    is_objective: bool  # it has no inequality
    is_subjective: (
        bool  # only connectives stand above its inequalities, so it has one truth value in all states
    )

    def _survey(self) -> None:
        children, note = self.children, partial(object.__setattr__, self)
        note("depth", max((child.depth + 1 for child in children), default=0))
        note("is_objective", not is_inequality(self) and all(child.is_objective for child in children))
        note(
            "is_subjective",
            is_inequality(self) or (is_connective(self) and all(c.is_subjective for c in children)),
        )

    @property
    def children(self) -> tuple["Formula", ...]:
        """The immediate subformulas; for a comparison, the bodies of its terms."""
        return ()

    def over(self, children: Iterable["Formula"]) -> "Formula":
        """The same operator over other children."""
        return self

    def __invert__(self) -> "Formula":
        return as_formula(Not(self))

    def __and__(self, other: "FormulaLike") -> "Formula":
        return as_formula(And.of([self, as_formula(other)]))

    def __rand__(self, other: "FormulaLike") -> "Formula":
        return as_formula(other) & self

    def __or__(self, other: "FormulaLike") -> "Formula":
        return as_formula(Or.of([self, as_formula(other)]))

    def __ror__(self, other: "FormulaLike") -> "Formula":
        return as_formula(other) | self

    def __rshift__(self, other: "FormulaLike") -> "Formula":
        return as_formula(Implies(self, as_formula(other)))

    def __rrshift__(self, other: "FormulaLike") -> "Formula":
        return as_formula(other) >> self

    def iff(self, other: "FormulaLike") -> "Formula":
        """The formula `self <-> other`."""
        return as_formula(Iff(self, as_formula(other)))

    def __bool__(self) -> bool:
        raise InputError("a formula has no truth value of its own; use &, | and ~, or check it in a model")

    def __str__(self) -> str:
        return WRITERS["text"](self)

    def unicode(self) -> str:
        """The formula in mathematical symbols."""
        return WRITERS["unicode"](self)

    def latex(self) -> str:
        """The formula for LaTeX's math mode."""
        return WRITERS["latex"](self)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def __repr__(self) -> str:
        return f"Formula({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())


FormulaLike = Formula | str | bool
PlanLike = str | Iterable[str]


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Formula):
    value: bool


@dataclass(frozen=True, eq=False, repr=False)
class Atom(Formula):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Is(Formula):
    """A finite-domain variable has a value."""

    name: str
    value: str


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Formula):
    body: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.body,)

    def over(self, children: Iterable[Formula]) -> Formula:
        return type(self)(*children)


class Not(Unary):
    pass


class Knows(Unary):
    """`K f`: f has probability 1."""


@dataclass(frozen=True, eq=False, repr=False)
class Junction(Formula):
    parts: tuple[Formula, ...]

    @classmethod
    def of(cls, parts: Iterable[Formula]) -> Formula:
        """The junction of any number of parts. It is flat: long ones do not count as nested."""
        flat = tuple(
            member for part in parts for member in (part.parts if isinstance(part, cls) else (part,))
        )
        return cls(flat) if len(flat) > 1 else flat[0] if flat else Constant(cls is And)

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.parts

    def over(self, children: Iterable[Formula]) -> Formula:
        return self.of(children)


class And(Junction):
    pass


class Or(Junction):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Binary(Formula):
    left: Formula
    right: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.left, self.right

    def over(self, children: Iterable[Formula]) -> Formula:
        return type(self)(*children)


class Implies(Binary):
    pass


class Iff(Binary):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Modal(Formula):
    """An action modality, iterated along a plan."""

    plan: Plan
    body: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.body,)

    def over(self, children: Iterable[Formula]) -> Formula:
        return type(self)(self.plan, *children)

    def after(self, steps: int) -> Formula:
        """What must hold once so many steps of the plan have been taken."""
        return type(self)(self.plan[steps:], self.body) if self.plan[steps:] else self.body


class Box(Modal):
    """`[x]f`: f holds after every execution of x."""


class Diamond(Modal):
    """`<x>f`: f holds after some execution of x."""


class Surely(Modal):
    """`(|x|)f`: no execution of x gets stuck, and f holds after each."""


class Term(NamedTuple):
    """`B{plan}(body)`: the mass that gets through the plan and ends where the body holds."""

    plan: Plan
    body: Formula


Side = tuple[tuple[Fraction, Term | None], ...]  # multiples of terms, where None stands for 1


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Formula):
    left: Side
    relation: str
    right: Side

    @property
    def terms(self) -> list[Term]:
        return [term for _, term in self.left + self.right if term]

    @property
    def difference(self) -> dict[Term | None, Fraction]:
        """The left side less the right, with like terms collected."""
        collected: dict[Term | None, Fraction] = {}
        for weight, term in (*self.left, *((-weight, term) for weight, term in self.right)):
            collected[term] = collected.get(term, 0) + weight
        return {term: weight for term, weight in collected.items() if weight}

    @property
    def children(self) -> tuple[Formula, ...]:
        return tuple(term.body for term in self.terms)

    def over(self, children: Iterable[Formula]) -> Formula:
        bodies = iter(children)
        return self.with_terms(lambda term: term and Term(term.plan, next(bodies)))

    def with_terms(self, change: Callable[[Term | None], Term | None]) -> "Comparison":
        left, right = (tuple((q, change(term)) for q, term in side) for side in (self.left, self.right))
        return Comparison(left, self.relation, right)


def is_connective(formula: Formula) -> bool:
    return isinstance(formula, (Not, Junction, Binary))


def is_inequality(formula: Formula) -> bool:
    return isinstance(formula, (Comparison, Knows))


TRUE, FALSE = Constant(True), Constant(False)


def terms_of(formula: Formula) -> list[Term]:
    """The terms of a comparison, or the one that `K` abbreviates; none for any other formula."""
    if isinstance(formula, Knows):
        return [Term((), formula.body)]
    return formula.terms if isinstance(formula, Comparison) else []


def label_of(atom: Formula) -> str:
    """The proposition that stands for an atom in a state: its name, or `x is v`."""
    assert isinstance(atom, Atom | Is)
    return f"{atom.name} is {atom.value}" if isinstance(atom, Is) else atom.name


def atom_of(label: str) -> Atom | Is:
    """The inverse of `label_of`."""
    return Is(*label.split(" is ", 1)) if " is " in label else Atom(str(label))


def in_order(action: str) -> str:
    """One spelling for a joint action: `b+a` is `a+b`."""
    return "+".join(sorted(action.split("+")))


def actions_in(formula: Formula) -> list[str]:
    """The actions that a formula names, each once."""
    plans = (
        owner.plan
        for part in subformulas(formula)
        for owner in ([part] if isinstance(part, Modal) else terms_of(part))
    )
    return list(dict.fromkeys(action for plan in plans for action in plan))


@singledispatch
def as_formula(formula: FormulaLike) -> Formula:
    """What every public function accepts as a formula. The parser registers text."""
    if isinstance(formula, bool):
        return Constant(formula)
    if not isinstance(formula, Formula):
        raise InputError(f"expected a formula or its text, found {type(formula).__name__}")
    if formula.depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    return formula


def subformulas(*roots: Formula, into: Callable[[Formula], bool] = lambda _: True) -> Iterator[Formula]:
    """Each distinct subformula, in reading order, looking only inside those that `into` accepts."""
    seen: set[Formula] = set()
    stack = list(reversed(roots))
    while stack:
        formula = stack.pop()
        if formula not in seen:
            seen.add(formula)
            yield formula
            if into(formula):
                stack.extend(reversed(formula.children))


def rewriter(
    rule: Callable[[Formula, list[Formula]], Formula], into: Callable[[Formula], bool] = lambda _: True
) -> Callable[[Formula], Formula]:
    """The function that rewrites a formula from the bottom up, and each distinct subformula once.

    The rule gets a subformula and its children as rewritten, or as they are unless `into` accepts it.
    """

    def define(part: Formula) -> Recursion[Formula, Formula]:
        return rule(part, (yield from each(part.children)) if into(part) else list(part.children))

    return recursive(define)
