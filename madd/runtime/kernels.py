"""Loops that are written once, in numba's subset, and run in the interpreter until machine code is worth its start-up.

Loading numba takes longer than a small job does. So loops are interpreted until they have used `PATIENCE` seconds
in all, and compiled from then on, if the memory limit has room for numba. The machine code is stored, and later
processes load it without numba, which pays ten times as soon. A compiled call cannot be interrupted. It therefore
makes a few passes over its arguments, or does a `piece` of longer work, and returns.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import thread_time
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from madd.runtime import address_space, intrinsics, limits, machine_code, standalone
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError
from madd.runtime.files import replacing
from madd.runtime.worker_thread import WorkerThread

PATIENCE = 0.25
_DOING = "loading the compiled loops"
_STEP = 1e-6  # seconds that the interpreter takes for a unit of a job's size
_NUMBA_BYTES = 115 * limits.MEGABYTE  # numba, LLVM and a first loop, which load with no check between them
_COMPILING_BYTES = 64 * limits.MEGABYTE  # for the largest loop; LLVM aborts if it cannot allocate
_ALIKE: dict[type, type] = {np.int64: int, np.longlong: int, np.float64: float, np.bool_: bool}  # to numba

F = TypeVar("F", bound=Callable[..., Any])

_helpers: set[Callable[..., Any]] = set()
_unregistered: list[Callable[..., Any]] = []
_compiling = threading.Lock()
_interpreted_seconds = 0.0
_has_loaded = False  # whether some stored code is in use


def helper(function: F) -> F:
    """Mark a function that loops call."""
    _source(function.__code__.co_filename)
    _helpers.add(function)
    _unregistered.append(function)
    return function


def unsigned(index: int) -> int:
    """An index that compiled code need not check for a sign. It must not be merged with a signed one."""
    return index


def signed(index: int) -> int:
    return index


def expect_heavy_use() -> None:
    """Skip the interpreted runs, when it is already clear that they would be wasted."""
    global _interpreted_seconds
    _interpreted_seconds = max(_interpreted_seconds, PATIENCE)


def has_machine_code() -> bool:
    """Whether compiled loops are in use, so that one more costs little."""
    return _has_loaded or _numba.cache_info().currsize > 0


def has_room_for_numba() -> bool:
    if _numba.cache_info().currsize:
        return True
    return limits.bytes_left() >= _NUMBA_BYTES and address_space.has_room_for("numba")


def _interprets(size: int) -> bool:
    return _interpreted_seconds + size * _STEP < PATIENCE or not has_room_for_numba()


class Loop:
    """A function of numbers, arrays and tuples of those. It may change the arrays, and gives only numbers.

    It must not raise, and is stored only if it allocates nothing, so callers pass its work space.

    Callers put the `size` of the job first. Arrays of objects, such as rationals, are always interpreted.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        _source(function.__code__.co_filename)
        self._function = function
        self._compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._stored = cache(self._read)

    def piece(self) -> int:
        """The units of work that a loop which can be resumed should do in its next call."""
        return 2**21 if self._compiled or not _interprets(0) else 2**12

    def __call__(self, size: int, *arguments: Any) -> Any:
        global _interpreted_seconds
        if _has_loaded or (_interpreted_seconds + size * _STEP >= PATIENCE / 10 and machine_code.has_room()):
            kinds = _kinds(arguments)
            if function := self._compiled.get(kinds):
                return function(*arguments)
            if object not in kinds and (self._stored(kinds) or not _interprets(size)):
                return self.compiled(*arguments)(*arguments)
        start = thread_time()
        try:
            return self._function(*map(self._interpreted, arguments))
        finally:
            _interpreted_seconds += thread_time() - start

    def compiled(self, *arguments: Any) -> Callable[..., Any]:
        """The machine code for arguments like these, which releases the GIL."""
        global _has_loaded
        if function := self._compiled.get(kinds := _kinds(arguments)):
            return function
        with setting_up():
            if code := self._stored(kinds):
                function, _has_loaded = standalone.NativeLoop(code), True
            else:
                limits.reserve(_COMPILING_BYTES if _numba.cache_info().currsize else _NUMBA_BYTES, _DOING)
                # In a thread, as Ctrl-C would leave numba half loaded.
                function = WorkerThread(_DOING).run(lambda: self._compile(arguments, kinds))
        self._compiled[kinds] = function
        return function

    def _read(self, kinds: tuple[Any, ...]) -> bytes | None:
        """The stored code, if there is any."""
        with suppress(OSError):
            if path := _path(self._function, kinds):
                stored = path.read_bytes()
                return stored[32:] if stored == _sealed(stored[32:]) else None
        return None

    def _compile(self, arguments: tuple[Any, ...], kinds: tuple[Any, ...]) -> Callable[..., Any]:
        with _compiling:
            numba = _numba()
            while _unregistered:
                numba.extending.register_jitable(forceinline=True, error_model="numpy")(_unregistered.pop())
        code, is_self_contained = standalone.object_code(numba, self._function, arguments)
        if is_self_contained and (path := _path(self._function, kinds)):
            with suppress(InputError), replacing(path) as draft:
                draft.write_bytes(_sealed(code))
        return standalone.NativeLoop(code)

    def _interpreted(self, given: Any) -> Any:
        """Arrays as memory views, whose items are Python's own numbers."""
        if isinstance(given, np.ndarray):
            return given if given.dtype == object else given.data
        return given._make(map(self._interpreted, given)) if hasattr(given, "_make") else given


