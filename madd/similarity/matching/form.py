"""A model as a set of small functions, in a form that does not depend on how its file spelt them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

from madd.base.structure import MADD
from madd.base.variables import Role, Variable
from madd.meta.diagram import Diagram, combine
from madd.model.dbn import DBN, along, is_auxiliary, is_unchanged, unchanged
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.runtime.errors import InputError
from madd.runtime.grouping import components
from madd.runtime.work import spend
from madd.similarity.matching import splitting
from madd.similarity.matching.closeness import NOISE, TOLERANCE, as_meant, noise, ranks
from madd.similarity.matching.splitting import DOING, Region, TooLarge, bounded

ROLES = ("transition", "precondition", "reward", "goal", "terminal", "final reward", "goal reward")
_LARGEST = 1e290
_MAX_OUTCOMES = 4096  # in all the leaves of one joint distribution

# Each possible tuple of the subjects' positions, with its number. A reward or a true condition has the one
# tuple (). The leaf is empty where a condition is false, and where the action does not apply.
# The rewards of the normal form are exact, and all other numbers are floats.
Leaf = tuple[tuple[tuple[int, ...], Any], ...]


@dataclass(frozen=True, eq=False)
class Part:
    """A function from states to leaves. A transition gives the next values of its `subjects`.

    The normal form counts a reward from its least value, so `amounts` keeps the model's own exact numbers.
    """

    role: str
    subjects: tuple[Variable, ...]
    diagram: Diagram
    amounts: Diagram | None = None


def without_noise(shape: MADD, leaves: Iterable[Leaf], tolerance: float) -> Diagram:
    """The diagram of these leaves, in which the least stands for all that differ by no more than noise."""
    leaves = list(leaves)
    spend(20 + 4 * len(leaves), DOING)
    rank = ranks((number for leaf in leaves for _, number in leaf), tolerance)
    if len(rank) > max(rank.values(), default=0):
        keys = {leaf: tuple((row, rank[number]) for row, number in leaf) for leaf in leaves}
        least = {keys[leaf]: leaf for leaf in sorted(keys, reverse=True)}
        leaves = [least[keys[leaf]] for leaf in leaves]
    return Diagram.of(shape, leaves)


@dataclass(frozen=True, eq=False)
class Form:
    """The parts of each action, and last those of the model as a whole.

    In the normal form, two models are the same functions just if they have the same parts. Where that form
    would be too large, the parts stay as written: draws are then variables, and equal parts still prove
    equal functions, but unequal ones prove nothing.
    """

    mdp: MDP
    variables: tuple[Variable, ...]
    owned: tuple[tuple[Part, ...], ...]
    is_normal: bool
    tolerance: float

    @classmethod
    def of(cls, mdp: MDP, tolerance: float = TOLERANCE) -> "Form":
        mdp = mdp.bind()
        try:
            return cls(mdp, mdp.variables, _Normaliser(mdp, tolerance).owned(), True, tolerance)
        except TooLarge:
            return cls.as_written(mdp, tolerance)

    @classmethod
    def as_written(cls, mdp: MDP, tolerance: float = TOLERANCE) -> "Form":
        mdp = mdp.bind()
        variables, owned = list(mdp.variables), []

        @cache
        def term(role: str, diagram: Diagram) -> Part:
            leaves = ((((), float(value)),) for value in _finite(diagram).values)
            return Part(role, (), without_noise(diagram.shape, leaves, min(tolerance, NOISE)))

        @cache
        def table(x: Variable, diagram: Diagram) -> Part:
            return Part("transition", (x,), _cpt_leaves(diagram, tolerance))

        for number, action in enumerate(mdp.actions):
            spend(20 + 2 * len(action.transition.effects), DOING)
            network = action.transition
            names = {x: private(x, number) for x in network.draws}
            variables += names.values()
            parts = [
                table(names.get(x, x), each.rename(names) if names else each)
                for x, each in (*network.draws.items(), *network.effects.items())
                if x in names or not is_unchanged(x, each)
            ]
            parts += [_condition("precondition", each) for each in action.precondition]
            owned.append((*parts, *(term("reward", each) for each in action.reward)))
        whole = [
            *(term("reward", each) for each in mdp.reward),
            *(term("final reward", each) for each in mdp.final_reward),
            *(_condition("goal", each) for each in mdp.goal or ()),
            *([] if mdp.goal is None else [term("goal reward", Diagram.constant(mdp.goal_reward))]),
            *([] if mdp.terminal is None else [_condition("terminal", mdp.terminal)]),
        ]
        return cls(mdp, tuple(variables), (*owned, tuple(whole)), False, tolerance)

    @cached_property
    def parts(self) -> list[Part]:
        """Each part once, however many actions have it."""
        return list(dict.fromkeys(part for parts in self.owned for part in parts))

    @cached_property
    def noise(self) -> float:
        """How far rounding may have moved a reward. The normal form adds rewards up, so their size does not tell."""
        mdp = self.mdp
        terms = {*mdp.reward, *mdp.final_reward, *(term for action in mdp.actions for term in action.reward)}
        amounts = {mdp.goal_reward, *(x for term in terms for x in term.values)}
        return noise(amounts) if self.is_normal else math.inf


def margins(role: str, *forms: Form) -> tuple[float, float]:
    """By what share of their size, and by how much at most, equal numbers of this role may differ."""
    if role == "transition":
        return forms[0].tolerance, math.inf
    return min(forms[0].tolerance, NOISE), max(form.noise for form in forms)


def private(draw: Variable, action: int) -> Variable:
    """An action's auxiliary variable, as a variable that no other action has."""
    return Variable(f"{draw} of {action}", draw.values, action, Role.AUXILIARY, tie=draw.number)


