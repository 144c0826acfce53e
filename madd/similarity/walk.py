"""What a short random walk proves: rewards that a model does earn, and how many states it has at least."""

import random
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from madd.base.variables import Variable
from madd.mdp.matching.form import Form, Leaf, Part
from madd.mdp.network import is_draw
from madd.runtime import limits

_EPISODES, _STEPS, _TRIES = 4, 40, 4000  # a try is one test of a precondition


class Walk:
    """`earned` has each reward that was met, with its step; `branching` is the most successors of one choice."""

    def __init__(self, form: Form) -> None:
        self._form, self._random = form, random.Random(0)
        self._column = {x: i for i, x in enumerate(form.variables)}
        self._reader = cache(self._compile)
        self._visited: list[list[int]] = []
        self.earned: dict[float, int] = {}
        self.branching = 1
        for _ in range(_EPISODES):
            self._episode()

    @cached_property
    def states(self) -> list[dict[Variable, Any]]:
        """The states that were met."""
        return [{x: x.values[i] for x, i in zip(self._form.mdp.variables, row)} for row in self._visited]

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

    @cached_property
    def first_offers(self) -> list[float]:
        """What the actions earn in a first state."""
        state = self._visited[0]
        applying = (parts for parts in self._form.owned[:-1] if self._holds(parts, "precondition", state))
        return [] if self._has_ended(state) else [self._reward(parts, state) for parts in applying]

    def _holds(self, parts: tuple[Part, ...], role: str, state: list[int]) -> bool:
        return all(self._reader(part)(state) for part in parts if part.role == role)

    def _has_ended(self, state: list[int]) -> bool:
        whole = self._form.owned[-1]
        roles = {"goal" if part.role == "goal reward" else part.role for part in whole}
        return any(self._holds(whole, role, state) for role in roles & {"goal", "terminal"})

    def _reward(self, parts: tuple[Part, ...], state: list[int]) -> float:
        terms = (part for part in (*parts, *self._form.owned[-1]) if part.role == "reward")
        return sum(self._reader(part)(state)[0][1] for part in terms)

    def _episode(self) -> None:
        actions, state, tries = self._form.owned[:-1], self._first(), 0
        for step in range(1, _STEPS + 1):
            limits.check("trying the model out")
            self._visited.append(state)
            if tries > _TRIES or self._has_ended(state):
                return
            for parts in self._random.sample(actions, len(actions)):
                tries += 1
                if self._holds(parts, "precondition", state):
                    break
            else:
                return
            self.earned.setdefault(self._reward(parts, state), step)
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
