"""What bears on each variable, and in which direction. All of it is decided on the diagrams, never sampled."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from madd.base.variables import Variable
from madd.meta import computed_table
from madd.meta.diagram import Diagram
from madd.meta.numbers import mpq
from madd.model.cone_of_influence import necessary_literals
from madd.model.graph import marginal_cpts, usual_cpt
from madd.model.mdp import MDP, Action, Condition
from madd.runtime.grouping import grouped
from madd.runtime.work import spend
from madd.similarity.matching.closeness import TOLERANCE, ranks

DOING = "finding motifs"

Cause = tuple[Variable, int | None]  # a parent, and the value index that helps if one always does


class Behaviour(NamedTuple):
    """A CPT, and the precondition under which actions impose it."""

    cpt: Diagram
    precondition: Condition


class Change(NamedTuple):
    """How a Boolean leaves one of its values."""

    manner: Literal["never", "surely", "by chance"]
    causes: frozenset[Cause] = frozenset()


class Influences:
    """For each variable, its `behaviours` with their actions, its `usual` CPT, and the `payoffs` of its values."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp, self.payoffs = mdp, _payoffs(mdp)
        self.behaviours: dict[Variable, dict[Behaviour, list[Action]]] = {x: {} for x in mdp.variables}
        self._cpts = marginal_cpts(mdp.variables, mdp.actions)
        self.required, self.changes = cache(_required), cache(self._changes)
        self.can_rest = cache(self._can_rest)
        impossible = {action.name for action in mdp.actions if self.required(action.precondition) is None}
        for x, users in self._cpts.items():
            for cpt, actions in users.items():
                # A precondition is no cause of what also happens without it, or under nearly every action.
                is_background = not self.can_rest(x) and 3 * len(actions) >= 2 * len(mdp.actions)
                is_free = is_background or not all(action.precondition for action in actions)
                possible = (
                    [action for action in actions if action.name not in impossible] if impossible else actions
                )
                ways = {(): possible} if is_free else grouped((each, each.precondition) for each in possible)
                self.behaviours[x] |= {Behaviour(cpt, needed): own for needed, own in ways.items() if own}

    def usual(self, x: Variable) -> Diagram:
        return usual_cpt(x, self._cpts[x], len(self.mdp.actions))

    def _can_rest(self, x: Variable) -> bool:
        """Whether some action leaves the variable alone."""
        return sum(map(len, self._cpts[x].values())) < len(self.mdp.actions)

    def drifts(self, x: Variable) -> bool:
        """Whether the variable goes on changing whatever is done."""
        return not (self.can_rest(x) or all(each.precondition for each in self.behaviours[x]))

    def special_actions(self, x: Variable) -> list[str]:
        """Those that change the variable otherwise than by its usual CPT."""
        usual = self.usual(x)
        return [action.name for cpt, own in self._cpts[x].items() if cpt != usual for action in own]

    def parents(self, x: Variable) -> set[Variable]:
        diagrams = (each for cpt, precondition in self.behaviours[x] for each in (cpt, *precondition))
        return {y for diagram in diagrams for y in diagram.variables} - {x}

    def _changes(self, x: Variable, behaviour: Behaviour) -> tuple[Change, Change]:
        """How a Boolean leaves its first value, and its second."""
        spend(100, DOING)
        required = self.required(behaviour.precondition) or {}

        def change(index: int) -> Change:
            own = {x: x.values[index]}
            cpt = behaviour.cpt.restrict({y: y.values[i] for y, i in required.items()} | own)
            chances = [float(dict(leaf.items()).get(1 - index, 0)) for leaf in cpt.values]
            if required.get(x, index) != index or not any(chances):
                return Change("never")
            causes = set(_causes(cpt, chances))
            for conjunct in (each.restrict(own) for each in behaviour.precondition):
                causes.update(_causes(conjunct, [float(bool(holds)) for holds in conjunct.values]))
            is_sure = all(leaf.is_certain for leaf in cpt.values)
            return Change("surely" if is_sure else "by chance", frozenset(causes))

        return change(0), change(1)


def _required(precondition: Condition) -> dict[Variable, int] | None:
    literals = necessary_literals(precondition)
    return None if literals is None else dict(literals)


def _causes(diagram: Diagram, numbers: list[float]) -> Iterator[Cause]:
    """The variables that a function depends on, given the number in each of the diagram's slots."""
    rank = ranks(numbers, TOLERANCE)
    heights = np.array([rank[number] for number in numbers])
    for x in diagram.variables:
        spend(10 + diagram.size / 8, DOING)
        slopes = np.diff(heights[computed_table.cofactors(diagram.shape, x)[1]], axis=0)
        rises, falls = slopes.max() > 0, slopes.min() < 0
        if rises or falls:
            yield x, int(rises) if x.arity == 2 and rises != falls else None


def mean_reward(mdp: MDP) -> Any:
    """The reward of a random action, as a Counter with a weight for each term."""
    uses = Counter(term for action in mdp.actions for term in action.reward)
    weights = Counter({term: mpq(count, len(mdp.actions)) for term, count in uses.items()})
    weights.update(mdp.reward)
    return weights


def _payoffs(mdp: MDP) -> dict[Variable, list[Any]]:
    """What each value adds to the mean reward, over all actions and all values of the other variables.

    That is linear in the terms, and so does not depend on how a file splits its reward.
    """
    weights = mean_reward(mdp)
    weights.update(mdp.final_reward)
    for conjunct in mdp.goal or ():
        weights[conjunct] += mpq(mdp.goal_reward or 1)
    sign = -1 if mdp.objective == "reward" and mdp.query.direction == "least" else 1
    payoffs = {x: [mpq(0)] * x.arity for x in mdp.variables}
    for term, weight in weights.items():
        spend(10 + 2 * len(term.shape.meta.children), DOING)
        nodes, masses = term.shape.meta.nodes(), Counter({term.shape.meta.root: sign * weight})
        means = {~slot: mpq(value) for slot, value in enumerate(term.values.tolist())}
        for node, (_, children) in enumerate(nodes):
            means[node] = sum(map(means.__getitem__, children)) / len(children)
        for node, (level, children) in reversed(list(enumerate(nodes))):
            for index, child in enumerate(children):
                masses[child] += masses[node] / mpq(len(children))
                payoffs[term.variables[level]][index] += masses[node] * (means[child] - means[node])
    return payoffs
