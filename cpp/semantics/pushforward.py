"""The abstract result behind a step of belief: moving mass through a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from madd.base.structure import MADD, MMADD, Indices, branch_order
from madd.base.variables import Variable
from madd.meta import expand
from madd.meta.circuit import Vector, offsets, spans
from madd.meta.diagram import Diagram
from madd.meta.expand import Places
from madd.meta.knowledge_base import cache
from madd.meta.knowledge_base.validation import Fit, check_indices, check_placed, check_runs
from madd.meta.operators import objects
from madd.meta.order import interleave


@dataclass(frozen=True, eq=False)
class Pushforward:
    """Slot `targets[i]` adds up `mass[sources[t]] * probability[weights[t]]` over the i-th run of `starts`."""

    result: MMADD
    places: Places
    targets: Indices
    starts: Indices
    sources: Indices
    weights: Indices

    @property
    def nbytes(self) -> int:
        return sum(
            part.nbytes for part in (self.result, self.targets, self.starts, self.sources, self.weights)
        )

    def replay(self, mass: Vector, probability: Vector) -> Vector:
        values = np.zeros(self.result.slots, mass.dtype)
        values[self.targets] = np.add.reduceat(
            mass[self.sources] * probability[self.weights], self.starts[:-1]
        )
        return values

    def check(self, arities: Sequence[int], slots: int, outcomes: int) -> None:
        """Refuse a stored result that does not fit variables, a mass and a table of these sizes."""
        terms = self.sources.size
        check_placed(self.result, self.places, arities)
        check_runs(self.starts, terms, "sums")
        check_indices(self.targets, (len(self.starts) - 1,), self.result.slots, "targets")
        check_indices(self.sources, (terms,), slots, "sources")
        check_indices(self.weights, (terms,), outcomes, "weights")


def push_forward(mass: Diagram, table: Diagram, new: Variable, old: Variable | None = None) -> Diagram:
    """The mass times the probability that the table gives to each value of `new`, summed over `old`.

    The table must test `old`, which may be `new` itself. Doing both at once keeps the work linear in
    the table's outcomes, where the joint of two variables with n values has n * n edges.
    """
    order, places = interleave([mass.variables, table.variables, (new,)])
    values, rows = mass.values.tolist(), table.values.tolist()
    zero = values.index(0) if 0 in values else -1
    sizes = np.array([len(row.support) for row in rows])
    outcomes = np.fromiter(chain.from_iterable(row.support for row in rows), np.int64)
    metas = mass.shape.meta, table.shape.meta
    summed = -1 if old is None else order.index(old)
    supports = cache.digest(sizes, outcomes)
    key = ("transfer", metas[0].digest, metas[1].digest, places, new.arity, summed, zero, supports)
    compute = partial(_expand, metas, places, new.arity, summed, zero, sizes, outcomes)
    fit = Fit(Pushforward, lambda stored: stored.check([x.arity for x in order], len(values), len(outcomes)))
    found = cache.current().recall(key, compute, order, fit)
    probabilities = objects(chain.from_iterable(row.probabilities for row in rows))
    shape = MADD(found.result, tuple(order[place] for place in found.places))
    return Diagram(shape, found.replay(mass.values, probabilities)).simplify()


def _expand(
    metas: tuple[MMADD, MMADD],
    places: tuple[Places, ...],
    arity: int,
    summed: int,
    zero: int,
    sizes: Indices,
    outcomes: Indices,
) -> Pushforward:
    paired = expand.product(metas, places[:2])
    rest, rest_places = paired.result, paired.places
    pairs: Indices = np.arange(rest.slots)[None]
    if summed >= 0:
        cofactors = expand.cofactors(rest, rest_places.index(summed))
        rest, pairs = cofactors.result, cofactors.sources
        rest_places = tuple(rest_places[i] for i in cofactors.places)

    # A term for each outcome of each pair with mass; it adds to the cell (slot of the rest, outcome).
    slots, rows = paired.sources[:, pairs]
    live = slots != zero
    counts = sizes[rows[live]]
    weights = spans(offsets(sizes)[rows[live]], counts)
    cells = np.nonzero(live)[1].repeat(counts) * arity + outcomes[weights]
    by_cell = cells.argsort(kind="stable")
    filled, lengths = np.unique(cells, return_counts=True)

    branches = np.array(branch_order(arity))
    result = expand.product([rest, MMADD([arity], [0], ~branches)], [rest_places, places[2]])
    targets = (result.sources[0] * arity + branches[result.sources[1]]).argsort()[filled]
    sources = slots[live].repeat(counts)[by_cell]
    return Pushforward(result.result, result.places, targets, offsets(lengths), sources, weights[by_cell])
