"""What keeps a call into CUDD from killing the process: a safe way to stop it, and a bound on its depth."""

import math
import threading

from madd.base import cudd
from madd.runtime import limits
from madd.runtime.system import stack_bytes

MAX_BITS = 16_000  # what the usual stack of 8 MB can take
MAX_CACHE_SLOTS = 2**24
EPSILON = 5e-324  # the one setting with which 0.0 and -0.0 are one leaf and all other doubles survive

_STACK_PER_BIT = 480  # bytes; CUDD recurses once per level, and some routines nest two or three recursions
_STACK_RESERVE = 2**17  # for the caller's frames, and for the Python code of a poll


class Poll:
    """The two halves of a `limits.Watch` that CUDD consults during long operations."""

    def __init__(self, table: int) -> None:
        self._cudd = cudd.library()
        self._table = table
        self._memory = 2 * self._cudd.Cudd_ReadMemoryInUse(table)
        self.lookups: float | None = None  # CUDD's count when this operation was first polled
        self.stopping = False

    def look(self) -> None:
        self.check_limits()
        # CUDD ties its cache to the number of nodes. An operation that outgrows it takes exponential time.
        lookups = self._cudd.Cudd_ReadCacheLookUps(self._table)
        if self.lookups is None:
            self.lookups = lookups
        slots = self._cudd.Cudd_ReadCacheSlots(self._table)
        outgrown = slots < MAX_CACHE_SLOTS and lookups - self.lookups > 2 * slots
        if outgrown and 4 * slots * cudd.CACHE_SLOT_BYTES < limits.bytes_left():
            self._cudd.cuddCacheResize(self._table)

    def check_limits(self) -> None:
        """CUDD never hands memory back, so work that fits in what it has passes any limit on memory."""
        memory = self._cudd.Cudd_ReadMemoryInUse(self._table)
        if memory > self._memory or limits.seconds_left() < 0:
            self._memory = max(memory, self._memory)
            limits.check("operating on ADDs")

    def stop(self) -> bool:
        """Stop in two steps, since an operator that is refused a new leaf crashes CUDD.

        The first poll rounds all further leaves to ones that exist and goes on. The next one stops.
        """
        ready = self.stopping
        self._cudd.Cudd_SetEpsilon(self._table, math.inf)
        self._cudd.Cudd_DisableGarbageCollection(self._table)
        self.stopping = True
        return ready

    def resume(self) -> None:
        """Undo a stop, and forget the wrong results that were cached during it."""
        self._cudd.Cudd_SetEpsilon(self._table, EPSILON)
        self._cudd.Cudd_EnableGarbageCollection(self._table)
        self._cudd.cuddCacheFlush(self._table)
        self._cudd.Cudd_ClearErrorCode(self._table)
        self._cudd.cuddGarbageCollect(self._table, 1)
        self.stopping = False


class Stack(threading.local):
    """`bits` is the number of levels that fit on the stack of the thread that reads it."""

    def __init__(self) -> None:
        self.bits = max(32, (stack_bytes() - _STACK_RESERVE) // _STACK_PER_BIT)
