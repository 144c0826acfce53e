"""Solving one component after another. Values are probabilities or costs, so none is negative.

A probability is 1 only if the graph says so. Nothing is subtracted, so every rounding error is relative, and an
error in the values that a component leads to passes on to its own values without growing.
"""

import math
from typing import Any, NamedTuple

from madd.runtime.kernels import Loop, helper, signed, unsigned
from madd.solving.optimistic.sweeps import FOLLOWED, LOWER, UPPER, SubMDP, accelerate, sweep
from madd.solving.topological.sparse import Rows, head, span

# The phases of a component.
NEXT, SEARCH, LOAD, RAISE, ESTIMATE, VERIFY_LOWER, VERIFY_UPPER, VERIFY_FREE, FINISHED, FAILED = range(10)
# The cells of `Work.cursor`: the place in the order, and for the component at hand its number, its size without
# the states that the graph has settled, its edges, its sweeps in this phase and in all, and whether the search
# has ruled out a state.
PHASE, PLACE, _NUMBER, _SIZE, _EDGES, _TURN, _SWEEPS, _IS_DIRTY, CELLS = range(9)
# The cells of `Work.gauges`: the relative error so far; and what the component may add to it, what its estimate
# aims for, and its last change.
ERROR, _ALLOWED, _AIM, _CHANGE, GAUGES = range(5)

# Marks in place of values. Later the i-th state that is left open has the mark -1 - i.
_OPEN, _REACHES, _RULED_OUT = -1.0, -2.0, -3.0
_ALMOST = 1 - 2.0**-53
_SMALLEST = 1e-280  # below this, products may lose digits
_RUN = 4096  # single states in one go
_FEW_SWEEPS, _SLOW = 4, 24


class Reachability(NamedTuple):
    """The numbers on a graph, its goals, and how closely they are to be solved."""

    weights: Any  # of each edge: the index of its chance
    chances: Any
    kinds: Any  # of each choice: the index of its cost
    costs: Any
    state_costs: Any  # none if they are all 0
    goals: Any
    searches: bool  # for the states from which some policy is sure to reach the goal
    share: float  # the relative error that a component may add, for each of its states


class Work(NamedTuple):
    order: Any
    bounds: Any  # the first and last places of each component of several states, and then the end
    values: Any
    policy: Any
    cursor: Any
    gauges: Any


@helper
def _chance(t: Reachability, edge: int) -> float:
    return 1.0 if edge < 0 else t.chances[t.weights[unsigned(edge)]]


@helper
def _cost(t: Reachability, v: int, choice: int) -> float:
    return t.costs[t.kinds[unsigned(choice)]] + (t.state_costs[v] if len(t.state_costs) else 0.0)


@helper
def _single(g: Rows, t: Reachability, w: Work, p: SubMDP, v: int) -> bool:
    """Solve a state that is a component by itself, unless its value is out of range."""
    for_ever = 0.0 if p.is_chance else math.inf
    best, pick = (1.0 * p.is_chance if t.goals[v] else for_ever), -1
    for c in range(signed(g.starts[v]), signed(g.starts[v + 1])):
        first, last = span(g, c)
        q, moving, least = 0.0 if p.is_chance else _cost(t, v, c), 0.0, 1.0
        for e in range(first, last):
            if head(g, e) != v:
                value = w.values[head(g, e)]
                q, moving, least = q + _chance(t, e) * value, moving + _chance(t, e), min(least, value)
        q = q if moving == 1 else q / moving if moving else for_ever
        if p.is_chance and moving:
            q = 1.0 if least == 1 else min(q, _ALMOST)
        if pick < 0 or (q > best if p.is_greatest else q < best):
            best, pick = q, c
    w.values[v], w.policy[v] = best, pick
    return not (0 < best < _SMALLEST or 1 / _SMALLEST < best < math.inf)


@helper
def _next(g: Rows, t: Reachability, w: Work, p: SubMDP) -> int:
    """Solve single states, up to the next component of several."""
    first, last = w.bounds[w.cursor[_NUMBER], 0], w.bounds[w.cursor[_NUMBER], 1]
    start, stop = w.cursor[PLACE], min(first, w.cursor[PLACE] + _RUN)
    for place in range(start, stop):
        if not _single(g, t, w, p, w.order[unsigned(place)]):
            return FAILED
    w.cursor[PLACE], w.cursor[_EDGES] = stop, 8 * (stop - start)
    if stop < first or first == last:
        return NEXT if stop < first else FINISHED
    for place in range(first, last):
        v = p.states[place - first] = w.order[place]
        w.values[v], w.policy[v] = _OPEN, g.starts[v]
    w.cursor[_SIZE] = last - first
    w.cursor[_TURN] = w.cursor[_SWEEPS] = w.cursor[_IS_DIRTY] = 0
    return SEARCH if t.searches else LOAD


