"""The exceptions that madd raises on purpose."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


class MaddError(Exception):
    """The base of every error that is about the user's input or limits, and not a bug."""


@dataclass(frozen=True)
class Place:
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int | None = None
    column: int | None = None

    @classmethod
    def in_text(cls, file: str, text: str, offset: int) -> "Place":
        """The place of the character at this offset of the file's text."""
        return cls(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)


class InputError(MaddError, ValueError):
    """Bad or unsupported input, with the `reason` and any `place` in a file. The command line exits with status 2."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason, place)
        self.reason = reason
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason

    def at(self, place: Place) -> "InputError":
        """This error, at the `place` unless it already knows better."""
        self.place = self.place or place
        return self


class UndefinedValue(InputError, ArithmeticError):
    """An operation would give NaN."""


class LimitReached(MaddError):
    """The work stopped at a limit. The command line exits with status 3.

    `best` holds what was known by then, such as bounds on a value, and `solution` a policy short of the optimum.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.best: dict[str, Any] = {}
        self.solution: Any = None


class TimeLimit(LimitReached, TimeoutError):
    """The time limit was reached."""


class MemoryLimit(LimitReached, MemoryError):
    """The memory limit was reached."""


def unknown(kind: str, name: object, known: Iterable[object], place: Place | None = None) -> InputError:
    """The error for a name that is not among the known ones, with the likeliest correction."""
    from difflib import get_close_matches

    names = [str(each) for each in known]
    if close := get_close_matches(str(name), names, n=1):
        hint = f"; did you mean '{close[0]}'?"
    elif names:
        hint = f"; expected one of {', '.join(names[:8])}{', ...' if len(names) > 8 else ''}"
    else:
        hint = ""
    return InputError(f"unknown {kind} '{name}'{hint}", place)


@contextmanager
def placed(place: Place | Callable[[], Place] | None) -> Iterator[None]:
    """Say where a block's errors are, unless they know better. A function is asked only if there is one."""
    try:
        yield
    except InputError as error:
        error.place = error.place or (place() if callable(place) else place)
        raise


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Say what a block's errors are about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error.reason}", error.place) from None
