"""A form's graph of values and actions, and colours for those that depend on neither names nor order.

A diagram's nodes depend on the variable order, so they get no colours. Instead, a value's colour gives it a
probability modulo a prime, and each part tells its values how likely its leaves then are, and how each value
shifts the expected leaf colour. These are properties of the function. As colours split they say ever more, so
that even one wide function, such as a reward around a ring, tells which variables are neighbours.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import LEAF, MMADD, Indices
from madd.meta.circuit import offsets, spans
from madd.model.dbn import along, is_auxiliary
from madd.runtime import limits
from madd.runtime.work import spend
from madd.similarity.matching.form import ROLES, Form

Colours = NDArray[np.uint64]  # of every value, then of every action, then of the model as a whole

DOING = "matching the models"
_PRIME = np.uint64(2**31 - 1)
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_ROUNDS_PER_LEAP = 8
_BYTES_PER_USE = 48  # of a part by an action, with the temporaries of a round
_BYTES_PER_LEAF = 400  # with two outcomes, while they are listed


def mix(first: Colours, *more: Colours) -> Colours:
    """A hash of each row of these columns."""
    mixed = first * _ODD[0] + _ODD[1]
    for column in (*more, None):
        mixed ^= mixed >> _HALF
        mixed *= _ODD[1]
        if column is not None:
            mixed += column
    return mixed ^ (mixed >> _HALF)


def digest(colours: Colours) -> bytes:
    return blake2b(np.sort(colours).astype("<u8").tobytes(), digest_size=24).digest()


def sums(size: int, bins: Indices, terms: Colours) -> Colours:
    """The total of the terms in each of so many bins."""
    total = np.zeros(size, np.uint64)
    np.add.at(total, bins, terms)
    return total


def _ints(items: Any) -> Indices:
    return np.array(items, np.intp)


def _owners(sizes: Any) -> Indices:
    return np.repeat(np.arange(len(sizes)), _ints(sizes))


class Graph:
    """Values are numbered variable by variable. A test is a value of a variable that a part depends on."""

    def __init__(self, form: Form) -> None:
        self.form, self.parts = form, form.parts
        arities = _ints([x.arity for x in form.variables])
        self.starts, self.variable_of = offsets(arities), _owners(arities)
        self.values = len(self.variable_of)
        self.first = dict(zip(form.variables, self.starts.tolist()))
        self._shares = np.array([pow(n, -1, int(_PRIME)) for n in arities.tolist()], np.uint64)
        self._roles = np.array([ROLES.index(part.role) for part in self.parts], np.uint64)
        number = {part: i for i, part in enumerate(self.parts)}
        leaves = sum(len(part.diagram.values) for part in self.parts)
        limits.reserve(_BYTES_PER_LEAF * leaves + _BYTES_PER_USE * sum(map(len, form.owned)), DOING)
        self.uses = _ints([number[part] for parts in form.owned for part in parts])
        self.users = _owners([len(parts) for parts in form.owned])
        self._list_leaves()
        spend(100 + 10 * len(self.parts), DOING)
        self._list_edges()

    def _list_leaves(self) -> None:
        leaves = [(part, leaf) for part in self.parts for leaf in part.diagram.values.tolist()]
        outcomes = [(part.subjects, outcome) for part, leaf in leaves for outcome, _ in leaf]
        self._numbers = [(part.role, number) for part, leaf in leaves for _, number in leaf]
        spend(2 * len(outcomes), DOING)
        self._leaf_part = _owners([len(part.diagram.values) for part in self.parts])
        self._outcome_leaf = _owners([len(leaf) for _, leaf in leaves])
        self._setting_outcome = _owners([len(subjects) for subjects, _ in outcomes])
        self._setting_value = _ints([self.first[x] + i for each in outcomes for x, i in zip(*each)])
        self._setting_part = self._leaf_part[self._outcome_leaf[self._setting_outcome]]

    def _list_edges(self) -> None:
        """The edges of all diagrams, by height. Vertices are the leaves, and then the inner nodes."""
        shapes = [part.diagram.shape for part in self.parts]
        tested = [x for shape in shapes for x in shape.variables]
        widths = [sum(shape.meta.arities) for shape in shapes]
        self._test_part = _owners(widths)
        self._test_value = spans(_ints([self.first[x] for x in tested]), _ints([x.arity for x in tested]))
        first_leaf = offsets([shape.slots for shape in shapes])
        first_node = first_leaf[-1] + offsets([len(shape.meta.levels) for shape in shapes])
        self._vertices = int(first_node[-1])
        self._roots = np.where(np.diff(first_node), first_node[1:] - 1, first_leaf[:-1])
        edges = [_edges(shape.meta) for shape in shapes]
        part = _owners([each.shape[1] for each in edges])
        heights, tails, heads, tests = np.concatenate([_edges(LEAF), *edges], axis=1)
        order = np.argsort(heights, kind="stable")
        self._tails = (first_node[part] + tails)[order]
        self._heads = np.where(heads >= 0, first_node[part] + heads, first_leaf[part] + ~heads)[order]
        self._tests = (offsets(widths)[part] + tests)[order]
        self._layers = [slice(*ends) for ends in pairwise(offsets(np.bincount(heights)).tolist())]

    @cached_property
    def blank(self) -> Colours:
        """Colours that tell only values, draws' outcomes, actions and the model apart."""
        kinds = _ints([is_auxiliary(x) for x in self.form.variables])[self.variable_of]
        return mix(np.concatenate((kinds, np.full(len(self.form.owned) - 1, 2), [3])).astype(np.uint64))

    def labels(self, label: Mapping[str, Mapping[float, int]] | None = None) -> Colours:
        """What colouring sees of each number: its label, or nothing."""
        if label is None:
            return np.zeros(len(self._numbers), np.uint64)
        return np.array([label[role][number] for role, number in self._numbers], np.uint64)

    def of_variables(self, colours: Colours) -> Colours:
        return sums(len(self._shares), self.variable_of, mix(colours[: self.values]))

    def step(self, colours: Colours, labels: Colours) -> Colours:
        """The colours after one round of refinement."""
        spend(200 + (len(self._tests) + len(self._setting_value) + len(self.uses)) / 64, DOING)
        count = len(self.parts)
        values = mix(colours[: self.values], self.of_variables(colours)[self.variable_of])
        chances = self._chances(values)[self._test_value[self._tests]]
        masses = self._masses(chances)
        outcomes = mix(sums(len(labels), self._setting_outcome, values[self._setting_value]), labels)
        leaves = mix(sums(len(self._leaf_part), self._outcome_leaf, outcomes), masses[: len(self._leaf_part)])
        tests = mix(values[self._test_value], self._shifts(chances, masses, leaves))
        parts = mix(self._roles, sums(count, self._leaf_part, leaves), sums(count, self._test_part, tests))

        # Linear in the actions, so that it makes no difference whether they share a part or have equal ones.
        weights = sums(count, self.uses, (colours[self.values :] | np.uint64(1))[self.users])
        settings = mix(leaves[self._outcome_leaf], outcomes)[self._setting_outcome]
        heard = sums(len(colours), self.values + self.users, parts[self.uses])
        for part, value, news in (
            (self._test_part, self._test_value, tests),
            (self._setting_part, self._setting_value, settings),
        ):
            np.add.at(heard, value, weights[part] * mix(parts[part], news))
        heard[: self.values] += values
        return mix(colours, heard)

    def _chances(self, values: Colours) -> Colours:
        """A residue for each value, such that a variable's add up to 1."""
        raw = values % _PRIME
        lack = _PRIME + np.uint64(1) - sums(len(self._shares), self.variable_of, raw) % _PRIME
        return (raw + (lack * self._shares)[self.variable_of]) % _PRIME

    def _masses(self, chances: Colours) -> Colours:
        """The probability of passing each vertex."""
        masses = np.zeros(self._vertices, np.uint64)
        masses[self._roots] = 1
        for layer in reversed(self._layers):
            flows = masses[self._tails[layer]] % _PRIME * chances[layer] % _PRIME
            np.add.at(masses, self._heads[layer], flows)
        return masses % _PRIME

    def _shifts(self, chances: Colours, masses: Colours, leaves: Colours) -> Colours:
        """For each test, the expected leaf colour given that value, less the plain expectation."""
        means = np.zeros(self._vertices, np.uint64)
        means[: len(leaves)] = leaves
        for layer in self._layers:
            np.add.at(means, self._tails[layer], means[self._heads[layer]] % _PRIME * chances[layer] % _PRIME)
        means %= _PRIME
        gains = masses[self._tails] * (means[self._heads] + _PRIME - means[self._tails]) % _PRIME
        return sums(len(self._test_value), self._tests, gains) % _PRIME

    def refined(self, colours: Colours, labels: Colours) -> Colours:
        """The colours after as many rounds as split any class."""
        classes, rounds = len(set(colours.tolist())), 0
        while True:
            colours, before, rounds = self.step(colours, labels), classes, rounds + 1
            if rounds % _ROUNDS_PER_LEAP == 0:
                colours = self._leap(colours)
            if (classes := len(set(colours.tolist()))) <= before:
                return colours

    def _leap(self, colours: Colours) -> Colours:
        """Tell each variable and each value how far it is from those with rare colours, and the least colour there.

        A round carries news one link further, so a long chain would otherwise take a round for each link.
        """
        heard = np.zeros(len(colours), np.uint64)
        variables = _distances(self.of_variables(colours), self._links)[self.variable_of]
        heard[: self.values] = mix(variables, _distances(colours[: self.values], self._moves))
        return mix(colours, heard)

    @cached_property
    def _moves(self) -> list[list[int]]:
        """For each value, those that its variable can take one step before or after it."""
        links: list[list[int]] = [[] for _ in range(self.values)]
        for part in self.parts:
            for column, x in enumerate(part.subjects):
                is_counter = x.arity > _ROUNDS_PER_LEAP and x in part.diagram.variables
                for leaves in along(x, part.diagram, tuple).values if is_counter else ():
                    spend(len(leaves), DOING)
                    for v, leaf in enumerate(leaves, self.first[x]):
                        for w in (self.first[x] + row[column] for row, _ in leaf):
                            links[v].append(w)
                            links[w].append(v)
        return links

    @cached_property
    def _links(self) -> list[list[int]]:
        """For each variable the transitions that mention it, and then for each transition its variables."""
        number = {x: i for i, x in enumerate(self.form.variables)}
        links: list[list[int]] = [[] for _ in number]
        for part in self.parts:
            if part.subjects:
                links.append([number[x] for x in (*part.subjects, *part.diagram.variables)])
                for x in links[-1]:
                    links[x].append(len(links) - 1)
        return links

    @cached_property
    def by_shapes(self) -> Colours:
        """The colours after three rounds that see no numbers."""
        labels = self.labels()
        return self.step(self.step(self.step(self.blank, labels), labels), labels)

    @property
    def fingerprint(self) -> bytes:
        return digest(self.by_shapes)


