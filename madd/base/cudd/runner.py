"""Calls into one CUDD manager, with references that are safe from threads, garbage collection and Ctrl-C.

CPython raises KeyboardInterrupt only as a function starts, as a call returns or as a loop turns. So a
step that must not be cut in two is a chain of built-in iterators, or statements with no call between them.

CUDD cannot be stopped while it rehashes, collects garbage or takes a partial result apart, which takes seconds
in a large manager. There, all but brief work goes to a worker thread, which the next operation waits for.
"""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat, starmap, tee
from operator import itemgetter
from typing import Any
from weakref import WeakSet

from madd.base.cudd import library
from madd.base.cudd.guards import Lengthy, Poll, Stack
from madd.runtime import limits
from madd.runtime.errors import LimitReached, MaddError
from madd.runtime.interpreter import rare_collections
from madd.runtime.system import at_fork
from madd.runtime.worker_thread import Result, WorkerThread, check_time

_EPSILON = 5e-324  # the one setting with which 0.0 and -0.0 are one leaf and all other doubles survive
_EMPTY_BYTES = 11 * limits.MEGABYTE  # of a new manager; CUDD ends the process if it cannot have them
_BACKLOG = 256  # ended claims that are worth a worker thread

_IN_OPERATION = "a signal handler or finaliser cannot use a manager during an operation"
_TORN = "another thread was using this manager when the process forked; make a new manager"

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))
_runners: "WeakSet[Runner]" = WeakSet()


class Node:
    """A claim on the node at `address`, or on other memory of CUDD. Keep it for as long as that is in use.

    It knows a `bound` on the size of an ADD's values, and whether all are 0 or 1. At first they are taken to be.
    """

    __slots__ = ("__del__", "address", "bound", "extremes", "is_boolean")
    address: int

    def __init__(self, release: Callable[[], None]) -> None:
        # A built-in finaliser runs no bytecode, in which Ctrl-C could be lost. Hidden from the cycle
        # collector, it runs only after the finalisers of a cycle, which may still use their ADDs.
        self.__del__ = release
        _untrack(self)
        self.bound, self.is_boolean = 1.0, True
        self.extremes: tuple[float, float] | None = None

    def within(self, bound: float, is_boolean: bool) -> "Node":
        self.bound, self.is_boolean = bound, is_boolean
        return self

    def like(self, other: "Node") -> "Node":
        """For a node whose values are among the other's."""
        return self.within(other.bound, other.is_boolean)


