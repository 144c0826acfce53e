"""Proved bounds on the greatest total reward, by optimistic value iteration: estimate, guess, and verify.

Values that no backup raises are an upper bound. Values that no backup of one policy lowers are a lower bound,
on the optimum and on what that policy earns. The guesses are the estimate plus a small correction, which is
solved for with a little slack on every step. Estimate and correction are never added before they have been
verified, so together they have twice the digits of the arithmetic. Where that is too few, the bits are doubled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.solving.ties import ROUNDING
from madd.solving.topological.arithmetic import DOUBLES, EXACT, Arithmetic, Numbers, widening
from madd.solving.topological.graph import end_components, undirected_components
from madd.solving.topological.iteration import LEAST_MOVING, Iteration, Matrix, Ordered
from madd.solving.topological.sparse import SINK, Mask, SparseMDP

_SMALLEST = 1e-280  # a value below this has no significant digits to ask for
_SMALLEST_NUMBER = 1e-290  # in a model


@dataclass(frozen=True)
class Precision:
    """Values are wanted within `tolerance`, times their own size where that lies in the range `sizes`."""

    tolerance: float
    sizes: tuple[float, float] = (1, 1)
    first_of_ties: bool = False  # whether to try the first of equally good choices, as every policy ends

    @classmethod
    def relative(cls, tolerance: float, up_to: float = 1) -> "Precision":
        return cls(tolerance, (_SMALLEST, up_to))

    def allowed(self, values: Vector) -> Vector:
        sizes = np.abs(values)
        return np.maximum(self.tolerance * sizes.clip(*self.sizes), 2 * ROUNDING * sizes)


@dataclass(frozen=True)
class Bounds:
    """Each vertex's value, a bound on its error, and the origin of its choice in a policy that is as close."""

    values: Vector
    errors: Vector
    policy: Indices
    changes: list[float]

    def at(self, vertices: Indices) -> "Bounds":
        return Bounds(self.values[vertices], self.errors[vertices], self.policy[vertices], self.changes)


def greatest(mdp: SparseMDP, choices: Mask, numbers: Numbers, precision: Precision) -> Bounds:
    """The optimum over these choices, among the policies that end. For a tolerance of 0 it is in rationals.

    No choice may risk a vertex from which no policy ends, and every endless cycle must lose.
    """
    return next(filter(None, attempts(mdp, choices, numbers, precision)))


def attempts(
    mdp: SparseMDP, choices: Mask, numbers: Numbers, precision: Precision
) -> Iterator[Bounds | None]:
    """The same in ever wider arithmetic, with None for each that cannot prove the precision."""
    ordered = _ordered(mdp, choices, numbers)
    for arithmetic in widening() if precision.tolerance else [EXACT]:
        found = None
        if arithmetic != DOUBLES or not _underflows(ordered.mdp, numbers):
            with arithmetic.in_use():
                found = _Attempt(ordered, numbers, precision, arithmetic).bounds()
        yield found and found.at(ordered.numbers)


def _underflows(mdp: SparseMDP, numbers: Numbers) -> bool:
    """Whether some number is so small that doubles would lose digits that count. The far end of a tail does not."""
    weights, rewards = numbers.weights(DOUBLES), numbers.rewards(DOUBLES)
    is_rare, is_slight = ((x != 0) & (abs(x) < _SMALLEST_NUMBER) for x in (weights, rewards))
    if is_slight.any() and is_slight.take(mdp.origins).any():
        return True
    if not is_rare.any():
        return False
    choices = np.repeat(np.arange(mdp.choices), np.diff(mdp.rows.edges))
    moving = np.bincount(choices, weights.take(mdp.weights))
    return bool((moving[choices[is_rare.take(mdp.weights)]] < LEAST_MOVING).any())


def _ordered(mdp: SparseMDP, choices: Mask, numbers: Numbers) -> Ordered:
    stops = np.flatnonzero(mdp.stops & choices)
    paying = stops[numbers.rewards(DOUBLES)[mdp.origins[stops]] > 0]
    return Ordered(mdp, choices, np.unique(mdp.owners[paying]))


