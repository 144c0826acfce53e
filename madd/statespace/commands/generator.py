"""Choices, rewards and sampled successors of guarded commands."""

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.statespace.commands import loops
from madd.statespace.commands.expander import CommandExpander
from madd.statespace.commands.loops import Piece
from madd.statespace.commands.program import Program
from madd.statespace.generator import Expander, NextStateGenerator, Pairs, drawn
from madd.statespace.numbering import Numbering


class CommandGenerator(Program, NextStateGenerator):
    """Its `weights` and `rewards` grow as states are met. A state that is a goal or terminal has no choices."""

    is_total, default = False, np.empty(0, np.int64)

    def expander(self, states: Numbering, first: Indices) -> Expander:
        return CommandExpander(self, states)

    def _piece(self, states: Indices) -> Piece:
        return self.successors(self.layout.pack(states))

    def is_goal(self, states: Indices) -> Vector:
        return self._piece(states).endings == loops.GOAL

    def goes_on(self, states: Indices) -> Vector:
        return self._piece(states).endings == loops.GOES_ON

    def choices(self, states: Indices) -> Pairs:
        piece = self._piece(states)
        return piece.owners, piece.actions

    def applies(self, states: Indices, actions: Indices) -> Vector:
        piece = self._piece(states)
        return np.bincount(piece.owners[piece.actions == actions[piece.owners]], minlength=len(states)) > 0

    def reward(self, states: Indices, actions: Indices) -> Vector:
        piece = self._piece(states)
        rewards = np.array(self.rewards, float)
        return rewards[piece.state_rewards] + rewards[piece.rewards[piece.actions == actions[piece.owners]]]

    def final_reward(self, states: Indices) -> Vector:
        return np.zeros(len(states))

    def sample(
        self, states: Indices, actions: Indices, random: Generator, evenly: bool = False
    ) -> tuple[Indices, Vector]:
        piece = self._piece(states)
        piece = piece.only(piece.actions == actions[piece.owners])
        weights = np.ones(len(self.weights)) if evenly else np.array(self.weights, float)
        sums = np.append(0, weights[piece.weights].cumsum())
        firsts, ends = piece.edges[:-1], piece.edges[1:]
        found = self.layout.unpack(piece.keys[:, drawn(sums, firsts, ends, random)].view(np.uint64))
        return found.astype(states.dtype), np.log2(ends - firsts)