class Runner:
    """Owns the manager at the address `table`. Whoever looks into that holds `lock`, and calls `settle`."""

    def __init__(self, poll: type[Poll] = Poll) -> None:
        self.cudd = library.library()
        limits.reserve(_EMPTY_BYTES, "making a manager")
        self.table: int = self.cudd.Cudd_Init(0, 0, 256, 2**16, 2**30)
        self._claim = Node(partial(self.cudd.Cudd_Quit, self.table))
        self.cudd.Cudd_SetEpsilon(self.table, _EPSILON)
        self.fields = library.view(self.table)
        self.lock = threading.RLock()
        self.bits: list[int] = []  # the address of each bit's own ADD
        self.released: deque[int] = deque()
        self.poll = poll(self.table)
        self._refusal = ""  # why CUDD cannot be entered now
        self._stack = Stack()
        self._start_watch()
        _runners.add(self)

    def claim(self) -> tuple[Node, list[int]]:
        """A list for referenced addresses, and a claim whose end queues them, which is safe at any time."""
        addresses: list[int] = []
        return Node(partial(self.released.extend, addresses)), addresses

    def run(self, routine: Callable[..., Any], *arguments: Any) -> Node:
        """A claim on the node that a routine gives. An array is passed as bytes, which last as long as the call."""
        with self.lock:
            self._prepare()
            try:
                self._refusal = _IN_OPERATION
                return self.call(routine, arguments)
            except Lengthy:
                pass
            finally:
                self._refusal = ""
            return self.in_worker(partial(self.call, routine, arguments))

    def hold(self, address: int) -> Node:
        """Another claim on a node that is already claimed."""
        return self.run(int, address)

    def count(self, f: Node) -> int:
        """The number of a diagram's nodes."""
        return self.perform(lambda: self.cudd.Cudd_DagSize(f.address))

    def call(self, routine: Callable[..., Any], arguments: tuple[Any, ...], gives_node: bool = True) -> Node:
        """The call itself, for `run` and for jobs in a worker thread."""
        result: list[int] = []
        node, poll = Node(partial(self.released.extend, result)), self.poll
        poll.routine, poll.count = routine, 0
        [node.address] = starmap(routine, (arguments,))
        if gives_node and node.address:
            result += (node.address,)
            self.cudd.Cudd_Ref(node.address)
        if poll.stopping:  # a traceback may keep the claim for long
            self.released += result
            del result[:]
            self._watch.raise_if_tripped()
        if not node.address:
            raise MaddError(f"CUDD failed in {routine.__name__}")
        return node

    def make(self, claimed: list[int], routine: Callable[..., int], *columns: Iterable[Any]) -> None:
        """Append a referenced node for each row of arguments, with no poll and no Ctrl-C in between."""
        made, again = tee(map(routine, repeat(self.table), *columns))
        referenced = map(itemgetter(0), zip(made, map(self.cudd.Cudd_Ref, again)))
        with self.lock:
            self._prepare()
            self.poll.check_limits()
            try:
                self.cudd.Cudd_RegisterTerminationCallback(self.table, None, None)
                claimed += referenced
            finally:
                self.cudd.Cudd_RegisterTerminationCallback(self.table, self._watch.address, None)

    def perform(self, job: Callable[[], Result]) -> Result:
        """Do a job that CUDD may do without polls, in a time that grows with the manager."""
        with self.lock:
            self._prepare()
            return self.in_worker(job) if self.poll.is_large else job()

    def in_worker(self, job: Callable[[], Result]) -> Result:
        """Do a job in another thread. It may use CUDD and `call`, but nothing that takes the lock."""
        with self.lock:
            self.settle()
            ended = len(self.released)  # later ones may be the job's own operands, once it is abandoned

            def tidy_and_work() -> Result:
                self._tidy(ended)
                self.poll.check_limits()
                return job()

            worker = WorkerThread()
            try:
                self._refusal, self.poll.worker, self.poll.routine = _IN_OPERATION, worker, None
                with rare_collections():  # a finaliser that ran in that thread would wait for our lock
                    return worker.run(tidy_and_work)
            finally:
                self._refusal, worker.abandoned = "", True
                if worker.is_running:
                    self.poll.summon()

    def settle(self) -> None:
        """Wait for an abandoned worker to leave CUDD."""
        if self._refusal:
            raise MaddError(self._refusal)
        if self.poll.worker:
            self.poll.worker.wait()
            self.poll.worker = None

    def _prepare(self) -> None:
        if self._refusal or self.poll.worker:
            self.settle()
        if len(self.bits) > self._stack.bits:
            raise LimitReached(
                f"this thread's stack has room for {self._stack.bits:,} Boolean variables, but the manager "
                f"has {len(self.bits):,}; raise threading.stack_size or `ulimit -s`"
            )
        check_time()
        if not self.poll.is_large:
            if self.released or self.poll.stopping:
                self._tidy(len(self.released))
        elif self.poll.stopping or len(self.released) > _BACKLOG:
            self.in_worker(lambda: None)
            self.settle()

    def _tidy(self, ended: int) -> None:
        """Drop the references of so many ended claims, and clear up after a stop."""
        released = self.released
        while ended and released:
            address = released[0]
            del released[0]
            self.cudd.Cudd_RecursiveDeref(self.table, address)
            ended -= 1
        if self.poll.stopping:
            self.cudd.Cudd_RegisterTerminationCallback(self.table, None, None)
            self._start_watch()
            self.poll.resume()

    def _start_watch(self) -> None:
        watch = self._watch = limits.Watch(self.poll.look, self.poll.stop)
        self.cudd.Cudd_RegisterTerminationCallback(self.table, watch.address, None)


def _refuse_torn_managers() -> None:
    """In the child of a fork, another thread that was in the middle of an operation never finishes it."""
    for each in _runners:
        if not (each.poll.worker and each.poll.worker.is_running) and each.lock.acquire(blocking=False):
            each.lock.release()
        else:
            each.lock, each._refusal = threading.RLock(), _TORN


at_fork(after_in_child=_refuse_torn_managers)
