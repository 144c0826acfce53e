"""What a short random walk proves: rewards that a model does earn, and how many states it has at least."""

import random
from collections.abc import Callable
from functools import cache, cached_property

from madd.mdp.matching.form import Form, Leaf, Part
from madd.mdp.network import is_draw
from madd.runtime import limits

Interval = tuple[float, float]

_EPISODES, _STEPS, _TRIES = 4, 40, 4000  # a try is one test of a precondition
_MOST_SUMS = 256
_SLACK = 1e-6  # well above what rounding many parts can add up to


class Walk:
    """`earned` has each reward that was met, with its step; `branching` is the most successors of one choice."""

    def __init__(self, form: Form) -> None:
        self._form, self._random = form, random.Random(0)
        self._column = {x: i for i, x in enumerate(form.variables)}
        self._reader = cache(self._compile)
        self.earned: dict[float, int] = {}
        self.branching = 1
        for _ in range(_EPISODES):
            self._episode()

    def _compile(self, part: Part) -> Callable[[list[int]], Leaf]:
        shape, leaves = part.diagram.shape, part.diagram.values.tolist()
        nodes = [(self._column[shape.variables[level]], children) for level, children in shape.meta.nodes()]

        def leaf(state: list[int]) -> Leaf:
            node = len(nodes) - 1
            while node >= 0:
                column, children = nodes[node]
                node = children[state[column]]
            return leaves[~node]

        return leaf

    def _first(self) -> list[int]:
        mdp, choose = self._form.mdp, self._random.choice
        if mdp.initial is None:
            return [choose(range(x.arity)) for x in self._form.variables]
        drawn: dict[str, int] = {}
        for x, table in mdp.initial.draws.items():
            drawn[x] = choose(table(drawn).support)
        return [
            0 if is_draw(x) else choose(mdp.initial.effects[x](drawn).support) for x in self._form.variables
        ]

    def _episode(self) -> None:
        *actions, whole = self._form.owned
        state, tries = self._first(), 0

        def holds(parts: tuple[Part, ...], role: str) -> bool:
            return all(self._reader(part)(state) for part in parts if part.role == role)

        endings = {"goal" if part.role == "goal reward" else part.role for part in whole} & {
            "goal",
            "terminal",
        }
        for step in range(1, _STEPS + 1):
            limits.check("trying the model out")
            if tries > _TRIES or any(holds(whole, role) for role in endings):
                return
            for parts in self._random.sample(actions, len(actions)):
                tries += 1
                if holds(parts, "precondition"):
                    break
            else:
                return
            rewards = (self._reader(part)(state) for part in (*parts, *whole) if part.role == "reward")
            self.earned.setdefault(sum(leaf[0][1] for leaf in rewards), step)
            state = self._next(parts, state)

    def _next(self, parts: tuple[Part, ...], state: list[int]) -> list[int]:
        following, branching = state.copy(), 1
        for part in parts:
            if part.subjects:  # rare outcomes are as good a witness as common ones
                leaf, drawing = self._reader(part)(state), is_draw(part.subjects[0])
                branching *= 1 if drawing else len(leaf)
                for x, position in zip(part.subjects, leaf[int(self._random.random() * len(leaf))][0]):
                    (state if drawing else following)[self._column[x]] = position
        self.branching = max(self.branching, branching)
        return following


class Numbers:
    """The numbers that a model may ever show, whether or not their states can be reached."""

    def __init__(self, form: Form) -> None:
        self._form = form

    @cached_property
    def rewards(self) -> list[Interval]:
        form = self._form
        numbers = {part: _numbers(part) for part in form.parts() if part.role == "reward"}
        shared = [part for part in form.owned[-1] if part in numbers]
        kinds = {
            tuple(sorted(numbers[part] for part in (*parts, *shared) if part in numbers))
            for parts in form.owned[:-1]
        }
        return sorted({interval for kind in kinds for interval in _sums(kind)})

    @cached_property
    def probabilities(self) -> set[float]:
        return {round(p, 6) for part in self._form.parts() if part.subjects for p in _numbers(part)} - {1}

    def rules_out(self, reward: float) -> bool:
        slack = _SLACK * (1 + abs(reward))
        return not any(low - slack <= reward <= high + slack for low, high in self.rewards)

    def resembles(self, other: "Numbers") -> bool:
        """Whether the one's probabilities are among the other's, or both have the same telling rewards."""
        mine, theirs = ({round(x, 6) for ends in each.rewards for x in ends} for each in (self, other))
        if mine == theirs and (len(mine) > 2 or any(low < high for low, high in self.rewards)):
            return True
        fewer, more = sorted((self.probabilities, other.probabilities), key=len)
        return fewer <= more if fewer else not more


def _numbers(part: Part) -> tuple[float, ...]:
    return tuple(sorted(number for leaf in part.diagram.values for _, number in leaf))


def _sums(terms: tuple[tuple[float, ...], ...]) -> list[Interval]:
    sums = {0.0}
    for numbers in terms:
        if len(sums) * len(numbers) > _MOST_SUMS:
            return [(sum(each[0] for each in terms), sum(each[-1] for each in terms))]
        sums = {total + number for total in sums for number in numbers}
    return [(total, total) for total in sums]
