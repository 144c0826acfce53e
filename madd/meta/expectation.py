"""The expectation of a shape whose variables are independent, as an abstract result."""

import numpy as np

from madd.base.layers import layers
from madd.base.structure import MADD, MMADD
from madd.meta.circuit import Circuit, Stage, offsets
from madd.meta.knowledge_base import cache, validation


def expectation(shape: MADD) -> Circuit:
    """The circuit from a shape's slots to their mean, from the knowledge base in use if that has it.

    Its weights are the probabilities of each variable's values, end to end and from the root down.
    """
    meta = shape.meta
    fit = validation.Fit(
        Circuit, lambda found: validation.check_circuit(found, meta.slots, sum(meta.arities), 1)
    )
    return cache.current().recall(("expectation", meta.digest), lambda: _expand(meta), shape.variables, fit)


def _expand(meta: MMADD) -> Circuit:
    """A sum for each node, and a stage for each placeholder from the last to the first."""
    cells = np.append(np.zeros(len(meta.levels), int), np.arange(meta.slots)[::-1])  # by child
    firsts, filled, stages = offsets(meta.arities), meta.slots, []
    for level, nodes, rows in layers(meta):
        weights = np.tile(np.arange(firsts[level], firsts[level + 1]), len(nodes))
        stages.append(Stage(np.arange(0, rows.size + 1, rows.shape[1]), cells[rows.ravel()], weights))
        cells[nodes] = filled + np.arange(len(nodes))
        filled += len(nodes)
    return Circuit(meta.slots, tuple(stages), cells[[meta.root]])
