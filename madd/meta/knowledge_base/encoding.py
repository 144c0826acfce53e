"""Results as bytes. Decoding follows the annotations of the dataclass that is expected, and runs no code.

An entry is the length of a JSON header, the header, and pools of integers. The header holds the result's
fields as nested lists, in which an array is its pool's number and its shape. Small arrays of one type share
a pool. A pool is kept in the narrowest type that holds it, or not at all if it rises in even steps.
"""

import json
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from madd.base.structure import MMADD, Indices
from madd.meta.knowledge_base.validation import Damaged, require
from madd.runtime import limits

Bytes = NDArray[np.uint8]
Take = Callable[..., Indices]

_TYPES = {each.str: each for each in (np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQ")}
_SCALARS = (bool, int, float, str)
_STORED_AS = {"circuit": "mixture"}  # the names of fields in version 1
_OWN_POOL = 1 << 14  # items
_AMPLE = 4 * limits.MEGABYTE  # a pool above this is only packed if there is memory to spare
_WORD = 8  # bytes; every pool starts at a multiple


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """What the constructor takes, if this is a record."""
    if kind is MMADD:
        return {"arities": tuple[int, ...], "levels": Indices, "children": Indices}
    hints = get_type_hints(kind) if is_dataclass(kind) else None
    return {field.name: hints[field.name] for field in fields(kind) if field.init} if hints else {}


@cache
def signature(kind: Any) -> str:
    """The names of a record's fields, all the way down. Entries of another signature are never looked at."""
    if get_origin(kind) in (tuple, UnionType):
        return signature(get_args(kind)[0])
    return "".join(f"{_STORED_AS.get(name, name)}({signature(hint)})" for name, hint in _fields(kind).items())


def encode(result: Any, label: str) -> list[Bytes]:
    """The pieces of an entry, which may share memory with the result. The label comes back with it."""
    pools: dict[Any, tuple[int, list[Indices]]] = {}

    def tree(value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, np.ndarray):
            which = value.dtype if value.size < _OWN_POOL else len(pools) + 0.5
            number, members = pools.setdefault(which, (len(pools), []))
            members.append(value.ravel())
            return number, *value.shape
        if isinstance(value, tuple):
            return [tree(each) for each in value]
        if names := _fields(type(value)):  # type: ignore[arg-type]
            return [tree(getattr(value, name)) for name in names]
        return value.item() if isinstance(value, np.generic) else value

    root = tree(result)
    packed = [_packed(each[0] if len(each) == 1 else np.concatenate(each)) for _, each in pools.values()]
    header = json.dumps([label, [how for how, _ in packed], root], separators=(",", ":")).encode()
    pieces = [np.frombuffer(len(header).to_bytes(_WORD, "little") + header, np.uint8)]
    for _, data in packed:
        pieces += np.zeros(-len(pieces[-1]) % _WORD, np.uint8), data.view(np.uint8)
    return pieces


def _packed(pool: Indices) -> tuple[list[Any], Indices]:
    own = stored = _TYPES[pool.dtype.newbyteorder("<").str]
    if len(pool) and own.itemsize > 1 and (pool.nbytes < _AMPLE or 4 * pool.nbytes < limits.bytes_left()):
        low, high = int(pool.min()), int(pool.max())
        step = max(1, (high - low) // max(1, len(pool) - 1))
        evenly = pool[0] == low and high == low + step * (len(pool) - 1) and max(high, -low) < 2**31
        if evenly and np.array_equal(pool, np.arange(low, high + 1, step, dtype=own)):
            return [own.str, len(pool), low, step], pool[:0]
        narrow = np.min_scalar_type(high if low >= 0 else min(low, -high - 1)).newbyteorder("<")
        if narrow.itemsize < own.itemsize and (own.itemsize == 8 or len(pool) < _OWN_POOL):
            stored = narrow  # widening a large pool again would cost more than reading it
    return [own.str, len(pool), stored.str], np.ascontiguousarray(pool, stored)


def decode(kind: type, data: Bytes) -> tuple[Any, str]:
    """The record of this kind, whose arrays may share memory with the data, and its label."""
    try:
        position = _WORD + int.from_bytes(data[:_WORD].tobytes(), "little")
        label, descriptions, root = json.loads(data[_WORD:position].tobytes())
        pools = []
        for description in descriptions:
            position += -position % _WORD
            pool, size = _unpacked(data[position:], *description)
            pools.append(pool)
            position += size
        taken = [0] * len(pools)

        def take(number: int, *shape: int) -> Indices:
            start = taken[number]
            taken[number] = stop = start + math.prod(shape)
            return pools[number][start:stop].reshape(shape)

        result = _reader(kind)(root, take)
        require(position == len(data) and taken == list(map(len, pools)), "length")
        return result, str(label)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Damaged("wrong layout") from error


def _unpacked(data: Bytes, own: str, count: int, *how: Any) -> tuple[Indices, int]:
    """A pool, and the bytes that it took."""
    kind = _TYPES[own].newbyteorder("=")
    require(0 <= count < 2**33, "length")
    if len(how) == 2:
        low, step = how
        limits.reserve(count * kind.itemsize)
        return np.arange(low, low + step * count, step, dtype=kind), 0
    stored = np.frombuffer(data, _TYPES[how[0]], count)
    if kind.kind == "b":
        return stored.view(np.uint8) != 0, stored.nbytes
    return stored.astype(kind, copy=False), stored.nbytes


@cache
def _reader(hint: Any) -> Callable[[Any, Take], Any]:
    """The function from a node of the header to a value of this annotation."""
    if hint in _SCALARS:

        def scalar(node: Any, take: Take) -> Any:
            require(type(node) is hint, "field")
            return node

        return scalar
    if get_origin(hint) is tuple:
        item = _reader(get_args(hint)[0])
        return lambda node, take: tuple([item(each, take) for each in node])
    if get_origin(hint) is UnionType:
        present = _reader(get_args(hint)[0])
        return lambda node, take: None if node is None else present(node, take)
    if readers := [_reader(each) for each in _fields(hint).values()]:
        return lambda node, take: hint(*[read(each, take) for read, each in zip(readers, node, strict=True)])
    return lambda node, take: take(*node)
