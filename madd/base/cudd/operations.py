"""ADDs over the numbered bits of one CUDD manager. What is undefined is refused before CUDD can make NaN of it."""

import ctypes
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from math import inf, isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.cudd import library
from madd.base.cudd.guards import MAX_BITS
from madd.base.cudd.runner import Node, Runner
from madd.runtime import limits
from madd.runtime.errors import InputError, UndefinedValue, unknown

Addresses = NDArray[np.int64]

_BATCH = 2**14  # nodes made between two looks at the limits
_READING = 56  # bytes for each node that is read: its address, its copy, and two steps of an index

# The pairs of infinite operands that an operator is undefined for.
_UNDEFINED: dict[str, tuple[Any, ...]] = {
    "+": ("inf + (-inf)", (inf, -inf), (-inf, inf)),
    "-": ("inf - inf", (inf, inf), (-inf, -inf)),
    "/": ("inf / inf", *product((inf, -inf), repeat=2)),
}
# The operators that CUDD lacks, in terms of those that it has.
_DERIVED: dict[str, Callable[["Operations", Node, Node], Node]] = {
    "<": lambda self, f, g: self.apply(">", g, f),
    "<=": lambda self, f, g: self.negation(self.apply(">", f, g)),
    ">=": lambda self, f, g: self.negation(self.apply(">", g, f)),
    "!=": lambda self, f, g: self.negation(self.apply("==", f, g)),
    "&": lambda self, f, g: self.apply("*", self.truth(f), self.truth(g)),
    "|": lambda self, f, g: self.apply("max", self.truth(f), self.truth(g)),
    "^": lambda self, f, g: self.apply("==", self.negation(f), self.truth(g)),
}

