"""The best reward of a state against that expected a step later, over more states than can be listed.

Where actions differ in reward by constants only, both are sums of small terms. One sweep over the variables
then finds, for each best reward, the range of the later one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.model.mdp import MDP
from madd.model.regression import expected
from madd.runtime.work import spend
from madd.similarity.deciding.profile import Profile, remembered
from madd.similarity.matching.closeness import slack

Box = Mapping[Variable, Sequence[int]]  # the states in which each variable has one of these positions

DOING = "looking one step ahead"

_ACTIONS = 4  # that tie for the best reward; each takes a sweep
_ROWS = 2048
_CELLS = 1 << 16  # in the table of one term
_TERM_VARIABLES = 3  # of a reward, whose expectation tests all their parents


class Ranges(NamedTuple):
    """States whose best reward is `now[i]` expect from `least[i]` to `greatest[i]`, and some do reach those.

    A reward may have several rows. States with a best reward at or below the `floor` may be missing.
    """

    now: Vector
    least: Vector
    greatest: Vector
    floor: float

    def allows(self, now: float, later: float) -> bool:
        fitting = (self.least - slack(later) <= later) & (later <= self.greatest + slack(later))
        return now <= self.floor + slack(now) or bool(fitting[abs(self.now - now) <= slack(now)].any())


def by_lookahead(a: Profile, b: Profile, sides: str) -> str | None:
    """A best reward now and a step later that A reaches, against those of all states of B."""
    for mine in _ranges(a, False) if _sums(b) else ():
        for i in np.argsort(-mine.now):
            for later in (mine.greatest[i], mine.least[i]):
                if not any(each.allows(mine.now[i], later) for each in _ranges(b, True)):
                    return (
                        f"{sides[0]} reaches a state whose best reward is {mine.now[i]:.10g}, and after earning that "
                        f"can expect a best reward of {later:.10g}, which no state of {sides[1]} does"
                    )
    return None


@remembered
def _sums(profile: Profile) -> list[tuple[list[Diagram], list[Diagram], float]]:
    """For each best-paid action: the terms of its reward, their expectations after it, and the constant of both.

    Empty unless those actions are the same in every state, and all terms are small.
    """
    form = profile.reduction.small
    if any(part.role not in ("transition", "reward", "final reward") for part in form.parts):
        return []
    varying = [{term for term in own if not term.is_constant} for own in profile.rewards]
    if not varying or not varying[0] or any(each != varying[0] for each in varying):
        return []
    constants = [
        sum(term.values[0] for term in own.elements() if term.is_constant) for own in profile.rewards
    ]
    terms, top = (
        [term.floats() for term in profile.rewards[0].elements() if not term.is_constant],
        max(constants),
    )
    best = [action.transition for action, own in zip(form.mdp.actions, constants) if own >= top - slack(top)]
    if len(best) > _ACTIONS or any(len(term.variables) > _TERM_VARIABLES for term in terms):
        return []
    if not _are_small(*terms, *(table for network in best for table in network.effects.values())):
        return []
    spend(100 * len(terms) * len(best), DOING)
    sums = [(terms, [expected(network, term) for term in terms], top) for network in best]
    return sums if all(_are_small(*later) for _, later, _ in sums) else []


@remembered
def _ranges(profile: Profile, everywhere: bool) -> list[Ranges]:
    """Those of all states, or of many that can be reached."""
    mdp, sums = profile.reduction.small.mdp, _sums(profile)
    if everywhere or mdp.initial is None:
        return [_sweep(*each, {x: range(x.arity) for x in mdp.variables}) for each in sums]
    return [_sweep(*each, _widest_step(mdp, start)) for each in sums] if (start := mdp.initial_state) else []


def _widest_step(mdp: MDP, start: Mapping[str, Any]) -> Box:
    """The successors of the start under the action that has the most."""
    resting, support = {x: [x.position(start[x])] for x in mdp.variables}, cache(lambda t: t(start).support)
    boxes = (
        resting | {x: support(table) for x, table in action.transition.effects.items()}
        for action in mdp.actions
        if not action.transition.draws
    )
    return max(boxes, key=lambda box: math.prod(map(len, box.values())), default=resting)


def _are_small(*terms: Diagram) -> bool:
    return all(math.prod(x.arity for x in term.variables) <= _CELLS for term in terms)


def _sweep(terms: Sequence[Diagram], later: Sequence[Diagram], constant: float, box: Box) -> Ranges:
    """Rows hold the values that are still needed. When they grow too many, the worst paid are given up."""
    both = [*terms, *later]
    waiting = Counter(x for term in both for x in term.variables)
    columns: dict[Variable, Indices] = {}
    now, floor = np.array([constant + sum(term.values.max() for term in terms)]), -math.inf
    least = greatest = np.array([constant + sum(term.values[0] for term in later if term.is_constant)])
    for x, complete in _steps(both):
        spend(50 + len(now) * len(box[x]) * (len(columns) + len(complete)) / 64, DOING)
        columns = {y: each.repeat(len(box[x])) for y, each in columns.items()}
        columns[x] = np.tile(box[x], len(now))
        now, least, greatest = (each.repeat(len(box[x])) for each in (now, least, greatest))
        for i in complete:
            term = both[i]
            values = term.to_numpy()[tuple(columns[y] for y in term.variables)]
            if i < len(terms):
                now = now + (values - term.values.max())
            else:
                least, greatest = least + values, greatest + values
            waiting.subtract(term.variables)
        columns = {y: each for y, each in columns.items() if waiting[y]}
        keys = np.array([*columns.values(), -now.round(10)])
        order = np.lexsort(keys)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
        if len(firsts) > _ROWS:
            floor = max(floor, float(now[order[firsts[_ROWS]]]))
        kept = order[firsts[:_ROWS]]
        least = np.minimum.reduceat(least[order], firsts)[:_ROWS]
        greatest = np.maximum.reduceat(greatest[order], firsts)[:_ROWS]
        now, columns = now[kept], {y: each[kept] for y, each in columns.items()}
    above = now > floor
    return Ranges(now[above], least[above], greatest[above], floor)


def _steps(terms: Sequence[Diagram]) -> Iterator[tuple[Variable, list[int]]]:
    """The variables, each with the terms that it completes. The begun term that lacks the fewest leads."""
    lacking = {i: list(term.variables) for i, term in enumerate(terms) if term.variables}
    while lacking:
        lead = min(lacking, key=lambda i: (len(lacking[i]) == len(terms[i].variables), len(lacking[i])))
        x = lacking[lead][0]
        lacking = {i: [y for y in own if y != x] for i, own in lacking.items()}
        yield x, [i for i, own in lacking.items() if not own]
        lacking = {i: own for i, own in lacking.items() if own}
