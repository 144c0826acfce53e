"""The loops that solve strongly connected components: value iteration, and policy iteration with elimination.

Vertices come in topological order, so a component's edges lead into itself or to lower numbers. The loops
only estimate, and run on doubles or on any other numbers.
"""

import math
from typing import Any, NamedTuple

from madd.runtime.kernels import Loop, helper, signed, unsigned
from madd.solving.topological.sparse import Rows

SWEEPS, ELIMINATION, KRYLOV = range(3)  # what to try first on a component
SOLVED, UNFINISHED, NO_ROOM, DIVERGED = range(4)
SETTLED = -1
FEW_SWEEPS = 8
PER_EDGE = 0.002  # units of counted work

_ATTEMPT = 2**19  # the work that a component gets before it counts as hard
_FOLLOWED = 3  # backups of the greedy policy after each sweep
_FILL = 16  # the work of adding an edge, where that of updating one is 1
# The cells of `Factors.state`: the used part of the pool, the first vertex of the component that is being
# factored, and where that has got to.
_USED, _FIRST, _DONE, _PLACE, _BEFORE, _MOST, CELLS = range(7)


class Task(NamedTuple):
    """Find `values` with which no choice among `firsts[v] : lasts[v]` gains more than its vertex's allowance.

    The allowance is `allowances[v]` plus `precision` times the value.
    """

    firsts: Any
    lasts: Any
    rows: Rows
    chances: Any  # of each edge
    onward: Any  # of each choice: its chance of leading to a lower vertex
    rewards: Any
    allowances: Any
    precision: Any
    leak: Any  # a chance of ending that every step gets, so that even a hopeless policy has a value
    ceiling: Any  # on the values; one that passes it counts as infinite
    values: Any
    policy: Any  # which always ends
    greedy: Any  # the choices of value iteration, which become the policy once the values have settled
    changes: Any  # for each n, the largest change in any component's n-th sweep
    sweeps: Any  # how many the present component has had


class Part(NamedTuple):
    """A component, which has the vertices `first : last`."""

    edges: int
    first: int
    last: int


class Factors(NamedTuple):
    """The space for eliminating the vertices of a component under a policy.

    Each vertex v has two lists in one pool: 2v holds its successors, and 2v + 1 its predecessors.
    """

    places: Any
    sizes: Any
    rooms: Any
    items: Any
    weights: Any
    state: Any
    choices: Any  # of each vertex: the choice that was factored
    indegrees: Any  # -1 once eliminated
    marks: Any
    order: Any
    leaving: Any  # of each vertex: the chance of leaving the component, and once eliminated, of moving at all
    scratch: Any


@helper
def _guess(t: Task, first: int, last: int) -> None:
    """Values and a policy as if each step to a higher vertex, which has no value yet, stayed in place.

    Every choice that is picked can lead to a lower vertex, so the policy ends.
    """
    for v in range(first, last):
        best, pick, most = t.values[0], t.firsts[v], t.values[0]
        for c in range(t.firsts[v], t.lasts[v]):
            if t.onward[c] > 0:
                q = t.rewards[c]
                for e in range(t.rows.edges[c], t.rows.edges[c + 1]):
                    if t.rows.heads[e] < v:
                        q += t.chances[e] * t.values[t.rows.heads[e]]
                q /= t.onward[c]
                tie = t.precision * abs(best)
                if not most or q > best + tie or (q >= best - tie and t.onward[c] > most):
                    best, pick, most = q, c, t.onward[c]
        t.values[v], t.policy[v] = best, pick


@helper
def _worth(t: Task, choice: int) -> Any:
    q = t.rewards[choice]
    for e in range(t.rows.edges[choice], t.rows.edges[choice + unsigned(1)]):
        q += t.chances[e] * t.values[t.rows.heads[e]]
    return q


