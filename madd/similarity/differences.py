"""The numbers in which two models of one shape differ."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache

from madd.base.structure import MADD
from madd.mdp.matching.form import TOLERANCE, Form, Part
from madd.mdp.matching.renaming import Renaming, key_of
from madd.runtime import limits
from madd.similarity.wording import literals, outcome


@dataclass(frozen=True)
class Difference:
    """A number, in the names of A. `where` is one of the cases that have it, and no `actions` means all."""

    what: str
    where: str
    actions: tuple[str, ...]
    a: float
    b: float


def differences(a: Form, b: Form, mapping: Renaming) -> list[Difference]:
    """Largest first. A reward is told as its least value, and what each independent part adds to that."""
    back = cache(mapping.inverse.part)
    key, between = cache(key_of), cache(lambda mine, theirs: list(_between(mine, theirs)))
    theirs_of = {action.name: parts for action, parts in zip(b.mdp.actions, b.owned)}
    owners = [(action.name, theirs_of[mapping.actions[action.name]]) for action in a.mdp.actions]
    found: dict[tuple[str, str, float, float], list[str]] = {}
    for parts, (name, theirs) in zip(a.owned, [*owners, ("", b.owned[-1])]):
        limits.check("listing differences")
        images: dict[Hashable, list[Part]] = {}
        for part in map(back, theirs):
            images.setdefault(key(part), []).append(part)
        for part in parts:
            for row in between(part, images[key(part)].pop(0)):
                found.setdefault(row, []).extend([name] if name else [])
    rows = [
        Difference(what, where, () if len(names) == len(owners) else tuple(names), x, y)
        for (what, where, x, y), names in found.items()
    ]
    return sorted(rows, key=lambda row: -round(abs(row.a - row.b), 9))


def _between(part: Part, other: Part) -> Iterator[tuple[str, str, float, float]]:
    cases = None
    for slot, (mine, theirs) in enumerate(zip(part.diagram.values, other.diagram.values)):
        first = 1 if len(mine) == 2 else 0  # of two outcomes, one says it all
        for (row, x), (_, y) in zip(mine[first:], theirs[first:]):
            if abs(x - y) > TOLERANCE:
                cases = cases or _cases(part.diagram.shape)
                yield _name(part, row), cases[slot], x, y


def _name(part: Part, row: tuple[int, ...]) -> str:
    if part.subjects:
        return f"P({outcome(part.subjects, row)})"
    if part.role == "goal reward":
        return part.role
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