def _distances(colours: Colours, links: list[list[int]]) -> Colours:
    """For each coloured vertex, a hash of its distance from those whose colours are rare, and of the least of these."""
    spend(len(links), DOING)
    _, classes, counts = np.unique(colours, return_inverse=True, return_counts=True)
    rare = np.flatnonzero(counts[classes] ** 2 <= len(colours))
    queue = rare[np.argsort(colours[rare])].tolist()  # in rising order of colour, so the least arrives first
    news = {x: (0, colour) for x, colour in zip(queue, colours[queue].tolist())}
    for vertex in queue:
        for other in links[vertex]:
            if other not in news:
                news[other] = news[vertex][0] + 1, news[vertex][1]
                queue.append(other)
    return mix(*np.array([news.get(x, (0, 0)) for x in range(len(colours))], np.uint64).reshape(-1, 2).T)


@lru_cache(maxsize=4096)
def _edges(meta: MMADD) -> Indices:
    """Rows that give each edge's height, its node, its child and its test."""
    first, heights, edges = offsets(meta.arities).tolist(), list[int](), []
    for node, (level, children) in enumerate(meta.nodes()):
        heights.append(max(heights[child] + 1 if child >= 0 else 0 for child in children))
        edges += [(heights[-1], node, child, first[level] + i) for i, child in enumerate(children)]
    return _ints(edges).reshape(-1, 4).T
