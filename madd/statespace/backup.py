"""The abstract result of a Bellman backup on explored states."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import Indices
from madd.meta.circuit import Circuit, Vector, spans
from madd.runtime import limits
from madd.statespace.numbering import Keys, Numbering


@dataclass(frozen=True, eq=False)
class Terms:
    """A sum of rewards for each of `count` places: term t adds `rewards[slots[t]]` to place `places[t]`."""

    count: int
    places: Indices
    slots: Indices

    def total(self, rewards: Vector) -> Vector:
        totals = np.zeros((self.count, *rewards.shape[1:]), rewards.dtype)
        for lane in np.ndindex(rewards.shape[1:]):
            np.add.at(totals[:, *lane], self.places, rewards[:, *lane].take(self.slots))
        return totals


@dataclass(frozen=True, eq=False)
class Backup:
    """States, their choices, and the circuit from the states' values to each choice's expected next value.

    State s has the choices `starts[s] : starts[s + 1]`, and none if an episode ends there. A choice is left
    out if the default action does and earns just the same. States come in order of their distance from
    the first ones: `layers[d]` of them are at most d steps away. If `cut`, the last layer was not explored.
    """

    states: Keys
    layers: Indices
    cut: bool
    goals: NDArray[np.bool_]
    ended: NDArray[np.bool_]
    starts: Indices
    actions: Indices
    circuit: Circuit
    state_rewards: Indices  # a row of slots for each term that all actions share, a column for each state
    final_rewards: Indices
    kinds: Indices  # of each choice: its action if that earns alike everywhere, else a kind of its own
    kind_rewards: Terms

    def __len__(self) -> int:
        return self.states.shape[1]

    @property
    def nbytes(self) -> int:
        arrays = (
            *(getattr(self, each.name) for each in fields(self)),
            self.kind_rewards.places,
            self.kind_rewards.slots,
        )
        return self.circuit.nbytes + sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))

    @property
    def working_bytes(self) -> int:
        """About what replaying takes for one instance."""
        return 8 * self.circuit.cells + 40 * len(self) + 20 * self.kind_rewards.count

    @cached_property
    def owners(self) -> Indices:
        """Each choice's state."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def transitions(self, weights: Vector) -> tuple[Indices, Indices, Vector]:
        """The circuit multiplied out: the choice, the next state and the probability of each path, by choice."""
        choices, cells = np.arange(len(self.actions)), self.circuit.outputs.astype(np.int64)
        chances, first = np.ones(len(cells), weights.dtype), self.circuit.cells
        for stage in reversed(self.circuit.stages):
            first -= len(stage)
            is_sum, sizes = cells >= first, np.ones(len(cells), int)
            sums = cells[is_sum] - first
            sizes[is_sum] = np.diff(stage.starts)[sums]
            limits.reserve(100 * int(sizes.sum()), "listing the transitions")
            terms = spans(stage.starts[sums], sizes[is_sum])
            paths = np.repeat(np.arange(len(cells)), sizes)
            choices, cells, chances, is_sum = choices[paths], cells[paths], chances[paths], is_sum[paths]
            cells[is_sum] = stage.sources[terms]
            chances[is_sum] *= weights[stage.weights[terms]]
        return choices, cells, chances

    @cached_property
    def _index(self) -> tuple[Numbering, Indices]:
        numbering = Numbering(len(self.states))
        states = np.full(len(self) + 1, -1)
        states[numbering.add(self.states)] = np.arange(len(self))
        return numbering, states

    def find(self, keys: Keys) -> Indices:
        """The number of each state, or -1 for one that was not explored."""
        first = int(self.layers[0])
        if keys.shape[1] == first == 1 and (keys == self.states[:, :1]).all():
            return np.zeros(1, int)
        numbering, states = self._index
        return states[numbering.find(keys)]
