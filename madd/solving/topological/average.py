"""The greatest long-run reward per step, which is called the gain, with proved bounds.

In an end component all states have one gain. Whatever values h are chosen, it lies between the least and the
greatest advantage `r + Ph - h` of the states' best choices (Odoni). Good values come from discounted problems
whose rewards are the advantages so far. With a discount of 1 / (1 + leak), their solution v leaves advantages
that differ by just `leak * v`, on periodic models too. Across end components, the gain is the total reward of
a model in which staying in one pays its gain once (Ashok and others, 2017).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.solving.ties import ROUNDING
from madd.solving.topological.arithmetic import DOUBLES, Arithmetic, Numbers, widening
from madd.solving.topological.bounds import Bounds, Precision, greatest
from madd.solving.topological.graph import end_components
from madd.solving.topological.iteration import Iteration, Matrix, Ordered
from madd.solving.topological.sparse import INDEX, SINK, Mask, Rows, SparseMDP

_VALUE_NOISE = 1e-12  # of the greatest of the values h, which no mean of them can undercut in doubles
_HEADWAY = 8  # the factor by which a round must narrow the bounds, or the leak is made smaller
_LEAKS = (0.5, 0.75)  # as powers of the arithmetic's epsilon


class _Staying(NamedTuple):
    """What staying in its end component is worth, for each vertex that lies in one."""

    gains: Vector
    errors: Vector
    values: Vector  # the h that proves the bounds
    policy: Mask  # attains them
    changes: list[float]  # the width of the bounds after each round


@dataclass(frozen=True)
class Gains:
    """An MDP whose `steps` take time. At most `depth` other choices, which earn nothing, follow each step."""

    mdp: SparseMDP
    numbers: Numbers
    steps: Mask
    depth: int
    tolerance: float

    def greatest_gain(self, wanted: Mask) -> tuple[Bounds, Vector]:
        """The gains of these vertices, which no choice leaves, and the bias of the policy that comes with them."""
        mdp, owners = self.mdp, self.mdp.owners
        choices = wanted.take(owners)
        blocks, inside = end_components(mdp, choices)
        own = self._staying(blocks, inside)
        best = self._total(blocks, choices, own.policy, own.gains[owners] * own.policy)
        is_exit = np.zeros(mdp.choices, bool)
        is_exit[best.policy[wanted & (blocks != SINK)]] = True
        stays = mdp.owning(inside) & (own.gains + own.errors + best.errors >= best.values)
        stays |= own.policy[best.policy] & mdp.owning(inside)
        stops = own.policy & stays[owners]

        # Elsewhere, of the choices that keep the gain, take those that earn most beyond it on the way.
        matrix, everyone = Matrix(mdp, self.numbers, DOUBLES), np.arange(mdp.vertices)
        earned = np.where(stops, self._centred(own.values, stops)[owners], matrix.rewards)
        earned -= best.values[owners] * (self.steps & ~stops)
        drift, noise = matrix.advantages(best.values, np.zeros(mdp.choices))
        safe = stops | ((inside | is_exit) & ~stays[owners])
        harmless = choices & ~stays[owners] & (drift + noise + 2 * best.errors.max() >= 0)
        for keeping in safe | harmless, safe:
            bias = self._total(everyone, keeping, stops, earned)
            followed = np.zeros(mdp.choices, bool)
            followed[bias.policy[wanted & (blocks != SINK)]] = True
            worth = self._total(everyone, followed, stops, own.gains[owners] * stops)
            errors = np.maximum(best.errors, best.values - worth.values + worth.errors) + own.errors.max()
            if (errors <= Precision(self.tolerance / 2).allowed(best.values))[wanted].all():
                break  # if not, losses too small to tell from noise have added up
        return Bounds(best.values, errors, bias.policy, own.changes), bias.values

    def _total(self, blocks: Indices, choices: Mask, stops: Mask, rewards: Vector) -> Bounds:
        """The greatest total of these rewards, where each block is one vertex and the `stops` end the episode."""
        merged, numbers = self.mdp.quotient(blocks, choices, stops), self.numbers.earning(rewards)
        return greatest(merged, merged.everything, numbers, Precision(self.tolerance / 16)).at(blocks)

    def _centred(self, values: Vector, policy: Mask) -> Vector:
        """The values less their long-run mean under a policy that stays among its own vertices."""
        mdp = self.mdp
        blocks, recurrent = end_components(mdp, policy)
        tolerance = max(self.tolerance, _VALUE_NOISE * abs(values).max())
        numbers = self.numbers.earning(values[mdp.owners] * self.steps)
        means = replace(self, numbers=numbers, tolerance=tolerance)._staying(blocks, recurrent).gains
        return values - self._total(blocks, policy, recurrent, means[mdp.owners] * recurrent).values

    def _staying(self, blocks: Indices, inside: Mask) -> _Staying:
        """With as many bits as it takes."""
        if not inside.any():
            nothing = np.zeros(self.mdp.vertices)
            return _Staying(nothing, nothing, nothing, inside, [])
        ordered = Ordered(_leaking(self.mdp, self.steps, len(self.numbers.weights(DOUBLES))), inside)
        for arithmetic in widening():
            with arithmetic.in_use():
                for found in self._rounds(blocks, inside, ordered, arithmetic):
                    if (found.errors <= Precision(self.tolerance / 8).allowed(2 * found.gains)).all():
                        return found
        raise AssertionError("the bits never run out")

    @property
    def _small(self) -> float:
        """A loss that each choice can afford."""
        return self.tolerance / 64 / (1 + self.depth)

    def _rounds(
        self, blocks: Indices, inside: Mask, ordered: Ordered, arithmetic: Arithmetic
    ) -> Iterator[_Staying]:
        """Ever closer bounds, as long as this arithmetic makes headway.

        The advantages are carried from round to round, so that only differences between neighbours are rounded.
        """
        mdp, zeros, policy, changes = self.mdp, arithmetic.zeros, None, list[float]()
        matrix, values = Matrix(mdp, self.numbers, arithmetic), zeros(mdp.vertices)
        advantages, errors = matrix.advantages(values)

        def bounds() -> _Staying:
            gains, widths, best = self._odoni(blocks, inside, advantages, errors)
            changes.append(float(widths.max()))
            return _Staying(gains, widths, DOUBLES(values), best, changes)

        yield (found := bounds())
        for power in _LEAKS:
            # With rewards of 1, the iteration's own are the factors by which normalising a choice scales its reward.
            weights = np.append(self.numbers.weights(arithmetic), arithmetic.epsilon**power)
            iteration = Iteration(ordered, Numbers.given(weights, zeros(mdp.choices) + 1), arithmetic)
            before, allowances = np.inf, zeros(ordered.mdp.vertices) + self._small
            while _HEADWAY * found.errors.max() < before:
                before = found.errors.max()
                excess = advantages - arithmetic(found.gains[mdp.owners] * self.steps)
                rewards, precision = excess[ordered.mdp.origins] * iteration.rewards, 16 * arithmetic.epsilon
                step, policy, _ = iteration.solve(rewards, allowances, policy, precision=precision)
                step = step[ordered.numbers]
                advantages, more = matrix.advantages(step, advantages)
                errors, values = errors + more, values + step - _fold(np.maximum, step, blocks, slice(None))
                yield (found := bounds())

    def _odoni(
        self, blocks: Indices, inside: Mask, advantages: Vector, errors: Vector
    ) -> tuple[Vector, Vector, Mask]:
        """The gains that follow from these advantages, their errors, and the first of each vertex's best choices."""
        owners, own = self.mdp.owners, np.flatnonzero(inside)
        firsts = np.flatnonzero(np.diff(owners[own], prepend=SINK))
        best = np.repeat(np.maximum.reduceat(advantages[own], firsts), np.diff(firsts, append=len(own)))
        tied = np.flatnonzero(~(advantages[own] < best - self._small))
        policy = np.zeros(len(owners), bool)
        policy[own[tied[tied.searchsorted(firsts)]]] = True

        def bound(extreme: np.ufunc, numbers: Vector, choices: Mask) -> Vector:
            kinds = choices & self.steps, choices & ~self.steps
            timed, others = (_fold(extreme, numbers[x], blocks, owners[x]) for x in kinds)
            return timed + self.depth * extreme(others, 0)

        low = bound(np.minimum, advantages - errors, policy)
        high = bound(np.maximum, advantages + errors, inside)
        gains = DOUBLES((low + high) / 2)
        return gains, DOUBLES((high - low) / 2) * (1 + 1e-9) + ROUNDING * abs(gains), policy


def _fold(extreme: np.ufunc, numbers: Vector, blocks: Indices, vertices: Any) -> Vector:
    """For each vertex, the extreme in its block of the numbers, which belong to these vertices; or else 0."""
    found = np.zeros(len(blocks), numbers.dtype)
    found[blocks[vertices]] = numbers
    extreme.at(found, blocks[vertices], numbers)
    return found[blocks]


def _leaking(mdp: SparseMDP, choices: Mask, weight: int) -> SparseMDP:
    """With a further edge from each of these choices to the sink, which has the weight of this index."""
    rows, ends = mdp.rows, mdp.rows.edges[1:][choices].astype(int)
    edges, heads = (rows.edges + offsets(choices)).astype(INDEX), np.insert(rows.heads, ends, SINK)
    return SparseMDP(Rows(rows.starts, edges, heads), np.insert(mdp.weights, ends, weight), mdp.origins)
