"""Sharing the work among the ways of finding a policy and a bound, and reporting the winner."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property

import numpy as np

from madd.model.problem import Problem
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import DecisionList, FittedValues
from madd.policies.simulation import summary_of
from madd.runtime import limits, progress, work
from madd.runtime.errors import LimitReached, MemoryLimit
from madd.solving.approximate.decomposition import upper_bounds
from madd.solving.approximate.factors import factors_of, factors_of_terms
from madd.solving.approximate.learning import SHORT, Learner, aggregate_for
from madd.solving.approximate.race import Race, Trial
from madd.solving.search.engine import is_searchable, steps_are
from madd.solving.search.findings import Finding, by_lao_star, by_replanning
from madd.solving.search.space import Space
from madd.solving.solution import Solution
from madd.statespace.packed.effort import TooManyStates
from madd.statespace.sources import simulator_of

Source = Iterator[Finding | Lookahead]  # of policies or bounds; it yields whenever another may have a turn

# The weights by which sources share the work, their candidates' first episodes included.
_PLANS, _VALUES, _BOUND, _RULES = 2, 14, 5, 20
# Shares of all the work: for the end of the race, for the winner's episodes, and for each candidate's first.
_SETTLING, _REPORT, _ENTRY = 0.1, 0.06, 0.004
_DECISION = 4000.0  # the most work that a policy may take to choose one action
_DEPTHS, _DEPTHS_BEFORE_VALUES = (10, 5, 20, 2), (6, 3)
_HASTE = 0.99  # the discount of a policy that would otherwise have no reason to get anywhere
_TICK = 0.1 * work.SECOND  # between reports of progress
_LEAST_SECONDS = 5.0  # for each of the steps without which there is no answer at all


def _within(share: float) -> AbstractContextManager[None]:
    """On a machine that is slower than the plan, leave some of the time for what follows."""
    return limits.limits(seconds=max(0, share * limits.seconds_left()))


def _for_an_answer() -> AbstractContextManager[None]:
    return limits.grace(max(0.0, _LEAST_SECONDS - max(limits.seconds_left(), 0)), megabytes=16)


class Preparation:
    """The sources take turns within a `budget` of work, and their candidates race."""

    def __init__(self, problem: Problem, budget: float) -> None:
        self._problem, self._budget, self._random = problem, budget, np.random.default_rng(problem.seed)
        with _for_an_answer():
            self._simulator = simulator_of(problem.mdp)
            model = aggregate_for(problem, self._simulator, self._random)
            self._greedy = Lookahead(model, _HASTE if problem.is_total else problem.discount)
            self._bound = problem.first_bounds()[1]
        self._race, self._idle = Race(problem, self._simulator, budget), replace(self._greedy, depth=0)
        self._solved: Solution | None = None
        self._outside = copy_context()  # where progress is still listened to

    def solution(self) -> Solution:
        """The best policy that the work and the limits allow, judged on episodes that did not choose it."""
        with work.Meter(0, self._tick).counting() as meter, progress.muted():
            with suppress(LimitReached), _within(0.8):
                self._race.enter(self._idle, 0)
                self._take_turns(self._sources())
            with suppress(LimitReached), _within(0.6):
                if not self._solved:
                    self._race.settle(
                        max((1 - _REPORT) * self._budget - meter.done, _SETTLING * self._budget / 2)
                    )
            found = self._solved or self._report(next(iter(self._ranking()), self._idle))
        found.fitted = self._best_fitted()
        return found

    def _sources(self) -> dict[Source, float]:
        """Each with the work that it may take."""
        problem, weights = self._problem, {}
        if is_searchable(problem):
            weights[self._rules] = _RULES
            if steps_are(problem) == "costly":
                weights[self._costs] = _BOUND
        if problem.horizon != 0:
            weights |= {self._plans: _PLANS, self._values: _VALUES}
        if problem.horizon != 0 and (not problem.is_total or problem.objective == "average-reward"):
            weights[self._bounds] = _BOUND
        unit = (1 - _SETTLING - _REPORT) * self._budget / max(sum(weights.values()), 1)
        return {source(weight * unit): weight * unit for source, weight in weights.items()}

    def _take_turns(self, budgets: dict[Source, float]) -> None:
        spent = dict.fromkeys(budgets, 0.0)
        while spent and not self._solved:
            source, has_more = min(spent, key=lambda each: spent[each] / budgets[each]), False
            allowed = 1.15 * budgets[source] - spent[source]
            with work.Meter(allowed).counting() as meter, suppress(MemoryLimit, TooManyStates, StopIteration):
                self._take(next(source))
                has_more = True
            spent[source] += meter.done
            if not has_more:
                del spent[source]

    def _take(self, found: Finding | Lookahead) -> None:
        """A policy joins the race, unless it is too slow to use or to judge."""
        steps = min(self._problem.horizon or 100, self._race.steps)
        match found:
            case Solution():
                self._solved = found
            case DecisionList():
                self._race.enter(replace(self._idle, rules=found), _ENTRY * self._budget)
            case Lookahead(cost=cost) if cost <= _DECISION and 2 * cost * steps <= _REPORT * self._budget:
                self._race.enter(found, _ENTRY * self._budget)
            case float() | int():
                self._bound = min(self._bound, found)

    def _ranking(self) -> list[Lookahead]:
        return [each.policy.lookahead for each in self._race.ranking()]

    def _best_fitted(self) -> FittedValues | None:
        return next((x.values for x in self._ranking() if isinstance(x.values, FittedValues)), None)

    def _plans(self, budget: float) -> Source:
        for depth in dict.fromkeys(min(depth, self._problem.horizon or depth) for depth in _DEPTHS):
            yield replace(self._greedy, depth=depth)

    def _values(self, budget: float) -> Source:
        def guide() -> Lookahead:
            return self._ranking()[0] if self._race.trials[1:] else self._greedy

        for values in Learner(self._problem, self._simulator, self._greedy, guide, self._random).rounds(
            0.85 * budget
        ):
            yield replace(self._greedy, values=values)
            if (
                len(values.weights) > SHORT
            ):  # errors grow with each backup, so fewer may serve better throughout
                yield replace(self._greedy, values=replace(values, weights=values.weights[:SHORT]))
        if best := self._best_fitted():
            yield from (replace(self._greedy, depth=depth, values=best) for depth in _DEPTHS_BEFORE_VALUES)

    def _bounds(self, budget: float) -> Source:
        mdp = self._problem.mdp
        terms = mdp.description if self._simulator.controls else None
        yield from upper_bounds(self._problem, factors_of_terms(terms) if terms else factors_of(mdp), budget)

    def _rules(self, budget: float) -> Source:
        yield from by_replanning(self._problem, self._space, steps_are(self._problem) == "free")

    def _costs(self, budget: float) -> Source:
        yield from by_lao_star(self._problem, self._space)

    @cached_property
    def _space(self) -> Space:
        return Space(self._problem)

    def _tick(self, meter: work.Meter) -> None:
        meter.due, sign = meter.done + _TICK, self._problem.sign
        leaders = [each.episodes.earned for each in self._race.ranking()[:1] if each.mean > -np.inf]
        best = "".join(f"best return {sign * each.mean() + 0.0:.5g}, " for each in leaders)
        doing = f"finding a policy: {best}bound {sign * self._bound + 0.0:.5g}"
        with suppress(LimitReached):  # the limits are those of the work that is counted, which checks them
            self._outside.run(progress.report, doing, min(100 * meter.done / self._budget, 100), 100)

    def _report(self, winner: Lookahead) -> Solution:
        problem = self._problem
        steps = self._race.steps * (1 if problem.horizon is not None else 3 if problem.is_total else 5)
        with _for_an_answer():
            trial = Trial(problem, self._simulator, winner, steps, seed=1)
            trial.play()
        with suppress(LimitReached):
            for share in (1 / 8, 1 / 4, 5 / 8):  # in parts, so that a time limit loses only one
                trial.play(share * _REPORT * self._budget)
        with _for_an_answer():
            run = summary_of(trial.episodes, 0.95)
            if notes := run.notes[len(problem.mdp.notes) :]:
                problem = replace(problem, mdp=problem.mdp.noting(*notes))
            return Solution(
                problem,
                trial.policy,
                value=run.mean,
                interval=run.interval,
                optimum_bound=problem.sign * self._bound + 0.0,
                episodes=run.episodes,
                unfinished=run.unfinished or None,
                goal_rate=run.goal_rate,
            )
