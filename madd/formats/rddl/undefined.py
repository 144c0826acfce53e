"""Whether a model ever reaches a state in which one of its expressions is undefined.

Models rely on what cannot happen: a probability that sums over an agent's positions passes 1 only if the
agent is in two places. So such a place is an error only if it can be reached.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from operator import methodcaller
from typing import Any

from madd.base.variables import Variable, spell
from madd.formats.rddl.values import Undefined
from madd.mdp.model import MDP, Condition
from madd.mdp.network import Network
from madd.meta.diagram import Diagram
from madd.runtime import limits
from madd.runtime.errors import InputError

Gaps = Mapping[str, Sequence[Diagram]]  # for each action, diagrams that are Undefined where it is, and else 0
State = dict[Variable, Any]
Moves = dict[Any, dict[Condition, str]]  # for tables and gaps, the conditions of actions that have them

MAX_STEPS = 300_000  # tables read and successors listed, in one search


class _TooLarge(Exception):
    pass


def settle(mdp: MDP, gaps: Gaps) -> MDP:
    """Refuse a model that reaches a gap. Where that stays unknown, actions do not apply in their gaps."""
    parents: dict[Variable, set[Variable]] = {}
    for action in mdp.actions:
        for x, table in (*action.transition.effects.items(), *action.transition.draws.items()):
            parents.setdefault(x, set()).update(table.variables)
    cones: dict[frozenset[Variable], dict[Diagram, None]] = {}
    for gap in dict.fromkeys(gap for each in gaps.values() for gap in each):
        cones.setdefault(_closure(gap.variables, parents), {})[gap] = None
    conditions = [part for action in mdp.actions for part in action.precondition]
    conditions += [] if mdp.terminal is None else [mdp.terminal]
    tested = {x for part in conditions for x in part.variables}
    search = _Search(mdp, gaps)
    doubtful: dict[Diagram, Diagram] = {}
    for cone, wanted in cones.items():
        try:
            # The first search ignores conditions on other variables: it is quick, but can only acquit.
            if search.find(wanted, cone) and (error := search.find(wanted, _closure(cone | tested, parents))):
                raise error
        except _TooLarge:
            doubtful |= {gap: gap.map(lambda value: int(not value)) for gap in wanted}
    if not doubtful:
        return mdp
    first = next(value for gap in doubtful for value in gap.values if value)
    note = f"{first.place}: {first.reason} in states that may be unreachable; actions do not apply there"
    actions = []
    for action in mdp.actions:
        defined = (doubtful[gap] for gap in gaps.get(action.name, ()) if gap in doubtful)
        actions.append(replace(action, precondition=(*action.precondition, *defined)))
    return replace(mdp, actions=tuple(actions), notes=(*mdp.notes, note))


def _closure(variables: Iterable[Variable], parents: dict[Variable, set[Variable]]) -> frozenset[Variable]:
    """The variables, and all that influence them."""
    seen, stack = set(variables), list(variables)
    while stack:
        new = parents.get(stack.pop(), set()) - seen
        seen |= new
        stack.extend(new)
    return frozenset(seen)


def _error(undefined: Undefined, action: str, state: State) -> InputError:
    parts = [f"{x} is {spell(value)}" for x, value in state.items()]
    where = f" in a reachable state where {', '.join(parts[:6])}{', ...' * (len(parts) > 6)}" if parts else ""
    return InputError(f"{undefined.reason}, for action {action}{where}", undefined.place)


class _Search:
    """Breadth-first searches of the model's states as seen through some variables, within one budget."""

    def __init__(self, mdp: MDP, gaps: Gaps) -> None:
        self._mdp, self._gaps, self._steps = mdp, gaps, 0

    def _spend(self, steps: int) -> None:
        limits.check("looking for undefined values")
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise _TooLarge

    def _moves(self, wanted: Container[Diagram], seen: frozenset[Variable]) -> Moves:
        self._spend(len(self._mdp.actions))
        moves: Moves = {}
        for action in self._mdp.actions:
            effects, draws = (
                tuple(item for item in tables.items() if item[0] in seen)
                for tables in (action.transition.effects, action.transition.draws)
            )
            gaps = tuple(gap for gap in self._gaps.get(action.name, ()) if gap in wanted)
            condition = tuple(part for part in action.precondition if seen.issuperset(part.variables))
            moves.setdefault((effects, draws, gaps), {}).setdefault(condition, action.name)
        return moves

    def find(self, wanted: Container[Diagram], seen: frozenset[Variable]) -> InputError | None:
        """The error for the nearest of the wanted gaps, if there is a way to one."""
        initial, terminal = self._mdp.initial_state or {}, self._mdp.terminal
        variables, moves = [x for x in self._mdp.variables if x in seen], self._moves(wanted, seen)
        queue = [tuple(initial[x] for x in variables)]
        known = set(queue)
        for values in queue:
            state = dict(zip(variables, values))
            value = cache(methodcaller("__call__", state))
            self._spend(len(moves))
            if terminal is not None and seen.issuperset(terminal.variables) and value(terminal):
                continue
            enabled = []
            for (effects, draws, gaps), names in moves.items():
                if name := next((names[each] for each in names if all(map(value, each))), None):
                    enabled.append(Network(dict(effects), dict(draws)))
                    for gap in filter(value, gaps):
                        return _error(value(gap), name, {x: state[x] for x in gap.variables})
            for network in enabled:
                for successor in self._successors(network, state):
                    self._spend(1)
                    if successor not in known:
                        known.add(successor)
                        queue.append(successor)
        return None

    def _successors(self, network: Network, state: State) -> Iterator[tuple[Any, ...]]:
        worlds, effects = [state], network.effects
        for draw, table in network.draws.items():
            worlds = [{**world, draw: i} for world in worlds for i in table(world).support]
            self._spend(len(worlds))
        for world in worlds:
            self._spend(len(effects))
            yield from product(
                *(
                    [x.values[i] for i in effects[x](world).support] if x in effects else [world[x]]
                    for x in state
                )
            )
