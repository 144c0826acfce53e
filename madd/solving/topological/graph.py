"""What the graph of an MDP says, whatever its numbers: reachability, attractors and end components."""

from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.kernels import Loop, helper, signed, unsigned
from madd.solving.topological.sparse import (
    DOING,
    INDEX,
    SINK,
    Mask,
    Predecessors,
    Rows,
    SparseMDP,
    head,
    span,
)

UNREACHED, TARGET = -2, -1  # in place of a choice

_DONE = 2**31 - 1  # the low link of a vertex whose component is complete
_UNLIMITED = 2**62
_LEVELS = 16  # of budgets for a local search, each four times the last


class Components(NamedTuple):
    """The vertices in reverse topological order, and whether each place is the last of a strong component.

    Within a component, vertices come as a depth-first search leaves them, so most follow their successors.
    """

    order: Any
    is_last: Any

    @classmethod
    def of(cls, rows: Rows, choices: Mask, roots: Indices | None = None) -> "Components":
        """The components to which these choices lead from the roots, or all."""
        count = len(rows.starts) - 1
        # In breadth-first numbering, most successors are complete if the last vertex goes first.
        roots = np.arange(count - 1, -1, -1, dtype=INDEX) if roots is None else roots.astype(INDEX)
        search = _Search.of(count)
        found = _find_components(4 * (len(choices) + len(rows.heads)), rows, choices, search, roots)
        return cls(search.order[:found], search.is_last[:found])


def strong_components(mdp: SparseMDP, choices: Mask) -> Indices:
    """The number of each vertex's strongly connected component. No edge leads to a higher number."""
    (order, is_last), labels = Components.of(mdp.rows, choices), np.empty(mdp.vertices, INDEX)
    labels[order] = is_last.cumsum(dtype=INDEX) - is_last
    return labels


def reachable(mdp: SparseMDP, first: Indices) -> Mask:
    """The vertices to which some path leads from the first ones."""
    found = np.zeros(mdp.vertices, bool)
    found[Components.of(mdp.rows, mdp.everything, first).order] = True
    return found


def towards(mdp: SparseMDP, choices: Mask, targets: Indices, forced: bool = False) -> tuple[Indices, Indices]:
    """The vertices with a path to the targets, nearest first, and every vertex's choice on a shortest one.

    If `forced`, only those count from which no policy of these choices surely avoids the targets.
    """
    via, queue = np.full(mdp.vertices, UNREACHED), np.empty(mdp.vertices, INDEX)
    queue[: len(targets)], via[targets] = targets, TARGET
    needed = np.bincount(mdp.owners[choices], minlength=mdp.vertices) if forced else via[:0]
    count = _search(mdp.size, mdp.predecessors, choices.copy(), needed, via, queue, len(targets))
    return queue[:count], via


def attractor(mdp: SparseMDP, choices: Mask, targets: Mask, forced: bool = False) -> Mask:
    """The set of the vertices that `towards` finds."""
    return towards(mdp, choices, np.flatnonzero(targets), forced)[1] != UNREACHED


def almost_surely(mdp: SparseMDP, choices: Mask, stops: Mask) -> Mask:
    """The vertices from which some policy of these choices comes to one of the `stops` with probability 1.

    Once each end component is one vertex, no policy can go on for ever, so it need only avoid dead ends.
    A choice that can lead to the sink must do so surely.
    """
    choices = choices & (stops | ~mdp.stops)
    hopeful = attractor(mdp, choices, mdp.owning(stops))
    hopeful[SINK] = True
    if (mdp.within(hopeful) | ~hopeful.take(mdp.owners) | ~choices).all():
        return hopeful
    blocks = end_components(mdp, choices)[0]
    merged = mdp.quotient(blocks, choices, stops)
    dead = np.diff(merged.rows.starts) == 0
    dead[SINK] = False
    return ~attractor(merged, merged.everything, dead, forced=True)[blocks]


