"""Proofs that two models are not bisimilar, which need no full list of both models' states.

Starts need not correspond, so each proof names something that the one model does reach, and that none of the
other's states has. It gives that in words, with the letters in `sides` for the two models, or else None.
"""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import islice, takewhile
from operator import and_

import numpy as np

from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.rows import slots_at
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.runtime import limits
from madd.runtime.errors import MemoryLimit
from madd.runtime.text import counted
from madd.runtime.work import SECOND, attempt
from madd.similarity.deciding.profile import TRYING, Profile, remembered
from madd.similarity.matching.closeness import TOLERANCE, slack
from madd.similarity.reducing.bisimulation import Explored, Partition, refinements
from madd.similarity.wording import brief
from madd.solving.symbolic.backups import Symbolic

FEW_STATES = 4096
_DEEPEST = 8  # steps that are listed from the start of a large model
_MOST_SUMS = 256  # different rewards of one action, past which only their range is kept
_STEPS, _NODES = 12, 600  # the most that best totals are backed up for, and in a diagram that still is
_BACKUP = 0.3 * SECOND  # for one backup, whose size cannot be foretold
_FINEST = 100_000  # a denominator past which every number is near a fraction


def by_reward(a: Profile, b: Profile, sides: str) -> str | None:
    """A reward that A earns, against all that B may ever pay."""
    payable = _payable(b)
    for reward, step in a.walk.earned.items():
        margin = slack(reward)
        if not any(low - margin <= reward <= high + margin for low, high in payable):
            late = " if its horizon is lifted" if a.mdp.horizon is not None and step > a.mdp.horizon else ""
            return (
                f"{sides[0]} can earn {reward:.10g} in step {step}{late}, which no step of {sides[1]} earns"
            )
    return None


def _amounts(term: Diagram) -> tuple[float, ...]:
    return tuple(sorted(value for value in term.values.tolist() if value is not None))


@remembered
def _payable(profile: Profile) -> set[tuple[float, float]]:
    """Intervals that hold every reward, whether or not its state can be reached."""
    found, amounts = set(), cache(_amounts)
    for terms in {tuple(sorted(map(amounts, own.elements()))) for own in profile.rewards}:
        sums = {0.0}
        for numbers in terms:
            if len(sums) * len(numbers) > _MOST_SUMS:
                found.add((sum(each[0] for each in terms), sum(each[-1] for each in terms)))
                break
            sums = {total + number for total in sums for number in numbers}
        else:
            found.update(zip(sums, sums))
    return found


def by_offers(a: Profile, b: Profile, sides: str) -> str | None:
    """The gap between the rewards of two choices at the start of A, against the widest in any state of B."""
    (least, greatest), widest = _first_offers(a), _widest_gap(b)
    if greatest - least <= widest + slack(least) + slack(greatest):
        return None
    return (
        f"the first step of {sides[0]} can earn {least:.10g} or {greatest:.10g} from one state, "
        f"and the choices in a state of {sides[1]} differ by at most {widest:.10g}"
    )


@remembered
def _first_offers(profile: Profile) -> tuple[float, float]:
    generator, first = profile.generator, profile.walk.states[:1]
    limits.reserve(2 * first.nbytes * generator.actions, TRYING)
    rows, actions = generator.choices(first[generator.goes_on(first)])
    offers = generator.reward(first[rows], actions).tolist()
    return min(offers, default=0), max(offers, default=0)


@remembered
def _widest_gap(profile: Profile) -> float:
    bags, amounts = profile.rewards, cache(_amounts)
    common = reduce(and_, bags) if bags else Counter()
    totals = [
        sum(amounts(term)[end] for term in (bag - common).elements()) for bag in bags for end in (0, -1)
    ]
    return max(totals, default=0) - min(totals, default=0)


def by_first_steps(a: Profile, b: Profile, sides: str, most: int) -> str | None:
    """The states near the start of A, against all that B can reach."""
    if not (a.may_fit(few := min(most, FEW_STATES)) and (theirs := b.explored(most))):
        return None
    depths = list(takewhile(partial(a.explored, few), range(1, _DEEPEST + 1)))
    if not (depths and (mine := a.explored(few, depths[-1]))):
        return None
    reasons = (unmatched(each, sides, steps) for steps, each in zip(depths, refinements([mine, theirs])))
    return next(filter(None, reasons), None)


