"""Guarded commands, their synchronisation, and the faults that they can have in a state.

All expressions are ground terms over the system's state atoms, without chance.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np

from madd.base.variables import Variable, spell
from madd.meta.numbers import Expression, Number, decimal, substitute
from madd.model.commands.properties import Properties
from madd.model.expressions.functions import named
from madd.model.expressions.ranges import ranges
from madd.model.expressions.terms import (
    Term,
    call,
    chain,
    memoised,
    rebuilt,
    relation,
    substitution,
    subterms,
)
from madd.model.expressions.values import Function, Undefined
from madd.runtime.errors import InputError, Place

SLACK = 1e-5  # how far a command's probabilities may miss a sum of 1, as in PRISM; they are then rescaled

Rewards = Mapping[str, Any]  # a term for each named reward that is earned
Where = Callable[[], Place | None]  # finding a line takes time, and only an error needs it

_FLOOR = named("floor")


@dataclass(frozen=True, eq=False)
class Outcome:
    """With this probability, some state atoms take new values, which are all computed from the old state."""

    probability: Any
    assignments: Mapping[Term, Any]
    rewards: Rewards = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Command:
    """Where the guard holds, one of the outcomes may be drawn."""

    guard: Any
    outcomes: tuple[Outcome, ...]
    name: str = ""  # such as "sender.3", for the third command of that module
    place: Where = lambda: None


Alternative = tuple[Command, ...]  # commands of which no two are enabled in one state
Participant = tuple[Alternative, ...]


@dataclass(frozen=True, eq=False)
class Synchronisation:
    """A step for which each participant gives one enabled command, whose outcome is drawn independently.

    No two participants assign one variable. A command that moves alone is a synchronisation of one.
    """

    label: str
    participants: tuple[Participant, ...]
    rewards: Rewards = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of its actions: the ways to pick an alternative of each participant."""
        return math.prod(map(len, self.participants))

    @cached_property
    def groups(self) -> list[list[Command]]:
        """The commands of each participant, whatever their alternative."""
        return [[command for alternative in each for command in alternative] for each in self.participants]

    def map(self, function: Callable[[Command], Command]) -> "Synchronisation":
        changed = (tuple(tuple(map(function, x)) for x in each) for each in self.participants)
        return replace(self, participants=tuple(changed))

    def names(self) -> Iterator[str]:
        """Each action's label, with the commands that tell it from the others. Without a label, its commands."""
        if not self.label:
            parts = [["|".join(c.name for c in each) for each in options] for options in self.participants]
            return map("+".join, product(*parts))
        parts = [
            ["" if each[1:] else each[0].name for each in options]
            for options in self.participants
            if options[1:]
        ]
        picks = ("+".join(filter(None, picked)) for picked in product(*parts))
        return (f"{self.label}[{picked}]" if picked else self.label for picked in picks)

    @cached_property
    def enabled(self) -> Any:
        """The term that holds where it can happen."""
        return chain("and", (chain("or", (c.guard for c in group)) for group in self.groups))


class Fault(NamedTuple):
    """Where its `test` is true or undefined, a command must not be taken. The reason quotes a term's value."""

    test: Any
    opening: str
    term: Any
    ending: str


