"""The one traversal behind every operator on structures, in the subset of Python that numba compiles.

`descend` walks several diagrams in step, with one cursor in each, and builds the reduced diagram whose
leaves are the tuples of leaves that the cursors reach together. `product` and `regress` only set it up.

All lives in one `heap` of entries (header, payload, *items), named by their offsets and found again
through open-addressed `buckets`. A node's items are its level and children; a child is a node, or `~leaf`.
A visit's items are cursors, and its payload is the answer for them. The heap never grows: a kernel that
fills it says so, and is run again with a larger one. One that has spent its budget goes on at its next call.
"""

from typing import Any

from madd.runtime.kernels import Loop, helper

Ints = Any  # an array when compiled, a memory view when interpreted

FULL, PAUSED, DONE = range(3)

BRANCH = -1  # at this level the result tests the variable
DIAGONAL = -2  # at this level cursor i takes branch i; any other pick is the branch that all take

_NONE = -(2**31)  # no answer, or a cursor that has been dropped
_BOTTOM = 2**31  # the level of leaves
_OPERAND, _NODE, _VISIT, _KINDS = 0, 2, 4, 8  # add 1 to _NODE and _VISIT in a guided walk
# The first cells of the heap, which start as 0: its own state, that of `descend`, and that of its callers.
USED, _LEAVES, _BUDGET, _DEPTH, _TOP, START, MIDDLE, _NEXT, _EDGE, COUNTERS = range(10)


@helper
def _append(heap: Ints, kind: int, items: Ints, start: int, stop: int) -> int:
    entry = heap[USED]
    heap[entry], heap[entry + 1] = (stop - start) * _KINDS + kind, _NONE
    for i in range(start, stop):
        heap[entry + 2 + i - start] = items[i]
    heap[USED] = entry + 2 + stop - start
    return entry


@helper
def _intern(heap: Ints, buckets: Ints, kind: int, items: Ints, start: int, stop: int) -> int:
    """The entry of this kind for `items[start:stop]`, which is added if it is new."""
    header, code = (stop - start) * _KINDS + kind, kind
    for i in range(start, stop):
        code = ((code + items[i]) & 0xFFFFFFFF) * 0x5BD1E995
        code ^= code >> 29
    bucket = code & (len(buckets) - 1)
    while buckets[bucket]:
        entry = buckets[bucket]
        if heap[entry] == header:
            i = start
            while i < stop and heap[entry + 2 + i - start] == items[i]:
                i += 1
            if i == stop:
                return entry
        bucket = (bucket + 1) & (len(buckets) - 1)
    buckets[bucket] = heap[USED]
    return _append(heap, kind, items, start, stop)


@helper
def _load(
    heap: Ints, levels: Ints, children: Ints, sizes: Ints, arities: Ints, roots: Ints, work: Ints
) -> None:
    """Copy structures that lie end to end into the heap, and note their roots."""
    node = edge = 0
    for operand in range(len(sizes)):
        first, roots[operand] = node, -1
        for _ in range(sizes[operand]):
            row, work[len(levels)] = len(levels), levels[node]
            for i in range(1, arities[levels[node]] + 1):
                work[row + i] = work[first + children[edge]] if children[edge] >= 0 else children[edge]
                edge += 1
            roots[operand] = work[node] = _append(heap, _OPERAND, work, row, row + 1 + arities[levels[node]])
            node += 1


@helper
def _narrow(cursors: Ints, width: int, outcomes: Ints, outcome_starts: Ints) -> int:
    """Drop the cursors that the first one, a guide, rules out. If the rest agree, that is the answer."""
    if cursors[0] < 0:
        wanted, end = outcome_starts[~cursors[0]], outcome_starts[~cursors[0] + 1]
        for i in range(1, width):
            if wanted < end and outcomes[wanted] == i - 1:
                wanted += 1
            else:
                cursors[i] = _NONE
    answer = _NONE
    for i in range(1, width):
        if cursors[i] != _NONE:
            if answer != _NONE and cursors[i] != answer:
                return _NONE
            answer = cursors[i]
    return answer


