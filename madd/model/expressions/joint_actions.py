"""The joint actions: assignments to the action atoms that the constraints allow in some state."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from madd.meta.diagram import reduce
from madd.model.expressions.description import Description
from madd.model.expressions.drafts import Drafts, TooLarge
from madd.model.expressions.terms import Term, has_actions, substitution, values_of
from madd.model.expressions.translator import Translator
from madd.runtime import limits, work

JointAction = dict[Term, Any]  # the atoms that leave their defaults, with their values

MAX_ACTIONS = 100_000
_WORK_PER_ACTION = 150  # to list it, and the least to make it


def without_barred(description: Description, constraints: Sequence[Any]) -> tuple[list[Term], list[Any]]:
    """The controls that no constraint forbids outright, and the constraints on them.

    Static facts often forbid most, which would only tangle the other constraints.
    """
    constraints = list(filter(has_actions, constraints))
    negated = (each.parts[0] for each in constraints if each.operator == "not")
    barred = {atom: 0 for atom in negated if description.defaults.get(atom) == 0}
    rest = map(substitution(barred), constraints) if barred else constraints
    return [atom for atom in description.controls if atom not in barred], list(rest)


def count_joint_actions(description: Description, budget: float = work.SECOND / 4) -> int | None:
    """How many the operators have before any is found never to apply, if this much work tells."""
    translator = Translator(description.variables, Drafts())

    def count() -> int:
        return sum(
            JointActions(description, x.precondition, translator).count() for x in description.operators
        )

    with suppress(TooLarge):
        return work.attempt(budget, count)
    return None


class JointActions:
    """The assignments to the controls that meet each constraint in some state.

    They are the paths of a diagram over action variables, taken through every atom in the diagram's order.
    """

    def __init__(self, description: Description, constraints: Sequence[Any], translator: Translator) -> None:
        atoms, constraints = without_barred(description, constraints)
        controls, self._concurrency = description.controls, description.concurrency
        self._numbers = {atom: i for i, atom in enumerate(atoms)}
        self._most = min(description.concurrency, len(atoms))
        self._atoms = sorted(atoms, key=lambda atom: controls[atom].rank)
        self._variables = [controls[atom] for atom in self._atoms]
        self._defaults = [controls[atom].position(description.defaults[atom]) for atom in self._atoms]
        step = {variable: i for i, variable in enumerate(self._variables)}
        holding = (translator(each).map(lambda value: int(value != 0)) for each in constraints)
        allowed = reduce("&", [h.max_out(*(x for x in h.variables if x not in step)) for h in holding], 1)
        self._nodes = [(step[allowed.variables[level]], below) for level, below in allowed.shape.meta.nodes()]
        self._root = allowed.shape.meta.root
        # How many atoms must still leave their defaults, at least, below each leaf and node.
        self._needs = {~slot: 0 if value else math.inf for slot, value in enumerate(allowed.values.tolist())}
        for node, (i, below) in enumerate(self._nodes):
            self._needs[node] = min(self._needs[c] + (j != self._defaults[i]) for j, c in enumerate(below))

    def listed(self) -> list[JointAction]:
        """All of them, the smaller first, and else in the order of the controls."""
        if (count := self.count()) > MAX_ACTIONS:
            amount = f"{count:,}" if count < 10**18 else f"about 10^{math.log10(count):.0f}"
            raise TooLarge(
                f"there are {amount} joint actions, which is over the limit of {MAX_ACTIONS:,}; "
                f"{'set' if math.isinf(self._concurrency) else 'lower'} max-nondef-actions in the instance, "
                "or rule some out in action-preconditions"
            )
        work.spend(_WORK_PER_ACTION * count, "listing actions")
        number = self._numbers
        found = [sorted(action, key=lambda pair: number[pair[0]]) for action in self._members()]
        found.sort(key=lambda action: (len(action), [number[atom] for atom, _ in action]))
        return [dict(action) for action in found]

    def _children(self, node: int, step: int) -> Sequence[int]:
        is_tested = node >= 0 and self._nodes[node][0] == step
        return self._nodes[node][1] if is_tested else [node] * self._variables[step].arity

    def count(self) -> int:
        most = self._most
        cost = int(most < len(self._atoms))  # a maximum that cannot be passed is not tracked
        layer = {(self._root, most): 1} if self._needs[self._root] <= most else {}
        for step, default in enumerate(self._defaults):
            work.spend(2 * len(layer), "counting actions")
            above, layer = layer, defaultdict(int)
            for (node, left), count in above.items():
                for position, child in enumerate(self._children(node, step)):
                    rest = left - cost * (position != default)
                    if self._needs[child] <= rest:
                        layer[child, rest] += count
        return sum(layer.values())

    def _members(self) -> Iterator[tuple[tuple[Term, Any], ...]]:
        stack: list[tuple[int, int, tuple[tuple[Term, Any], ...]]] = [(self._root, 0, ())]
        while stack:
            limits.check("listing actions")
            node, start, chosen = stack.pop()
            left = self._most - len(chosen)
            for step in range(start, len(self._atoms) if left else 0):
                if self._needs[node] > left:
                    break
                children, default = self._children(node, step), self._defaults[step]
                for position, child in reversed(list(enumerate(children))):
                    if position != default and self._needs[child] < left:
                        pair = self._atoms[step], values_of(self._variables[step])[position]
                        stack.append((child, step + 1, (*chosen, pair)))
                node = children[default]
            if self._needs[node] == 0:
                yield chosen
