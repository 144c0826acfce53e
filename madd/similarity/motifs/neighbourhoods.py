"""A model as the neighbourhoods of its variables, each with the rule that it follows."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.dbn import along
from madd.model.mdp import MDP
from madd.runtime.grouping import grouped
from madd.runtime.work import spend
from madd.similarity.matching.splitting import in_order
from madd.similarity.motifs.groups import Group, Moves, one_hot_groups
from madd.similarity.motifs.influence import DOING, Influences
from madd.similarity.motifs.rules import TRIVIAL, Rule, boolean_rule, sides, walk_rule

Value = tuple[Variable, int]  # a variable and a value index


@dataclass(eq=False)
class Neighbourhood:
    """A variable, or a one-hot group that counts as one, with its parents, its actions and its rule.

    A Boolean's `values` have the better one last, or else the one that its rule singles out. `payoffs` says what
    each value adds to the reward. `moves` are those of a variable with more values, and of a group.
    """

    variables: tuple[Variable, ...]
    values: list[Value]
    payoffs: list[Any]
    moves: list[Moves] | None = None
    actions: list[str] = field(default_factory=list)
    parents: list["Neighbourhood"] = field(default_factory=list, repr=False)
    rule: Rule = TRIVIAL

    @property
    def name(self) -> str:
        """A group goes by its first member and the number of the others."""
        first, others = self.variables[0], len(self.variables) - 1
        return f"{first} +{others}" if others else first.name

    @property
    def bits(self) -> float:
        return math.log2(len(self.values))


class Census:
    """A model's `neighbourhoods`, in the order of its variables, and the `weights` of their rules.

    A variable weighs its bits of state, once for each mechanism in its rule.
    """

    def __init__(self, mdp: MDP) -> None:
        self.influences = Influences(mdp)
        self.neighbourhoods = _neighbourhoods(self.influences)
        bits = grouped((each.bits, each.rule) for each in self.neighbourhoods)
        self.weights = {x: math.fsum(own) * len(x.mechanisms) for x, own in bits.items() if x.mechanisms}


def _neighbourhoods(influences: Influences) -> list[Neighbourhood]:
    mdp, owners = influences.mdp, dict[Variable, Neighbourhood]()
    for group in one_hot_groups(influences):
        owners |= dict.fromkeys(group.hot, _of_group(influences, group))
    owners = {x: owners.get(x) or _of_variable(influences, x) for x in mdp.variables}
    side = cache(lambda x: sides(influences, x) if owners[x].moves is None else None)

    @cache
    def walking(each: Neighbourhood, *parents: str) -> Rule:
        actions = (own for x in each.variables for own in influences.behaviours[x].values())
        can_rest = len({action.name for own in actions for action in own}) < len(mdp.actions)
        return walk_rule(each.moves or [], each.payoffs, can_rest, frozenset(parents))

    def relation(each: Neighbourhood, parent: Neighbourhood) -> str:
        if parent.moves is None:
            return "flag"
        tested = (y for x in each.variables for cpt, _ in influences.behaviours[x] for y in cpt.variables)
        return "peer" if walking(parent) == walking(each) and parent in map(owners.get, tested) else "other"

    for each in (found := list(dict.fromkeys(owners.values()))):
        parents = in_order({y for x in each.variables for y in influences.parents(x)})
        each.parents = [other for other in dict.fromkeys(owners[y] for y in parents) if other is not each]
        each.actions = list(
            dict.fromkeys(name for x in each.variables for name in influences.special_actions(x))
        )
        if each.moves is None:
            each.rule = boolean_rule(influences, each.variables[0], side)
        else:
            each.rule = walking(each, *{relation(each, parent) for parent in each.parents})
    _mark_coordinates(mdp, owners)
    return found


def _of_variable(influences: Influences, x: Variable) -> Neighbourhood:
    if x.arity != 2:
        return Neighbourhood(
            (x,), [(x, i) for i in range(x.arity)], influences.payoffs[x], _moves(influences, x)
        )
    first, second = sides(influences, x)
    order = (0, 1) if first[::-1] <= second[::-1] else (1, 0)
    return Neighbourhood((x,), [(x, i) for i in order], [influences.payoffs[x][i] for i in order])


def _mark_coordinates(mdp: MDP, owners: dict[Variable, Neighbourhood]) -> None:
    """Steered counters that the goal or a reward tests together are the coordinates of a grid."""
    steered = {each for each in owners.values() if each.rule.mechanisms >= {"counter", "steering"}}
    for diagrams in (mdp.goal or (), *((term,) for term in mdp.reward)):
        together = steered.intersection(owners[x] for diagram in diagrams for x in diagram.variables)
        for each in together if len(together) > 1 else ():
            each.rule = each.rule._replace(mechanisms=each.rule.mechanisms - {"counter"} | {"grid"})


def _of_group(influences: Influences, group: Group) -> Neighbourhood:
    payoffs = [influences.payoffs[x][hot] - influences.payoffs[x][1 - hot] for x, hot in group.hot.items()]
    can_be_lost = any(len(payoffs) in row for moves in group.moves for row in moves.values())
    variables = in_order(group.hot)
    return Neighbourhood(variables, list(group.hot.items()), payoffs + [0] * can_be_lost, group.moves)


def _moves(influences: Influences, x: Variable) -> list[Moves]:
    terminal, found = influences.mdp.terminal, []
    going = set(range(x.arity)) if terminal is None else _somewhere(x, ~terminal)
    for cpt, precondition in influences.behaviours[x]:
        allowed = going.intersection(*(_somewhere(x, each) for each in precondition if x in each.variables))
        rows: Moves = {v: {} for v in sorted(allowed)}
        for column in along(x, cpt, tuple).values:
            spend(sum(len(leaf.support) + 1 for leaf in column), DOING)
            for v, row in rows.items():
                row.update({w: max(float(p), row.get(w, 0)) for w, p in column[v].items()})
        found.append(rows)
    return found


def _somewhere(x: Variable, condition: Diagram) -> set[int]:
    """The value indices with which a condition can hold."""
    return {i for column in along(x, condition, tuple).values for i, holds in enumerate(column) if holds}
