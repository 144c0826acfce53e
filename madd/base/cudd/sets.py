"""Sets as BDDs, in a manager of dd's CUDD that holds nothing else.

They go through the same runner as ADDs, and not through dd's own class, whose operations no limit and no
Ctrl-C can end, and whose import takes longer than many whole analyses.
"""

import ctypes
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from madd.base.cudd.guards import Poll
from madd.base.cudd.runner import Node, Runner
from madd.runtime.work import spend

_CALL = 8  # units of counted work, apart from what the sizes add
_BRIEF, _PER_POLL = 2, 250
DOING = "operating on BDDs"


class BDD:
    """A set of assignments to the bits. `-` is the difference, and an empty set is false."""

    __slots__ = ("_node", "address", "sets")

    def __init__(self, sets: "Sets", node: Node) -> None:
        self.sets, self._node, self.address = sets, node, node.address

    def __and__(self, other: "BDD") -> "BDD":
        return self.sets.made(self.sets.cudd.Cudd_bddAnd, self.address, other.address)

    def __or__(self, other: "BDD") -> "BDD":
        return self.sets.made(self.sets.cudd.Cudd_bddOr, self.address, other.address)

    def __sub__(self, other: "BDD") -> "BDD":
        return self.sets.made(self.sets.cudd.Cudd_bddAnd, self.address, other.address ^ 1)

    def __invert__(self) -> "BDD":
        return BDD(self.sets, self.sets.hold(self.address ^ 1))  # an odd address is a complement

    def ite(self, then: "BDD", otherwise: "BDD") -> "BDD":
        return self.sets.made(self.sets.cudd.Cudd_bddIte, self.address, then.address, otherwise.address)

    def and_exists(self, other: "BDD", bits: "BDD") -> "BDD":
        """The intersection, with the bits of this cube quantified away in the same pass."""
        return self.sets.made(self.sets.cudd.Cudd_bddAndAbstract, self.address, other.address, bits.address)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BDD) and self.address == other.address

    def __hash__(self) -> int:
        return self.address

    def __bool__(self) -> bool:
        return self.address != self.sets.false_address

    def __contains__(self, bits: Sequence[int]) -> bool:
        """Whether it holds an assignment to all bits."""
        sets, given = self.sets, array("i", bits).tobytes()
        with sets.lock:
            sets.settle()
            return bool(sets.cudd.Cudd_Eval(sets.table, self.address, given) != sets.false_address)

    @property
    def size(self) -> int:
        return self.sets.count(self._node)

    def count(self, bits: int) -> int:
        """The number of assignments to so many bits, among which are all that it tests."""
        cudd, length = self.sets.cudd, ctypes.c_int()

        def counted() -> int:
            digits = cudd.Cudd_ApaCountMinterm(self.sets.table, self.address, bits, ctypes.byref(length))
            try:
                return reduce(
                    lambda high, low: high << 32 | low, array("I", ctypes.string_at(digits, 4 * length.value))
                )
            finally:
                cudd.free(digits)

        return self.sets.perform(counted)


class _CountingPoll(Poll):
    """An operation may cost far more than its operands' sizes suggest, so a long one is counted as it goes."""

    def look(self) -> None:
        super().look()
        if self.count > _BRIEF:
            spend(_PER_POLL, DOING)


class Sets(Runner):
    """The bits keep the order in which they were added."""

    def __init__(self) -> None:
        super().__init__(_CountingPoll)
        self.false_address: int = self.cudd.Cudd_ReadOne(self.table) ^ 1

    def made(self, routine: Callable[..., Any], *arguments: Any) -> BDD:
        spend(_CALL, DOING)
        return BDD(self, self.run(routine, self.table, *arguments))

    def constant(self, truth: bool) -> BDD:
        return BDD(self, self.hold(self.false_address ^ truth))

    def add_bit(self) -> int:
        self.make(self.bits, self.cudd.Cudd_bddIthVar, [len(self.bits)])
        return len(self.bits) - 1

    def bit(self, number: int) -> BDD:
        return BDD(self, self.hold(self.bits[number]))

    def union(self, parts: Iterable[BDD]) -> BDD:
        return reduce(BDD.__or__, parts, self.constant(False))

    def intersection(self, parts: Iterable[BDD]) -> BDD:
        return reduce(BDD.__and__, parts, self.constant(True))

    def top(self, address: int) -> int:
        """The first bit that a node of a live BDD tests; beyond all bits for a constant."""
        return self.cudd.Cudd_NodeReadIndex(address)

    def branch(self, address: int, bit: int, value: int) -> int:
        """The node for this value of a bit, which lies no lower than the node's first."""
        if self.top(address) != bit:
            return address
        return int((self.cudd.Cudd_T if value else self.cudd.Cudd_E)(address)) ^ (address & 1)
