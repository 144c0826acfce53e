"""Time and memory limits, enforced one way for Python loops, arrays, compiled loops and CUDD."""

import ctypes
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from time import monotonic
from typing import TypeVar

from madd.runtime import address_space, cgroups, system
from madd.runtime.errors import InputError, MemoryLimit, TimeLimit
from madd.runtime.interpreter import holding

MEGABYTE = 2**20
DEFAULT_SHARE = 0.75  # of the memory of the machine, or of the process's control group
_MEASURE_EVERY = 0.01  # seconds; asking the system for the resident size costs microseconds
_MANY = 2**16  # items

Item = TypeVar("Item")


class CalledOff(Exception):
    """Nobody waits for this work any more."""


@dataclass
class _Budget:
    deadline: float = math.inf
    seconds: float = math.inf
    ceiling: float = math.inf  # on the process's resident bytes
    next_measure: float = 0.0
    is_called_off: Callable[[], bool] | None = None


_unlimited = _Budget()
_budget: ContextVar[_Budget] = ContextVar("budget", default=_unlimited)


def resident() -> int:
    """The bytes of memory that this process occupies."""
    return system.memory_in_use()[1]


@cache
def _default_ceiling() -> float:
    return DEFAULT_SHARE * min(system.installed_bytes(), cgroups.memory_limit())


@contextmanager
def limits(seconds: float | None = None, megabytes: float | None = None) -> Iterator[None]:
    """A `with` block that may take so many `seconds`, and add so many `megabytes` to the process's memory.

    Work past a limit raises TimeLimit or MemoryLimit. None sets no limit, and nested blocks obey the tighter one.
    With no limit on memory, the process may fill three quarters of the machine, or of its container.
    """
    for name, bound in (("time", seconds), ("memory", megabytes)):
        if bound is not None and not (isinstance(bound, Real) and float(bound) >= 0):
            raise InputError(f"the {name} limit must be a number, zero or more, not {bound!r}")
    outer = _budget.get()
    budget = replace(outer, next_measure=0.0)
    if seconds is not None and monotonic() + seconds < outer.deadline:
        budget.deadline, budget.seconds = monotonic() + seconds, seconds
    if megabytes is not None:
        budget.ceiling = min(outer.ceiling, resident() + megabytes * MEGABYTE)
    with holding(_budget, budget):
        yield


def until(is_called_off: Callable[[], bool]) -> AbstractContextManager[None]:
    """End the block with CalledOff once the test holds, for work that no Ctrl-C reaches."""
    return holding(_budget, replace(_budget.get(), is_called_off=is_called_off))


def is_called_off() -> bool:
    return bool((test := _budget.get().is_called_off) and test())


def grace(seconds: float, megabytes: float) -> AbstractContextManager[None]:
    """A little room past the limits, for saying what was found before one was reached."""
    budget = _budget.get()
    ceiling = max(_ceiling(), resident() + megabytes * MEGABYTE)
    return holding(_budget, _Budget(max(budget.deadline, monotonic()) + seconds, budget.seconds, ceiling))


def seconds_left() -> float:
    return _budget.get().deadline - monotonic()


def seconds_given() -> float:
    """The whole of the tightest time limit, which unlike what is left of it is the same on every run."""
    return _budget.get().seconds


def allowance() -> tuple[float | None, float | None]:
    """What is left of the user's limits, as arguments for `limits` in another process."""
    budget = _budget.get()
    return (
        max(0.0, seconds_left()) if budget.deadline < math.inf else None,
        max(0.0, bytes_left() / MEGABYTE) if budget.ceiling < math.inf else None,
    )


def _ceiling() -> float:
    ceiling = _budget.get().ceiling
    return ceiling if ceiling < math.inf else _default_ceiling()


def bytes_left() -> float:
    return min(_ceiling() - resident(), address_space.bytes_left())


def check(doing: str = "") -> None:
    """Raise if a limit has been passed. Cheap enough for every turn of a Python loop."""
    budget, now = _budget.get(), monotonic()
    if now > budget.deadline:
        raise TimeLimit(f"the time limit of {budget.seconds:g} s was reached{_while(doing)}")
    if now > budget.next_measure:
        if is_called_off():
            raise CalledOff
        _require(0, doing)
        budget.next_measure = now + _MEASURE_EVERY


def reserve(size: float, doing: str = "") -> None:
    """Raise before allocating `size` bytes that would not fit."""
    check(doing)
    if size > MEGABYTE:
        _require(size, doing)


def watched(items: Iterable[Item], count: int, doing: str) -> Iterable[Item]:
    """So many items, for a loop in C. If they are many, the limits are checked as they are taken."""

    def checked(item: Item) -> Item:
        check(doing)
        return item

    return map(checked, items) if count > _MANY else items


def _require(size: float, doing: str) -> None:
    if size > address_space.bytes_left():
        raise address_space.exhausted(_while(doing))
    if size > (left := bytes_left()):
        ceiling, verb = (resident() + left) / MEGABYTE, "would be" if size else "was"
        raise MemoryLimit(
            f"the memory limit of {ceiling:,.0f} MB for this process {verb} reached{_while(doing)}"
        )


def _while(doing: str) -> str:
    return f" while {doing}" if doing else ""


class Watch:
    """A C function `int (void *)` that native code polls, and that answers 1 when it should stop.

    An exception cannot pass through C, so the reason for stopping is kept for later. Each poll runs
    `look`, which raises to ask for a stop; from then on the answer is what `stop` returns.
    """

    def __init__(self, look: Callable[[], None] = check, stop: Callable[[], bool] = lambda: True) -> None:
        self._errors: list[BaseException] = []
        answers = _answers(self._errors, look, stop)
        next(answers)
        self.callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(answers.send)
        self.address: int = ctypes.cast(self.callback, ctypes.c_void_p).value or 0

    def raise_if_tripped(self) -> None:
        if self._errors:
            try:
                raise self._errors[-1]  # only a signal can add a second, and it must not be lost
            finally:
                self._errors.clear()


def _answers(
    errors: list[BaseException], look: Callable[[], None], stop: Callable[[], bool]
) -> Generator[bool, object, None]:
    # A generator resumes inside its `try`, so it also catches what a pending signal handler raises.
    # A function would meet Ctrl-C on entry, where ctypes prints the exception and drops it.
    # The outer `try` is for a second signal, which may arrive while the first is being noted.
    started = False
    while True:
        try:
            while True:
                try:
                    if not started:
                        started = True
                        yield False
                    while True:
                        if not errors:
                            look()
                        yield stop() if errors else False
                except GeneratorExit:
                    return
                except BaseException as error:
                    errors += (error,)
        except BaseException as error:
            errors += (error,)
