"""A mapping under which as many parts as can be found have the same shape, for models that differ."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from madd.base.variables import Variable, spell
from madd.mdp.matching.form import Part
from madd.mdp.matching.graph import Graph
from madd.mdp.matching.renaming import Renaming, key_of, plain
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.similarity.score import rough
from madd.similarity.sharing import Catalogue, scope

DOING = "looking for a partial mapping"
_SEEDS = 8
_BY_AIM, _BY_NAME = 1e-2, 1e-3  # these break ties


@dataclass(frozen=True)
class Partial:
    """Under the `renaming`, `matched` of A's `parts` are proved to have the shape of a part of B."""

    renaming: Renaming
    matched: int
    parts: int


def partial_mapping(a: Graph, b: Graph, catalogue: Catalogue) -> Partial:
    """Mappings grow along the dependencies from a few likely pairs, and the one that proves most is kept."""
    mine, theirs = (_Side(graph, parts, catalogue) for graph, parts in zip((a, b), catalogue.sides))
    limits.reserve(40 * (len(mine.variables) + len(theirs.variables)) ** 2, DOING)
    likeness = _cosines(mine.roles, theirs.roles)
    likeness += _BY_NAME * np.equal.outer(
        *(np.array([*map(plain, s.variables)], str) for s in (mine, theirs))
    )
    likeness[np.not_equal.outer(*([x.arity for x in side.variables] for side in (mine, theirs)))] = -np.inf
    seeds = np.argsort(-likeness, axis=None, kind="stable")[:_SEEDS]
    targets = {key_of(part) for part in theirs.parts}
    best: tuple[Renaming, dict[Part, Any]] = Renaming({}, {}), {}
    for seed in seeds.tolist():
        pairs = _grown(
            mine.links, theirs.links, likeness, seed // likeness.shape[1], seed % likeness.shape[1]
        )
        renaming = Renaming(
            {mine.variables[i]: theirs.variables[j] for i, j in pairs},
            {mine.variables[i]: _positions(mine, i, theirs, j) for i, j in pairs},
        )
        covered = (part for part in mine.parts if all(x in renaming.variables for x in scope(part)))
        proved = {part: key for part in covered if (key := key_of(renaming.part(part))) in targets}
        if len(set(proved.values())) > len(set(best[1].values())):
            best = renaming, proved
    renaming, proved = best
    used = {x for part in proved for x in scope(part)}
    variables = {x: renaming.variables[x] for x in mine.variables if x in used}
    renaming = Renaming(
        variables, {x: renaming.positions[x] for x in variables}, _actions(a, b, proved, variables)
    )
    return Partial(renaming, len(set(proved.values())), len({key_of(part) for part in mine.parts}))


class _Side:
    """What each variable and value does in the parts that mention it, and which variables those link."""

    def __init__(self, graph: Graph, parts: Sequence[Part], catalogue: Catalogue) -> None:
        self.variables, self.parts = graph.form.variables, parts
        number = {x: i for i, x in enumerate(self.variables)}
        self.roles: list[Counter[Hashable]] = [Counter() for _ in self.variables]
        self.values: list[list[Counter[Hashable]]] = [[Counter() for _ in x.values] for x in self.variables]
        self.links = np.zeros((len(number), len(number)), np.float32)
        for part in {key_of(part): part for part in parts}.values():
            limits.check(DOING)
            own, local, kind = scope(part), catalogue.graph(part), rough(part)
            colours = local.rounds[-1][0]
            for x, first, colour in zip(own, local.starts.tolist(), local.of_variables(colours).tolist()):
                self.roles[number[x]].update((colour, (kind, x in part.subjects)))
                for i, value in enumerate(self.values[number[x]]):
                    value[int(colours[first + i])] += 1
            tested = [number[x] for x in part.diagram.variables]
            self.links[np.ix_(tested, [number[x] for x in part.subjects] or tested)] = 1
        np.fill_diagonal(self.links, 0)


def _cosines(mine: Sequence[Counter[Hashable]], theirs: Sequence[Counter[Hashable]]) -> Any:
    keys = {key: i for i, key in enumerate(dict.fromkeys(key for bag in (*mine, *theirs) for key in bag))}
    matrix = np.zeros((len(mine) + len(theirs), len(keys)))
    for row, bag in zip(matrix, (*mine, *theirs)):
        row[[keys[key] for key in bag]] = np.sqrt(np.array([*bag.values()]) / max(1, bag.total()))
    return (matrix[: len(mine)] @ matrix[len(mine) :].T).round(9)


def _grown(mine: Any, theirs: Any, likeness: Any, row: int, column: int) -> list[tuple[int, int]]:
    """Next comes the variable with most links to mapped ones, and it takes the image that keeps most."""
    worth, pull, pairs = likeness.copy(), 1e-3 * likeness.max(axis=1).clip(0), []
    for _ in range(len(mine)):
        limits.check(DOING)
        pull[row] = -np.inf
        if np.isfinite(worth[row, column]):
            pairs.append((row, column))
            for a, b in ((mine[row], theirs[column]), (mine[:, row], theirs[:, column])):
                worth[np.flatnonzero(a)] += b
                pull += a
            worth[:, column] = -np.inf
        row = int(pull.argmax())
        column = int(worth[row].argmax())
    return pairs


def _positions(mine: _Side, i: int, theirs: _Side, j: int) -> tuple[int, ...]:
    x, y = mine.variables[i], theirs.variables[j]
    alike = _cosines(mine.values[i], theirs.values[j]) + _BY_NAME * np.equal.outer(_spelt(x), _spelt(y))
    return tuple(column for _, column in _assignment(alike))


def _spelt(variable: Variable) -> Any:
    return np.array([*map(spell, variable.values)], str)


def _assignment(worth: Any) -> Iterable[tuple[int, int]]:
    with setting_up():
        from scipy.optimize import linear_sum_assignment
    return zip(*(each.tolist() for each in linear_sum_assignment(worth, maximize=True)))


def _actions(
    a: Graph, b: Graph, proved: dict[Part, Any], images: Mapping[Variable, Variable]
) -> dict[str, str]:
    """Each action with the one that shares most of its proved parts, the rarer ones counting more."""
    keys = {part: key_of(part) for part in b.parts}
    holders: dict[Hashable, list[int]] = {}
    for number, parts in enumerate(b.form.owned[:-1]):
        for part in parts:
            holders.setdefault(keys[part], []).append(number)
    mine, theirs = ([action.name for action in graph.form.mdp.actions] for graph in (a, b))
    limits.reserve(24 * len(mine) * len(theirs), DOING)
    shared = np.zeros((len(mine), len(theirs)))
    for row, parts in zip(shared, a.form.owned):
        for part in parts:
            if others := holders.get(proved.get(part)):
                row[others] += 1 / len(others)
    named = np.equal.outer(*(np.array([*map(plain, names)], str) for names in (mine, theirs)))
    aims = _cosines(_aims(a, images.get), _aims(b, lambda y: y))
    pairs = _assignment(shared + _BY_AIM * aims + _BY_NAME * named)
    return {mine[i]: theirs[j] for i, j in pairs if shared[i, j]}


def _aims(graph: Graph, name: Callable[[Variable], Hashable]) -> list[Counter[Hashable]]:
    """For each action, the variables that it treats unlike most others do."""
    actions = graph.form.owned[:-1]
    uses = Counter(part for parts in actions for part in parts)
    return [
        Counter([name(x) for part in parts if 2 * uses[part] <= len(actions) for x in part.subjects] or [()])
        for parts in actions
    ]