def end_components(mdp: SparseMDP, choices: Mask) -> tuple[Indices, Mask]:
    """The maximal sets in which these choices can stay for ever: each vertex's block, and the choices inside.

    A vertex that is in none is a block of its own. Blocks are numbered in the order of their first vertices.
    """
    inside = choices & ~mdp.stops
    if not inside.any():
        return np.arange(mdp.vertices), inside
    limits.reserve(10 * mdp.vertices + 4 * mdp.choices, DOING)
    following, queues = np.empty(mdp.choices, np.int32), np.zeros(_LEVELS, int)  # a full search empties these
    parts = _Parts(np.arange(mdp.vertices + 1), mdp.owning(inside), queues, following)
    search, credit = _Search.of(mdp.vertices), 0
    while (queues >= 0).any():
        limits.check(DOING)
        credit = _refine(mdp.size, mdp.rows, mdp.predecessors, inside, search, parts, credit, _refine.piece())
    return _numbered(parts.labels[:-1]), inside


def undirected_components(tails: Indices, heads: Indices, vertices: int) -> Indices:
    """The block of each vertex, when those that these edges join are one."""
    with setting_up():
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components
    edges = coo_array((np.ones(len(tails), bool), (tails, heads)), (vertices, vertices))
    return _numbered(connected_components(edges, directed=False)[1])


def _numbered(labels: Indices) -> Indices:
    """Equal labels as equal numbers from 0, in the order in which they first occur."""
    places, firsts = np.arange(len(labels)), np.empty(labels.max() + 1, np.int64)
    firsts[labels[::-1]] = places[::-1]
    leaders = firsts[labels]
    return ((leaders == places).cumsum() - 1)[leaders]


@Loop
def _search(back: Predecessors, choices: Any, needed: Any, via: Any, queue: Any, count: int) -> int:
    """Backwards, breadth first. A vertex is found by its first choice that leads on, or by as many as are `needed`."""
    done = 0
    while done < count:
        v = queue[done]
        done += 1
        for i in range(back.starts[v], back.starts[v + 1]):
            c = back.choices[i]
            owner = back.owners[c]
            if via[owner] == UNREACHED and choices[c]:
                if len(needed) and needed[owner] > 1:
                    choices[c], needed[owner] = False, needed[owner] - 1
                else:
                    via[owner], queue[count] = c, owner
                    count += 1
    return count


class _Search(NamedTuple):
    """The state of Tarjan's algorithm in Pearce's form, whose stack grows down from the end of `order`."""

    order: Any
    is_last: Any
    low: Any  # of each vertex: its low link, or 0 before its visit
    calls: Any  # at each depth: the vertex, its own number, its next choice, and the range of edges still due

    @classmethod
    def of(cls, count: int) -> "_Search":
        limits.reserve(16 * count, DOING)
        calls = np.empty((count, 5), np.int32)  # what is never written takes no memory
        return cls(np.empty(count, INDEX), np.empty(count, bool), np.zeros(count, np.int32), calls)


