"""The diagrams of a flat model, made from its matrices when they are read. The float 0.7 becomes 7/10."""

from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact
from madd.meta.operators import objects
from madd.model.dbn import DBN
from madd.model.deferred import Deferred
from madd.model.distribution import Distribution
from madd.model.matrices import Matrices
from madd.model.mdp import Action, Condition, Sum
from madd.runtime import limits, work

_WORK_PER_NUMBER, _BYTES_PER_STATE = 3, 400


def action_of(matrices: Matrices, variable: Variable, number: int, name: str) -> Action:
    def part(make: Any) -> Any:
        return Deferred(make, matrices, variable, number, is_portable=True)

    return Action(name, part(_transition), part(_precondition), part(_reward))


def indicator(variable: Variable, mask: Vector) -> Diagram:
    return Diagram.table(variable, mask.astype(int).tolist())


def _choices(matrices: Matrices, action: int) -> tuple[Indices, Indices]:
    """The states in which an action applies, and its choice in each."""
    own = np.flatnonzero(matrices.actions == action)
    return matrices.starts.searchsorted(own, "right") - 1, own


def _precondition(matrices: Matrices, variable: Variable, action: int) -> Condition:
    applies = np.bincount(_choices(matrices, action)[0], minlength=variable.arity) > 0
    return () if applies.all() else (indicator(variable, applies),)


def _reward(matrices: Matrices, variable: Variable, action: int) -> Sum:
    states, own = _choices(matrices, action)
    distinct, which = np.unique(
        np.bincount(states, matrices.rewards[own], variable.arity), return_inverse=True
    )
    work.spend(_WORK_PER_NUMBER * len(distinct), "building diagrams")
    return (Diagram.table(variable, objects(map(exact, distinct))[which].tolist()),) if distinct.any() else ()


def _transition(matrices: Matrices, variable: Variable, action: int) -> DBN:
    """A state stays where the action does not apply. Most models repeat a few patterns of probabilities."""
    limits.reserve(_BYTES_PER_STATE * variable.arity, "building diagrams")
    states, own = _choices(matrices, action)
    found = list(Distribution.certain(0).moved(zip(range(variable.arity))))
    rows, patterns = matrices.rows[own], dict[bytes, Distribution]()
    firsts, lasts = matrices.indptr[rows].tolist(), matrices.indptr[rows + 1].tolist()
    for state, first, last in zip(states.tolist(), firsts, lasts):
        chances = matrices.probabilities[first:last]
        if (pattern := patterns.get(key := chances.tobytes())) is None:
            work.spend(_WORK_PER_NUMBER * len(chances), "building diagrams")
            pattern = patterns[key] = Distribution.checked(enumerate(map(exact, chances.tolist())))
        elif not state & 0xFFF:
            work.spend(_WORK_PER_NUMBER * 0x1000, "building diagrams")
        (found[state],) = pattern.moved([tuple(matrices.successors[first:last].tolist())])
    return DBN.of({variable: Diagram.table(variable, found)})
