"""Rules that lead to the goal, from plans in which each action has an outcome of the planner's choosing.

A plan is regressed from its end, so each step becomes a rule that needs only what the rest of the plan does
(Muise, McIlraith and Beck's planner PRP). Each rule can lead to the goal or to a rule that is nearer to it, and
the nearest rule that matches is followed. So where an outcome matches no rule, a short plan back to one mends that.
"""

import heapq
import math
from bisect import bisect
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import NamedTuple

import numpy as np

from madd.policies.lookahead.values import DecisionList
from madd.runtime import work
from madd.solving.search.space import DOING, Outcomes, Partial, Space

_NEARBY = 60  # states that are tried for a way back to a rule, before a search with the heuristic
_FIRST_PATIENCE = 3000  # states that such a search may estimate; it doubles while the start has no plan
_GREED = 5  # the weight of the heuristic, beside the cost so far
_RISK = 300  # the cost of a step that is sure to meet a dead end
_HELPFUL_RUN = 200  # turns that helpful steps get, whenever the heuristic has fallen
_MAX_STEPS = 2000  # of a trial episode


class _Rule(NamedTuple):
    distance: float
    partial: Partial
    number: int  # of its operator; -1 for a goal
    is_wary: bool  # whether its plan counts on no luck that could be done without


class _Node(NamedTuple):
    state: int
    cost: float = 0.0
    before: "_Node | None" = None
    number: int = -1


