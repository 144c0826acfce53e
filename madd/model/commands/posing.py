"""A system as one question sees it: with one goal, one reward, and counters for the bounds of a path."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from madd.base.variables import Variable
from madd.meta.numbers import Expression, mpq, show
from madd.model.commands.composition import Overlaps
from madd.model.commands.properties import Bound, Measure
from madd.model.commands.system import Command, Outcome, Rewards, Synchronisation, System
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.terms import Term, atom_of, cases, chain, relation
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import Undefined
from madd.model.query import Query
from madd.runtime.errors import InputError

REWARD = "reward"  # the only one that a posed system has
_MOST_COUNTED = 2**31 - 2


def posed(
    system: System, reward: str | None = None, earning: Any = 0, sign: int = 1, **endings: Any
) -> System:
    """The system whose reward is `sign` times its own of this name, and the term `earning` in each state.

    `endings` may give it another `goal` and `terminal`.
    """

    def kept(rewards: Rewards) -> Rewards:
        return {REWARD: chain("*", [rewards[reward], sign])} if reward and reward in rewards else {}

    def command(own: Command) -> Command:
        outcomes = (replace(each, rewards=kept(each.rewards)) for each in own.outcomes)
        return replace(own, outcomes=tuple(outcomes)) if any(each.rewards for each in own.outcomes) else own

    changed = tuple(replace(x.map(command), rewards=kept(x.rewards)) for x in system.synchronisations)
    earned = chain("+", [*kept(system.rewards).values(), chain("*", [earning, sign])])
    return replace(system, synchronisations=changed, rewards={REWARD: earned}, **endings)


def measuring(system: System, measure: Measure) -> tuple[System, Query]:
    """The posed system and the query whose value is the measure."""
    limits = [_greatest(x) for x in measure.bounds if x.reward is None and x.relation[0] == "<"]
    others = [x for x in measure.bounds if x.reward is not None or x.relation[0] == ">"]
    horizon, reward, earning = min(limits, default=math.inf), measure.reward, measure.earning
    objective: Any = "average-reward" if measure.kind == "average" else "reward"
    if measure.kind == "until":
        goal, terminal = measure.goal, relation("not", measure.hold)
        for name in dict.fromkeys(bound.reward for bound in others):
            system, is_enough, is_over = _bounded(system, name, [x for x in others if x.reward == name])
            goal = chain("and", [goal, is_enough, relation("not", is_over)])
            terminal = chain("or", [terminal, is_over])
        system, objective = posed(system, goal=goal, terminal=terminal), "goal-probability"
    elif measure.kind == "reach":
        system, objective = posed(system, reward, earning, -1, goal=measure.goal), "goal-cost"
    elif measure.kind == "instant":
        earning = earning if reward is None else system.rewards[reward]
        system, steps = _counting(system, None, int(horizon), 1)
        system = posed(system, None, cases([relation("==", steps, horizon), earning, 0]))
        horizon += 1
    elif others:
        raise InputError("a cumulative reward takes a bound on its steps only, as in C<=10")
    else:
        system = posed(system, reward, earning)
    return system, Query(objective=objective, direction=measure.direction, horizon=horizon, discount=1)


def _greatest(bound: Bound, scale: int = 1) -> int:
    """The greatest whole number that is within an upper bound, or short of a lower one."""
    amount = mpq(bound.amount) * scale
    return int(amount // 1 if bound.relation in ("<=", ">") else -(-amount // 1) - 1)


def _scale(system: System, name: str) -> int:
    """The factor that makes every part of a reward whole."""
    earners: list[Any] = [system, *system.synchronisations, *(x for c in system.commands for x in c.outcomes)]
    terms, scale = {each.rewards.get(name, 0) for each in earners}, 1
    doubtful = (term for term in terms if not ((known := system.range_of(term)) and known.is_whole))
    for value in (x for found in map(Translator(system.states, Drafts()), doubtful) for x in found.values):
        if type(value) is Expression or (type(value) is float and value % 1):
            raise InputError(
                f"a reward with a bound must be rational, with no open constant; found {show(value):.40}"
            )
        scale = math.lcm(scale, int(value.denominator)) if type(value) is mpq else scale
    return scale


def uncounted(system: System, measure: Measure) -> System | None:
    """For a measure with just an upper bound on a reward that no chance bears on: the system that earns it."""
    if measure.kind != "until" or len(measure.bounds) != 1:
        return None
    [(order, _, name)] = measure.bounds
    if name is None or order[0] == ">" or not _is_certain(system, name):
        return None
    return posed(
        system, name, 0, _scale(system, name), goal=measure.goal, terminal=relation("not", measure.hold)
    )


def _is_certain(system: System, name: str) -> bool:
    """Whether a state and an action settle a reward. In a Markov chain, the command is a matter of chance too."""
    earned = [{each.rewards.get(name, 0) for each in command.outcomes} for command in system.commands]
    if any(len(terms) > 1 for terms in earned):
        return False
    own = system.synchronisations
    is_for_states = all(terms == {0} for terms in earned) and not any(name in x.rewards for x in own)
    if is_for_states or not system.is_chain:
        return True
    return all(each.width == 1 for each in own) and all(Overlaps().lone([each.enabled for each in own]))


def _bounded(system: System, name: str | None, bounds: Sequence[Bound]) -> tuple[System, Any, Any]:
    """The system with a counter, and the terms for when that meets the lower bounds, and when it is past an upper."""
    scale = _scale(system, name) if name else 1
    short = max((_greatest(x, scale) for x in bounds if x.relation[0] == ">"), default=-1)
    most = min((_greatest(x, scale) for x in bounds if x.relation[0] == "<"), default=None)
    system, counter = _counting(system, name, (short if most is None else most) + 1, scale)
    is_enough = 1 if short < 0 else relation(">", counter, short)
    return system, is_enough, 0 if most is None else relation(">", counter, most)


def _counting(system: System, name: str | None, top: int, scale: int) -> tuple[System, Term]:
    """The system with a variable that adds up a reward times the scale, or else the steps, until it is at the top."""
    if top > _MOST_COUNTED:
        raise InputError(f"a bound is over the limit of {_MOST_COUNTED:,} units of its reward")
    title = "steps" if name is None else "spent" if name.startswith("#") else f"spent_{name}"
    while title in system.states.values():
        title += "_"
    variable = Variable(title, range(top + 1), len(system.states))
    counter, negative = atom_of(variable), Undefined("a reward with a bound is negative")

    def advanced(shared: Any, outcome: Outcome) -> Outcome:
        cost = chain("+", [shared, outcome.rewards.get(name or "", 0)])
        total = chain("min", [chain("+", [counter, chain("*", [cost, scale])]), top])
        assignments = {**outcome.assignments, counter: cases([relation("<", cost, 0), negative, total])}
        return replace(outcome, assignments=assignments) if cost != 0 else outcome

    def synchronisation(own: Synchronisation) -> Synchronisation:
        """One participant advances the counter. All those whose outcomes earn the reward are merged into it."""
        shared = 1 if name is None else chain("+", [system.rewards[name], own.rewards.get(name, 0)])
        earns = [any(name in each.rewards for c in group for each in c.outcomes) for group in own.groups]
        overlaps, participants = Overlaps(), list(own.participants)
        if sum(earns) > 1:
            groups = overlaps.regrouped(own.groups, lambda i, j: earns[i] and earns[j])
            participants = list(map(overlaps.alternatives, groups))
        one = earns.index(True) if any(earns) else 0
        participants[one] = tuple(
            tuple(replace(c, outcomes=tuple(advanced(shared, x) for x in c.outcomes)) for c in alternative)
            for alternative in participants[one]
        )
        return replace(own, participants=tuple(participants))

    # The loop in a deadlock has to count too.
    loop = Synchronisation("deadlock", (((Command(relation("not", system.enabled), (Outcome(1, {}),)),),),))
    counting = replace(
        system,
        states={**system.states, counter: variable},
        synchronisations=tuple(map(synchronisation, (*system.synchronisations, loop))),
        initial=chain("and", [system.initial, relation("==", counter, 0)]),
    )
    return counting, counter
