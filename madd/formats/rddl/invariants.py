"""Enforcing the state invariants that may be broken."""

from collections.abc import Sequence
from dataclasses import replace

from madd.formats.rddl.search import Search
from madd.mdp.model import MDP, Condition
from madd.meta.diagram import Diagram
from madd.runtime import limits

MAX_CHOICES = 100_000  # in the search that spares a model the test of those that always hold
MAX_JOINED = 100_000  # the product of the sizes of two invariants' diagrams that are made one


def end_at_breaches(mdp: MDP, breaches: Sequence[Diagram], inside: Condition) -> MDP:
    """The model whose episodes end, as pyRDDLGym's do, where it breaks an invariant.

    `breaches` are like gaps, and Undefined where an invariant fails. One diagram for them all can be
    exponentially larger than they are, so those that do not fit into `terminal` become preconditions of
    every action: an episode also ends where no action applies. So do the conditions that integers are `inside`
    their bounds: the logic goes on from terminal states, and must not count on from a value that stands for many.
    """
    search = Search(mdp, {action.name: breaches for action in mdp.actions}, MAX_CHOICES)
    endings, notes = [] if mdp.terminal is None else [mdp.terminal], list[str]()
    for cone, wanted in search.cones():
        is_searched = search.budget >= len(mdp.actions)
        doubt = search.doubt(cone, wanted) if is_searched else None
        if is_searched and doubt is None:
            continue
        if doubt and doubt.is_certain:
            notes = notes or [f"{doubt.error}; episodes end there"]
        for broken in map(search.indicator, wanted):
            limits.check("enforcing the invariants")
            if endings and endings[-1].size * broken.size <= MAX_JOINED:
                endings[-1] |= broken
            else:
                endings.append(broken)
    if not endings:
        return mdp
    actions = mdp.actions
    if kept := (*inside, *(~each for each in endings[1:])):
        limits.reserve(8 * len(kept) * len(actions), "enforcing the invariants")
        actions = tuple(replace(each, precondition=each.precondition + kept) for each in actions)
    return replace(mdp, actions=actions, terminal=endings[0], notes=(*mdp.notes, *notes))
