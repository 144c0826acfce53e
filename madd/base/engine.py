"""One CUDD manager, with references that are safe from threads, garbage collection and Ctrl-C.

CPython raises KeyboardInterrupt only as a function starts, as a call returns or as a loop turns. So a
step that must not be cut in two is a chain of built-in iterators, or statements with no call between them.
"""

import ctypes
import threading
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat, starmap, tee
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base import cudd
from madd.base.guards import EPSILON, MAX_BITS, Poll, Stack
from madd.runtime import limits
from madd.runtime.errors import InputError, LimitReached, MaddError

Addresses = NDArray[np.int64]

_BATCH = 2**14  # nodes made between two looks at the limits

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))
_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Node:
    """A claim on the node at `address`, or on other memory of CUDD. Keep it for as long as that is in use."""

    __slots__ = ("__del__", "address")
    address: int

    def __init__(self, release: Callable[[], None]) -> None:
        # A built-in finaliser runs no bytecode, in which Ctrl-C could be lost. Hidden from the cycle
        # collector, it runs only after the finalisers of a cycle, which may still use their ADDs.
        self.__del__ = release
        _untrack(self)


class Engine:
    """Operations on ADDs over numbered bits. It does not check for NaN: callers rule that out."""

    def __init__(self) -> None:
        self.cudd = cudd.library()
        self.table: int = self.cudd.Cudd_Init(0, 0, 256, 2**16, 2**30)
        self._claim = Node(partial(self.cudd.Cudd_Quit, self.table))
        self.cudd.Cudd_SetEpsilon(self.table, EPSILON)
        self.lock = threading.RLock()
        self.bits: list[int] = []  # the address of each bit's own ADD
        self.released: deque[int] = deque()
        self._busy = False
        self._stack = Stack()
        self._poll = Poll(self.table)
        self._start_watch()
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def _start_watch(self) -> None:
        watch = self._watch = limits.Watch(self._poll.look, self._poll.stop)
        self.cudd.Cudd_RegisterTerminationCallback(self.table, watch.address, None)

    def prepare(self) -> None:
        """Make ready for a call into CUDD. The lock must be held."""
        if self._busy:
            raise MaddError("a signal handler or finaliser cannot use a manager during an operation")
        if len(self.bits) > self._stack.bits:
            raise LimitReached(
                f"this thread's stack has room for {self._stack.bits:,} Boolean variables, but the manager "
                f"has {len(self.bits):,}; raise threading.stack_size or `ulimit -s`"
            )
        if self._poll.stopping:
            self._resume()
        if self.released:
            self._release()
        if limits.seconds_left() < 0:
            limits.check("operating on ADDs")

    def _release(self) -> None:
        released = self.released
        while released:
            address = released[0]
            del released[0]
            self.cudd.Cudd_RecursiveDeref(self.table, address)

    def _resume(self) -> None:
        self.cudd.Cudd_RegisterTerminationCallback(self.table, None, None)
        self._start_watch()
        self._release()
        self._poll.resume()

    def claim(self) -> tuple[Node, list[int]]:
        """A list for referenced addresses, and a claim whose end queues them, which is safe at any time."""
        addresses: list[int] = []
        return Node(partial(self.released.extend, addresses)), addresses

    def _run(self, routine: Callable[..., Any], *arguments: Any, gives_node: bool = True) -> Node:
        node, result = self.claim()
        with self.lock:
            self.prepare()
            call = starmap(routine, (arguments,))
            self._poll.lookups = None
            try:
                self._busy = True
                [node.address] = call
                if gives_node and node.address:
                    result += (node.address,)
                    self.cudd.Cudd_Ref(node.address)
            finally:
                self._busy = False
                if self._poll.stopping:  # tidying up takes time, so it waits for the next operation
                    self.released += result
                    del result[:]
                    self._watch.raise_if_tripped()
        if not node.address:
            raise MaddError(f"CUDD failed in {routine.__name__}")
        return node

    def _make(self, claimed: list[int], routine: Callable[..., int], *columns: Iterable[Any]) -> None:
        """Append a referenced node for each row of arguments, with no poll and no Ctrl-C in between."""
        made, again = tee(map(routine, repeat(self.table), *columns))
        referenced = map(itemgetter(0), zip(made, map(self.cudd.Cudd_Ref, again)))
        with self.lock:
            self.prepare()
            self._poll.check_limits()
            try:
                self.cudd.Cudd_RegisterTerminationCallback(self.table, None, None)
                claimed += referenced
            finally:
                self.cudd.Cudd_RegisterTerminationCallback(self.table, self._watch.address, None)

    def _make_many(self, claimed: list[int], routine: Callable[..., int], *columns: Any) -> Addresses:
        first = len(claimed)
        for start in range(0, len(columns[0]), _BATCH):
            self._make(claimed, routine, *(column[start : start + _BATCH].tolist() for column in columns))
        return np.array(claimed[first:], np.int64)

    def leaves(self, claimed: list[int], values: NDArray[np.float64]) -> Addresses:
        return self._make_many(claimed, self.cudd.Cudd_addConst, values)

    def tests(self, claimed: list[int], bit: int, then: Addresses, otherwise: Addresses) -> Addresses:
        """A test of the bit above each pair of nodes, all of which must lie below it in the order."""
        result, differ = then.copy(), then != otherwise
        then, otherwise = then[differ], otherwise[differ]
        bits = np.full(len(then), bit)
        result[differ] = self._make_many(claimed, self.cudd.cuddUniqueInter, bits, then, otherwise)
        return result

    def hold(self, address: int) -> Node:
        """Another claim on a node that is already claimed."""
        return self._run(int, address)

    def add_bits(self, count: int) -> range:
        """New bits at the bottom of the order."""
        with self.lock:
            bits = range(len(self.bits), len(self.bits) + count)
            if bits.stop > MAX_BITS:
                raise InputError(f"a manager holds at most {MAX_BITS:,} Boolean variables or bits of others")
            self._make(self.bits, self.cudd.Cudd_addIthVar, bits)
        return bits

    def constant(self, value: float) -> Node:
        return self._run(self.cudd.Cudd_addConst, self.table, value)

    def apply(self, symbol: str, f: Node, g: Node) -> Node:
        operator = self.cudd.operators[symbol]
        return self._run(self.cudd.Cudd_addApply, self.table, operator, f.address, g.address)

    def is_zero(self, f: Node) -> Node:
        return self._run(self.cudd.Cudd_addCmpl, self.table, f.address)

    def ite(self, test: Node, f: Node, g: Node) -> Node:
        """The test must have no values but 0 and 1."""
        return self._run(self.cudd.Cudd_addIte, self.table, test.address, f.address, g.address)

    def branch(self, bit: int, f: Node, g: Node) -> Node:
        return self._run(self.cudd.Cudd_addIte, self.table, self.bits[bit], f.address, g.address)

    def _cube(self, literals: Mapping[int, int]) -> Node:
        bits = sorted(literals, key=self.level) if len(literals) > 8 else literals
        nodes, phases = array("Q", [self.bits[b] for b in bits]), array("i", [literals[b] for b in bits])
        return self._run(self.cudd.Cudd_addComputeCube, self.table, _start(nodes), _start(phases), len(bits))

    def restrict(self, f: Node, literals: Mapping[int, int]) -> Node:
        cube = self._cube(literals)
        return self._run(self.cudd.Cudd_Cofactor, self.table, f.address, cube.address)

    def sum_out(self, f: Node, bits: Iterable[int]) -> Node:
        cube = self._cube(dict.fromkeys(bits, 1))
        return self._run(self.cudd.Cudd_addExistAbstract, self.table, f.address, cube.address)

    def compose(self, f: Node, replacements: Mapping[int, int]) -> Node:
        """Replace bits, all at once, by the claimed 0/1 ADDs at these addresses.

        Renaming comes here too, since Cudd_addPermute can leak nodes when it is stopped.
        """
        with self.lock:
            vector = array("Q", self.bits)
            for bit, address in replacements.items():
                vector[bit] = address
            return self._run(self.cudd.Cudd_addVectorCompose, self.table, f.address, _start(vector))

    def descend(self, f: Node, choose: Callable[[int, int], int]) -> float:
        """The leaf on the path that takes "then" wherever `choose(bit, address of "else")` is true."""
        routines, address = self.cudd, f.address
        with self.lock:
            while (bit := routines.Cudd_NodeReadIndex(address)) != cudd.LEAF_BIT:
                otherwise = routines.Cudd_E(address)
                address = routines.Cudd_T(address) if choose(bit, otherwise) else otherwise
            return routines.Cudd_V(address)

    def value(self, f: Node) -> float | None:
        """The value of a constant, and None for any other diagram."""
        is_leaf = self.cudd.Cudd_NodeReadIndex(f.address) == cudd.LEAF_BIT
        return self.cudd.Cudd_V(f.address) if is_leaf else None

    def read(self, f: Node) -> tuple[Addresses, NDArray[np.void]]:
        """A diagram's nodes, by address and as copies, as a walk that prefers "then" leaves them."""
        count = ctypes.c_int()
        block: list[int] = []
        with self.lock:
            self.prepare()
            try:
                block += map(self.cudd.cuddNodeArray, [f.address], [ctypes.byref(count)])
                addresses = np.frombuffer(_memory(block[0], 8 * count.value), np.int64).copy()
            finally:
                if block:
                    self.cudd.free(block[0])
            # One view spans all of the nodes; the gaps between them are never touched.
            low, words = int(addresses.min()), int(np.ptp(addresses)) // 8 + 1
            size = cudd.NODE.itemsize
            nodes = np.ndarray(words, f"V{size}", _memory(low, 8 * words + size), strides=(8,))
            return addresses, nodes[(addresses - low) >> 3].view(cudd.NODE)

    def level(self, bit: int) -> int:
        with self.lock:
            return self.cudd.Cudd_ReadPerm(self.table, bit)

    def sift(self, groups: Iterable[range]) -> None:
        """Look for an order with fewer nodes, in which each group of bits stays as it is."""
        with self.lock:
            self.prepare()
            try:
                for bits in groups:
                    self.cudd.Cudd_MakeTreeNode(self.table, bits.start, len(bits), cudd.FIXED_GROUP)
                self._run(self.cudd.Cudd_ReduceHeap, self.table, cudd.SIFT, 0, gives_node=False)
            finally:
                self.cudd.Cudd_FreeTree(self.table)

    def lift(self, bits: Sequence[int], level: int) -> None:
        """Move adjacent bits up to a level. Each at most doubles the number of nodes."""
        with self.lock:
            if self.level(bits[0]) != level:
                self._poll.check_limits()
                order = sorted(range(len(self.bits)), key=self.level)
                rest = [bit for bit in order[level:] if bit not in bits]
                shuffled = array("i", [*order[:level], *bits, *rest])
                self._run(self.cudd.Cudd_ShuffleHeap, self.table, _start(shuffled), gives_node=False)


def _start(items: "array[int]") -> int:
    return items.buffer_info()[0]


def _memory(address: int, size: int) -> memoryview:
    return _view(address, size, 0x100)  # PyBUF_READ
