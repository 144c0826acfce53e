"""Exact arithmetic for machine code.

Machine code computes with integers only. Any other value is its index in a table, and an operation on it is
worked out in Python, once for each pair of operands. A model has few distinct probabilities and rewards, so
that costs next to nothing, and they stay exact, or open in their parameters.
"""

import ctypes
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.runtime import limits
from madd.runtime.errors import InputError

_SLOTS_LOG = 16

# The computed table: a slot holds an operation, its operands and its result. A miss asks Python.
_LOOKUP = """
define internal i64 @memo(i64 %op, i64 %a, i64 %b) {{
  %h1 = mul i64 %a, -7046029254386353131
  %h2 = add i64 %h1, %b
  %h3 = mul i64 %h2, -4417276706812531889
  %h4 = add i64 %h3, %op
  %h5 = mul i64 %h4, -7046029254386353131
  %index = lshr i64 %h5, {shift}
  %op.at = getelementptr [4 x i64], ptr inttoptr (i64 {slots} to ptr), i64 %index
  %a.at = getelementptr i64, ptr %op.at, i64 1
  %b.at = getelementptr i64, ptr %op.at, i64 2
  %result.at = getelementptr i64, ptr %op.at, i64 3
  %op.held = load i64, ptr %op.at
  %a.held = load i64, ptr %a.at
  %b.held = load i64, ptr %b.at
  %op.differs = xor i64 %op, %op.held
  %a.differs = xor i64 %a, %a.held
  %b.differs = xor i64 %b, %b.held
  %either = or i64 %a.differs, %b.differs
  %differs = or i64 %either, %op.differs
  %is.held = icmp eq i64 %differs, 0
  br i1 %is.held, label %hit, label %miss
hit:
  %held = load i64, ptr %result.at
  ret i64 %held
miss:
  %new = call i64 inttoptr (i64 {ask} to ptr)(i64 %op, i64 %a, i64 %b)
  store i64 %op, ptr %op.at
  store i64 %a, ptr %a.at
  store i64 %b, ptr %b.at
  store i64 %new, ptr %result.at
  ret i64 %new
}}
"""


class Table(list[Any]):
    """Distinct values in the order in which they came."""

    def __init__(self, *first: Any) -> None:
        self._indices: dict[Hashable, int] = {}
        for value in first:
            self.number(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def number(self, value: Any) -> int:
        """A value's index. A float counts as rounded, and so differs from the equal rational."""
        index = self._indices.setdefault((value, type(value) is float), len(self))
        if index == len(self):
            self.append(value)
        return index


class Memo:
    """Operations on one or two integers, which machine code calls as `@memo(operation, a, b)`."""

    def __init__(self) -> None:
        self._operations: list[Callable[[int, int], int]] = []
        self._numbers: dict[Hashable, int] = {}
        self._slots = np.zeros((1 << _SLOTS_LOG, 4), np.int64)
        self._errors: list[Exception] = []
        self._calls: list[tuple[int, int, int, int]] = []
        operations, errors = self._operations, self._errors

        def ask(operation: int, a: int, b: int) -> int:
            try:
                if errors:
                    return 0
                limits.check("working out the model's probabilities and rewards")
                return operations[operation - 1](a, b)
            except Exception as error:  # it cannot pass through machine code
                errors.append(error)
                return 0

        self._ask = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(ask)

    def operation(self, function: Callable[..., int], tables: tuple[Table | None, ...]) -> int:
        """The number of a function whose operands are indices in these tables, or with None plain integers."""

        def apply(a: int, b: int) -> int:
            result = function(*(x if table is None else table[x] for x, table in zip((a, b), tables)))
            calls.append((number, a, b, result))
            return result

        key, number, calls = (function, *map(id, tables)), len(self._operations) + 1, self._calls
        if key not in self._numbers:
            self._operations.append(cache(apply))
            self._numbers[key] = number
        return self._numbers[key]

    def __call__(self, operation: int, a: int, b: int) -> int:
        return self._operations[operation - 1](a, b)

    @property
    def calls(self) -> Indices:
        """A row for each distinct call so far, in order: the operation, its operands and its result."""
        return np.array(self._calls, np.int64).reshape(-1, 4)

    def repeat(self, calls: Indices) -> None:
        """Make another memo's calls, for as long as they have the same results here."""
        with suppress(LookupError, ArithmeticError, TypeError, InputError):  # they may come from a file
            for operation, a, b, result in calls.tolist():
                limits.check("repeating the model's arithmetic")
                if self(operation, a, b) != result:
                    return

    @property
    def code(self) -> str:
        """The definition of `@memo`, in LLVM's language."""
        ask = ctypes.cast(self._ask, ctypes.c_void_p).value
        return _LOOKUP.format(shift=64 - _SLOTS_LOG, slots=self._slots.ctypes.data, ask=ask)

    def check(self) -> None:
        """Raise what an operation raised since the last check. Results since then are void."""
        if self._errors:
            self._slots[:] = 0
            raise self._errors.pop()
