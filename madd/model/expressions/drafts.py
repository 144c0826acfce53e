"""Diagrams under construction.

An expression has many small parts that no model keeps. As linked nodes they share their subgraphs and stop
at operands that settle a result, and need no canonical form: only a finished draft becomes a Diagram.

This is a second apply beside `meta.diagram.combine`, for two reasons. That one pays for arrays, a digest and a
look-up in the knowledge base at every operation, which on such small parts makes reading slower. And this one
counts its work as it goes, so an expression that is too large is refused at the same point on every machine.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from madd.base.structure import trace
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.meta.operators import objects
from madd.runtime import limits, work
from madd.runtime.errors import InputError

MAX_WORK = 10_000_000  # about the edges followed while one model is read, beyond an allowance per operation
UNLIMITED = 1e6  # a share of that which leaves it to the limits on time and memory
_ALLOWANCE = 200
_PER_NODE = 8
_BETWEEN_CHECKS = 20_000
_MAX_COMPUTED = 500_000  # results that are kept from one operation to the next
_GROWTH = 60  # bytes for each entry of a table, which it takes all at once when it is full


class TooLarge(InputError):
    """A model's diagrams or its joint actions are too many to make. Its terms can still be evaluated."""


class Draft:
    """A test with a child for each value of its variable, or a leaf. Equal functions are one object."""

    __slots__ = ("children", "rank", "value", "variable")

    def __init__(self, variable: Any, children: tuple["Draft", ...], value: Any = None) -> None:
        self.variable, self.children, self.value = variable, children, value
        self.rank = variable.rank if children else (math.inf,)

    def finished(self) -> Diagram:
        if not self.children:
            return Diagram.constant(self.value)
        shape, leaves = trace(self, _branches)
        return Diagram(shape, objects(leaf.value for leaf in leaves))


Shortcut = Callable[..., Draft | None]  # the result for some operands, where it is plain without descending


def _branches(node: Draft) -> tuple[Variable, Sequence[Draft]] | None:
    return (node.variable, node.children) if node.children else None


class Drafts:
    def __init__(self, share: float = 1) -> None:
        """Drafts that may take this share of the limit on work."""
        self._credit = share * MAX_WORK
        self._unreported = 0
        self._leaves: dict[Any, Draft] = {}
        self._tests: dict[tuple[int, tuple[Draft, ...]], Draft] = {}
        self._computed: dict[Hashable, dict[tuple[Draft, ...], Draft]] = {}
        self._results = 0  # in the computed table

    @contextmanager
    def within(self, steps: float) -> Iterator[None]:
        """Allow a block no more than this much work."""
        spare = max(self._credit - steps, 0)
        self._credit -= spare
        try:
            yield
        except TooLarge:
            self._computed, self._results = {}, 0  # which are mostly of parts that nobody will ask for again
            raise
        finally:
            self._credit += spare

    def leaf(self, value: Any) -> Draft:
        return self._leaves.get(value) or self._leaves.setdefault(value, Draft(None, (), value))

    def test(self, variable: Variable, children: tuple[Draft, ...]) -> Draft:
        if children.count(children[0]) == len(children):
            return children[0]
        key = id(variable), children  # which the draft keeps alive
        return self._tests.get(key) or self._tests.setdefault(key, Draft(variable, children))

    def apply(
        self,
        function: Callable[..., Any],
        *roots: Draft,
        shortcut: Shortcut | None = None,
        key: Hashable = None,
    ) -> Draft:
        """The draft of a function of the roots' values. A `key` is the same for all functions that are equal."""
        if self._results > _MAX_COMPUTED:
            self._computed, self._results = {}, 0
        done = self._computed.setdefault(key or function, {})
        stack: list[tuple[tuple[Draft, ...], Any, Any]] = [(roots, None, None)]
        width, leaf, test, before = len(roots), self.leaf, self.test, len(done)
        self._credit += _ALLOWANCE
        while stack:
            nodes, variable, below = stack.pop()
            if below:
                done[nodes] = test(variable, tuple(map(done.__getitem__, below)))
                self.spend(_PER_NODE + width * len(below))
            elif nodes in done:
                pass
            elif shortcut and (result := shortcut(*nodes)):
                done[nodes] = result
            elif (top := min(nodes, key=_rank) if width > 1 else nodes[0]).children:
                rank, arity, columns = top.rank, len(top.children), []
                for node in nodes:
                    columns.append(node.children if node.rank == rank else (node,) * arity)
                below = list(zip(*columns))
                stack.append((nodes, top.variable, below))
                for each in below:
                    if each not in done:
                        stack.append((each, None, None))
            else:
                done[nodes] = leaf(function(*map(_value, nodes)))
                self._credit -= width * width
        self._results += len(done) - before
        return done[roots]

    def spend(self, steps: int) -> None:
        self._credit -= steps
        self._unreported += steps
        if self._credit < 0:
            raise TooLarge(
                "this expression depends on too many fluents or values at once: "
                f"its diagrams passed the limit of {MAX_WORK:,} steps of work"
            )
        if self._unreported > _BETWEEN_CHECKS:
            steps, self._unreported = self._unreported, 0
            limits.reserve(_GROWTH * (len(self._tests) + len(self._leaves)), "building diagrams")
            work.spend(steps / 2, "building diagrams")


_rank, _value = attrgetter("rank"), attrgetter("value")
