"""The choices that a system of commands gives a state, straight from their definition."""

import math
from itertools import product
from typing import NamedTuple

from gmpy2 import mpq


class Successor(NamedTuple):
    probability: mpq
    state: tuple
    reward: mpq


def choices(system, state):
    """The successors by action number. Raises InputError where a command is at fault."""
    system.check(state)

    def value(term):
        return system.value(term, state)

    def successor(drawn, *earners):
        changes = {atom: int(value(term)) for each in drawn for atom, term in each.assignments.items()}
        return Successor(
            math.prod(mpq(value(each.probability)) for each in drawn),
            tuple(changes.get(atom, old) for atom, old in zip(system.states, state)),
            sum(value(each.rewards.get("reward", 0)) for each in (system, *earners, *drawn)),
        )

    found = []
    for first, own in zip(system.first_actions, system.synchronisations):
        for action, alternatives in enumerate(
            product(*own.participants) if value(own.enabled) else (), first
        ):
            for commands in product(*([c for c in each if value(c.guard)] for each in alternatives)):
                possible = ([x for x in c.outcomes if value(x.probability)] for c in commands)
                found.append((action, [successor(drawn, own) for drawn in product(*possible)]))
    if found and system.is_chain:
        return {0: [x._replace(probability=x.probability / len(found)) for _, own in found for x in own]}
    return dict(found) or {system.first_actions[-1]: [successor(())]}
