"""A hash table that numbers whole arrays of keys at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import Indices
from madd.runtime import limits
from madd.runtime.intrinsics import prefetch, wrapped
from madd.runtime.kernels import Loop, has_machine_code, helper, signed, unsigned

Keys = NDArray[np.uint64]  # a row for each word, a column for each key

_GOLDEN = 0x9E3779B97F4A7C15
_EMPTY = -1
_BATCH = 1 << 16  # keys whose temporaries fit the processor's cache
_COMPILED_FROM = 1 << 18  # keys in a table; so many are worth loading numba
_AHEAD = 24  # keys, whose buckets are on their way to the cache


class HashTable(NamedTuple):
    """A Numbering as loops see it. Its keys are signed."""

    keys: Any
    buckets: Any
    count: Any
    words: Any
    shift: int  # from a key's hash code to its bucket; 0 if the key is that itself


def words(width: int) -> Any:
    """An item for each word of a key. A tuple's length is part of its type, so loops over one word compile away."""
    return (0,) if width == 1 else np.zeros(width, np.int64)


@helper
def number_keys(table: HashTable, keys: Any, numbers: Any, start: int, stop: int, are_new: bool) -> None:
    """Number some keys in their order. The table must have room for them all."""
    stored, buckets, count, width = table.keys, table.buckets, table.count[0], len(table.words)
    for i in range(unsigned(start), unsigned(stop)):
        code = wrapped(0)
        for word in range(width):
            code = wrapped((code ^ code >> 32 ^ wrapped(keys[word, i])) * _GOLDEN)
        code = wrapped((code ^ code >> 32) * _GOLDEN)
        numbers[i] = signed(code >> table.shift) if table.shift else keys[0, i]
    for i in range(unsigned(start), unsigned(min(start + _AHEAD, stop))):
        prefetch(buckets, numbers[i])
    for i in range(unsigned(start), unsigned(stop)):
        prefetch(buckets, numbers[unsigned(min(signed(i) + _AHEAD, stop - 1))])
        if not are_new:
            rival = buckets[unsigned(numbers[unsigned(min(signed(i) + _AHEAD // 2, stop - 1))])]
            for word in range(width):
                prefetch(stored, word * stored.shape[1] + rival)
        at = unsigned(numbers[i])
        while buckets[at] != _EMPTY:
            differs = int(are_new)
            for word in range(width):
                differs = differs or stored[word, unsigned(buckets[at])] ^ keys[word, i]
            if not differs:
                break
            at = (at + unsigned(1)) & unsigned(len(buckets) - 1)
        if buckets[at] == _EMPTY:
            for word in range(width):
                stored[word, unsigned(count)] = keys[word, i]
            buckets[at], count = count, count + 1
        numbers[i] = buckets[at]
    table.count[0] = count


_number = Loop(number_keys)


class Numbering:
    """Gives distinct keys the numbers 0, 1, 2, ..., by open addressing with all keys probing in step.

    Once there is a bucket for every key of so many `bits`, a key is its own address.
    """

    def __init__(self, words: int, doing: str = "", bits: int = 64) -> None:
        self._count = np.zeros(1, np.int64)
        self._doing, self._bits = doing, bits
        self._keys: Keys = np.empty((words, 0), np.uint64)
        self._buckets = np.full(2, _EMPTY, np.int32)

    @property
    def count(self) -> int:
        return int(self._count[0])

    @property
    def keys(self) -> Keys:
        return self._keys[:, : self.count]

    def released(self) -> Keys:
        """The keys alone, in an array of their own. The table is of no more use."""
        self._buckets = np.full(2, _EMPTY, np.int32)
        limits.reserve(self.keys.nbytes, self._doing)
        self._keys = self.keys.copy()
        return self._keys

    def table(self, more: int) -> HashTable:
        """For a loop that adds at most so many keys."""
        self._make_room(self.count + more)
        keys = self._keys.view(np.int64)
        return HashTable(keys, self._buckets, self._count, words(len(keys)), self._shift)

    @property
    def _shift(self) -> int:
        return 0 if len(self._buckets) >> self._bits else 65 - len(self._buckets).bit_length()

    def add(self, keys: Keys) -> Indices:
        """The number of each key; keys not seen before get the next free numbers."""
        numbers = np.empty(keys.shape[1], np.int32)
        for start in range(0, len(numbers), _BATCH):
            batch = keys[:, start : start + _BATCH]
            self._make_room(self.count + batch.shape[1])
            found = self._compiled(batch, False) if self.count >= _COMPILED_FROM else self._probe(batch, True)
            numbers[start : start + _BATCH] = found
        return numbers

    def find(self, keys: Keys) -> Indices:
        """The number of each key, or -1."""
        return self._probe(keys, insert=False) if self.count else np.full(keys.shape[1], _EMPTY, np.int32)

    def _home(self, keys: Keys) -> Indices:
        if not self._shift:
            return keys[0].view(np.int64)
        code: Any = np.uint64(0)
        for word in (*keys, 0):
            code = (code ^ code >> 32 ^ word) * np.uint64(_GOLDEN)
        return (code >> self._shift).view(np.int64)

    def _compiled(self, keys: Keys, are_new: bool) -> Indices:
        numbers = np.empty(keys.shape[1], np.int32)
        _number(_COMPILED_FROM, self.table(0), keys.copy().view(np.int64), numbers, 0, len(numbers), are_new)
        return numbers

    def _probe(self, keys: Keys, insert: bool) -> Indices:
        buckets, at = self._buckets, self._home(keys)
        numbers, waiting = None, np.empty(0, int)
        while numbers is None or len(at):
            found = buckets.take(at)
            empty = np.flatnonzero(found == _EMPTY)
            if insert and len(empty):
                spots = at.take(empty)
                buckets[spots] = empty  # of several claims to one bucket, one stands
                winners = empty[buckets.take(spots) == empty]
                buckets[at.take(winners)] = np.arange(self.count, self.count + len(winners))
                self._keys[:, self.count : self.count + len(winners)] = keys.take(winners, axis=1)
                self._count += len(winners)
                found[empty] = buckets.take(spots)
            differs = self._keys[0].take(found) != keys[0]
            for stored, word in zip(self._keys[1:], keys[1:]):
                differs |= stored.take(found) != word
            if not insert:
                differs[empty] = False
            again = np.flatnonzero(differs)
            if numbers is None:
                numbers, waiting = found, again
            else:
                numbers[waiting], waiting = found, waiting.take(again)
            keys, at = keys.take(again, axis=1), (at.take(again) + 1) & (len(buckets) - 1)
        return numbers

    def _make_room(self, count: int) -> None:
        if count <= self._keys.shape[1]:
            return
        capacity = 1 << max(10, (count + count // 2).bit_length())
        if capacity > 2**31:
            limits.reserve(np.inf, self._doing)
        limits.reserve(8 * capacity + 8 * len(self._keys) * count, self._doing)
        known = self.keys
        self._keys = np.empty((len(known), capacity), np.uint64)
        self._buckets, self._count[0] = np.full(2 * capacity, _EMPTY, np.int32), 0
        for start in range(0, known.shape[1], _BATCH):
            limits.check(self._doing)
            batch = known[:, start : start + _BATCH]
            if known.shape[1] < (_BATCH // 64 if has_machine_code() else _COMPILED_FROM):
                self._place(batch)
            else:
                self._compiled(batch, True)

    def _place(self, keys: Keys) -> None:
        """Give new and distinct keys the next numbers, in their order."""
        at, numbers = self._home(keys), np.arange(self.count, self.count + keys.shape[1], dtype=np.int32)
        self._keys[:, self.count : self.count + len(at)], buckets = keys, self._buckets
        self._count += len(at)
        while len(at):
            free = buckets.take(at) == _EMPTY
            buckets[at[free]] = numbers[free]
            again = np.flatnonzero(buckets.take(at) != numbers)
            numbers, at = numbers.take(again), (at.take(again) + 1) & (len(buckets) - 1)
