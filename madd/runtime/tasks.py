"""Work on an executor, under the limits of whoever hands it out."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, wait
from typing import Any, TypeVar

from madd.runtime import limits
from madd.runtime.errors import LimitReached

Result = TypeVar("Result")

_POLL = 0.1  # seconds


def results(
    executor: Executor, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], doing: str
) -> Iterator[Result]:
    """The function's result for each tuple of arguments, in order. On an error, waiting tasks are cancelled."""
    futures = []
    try:
        for arguments in tasks:
            futures.append(executor.submit(_within, limits.allowance(), function, *arguments))
        for future in futures:
            while not wait([future], _POLL).done:
                limits.check(doing)
            yield future.result()
    except BrokenExecutor as error:
        raise LimitReached(f"a worker died, perhaps for lack of memory: {error}") from None
    finally:
        for future in futures:
            future.cancel()


def _within(allowance: tuple[Any, Any], function: Callable[..., Result], *arguments: Any) -> Result:
    with limits.limits(*allowance):
        return function(*arguments)
