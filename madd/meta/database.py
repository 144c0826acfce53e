"""A knowledge base's file: checksummed byte strings in SQLite, within a budget.

The rollback journal is used rather than a write-ahead log, so that the file is alone whenever nobody
writes, can be read where it cannot be written, and works on the shared disks of a cluster.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakSet

import numpy as np
from xxhash import xxh3_128

from madd.meta.encoding import Bytes
from madd.meta.validation import require
from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.files import PathLike
from madd.runtime.system import around_fork

VERSION = 1
DEFAULT_BUDGET = 4096 * limits.MEGABYTE
PATIENCE = 30.0  # seconds of waiting for other processes

_MAGIC, _APPLICATION = b"SQLite format 3\0", b"MADD"
_PIECE = 1 << 18  # bytes in a row: far below SQLite's limit, and few enough to be copied within the cache
_TABLES = (
    "CREATE TABLE budget (bytes INTEGER NOT NULL) STRICT",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, kind TEXT NOT NULL, "
    "bytes INTEGER NOT NULL, checksum BLOB NOT NULL, seconds REAL NOT NULL, uses INTEGER NOT NULL) STRICT",
    "CREATE TABLE pieces (entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, "
    "number INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (entry, number)) STRICT",
)

# Closing any handle on a file drops all of the process's locks on it, and a connection must not cross a
# fork. So one lock covers every transaction of the process, and a fork closes the connections first.
lock = threading.RLock()
_connected: "WeakSet[Database]" = WeakSet()


def _before_fork() -> None:
    lock.acquire()
    for database in list(_connected):
        database.close()


around_fork(_before_fork, lock.release)


class Unavailable(InputError):
    """The file is a knowledge base, but cannot be read or written just now."""


@dataclass(frozen=True)
class Entry:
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


class Database:
    """Each method is one transaction. A file that is missing or empty is a knowledge base with no entries."""

    def __init__(self, path: PathLike) -> None:
        self.place = Place(os.fspath(path))
        if sqlite3.sqlite_version_info < (3, 37):  # it would call the STRICT tables damaged
            reason = (
                f"a knowledge base needs SQLite 3.37 or later, but this Python has {sqlite3.sqlite_version}"
            )
            raise InputError(reason, self.place)
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self._connection: sqlite3.Connection | None = None
        self._kept_waiting = False

    def close(self) -> None:
        """Let go of the file until it is next needed."""
        with lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def read(self, key: bytes) -> Entry | None:
        """The entry under the key, if any. Raises Damaged unless it is as it was written."""
        with self._transaction() as sql:
            query = "SELECT id, kind, bytes, checksum, seconds, uses FROM entries WHERE key = ?"
            if not (sql and (row := sql.execute(query, (key,)).fetchone())):
                return None
            require(tuple(map(type, row)) == (int, str, int, bytes, float, int), "record")
            number, kind, size, checksum, seconds, uses = row
            require(0 <= size <= self.path.stat().st_size, "length")
            limits.reserve(size, "reading the knowledge base")
            data, filled = np.empty(size, np.uint8), 0
            for (piece,) in sql.execute("SELECT data FROM pieces WHERE entry = ? ORDER BY number", (number,)):
                require(type(piece) is bytes and filled + len(piece) <= size, "length")
                data.data[filled : filled + len(piece)] = piece
                filled += len(piece)
        entry = Entry(key, kind, [data], seconds, uses)
        require(filled == size and entry.checksum == checksum, "checksum")
        return entry

    def write(self, entries: Iterable[Entry] = (), budget: int | None = None) -> list[Entry]:
        """Add or replace entries, and evict to keep to the budget. Returns those that exceed it alone."""
        with self._transaction(writing=True) as sql:
            assert sql is not None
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
            assert sql is not None
            sql.executemany("UPDATE entries SET uses = uses + 1 WHERE key = ?", zip(keys))

    def compact(self, without: Iterable[bytes] = ()) -> None:
        """Remove entries, and close the gaps that removals have left."""
        with lock:
            with self._transaction(writing=True) as sql:
                assert sql is not None
                sql.executemany("DELETE FROM entries WHERE key = ?", zip(without))
            with self._failing("write"):
                self._start("VACUUM", PATIENCE)

    def keys(self) -> list[bytes]:
        with self._transaction() as sql:
            return [key for (key,) in sql.execute("SELECT key FROM entries ORDER BY id")] if sql else []

    def budget(self) -> int | None:
        """The most bytes that the file may take; None if it is yet to be made."""
        with self._transaction() as sql:
            return _budget(sql) if sql else None

    def totals(self) -> Mapping[str, tuple[int, int, float, int, float]]:
        """For each kind: the entries, their bytes, seconds and uses, and the seconds saved."""
        sums = "count(*), sum(bytes), total(seconds), sum(uses), total(seconds * uses)"
        with self._transaction() as sql:
            rows = sql.execute(f"SELECT kind, {sums} FROM entries GROUP BY kind") if sql else ()
            return {str(row[0]): row[1:] for row in rows}

    @contextmanager
    def _transaction(
        self, writing: bool = False, patience: float | None = None
    ) -> Iterator[sqlite3.Connection | None]:
        """The connection; or, for reading, None if there are no tables yet."""
        with lock, self._failing("write" if writing else "read"):
            if self._connection is None and not self._has_header() and not writing:
                yield None
                return
            if writing and self.path.exists() and not self.path.stat().st_mode & 0o222:  # even for root
                raise Unavailable("cannot write the knowledge base: the file is read-only", self.place)
            sql = self._start("BEGIN EXCLUSIVE" if writing else "BEGIN", patience or PATIENCE)
            try:
                version = sql.execute("PRAGMA user_version").fetchone()[0]
                tables = sql.execute(
                    "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name"
                ).fetchall()
                if tables:
                    self._refuse_unless(version, tables == list(zip(_TABLES)))
                elif writing:
                    _create(sql)
                    sql.commit()  # alone, because a large transaction writes its header last
                    sql = self._start("BEGIN EXCLUSIVE", PATIENCE)
                yield sql if tables or writing else None
                sql.commit()
            finally:
                if self._connection is not None:
                    self._connection.rollback()

    @contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, OSError) as error:
            self.close()
            if isinstance(error, OSError) and error.errno is None:  # a TimeLimit, not the system's complaint
                raise
            raise Unavailable(f"cannot {verb} the knowledge base: {_reason(error)}", self.place) from None

    def _start(self, statement: str, patience: float) -> sqlite3.Connection:
        """Run a statement that takes the file's lock. The waiting is done here, where Ctrl-C is heard."""
        patience = 0 if self._kept_waiting else min(patience, max(limits.seconds_left(), 0.5))
        deadline = time.monotonic() + patience
        while True:
            try:
                sql = self._connection = self._connection or self._connect()
                sql.execute(statement)
                sql.execute("PRAGMA schema_version").fetchall()
                self._kept_waiting = False
                return sql
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                self.close()
                if time.monotonic() >= deadline:
                    self._kept_waiting |= patience >= 0.5  # once is enough: a solve asks hundreds of times
                    raise
                time.sleep(0.002)

    def _connect(self) -> sqlite3.Connection:
        _connected.add(self)
        sql = self._connection = sqlite3.connect(
            self.path, timeout=0, isolation_level=None, check_same_thread=False
        )
        sql.executescript("PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF")
        if not self.path.stat().st_size:
            # Compiling the second pragma is enough. Running it would commit a header that is not yet ours.
            sql.executescript("PRAGMA page_size = 8192; EXPLAIN PRAGMA auto_vacuum = FULL")
        return sql

    def _has_header(self) -> bool:
        """Look before SQLite does, as it would recover a foreign database, or put side files next to it."""
        if not self.path.exists():
            if not self.path.parent.is_dir():
                raise InputError("cannot keep a knowledge base there: no such folder", self.place)
            return False
        if not self.path.is_file():
            raise InputError("expected a knowledge base, found something that is not a file", self.place)
        with self.path.open("rb") as file:
            header = file.read(100)
        if header:
            self._refuse_unless(
                int.from_bytes(header[60:64]), header.startswith(_MAGIC) and header[68:72] == _APPLICATION
            )
        return bool(header)

    def _refuse_unless(self, version: int, is_ours: bool) -> None:
        if not is_ours:
            raise InputError("expected a knowledge base, found another kind of file", self.place)
        if version != VERSION:
            hint = "upgrade madd, or name another file" if version > VERSION else "name another file"
            raise InputError(
                f"expected a knowledge base of version {VERSION}, found version {version}; {hint}", self.place
            )


def _create(sql: sqlite3.Connection) -> None:
    sql.execute(f"PRAGMA application_id = {int.from_bytes(_APPLICATION)}")
    sql.execute(f"PRAGMA user_version = {VERSION}")
    for table in _TABLES:
        sql.execute(table)
    sql.execute("INSERT INTO budget VALUES (?)", (DEFAULT_BUDGET,))


def _insert(sql: sqlite3.Connection, entry: Entry) -> None:
    replaced = sql.execute("DELETE FROM entries WHERE key = ? RETURNING uses", (entry.key,)).fetchall()
    uses = max([entry.uses, *(each for (each,) in replaced if type(each) is int)])
    row = entry.key, entry.kind, entry.nbytes, entry.checksum, entry.seconds, uses
    number = sql.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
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


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror).lower()
    return {
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
        sqlite3.SQLITE_CANTOPEN: "the file or its folder is read-only, or cannot be opened",
        sqlite3.SQLITE_BUSY: "another program keeps it locked",
        sqlite3.SQLITE_IOERR: "the disk failed or is full, or a limit on the size of files was reached",
    }.get(
        getattr(error, "sqlite_errorcode", 0) & 0xFF,
        "the file is damaged; delete it, or name another",
    )
