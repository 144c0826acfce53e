"""Running programs on many states at once, in compiled loops.

The last axis of every array is the batch, which goes through the cells `LANES` columns at a time. All numbers
are single precision: they only rank actions, and no figure that is reported comes from them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from madd.meta.circuit import Vector
from madd.policies.lookahead.programs import Program
from madd.runtime import limits, work
from madd.runtime.kernels import Loop, helper

LANES = 64

_DOING = "looking ahead"
_OVERHEAD = 18  # an operation costs as much as this many more lanes would
_WORK_PER_LANE = 8e-5
_TINY = 1e-12  # smaller probabilities count as none, since their products would be slow denormal numbers
_f, _u = np.float32, np.uint64


class Weighted(NamedTuple):
    """The sum of a program's outputs, each times its weight."""

    program: Program
    weights: Vector


def run(program: Program, inputs: Vector) -> Vector:
    """The program's outputs, a row each, from a row for each of its inputs."""
    count = inputs.shape[1]
    limits.reserve(4 * count * len(program.outputs), _DOING)
    outputs = np.empty((len(program.outputs), count), _f)
    arguments = program, inputs, outputs, _cells(program, count)
    for first, stop in _pieces(program.size, count):
        _RUN(program.size * (stop - first), first, stop, *arguments)
    return outputs


def look_ahead(
    step: Program, ending: Weighted, discount: float, inputs: Vector, later: Vector, derive: bool = False
) -> tuple[Vector, Vector]:
    """What each column of `inputs` is worth; and, if asked to `derive`, the derivatives of that by its actions.

    `step` takes marginals and the probabilities of actions, and gives the next marginals, the reward and the chance
    of going on. It runs on the inputs, and then with each row of `later` as its actions. Then the `ending` counts.
    """
    count, depth, last = inputs.shape[1], 1 + len(later), ending.program
    values, slopes = np.empty(count, _f), np.empty((derive * later.shape[1], count), _f)
    pulls = _zeros(derive * max(step.cells, last.cells), count)
    trail = _zeros((depth + 1) * (step.inputs + 2), count).reshape(depth + 1, step.inputs + 2, -1)
    trail[1:depth, last.inputs : step.inputs] = later[:, :, None]
    scratch = _cells(step, count), _cells(last, count), pulls, trail
    arguments = step, last, ending.weights.astype(_f), _f(discount), inputs, values, slopes, *scratch
    function = _LOOK_AHEAD.compiled(0, 0, *arguments)  # never interpreted, which would round otherwise
    size = (1 + 3 * derive) * depth * step.size + (1 + 2 * derive) * (last.size + len(last.outputs))
    for first, stop in _pieces(size, count):
        function(first, stop, *arguments)
    return values, slopes