def _kinds(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    kinds: list[Any] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            kinds += (object if each.dtype.hasobject else each.dtype.str, each.ndim, each.flags.c_contiguous)
        elif isinstance(each, tuple):
            kinds += (getattr(each, "_fields", len(each)), *_kinds(each))
        else:
            kinds.append(_ALIKE.get(type(each), type(each)))
    return tuple(kinds)


def _sealed(code: bytes) -> bytes:
    """With a checksum in front, since damaged code would crash the process."""
    return hashlib.sha256(code).digest() + code


def _path(function: Any, kinds: tuple[Any, ...]) -> Path | None:
    """Where the code for such arguments is stored: in the first of numba's own folders that can be written."""
    beside = os.path.join(os.path.dirname(function.__code__.co_filename), "__pycache__")
    for folder in filter(None, (os.getenv("NUMBA_CACHE_DIR"), beside, os.path.expanduser("~/.cache/numba"))):
        with suppress(OSError):
            if not folder.startswith("~"):  # which is left if there is no home
                os.makedirs(folder, exist_ok=True)
            if os.access(folder, os.W_OK):
                key = repr((_fingerprint(function), kinds, machine_code.processor())).encode()
                return Path(folder, f"{function.__name__}.{hashlib.sha256(key).hexdigest()[:32]}.loop")
    return None


@cache
def _fingerprint(function: Any) -> str:
    """Of all that a loop's code follows from: the functions and constants that it names, and the compiler."""
    functions, parts = [function], list[Any](_COMPILER)
    for each in functions:
        parts.append((each.__qualname__, _source(each.__code__.co_filename)))
        for name in each.__code__.co_names if each is function or each in _helpers else ():
            if type(value := each.__globals__.get(name)) is FunctionType and value not in functions:
                functions.append(value)
            elif isinstance(value, int | float | tuple | np.generic):
                parts.append(value)
    return repr((parts, object.__basicsize__))


@cache
def _source(file: str) -> bytes:
    """A file's digest. It is first asked for on import, since an upgrade may change the file under a process."""
    try:
        return hashlib.sha256(Path(file).read_bytes()).digest()
    except OSError:  # as for a loop in a notebook, whose code then serves no other process
        return os.urandom(32)


_COMPILER = [
    _source(str(x)) for x in (__file__, intrinsics.__file__, standalone.__file__, machine_code.__file__)
]


@cache
def _numba() -> Any:
    import numba
    import scipy.linalg  # noqa: F401  (numba would import it later, where a refusal leaves numba broken)

    numba.extending.overload(unsigned, strict=False)(lambda index: lambda index: np.uint64(index))
    numba.extending.overload(signed, strict=False)(lambda index: lambda index: np.int64(index))
    intrinsics.register(numba)
    return numba
