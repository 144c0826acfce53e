"""Value functions as diagrams. A backup is expanded once per structure, replayed, and simplified."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from madd.base.structure import MADD, Indices
from madd.meta import computed_table
from madd.meta.circuit import Circuit, Vector
from madd.meta.diagram import Diagram, align, reduce
from madd.meta.rows import slots_at
from madd.model.dbn import DBN
from madd.model.functions import NO_ACTION, DiagramFunction
from madd.model.problem import Problem
from madd.model.regression import Regressor, expected
from madd.runtime import limits, work
from madd.solving.bellman import Bellman
from madd.solving.narrowing import Criterion
from madd.solving.ties import TIE, backup_noise, least_tied, mergeable

_GROUP = 24  # actions whose Q-functions share one structure; more could refine it too finely

Choices = tuple[Diagram, ...] | None  # for each action, where it may be taken


class Symbolic(Bellman):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        mdp = problem.mdp
        self._applies = applies = [floats("*", action.precondition, 1) for action in mdp.actions]
        self._goal = goal = floats("*", mdp.goal or (), int(mdp.goal is not None))
        terminal = 0 if mdp.terminal is None else mdp.terminal
        self._stuck = (~(floats("|", applies, 0) | goal | terminal)).floats()
        self.ended = (goal | terminal | self._stuck).floats()
        self.payoff = goal * float(mdp.goal_reward)
        self.reward = floats("+", mdp.reward, 0)
        self.action_rewards = [
            test.ite(floats("+", action.reward, 0), -np.inf).floats()
            for action, test in zip(mdp.actions, applies)
        ]
        self.regressors = [Regressor(action.transition) for action in mdp.actions]
        numbers = range(len(mdp.actions))
        self._groups = [numbers[i : i + _GROUP] for i in numbers[::_GROUP]]
        self._latest: dict[range, tuple[tuple[MADD, Choices], _Replay]] = {}
        self.costs: list[float] = []  # the work of each backup so far
        self._rounding, self._tie = backup_noise(mdp), mergeable(problem)
        self.noise, self.reward_bounds = self._rounding, problem.reward_bounds

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbolic, (self.problem,)

    def start(self) -> Diagram:
        return self.ended.ite(self.payoff, floats("+", self.problem.mdp.final_reward, 0)).floats()

    def goals(self) -> Diagram:
        return self._goal

    def dead_ends(self) -> Diagram | None:
        return self._stuck if self._stuck.values.any() else None

    def narrowed(self, criterion: Criterion, score: Diagram, choices: Choices) -> tuple[Diagram, Choices]:
        worths = []
        for action, test, own in zip(self.problem.mdp.actions, choices or self._applies, self.action_rewards):
            worth = expected(action.transition, score)
            if criterion.earns:
                worth = worth * self.problem.discount + own + self.reward
            worths.append(test.ite(Diagram(worth.shape, criterion.level(worth.values)), -np.inf).floats())
        best = floats("max", worths, -np.inf)
        least = Diagram(best.shape, criterion.floor(best.values))
        return self.ended.ite(criterion.ends, best).floats(), tuple(worth >= least for worth in worths)

    def own_reward(self, action: int, choices: Choices) -> Diagram:
        """What the action adds to the state's reward; minus infinity where it is not among the choices."""
        reward = self.action_rewards[action]
        return reward if choices is None else choices[action].ite(reward, -np.inf).floats()

    def backup(self, value: Diagram, steps: int | None = None) -> Diagram:
        with work.Meter().counting() as meter:
            value = self._backed_up(value, steps)
        self.costs.append(meter.done)
        return value

    def _backed_up(self, value: Diagram, steps: int | None) -> Diagram:
        parts = []
        for actions in self._groups:
            replay = self._replay(value.shape, actions, self.narrowing.open(steps))
            best = replay(value.values).max(axis=0)
            if len(self._groups) == 1:  # a structure that still fits is kept, even if a smaller one would too
                kept = np.empty(value.shape.slots)
                kept[replay.old_slots] = best
                if self._tied(best, kept[replay.old_slots]):
                    return Diagram(value.shape, kept)
            parts.append(self._merged(replay.shape, best))
        return reduce("max", parts, None) if parts else value

    def _replay(self, shape: MADD, actions: range, choices: Choices) -> "_Replay":
        key = shape, choices
        if actions not in self._latest or self._latest[actions][0] != key:
            self._latest[actions] = key, _Replay(self, *key, actions)
        return self._latest[actions][1]

    def _merged(self, shape: MADD, values: Vector) -> Diagram:
        """The simplified diagram, in which values that differ by rounding alone are one."""
        order = values.argsort()
        rising = values[order]
        leads = np.concatenate(([True], rising[1:] - TIE * np.abs(rising[1:]) > rising[:-1]))
        labels = np.empty(len(values), np.int64)
        labels[order] = np.minimum.reduceat(order, np.flatnonzero(leads))[leads.cumsum() - 1]
        if not self._tied(values, values[labels]):  # a long chain of near ties
            return Diagram(shape, values).simplify()
        merged, kept = computed_table.merge(shape, labels)
        return Diagram(merged, values[kept])

    def _tied(self, values: Vector, stand_ins: Vector) -> bool:
        """Whether the stand-ins may replace the values. If so, the error of that is counted as noise."""
        differ = np.flatnonzero(values != stand_ins)
        with np.errstate(divide="ignore", invalid="ignore"):
            error = float(np.abs(stand_ins[differ] / values[differ] - 1).max(initial=0))
        if not error <= self._tie:
            return False
        self.noise = max(self.noise, self._rounding + error)
        return True

    def extremes(self, value: Diagram) -> tuple[float, float]:
        return float(value.values.min()), float(value.values.max())

    def change(self, old: Diagram, new: Diagram) -> tuple[float, float]:
        _, (before, after) = align([old, new])
        return float((after - before).min()), float((after - before).max())

    def mean(self, value: Diagram) -> float:
        return float(expected(DBN.uniform(value.variables), value).values[0])

    def at_start(self, value: Diagram) -> float:
        assert self.problem.mdp.initial is not None
        return float(expected(self.problem.mdp.initial, value).values[0])

    def function(self, value: Diagram, steps: int | None) -> DiagramFunction:
        return DiagramFunction(self.problem.mdp.variables, value.simplify())

    def greedy(self, value: Diagram, steps: int | None) -> DiagramFunction:
        best, choice = Diagram.constant(-np.inf).floats(), Diagram.constant(NO_ACTION).floats()
        for actions in self._groups:
            replay = self._replay(value.shape, actions, self.narrowing.open(steps, to_act=True))
            q = replay(value.values)
            here = Diagram(replay.shape, q.max(axis=0))
            floor = least_tied(here.values, self.problem)
            first = Diagram(replay.shape, actions.start + (q >= floor).argmax(axis=0).astype(float))
            better = Diagram(replay.shape, floor).apply(">", best)
            best, choice = better.ite(here, best), better.ite(first, choice)
        return self.function(self.ended.ite(NO_ACTION, choice).floats(), steps)

    def q_values(self, value: Diagram, states: Indices, steps: int | None) -> Vector:
        slots = partial(slots_at, variables=self.problem.mdp.variables, matrix=states)
        replays = (self._replay(value.shape, actions, self.narrowing.open(steps)) for actions in self._groups)
        worth = np.concatenate([replay(value.values)[:, slots(replay.shape)] for replay in replays]).T
        return np.where(worth == -np.inf, np.nan, worth)


