"""A planning problem on packed states: only what bears on the goal, in parts that do not interact."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property

from cpp.planning.goals import Goal
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.dbn import is_auxiliary
from madd.model.mdp import Action
from madd.runtime import limits
from madd.statespace.packed.effort import count
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.task import PackedTask
from madd.statespace.packed.trees import bits, linked, union


class Task(PackedTask):
    """The operators, the goal, and the first belief: the bits in `known`, and the checker's `factors`."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.reading = goal, goal.model.preconditions
        belief = goal.model.belief
        # An agent learns from an action that might have failed, even if it changes nothing.
        variables, actions = _relevant(goal, goal.is_epistemic and self.reading == "lose")
        super().__init__(goal.model.mdp.variables, goal.wanted, actions, variables)
        forest, self.is_whole = self.forest, len(variables) == len(self.variables)
        self._wide = sum(forest.fields[x].mask for x in self.variables if x.arity > 2)
        self.known = sum(
            part << forest.fields[x].shift
            for x, part in zip(self.variables, belief.parts)
            if isinstance(part, int) and x in variables
        )
        self.factors = [
            factor.without(x for x in factor.variables if x not in variables)
            for factor in belief.factors
            if not variables.isdisjoint(factor.variables)
        ]

    def widened(self, mask: int) -> int:
        """The mask of all variables that have a bit in this one."""
        for shift in bits(mask & self._wide):
            mask |= self.masks[shift]
        return mask

    @cached_property
    def factor_masks(self) -> list[int]:
        return [sum(self.forest.fields[x].mask for x in factor.variables) for factor in self.factors]

    @cached_property
    def _by_precondition(self) -> list[tuple[int, int, list[Operator]]]:
        groups: dict[tuple[int, int], list[Operator]] = {}
        for operator in self.operators:
            groups.setdefault(operator.precondition[:2], []).append(operator)
        return [(mask, value, operators) for (mask, value), operators in groups.items()]

    def candidates(self, known: int, uncertain: int, avoided: int = 0) -> list[Operator]:
        """The operators that need no literal which is known to be false, and touch nothing in `avoided`."""
        fixed = ~uncertain
        groups = [
            operators
            for mask, value, operators in self._by_precondition
            if not (known ^ value) & mask & fixed and not mask & avoided
        ]
        count(sum(map(len, groups)))
        return [operator for operators in groups for operator in operators if not operator.scope & avoided]

    @cached_property
    def has_doubtful_preconditions(self) -> bool:
        """Whether some precondition might hold in only some of the possible states."""
        doubtful, before = sum(self.factor_masks), -1
        tested = union(operator.precondition.reads for operator in self.operators)
        while doubtful != before and not doubtful & tested:
            before = doubtful
            for operator in self.operators:
                for field, tree in operator.tables:
                    if tree.scale > 1 or tree.reads & doubtful or tree.reads >> self.forest.width:
                        doubtful |= field.mask
        return bool(doubtful & tested)

    @property
    def may_lose_mass(self) -> bool:
        return self.reading == "lose" and self.has_doubtful_preconditions

    def parts(self) -> list["Task"]:
        """Tasks that share no variable. A plan's probability is the product of those of its steps in each."""
        if self.goal.is_epistemic or self.forest.false in self.wanted.trees:
            return [self]
        scopes = linked(dict.fromkeys(self._links()))
        return list(map(self._within, scopes)) if len(scopes) > 1 else [self]

    def _links(self) -> Iterator[int]:
        yield from (operator.scope for operator in self.operators)  # first, as they leave the fewest groups
        yield from self.factor_masks
        yield from (tree.reads for tree in self.wanted.trees)
        yield from (self.masks[shift] for shift in bits(self.wanted.mask))

    def _within(self, scope: int) -> "Task":
        limits.check("preparing the search")
        part = copy(self)
        for name in ("factor_masks", "_by_precondition", "has_doubtful_preconditions"):
            vars(part).pop(name, None)
        part.wanted, part.known = self.wanted.within(scope), self.known & scope
        part.operators = [operator for operator in self.operators if operator.scope & scope]
        part.factors = [factor for factor, mask in zip(self.factors, self.factor_masks) if mask & scope]
        return part


def _relevant(goal: Goal, failures_inform: bool) -> tuple[set[Variable], list[Action]]:
    """The variables that can bear on the goal, and the actions that can change one of them."""
    actions = goal.model.mdp.actions
    writers: dict[Variable, list[tuple[int, Diagram]]] = {}
    for number, action in enumerate(actions):
        limits.check("preparing the search")
        for x, table in action.transition.effects.items():
            writers.setdefault(x, []).append((number, table))
    used = [failures_inform and bool(action.precondition) for action in actions]
    waiting = [*goal.tested, *(d for action, use in zip(actions, used) if use for d in action.precondition)]
    variables: set[Variable] = set()
    while waiting:
        for x in waiting.pop().variables:
            if x not in variables and not is_auxiliary(x):
                variables.add(x)
                for number, table in writers.get(x, ()):
                    waiting += (
                        table,
                        *actions[number].transition.draws.values(),
                        *actions[number].precondition,
                    )
                    used[number] = True
    return variables, [action for action, use in zip(actions, used) if use]
