"""Sharing time between searches. Effort is counted, not timed, so that a problem always gets the same plan."""

from collections.abc import Iterator
from dataclasses import dataclass

from madd.runtime import work
from madd.statespace.packed.effort import TooManyStates, count

SLICE = 2_000  # the effort of one turn

Search = Iterator[None]  # work that yields wherever it may be interrupted


@dataclass(eq=False)
class _Entry:
    search: Search
    share: float
    used: float


class Schedule:
    """Gives turns to searches in proportion to their shares, by a meter that is counting."""

    def __init__(self, meter: work.Meter) -> None:
        self._meter = meter
        self._entries: list[_Entry] = []
        self.turns = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, search: Search, share: float, delay: float = 0) -> None:
        """Start a search once each of the others has had about `delay` times its share."""
        now = min((entry.used for entry in self._entries), default=0)
        self._entries.append(_Entry(search, share, now + delay))

    def favour(self, search: Search, times: float) -> None:
        for entry in self._entries:
            entry.share *= times if entry.search is search else 1

    def postpone(self, search: Search, effort: float) -> None:
        for entry in self._entries:
            entry.used += effort / entry.share * (entry.search is search)

    def turn(self) -> None:
        entry, start = min(self._entries, key=lambda entry: entry.used), self._meter.done
        self.turns += 1
        try:
            while self._meter.done < start + SLICE:
                count()
                next(entry.search)
        except (StopIteration, TooManyStates):
            self._entries.remove(entry)
        entry.used += (self._meter.done - start) / entry.share
