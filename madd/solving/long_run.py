"""Where a policy spends its time in the long run, and the mean of any expression over that time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import substitute
from madd.meta.rows import slots_at
from madd.model.mdp import MDP
from madd.model.query import Asked, query_of
from madd.model.states import State, row_of, state_of
from madd.policies.following import chooser_of, posed
from madd.policies.tables import state_columns
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.runtime.results import Result, Tabular, beside
from madd.runtime.text import counted
from madd.solving.evaluation import followed, induced_chain
from madd.solving.explicit.backups import Explicit
from madd.solving.explicit.flattening import Flattened
from madd.solving.explicit.matrices import Tabulated
from madd.solving.topological.visits import long_run_shares


@dataclass(frozen=True, eq=False, repr=False)
class LongRun(Result, Tabular):
    """The `shares` of all steps that a policy spends in each of the `states`, which are rows of value indices.

    An episode that ends stays in its last state. An expression is a builder's, a Diagram, a function of the state,
    or the name of a variable or a label, or "VARIABLE=VALUE".
    """

    mdp: MDP
    states: Indices
    shares: Vector

    _keys = "states shares"

    def columns(self) -> dict[str, Any]:
        """Each state with its share."""
        order, variables = np.lexsort((self.shares, *self.states.T[::-1])), self.mdp.variables
        return beside(state_columns(variables, variables, self.states[order]), {"share": self.shares[order]})

    def probability(self, state: State) -> float:
        """The share of the steps that are spent in one state."""
        return float(self.shares[(self.states == row_of(self.mdp.variables, state)).all(axis=1)].sum())

    def distribution(self, expression: Any) -> dict[Any, float]:
        """The share of the steps at which the expression has each value."""
        values, slots = self._evaluated(expression)
        found: dict[Any, float] = defaultdict(float)
        for value, share in zip(values, np.bincount(slots, self.shares).tolist()):
            for outcome, chance in getattr(value, "chances", {value: 1}).items() if share else ():
                outcome, chance = substitute([outcome, chance], self.mdp.parameters)
                found[outcome] += share * float(chance)
        return dict(found)

    def mean(self, expression: Any) -> float:
        """The expression's mean over all steps. That of a condition is the share of steps at which it holds."""
        found = self.distribution(expression)
        try:
            return sum(share * float(0 + value) for value, share in found.items())
        except TypeError:
            raise InputError(f"expected numbers to take the mean of, found {list(found)!r:.60}") from None

    def _evaluated(self, expression: Any) -> tuple[Any, Indices]:
        """The values that it can have, and the place of each state's among them."""
        mdp = self.mdp
        if isinstance(expression, str) and expression in mdp.variables:
            return mdp.variable(expression).values, self.states[:, mdp.variable(expression).number]
        if isinstance(expression, str):
            expression = reduce("&", mdp.condition(expression), 1)
        if isinstance(diagram := getattr(expression, "diagram", expression), Diagram):
            for variable in diagram.variables:
                if mdp.variable(variable) != variable:
                    raise InputError(f"the expression's '{variable}' has other values than the model's")
            return diagram.values, slots_at(diagram.shape, mdp.variables, self.states)
        if not callable(expression):
            raise InputError(
                f"expected an expression, a name or a function of the state, found {expression!r:.40}"
            )
        values = []
        for row in self.states:
            limits.check("evaluating the expression")
            values.append(expression(state_of(mdp.variables, row)))
        return values, np.arange(len(values))

    def __repr__(self) -> str:
        return f"LongRun({self.mdp.name!r}, {counted(len(self.shares), 'state')})"


def long_run(mdp: MDP, policy: Any, **asked: Unpack[Asked]) -> LongRun:
    """The share of all steps that a policy spends in each state of `mdp`, as a LongRun.

    The policy is any that `evaluate` takes, and that does not depend on the step. The shares are the limit of those
    over the first n steps, which periodic chains have too. What is `asked` is as for `solve`. It may give a `start`,
    and else a Solution brings its own. Without any start, all states are equally likely at first.
    """
    query = replace(query_of(asked), objective="average-reward")
    if query.start is None and (solved := getattr(policy, "problem", None)):
        query = replace(query, start=solved.query.start)
    problem = posed(mdp, getattr(policy, "policy", policy), query)
    model, chooser = problem.mdp, chooser_of(problem.mdp, policy)
    if chooser.stepwise:
        raise InputError("a policy that depends on the step has no long run")
    bellman: Explicit
    if (chain := induced_chain(problem, chooser)) and chain.mdp.matrices:
        # Shares come with no proved bound, so the doubles may count as exact.
        bellman = Tabulated(chain, replace(chain.mdp.matrices, roundoff=0.0))
    else:
        bellman = followed(problem, replace(chooser, reads=lambda: model.variables), model.initial is None)
    flat, explored = Flattened(bellman), bellman.explored
    presence = np.zeros(flat.mdp.vertices)
    if model.initial is None:
        presence[flat.states] = 1 / len(explored)
    else:
        np.add.at(presence[flat.states], *bellman.initial)
    shares = long_run_shares(flat.mdp, flat.numbers, flat.steps, presence)[flat.states]
    states = bellman.generator.layout.unpack(explored.states[:, shares > 0])
    order = np.lexsort(states.T[::-1]) if model.variables else slice(None)
    return LongRun(mdp, states[order], shares[shares > 0][order])
