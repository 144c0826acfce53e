"""What keeps a call into CUDD from killing the process: a safe way to stop it, and bounds on memory and depth."""

import threading
from typing import Any

from madd.base.cudd import library
from madd.runtime import limits
from madd.runtime.errors import MemoryLimit
from madd.runtime.system import stack_bytes
from madd.runtime.worker_thread import WorkerThread, check_time

MAX_BITS = 16_000  # what the usual stack of 8 MB can take
MAX_CACHE_SLOTS = 2**24
LARGE = 256 * limits.MEGABYTE  # beyond this, what CUDD does between two polls can take a noticeable time

_BRIEF = 16  # polls, which are a few milliseconds of work
_USUAL_CACHE_SLOTS = 2**23
_STACK_PER_BIT = 480  # bytes; CUDD recurses once per level, and some routines nest two or three recursions
_STACK_RESERVE = 2**17  # for the caller's frames, and for the Python code of a poll


class Lengthy(Exception):
    """The operation should start again in a worker thread. What it has done so far is in CUDD's cache."""


class Abandoned(Exception):
    """Nobody waits for the worker thread any more."""


class Poll:
    """The two halves of a `limits.Watch` that CUDD consults during long operations."""

    def __init__(self, table: int) -> None:
        self._cudd, self._table, self._fields = library.library(), table, library.view(table)
        self._cudd.Cudd_SetMaxCacheHard(table, 1)  # it would double its cache whatever the limit on memory
        self._making_leaves = (
            self._cudd.Cudd_addApply,
            self._cudd.Cudd_addExistAbstract,
            self._cudd.Cudd_addConst,
        )
        self._memory = 2 * self._fields.memory  # what CUDD may take before the limit is next looked at
        self._lookups = 0.0  # CUDD's count when this operation was first polled
        self._safe_at = -1.0
        self.routine: Any = None  # that is running
        self.count = 0  # of its polls
        self.worker: WorkerThread | None = None
        self.is_large = False
        self.stopping = False

    def look(self) -> None:
        self.check_limits()
        self._grow_cache()
        self.count += 1
        if self.is_large and self.count > _BRIEF and not self.worker:
            raise Lengthy

    def check_limits(self) -> None:
        """CUDD never hands memory back, so work that fits in what it has passes any limit on memory."""
        if self.worker and self.worker.abandoned:
            raise Abandoned
        check_time()
        if (memory := self._fields.memory) > self._memory:
            self._memory, self.is_large = memory + limits.MEGABYTE, memory > LARGE
            try:
                # A hash table doubles unannounced.
                limits.reserve(4 * self._fields.nodes, "operating on decision diagrams")
            except MemoryLimit:
                if 8 * self._fields.dead < self._fields.nodes:
                    raise
                self._memory = memory
                self._cudd.cuddGarbageCollect(self._table, 1)  # CUDD would wait until a hash table is full

    def make_room(self, nodes: float) -> None:
        """Raise unless so many more nodes fit, for work that CUDD does without a poll."""
        self.check_limits()
        fields = self._fields
        tables = library.CACHE_SLOT_BYTES * fields.cache_slots + 8 * fields.slots
        limits.reserve(
            library.NODE_BYTES * (fields.nodes + nodes) + tables - fields.memory,
            "operating on decision diagrams",
        )

    def _grow_cache(self) -> None:
        fields, slots = self._fields, self._fields.cache_slots
        lookups = self._cudd.Cudd_ReadCacheLookUps(self._table)
        if not self.count:
            self._lookups = lookups
        # CUDD's own rule ties the cache to the nodes. An operation that outgrows it takes exponential time.
        pays = fields.hits > fields.min_hit * fields.misses and slots <= 2 * fields.slots
        usual = slots < _USUAL_CACHE_SLOTS and (pays or 2 * slots < fields.slots)
        outgrown = slots < MAX_CACHE_SLOTS and lookups - self._lookups > 2 * slots
        if (usual or outgrown) and 4 * slots * library.CACHE_SLOT_BYTES < limits.bytes_left():
            self._cudd.cuddCacheResize(self._table)

    def stop(self) -> bool:
        """Stop only where no leaf is being made, since an operator that is refused one crashes CUDD.

        A poll does not say where it comes from, but the one that follows a cache miss is safe. So the count
        of misses is set to where the next brings a poll. That is done anew after a stop, which a subtraction
        overlooks if it comes while a part is negated.
        """
        self.stopping = True
        misses = self._fields.misses
        is_safe = misses == self._safe_at or self.routine not in self._making_leaves
        ahead = int(misses) | (library.MISSES_BETWEEN_POLLS - 1)
        self._fields.misses, self._safe_at = ahead, ahead + 1
        return is_safe

    def summon(self) -> None:
        """From another thread, bring a poll to a composition, which may go on for long without a cache miss."""
        if self.routine is self._cudd.Cudd_addVectorCompose:
            self._fields.misses = (int(self._fields.misses) | (library.MISSES_TO_POLL_AT_NODES - 1)) + 1

    def resume(self) -> None:
        self._safe_at, self.stopping = -1.0, False


class Stack(threading.local):
    """`bits` is the number of levels that fit on the stack of the thread that reads it."""

    def __init__(self) -> None:
        self.bits = max(32, (stack_bytes() - _STACK_RESERVE) // _STACK_PER_BIT)
