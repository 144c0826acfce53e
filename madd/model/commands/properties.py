"""Properties: terms in which some atoms stand for optimal values, or for figures about many states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from madd.meta.numbers import Number
from madd.model.expressions.terms import Term, subterms

FILTERS = ("min", "max", "sum", "avg", "count", "forall", "exists", "state", "first")


class Bound(NamedTuple):
    """A path's number of steps, or else its sum of a reward, stands in this relation to the amount."""

    relation: str
    amount: Number
    reward: str | None = None


@dataclass(frozen=True, eq=False)
class Measure:
    """The least or the greatest value over all policies, from a state, of one of these kinds.

    - `until`: the probability of reaching the `goal` within the `bounds`, along states where `hold` is true.
    - `reach`: the expected reward until the goal. It is infinite for a policy that may miss the goal.
    - `total`: the expected reward within the bounds, or for ever.
    - `instant`: the expected reward of the state at the one bound.
    - `average`: the reward per step in the long run.

    The reward is the system's of that name, or else the term `earning`, which each state earns.
    """

    kind: Literal["until", "reach", "total", "instant", "average"]
    direction: Literal["least", "greatest"]
    goal: Any = 0
    hold: Any = 1
    bounds: tuple[Bound, ...] = ()
    reward: str | None = None
    earning: Any = 0

    @property
    def operators(self) -> list[Term]:
        """Those that are nested in it."""
        return [each for term in (self.goal, self.hold, self.earning) for each in operators(term)]


@dataclass(frozen=True, eq=False)
class Filter:
    """One of FILTERS, over the `values` of a term in the reachable `states` that satisfy another."""

    function: str
    values: Any
    states: Any


class Property(NamedTuple):
    name: str
    term: Any
    is_boolean: bool


class Properties(Protocol):
    """The properties that come with a model, and the language for others."""

    def listed(self) -> Sequence[str]:
        """Their names. One that has none goes by its text."""

    def starting(self, states: Any) -> "Properties":
        """The same, if the label "init" stands for this term."""

    def __call__(self, wanted: str) -> Property:
        """The property that has this name, or else this text."""


def operators(term: Any) -> list[Term]:
    """The atoms of a term whose tag is a Measure or a Filter."""
    return [each for each in subterms(term) if isinstance(each.tag, Measure | Filter)]
