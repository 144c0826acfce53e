"""The entries of a knowledge base's file: checksummed byte strings, within a budget."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_128

from madd.meta.knowledge_base.connection import Connection
from madd.meta.knowledge_base.encoding import Bytes
from madd.meta.knowledge_base.validation import require
from madd.runtime import limits

_PIECE = 1 << 18  # bytes in a row: far below SQLite's limit, and few enough to be copied within the cache
_DENSE = 0.9  # the share of a file that entries fill, above which it has no gaps to speak of


@dataclass(frozen=True)
class StoredResult:
    key: bytes
    kind: str
    data: Sequence[Bytes]
    seconds: float  # that it took to compute
    uses: int = 0

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.data))

    @property
    def checksum(self) -> bytes:
        hasher = xxh3_128(self.key)
        for piece in self.data:
            hasher.update(piece.data)
        return hasher.digest()


class Database(Connection):
    """Each method is one transaction. A file that is missing or empty is a knowledge base with no entries."""

    def read(self, key: bytes) -> StoredResult | None:
        """The entry under the key, if any. Raises Damaged unless it is as it was written."""
        with self._transaction() as sql:
            query = "SELECT id, kind, bytes, checksum, seconds, uses FROM entries WHERE key = ?"
            if not (row := sql.execute(query, (key,)).fetchone()):
                return None
            require(tuple(map(type, row)) == (int, str, int, bytes, float, int), "record")
            number, kind, size, checksum, seconds, uses = row
            require(0 <= size <= self.path.stat().st_size, "length")
            limits.reserve(size, "reading the knowledge base")
            data, filled = np.empty(size, np.uint8), 0
            for (piece,) in sql.execute("SELECT data FROM pieces WHERE entry = ? ORDER BY number", (number,)):
                limits.check("reading the knowledge base")
                require(type(piece) is bytes and filled + len(piece) <= size, "length")
                data.data[filled : filled + len(piece)] = piece
                filled += len(piece)
        entry = StoredResult(key, kind, [data], seconds, uses)
        require(filled == size and entry.checksum == checksum, "checksum")
        return entry

    def write(self, entries: Iterable[StoredResult] = (), budget: int | None = None) -> list[StoredResult]:
        """Add or replace entries, and evict to keep to the budget. Returns those that exceed it alone."""
        with self._transaction(writing=True) as sql:
            if budget is not None:
                sql.execute("UPDATE budget SET bytes = ?", (budget,))
            budget, too_large = _budget(sql), []
            for entry in entries:
                if entry.nbytes > budget:
                    too_large.append(entry)
                else:
                    _insert(sql, entry)
            if _occupied(sql) > budget:
                by_worth = "SELECT id FROM entries ORDER BY seconds * (1 + uses) / bytes, id"
                for row in sql.execute(by_worth).fetchall():
                    sql.execute("DELETE FROM entries WHERE id = ?", row)
                    if _occupied(sql) <= budget:
                        break
        return too_large

    def count(self, keys: Iterable[bytes]) -> None:
        """Note a use of each of these entries. That is not worth waiting for."""
        with self._transaction(writing=True, patience=0.05) as sql:
            sql.executemany("UPDATE entries SET uses = uses + 1 WHERE key = ?", zip(keys))

    def compact(self, without: Iterable[bytes] = ()) -> None:
        """Remove entries, and close the gaps that removals have left."""
        with self._transaction(writing=True) as sql:
            sql.executemany("DELETE FROM entries WHERE key = ?", zip(without))
            sql.execute("DELETE FROM pieces WHERE entry NOT IN (SELECT id FROM entries)")
            held = sql.execute("SELECT total(bytes) FROM entries").fetchone()[0]
        # Whole pages go with every commit. VACUUM rewrites the file, and cannot be stopped as it copies back.
        if held < _DENSE * self.path.stat().st_size:
            self._vacuum()

    def select(self, query: str) -> list[Any]:
        with self._transaction() as sql:
            return sql.execute(f"SELECT {query}").fetchall()

    def keys(self) -> list[bytes]:
        return [key for (key,) in self.select("key FROM entries ORDER BY id")]

    def budget(self) -> int:
        """The most bytes that the file may take."""
        with self._transaction() as sql:
            return _budget(sql)


def _insert(sql: sqlite3.Connection, entry: StoredResult) -> None:
    replaced = sql.execute("DELETE FROM entries WHERE key = ? RETURNING uses", (entry.key,)).fetchall()
    uses = max([entry.uses, *(each for (each,) in replaced if type(each) is int)])
    row = entry.key, entry.kind, entry.nbytes, entry.checksum, entry.seconds, uses
    number = sql.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
    # Other programs delete an entry without its pieces, unless they turn foreign keys on.
    sql.execute("DELETE FROM pieces WHERE entry = ?", (number,))
    parts = [np.concatenate(entry.data)] if entry.nbytes <= _PIECE else entry.data
    pieces = (part[start : start + _PIECE].data for part in parts for start in range(0, len(part), _PIECE))
    sql.executemany("INSERT INTO pieces VALUES (?, ?, ?)", ((number, *each) for each in enumerate(pieces)))


def _budget(sql: sqlite3.Connection) -> int:
    return int(sql.execute("SELECT total(bytes) FROM budget").fetchone()[0])


def _occupied(sql: sqlite3.Connection) -> int:
    """The size that the file will have after this transaction."""
    pages, free, size = (
        sql.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
