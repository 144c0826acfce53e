"""Diagrams under construction.

An expression has many small parts that no model keeps. As linked nodes they share their subgraphs and stop
at operands that settle a result, and need no canonical form: only a finished draft becomes a Diagram.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from madd.base.structure import trace
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.meta.operators import objects
from madd.runtime import limits


class Draft:
    """A test with a child for each value of its variable, or a leaf. Equal functions are one object."""

    __slots__ = ("children", "rank", "value", "variable")

    def __init__(self, variable: Any, children: tuple["Draft", ...], value: Any = None) -> None:
        self.variable, self.children, self.value = variable, children, value
        self.rank: float = variable.rank if children else math.inf

    def finished(self) -> Diagram:
        if not self.children:
            return Diagram.constant(self.value)
        shape, leaves = trace(self, _branches)
        return Diagram(shape, objects(leaf.value for leaf in leaves))


Shortcut = Callable[..., Draft | None]  # the result for some operands, where it is plain without descending


def _branches(node: Draft) -> tuple[Variable, Sequence[Draft]] | None:
    return (node.variable, node.children) if node.children else None


class Drafts:
    def __init__(self) -> None:
        self._leaves: dict[Any, Draft] = {}
        self._tests: dict[tuple[float, tuple[Draft, ...]], Draft] = {}

    def leaf(self, value: Any) -> Draft:
        return self._leaves.get(value) or self._leaves.setdefault(value, Draft(None, (), value))

    def test(self, variable: Variable, children: tuple[Draft, ...]) -> Draft:
        if children.count(children[0]) == len(children):
            return children[0]
        key = variable.rank, children
        return self._tests.get(key) or self._tests.setdefault(key, Draft(variable, children))

    def apply(self, function: Callable[..., Any], *roots: Draft, shortcut: Shortcut | None = None) -> Draft:
        """The draft of a function of the roots' values."""
        done: dict[tuple[Draft, ...], Draft] = {}
        stack: list[tuple[tuple[Draft, ...], Any, Any]] = [(roots, None, None)]
        while stack:
            nodes, variable, below = stack.pop()
            if below:
                done[nodes] = self.test(variable, tuple([done[each] for each in below]))
                if not len(done) & 0xFF:
                    limits.check("building diagrams")
            elif nodes in done:
                pass
            elif shortcut and (result := shortcut(*nodes)):
                done[nodes] = result
            elif (top := min(nodes, key=_rank)).children:
                rank, arity = top.rank, len(top.children)
                below = list(
                    zip(*[node.children if node.rank == rank else (node,) * arity for node in nodes])
                )
                stack.append((nodes, top.variable, below))
                stack += [(each, None, None) for each in below if each not in done]
            else:
                done[nodes] = self.leaf(function(*[node.value for node in nodes]))
        return done[roots]


_rank = attrgetter("rank")
