"""A loop as a C function in object code, which runs in a process that has not imported numba.

The function is a numba `cfunc` whose parameters are the numbers, addresses and extents within the loop's arguments,
and an address for each result. It puts the arguments together again and calls the loop. Its arrays have no owner,
so LLVM drops all counting of references, and with it the need for numba's run-time library.
"""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from madd.runtime import machine_code


def object_code(numba: Any, loop: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """The code of a `NativeLoop` for arguments like these. Empty if the loop needs numba to run, as to allocate."""
    types, parameters = numba.types, dict[str, Any]()
    names: dict[str, Any] = {"carray": numba.carray, "strided": np.lib.stride_tricks.as_strided}

    def parameter(kind: Any) -> str:
        parameters[name := f"x{len(parameters)}"] = kind
        return name

    def extents(count: int) -> str:
        return f"({''.join(parameter(types.int64) + ', ' for _ in range(count))})"

    def rebuilt(given: Any) -> tuple[str, Any]:
        """The source that undoes `_flattened`, and the type that it gives."""
        if type(given) is np.ndarray:
            item, axes = numba.from_dtype(given.dtype), given.ndim
            start, shape = parameter(types.CPointer(item)), extents(axes)
            if given.flags.c_contiguous:
                return f"carray({start}, {shape})", types.Array(item, axes, "C")
            return f"strided(carray({start}, 1), {shape}, {extents(axes)})", types.Array(item, axes, "A")
        if not isinstance(given, tuple):
            return parameter(numba.typeof(given)), numba.typeof(given)
        items, maker = list(map(rebuilt, given)), ""
        if type(given) is not tuple:
            names[maker := f"tuple{len(names)}"] = type(given)
        kind = types.BaseTuple.from_types([kind for _, kind in items], type(given))
        return f"{maker}({''.join(source + ', ' for source, _ in items)})", kind

    source, kinds = rebuilt(arguments)
    names["loop"] = numba.njit(tuple(kinds), error_model="numpy")(loop)
    gives = names["loop"].nopython_signatures[0].return_type
    results = [] if gives == types.none else list(gives) if isinstance(gives, types.BaseTuple) else [gives]
    takes = list(parameters.values())
    if not all(isinstance(x, types.Number | types.Boolean | types.CPointer) for x in takes + results):
        return b""
    targets = ", ".join(f"carray({parameter(types.CPointer(each))}, 1)[0]" for each in results)
    exec(f"def entry({', '.join(parameters)}): {targets or '_'} = loop{source}", names)
    entry = numba.cfunc(types.void(*parameters.values()), error_model="numpy")(names["entry"])
    code = machine_code.self_contained(entry.inspect_llvm(), entry.native_name)
    letters = (
        "".join("P" if isinstance(x, types.CPointer) else np.dtype(x.name).char for x in side)
        for side in (takes, results)
    )
    return code and f"{' '.join(letters)} {entry.native_name}\n".encode() + code


class NativeLoop:
    """A loop that is loaded from its `object_code`. A call releases the GIL."""

    def __init__(self, code: bytes) -> None:
        header, _, code = code.partition(b"\n")
        takes, gives, name = header.decode().split(" ")
        self._engine, self._results = machine_code.loaded(code=code), list(map(_c_type, gives))
        kind = ctypes.CFUNCTYPE(None, *map(_c_type, takes), *map(ctypes.POINTER, self._results))
        self._function = kind(self._engine.get_function_address(name))

    def __call__(self, *arguments: Any) -> Any:
        results = [kind() for kind in self._results]
        self._function(*_flattened(arguments), *results)
        values = tuple(each.value for each in results)
        return values if values[1:] else values[0] if values else None


def _c_type(letter: str) -> Any:
    return ctypes.c_void_p if letter == "P" else np.ctypeslib.as_ctypes_type(np.dtype(letter))


def _flattened(arguments: tuple[Any, ...]) -> Iterator[Any]:
    for each in arguments:
        if type(each) is np.ndarray:
            yield from (each.ctypes.data, *each.shape, *(() if each.flags.c_contiguous else each.strides))
        elif isinstance(each, tuple):
            yield from _flattened(each)
        else:
            yield each.item() if isinstance(each, np.generic) else each
