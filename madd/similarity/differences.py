"""The numbers in which two models of one shape differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, starmap
from typing import NamedTuple

from madd.base.structure import MADD
from madd.meta.diagram import Diagram, combine
from madd.runtime.grouping import grouped
from madd.runtime.work import spend
from madd.similarity.matching.closeness import NOISE, are_close
from madd.similarity.matching.form import Form, Part, margins
from madd.similarity.matching.renaming import Renaming, key_of
from madd.similarity.wording import literals, outcome


class Difference(NamedTuple):
    """A number that is `a` in A and `b` in B. `what` names it, in the names of A.

    `where` is one of the cases that have it, under these `actions`, or under all if there are none.
    """

    what: str
    where: str
    actions: tuple[str, ...]
    a: float
    b: float


def differences(a: Form, b: Form, mapping: Renaming) -> list[Difference]:
    """Largest first. In the normal form, a reward is its least value and what each independent part adds."""
    pairs = _pairs(a, b, mapping) or {}
    found, rows = grouped((users, row) for pair, users in pairs.items() for row in _between(*pair, a, b)), []
    for (what, where, x, y), users in found.items():
        names = tuple(filter(set(chain(*users)).__contains__, a.mdp.action_names))
        rows.append(Difference(what, where, () if len(names) == len(a.mdp.actions) else names, x, y))
    return sorted(rows, key=lambda row: -float(f"{abs(row.a - row.b):.9g}"))


def fit_but_for_ties(a: Form, b: Form, mapping: Renaming) -> bool:
    """Whether the parts pair off so that one of each pair is the other's shape, filled with its own numbers."""

    def fit(part: Part, image: Part) -> bool:
        both = _side_by_side(part, image).values
        is_nested = len(both) == max(len(part.diagram.values), len(image.diagram.values))
        return is_nested and all(dict(mine).keys() == dict(theirs).keys() for mine, theirs in both)

    return (pairs := _pairs(a, b, mapping)) is not None and all(starmap(fit, pairs))


def _pairs(a: Form, b: Form, mapping: Renaming) -> dict[tuple[Part, Part], list[str | None]] | None:
    """Each part with its image in the names of A, and the actions under which it is that.

    An action's parts pair off by their shapes, or failing that by their variables. None if they do neither.
    """
    back = {part: mapping.inverse.part(part) for part in b.parts}
    keys = [_numbered([*a.parts, *back.values()], key).__getitem__ for key in (key_of, _place)]
    theirs_of, found = dict(zip(b.mdp.action_names, b.owned)), defaultdict(list)
    for name, mine in zip((*a.mdp.action_names, None), a.owned):
        spend(20 + len(mine), "comparing numbers")
        theirs = [back[part] for part in (b.owned[-1] if name is None else theirs_of[mapping.actions[name]])]
        key = next((key for key in keys if sorted(map(key, mine)) == sorted(map(key, theirs))), None)
        if key is None:
            return None
        for pair in zip(sorted(mine, key=key), sorted(theirs, key=key)):
            found[pair].append(name)
    return found


def _numbered(parts: list[Part], key: Callable[[Part], Hashable]) -> dict[Part, int]:
    """Small numbers are quick to compare, which counts where most actions have most parts."""
    alike = grouped((part, key(part)) for part in parts).values()
    return {part: number for number, own in enumerate(alike) for part in own}


def _place(part: Part) -> tuple[object, ...]:
    return part.role, part.subjects, part.diagram.variables


def _side_by_side(part: Part, image: Part) -> Diagram:
    return combine(lambda mine, theirs: (mine, theirs), part.diagram, image.diagram)


def _between(part: Part, image: Part, a: Form, b: Form) -> Iterator[tuple[str, str, float, float]]:
    spend(20 + part.diagram.size, "comparing numbers")
    both, cases, (share, most) = _side_by_side(part, image), None, margins(part.role, a, b)
    for slot, (mine, theirs) in enumerate(both.values):
        pairs = ((row, x, y) for (row, x), (_, y) in zip(mine, theirs))
        rows = [(row, x, y) for row, x, y in pairs if not are_close(x, y, share) or abs(x - y) > most]
        for row, x, y in rows[-1:] if len(mine) == 2 else rows:  # of two outcomes, one says it all
            cases, name = cases or _cases(both.shape), _name(part, row, a.is_normal)
            if are_close(x, y, NOISE):  # as floats, they would look alike
                name, x, y = f"change in the {name}", 0, y - x
            yield name, cases[slot], float(x), float(y)


def _name(part: Part, row: tuple[int, ...], is_normal: bool) -> str:
    if part.subjects:
        return f"P({outcome(part.subjects, row)})"
    if part.role == "goal reward":
        return part.role
    if not is_normal:
        return f"term of the {part.role}"
    return f"{'least' if part.diagram.is_constant else 'added'} {part.role}"


def _cases(shape: MADD) -> dict[int, str]:
    """A shortest path to each slot."""
    nodes, paths = shape.meta.nodes(), {shape.meta.root: dict[str, object]()}
    for node in (queue := [shape.meta.root]):
        if node >= 0:
            x = shape.variables[nodes[node][0]]
            for value, child in zip(x.values, nodes[node][1]):
                if child not in paths:
                    paths[child] = {**paths[node], x.name: value}
                    queue.append(child)
    return {~node: literals(path) for node, path in paths.items() if node < 0}
