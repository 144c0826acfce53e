"""Tasks with few reachable states, on which a plan has an alpha vector: its value in each state, kept exact."""

import math
from collections import deque
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from cpp.planning.belief import PackedBelief
from cpp.planning.schedule import Search
from cpp.planning.space import Space
from madd.meta.numbers import Number
from madd.model.mdp import MDP
from madd.runtime import limits, progress, work
from madd.runtime.errors import MemoryLimit
from madd.statespace.backup import Backup
from madd.statespace.explore import Exploration
from madd.statespace.generator import NextStateGenerator, Pairs
from madd.statespace.packed.effort import TooManyStates, count
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.trees import union
from madd.statespace.sources import generator_of

MAX_LISTED, MAX_TRANSITIONS = 20_000, 400_000
MAX_ENTRIES = 2_000_000  # of the vectors that one backup makes
_AROUND = 40  # what some calls into NumPy cost, in items
DISCOUNT = 0.9
GRID = 720_720 * 10**9  # bounds on reachability are rounded up to multiples of 1 / GRID
SLACK = 1e-9  # far more than the rounding error of a mean of numbers from 0 to 1


class Matrix(NamedTuple):
    """An operator's transitions. The entries of the state `rows[i]` begin at `starts[i]`."""

    operator: Operator
    rows: Any
    starts: Any
    columns: Any
    weights: Any  # over the flat task's `scale`
    leaving: Any  # for each row, the weight of going to another state, or 1 if there is none

    def times(self, vectors: Any, weights: Any) -> Any:
        """The expected next values of the states in `rows`."""
        terms = vectors[..., self.columns] * weights
        count(terms.size if terms.dtype == object else 0)
        return np.add.reduceat(terms, self.starts, axis=-1)


class Vectors(NamedTuple):
    """Each plan of some length or less does no better, in any state, than one of these vectors."""

    exact: Any  # over `scale`
    scale: int
    floats: Any
    plans: list[tuple[Operator, ...]]  # what each vector's plans begin with


