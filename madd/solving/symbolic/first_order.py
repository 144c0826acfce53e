"""SPUDD's algorithm on CUDD. It shares no diagram operation with the other engines, so it can check them."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce

import numpy as np

from madd.base.cudd.add import ADD
from madd.base.cudd.manager import Manager
from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.order import by_rank
from madd.meta.rows import slots_at
from madd.model.dbn import DBN, primed
from madd.model.functions import NO_ACTION, DiagramFunction
from madd.model.problem import Problem
from madd.runtime import work
from madd.solving.bellman import Bellman
from madd.solving.narrowing import Criterion
from madd.solving.ties import ROUNDING, backup_noise, least_tied, mergeable

Choices = tuple[ADD, ...] | None  # for each action, where it may be taken


class FirstOrder(Bellman):
    """The model's diagrams are copied into ADDs, one by one, before anything is computed from them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, mdp = problem, problem.mdp
        self._manager = Manager()
        self._next = {x: primed(x) for x in mdp.variables}
        networks = [mdp.initial or DBN(), *(action.transition for action in mdp.actions)]
        auxiliary = {x for network in networks for x in network.draws}
        for variable in sorted({*mdp.variables, *self._next.values(), *auxiliary}, key=by_rank):
            self._manager.declare(variable)
        self._cpt = cache(lambda variable, table, manager=self._manager: _cpt(manager, variable, table))

        self._applies = tuple(self._fold(operator.and_, action.precondition, 1) for action in mdp.actions)
        self._goal = self._fold(operator.and_, mdp.goal or (), int(mdp.goal is not None))
        terminal = self._fold(operator.or_, () if mdp.terminal is None else (mdp.terminal,), 0)
        self._stuck = ~reduce(operator.or_, self._applies, self._goal | terminal)
        self._ended, self._payoff = self._goal | terminal | self._stuck, self._goal * float(mdp.goal_reward)
        self._reward = self._fold(operator.add, mdp.reward, 0)
        self._own_rewards = [self._fold(operator.add, action.reward, 0) for action in mdp.actions]

        self._grid = 2 ** max(0, math.floor(math.log2(mergeable(problem) / ROUNDING)) - 1)
        self.noise, self.reward_bounds = backup_noise(mdp) + 2 * self._grid * ROUNDING, problem.reward_bounds

    def _fold(self, function: Callable[[ADD, ADD], ADD], diagrams: Iterable[Diagram], neutral: int) -> ADD:
        copies = (self._manager.bind(each.shape, each.values.astype(float)) for each in diagrams)
        return reduce(function, copies, self._manager.constant(neutral))

    def _expected(self, network: DBN, value: ADD) -> ADD:
        changing = [x for x in value.support if x in network.effects]
        value = value.rename({x: self._next[x] for x in changing})
        tables = [(self._next[x], network.effects[x]) for x in changing]
        for variable, table in (*reversed(tables), *reversed(list(network.draws.items()))):
            value = (value * self._cpt(variable, table)).sum_out(variable)
        return value

    def _q_functions(self, value: ADD, choices: Choices) -> Iterator[ADD]:
        """Each action's worth without the state's own reward; minus infinity where it is no choice."""
        actions, discounted = self.problem.mdp.actions, value * self.problem.discount
        for action, reward, test in zip(actions, self._own_rewards, choices or self._applies):
            work.spend(100 * (1 + len(action.transition.effects)))  # at least; CUDD does not count its own
            yield self._expected(action.transition, discounted) + test.ite(reward, -math.inf)

    def _best(self, worths: Iterable[ADD]) -> ADD:
        return reduce(ADD.maximum, worths, self._manager.constant(-math.inf))

    def start(self) -> ADD:
        return self._ended.ite(self._payoff, self._fold(operator.add, self.problem.mdp.final_reward, 0))

    def backup(self, value: ADD, steps: int | None = None) -> ADD:
        best = self._best(self._q_functions(value, self.narrowing.open(steps)))
        value = self._ended.ite(self._payoff, best + self._reward)
        # Veltkamp's splitting drops each leaf's last bits, so that near ties merge and small values keep their digits.
        scaled = value * (self._grid + 1.0)
        return scaled - (scaled - value) if self._grid > 1 else value

    def goals(self) -> ADD:
        return self._goal

    def dead_ends(self) -> ADD | None:
        return self._stuck if self._stuck.max() else None

    def narrowed(self, criterion: Criterion, score: ADD, choices: Choices) -> tuple[ADD, Choices]:
        worths = []
        for action, own, test in zip(self.problem.mdp.actions, self._own_rewards, choices or self._applies):
            worth = self._expected(action.transition, score)
            if criterion.earns:
                worth = worth * self.problem.discount + own + self._reward
            worths.append(test.ite(_on_leaves(criterion.level, worth), -math.inf))
        least = _on_leaves(criterion.floor, best := self._best(worths))
        return self._ended.ite(criterion.ends, best), tuple(worth >= least for worth in worths)

    def extremes(self, value: ADD) -> tuple[float, float]:
        return value.min(), value.max()

    def change(self, old: ADD, new: ADD) -> tuple[float, float]:
        return self.extremes(new - old)

    def mean(self, value: ADD) -> float:
        return float(self._expected(DBN.uniform(self.problem.mdp.variables), value))

    def at_start(self, value: ADD) -> float:
        assert self.problem.mdp.initial is not None
        return float(self._expected(self.problem.mdp.initial, value))

    def function(self, value: ADD, steps: int | None) -> DiagramFunction:
        variables = self.problem.mdp.variables
        return DiagramFunction(variables, Diagram(*value.split()).rename({x: x for x in variables}))

    def greedy(self, value: ADD, steps: int | None) -> DiagramFunction:
        worths = list(self._q_functions(value, self.narrowing.open(steps, to_act=True)))
        least = _on_leaves(lambda best: least_tied(best, self.problem), self._best(worths))
        choice = self._manager.constant(NO_ACTION)
        for number in reversed(range(len(worths))):
            choice = (worths[number] >= least).ite(number, choice)
        return self.function(self._ended.ite(NO_ACTION, choice), steps)

    def q_values(self, value: ADD, states: Indices, steps: int | None) -> Vector:
        parts = (f.split() for f in (self._reward, *self._q_functions(value, self.narrowing.open(steps))))
        variables = self.problem.mdp.variables
        reward, *own = (leaves[slots_at(shape, variables, states)] for shape, leaves in parts)
        worth = np.transpose(own + reward)
        return np.where(worth == -np.inf, np.nan, worth)


def _cpt(manager: Manager, variable: Variable, table: Diagram) -> ADD:
    """The probability of the variable's value, given the table's parents."""
    total, indices = manager.constant(0), manager.table(variable, range(variable.arity))
    for i in range(variable.arity):
        chance = manager.bind(table.shape, [float(each.probability(i)) for each in table.values])
        total = indices.eq(i).ite(chance, total)
    return total


def _on_leaves(function: Callable[[Vector], Vector], f: ADD) -> ADD:
    shape, leaves = f.split()
    return f.manager.bind(shape, function(leaves))
