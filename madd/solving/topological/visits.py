"""How often a policy visits each vertex, which is the total reward of its chain run backwards."""

from dataclasses import replace

import numpy as np

from madd.meta.circuit import Vector, offsets
from madd.runtime.work import spend
from madd.solving.topological.arithmetic import DOUBLES, Numbers, widening
from madd.solving.topological.graph import end_components
from madd.solving.topological.iteration import Iteration, Ordered
from madd.solving.topological.sparse import DOING, INDEX, SINK, Mask, Rows, SparseMDP

_PRECISION = 1e-7
_SCOUTING = 100  # steps of a chain that show a vertex which it visits often


def expected_visits(mdp: SparseMDP, policy: Mask, numbers: Numbers, presence: Vector) -> tuple[Vector, Mask]:
    """The visits from this first distribution, and the vertices that the policy never leaves.

    Those count as an end, and have one visit for each arrival.
    """
    trapped = mdp.owning(end_components(mdp, policy)[1])
    chain = mdp.quotient(np.arange(mdp.vertices), policy, stops=trapped[mdp.owners])
    tails, heads, vertices = chain.tails, chain.rows.heads, np.arange(1, mdp.vertices)
    # A row of the transpose need not sum to 1. Its edge to the sink has the rest, which may be negative.
    rows, columns = np.append(heads, vertices), np.append(tails, np.full(len(vertices), SINK))
    edges = np.argsort(rows, kind="stable")[np.count_nonzero(rows == SINK) :]
    parts = offsets(np.arange(mdp.vertices) > 0), offsets(np.bincount(rows)[1:]), columns[edges]
    backwards = SparseMDP(Rows(*(part.astype(INDEX) for part in parts)), edges.astype(INDEX), vertices)
    ordered = Ordered(backwards, backwards.everything)
    for arithmetic in widening():
        with arithmetic.in_use():
            weights = numbers.weights(arithmetic)[chain.weights]
            moving, inflow = arithmetic.zeros(mdp.vertices) + 1, arithmetic.zeros(mdp.vertices)
            moving[chain.owners] = np.add.reduceat(weights, chain.rows.edges[:-1])
            weights = weights / moving[tails]
            np.add.at(inflow, heads, weights)
            flows = Numbers.given(np.append(weights, 1 - inflow[1:]), arithmetic(presence))
            iteration, noise = Iteration(ordered, flows, arithmetic), 16 * arithmetic.epsilon
            allowances = arithmetic.zeros(mdp.vertices) + noise / mdp.vertices
            arrivals, _, solved = iteration.solve(iteration.rewards, allowances, precision=noise)
            if solved and arrivals.min() > -_PRECISION and noise * arrivals.max() < _PRECISION:
                break
    return (arrivals[ordered.numbers] / moving).astype(float), trapped


def long_run_shares(chain: SparseMDP, numbers: Numbers, steps: Mask, presence: Vector) -> Vector:
    """The share of the `steps` that a chain takes from each vertex in the long run, or its chance to end there.

    Within a recurrent class, the shares go with the visits between two returns to any one vertex.
    """
    arrivals, trapped = expected_visits(chain, chain.everything, numbers, presence)
    ends, (classes, recurrent) = arrivals * chain.owning(chain.stops), end_components(chain, chain.everything)
    if not recurrent.any():
        return ends
    # Returns to a rare vertex would be so long that doubles could not count the visits.
    heads, tails = chain.rows.heads, chain.tails
    chances, mass = numbers.weights(DOUBLES)[chain.weights], trapped * 1.0
    for _ in range(_SCOUTING):
        spend(chain.size / 128, DOING)
        mass = (mass + np.bincount(heads, chances * mass[tails], chain.vertices)) / 2
    homes, by_mass = np.zeros(chain.vertices, int), np.argsort(mass)
    homes[classes[by_mass]] = by_mass
    is_home = trapped & (homes[classes] == np.arange(chain.vertices))
    cut = replace(chain, rows=chain.rows._replace(heads=np.where(is_home[heads], SINK, heads).astype(INDEX)))
    visits = expected_visits(cut, recurrent, numbers, is_home * 1.0)[0] * chain.owning(recurrent & steps)
    entering, lengths = (np.bincount(classes, each)[classes] for each in (arrivals * trapped, visits))
    return ends + np.divide(entering * visits, lengths, out=np.zeros(chain.vertices), where=trapped)
