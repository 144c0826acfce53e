"""A knowledge base's file as SQLite sees it: its tables, its locks, and what can go wrong with it.

The rollback journal is used rather than a write-ahead log, so that the file is alone whenever nobody
writes, can be read where it cannot be written, and works on the shared disks of a cluster.
"""

import math
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from weakref import WeakSet

from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.files import PathLike
from madd.runtime.system import at_fork

VERSION = 1
DEFAULT_BUDGET = 4096 * limits.MEGABYTE
PATIENCE = 30.0  # seconds of waiting for other processes

_MOMENT = 0.25  # seconds for which SQLite may wait, and does not hear Ctrl-C
_MAGIC, _APPLICATION = b"SQLite format 3\0", b"MADD"
_TABLES = (
    "CREATE TABLE budget (bytes INTEGER NOT NULL) STRICT",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, kind TEXT NOT NULL, "
    "bytes INTEGER NOT NULL, checksum BLOB NOT NULL, seconds REAL NOT NULL, uses INTEGER NOT NULL) STRICT",
    "CREATE TABLE pieces (entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, "
    "number INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (entry, number)) STRICT",
)
_SCHEMA = (  # less the statistics that ANALYZE leaves
    "SELECT sql FROM sqlite_schema WHERE sql NOT NULL "
    "AND NOT (type = 'table' AND name GLOB 'sqlite_stat[1-4]') ORDER BY name"
)

# Closing any handle on a file drops all of the process's locks on it, and a connection must not cross a
# fork. So one lock covers every transaction of the process, and a fork closes the connections first.
lock = threading.RLock()
_connected: "WeakSet[Connection]" = WeakSet()


def _before_fork() -> None:
    lock.acquire()
    for connection in list(_connected):
        connection.close()


at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=lock.release)


class Unavailable(InputError):
    """The file is a knowledge base, but cannot be read or written just now."""


class Connection:
    """The file, which is opened when it is needed. One that is missing or empty has no tables yet."""

    _connection: sqlite3.Connection | None = None

    def __init__(self, path: PathLike) -> None:
        self.place = Place(os.fspath(path))
        if sqlite3.sqlite_version_info < (3, 37):  # it would call the STRICT tables damaged
            reason = (
                f"a knowledge base needs SQLite 3.37 or later, but this Python has {sqlite3.sqlite_version}"
            )
            raise InputError(reason, self.place)
        if "\0" in self.place.file:
            raise InputError(f"expected the path of a knowledge base, found {self.place.file!r}")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self._kept_waiting = False

    def close(self) -> None:
        """Let go of the file until it is next needed."""
        with lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    @contextmanager
    def _transaction(self, writing: bool = False, patience: float = math.inf) -> Iterator[sqlite3.Connection]:
        """The connection, within a transaction that is committed if the block succeeds."""
        with lock, self._failing("write" if writing else "read"):
            if self._connection is None and not self._has_header() and not writing:
                yield from _empty()
                return
            if writing and self.path.exists() and not self.path.stat().st_mode & 0o222:  # even for root
                raise Unavailable("cannot write the knowledge base: the file is read-only", self.place)
            try:
                sql = self._start("BEGIN EXCLUSIVE" if writing else "BEGIN", patience)
                version = sql.execute("PRAGMA user_version").fetchone()[0]
                tables = sql.execute(_SCHEMA).fetchall()
                if tables:
                    self._refuse_unless(version, tables == list(zip(_TABLES)))
                elif writing:
                    _create(sql)
                    sql.commit()  # alone, because a large transaction writes its header last
                    sql = self._start("BEGIN EXCLUSIVE")
                yield from [sql] if tables or writing else _empty()
                sql.commit()
            finally:
                if self._connection is not None:
                    self._connection.rollback()

    def _vacuum(self) -> None:
        watch = limits.Watch()
        with lock, self._failing("write"):
            try:
                self._start("VACUUM", watch=watch)
            finally:
                self.close()
                watch.raise_if_tripped()

    @contextmanager
    def _failing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, OSError) as error:
            self.close()
            if isinstance(error, OSError) and error.errno is None:  # a TimeLimit, not the system's complaint
                raise
            raise Unavailable(f"cannot {verb} the knowledge base: {_reason(error)}", self.place) from None
        except KeyboardInterrupt:  # it may have cut the set-up short, or the rollback
            self.close()
            raise

    def _start(
        self, statement: str, patience: float = math.inf, watch: limits.Watch | None = None
    ) -> sqlite3.Connection:
        """Run a statement that takes the file's lock. Long waiting is done here, where Ctrl-C is heard."""
        is_leaving = isinstance(sys.exception(), KeyboardInterrupt)
        patience = min(patience, PATIENCE, _MOMENT if is_leaving else max(limits.seconds_left(), 2 * _MOMENT))
        deadline = time.monotonic() + (0 if self._kept_waiting else patience)
        wait = 0.0
        while True:
            try:
                sql = self._connection = self._connection or self._connect()
                if wait:  # only while SQLite itself waits are new readers kept out, who could starve a writer
                    sql.execute(f"PRAGMA busy_timeout = {wait * 1000:.0f}")
                if watch:
                    sql.set_progress_handler(partial(watch.callback, None), 100)
                sql.execute(statement)
                sql.execute("PRAGMA schema_version").fetchall()
                self._kept_waiting = False
                return sql
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                self.close()
                if (left := deadline - time.monotonic()) <= 0:
                    self._kept_waiting |= patience > _MOMENT  # once is enough: a solve asks hundreds of times
                    raise
                wait = min(left, _MOMENT, 2 * wait + 0.002)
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


def _empty() -> Iterator[sqlite3.Connection]:
    """What is read in place of a file that has no tables yet."""
    with closing(sqlite3.connect(":memory:")) as sql:
        _create(sql)
        yield sql


_REASONS = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only",
    sqlite3.SQLITE_READONLY_ROLLBACK: "a writer was killed, and only a user who may write the file can undo that",
    sqlite3.SQLITE_READONLY_DBMOVED: "the file was moved or deleted while in use",
    sqlite3.SQLITE_CANTOPEN: "the file or its folder is read-only, or cannot be opened, or its path is too long",
    sqlite3.SQLITE_PERM: "permission denied",
    sqlite3.SQLITE_BUSY: "another program keeps it locked",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, or a limit on the size of files was reached",
    sqlite3.SQLITE_NOLFS: "its file system does not take so large a file",
    **dict.fromkeys(
        (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK, sqlite3.SQLITE_PROTOCOL),
        "its file system has no working locks",
    ),
}


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror).lower()
    code = getattr(error, "sqlite_errorcode", 0)  # an extended one, whose low byte is its kind
    return _REASONS.get(code) or _REASONS.get(code & 0xFF, "the file is damaged; delete it, or name another")