def cost(size: float, count: int) -> float:
    """The work of so many operations on each of `count` columns."""
    return 30 + _WORK_PER_LANE * size * (count + _OVERHEAD * -(-count // LANES))


def _pieces(size: int, count: int) -> Iterator[tuple[int, int]]:
    """Ranges of columns, between which the work is counted and the limits are checked."""
    piece = LANES * max(1, 2**20 // (size + 1))
    for first in range(0, count, piece):
        work.spend(cost(size, min(piece, count - first)), _DOING)
        yield first, min(first + piece, count)


def _zeros(rows: int, count: int) -> Vector:
    """Scratch for one group of lanes, which starts on a cache line."""
    lanes = min(count, LANES)
    raw = np.zeros(rows * lanes + 16, _f)
    return raw[-raw.ctypes.data // 4 % 16 :][: rows * lanes].reshape(rows, lanes)


def _cells(program: Program, count: int) -> Vector:
    cells = _zeros(program.cells, count)
    cells[program.inputs :][: len(program.constants)] = program.constants[:, None]
    return cells


@helper
def _copy(target: Any, to: Any, source: Any, start: Any, rows: Any, n: Any) -> None:
    """`n` lanes of the first `rows` rows, from column `start` on to column `to` on."""
    for i in range(_u(rows)):
        for lane in range(n):
            target[i, _u(to) + lane] = source[i, _u(start) + lane]


@helper
def _forward(program: Any, inputs: Any, at: Any, cells: Any, n: Any) -> None:
    """Work out the cells for `n` columns of the inputs. Two products at a time save half of the stores."""
    _copy(cells, 0, inputs, at, program.inputs, n)
    starts, left, right = program.starts, program.left, program.right
    first = _u(program.inputs + len(program.constants))
    for i in range(_u(len(starts) - 1)):
        o, t, end = first + i, _u(starts[i]), _u(starts[i + _u(1)])
        a, b = left[t], right[t]
        if (end - t) & _u(1):
            for lane in range(n):
                cells[o, lane] = cells[a, lane] * cells[b, lane]
            t += _u(1)
        else:
            c, d = left[t + _u(1)], right[t + _u(1)]
            for lane in range(n):
                cells[o, lane] = cells[a, lane] * cells[b, lane] + cells[c, lane] * cells[d, lane]
            t += _u(2)
        while t < end:
            a, b, c, d = left[t], right[t], left[t + _u(1)], right[t + _u(1)]
            for lane in range(n):
                cells[o, lane] += cells[a, lane] * cells[b, lane] + cells[c, lane] * cells[d, lane]
            t += _u(2)
        if program.clamped[i]:
            for lane in range(n):
                cells[o, lane] = min(max(cells[o, lane], _f(0)), _f(1))


@helper
def _backward(program: Any, cells: Any, pulls: Any, n: Any) -> None:
    """Reverse-mode differentiation: pass the derivatives `pulls` from the sums down to the inputs."""
    starts, inputs = program.starts, _u(program.inputs)
    first = inputs + _u(len(program.constants))
    for back in range(len(starts) - 1):
        i = _u(len(starts) - 2 - back)
        o = first + i
        for t in range(_u(starts[i]), _u(starts[i + _u(1)])):
            a, b = program.left[t], program.right[t]
            if inputs <= a < first:  # a constant, which is always on the left
                factor = cells[a, 0]
                for lane in range(n):
                    pulls[b, lane] += pulls[o, lane] * factor
            else:
                for lane in range(n):
                    pull = pulls[o, lane]
                    pulls[a, lane] += pull * cells[b, lane]
                    pulls[b, lane] += pull * cells[a, lane]


@helper
def _clear(array: Any, rows: Any) -> None:
    for i in range(_u(rows)):
        for lane in range(_u(array.shape[1])):
            array[i, lane] = 0


def _run(first: int, stop: int, program: Any, inputs: Any, outputs: Any, cells: Any) -> None:
    for at in range(first, stop, LANES):
        n = _u(min(LANES, stop - at))
        _forward(program, inputs, at, cells, n)
        for i, cell in enumerate(program.outputs):
            for lane in range(n):
                outputs[i, _u(at) + lane] = cells[cell, lane]


def _look_ahead(
    first: int,
    stop: int,
    step: Any,
    last: Any,
    weights: Any,
    discount: Any,
    inputs: Any,
    values: Any,
    slopes: Any,
    cells: Any,
    ending: Any,
    pulls: Any,
    trail: Any,
) -> None:
    """`trail[t]` has the inputs of step t, and then its reward and the weight of what follows it."""
    depth, size, reward, weight = len(trail) - 1, _u(last.inputs), _u(step.inputs), _u(step.inputs + 1)
    earned, going = step.outputs[-2], step.outputs[-1]
    for at in range(first, stop, LANES):
        n, worth = _u(min(LANES, stop - at)), values[at:]
        _copy(trail[0], 0, inputs, at, step.inputs, n)
        for t in range(depth):
            now, after = trail[t], trail[t + 1]
            _forward(step, now, 0, cells, n)
            for i in range(size):
                cell = step.outputs[i]
                for lane in range(n):
                    after[i, lane] = min(cells[cell, lane], _f(1)) if cells[cell, lane] > _f(_TINY) else _f(0)
            for lane in range(n):
                now[reward, lane], now[weight, lane] = cells[earned, lane], discount * cells[going, lane]
        _forward(last, trail[depth], 0, ending, n)
        worth[: min(LANES, stop - at)] = 0
        for i, cell in enumerate(last.outputs):
            factor = weights[i]
            for lane in range(n):
                worth[lane] += factor * ending[cell, lane]
        if len(slopes):
            _clear(pulls, len(ending))
            for i, cell in enumerate(last.outputs):
                factor = weights[i]
                for lane in range(n):
                    pulls[cell, lane] += factor
            _backward(last, ending, pulls, n)
        for t in range(depth - 1, -1, -1):
            now, after = trail[t], trail[t + 1]
            if len(slopes):
                _copy(after, 0, pulls, 0, size, n)  # the next marginals give way to their derivatives
                if t < depth - 1:  # computing the cells again is faster than fetching them from memory
                    _forward(step, now, 0, cells, n)
                _clear(pulls, len(cells))
                for i in range(size):
                    cell = step.outputs[i]
                    for lane in range(n):
                        pulls[cell, lane] += now[weight, lane] * after[i, lane]
                for lane in range(n):
                    pulls[earned, lane] += _f(1)
                    pulls[going, lane] += discount * worth[lane]
                _backward(step, cells, pulls, n)
            for lane in range(n):
                worth[lane] = now[reward, lane] + now[weight, lane] * worth[lane]
        _copy(slopes, at, pulls[last.inputs :], 0, len(slopes), n)


_RUN, _LOOK_AHEAD = Loop(_run), Loop(_look_ahead)
