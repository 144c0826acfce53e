"""A register machine that runs straight-line code on many cases at once.

Values are doubles, and NaN stands for an undefined one. Terms are exact, so numbers that differ by no more than
rounding count as equal wherever that makes a step: in a sum that cancels, a comparison, or a floor.
"""

from enum import IntEnum

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.runtime.kernels import Loop, helper, unsigned

LANES = 64  # cases that an instruction works on before the next one starts

_ROUNDING = 1e-13


class Op(IntEnum):
    """An instruction is an Op, a target register, and operands a, b and c."""

    # The operands are no registers.
    CONSTANT = 0  # table[a]
    INPUT = 1  # column a of the inputs
    UNIFORM = 2  # the a-th random number
    # a is a register.
    OUTPUT = 3  # puts a in column b of the outputs
    TABLE = 4  # table[b + a] if a is a whole number from 0 to c - 1, and else table[b + c]
    NOT = 5
    FLOOR = 6
    ROUND = 7
    EXP = 8
    LN = 9
    # So is b.
    ADD = 10
    MULTIPLY = 11  # also `and`
    OR = 12
    DIVIDE = 13
    POWER = 14
    MIN = 15
    MAX = 16
    LESS = 17
    EQUAL = 18
    DRAW = 19  # the outcome for the uniform a of the lottery at table[b]: its size, bounds and values
    # So is c.
    SELECT = 20  # b if a, else c


def registers_read(op: int) -> int:
    return (op >= Op.OUTPUT) + (op >= Op.ADD) + (op >= Op.SELECT)


@helper
def _snapped(x: float) -> float:
    whole = np.rint(x)
    return whole if abs(x - whole) <= _ROUNDING * abs(x) else x


@helper
def _drawn(table: Vector, uniform: float, start: float) -> float:
    if start != start:
        return start
    first = int(start) + 1
    size = int(table[first - 1])
    low, high = first, first + size - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if uniform < table[middle] else (middle + 1, high)
    return table[low + size]


@helper
def _seldom(op: int, table: Vector, x: float, y: float) -> float:
    """The operations that gain nothing from vector instructions."""
    if op == Op.FLOOR:
        return np.floor(_snapped(x))
    if op == Op.ROUND:
        return np.rint(_snapped(2 * x) / 2)
    if op == Op.EXP:
        return np.exp(x)
    if op == Op.DRAW:
        return _drawn(table, x, y)
    result = np.log(x) if op == Op.LN else np.power(x, y) + 0 * (x + y)
    return result if np.isfinite(result) else np.nan


@Loop
def run(code: Indices, table: Vector, r: Vector, inputs: Indices, uniforms: Vector, outputs: Vector) -> None:
    """Fill a row of outputs for each row of inputs. Operands that are registers are offsets into `r`."""
    for first in range(0, len(inputs), LANES):
        lanes = unsigned(min(LANES, len(inputs) - first))
        for line in range(len(code)):
            op, t = code[line, 0], unsigned(code[line, 1])
            a, b, c = unsigned(code[line, 2]), unsigned(code[line, 3]), unsigned(code[line, 4])
            if op == Op.MULTIPLY:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    r[t + i] = 0.0 if (x == 0) | (y == 0) else x * y
            elif op == Op.SELECT:
                for i in range(lanes):
                    x, y, z = r[a + i], r[b + i], r[c + i]
                    r[t + i] = y if x == 1 else z if x == 0 else x
            elif op == Op.OR:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    r[t + i] = 1.0 if (x == 1) | (y == 1) else x + y
            elif op == Op.ADD:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    r[t + i] = 0.0 if abs(x + y) < _ROUNDING * abs(x) else x + y
            elif op == Op.NOT:
                for i in range(lanes):
                    r[t + i] = 1 - r[a + i]
            elif op == Op.EQUAL:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    is_near = (x == y) | (abs(x - y) < _ROUNDING * abs(x))
                    r[t + i] = np.nan if (x != x) | (y != y) else 1.0 if is_near else 0.0
            elif op == Op.LESS:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    is_less = (x < y) & (y - x >= _ROUNDING * abs(x))
                    r[t + i] = np.nan if (x != x) | (y != y) else 1.0 if is_less else 0.0
            elif op in (Op.MIN, Op.MAX):
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    r[t + i] = x + y if (x != x) | (y != y) else x if (x < y) == (op == Op.MIN) else y
            elif op == Op.DIVIDE:
                for i in range(lanes):
                    x, y = r[a + i], r[b + i]
                    r[t + i] = x / y if y != 0 else np.nan
            elif op == Op.CONSTANT:
                x = table[a]
                for i in range(lanes):
                    r[t + i] = x
            elif op == Op.INPUT:
                for i in range(lanes):
                    r[t + i] = inputs[unsigned(first) + i, a]
            elif op == Op.UNIFORM:
                for i in range(lanes):
                    r[t + i] = uniforms[unsigned(first) + i, a]
            elif op == Op.OUTPUT:
                for i in range(lanes):
                    outputs[unsigned(first) + i, b] = r[a + i]
            elif op == Op.TABLE:
                for i in range(lanes):
                    x = _snapped(r[a + i])
                    is_listed = 0 <= x < c and x == int(x)
                    r[t + i] = table[b + (unsigned(int(x)) if is_listed else c)] if x == x else x
            else:
                for i in range(lanes):
                    r[t + i] = _seldom(op, table, r[a + i], r[b + i])
