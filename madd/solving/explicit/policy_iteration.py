"""Modified policy iteration on a model's matrices: between two backups, the greedy policy is partly evaluated.

That only guesses the next values. The bounds come from the backups, as in value iteration.
"""

from typing import Any, cast

import numpy as np

from madd.meta.circuit import Vector
from madd.model.matrices import Matrices
from madd.model.problem import Problem
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.kernels import Loop, unsigned
from madd.runtime.work import spend
from madd.solving.topological.krylov import bicgstab
from madd.solving.value_iteration import DOING

_FEW = 8  # sweeps between two looks at their headway
_MOST = 128  # sweeps, or steps of BiCGSTAB, for one policy
_CLOSER = 0.5  # the factor by which they should shrink the changes if all states have switched their choice
_SLOW = 0.9  # a sweep that shrinks the changes less than this shows a chain that mixes slowly
_DENSE_STATES, _DENSE_CELLS = 2000, 2**16  # the most states of a dense matrix; a size that is always dense
_DIRECT = 128  # states below which a few sweeps cost as much as solving
_SPARSE_COST = 4  # of an entry, in cells of a dense matrix


class PolicyIteration:
    """The matrix is dense or sparse, whichever is quicker to multiply by."""

    def __init__(self, problem: Problem, matrices: Matrices) -> None:
        self._discount, self._enough = problem.discount, problem.tolerance / 8 * problem.decay
        self._choices = matrices.starts.view(np.uint32), matrices.rows.view(np.uint32), matrices.rewards
        # An empty row comes last, for the states that have ended.
        arrays = matrices.probabilities, matrices.successors, np.append(matrices.indptr, matrices.indptr[-1:])
        rows, states, entries = len(matrices.indptr), len(matrices.goals), len(matrices.successors)
        self._picks, self._size = np.full(states, rows - 1, np.uint32), entries + len(matrices.rows)
        self._widths, self._mixes_slowly = np.diff(arrays[2]), False
        self._is_dense = states <= _DENSE_STATES and rows * states <= _DENSE_CELLS + _SPARSE_COST * entries
        limits.reserve(
            16 * rows * states if self._is_dense else 14 * int(self._widths.mean() * states), DOING
        )
        if self._is_dense:
            self._matrix: Any = np.zeros((rows, states))
            _scatter(entries, *arrays, self._matrix)
        else:
            with setting_up():
                from scipy.sparse import csr_array
            self._matrix = csr_array(arrays, (rows, states))

    def backup(self, value: Vector) -> Vector:
        """The next values. Their greedy policy is the one that `evaluated` follows."""
        spend(10 + self._size / 512, DOING)
        self._old, best = value, value.copy()
        expected = self._matrix @ (self._discount * value) if value.any() else np.zeros(len(self._widths))
        self._switches = _pick(len(self._choices[1]), *self._choices, expected, self._picks, best)
        return best

    def evaluated(self, value: Vector, low: float, high: float) -> Vector:
        """Values nearer to the policy's own, from those of a backup that changed each by `low` to `high`.

        They add the policy's discounted total of those changes, up to a constant, which does no harm to the bounds.
        """
        target, states = max(self._enough, _CLOSER * (high - low) * self._switches / len(value)), len(value)
        size = states**2 / 8 if self._is_dense else states + int(self._widths.take(self._picks).sum())
        if (
            size > self._size + states and not self._is_dense
        ):  # states share long rows, so a backup costs less
            return value
        chain, picks = self._matrix, cast(Any, self._picks)
        if not self._is_dense or len(self._widths) >= 2 * states:  # else copying the rows would not pay
            chain, picks = chain[picks], slice(None)
        change, span, discount = value - self._old, high - low, self._discount
        # A dense matrix gets sweeps until they have cost as much as solving the linear system would.
        total, most = change, states // 6 * (states >= _DIRECT) if self._is_dense else _MOST
        for sweeps in range(2, 0 if self._mixes_slowly else most + 1, 2):
            spend(10 + size / 256, DOING)
            before = change + discount * (chain @ total)[picks]
            total = change + discount * (chain @ before)[picks]
            if (now := np.ptp(total - before)) <= target:
                return self._old + total
            if sweeps % _FEW == 0 and not self._is_dense:
                if now > span * _SLOW**_FEW:
                    break
                span = now
        self._mixes_slowly = True
        if not self._is_dense:
            return self._old + _by_krylov(discount * chain, change, total, target)
        spend(states**3 / 2**15, DOING)
        return self._old + np.linalg.solve(np.eye(states) - discount * chain[picks], change)


def _by_krylov(chain: Any, rewards: Vector, total: Vector, target: float) -> Vector:
    """A better guess at the total, by BiCGSTAB with symmetric Gauss-Seidel sweeps as the preconditioner."""
    moving, size, unit = 1 - chain.diagonal(), chain.nnz + len(total), 8 * target
    tails = np.repeat(np.arange(len(total)), np.diff(chain.indptr))
    chain.data *= (chain.indices != tails) / moving[tails]  # each equation is solved for its own state
    chain.eliminate_zeros()
    arrays, nothing = (chain.indptr, chain.indices, chain.data), np.zeros(len(total))

    def excess(rewards: Vector, old: Vector) -> Vector:
        spend(20 + size / 256, DOING)
        _gauss_seidel(2 * size, *arrays, rewards, new := old.copy())
        return np.subtract(old, new, out=new)

    wrong = excess(rewards / moving, total)
    with np.errstate(all="ignore"):
        found = bicgstab(lambda x: excess(nothing, x), wrong / unit, _MOST)
    return total - (wrong if found is None else found * unit)


@Loop
def _scatter(chances: Any, successors: Any, starts: Any, matrix: Any) -> None:
    for row in range(len(starts) - 1):
        for t in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            matrix[row, unsigned(successors[t])] += chances[t]


@Loop
def _pick(starts: Any, rows: Any, rewards: Any, expected: Any, picks: Any, best: Any) -> int:
    """Fill in the best value and its row for each state that has a choice. Gives how many rows are new."""
    switches = 0
    for s in range(len(best)):
        most, pick = -np.inf, picks[s]
        for c in range(unsigned(starts[s]), unsigned(starts[s + 1])):
            worth = rewards[c] + expected[rows[c]]
            pick = rows[c] if worth > most else pick
            most = max(most, worth)
        if starts[s] < starts[s + 1]:
            switches += picks[s] != pick
            best[s], picks[s] = most, pick
    return switches


@Loop
def _gauss_seidel(starts: Any, successors: Any, chances: Any, rewards: Any, value: Any) -> None:
    """Two sweeps in place, down the states and up again."""
    for sweep in range(2):
        for i in range(len(value)):
            s = unsigned(i if sweep else len(value) - 1 - i)
            worth = rewards[s]
            for t in range(unsigned(starts[s]), unsigned(starts[s + unsigned(1)])):
                worth += chances[t] * value[unsigned(successors[t])]
            value[s] = worth
