"""Describing, merging and pruning the files of knowledge bases."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from numbers import Real
from typing import Any

from madd.meta.knowledge_base.connection import VERSION, Unavailable
from madd.meta.knowledge_base.database import Database, StoredResult
from madd.meta.knowledge_base.validation import Damaged
from madd.runtime import limits, progress
from madd.runtime.errors import InputError
from madd.runtime.files import PathLike

_TOTALS = {  # unlike sum, total is a number whatever a damaged record holds
    "entries": "count(*)",
    "bytes": "CAST(total(bytes) AS INTEGER)",
    "seconds": "total(seconds)",
    "uses": "CAST(total(uses) AS INTEGER)",
    "seconds_saved": "total(seconds * uses)",
}
_BATCH_BYTES = 64 * limits.MEGABYTE


def checked_budget(size: float | None) -> int | None:
    if size is not None and not (isinstance(size, Real) and size >= 0):
        raise InputError(f"the budget must be zero or more, not {size}")
    return None if size is None else math.floor(min(size, 2**62))


def info(path: PathLike, check: bool = False) -> dict[str, Any]:
    """The file's version, size and budget, and totals of its entries; with `check`, the damaged too."""
    with _existing(path) as database:
        rows = database.select(f"kind, {', '.join(_TOTALS.values())} FROM entries GROUP BY kind")
        kinds = {str(kind): dict(zip(_TOTALS, totals)) for kind, *totals in rows}
        return {
            "version": VERSION,
            "file_bytes": database.path.stat().st_size,
            "budget": database.budget(),
            **{name: sum(each[name] for each in kinds.values()) for name in _TOTALS},
            **({"damaged": len(_damaged(database))} if check else {}),
            "kinds": kinds,
        }


def merge(into: PathLike, sources: Sequence[PathLike]) -> dict[str, int]:
    """Copy the sound entries that `into` lacks, or has only damaged. The sources are not changed."""
    with ExitStack() as stack:
        databases = [stack.enter_context(_existing(source)) for source in sources]
        listed = [(database, database.keys()) for database in databases]  # refuse before any change
        target = stack.enter_context(closing(Database(into)))
        present = set(target.keys())
        counts = {"added": 0, "present": 0, "damaged": 0}
        added: set[bytes] = set()
        for source, keys in listed:
            batch, size = [], 0
            for done, key in enumerate(keys):
                progress.report("merging entries", done, len(keys))
                if key in added or (key in present and _sound(target, key)):
                    counts["present"] += 1
                elif entry := _sound(source, key):
                    added.add(key)
                    batch.append(entry)
                    size += entry.nbytes
                else:
                    counts["damaged"] += 1
                if size > _BATCH_BYTES:
                    target.write(batch)
                    batch, size = [], 0
            target.write(batch)
        kept = set(target.keys())
    return counts | {
        "added": len(added & kept),
        "evicted": len((present | added) - kept),
        "entries": len(kept),
    }


def prune(path: PathLike, budget: float | None = None) -> dict[str, int]:
    """Remove damaged entries, then those that save least time per byte until the file fits its budget.

    A `budget` in bytes becomes the file's own.
    """
    size = checked_budget(budget)
    with _existing(path) as database:
        before, entries, damaged = database.path.stat().st_size, len(database.keys()), _damaged(database)
        database.compact(without=damaged)
        database.write(budget=size)
        left, after = len(database.keys()), database.path.stat().st_size
    return {
        "damaged": len(damaged),
        "evicted": max(0, entries - len(damaged) - left),
        "entries": left,
        "file_bytes": after,
        "freed_bytes": before - after,
    }


@contextmanager
def _existing(path: PathLike) -> Iterator[Database]:
    with closing(Database(path)) as database:
        try:
            database.path.stat()
        except OSError as error:
            reason = "no such file" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
            raise InputError(f"cannot read the knowledge base: {reason}", database.place) from None
        try:
            yield database
        except Unavailable:
            limits.check("waiting for the knowledge base")
            raise


def _sound(database: Database, key: bytes) -> StoredResult | None:
    try:
        return database.read(key)
    except Damaged:
        return None


def _damaged(database: Database) -> list[bytes]:
    keys, damaged = database.keys(), []
    for done, key in enumerate(keys):
        progress.report("checking entries", done, len(keys))
        if not _sound(database, key):
            damaged.append(key)
    return damaged
