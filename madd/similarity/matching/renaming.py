"""Mappings of variables, values and actions, and their proof by permuting diagrams."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar

from madd.base.structure import trace
from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram
from madd.meta.operators import objects
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.runtime.grouping import grouped
from madd.runtime.work import spend
from madd.similarity.matching.closeness import ranks
from madd.similarity.matching.form import Form, Part, margins
from madd.similarity.matching.graph import DOING
from madd.similarity.matching.splitting import in_order

Name = TypeVar("Name", bound=str)
Label = Mapping[str, Mapping[float, int]]  # for each role, a label for each of its numbers


@dataclass(frozen=True, eq=False)
class Renaming:
    """One-to-one maps from a model. A variable's i-th value becomes its image's `positions[x][i]`-th."""

    variables: Mapping[Variable, Variable]
    positions: Mapping[Variable, tuple[int, ...]]
    actions: Mapping[str, str] = field(default_factory=dict)
    _cpts: dict[tuple[Variable, Diagram], Diagram] = field(
        default_factory=dict, init=False
    )  # actions share them

    @classmethod
    def by_position(cls, variables: Mapping[Variable, Variable]) -> "Renaming":
        """The map under which every value keeps its position."""
        return cls(variables, {x: tuple(range(x.arity)) for x in variables})

    @classmethod
    def by_name(cls, source: Sequence[Variable], target: Sequence[Variable]) -> "Renaming | None":
        """The map that keeps the names of variables and values, if both sides have the same."""
        mine, theirs = ({x.name: sorted(map(spell, x.values)) for x in side} for side in (source, target))
        if mine != theirs:
            return None
        named = {y.name: y for y in target}
        images = {x: named[x.name] for x in source}
        return cls(images, {x: tuple(map(y.position, x.values)) for x, y in images.items()})

    @cached_property
    def inverse(self) -> "Renaming":
        return Renaming(
            {y: x for x, y in self.variables.items()},
            {y: _inverted(self.positions[x]) for x, y in self.variables.items()},
            {b: a for a, b in self.actions.items()},
        )

    @cached_property
    def swapped(self) -> set[Variable]:
        """The variables whose values change places."""
        return {x for x, positions in self.positions.items() if list(positions) != sorted(positions)}

    def diagram(self, diagram: Diagram) -> Diagram:
        """The same function, of the images of its variables. Those without an image stay."""
        if not self.swapped.isdisjoint(diagram.variables):
            sources = [_inverted(self.positions.get(x, range(x.arity))) for x in diagram.variables]
            tests = [
                (diagram.variables[level], [children[i] for i in sources[level]])
                for level, children in diagram.shape.meta.nodes()
            ]
            shape, leaves = trace(diagram.shape.meta.root, lambda node: tests[node] if node >= 0 else None)
            diagram = Diagram(shape, diagram.values[[~leaf for leaf in leaves]])
        return diagram.rename(self.variables)

    def cpt(self, subject: Variable, cpt: Diagram) -> Diagram:
        """The CPT of the subject's image."""
        if (subject, cpt) not in self._cpts:
            moved = self.diagram(cpt)
            if subject in self.swapped:
                images = self.positions[subject]
                turned = (Distribution((images[i], p) for i, p in each.items()) for each in moved.values)
                moved = Diagram(moved.shape, objects(turned))
            self._cpts[subject, cpt] = moved
        return self._cpts[subject, cpt]

    def network(self, old: DBN) -> DBN:
        """The network over the images. It loses the CPTs of state variables that have none."""
        effects = {
            self.variables[x]: self.cpt(x, own) for x, own in old.effects.items() if x in self.variables
        }
        return DBN(effects, {x: self.diagram(own) for x, own in old.draws.items()})

    def part(self, part: Part) -> Part:
        moved = self.diagram(part.diagram)
        columns = sorted(enumerate(part.subjects), key=lambda column: self.variables[column[1]].rank)
        if len(columns) > 1 or not self.swapped.isdisjoint(part.subjects):
            leaves = (
                tuple(sorted((tuple([self.positions[x][row[i]] for i, x in columns]), p) for row, p in leaf))
                for leaf in moved.values
            )
            moved = Diagram(moved.shape, objects(leaves))
        return Part(part.role, tuple(self.variables[x] for _, x in columns), moved)


