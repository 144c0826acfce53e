"""What value iteration found, and the solution that users get from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.functions import StateFunction
from madd.policies.policy import Policy, ValueFunction
from madd.solving.bellman import Bellman
from madd.solving.solution import Solution
from madd.solving.ties import TIE, TIE_SHARE


@dataclass
class Outcome:
    """A value within `error` of the optimum, and the values with fewer steps to go."""

    bellman: Bellman
    value: Any
    error: float
    changes: list[float]  # the largest change of a value, by iteration
    converged: bool = True
    policy: StateFunction | None = None  # one whose own value is proved to be within the errors
    start_error: float = math.inf  # a bound for the start alone, where that may be closer
    kept: dict[int, Any] = field(default_factory=dict)
    unshifted: Any = None  # the value before a constant was added, which would only blur its differences
    drift: float = 0.0  # what a step adds to every value beyond the last that is kept, before its discount
    finer: "Outcome | None" = None  # a solve in finer numbers, whose policy is the one to follow
    reason: str | None = None  # why the value at the start is infinite
    bias: Any = None  # of the policy, if the value is a gain
    errors: StateFunction | None = None
    _recent: dict[int, Any] = field(default_factory=dict)

    @property
    def error_at_start(self) -> float:
        return min(self.error, self.start_error)

    @property
    def loss(self) -> float:
        """A bound on what the policy loses from the start.

        The backups that bound the optimum are also those of the greedy policy, but for ties. So its value lies
        within the same error.
        """
        if self.policy:
            return 2 * self.error_at_start
        if self.finer:
            return self.finer.loss
        problem, ties = self.bellman.problem, TIE_SHARE * self.bellman.problem.tolerance
        if problem.objective == "goal-probability" and problem.horizon and problem.mdp.initial is not None:
            chance = float(np.max(np.abs(self.bellman.at_start(self.value))))
            ties = min(ties, 3 * TIE * problem.horizon * chance)
        return 2 * self.error_at_start + ties

    @property
    def goal_probability(self) -> float | None:
        """From the start, if the goal comes first."""
        bellman, success = self.bellman, self.bellman.narrowing.success
        return (
            None
            if success is None or bellman.problem.mdp.initial is None
            else min(bellman.at_start(success), 1.0)
        )

    def following(self, steps: int | None) -> Any:
        """The value to be greedy for with this many steps to go."""
        if steps is not None:
            return self.with_steps(min(max(steps - 1, 0), max(self.kept)))
        return self.value if self.unshifted is None else self.unshifted

    def policy_with(self, steps: int | None) -> StateFunction:
        """The numbers of the actions to take with this many steps to go."""
        if self.finer:
            return self.finer.policy_with(steps)
        return self.policy or self.bellman.greedy(self.following(steps), steps)

    def with_steps(self, steps: int | None) -> Any:
        """The value with this many steps to go."""
        if steps is None:
            return self.value
        if steps >= (last := max(self.kept)):
            problem = self.bellman.problem
            shift = self.drift * problem.discount * problem.weight_of(steps - last)
            return self.kept[last] + shift if shift else self.kept[last]
        recent = self.kept if steps in self.kept else self._recent
        if steps not in recent:
            known = max(each for each in self.kept if each < steps)
            recent = {known: self.kept[known]}
            for each in range(known, steps):
                recent[each + 1] = self.bellman.backup(recent[each], each + 1)
            self._recent = recent  # whole, for another thread that asks meanwhile
        return recent[steps]

    def solution(self, **more: Any) -> Solution:
        """In the objective's terms. It holds this outcome and not the reverse, so no cycle keeps arrays alive."""
        bellman, problem = self.bellman, self.bellman.problem
        mdp, sign, horizon = problem.mdp, problem.sign, problem.horizon
        value = self.value
        if problem.everywhere:
            value = bellman.doomed(value, horizon)  # a given policy may be doomed from the start
            more["min"], more["max"] = sorted(sign * extreme + 0.0 for extreme in bellman.extremes(value))
            more["mean"] = sign * bellman.mean(value) + 0.0
        if mdp.initial is not None:
            more["value"] = sign * bellman.at_start(value) + 0.0
        return Solution(
            problem,
            Policy(mdp.variables, mdp.action_names, horizon, self._policy_at),
            error_bound=self.error if problem.everywhere else self.error_at_start,
            start_error_bound=self.error_at_start,
            global_error_bound=self.error,
            loss_bound=self.loss,
            reason=self.reason,
            goal_probability=self.goal_probability,
            errors=self.errors,
            changes=self.changes,
            table=ValueFunction(mdp.variables, horizon, self._values_at),
            bias=None if self.bias is None else ValueFunction(mdp.variables, None, self._bias_at),
            lookahead=self._q_values if self.bias is None else self._q_biases,
            **more,
        )

    def _steps_left(self, step: int) -> int | None:
        horizon = self.bellman.problem.horizon
        return None if horizon is None else horizon - step

    def _values_at(self, step: int) -> StateFunction:
        bellman, steps = self.bellman, self._steps_left(step)
        return self._signed(bellman.doomed(self.with_steps(steps), steps), steps)

    def _bias_at(self, step: int) -> StateFunction:
        return self._signed(self.bias, None)

    def _signed(self, value: Any, steps: int | None) -> StateFunction:
        return self.bellman.function(value if self.bellman.problem.sign > 0 else 0 - value, steps)

    def _policy_at(self, step: int) -> StateFunction:
        return self.policy_with(self._steps_left(step))

    def _q_values(self, states: Indices, step: int) -> Vector:
        bellman, following = self.bellman, self.with_steps(self._steps_left(step + 1))
        worth = bellman.problem.sign * bellman.q_values(following, states, self._steps_left(step)) + 0.0
        if bellman.narrowing.doom is not None:
            worth[np.isinf(self._values_at(step).at(states))] = np.nan
        return worth

    def _q_biases(self, rows: Indices, step: int) -> Vector:
        """The bias if each action is taken first, of those that keep the gain."""
        problem, gain = self.bellman.problem, self._values_at(step).at(rows)[:, None]
        rewards, gains, biases = (
            self.bellman.q_values(each, rows, None) for each in (0 * self.bias, self.value, self.bias)
        )
        keeps = gains - rewards >= problem.sign * gain - problem.tolerance - 2 * self.error
        return np.where(keeps & np.isfinite(gain), problem.sign * biases - gain, np.nan)