class Replanner:
    """A `wary` one first looks for plans that take the worse of two outcomes, and weighs the risk of dead ends."""

    def __init__(self, space: Space, seed: int, wary: bool) -> None:
        self._space, self._random, self._wary = space, Random(seed), wary
        self._rules: list[_Rule] = []
        self._words = space.forest.width // 64 + 1
        self._masks, self._values = np.zeros((2, self._words, 0), np.uint64)
        self._patience = _FIRST_PATIENCE
        self.stuck: set[int] = set()  # states for which no plan was found
        self.has_dead_ends = False  # whether one of them surely has none
        self.closed: dict[int, int] | None = None  # each state's operator, once they surely reach the goal
        self.is_sure = False  # whether that is known of the rules, though their states were too many to list

    def __len__(self) -> int:
        return len(self._rules)

    def decision_list(self) -> DecisionList | None:
        work.spend(30 * len(self), DOING)
        products = tuple(self._space.product(rule.partial) for rule in self._rules)
        actions = np.array([rule.number for rule in self._rules])
        return DecisionList(self._space.variables, products, actions) if products else None

    def rounds(self) -> Iterator[bool]:
        """Mend the rules along episodes; once those find no gap, in all states that the rules can reach.

        Each round yields whether it found the rules as they were. It ends when nothing is left to try.
        """
        episodes, states = 8, 2000
        while True:
            before = len(self)
            for _ in range(episodes):
                self._episode()
            if not self._rules and not self.has_dead_ends and self.stuck:
                self._patience *= 2
                self.stuck.clear()
            elif len(self) == before:
                is_whole = self._sweep(states)
                is_done = is_whole and len(self) == before
                self.is_sure = not is_done and self._are_closed()
                if is_done or self.is_sure:
                    yield True
                    return
                episodes, states = min(2 * episodes, 256), states * (1 if is_whole else 2)
            yield len(self) == before

    def _episode(self) -> None:
        state = self._drawn(self._space.first)
        for _ in range(_MAX_STEPS):
            if (rule := self._rule_for(state)) is None or rule.number < 0:
                return
            state = self._drawn(self._space.moves(state, rule.number))

    def _drawn(self, outcomes: Outcomes) -> int:
        return self._random.choices(*zip(*outcomes))[0]

    def _sweep(self, most: int) -> bool:
        """Visit the states that the rules reach, up to so many; and say whether that was all of them."""
        before, queue = len(self), list(dict(self._space.first))
        seen, chosen = set(queue), {}
        for state in queue:
            if (rule := self._rule_for(state)) and rule.number >= 0:
                chosen[state] = rule.number
                fresh = [each for each, _ in self._space.outcomes(state, rule.number) if each not in seen]
                seen.update(fresh)
                queue += fresh
            if len(seen) > most:
                return False
        if len(self) == before and all(each in chosen or self._space.is_goal(each) for each in seen):
            self.closed = dict.fromkeys(seen, -1) | chosen
        return True

    def _are_closed(self) -> bool:
        """Whether the start matches a rule, and every outcome of every rule does too, judging by the rules alone."""
        space = self._space

        def is_covered(known: Partial) -> bool:
            if space.is_goal(known.value) and not space.goal_around(known.value).mask & ~known.mask:
                return True
            work.spend(10 + self._masks.size / 400, DOING)
            unknown = self._masks & ~self._split(known.mask)
            wrong = (self._split(known.value) & self._masks) ^ self._values | unknown
            return bool((wrong == 0).all(axis=0).any())

        outcomes = (each for rule in self._rules for each in space.progressed(rule.partial, rule.number))
        return all(self._matching(state) for state, _ in space.first) and all(map(is_covered, outcomes))

    def _matching(self, state: int) -> _Rule | None:
        if self._space.is_goal(state):
            return _Rule(0, self._space.goal_around(state), -1, True)
        work.spend(8 + self._masks.size / 600, DOING)
        matches = ((self._split(state) & self._masks) == self._values).all(axis=0)
        return self._rules[first] if len(matches) and matches[first := int(matches.argmax())] else None

    def _split(self, number: int) -> np.ndarray:
        return np.frombuffer(number.to_bytes(8 * self._words, "little"), np.uint64)[:, None]

    def _rule_for(self, state: int) -> _Rule | None:
        """The state's rule, which is made if there is none yet and a plan can be found."""
        if (rule := self._matching(state)) or state in self.stuck:
            return rule
        if math.isinf(self._space.estimate(state).length):
            self.has_dead_ends = True
        else:
            for wary in (True, False) if self._wary else (False,):
                if end := (not self._wary and self._nearby(state)) or self._greedy(state, wary):
                    self._learn(end, wary)
                    return self._matching(state)
        self.stuck.add(state)
        return None

    def _learn(self, node: _Node, wary: bool) -> None:
        rule, rules = self._matching(node.state), self._rules
        assert rule is not None
        while before := node.before:
            partial = self._space.regressed(rule.partial, before.state, node.number)
            rule = _Rule(rule.distance + node.cost - before.cost, partial, node.number, wary)
            place = bisect(rules, (not wary, rule.distance), key=lambda x: (not x.is_wary, x.distance))
            rules.insert(place, rule)
            self._masks = np.insert(self._masks, [place], self._split(partial.mask), axis=1)
            self._values = np.insert(self._values, [place], self._split(partial.value), axis=1)
            work.spend(80 + self._masks.size / 200, DOING)
            node = before

    def _children(self, node: _Node, wary: bool) -> Iterator[_Node]:
        """A step costs more the less likely its outcome is."""
        space = self._space
        for number in space.applicable(node.state):
            moves = space.moves(node.state, number)
            for state, p in moves:
                if not (wary and any(state != x and self._is_luckier(state, x) for x, _ in moves[:16])):
                    yield _Node(state, node.cost + 1 - math.log(p or 1e-300), node, number)

    def _is_luckier(self, state: int, other: int) -> bool:
        return self._space.is_no_worse(state, other) and not self._space.is_no_worse(other, state)

    def _arrives(self, state: int, wary: bool) -> bool:
        return (rule := self._matching(state)) is not None and (rule.is_wary or not wary)

    def _nearby(self, state: int) -> _Node | None:
        """Uniform-cost search for a rule."""
        ticket, seen = count(), set[int]()
        queue = [(0.0, 0, _Node(state))]
        while queue and len(seen) < _NEARBY and self._rules:
            if (node := heapq.heappop(queue)[2]).state not in seen:
                seen.add(node.state)
                if self._arrives(node.state, False):
                    return node
                for child in self._children(node, False):
                    heapq.heappush(queue, (child.cost, next(ticket), child))
        return None

    def _greedy(self, state: int, wary: bool) -> _Node | None:
        """Weighted best-first search. As in LAMA, a state is estimated late, and helpful steps have a queue too."""
        space, ticket, seen = self._space, count(1), set[int]()
        queues: list[list[tuple[float, int, bool, _Node]]] = [[(0.0, 0, False, _Node(state))], []]
        least, credit = math.inf, 0
        while any(queues) and len(seen) < self._patience:
            credit = max(credit - 1, -1) if credit >= 0 else 1
            queue = queues[bool(queues[1]) and (credit >= 0 or not queues[0])]
            priority, _, is_charged, node = heapq.heappop(queue)
            if node.state in seen:
                continue
            if self._wary and not is_charged and (charge := _RISK * self._risk(node)):
                charged = node._replace(cost=node.cost + charge)
                heapq.heappush(queues[0], (priority + charge, next(ticket), True, charged))
                continue
            seen.add(node.state)
            if self._arrives(node.state, wary):
                return node
            length, helpful, _ = space.estimate(node.state)
            if length < least:
                least, credit = length, credit + _HELPFUL_RUN
            for child in self._children(node, wary) if length < math.inf else ():
                for each in queues[: 1 + (child.number in helpful)]:
                    heapq.heappush(each, (child.cost + _GREED * length, next(ticket), False, child))
        self.has_dead_ends |= not wary and not any(queues)
        return None

    def _risk(self, node: _Node) -> float:
        """The chance that the step to a node goes to a dead end instead."""
        space = self._space
        outcomes = space.outcomes(node.before.state, node.number)[:16] if node.before else ()
        others = (each for each in outcomes if each[0] != node.state)
        return sum(p for x, p in others if x in self.stuck or math.isinf(space.estimate(x).length))
