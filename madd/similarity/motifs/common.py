"""The motifs that two models share, and the largest connected part that they have in common."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from madd.base.variables import Variable
from madd.runtime.clock import setting_up
from madd.runtime.grouping import grouped
from madd.runtime.results import Result
from madd.runtime.work import SECOND, attempt, spend
from madd.similarity.matching.form import Form, Part
from madd.similarity.matching.renaming import key_of
from madd.similarity.motifs.influence import DOING
from madd.similarity.motifs.neighbourhoods import Census, Neighbourhood
from madd.similarity.motifs.overlap import nearest_rule
from madd.similarity.motifs.rules import MECHANISMS, Rule, telling
from madd.similarity.shapes import by_shape, shape_mapping

Pairs = dict[Neighbourhood, Neighbourhood]

_PROOF = 0.5 * SECOND  # for the shapes of one motif
_COMMON_PART, _ONE_SEARCH = 1 * SECOND, 0.05 * SECOND
_EXAMPLES = 50  # variables of each side among which one shape is looked for
_SEEDS = 12
_DEEPEST = 200  # variables in a part that networkx, which recurses, may search for anew


@dataclass(frozen=True, eq=False)
class Motif(Result):
    """Variables `a` and `b` of the two models that follow one rule, or rules with these `mechanisms` in common.

    `example` has a neighbourhood from each model. If their CPTs are proved to have one shape too, `variables`
    maps the one to the other.
    """

    match: Literal["rule", "mechanism"]
    mechanisms: tuple[str, ...]
    sides: tuple[list[Neighbourhood], list[Neighbourhood]] = field(repr=False)
    example: tuple[Neighbourhood, Neighbourhood] = field(repr=False)
    variables: dict[str, str] = field(default_factory=dict)

    _keys = "name match mechanisms description a b variables"

    @property
    def name(self) -> str:
        """Its mechanisms in a few words, such as "contagion, decay, repair"."""
        return ", ".join(telling(self.mechanisms))

    @property
    def description(self) -> str:
        """A sentence that says what a variable of this motif does."""
        *others, last = map(MECHANISMS.__getitem__, telling(self.mechanisms))
        return f"A variable that {'; '.join(others)}{'; and ' * bool(others)}{last}."

    @property
    def a(self) -> list[str]:
        """The names of its variables in A."""
        return [x.name for each in self.sides[0] for x in each.variables]

    @property
    def b(self) -> list[str]:
        """The names of its variables in B."""
        return [x.name for each in self.sides[1] for x in each.variables]


def shared_motifs(a: Census, b: Census, forms: Sequence[Form]) -> list[Motif]:
    """Common rules first, and then what each other rule has in common with its nearest. The weightier come first."""
    links = [(x, y) for x in a.weights if x not in b.weights and (y := nearest_rule(x, b.weights))]
    links += [(x, y) for y in b.weights if y not in a.weights and (x := nearest_rule(y, a.weights))]
    near = grouped(((x, y), x.mechanisms & y.mechanisms) for x, y in links)
    cpts = [grouped((part, x) for part in form.parts for x in part.subjects) for form in forms]

    def motif(match: Any, mechanisms: frozenset[str], pairs: list[tuple[Rule, Rule]]) -> Motif:
        mine, theirs = (
            [each for each in census.neighbourhoods if each.rule in rules]
            for census, rules in zip((a, b), zip(*pairs))
        )
        names = tuple(name for name in MECHANISMS if name in mechanisms)
        if match == "rule" and (proved := attempt(_PROOF, lambda: _of_one_shape(cpts, mine, theirs))):
            return Motif(match, names, (mine, theirs), *proved)
        return Motif(match, names, (mine, theirs), (_typical(mine), _typical(theirs)))

    def weight(each: Motif) -> float:
        return len(each.mechanisms) * sum(x.bits for side in each.sides for x in side)

    found = [motif("rule", rule.mechanisms, [(rule, rule)]) for rule in a.weights if rule in b.weights]
    found += [motif("mechanism", *item) for item in near.items()]
    return sorted(found, key=lambda each: (each.match != "rule", -weight(each)))


def _typical(members: list[Neighbourhood]) -> Neighbourhood:
    return sorted(members, key=lambda each: len(each.parents))[len(members) // 2]


def _of_one_shape(
    cpts: Sequence[dict[Variable, list[Part]]], *sides: list[Neighbourhood]
) -> tuple[tuple[Neighbourhood, Neighbourhood], dict[str, str]] | None:
    """A variable of each side with the commonest shape of CPTs that both have, and the map between the two."""
    mine, theirs = (
        {
            each: list({key_of(part): part for part in own.get(each.variables[0], ())}.values())
            for each in members[:_EXAMPLES]
            if len(each.variables) == 1
        }
        for own, members in zip(cpts, sides)
    )
    if not (classes := list(filter(all, by_shape(mine, theirs)))):
        return None
    (x, *_), (y, *_) = max(classes, key=lambda each: min(map(len, each)))
    return (x, y), shape_mapping(mine[x], theirs[y])


def common_part(a: Census, b: Census) -> Pairs:
    """Connected variables of A, with variables of B that follow the same rules and depend on each other alike.

    It grows from a few seeds, a variable at a time, and is the largest that the budget let it find. If no image
    of a new variable fits those of the others, all are searched for anew.
    """
    mine, theirs = (_dependencies(census, other) for census, other in ((a, b), (b, a)))
    parts: list[Pairs] = [{}]

    def grow() -> None:
        for seed in sorted(mine, key=mine.degree, reverse=True)[:_SEEDS]:
            parts.append(pairs := Pairs())
            seen, taken = {seed}, set[Neighbourhood]()
            for x in (queue := [seed]):
                if image := _image(mine, theirs, pairs, taken, x):
                    pairs[x] = image
                    taken.add(image)
                elif len(pairs) < _DEEPEST and (found := _embedded(mine, theirs, [*pairs, x])):
                    pairs.update(found)
                    taken = set(found.values())
                if x in pairs:
                    queue += (new := [y for y in dict(mine.pred[x]) | dict(mine.succ[x]) if y not in seen])
                    seen.update(new)
            if len(pairs) == min(len(mine), len(theirs)):
                return

    attempt(_COMMON_PART, grow)
    return max(parts, key=len)


def common_actions(pairs: Pairs) -> dict[str, str]:
    """The actions that are alone in acting on just some variables of a common part, and on just their images."""

    def by_targets(side: Iterable[Neighbourhood]) -> dict[tuple[int, ...], list[str]]:
        targets = grouped((i, name) for i, each in enumerate(side) for name in each.actions)
        return grouped((name, tuple(own)) for name, own in targets.items())

    mine, theirs = by_targets(pairs), by_targets(pairs.values())
    return {x[0]: theirs[own][0] for own, x in mine.items() if len(x) == len(theirs.get(own, ())) == 1}


def _dependencies(census: Census, other: Census) -> Any:
    with setting_up():
        import networkx as nx
    graph = nx.DiGraph()
    graph.add_nodes_from(x for x in census.neighbourhoods if x.rule in other.weights)
    graph.add_edges_from([(parent, x) for x in graph for parent in x.parents if parent in graph])
    return graph


def _image(
    mine: Any, theirs: Any, pairs: Pairs, taken: set[Neighbourhood], x: Neighbourhood
) -> Neighbourhood | None:
    """A variable that is not taken, and that depends on the images as x does on their originals."""
    spend(40, DOING)
    parents, children = ([pairs[y] for y in own[x] if y in pairs] for own in (mine.pred, mine.succ))
    near = [theirs.succ[y] for y in parents] + [theirs.pred[y] for y in children]
    for y in sorted(near[0] if near else theirs, key=lambda y: abs(theirs.degree(y) - mine.degree(x))):
        linked = (taken.intersection(own[y]) for own in (theirs.pred, theirs.succ))
        if y.rule == x.rule and y not in taken and [set(parents), set(children)] == list(linked):
            return y
    return None


def _embedded(mine: Any, theirs: Any, members: list[Neighbourhood]) -> Pairs | None:
    """Images for all the members, by networkx's VF2, which is made to count its work."""
    from networkx.algorithms.isomorphism import DiGraphMatcher

    pattern = type(mine)()
    pattern.add_nodes_from(members)  # in the order of growth, which keeps the search connected
    pattern.add_edges_from([(y, z) for y in members for z in mine.succ[y] if z in pattern])
    matcher = DiGraphMatcher(theirs, pattern)
    candidates, fits = matcher.candidate_pairs_iter, matcher.syntactic_feasibility

    def alike() -> Iterator[tuple[Neighbourhood, Neighbourhood]]:
        spend(10 + len(theirs), DOING)
        return ((image, y) for image, y in candidates() if image.rule == y.rule)

    def counted(*pair: Neighbourhood) -> bool:
        spend(30, DOING)
        return bool(fits(*pair))

    matcher.candidate_pairs_iter, matcher.syntactic_feasibility = alike, counted
    found = attempt(_ONE_SEARCH, partial(next, matcher.subgraph_isomorphisms_iter(), None))
    return found and {y: image for image, y in found.items()}
