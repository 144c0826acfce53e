"""Stochastic shortest paths, solved with a certificate.

Add a small bonus to every step, and solve until a backup changes no value by more than half of it. Without
the bonus, a backup then strictly lowers every value, so the values are an upper bound. A small charge
gives a lower bound in the same way, and a greedy policy that must end, as it gains on every step.
Neither claim depends on how the values were found. The bonus must exceed the rounding of a backup, so
where some values are huge, each state gets its own.
"""

from collections import Counter
from functools import cached_property
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from madd.base.structure import Indices
from madd.mdp.explicit.graph import Graph, Mask, next_hops
from madd.mdp.explicit.linear import TooCoarse, fixed_point
from madd.mdp.explicit.route import Explicit
from madd.mdp.iteration import DOING
from madd.mdp.route import rounding
from madd.meta import memory
from madd.meta.mixture import Vector, offsets
from madd.runtime import progress
from madd.runtime.errors import InputError

STOP = -1  # in place of a choice

_SWEEPS = 400  # of value iteration, before policy iteration takes over
_LEAST = 1e-18  # of the tolerance; without it, the margin would chase values of 0 down for ever
_HARMLESS = 1e-3  # of the tolerance; a margin up to this serves all states alike
_SMALL = 1e6  # times the tolerance; smaller values get the margin of this one
_RETRIES = 8  # evaluations of one policy


class Unbounded(InputError):
    """A cycle pays, at least with the bonus. It is among `choices`, which never stop."""

    choices: Indices


