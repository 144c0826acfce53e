"""The generator that suits a model."""

import math
from collections.abc import Sequence

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.model.dbn import DBN
from madd.model.expressions.joint_actions import count_joint_actions
from madd.model.mdp import MDP, Action
from madd.runtime import work
from madd.runtime.clock import setting_up
from madd.statespace.diagrams.generator import DiagramGenerator
from madd.statespace.generator import NextStateGenerator, Simulator
from madd.statespace.tabular import MatrixSimulator

_FEW_ACTIONS = 300
_LISTING = 2 * work.SECOND


def generator_of(mdp: MDP, variables: Sequence[Variable] | None = None) -> NextStateGenerator:
    """The model's successors over all its variables, or over some that no other one influences."""
    if mdp.commands:
        with setting_up():
            from madd.statespace.commands.generator import CommandGenerator
        return CommandGenerator(mdp.commands)
    return DiagramGenerator(mdp, mdp.variables if variables is None else variables)


def simulator_of(mdp: MDP) -> Simulator:
    """The model's generator; but its terms serve where joint actions are many, or diagrams take long to make."""
    terms = mdp.description
    if mdp.matrices:
        return MatrixSimulator(mdp.variables, mdp.matrices)
    if terms is None or len(terms.operators) != 1 or terms.operators[0].name:
        return generator_of(mdp)
    count = None if mdp.horizon is None else count_joint_actions(terms)
    # Only a generator sees that an episode will stay where it is, which matters if there is no horizon.
    if (mdp.horizon is None or (count is not None and count <= _FEW_ACTIONS)) and mdp.is_listable(_LISTING):
        return generator_of(mdp)
    from madd.statespace.factored import FactoredSimulator

    factored = FactoredSimulator(mdp)
    return factored if factored.legal.is_complete or not mdp.is_listable(math.inf) else generator_of(mdp)


def first_states(mdp: MDP, count: int, random: "np.random.Generator") -> Indices:
    """So many states from the initial distribution, or drawn uniformly for a model without one."""
    start = Action("start", mdp.initial or DBN.uniform(mdp.variables))
    blank = np.zeros((count, len(mdp.variables)), np.int32)
    return generator_of(MDP(mdp.name, mdp.variables, (start,))).sample(blank, np.zeros(count, int), random)[0]