_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Operations(Runner):
    """Each result carries a bound on its values, so that few operands need a search for infinities."""

    def __init__(self) -> None:
        super().__init__()
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def add_bits(self, count: int) -> range:
        """New bits at the bottom of the order."""
        with self.lock:
            bits = range(len(self.bits), len(self.bits) + count)
            if bits.stop > MAX_BITS:
                raise InputError(f"a manager holds at most {MAX_BITS:,} Boolean variables or bits of others")
            self.make(self.bits, self.cudd.Cudd_addIthVar, bits)
        return bits

    def bit(self, number: int) -> Node:
        return self.hold(self.bits[number])

    def level(self, bit: int) -> int:
        with self.lock:
            self.settle()
            return self.cudd.Cudd_ReadPerm(self.table, bit)

    def make_many(self, claimed: list[int], routine: Callable[..., int], *columns: Any) -> Addresses:
        """As `make`, for arrays of any length. Gives the addresses of the nodes."""
        made = np.empty(len(columns[0]), np.int64)
        for start in range(0, len(made), _BATCH):
            batch, first = slice(start, start + _BATCH), len(claimed)
            self.make(claimed, routine, *(column[batch].tolist() for column in columns))
            made[batch] = claimed[first:]
        return made

    def constant(self, value: float) -> Node:
        if isnan(value):
            raise UndefinedValue("an ADD cannot hold NaN")
        return self.run(self.cudd.Cudd_addConst, self.table, value).within(abs(value), value in (0, 1))

    def apply(self, symbol: str, f: Node, g: Node) -> Node:
        if symbol in _DERIVED:
            return _DERIVED[symbol](self, f, g)
        if (
            f.bound == inf == g.bound
            and symbol in _UNDEFINED
            and self._is_infinite(f)
            and self._is_infinite(g)
        ):
            self._refuse(f, g, *_UNDEFINED[symbol])
        match symbol:
            case "+" | "-":
                bound, is_boolean = f.bound + g.bound, False
            case "*":
                bound, is_boolean = f.bound and g.bound and f.bound * g.bound, f.is_boolean and g.is_boolean
            case "min" | "max":
                bound, is_boolean = max(f.bound, g.bound), f.is_boolean and g.is_boolean
            case ">" | "==":
                bound, is_boolean = 1.0, True
            case "/":
                if not (divisor := self.value(g)):
                    self._refuse(f, g, "0 / 0", (0.0, 0.0))
                bound, is_boolean = f.bound / abs(divisor) if divisor and f.bound < inf else inf, False
            case _:
                raise unknown("operator", symbol, (*self.cudd.operators, *_DERIVED))
        node = self.run(
            self.cudd.Cudd_addApply, self.table, self.cudd.operators[symbol], f.address, g.address
        )
        return node.within(bound, is_boolean)

    def _is_infinite(self, f: Node) -> bool:
        return max(map(abs, self.extremes(f))) == inf

    def _refuse(self, f: Node, g: Node, case: str, *pairs: tuple[float, ...]) -> None:
        """Raise if the functions take one of the pairs of values at the same assignment."""
        for a, b in pairs:
            here, there = self.apply("==", f, self.constant(a)), self.apply("==", g, self.constant(b))
            if self.apply("*", here, there).address != self.zero.address:
                raise UndefinedValue(f"the operation meets {case}, which is undefined")

    def negation(self, f: Node) -> Node:
        return self.run(self.cudd.Cudd_addCmpl, self.table, f.address)

    def truth(self, f: Node) -> Node:
        return f if f.is_boolean else self.negation(self.negation(f))

    def ite(self, test: Node, f: Node, g: Node) -> Node:
        if not test.is_boolean:
            test, f, g = self.negation(test), g, f
        node = self.run(self.cudd.Cudd_addIte, self.table, test.address, f.address, g.address)
        return node.within(max(f.bound, g.bound), f.is_boolean and g.is_boolean)

    def _cube(self, literals: Mapping[int, int]) -> Node:
        bits = sorted(literals, key=self.level) if len(literals) > 8 else literals
        nodes, phases = array("Q", [self.bits[b] for b in bits]), array("i", [literals[b] for b in bits])
        return self.run(
            self.cudd.Cudd_addComputeCube, self.table, nodes.tobytes(), phases.tobytes(), len(bits)
        )

    def restrict(self, f: Node, literals: Mapping[int, int]) -> Node:
        cube = self._cube(literals)
        return self.run(self.cudd.Cudd_Cofactor, self.table, f.address, cube.address).like(f)

    def sum_out(self, f: Node, bits: Sequence[int]) -> Node | None:
        """The sum in one pass; or None if partial sums might reach both infinities."""
        terms = 2.0 ** len(bits) if len(bits) < 1024 else inf
        if f.bound * terms == inf:
            low, high = self.extremes(f)
            if low < 0 < high and min(-low, high) * terms == inf:
                return None
        cube = self._cube(dict.fromkeys(bits, 1))
        total = self.run(self.cudd.Cudd_addExistAbstract, self.table, f.address, cube.address)
        return total.within(f.bound and f.bound * terms, False)

    def compose(self, f: Node, replacements: Mapping[int, int]) -> Node:
        """Replace bits, all at once, by the claimed 0/1 ADDs at these addresses.

        Renaming comes here too, since Cudd_addPermute can leak nodes when it is stopped.
        """
        with self.lock:
            vector = array("Q", self.bits)
            for bit, address in replacements.items():
                vector[bit] = address
            arguments = self.table, f.address, vector.tobytes()
            if self.poll.is_large:  # it may never poll, and so never be found lengthy
                return self.in_worker(partial(self.call, self.cudd.Cudd_addVectorCompose, arguments)).like(f)
            return self.run(self.cudd.Cudd_addVectorCompose, *arguments).like(f)

    def evaluate(self, f: Node, literals: Mapping[int, int]) -> float:
        """The value where the bits are as given. Raises KeyError for a bit that is tested but not given."""
        cudd, address = self.cudd, f.address
        with self.lock:
            self.settle()
            while (bit := cudd.Cudd_NodeReadIndex(address)) != library.LEAF_BIT:
                address = cudd.Cudd_T(address) if literals[bit] else cudd.Cudd_E(address)
            return cudd.Cudd_V(address)

    def value(self, f: Node) -> float | None:
        """The value of a constant, and None for any other diagram."""
        is_leaf = self.cudd.Cudd_NodeReadIndex(f.address) == library.LEAF_BIT
        return self.cudd.Cudd_V(f.address) if is_leaf else None

    def extremes(self, f: Node) -> tuple[float, float]:
        """The least and the greatest value. Finding them makes the bound tight."""
        if f.extremes is None:
            records = self.read(f)[1]
            values = records["value"][records["bit"] == library.LEAF_BIT]
            f.extremes = float(values.min()), float(values.max())
            f.bound = max(map(abs, f.extremes))
        return f.extremes

    def read(self, f: Node) -> tuple[Addresses, NDArray[np.void]]:
        """A diagram's nodes, by address and as copies, as a walk that prefers "then" leaves them."""
        return self.perform(partial(self._read, f))

    def _read(self, f: Node) -> tuple[Addresses, NDArray[np.void]]:
        # CUDD ends the process if it cannot have the array. Counting costs two more walks, so it comes last.
        if (most := _READING * self.fields.nodes) > 16 * limits.MEGABYTE and most > limits.bytes_left():
            limits.reserve(_READING * self.cudd.Cudd_DagSize(f.address), "reading an ADD")
        count = ctypes.c_int()
        block: list[int] = []
        try:
            block += map(self.cudd.cuddNodeArray, [f.address], [ctypes.byref(count)])
            addresses = np.frombuffer(_memory(block[0], 8 * count.value), np.int64).copy()
        finally:
            if block:
                self.cudd.free(block[0])
        # One view spans all of the nodes; the gaps between them are never touched.
        low, words = int(addresses.min()), int(np.ptp(addresses)) // 8 + 1
        size = library.NODE_BYTES
        nodes = np.ndarray(words, f"V{size}", _memory(low, 8 * words + size), strides=(8,))
        return addresses, nodes[(addresses - low) >> 3].view(library.NODE)


def _memory(address: int, size: int) -> memoryview:
    return _view(address, size, 0x100)  # PyBUF_READ
