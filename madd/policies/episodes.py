"""Playing episodes side by side, and recording them step by step."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.meta.circuit import Vector
from madd.model.controls import are_actions, no_actions
from madd.model.problem import Problem
from madd.model.states import state_of
from madd.policies.following import Chooser, Follower, action_name, require_actions
from madd.policies.tables import state_columns
from madd.runtime import limits, progress, work
from madd.runtime.results import Result, Tabular, beside
from madd.runtime.text import columns
from madd.statespace.generator import Simulator
from madd.statespace.sources import first_states

DOING = "simulating"
ENDINGS = {
    "goal": "reached the goal",
    "end": "ended",
    "horizon": "reached the horizon",
    "cut": "was cut off",
    "loop": "repeats its last step for ever",
}

_GOAL, _END, _HORIZON, _CUT, _LOOP = range(len(ENDINGS))
_CELLS = 1 << 19  # values of variables, over the episodes that run side by side
_MOST_COLUMNS = 6  # of variables; with more, only what changes is printed
_SHOWN = 25  # steps in a repr


class EpisodeStep(NamedTuple):
    """What was done in a state, and what that earned. The last has no action, and earns what the end does."""

    state: dict[str, Any]
    action: str | None
    reward: float


@dataclass(frozen=True, eq=False)
class Episode(Result, Tabular):
    """A sequence of `steps`, and its `ending`: "goal", "end", "horizon", "cut" or "loop".

    Rewards are in the objective's terms, so they may be costs. `total` is its return, with the discount.
    """

    variables: tuple[Variable, ...]
    states: Indices
    actions: Vector
    rewards: Vector
    ending: str
    total: float
    is_average: bool = False  # then the total is per step

    _keys = "steps ending total"

    @property
    def steps(self) -> list[EpisodeStep]:
        """Each state in turn, the last included."""
        rows = zip(self.states, self.actions, self.rewards.tolist())
        return [EpisodeStep(state_of(self.variables, row), action, reward) for row, action, reward in rows]

    def columns(self) -> dict[str, Any]:
        """A row for each step."""
        table = state_columns(self.variables, self.variables, self.states)
        table = beside({"step": np.arange(len(self.states))}, table)
        return beside(table, {"action": self.actions, "reward": self.rewards})

    def _text(self, most: int | None = None) -> str:
        steps, is_narrow = self.steps[:most], len(self.variables) <= _MOST_COLUMNS
        rows: list[list[Any]] = [["step", *self.variables * is_narrow, "action", "reward"]]
        rows[0] += [] if is_narrow else ["state, then what has changed"]
        before: dict[str, Any] = dict.fromkeys(self.variables, False)
        for number, (state, action, reward) in enumerate(steps):
            changes = ", ".join(f"{x}={spell(now)}" for x, now in state.items() if now is not before[x])
            values, before = [spell(value) for value in state.values()], state
            rows.append([number, *values, action, reward] if is_narrow else [number, action, reward, changes])
        unit = " per step" * self.is_average
        lines = [columns(rows), f"It {ENDINGS[self.ending]}, with a return of {self.total:.10g}{unit}."]
        if hidden := len(self.states) - len(steps):
            lines.insert(1, f"... {hidden:,} more; print it for all")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self._text()

    def __repr__(self) -> str:
        return self._text(_SHOWN)


def step_cost(simulator: Simulator, count: int) -> float:
    """The work of simulating one step of so many episodes."""
    return 250 + count * (0.3 + 0.05 * len(simulator.variables))


class Episodes:
    """Plays `count` episodes of a policy, or of random actions if there is no chooser, and records the first few.

    It holds what each one `earned`, as a reward, and how many `steps` it took.
    """

    def __init__(
        self,
        problem: Problem,
        simulator: Simulator,
        chooser: Chooser | None,
        count: int,
        max_steps: int,
        random: Generator,
        record: int = 0,
    ) -> None:
        self.problem, self.max_steps, self._simulator, self._random = problem, max_steps, simulator, random
        self._follower = chooser and Follower(problem.mdp, simulator, chooser)
        # Whether the same state always gets the same action, so that an episode can be seen to repeat itself.
        self._is_stationary = (
            problem.horizon is None and chooser and not (chooser.is_code or chooser.stepwise)
        )
        self._record, self._log = record, list[tuple[Indices, Indices, Vector, Vector]]()
        self.earned, self.steps, self._endings = np.zeros(0), np.zeros(0, int), np.zeros(0, np.int8)
        self.add(count)

    @property
    def succeeded(self) -> Vector:
        return self._endings == _GOAL

    @property
    def weights_left(self) -> Vector:
        """For an episode that was cut off, the discount of what is left; for any other, 0."""
        return np.where(self._endings == _CUT, self.problem.discount**self.steps, 0)

    def add(self, count: int) -> None:
        """Play so many more."""
        limits.reserve(64 * count, DOING)
        batch, total = max(1, _CELLS // (len(self._simulator.variables) + 8)), len(self.earned) + count
        played = [
            self._play(first, min(batch, total - first), total)
            for first in range(len(self.earned), total, batch)
        ]
        known = self.earned, self.steps, self._endings
        self.earned, self.steps, self._endings = map(np.concatenate, zip(known, *played))

    def _play(self, first: int, count: int, total: int) -> tuple[Vector, Indices, Indices]:
        problem, simulator = self.problem, self._simulator
        earned, steps, endings = np.zeros(count), np.zeros(count, int), np.zeros(count, np.int8)
        live, states = np.arange(count), first_states(problem.mdp, count, self._random)
        failure = -math.inf if problem.needs_goal else 0.0
        for step in range(self.max_steps + 1):
            progress.report(DOING, first + count * step / (self.max_steps + 1), total)
            work.spend(step_cost(simulator, len(live)), DOING)
            limits.reserve(64 * states.size, DOING)  # for what the simulator works out on the way
            weight = problem.discount**step
            has_faded = problem.horizon is None and problem.discount < 1 and is_negligible(problem, weight)
            is_last = has_faded or step in (problem.horizon, self.max_steps)
            actions, goal = self._actions(states, step, is_last), simulator.is_goal(states)
            going = are_actions(actions)
            rewards = np.where(goal, float(problem.mdp.goal_reward), failure)
            if step == problem.horizon:
                rewards[going] = simulator.final_reward(states[going])
            elif going.any():
                rewards[going] = 0 if is_last else simulator.reward(states[going], actions[going])
            earned[live], steps[live] = earned[live] + weight * rewards, step
            endings[live] = np.where(
                going, _HORIZON if step == problem.horizon else _CUT, np.where(goal, _GOAL, _END)
            )
            self._note(first + live, states, rewards, None if is_last else actions)
            if is_last or not going.any():
                break
            live, rewards, previous = live[going], rewards[going], states[going]
            states, bits = simulator.sample(previous, actions[going], self._random)
            if self._is_stationary and (stuck := (bits == 0) & (states == previous).all(axis=1)).any():
                is_average = problem.objective == "average-reward"  # which is over the first `max_steps`
                later = (
                    self.max_steps - step - 1 if is_average else problem.discount * problem.weight_of(None)
                )
                earned[live[stuck]] += failure or rewards[stuck] * np.where(rewards[stuck], weight * later, 0)
                endings[live[stuck]] = _LOOP
                self._note(first + live[stuck], states[stuck], np.zeros(stuck.sum()), None)
                if not len(live := live[~stuck]):
                    break
                states = states[~stuck]
        return earned, steps, endings

    def _actions(self, states: Indices, step: int, is_last: bool) -> Indices:
        """NO_ACTION where an episode ends. At the last step the policy has no say, and any action will do."""
        simulator = self._simulator
        going, actions = simulator.goes_on(states), no_actions(len(states), simulator.controls)
        if self._follower and not is_last:
            actions[going] = self._follower.actions(states[going], step)
        else:
            actions[going] = simulator.any_action(states[going], self._random)
        if step != self.problem.horizon:
            require_actions(
                self.problem.mdp, simulator.variables, states[going & ~are_actions(actions)], step
            )
        return actions

    def _note(self, numbers: Indices, states: Indices, rewards: Vector, actions: Indices | None) -> None:
        if count := numbers.searchsorted(self._record):
            names = np.full(count, None)
            if actions is not None:
                names[:] = [
                    action_name(self.problem.mdp, self._simulator.controls, x) for x in actions[:count]
                ]
            self._log.append((numbers[:count].copy(), states[:count].copy(), names, rewards[:count].copy()))

    def recorded(self, returns: Vector) -> tuple[Episode, ...]:
        """The first episodes step by step, given their returns in the objective's terms."""
        if not self._log:
            return ()
        problem, (owners, states, actions, rewards) = self.problem, map(np.concatenate, zip(*self._log))
        rewards, is_average = problem.sign * rewards + 0.0, problem.objective == "average-reward"
        runs = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
        endings = map(list(ENDINGS).__getitem__, self._endings)
        return tuple(
            Episode(problem.mdp.variables, states[run], actions[run], rewards[run], ending, total, is_average)
            for run, ending, total in zip(runs, endings, returns.tolist())
        )


def is_negligible(problem: Problem, weights: Any) -> Any:
    """Whether all that can be earned, from a step with each of these discounts on, is within the tolerance."""
    return weights * max(map(abs, problem.first_bounds())) <= problem.tolerance