@helper
def _search(g: Rows, t: Reachability, w: Work, p: SubMDP, first: int, last: int, is_free: bool) -> int:
    """A sweep of the search for the states from which some policy surely reaches the goal, at no cost if `is_free`."""
    found = left = work = 0
    is_forced = is_free and p.is_greatest  # a greatest cost is finite only if every policy gets there
    # The range of the values that show a way to the goal.
    least, greatest = (1.0, 1.0) if p.is_chance else (0.0, 0.0 if is_free else 1 / _SMALLEST)
    size, is_back = w.cursor[_SIZE], w.cursor[_TURN] % 2
    for i in range(size):
        v = p.states[unsigned(size - 1 - i if is_back else i)]
        if w.values[v] == _OPEN:
            most = -1.0  # the greatest chance of coming nearer, among the choices that risk nothing
            for c in range(signed(g.starts[v]), signed(g.starts[v + 1])):
                (start, stop), nearer = span(g, c), -math.inf if is_free and _cost(t, v, c) else 0.0
                work += stop - start
                for e in range(start, stop):
                    value = w.values[head(g, e)]
                    if value == _REACHES or least <= value <= greatest:
                        nearer += _chance(t, e)
                    elif value != _OPEN:
                        nearer = -math.inf
                if is_forced:
                    most = nearer if most < 0 else min(most, nearer)
                elif nearer > most:
                    most, w.policy[v] = nearer, c
                if most == (0 if is_forced else 1):
                    break
            w.values[v] = _REACHES if most > 0 else _OPEN if most == 0 else _RULED_OUT
            found, left = found + (most > 0), left + (most == 0)
            w.cursor[_IS_DIRTY] |= most < 0
    w.cursor[_TURN] += 1
    w.cursor[_EDGES] = 3 * work + size
    if found and left:
        return VERIFY_FREE if is_free else SEARCH
    is_dirty, kept = w.cursor[_IS_DIRTY] or left, 0
    if is_free:
        for i in range(size):
            w.values[p.states[i]] = 0.0
        return FAILED if is_dirty else NEXT
    for i in range(size if is_dirty else 0):  # what was found may have relied on what was ruled out since
        v = p.states[i]
        p.states[kept], kept = v, kept + (w.values[v] == _REACHES)
        w.values[v] = _OPEN if w.values[v] == _REACHES else _RULED_OUT
    w.cursor[_TURN], w.cursor[_IS_DIRTY], w.cursor[_SIZE] = 0, 0, kept
    if kept:
        return SEARCH
    for place in range(first, last):
        v = w.order[place]
        if (w.values[v] == _REACHES) == p.is_chance:
            w.values[v] = 1.0 if p.is_chance else math.inf
    return LOAD


@helper
def _load(g: Rows, t: Reachability, w: Work, p: SubMDP, first: int, last: int) -> int:
    """Copy the open states. A choice that can stay in its state is repeated until it moves."""
    size = choices = count = 0
    for place in range(first, last):
        v = w.order[place]
        if w.values[v] < 0:
            w.values[v], p.states[size] = -1.0 - size, v
            size += 1
    least = math.inf  # of the values outside
    for i in range(size):
        v = p.states[i]
        for c in range(signed(g.starts[v]), signed(g.starts[v + 1])):
            start, stop = span(g, c)
            constant, moving = 0.0 if p.is_chance else _cost(t, v, c), 0.0
            for e in range(start, stop):
                value = w.values[head(g, e)]
                moving += _chance(t, e) * (head(g, e) != v)
                if value >= 0:
                    constant, least = constant + _chance(t, e) * value, min(least, value)
                elif head(g, e) != v:
                    p.heads[count], p.chances[count] = int(-1.0 - value), _chance(t, e)
                    count += 1
            if moving != 1:
                constant = constant / moving if moving else 0.0 if p.is_chance else math.inf
                for e in range(signed(p.edges[choices]), count):
                    p.chances[e] /= moving
            if constant == math.inf and p.is_greatest:
                return FAILED
            p.constants[choices], p.edges[choices + 1] = constant, count
            choices += 1
        p.starts[i + 1] = choices
    if size and least == math.inf and not p.is_chance:
        return FAILED
    for i in range(size):  # from 0, cheap cycles would look best for a long time
        p.bounds[LOWER, i] = 0.0 if p.is_chance or p.is_greatest else least
    w.cursor[_SIZE], w.cursor[_EDGES] = size, count + choices
    w.cursor[_IS_DIRTY] = least < 1 or p.is_greatest or not p.is_chance
    w.gauges[_ALLOWED] = t.share * (last - first)
    w.gauges[_CHANGE], w.gauges[_AIM] = 1.0, w.gauges[_ALLOWED] / 4
    return RAISE if size else NEXT


