"""What actions do: to beliefs forwards, and to events backwards."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from cpp.semantics import events
from cpp.semantics.belief import IMPOSSIBLE, Belief, Part, Parts, factors_of, install, settle
from cpp.semantics.events import Event
from cpp.semantics.factor import Factor
from cpp.semantics.pushforward import push_forward
from madd.base.variables import Variable
from madd.meta.diagram import Diagram, combine
from madd.meta.numbers import Number
from madd.meta.order import by_rank
from madd.model.dbn import DBN, along, is_auxiliary, is_unchanged, primed, unchanged
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.runtime import limits

# Where a precondition fails in some possible states: their mass is lost, the action does nothing in
# them, or the action cannot be executed at all.
Preconditions = Literal["lose", "skip", "certain"]
READINGS: tuple[Preconditions, ...] = get_args(Preconditions)


def initial_belief(mdp: MDP) -> Belief:
    """The belief that a model's initial network describes."""
    parts: list[Part] = [0] * len(mdp.variables)
    network = _settled(mdp.initial or DBN(), parts)
    effects = dict(network.effects)
    readers: dict[Variable, list[Variable]] = {}
    for variable, table in {**network.draws, **effects}.items():
        for draw in table.variables:
            readers.setdefault(draw, []).append(variable)
    for draw, group in readers.items():
        # Joining n variables to the draw that decides them one by one, as for "one of n", takes n^3 steps.
        if network.draws[draw].is_constant and all(x in effects and _is_decided(effects[x]) for x in group):
            tables = {x: effects.pop(x) for x in sorted(group, key=by_rank)}
            install(_decided_by(network.draws[draw].values[0], tables), parts)
    _advance(parts, _after_copies(parts, DBN(effects, network.draws)))
    return Belief(1, tuple(parts))


def _decided_by(draw: Distribution, tables: dict[Variable, Diagram]) -> Factor:
    """The joint distribution of variables that are functions of one draw."""
    outcomes = list(draw.support)

    def column(variable: Variable) -> list[int]:
        return [row.support[0] for row in tables[variable].to_numpy()[outcomes]]

    return Factor.listed(tuple(tables), column, draw.probabilities)


def _after_copies(parts: list[Part], network: DBN) -> DBN:
    """Draw each variable that merely copies a draw in that draw's place, and return the network that is left.

    Auxiliary variables are tested last, so a factor that held n of them beside their copies would take 2^n nodes.
    """
    copies = {
        table.variables[0]: x
        for x, table in network.effects.items()
        if _is_decided(table) and x.arity == table.variables[0].arity and table == unchanged(*table.variables)
    }
    names: dict[Variable, Variable] = {}
    for draw, table in network.draws.items():
        if draw in copies and all(parent in names for parent in table.variables):
            _advance(parts, _settled(DBN({copies[draw]: table.rename(names)}), parts))
            names[draw] = copies[draw]
    if not names:
        return network
    done = {*names, *names.values()}
    effects, draws = (
        {x: table.rename(names) for x, table in tables.items() if x not in done}
        for tables in (network.effects, network.draws)
    )
    return _settled(DBN(effects, draws), parts)


def _is_decided(table: Diagram) -> bool:
    """Whether the table is a function, without chance, of one variable."""
    return len(table.variables) == 1 and all(row.is_certain for row in table.values)


def after(belief: Belief, actions: Iterable[Action], reading: Preconditions = "lose") -> Belief:
    """The unnormalised belief after the actions. Each touches only the factors that it reads or writes."""
    mass, parts, steps = belief.mass, list(belief.parts), deque(actions)
    while mass and steps:
        limits.check("updating a belief")
        executable, network = specialised(steps.popleft(), parts, reading)
        mass *= _condition(parts, executable)
        if mass:
            network = _settled(network, parts) if executable.variables else network
            _advance(parts, _extended(network, steps, parts))
    return Belief(mass, tuple(parts)) if mass else IMPOSSIBLE


def _extended(network: DBN, steps: deque[Action], parts: Parts) -> DBN:
    """The network followed by as many of the next steps, which it takes, as merely rewrite its one variable.

    Composing their tables spares a factor one pass for each step, and pays while they are the smaller.
    """
    if network.draws or len(network.effects) != 1:
        return network
    [(variable, table)] = network.effects.items()
    factors = factors_of([variable, *table.variables], parts)
    if len(factors) != 1:
        return network
    scope, edges = {variable, *factors[0].variables}, len(factors[0].diagram.shape.meta.children)
    while steps and not steps[0].precondition and len(table.shape.meta.children) < edges:
        limits.check("updating a belief")
        following = steps[0].transition
        if following.draws or following.effects.keys() != {variable}:
            break
        rows = settle(along(variable, following.effects[variable], tuple), parts)
        if not scope.issuperset(rows.variables):
            break
        table = combine(Distribution.mix, table, rows)
        steps.popleft()
    return DBN({variable: table})


def given(belief: Belief, event: Event) -> Belief:
    """The belief with no mass outside the event."""
    parts = list(belief.parts)
    share = _condition(parts, event)
    return Belief(belief.mass * share, tuple(parts)) if share else IMPOSSIBLE


