"""What madd asks of the operating system, where systems differ."""

import ctypes
import math
import mmap
import os
import sys
import threading
from collections.abc import Callable

_M_ARENA_MAX = -8

at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **_: None)  # Windows has no forks


def cores() -> int:
    """The number of processors that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def memory_in_use() -> tuple[int, int]:
    """The bytes that this process has mapped, and those that it occupies."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            mapped, resident = file.read().split()[:2]
    except OSError:
        import psutil  # which takes as long to load as a small solve does

        info = psutil.Process().memory_info()
        return info.vms, info.rss
    return int(mapped) * mmap.PAGESIZE, int(resident) * mmap.PAGESIZE


def installed_bytes() -> int:
    """The memory of the machine."""
    if sys.platform == "linux":
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    import psutil

    return psutil.virtual_memory().total


def addressable_bytes() -> float:
    """The bound that `ulimit -v` puts on this process."""
    if sys.platform == "win32":
        return math.inf
    import resource

    bound = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if bound == resource.RLIM_INFINITY else bound


def use_one_heap() -> None:
    """Keep glibc from mapping 64 MB for each thread, here and in the processes that this one starts."""
    os.environ["MALLOC_ARENA_MAX"] = "1"
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def stack_bytes() -> int:
    """The size of this thread's stack, on Linux or macOS."""
    libc, thread = ctypes.CDLL(None), ctypes.c_void_p(threading.get_ident())
    if sys.platform == "darwin":
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return libc.pthread_get_stacksize_np(thread)
    attributes, size = ctypes.create_string_buffer(256), ctypes.c_size_t()
    libc.pthread_getattr_np(thread, attributes)
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return size.value
