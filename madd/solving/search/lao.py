"""Improved LAO* (Hansen and Zilberstein), for problems in which every step has a cost.

Values start at the relaxed model's bound on the cost still to come. Backups keep them below the optimum, and only
states that the best actions so far can reach are expanded. Ending anywhere but at a goal costs the goal's reward.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from madd.model.problem import Problem
from madd.runtime import work
from madd.solving.search.space import DOING, Outcomes, Space

_ROUNDING = 1e-12  # far above the relative error of a backup


class _Choice(NamedTuple):
    """An action that is repeated until the state changes."""

    number: int
    cost: float
    outcomes: Outcomes


class LAOStar:
    def __init__(self, problem: Problem, space: Space) -> None:
        mdp, self._space, self._least = problem.mdp, space, -problem.reward_range[1]
        self._rewards = [[space.forest.tree(x) for x in (*mdp.reward, *each.reward)] for each in mdp.actions]
        self._stuck = math.inf if problem.needs_goal or mdp.must_act else float(mdp.goal_reward)
        self._ended = math.inf if problem.needs_goal else float(mdp.goal_reward)
        self.values = {state: 0.0 for state, _ in space.first}
        self.chosen: dict[int, int] = {}  # the operator of each state that the last pass met, or -1
        self._estimated: set[int] = set()
        self._best: dict[int, _Choice] = {}
        self._choices: dict[int, list[_Choice]] = {}

    def passes(self) -> Iterator[tuple[float, float]]:
        """Bounds on the least expected cost from the start. The `chosen` operators keep to the upper one."""
        while True:
            order, is_closed = self._reached()
            lower = sum(p * self.values[state] for state, p in self._space.first)
            # If no step adds more than the residual to the values, the steps are few, as each has a cost.
            inner = (state for state in order if state in self._best and is_closed and lower < math.inf)
            residual = max(
                (self._worth(self._best[x]) * (1 + _ROUNDING) - self.values[x] for x in inner), default=0
            )
            upper = lower / (1 - residual / self._least) if is_closed and residual < self._least else math.inf
            self.chosen = {state: self._best[state].number if state in self._best else -1 for state in order}
            yield lower, max(lower, upper)
            for state in order:
                self._back_up(state)

    def _reached(self) -> tuple[list[int], bool]:
        """The states that the best choices reach, each after those that it leads to; and whether all are expanded."""
        order, seen, stack = [], set(), [(state, False) for state, _ in self._space.first]
        while stack:
            state, is_done = stack.pop()
            if is_done:
                order.append(state)
            elif state not in seen:
                seen.add(state)
                stack.append((state, True))
                if best := self._best.get(state):
                    stack += ((each, False) for each, _ in best.outcomes)
        work.spend(3 * len(order), DOING)
        return order, seen <= self._choices.keys()

    def _worth(self, choice: _Choice) -> float:
        return choice.cost + sum([p * self.values[state] for state, p in choice.outcomes])

    def _back_up(self, state: int) -> None:
        """A new state is first estimated, and expanded only if it is still among the best after that."""
        if state not in self._estimated:
            self._estimated.add(state)
            bound = min(self._space.estimate(state).layers * self._least, self._ended)
            if bound > self.values[state]:
                self.values[state] = bound
                return
        if state not in self._choices:
            self._choices[state] = self._expanded(state)
        if choices := self._choices[state]:
            work.spend(1 + 0.6 * len(choices), DOING)
            best = self._best[state] = min(choices, key=self._worth)
            self.values[state] = max(self.values[state], self._worth(best) * (1 - _ROUNDING))

    def _expanded(self, state: int) -> list[_Choice]:
        space, choices = self._space, []
        if space.is_goal(state) or math.isinf(self.values[state]):
            return []
        numbers = space.applicable(state)
        # A step saves one layer at most.
        inherited = min(min(space.estimate(state).layers - 1, 2**40) * self._least, self._ended)
        for number in numbers:
            moves = space.moves(state, number)
            if leaving := sum(p for _, p in moves):
                cost = -sum(float(tree.at(state)) for tree in self._rewards[number])
                choices.append(_Choice(number, cost / leaving, [(x, p / leaving) for x, p in moves]))
                self.values.update((x, inherited) for x, _ in moves if x not in self.values)
        if not choices:
            worth = self._ended if space.is_terminal(state) else self._stuck
            self.values[state] = math.inf if numbers else worth
        return choices
