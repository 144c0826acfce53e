"""Work in a thread of its own, so that Ctrl-C and the time limit need not wait for native code to return."""

import _thread
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from madd.runtime import limits
from madd.runtime.errors import MemoryLimit

Result = TypeVar("Result")

_STACK_BYTES = 2**23
_GLANCE = 0.01  # seconds between two looks at the clock


def check_time(doing: str = "operating on decision diagrams") -> None:
    if limits.seconds_left() < 0 or limits.is_called_off():
        limits.check(doing)


class WorkerThread:
    """A job under the caller's limits. Once it is `abandoned`, it should stop as soon as it safely can."""

    def __init__(self, doing: str = "operating on decision diagrams") -> None:
        self.abandoned, self._doing = False, doing
        self._running = _thread.allocate_lock()

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def run(self, job: Callable[[], Result]) -> Result:
        """What the job returns or raises. Whatever ends the wait for that abandons the job."""
        outcome: dict[str, Any] = {}
        finished = _thread.allocate_lock()
        finished.acquire()

        def work() -> None:
            with self._running:
                try:
                    if not self.abandoned:
                        outcome["result"] = job()
                except BaseException as error:
                    if not self.abandoned:
                        outcome["error"] = error
            finished.release()

        usual = _thread.stack_size(_STACK_BYTES)
        try:
            try:
                _thread.start_new_thread(copy_context().run, (work,))
            except RuntimeError:
                raise MemoryLimit(f"the system had no room for another thread while {self._doing}") from None
            finally:
                _thread.stack_size(usual)
            while not finished.acquire(timeout=_GLANCE):
                check_time(self._doing)
        finally:
            self.abandoned = True
        if "error" in outcome:
            raise outcome.pop("error")
        return outcome.pop("result")

    def wait(self) -> None:
        """Return when the abandoned job has stopped."""
        while self.is_running:
            check_time(self._doing)
            time.sleep(_GLANCE / 10)