@helper
def descend(
    heap: Ints,
    buckets: Ints,
    cursors: Ints,
    width: int,
    arities: Ints,
    picks: Ints,
    guided: int,
    outcomes: Ints,
    outcome_starts: Ints,
    stack: Ints,
    built: Ints,
) -> int:
    """The node that pairs up the first `width` cursors, or _NONE if the heap is full or the budget spent.

    `stack` holds (visit, level, branches taken) for each open node, and `built` its level and children.
    """
    depth, top = heap[_DEPTH], heap[_TOP]
    heap[_DEPTH] = heap[_TOP] = 0
    while True:
        if heap[_BUDGET] < 0:
            heap[_DEPTH], heap[_TOP] = depth, top
            return _NONE
        heap[_BUDGET] -= width
        answer = _narrow(cursors, width, outcomes, outcome_starts) if guided else _NONE
        if answer == _NONE:
            if heap[USED] + width + 4 * len(built) > len(heap):
                heap[_BUDGET] = 0
                return _NONE
            visit = _intern(heap, buckets, _VISIT + guided, cursors, 0, width)
            answer = heap[visit + 1]
            if answer == _NONE:
                level = _BOTTOM
                for i in range(width):
                    if cursors[i] >= 0:
                        level = min(level, heap[cursors[i] + 2])
                if level == _BOTTOM:
                    answer = heap[visit + 1] = ~heap[_LEAVES]
                    heap[_LEAVES] += 1
                else:
                    stack[depth], stack[depth + 1], stack[depth + 2], built[top] = visit, level, 0, level
                    depth, top = depth + 3, top + 1
        while answer != _NONE:  # hand the answer up, finishing every node that it completes
            if depth == 0:
                return answer
            built[top], top = answer, top + 1
            level = stack[depth - 2]
            arity = arities[level] if picks[level] == BRANCH else 1
            if stack[depth - 1] < arity:
                break
            if arity == 2:
                built[top - 2], built[top - 1] = built[top - 1], built[top - 2]
            for i in range(top - arity, top):
                if built[i] != answer:
                    answer = _intern(heap, buckets, _NODE + guided, built, top - arity - 1, top)
                    break
            depth, top = depth - 3, top - arity - 1
            heap[stack[depth] + 1] = answer
        visit, level, taken = stack[depth - 3], stack[depth - 2], stack[depth - 1]
        stack[depth - 1] += 1
        pick = picks[level]
        if pick == BRANCH:
            pick = 1 - taken if arities[level] == 2 else taken  # as in branch_order
        for i in range(width):
            cursor = heap[visit + 2 + i]
            if cursor >= 0 and heap[cursor + 2] == level:
                cursor = heap[cursor + 3 + (i if pick == DIAGONAL else pick)]
            cursors[i] = cursor


@helper
def _collect(heap: Ints, start: int, kind: int, heads: Ints, items: Ints) -> tuple[int, int]:
    """List the nodes, or the visits that are leaves, from `start` on. Returns the counts of both outputs.

    A node's head is its level, and its items are its children. A leaf's head is the offset of its items.
    """
    entry, count, filled = start, 0, 0
    while entry < heap[USED]:
        end = entry + 2 + heap[entry] // _KINDS
        if heap[entry] % _KINDS == kind == _NODE:
            heap[entry + 1], heads[count], count = count, heap[entry + 2], count + 1
            for i in range(entry + 3, end):
                items[filled], filled = (heap[heap[i] + 1] if heap[i] >= 0 else heap[i]), filled + 1
        elif heap[entry] % _KINDS == kind and heap[entry + 1] < 0:
            i = entry + 2
            while i < end and heap[i] < 0:
                i += 1
            if i == end:
                heads[count], count = filled, count + 1
                for i in range(entry + 2, end):
                    items[filled], filled = ~heap[i], filled + 1
        entry = end
    return count, filled


@Loop
def result(heap: Ints, levels: Ints, children: Ints, slots: Ints) -> tuple[int, int, int]:
    """Fill in the result's levels and children, and its slots' tuples end to end. Gives their lengths."""
    filled = _collect(heap, heap[MIDDLE], _VISIT, levels, slots)[1]
    nodes, edges = _collect(heap, heap[MIDDLE], _NODE, levels, children)
    return nodes, edges, filled


@Loop
def sums(heap: Ints, starts: Ints, items: Ints) -> tuple[int, int]:
    """Fill in the offsets and items of a regression's weighted sums. Gives their lengths."""
    return _collect(heap, heap[START], _VISIT + 1, starts, items)


