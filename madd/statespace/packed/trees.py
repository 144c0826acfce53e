"""The model's diagrams, as tests on states that are packed into the bits of one integer."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.distribution import Distribution
from madd.runtime import limits
from madd.statespace.packed.effort import count


class Field(NamedTuple):
    """Where a state keeps the position of one variable's value: in `state >> shift & ones`."""

    shift: int
    ones: int

    @property
    def mask(self) -> int:
        return self.ones << self.shift


class Tree:
    """A node of a diagram. Equal ones are one object. A leaf reads no bits, and has a `value`."""

    __slots__ = ("children", "ones", "parents", "reads", "scale", "shift", "value")

    def __init__(self, field: Field, children: tuple["Tree", ...], value: Any = None) -> None:
        self.shift, self.ones = field
        self.children, self.value, self.parents = children, value, 0
        self.reads: int = field.mask
        self.scale = 1  # a common denominator of the probabilities in the leaves
        if isinstance(value, Distribution):
            self.scale = math.lcm(*(int(p.denominator) for p in value.probabilities))
        for child in children:
            self.reads |= child.reads
            self.scale = math.lcm(self.scale, child.scale)
            child.parents += 1

    def at(self, state: int) -> Any:
        tree = self
        while tree.reads:
            tree = tree.children[state >> tree.shift & tree.ones]
        return tree.value


class Condition(NamedTuple):
    """The states with `state & mask == value` at which all `trees` are true."""

    mask: int
    value: int
    trees: tuple[Tree, ...]
    reads: int

    def holds(self, state: int) -> bool:
        return state & self.mask == self.value and all(tree.at(state) for tree in self.trees)

    def within(self, scope: int) -> "Condition":
        """The conjuncts that read these bits."""
        trees = tuple(tree for tree in self.trees if tree.reads & scope)
        return Condition(self.mask & scope, self.value & scope, trees, self.reads & scope)


class Forest:
    """Lays out the variables, and keeps all trees over them."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.fields: dict[Variable, Field] = {}
        self._end = 0
        self._nodes: dict[Any, Tree] = {}
        self._converted: dict[int, tuple[Diagram, Tree]] = {}
        self._restricted: dict[tuple[Tree, int, int], Tree] = {}
        self._conditions: dict[tuple[Tree, ...], Condition] = {}
        for variable in variables:
            self.field(variable)
        self.width = self._end  # the bits of a state; those of draws come after them
        self.false, self.true = self.leaf(0), self.leaf(1)

    def field(self, variable: Variable) -> Field:
        if variable not in self.fields:
            width = max(1, (variable.arity - 1).bit_length())
            self.fields[variable] = Field(self._end, (1 << width) - 1)
            self._end += width
        return self.fields[variable]

    def leaf(self, value: Any) -> Tree:
        return self._nodes.get(value) or self._nodes.setdefault(value, Tree(Field(0, 0), (), value))

    def node(self, field: Field, children: tuple[Tree, ...]) -> Tree:
        if children.count(children[0]) == len(children):
            return children[0]
        key = field, children
        return self._nodes.get(key) or self._nodes.setdefault(key, Tree(field, children))

    def tree(self, diagram: Diagram) -> Tree:
        if id(diagram) not in self._converted:
            fields, inner = [self.field(x) for x in diagram.variables], list[Tree]()
            leaves = list(map(self.leaf, diagram.values.tolist()))
            for level, children in diagram.shape.meta.nodes():
                limits.check()
                below = tuple(inner[child] if child >= 0 else leaves[~child] for child in children)
                inner.append(self.node(fields[level], below))
            self._converted[id(diagram)] = diagram, (inner or leaves)[-1]
        return self._converted[id(diagram)][1]

    def restrict(self, root: Tree, fixed: int, state: int) -> Tree:
        """The tree with the variables in the mask `fixed` set as in the state."""
        fixed &= root.reads
        if fixed == root.reads:
            while root.reads:
                root = root.children[state >> root.shift & root.ones]
            return root
        key = root, fixed, state & fixed
        if key not in self._restricted:
            done: dict[Tree, Tree] = {}
            stack = [root]
            while stack:
                tree = stack[-1]
                if not tree.reads & fixed:
                    done[stack.pop()] = tree
                    continue
                settled = fixed >> tree.shift & 1
                branches = (tree.children[state >> tree.shift & tree.ones],) if settled else tree.children
                if waiting := [child for child in branches if child not in done]:
                    stack += waiting
                else:
                    done[stack.pop()] = self.node(
                        Field(tree.shift, tree.ones), tuple(map(done.__getitem__, branches))
                    )
            self._restricted[key] = done[root]
            count(len(done))
        return self._restricted[key]

    def condition(self, conjuncts: Iterable[Tree]) -> Condition:
        """A conjunction, with the literals at the top of each conjunct gathered into one comparison."""
        key = tuple(conjuncts)
        if key not in self._conditions:
            mask = value = reads = 0
            rest = []
            for tree in key:
                reads |= tree.reads
                while tree.reads and tree.children.count(self.false) == len(tree.children) - 1:
                    position = next(i for i, child in enumerate(tree.children) if child is not self.false)
                    if mask >> tree.shift & 1 and value >> tree.shift & tree.ones != position:
                        tree = self.false
                    else:
                        mask, value = mask | tree.ones << tree.shift, value | position << tree.shift
                        tree = tree.children[position]
                if tree is not self.true:
                    rest.append(tree)
            never = Condition(0, 0, (self.false,), 0)
            self._conditions[key] = (
                never if self.false in rest else Condition(mask, value, tuple(rest), reads)
            )
        return self._conditions[key]

    def settle(self, condition: Condition, fixed: int, state: int) -> Condition | None:
        """What is left of a condition once some variables are fixed; None if it has become false."""
        if (state ^ condition.value) & condition.mask & fixed:
            return None
        mask = reads = condition.mask & ~fixed
        trees = []
        for tree in condition.trees:
            tree = self.restrict(tree, fixed, state)
            if tree is self.false:
                return None
            if tree.reads:
                trees.append(tree)
                reads |= tree.reads
        return Condition(mask, condition.value & mask, tuple(trees), reads)


def bits(mask: int) -> Iterator[int]:
    """The places of the ones, from the lowest."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def linked(masks: Iterable[int]) -> list[int]:
    """The unions of the masks that overlap, directly or through others."""
    groups: list[int] = []
    covered = 0
    for mask in masks:
        if mask & covered:
            mask |= union(group for group in groups if group & mask)
            groups = [group for group in groups if not group & mask]
        if mask:
            groups.append(mask)
            covered |= mask
    return groups
