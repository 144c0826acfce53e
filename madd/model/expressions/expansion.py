"""From terms to the parts of a model: conditions, expected rewards and networks, and where those are undefined."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from madd.base.variables import Variable
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import show
from madd.meta.order import by_rank
from madd.model.dbn import DBN, is_auxiliary, is_unchanged
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Term, draws, operands
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import gaps_of, patched
from madd.runtime.errors import InputError


class Translated(NamedTuple):
    """What a term comes to: its diagrams, and its gaps, which are diagrams that are Undefined where it is."""

    diagrams: tuple[Diagram, ...] = ()
    gaps: tuple[Diagram, ...] = ()

    @classmethod
    def together(cls, parts: Iterable["Translated"]) -> "Translated":
        return cls(*[tuple(chain.from_iterable(field)) for field in zip(*parts)])


class Expansion(Translator):
    """Makes a model's diagrams. Where a term is undefined they have a stand-in, and a gap says so."""

    def __init__(self, variables: Mapping[Term, Variable], drafts: Drafts) -> None:
        super().__init__(variables, drafts)
        # What many actions have in common is worked out once.
        self.merged, self._joined = cache(self._merge), cache(self._join)
        self._summand, self._draws, self._alone = cache(self._mean), cache(draws), cache(self._lone_cpt)

    def condition(self, term: Any) -> Translated:
        """A conjunction with a diagram for each conjunct that can fail."""
        return Translated.together(self.truth(each, 1) for each in operands("and", term))

    def truth(self, term: Any, neutral: int) -> Translated:
        """One diagram for a condition, or none if it always has the neutral value."""
        diagram = self(term)
        if any(map(is_auxiliary, diagram.variables)):
            raise InputError("a constraint or a termination condition cannot depend on a random fluent")
        return self._defined(diagram, neutral)

    def reward(self, term: Any) -> Translated:
        """An expected reward as a sum."""
        return Translated.together(map(self._summand, summands(term)))

    def _mean(self, term: Any) -> Translated:
        diagram = self.expectation(term)
        if any(isinstance(x, float) and not math.isfinite(x) for x in diagram.values):
            raise InputError("the reward is infinite")
        return self._defined(diagram, 0)

    def network(self, effects: Mapping[Variable, Any]) -> DBN:
        """The network of these next values. Those that share a draw are correlated by an auxiliary variable."""
        users = Counter(drawn for term in effects.values() for drawn in self._draws(term))
        shared = {x: term for x, term in effects.items() if any(users[y] > 1 for y in self._draws(term))}
        joint = self.dbn({x: self.cpt(x, self(term)) for x, term in shared.items()})
        cpts = {x: self._alone(x, term) for x, term in effects.items() if x not in shared} | {**joint.effects}
        return DBN({x: cpt for x in sorted(cpts, key=by_rank) if (cpt := cpts[x]) is not None}, joint.draws)

    def _lone_cpt(self, variable: Variable, term: Any) -> Diagram | None:
        cpt = self.cpt(variable, self.marginal(term))
        return None if is_unchanged(variable, cpt) else cpt

    def _merge(self, symbol: str, diagrams: tuple[Diagram, ...]) -> tuple[Diagram, ...]:
        """A sum or a conjunction, with one diagram for each set of variables."""
        groups: dict[tuple[Variable, ...], list[Diagram]] = {}
        for diagram in diagrams:
            groups.setdefault(diagram.variables, []).append(diagram)
        merged = (self._joined(symbol, *group) if group[1:] else group for group in groups.values())
        return tuple(chain.from_iterable(merged))

    def _join(self, symbol: str, *diagrams: Diagram) -> tuple[Diagram, ...]:
        neutral = int(symbol == "&")
        return self._defined(reduce(symbol, diagrams, neutral), neutral).diagrams

    def _defined(self, diagram: Diagram, neutral: int) -> Translated:
        """The diagram with the neutral value where it is undefined, unless it has no other."""
        if gaps := gaps_of(diagram):
            diagram = patched(diagram, neutral)
        is_neutral = diagram.is_constant and diagram.values[0] == neutral
        return Translated(() if is_neutral else (self.intern(diagram),), gaps)


def stray_reason(variable: Variable, value: Any) -> str:
    """The words for a next value that is none of the variable's."""
    values: Any = variable.values
    if all(type(each) is int for each in values):
        return f"expected a whole number from {min(values)} to {max(values)} for '{variable}', found {show(value)}"
    return f"expected a value of '{variable}', found {show(value)}"
