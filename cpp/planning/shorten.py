"""Making a plan shorter while it still reaches the threshold."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from heapq import heappop, heappush

from cpp.planning.belief import PackedBelief
from cpp.planning.space import Space
from madd.meta.numbers import Number
from madd.statespace.packed.operators import Operator

LOOK_AHEAD, LOOK_AROUND = 40, 40  # steps of the plan, and operators to try, for one short cut

Move = tuple[Operator, PackedBelief]  # and the belief after it


class Shortener:
    """Tries changes to `steps`. A step that a change has made impossible or idle goes with it."""

    def __init__(self, space: Space, plan: Sequence[Operator], threshold: Number) -> None:
        self._space, self._threshold = space, threshold
        self._steps: list[Move] = []
        self._steps = self._changed(0, 0, plan)
        self.probability = self._chance(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def plan(self) -> list[Operator]:
        return [operator for operator, _ in self._steps]

    def run(self) -> Iterator[bool]:
        """Yield now and then whether the plan has just become shorter."""
        length = math.inf
        while len(self._steps) < length:
            length = len(self._steps)
            yield from self._drop()
            yield from self._at_each_step(self._bridge)
            yield from self._at_each_step(self._short_cut)

    def _drop(self) -> Iterator[bool]:
        """Leave out the steps that cost nothing, and then those that cost the least for what they save."""
        offers: list[tuple[float, int, Operator]] = []
        for i in reversed(range(len(self._steps))):
            if i < len(self._steps):
                operator, steps = self._steps[i][0], self._changed(i, i + 1)
                price = self._price(steps)
                if 0 < price < math.inf:
                    heappush(offers, (price, i, operator))
                yield price <= 0 and self._take(steps)
        while offers:
            _, place, operator = heappop(offers)
            places = [i for i, step in enumerate(self._steps[: place + 1]) if step[0] is operator]
            if places:
                steps = self._changed(places[-1], places[-1] + 1)
                price = self._price(steps)
                if offers and offers[0][0] * 1.2 < price < math.inf:
                    heappush(offers, (price, place, operator))
                else:
                    yield price < math.inf and self._take(steps)

    def _at_each_step(self, change: Callable[[int], Generator[bool, None, bool]]) -> Iterator[bool]:
        i = 0
        while i < len(self._steps):
            shorter = yield from change(i)
            i += not shorter
            yield shorter

    def _short_cut(self, i: int) -> Generator[bool, None, bool]:
        """Look around, breadth first, for a quicker way to one of the next beliefs."""
        ahead = {belief: j for j, (_, belief) in enumerate(self._steps[i : i + LOOK_AHEAD], i + 1)}
        start, tries = self._before(i), 0
        ways: dict[PackedBelief, tuple[Operator, ...]] = {start: ()}
        queue = [start]
        for belief in queue:
            operators = self._space.task.candidates(belief.known, belief.uncertain)
            if (tries := tries + len(operators)) > LOOK_AROUND:
                break
            for operator in operators:
                if (after := self._space.after(belief, operator)) and after not in ways:
                    way = ways[after] = (*ways[belief], operator)
                    if ahead.get(after, 0) > i + len(way):
                        return self._take(self._changed(i, ahead[after], way))
                    queue.append(after)
            yield False
        return False

    def _bridge(self, i: int) -> Generator[bool, None, bool]:
        """Replace two steps on the same known variables by one, whatever comes between them."""
        space, steps = self._space, self._steps
        before, (first, middle) = self._before(i), steps[i]
        moved = before.known ^ middle.known
        for j in range(i + 1, len(steps)):
            if (second := steps[j - 1][1].known ^ steps[j][1].known) & moved:
                break
        else:
            return False
        for operator in space.task.candidates(before.known, before.uncertain):
            case = operator.case(before.known, before.uncertain) if operator.scope & moved else None
            if case and case.flips == moved ^ second and operator is not first:
                between = [step[0] for step in steps[i + 1 : j]]
                for middle_part in ([*between, operator], [operator, *between]):
                    changed = self._changed(i, j + 1, middle_part)
                    if self._price(changed) < math.inf:
                        return self._take(changed)
                    yield False
        return False

    def _before(self, i: int) -> PackedBelief:
        return self._steps[i - 1][1] if i else self._space.start

    def _changed(self, start: int, stop: int, new: Sequence[Operator] = ()) -> list[Move]:
        """The steps with others in place of those from `start` up to `stop`."""
        steps, belief = self._steps[:start], self._before(start)
        for i, (operator, old) in enumerate([*((operator, None) for operator in new), *self._steps[stop:]]):
            after = self._space.after(belief, operator)
            if after and after.mass >= self._threshold and after != belief:
                steps.append((operator, belief := after))
            if belief == old:
                return steps + self._steps[stop + i - len(new) + 1 :]
        return steps

    def _chance(self, steps: list[Move]) -> Number:
        return self._space.chance(steps[-1][1] if steps else self._space.start)

    def _price(self, steps: list[Move]) -> float:
        """The share of the probability that is lost for each step that is saved."""
        probability = self._chance(steps)
        if probability < self._threshold:
            return math.inf
        lost = float(1 - probability / max(self.probability, self._threshold))
        return lost / (len(self._steps) - len(steps))

    def _take(self, steps: list[Move]) -> bool:
        self._steps, self.probability = steps, self._chance(steps)
        return True