@Loop
def product(
    budget: int,
    heap: Ints,
    buckets: Ints,
    space: Ints,
    levels: Ints,
    children: Ints,
    sizes: Ints,
    copies: int,
    arities: Ints,
    picks: Ints,
) -> int:
    """Pair up `copies` cursors in each of the structures that lie end to end in `levels` and `children`.

    `space` is zeros, enough for the cursors, the levels, twice the arities' sum and five times their number, and 2.
    """
    width, reach = len(sizes) * copies, sum(arities) + len(arities) + 1
    cursors, built, rest = space[:width], space[width : width + reach], space[width + reach :]
    if not heap[USED]:
        heap[USED] = COUNTERS
        _load(heap, levels, children, sizes, arities, cursors, rest)
        for i in range(len(sizes), width):
            cursors[i] = cursors[i - len(sizes)]
        heap[MIDDLE] = heap[USED]
    heap[_BUDGET] = budget
    root = descend(heap, buckets, cursors, width, arities, picks, 0, arities, arities, rest, built)
    return DONE if root != _NONE else PAUSED if heap[_BUDGET] < 0 else FULL


@Loop
def regress(
    budget: int,
    heap: Ints,
    buckets: Ints,
    space: Ints,
    levels: Ints,
    children: Ints,
    slots: int,
    branches: Ints,
    first_branch: Ints,
    possible: Ints,
    guides: Ints,
    results: Ints,
    guide_levels: Ints,
    guide_children: Ints,
    guide_sizes: Ints,
    guide_rows: Ints,
    outcomes: Ints,
    outcome_starts: Ints,
    arities: Ints,
    picks: Ints,
) -> int:
    """Replace each test of a structure by a weighted sum of its branches, as that level's guide directs.

    Guide i's leaves are rows of `outcomes`, from `guide_rows[i]` on: the branches that are possible there.
    Leaves past the `slots` given ones are such sums: a row, then a leaf for each branch. `possible`, `guides`
    and `results` are space for each branch, level and node, and `space` is as for `product`.
    """
    most, reach = first_branch[len(branches)] + 1, sum(arities) + len(arities) + 1
    cursors, built, rest = space[:most], space[most : most + reach], space[most + reach :]
    if not heap[USED]:
        heap[USED], heap[_LEAVES] = COUNTERS, slots
        _load(heap, guide_levels, guide_children, guide_sizes, arities, guides, rest)
        heap[START] = heap[USED]
        for level in range(len(branches)):
            guides[level] = guides[level] if guide_sizes[level] else ~guide_rows[level]
            for i in range(outcome_starts[guide_rows[level]], outcome_starts[guide_rows[level + 1]]):
                possible[first_branch[level] + outcomes[i]] = 1
        edge = len(children)
        for node in range(len(levels)):  # at first, whether the node can be reached at all
            results[node] = node == len(levels) - 1
        for node in range(len(levels) - 1, -1, -1):
            edge -= branches[levels[node]]
            for i in range(branches[levels[node]]):
                if results[node] and children[edge + i] >= 0 and possible[first_branch[levels[node]] + i]:
                    results[children[edge + i]] = 1

    heap[_BUDGET] = budget
    for node in range(heap[_NEXT], len(levels)):
        width = branches[levels[node]] + 1
        if results[node]:
            for i in range(0 if heap[_DEPTH] else width):
                child = children[heap[_EDGE] + i - 1] if i else 0
                cursors[i] = guides[levels[node]] if not i else results[child] if child >= 0 else child
                if i and not possible[first_branch[levels[node]] + i - 1]:
                    cursors[i] = _NONE
            root = descend(
                heap, buckets, cursors, width, arities, picks, 1, outcomes, outcome_starts, rest, built
            )
            if root == _NONE:
                return PAUSED if heap[_BUDGET] < 0 else FULL
            results[node] = root
        heap[_NEXT], heap[_EDGE] = node + 1, heap[_EDGE] + width - 1

    if not heap[MIDDLE]:
        cursors[0] = results[len(levels) - 1] if len(levels) else -1
        heap[MIDDLE], heap[_LEAVES] = heap[USED], 0
    root = descend(heap, buckets, cursors, 1, arities, picks, 0, outcomes, outcome_starts, rest, built)
    return DONE if root != _NONE else PAUSED if heap[_BUDGET] < 0 else FULL
