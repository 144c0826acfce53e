"""The store under a knowledge base: expansions by third-order key, within a budget of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from madd.runtime.errors import InputError
from madd.runtime.limits import MEGABYTE

Key = tuple[Any, ...]  # a kind, then digests, integers and tuples of those: never a name or a value

_OVERHEAD = 1500  # bytes of Python objects around an entry's arrays


def digest(*arrays: Any) -> bytes:
    """A collision-proof stand-in, within a key, for some integer arrays."""
    hasher = blake2b(digest_size=24)
    for array in arrays:
        hasher.update(np.size(array).to_bytes(8, "little"))
        hasher.update(np.ascontiguousarray(array, "<i8"))
    return hasher.digest()


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Result = TypeVar("Result", bound=Sized)


@dataclass
class Counts:
    """How many abstract results were computed, and how many were reused at each order."""

    computed: int = 0
    second_order: int = 0  # for the variables that they were computed for
    third_order: int = 0  # for other variables

    @property
    def reused(self) -> int:
        return self.second_order + self.third_order

    def copy(self) -> "Counts":
        return replace(self)

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(
            self.computed - other.computed,
            self.second_order - other.second_order,
            self.third_order - other.third_order,
        )


class Memory:
    """Remembers results by key, and forgets the least recently used ones to stay within `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        if not max_bytes >= 0:
            raise InputError(f"max_bytes must be zero or more, not {max_bytes}")
        self.max_bytes = max_bytes
        self.nbytes = 0
        self.counts = Counts()
        self._entries: OrderedDict[Key, tuple[Any, Hashable, int]] = OrderedDict()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, key: Key, names: Hashable = None) -> Any:
        """The result stored under the key, or None. `names` only decides the order at which it counts."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            if names is not None and entry[1] == names:
                self.counts.second_order += 1
            else:
                self.counts.third_order += 1
            return entry[0]

    def peek(self, key: Key) -> Any:
        """The result stored under the key, or None, without counting a use."""
        return self._entries.get(key, (None,))[0]

    def store(self, key: Key, result: Sized, names: Hashable = None) -> None:
        size = result.nbytes + _OVERHEAD
        with self._lock:
            self.counts.computed += 1
            if size > self.max_bytes:
                return
            if key in self._entries:
                self.nbytes -= self._entries.pop(key)[2]
            self._entries[key] = (result, names, size)
            self.nbytes += size
            while self.nbytes > self.max_bytes:
                self.nbytes -= self._entries.popitem(last=False)[1][2]

    def recall(self, key: Key, compute: Callable[[], Result], names: Hashable = None) -> Result:
        """The result stored under the key, computed first if need be. The key must hold all it relies on."""
        result: Result | None = self.find(key, names)
        if result is None:
            result = compute()
            self.store(key, result, names)
        return result

    def recent(self, since: Counts) -> dict[Key, Any]:
        """At least the results that were used since the counts stood there, for sending to another process."""
        passed = self.counts - since
        with self._lock:
            latest = islice(reversed(self._entries.items()), passed.computed + passed.reused)
            return {key: entry[0] for key, entry in latest}

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """Let the operators of diagrams in this block keep their expansions here."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_shared = Memory(64 * MEGABYTE)
_current: ContextVar[Memory] = ContextVar("memory", default=_shared)


def current() -> Memory:
    """The knowledge base in use, or else a small one that the whole process shares."""
    return _current.get()
