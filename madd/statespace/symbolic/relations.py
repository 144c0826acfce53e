"""The steps of a system as a disjunction of relations, each over the few variables that it changes.

Fixed points apply one relation after another to the set as it stands (chaining), which takes far fewer and
smaller steps than going breadth first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from madd.base.cudd.library import compiled_module
from madd.base.cudd.sets import BDD, DOING
from madd.model.commands.composition import assigned
from madd.model.commands.system import Command, System, ends
from madd.model.expressions.terms import Term
from madd.runtime.errors import LimitReached
from madd.runtime.work import spend
from madd.statespace.symbolic.encoding import Encoding, width

_CLUSTER_BITS = 4  # that the actions of one relation may change, unless one action changes more
_CLUSTER_ACTIONS = 256
_MOST_ACTIONS = _MOST_VALUES = 2**14  # of a system, and of a variable
_MOST_BITS = 1000  # of a state, so that a double can hold their number
_PER_NODE = 0.5  # units of counted work for a step, for each node of the set


def objection(system: System) -> str | None:
    """Why the system does not suit BDDs, if it does not."""
    if compiled_module() is None:
        return "needs CUDD, which this build of the package dd lacks"
    arities = [variable.arity for variable in system.states.values()]
    if max(arities, default=1) > _MOST_VALUES or sum(map(width, arities)) > _MOST_BITS:
        return f"takes at most {_MOST_VALUES:,} values of a variable, and {_MOST_BITS:,} bits of a state"
    if sum(each.width for each in system.synchronisations) > _MOST_ACTIONS:
        return f"takes at most {_MOST_ACTIONS:,} ways to synchronise commands"
    return None


class _Action(NamedTuple):
    number: int
    steps: BDD  # over the state, and the next values of the variables that it `changes`
    changes: frozenset[Term]


@dataclass(frozen=True, eq=False)
class Relation:
    """Some `actions`. `choices` relates the place of one among them, a state, and next values that it may give."""

    encoding: Encoding
    actions: tuple[int, ...]
    changes: frozenset[Term]
    choices: BDD

    @cached_property
    def _cubes(self) -> tuple[BDD, BDD]:
        bits = self.encoding.now, self.encoding.next
        now, then = (self.encoding.cube(bit for x in self.changes for bit in own[x]) for own in bits)
        return now, then

    @cached_property
    def _steps(self) -> BDD:
        return self.anyhow(self.choices)

    @cached_property
    def enabled(self) -> BDD:
        """The pairs of a choice and a state in which it applies."""
        return self.choices.and_exists(self.encoding.true, self._cubes[1])

    def anyhow(self, pairs: BDD, within: BDD | None = None) -> BDD:
        """The states that have some choice among these pairs."""
        bits, within = self.encoding.choice_bits, self.encoding.true if within is None else within
        return pairs.and_exists(within, self.encoding.spelt(bits, 2 ** len(bits) - 1))

    def _primed(self, states: BDD) -> BDD:
        return states.and_exists(self.encoding.kept(self.changes), self._cubes[0])

    def successors(self, states: BDD) -> BDD:
        now, then = self._cubes
        return states.and_exists(self._steps, now).and_exists(self.encoding.kept(self.changes), then)

    def predecessors(self, states: BDD) -> BDD:
        return self._primed(states).and_exists(self._steps, self._cubes[1])

    def leading_to(self, states: BDD) -> BDD:
        """The pairs of a choice and a state from which it may lead to these."""
        return self._primed(states).and_exists(self.choices, self._cubes[1])

    def without(self, pairs: BDD) -> "Relation":
        return replace(self, choices=self.choices - pairs)


class SymbolicSpace:
    """A system's `initial` states and its `relations`."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.encoding = encoding = Encoding(system.states, _CLUSTER_ACTIONS)
        self._update = cache(self._assignment)
        self.initial = encoding.where(system.initial) & encoding.valid()
        self.relations = list(self._clustered(list(self._actions())))

    def _actions(self) -> Iterator[_Action]:
        encoding, system, sets = self.encoding, self.system, self.encoding.sets
        for first, own in zip(system.first_actions, system.synchronisations):
            ways, changes = [(0, encoding.true)], frozenset[Term]()
            for participant, atoms in zip(own.participants, map(assigned, own.groups)):
                changes |= atoms
                offers = [sets.union(self._steps(c, atoms) for c in each) for each in participant]
                ways = [
                    (way * len(offers) + i, both)
                    for way, steps in ways
                    for i, offer in enumerate(offers)
                    if (both := steps & offer)
                ]
            yield from (_Action(0 if system.is_chain else first + way, steps, changes) for way, steps in ways)
        if stuck := encoding.truth(system.enabled)[0]:
            yield _Action(system.first_actions[-1], stuck, frozenset())

    def _steps(self, command: Command, atoms: frozenset[Term]) -> BDD:
        """A command's steps, in which those of the atoms that an outcome does not assign keep their values."""
        encoding, steps = self.encoding, self.encoding.false
        for outcome in command.outcomes:
            step = encoding.by_value(
                outcome.probability, lambda p: encoding.true if p > 0 else encoding.false
            )
            for atom, term in outcome.assignments.items():
                step &= self._update(atom, term)
            steps |= step & encoding.kept(atoms.difference(outcome.assignments))
        return encoding.where(command.guard) & steps

    def _assignment(self, atom: Term, term: Any) -> BDD:
        """Where the atom's next value is the term's."""
        encoding, (low, high) = self.encoding, ends(self.system.states[atom])

        def next_is(value: Any) -> BDD:
            is_valid = low <= value <= high and value % 1 == 0
            return encoding.spelt(encoding.next[atom], int(value) - low) if is_valid else encoding.false

        return encoding.by_value(term, next_is)

    def _clustered(self, actions: Sequence[_Action]) -> Iterator[Relation]:
        """Neighbours share a relation while they change few bits between them."""
        encoding, cluster, changes = self.encoding, list[_Action](), frozenset[Term]()
        for action in actions:
            both = changes | action.changes
            is_wider = both not in (changes, action.changes)
            if len(cluster) == _CLUSTER_ACTIONS or (
                is_wider and sum(len(encoding.now[x]) for x in both) > _CLUSTER_BITS
            ):
                yield self._relation(cluster, changes)
                cluster, both = [], action.changes
            cluster.append(action)
            changes = both
        yield self._relation(cluster, changes)

    def _relation(self, actions: Sequence[_Action], changes: frozenset[Term]) -> Relation:
        encoding = self.encoding
        choices = encoding.sets.union(
            encoding.spelt(encoding.choice_bits, place) & (each.steps & encoding.kept(changes - each.changes))
            for place, each in enumerate(actions)
        )
        return Relation(encoding, tuple(each.number for each in actions), changes, choices)

    def reachable(self, going: BDD, found: Callable[[int], None] = lambda count: None) -> BDD:
        """The states that can occur if only these go on. `found` hears now and then how many more there are."""
        reached, due, count = self.initial, 0, 0
        steps = [partial(_leaving, each, going) for each in self.relations]
        for step, (_, reached) in enumerate(closure(self.initial, steps)):
            if step >= due:
                before, count, due = count, self.encoding.count(reached), step + 1 + step // 4
                found(count - before)
        found(self.encoding.count(reached) - count)
        return reached

    def verify(self, states: BDD, going: BDD) -> None:
        """Raise the error for an undefined ending, or for a command that is at fault in a state that goes on."""
        encoding, system = self.encoding, self.system
        for term in system.goal, system.terminal:
            if culprits := states & encoding.undefined(term):
                system.value(term, encoding.any_of(culprits))
        going, suspects = states & going, [encoding.undefined(command.guard) for command in system.commands]
        for own in system.synchronisations:
            for command in (command for group in own.groups for command in group):
                for fault in (each for each in system.faults(command) if each.test != 0):
                    if wrong := encoding.where(command.guard) - encoding.truth(fault.test)[0]:
                        suspects.append(wrong & encoding.where(own.enabled))
        found = [culprits for wrong in dict.fromkeys(suspects) if wrong and (culprits := going & wrong)]
        for culprits in found:
            system.check(encoding.any_of(culprits))
        if found:
            raise LimitReached("BDDs cannot tell whether a guard without a value matters")


def count_reachable(system: System) -> int | None:
    """How many states can occur, goals or not; None if the system does not suit BDDs."""
    if objection(system):
        return None
    space = SymbolicSpace(system)
    return space.encoding.count(space.reachable(space.encoding.true))


def closure(states: BDD, steps: Sequence[Callable[[BDD], BDD]]) -> Iterator[tuple[int, BDD]]:
    """Add what each step gives, until none adds any more. Yields each larger set, with the step that made it."""
    number = idle = 0
    size = states.size
    while idle < len(steps):
        spend(_PER_NODE * size, DOING)
        more = states | steps[number](states)
        if more == states:
            number, idle = (number + 1) % len(steps), idle + 1
        else:
            states, size, idle = more, more.size, 0
            yield number, states


def _leaving(relation: Relation, going: BDD, states: BDD) -> BDD:
    return relation.successors(states & going)