@helper
def _raise(w: Work, p: SubMDP) -> int:
    """Raise the lower bounds, until they seem near enough or prove slow."""
    size, before = w.cursor[_SIZE], w.gauges[_CHANGE]
    rise, _, least = sweep(p, size, LOWER)
    w.gauges[_CHANGE] = rise
    w.cursor[_SWEEPS] += 1
    if least > 0 and not w.cursor[_IS_DIRTY]:  # every way out is sure, and no policy can avoid them
        for i in range(size):
            w.values[p.states[i]] = 1.0
        return NEXT
    if not rise or rise * before <= w.gauges[_AIM] * (before - rise):  # if the rises go on shrinking so
        return _guess(w, p)
    return ESTIMATE if w.cursor[_SWEEPS] > _SLOW and 0.7 * before < rise < 0.5 else RAISE


@helper
def _estimate(w: Work, p: SubMDP) -> int:
    """An accelerated estimate may be too high, so the lower bounds must then be guessed and verified too."""
    off = accelerate(p, w.cursor[_SIZE], w.cursor[_TURN])
    w.cursor[_TURN] += 1
    w.cursor[_SWEEPS] += 1
    if off > w.gauges[_AIM] / _SLOW:
        return ESTIMATE
    for i in range(w.cursor[_SIZE]):
        p.bounds[LOWER, i] *= 1 - w.gauges[_ALLOWED] / 2
    w.cursor[_TURN] = 0
    return VERIFY_LOWER


@helper
def _guess(w: Work, p: SubMDP) -> int:
    for i in range(w.cursor[_SIZE]):
        guess = p.bounds[LOWER, i] * (1 + w.gauges[_ALLOWED])
        p.bounds[UPPER, i] = min(guess, 1.0) if p.is_chance else guess
    w.cursor[_TURN] = 0
    return VERIFY_UPPER


@helper
def _verify(g: Rows, w: Work, p: SubMDP, side: int) -> int:
    """Values that no backup lowers are lower bounds, and those that none raises are upper ones."""
    size = w.cursor[_SIZE]
    rise, fall, _ = sweep(p, size, side)
    w.cursor[_TURN] += 1
    if rise if side == UPPER else fall:
        if w.cursor[_TURN] < _FEW_SWEEPS + 2 * w.cursor[_SWEEPS]:
            return VERIFY_UPPER if side == UPPER else VERIFY_LOWER
        w.cursor[_SWEEPS], w.cursor[_TURN] = w.cursor[_TURN], 0
        w.gauges[_AIM] /= 16
        return FAILED if w.gauges[_AIM] < p.noise else RAISE if side == UPPER else ESTIMATE
    if side == LOWER:
        return _guess(w, p)
    error, free = 0.0, 0
    for i in range(size):
        v, lower, upper = p.states[i], p.bounds[LOWER, i], p.bounds[UPPER, i]
        if not _SMALLEST <= lower <= 1 / _SMALLEST and upper:
            return FAILED
        error = max(error, (upper - lower) / lower if upper else 0.0)
        pick = signed(p.picks[LOWER if p.is_greatest else UPPER, i]) - signed(p.starts[i])
        w.values[v], w.policy[v] = lower, signed(g.starts[v]) + pick
        if not (upper or p.is_chance):  # a cost of 0 does not show that the policy ever leaves
            w.values[v], p.states[free], free = _OPEN, v, free + 1
    w.gauges[ERROR] += error
    w.cursor[_SIZE], w.cursor[_TURN], w.cursor[_IS_DIRTY] = free, 0, 0
    return VERIFY_FREE if free else NEXT


@Loop
def advance(g: Rows, t: Reachability, w: Work, p: SubMDP, budget: int) -> int:
    """Go on from the cursor's phase until the budget is spent, and return the work."""
    work, phase = 0, w.cursor[PHASE]
    while work < budget and phase < FINISHED:
        first, last = signed(w.bounds[w.cursor[_NUMBER], 0]), signed(w.bounds[w.cursor[_NUMBER], 1])
        before = phase
        if phase == NEXT:
            phase = _next(g, t, w, p)
        elif phase in (SEARCH, VERIFY_FREE):
            phase = _search(g, t, w, p, first, last, phase == VERIFY_FREE)
        elif phase == LOAD:
            phase = _load(g, t, w, p, first, last)
        elif phase == RAISE:
            phase = _raise(w, p)
        elif phase == ESTIMATE:
            phase = _estimate(w, p)
        else:
            phase = _verify(g, w, p, LOWER if phase == VERIFY_LOWER else UPPER)
        if phase == NEXT != before:
            w.cursor[PLACE], w.cursor[_NUMBER] = last, w.cursor[_NUMBER] + 1
        work += w.cursor[_EDGES] * (FOLLOWED if before == ESTIMATE else 1) + 1
    w.cursor[PHASE] = phase
    return work
