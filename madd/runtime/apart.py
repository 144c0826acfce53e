"""A library call that nothing can stop, run in another process, which limits and Ctrl-C can end."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

import psutil

from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import MemoryLimit

T = TypeVar("T")

_POLL = 0.005  # seconds
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; from madd.runtime.apart import _serve; _serve(int(sys.argv[1]))"
)

# By owner, as a forked process must not share them.
_idle: defaultdict[int, list["_Worker"]] = defaultdict(list)


def apart(doing: str, function: Callable[..., T], *arguments: Any) -> T:
    """The function's result. Its process is kept for the next call, and ends when this one does."""
    idle = _idle[os.getpid()]
    try:
        while (worker := idle.pop()).has_ended:
            worker.end()
    except IndexError:
        worker = _Worker()
    try:
        with setting_up():
            worker.ask(doing, callable, function)  # makes it import the function's module
        result: T = worker.ask(doing, function, *arguments)
    except BaseException:
        worker.end()
        raise
    idle.append(worker)
    return result


class _Worker:
    def __init__(self) -> None:
        self._connection, other = Pipe()
        with other:  # in a session of its own, the terminal's Ctrl-C passes it by
            self._process = psutil.Popen(
                [sys.executable, "-c", _PROGRAM, str(other.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[other.fileno()],
                start_new_session=True,
            )

    def ask(self, doing: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._connection.send((function, arguments))
            while not self._connection.poll(_POLL):
                memory = self._process.memory_info()
                limits.reserve(memory.rss - memory.shared, doing)
            result = self._connection.recv()
        except (EOFError, ConnectionError, psutil.Error):
            raise MemoryLimit(f"a worker died while {doing}, perhaps for lack of memory") from None
        if isinstance(result, Exception):
            raise result
        return result

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def end(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.wait()
        self._connection.close()


def _serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError):
        while True:
            connection.send(_outcome(*connection.recv()))


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error
