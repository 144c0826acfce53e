"""The store under a knowledge base: expansions by third-order key, within a budget of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import takewhile
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from madd.meta.knowledge_base.validation import Fit
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError
from madd.runtime.interpreter import holding
from madd.runtime.limits import MEGABYTE
from madd.runtime.system import at_fork
from madd.runtime.work import spend

Key = tuple[Any, ...]  # a kind, then digests, integers and tuples of those: never a name or a value

_LOOK_UP = 30  # units of counted work, with making the key and using the result
_OVERHEAD = 1500  # bytes of Python objects around an entry's arrays

# One lock for all, so that a fork can wait for it and leave the child no entry half changed.
_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def digest(*arrays: Any) -> bytes:
    """A collision-proof stand-in, within a key, for some integer arrays."""
    hasher = blake2b(digest_size=24)
    for array in arrays:
        hasher.update(np.size(array).to_bytes(8, "little"))
        hasher.update(np.ascontiguousarray(array, "<i8").ravel().data)
    return hasher.digest()


Result = TypeVar("Result")  # anything that has `nbytes`


@dataclass
class Counts:
    """How many abstract results were computed, and how many a knowledge base supplied.

    `reused` counts the results that it held before a call or an `in_use` block, once for each that needed them.
    The orders count every look-up that it answered, even with a result of the same call.
    """

    computed: int = 0
    second_order: int = 0  # for the variables that they were computed for
    third_order: int = 0  # for other variables
    reused: int = 0

    @property
    def total(self) -> int:
        return self.computed + self.second_order + self.third_order

    def to_json(self) -> dict[str, int]:
        return {"computed": self.computed, "reused": self.reused}

    def copy(self) -> "Counts":
        return replace(self)

    def add(self, other: "Counts") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count - getattr(other, name) for name, count in vars(self).items()})


class Lasting(Protocol):
    """Where results outlast the process."""

    def load(self, key: Key, fit: Fit) -> tuple[Any, Hashable] | None: ...

    def save(self, key: Key, result: Any, names: Hashable, seconds: float) -> None: ...

    def flush(self) -> None: ...


@dataclass(slots=True)
class _Kept:
    result: Any
    names: Hashable
    size: int
    used: int  # the total of the counts at its last use


class Memory:
    """Remembers results by `key`, and forgets the least recently used ones to stay within `max_bytes`.

    If there is a file, it gets the results that come with the `seconds` they took, and answers the questions that
    come with a `fit` to check the answer by. The `names` of the variables decide the order at which a reuse counts.
    """

    def __init__(self, max_bytes: int) -> None:
        if not (isinstance(max_bytes, int | float | np.number) and max_bytes >= 0):
            raise InputError(f"max_bytes must be a number, zero or more, not {max_bytes!r}")
        self.max_bytes = max_bytes
        self.nbytes = 0
        self.counts = Counts()
        self._entries: OrderedDict[Key, _Kept] = OrderedDict()
        self._archive: Lasting | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, key: Key, names: Hashable = None, fit: Fit | None = None) -> Any:
        """For engines: the result under a `key` that passes the `fit`, or None. Counts a use for the `names`."""
        kept = self._entries.get(key) or self._load(key, fit)
        if kept is None:
            return None
        with _lock:
            if names is not None and kept.names == names:
                kept.names = names
                self.counts.second_order += 1
            else:
                self.counts.third_order += 1
            self.counts.reused += self._meet(key)
            kept.used = self.counts.total
            if key in self._entries:
                self._entries.move_to_end(key)
        return kept.result

    def peek(self, key: Key, fit: Fit | None = None) -> Any:
        """As `find` with this `key` and `fit`, without counting a use."""
        kept = self._entries.get(key) or self._load(key, fit)
        return kept and kept.result

    def store(self, key: Key, result: Any, names: Hashable = None, seconds: float | None = None) -> None:
        """For engines: keep under a `key` the `result` that took so many `seconds` for these `names`."""
        self.keep(key, result, names, seconds)
        self._meet(key)
        with _lock:
            self.counts.computed += 1

    def keep(self, key: Key, result: Any, names: Hashable = None, seconds: float | None = None) -> None:
        """As `store` with this `key`, `result`, `names` and `seconds`, without counting it as computed."""
        self._hold(key, result, names)
        if self._archive and seconds is not None:
            self._archive.save(key, result, names, seconds)

    def recall(
        self, key: Key, compute: Callable[[], Result], names: Hashable = None, fit: Fit | None = None
    ) -> Result:
        """`find` with these `names` and `fit`, or else `compute` and store. The `key` must hold all it relies on."""
        spend(_LOOK_UP)
        result: Result | None = self.find(key, names, fit)
        if result is None:
            watch = Stopwatch()
            result = compute()
            self.store(key, result, names, watch.seconds if fit else None)
        return result

    def recent(self, since: Counts) -> dict[Key, Any]:
        """At least the results that were used since the counts stood there, for sending to another process."""
        with _lock:
            latest = takewhile(lambda item: item[1].used > since.total, reversed(self._entries.items()))
            return {key: kept.result for key, kept in latest}

    def flush(self) -> None:
        """Commit new results to the file, if there is one."""
        if self._archive:
            self._archive.flush()

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """A `with` block in which every solve, and every operator on Diagrams, uses this knowledge base."""
        outer, block = _block.get(), _Block(self, set())
        try:
            with holding(_block, block):
                yield self
        finally:
            if outer and outer.memory is self:
                outer.met.update(block.met)
            self.flush()

    def _meet(self, key: Key) -> bool:
        """Note that the innermost `in_use` block has met the result, and say if that is the first time."""
        block = _block.get()
        if block is None or block.memory is not self or (code := hash(key)) in block.met:
            return False
        block.met.add(code)
        return True

    def _load(self, key: Key, fit: Fit | None) -> _Kept | None:
        loaded = self._archive.load(key, fit) if self._archive and fit else None
        return self._hold(key, *loaded) if loaded else None

    def _hold(self, key: Key, result: Any, names: Hashable) -> _Kept:
        size = result.nbytes + _OVERHEAD
        with _lock:
            kept = _Kept(result, names, size, self.counts.total + 1)
            if key in self._entries:
                self.nbytes -= self._entries.pop(key).size
            if size <= self.max_bytes:
                self._entries[key] = kept
                self.nbytes += size
            while self.nbytes > self.max_bytes:
                self.nbytes -= self._entries.popitem(last=False)[1].size
        return kept


@dataclass(frozen=True, slots=True)
class _Block:
    memory: Memory
    met: set[int]  # hashes, as keys would outlast their evicted results


_shared = Memory(64 * MEGABYTE)
_block: ContextVar[_Block | None] = ContextVar("block", default=None)


def current() -> Memory:
    """The knowledge base in use, or else a small one that the whole process shares."""
    return block.memory if (block := _block.get()) else _shared


def chosen() -> Memory | None:
    """The knowledge base that a caller has put in use, if any."""
    return None if current() is _shared else current()
