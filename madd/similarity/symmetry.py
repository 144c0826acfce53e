"""A model's own symmetries."""

from dataclasses import dataclass
from typing import Any

from madd.runtime.grouping import components
from madd.runtime.results import Result, plain
from madd.runtime.text import amount, counted
from madd.similarity.matching.graph import Graph
from madd.similarity.matching.renaming import Renaming
from madd.similarity.matching.search import find_symmetries
from madd.similarity.wording import value_maps


@dataclass(frozen=True)
class Symmetry:
    """A renaming that gives the same model again. What it leaves in place is not listed."""

    variables: dict[str, str]
    values: dict[str, dict[Any, Any]]
    actions: dict[str, str]

    @classmethod
    def of(cls, renaming: Renaming) -> "Symmetry":
        values = value_maps(renaming)
        return cls(
            {x.name: y.name for x, y in renaming.variables.items() if x != y and x in values},
            {x: own for x, own in values.items() if any(a != b for a, b in own.items())},
            {a: b for a, b in renaming.actions.items() if a != b},
        )

    def to_json(self) -> dict[str, Any]:
        return plain(vars(self) | {"values": {x: list(own.items()) for x, own in self.values.items()}})

    def __str__(self) -> str:
        """The variables' cycles, then the variables whose values change."""
        cycles = components(list(self.variables), lambda x: (x, self.variables[x]))
        texts = []
        for x, *others in cycles:
            names = [x]
            for _ in others:
                names.append(self.variables[names[-1]])
            texts.append(f"({' '.join(names)})")
        if self.values:
            texts.append(f"with other values for {', '.join(self.values)}")
        return " ".join(texts)


@dataclass(frozen=True)
class Symmetries(Result):
    """The renamings of variables and values that give a model again. There are `order` of them, the identity included.

    Each is a product of the `generators`. `orbits` are the sets of variables that can stand in for each other.
    """

    generators: tuple[Symmetry, ...]
    order: int
    orbits: tuple[tuple[str, ...], ...]

    _keys = "order generators orbits"

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.generators), 'generator')}, {counted(len(self.orbits), 'orbit')}"
        return f"Symmetries(order {amount(self.order)}, {sizes})"


def symmetries(graph: Graph) -> Symmetries:
    """The proved renamings that keep transitions, preconditions, rewards and goals. The start may move."""
    mdp = graph.form.mdp
    renamings, order = find_symmetries(graph)
    if len(graph.form.variables) > len(mdp.variables):  # to rename only draws is to leave the model as it is
        order //= find_symmetries(graph, sum(x.arity for x in mdp.variables))[1]
    generators = [Symmetry.of(each) for each in renamings]
    names = [x.name for x in mdp.variables]
    orbits = components(names, lambda x: (x, *(each.variables.get(x, x) for each in generators)))
    moving = tuple(each for each in generators if each.variables or each.values)
    return Symmetries(moving, order, tuple(tuple(orbit) for orbit in orbits if len(orbit) > 1))
