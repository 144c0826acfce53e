"""Breadth-first search of beliefs in a beam that widens. A pass that cuts nothing off is a proof."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import repeat
from operator import itemgetter
from typing import Any

from cpp.planning.alpha_vectors import MAX_LISTED
from cpp.planning.belief import PackedBelief
from cpp.planning.bounds import UpperBound
from cpp.planning.curves import Curve, Entry, Path, within
from cpp.planning.schedule import SLICE, Schedule, Search
from cpp.planning.space import Space
from cpp.planning.symmetry import Symmetry
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.statespace.packed.effort import MAX_STATES, TooManyStates

FIRST_DEPTH = 32
WIDENING = 4
RELAXED_WIDTH = 256  # from this width on, the relaxed task prunes where nothing better is at hand


class Beam:
    """Finds the most probable plan of each length up to `useful()`, unless that falls below the threshold.

    `best` holds the plans so far, which are the right ones up to the length `proved`.
    """

    def __init__(self, task: Task, threshold: Number, useful: Callable[[], float]) -> None:
        self.task, self._threshold, self._useful = task, threshold, useful
        self.space = Space(task, room=MAX_LISTED)
        self.best, self.bound = Curve(), UpperBound(self.space)
        self.proved: float = -1
        self._dropped: Number = 0  # bounds what was passed over for falling below the threshold
        self._depth: float = FIRST_DEPTH
        self._clipped = False  # whether this pass has passed over something for want of steps

    @cached_property
    def symmetry(self) -> Symmetry:
        return Symmetry(self.task)

    def limit(self, steps: float) -> Number:
        """A bound on the probability of plans with at most so many steps."""
        found = max(self.best.at(steps).probability, self._dropped) if steps <= self.proved else 1
        return min(found, within(self.bound.first, steps))

    def prospects(self, horizon: float) -> Curve:
        """For each length, a bound on the probability of the plans that reach the threshold."""
        entries = [entry for entry in self.best.entries if entry.length <= self.proved]
        if self.proved < horizon:
            first, bounds = int(self.proved) + 1, self.bound.first
            entries += (Entry(i, within(bounds, i)) for i in range(first, max(first + 1, len(bounds))))
        return Curve((entry for entry in entries if entry.probability >= self._threshold), horizon)

    def join(self, schedule: Schedule, share: float) -> None:
        schedule.add(widen := self._search(lambda: schedule.postpone(widen, 5 * MAX_STATES)), share)
        schedule.add(self.bound.relax(), share / 2, delay=10_000)
        schedule.add(self.bound.relax_jointly(), share / 2, delay=1_000_000)
        schedule.add(self._flatten(schedule, widen, share / 2), share / 2, delay=5_000)

    def _flatten(self, schedule: Schedule, widen: Search, share: float) -> Search:
        yield from self.bound.flatten()
        flat = self.bound.flat
        if flat is not None and self.task.goal.least:
            schedule.add(self.bound.reach(flat), share)
            schedule.favour(widen, 4)  # the beam now has a guide that knows the probabilities
            for plan in self.bound.look_ahead(flat, lambda: min(self._depth, self._useful())):
                if plan and (belief := self.space.follow(plan)):
                    self.best.offer(self.space.chance(belief), Path.of(plan))
                yield

    def _search(self, postpone: Callable[[], None]) -> Search:
        """Steps on very large factors cannot be interrupted, so other searches get their chance first."""
        try:
            yield from self._widen()
        except TooManyStates:
            self.space.room = MAX_STATES
            postpone()
            yield from repeat(None, SLICE)  # the rest of this turn
            yield from self._widen()

    def _widen(self) -> Search:
        self.best.offer(self.space.chance(self.space.start), Path())
        self.proved, width = max(self.proved, 0), 1
        while self.proved < self._useful():
            if self._useful() < math.inf:
                self._depth = min(self._useful(), max(self._depth, 1_000))
            flat = self.bound.flat
            for _ in self._passes(width):
                if self.bound.flat is not flat:
                    break
                yield
            if self.bound.flat is not flat:  # a far better guide has come, which deserves a fresh start
                width, self._depth = 1, FIRST_DEPTH
            elif self.proved < min(self._depth, self._useful()):
                width, self._depth = WIDENING * width, self._depth + FIRST_DEPTH
            else:
                self._depth *= 2

    def _passes(self, width: int) -> Search:
        space, flat = self.space, self.bound.flat
        promise = flat.promise if flat else space.closeness
        yield from self._pass(width, promise)
        if self.proved < self._depth < self._useful() == math.inf:
            # The only way may be to find out first where one is, far from the goal.
            yield from self._pass(
                max(1, width // WIDENING), lambda belief: (-belief.entropy, promise(belief))
            )

    def _pass(self, width: int, rank: Callable[[PackedBelief], Any]) -> Search:
        space, key = self.space, self._keys()
        children = [(space.start, Path())]
        seen, ranks = dict([key(space.start)]), [rank(space.start)] * 4
        steps, complete, self._clipped = 0, True, False
        while children and steps < (depth := min(self._depth, self._useful())):
            layer: list[tuple[PackedBelief, Path]] = []
            for belief, path in children:
                if self._may_improve(belief, steps, depth, width >= RELAXED_WIDTH):
                    if len(layer) == width:
                        complete = False
                        break
                    layer.append((belief, path))
                yield
            found: dict[Hashable, tuple[Any, PackedBelief, Path]] = {}
            for belief, path in layer:
                for operator in self.symmetry.choices(belief):
                    if child := space.after(belief, operator):
                        name, mass = key(child)
                        if mass > seen.get(name, 0):
                            seen[name], longer = mass, path.then(operator)
                            self.best.offer(space.chance(child), longer)
                            found[name] = rank(child), child, longer
                        yield
            children = [child[1:] for child in sorted(found.values(), key=itemgetter(0), reverse=True)]
            ranks += [rank(belief) for belief, _ in children[:1]]
            steps += 1
            if complete:
                self.proved = max(self.proved, steps if children else depth if self._clipped else math.inf)
            elif (
                steps == self._depth < len(self.task.operators) + self.task.forest.width
                and ranks[-1] > ranks[-4]
            ):
                self._depth += FIRST_DEPTH  # nothing is left to prove in this pass, and it is still gaining

    def _keys(self) -> Callable[[PackedBelief], tuple[Hashable, Number]]:
        """Gives each belief a name and a mass. Of two with one name, the heavier does at least as well."""
        task, goal, threshold = self.task, self.task.goal, self._threshold
        flat, reach = self.bound.flat, self.bound.reachability
        weights_never_matter = goal.ignores_weights and goal.is_all_or_nothing and not task.may_lose_mass
        is_tight = not goal.is_epistemic and within(self.bound.first, math.inf) == threshold

        def key(belief: PackedBelief) -> tuple[Hashable, Number]:
            known, tight = self.symmetry.key(belief), tuple[int, ...]()
            if not weights_never_matter:
                most = belief.mass
                if is_tight and flat and reach:
                    most, tight = flat.locate(belief).best(reach)
                if most != threshold or not goal.ignores_weights:
                    return (known, belief.factors), belief.mass
                # With no slack, every state must meet its own bound, however light it is.
                self._dropped = threshold
            return (known, tuple([factor.support for factor in belief.factors]), tight), 1

        return key

    def _may_improve(self, belief: PackedBelief, steps: int, depth: float, relaxed: bool) -> bool:
        """Whether a plan that has got here in so many steps can go on to beat the best of its length."""
        bound, length, clipped = self.bound.of(belief, relaxed), math.inf, False
        while length > steps:
            most = bound(length - steps) if steps else within(self.bound.first, length)
            if most < self._threshold:
                self._dropped = max(self._dropped, most)
                break
            rival = self.best.reaching(most)
            if rival is not None and rival.length <= length:
                length = rival.length - 1
            elif length <= depth:
                return True
            if length > depth:
                length, clipped = depth, True
        self._clipped |= clipped
        return False
