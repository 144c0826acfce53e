"""Long work says how far it is; whoever listens decides how to show that."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from madd.runtime import limits

Listener = Callable[[str, float, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(doing: str, done: float, total: float | None = None) -> None:
    """Note that `done` of `total` is done, and check the limits. `doing` reads after "while"."""
    limits.check(doing)
    if listener := _listener.get():
        listener(doing, done, total)


def muted() -> AbstractContextManager[None]:
    """Drop the reports of this block, which is one of many parts of the work."""
    return listening(lambda doing, done, total: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the reports of this block to `listener(doing, done, total)`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
