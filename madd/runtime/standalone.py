"""A loop as a C function in object code, which runs in a process that has not imported numba.

The function is a numba `cfunc` whose parameters are the numbers and arrays within the loop's arguments, and an
address for each result. It puts the arguments together again and calls the loop. The arrays that it makes have no
owner, so LLVM drops all counting of references, and with it the need for numba's run-time library.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from madd.runtime import machine_code

# The words of NumPy's C structure `PyArrayObject` that point to an array's items, its shape and its strides.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // np.intp().itemsize + i for i in (0, 2, 3))


def object_code(numba: Any, loop: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[bytes, bool]:
    """The code of a `NativeLoop` for arguments like these, and whether it runs without numba."""
    types, parameters = numba.types, dict[str, Any]()
    names: dict[str, Any] = {"carray": numba.carray, "np": np}

    def parameter(kind: Any) -> str:
        parameters[name := f"x{len(parameters)}"] = kind
        return name

    def rebuilt(given: Any) -> tuple[str, Any]:
        """The source that undoes `_flattened`, and the type that it gives."""
        if isinstance(given, np.ndarray):
            layout = "C" if given.flags.c_contiguous else "A"
            kind = types.Array(numba.from_dtype(given.dtype), given.ndim, layout)
            return _view(parameter(types.CPointer(types.voidptr)), given), kind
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
    targets = ", ".join(f"carray({parameter(types.CPointer(each))}, 1)[0]" for each in results)
    exec(f"def entry({', '.join(parameters)}): {targets or '_'} = loop{source}", names)
    entry = numba.cfunc(types.void(*parameters.values()), error_model="numpy")(names["entry"])
    code, is_self_contained = machine_code.extracted(entry.inspect_llvm(), entry.native_name)
    letters = (
        "".join("O" if isinstance(x, types.CPointer) else np.dtype(x.name).char for x in side)
        for side in (takes, results)
    )
    return f"{' '.join(letters)} {entry.native_name}\n".encode() + code, is_self_contained


def _view(name: str, like: np.ndarray) -> str:
    """Source for an array without an owner, from the parameter that points to a NumPy array like this one."""

    def extents(word: int) -> str:
        return (
            f"({''.join(f'carray({name}[{word}], {like.ndim}, np.intp)[{i}], ' for i in range(like.ndim))})"
        )

    start, item = f"{name}[{_DATA}]", "np.bool_" if like.dtype == bool else f"np.{like.dtype.name}"
    if like.flags.c_contiguous:
        return f"carray({start}, {extents(_SHAPE)}, {item})"
    return (
        f"np.lib.stride_tricks.as_strided(carray({start}, 1, {item}), {extents(_SHAPE)}, {extents(_STRIDES)})"
    )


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
    return ctypes.py_object if letter == "O" else np.ctypeslib.as_ctypes_type(np.dtype(letter))


def _flattened(arguments: tuple[Any, ...]) -> list[Any]:
    flat: list[Any] = []
    for each in arguments:
        flat += _flattened(each) if isinstance(each, tuple) else (each,)
    return flat
