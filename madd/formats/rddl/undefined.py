"""Whether a model ever reaches a state in which one of its expressions is undefined.

Models rely on what cannot happen: a probability that sums over an agent's positions passes 1 only if the agent
is in two places. So such a place is an error only if it can be reached.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from madd.base.variables import Variable, spell
from madd.formats.rddl.values import Undefined
from madd.mdp.model import MDP, Action
from madd.mdp.network import Network, is_draw
from madd.meta.diagram import Diagram
from madd.runtime import limits
from madd.runtime.errors import InputError

Gaps = Mapping[str, Sequence[Diagram]]  # for each action, diagrams that are Undefined where it is, and else 0
State = dict[Variable, Any]

MAX_STEPS = 300_000  # tables read and successors listed, in one search


class _TooLarge(Exception):
    pass


def settle(mdp: MDP, gaps: Gaps) -> MDP:
    """Refuse a model that reaches a gap. If that stays unknown, actions do not apply in their gaps."""
    distinct = list(dict.fromkeys(gap for each in gaps.values() for gap in each))
    tested = {x for gap in distinct for x in gap.variables}
    conditions = [part for action in mdp.actions for part in action.precondition]
    conditions += [] if mdp.terminal is None else [mdp.terminal]
    # The first search ignores conditions on other variables, so it is quick, and can only clear the model.
    for is_exact, variables in (
        (False, tested),
        (True, tested.union(*(part.variables for part in conditions))),
    ):
        try:
            found = _Search(mdp, gaps, variables).run()
        except _TooLarge:
            continue
        if found is None:
            return mdp
        if is_exact:
            undefined, action, state = found
            raise InputError(f"{undefined.reason}, for action {action}{_where(state)}", undefined.place)
    undefined = next(value for gap in distinct for value in gap.values if value)
    note = f"{undefined.place}: {undefined.reason} in states that may be unreachable; no action applies where it meets this"
    defined = {gap: gap.map(lambda value: int(not value)) for gap in distinct}
    actions = (
        replace(a, precondition=a.precondition + tuple(defined[gap] for gap in gaps.get(a.name, ())))
        for a in mdp.actions
    )
    return replace(mdp, actions=tuple(actions), notes=(*mdp.notes, note))


def _where(state: State) -> str:
    parts = [f"{x} is {spell(value)}" for x, value in state.items()]
    return f" in a reachable state where {', '.join(parts[:6])}{', ...' * (len(parts) > 6)}" if parts else ""


class _Search:
    """A search of the model's states as seen through some variables and all that influences them."""

    def __init__(self, mdp: MDP, gaps: Gaps, variables: set[Variable]) -> None:
        self._mdp, self._steps = mdp, 0
        parents: dict[Variable, set[Variable]] = {}
        for network in {id(a.transition): a.transition for a in mdp.actions}.values():
            for x, table in (*network.effects.items(), *network.draws.items()):
                parents.setdefault(x, set()).update(table.variables)
        self._seen, stack = set(variables), list(variables)
        while stack:
            new = parents.get(stack.pop(), set()) - self._seen
            self._seen |= new
            stack.extend(new)
        self._variables = [x for x in mdp.variables if x in self._seen]
        views: dict[Any, Any] = {}
        for action in mdp.actions:
            view, own = self._view(action), tuple(gaps.get(action.name, ()))
            key = view.precondition, own, *view.transition.effects.items(), *view.transition.draws.items()
            views.setdefault(key, (view, own))
        self._actions: list[tuple[Action, tuple[Diagram, ...]]] = list(views.values())

    def _view(self, action: Action) -> Action:
        effects, draws = (
            {x: table for x, table in tables.items() if x in self._seen}
            for tables in (action.transition.effects, action.transition.draws)
        )
        return Action(action.name, Network(effects, draws), tuple(filter(self._sees, action.precondition)))

    def _sees(self, diagram: Diagram) -> bool:
        return self._seen.issuperset(diagram.variables)

    def _spend(self, steps: int) -> None:
        limits.check("looking for undefined values")
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise _TooLarge

    def run(self) -> tuple[Undefined, str, State] | None:
        """The nearest gap, with its action and the part of the state that leads to it."""
        initial, terminal = self._mdp.initial_state or {}, self._mdp.terminal
        queue = [tuple(initial[x] for x in self._variables)]
        known = set(queue)
        for values in queue:
            state = dict(zip(self._variables, values))
            if terminal is not None and self._sees(terminal) and terminal(state):
                continue
            enabled = [each for each in self._actions if all(part(state) for part in each[0].precondition)]
            for action, gaps in enabled:
                for gap in gaps:
                    if undefined := gap(state):
                        return undefined, action.name, {x: state[x] for x in gap.variables if not is_draw(x)}
            self._spend(len(self._actions))
            for action, _ in enabled:
                for successor in self._successors(action.transition, state):
                    self._spend(1)
                    if successor not in known:
                        known.add(successor)
                        queue.append(successor)
        return None

    def _successors(self, network: Network, state: State) -> Iterator[tuple[Any, ...]]:
        worlds = [state]
        for draw, table in network.draws.items():
            worlds = [{**world, draw: i} for world in worlds for i in table(world).support]
            self._spend(len(worlds))
        for world in worlds:
            self._spend(len(network.effects))
            yield from product(
                *(
                    [x.values[i] for i in network.effects[x](world).support]
                    if x in network.effects
                    else [world[x]]
                    for x in self._variables
                )
            )
