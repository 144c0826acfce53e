"""The search's form of a belief: known bits beside independent factors, each a short list of states.

The checker's form, in `cpp.semantics.belief`, holds factors as diagrams. Those can have any number of states, but a
step on them is far slower. The two share no arithmetic, so the checker's confirmation of a plan is an
independent one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from gmpy2 import mpq

from cpp.planning.task import Task
from cpp.semantics.belief import Belief, Part
from cpp.semantics.factor import Factor
from madd.base.variables import Variable
from madd.meta.numbers import Number
from madd.statespace.packed.effort import count, require_room
from madd.statespace.packed.trees import Tree

_CHECKING = 300  # what the checker takes for a small belief, in items

Weights = dict[int, int]  # states, in proportion to their probabilities


class PackedFactor:
    """A distribution over the variables in `mask`, none of which is certain. Equal ones are one object."""

    def __init__(self, mask: int, states: tuple[int, ...], weights: tuple[int, ...]) -> None:
        self.mask, self.states, self.weights, self.total = mask, states, weights, sum(weights)
        self.notes: dict[Any, Any] = {}  # what others have worked out about this factor

    def items(self) -> Iterable[tuple[int, int]]:
        count(len(self.states))
        return zip(self.states, self.weights)

    @cached_property
    def support(self) -> frozenset[int]:
        return frozenset((*self.states, ~self.mask))

    @cached_property
    def entropy(self) -> float:
        return math.log(self.total) - sum(w / self.total * math.log(w) for w in self.weights)


class PackedBelief(NamedTuple):
    """`mass` times a distribution, in which all variables outside the mask `uncertain` are as in `known`."""

    mass: Number
    known: int
    uncertain: int
    factors: tuple[PackedFactor, ...]

    @property
    def entropy(self) -> float:
        return round(sum(map(attrgetter("entropy"), self.factors)), 9)

    def touched_by(self, scope: int) -> tuple[PackedFactor, ...]:
        """The factors with a variable in the mask."""
        count(len(self.factors))
        if not self.uncertain & ~scope:
            return self.factors
        return tuple([factor for factor in self.factors if factor.mask & scope])


def weights_of(task: Task, factor: Factor, thinned: Callable[[Weights], Weights]) -> Weights:
    """The packed states of a factor, extended by one variable at a time and `thinned` after each."""
    forest = task.forest
    root = forest.tree(factor.diagram)
    layers = [{root}]
    for x in factor.variables:
        layers.append(
            {child for tree in layers[-1] for child in _branches(tree, forest.fields[x].shift, x.arity)}
        )
    scale = math.lcm(*(int(leaf.value.denominator) for leaf in layers[-1]))
    totals = [{leaf: int(leaf.value * scale) for leaf in layers.pop()}]
    for x in reversed(factor.variables):
        below, shift = totals[-1], forest.fields[x].shift
        totals.append({tree: sum(below[c] for c in _branches(tree, shift, x.arity)) for tree in layers.pop()})
    above = totals.pop()
    weights, trees = {0: above[root]}, {0: root}
    for x in factor.variables:
        below, shift = totals.pop(), forest.fields[x].shift
        steps = [
            (state | i << shift, child, weight * below[child] // above[trees[state]])
            for state, weight in weights.items()
            for i, child in enumerate(_branches(trees[state], shift, x.arity))
            if below[child]
        ]
        require_room(len(steps))
        weights = thinned({state: max(weight, 1) for state, _, weight in steps})
        trees, above = {state: child for state, child, _ in steps}, below
    return weights


def unpacked(task: Task, belief: PackedBelief) -> Belief:
    """The checker's form of a belief. Variables that the task leaves out take their first value."""
    fields = task.forest.fields
    parts: list[Part] = [belief.known >> fields[x].shift & fields[x].ones for x in task.variables]
    count(len(parts) + _CHECKING)
    for packed in belief.factors:
        if Factor not in packed.notes:
            packed.notes[Factor] = _unpacked_factor(task, packed)
        for x in packed.notes[Factor].variables:
            parts[x.number] = packed.notes[Factor]
    return Belief(belief.mass, tuple(parts))


def _unpacked_factor(task: Task, factor: PackedFactor) -> Factor:
    fields = {x: field for x in task.variables if (field := task.forest.fields[x]).mask & factor.mask}

    def column(variable: Variable) -> list[int]:
        shift, ones = fields[variable]
        return [state >> shift & ones for state in factor.states]

    return Factor.listed(tuple(fields), column, (mpq(weight, factor.total) for weight in factor.weights))


def _branches(tree: Tree, shift: int, arity: int) -> Sequence[Tree]:
    return tree.children if tree.reads and tree.shift == shift else (tree,) * arity
