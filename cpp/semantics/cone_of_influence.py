"""Leaving out the effects that cannot reach what a question asks about in the steps that remain."""

import math
from collections.abc import Iterable, Sequence

from cpp.semantics.vocabulary import Vocabulary
from cpp.syntax.formula import Atom, Formula, Is, Modal, Term, actions_in, subformulas, terms_of
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN, is_auxiliary
from madd.model.distribution import Distribution
from madd.model.mdp import Action
from madd.runtime import limits
from madd.runtime.recursion import Recursion, each, recursive

_FORGOTTEN = Diagram.constant(Distribution.certain(0))  # setting a variable sums it out of its factor


class ConeOfInfluence:
    """What matters to some terms. A belief that is updated by the `narrowed` actions gives them their true values."""

    def __init__(self, vocabulary: Vocabulary, terms: Sequence[Term]) -> None:
        names = dict.fromkeys(name for plan, body in terms for name in (*plan, *actions_in(body)))
        actions, parts = list(map(vocabulary.action, names)), subformulas(*(body for _, body in terms))
        tests = [vocabulary.test(part) for part in parts if isinstance(part, Atom | Is)]
        tests += (action.precondition for action in actions)
        read = [x for conjunction in tests for test in conjunction for x in test.variables]
        self._steps = max(map(recursive(_longest_history), terms))
        self._delays = _delays(read, [action.transition for action in actions])

    def narrowed(self, actions: Iterable[Action], taken: int) -> list[Action]:
        """The actions that follow so many steps, with fixed values for the variables that no longer matter."""
        return [self._narrowed(action, self._steps - i) for i, action in enumerate(actions, taken + 1)]

    def _narrowed(self, action: Action, left: int) -> Action:
        network = action.transition
        idle = {x: _FORGOTTEN for x in network.effects if self._delays.get(x, math.inf) > left}
        if not idle:
            return action
        return Action(action.name, DBN({**network.effects, **idle}, network.draws), action.precondition)


def _longest_history(part: Formula | Term) -> Recursion[Formula | Term, int]:
    if isinstance(part, Modal | Term):
        return len(part.plan) + (yield part.body)
    inner: Sequence[Formula | Term] = terms_of(part) or part.children
    return max((yield from each(inner)), default=0)


def _delays(read: Iterable[Variable], networks: Iterable[DBN]) -> dict[Variable, int]:
    """For each variable that can affect those that are read, the fewest steps that this takes."""
    writers: dict[Variable, list[tuple[DBN, set[Variable]]]] = {}
    for network in networks:
        writer = network, set[Variable]()  # with the draws that have been followed
        for variable in network.effects:
            writers.setdefault(variable, []).append(writer)
    delays = dict.fromkeys(read, 0)
    queue = list(delays)
    for variable in queue:
        limits.check("finding the variables that matter")
        for network, followed in writers.get(variable, ()):
            parents = list(network.effects[variable].variables)
            for parent in parents:
                if is_auxiliary(parent) and parent not in followed:
                    followed.add(parent)
                    parents.extend(network.draws[parent].variables)
                elif not is_auxiliary(parent) and parent not in delays:
                    delays[parent] = delays[variable] + 1
                    queue.append(parent)
    return delays