@helper
def _sweep(t: Task, policy: Any, first: int, last: int, gently: bool) -> tuple[int, bool, Any]:
    """A Gauss-Seidel backup. Gives the first vertex that was off, whether a choice was switched, and the
    largest change. A gentle sweep leaves a value alone that is within its allowance."""
    off, switched, largest = last, False, t.values[0]
    for v in range(unsigned(first), unsigned(last)):
        own = pick = policy[v]
        new = _worth(t, own)
        allowance = t.allowances[v] + t.precision * abs(new)
        best = new + allowance
        for c in range(t.firsts[v], t.lasts[v]):
            if c != own:
                q = _worth(t, c)
                if q > best:
                    best, pick = q, c
        if pick != own:
            policy[v], new, switched = pick, best, True
        change = abs(new - t.values[v])
        largest = max(largest, change)
        if change > allowance:
            off = min(off, signed(v))
        elif gently:
            continue
        t.values[v] = new
    t.changes[t.sweeps[0]] = max(t.changes[t.sweeps[0]], float(min(largest, 1e308)))
    t.sweeps[0] = min(t.sweeps[0] + 1, len(t.changes) - 1)
    return off, switched, largest


@helper
def _follow(t: Task, policy: Any, first: int, last: int) -> None:
    """A Gauss-Seidel backup of the policy's choices alone."""
    for v in range(unsigned(first), unsigned(last)):
        t.values[v] = _worth(t, policy[v])


@helper
def _advance(t: Task, first: int, last: int, off: int) -> tuple[int, Any]:
    """A step of modified policy iteration. Gives the first vertex that was off, or SETTLED, and the largest change.

    The vertices nearest the way out settle first, so a sweep starts little before where the last found work.
    If that found none, a gentle sweep of all follows.
    """
    gently, margin = off == last, (last - first) // 16
    off, _, change = _sweep(t, t.greedy, first if gently else max(first, off - margin), last, gently)
    if gently and off == last:
        for v in range(first, last):
            t.policy[v] = t.greedy[v]
        return SETTLED, change
    for _ in range(_FOLLOWED if off < last else 0):
        _follow(t, t.greedy, max(first, off - margin), last)
    return off, change


@helper
def _elimination_work(t: Task, first: int, last: int) -> float:
    """An estimate: a good order takes about a tenth of the work of filling a band around the policy's edges."""
    work = 0.0
    for v in range(first, last):
        for e in range(t.rows.edges[t.policy[v]], t.rows.edges[t.policy[v] + 1]):
            if t.rows.heads[e] >= first:
                work += (t.rows.heads[e] - v) ** 2
    return work / 10


@helper
def _append(f: Factors, which: int, item: int, weight: Any) -> None:
    """Add to a list, which moves to the end of the pool when it is full. If the pool is, `state` shows that."""
    size = f.sizes[which]
    if size == f.rooms[which]:
        old, new, room = f.places[which], f.state[_USED], 2 * size + 2
        f.state[_USED] += room
        if f.state[_USED] > len(f.items):
            return
        for i in range(size):
            f.items[new + i], f.weights[new + i] = f.items[old + i], f.weights[old + i]
        f.places[which], f.rooms[which] = new, room
    f.items[f.places[which] + size], f.weights[f.places[which] + size] = item, weight
    f.sizes[which] = size + 1


@helper
def _connect(f: Factors, tail: int, head: int, weight: Any) -> None:
    _append(f, 2 * tail, head, weight)
    _append(f, 2 * head + 1, tail, weight)
    f.indegrees[head] += 1


