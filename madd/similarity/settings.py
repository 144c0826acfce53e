"""What is reported beside a verdict: the start, the horizon, the discount and the objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from madd.model.mdp import MDP, Action
from madd.similarity.deciding.profile import pays_at_horizon
from madd.similarity.deciding.verdicts import Finding
from madd.similarity.matching.closeness import TOLERANCE, same_discount
from madd.similarity.matching.form import Form
from madd.similarity.matching.renaming import Prover, Renaming, labelling
from madd.similarity.reducing.maps import Merged


class Setting(NamedTuple):
    """What models `a` and `b` have, and whether that is the `same`: None for starts with no mapping to go by."""

    a: Any
    b: Any
    same: bool | None


def settings(a: MDP, b: MDP, finding: Finding) -> dict[str, Setting]:
    def compared(read: Callable[[MDP], Any]) -> Setting:
        return Setting(read(a), read(b), read(a) == read(b))

    starts = (x.initial and ("a distribution" if x.initial_state is None else "one state") for x in (a, b))
    found = {
        "initial": Setting(next(starts), next(starts), _starts_correspond(a, b, finding)),
        "horizon": compared(lambda mdp: mdp.horizon),
        "final reward": compared(lambda mdp: "paid at the horizon" if pays_at_horizon(mdp) else None),
        "discount": Setting(float(a.discount), float(b.discount), same_discount(a.discount, b.discount)),
        "objective": compared(lambda mdp: mdp.objective),
    }
    if a.must_act != b.must_act and (a.may_get_stuck or b.may_get_stuck):
        found["dead ends"] = compared(lambda mdp: "forbidden" if mdp.must_act else "allowed")
    return found


def _starts_correspond(a: MDP, b: MDP, finding: Finding) -> bool | None:
    if a.initial is None or b.initial is None:
        return a.initial is b.initial
    if isinstance(model_map := finding.model_map, Merged):
        return bool(np.allclose(model_map.here.start, model_map.there.start, rtol=TOLERANCE, atol=0))  # type: ignore[arg-type]
    if finding.mapping is None:
        return None
    # They are compared as models whose one action draws the first state.
    first, second = (graph.form.mdp for graph in finding.graphs)
    assert first.initial and second.initial
    networks = finding.mapping.network(first.initial), second.initial
    mine, theirs = (Form.of(MDP("", second.variables, (Action("start", each),))) for each in networks)
    names = Renaming.by_name(mine.variables, theirs.variables)
    same = bool(names and Prover(theirs, labelling(mine, theirs))(mine, names))
    return same if same or (mine.is_normal and theirs.is_normal) else None
