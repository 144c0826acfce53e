"""States, and products of distributions over states, packed into machine words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.model.states import position_type
from madd.statespace.numbering import Keys

_PIECE = 1 << 12  # keys whose fields fit the processor's cache


@dataclass(frozen=True, eq=False)
class Layout:
    """Each variable has a field of bits. It holds a value index, or a flag and a distribution's number.

    So a key stands for a product of distributions, and a key without flags for a state.
    """

    arities: Indices
    words: Indices
    shifts: Keys
    masks: Keys
    flags: Keys  # within the field; 0 for a variable that is never uncertain

    @classmethod
    def of(cls, arities: Sequence[int], distributions: Sequence[int], order: Sequence[int]) -> "Layout":
        """Fields for variables with this many values and uncertain distributions, from low bits to high."""
        fields = np.zeros((4, len(arities)), np.uint64)
        word = used = 0
        for x in order:
            bits = (max(arities[x], distributions[x]) - 1).bit_length()
            flag, width = (1 << bits, bits + 1) if distributions[x] else (0, bits)
            if used + max(width, 1) > 64:
                word, used = word + 1, 0
            fields[:, x] = word, used, (1 << width) - 1, flag
            used += width
        return cls(np.array(arities, np.int64), fields[0].astype(np.int64), fields[1], fields[2], fields[3])

    @cached_property
    def width(self) -> int:
        """The number of words in a key."""
        return int(self.words.max(initial=0)) + 1

    @cached_property
    def bits(self) -> int:
        """How many of a key's low bits are in use."""
        return int(self.pack(self.masks[None, :])[-1, 0]).bit_length() + 64 * (self.width - 1)

    @cached_property
    def position_type(self) -> np.dtype[np.integer]:
        return position_type(int(self.arities.max(initial=1)))

    @cached_property
    def _flag_bits(self) -> Keys:
        return self.pack(self.flags[None, :])

    @cached_property
    def _flag_owners(self) -> Indices:
        owners = np.zeros(64 * self.width, np.int64)
        flagged = np.flatnonzero(self.flags)
        bits = np.bitwise_count((self.flags << self.shifts)[flagged] - np.uint64(1))
        owners[64 * self.words[flagged] + bits] = flagged
        return owners

    def pack(self, matrix: Indices) -> Keys:
        """The keys of rows of value indices or codes."""
        blank = np.zeros((self.width, len(matrix)), np.uint64)
        return self.overwrite(blank, np.arange(len(self.arities)), matrix.T)

    def overwrite(self, keys: Keys, variables: Indices, codes: Indices) -> Keys:
        """The keys with these variables' fields replaced, by a row of codes for each."""
        keys = keys.copy()
        for word in range(self.width):
            rows = np.flatnonzero(self.words[variables] == word)
            shifts = self.shifts[variables[rows]]
            keys[word] &= ~np.bitwise_or.reduce(self.masks[variables[rows]] << shifts)
            for start in range(0, keys.shape[1], _PIECE):
                fields = codes[rows, start : start + _PIECE].astype(np.uint64) << shifts[:, None]
                keys[word, start : start + _PIECE] |= np.bitwise_or.reduce(fields, axis=0)
        return keys

    def field(self, keys: Keys, columns: Indices, variables: Indices) -> Keys:
        """For each i, the code of `variables[i]` in key number `columns[i]`."""
        at = columns if self.width == 1 else self.words.take(variables) * keys.shape[1] + columns
        return (keys.reshape(-1).take(at) >> self.shifts.take(variables)) & self.masks.take(variables)

    def unpack(self, keys: Keys) -> Indices:
        """States as rows of value indices."""
        matrix = np.empty((keys.shape[1], len(self.arities)), self.position_type)
        for start in range(0, len(matrix), _PIECE):
            words = keys[:, start : start + _PIECE].T.take(self.words, axis=1)
            matrix[start : start + _PIECE] = (words >> self.shifts) & self.masks
        return matrix

    def uncertain(self, keys: Keys) -> Indices:
        """How many variables each key leaves uncertain."""
        narrow = np.int16 if self.width < 500 else np.int64
        return np.bitwise_count(keys & self._flag_bits).sum(axis=0, dtype=narrow)

    def first_uncertain(self, keys: Keys) -> Indices:
        """The variable of each key's lowest flag."""
        flagged = keys & self._flag_bits
        bits, base = flagged[-1], np.full(keys.shape[1], 64 * (self.width - 1))
        for word in reversed(range(self.width - 1)):
            here = flagged[word] != 0
            bits, base = np.where(here, flagged[word], bits), np.where(here, 64 * word, base)
        return self._flag_owners.take(base + np.bitwise_count(~bits & (bits - np.uint64(1))))
