"""Value functions as one number per listed state, backed up by replay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.mdp.explicit.backup import Backup
from madd.mdp.explicit.dynamics import Lowering
from madd.mdp.explicit.explore import Exploration
from madd.mdp.problem import Problem
from madd.mdp.relevance import relevant_variables
from madd.mdp.route import NO_ACTION, ROUNDING, nearly
from madd.mdp.states import all_states, initial_states, state_of
from madd.meta import memory
from madd.meta.diagram import Diagram
from madd.meta.mixture import Vector
from madd.meta.rows import from_rows
from madd.runtime import limits


def compile_route(problem: Problem, everywhere: bool) -> Iterator["Explicit | None"]:
    """Yield None now and then, so that the work can be abandoned, and at last the route."""
    mdp, kb = problem.mdp, memory.current()
    lowering = Lowering(mdp, relevant_variables(mdp))
    dynamics, names = lowering.dynamics, lowering.variables
    if everywhere or mdp.initial is None:
        first = dynamics.layout.pack(all_states(names))
    else:
        first = dynamics.layout.pack(initial_states(mdp.initial, names)[0])

    # A set of states that is closed under the actions serves any first states within it.
    closed, cut = (
        ("listed", dynamics.digest),
        ("listed", dynamics.digest, memory.digest(first), problem.horizon),
    )
    known = kb.peek(closed)
    key = closed if known is not None and (known.find(first) >= 0).all() else cut
    backup = kb.find(key, names)
    if backup is None:
        exploration = Exploration(dynamics, first, problem.horizon)
        yield from exploration
        backup = exploration.backup()
        del exploration
        kb.store(cut if backup.cut else closed, backup, names)
    yield Explicit(problem, lowering, backup)


class Explicit:
    name = "explicit"

    def __init__(self, problem: Problem, lowering: Lowering, backup: Backup) -> None:
        self.problem, self.lowering, self.listed = problem, lowering, backup
        limits.reserve(
            12 * backup.mixture.terms + 8 * backup.mixture.cells + 32 * len(backup.actions), "binding values"
        )
        self.weights = np.array(lowering.weights, float)
        rewards = np.array(lowering.rewards, float)
        self.state_rewards = _column_sums(rewards, backup.state_rewards)
        self.final_rewards = _column_sums(rewards, backup.final_rewards)
        self.choice_rewards = backup.choice_rewards.total(rewards)
        self.payoffs = backup.goals * float(problem.mdp.goal_reward)
        self.going = np.flatnonzero(np.diff(backup.starts))
        self._replayed = False
        self._firsts = backup.starts[self.going]
        terms = lowering.dynamics.reward_terms.sizes
        widths = sum(2 * stage.widest for stage in backup.mixture.stages)
        self.noise = ROUNDING * (4 + widths + int(terms[:-2].max(initial=0) + terms[-2:].sum()))

    @cached_property
    def expect(self) -> Callable[[Vector], Vector]:
        """From the states' values to the expected next value of every choice."""
        return self.listed.mixture.bind(self.weights)

    def reward_magnitudes(self) -> Vector:
        """For each choice, the sum of the sizes of the terms of its reward."""
        sizes, listed = np.abs(np.array(self.lowering.rewards, float)), self.listed
        return _column_sums(sizes, listed.state_rewards)[listed.owners] + listed.choice_rewards.total(sizes)

    def start(self) -> Vector:
        return np.where(self.listed.ended, self.payoffs, self.final_rewards)

    def q(self, value: Vector) -> Vector:
        """Every choice's worth, without the reward that its state earns under any action."""
        worth = self.expect(value if self.problem.discount == 1 else self.problem.discount * value)
        if len(self.listed.choice_rewards.slots):
            worth += self.choice_rewards
        return worth

    def best(self, q: Vector) -> Vector:
        """The greatest worth in each state that has a choice."""
        return np.maximum.reduceat(q, self._firsts) if len(q) else q

    def first_best(self, q: Vector) -> Indices:
        """The first choice that ties with the best, in each state that has a choice."""
        floor = np.repeat(nearly(self.best(q)), np.diff(self.listed.starts)[self.going])
        tied = np.flatnonzero(q >= floor)
        return tied[tied.searchsorted(self._firsts)]

    def backup(self, value: Vector) -> Vector:
        memory.current().counts.second_order += self._replayed
        self._replayed = True
        best = self.best(self.q(value))
        if len(best) == len(value):
            return best + self.state_rewards
        result = value.copy() if self.listed.cut else self.payoffs.copy()
        result[self.going] = best + self.state_rewards[self.going]
        return result

    def extremes(self, value: Vector) -> tuple[float, float]:
        return float(value.min()), float(value.max())

    def change(self, old: Vector, new: Vector) -> tuple[float, float]:
        return self.extremes(new - old)

    def shifted(self, value: Vector, amount: float) -> Vector:
        return value + amount

    def mean(self, value: Vector) -> float:
        return float(value.mean())

    @cached_property
    def initial(self) -> tuple[Indices, Vector]:
        """The initial states' numbers, and their probabilities."""
        assert self.problem.mdp.initial is not None
        matrix, chances = initial_states(self.problem.mdp.initial, self.lowering.variables)
        return self.listed.find(self.lowering.dynamics.layout.pack(matrix)), chances

    def at_start(self, value: Vector) -> float:
        states, chances = self.initial
        return float(value[states] @ chances)

    def numbers(self, states: Indices) -> Indices:
        """The number of each row of positions, a column per model variable; -1 if it is not listed."""
        columns = [int(variable.rank) for variable in self.lowering.variables]
        return self.listed.find(self.lowering.dynamics.layout.pack(states[:, columns]))

    def function(self, value: Vector, steps: int | None) -> "Table":
        if self.listed.cut and steps is not None:  # only the states that can occur by then were backed up
            value = value[: self.listed.layers[-1 - steps]]
        return Table(self, value)

    def greedy(self, value: Vector, steps: int | None) -> "Table":
        return self.function(self.actions_of(self.first_best(self.q(value))), steps)

    def actions_of(self, choices: Indices) -> Vector:
        """A choice for each state that has one, as an action's number for every state."""
        actions = np.full(len(self.listed), NO_ACTION, np.int32)
        actions[self.going] = self.listed.actions[choices]
        return actions

    def q_values(self, value: Vector, state: Indices) -> Vector:
        mdp, number = self.problem.mdp, self.numbers(state[None, :])[0]
        choices = slice(*self.listed.starts[number : number + 2])
        worth = np.full(len(mdp.actions), np.nan)
        worth[self.listed.actions[choices]] = self.q(value)[choices] + self.state_rewards[number]
        default, here = self.lowering.dynamics.default, state_of(mdp.variables, state)
        for left_out in np.flatnonzero(np.isnan(worth)) if len(default) else ():
            if all(part(here) for part in mdp.actions[left_out].precondition):
                worth[left_out] = worth[default[0]]
        return worth


@dataclass(frozen=True)
class Table:
    """A number for each of the first so many listed states."""

    route: Explicit
    numbers: Vector

    def at(self, states: Indices) -> Vector:
        found = self.route.numbers(states)
        return np.where(
            (found >= 0) & (found < len(self.numbers)), self.numbers.take(found, mode="clip"), np.nan
        )

    def diagram(self) -> Diagram:
        lowering = self.route.lowering
        matrix = lowering.dynamics.layout.unpack(self.route.listed.states[:, : len(self.numbers)])
        return from_rows(lowering.variables, matrix, self.numbers.astype(float))


def _column_sums(rewards: Vector, slots: Indices) -> Vector:
    total = np.zeros(slots.shape[1])
    for row in slots:
        total += rewards.take(row)
    return total
