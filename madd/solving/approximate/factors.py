"""A model as small tables: one for each variable's next value, and one for each term of the reward."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram, combine
from madd.meta.order import by_rank
from madd.meta.rows import slots_at
from madd.model.dbn import DBN, unchanged
from madd.model.expressions.description import Description
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import chain, subterms
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import patched
from madd.model.mdp import MDP
from madd.policies.lookahead.aggregate import users_of_cpts
from madd.runtime import work

DOING = "bounding the optimum"

_MAX_ROWS = 2**14  # of a term that is worth a diagram


@dataclass(frozen=True, eq=False)
class Factor:
    """A function of the state and the action, which is `diagrams[cases[a]]` under action a.

    A leaf is a number, or a tuple with the probability of each value.
    """

    diagrams: tuple[Diagram, ...]
    cases: Indices
    is_correlated: bool = False  # whether it may share a random draw with another

    @cached_property
    def scope(self) -> set[Variable]:
        return {x for diagram in self.diagrams for x in diagram.variables}

    def table(self, scope: Sequence[Variable], rows: Indices, actions: Indices) -> Vector:
        """The values under each of these actions, at rows of value indices."""
        diagrams = map(self.diagrams.__getitem__, self.cases[actions])
        return np.array(
            [np.array(x.values.tolist(), float)[slots_at(x.shape, scope, rows)] for x in diagrams]
        )


class Factors(NamedTuple):
    """A variable without a transition may take any value. `bonus` is what else each action earns at most."""

    transitions: dict[Variable, Factor]
    rewards: list[Factor]
    conditions: list[Factor]  # that an action must meet; some action meets them all in every state
    bonus: Vector


def assignments(variables: Iterable[Variable]) -> int:
    return math.prod(x.arity for x in variables)


def ordered(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    return tuple(sorted(variables, key=by_rank))


def factors_of_terms(terms: Description) -> Factors:
    """The small factors of a model with one operator. Its controls are variables that may take any value."""
    (operator,), one = terms.operators, np.zeros(1, int)
    translator, transitions, rewards, bonus = Translator(terms.variables, Drafts()), {}, [], 0.0

    def small(make: Callable[[Any], Diagram], term: Any) -> Diagram | None:
        work.spend(300, DOING)
        scope = [terms.variables[each] for each in subterms(term) if not each.parts]
        return translator.if_small(make, term) if assignments(scope) <= _MAX_ROWS else None

    for atom, x in terms.states.items():
        term = operator.effects.get(atom, atom)
        if (lotteries := small(translator.marginal, term)) is not None:
            is_drawn = any(each.operator == "auxiliary" for each in subterms(term))
            transitions[x] = Factor((_chances(x.arity, translator.cpt(x, lotteries)),), one, is_drawn)
    for term in summands(chain("+", [terms.reward, operator.reward])):
        if (mean := small(translator.expectation, term)) is not None:
            rewards.append(Factor((patched(mean, 0),), one))
        else:
            bonus += float(found.high) if (found := translator.range(term)) else math.inf
    return Factors(transitions, rewards, [], np.array([bonus]))


def _chances(arity: int, cpt: Diagram) -> Diagram:
    return cpt.map(lambda each: tuple(each.probability(i) for i in range(arity)))


def factors_of(mdp: MDP) -> Factors:
    """The factors of a model whose actions are listed."""
    count, bonus = len(mdp.actions), np.zeros(len(mdp.actions))
    earners, needers = dict[Diagram, list[int]](), dict[Diagram, list[int]]()
    for number, action in enumerate(mdp.actions):
        for conjunct in action.precondition:
            needers.setdefault(conjunct, []).append(number)
        for term in action.reward:
            if term.is_constant:
                bonus[number] += float(term.values[0])
            else:
                earners.setdefault(term, []).append(number)

    @cache
    def chances(arity: int, table: Diagram, draws: Any) -> Diagram:
        work.spend(30 + table.size * arity, DOING)
        if not draws:
            return _chances(arity, table)
        network = DBN(draws=dict(draws))
        parts = [network.expectation(table.map(methodcaller("probability", i))) for i in range(arity)]
        return combine(lambda *each: each, *parts)

    transitions = {}
    for x, groups in users_of_cpts(mdp).items():
        keys, cases = [*groups, (unchanged(x), ())], np.full(count, len(groups))
        for case, numbers in enumerate(groups.values()):
            cases[numbers] = case
        diagrams = tuple(chances(x.arity, *key) for key in keys[: cases.max() + 1])
        transitions[x] = Factor(diagrams, cases, any(draws for _, draws in keys))
    rewards = [Factor((term,), np.zeros(count, int)) for term in mdp.reward]
    for term, numbers in earners.items():
        times = np.bincount(numbers, minlength=count)
        rewards.append(Factor(tuple(term * k for k in range(times.max() + 1)), times))
    conditions = [
        Factor((Diagram.constant(1), conjunct), np.bincount(numbers, minlength=count).clip(0, 1))
        for conjunct, numbers in needers.items()
    ]
    is_never_stuck = any(not action.precondition for action in mdp.actions)
    return Factors(transitions, rewards, conditions if is_never_stuck else [], bonus)
