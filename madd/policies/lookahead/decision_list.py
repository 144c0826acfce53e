"""Rules in order, of which the first that matches a state gives its action."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.policies.rules import Rule
from madd.runtime import work
from madd.runtime.kernels import Loop


class DecisionList(NamedTuple):
    """Rule i needs the facts `tests[starts[i] : starts[i + 1]]`, which number the variables' values end to end."""

    actions: Indices
    starts: Indices
    tests: Indices

    def rules(self, variables: Sequence[Variable], names: Sequence[str]) -> Iterator[Rule]:
        facts = [(x, [i]) for x in variables for i in range(x.arity)]
        for action, tests in zip(self.actions, np.split(self.tests, self.starts[1:-1])):
            yield Rule([facts[each] for each in tests], names[action])

    def overrule(self, marginals: Vector, chosen: Indices) -> None:
        """Change the action `chosen` in each state that matches a rule."""
        size = len(chosen) * len(self.actions)
        work.spend(20 + size / 200, "matching rules")
        _match(size, self, np.ascontiguousarray(marginals.T > 0), chosen)


@Loop
def _match(rules: Any, facts: Any, chosen: Any) -> None:
    for row in range(len(chosen)):
        for rule in range(len(rules.actions)):
            t, end = rules.starts[rule], rules.starts[rule + 1]
            while t < end and facts[row, rules.tests[t]]:
                t += 1
            if t == end:
                chosen[row] = rules.actions[rule]
                break
