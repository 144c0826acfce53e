"""A system of guarded commands, compiled to tables and machine code."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from madd.base.structure import Indices
from madd.meta.knowledge_base import cache
from madd.meta.knowledge_base.validation import Fit, require
from madd.meta.numbers import Number
from madd.model.commands.posing import REWARD
from madd.model.commands.system import System, ends
from madd.model.states import state_of
from madd.runtime import limits
from madd.runtime.clock import Stopwatch
from madd.runtime.machine_code import MachineCode
from madd.runtime.worker_thread import WorkerThread
from madd.statespace.commands import loops
from madd.statespace.commands.emitter import Field
from madd.statespace.commands.entries import Entries, Numbers
from madd.statespace.commands.guards import sieve
from madd.statespace.commands.loops import EXPANDED, FAULTY, LABELS, NO_ENTRY, Commands, Piece
from madd.statespace.commands.memo import Memo
from madd.statespace.generator import DOING
from madd.statespace.layout import Layout
from madd.statespace.numbering import Keys, words

_LOCAL = ("commands", "_machine_code", "_memo", "_lock", "_system")  # which cannot leave this process
_EDGES = 8  # for each state, as a first guess


@dataclass(frozen=True, eq=False)
class Trace:
    """What an exploration asked of its memo, and the answers: the ties and zeros that its backup relies on."""

    calls: Indices

    @property
    def nbytes(self) -> int:
        return self.calls.nbytes


_TRACE = Fit(Trace, lambda found: require(found.calls.shape[1:] == (4,), "calls"))


class Program:
    """`commands` is what the loops run. It is valid for as long as this object lives.

    The code holds no probability or reward, but only their indices. So if the memo repeats the answers that
    it gave for another system with the same code, that system's backup serves this one too.
    """

    def __init__(self, system: System) -> None:
        self.variables, self.actions = tuple(system.states.values()), system.first_actions[-1] + 1
        count = len(self.variables)
        self.layout = layout = Layout.of([x.arity for x in self.variables], [0] * count, range(count))
        places = zip(layout.words.tolist(), layout.shifts.tolist(), layout.masks.tolist())
        fields = {atom: Field(*place, *ends(x)) for (atom, x), place in zip(system.states.items(), places)}
        self._system, self._memo, self._lock = system, Memo(), threading.Lock()
        self._numbers, self._watch = Numbers(system.parameters), Stopwatch()
        self.weights: Sequence[Number] = self._numbers.weights
        self.rewards: Sequence[Number] = self._numbers.rewards
        entries = Entries(fields, layout.width, self._memo, self._numbers)

        guards = [system.goal or 0, system.terminal]
        rows, most = [[NO_ENTRY, NO_ENTRY, label - LABELS, 0, 1, 0] for label in range(LABELS)], 1
        for number, (each, first) in enumerate(zip(system.synchronisations, system.first_actions)):
            stride, shared = 0 if system.is_chain else each.width, each.rewards.get(REWARD, 0)
            for place, participant in enumerate(each.participants if each.width else ()):
                stride //= len(participant)
                for i, command in ((i, command) for i, own in enumerate(participant) for command in own):
                    limits.check("compiling the commands")
                    entry = entries.outcomes(command, shared)
                    rows.append([NO_ENTRY, entry, number, place, len(each.participants), first + i * stride])
                    guards.append(command.guard)
                    most = max(most, len(command.outcomes))
                first = shared = 0
        table, (tables, rests) = np.array(rows, np.int64), sieve(guards, fields)
        table[:, loops.GUARD] = list(map(entries.guard, rests))
        reward = entries.reward(system.rewards.get(REWARD, 0))
        self.reward_terms, code = (1, int(reward != NO_ENTRY), 0), entries.code

        frame = np.zeros((layout.width + 1) * (most + 1), np.int64)
        pointer = f"@frame = internal constant ptr inttoptr (i64 {frame.ctypes.data} to ptr)"
        self._machine_code = MachineCode("\n".join((pointer, self._memo.code, code)), "run")
        scalars = reward, self.actions - 1, int(system.is_chain)
        scratch = np.zeros(tables.sets.shape[1], np.int64), *np.zeros((3, len(rows) + 1), np.uint32)
        self.commands = Commands(
            self._machine_code.address, frame, *tables, table, *scalars, words(layout.width), *scratch
        )
        text = np.frombuffer(code.encode(), np.uint8)
        self._key = "numbers", cache.digest(text, layout.arities, table, np.array(scalars), *tables)
        if known := cache.current().peek(self._key, _TRACE):
            self._memo.repeat(known.calls)

    @property
    def digest(self) -> bytes:
        """Of the code, and of the memo's answers so far."""
        return self._key[1] + cache.digest(self._memo.calls)

    @property
    def distributions(self) -> tuple[list[Number], list[int]]:
        return [p for run in self._numbers.open for p in run], list(map(len, self._numbers.open))

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets what it takes to replay a backup."""
        return {name: x for name, x in vars(self).items() if name not in _LOCAL}

    def remember(self) -> None:
        """Leave the memo's answers in the knowledge base, where the next program with this code finds them."""
        cache.current().keep(self._key, Trace(self._memo.calls), seconds=self._watch.seconds)

    def run(self, size: int, loop: Callable[..., int], *arguments: Any) -> int:
        """The status of a loop that runs the commands.

        The main thread must not do this, as Ctrl-C would be lost in a call from the machine code to Python.
        """
        with self._lock:
            status = loop(size, self.commands, *arguments)
            self._memo.check()
        return status

    def refuse(self, key: Keys) -> NoReturn:
        """Raise the error for the state in which the machine code has met a fault."""
        state = list(state_of(self.variables, self.layout.unpack(key)[0]).values())
        self._system.check(state)
        raise self._system.error("a command has an undefined value", state)

    def successors(self, keys: Keys) -> Piece:
        """The piece of just these states, with the keys of their successors."""
        count, signed = keys.shape[1], np.ascontiguousarray(keys).view(np.int64)
        piece = Piece.of(self.layout.width, count, _EDGES * count)
        while piece.cursor[EXPANDED] < count:
            job = partial(self.run, 40 * count, loops.expand, piece, signed, count)
            status = WorkerThread(DOING).run(job)
            if status == FAULTY:
                self.refuse(keys[:, piece.cursor[EXPANDED] :][:, :1])
            if piece.cursor[EXPANDED] < count:
                piece = Piece.of(self.layout.width, count, 4 * len(piece.actions))
        return piece.filled()
