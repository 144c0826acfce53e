"""Bisimulation with actions recoded: states are alike if their choices are, whatever those are called.

This is the MDP homomorphism of Ravindran and Barto. Blocks are split by the expectations of random functions
of the blocks, which takes a replay each and no transition matrix; `is_proved` then checks the matrix itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.mdp.matching.form import TOLERANCE
from madd.mdp.matching.graph import mix
from madd.meta.mixture import Vector, offsets
from madd.runtime import limits, progress
from madd.similarity.listing import Listing

DOING = "merging states"
_PROBES = 3


@dataclass(frozen=True, eq=False)
class Lumped:
    """One model's share of a partition: a block for each state, and a kind for each choice."""

    listing: Listing
    blocks: Indices
    kinds: Indices
    count: int

    @cached_property
    def representatives(self) -> Indices:
        """The first state of each block, or -1 if this model has none in it."""
        first = np.full(self.count, -1)
        present, states = np.unique(self.blocks, return_index=True)
        first[present] = states
        return first

    @cached_property
    def transitions(self) -> Any:
        return self.listing.transitions(self.blocks, self.count)

    @cached_property
    def start(self) -> Vector | None:
        """The probability of starting in each block."""
        if self.listing.mdp.initial is None:
            return None
        states, chances = self.listing.route.initial
        return np.bincount(self.blocks[states], chances, self.count)


def refinements(listings: Sequence[Listing]) -> Iterator[list[Lumped]]:
    """Ever finer partitions of all the models' states together. The last is the coarsest bisimulation."""
    limits.reserve(96 * sum(len(each.owners) for each in listings), DOING)
    firsts = offsets([len(each) for each in listings])
    first_choices = offsets([len(each.owners) for each in listings])
    owners = np.concatenate([each.owners + first for each, first in zip(listings, firsts)])
    rewards = np.concatenate([each.rewards for each in listings])
    goals = np.concatenate([each.route.listed.goals for each in listings]).astype(np.int64)
    blocks = _split(goals, np.concatenate([each.route.start() for each in listings]))
    paying, random, count = _split(np.zeros(len(owners), np.int64), rewards), np.random.default_rng(0), 0
    kinds = paying
    while True:
        progress.report(DOING, count, len(blocks))
        blocks = _by_choices(blocks, owners, kinds)
        is_stable, count = int(blocks.max()) + 1 == count, int(blocks.max()) + 1
        shares = zip(listings, np.split(blocks, firsts[1:-1]), np.split(kinds, first_choices[1:-1]))
        yield (lumps := [Lumped(*share, count) for share in shares])
        if is_stable:
            return
        kinds = paying
        for probe in random.random((_PROBES, count)):
            kinds = _split(
                kinds, np.concatenate([each.listing.route.replay(probe[each.blocks]) for each in lumps])
            )


def _split(classes: Indices, numbers: Vector) -> Indices:
    """The classes, split wherever their sorted numbers have a gap."""
    limits.reserve(48 * len(classes), DOING)
    order = np.lexsort((numbers, classes))
    new = np.zeros(len(order), bool)
    new[1:] = (np.diff(classes[order]) != 0) | (np.diff(numbers[order]) > TOLERANCE)
    result = np.empty(len(order), np.int64)
    result[order] = new.cumsum()
    return result


def _by_choices(blocks: Indices, owners: Indices, kinds: Indices) -> Indices:
    states, offered = _distinct(owners, kinds)
    offers = np.zeros(len(blocks), np.uint64)
    np.add.at(offers, states, mix(offered.astype(np.uint64)))
    return np.unique(mix(blocks.astype(np.uint64), offers), return_inverse=True)[1]


def _distinct(firsts: Indices, seconds: Indices) -> tuple[Indices, Indices]:
    width = int(seconds.max(initial=0)) + 1
    return np.divmod(np.unique(firsts.astype(np.int64) * width + seconds), width)


def is_proved(lumps: Sequence[Lumped]) -> bool:
    """Whether choices of a kind enter each block equally often, and the states of a block have the same kinds."""
    transitions = [each.transitions for each in lumps]
    from scipy.sparse import vstack

    firsts = offsets([len(each.blocks) for each in lumps])
    owners = np.concatenate([each.listing.owners + first for each, first in zip(lumps, firsts)])
    blocks, kinds = (np.concatenate([getattr(each, name) for each in lumps]) for name in ("blocks", "kinds"))
    matrix = vstack(transitions, "csr")
    _, first, inverse = np.unique(kinds, return_index=True, return_inverse=True)
    offered = np.bincount(_distinct(owners, kinds)[0], minlength=len(blocks))
    in_block = np.bincount(_distinct(blocks[owners], kinds)[0], minlength=lumps[0].count)
    gaps = np.abs((matrix - matrix[first[inverse]]).data)
    return bool(gaps.max(initial=0) <= 2 * TOLERANCE and (offered == in_block[blocks]).all())
