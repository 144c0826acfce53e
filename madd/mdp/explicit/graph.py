"""What the graph of an MDP says, whatever its probabilities: sure reachability and end components."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from madd.base.structure import Indices
from madd.mdp.explicit.backup import Backup
from madd.mdp.explicit.dynamics import Lists
from madd.runtime import limits

Mask = NDArray[np.bool_]

DOING = "analysing the graph of states"


class Graph:
    """The vertices are a backup's cells: states, where the agent picks an edge, then sums, where chance does.

    The edges are the choices, in their order, and then the terms of the sums.
    """

    def __init__(self, backup: Backup) -> None:
        mixture = backup.mixture
        self.states, self.vertices, self.choices = len(backup), mixture.cells, len(backup.actions)
        limits.reserve(60 * (self.choices + mixture.terms), DOING)
        widths = np.concatenate([np.empty(0, int), *(np.diff(stage.starts) for stage in mixture.stages)])
        sums = np.repeat(np.arange(self.states, self.vertices, dtype=np.int32), widths)
        self.tails = np.concatenate((backup.owners, sums))
        self.heads = np.concatenate(
            [mixture.outputs, *(stage.sources for stage in mixture.stages)], dtype=np.int32
        )

    def edges(self, choices: Mask | bool = True) -> Mask:
        """These choices, and all that chance can do."""
        live = np.ones(len(self.tails), bool)
        live[: self.choices] = choices
        return live

    def towards(self, targets: Mask, live: Mask) -> tuple[Mask, Indices]:
        """The states with a path to the targets, and for each a choice on a shortest one, or -1."""
        closer = next_hops(self.tails[live], self.heads[live], np.flatnonzero(targets), self.vertices)
        owners = self.tails[: self.choices]
        onward = np.flatnonzero(live[: self.choices] & (closer[owners] == self.heads[: self.choices]))[::-1]
        choice = np.full(self.states, -1)
        choice[owners[onward]] = onward
        return closer[: self.states] >= 0, choice

    def reachable(self, starts: Indices) -> Mask:
        return next_hops(self.heads, self.tails, starts, self.vertices)[: self.states] >= 0

    def surely_reaching(self, targets: Mask) -> tuple[Mask, Mask]:
        """The states from which some policy reaches the targets with probability 1, and the choices that keep it so."""
        live = self.edges(~targets[self.tails[: self.choices]])
        lost = np.zeros(self.states, bool)
        while True:
            reaching = self.towards(targets, live)[0]
            if (reaching | lost).all():
                return reaching, live[: self.choices]
            self._cut_off(np.flatnonzero(~reaching & ~lost), live)
            lost = ~targets & (np.bincount(self.tails[live], minlength=self.vertices)[: self.states] == 0)
            lost |= ~reaching

    def end_components(self, choices: Mask) -> tuple[Indices, Mask]:
        """The maximal sets in which these choices can stay for ever: each state's label, and the choices inside."""
        live = self.edges(choices)
        while True:
            limits.check(DOING)
            matrix = _adjacency(self.tails[live], self.heads[live], self.vertices)
            labels = connected_components(matrix, connection="strong")[1]
            leaving = np.flatnonzero(live & (labels[self.tails] != labels[self.heads]))
            if not len(leaving):
                return labels[: self.states], live[: self.choices]
            live[leaving] = False
            stuck = np.bincount(self.tails[live], minlength=self.vertices) == 0
            stuck[self.tails[leaving[leaving >= self.choices]]] = True
            self._cut_off(np.flatnonzero(stuck), live)

    @cached_property
    def _incoming(self) -> Lists:
        by_head = csr_array(
            (np.ones(len(self.heads), bool), self.heads, np.arange(len(self.heads) + 1)),
            (len(self.heads), self.vertices),
        ).tocsc()
        return Lists(by_head.indptr.astype(np.int64), by_head.indices)

    def _cut_off(self, bad: Indices, live: Mask) -> None:
        """Drop the edges of the bad vertices, and of all from which the agent cannot surely avoid them."""
        spare = np.bincount(self.tails[live], minlength=self.vertices)
        spare[self.states :] = 1
        gone = np.zeros(self.vertices, bool)
        while len(bad):
            limits.check(DOING)
            gone[bad] = True
            edges = self._incoming.items[self._incoming.spread(bad)[1]]
            edges = edges[live[edges]]
            live[edges] = False
            tails = self.tails[edges]
            np.subtract.at(spare, tails, 1)
            bad = np.unique(tails[(spare[tails] <= 0) & ~gone[tails]])
        live &= ~gone[self.tails]


def next_hops(tails: Indices, heads: Indices, targets: Indices, vertices: int) -> Indices:
    """Each vertex's successor on a shortest path to a target: `vertices` at a target, negative without a path."""
    limits.check(DOING)
    sources = np.concatenate((heads, np.full(len(targets), vertices, heads.dtype)))
    backwards = _adjacency(sources, np.concatenate((tails, targets.astype(tails.dtype))), vertices + 1)
    return breadth_first_order(backwards, vertices)[1][:vertices]


def _adjacency(tails: Indices, heads: Indices, vertices: int) -> csr_array:
    return csr_array((np.ones(len(tails)), (tails, heads)), (vertices, vertices))
