"""Structures as whole arrays: taken apart level by level, and put together in the canonical numbering."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from madd.base.structure import CONSTANT, MADD, MMADD, Indices
from madd.base.variables import Variable
from madd.runtime.kernels import Loop


def is_ordered(meta: MMADD) -> bool:
    """Whether the placeholders rise along every path."""
    inner = meta.children >= 0
    parents = np.repeat(meta.levels, np.diff(meta.starts))
    return bool((meta.levels[meta.children[inner]] > parents[inner]).all())


def groups(levels: Indices, count: int) -> list[Indices]:
    """The positions that hold each of the levels from 0 to `count` - 1."""
    order = np.argsort(levels.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.bincount(levels, minlength=count).cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends)]


def layers(meta: MMADD) -> Iterator[tuple[int, Indices, Indices]]:
    """From the bottom up: each placeholder, its nodes, and a row of children for each of them."""
    for level, nodes in reversed(list(enumerate(groups(meta.levels, len(meta.arities))))):
        yield level, nodes, meta.children[meta.starts[nodes, None] + np.arange(meta.arities[level])]


def distinct_rows(rows: Indices) -> tuple[Indices, Indices]:
    """The different rows of a matrix, and the position of each row among them."""
    whole = np.ascontiguousarray(rows, np.int32).view("i8" if rows.shape[1] == 2 else f"V{4 * rows.shape[1]}")
    distinct, positions = np.unique(whole.ravel(), return_inverse=True)
    return distinct.view(np.int32).reshape(-1, rows.shape[1]), positions


class Stacking:
    """Builds a reduced diagram from the bottom up, with all the nodes of a level at once."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables, self._count = variables, 0
        self._levels: list[Indices] = [np.empty(0, int)]
        self._children: list[Indices] = [np.empty(0, int)]

    def add(self, level: int, rows: Indices) -> Indices:
        """The node that tests this level above each row of children, or their one child if they are alike."""
        nodes, needed = rows[:, 0].copy(), (rows != rows[:, :1]).any(axis=1)
        distinct, positions = distinct_rows(rows[needed])
        nodes[needed] = self._count + positions
        self._count += len(distinct)
        self._levels.append(np.full(len(distinct), level))
        self._children.append(distinct.ravel())
        return nodes

    def finished(self, root: int) -> tuple[MADD, Indices]:
        """The canonical structure, and the leaf behind each of its slots."""
        return canonical(self._variables, np.concatenate(self._levels), np.concatenate(self._children), root)


def canonical(variables: Sequence[Variable], levels: Any, children: Any, root: int) -> tuple[MADD, Indices]:
    """What `trace` gives for a reduced, ordered graph, given as an MMADD's arrays in any numbering."""
    if root < 0:
        return CONSTANT, np.array([~root])
    graph = MMADD([variable.arity for variable in variables], levels, children)
    count, slots, size = len(levels), graph.slots, len(children)
    numbers = np.full(
        count + slots, count, np.int32
    )  # leaves index it from the end; `count` means not yet seen
    nodes, edges, leaves, *space = (
        np.zeros(n, np.int32) for n in (count, size, slots, count, len(variables))
    )
    ends = _renumber(size, graph.starts, graph.children, root, numbers, nodes, edges, leaves, *space)
    nodes, edges, leaves = nodes[: ends[0]], edges[: ends[1]], leaves[: ends[2]]
    tested, levels = np.unique(graph.levels[nodes], return_inverse=True)
    variables = tuple(variables[level] for level in tested)
    return MADD(MMADD([variable.arity for variable in variables], levels, edges), variables), leaves


@Loop
def _renumber(
    starts: Any,
    children: Any,
    root: int,
    numbers: Any,
    nodes: Any,
    edges: Any,
    leaves: Any,
    taken: Any,
    stack: Any,
) -> tuple[int, int, int]:
    """List the `nodes`, their `edges` and the `leaves` as a depth-first walk numbers them. Gives their counts."""
    unseen, stack[0] = len(nodes), root
    top = left = filled = met = 0
    while top >= 0:
        node = stack[top]
        start, arity = starts[node], starts[node + 1] - starts[node]
        if taken[node] < arity:
            child = children[start + (1 - taken[node] if arity == 2 else taken[node])]  # as in branch_order
            taken[node] += 1
            if numbers[child] == unseen and child >= 0:
                stack[top + 1], top = child, top + 1
            elif numbers[child] == unseen:
                numbers[child], leaves[met], met = ~met, ~child, met + 1
            continue
        numbers[node], nodes[left] = left, node
        for i in range(arity):
            edges[filled + i] = numbers[children[start + i]]
        top, left, filled = top - 1, left + 1, filled + arity
    return left, filled, met
