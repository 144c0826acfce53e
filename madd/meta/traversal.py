"""The one traversal behind every operator on structures, in the subset of Python that numba compiles.

`descend` walks several diagrams in step, with one cursor in each, and builds the reduced diagram whose
leaves are the tuples of leaves that the cursors reach together. `product` and `regress` only set it up.

A table holds distinct integer tuples: tuple i is `items[starts[i]:starts[i + 1]]`, found again through
open-addressed `buckets`. A node is the tuple (level, *children); a child is a node, or `~leaf`.
"""

from typing import Any

import numpy as np

from madd.runtime.kernels import Kernel, helper, stopped

Table = tuple[list[int], list[int], list[int]]
Ints = Any  # an array when compiled, a list when interpreted

BRANCH = -1  # at this level the result tests the variable
DIAGONAL = -2  # at this level cursor i takes branch i; any other pick is the branch that all take
_NONE = -(2**40)  # no answer yet, or a cursor that has been dropped
_BOTTOM = 2**40  # the level of leaves


@helper
def _no_ints() -> list[int]:
    return [0][:0]  # numba cannot type an empty literal


@helper
def _table() -> Table:
    return _no_ints(), [0], [-1] * 16


@helper
def _hash(items: list[int], start: int, stop: int) -> int:
    code = 0
    for i in range(start, stop):
        code = ((code + items[i] + 1) & 0xFFFFFFFF) * 0x5BD1E995
        code ^= code >> 29
    return code


@helper
def _grow(table: Table) -> None:
    items, starts, buckets = table
    size = 4 * len(buckets)
    buckets.clear()
    buckets.extend([-1] * size)
    for entry in range(len(starts) - 1):
        bucket = _hash(items, starts[entry], starts[entry + 1]) & (size - 1)
        while buckets[bucket] >= 0:
            bucket = (bucket + 1) & (size - 1)
        buckets[bucket] = entry


@helper
def _intern(table: Table, source: list[int], start: int, stop: int) -> int:
    """The number of the tuple `source[start:stop]`, which is added if it is new."""
    items, starts, buckets = table
    mask = len(buckets) - 1
    bucket = _hash(source, start, stop) & mask
    while buckets[bucket] >= 0:
        entry = buckets[bucket]
        shift = starts[entry] - start
        if starts[entry + 1] - shift == stop:
            i = start
            while i < stop and items[i + shift] == source[i]:
                i += 1
            if i == stop:
                return entry
        bucket = (bucket + 1) & mask
    entry = len(starts) - 1
    buckets[bucket] = entry
    for i in range(start, stop):
        items.append(source[i])
    starts.append(len(items))
    if 2 * entry > mask:
        _grow(table)
    return entry


@helper
def _load(table: Table, levels: Ints, children: Ints, sizes: Ints, arities: Ints) -> list[int]:
    """Copy structures that lie end to end into a table, and return their roots."""
    items, starts, _ = table
    roots = _no_ints()
    node = edge = 0
    for size in sizes:
        base = len(starts) - 1
        for _ in range(size):
            items.append(levels[node])
            for _ in range(arities[levels[node]]):
                items.append(children[edge] + base if children[edge] >= 0 else children[edge])
                edge += 1
            starts.append(len(items))
            node += 1
        roots.append(base + size - 1 if size else -1)
    return roots


@helper
def _narrow(cursors: list[int], supports: Table) -> int:
    """Drop the cursors that the first one, a guide, rules out. If the rest agree, that is the answer."""
    if cursors[0] < 0:
        values, starts, _ = supports
        wanted, end = starts[~cursors[0]], starts[~cursors[0] + 1]
        for i in range(1, len(cursors)):
            if wanted < end and values[wanted] == i - 1:
                wanted += 1
            else:
                cursors[i] = _NONE
    answer = _NONE
    for i in range(1, len(cursors)):
        if cursors[i] != _NONE:
            if answer != _NONE and cursors[i] != answer:
                return _NONE
            answer = cursors[i]
    return answer


@helper
def descend(
    watch: int,
    cursors: list[int],
    source: Table,
    target: Table,
    leaves: Table,
    visits: Table,
    answers: list[int],
    arities: Ints,
    picks: Ints,
    supports: Table,
    stack: list[int],
    built: list[int],
) -> int:
    """The node of `target` that pairs up the nodes `cursors` of `source`, or _NONE if told to stop.

    If there are `supports`, the first cursor is a guide whose leaves say which other cursors matter.
    `stack` and `built` are scratch space: (visit, level, branches taken), and the nodes under construction.
    """
    items, starts, _ = source
    seen, seen_starts, _ = visits
    width = len(cursors)
    guided = len(supports[1]) > 1
    while True:
        answer = _narrow(cursors, supports) if guided else _NONE
        if answer == _NONE:
            visit = _intern(visits, cursors, 0, width)
            if visit < len(answers):
                answer = answers[visit]
            else:
                if visit & 0x3FF == 0x3FF and (watch == 0 or visit & 0x7FFF == 0x7FFF) and stopped(watch):
                    return _NONE
                level = _BOTTOM
                for cursor in cursors:
                    if cursor >= 0:
                        level = min(level, items[starts[cursor]])
                if level == _BOTTOM:
                    answer = ~_intern(leaves, cursors, 0, width)
                else:
                    stack.append(visit)
                    stack.append(level)
                    stack.append(0)
                    built.append(level)
                answers.append(answer)
        while answer != _NONE:  # hand the answer up, finishing every node that it completes
            if len(stack) == 0:
                return answer
            built.append(answer)
            level = stack[-2]
            arity = arities[level] if picks[level] == BRANCH else 1
            if stack[-1] < arity:
                break
            first = len(built) - arity
            if arity == 2:
                built[first], built[first + 1] = built[first + 1], built[first]
            for i in range(first, len(built)):
                if built[i] != built[-1]:
                    answer = _intern(target, built, first - 1, len(built))
                    break
            for _ in range(arity + 1):
                built.pop()
            stack.pop()
            stack.pop()
            answers[stack.pop()] = answer
        start, level, taken = seen_starts[stack[-3]], stack[-2], stack[-1]
        stack[-1] += 1
        pick = picks[level]
        if pick == BRANCH:
            pick = 1 - taken if arities[level] == 2 else taken  # as in branch_order
        for i in range(width):
            cursor = seen[start + i]
            if cursor >= 0 and items[starts[cursor]] == level:
                cursor = items[starts[cursor] + 1 + (i if pick == DIAGONAL else pick)]
            cursors[i] = cursor