class _Replay:
    """The Q-functions of some actions on one structure, as a function of the vector of another."""

    def __init__(self, bellman: Symbolic, shape: MADD, choices: Choices, actions: range) -> None:
        regressors = [bellman.regressors[i] for i in actions]
        shapes, circuits = zip(*(regressor(shape) for regressor in regressors))
        fixed = [bellman.reward, bellman.ended, bellman.payoff]
        fixed += (bellman.own_reward(i, choices) for i in actions)
        varying = (each.shape for each in fixed if not each.is_constant)
        distinct = list(dict.fromkeys([shape, *shapes, *varying]))
        self.shape, rows = computed_table.product(distinct)
        limits.reserve(48 * len(actions) * self.shape.slots, "expanding a backup")
        sources = dict(zip(distinct, rows))
        self.old_slots = sources[shape]

        reward, ended, payoff, *own = (each.values[sources.get(each.shape, 0)] for each in fixed)
        self._earned = np.empty((len(actions), self.shape.slots))
        for row, action_reward in zip(self._earned, own):
            row[:] = np.where(ended, payoff, reward + action_reward)
        self._discount = bellman.problem.discount * (1 - ended)
        parts = [Circuit(m.inputs, m.stages, m.outputs[sources[s]]) for s, m in zip(shapes, circuits)]
        firsts = list(accumulate((len(regressor.weights) for regressor in regressors), initial=0))
        weights = np.array([p for regressor in regressors for p in regressor.weights], float)
        whole = Circuit.side_by_side(parts, firsts)
        self._work = 50 + (whole.terms + self._earned.size) / 256
        work.spend(100 * len(actions) + 8 * self._work)
        self._expect = whole.bind(weights)

    def __call__(self, values: Vector) -> Vector:
        work.spend(self._work)
        q = self._expect(values).reshape(self._earned.shape)
        q *= self._discount
        q += self._earned
        return q


def floats(symbol: str, diagrams: Sequence[Diagram], neutral: float) -> Diagram:
    """An operator over a model's exact diagrams, in floats."""
    return reduce(symbol, [each.floats() for each in diagrams], neutral).floats()
