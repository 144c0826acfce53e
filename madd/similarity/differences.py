"""The numbers in which two models of one shape differ."""

from collections.abc import Iterator
from functools import cache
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
    between = cache(lambda mine, theirs: list(_between(mine, theirs, a, b)))
    found = grouped((name, row) for name, *pair in _pairs(a, b, mapping) for row in between(*pair))
    rows = []
    for (what, where, x, y), users in found.items():
        names = tuple(dict.fromkeys(filter(None, users)))
        rows.append(Difference(what, where, () if len(names) == len(a.mdp.actions) else names, x, y))
    return sorted(rows, key=lambda row: -float(f"{abs(row.a - row.b):.9g}"))


def fit_but_for_ties(a: Form, b: Form, mapping: Renaming) -> bool:
    """Whether the parts pair off so that one of each pair is the other's shape, filled with its own numbers."""

    @cache
    def fit(part: Part | None, image: Part | None) -> bool:
        if part is None or image is None:
            return False
        both = _side_by_side(part, image).values
        is_nested = len(both) == max(len(part.diagram.values), len(image.diagram.values))
        return is_nested and all(dict(mine).keys() == dict(theirs).keys() for mine, theirs in both)

    return all(fit(part, image) for _, part, image in _pairs(a, b, mapping))


def _pairs(a: Form, b: Form, mapping: Renaming) -> Iterator[tuple[str, Part | None, Part | None]]:
    """Each action's parts with those of its image on the same variables, in the names of A."""
    back, key = cache(mapping.inverse.part), cache(key_of)
    theirs_of = dict(zip(b.mdp.action_names, b.owned))
    owners = [(name, theirs_of[mapping.actions[name]]) for name in a.mdp.action_names]
    for parts, (name, theirs) in zip(a.owned, [*owners, ("", b.owned[-1])]):
        spend(20 + 10 * len(parts), "comparing numbers")
        images = grouped((part, _place(part)) for part in map(back, theirs))
        for part in parts:
            own = images.get(_place(part), [])  # as written, several terms may test the same variables
            alike = (i for i, each in enumerate(own) if len(own) == 1 or key(each) == key(part))
            yield name, part, own.pop(next(alike, 0)) if own else None
        yield from ((name, None, part) for own in images.values() for part in own)


def _place(part: Part) -> tuple[object, ...]:
    return part.role, part.subjects, part.diagram.variables


def _side_by_side(part: Part, image: Part) -> Diagram:
    return combine(lambda mine, theirs: (mine, theirs), part.diagram, image.diagram)


def _between(part: Part, image: Part, a: Form, b: Form) -> Iterator[tuple[str, str, float, float]]:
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