def _condition(role: str, diagram: Diagram) -> Part:
    return Part(role, (), diagram.map(lambda holds: (((), 1.0),) if holds else ()))


def _constant(role: str, value: Any) -> Part:
    return Part(role, (), Diagram.constant((((), value),)), _finite(Diagram.constant(value)))


def _cpt_leaves(cpt: Diagram, tolerance: float) -> Diagram:
    return without_noise(
        cpt.shape, (_leaf(zip(zip(each.support), each.probabilities)) for each in cpt.values), tolerance
    )


def _leaf(outcomes: Iterable[tuple[tuple[int, ...], Any]]) -> Leaf:
    possible = sorted((row, float(p)) for row, p in outcomes if p)
    return ((possible[0][0], 1.0),) if len(possible) == 1 else tuple(possible)


def _finite(reward: Diagram) -> Diagram:
    if not all(abs(value) < _LARGEST for value in reward.values):
        raise InputError("the model has a reward that is infinite, or too large for floating point")
    return reward


class _Normaliser:
    """Cuts a model into its finest parts. Each step is cached, so that actions with equal parts hold the same."""

    def __init__(self, mdp: MDP, tolerance: float) -> None:
        self._mdp, self._tolerance = mdp, tolerance
        self._leaves = cache(partial(_cpt_leaves, tolerance=tolerance))
        self._part = cache(Part)
        self._condition = cache(_condition)
        self._meant = cache(lambda term: _finite(term).map(as_meant))
        self._conjuncts = cache(splitting.conjuncts)
        self._table = cache(self._normal_table)
        self._summands = cache(self._normal_summands)
        self._constant = cache(_constant)
        self._plain: dict[tuple[Variable, int], list[Part]] = {}
        self._terms = [tuple(group) for group in components(mdp.reward, lambda term: term.variables)]
        self._group_of = {x: i for i, terms in enumerate(self._terms) for t in terms for x in t.variables}
        self._splits = [self._summands("reward", terms, ()) for terms in self._terms]
        self._offset = sum(constant for constant, _ in self._splits)

    def owned(self) -> tuple[tuple[Part, ...], ...]:
        mdp = self._mdp
        whole = self._sum("final reward", mdp.final_reward, Region(), 0)
        if mdp.goal is not None and (goal := self._conjuncts(mdp.goal)) is not None:
            whole += [self._condition("goal", each) for each in goal]
            whole += self._sum("goal reward", [Diagram.constant(mdp.goal_reward)], Region(), 0)
        if mdp.terminal is not None and any(mdp.terminal.values):
            whole.append(_condition("terminal", mdp.terminal))
        return (*map(self._action, mdp.actions), tuple(whole))

    def _action(self, action: Action) -> tuple[Part, ...]:
        spend(50 + 5 * len(action.transition.effects), DOING)
        factors = self._conjuncts(action.precondition)
        if factors is None:
            return (self._condition("precondition", Diagram.constant(0)),)
        region = Region(factors)
        parts = [self._condition("precondition", each) for each in factors]
        return (*parts, *self._transition(action.transition, region), *self._reward(action, region))

    def _reward(self, action: Action, region: Region) -> list[Part]:
        """The state's reward is split once; an action splits again only what it bears on."""
        tested = [*region.factor_of, *(x for term in action.reward for x in term.variables)]
        touched = sorted({self._group_of[x] for x in tested if x in self._group_of})
        terms = [*(term for i in touched for term in self._terms[i]), *action.reward]
        offset = self._offset - sum(self._splits[i][0] for i in touched)
        kept = [part for i, (_, parts) in enumerate(self._splits) if i not in touched for part in parts]
        return kept + self._sum("reward", terms, region, offset)

    def _sum(self, role: str, terms: Sequence[Diagram], region: Region, offset: Any) -> list[Part]:
        parts = []
        terms = list(map(region.pinned, terms)) if region.factor_of else terms
        for group in components(terms, lambda term: map(region.unit, term.variables)):
            factors = region.touching(x for term in group for x in term.variables)
            constant, found = self._summands(role, tuple(group), factors)
            offset += constant
            parts += found
        return [*parts, self._constant(role, offset)]

    def _normal_summands(
        self, role: str, terms: tuple[Diagram, ...], factors: tuple[Diagram, ...]
    ) -> tuple[Any, list[Part]]:
        """A constant, and parts whose least value is zero."""
        region, parts = Region(factors), []
        constant, summands = splitting.summands(list(map(self._meant, terms)), region)
        for summand in summands:
            amounts = region.masked(_evened(region.masked(summand, None)), None)
            least = min(value for value in amounts.values if value is not None)
            constant += least
            leaves = [() if value is None else (((), value - least),) for value in amounts.values]
            diagram = region.masked(Diagram.of(amounts.shape, leaves), ())
            if not diagram.is_constant:
                parts.append(self._part(role, (), diagram, amounts))
        return constant, parts

    def _transition(self, network: DBN, region: Region) -> list[Part]:
        parts, correlated = [], {}
        for x, table in network.effects.items():
            if network.draws and any(map(is_auxiliary, table.variables)):
                correlated[x] = region.pinned(table)
            elif region.factor_of:
                parts += self._table(x, table, region.touching((x, *table.variables)))
            else:  # most actions hold the very same tables, which are quicker to find by identity
                if (x, id(table)) not in self._plain:
                    self._plain[x, id(table)] = self._table(x, table, ())
                parts += self._plain[x, id(table)]
        tables = {**{x: region.pinned(table) for x, table in network.draws.items()}, **correlated}
        for group in components(list(tables), lambda x: (x, *filter(is_auxiliary, tables[x].variables))):
            if subjects := splitting.in_order(x for x in group if x in correlated):
                parts += self._correlated(subjects, {x: tables[x] for x in group}, region)
        return parts

    def _normal_table(self, x: Variable, table: Diagram, factors: tuple[Diagram, ...]) -> list[Part]:
        return self._unless_unchanged((x,), self._leaves(table), Region(factors))

    def _unless_unchanged(
        self, subjects: tuple[Variable, ...], leaves: Diagram, region: Region
    ) -> list[Part]:
        leaves, x = region.masked(leaves, ()), subjects[0]
        certain = len(subjects) == 1 and all(len(leaf) <= 1 for leaf in leaves.values)
        possible = certain and set(leaves.variables) <= set(region.unit(x))
        if possible and leaves == region.masked(self._leaves(unchanged(x)), ()):
            return []
        return [self._part("transition", subjects, leaves)]

    def _correlated(
        self, subjects: tuple[Variable, ...], tables: dict[Variable, Diagram], region: Region
    ) -> list[Part]:
        """The joint distribution of variables that share draws, split where it is a product after all."""
        joint = Diagram.constant(Distribution([((), 1)]))  # type: ignore[list-item]
        for x in subjects:
            joint = _few_outcomes(combine(_extended, joint, tables[x]))
        for draw in reversed(splitting.in_order(filter(is_auxiliary, tables))):
            joint = _few_outcomes(combine(Distribution.mix, tables[draw], along(draw, joint, tuple)))
        joint = region.masked(joint, None)
        joints = [{} if each is None else dict(each.items()) for each in joint.values]
        parts = []
        for block in splitting.independent(joints, len(subjects), self._tolerance):
            marginals = (_leaf(splitting.marginal(each, block).items()) for each in joints)
            leaves = without_noise(joint.shape, marginals, self._tolerance)
            parts += self._unless_unchanged(tuple(subjects[i] for i in block), leaves, region)
        return parts


def _evened(reward: Diagram) -> Diagram:
    """The least amount stands for all that differ from it by noise. Counted from there, noise would loom large."""
    amounts = sorted((value for value in reward.values if value is not None), reverse=True)
    rank = ranks(map(float, amounts), NOISE)
    least = {rank[float(value)]: value for value in amounts}
    return reward.map(lambda value: None if value is None else least[rank[float(value)]])


def _extended(joint: Any, last: Distribution) -> Distribution:
    return Distribution(((*outcome, i), p * q) for outcome, p in joint.items() for i, q in last.items())  # type: ignore[misc]


def _few_outcomes(joint: Diagram) -> Diagram:
    if sum(len(each.support) for each in bounded(joint).values) > _MAX_OUTCOMES:
        raise TooLarge
    return joint