def specialised(action: Action, parts: Parts, reading: Preconditions) -> tuple[Event, DBN]:
    """Where an action can be executed under a belief, and what it does, with certain variables fixed."""
    allowed = events.meet(settle(condition, parts) for condition in action.precondition)
    if reading != "lose" and allowed.variables:
        chance = events.probability(allowed, parts)
        if chance == 1 or chance == 0 or reading == "certain":
            allowed = events.ALWAYS if chance == 1 else events.NEVER
    if events.is_never(allowed):
        return events.ALWAYS if reading == "skip" else events.NEVER, DBN()
    network = action.transition
    if reading == "skip" and allowed.variables:
        guard, allowed = events.as_diagram(allowed), events.ALWAYS
        network = DBN({x: guard.ite(t, unchanged(x)) for x, t in network.effects.items()}, network.draws)
    return allowed, _settled(network, parts)


def inevitable(event: Event, network: DBN) -> Event:
    """The states all of whose successors lie in the event."""
    return events.meet(
        _inevitable(events.as_diagram(member), network)
        if any(x in network.effects for x in member.variables)
        else member
        for member in events.conjuncts(event)
    )


def _inevitable(diagram: Diagram, network: DBN) -> Diagram:
    def throughout(distribution: Distribution, truths: Sequence[int]) -> int:
        return int(all(truths[i] for i in distribution.support))

    names = {x: primed(x) for x in diagram.variables if x in network.effects}
    diagram = diagram.rename(names)
    tables = [*network.draws.items(), *((new, network.effects[x]) for x, new in names.items())]
    for variable, table in reversed(tables):
        if variable in diagram.variables:
            diagram = combine(throughout, table, along(variable, diagram, tuple))
    return diagram


def _sure_position(table: Diagram) -> int | None:
    return table.values[0].support[0] if table.is_constant and table.values[0].is_certain else None


def _settled(network: DBN, parts: Parts) -> DBN:
    """The network with certain variables and certain draws fixed, and without idle effects."""
    sure: dict[Variable, int] = {}

    def simplified(table: Diagram) -> Diagram:
        table = settle(table, parts)
        return table.fix({x: sure[x] for x in table.variables if x in sure}) if sure else table

    draws = {}
    for draw, table in network.draws.items():
        draws[draw] = simplified(table)
        if (position := _sure_position(draws[draw])) is not None:
            sure[draw] = position
    effects = ((x, simplified(table)) for x, table in network.effects.items())
    return DBN({x: table for x, table in effects if not is_unchanged(x, table)}, draws)


def _condition(parts: list[Part], event: Event) -> Number:
    """Restrict the parts to an event, and return the probability that it had."""
    chance = 1
    for member in events.conjuncts(event):
        diagram = settle(events.as_diagram(member), parts)
        share = events.probability(diagram, parts)
        if not share:
            return 0
        if share < 1:
            joint = Factor.joint(factors_of(diagram.variables, parts))
            install(Factor.proportional(joint.variables, joint.diagram * diagram), parts)
            chance *= share
    return chance


def _advance(parts: list[Part], network: DBN) -> None:
    """Push the parts through a settled network, summing out each old value and draw after its last use."""
    sure = {x: i for x, table in network.effects.items() if (i := _sure_position(table)) is not None}
    tables = _schedule(network, [x for x in network.effects if x not in sure])
    readers = Counter(x for _, table in tables for x in table.variables)
    holder: dict[Variable, Factor] = {}

    def hold(factor: Factor) -> None:
        holder.update(dict.fromkeys(factor.variables, factor))

    for factor in factors_of([*readers, *network.effects], parts):
        hold(factor.without(x for x in factor.variables if x in network.effects and not readers[x]))
    names: dict[Variable, Variable] = {}
    for variable, table in tables:
        limits.check("updating a belief")
        readers.subtract(table.variables)
        joint = Factor.joint(list({id(holder[x]): holder[x] for x in table.variables}.values()))
        spent = [x for x in table.variables if not readers[x] and (is_auxiliary(x) or x in network.effects)]
        old = variable if variable in spent else spent[-1] if spent else None
        new = variable
        if variable in holder and variable != old:  # later tables still read the old value
            names[new := primed(variable)] = variable
        for x in spent:
            del holder[x]
        scope = sorted([*(x for x in joint.variables if x != old), new], key=by_rank)
        moved = Factor(tuple(scope), push_forward(joint.diagram, table, new, old))
        hold(moved.without(x for x in spent if x != old))
    for factor in {id(factor): factor for factor in holder.values()}.values():
        if names:
            factor = Factor(tuple(names.get(x, x) for x in factor.variables), factor.diagram.rename(names))
        install(factor, parts)
    for variable, position in sure.items():
        parts[variable.number] = position


def _schedule(network: DBN, variables: list[Variable]) -> list[tuple[Variable, Diagram]]:
    """The tables of these variables, each after the draws that it needs and as soon after as it can."""
    tables = {**network.draws, **network.effects}
    last_draw = {
        x: max((y.number for y in tables[x].variables if is_auxiliary(y)), default=-1) for x in variables
    }
    order: dict[Variable, Diagram] = {}
    stack = sorted(variables, key=lambda x: (last_draw[x], x.rank), reverse=True)
    while stack:
        waiting = [x for x in tables[stack[-1]].variables if is_auxiliary(x) and x not in order]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            order[stack[-1]] = tables[stack[-1]]
            stack.pop()
    return list(order.items())
