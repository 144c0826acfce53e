"""From a model and the names of some parameters to the class in which those are open."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from madd.mdp.classes.slots import open_slots
from madd.mdp.model import MDP
from madd.runtime.errors import InputError

_SLOT = re.compile(r"P\(.*=.*\|.*\)(#\d+)?|(R|F|R\(.*\))(#\d+)?")


def opened(mdp: MDP, names: Sequence[str]) -> MDP:
    """The class over these names: parameters that are open, that the model's file can leave open, or slots."""
    missing = [name for name in names if name not in mdp.parameters]
    if missing and mdp.origin is not None:
        try:
            return mdp.origin(leave_open=[*mdp.parameters, *missing])
        except InputError:
            if not any(map(_SLOT.fullmatch, missing)):
                raise
    return open_slots(mdp, missing) if missing else mdp


def natural_class(mdp: MDP) -> MDP:
    """The class over the open parameters; failing those, the ones that the file could leave open; else the slots.

    Of the file's, those at 0 are left out: their effect is 0, and opening one can add many reachable states.
    """
    if mdp.parameters:
        return mdp
    families = _smooth(mdp)
    names = [name for family in families for name, value in family.parameters.items() if value != 0]
    if not names:
        return open_slots(mdp)
    return families[0] if names == list(families[0].parameters) else opened(mdp, names)


def _smooth(mdp: MDP) -> list[MDP]:
    """Classes over the file's parameters on which no test depends: one for all, or else one for each."""
    if not (mdp.adjustable and mdp.origin):
        return []
    with suppress(InputError):
        return [mdp.origin(leave_open=mdp.adjustable)]
    families = []
    for _, atoms in groupby(mdp.adjustable, lambda name: name.partition("(")[0]):
        with suppress(InputError):
            families.append(mdp.origin(leave_open=list(atoms)))
    return families
