"""Keeping within `ulimit -v`.

Native libraries map far more than they touch, and fail badly if they cannot: OpenBLAS retries for ever, and
LLVM aborts. So room is made sure of before they load.
"""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from madd.runtime.errors import MemoryLimit
from madd.runtime.interpreter import holding
from madd.runtime.system import addressable_bytes, cores, memory_in_use, use_one_heap

_MEGABYTE = 2**20
_SPARE = 48 * _MEGABYTE  # for what is mapped unasked: a small library, a thread's stack, a buffer of OpenBLAS

# The megabytes that an import maps, measured on x86-64, apart from OpenBLAS.
_MAPPED = {
    "numpy": 20,
    "scipy.linalg": 20,
    "scipy.special": 20,
    "llvmlite": 180,
    "numba": 40,
    "z3": 50,
    "matplotlib": 40,
}
_BLAS, _BLAS_THREAD = 25, 40
_WITH_SCIPYS_BLAS = ("scipy.linalg", "scipy.special", "numba")  # NumPy has one of its own

_is_guarded = ContextVar("is_guarded", default=False)


def bytes_left() -> float:
    if (bound := addressable_bytes()) == math.inf:
        return bound
    return min(0.9 * bound, bound - _SPARE) - memory_in_use()[0]


def exhausted(when: str) -> MemoryLimit:
    bound = addressable_bytes() / _MEGABYTE
    return MemoryLimit(f"the memory limit of {bound:,.0f} MB of address space (ulimit -v) was reached{when}")


def has_room_for(module: str) -> bool:
    megabytes = _MAPPED[module]
    if module == "numba" and "llvmlite" not in sys.modules:
        megabytes += _MAPPED["llvmlite"]
    if module == "numpy" or (module in _WITH_SCIPYS_BLAS and "scipy.linalg" not in sys.modules):
        megabytes += _BLAS + _BLAS_THREAD * _blas_threads()
    return megabytes * _MEGABYTE <= bytes_left()


def _blas_threads() -> int:
    wanted = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() and 0 < int(wanted) < cores() else cores()


def economise() -> None:
    """For a program's start. Under a bound, give up what is mapped for each thread only to gain a little speed."""
    if addressable_bytes() < math.inf:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        use_one_heap()


@contextmanager
def guarding_imports() -> Iterator[None]:
    """Raise MemoryLimit in place of loading a library that would not fit, whoever imports it in this block."""
    if addressable_bytes() < math.inf and _Guard not in sys.meta_path:
        sys.meta_path.insert(0, _Guard)  # for good, as removing it could derail another thread's import
    with holding(_is_guarded, True):
        yield


class _Guard:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name in _MAPPED and _is_guarded.get() and not has_room_for(name):
            raise exhausted(f" while loading {name}")
