"""What operators do to packed beliefs.

Weights are integers, so these steps are as exact as the checker's. A step on factors that have been met
before costs one look-up.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import and_, attrgetter, or_
from random import Random
from typing import Any
from weakref import WeakValueDictionary

from gmpy2 import mpq

from cpp.planning.belief import PackedBelief, PackedFactor, Weights, unpacked, weights_of
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.statespace.packed.effort import MAX_STATES, TooManyStates, count, require_room
from madd.statespace.packed.operators import Effect, Operator
from madd.statespace.packed.trees import Condition, bits, linked

REMEMBERED = 2_000_000  # states, in the results of steps
UNMET = -12.0  # stands in for the logarithm of 0
_FLOOR = math.exp(UNMET)

Pieces = tuple[int, tuple[PackedFactor, ...]]  # the bits that are surely set, and factors for the others


class Space:
    """The beliefs of a task. A factor of more states than there is `room` for raises TooManyStates.

    If a function `on_sampling` is given, that is called instead, and the factor is replaced by a sample.
    """

    def __init__(
        self, task: Task, room: int = MAX_STATES, on_sampling: Callable[[], None] | None = None
    ) -> None:
        self.task, self.room, self.is_exact, self._on_sampling = task, room, True, on_sampling
        self._forest, self._random = task.forest, Random(0)
        self._factors: WeakValueDictionary[Any, PackedFactor] = WeakValueDictionary()
        self._steps: dict[Any, Any] = {}
        self._remembered = 0

    @cached_property
    def start(self) -> PackedBelief:
        belief = PackedBelief(1, self.task.known, 0, ())
        for factor, mask in zip(self.task.factors, self.task.factor_masks):
            if not self._on_sampling:
                require_room(factor.size, self.room)
            pieces = self._pieces(weights_of(self.task, factor, self._thinned), mask)
            belief = _replaced(belief, (), mask, pieces)
        return belief

    def after(self, belief: PackedBelief, operator: Operator) -> PackedBelief | None:
        """The next belief; None if no mass is left, or if the operator surely does nothing."""
        count()
        case = operator.case(belief.known, belief.uncertain)
        if case is None:
            return None
        if not case.scope:
            return PackedBelief(belief.mass, belief.known ^ case.flips, *belief[2:]) if case.flips else None
        if case.precondition.reads and (share := self.probability(belief, case.precondition)) != 1:
            if not share or self.task.reading == "certain":
                return None
            if self.task.reading == "skip":
                return self._pushed(belief, belief.touched_by(case.scope | case.guarded.writes), case.guarded)
            belief = self._given(belief, case.precondition)._replace(mass=belief.mass * share)
            return self.after(belief, operator) or belief
        touched = belief.touched_by(case.scope)
        for scope, effect in case.effects(tuple([factor.mask for factor in touched])):
            belief = self._pushed(belief, tuple([f for f in touched if f.mask & scope]), effect)
        return PackedBelief(belief.mass, belief.known ^ case.flips, *belief[2:])

    def follow(self, plan: Iterable[Operator]) -> PackedBelief | None:
        """The belief after a plan in which every step does something."""
        belief: PackedBelief | None = self.start
        for operator in plan:
            belief = belief and self.after(belief, operator)
        return belief

    def chance(self, belief: PackedBelief) -> Number:
        """The mass at which the task's goal holds."""
        goal, wanted = self.task.goal, self.task.wanted
        if not goal.is_epistemic:
            return belief.mass * self.probability(belief, wanted)
        if goal.is_all_or_nothing and self.probability(belief, wanted) < goal.least:
            return 0
        return goal.chance(unpacked(self.task, belief))

    def closeness(self, belief: PackedBelief) -> float:
        """The logarithm of the wanted mass, in which each part that has none still counts for something."""
        wanted, fixed = self.task.wanted, ~belief.uncertain
        unmet = ((belief.known ^ wanted.value) & wanted.mask & fixed).bit_count()
        trees = [self._forest.restrict(tree, fixed, belief.known) for tree in wanted.trees]
        left = wanted.within(belief.uncertain)._replace(trees=tuple(tree for tree in trees if tree.reads))
        shares = map(float, (belief.mass, *self._shares(belief, left)))
        unmet += trees.count(self._forest.false)
        return UNMET * unmet + sum([math.log(share + _FLOOR) for share in shares])

    def probability(self, belief: PackedBelief, condition: Condition) -> Number:
        """The normalised probability of a condition."""
        left = self._forest.settle(condition, ~belief.uncertain, belief.known)
        return 0 if left is None else math.prod(self._shares(belief, left))

    def _shares(self, belief: PackedBelief, condition: Condition) -> list[Number]:
        """The probabilities of the independent parts of a condition on uncertain variables."""
        factors = belief.touched_by(condition.reads)
        if not condition.trees:
            mask, value = condition.mask, condition.value
            return [  # the look-up of `_share`, without a call for each of what may be hundreds of factors
                factor.notes.get((mask & factor.mask, value & factor.mask, ()))
                or self._share(factor, condition)
                for factor in factors
            ]
        shares = []
        for scope in linked([*(factor.mask for factor in factors), *(t.reads for t in condition.trees)]):
            own, part = [factor for factor in factors if factor.mask & scope], condition.within(scope)
            shares.append(self._share(own[0], part) if len(own) == 1 else self._eliminated(own, part))
        return shares

    def joint(self, factors: Sequence[PackedFactor]) -> Weights:
        weights = dict(factors[0].items()) if factors else {0: 1}
        for factor in factors[1:]:
            require_room(len(weights) * len(factor.states), MAX_STATES if self._on_sampling else self.room)
            weights = self._thinned({s | t: v * w for s, v in weights.items() for t, w in factor.items()})
        return weights

    def _share(self, factor: PackedFactor, condition: Condition) -> Number:
        mask, value = condition.mask & factor.mask, condition.value & factor.mask
        key = mask, value, condition.trees
        if key not in factor.notes:
            inside = [(s, w) for s, w in factor.items() if s & mask == value]
            for tree in condition.trees:
                inside = [(s, w) for s, w in inside if tree.at(s)]
            factor.notes[key] = mpq(sum(w for _, w in inside), factor.total)
        return factor.notes[key]

    def _eliminated(self, factors: list[PackedFactor], condition: Condition) -> Number:
        """Fix one factor after another, and merge the cases that leave the same condition."""
        cases = {condition: 1}
        for factor in factors:
            require_room(len(cases) * len(factor.states))
            earlier, cases = cases, {}
            for case, weight in earlier.items():
                for state, w in factor.items():
                    if (left := self._forest.settle(case, factor.mask, state)) is not None:
                        cases[left] = cases.get(left, 0) + weight * w
        return mpq(sum(cases.values()), math.prod(factor.total for factor in factors))

    def _given(self, belief: PackedBelief, condition: Condition) -> PackedBelief:
        masks = [factor.mask for factor in belief.touched_by(condition.reads)]
        for scope in linked([*masks, *(tree.reads for tree in condition.trees)]):
            old, part = belief.touched_by(scope), condition.within(scope)
            if (pieces := self._steps.get((part, old))) is None:
                joint = self.joint(old)
                # A sample may miss the condition altogether, and is then left as it is.
                inside = {s: w for s, w in joint.items() if part.holds(s)} or joint
                pieces = self._remember((part, old), self._pieces(inside, part.reads, old))
            belief = _replaced(belief, old, scope, pieces)
        return belief

    def _pushed(self, belief: PackedBelief, old: tuple[PackedFactor, ...], effect: Effect) -> PackedBelief:
        mask = effect.writes | sum(map(_by_mask, old))
        if (pieces := self._steps.get((effect, old))) is None:
            known, reads, writes, kept = effect.known, effect.reads, effect.writes, ~effect.writes
            listed = old[0].items() if len(old) == 1 else self.joint(old).items()
            weights: Weights = {}
            for state, weight in listed:
                outcomes = known.get(state & reads) or effect.outcomes(state)
                for new, p in outcomes:
                    new = state if state & writes == new else state & kept | new
                    weights[new] = weights.get(new, 0) + weight * p
                if outcomes[1:]:
                    require_room(len(weights))
            pieces = self._remember((effect, old), self._pieces(self._thinned(weights), writes, old))
        return _replaced(belief, old, mask, pieces)

    def _remember(self, key: Any, pieces: Pieces) -> Pieces:
        self._remembered += 20 + sum(len(factor.states) for factor in pieces[1])
        if self._remembered > REMEMBERED:
            self._steps, self._remembered = {}, 0
        self._steps[key] = pieces
        return pieces

    def _pieces(self, weights: Weights, changed: int, old: Sequence[PackedFactor] = ()) -> Pieces:
        """Take out what is certain. Then try to split off each changed variable, and each former factor."""
        count(2 * len(weights))
        common = reduce(and_, weights)
        mask = self.task.widened(reduce(or_, weights) ^ common)
        if known := common & ~mask:
            weights = {state ^ known: weight for state, weight in weights.items()}
        factors = []
        if len(weights) > 3:
            seams = [factor.mask for factor in old] if len(old) > 1 else []
            for seam in (*seams, *(self.task.masks[shift] for shift in bits(changed & mask))):
                seam &= mask
                if seam and seam != mask and (halves := _halves(weights, seam)):
                    factors.append(self._factor(seam, halves[0]))
                    weights, mask = halves[1], mask ^ seam
        return known, (*factors, self._factor(mask, weights)) if mask else ()

    def _factor(self, mask: int, weights: Weights) -> PackedFactor:
        states, divisor = tuple(sorted(weights)), math.gcd(*weights.values())
        key = mask, states, tuple([weights[state] // divisor for state in states])
        return self._factors.get(key) or self._factors.setdefault(key, PackedFactor(*key))

    def _thinned(self, weights: Weights) -> Weights:
        """A systematic sample of about `room` states, in which the heavy ones keep their weights."""
        if len(weights) <= self.room:
            return weights
        if not self._on_sampling:
            raise TooManyStates
        self.is_exact = False
        self._on_sampling()
        count(len(weights))
        items, stride, sample = list(weights.items()), sum(weights.values()), {}
        self._random.shuffle(items)
        carried = stride // 2
        for state, weight in items:
            if weight * self.room >= stride:
                sample[state] = weight * self.room * 1024 // stride
            elif (carried := carried + weight * self.room) >= stride:
                sample[state], carried = 1024, carried - stride
        return sample


_by_mask = attrgetter("mask")


def _replaced(belief: PackedBelief, old: tuple[PackedFactor, ...], mask: int, pieces: Pieces) -> PackedBelief:
    """The belief with other pieces for the variables in the mask."""
    known, new = pieces
    factors, uncertain = belief.factors, belief.uncertain
    if new != old:
        changed = list(factors)
        for factor in old:
            del changed[bisect_left(changed, factor.mask, key=_by_mask)]
        for factor in new:
            insort(changed, factor, key=_by_mask)
        factors = tuple(changed)
        uncertain = uncertain & ~mask | sum(map(_by_mask, new))
    return PackedBelief(belief.mass, belief.known & ~mask | known, uncertain, factors)


def _halves(weights: Weights, seam: int) -> tuple[Weights, Weights] | None:
    """The distributions inside and outside a mask, if they are independent."""
    first = next(iter(weights))
    inner, outer, pivot = first & seam, first & ~seam, weights[first]
    for state in reversed(weights):
        own = state & seam
        if weights.get(own | outer, 0) * weights.get(state ^ own | inner, 0) != weights[state] * pivot:
            return None
    inside = {state ^ outer: w for state, w in weights.items() if state & ~seam == outer}
    outside = {state ^ inner: w for state, w in weights.items() if state & seam == inner}
    return (inside, outside) if len(inside) * len(outside) == len(weights) else None