@helper
def _complete(s: _Search, done: int, top: int, own: int) -> int:
    """Move a component from the top of the stack to its place after those that are done, and give its size."""
    end = top + 1
    while end < len(s.order) and s.low[s.order[end]] >= own:
        end += 1
    for i in range((end - top) // 2):
        s.order[top + i], s.order[end - 1 - i] = s.order[end - 1 - i], s.order[top + i]
    for i in range(end - top):
        s.order[unsigned(done + i)] = member = s.order[unsigned(top + i)]
        s.low[member], s.is_last[unsigned(done + i)] = _DONE, top + i == end - 1
    return end - top


@helper
def _tarjan(rows: Rows, live: Any, s: _Search, root: int, done: int, budget: int) -> tuple[int, int]:
    """Complete the components that the root leads to, within a budget. Gives the vertices done, and the work."""
    v, top, calls = signed(root), len(s.order), s.calls
    depth = visited = work = own = c = e = last = 0
    while work <= budget:
        if not s.low[unsigned(v)]:
            visited += 1
            s.low[unsigned(v)], own, c, e, last = visited, visited, signed(rows.starts[unsigned(v)]), 0, 0
        least, stop = signed(s.low[unsigned(v)]), signed(rows.starts[unsigned(v + 1)])
        while (e < last or c < stop) and work <= budget:
            work += 1
            if e == last:
                e, last = span(rows, c) if live[unsigned(c)] else (0, 0)
                c += 1
            elif s.low[head(rows, e)]:
                least, e = min(least, s.low[head(rows, e)]), e + 1
            else:
                break
        s.low[unsigned(v)] = least
        if work > budget:
            break
        if e < last:  # this edge is looked at again afterwards
            calls[depth, 0], calls[depth, 1], calls[depth, 2], calls[depth, 3], calls[depth, 4] = (
                v,
                own,
                c,
                e,
                last,
            )
            v, depth = signed(head(rows, e)), depth + 1
            continue
        top, depth = top - 1, depth - 1
        s.order[unsigned(top)] = v
        if least == own:
            size = _complete(s, done, top, own)
            done, top = done + size, top + size
        if depth < 0:
            return done, work
        v, own, c, e, last = (
            calls[depth, 0],
            calls[depth, 1],
            calls[depth, 2],
            calls[depth, 3],
            calls[depth, 4],
        )
    s.low[v] = 0  # the budget is spent, so forget the vertices that are not done
    for i in range(depth):
        s.low[calls[i, 0]] = 0
    for i in range(top, len(s.order)):
        s.low[s.order[i]] = 0
    return done, work


@Loop
def _find_components(rows: Rows, live: Any, s: _Search, roots: Any) -> int:
    done = 0
    for root in roots:
        if not s.low[root]:
            done = _tarjan(rows, live, s, root, done, _UNLIMITED)[0]
    return done


class _Parts(NamedTuple):
    """The candidates for end components."""

    labels: Any  # of each vertex's part; and last, a label that is still unused
    dirty: Any  # the vertices that have lost a choice
    queues: Any  # for each budget of a search, the first of a list of lost choices
    following: Any  # of each choice, the next in its list


@Loop
def _refine(
    rows: Rows, back: Predecessors, live: Any, s: _Search, parts: _Parts, credit: int, budget: int
) -> int:
    """Drop choices that can leave their component, and split what then falls apart, within a budget of work.

    Searching everything after each split takes quadratic time on a chain. A part that has come loose holds
    a dirty vertex, so short searches from those come first (after Chatterjee and Henzinger). Only when they have
    wasted the `credit`, which is what the last full search took, is there another.
    """
    labels, dirty, queues, following = parts
    while budget > 0:
        level = done = work = 0
        while level < _LEVELS and queues[level] < 0:
            level += 1
        if level == _LEVELS:
            break
        if credit > 0:
            c = queues[level]
            queues[level], root = following[c], signed(back.owners[c])
            if dirty[root]:
                done, work = _tarjan(rows, live, s, root, 0, 16 << 2 * level)
                if not s.low[root]:
                    credit -= work if level else 0
                    following[c], queues[level + 1] = queues[level + 1], c
        else:
            for level in range(_LEVELS):
                queues[level] = -1
            for root in range(len(dirty)):
                if dirty[root] and not s.low[root]:
                    done, spent = _tarjan(rows, live, s, root, done, _UNLIMITED)
                    work += spent
            credit = work = work + len(dirty) // 16 + 1
        budget -= work + 1
        for i in range(done):
            v = s.order[i]
            dirty[v], s.low[v], labels[v] = False, 0, labels[-1]
            labels[-1] += s.is_last[i]
        for i in range(done):
            v = s.order[i]
            for j in range(back.starts[v], back.starts[v + 1]):
                c = signed(back.choices[j])
                if live[c] and labels[back.owners[c]] != labels[v]:
                    live[c], dirty[back.owners[c]] = False, True
                    following[c], queues[0] = queues[0], c
    return credit
