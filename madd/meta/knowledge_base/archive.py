"""Results that outlast the process: checked when read, written in batches, and never a cause to fail."""

import atexit
import json
from collections.abc import Callable, Hashable
from contextlib import suppress
from hashlib import blake2b
from time import monotonic
from typing import Any

from madd.meta.knowledge_base import encoding
from madd.meta.knowledge_base.cache import Key
from madd.meta.knowledge_base.connection import Unavailable, lock
from madd.meta.knowledge_base.database import Database, StoredResult
from madd.meta.knowledge_base.validation import Damaged, Fit
from madd.runtime.errors import InputError, MemoryLimit
from madd.runtime.files import PathLike
from madd.runtime.limits import MEGABYTE

# A batch is written once it is this large or this old, so a process that is killed loses little.
_BATCH_BYTES, _BATCH_SECONDS = 64 * MEGABYTE, 5.0

_unsaved: set["Archive"] = set()


@atexit.register
def _flush_all() -> None:
    for archive in list(_unsaved):
        archive.flush()


class Archive:
    """Once the file is accepted, trouble with it is only told to `report`, each kind of trouble once.

    Its time is no part of an engine's turn: a slow disk says nothing about which engine is the faster.
    """

    def __init__(self, path: PathLike, budget: int | None, report: Callable[[str], None]) -> None:
        self.database = Database(path)
        self.path, self._report = self.database.path, report
        self._reported: set[str] = set()
        self._pending: list[StoredResult] = []
        self._used: set[bytes] = set()
        self._pending_bytes, self._due = 0, 0.0
        try:
            if budget not in (None, self.database.budget()) or not (
                self.path.exists() and self.path.stat().st_size
            ):
                self.database.write(budget=budget)
        except Unavailable as error:
            self._tell(error.reason)
        finally:
            self.database.close()

    def load(self, key: Key, fit: Fit) -> tuple[Any, Hashable] | None:
        """The sound result under the key, and something equal to the names that it was computed for."""
        try:
            if (entry := self.database.read(_address(key, fit.kind))) is None:
                return None
            result, label = encoding.decode(fit.kind, entry.data[0])
            fit.check(result)
        except Damaged as error:
            self._tell(f"a damaged '{key[0]}' entry ({error}) is computed again")
        except InputError as error:
            self._tell(error.reason)
        except MemoryLimit:
            pass  # the caller may only be looking, and otherwise meets the limit itself
        else:
            with lock:
                self._used.add(entry.key)
                _unsaved.add(self)
            return result, _Alias(label)
        return None

    def save(self, key: Key, result: Any, names: Hashable, seconds: float) -> None:
        entry = StoredResult(
            _address(key, type(result)), key[0], encoding.encode(result, _label(names)), seconds
        )
        with lock:
            if not self._pending:
                self._due = monotonic() + _BATCH_SECONDS
            self._pending.append(entry)
            self._pending_bytes += entry.nbytes
            _unsaved.add(self)
            if self._pending_bytes > _BATCH_BYTES or monotonic() > self._due:
                self.flush()

    def flush(self) -> None:
        """Commit what is pending, and let go of the file."""
        with lock:
            pending, used = self._pending, self._used
            self._pending, self._used, self._pending_bytes = [], set(), 0
            _unsaved.discard(self)
            self.database.close()  # the path may by now name another file than the one that was read
            try:
                if used:
                    with suppress(InputError):  # a file that cannot be written still serves
                        self.database.count(used)
                for entry in self.database.write(pending) if pending else ():
                    self._tell(
                        f"a '{entry.kind}' entry is larger than the file's budget, and was not saved; "
                        "`madd kb prune --budget` sets another"
                    )
            except InputError as error:
                self._tell(error.reason)
            finally:
                self.database.close()

    def _tell(self, trouble: str) -> None:
        if trouble not in self._reported:
            self._reported.add(trouble)
            self._report(f"{self.database.place}: {trouble}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.path, None, self._report)


def _address(key: Key, kind: type) -> bytes:
    text = json.dumps(key, default=lambda part: [part.hex()] if isinstance(part, bytes) else int(part))
    return blake2b((encoding.signature(kind) + text).encode(), digest_size=24).digest()


def _label(names: Hashable) -> str:
    return blake2b(ascii(names).encode(), digest_size=6).hexdigest()


class _Alias:
    """Equal to the names of this label. It tells the order of a reuse, though the file holds no names."""

    def __init__(self, label: str) -> None:
        self._label = label

    def __eq__(self, names: object) -> bool:
        return self._label == _label(names)

    def __hash__(self) -> int:
        return hash(self._label)
