"""How often a policy visits each vertex, which is the total reward of its chain run backwards."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.runtime.work import spend
from madd.solving.topological.arithmetic import DOUBLES, Numbers, widening
from madd.solving.topological.graph import end_components
from madd.solving.topological.iteration import Iteration, Ordered
from madd.solving.topological.sparse import DOING, INDEX, SINK, Mask, Rows, SparseMDP

_PRECISION = 1e-7
_SCOUTING = 100  # steps of a chain that show a vertex which it visits often
_MOVES = 3  # to a vertex that is visited more often still, before more bits are used


def expected_visits(mdp: SparseMDP, policy: Mask, numbers: Numbers, presence: Vector) -> tuple[Vector, Mask]:
    """The visits from this first distribution, and the vertices that the policy never leaves.

    Those count as an end, and have one visit for each arrival.
    """
    trapped = mdp.owning(end_components(mdp, policy)[1])
    chain = mdp.quotient(np.arange(mdp.vertices), policy, stops=trapped[mdp.owners])
    return next(visits for visits, is_close in _estimates(chain, numbers, presence) if is_close), trapped


def _estimates(chain: SparseMDP, numbers: Numbers, presence: Vector) -> Iterator[tuple[Vector, bool]]:
    """The visits of a chain that ends, in ever wider arithmetic, and whether that was wide enough."""
    count = chain.vertices
    tails, heads, vertices = chain.tails, chain.rows.heads, np.arange(1, count)
    # A row of the transpose need not sum to 1. Its edge to the sink has the rest, which may be negative.
    rows, columns = np.append(heads, vertices), np.append(tails, np.full(len(vertices), SINK))
    edges = np.argsort(rows, kind="stable")[np.count_nonzero(rows == SINK) :]
    parts = offsets(np.arange(count) > 0), offsets(np.bincount(rows)[1:]), columns[edges]
    backwards = SparseMDP(Rows(*(part.astype(INDEX) for part in parts)), edges.astype(INDEX), vertices)
    ordered = Ordered(backwards, backwards.everything)
    for arithmetic in widening():
        with arithmetic.in_use():
            weights = numbers.weights(arithmetic)[chain.weights]
            moving, inflow = arithmetic.zeros(count) + 1, arithmetic.zeros(count)
            moving[chain.owners] = np.add.reduceat(weights, chain.rows.edges[:-1])
            weights = weights / moving[tails]
            np.add.at(inflow, heads, weights)
            flows = Numbers.given(np.append(weights, 1 - inflow[1:]), arithmetic(presence))
            iteration, noise = Iteration(ordered, flows, arithmetic), 16 * arithmetic.epsilon
            allowances = arithmetic.zeros(count) + noise / count
            arrivals, _, solved = iteration.solve(iteration.rewards, allowances, precision=noise)
            is_close = solved and arrivals.min() > -_PRECISION and noise * arrivals.max() < _PRECISION
            visits = DOUBLES(arrivals[ordered.numbers] / moving)
        yield visits, is_close


def long_run_shares(chain: SparseMDP, numbers: Numbers, steps: Mask, presence: Vector) -> Vector:
    """The share of the `steps` that a chain takes from each vertex in the long run, or its chance to end there.

    Within a recurrent class, the shares go with the visits between two returns to any one vertex.
    """
    arrivals, trapped = expected_visits(chain, chain.everything, numbers, presence)
    ends, (classes, recurrent) = arrivals * chain.owning(chain.stops), end_components(chain, chain.everything)
    if not recurrent.any():
        return ends
    visits = _between_returns(chain, numbers, classes, recurrent) * chain.owning(recurrent & steps)
    entering, lengths = (np.bincount(classes, each)[classes] for each in (arrivals * trapped, visits))
    return ends + np.divide(entering * visits, lengths, out=np.zeros(chain.vertices), where=trapped)


def _between_returns(chain: SparseMDP, numbers: Numbers, classes: Indices, recurrent: Mask) -> Vector:
    """The visits between two returns to a home in each recurrent class.

    Returns to a rare home would be so long that doubles could not count the visits. Even a wrong count then
    shows a better home, as in inverse iteration.
    """
    heads, tails, trapped, everyone = (
        chain.rows.heads,
        chain.tails,
        chain.owning(recurrent),
        np.arange(chain.vertices),
    )
    chances, mass = numbers.weights(DOUBLES)[chain.weights], trapped * 1.0
    for _ in range(_SCOUTING):
        spend(chain.size / 128, DOING)
        mass = (mass + np.bincount(heads, chances * mass[tails], chain.vertices)) / 2
    for _ in range(_MOVES + 1):
        homes, by_mass = np.zeros(chain.vertices, int), np.argsort(mass)
        homes[classes[by_mass]] = by_mass
        is_home = trapped & (homes[classes] == everyone)
        cut = replace(
            chain, rows=chain.rows._replace(heads=np.where(is_home[heads], SINK, heads).astype(INDEX))
        )
        estimates = _estimates(cut.quotient(everyone, recurrent), numbers, is_home * 1.0)
        visits, is_close = next(estimates)
        if is_close:
            return visits
        mass = abs(np.nan_to_num(visits))
    return next(visits for visits, is_close in estimates if is_close)