def unmatched(partitions: list[Partition], sides: str, steps: int) -> str | None:
    """A state of the first model that is in no block with one of the second, in words."""
    here, there = partitions
    alone = np.flatnonzero(there.representatives[here.blocks[: here.space.known_for(steps)]] < 0)
    if not len(alone):
        return None
    state = brief(here.space.variables, here.space.rows[alone[0]])
    which = "start" if alone[0] == 0 and here.space.mdp.initial_state else f"state {state}"
    return f"no reachable state of {sides[1]} behaves like the {which} of {sides[0]} for {counted(steps, 'step')}"


def by_goal(a: Profile, b: Profile, sides: str, most: int) -> str | None:
    """A goal that A reaches, against what reaching one of B's pays."""
    paid = float(a.mdp.goal_reward)
    is_matched = b.mdp.goal is not None and abs(paid - float(b.mdp.goal_reward)) <= slack(paid)
    if a.mdp.goal is None or is_matched:
        return None
    if not ((mine := a.explored(most)) and mine.backup.goals.any()):
        return None
    return f"{sides[0]} reaches a goal that pays {paid:.10g}, and {sides[1]} has none that does"


def by_chances(a: Profile, b: Profile, sides: str, most: int) -> str | None:
    """How likely A is to enter states that behave alike, against the fractions that B's probabilities make."""
    if (parts := _denominator(b.reduction.small.mdp)) is None or not (mine := a.explored(most)):
        return None
    for chance in _chances(mine).tolist():
        if abs(chance - round(chance * parts) / parts) > slack(chance):
            theirs = "0 or 1" if parts == 1 else f"a multiple of 1/{parts}"
            return (
                f"a choice of {sides[0]} enters a set of states that behave unlike all others with probability "
                f"{chance:.10g}, and every probability in {sides[1]} is {theirs}"
            )
    return None


def _denominator(mdp: MDP) -> int | None:
    """One that the probability of any event in one step can be written with, if there is a small one."""

    @cache
    def of_table(table: Diagram) -> int:
        return math.lcm(*(int(p.as_integer_ratio()[1]) for each in table.values for p in each.probabilities))

    common = 1
    for action in mdp.actions:
        tables = (*action.transition.draws.values(), *action.transition.effects.values())
        if (common := math.lcm(common, math.prod(map(of_table, tables)))) > _FINEST:
            return None
    return common


def _chances(space: Explored) -> Vector:
    """Probabilities of entering a random half of the blocks, each of which is a union of bisimilar classes."""
    random = np.random.default_rng(0)
    blocks = (partition for (partition,) in islice(refinements([space]), _DEEPEST))
    halves = (random.permutation(each.count)[each.blocks] % 2.0 for each in blocks)
    return np.unique(np.concatenate(list(map(space.bellman.replay, halves))))


def by_values(a: Profile, b: Profile, sides: str) -> str | None:
    """The best totals of a few steps, on diagrams: those of states that A reaches, against all of B."""
    for steps in range(1, _STEPS + 1):
        if (mine := _best_total(a, steps)) is None or (theirs := _best_total(b, steps)) is None:
            break
        reached = mine.values
        if a.mdp.initial is not None:
            reached = reached[slots_at(mine.shape, a.generator.variables, a.walk.states)]
        known = np.sort(theirs.values)
        lacking = known.searchsorted(reached - slack(reached)) == known.searchsorted(reached + slack(reached))
        if lacking.any():
            return (
                f"the best undiscounted reward expected over {counted(steps, 'step')} is {reached[lacking][0]:.10g} "
                f"from a state that {sides[0]} reaches, and from no state of {sides[1]}"
            )
    return None


@remembered
def _bellman(profile: Profile) -> Symbolic:
    return Symbolic(
        Problem(replace(profile.reduction.small.mdp, must_act=False), "reward", _STEPS, 1.0, TOLERANCE)
    )


@remembered
def _best_total(profile: Profile, steps: int) -> Diagram | None:
    """None if the diagram for so many steps is too large."""
    with suppress(MemoryLimit):
        if steps == 1:
            return attempt(_BACKUP, lambda: _bellman(profile).backup(_bellman(profile).start()))
        if (before := _best_total(profile, steps - 1)) is not None and before.size <= _NODES:
            return attempt(_BACKUP, partial(_bellman(profile).backup, before))
    return None