@helper
def _pair_up(watch: int, source: Table, roots: list[int], arities: Ints, picks: Ints) -> tuple[Any, ...]:
    """The canonical structure for a tuple of roots: its levels, children, places, and its slots' tuples."""
    nodes, leaves = _table(), _table()
    descend(
        watch,
        roots,
        source,
        nodes,
        leaves,
        _table(),
        _no_ints(),
        arities,
        picks,
        _table(),
        _no_ints(),
        _no_ints(),
    )
    items, starts, _ = nodes
    count = len(starts) - 1
    placeholder = [-1] * len(arities)
    for node in range(count):
        placeholder[items[starts[node]]] = 0
    places = _no_ints()
    for place in range(len(arities)):
        if placeholder[place] == 0:
            placeholder[place] = len(places)
            places.append(place)
    levels, children = np.empty(count, np.int32), np.empty(len(items) - count, np.int32)
    for node in range(count):
        levels[node] = placeholder[items[starts[node]]]
        for i in range(starts[node] + 1, starts[node + 1]):
            children[i - node - 1] = items[i]
    return levels, children, np.array(places, np.int64), ~np.array(leaves[0], np.int64)


@Kernel
def product(
    watch: int, levels: Ints, children: Ints, sizes: Ints, copies: int, arities: Ints, picks: Ints
) -> Any:
    """Pair up `copies` cursors in each of the structures that lie end to end in `levels` and `children`."""
    source = _table()
    roots = _load(source, levels, children, sizes, arities)
    return _pair_up(watch, source, roots * copies, arities, picks)


@Kernel
def regress(
    watch: int,
    levels: Ints,
    children: Ints,
    slots: int,
    guide_levels: Ints,
    guide_children: Ints,
    guide_sizes: Ints,
    guide_slots: Ints,
    outcomes: Ints,
    outcome_starts: Ints,
    branches: Ints,
    arities: Ints,
) -> Any:
    """Replace each test of a structure by a mixture of its branches, as that level's guide directs.

    Guide i is a structure whose slot j stands for row `guide_slots[i] + j` of `outcomes`: the branches
    that are possible there. Leaves past the `slots` given ones are mixtures (row, *one leaf per branch).
    Returns the result's arrays as `product` does, and the table of leaves.
    """
    loaded, nodes, leaves, visits = _table(), _table(), _table(), _table()
    guides = _load(loaded, guide_levels, guide_children, guide_sizes, arities)
    supports = ([outcome for outcome in outcomes], [start for start in outcome_starts], _no_ints())  # noqa: C416
    picks = np.full(len(arities), BRANCH, np.int64)
    answers, stack, built, cursors = _no_ints(), _no_ints(), _no_ints(), _no_ints()
    for slot in range(slots):
        cursors.append(slot)
        _intern(leaves, cursors, slot, slot + 1)

    moved = _no_ints()  # guides join the table that holds the results, with their slots as rows
    for guide in range(len(guides)):
        for _ in range(guide_sizes[guide]):
            row = loaded[0][loaded[1][len(moved)] : loaded[1][len(moved) + 1]]
            for i in range(1, len(row)):
                row[i] = moved[row[i]] if row[i] >= 0 else row[i] - guide_slots[guide]
            moved.append(_intern(nodes, row, 0, len(row)))
        guides[guide] = moved[guides[guide]] if guides[guide] >= 0 else ~guide_slots[guide]

    results = [-1] * (len(levels) + 1)  # the spare entry is the root of a constant
    edge = 0
    for node in range(len(levels)):
        cursors.clear()
        cursors.append(guides[levels[node]])
        for _ in range(branches[levels[node]]):
            cursors.append(results[children[edge]] if children[edge] >= 0 else children[edge])
            edge += 1
        results[node] = descend(
            watch, cursors, nodes, nodes, leaves, visits, answers, arities, picks, supports, stack, built
        )
        if results[node] == _NONE:
            break
    result = _pair_up(watch, nodes, [results[len(levels) - 1]], arities, picks)
    return result, ~np.array(leaves[0], np.int64), np.array(leaves[1], np.int64)
