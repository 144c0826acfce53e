"""Lexicographic objectives: what comes before the reward narrows the choices of each step.

First, in a model that `must_act`, no choice may risk a dead end before the horizon. Then, for steps or costs
under a horizon, a choice must reach the goal as surely as any. Each criterion is a score, which is backed up
like a value, and keeps only the choices whose expected score ties with the best.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from madd.meta.circuit import Vector
from madd.model.problem import Problem
from madd.runtime import progress
from madd.solving.ties import least_tied, least_tied_chance

_LEAST = 1e-200  # a smaller chance counts as this one, so that none underflows to 0
_PROMPTNESS = 0.9  # what reaching the goal a step later is worth, where nothing else tells choices apart


class Criterion(NamedTuple):
    ends: Any  # the score where the episode has ended
    level: Callable[[Vector], Vector]  # from a choice's expected score to what is compared
    floor: Callable[[Vector], Vector]  # from the best to the least that ties with it
    earns: bool = False  # whether the rewards and the discount apply


class Scoring(Protocol):
    """A Bellman operator, whose scores are values. It has its own way to hold a set of choices; None is all."""

    problem: Problem

    def goals(self) -> Any:
        """1 at goals, and else 0."""

    def dead_ends(self) -> Any:
        """1 where no action applies though the episode is not over, and else 0; None if there is no such state."""

    def narrowed(self, criterion: Criterion, score: Any, choices: Any) -> tuple[Any, Any]:
        """The score one step earlier, and those of the choices that attain it."""

    def change(self, old: Any, new: Any) -> tuple[float, float]:
        """The extremes of `new - old`."""

    @cached_property
    def narrowing(self) -> "Narrowing":
        """The choices that are open with each number of steps to go."""
        return Narrowing.of(self)

    def doomed(self, value: Any, steps: int | None) -> Any:
        """The value, but minus infinity where every policy risks a dead end that the model forbids."""
        return value if self.narrowing.doom is None else self._doomed(value, self.narrowing.doom_with(steps))

    def _doomed(self, value: Any, doom: Any) -> Any:
        return doom.ite(-np.inf, value)


@dataclass
class Narrowing:
    """The lists go by the number of steps to go. The last item holds for more steps, and without a horizon."""

    choices: list[Any] = field(default_factory=lambda: [None])
    preferred: list[Any] = field(default_factory=lambda: [None])  # of the best, those that do not dawdle
    doom: Any = None  # for how many of those steps every policy risks a dead end; None if there are none
    success: Any = None  # the greatest chance of the goal at the first step, if that is a criterion

    @classmethod
    def of(cls, bellman: Scoring) -> "Narrowing":
        problem, found = bellman.problem, cls()
        criteria, floor = list[Criterion](), partial(least_tied_chance, problem=problem)
        dead = bellman.dead_ends() if problem.mdp.may_get_stuck else None
        if dead is not None:
            criteria.append(Criterion(-dead, np.sign, floor))
        if problem.puts_goal_first:  # floats tell chances apart only near 0, so those of failing count too
            goals = bellman.goals()
            criteria += Criterion(goals, _clear_of_zero, floor), Criterion(goals - 1, _clear_of_zero, floor)
        binding = len(criteria)
        if problem.puts_goal_first and problem.objective == "goal-cost":  # waiting may be free
            criteria += (
                Criterion(0 * goals, np.positive, partial(least_tied, problem=problem), earns=True),
                Criterion(goals, lambda score: _clear_of_zero(_PROMPTNESS * score), floor),
            )
        scores = [each.ends for each in criteria]
        if dead is not None:  # one that is reached just at the horizon does no harm
            scores[0] = found.doom = 0 * dead

        for steps in count() if criteria else ():
            if steps == problem.horizon:
                break
            progress.report("narrowing the choices", steps, problem.horizon)
            kept, is_settled = [None], True
            for i, criterion in enumerate(criteria):
                score, choices = bellman.narrowed(criterion, scores[i], kept[-1])
                kept.append(choices)
                if bellman.change(scores[i], score) != (0, 0):
                    scores[i], is_settled = score, False
            found.choices.append(kept[binding])
            found.preferred.append(kept[-1])
            if dead is not None:
                found.doom = found.doom - scores[0]
            if is_settled:
                break
        found.success = scores[binding - 2] if problem.puts_goal_first else None
        return found

    @property
    def depth(self) -> int:
        """From this many steps to go on, the choices stay the same."""
        return len(self.choices) - 1

    def open(self, steps: int | None, to_act: bool = False) -> Any:
        """The choices that count towards the value with this many steps to go, or that a policy picks from."""
        return (self.preferred if to_act else self.choices)[self._stage(steps)]

    def doom_with(self, steps: int | None) -> Any:
        """1 where every policy risks a dead end with this many steps to go, and else 0."""
        return (self.doom > self.depth - self._stage(steps)) * 1.0

    def _stage(self, steps: int | None) -> int:
        return self.depth if steps is None else min(steps, self.depth)


def _clear_of_zero(chances: Vector) -> Vector:
    return np.sign(chances) * np.maximum(np.abs(chances), _LEAST)
