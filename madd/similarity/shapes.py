"""The shapes that two models have in common, and why no renaming takes all of the one's to the other's."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from madd.base.variables import Variable
from madd.model.mdp import MDP
from madd.runtime.grouping import components, grouped
from madd.runtime.text import counted
from madd.similarity.matching.closeness import TOLERANCE
from madd.similarity.matching.form import Form, Part
from madd.similarity.matching.graph import Graph, digest
from madd.similarity.matching.renaming import Renaming, key_of
from madd.similarity.matching.search import find_mapping
from madd.similarity.matching.splitting import in_order
from madd.similarity.wording import listed, title

Item = TypeVar("Item")
Classes = list[tuple[list[Part], list[Part]]]  # for each shape, the parts of A and of B that have it

_NO_MODEL = MDP("", (), ())


@dataclass(frozen=True)
class Shared:
    """Parts of one shape: with the same names at second `order`, and after renaming at third.

    `role` says whether they are transitions, rewards or conditions, and `in_a` and `in_b` name them. The first
    part of each side is an example, and `variables` maps the one's variables to the other's.
    """

    order: int
    parts: tuple[list[Part], list[Part]] = field(repr=False)
    variables: dict[str, str]

    @property
    def role(self) -> str:
        return self.parts[0][0].role

    @property
    def in_a(self) -> list[str]:
        return list(dict.fromkeys(map(title, self.parts[0])))

    @property
    def in_b(self) -> list[str]:
        return list(dict.fromkeys(map(title, self.parts[1])))


def _alone(parts: Sequence[Part]) -> Graph:
    """The graph of a model that is just these parts."""
    return Graph(Form(_NO_MODEL, _scope(*parts), (tuple(parts),), True, TOLERANCE))


def shape_mapping(mine: Sequence[Part], theirs: Sequence[Part]) -> dict[str, str]:
    """A map of variables that takes the shapes of these parts to those of the others. Empty if there is none."""
    found = find_mapping(_alone(mine), _alone(theirs), False)
    return {x.name: y.name for x, y in found.variables.items()} if found else {}


def by_shape(*sides: Mapping[Item, Sequence[Part]]) -> list[tuple[list[Item], list[Item]]]:
    """The items of two sides, in classes whose parts are proved to have one shape."""
    leaders: dict[bytes, list[Graph]] = {}
    known: dict[Hashable, Graph] = {}  # most parts differ from an earlier one in nothing but names
    members: dict[Graph, tuple[list[Item], list[Item]]] = {}
    for side, items in enumerate(sides):
        for item, parts in items.items():
            if (key := _nameless(parts)) not in known:
                graph = _alone(parts)
                alike = leaders.setdefault(graph.fingerprint, [])
                known[key] = next((each for each in alike if find_mapping(graph, each, False)), graph)
                alike += [graph] * (known[key] is graph)
            members.setdefault(known[key], ([], []))[side].append(item)
    return list(members.values())


def _nameless(parts: Sequence[Part]) -> Hashable:
    place = {x: (i, x.arity) for i, x in enumerate(_scope(*parts))}.__getitem__
    return frozenset(
        (role, tuple(map(place, subjects)), meta, tuple(map(place, tested)), rows)
        for role, subjects, meta, tested, rows in map(key_of, parts)
    )


def _scope(*parts: Part) -> tuple[Variable, ...]:
    return in_order({x for part in parts for x in (*part.subjects, *part.diagram.variables)})


def classes_of(a: Graph, b: Graph) -> Classes:
    """The parts of two models by their shapes."""
    return by_shape(*({part: [part] for part in graph.parts if _scope(part)} for graph in (a, b)))


def shared_shapes(classes: Classes) -> list[Shared]:
    """Third order first, and within each order those that cover the most."""
    found = []
    for mine, theirs in filter(all, classes):
        found.append(Shared(3, (mine, theirs), shape_mapping(mine[:1], theirs[:1])))
        found += _with_the_same_names(mine, theirs)
    return sorted(found, key=lambda x: (-x.order, -len(x.variables) * min(len(x.in_a), len(x.in_b))))


def _with_the_same_names(mine: list[Part], theirs: list[Part]) -> Iterator[Shared]:
    on_names = grouped((part, frozenset(x.name for x in _scope(part))) for part in mine)
    for key, others in grouped((part, key_of(part)) for part in theirs).items():
        names = {x.name: x.name for x in _scope(others[0])}
        renamings = (
            (x, Renaming.by_name(_scope(x), _scope(others[0]))) for x in on_names.get(frozenset(names), ())
        )
        if own := [part for part, renaming in renamings if renaming and key_of(renaming.part(part)) == key]:
            yield Shared(2, (own, others), names)


def why_no_renaming(a: Graph, b: Graph, classes: Classes) -> Iterator[str]:
    """Differences that a person can check, the plainest first. There is always one."""

    def unequal(measure: Callable[[Graph], Any]) -> Iterator[tuple[Any, Any]]:
        if (mine := measure(a)) != (theirs := measure(b)):
            yield mine, theirs

    def first_gap(measure: Callable[[Graph], Counter[Any]]) -> Iterator[tuple[Any, int, int]]:
        for mine, theirs in unequal(measure):
            key = max(key for key in mine | theirs if mine[key] != theirs[key])
            yield key, mine[key], theirs[key]

    for x, y in unequal(lambda graph: len(graph.form.mdp.variables)):
        yield f"A has {counted(x, 'variable')} and B has {y:,}"
    for arity, x, y in first_gap(lambda graph: Counter(v.arity for v in graph.form.mdp.variables)):
        yield f"A has {counted(x, 'variable')} with {counted(arity, 'value')} and B has {y:,}"
    for x, y in unequal(lambda graph: len(graph.form.mdp.actions)):
        yield f"A has {counted(x, 'action')} and B has {y:,}"
    for x, _ in unequal(lambda graph: any(part.role == "goal reward" for part in graph.parts)):
        yield f"only {'A' if x else 'B'} has a goal that some state meets"
    for count, x, y in first_gap(lambda graph: Counter(map(len, _parents(graph).values()))):
        yield f"A has {counted(x, 'variable')} with {counted(count, 'other parent')} and B has {y:,}"
    for x, y in unequal(_group_sizes):
        yield f"the variables that act on each other form groups of {_sizes(x)} in A, and of {_sizes(y)} in B"
    for mine, theirs in classes:
        if not (mine and theirs):
            example, sides = (_located(a, mine[0]), "AB") if mine else (_located(b, theirs[0]), "BA")
            yield f"in {sides[0]}, {example} has a shape that is nowhere in {sides[1]}"
    for mine, theirs in classes:
        if (x := _uses(a, set(mine))) != (y := _uses(b, set(theirs))):
            yield f"the actions of A use the shape of {title(mine[0])} {counted(x, 'time')}, those of B {y:,}"
    colours = [graph.refined(graph.blank, graph.labels()) for graph in (a, b)]
    if digest(colours[0]) != digest(colours[1]):
        yield "they have the same shapes, but linked to other variables and actions"
    yield "they look alike from every variable, but a complete search found no mapping"


def _parents(graph: Graph) -> dict[str, set[str]]:
    """Those of the normal form: a test that a file spells out to no effect is no evidence."""
    parents: dict[str, set[str]] = {x: set() for x in graph.form.variables}
    for part in graph.parts:
        for x in part.subjects:
            parents[x].update(y for y in part.diagram.variables if y != x)
    return parents


def _group_sizes(graph: Graph) -> Counter[int]:
    scopes = [_scope(part) for part in graph.parts if part.subjects] + [(x,) for x in graph.form.variables]
    return Counter(len({x for own in group for x in own}) for group in components(scopes, lambda own: own))


def _sizes(sizes: Counter[int]) -> str:
    return listed(f"{size} ({n} times)" if n > 1 else size for size, n in sorted(sizes.items(), reverse=True))


def _uses(graph: Graph, chosen: set[Part]) -> int:
    return sum(part in chosen for parts in graph.form.owned for part in parts)


def _located(graph: Graph, part: Part) -> str:
    names = [action.name for action, parts in zip(graph.form.mdp.actions, graph.form.owned) if part in parts]
    return title(part) + (f" under {names[0]}" if 0 < len(names) < len(graph.form.mdp.actions) else "")