class Flat:
    """The reachable states. A precondition that must be certain is read as one that loses mass: a relaxation."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._numbers: dict[int, int] = {}
        self._matrices: list[Matrix] = []
        self._scale = 1
        self._goal = self._guide = np.zeros(0)

    def enumerate(self) -> Search:
        task, start = self._space.task, self._space.start
        if math.prod(len(factor.states) for factor in start.factors) > MAX_LISTED:
            raise TooManyStates
        scope = union(op.scope for op in task.operators) | task.wanted.reads | start.uncertain | start.known
        variables = [x for x in task.variables if task.forest.fields[x].mask & scope]
        kind = np.int64 if scope.bit_length() < 64 else object
        shifts, ones = np.array([task.forest.fields[x] for x in variables], kind).reshape(-1, 2).T
        first = np.array([start.known | state for state in self._space.joint(start.factors)], kind)
        actions = tuple(operator.action for operator in task.operators)
        generator = generator_of(MDP("flat", task.variables, actions), variables)
        backup = yield from self._explore(generator, (first[:, None] >> shifts & ones).astype(int))
        states = (generator.layout.unpack(backup.states).astype(kind) << shifts).sum(axis=1).tolist()
        self._numbers = {state: i for i, state in enumerate(states)}
        self._goal = np.array([int(task.wanted.holds(state)) for state in states], object)
        yield from self._tabulate(backup, np.array([mpq(p) for p in generator.weights], object))
        yield from self._discount()

    def _explore(self, generator: NextStateGenerator, first: Any) -> Generator[None, None, Backup]:
        choices = 0

        def choose(states: Any, _: int) -> Pairs:
            nonlocal choices
            pairs = generator.choices(states)
            choices += len(pairs[0])
            return pairs

        exploration = Exploration(generator, first, choose=choose)
        pieces = iter(exploration)
        while exploration.states <= MAX_LISTED and max(exploration.cells, choices) <= MAX_TRANSITIONS:
            try:
                with progress.muted():
                    work.spend(next(pieces))
            except StopIteration:
                return exploration.backup()
            except MemoryLimit:
                break
            yield
        raise TooManyStates

    def _tabulate(self, backup: Backup, weights: Any) -> Search:
        task, states = self._space.task, len(backup)
        used, skips = np.unique(backup.actions).tolist(), task.reading == "skip"
        paths = backup.circuit.bind(np.ones(len(weights)))(np.ones(states)).sum()
        if max(paths, skips * states * len(used)) > MAX_TRANSITIONS:
            raise TooManyStates
        choices, columns, chances = backup.transitions(weights)
        self._scale = math.lcm(*{int(p.denominator) for p in chances})
        weights = np.array([int(p * self._scale) for p in chances], object)
        order = backup.actions[choices].argsort(kind="stable")
        ends = backup.actions[choices[order]].searchsorted(used, "right")
        for action, own in zip(used, np.split(order, ends)):
            tails, heads, shares = backup.owners[choices[own]], columns[own], weights[own]
            if skips:
                idle = np.setdiff1d(np.arange(states), tails)
                at = tails.searchsorted(idle)
                tails, heads = np.insert(tails, at, idle), np.insert(heads, at, idle)
                shares = np.insert(shares, at, self._scale)
            rows, starts = np.unique(tails, return_index=True)
            leaving = np.maximum(np.add.reduceat(shares * (heads != tails), starts), 1)
            self._matrices.append(Matrix(task.operators[action], rows, starts, heads, shares, leaving))
            yield

    def _discount(self) -> Search:
        """The discounted chance of the goal for an agent that sees the state."""
        chances = [DISCOUNT * (matrix.weights / self._scale).astype(float) for matrix in self._matrices]
        values, before = self._goal.astype(float), np.zeros(len(self._goal))
        while (values > 1.01 * before).any():
            before = values.copy()
            for matrix, weights in zip(self._matrices, chances):
                values[matrix.rows] = np.maximum(values[matrix.rows], matrix.times(values, weights))
            yield
        self._guide = values

    def closure(self, cap: int) -> Generator[None, None, Vectors]:
        """A bound for plans of any length: at most `cap` vectors that dominate the goal's and their own backups.

        Values are rounded up to a grid, on which they cannot rise for ever. With one vector, this is
        the chance of an agent that sees the state.
        """
        vectors, waiting = self._goal[None] * GRID, deque([0])
        while waiting:
            later = waiting.popleft()
            for matrix in self._matrices:
                yield
                # A sole vector goes at once to where repeating the operator in one state would take it.
                old, divisors = vectors[later, matrix.rows], matrix.leaving if cap == 1 else self._scale
                losses = old * self._scale - matrix.times(vectors[later], matrix.weights)
                means = old - losses // divisors
                excess = np.maximum(means - vectors[:, matrix.rows], 0).sum(axis=1)
                if not excess[nearest := excess.argmin()]:
                    continue
                new = np.zeros(len(self._goal), object)
                new[matrix.rows] = means
                if len(vectors) < cap:
                    beaten = (vectors <= new).all(axis=1)
                    nearest = beaten.argmax() if beaten.any() else len(vectors)
                if nearest == len(vectors):
                    vectors = np.vstack([vectors, new])
                vectors[nearest, matrix.rows] = np.maximum(vectors[nearest, matrix.rows], means)
                waiting += [] if nearest in waiting else [int(nearest)]
        return _vectors(vectors, GRID, [()] * len(vectors))

    @property
    def most_vectors(self) -> int:
        return max(1, MAX_ENTRIES // (len(self._goal) * (len(self._matrices) + 1)))

    def stopping(self) -> Vectors:
        return _vectors(self._goal[None], 1, [()])

    def backup(self, later: Vectors, cap: int) -> Generator[None, None, tuple[Vectors, bool]]:
        """The vectors for one more step, and whether some were merged to leave at most `cap`.

        Merged are those whose plans begin alike, which amounts to revealing the state after that beginning.
        """
        scale = later.scale * self._scale
        limits.reserve((len(self._matrices) + 1) * later.exact.size * (50 + scale.bit_length() / 8))
        blocks, plans = [self._goal[None] * scale], [tuple[Operator, ...]()]
        for matrix in self._matrices:
            blocks.append(np.zeros(later.exact.shape, object))
            blocks[-1][:, matrix.rows] = matrix.times(later.exact, matrix.weights)
            plans += [(matrix.operator, *plan) for plan in later.plans]
            yield
        exact, _, floats, _ = _vectors(np.concatenate(blocks), scale, plans)
        kept: list[int] = []
        rivals = np.empty_like(floats)
        for i in np.argsort(-floats.sum(axis=1), kind="stable").tolist():
            # Rounding keeps order, so only the vectors that dominate in floats can do so exactly.
            above = (rivals[: len(kept)] >= floats[i]).all(axis=1).nonzero()[0].tolist()
            if not any((exact[kept[j]] >= exact[i]).all() for j in above):
                rivals[len(kept)] = floats[i]
                kept.append(i)
            yield
        if len(kept) <= cap:
            return Vectors(exact[kept], scale, floats[kept], [plans[i] for i in kept]), False
        steps = 0
        while len({plans[i][: steps + 1] for i in kept}) <= cap:
            steps += 1
        groups: dict[tuple[Operator, ...], list[int]] = {}
        for i in kept:
            groups.setdefault(plans[i][:steps], []).append(i)
        merged = np.array([exact[group].max(axis=0) for group in groups.values()])
        return _vectors(merged, scale, list(groups)), True

    def locate(self, belief: PackedBelief) -> "FlatBelief":
        joint = self._space.joint(belief.factors)
        columns = [self._numbers[belief.known | state] for state in joint]
        total, weights = sum(joint.values()), list(joint.values())
        chances = np.array([weight / total for weight in weights])
        return FlatBelief(np.array(columns), weights, chances, belief.mass / mpq(total))

    def promise(self, belief: PackedBelief) -> float:
        located = self.locate(belief)
        return float(belief.mass) * float(self._guide[located.columns] @ located.chances)


class FlatBelief(NamedTuple):
    """A belief on the numbered states: the mass of `columns[i]` is `unit * weights[i]`."""

    columns: Any
    weights: list[int]
    chances: Any  # normalised
    unit: Number

    def best(self, vectors: Vectors) -> tuple[Number, tuple[int, ...]]:
        """The greatest value of a vector here, and the vectors that have it. Floats only pick the contenders."""
        count(_AROUND + len(self.columns))
        values = vectors.floats[:, self.columns] @ self.chances
        contenders = (values >= values.max() - SLACK).nonzero()[0]
        exact = vectors.exact[contenders[:, None], self.columns] @ np.array(self.weights, object)
        return self.unit * mpq(exact.max(), vectors.scale), tuple(contenders[exact == exact.max()].tolist())


def _vectors(exact: Any, scale: int, plans: list[tuple[Operator, ...]]) -> Vectors:
    return Vectors(exact, scale, (exact / scale).astype(float), plans)
