"""All searches for one request, taking turns until the plans that they find meet the bounds that they prove."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property

from gmpy2 import mpq

from cpp.planning.agenda import one_by_one
from cpp.planning.beam import Beam
from cpp.planning.bounds import UpperBound
from cpp.planning.curves import Curve, Entry, Path
from cpp.planning.decoupled import DecoupledSearch
from cpp.planning.greedy import STYLES, Greedy, Style
from cpp.planning.schedule import SLICE, Schedule, Search
from cpp.planning.shorten import Shortener
from cpp.planning.space import Space
from cpp.planning.symmetry import Symmetry
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.runtime import progress, work
from madd.statespace.packed.effort import MAX_STATES
from madd.statespace.packed.operators import Operator

TINY = mpq(1, 10**9)
FIRST_CAP = 512  # states of a factor, beyond which greedy search goes on with a sample
HEAD_START = 15_000  # for the exact search, which settles small tasks before a heuristic is even built
MANY_LEAVES, LATE_START = 60, 500_000  # with fewer, a decoupled search waits, as others find shorter plans
FEW_PARTS = 10  # independent ones, whose beams soon find the best plan
AGENDA_SHARE = 4
POLISHING = 100_000  # the least effort for shorter plans, once there is one
MOST_SHORTENING = 3_000_000
PROVING_CURVE = 5_000_000  # the least effort for the shorter horizons, once the longest is settled


class Portfolio:
    """`best` has the plans so far. With no threshold, the aim is the best plan of each length."""

    def __init__(
        self,
        task: Task,
        threshold: Number | None,
        horizon: float,
        shortest: bool,
        verify: Callable[[Sequence[Operator]], Number],
    ) -> None:
        self._task, self._threshold, self._horizon = task, threshold, horizon
        self._shortest, self._verify, self._meter = shortest, verify, work.Meter()
        self.best = Curve(horizon=horizon)
        self._prospects = Curve([Entry(0, 1)])
        self._reviewed: dict[int, Entry] = {}
        self._beams = [Beam(part, threshold or 0, self._useful) for part in task.parts()]
        self._schedule = Schedule(self._meter)
        self._has_shortened = self._has_agenda = False
        self._deadline = math.inf  # in effort, for improving on an answer

    @property
    def answer(self) -> Entry | None:
        """The plan that meets the request, if that is settled, though it may not yet be the shortest."""
        if self._threshold is not None:
            return self.best.reaching(self._threshold)
        best = self.best.entries[-1]
        return best if best.probability >= self._prospects.entries[-1].probability else None

    @property
    def fewest_steps(self) -> float:
        """A lower bound on the length of a plan for the threshold; infinite if there is none."""
        first = self._prospects.reaching(self._threshold or 0)
        return math.inf if first is None else first.length

    def limit(self, steps: float) -> Number:
        """A bound on the probability of all plans with at most so many steps."""
        if self._threshold is None:
            return self._prospects.at(steps).probability
        reachable = math.prod(beam.limit(steps) for beam in self._beams)
        return min(reachable, max(self._threshold, self._prospects.at(steps).probability))

    def run(self) -> None:
        """Return when the request is settled, or when no search can go on."""
        with self._meter.counting():
            self._start_searches()
            self._take_turns()

    def _start_searches(self) -> None:
        if self._threshold and not self._task.goal.is_epistemic:
            decoupled = DecoupledSearch(self._task)
            if (
                len(decoupled.leaves) > MANY_LEAVES
            ):  # the other searches would take time quadratic in their number
                self._schedule.add(self._by_leaves(decoupled, self._threshold, not self._shortest), math.inf)
            elif decoupled.leaves[2:] and not 1 < len(self._beams) <= FEW_PARTS:
                delay = LATE_START / len(self._beams)
                self._schedule.add(self._by_leaves(decoupled, self._threshold, False), 1, delay)
        for beam in self._beams:
            beam.join(self._schedule, 0.25 / len(self._beams))
        self._start_greedy()

    def _take_turns(self) -> None:
        review, credit = self.review(), 0.0  # reviewing many parts is work too, and gets its share
        answered = False
        while self._schedule and self._meter.done < self._deadline:
            self._schedule.turn()
            pause = self._meter.done + (credit := min(credit, 0) + SLICE / 3)
            if credit > 0 and all(self._meter.done < pause for _ in review):
                review = self.review()
            credit = pause - self._meter.done
            if self._is_settled():
                return
            self._report()
            if self.answer is not None and not answered:
                answered = True
                self._schedule.add(self._polish(self.answer), 10)
                self._deadline = min(self._deadline, self._last_effort())
        if not self._schedule:
            list(self.review())

    def _by_leaves(self, decoupled: DecoupledSearch, threshold: Number, is_final: bool) -> Search:
        yield from self._verified(decoupled.plan(threshold))
        self._deadline = 0 if is_final and self.answer else self._deadline

    def _verified(self, search: Generator[None, None, list[Operator] | None]) -> Search:
        if plan := (yield from search):
            self.best.offer(self._verify(plan), Path.of(plan))

    def _last_effort(self) -> float:
        """When to stop improving on the answer that has just come."""
        if self._threshold is None:
            return 2 * self._meter.done + PROVING_CURVE
        # Independent parts are small, so the exact search stands a good chance of finishing.
        polishing = POLISHING if len(self._beams) == 1 else 8 * POLISHING
        return math.inf if self._shortest else 1.15 * self._meter.done + polishing

    def review(self) -> Search:
        """Put together what is known about the independent parts."""
        self._prospects = yield from self._product(beam.prospects(self._horizon) for beam in self._beams)
        joined = yield from self._product(beam.best for beam in self._beams)
        for entry in joined.entries:
            if self._reviewed.get(entry.length) is not entry:  # comparing long fractions is dear
                self._reviewed[entry.length] = entry
                self.best.add(entry)

    def _product(self, curves: Iterator[Curve]) -> Generator[None, None, Curve]:
        product = next(curves).up_to(self._horizon)
        for curve in curves:
            yield
            product = product.times(curve, self._threshold or 0)
        return product

    def _is_settled(self) -> bool:
        if self._threshold is not None:
            return self.fewest_steps > self._useful() or self.fewest_steps == math.inf
        return all(self.best.at(e.length).probability >= e.probability for e in self._prospects.entries)

    def _useful(self) -> float:
        """The most steps that a better plan than the known ones can have."""
        known = self.best.reaching(self._threshold) if self._threshold is not None else None
        return self._horizon if known is None else known.length - 1

    def _report(self) -> None:
        best, answer = self.best.entries[-1], self.answer
        above = f"looking for a plan with a probability above {float(best.probability):.4g}"
        if self._threshold is None:
            proved = min(self._horizon, *(beam.proved for beam in self._beams))
            progress.report(above, max(0, proved), self._horizon)
        elif answer is None:
            progress.report(above, self._schedule.turns)
        else:
            progress.report(
                f"looking for a plan of under {answer.length} steps", self.fewest_steps, answer.length
            )

    @cached_property
    def _guides(self) -> tuple[UpperBound, Symmetry]:
        if len(self._beams) == 1:
            return self._beams[0].bound, self._beams[0].symmetry
        return UpperBound(Space(self._task)), Symmetry(self._task)

    def _start_greedy(self) -> None:
        task = self._task
        # A plan whose preconditions are certain is good under every reading, and loses no mass.
        readings = [True]
        if task.reading == "skip" and task.has_doubtful_preconditions:
            readings = [False]
        elif task.may_lose_mass and self._threshold != 1:
            readings = [True, False]
        styles = [style for style in STYLES if style.worlds != "nearest" or self._threshold != 1]
        share = (0.4 if self._threshold is None else 1) / len(readings) / len(styles)
        for strict in readings:
            for style in styles:
                self._schedule.add(self._aim(style, strict), share, delay=HEAD_START / 0.25)

    def _start_agenda(self) -> None:
        """The first time that a search entangles the beliefs beyond its cap, another tries the goals one by one."""
        if self._threshold and not self._has_agenda:
            self._has_agenda, search = True, one_by_one(self._task, self._guides[1], self._threshold)
            self._schedule.add(self._verified(search), AGENDA_SHARE)

    def _aim(self, style: Style, strict: bool) -> Search:
        if self._threshold is not None:
            yield from self._satisfy(style, strict, self._threshold)
            return
        too_high = mpq(1)
        for _ in range(10):  # bisect for a threshold whose plan fits the horizon
            target = (self.best.entries[-1].probability + too_high) / 2
            yield from self._satisfy(style, strict, target)
            if self.best.reaching(target) is None:
                too_high = target
        yield from self._satisfy(style, strict, min(too_high, self.limit(self._horizon)))

    def _satisfy(self, style: Style, strict: bool, threshold: Number) -> Search:
        """Find a plan greedily. If samples have misled the search, ask for more, and then take larger ones."""
        bound, symmetry = self._guides
        cap = FIRST_CAP
        while cap <= MAX_STATES:
            space, wanted = Space(self._task, cap, self._start_agenda), threshold
            search = Greedy(space, bound.heuristic, symmetry, style, strict, threshold)
            while path := (yield from search.find(wanted, self.best)):
                # The search has fitted its plan to its sample, so a new and larger one judges it.
                judge = space if space.is_exact else Space(self._task, 4 * cap, self._start_agenda)
                probability = self._improve(judge, path.operators(), threshold)
                if probability >= threshold:
                    return
                if wanted == 1 or 2 * probability < threshold:
                    break
                wanted = min(1, wanted + threshold - probability + mpq(1, 4 * cap))
            if space.is_exact:
                return
            cap *= 4

    def _polish(self, answer: Entry) -> Search:
        """Shorten a plan that the beam has found."""
        if self._threshold is not None and not self._has_shortened:
            plan = [operator for path in answer.parts for operator in path.operators()]
            self._shorten(self._guides[0].space, plan, self._threshold)
        yield

    def _improve(self, space: Space, plan: list[Operator], threshold: Number) -> Number:
        """Offer the plan, shortened if it reaches the threshold, and return its probability as far as that is known."""
        probability = space.chance(belief) if (belief := space.follow(plan)) else 0
        if space.is_exact:
            self.best.offer(probability, Path.of(plan))
        if probability < threshold:
            return probability
        if space.is_exact:
            shortest = self._shorten(space, plan, threshold)[-1]
            if self._threshold is None:  # on down, for the shorter horizons
                self._shorten(space, shortest, TINY)
            return probability
        # Shortening fits the plan to this sample too, so it keeps a margin. The checker is dear, and sees few drafts.
        drafts = self._shorten(space, plan, min(probability, threshold + mpq(1, math.isqrt(space.room))))
        for i in dict.fromkeys([len(drafts) - 1, len(drafts) // 2, 0]):
            if len(drafts[i]) > self._useful():
                break
            self.best.offer(probability := self._verify(drafts[i]), Path.of(drafts[i]))
            if probability >= threshold:
                break
        return probability

    def _shorten(self, space: Space, plan: list[Operator], threshold: Number) -> list[list[Operator]]:
        """The plan, and ever shorter ones that reach the threshold in this space. Exact ones are offered."""
        self._has_shortened = True
        shortener, drafts = Shortener(space, plan, threshold), [plan]
        deadline = self._meter.done + min(max(self._meter.done, 3 * POLISHING), MOST_SHORTENING)
        for is_shorter in shortener.run():
            progress.report("shortening a plan", len(plan) - len(shortener), len(plan))
            if is_shorter:
                drafts.append(shortener.plan)
                if space.is_exact:
                    self.best.offer(shortener.probability, Path.of(drafts[-1]))
            if self._meter.done > min(deadline, self._deadline):
                break
        return drafts
