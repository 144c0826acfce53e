"""Recursive definitions, without the call stack."""

from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any, TypeVar

from madd.runtime import limits

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Recursion = Generator[Key, Value, Value]


def recursive(define: Callable[[Key], Recursion[Key, Value]], memoise: bool = True) -> Callable[[Key], Value]:
    """A function, from a generator that yields an argument to get the value there.

    It uses no call stack and obeys the limits. Memoised, it takes time linear in the distinct arguments.
    """
    known: dict[Key, Value] = {}

    def function(root: Key) -> Value:
        if root in known:
            return known[root]
        stack = [(root, define(root))]
        value: Any = None
        while stack:
            try:
                wanted = stack[-1][1].send(value)
            except StopIteration as done:
                argument, value = stack.pop()[0], done.value
                if memoise:
                    known[argument] = value
                limits.check()
                continue
            value = known.get(wanted)
            if wanted not in known:
                stack.append((wanted, define(wanted)))
        return value

    return function


def each(arguments: Iterable[Key]) -> Generator[Key, Value, list[Value]]:
    """Within a recursive definition, `yield from each(...)` gives the values at several arguments."""
    values = []
    for argument in arguments:
        values.append((yield argument))
    return values