def renamed(mdp: MDP, renaming: Renaming) -> MDP:
    """The model over the images of its variables, whose ranks give their order. The others must go untested."""
    diagram = cache(renaming.diagram)

    def each(diagrams: Iterable[Diagram]) -> tuple[Diagram, ...]:
        return tuple(map(diagram, diagrams))

    def action(old: Action) -> Action:
        name = renaming.actions.get(old.name, old.name)
        return Action(name, renaming.network(old.transition), each(old.precondition), each(old.reward))

    return replace(
        mdp,
        variables=in_order(renaming.variables.values()),
        actions=tuple(map(action, mdp.actions)),
        reward=each(mdp.reward),
        final_reward=each(mdp.final_reward),
        goal=mdp.goal and each(mdp.goal),
        terminal=None if mdp.terminal is None else diagram(mdp.terminal),
        initial=mdp.initial and renaming.network(mdp.initial),
    )


def _inverted(positions: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(positions)), key=positions.__getitem__))


def labelling(*forms: Form) -> Label:
    """A label for each number of the forms, the same for those within the tolerance."""
    numbers: dict[str, set[float]] = {}
    for part in (part for form in forms for part in form.parts):
        numbers.setdefault(part.role, set()).update(x for leaf in part.diagram.values for _, x in leaf)
    return {role: ranks(own, *margins(role, *forms)) for role, own in numbers.items()}


def key_of(part: Part, label: Label | None = None) -> tuple[Any, ...]:
    """Equal just for parts of one model that have the same shape and, given labels, the same numbers."""
    leaves, own = part.diagram.values.tolist(), label and label[part.role]
    rows = tuple([tuple([(row, own and own[number]) for row, number in leaf]) for leaf in leaves])
    return part.role, part.subjects, part.diagram.shape.meta.digest, part.diagram.variables, rows


class Prover:
    """Checks maps of variables onto one target, on shapes alone or on labelled numbers too.

    Equal parts get one number. `bags` has the numbers of each action's parts, and last those of the whole model.
    """

    def __init__(self, target: Form, label: Label | None) -> None:
        self._target, self._label = target, label
        self._numbers: dict[Hashable, int] = {}
        self._own = {
            part: self._numbers.setdefault(key_of(part, label), len(self._numbers)) for part in target.parts
        }
        self.bags = _bags(target, self._own)

    def __call__(self, source: Form, renaming: Renaming) -> Renaming | None:
        """The renaming with a map of actions under which every part becomes the target's, if there is one."""
        fixed = set()
        if source is self._target:  # a symmetry often moves few variables
            fixed = {x for x, y in renaming.variables.items() if x == y} - renaming.swapped
        numbers = {}
        for part in source.parts:
            spend(10 + part.diagram.size, DOING)
            if fixed and fixed.issuperset(part.subjects + part.diagram.variables):
                numbers[part] = self._own[part]
            elif (number := self._numbers.get(key_of(renaming.part(part), self._label))) is None:
                return None
            else:
                numbers[part] = number
        bags, names = _bags(source, numbers), source.mdp.action_names
        pairs = matched(zip(names, bags), zip(self._target.mdp.action_names, self.bags))
        return None if pairs is None or bags[-1] != self.bags[-1] else replace(renaming, actions=pairs)


def _bags(form: Form, numbers: Mapping[Part, int]) -> list[tuple[int, ...]]:
    return [tuple(sorted(map(numbers.__getitem__, parts))) for parts in form.owned]


def matched(
    sources: Iterable[tuple[Name, Hashable]], targets: Iterable[tuple[Name, Hashable]]
) -> dict[Name, Name] | None:
    """A one-to-one map between names that keeps the class given with each, if there is one."""
    mine, theirs = grouped(sources := list(sources)), grouped(targets)
    if mine.keys() != theirs.keys() or any(len(names) != len(theirs[key]) for key, names in mine.items()):
        return None
    pairs = dict(pair for key, names in mine.items() for pair in _paired(names, theirs[key]))
    return {x: pairs[x] for x, _ in sources}


def _paired(sources: Sequence[Any], targets: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Pairs of interchangeable names: alike ones together, and the rest in order."""
    if len(sources) == 1:
        return [(sources[0], targets[0])]
    pairs = []
    for key in (str, plain):
        free = {key(y): y for y in reversed(targets)}
        pairs += [(x, free.pop(key(x))) for x in sources if key(x) in free]
        done, taken = {x for x, _ in pairs}, {y for _, y in pairs}
        sources, targets = [x for x in sources if x not in done], [y for y in targets if y not in taken]
    return pairs + list(zip(sources, targets))


def plain(name: str) -> str:
    """A name without the punctuation in which formats differ."""
    return "".join(filter(str.isalnum, name)).lower()
