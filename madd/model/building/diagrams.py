"""From the builder's terms to diagrams, and the search for a state in which a term is a mistake."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial
from operator import eq
from typing import Any

from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import show
from madd.meta.order import by_rank
from madd.model.building.quantities import StateVariable
from madd.model.dbn import DBN, is_unchanged
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Call, Term, call, draws
from madd.model.expressions.translator import Translator
from madd.model.expressions.undefined import Undefined, gaps_of, patched
from madd.model.expressions.values import Function, lifted
from madd.model.mdp import Condition, Sum
from madd.runtime.errors import InputError


class Diagrams:
    """The diagrams of one model. They have a stand-in where a term is undefined, which `check` shows to be harmless."""

    def __init__(self) -> None:
        self._translator = Translator({}, Drafts(UNLIMITED))
        self._draws = cache(draws)
        # Effects and rewards that are common to all actions are worked on once.
        self._gaps, self._alone, self._mean = (
            cache(self._find_gaps),
            cache(self._cpt),
            cache(self._expectation),
        )

    def check(self, term: Any, used: Sequence[Any], target: StateVariable | None = None) -> None:
        """Refuse a term that may be undefined, or no value of the `target`, in a state where all of `used` hold."""
        for gap in self._gaps(term, target):
            faults = reduce("&", map(self.indicator, used), 1).ite(gap, 0)
            for fault in filter(None, faults.values):
                path = next(path for path, holds in faults.map(partial(eq, fault)).paths() if holds)
                state = ", ".join(f"{x} is {spell(value)}" for x, value in path.items())
                raise InputError(fault.reason + (f", where {state}" if state else ""))

    def is_plain(self, term: Any, target: StateVariable | None) -> bool:
        """Whether interval analysis shows that it passes the check everywhere. That spares most terms their diagram."""
        if target is None:
            return self._translator.range(term) is not None
        return self._translator.stays_within(term, target.values)

    def _find_gaps(self, term: Any, target: StateVariable | None) -> tuple[Diagram, ...]:
        if self.is_plain(term, target):
            return ()
        if target is not None:
            term = call(Call("", _confined(target)), term)
        return gaps_of(self._translator.marginal(term))

    def indicator(self, term: Any) -> Diagram:
        return patched(self._translator(term), 0)

    def condition(self, term: Any) -> Condition:
        return () if all((diagram := self.indicator(term)).values) else (diagram,)

    def reward(self, term: Any) -> Sum:
        """An expected reward as a sum."""
        return tuple(each for each in map(self._mean, summands(term)) if each != Diagram.constant(0))

    def _expectation(self, term: Any) -> Diagram:
        return patched(self._translator.expectation(term), 0)

    def network(self, effects: Mapping[Term, Any]) -> DBN:
        """The network in which variables that share a chance are correlated by an auxiliary variable."""
        translator = self._translator
        users = Counter(drawn for term in effects.values() for drawn in self._draws(term))
        terms = {atom.tag: term for atom, term in effects.items()}
        shared = [x for x, term in terms.items() if any(users[drawn] > 1 for drawn in self._draws(term))]
        joint = translator.dbn({x: translator.cpt(x, translator(terms.pop(x))) for x in shared})
        cpts = {x: cpt for x, term in terms.items() if (cpt := self._alone(x, term)) is not None}
        cpts |= joint.effects
        return DBN({x: cpts[x] for x in sorted(cpts, key=by_rank)}, joint.draws)

    def _cpt(self, variable: Variable, term: Any) -> Diagram | None:
        cpt = self._translator.cpt(variable, self._translator.marginal(term))
        return None if is_unchanged(variable, cpt) else cpt


def _confined(target: StateVariable) -> Function:
    listed = [spell(value) for value in target.variable.values]
    domain = ", ".join(listed if len(listed) <= 6 else [*listed[:3], "...", listed[-1]])
    return lifted(
        lambda x: 0 if x in target.domain else Undefined(f"expected one of {domain}, found {show(x)}")
    )
