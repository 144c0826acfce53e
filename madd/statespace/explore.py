"""The breadth-first search that finds the reachable states, and compiles their backup on its way."""

import math
from collections import deque
from collections.abc import Callable, Iterator

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.states import all_states
from madd.runtime import progress
from madd.runtime.errors import LimitReached
from madd.runtime.text import counted
from madd.runtime.work import spend
from madd.statespace.backup import Backup
from madd.statespace.generator import DOING, NextStateGenerator, Pairs
from madd.statespace.numbering import Numbering

_PIECE, _PER_PIECE = 8000, 300  # units of counted work that a piece should take, and that the least does
_MOST_STATES = 1 << 15  # in a piece
_FEW_LAYERS, _VERY_FEW_LAYERS = 64, 8
_CHOICES_PER_LAYER = 4000  # that can be explored in the time that even the smallest layer takes


class Exploration:
    """`run` explores to the end. Or iterate, for the work of one piece at a time, and then ask for the `backup`.

    States more than `depth` steps away are left out. With `spill`, a search that advances by only a few
    states at a time takes in all states instead, once that has become the cheaper way. `choose` is given states
    where the episode goes on, and their distance from the first ones. Just the pairs that it gives are followed.
    `layers` says how many states lie within 0, 1, ... steps of the first ones, as far as that is known.
    """

    def __init__(
        self,
        generator: NextStateGenerator,
        first: Indices,
        depth: int | None = None,
        spill: bool = False,
        choose: Callable[[Indices, int], Pairs] | None = None,
    ) -> None:
        self.layers = layers = list[int]()
        self._layout, self._depth = generator.layout, depth
        self._states = Numbering(self._layout.width, DOING, self._layout.bits)
        self._states.add(self._layout.pack(first))
        self._expander = generator.expander(self._states, first)
        self._choose = None if choose is None else lambda states: choose(states, len(layers) - 1)
        self._spill_at = _layers_worth_all(generator, depth) if spill and generator.is_total else None
        self.has_spilled = False

    @property
    def states(self) -> int:
        return self._states.count

    @property
    def cells(self) -> int:
        """The states and the partial expectations that have been found."""
        return self.states + self._expander.sums

    @property
    def _is_last_layer(self) -> bool:
        return self._depth is not None and len(self.layers) > self._depth

    def run(self) -> Backup:
        deque(self, maxlen=0)
        return self.backup()

    def __iter__(self) -> Iterator[float]:
        try:
            for done, work in self._search():
                progress.report(DOING, done, self.states)
                spend(work, DOING)
                yield work
        except LimitReached as error:
            error.args = (f"{error}, with {counted(self.states, 'state')} found so far",)
            raise

    def _search(self) -> Iterator[tuple[int, float]]:
        done, piece, dearest = 0, 64, 1.0  # the most work that a state has taken, on average in its piece
        for done, work in () if self._choose else self._expander.rush(self.layers, self._depth):
            yield done, _PER_PIECE + work
        while done < self.states:
            if len(self.layers) == self._spill_at:
                self._states.add(self._layout.pack(all_states(self._layout.arities.tolist())))
                self._depth, self.has_spilled = None, True
            self.layers.append(self.states)
            piece = min(piece, 1 + int(4 * _PIECE / dearest))  # a new layer may branch far more than the last
            while done < self.layers[-1]:
                keys = self._states.keys[:, done : min(done + piece, self.layers[-1])]
                work = self._expander.expand(keys, self._choose, self._is_last_layer)
                done, dearest = done + keys.shape[1], max(dearest, work / keys.shape[1])
                piece = max(1, int(min(8 * piece, _PIECE * keys.shape[1] / work, _MOST_STATES)))
                yield done, _PER_PIECE + work
            yield from ((done, _PER_PIECE / 4 + work) for work in self._expander.settle())

    def backup(self) -> Backup:
        return self._expander.backup(self.layers, self._is_last_layer)


def _layers_worth_all(generator: NextStateGenerator, depth: int | None) -> int:
    """After so many layers it is cheaper to take all states than to search on."""
    arities = generator.layout.arities.tolist()
    worth = max(_FEW_LAYERS, math.prod(arities) * generator.actions // _CHOICES_PER_LAYER)
    # A search that has not ended after a few layers is likely to crawl through the variables' whole ranges.
    return _VERY_FEW_LAYERS if min(sum(arities), depth or math.inf) > worth else worth


def dead_ends(generator: NextStateGenerator, backup: Backup) -> Vector:
    """Whether the episode ends in each explored state only because no action applies."""
    dead = backup.ended & ~backup.goals
    dead[dead] = generator.goes_on(generator.layout.unpack(backup.states[:, dead]))
    return dead
