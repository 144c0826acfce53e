"""Choosing among policies by simulation, with more episodes for those that may still be the best."""

import math

import numpy as np

from madd.model.dead_ends import DeadEnd
from madd.model.problem import Problem
from madd.policies.episodes import Episodes
from madd.policies.following import chooser_of
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.policy import LookaheadPolicy
from madd.policies.simulation import MAX_STEPS
from madd.runtime import work
from madd.statespace.generator import Simulator

_FEWEST, _MOST = 32, 4096  # episodes in a batch
_WORK_PER_STEP = 400  # whatever the number of episodes
_DOUBT = 3  # standard errors, within which a policy may be the best


class Trial:
    """A policy with its episodes so far. Trials with the same seed share their random numbers."""

    def __init__(
        self, problem: Problem, simulator: Simulator, lookahead: Lookahead, steps: int, seed: int
    ) -> None:
        self.policy, random = (
            LookaheadPolicy(lookahead, problem.horizon),
            np.random.default_rng([problem.seed, seed]),
        )
        chooser = chooser_of(problem.mdp, self.policy, simulator.controls)
        self.episodes = Episodes(problem, simulator, chooser, 0, steps, random)
        self.mean, self.error = -math.inf, 0.0  # of the episodes' scores
        self._cost = math.inf  # of one more episode in a batch

    def play(self, budget: float = 0) -> None:
        """The first few episodes; and later as many more as this work pays for, unless they are too few."""
        run, count = (
            self.episodes,
            int(min(budget / self._cost, _MOST)) if len(self.episodes.earned) else _FEWEST,
        )
        if count >= _FEWEST:
            with work.Meter().counting() as meter:
                run.add(count)
            self._cost = (
                max(meter.done - _WORK_PER_STEP * run.steps[-count:].max(), meter.done / 8, count) / count
            )


class Race:
    """Trials of the candidates, and the one that leads."""

    def __init__(self, problem: Problem, simulator: Simulator, budget: float) -> None:
        """Long episodes are cut off where a batch would take much of the whole `budget`."""
        self._problem, self._simulator, self.trials = problem, simulator, list[Trial]()
        affordable = 100 + budget / 50 / _WORK_PER_STEP
        steps = min(affordable, 5 * problem.weight_of(None))
        if problem.objective == "average-reward":
            steps = affordable / 4  # as no episode ends sooner
        if problem.horizon is not None:
            steps = min(8 * affordable, problem.horizon)
        self.steps = math.ceil(min(steps, MAX_STEPS))

    def ranking(self) -> list[Trial]:
        """By the score that each is sure of, as far as one standard error goes. The earlier one wins a tie."""
        return sorted(self.trials, key=lambda each: each.error - each.mean)

    def enter(self, lookahead: Lookahead, budget: float) -> None:
        """Try a policy on a few episodes, and on about this much work more unless it is clearly beaten."""
        self._extend(trial := Trial(self._problem, self._simulator, lookahead, self.steps, seed=2), 0)
        self.trials.append(trial)
        if self._may_win(trial):
            self._extend(trial, budget)

    def settle(self, budget: float) -> None:
        """Sequential halving, among the trials that may still win."""
        rivals = self.trials
        for most in (8, 4, 2):
            rivals = sorted(filter(self._may_win, rivals), key=lambda each: -each.mean - each.error)[:most]
            for trial in rivals if len(rivals) > 1 and any(each.error for each in rivals) else ():
                self._extend(trial, budget / 3 / len(rivals))

    def _may_win(self, trial: Trial) -> bool:
        leader = self.ranking()[0]
        return trial.mean > -math.inf and leader.mean - trial.mean <= _DOUBT * math.hypot(
            leader.error, trial.error
        )

    def _extend(self, trial: Trial, budget: float) -> None:
        """An episode scores what it earns, or less than any other if it misses a goal that comes first."""
        try:
            trial.play(budget)
        except DeadEnd:
            trial.mean, trial.error = -math.inf, 0.0
            return
        scores, problem = trial.episodes.earned, self._problem
        if problem.needs_goal or problem.puts_goal_first:
            low, high = problem.reward_range
            scores = np.where(
                trial.episodes.succeeded, scores, -2 * self.steps * (max(high - low, -low) or 1)
            )
        trial.mean, trial.error = float(scores.mean()), float(scores.std()) / math.sqrt(len(scores))