class ShortestPath:
    """Some choices of a route, and a payoff for stopping where that is not NaN. Policies must stop.

    States with one label in `blocks` are one state, which has the options of them all.
    """

    def __init__(
        self,
        route: Explicit,
        graph: Graph,
        choices: Mask,
        rewards: Vector,
        stops: Vector,
        blocks: Indices | None = None,
    ) -> None:
        self._route, self._graph, self.changes = route, graph, list[float]()
        self.blocks = np.arange(graph.states) if blocks is None else np.unique(blocks, return_inverse=True)[1]
        self._count = int(self.blocks.max()) + 1
        stopping, chosen = np.flatnonzero(~np.isnan(stops)), np.flatnonzero(choices)
        owners = self.blocks[np.concatenate((stopping, route.listed.owners[chosen]))]
        order = owners.argsort(kind="stable")
        self._owners = owners[order]
        self._choices = np.concatenate((np.full(len(stopping), STOP), chosen))[order]
        self._rewards = np.concatenate((stops[stopping], rewards[chosen]), dtype=route.weights.dtype)[order]
        self._stops = np.flatnonzero(self._choices == STOP)
        self._targets = np.append(route.listed.mixture.outputs, 0)[self._choices].astype(np.intp)
        self._firsts = offsets(np.bincount(owners, minlength=self._count))[:-1]

    def bound(self, side: int, start: Vector | None = None, bonus: float = 0) -> tuple[Vector, Indices]:
        """Each state's upper (side 1) or lower (side -1) bound, and the choice that is best for its block."""
        value, policy, tried = self._of_blocks(start), None, Counter[bytes]()
        held: float | Vector = 0
        for turn in count():
            progress.report(DOING, len(self.changes))
            q = self._q(value)
            best = np.maximum.reduceat(q, self._firsts)
            margin = np.maximum(self._margins(value, q, best, bonus), held)
            self.changes.append(float(np.abs(best - value).max()))
            settled = (np.abs(best + side * margin - value) <= margin / 2).all()
            if not settled and turn < _SWEEPS:
                value = best + side * margin
                continue
            greedy = np.flatnonzero(q >= (best - margin / 8)[self._owners])
            greedy = greedy[greedy.searchsorted(self._firsts)]
            if settled:
                return value[self.blocks], self._choices[greedy][self.blocks]
            if policy is None:
                policy = self._made_to_end(greedy)
            else:
                better = np.where(q[policy] >= best - margin / 4, policy, greedy)
                if not (endless := self._endless(better)).any():
                    policy = better
                elif (np.abs(q[policy] + side * margin - value) <= margin / 2).all():
                    # The policy's values are right, so only a cycle that pays can beat its way out.
                    raise _unbounded(self._choices[better[endless]])
            # Margins follow the values, so while they still move by orders of magnitude, a try is a new one.
            tried[name := memory.digest(policy, np.frexp(np.atleast_1d(margin))[1] // 16)] += 1
            if tried[name] > _RETRIES:
                break
            # A margin can decide whether a larger choice is a rival, and so swing to and fro. More is safe.
            is_stuck = tried[name] > _RETRIES // 2
            held = margin if is_stuck else 0
            value = self._evaluate(policy, side * margin, value, may_iterate=not is_stuck)
        raise TooCoarse

    def margins(self, values: Vector) -> Vector:
        """Each state's bonus, near these values of the states."""
        value = self._of_blocks(values)
        q = self._q(value)
        margins = self._margins(value, q, np.maximum.reduceat(q, self._firsts), 0)
        return np.broadcast_to(margins, value.shape)[self.blocks]

    def _margins(self, value: Vector, q: Vector, best: Vector, least: float) -> float | Vector:
        """Well above the rounding of a backup: for all blocks, or else for each."""
        route, tolerance = self._route, self._route.problem.tolerance
        common = 8 * rounding(route, float(max(np.abs(value).max(), np.abs(best).max())))
        if common <= max(least, _HARMLESS * tolerance):
            return max(least, common, _LEAST * tolerance)
        sizes = self._expected(np.abs(value)) + self._reward_sizes
        own = 16 * route.noise * np.maximum(sizes, _SMALL * tolerance)
        own[q + own < np.maximum.reduceat(q - own, self._firsts)[self._owners]] = 0  # surely not the best
        return np.maximum.reduceat(own, self._firsts).clip(least, common)

    @cached_property
    def _reward_sizes(self) -> Vector:
        return np.maximum(np.abs(self._rewards), np.append(self._route.net_rewards()[1], 0)[self._choices])

    def _of_blocks(self, values: Vector | None) -> Vector:
        value = np.zeros(self._count, self._route.weights.dtype)
        if values is not None:
            value[self.blocks] = values
        return value

    def _expected(self, value: Vector) -> Vector:
        later = self._route.cells(value.take(self.blocks)).take(self._targets)
        later[self._stops] = 0
        return later

    def _q(self, value: Vector) -> Vector:
        q = self._expected(value)
        q += self._rewards
        return q

    def _edges(self, options: Indices) -> tuple[Indices, Indices, Vector]:
        """Tails, heads and weights for these options and then the sums. Blocks take the place of states."""
        graph, stages = self._graph, self._route.listed.mixture.stages
        vertex = np.concatenate((self.blocks, np.arange(graph.states, graph.vertices)))
        tails = np.concatenate((self._owners[options], graph.tails[graph.choices :]))
        heads = vertex[np.concatenate((graph.heads[self._choices[options]], graph.heads[graph.choices :]))]
        weights = [
            np.full(len(options), self._route.discount),
            *(self._route.weights[stage.weights] for stage in stages),
        ]
        return tails, heads, np.concatenate(weights)

    def _hops(self, options: Indices) -> tuple[Indices, Indices]:
        """With only these options: each block's next vertex on a shortest way to a stop, and each option's."""
        stops = self._choices[options] == STOP
        tails, heads, _ = self._edges(options[~stops])
        leads_to = np.full(len(options), self._graph.vertices)
        leads_to[~stops] = heads[: (~stops).sum()]
        return next_hops(tails, heads, self._owners[options[stops]], self._graph.vertices)[
            : self._count
        ], leads_to

    def _endless(self, policy: Indices) -> Mask:
        """The blocks from which the policy never stops. A discount is a chance of stopping."""
        return self._hops(policy)[0] < 0 if self._route.problem.discount == 1 else np.zeros(self._count, bool)

    def _made_to_end(self, policy: Indices) -> Indices:
        """The policy, with the blocks from which it never stops sent on a shortest way out."""
        if not (endless := self._endless(policy)).any():
            return policy
        hops, leads_to = self._hops(np.arange(len(self._choices)))
        ways_out = np.flatnonzero(leads_to == hops[self._owners])
        return np.where(endless, ways_out[ways_out.searchsorted(self._firsts)], policy)

    def _evaluate(self, policy: Indices, bonus: float | Vector, guess: Vector, may_iterate: bool) -> Vector:
        """The policy's values, by solving (I - P) x = r over the vertices that it can visit."""
        tails, heads, weights = self._edges(policy[self._choices[policy] != STOP])
        used = next_hops(heads, tails, np.arange(self._count), self._graph.vertices) >= 0
        number, kept, size = used.cumsum() - 1, used[tails], int(used.sum())
        step = csr_array((weights[kept], (number[tails[kept]], number[heads[kept]])), (size, size))
        sums = np.zeros(size - self._count)
        earned = np.concatenate((self._rewards[policy] + bonus, sums))
        return fixed_point(step, earned, np.concatenate((guess, sums)), may_iterate)[: self._count]


def _unbounded(choices: Indices) -> Unbounded:
    error = Unbounded(
        "the total reward is unbounded: some policy earns rewards for ever; give a horizon, or a discount below 1"
    )
    error.choices = choices
    return error
