"""The relaxed planning graph of many worlds at once, with one bit for each world."""

from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from madd.runtime import limits
from madd.runtime.kernels import Loop, helper
from madd.statespace.packed.effort import DOING, count

TRUE, GOAL = 0, 1  # the first facts

# A rule's owner is an operator's number, or says that the rule is a definition, a precondition,
# or the wait for an unlikely outcome.
AXIOM, GATE, WAIT = -1, -2, -3
Rule = tuple[int, int, tuple[int, ...]]  # the fact that it gives, its owner, and the facts that it needs

_COMPILED, _AROUND = 150, 60  # the loop's work, and NumPy's around a call, in items of interpreted loops
_TABLES = 8  # that the loop needs, each with a word for each fact or operator and 64 worlds
_FULL = -2


class _Arrays(NamedTuple):
    rules: Any
    tables: Any
    events: Any
    weights: Any  # of the worlds
    shares: Any  # of the worlds that need each step


class PlanningGraph:
    """Rules over so many facts and operators. One rule gives GOAL."""

    def __init__(self, rules: list[Rule], facts: int, operators: int) -> None:
        self.facts, self.rows = facts, max(facts, operators) + 1
        heads, owners, conditions = zip(*sorted(rules, key=lambda rule: rule[1]))
        watchers: list[list[int]] = [[] for _ in range(facts)]
        for number, needed in enumerate(conditions):
            for fact in needed:
                watchers[fact].append(number)
        # A compiled call pays for each array, so the columns lie end to end, after their bounds.
        columns = [heads, owners, *_ragged(conditions), *_ragged(watchers)]
        self._rules = np.array([*accumulate(map(len, columns), initial=7), *chain(*columns)], np.int64)
        self._goal, self._events = heads.index(GOAL), np.empty(4 * facts, np.int64)

    def explore(self, labels: Any, weights: Any, strict: bool, waits: bool, enough: float = 2.0) -> list[Any]:
        """Grow the graph in many worlds at once, and extract one relaxed plan that serves them all.

        `labels` has a row of 64-bit words for each fact, with a bit for each world in which it holds at first.
        If `strict`, an operator waits until its precondition holds in every world. With `waits`, an unlikely outcome
        comes a layer late. Once worlds of `enough` weight have reached the goal, the plan serves only those.

        The results are: the plan's length, or -1 if no world reaches some goal; the mean length of the part that
        a world needs; its first steps, and the weight of the worlds that need each; and (layer, word, worlds),
        flattened, for each arrival at the goal.
        """
        labels[TRUE], words = -1, labels.shape[1]
        while True:
            tables, shares = np.zeros((_TABLES, self.rows * words), np.int64), np.empty(self.rows)
            tables[:2, : labels.size] = labels.ravel()
            arrays = _Arrays(self._rules, tables.ravel(), self._events, weights, shares)
            options = self._goal, words, strict, waits, enough
            length, mean, steps, end, work = _explore(len(self._rules) * words // 4, arrays, *options)
            if length != _FULL:
                break
            limits.reserve(4 * self._events.nbytes, DOING)
            self._events = np.empty(4 * len(self._events), np.int64)
        count(_AROUND + (work + self.rows * words) / _COMPILED)
        events = self._events[:end].reshape(-1, 4)
        arrivals = events[events[:, 0] == self._goal, 1:].ravel().tolist()
        return [length, mean, tables[-1, :steps].tolist(), shares[:steps].tolist(), arrivals]


def _ragged(rows: Any) -> tuple[list[int], list[int]]:
    return [0, *accumulate(map(len, rows))], list(chain(*rows))


@helper
def _column(rules: Any, number: int) -> Any:
    return rules[rules[number] : rules[number + 1]]


@helper
def _table(tables: Any, number: int) -> Any:
    size = len(tables) // _TABLES
    return tables[number * size : (number + 1) * size]


@helper
def _weight(worlds: int, word: int, weights: Any) -> float:
    total = 0.0
    for bit in range(64 if worlds != 0 else 0):
        total += (worlds >> bit & 1) * weights[64 * word + bit]
    return total


@helper
def _grow(
    rules: Any, tables: Any, events: Any, weights: Any, words: int, strict: bool, waits: bool, enough: float
) -> tuple[int, float, int]:
    """Note (rule, layer, word, worlds) in `events` whenever a rule fires, causes before their effects.

    The results are the end of the events, or _FULL; the weight of the worlds at the goal; and the work done.
    """
    heads, owners, starts, conditions = (
        _column(rules, 0),
        _column(rules, 1),
        _column(rules, 2),
        _column(rules, 3),
    )
    watch_starts, watchers = _column(rules, 4), _column(rules, 5)
    reached, promised, queued, queue = (
        _table(tables, 0),
        _table(tables, 1),
        _table(tables, 2),
        _table(tables, 7),
    )
    front, back, end, layer, complete, work, arrived = 0, 0, 0, 0, 0, 0, 0.0  # the queue is a ring
    for fact in range(len(watch_starts) - 1):
        for word in range(words):
            if reached[fact * words + word] != 0 and queued[fact] == 0:
                queued[fact], queue[back], back = 1, fact, back + 1
    while front < back and complete < words and arrived < enough:
        first = end
        while front < back:
            fact, front = queue[front % len(queue)], front + 1
            queued[fact] = 0
            work += (watch_starts[fact + 1] - watch_starts[fact]) * (2 + words)
            for watcher in range(watch_starts[fact], watch_starts[fact + 1]):
                rule = watchers[watcher]
                head, owner = heads[rule], owners[rule]
                blocked, later_on = False, owner >= 0 or (waits and owner == WAIT)
                if strict and owner == GATE:
                    for i in range(starts[rule], starts[rule + 1]):
                        for word in range(words):
                            blocked = blocked or reached[conditions[i] * words + word] != -1
                for word in range(0 if blocked else words):
                    worlds = ~(promised[head * words + word] if later_on else reached[head * words + word])
                    i = starts[rule]
                    while worlds != 0 and i < starts[rule + 1]:
                        worlds &= reached[conditions[i] * words + word]
                        i += 1
                    if worlds == 0:
                        continue
                    if end == len(events):
                        return _FULL, arrived, work
                    events[end], events[end + 1], events[end + 2], events[end + 3] = rule, layer, word, worlds
                    end += 4
                    promised[head * words + word] |= worlds
                    if not later_on:
                        reached[head * words + word] |= worlds
                        if queued[head] == 0:
                            queued[head], queue[back % len(queue)], back = 1, head, back + 1
                    if head == GOAL:
                        complete += reached[head * words + word] == -1
                        arrived += _weight(worlds, word, weights)
        for event in range(first, end, 4):  # what was promised in this layer holds in the next
            head, owner = heads[events[event]], owners[events[event]]
            if owner >= 0 or (waits and owner == WAIT):
                events[event + 3] &= ~reached[head * words + events[event + 2]]
                reached[head * words + events[event + 2]] |= events[event + 3]
                if queued[head] == 0:
                    queued[head], queue[back % len(queue)], back = 1, head, back + 1
        layer += 1
    return end, arrived, work + 3 * end


@Loop
def _explore(
    arrays: _Arrays, goal: int, words: int, strict: bool, waits: bool, enough: float
) -> tuple[int, float, int, int, int]:
    """The plan's length and mean length, the number of its first steps, the end of the events, and the work done."""
    rules, tables, events, weights, shares = arrays
    end, arrived, work = _grow(rules, tables, events, weights, words, strict, waits, enough)
    if end == _FULL:
        return _FULL, 0.0, 0, 0, work
    heads, owners, starts, conditions = (
        _column(rules, 0),
        _column(rules, 1),
        _column(rules, 2),
        _column(rules, 3),
    )
    reached, chosen, needed = _table(tables, 0), _table(tables, 3), _table(tables, 4)
    now, later, operators = _table(tables, 5), _table(tables, 6), _table(tables, 7)
    for fact in conditions[starts[goal] : starts[goal + 1]]:
        somewhere = 0
        for word in range(words):
            needed[fact * words + word] = reached[GOAL * words + word] if arrived >= enough else -1
            somewhere |= reached[fact * words + word]
        if somewhere == 0:
            return -1, 0.0, 0, end, work
    event, length, mean, steps = end - 4, 0, 0.0, 0
    for layer in range(events[end - 3] if end else -1, -1, -1):
        steps = 0
        while event >= 0 and events[event + 1] == layer:
            rule, word = events[event], events[event + 2]
            worlds, owner = events[event + 3] & needed[heads[rule] * words + word], owners[rule]
            event -= 4
            if worlds == 0:
                continue
            for i in range(starts[rule], starts[rule + 1]):
                needed[conditions[i] * words + word] |= worlds
            if owner >= 0:
                now[owner * words + word] |= worlds
                for other in range(words if strict else 0):
                    needed[conditions[starts[rule]] * words + other] = -1
                if chosen[owner] != layer + 1:
                    length += chosen[owner] == 0
                    chosen[owner], operators[steps], steps = layer + 1, owner, steps + 1
        for step in range(steps):
            # One use of an operator serves different worlds at different layers, but none of them twice.
            first, again, shares[step] = operators[step] * words, False, 0.0
            for i in range(first, first + words):
                again = again or now[i] & later[i] != 0
            for i in range(first, first + words):
                shares[step] += _weight(now[i], i - first, weights)
                later[i], now[i] = now[i] if again else now[i] | later[i], 0
            length, mean, work = length + again, mean + shares[step], work + 20 * words
    return length, mean / arrived if arrived >= enough else mean, steps, end, work
