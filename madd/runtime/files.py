"""Reading text, and writing files so that a failure loses nothing."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import combinations, islice
from pathlib import Path
from typing import Any, TextIO

from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.interpreter import holding

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 256 * 2**20
MAX_JSON_BRACKETS = 20_000_000
MAX_JSON_DEPTH = 200

_PIECE = 2**20  # bytes

_outputs: ContextVar[tuple[PathLike, ...]] = ContextVar("outputs", default=())


def as_path(given: object) -> str:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"expected a file's name, found {type(given).__name__}")
    return os.fspath(given)


@contextmanager
def to_be_written(outputs: Iterable[PathLike]) -> Iterator[None]:
    """Name a block's outputs beforehand. They must be different files, and the block may read none of them.

    So an input is refused as soon as it is opened, however it was found, and before any work is spent on it.
    """
    paths = tuple(outputs)
    for first, second in combinations(paths, 2):
        if _is_same(first, second):
            also = "" if first == second else f", also as {first}"
            raise InputError(
                f"the file is named twice for writing{also}; give one another name", Place(str(second))
            )
    with holding(_outputs, paths):
        yield


@contextmanager
def browsing() -> Iterator[None]:
    """For a search among files, which does not make them inputs: an earlier run's output may be one of them."""
    with to_be_written(()):
        yield


def _is_same(first: PathLike, second: PathLike) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:  # one is yet to be made
        return os.path.realpath(first) == os.path.realpath(second)


def as_input(path: PathLike) -> None:
    """Refuse a file that is to be written."""
    for output in _outputs.get():
        if _is_same(path, output):
            raise InputError(
                f"this file is an input, and writing {output} would overwrite it; give the output another name",
                Place(str(path)),
            )


def read_bytes(path: PathLike) -> bytes:
    as_input(path)
    try:
        with open(as_path(path), "rb") as file:  # in pieces, as a read maps all that it may return
            data = b"".join(islice(iter(lambda: file.read(_PIECE), b""), MAX_FILE_BYTES // _PIECE + 1))
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", Place(str(path))) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MB", Place(str(path)))
    return data


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, with every line end as a newline.

    Other bytes become U+FFFD, which is harmless in a comment; readers refuse it anywhere else.
    """
    text = read_bytes(path).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("expected UTF-8 text, found UTF-16 or binary data", Place(str(path)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, deepest: int = MAX_JSON_DEPTH, **hooks: Any) -> Any:
    """`json.loads`, within the limits. Its values take many times the memory of their text."""
    brackets = text.count("[") + text.count("{")
    if brackets > MAX_JSON_BRACKETS:
        raise InputError(f"the JSON is over the limit of {MAX_JSON_BRACKETS:,} lists and objects")
    limits.reserve(100 * brackets + 40 * text.count(","), "reading JSON")
    if brackets > deepest and _depth(text) > deepest:
        raise InputError(f"the JSON is nested over the limit of {deepest:,} levels")
    # A hook in Python is where the decoder, which is in C, hears Ctrl-C.
    return json.loads(text, **{"parse_int": lambda digits: int(digits), **hooks})


def _depth(text: str) -> int:
    """How deeply the brackets outside strings nest."""
    import numpy as np

    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    others = bytes(set(range(256)) - set(b'"[{]}'))
    steps = np.frombuffer(unescaped.translate(bytes.maketrans(b'"[{]}', b"\0\1\1\xff\xff"), others), np.int8)
    return int(steps[~np.logical_xor.accumulate(steps == 0)].cumsum(dtype=np.int32).max(initial=0))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))
    if target.exists() and not target.is_file():
        raise InputError("cannot write there: it is not a regular file", Place(str(path)))
    draft = target.with_name(f".{os.urandom(6).hex()}{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield draft
            with draft.open("r+b") as file:  # Windows syncs only files that are open for writing
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno is None:  # a TimeLimit, say, and not the system's complaint
            raise
        raise InputError(f"cannot write the file: {error.strerror}", Place(str(path))) from None


@contextmanager
def _writing(path: PathLike) -> Iterator[TextIO]:
    """UTF-8, with escapes for what it cannot hold, such as the stray bytes of a file's name."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def write_text(path: PathLike, text: str) -> None:
    with _writing(path) as file:
        file.write(text)


def write_csv(path: PathLike, rows: Iterable[Iterable[object]]) -> None:
    """A table. Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    with _writing(path) as file:
        remaining = iter(rows)
        while batch := list(islice(remaining, 4096)):
            limits.check("writing a table")
            csv.writer(file).writerows(map(inert, row) for row in batch)