@dataclass(frozen=True, eq=False)
class System:
    """An MDP or a Markov chain, given by commands over Booleans and ranges of integers.

    Each combination of enabled commands of a synchronisation is a choice. A Markov chain takes each of them
    with the same probability, as its one action. A deadlock, which is a state without any, loops back to
    itself. A step earns the `rewards` of the state that it leaves, of its synchronisation and of its outcomes.

    An MDP numbers its actions by synchronisation, then by the alternatives in the order of
    `itertools.product`; the loop in a deadlock comes last.
    """

    states: Mapping[Term, Variable]  # the atom of each variable, in the order of a state's columns
    synchronisations: tuple[Synchronisation, ...]
    initial: Any  # holds in the initial states
    is_chain: bool = False
    labels: Mapping[str, Any] = field(default_factory=dict)
    rewards: Rewards = field(default_factory=dict)  # names every reward, with 0 if states earn none of it
    parameters: Mapping[str, Number] = field(default_factory=dict)  # open constants, with present values
    properties: Properties | None = None
    goal: Any = None  # of the question that has been posed, if it has one
    terminal: Any = 0  # where else the question's episodes end

    @cached_property
    def first_actions(self) -> tuple[int, ...]:
        """The number of each synchronisation's first action, and then that of the loop in a deadlock."""
        return (0, *accumulate(0 if self.is_chain else each.width for each in self.synchronisations))

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        """The name of each action. One that has been taken gets a number."""
        if self.is_chain:
            return ("step",)
        names, seen = [], Counter[str]()
        for name in (*(name for each in self.synchronisations for name in each.names()), "deadlock"):
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return tuple(names)

    @cached_property
    def enabled(self) -> Any:
        """The term that holds wherever there is no deadlock."""
        return chain("or", (each.enabled for each in self.synchronisations))

    @property
    def commands(self) -> Iterator[Command]:
        return (command for each in self.synchronisations for group in each.groups for command in group)

    @cached_property
    def range_of(self) -> Function:
        """The function from a term to its Range over all states, or to None if it may be undefined."""
        return ranges(lambda atom: ends(self.states[atom]))

    def closed(self, given: Mapping[str, Number]) -> "System":
        """The system whose open constants have these values."""
        close = _closing(given)

        def paid(rewards: Rewards) -> Rewards:
            return {name: close(term) for name, term in rewards.items()}

        def command(own: Command) -> Command:
            outcomes = (Outcome(close(x.probability), x.assignments, paid(x.rewards)) for x in own.outcomes)
            return replace(own, outcomes=tuple(outcomes))

        changed = (replace(own.map(command), rewards=paid(own.rewards)) for own in self.synchronisations)
        return replace(self, synchronisations=tuple(changed), rewards=paid(self.rewards), parameters={})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # terms hold functions, so a model that is sent elsewhere has only its diagrams

    def reward_range(self, name: str) -> tuple[float, float] | None:
        """Bounds on what a step earns of a reward, if interval analysis finds any."""

        def bounds(parts: Iterable[Rewards]) -> Any:
            found = [self.range_of(each.get(name, 0)) for each in parts] or [self.range_of(0)]
            if None in found:
                return np.array([-math.inf, math.inf])
            return np.array([min(each.low for each in found), max(each.high for each in found)], float)

        steps = [np.zeros(2)]  # of a deadlock
        for each in self.synchronisations:
            drawn = (bounds(x.rewards for c in group for x in c.outcomes) for group in each.groups)
            steps.append(sum(drawn, bounds([each.rewards])))
        low, high = bounds([self.rewards]) + np.array([np.min(steps), np.max(steps)])
        return (float(low), float(high)) if math.isfinite(low - high) else None

    def faults(self, command: Command) -> Iterator[Fault]:
        """All that may be wrong with a command's outcomes, with open constants at their present values."""
        chances = list(map(_closing(self.parameters), (each.probability for each in command.outcomes)))
        total = chain("+", chances)
        yield from (Fault(relation("<", p, 0), "the probability ", p, " is negative") for p in chances)
        yield Fault(_outside(total, 1 - SLACK, 1 + SLACK), "the probabilities sum to ", total, ", not 1")
        for chance, outcome in zip(chances, command.outcomes):
            for atom, term in outcome.assignments.items():
                (low, high), known, tests = ends(self.states[atom]), self.range_of(term), {}
                if not (known and known.is_whole):
                    tests[", which is no integer"] = relation("!=", term, call(_FLOOR, term))
                if not (known and known.within(low, high)):
                    tests[f", outside [{low}..{high}]"] = _outside(term, low, high)
                for ending, test in tests.items():
                    happens = chain("and", [relation(">", chance, 0), test])
                    yield Fault(happens, f"the update sets '{self.states[atom]}' to ", term, ending)

    def check(self, state: Sequence[Any]) -> None:
        """Raises InputError, with the place and the state, if something that a step needs is at fault there."""
        if self.value(self.goal or 0, state) or self.value(self.terminal, state):
            return
        rewards = list(self.rewards.values())
        for own in (each for each in self.synchronisations if self.value(each.enabled, state)):
            rewards += own.rewards.values()
            for command in (c for group in own.groups for c in group if self.value(c.guard, state, c.place)):
                for test, opening, term, ending in self.faults(command):
                    if self.value(test, state, command.place):
                        shown = decimal(self.value(term, state))[:40]
                        raise self.error(opening + shown + ending, state, command.place())
                rewards += (
                    chain("*", [x.probability, r]) for x in command.outcomes for r in x.rewards.values()
                )
        for reward in rewards:
            self.value(reward, state)

    def value(self, term: Any, state: Sequence[Any], place: Where = lambda: None) -> Any:
        """A term's value in a state, which is a value for each variable. Raises InputError where it has none."""
        [value] = substitute([substitution(dict(zip(self.states, map(int, state))))(term)], self.parameters)
        if type(value) is Term:  # only an undefined part keeps a term from folding
            value = next(x for each in subterms(value) for x in each.parts if type(x) is Undefined)
        if type(value) is Undefined:
            raise self.error(value.reason, state, value.place or place())
        return value

    def error(self, reason: str, state: Sequence[Any], place: Place | None = None) -> InputError:
        pairs = zip(self.states.values(), state)
        shown = ", ".join(f"{x}={spell(bool(value) if x.is_boolean else int(value))}" for x, value in pairs)
        return InputError(f"{reason}, in the state ({shown})", place)


def ends(variable: Variable) -> tuple[int, int]:
    """A variable's least and greatest value, with 0 and 1 for false and true."""
    values: Sequence[Any] = variable.values
    return int(values[0]), int(values[-1])


def _outside(term: Any, low: Number, high: Number) -> Any:
    return chain("or", [relation("<", term, low), relation(">", term, high)])


def _closing(given: Mapping[str, Number]) -> Function:
    """The function that gives these values to the open constants in a term."""

    def constant(value: Any) -> Any:
        return substitute([value], given)[0] if type(value) is Expression else value

    close = memoised(lambda term: rebuilt(term, close) if term.parts else term, constant)
    return close if given else lambda term: term
