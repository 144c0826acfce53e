"""Replay of large circuits on floats, in fused, compiled loops.

Arrays are flat, with the instances of a batch side by side. `lanes` is the shape of the batch; that it
is empty for one instance is part of its type, so the compiler drops the innermost loops there.
Indices are unsigned, which spares the check for negative ones.
"""

import math
from collections.abc import Callable
from functools import cache
from threading import Thread
from typing import Any

import numpy as np

from madd.runtime import limits
from madd.runtime.kernels import Loop
from madd.runtime.system import cores

LANES = 16  # instances in a batch

_SLICE = 1 << 24  # operations between two checks of the limits
_WORTH_A_THREAD = 1 << 19
_u = np.uint64


def sums(
    first: int,
    last: int,
    lanes: Any,
    out: Any,
    cells: Any,
    starts: Any,
    sources: Any,
    weights: Any,
    weight: Any,
) -> None:
    """A stage's sums; with no `starts`, each has two terms."""
    n = _u((*lanes, 1)[0])
    if n == 1 and not len(starts):  # the commonest case, in a loop without branches
        for i in range(_u(first), _u(last)):
            one, two = i + i, i + i + _u(1)
            part = weight[_u(weights[one])] * cells[_u(sources[one])]
            out[i] = part + weight[_u(weights[two])] * cells[_u(sources[two])]
        return
    for i in range(_u(first), _u(last)):
        t, end = (_u(starts[i]), _u(starts[i + _u(1)])) if len(starts) else (i + i, i + i + _u(2))
        o, a, p = i * n, _u(sources[t]) * n, _u(weights[t]) * n
        if end == t + _u(2):
            b, q = _u(sources[t + _u(1)]) * n, _u(weights[t + _u(1)]) * n
            for lane in range(n):
                out[o + lane] = weight[p + lane] * cells[a + lane] + weight[q + lane] * cells[b + lane]
            continue
        for lane in range(n):
            out[o + lane] = weight[p + lane] * cells[a + lane]
        for term in range(t + _u(1), end):
            a, p = _u(sources[term]) * n, _u(weights[term]) * n
            for lane in range(n):
                out[o + lane] += weight[p + lane] * cells[a + lane]


def sums_reversed(
    first: int,
    last: int,
    lanes: Any,
    pull: Any,
    cells: Any,
    starts: Any,
    sources: Any,
    weights: Any,
    weight: Any,
    on_cells: Any,
    on_weights: Any,
) -> None:
    """Pass the derivatives `pull` with respect to a stage's sums on to their cells and weights."""
    n = _u((*lanes, 1)[0])
    for i in range(_u(first), _u(last)):
        if n == 1 and pull[i] == 0:
            continue
        for term in range(_u(starts[i]), _u(starts[i + _u(1)])):
            o, a, p = i * n, _u(sources[term]) * n, _u(weights[term]) * n
            for lane in range(n):
                on_cells[a + lane] += pull[o + lane] * weight[p + lane]
            for lane in range(n):
                on_weights[p + lane] += pull[o + lane] * cells[a + lane]


def maxima(
    first: int,
    last: int,
    lanes: Any,
    out: Any,
    cells: Any,
    starts: Any,
    sources: Any,
    kinds: Any,
    bonus: Any,
    base: Any,
    idle: Any,
) -> None:
    """`base[i]` plus the greatest `cells[sources[t]] + bonus[kinds[t]]` in run i, or `idle[i]` if that is empty."""
    n = _u((*lanes, 1)[0])
    for i in range(_u(first), _u(last)):
        start, end = _u(starts[i]), _u(starts[i + _u(1)])
        for lane in range(n):
            out[i * n + lane] = -np.inf
        for term in range(start, end):
            a, b = _u(sources[term]) * n, _u(kinds[term]) * n
            for lane in range(n):
                out[i * n + lane] = max(out[i * n + lane], cells[a + lane] + bonus[b + lane])
        for lane in range(i * n, i * n + n):
            out[lane] = base[lane] + out[lane] if start < end else idle[lane]


def aligned(shape: tuple[int, ...]) -> Any:
    """Zeros that start on a cache line, so that a batch's rows never straddle one."""
    raw = np.zeros(math.prod(shape) + 8)
    return raw[-raw.ctypes.data // 8 % 8 :][: math.prod(shape)].reshape(shape)


def run(
    loop: Callable[..., None], count: int, terms: int, out: Any, *arrays: Any, threads: bool = True
) -> None:
    """Run one of the loops above over `count` items, on all cores if that pays."""
    lanes = out.shape[1:]
    arguments = (lanes, *(each.reshape(-1) for each in (out, *arrays)))
    function = _loop(loop).compiled(0, 0, *arguments)
    work = terms * math.prod(lanes)
    if work < 2 * _WORTH_A_THREAD:
        function(0, count, *arguments)
        return
    crew = min(cores(), work // _WORTH_A_THREAD) if threads else 1
    cuts = np.linspace(0, count, crew * (1 + work // (crew * _SLICE)) + 1).astype(int).tolist()
    for turn in range(0, len(cuts) - 1, crew):
        limits.check()
        others = [
            Thread(target=function, args=(*cuts[i : i + 2], *arguments)) for i in range(turn + 1, turn + crew)
        ]
        for thread in others:
            thread.start()
        try:
            function(*cuts[turn : turn + 2], *arguments)
        finally:
            for thread in others:
                thread.join()


_loop = cache(Loop)