class _Attempt(Iteration):
    """The search for bounds in one arithmetic."""

    def __init__(
        self, ordered: Ordered, numbers: Numbers, precision: Precision, arithmetic: Arithmetic
    ) -> None:
        super().__init__(ordered, numbers, arithmetic)
        self._numbers, self._precision = numbers, precision

    def bounds(self) -> Bounds | None:
        precision, (values, policy) = self._precision, self._estimate()
        changes = self.changes[self.changes >= 0].tolist()
        if self.arithmetic == EXACT:
            return Bounds(values, 0 * values, self._origins(policy), changes)
        for turn, (share, wide) in enumerate(self._rounds()):
            if turn:  # iterative refinement
                gains, allowances = self._advantages(values, wide)[0], share / 8 * precision.allowed(values)
                step, policy, _ = self.solve(gains, allowances, policy)
                values = values + step
            if not (abs(values) < np.inf).all():
                break
            allowed, (gains, errors) = precision.allowed(values), self._advantages(values, wide)
            if precision.first_of_ties and not turn:
                policy = self._first_best(policy, values, gains)
            slack = share * allowed
            # A correction is about the slack times the steps to come. Rewards that add up hint at those.
            steps = abs(values) / max(abs(self.rewards).max(initial=0), _SMALLEST)
            below = _correction(self, errors - gains, slack, allowed, policy, slack * steps, fixed=True)
            if below is None or not (below <= allowed).all():
                continue
            above = _correction(self, gains + errors, slack, allowed, policy, below)
            if above is None or not (above + below <= allowed).all():
                above = self._over_plateaus(values, share, allowed)
            if above is not None and (above + below <= allowed).all():
                return Bounds(*self._rounded(values, below, above), self._origins(policy), changes)
        return None

    def _estimate(self) -> tuple[Vector, Indices]:
        """Values that one backup changes by a hundred-thousandth of what is allowed, or with more bits less."""
        digits = self.arithmetic([1e-5 * min(self._precision.tolerance, 1e-3) / ROUNDING])[0]
        digits, (least, most) = digits * self.arithmetic.epsilon, self._precision.sizes
        floor = digits and digits * least * min(abs(self.rewards).max(initial=0), 1)
        allowances = self.arithmetic.zeros(self.mdp.vertices) + floor
        return self.solve(self.rewards, allowances, precision=digits * (least < most))[:2]

    def _rounds(self) -> Iterator[tuple[Any, bool]]:
        """The slack of a step, as a share of the error that is allowed, and whether advantages need more bits.

        Less slack allows for longer episodes, but takes more sweeps.
        """
        least = 64 * self.arithmetic.epsilon
        yield (8 * least if self.is_direct else least * 1e10), False
        if not self.is_direct:
            yield least * 1e5, False
        yield least, False
        if self.arithmetic == DOUBLES:
            yield least, True

    def _first_best(self, policy: Indices, values: Vector, gains: Vector) -> Indices:
        least = gains[policy] - 8 * self.arithmetic.epsilon * abs(values)
        tied = np.flatnonzero(gains >= least[self.mdp.owners])
        return tied[tied.searchsorted(self.mdp.rows.starts[:-1])]

    def _advantages(self, values: Vector, wide: bool) -> tuple[Vector, Vector]:
        if not wide:
            return self.advantages(values)
        with (finer := Arithmetic(128)).in_use():
            gains, errors = map(DOUBLES, Matrix(self.mdp, self._numbers, finer).advantages(finer(values)))
        return gains, 2 * errors + 4 * ROUNDING * abs(gains) + DOUBLES.tiny

    def _over_plateaus(self, values: Vector, share: Any, allowed: Vector) -> Vector | None:
        """The correction to an upper bound that is flat wherever the values nearly are.

        On such a plateau every choice looks best, so some policy collects slack for ages. Making the plateau
        one vertex gives it free moves instead, which can only raise the values.
        """
        mdp, numbers, arithmetic = self.mdp, self._numbers, self.arithmetic
        tails, heads = mdp.tails, mdp.rows.heads
        near = allowed * (share * 100) ** 0.5 / 100
        flat = np.repeat(self.rewards == 0, np.diff(mdp.rows.edges)) & (heads != SINK)
        flat &= abs(values[heads] - values[tails]) <= near[tails]
        if not flat.any():
            return None
        blocks = undirected_components(tails[flat], heads[flat], mdp.vertices)
        merged = mdp.quotient(blocks, mdp.everything)
        signs = numbers.rewards(DOUBLES)
        coarser = end_components(merged, signs[merged.origins] == 0)[0]
        merged = merged.quotient(coarser, merged.everything)
        if np.setdiff1d(mdp.origins[signs[mdp.origins] > 0], merged.origins).size:
            return None  # a choice that pays could now be repeated for ever
        ordered = _ordered(merged, merged.everything, numbers)
        if arithmetic == DOUBLES and _underflows(ordered.mdp, numbers):
            return None  # merging has left some choice only its rarest outcomes
        blocks = ordered.numbers[coarser[blocks]]
        levels, room = (arithmetic.zeros(ordered.mdp.vertices) for _ in range(2))
        levels[blocks], room[blocks] = values, allowed
        iteration = Iteration(ordered, numbers, arithmetic)
        gains, errors = iteration.advantages(levels)
        if (above := _correction(iteration, gains + errors, share * room, room)) is None:
            return None
        lifts = levels[blocks] - values
        return above[blocks] + lifts + 2 * arithmetic.epsilon * (abs(above[blocks]) + abs(lifts))

    def _rounded(self, values: Vector, below: Vector, above: Vector) -> tuple[Vector, Vector]:
        """Values and errors as doubles. The estimate stands if it is within the bounds, as it is often exact."""
        rounded = DOUBLES(values + np.where((below >= 0) & (above >= 0), 0, (above - below) / 2))
        moved = self.arithmetic(rounded) - values
        errors = DOUBLES(np.maximum(below + moved, above - moved) + 2 * ROUNDING * abs(moved)) * (1 + 1e-9)
        errors[np.isinf(rounded)] = np.inf
        errors[1:] += 5e-324
        return rounded, errors

    def _origins(self, policy: Indices) -> Indices:
        return np.append(SINK, self.mdp.origins[policy[1:]])


