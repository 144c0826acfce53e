"""Upper bounds on what plans can still achieve from a belief. They get tighter as work is put into them."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate

from gmpy2 import mpq

from cpp.planning.alpha_vectors import Flat, Vectors
from cpp.planning.belief import PackedBelief, PackedFactor
from cpp.planning.curves import Bounds, within
from cpp.planning.heuristic import Heuristic
from cpp.planning.schedule import Search
from cpp.planning.space import Space
from madd.meta.numbers import Number
from madd.statespace.packed.operators import Operator

MAX_JOINT = 1_000  # states of factors that are multiplied out for the sake of a bound
FIRST_CAP = 48  # vectors for each number of steps


class UpperBound:
    """`first` bounds the goal's mass from the first belief, and `of` from any other."""

    def __init__(self, space: Space) -> None:
        self.space, self._task = space, space.task
        self.first: Bounds = [1]
        self.flat: Flat | None = None
        self.reachability: Vectors | None = None
        self._vectors: list[Vectors] = []  # by the number of steps

    @cached_property
    def heuristic(self) -> Heuristic:
        return Heuristic(self._task)

    def of(self, belief: PackedBelief, relaxed: bool) -> Callable[[float], Number]:
        """The bound for each number of steps. The `relaxed` task is dear, and asked only if need be."""
        goal, flat = self._task.goal, self.flat
        if flat is None or not goal.least:
            bounds = self.heuristic.bounds(belief) if relaxed and goal.least else [1]
            return lambda steps: min(belief.mass, goal.at_most(within(bounds, steps)))
        located = flat.locate(belief)

        def bound(steps: float) -> Number:
            vectors = self._vectors[int(steps)] if steps < len(self._vectors) else self.reachability
            if vectors is None:
                return belief.mass
            return min(belief.mass, goal.at_most(located.best(vectors)[0]))

        return bound

    def relax(self) -> Search:
        """The bounds that need no list of states."""
        if self._task.goal.least:
            self._tighten(self.heuristic.bounds(self.space.start))
            changes = []
            for operator in self._task.operators:
                changes.append(self._change(operator))
                yield
                if changes[-1] == 1:
                    return
            # A state outside the goal gets there only if some step of the plan changes that very state.
            there = self.space.probability(self.space.start, self._task.wanted)
            self._tighten(list(accumulate(sorted(filter(None, changes), reverse=True), initial=there)))

    def relax_jointly(self) -> Search:
        """The relaxed task again, with small factors multiplied out: it then sees how they fail together."""
        start, groups = self.space.start, list[list[PackedFactor]]()
        for factor in sorted(start.factors, key=lambda factor: len(factor.states)):
            if groups and len(factor.states) * math.prod(len(f.states) for f in groups[-1]) <= MAX_JOINT:
                groups[-1].append(factor)
            else:
                groups.append([factor])
        if self._task.goal.least and len(groups) < len(start.factors):
            joints = ((sum(f.mask for f in group), self.space.joint(group)) for group in groups)
            factors = tuple(PackedFactor(mask, tuple(joint), tuple(joint.values())) for mask, joint in joints)
            self._tighten(self.heuristic.bounds(start._replace(factors=factors)))
        yield

    def flatten(self) -> Search:
        flat = Flat(self.space)
        yield from flat.enumerate()
        self.flat = flat

    def reach(self, flat: Flat) -> Search:
        start, least = flat.locate(self.space.start), math.inf
        for cap in (1, FIRST_CAP):
            vectors = yield from flat.closure(cap)
            if (value := start.best(vectors)[0]) < least:
                self.reachability, least = vectors, value
                self._tighten([value])

    def look_ahead(
        self, flat: Flat, depth: Callable[[], float], cap: int = FIRST_CAP
    ) -> Iterator[tuple[Operator, ...] | None]:
        """Back vectors up as far as `depth()`, then again with more of them. Yield each best one's plan."""
        start, cap = flat.locate(self.space.start), min(cap, flat.most_vectors)
        while True:
            vectors, values, lossy = flat.stopping(), list[Number](), False
            while True:
                self._vectors[len(values) : len(values) + 1] = [vectors]
                value, best = start.best(vectors)
                values.append(value)
                self._tighten([*values, 1])
                yield vectors.plans[best[0]]
                while len(values) > depth() and not (lossy and cap < flat.most_vectors):
                    yield None
                if len(values) > depth():
                    break
                vectors, merged = yield from flat.backup(vectors, cap)
                lossy |= merged
            cap = min(6 * cap, flat.most_vectors)

    def _tighten(self, wanted: Bounds) -> None:
        steps = range(max(len(wanted), len(self.first)))
        self.first = [min(within(self.first, i), self._task.goal.at_most(within(wanted, i))) for i in steps]

    def _change(self, operator: Operator) -> Number:
        """A bound on the first mass of the states that the operator can change."""
        start = self.space.start
        if (case := operator.case(start.known, start.uncertain)) is None:
            return 0
        total = int(bool(case.flips))
        for scope, effect in case.effects(tuple(f.mask for f in start.factors if f.mask & case.scope)):
            factors = [factor for factor in start.factors if factor.mask & scope]
            if math.prod(len(factor.states) for factor in factors) > MAX_JOINT:
                return 1
            joint = self.space.joint(factors)
            still = sum(
                weight
                for state, weight in joint.items()
                if effect.outcomes(state) == (((state | start.known) & effect.writes, effect.scale),)
            )
            total += 1 - mpq(still, sum(joint.values()))
        return min(1, total)
