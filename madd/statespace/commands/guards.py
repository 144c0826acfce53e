"""Finding the enabled commands of a state without trying every guard.

Most conjuncts of guards test one variable. For every few bits of a key, a table gives the set of guards whose
conjuncts on those variables hold, so a few look-ups and intersections settle them all at once.
"""

from collections.abc import Mapping, Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from madd.meta.circuit import Vector, offsets
from madd.model.commands.composition import Overlaps
from madd.model.expressions.terms import Term, chain, operands
from madd.runtime import limits
from madd.statespace.commands.emitter import Field

_CHUNK = 8  # bits of a key that share a table


class Sieve(NamedTuple):
    """Row `first + (key[word] >> shift & mask)` of `sets` is a chunk's set of guards, a bit for each."""

    chunks: Any  # a row of word, shift, mask and first for each
    sets: Any


def sieve(guards: Sequence[Any], fields: Mapping[Term, Field]) -> tuple[Sieve, list[Any]]:
    """The tables for these guards, and what is left to test of each guard that passes them."""
    count = -(-len(guards) // 256) * 256  # the loop takes four words at a time
    overlaps, passes = Overlaps(), dict[Any, Vector]()
    for number, guard in enumerate(guards):
        for atom, bits in overlaps.box(guard).items():
            if type(atom) is Term and atom in fields:
                size = fields[atom].mask + 1
                if atom not in passes:
                    limits.reserve(count * size, "compiling the guards")
                    passes[atom] = np.ones((count, size), bool)
                octets = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
                passes[atom][number] = np.unpackbits(octets, count=size, bitorder="little")
    rests = [chain("and", filterfalse(overlaps.is_exact, operands("and", guard))) for guard in guards]
    possible = np.array([rest != 0 for rest in rests] + [False] * (count - len(guards)))[:, None]

    chunks, sets = [[0, 0, 0]], [_packed(possible)]
    for atom in sorted(passes, key=fields.__getitem__):
        (word, shift, mask, _, _), last = fields[atom], chunks[-1]
        if not last[2] or word != last[0] or shift + mask.bit_length() > last[1] + _CHUNK:
            chunks.append(last := [word, shift, 0])
            sets.append(sets[0])
        last[2] = (1 << shift - last[1] + mask.bit_length()) - 1
        indices = np.arange(last[2] + 1)
        sets[-1] = sets[-1][indices % len(sets[-1])] & _packed(passes[atom])[indices >> shift - last[1]]
    chunks, sets = chunks[len(chunks) > 1 :], sets[len(sets) > 1 :]
    return Sieve(np.column_stack((chunks, offsets(list(map(len, sets)))[:-1])), np.concatenate(sets)), rests


def _packed(passes: Vector) -> Vector:
    """From a row of truth values for each guard, to a row of words for each value."""
    return np.ascontiguousarray(np.packbits(passes.T, axis=1, bitorder="little")).view("<i8").astype(np.int64)