@helper
def _load(t: Task, f: Factors, first: int, last: int) -> None:
    """Begin to factor the policy, unless that is the one at hand."""
    zero, is_at_hand = t.values[0], f.state[_FIRST] == first
    for v in range(first, last):
        is_at_hand = is_at_hand and f.choices[v] == t.policy[v]
    if is_at_hand:
        return
    f.state[_USED], f.state[_MOST] = 0, 1
    f.state[_FIRST] = f.state[_DONE] = f.state[_PLACE] = f.state[_BEFORE] = first
    for v in range(first, last):
        f.sizes[2 * v] = f.sizes[2 * v + 1] = f.rooms[2 * v] = f.rooms[2 * v + 1] = f.indegrees[v] = 0
        f.choices[v], f.order[v], f.marks[v], f.leaving[v], f.scratch[v] = t.policy[v], v, -1, t.leak, zero
    for v in range(first, last):
        start, stop = t.rows.edges[t.policy[v]], t.rows.edges[t.policy[v] + 1]
        for e in range(start, stop):
            if t.rows.heads[e] < first:
                f.leaving[v] += t.chances[e]
            else:
                f.scratch[t.rows.heads[e]] += t.chances[e]
        for e in range(start, stop):  # edges to one vertex have become one
            head = t.rows.heads[e]
            if head >= first and f.scratch[head]:
                _connect(f, v, head, f.scratch[head])
                f.scratch[head] = zero


@helper
def _eliminate(f: Factors, v: int, zero: Any) -> int:
    """Let v's predecessors skip it, and return the work. Their weights to v stay in its list of them.

    The chance of moving is a sum, never one minus that of staying, so nothing is subtracted and even the
    rarest way out keeps its digits (Grassmann, Taksar and Heyman).
    """
    row, width = f.places[2 * v], f.sizes[2 * v]
    moving = leaving = f.leaving[v]
    for i in range(row, row + width):
        moving += f.weights[i]
    f.leaving[v], f.indegrees[v] = moving, -1
    if not moving:
        return 0
    for i in range(row, row + width):
        f.weights[i] /= moving
        f.scratch[f.items[i]] = f.weights[i]
        f.indegrees[f.items[i]] -= 1
    column, work, count = f.places[2 * v + 1], 0, 0
    for j in range(column, column + f.sizes[2 * v + 1]):
        tail = f.items[j]
        if f.indegrees[tail] < 0:
            continue
        start = f.places[2 * tail]
        at = unsigned(start)
        end = start + f.sizes[2 * tail] - 1
        while f.items[at] != v:
            at += unsigned(1)
        share = f.weights[at]
        f.items[at], f.weights[at] = f.items[end], f.weights[end]
        f.sizes[2 * tail] -= 1
        f.items[column + count], f.weights[column + count] = tail, share
        count += 1
        f.leaving[tail] += share * (leaving / moving)
        missing = width - (f.scratch[tail] != 0)
        for i in range(unsigned(start), unsigned(end)):
            weight = f.scratch[f.items[i]]
            f.weights[i] += share * weight
            missing -= weight != 0
        if missing:
            f.marks[tail] = tail
            for i in range(unsigned(start), unsigned(end)):
                f.marks[f.items[i]] = tail
            for i in range(unsigned(row), unsigned(row + width)):
                if f.marks[f.items[i]] != tail:
                    _connect(f, tail, f.items[i], share * f.weights[i])
                    work += _FILL
        work += end - start + width
    f.sizes[2 * v + 1] = count
    for i in range(row, row + width):
        f.scratch[f.items[i]] = zero
    return work + width


@helper
def _factor(f: Factors, last: int, budget: int, zero: Any) -> tuple[int, int]:
    """Go on eliminating, in passes that take the vertices which can add few edges (Markowitz's rule).

    Gives the status and the work done.
    """
    state, work = f.state, 0
    while state[_DONE] < last and work <= budget:
        if state[_PLACE] == last:
            if 8 * (state[_DONE] - state[_BEFORE]) < last - state[_DONE]:
                state[_MOST] += state[_MOST] // 8 + 1
            state[_PLACE] = state[_BEFORE] = state[_DONE]
        v = f.order[state[_PLACE]]
        if state[_USED] > len(f.items):
            state[_FIRST] = 0
            return NO_ROOM, work
        if f.indegrees[v] * f.sizes[2 * v] <= state[_MOST]:
            f.order[state[_PLACE]], f.order[state[_DONE]] = f.order[state[_DONE]], v
            state[_DONE] += 1
            work += _eliminate(f, v, zero)
            if not f.leaving[v]:
                state[_FIRST] = 0
                return DIVERGED, work
        state[_PLACE] += 1
    return SOLVED if state[_DONE] == last else UNFINISHED, work


