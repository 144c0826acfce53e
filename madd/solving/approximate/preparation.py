"""Sharing the work among the ways of finding a policy and a bound, and reporting the winner."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property

import numpy as np

from madd.model.problem import Problem
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.decision_list import DecisionList
from madd.policies.policy import LookaheadPolicy
from madd.policies.simulation import count_unfinished, interval_of
from madd.runtime import limits, progress, work
from madd.runtime.errors import LimitReached, MemoryLimit
from madd.solving.approximate.decomposition import upper_bounds
from madd.solving.approximate.factors import factors_of, factors_of_terms
from madd.solving.approximate.learning import SHORT, Learner, aggregate_for
from madd.solving.approximate.race import FEWEST, Entry, Race
from madd.solving.search.engine import is_searchable, steps_are
from madd.solving.search.findings import Finding, by_lao_star, by_replanning
from madd.solving.search.space import Space
from madd.solving.solution import Solution
from madd.statespace.packed.effort import TooManyStates
from madd.statespace.sources import simulator_of

# The weights by which sources share the work, their candidates' first episodes included.
_PLANS, _VALUES, _BOUND, _RULES = 2, 14, 5, 20
# Shares of all the work: for the end of the race, for the winner's episodes, and for each candidate's first.
_SETTLING, _REPORT, _ENTRY = 0.1, 0.06, 0.004
_DECISION = 4000.0  # the most work that a policy may take to choose one action
_SETTINGS = ((10, 0), (5, 0), (20, 0), (10, 4), (20, 8), (2, 0))  # of depth and sweeps
_HASTE = 0.99  # the discount of a policy that would otherwise have no reason to get anywhere
_TICK = 0.1 * work.SECOND  # between reports of progress
_LEAST_SECONDS = 5.0  # for each of the steps without which there is no answer at all


def _within(share: float) -> AbstractContextManager[None]:
    """On a machine that is slower than the plan, leave some of the time for what follows."""
    return limits.limits(seconds=max(0, share * limits.seconds_left()))


def _for_an_answer() -> AbstractContextManager[None]:
    return limits.grace(max(0.0, _LEAST_SECONDS - max(limits.seconds_left(), 0)), megabytes=16)


class Preparation:
    """Each source of policies or bounds is a generator, which yields whenever another may have a turn."""

    def __init__(self, problem: Problem, budget: float, seed: int) -> None:
        self._problem, self._budget = problem, budget
        self._learning = np.random.default_rng(seed)
        with _for_an_answer():
            self._race = Race(problem, simulator_of(problem.mdp), budget, seed)
            model = aggregate_for(problem, self._race.simulator, self._learning)
            self._greedy = Lookahead(model, _HASTE if problem.is_total else problem.discount)
            self._bound = problem.first_bounds()[1]
        self._fitted: dict[Lookahead, Entry] = {}
        self._solved: Solution | None = None
        self._outside = copy_context()  # where progress is still listened to

    def solution(self) -> Solution:
        """The best policy that the work and the limits allow, judged on episodes that did not choose it."""
        idle, race = Entry(self._policy(replace(self._greedy, depth=0))), self._race
        with work.Meter(0, self._tick).counting() as meter, progress.muted():
            with suppress(LimitReached), _within(0.8):
                race.enter(idle.policy, 0)
                self._take_turns(self._sources())
            with suppress(LimitReached), _within(0.6):
                if not self._solved:
                    race.settle(max((1 - _REPORT) * self._budget - meter.done, _SETTLING * self._budget / 2))
            found = self._solved or self._report(race.leader if race.entries else idle)
        found.fitted = best.values if (best := self._best_fitted) else None  # type: ignore[assignment]
        return found

    def _sources(self) -> dict[Iterator[object], float]:
        """Each with the work that it may take."""
        problem, weights = self._problem, {self._plans: _PLANS, self._values: _VALUES}
        if not problem.is_total or problem.objective == "average-reward":
            weights[self._bounds] = _BOUND
        if is_searchable(problem):
            weights = (
                {self._rules: _RULES}
                | weights
                | ({self._costs: _BOUND} if steps_are(problem) == "costly" else {})
            )
        unit = (1 - _SETTLING - _REPORT) * self._budget / sum(weights.values())
        return {source(weight * unit): weight * unit for source, weight in weights.items()}

    def _take_turns(self, budgets: dict[Iterator[object], float]) -> None:
        spent = dict.fromkeys(budgets, 0.0)
        while spent and not self._solved:
            source, has_more = min(spent, key=lambda each: spent[each] / budgets[each]), False
            allowed = 1.15 * budgets[source] - spent[source]
            with work.Meter(allowed).counting() as meter, suppress(MemoryLimit, TooManyStates):
                has_more = next(source, source) is not source
            spent[source] += meter.done
            if not has_more:
                del spent[source]

    @property
    def _best_fitted(self) -> Lookahead | None:
        return max(self._fitted, key=lambda each: self._fitted[each].assured, default=None)

    def _policy(self, lookahead: Lookahead) -> LookaheadPolicy:
        return LookaheadPolicy(lookahead, self._problem.horizon)

    def _enter(self, lookahead: Lookahead) -> Entry | None:
        """Race a policy, unless it is too slow to use or to judge."""
        episode = lookahead.cost * min(self._problem.horizon or 100, self._race.steps)
        if lookahead.sweeps and lookahead.model.joint:
            return None
        if lookahead.cost > _DECISION or 2 * episode > _REPORT * self._budget:
            return None
        return self._race.enter(self._policy(lookahead), _ENTRY * self._budget)

    def _plans(self, budget: float) -> Iterator[object]:
        horizon = self._problem.horizon
        settings = dict.fromkeys((min(depth, horizon or depth), sweeps) for depth, sweeps in _SETTINGS)
        for depth, sweeps in settings if horizon != 0 else ():
            yield self._enter(replace(self._greedy, depth=depth, sweeps=sweeps))

    def _values(self, budget: float) -> Iterator[object]:
        if self._problem.horizon == 0:
            return
        learner = Learner(self._problem, self._race.simulator, self._greedy, self._learning)
        rounds = learner.rounds(0.85 * budget)
        while True:
            if isinstance(leader := self._race.leader.policy, LookaheadPolicy) and self._race.entries[1:]:
                learner.guide = leader.lookahead
            if (values := next(rounds, None)) is None:
                break
            # Errors grow with each backup, so the values of fewer steps may serve better throughout.
            entries = []
            for steps in dict.fromkeys((len(values.weights), min(len(values.weights), SHORT))):
                greedy = replace(self._greedy, values=replace(values, weights=values.weights[:steps]))
                if entry := self._enter(greedy):
                    entries.append(self._fitted.setdefault(greedy, entry))
            top = max(self._fitted.values(), key=lambda each: each.assured, default=None)
            learner.is_overfitted = top is not None and all(top.beats(each, 4) for each in entries)
            if len(entries) == 2:
                learner.is_farsighted = entries[0].beats(entries[1], 2)
            yield None
        for depth, sweeps in ((6, 0), (3, 3)) if (best := self._best_fitted) else ():
            yield self._enter(replace(best or self._greedy, depth=depth, sweeps=sweeps))

    def _bounds(self, budget: float) -> Iterator[object]:
        mdp = self._problem.mdp
        terms = mdp.description if self._race.simulator.controls else None
        factors = factors_of_terms(terms) if terms else factors_of(mdp)
        yield from map(self._take, upper_bounds(self._problem, factors, budget))

    def _rules(self, budget: float) -> Iterator[object]:
        yield from map(
            self._take, by_replanning(self._problem, self._space, steps_are(self._problem) == "free")
        )

    def _costs(self, budget: float) -> Iterator[object]:
        yield from map(self._take, by_lao_star(self._problem, self._space))

    @cached_property
    def _space(self) -> Space:
        return Space(self._problem)

    def _take(self, found: Finding) -> object:
        if isinstance(found, Solution):
            self._solved = found
        elif isinstance(found, DecisionList):
            self._race.enter(self._policy(replace(self._greedy, depth=0, rules=found)), _ENTRY * self._budget)
        elif found is not None:
            self._bound = min(self._bound, found)
        return found

    def _tick(self, meter: work.Meter) -> None:
        meter.due, sign = meter.done + _TICK, self._problem.sign
        best = f"best return {sign * self._race.leader.earned + 0.0:.5g}, " if self._race.entries else ""
        doing = f"finding a policy: {best}bound {sign * self._bound + 0.0:.5g}"
        with suppress(LimitReached):  # the limits are those of the work that is counted, which checks them
            self._outside.run(progress.report, doing, min(100 * meter.done / self._budget, 100), 100)

    def _report(self, winner: Entry) -> Solution:
        problem, race = self._problem, self._race
        steps = race.steps * (1 if problem.horizon is not None else 3 if problem.is_total else 5)
        with _for_an_answer():
            runs = [race.play(winner, FEWEST, steps)]
        with suppress(LimitReached):
            for share in (1 / 8, 1 / 4, 5 / 8):  # in parts, so that a time limit loses only one
                if (budget := share * _REPORT * self._budget) > FEWEST * winner.cost:
                    runs.append(race.play(winner, winner.affordable(budget), steps))
        earned, left = (np.concatenate([getattr(run, x) for run in runs]) for x in ("earned", "weights_left"))
        if problem.objective == "average-reward":
            note = f"the value and the interval are of the reward per step over the first {steps:,} steps"
            earned, left, problem = earned / steps, 0 * left, replace(problem, mdp=problem.mdp.noting(note))
        with _for_an_answer():
            interval = interval_of(problem, earned, left, 0.95)
            found = Solution.simulated(problem, winner.policy, float(earned.mean()), interval, self._bound)
        found.episodes, found.unfinished = len(earned), count_unfinished(problem, left) or None
        if problem.mdp.goal is not None:
            found.goal_rate = float(np.concatenate([run.succeeded for run in runs]).mean())
        return found
