"""The rule that a variable follows, with nothing left of names, numbers or sizes, and the mechanisms in it."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from graphlib import CycleError, TopologicalSorter
from statistics import fmean
from typing import Any, NamedTuple

from madd.base.variables import Variable
from madd.runtime.work import spend
from madd.similarity.motifs.groups import Moves
from madd.similarity.motifs.influence import DOING, Change, Influences

# The more telling come first.
MECHANISMS = {
    "grid": "moves on a grid",
    "counter": "moves along a line",
    "cycle": "goes round a cycle",
    "stages": "moves through stages, and never back",
    "stock": "jumps between levels, to which actions top it up",
    "contagion": "is likelier to take a value the more of its neighbours have it",
    "crowding": "is helped or hindered by a neighbour, depending on the others",
    "neighbours": "changes at a rate that depends on others of its kind",
    "flow": "takes over what a neighbour holds",
    "steering": "goes where the actions steer it",
    "slip": "may not go where it is sent",
    "drift": "moves at random whatever is done",
    "trap": "can get stuck for good",
    "destination": "is rewarded in a few places",
    "level": "is rewarded by degrees",
    "reset": "can be sent back to one value from all others",
    "decay": "turns bad by chance",
    "repair": "can be put right by an action",
    "trial": "changes by chance when an action tries it",
    "latch": "changes once and for all",
    "site": "depends on a position or a level",
    "prerequisite": "needs others of its kind before an action can change it",
    "condition": "is changed by actions if other variables allow",
    "reaction": "follows other variables by itself",
}

Step = tuple[int, int]  # from one value to another

_DENSE = 8  # neighbours of the mean value
_MOST = 0.75


class Rule(NamedTuple):
    """Variables follow one rule if both parts are equal. A rule without mechanisms is trivial."""

    mechanisms: frozenset[str]
    details: Hashable

    @classmethod
    def of(cls, details: Hashable, **mechanisms: Any) -> "Rule":
        return cls(frozenset(name for name, holds in mechanisms.items() if holds), details)


TRIVIAL = Rule(frozenset(), ())


def telling(mechanisms: Collection[str]) -> list[str]:
    """The mechanisms in the order for wording, without the one that two others imply."""
    implied = "neighbours" if {"contagion", "crowding"}.intersection(mechanisms) else None
    return [name for name in MECHANISMS if name in mechanisms and name != implied]


def sides(influences: Influences, x: Variable) -> list[tuple[tuple[str, ...], int]]:
    """For each value of a Boolean: in which manners it is left, and whether it pays more than the other."""
    changes, payoffs = (
        [influences.changes(x, each) for each in influences.behaviours[x]],
        influences.payoffs[x],
    )
    manners = [{each[i].manner for each in changes} | {"never"} for i in (0, 1)]
    return [(tuple(sorted(manners[i])), (payoffs[i] > 0) - (payoffs[i] < 0)) for i in (0, 1)]


def boolean_rule(influences: Influences, x: Variable, side: Callable[[Variable], list[Any] | None]) -> Rule:
    """The rule says which kinds of parent help each change, and not how many there are.

    `side` gives a variable's `sides`, or None if it is no Boolean on its own. A *peer* is a parent whose values
    are left in the same manners as those of x.
    """
    mine = sides(influences, x)

    def relation(y: Variable, helpful: int | None, target: int) -> str:
        if (theirs := side(y)) is None:
            return "site"
        if sorted(each[0] for each in theirs) != sorted(each[0] for each in mine):
            return "other"
        if helpful is None:
            return "mixed peer"
        if mine[0] == mine[1] or theirs[0] == theirs[1]:
            return "peer"
        is_like = (theirs[helpful] > theirs[1 - helpful]) == (mine[target] > mine[1 - target])
        return "like peer" if is_like else "unlike peer"

    def outline(change: Change, index: int) -> tuple[str, frozenset[str]]:
        return change.manner, frozenset(relation(y, helpful, 1 - index) for y, helpful in change.causes)

    both = (influences.changes(x, behaviour) for behaviour in influences.behaviours[x])
    ways = {(outline(first, 0), outline(second, 1)) for first, second in both}
    details = frozenset((mine[i][1], frozenset((way[i], way[1 - i]) for way in ways)) for i in (0, 1))
    moves = [(i, *way[i]) for way in ways for i in (0, 1) if way[i][0] != "never"]
    causes = {cause for _, _, own in moves for cause in own}
    risks = {cause for _, manner, own in moves if manner == "by chance" for cause in own}
    is_random = any(manner == "by chance" for _, manner, _ in moves)
    peers, drifts = causes - {"site", "other"}, influences.drifts(x)
    decays = drifts and any(manner == "by chance" and mine[i][1] > 0 for i, manner, _ in moves)
    spreads = {"like peer", "peer"}
    copied = {
        i for i, manner, own in moves if manner == "surely" and own & spreads and own & peers <= spreads
    }
    return Rule.of(
        (details, drifts),
        neighbours=drifts and risks & peers,
        contagion=drifts and risks & spreads and "mixed peer" not in risks,
        crowding=drifts and "mixed peer" in risks,
        flow=drifts and len(copied) == 2,
        decay=decays,
        repair=decays and len(influences.behaviours[x]) > 1,
        trial=not drifts and is_random,
        latch=len({i for i, _, _ in moves}) == 1 and (causes or is_random),
        site="site" in causes,
        prerequisite=not drifts and peers,
        condition=not drifts and "other" in causes,
        reaction=drifts and causes - {"site"} and len(copied) < 2 and not risks & peers,
    )


def walk_rule(
    moves: Sequence[Moves], payoffs: Sequence[Any], can_rest: bool, parents: frozenset[str]
) -> Rule:
    """The rule of a variable with many values, from the local shape of the graph of its moves."""
    chances: dict[Step, list[float]] = {}
    for own in moves:
        spend(2 * sum(map(len, own.values())), DOING)
        for v, row in own.items():
            for w in row.keys() - {v}:
                chances.setdefault((v, w), []).append(row[w])
    live, offers = {v for v, _ in chances}, Counter(v for own in moves for v in own)
    if not live:
        return TRIVIAL
    entries = Counter(w for _, w in chances)
    hubs = {w for w in live if entries[w] >= max(len(live) - 1, 4)}
    hubs = hubs if len(hubs) == 1 else set()
    steps = [(v, w) for v, w in chances if w in live and w not in hubs] or list(chances)
    chosen = fmean(
        can_rest or len(chances[step]) < offers[step[0]] or len(set(chances[step])) > 1 for step in steps
    )
    rows = [(v, row) for own in moves for v, row in own.items()]
    is_random = any(0 < p < 1 for _, row in rows for p in row.values())
    layout = _layout(steps)
    if layout == "dense" and 2 * len({frozenset(row.items()) for _, row in rows}) <= len(rows):
        layout = "stock"  # choices at different levels come to the same thing
    if layout == "dense" and not parents:
        return TRIVIAL
    best, levels = max(payoffs), Counter(payoffs)
    common = max(levels, key=lambda level: (levels[level], -level))
    is_spot = 2 * levels[common] >= len(payoffs)
    is_steered = chosen > _MOST and layout not in ("stock", "dense")
    scatters = any(len(row.keys() & live - {v}) > 1 for v, row in rows)
    return Rule.of(
        (layout, chosen > 1 - _MOST, scatters, parents),
        **{layout: layout in MECHANISMS},
        steering=is_steered,
        slip=is_steered and is_random,
        drift=not is_steered and is_random,
        trap=any(w not in live and payoffs[w] < best for _, w in chances),
        destination=is_spot and common < best,
        level=not is_spot,
        reset=hubs,
        neighbours=is_random and not can_rest and "peer" in parents,
        condition=can_rest and parents,
    )


def _layout(steps: list[Step]) -> str:
    """The kind of graph that the steps make."""
    near: dict[int, set[int]] = {}
    for v, w in steps:
        near.setdefault(v, set()).add(w)
        near.setdefault(w, set()).add(v)
    edges = sum(map(len, near.values())) // 2
    if 2 * edges / len(near) > min(_DENSE, max(3, len(near) - 2)):
        return "dense"
    is_thin, cycles = sum(len(own) <= 2 for own in near.values()) > 0.9 * len(near), edges - len(near) + 1
    if is_thin and cycles <= 0:
        return "counter"
    if (
        len(steps) > (1 + 1 / 2) * edges and 3 * _squares(near) >= cycles > 0
    ):  # mostly two-way, and mostly squares
        return "grid"
    return "stages" if _is_acyclic(steps) else "cycle" if is_thin else "network"


def _squares(near: dict[int, set[int]]) -> float:
    """The number of squares as a lattice has them: without diagonals, and with no two sharing two sides."""
    narrow, corners = {v: own for v, own in near.items() if len(own) <= _DENSE}, 0
    for v, own in narrow.items():
        spend(5 + len(own) ** 2 / 4, DOING)
        paths = Counter(u for w in own for u in narrow.get(w, ()) if u != v)
        if own.isdisjoint(paths) and max(paths.values(), default=0) <= 2:
            corners += sum(count == 2 for count in paths.values())
    return corners / 4


def _is_acyclic(steps: list[Step]) -> bool:
    order = TopologicalSorter[int]()
    for v, w in steps:
        order.add(w, v)
    try:
        order.prepare()
    except CycleError:
        return False
    return True