@helper
def _substitute(t: Task, f: Factors, first: int, last: int, improved: bool) -> bool:
    """Take the values of the factored policy, unless they are infinite."""
    x = f.scratch
    for v in range(first, last):
        x[v] = t.rewards[t.policy[v]]
        for e in range(t.rows.edges[t.policy[v]], t.rows.edges[t.policy[v] + 1]):
            if t.rows.heads[e] < first:
                x[v] += t.chances[e] * t.values[t.rows.heads[e]]
    for place in range(first, last):
        v = f.order[place]
        x[v] /= f.leaving[v]
        for j in range(f.places[2 * v + 1], f.places[2 * v + 1] + f.sizes[2 * v + 1]):
            x[f.items[j]] += f.weights[j] * x[v]
    for place in range(last - 1, first - 1, -1):
        v = f.order[place]
        for i in range(f.places[2 * v], f.places[2 * v] + f.sizes[2 * v]):
            x[v] += f.weights[i] * x[f.items[i]]
        if not -math.inf < x[v] <= t.ceiling:
            return False
    for v in range(first, last):
        fall = t.values[v] - x[v]
        if improved and fall > t.allowances[v] + t.precision * abs(x[v]):
            t.allowances[v] += 2 * fall  # better choices lower no value, so this is rounding
        t.values[v] = x[v]
    return True


@helper
def _improve(t: Task, first: int, last: int) -> bool:
    """Switch to better choices, if there are any. Further sweeps spread the gain, which saves evaluations."""
    turn = 0
    while turn < FEW_SWEEPS and _sweep(t, t.policy, first, last, True)[1]:
        turn += 1
    return turn > 0


@helper
def _attempt(t: Task, f: Factors, first: int, last: int, methods: Any, k: int) -> int:
    """The work that it took to solve a component, or more than `_ATTEMPT` if it is hard."""
    work = edges = signed(t.rows.edges[t.rows.starts[last]] - t.rows.edges[t.rows.starts[first]])
    if last - first == 1:
        _sweep(t, t.policy, first, last, False)
        return min(work, _ATTEMPT)
    if methods[k] == KRYLOV or FEW_SWEEPS * edges > _ATTEMPT:
        return _ATTEMPT + 1
    patience = min(_elimination_work(t, first, last) / 2, _ATTEMPT) if methods[k] == SWEEPS else 0
    if patience >= FEW_SWEEPS * edges:
        off = last
        for v in range(first, last):
            t.greedy[v] = t.policy[v]
        while off != SETTLED and work <= patience:
            off, work = _advance(t, first, last, off)[0], work + edges
        if off == SETTLED:
            return min(work, _ATTEMPT)
    improved = False
    while work <= _ATTEMPT:
        _load(t, f, first, last)
        status, spent = _factor(f, last, _ATTEMPT - work, t.values[0])
        if status != SOLVED or not _substitute(t, f, first, last, improved):
            break
        improved, work = _improve(t, first, last), work + spent + edges
        if not improved:
            methods[k] = ELIMINATION
            return min(work, _ATTEMPT)
    return _ATTEMPT + 1


@Loop
def solve_easy(t: Task, f: Factors, bounds: Any, methods: Any, k: int, is_fresh: bool, budget: int) -> Any:
    """Solve components from the k-th on, within a budget. Gives the next one, whether that is hard, and the work."""
    spent = 0
    while k < len(methods) and spent < budget:
        if is_fresh:
            t.sweeps[0] = 0
            _guess(t, bounds[k], bounds[k + 1])
        work = _attempt(t, f, bounds[k], bounds[k + 1], methods, k)
        if work > _ATTEMPT:
            return k, True, spent
        k, spent = k + 1, spent + work
    return k, False, spent


# The steps of a hard component, which Python takes one by one.
advance, follow, improve = Loop(_advance), Loop(_follow), Loop(_improve)
elimination_work = Loop(_elimination_work)
load, factor, substitute = Loop(_load), Loop(_factor), Loop(_substitute)
