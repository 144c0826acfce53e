"""The states whose least or greatest probability of a goal is 0 or 1, which the graph alone decides."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from madd.base.cudd.sets import BDD, DOING
from madd.runtime.work import spend
from madd.statespace.symbolic.relations import Relation, SymbolicSpace, closure


@dataclass(frozen=True)
class Layer:
    """The `states` that a policy covers so far. Those that are new take one of the `choices` of a relation."""

    states: BDD
    relation: Relation
    choices: Callable[[], BDD]


class Analysis:
    """Of the `reached` states, those that are `going` are neither goals nor terminal."""

    def __init__(self, space: SymbolicSpace, reached: BDD, going: BDD, goal: BDD) -> None:
        self._space, self._relations = space, space.relations
        self._reached, self._going, self._goal = reached, going & reached, goal & reached

    def greatest(self) -> tuple[BDD, BDD, list[Layer]]:
        """The states of probability 0 and 1, and a policy for both. Choices that risk the rest are dropped in turn."""
        sure, layers = self._towards(self._goal, self._going, self._relations)
        zero, before = self._reached - sure, self._reached
        while sure != before and not self._space.initial - sure - zero and self._space.initial & sure:
            safe = [each.without(each.leading_to(self._reached - sure)) for each in self._relations]
            before, (sure, layers) = sure, self._towards(self._goal, self._going & sure, safe)
        sure = sure if sure == before else self._goal  # the start is settled, one way or the other
        return zero, sure, self._then(layers if sure == before else [], sure, zero, _enabled)

    def least(self) -> tuple[BDD, BDD, list[Layer]]:
        """The same where a policy avoids the goal if it can. A Markov chain can only fail to have a path."""
        if self._space.system.is_chain:
            zero = self._reached - self._towards(self._goal, self._going, self._relations)[0]
            layers = self._then([], self._goal, zero, _enabled)
        else:
            zero = self._avoiding()
            layers = self._then([], self._goal, zero, partial(_staying, self._reached - zero))
        sure = self._reached - self._towards(zero, self._going, self._relations)[0]
        return zero, sure, self._then(layers, self._goal | zero, sure, _enabled)

    def _towards(self, targets: BDD, within: BDD, relations: Sequence[Relation]) -> tuple[BDD, list[Layer]]:
        """The states with a path to the targets, in layers of which each has a choice that may lead to an earlier."""
        steps, layers = [partial(_entering, each, within) for each in relations], []
        for number, more in closure(targets, steps):
            relation = relations[number]
            layers.append(Layer(more, relation, cache(partial(relation.leading_to, targets))))
            targets = more
        return targets, layers

    def _avoiding(self) -> BDD:
        """The greatest set without a goal in which each state that goes on has a choice that surely stays inside."""
        forced, before = self._goal, None
        while forced != before:
            size, before, free = forced.size, forced, self._reached - forced
            forced = free & self._going
            for each in self._relations:
                spend(size, DOING)
                if not (forced := forced - each.anyhow(_staying(before, each), forced)):
                    break
            forced |= before
        return self._reached - forced

    def _then(
        self, layers: list[Layer], covered: BDD, states: BDD, choices: Callable[[Relation], BDD]
    ) -> list[Layer]:
        """The layers, followed by some in which these states take such choices."""
        more = []
        for each in self._relations if (states := states & self._going) else ():
            covered |= each.anyhow(own := choices(each), states)
            more.append(Layer(covered, each, partial(BDD.__and__, own, states)))
        return layers + more


def layer_of(layers: Sequence[Layer], bits: Sequence[int]) -> Layer | None:
    """The first that holds a state."""
    place = bisect_left(layers, True, key=lambda layer: bits in layer.states)
    return layers[place] if place < len(layers) else None


def _entering(relation: Relation, within: BDD, states: BDD) -> BDD:
    return relation.predecessors(states) & within


def _enabled(relation: Relation) -> BDD:
    return relation.enabled


def _staying(outside: BDD, relation: Relation) -> BDD:
    return relation.enabled - relation.leading_to(outside)
