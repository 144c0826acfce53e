"""The expected next value of a diagram under a network, as an abstract result."""

from functools import cache
from itertools import accumulate, chain

import numpy as np

from madd.base.structure import MADD
from madd.meta import computed_table
from madd.meta.circuit import Circuit, Stage, spans
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN, Tables, unchanged


class Regressor:
    """Regresses structures through one network. Its circuits index `weights`, whatever the structure."""

    def __init__(self, network: DBN) -> None:
        self._network = network
        self._unchanged = cache(unchanged)
        tables = {**network.effects, **network.draws}
        self.supports = {x: tuple(each.support for each in table.values) for x, table in tables.items()}
        self.weights = [p for table in tables.values() for each in table.values for p in each.probabilities]
        self._first_weight = dict(
            zip(tables, accumulate((sum(map(len, s)) for s in self.supports.values()), initial=0))
        )

    def __call__(self, shape: MADD) -> tuple[MADD, Circuit]:
        """The structure of the expectation, and the circuit from the given structure's slots to its own."""
        shape, circuit = self._through(shape, self._network.effects)
        for auxiliary, table in reversed(list(self._network.draws.items())):
            if auxiliary in shape.variables:
                shape, further = self._through(shape, {auxiliary: table})
                circuit = circuit.then(further)
        return shape, circuit

    def _through(self, shape: MADD, tables: Tables) -> tuple[MADD, Circuit]:
        if not any(x in tables for x in shape.variables):
            return shape, Circuit(shape.slots, (), np.arange(shape.slots))
        guides = [tables[x] if x in tables else self._unchanged(x) for x in shape.variables]
        supports = [
            self.supports[x] if x in tables else tuple(each.support for each in guide.values)
            for x, guide in zip(shape.variables, guides)
        ]
        result, circuit = computed_table.regress(
            shape, [guide.shape for guide in guides], tuple(chain.from_iterable(supports))
        )
        firsts = np.array([self._first_weight.get(x, 0) for x in shape.variables])
        weights = spans(firsts, np.array([sum(map(len, rows)) for rows in supports]))
        stages = tuple(Stage(stage.starts, stage.sources, weights[stage.weights]) for stage in circuit.stages)
        return result, Circuit(circuit.inputs, stages, circuit.outputs)


def expected(network: DBN, diagram: Diagram) -> Diagram:
    """The expected value of a numeric diagram after the network has acted, for each state before."""
    regressor = Regressor(network)
    shape, circuit = regressor(diagram.shape)
    return Diagram(
        shape, circuit.bind(np.array(regressor.weights, diagram.values.dtype))(diagram.values)
    ).simplify()
