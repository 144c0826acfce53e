"""A planning task as it is written: with variables, and with negation pushed down to the atoms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from madd.formats.pddl.lists import List
from madd.meta.numbers import Number

Atom = tuple[str, ...]  # a predicate and its terms; variables start with "?", and are unique in a task
Type = tuple[str, ...]  # the alternatives of an `either`, or just one
Parameters = Mapping[str, Type]
Binding = dict[str, str]  # an object for each variable; any other name stands for itself

OBJECT: Type = ("object",)


def spell(atom: Atom) -> str:
    """A ground atom or action as users write it, such as `dunk(b1,t1)`."""
    return f"{atom[0]}({','.join(atom[1:])})" if len(atom) > 1 else atom[0]


def is_variable(term: str) -> bool:
    return term[0] == "?"


class Literal:
    """An atom or its negation: a test in a formula, and an add or a delete in an effect."""

    __slots__ = ("atom", "ground", "positive")

    def __init__(self, atom: Atom, positive: bool) -> None:
        self.atom = atom
        self.positive = positive
        self.ground: Callable[[Binding], Atom] = itemgetter(*atom) if len(atom) > 1 else lambda _: atom


@dataclass(eq=False, slots=True)
class Junction:
    """A conjunction or disjunction of the parts. With parameters it is a `forall` or an `exists`."""

    is_conjunction: bool
    parts: tuple["Formula", ...]
    parameters: Parameters = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class When:
    """Effects that happen for all objects for the parameters that meet the condition.

    A `whenp` or `whenpc` has a `chance`, and is one outcome among all those with its ground condition.
    """

    condition: "Formula"
    effects: "Effects"
    parameters: Parameters = field(default_factory=dict)
    chance: tuple[Number, List] | None = None  # the probability, and where it is written


class Probabilistic(NamedTuple):
    """Outcomes, and their `odds`, which sum to 1 and may depend on the objects."""

    outcomes: tuple["Effects", ...]
    odds: Callable[[Binding], Sequence[Number]]


Formula = Literal | Junction
Amount = Callable[[Binding], Number]  # as an effect, a change of the reward
Effect = Literal | When | Probabilistic | Amount
Effects = tuple[Effect, ...]

TRUE = Junction(True, ())


class ActionSchema(NamedTuple):
    name: str
    parameters: Parameters
    precondition: Formula
    effects: Effects


class Axiom(NamedTuple):
    """A `:derived` rule: the `head`, a predicate with the parameters, holds where the body does."""

    head: Atom
    parameters: Parameters
    body: Formula
    written: List


def operands(formula: Formula, is_conjunction: bool = True) -> tuple[Formula, ...]:
    """The formula's conjuncts, or else its disjuncts."""
    if type(formula) is Junction and formula.is_conjunction == is_conjunction and not formula.parameters:
        return formula.parts
    return (formula,)


def literals(*items: Formula | Effect, tests: bool = True) -> Iterator[Literal]:
    """The literals within formulas or effects; without `tests`, only those that the effects change."""
    stack = list(items)
    while stack:
        item = stack.pop()
        if type(item) is Literal:
            yield item
        elif type(item) is Junction:
            stack += item.parts
        elif type(item) is When:
            stack += (item.condition, *item.effects) if tests else item.effects
        elif type(item) is Probabilistic:
            stack += (effect for effects in item.outcomes for effect in effects)