def _correction(
    iteration: Iteration,
    gains: Vector,
    slack: Vector,
    allowed: Vector,
    policy: Indices | None = None,
    guess: Vector | None = None,
    fixed: bool = False,
) -> Vector | None:
    """Values that a backup with these rewards is proved not to raise, of all choices or only a `fixed` policy's."""
    rewards, ceiling = gains + slack.take(iteration.mdp.owners), 4 * allowed.max()
    values, _, solved = iteration.solve(rewards, slack / 4, policy, guess, fixed=fixed, ceiling=ceiling)
    if not solved:
        return None
    excess, errors = iteration.advantages(values, gains)
    holds = excess + errors <= 0
    return values if (holds[policy[1:]] if fixed and policy is not None else holds).all() else None


def is_bounded(mdp: SparseMDP, numbers: Numbers) -> bool:
    """Whether every endless cycle loses on average. No cycle may be free.

    Whatever the values, advantages add up to a cycle's own rewards. So a cycle of choices with no disadvantage
    does not lose, and if no choice has an advantage, every other cycle does.
    """
    # Any vertex may stop and earn nothing, so that the values are finite for as long as cycles lose.
    mdp, rewards = (
        mdp.with_stops(np.diff(mdp.rows.starts) > 0, len(numbers.rewards(DOUBLES))),
        numbers.rewards,
    )
    numbers = numbers._replace(rewards=lambda arithmetic: np.append(rewards(arithmetic), arithmetic.zeros(1)))
    ordered = Ordered(mdp, mdp.everything)
    mdp, stopping = ordered.mdp, np.zeros(ordered.mdp.vertices, np.int64)
    stopping[mdp.owners[mdp.stops]] = np.flatnonzero(mdp.stops)
    for arithmetic, side in ((DOUBLES, 1), (DOUBLES, -1), (EXACT, 0))[2 * _underflows(mdp, numbers) :]:
        with arithmetic.in_use():
            iteration = Iteration(ordered, numbers, arithmetic)
            slack = 1e-9 * iteration.rewards.max() if side else 0
            allowances = arithmetic.zeros(mdp.vertices) + slack / 4
            values = iteration.solve(iteration.rewards + side * slack, allowances, stopping)[0]
            gains, errors = iteration.advantages(values)
        if end_components(mdp, gains - errors >= 0)[1].any():
            return False
        if (gains + errors <= 0).all() and not end_components(mdp, gains + errors >= 0)[1].any():
            return True
    raise AssertionError("policy iteration in exact arithmetic ends with one of the two")
