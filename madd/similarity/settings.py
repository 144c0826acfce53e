"""What is reported beside a verdict: the start, the horizon, the discount and the objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from madd.model.mdp import MDP, Action
from madd.similarity.deciding.profile import pays_at_horizon
from madd.similarity.deciding.verdicts import Finding
from madd.similarity.matching.closeness import TOLERANCE, same_discount
from madd.similarity.matching.form import Form
from madd.similarity.matching.renaming import Prover, Renaming, labelling, renamed
from madd.similarity.reducing.maps import Merged, Renamed


@dataclass(frozen=True)
class Setting:
    """`same` is None for starts that there is no mapping to compare by."""

    a: Any
    b: Any
    same: bool | None


def settings(a: MDP, b: MDP, finding: Finding) -> dict[str, Setting]:
    endings = [_ending(each) for each in (a, b)]
    rules = (
        {"dead ends": Setting(_rule(a), _rule(b), False)}
        if a.must_act != b.must_act and (a.may_get_stuck or b.may_get_stuck)
        else {}
    )
    return {
        "initial": Setting(_start(a), _start(b), _starts_correspond(a, b, finding)),
        "horizon": Setting(a.horizon, b.horizon, a.horizon == b.horizon),
        "final reward": Setting(endings[0], endings[1], endings[0] == endings[1]),
        "discount": Setting(float(a.discount), float(b.discount), same_discount(a.discount, b.discount)),
        "objective": Setting(a.objective, b.objective, a.objective == b.objective),
        **rules,
    }


def _rule(mdp: MDP) -> str:
    return "forbidden" if mdp.must_act else "allowed"


def _ending(mdp: MDP) -> str | None:
    return "paid at the horizon" if pays_at_horizon(mdp) else None


def _start(mdp: MDP) -> str | None:
    if mdp.initial is None:
        return None
    return "a distribution" if mdp.initial_state is None else "one state"


def _starts_correspond(a: MDP, b: MDP, finding: Finding) -> bool | None:
    bridge = finding.bridge
    if a.initial is None or b.initial is None:
        return a.initial is b.initial
    if isinstance(bridge, Merged):
        return bool(np.allclose(bridge.here.start, bridge.there.start, rtol=TOLERANCE, atol=0))  # type: ignore[arg-type]
    if not isinstance(bridge, Renamed):
        return None
    first, second = (_starting(graph.form.mdp) for graph in finding.graphs)
    assert finding.mapping is not None
    variables = {x: finding.mapping.variables[x] for x in first.variables}
    mine, theirs = Form.of(renamed(first, Renaming(variables, finding.mapping.positions))), Form.of(second)
    names = Renaming.by_name(mine.variables, theirs.variables)
    same = bool(names and Prover(theirs, labelling(mine, theirs))(mine, names))
    return same if same or (mine.is_normal and theirs.is_normal) else None


def _starting(mdp: MDP) -> MDP:
    """The model whose one action draws the first state."""
    assert mdp.initial is not None
    return MDP(mdp.name, mdp.variables, (Action("start", mdp.initial),))
