"""A model as a graph of its variables, actions and reward terms."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.action import Action
from madd.model.dbn import is_auxiliary, is_unchanged, summed_out, unchanged
from madd.runtime.clock import setting_up
from madd.runtime.work import spend

Users = dict[Diagram, list[Action]]  # the actions under which a variable has each of its CPTs


def marginal_cpts(variables: Iterable[Variable], actions: Iterable[Action]) -> dict[Variable, Users]:
    """Each variable's CPTs with auxiliary variables summed out. Actions that leave it alone are not listed."""
    found: dict[Variable, Users] = {x: {} for x in variables}

    @cache
    def users(x: Variable, cpt: Diagram, *auxiliary: tuple[Variable, Diagram]) -> list[Action]:
        return [] if is_unchanged(x, cpt := summed_out(cpt, auxiliary)) else found[x].setdefault(cpt, [])

    plain: dict[tuple[Variable, int], list[Action]] = {}  # most actions hold the very same CPTs
    for action in actions:
        network = action.transition
        spend(5 + len(network.effects) / 2, "finding dependencies")
        for x, cpt in network.effects.items():
            if network.draws and any(map(is_auxiliary, cpt.variables)):
                users(x, cpt, *network.draws.items()).append(action)
            else:
                (plain.get((x, id(cpt))) or plain.setdefault((x, id(cpt)), users(x, cpt))).append(action)
    return found


def usual_cpt(x: Variable, users: Users, actions: int) -> Diagram:
    """The CPT that most of the model's `actions` give a variable."""
    commonest = max(users, key=lambda cpt: len(users[cpt]), default=None)
    if commonest is None or len(users[commonest]) <= actions - sum(map(len, users.values())):
        return unchanged(x)
    return commonest


def to_networkx(mdp: Any) -> Any:
    """See `MDP.to_networkx`."""
    with setting_up():
        import networkx as nx
    graph = nx.DiGraph(name=mdp.name)

    def label(diagram: Diagram) -> dict[str, Any]:
        return {"diagram": diagram, "mmadd": diagram.shape.meta}

    def link(diagram: Diagram, node: Any, kind: str) -> None:
        graph.add_edges_from(((x.name, node) for x in diagram.variables), kind=kind)

    @cache
    def term(kind: str, diagram: Diagram) -> tuple[str, int]:
        graph.add_node(node := (kind, term.cache_info().currsize), kind=kind, **label(diagram))
        link(diagram, node, "argument")
        return node

    graph.add_nodes_from((x.name, {"kind": "variable", "values": x.values}) for x in mdp.variables)
    graph.add_nodes_from((("action", action.name) for action in mdp.actions), kind="action")
    for x, users in marginal_cpts(mdp.variables, mdp.actions).items():
        graph.add_node(x.name, **label(usual := usual_cpt(x, users, len(mdp.actions))))
        if usual in users and sum(map(len, users.values())) < len(mdp.actions):
            users[unchanged(x)] = [each for each in mdp.actions if x not in each.transition.effects]
        for cpt in (usual, *users):
            link(cpt, x.name, "parent")
        for cpt in filter(usual.__ne__, users):
            edges = ((("action", each.name), x.name) for each in users[cpt])
            graph.add_edges_from(edges, kind="effect", **label(cpt))
    terminal = () if mdp.terminal is None else (mdp.terminal,)
    wholes = {"reward": mdp.reward, "final reward": mdp.final_reward, "goal": mdp.goal, "terminal": terminal}
    for kind, diagrams in wholes.items():
        for diagram in diagrams or ():
            term(kind, diagram)
    for action in mdp.actions:
        for conjunct in action.precondition:
            link(conjunct, ("action", action.name), "precondition")
        graph.add_edges_from(
            ((("action", action.name), term("reward", x)) for x in action.reward), kind="earns"
        )
    return graph
