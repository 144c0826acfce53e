"""Estimating the greatest values of an MDP whose vertices are in topological order."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.runtime import limits, progress
from madd.runtime.kernels import Loop
from madd.runtime.work import spend
from madd.solving.topological import components, krylov
from madd.solving.topological.arithmetic import DOUBLES, EXACT, Arithmetic, Numbers
from madd.solving.topological.components import (
    DIVERGED,
    ELIMINATION,
    FEW_SWEEPS,
    KRYLOV,
    NO_ROOM,
    PER_EDGE,
    SETTLED,
    SOLVED,
    SWEEPS,
    UNFINISHED,
    Part,
    Task,
)
from madd.solving.topological.graph import strong_components, towards
from madd.solving.topological.sparse import INDEX, SINK, Mask, Rows, SparseMDP, sorting

DOING = "solving the components of the state graph"
LEAST_MOVING = 1e-9  # the chance of leaving its vertex that a choice needs, if an outcome may underflow

# Sweeps go on while each few of them shrink the changes by this factor, or settle this share of the vertices.
_HEADWAY, _FRONT = 0.3, 0.004
# For each unit of effort: the sweeps, and an elimination's work for each edge and besides.
_SWEEPS, _CHEAP, _AFFORDABLE, _FREE_WORK = 64, 32, 10_000, 2**18
_MOST_EFFORT = 1000
_SMALL_POOL = 2**16
_NOTED_SWEEPS = 100_000


class Ordered:
    """The part of an MDP that these choices can lead to the sink, renumbered component by component.

    Within a component, vertices come by their distance from the sink, or if possible from the `prizes`.
    `numbers` has the new number of each vertex, or the sink's if it was left out.
    """

    def __init__(self, mdp: SparseMDP, choices: Mask, prizes: Indices | None = None) -> None:
        first = np.empty(0, INDEX) if prizes is None else towards(mdp, choices, prizes)[0]
        order, labels = towards(mdp, choices, np.append(first, SINK))[0], strong_components(mdp, choices)
        order = order.take(sorting(labels.take(order)))
        self.numbers = np.zeros(mdp.vertices, INDEX)
        self.numbers[order] = np.arange(len(order))
        self.mdp = mdp.quotient(self.numbers, choices)
        self.bounds = np.append(np.flatnonzero(np.diff(labels.take(order))) + 1, len(order))


class Matrix:
    """The probabilities and rewards of an MDP in one arithmetic, for choices that are repeated until they move."""

    def __init__(self, mdp: SparseMDP, numbers: Numbers, arithmetic: Arithmetic) -> None:
        self.mdp, self.arithmetic, self._roundings = mdp, arithmetic, numbers.roundings
        arithmetic.reserve(mdp.size + 6 * mdp.choices + 8 * mdp.vertices)
        self.chances = numbers.weights(arithmetic).take(mdp.weights)
        self.rewards = numbers.rewards(arithmetic).take(mdp.origins)
        self.onward = arithmetic.zeros(mdp.choices)
        _normalise(mdp.size, mdp.rows, self.chances, self.rewards, self.onward)

    def advantages(self, values: Vector, rewards: Vector | None = None) -> tuple[Vector, Vector]:
        """By how much each choice's backup exceeds its vertex's value, and a bound on the error of that.

        Only differences between values are rounded. So the errors of a whole episode add up to a share of
        how far its values move, and not of their size times its length.
        """
        mdp, arithmetic = self.mdp, self.arithmetic
        gains, errors = arithmetic.zeros(mdp.choices), arithmetic.zeros(mdp.choices)
        rewards = self.rewards if rewards is None else rewards
        faint = arithmetic.tiny * 10**15  # bounds the error of a chance below 1e-300, over LEAST_MOVING
        rounding = arithmetic.epsilon, self._roundings + 8, arithmetic.tiny, faint
        _subtract(mdp.size, mdp.rows, self.chances, rewards, values, gains, errors, rounding)
        return gains, errors


class Iteration(Matrix):
    """Solves for any rewards. Which method is quickest for a component cannot be foretold, so each gets a
    growing effort in turn, and the one that succeeds goes first the next time."""

    def __init__(self, ordered: Ordered, numbers: Numbers, arithmetic: Arithmetic) -> None:
        super().__init__(ordered.mdp, numbers, arithmetic)
        self._bounds, count = ordered.bounds, self.mdp.vertices
        # Sweeps never settle exactly.
        self._methods = np.full(
            len(self._bounds) - 1, ELIMINATION if arithmetic == EXACT else SWEEPS, np.int8
        )
        self._efforts: dict[int, int] = defaultdict(lambda: 1)
        self.changes = np.full(min(_NOTED_SWEEPS, 100 * count), -1.0)
        self._factors = components.Factors(
            places=np.zeros(2 * count, np.int64),
            sizes=np.zeros(2 * count, np.int64),
            rooms=np.zeros(2 * count, np.int64),
            items=np.zeros(256, INDEX),
            weights=arithmetic.zeros(256),
            state=np.zeros(components.CELLS, np.int64),
            choices=np.zeros(count, INDEX),
            indegrees=np.zeros(count, np.int32),
            marks=np.zeros(count, np.int32),
            order=np.zeros(count, np.int32),
            leaving=arithmetic.zeros(count),
            scratch=arithmetic.zeros(count),
        )

    @property
    def is_direct(self) -> bool:
        """Whether more digits cost no more work."""
        return bool(((self._methods == ELIMINATION) | (np.diff(self._bounds) == 1)).all())

    def solve(
        self,
        rewards: Vector,
        allowances: Vector,
        policy: Indices | None = None,
        guess: Vector | None = None,
        *,
        precision: Any = 0,
        fixed: bool = False,
        ceiling: float = 1e300,
    ) -> tuple[Vector, Indices, bool]:
        """Values, a policy, and whether no choice gains more than the allowances on them.

        The search starts from the guess and the policy, which must end. It keeps to a policy that is `fixed`.
        """
        mdp, arithmetic, bounds, methods = self.mdp, self.arithmetic, self._bounds, self._methods
        is_fresh = policy is None
        policy = np.zeros(mdp.vertices, INDEX) if policy is None else policy.astype(INDEX)
        starts = mdp.rows.starts
        task = Task(
            firsts=policy.copy() if fixed else starts[:-1],
            lasts=policy + 1 if fixed else starts[1:],
            rows=mdp.rows,
            chances=self.chances,
            onward=self.onward,
            rewards=rewards,
            allowances=allowances.copy(),
            precision=precision + 4 * arithmetic.epsilon,
            leak=1e-250 if arithmetic == DOUBLES else arithmetic.tiny,
            ceiling=ceiling if arithmetic == DOUBLES else np.inf,
            values=arithmetic.zeros(mdp.vertices) if guess is None else guess.copy(),
            policy=policy,
            greedy=np.empty_like(policy),
            changes=self.changes,
            sweeps=np.zeros(1, np.int64),
        )
        k = 0
        while k < len(methods):
            progress.report(DOING, int(bounds[k]), mdp.vertices)
            arrays = task, self._factors, bounds, methods
            k, is_hard, work = components.solve_easy(
                mdp.size, *arrays, k, is_fresh, components.solve_easy.piece()
            )
            spend(PER_EDGE * work, DOING)
            if is_hard and not self._solve_hard(task, k):
                return task.values, policy, False
            k += is_hard
        return task.values, policy, True

    def _solve_hard(self, task: Task, k: int) -> bool:
        """Whether the component has finite values."""
        (first, last), arithmetic, rows = self._bounds[k : k + 2].tolist(), self.arithmetic, task.rows
        edges = int(rows.edges[rows.starts[last]] - rows.edges[rows.starts[first]])
        part = Part(edges, first, last)
        while True:
            method, effort = self._methods[k], self._efforts[k]
            expected = (
                0 if method == ELIMINATION else components.elimination_work(edges, task, first, last) / edges
            )
            if method == SWEEPS and _iterate_values(task, part, min(_SWEEPS * effort, expected / 2)):
                return True
            if method != KRYLOV:
                # The estimate may be far too high, as for a tree, so a cheap try is always worth making.
                per_edge = _AFFORDABLE if expected <= _AFFORDABLE * effort else _CHEAP
                budget = effort * (edges * per_edge + _FREE_WORK)
                evaluate = partial(self._eliminate, budget=budget, effort=effort)
                if (status := _iterate_policies(task, part, evaluate)) != UNFINISHED:
                    self._methods[k] = ELIMINATION
                    return status == SOLVED
            if arithmetic == DOUBLES:
                evaluate = partial(krylov.evaluate, effort=effort)
                if _iterate_policies(task, part, evaluate) == SOLVED:
                    self._methods[k] = KRYLOV
                    return True
            self._methods[k], self._efforts[k] = ELIMINATION if arithmetic == EXACT else SWEEPS, 4 * effort

    def _eliminate(self, task: Task, part: Part, improved: bool, budget: int, effort: int) -> int:
        edges, first, last = part
        status = NO_ROOM
        while status in (NO_ROOM, UNFINISHED) and budget > 0:
            if status == NO_ROOM:
                components.load(edges, task, self._factors, first, last)
            status, work = components.factor(
                edges, self._factors, last, components.factor.piece(), task.values[0]
            )
            spend(PER_EDGE * work, DOING)
            budget -= work
            if status == NO_ROOM and not self._make_room(last - first, effort):
                break
        if status == SOLVED and components.substitute(edges, task, self._factors, first, last, improved):
            return SOLVED
        return DIVERGED if status in (SOLVED, DIVERGED) else UNFINISHED

    def _make_room(self, vertices: int, effort: int) -> bool:
        """Whether the pool of the factors has grown. It must, once the other methods have had their chance."""
        held = len(self._factors.items)
        room = min(max(8 * held, 16 * vertices), 2**32)
        if room > _SMALL_POOL:
            room = int(min(room, held + limits.bytes_left() / 24))
        if room < 1.25 * held:
            limits.reserve(np.inf if effort > _MOST_EFFORT else 0, DOING)
            return False
        self._factors = self._factors._replace(items=None, weights=None)
        weights = self.arithmetic.zeros(room)
        self._factors = self._factors._replace(items=np.empty(room, INDEX), weights=weights)
        return True


def _iterate_values(task: Task, part: Part, patience: float) -> bool:
    """Until the values settle, or until the patience is spent and they make little headway."""
    edges, first, last = part
    task.greedy[first:last] = task.policy[first:last]
    off, before, front = last, np.inf, first
    for turn in count(1) if patience >= FEW_SWEEPS else ():
        spend(4 * PER_EDGE * edges, DOING)
        off, change = components.advance(edges, task, first, last, off)
        if off == SETTLED:
            return True
        if not turn % FEW_SWEEPS:
            if turn >= patience and not change < _HEADWAY * before and off - front < (last - first) * _FRONT:
                break
            before, front = change, max(front, off)
    return False


def _iterate_policies(task: Task, part: Part, evaluate: Callable[[Task, Part, bool], int]) -> int:
    improved = False
    while (status := evaluate(task, part, improved)) == SOLVED:
        if not (improved := components.improve(part.edges, task, part.first, part.last)):
            break
    return status


@Loop
def _normalise(rows: Rows, chances: Any, rewards: Any, onward: Any) -> None:
    for v in range(len(rows.starts) - 1):
        for c in range(rows.starts[v], rows.starts[v + 1]):
            moving = lower = onward[c]
            for e in range(rows.edges[c], rows.edges[c + 1]):
                moving += chances[e]
                if rows.heads[e] < v:
                    lower += chances[e]
            if moving != 1:
                for e in range(rows.edges[c], rows.edges[c + 1]):
                    chances[e] /= moving
            rewards[c], onward[c] = rewards[c] / moving, lower / moving


@Loop
def _subtract(
    rows: Rows, chances: Any, rewards: Any, values: Any, gains: Any, errors: Any, rounding: Any
) -> None:
    epsilon, roundings, tiny, faint = rounding
    for v in range(len(rows.starts) - 1):
        for c in range(rows.starts[v], rows.starts[v + 1]):
            gain, size, lost = rewards[c], abs(rewards[c]), tiny
            for e in range(rows.edges[c], rows.edges[c + 1]):
                step = values[rows.heads[e]] - values[v]
                gain += chances[e] * step
                size += abs(chances[e] * step)
                lost += faint * abs(step)
            terms = rows.edges[c + 1] - rows.edges[c]
            gains[c], errors[c] = gain, (roundings + terms) * epsilon * size + lost
