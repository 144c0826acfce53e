"""Exploring guarded commands, with one thread that generates successors while another numbers and stores them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event
from typing import Any

import numpy as np

from madd.meta.circuit import Circuit, Stage
from madd.runtime import limits
from madd.statespace.backup import Terms
from madd.statespace.commands import loops
from madd.statespace.commands.loops import EXPANDED, FAULTY, FINISHED, FIRST, LAYERS, Piece
from madd.statespace.commands.program import Program
from madd.statespace.generator import Choose, Expander, joined, require_32_bits
from madd.statespace.numbering import Keys, Numbering

_FIRST_PIECE, _LARGEST_PIECE, _EDGES = 1 << 8, 1 << 14, 8  # states; and the room for each one's edges
_WIDE = 1 << 12  # states that must wait for it to pay to expand them while others are numbered
_INTERPRETED = 40  # steps of the interpreter for a state
_PER_STATE, _PER_EDGE = 0.06, 0.03  # units of counted work


@contextmanager
def _helper() -> Iterator[Callable[..., Any]]:
    """Submits jobs to a thread under the caller's limits. One that still runs when the block ends is called off."""
    with limits.until((over := Event()).is_set):
        run: Callable[..., Any] = copy_context().run
    with ThreadPoolExecutor(1) as pool:
        try:
            yield lambda *job: pool.submit(run, *job)
        finally:
            over.set()


class CommandExpander(Expander):
    def __init__(self, program: Program, states: Numbering) -> None:
        super().__init__(states)
        self._program, self._choices, self._terms, self._sums = program, 0, 0, 0

    def rush(self, layers: list[int], depth: int | None) -> Iterator[tuple[int, float]]:
        program, states = self._program, self._states
        frontier, room = np.array([0, 2**62 if depth is None else depth]), _FIRST_PIECE
        edges, spare = _EDGES * room, list[Piece]()

        def begin(start: int, stop: int | None) -> tuple[Piece, Any]:
            """Have the helper expand the states up to `stop`, or else search for as long as few of them wait."""
            is_fit = spare and (len(spare[-1].endings), len(spare[-1].actions)) == (room, edges)
            piece = spare.pop() if is_fit else Piece.of(len(states.keys), room, edges)
            piece.cursor[:], piece.cursor[FIRST] = 0, start
            job: Any
            if stop is None:
                job = loops.search, piece, states.table(edges), frontier, 2 * _WIDE
            else:
                job = loops.expand, piece, states.table(0).keys, stop
            return piece, submit(program.run, _INTERPRETED * room, *job)

        with _helper() as submit:
            upcoming: Any = begin(0, None)
            while upcoming:
                piece, future = upcoming
                status, upcoming = future.result(), None
                start = int(piece.cursor[FIRST] + piece.cursor[EXPANDED])
                if status == FAULTY:
                    program.refuse(states.keys[:, start : start + 1])
                if status == loops.FULL and (start == piece.cursor[FIRST] or room < _LARGEST_PIECE):
                    room, edges = min(8 * room, _LARGEST_PIECE), 8 * edges
                waiting = int(loops.waiting(frontier, states.count, start))
                if status != FINISHED and piece.is_pending and waiting >= _WIDE:
                    upcoming = begin(start, start + waiting)
                if status != FINISHED:
                    table = states.table(len(piece.actions))
                    status = loops.search(_INTERPRETED * room, program.commands, piece, table, frontier, 0)
                if status != FINISHED and not upcoming:
                    waiting = int(loops.waiting(frontier, states.count, start))
                    upcoming = begin(start, start + waiting // 2 if waiting >= 2 * _WIDE else None)
                layers += piece.layers[: piece.cursor[LAYERS]].tolist()
                work = self._record(piece.filled())
                spare[:] = [piece]
                yield start, work

    def expand(self, keys: Keys, choose: Choose | None, is_last: bool) -> float:
        piece = self._program.successors(keys)
        if choose:
            going = np.flatnonzero(piece.endings == loops.GOES_ON)
            rows, actions = choose(self._program.layout.unpack(keys[:, going]))
            count = self._program.actions
            piece = piece.only(np.isin(piece.owners * count + piece.actions, going[rows] * count + actions))
        ended = np.diff(piece.starts) == 0
        if is_last:
            piece = piece.only(np.zeros(len(piece.actions), bool))
        work = self._record(piece._replace(targets=self._states.add(piece.keys.view(np.uint64))))
        self._parts["ended"][-1] = ended
        return work

    def _record(self, piece: Piece) -> float:
        """Keep a piece, and return the work that it took."""
        program, parts = self._program, self._parts
        self._choices += len(piece.actions)
        require_32_bits(self._choices, self._states.count + self._terms + len(piece.targets))
        outputs, ends = (np.empty(len(piece.actions), np.int32) for _ in range(2))
        arrays = piece.edges, piece.targets, piece.weights, outputs, ends
        sums, terms = loops.compact(len(piece.targets), *arrays, self._sums, self._terms)
        self._sums, self._terms = self._sums + sums, self._terms + terms
        parts["goals"].append(piece.endings == loops.GOAL)
        parts["ended"].append(piece.endings != loops.GOES_ON)
        parts["outputs"].append(outputs)
        parts["ends"].append(ends[:sums].copy())
        parts["sources"].append(piece.targets[:terms].copy())
        shared, final = (piece.state_rewards[None][:rows] for rows in program.reward_terms[1:])
        self._keep(program.actions + 1, counts=np.diff(piece.starts), actions=piece.actions)
        # Nearly all models then have the same types, and so share the solver's compiled loops.
        self._keep(max(len(program.rewards), 2**16), kinds=piece.rewards, state_rewards=shared)
        self._keep(max(len(program.weights), 2**16), weights=piece.weights[:terms])
        self._keep(1, final_rewards=final)
        return _PER_STATE * len(piece.endings) + _PER_EDGE * len(piece.targets) + 1e-3

    def _arithmetic(self, states: int) -> tuple[Circuit, Terms]:
        self._program.remember()
        parts, rewards = self._parts, np.arange(len(self._program.rewards))
        for outputs in parts["outputs"]:  # the sums' cells come after the states
            outputs ^= (signs := outputs >> 31)
            outputs += signs & np.int32(states)
        starts = joined([np.zeros(1, np.int32), *parts.pop("ends")])
        stage = Stage(starts, joined(parts["sources"]), joined(parts["weights"]))
        circuit = Circuit(states, (stage,) if len(stage) else (), joined(parts["outputs"]))
        return circuit, Terms(len(rewards), rewards[1:], rewards[1:])
