"""The one source of successors, by which a model is explored, simulated and searched.

States are rows of value indices, with a column for each of the generator's variables. Actions are numbers.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Circuit, Vector, offsets
from madd.meta.numbers import Number
from madd.model.controls import Controls
from madd.model.functions import NO_ACTION
from madd.model.states import position_type
from madd.runtime import limits
from madd.statespace.backup import Backup, Terms
from madd.statespace.layout import Layout
from madd.statespace.numbering import Keys, Numbering

DOING = "exploring the state space"

Pairs = tuple[Indices, Indices]  # rows of states, in order, and an action for each
Choose = Callable[[Indices], Pairs]


class Simulator(Protocol):
    """What it takes to run episodes side by side, each state under an action of its own."""

    variables: tuple[Variable, ...]
    controls: Controls | None = None  # if an action is no number, but a row with a column for each of these

    def is_goal(self, states: Indices) -> Vector: ...

    def goes_on(self, states: Indices) -> Vector:
        """Whether each state is neither a goal nor terminal."""

    def applies(self, states: Indices, actions: Indices) -> Vector: ...

    def any_action(self, states: Indices, random: "np.random.Generator") -> Indices:
        """One of the applicable actions of each state, all equally likely; NO_ACTION at a dead end."""

    def reward(self, states: Indices, actions: Indices) -> Vector: ...

    def final_reward(self, states: Indices) -> Vector: ...

    def sample(
        self, states: Indices, actions: Indices, random: "np.random.Generator"
    ) -> tuple[Indices, Vector]:
        """The next states, and for each the logarithm, to base 2, of how many outcomes it was drawn from."""


class Expander(ABC):
    """Records the choices of states, which come in the order of their numbers, and numbers their successors.

    `_parts` holds pieces of the backup's arrays under their names, and each state's count of choices.
    """

    def __init__(self, states: Numbering) -> None:
        self._states, self._parts = states, defaultdict[str, list[Vector]](list)

    @property
    def sums(self) -> int:
        """The partial expectations that it holds."""
        return 0

    def rush(self, layers: list[int], depth: int | None) -> Iterator[tuple[int, float]]:
        """If it can, expand all layers before the last in compiled code, and add where each one ends to the list.

        Yields, a piece at a time, how many states it has expanded and the work of that piece.
        """
        return iter(())

    @abstractmethod
    def expand(self, keys: Keys, choose: Choose | None, is_last: bool) -> float:
        """Take the next states, and return the work. The `is_last` layer's choices are not recorded."""

    def settle(self) -> Iterator[float]:
        """Number the successors that are still due at the end of a layer, and yield the work as it goes."""
        return iter(())

    @abstractmethod
    def _arithmetic(self, states: int) -> tuple[Circuit, Terms]:
        """The backup's circuit, and the rewards of its kinds of choices."""

    def _keep(self, bound: int, **pieces: Indices) -> None:
        """Add pieces whose entries are below the bound, in the narrowest type."""
        for name, piece in pieces.items():
            self._parts[name].append(piece.astype(position_type(bound)))

    def backup(self, layers: list[int], stopped: bool) -> Backup:
        """The result, given whether the last layer was left unexplored."""
        states, parts = self._states.released(), self._parts
        circuit, kind_rewards = self._arithmetic(states.shape[1])
        names = "goals", "ended", "actions", "kinds", "state_rewards", "final_rewards"
        whole = {name: joined(parts[name]) for name in names}
        return Backup(
            states=states,
            layers=np.array(layers),
            cut=stopped and not whole["ended"][[0, *layers][-2] :].all(),
            starts=offsets(joined(parts["counts"])).astype(np.int32),
            circuit=circuit,
            kind_rewards=kind_rewards,
            **whole,
        )


class NextStateGenerator(Simulator, Protocol):
    """A model's choices and their outcomes, apart from its numbers: backups index `weights` and `rewards`."""

    layout: Layout
    is_total: bool  # whether it is defined in the unreachable states too
    actions: int
    default: Indices  # none, or the action that stands in a backup for all that do and earn the same
    weights: Sequence[Number]
    rewards: Sequence[Number]
    reward_terms: tuple[int, int, int]  # the most that an action adds; those of a state; the final ones

    @property
    def digest(self) -> bytes:
        """Generators with equal digests give the same backups."""

    @property
    def distributions(self) -> tuple[Sequence[Number], Sequence[int]]:
        """Numbers, and the lengths of their runs, that must be distributions at any values of the parameters."""

    def choices(self, states: Indices) -> Pairs:
        """Every pair of a state and an action that applies there."""

    def expander(self, states: Numbering, first: Indices) -> Expander:
        """For one exploration, which numbers its states in this table and begins with the `first` ones."""

    def sample(
        self, states: Indices, actions: Indices, random: "np.random.Generator", evenly: bool = False
    ) -> tuple[Indices, Vector]:
        """As a simulator's. `evenly` makes all possible outcomes equally likely."""

    def any_action(self, states: Indices, random: "np.random.Generator") -> Indices:
        rows, options = self.choices(states)
        sizes, actions = np.bincount(rows, minlength=len(states)), np.full(len(states), NO_ACTION)
        some = sizes > 0
        actions[some] = options[(sizes.cumsum() - sizes)[some] + random.integers(sizes[some])]
        return actions


def drawn(sums: Vector, firsts: Indices, ends: Indices, random: "np.random.Generator") -> Indices:
    """An entry from each run, in proportion to its weight. `sums` are the weights' running totals, from 0."""
    return (sums.searchsorted(random.uniform(sums[firsts], sums[ends]), "right") - 1).clip(firsts, ends - 1)


def require_32_bits(*counts: int) -> None:
    """Cells and choices have numbers of 32 bits. More of them count as running out of memory."""
    if max(counts) >= 2**31:
        limits.reserve(np.inf, DOING)


def joined(pieces: list[Vector]) -> Vector:
    """The pieces end to end. The list is emptied, so that its memory is free for the next one."""
    limits.reserve(sum(piece.nbytes for piece in pieces), "putting the states together")
    whole = np.concatenate(pieces or [np.empty(0, np.int64)], -1)
    pieces.clear()
    return whole
