"""Making synchronisations: which commands exclude each other, and the product of those that interact."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from madd.model.commands.system import Command, Outcome, Participant, Rewards, Synchronisation
from madd.model.expressions.terms import Term, chain, memoised
from madd.model.expressions.values import Undefined
from madd.runtime import limits
from madd.runtime.errors import InputError

MAX_PRODUCT = 1_000_000  # outcomes of participants that have to be multiplied out

_WIDEST = 4096  # values of a variable that are told apart one by one
_ORDERINGS = {"<": 0b001, "<=": 0b011, "==": 0b010, "!=": 0b101, ">=": 0b110, ">": 0b100}

# For each of some subjects, the set of its cases in which a condition may hold, as bits.
Box = Mapping[Hashable, int]


class Overlaps:
    """Finds conditions that plainly exclude each other, by what they say of single variables and comparisons."""

    def __init__(self) -> None:
        self._boxes = memoised(self._define, lambda _: ({}, {}))

    def _define(self, term: Term) -> tuple[Box, Box]:
        """The boxes around the states where a condition fails, and where it holds."""
        operator, parts = term.operator, term.parts
        if operator == "not":
            return self._boxes(parts[0])[::-1]
        if operator in ("and", "or"):
            fails, holds = zip(*map(self._boxes, parts))
            boxes = (_join(fails), _meet(holds)) if operator == "and" else (_meet(fails), _join(holds))
            return {**boxes[0], term: 0b01}, {**boxes[1], term: 0b10}
        if operator not in _ORDERINGS:
            return {term: 0b01}, {term: 0b10}
        (subject, value), orderings = parts, _ORDERINGS[operator]
        is_plain = type(subject) is Term and not subject.parts and type(value) is int
        if not is_plain or (count := subject.tag.arity) > _WIDEST:
            return {parts: 0b111 & ~orderings}, {parts: orderings}
        everything, index = (1 << count) - 1, value - subject.tag.values[0]
        below, up_to = ((1 << min(max(end, 0), count)) - 1 for end in (index, index + 1))
        kept = sum(
            bits for i, bits in enumerate((below, up_to ^ below, everything ^ up_to)) if orderings >> i & 1
        )
        return {subject: everything ^ kept}, {subject: kept}

    def box(self, guard: Any) -> Box:
        """The box around the states where a condition holds. A variable's cases are its value indices."""
        return self._boxes(guard)[1]

    def is_exact(self, guard: Any) -> bool:
        """Whether what its box says of one variable settles a condition."""
        fails, holds = self._boxes(guard)
        return any(type(x) is Term and not x.parts and not holds[x] & fails.get(x, -1) for x in holds)

    def excludes(self, guard: Any) -> bool:
        """Whether a condition contradicts itself."""
        return guard == 0 or 0 in self.box(guard).values()

    def lone(self, guards: Sequence[Any]) -> list[bool]:
        """For each condition, whether no other can hold together with it."""
        boxes = list(map(self.box, guards))
        users: dict[Hashable, dict[int, int]] = {}  # for each subject and set of cases, a set of guards
        for number, box in enumerate(boxes):
            for subject, bits in box.items():
                sets = users.setdefault(subject, {})
                sets[bits] = sets.get(bits, 0) | 1 << number
        apart = {}
        for subject, sets in users.items():
            limits.check("comparing guards")
            for bits in sets:
                apart[subject, bits] = sum(those for others, those in sets.items() if not bits & others)
        found, everyone = [], (1 << len(boxes)) - 1
        for number, box in enumerate(boxes):
            excluded = 1 << number
            for item in box.items():
                excluded |= apart[item]
            found.append(excluded == everyone)
        return found

    def alternatives(self, commands: Sequence[Command]) -> Participant:
        """First the commands that are never enabled with another, together, and then each of the others alone."""
        lone = self.lone([command.guard for command in commands]) if commands[1:] else [True]
        together = tuple(command for command, is_lone in zip(commands, lone) if is_lone)
        return (together,) * bool(together) + tuple((c,) for c, is_lone in zip(commands, lone) if not is_lone)

    def synchronisation(
        self, label: str, groups: Sequence[Sequence[Command]], rewards: Rewards
    ) -> Synchronisation | None:
        """The synchronisation of one command from each group, unless some group has none that can be enabled."""
        groups = [[command for command in group if not self.excludes(command.guard)] for group in groups]
        if groups[1:]:
            written = [assigned(group) for group in groups]
            groups = self.regrouped(groups, lambda i, j: not written[i].isdisjoint(written[j]))
        return Synchronisation(label, tuple(map(self.alternatives, groups)), rewards) if all(groups) else None

    def regrouped(
        self, groups: Sequence[Sequence[Command]], interact: Callable[[int, int], bool]
    ) -> list[Sequence[Command]]:
        """The groups, where those that interact have become one, of the combinations of their commands."""
        blocks: list[list[int]] = []
        for i in range(len(groups)):
            touched = [block for block in blocks if any(interact(i, j) for j in block)]
            blocks = [block for block in blocks if block not in touched]
            blocks.append([*sorted(j for block in touched for j in block), i])
        return [self._product([groups[i] for i in block]) for block in sorted(blocks)]

    def _product(self, groups: Sequence[Sequence[Command]]) -> Sequence[Command]:
        found = groups[0]
        for group in groups[1:]:
            if math.prod(sum(len(c.outcomes) for c in each) for each in (found, group)) > MAX_PRODUCT:
                raise InputError(
                    f"commands that synchronise and share variables have over {MAX_PRODUCT:,} joint outcomes",
                    group[0].place(),
                )
            pairs = ((a, b, chain("and", [a.guard, b.guard])) for a in found for b in group)
            found = [_joined(a, b, guard) for a, b, guard in pairs if not self.excludes(guard)]
        return found


def assigned(commands: Iterable[Command]) -> frozenset[Term]:
    """The atoms that some outcome of these commands assigns."""
    return frozenset(x for command in commands for each in command.outcomes for x in each.assignments)


def _joined(first: Command, second: Command, guard: Any) -> Command:
    limits.check("composing commands")

    def outcome(a: Outcome, b: Outcome) -> Outcome:
        assignments = {**a.assignments, **b.assignments}
        for key in a.assignments.keys() & b.assignments.keys():
            reason = f"{first.name} and {second.name} synchronise, and both assign '{key.tag}'"
            assignments[key] = Undefined(reason, second.place())
        names = {**a.rewards, **b.rewards}
        rewards = {name: chain("+", [a.rewards.get(name, 0), b.rewards.get(name, 0)]) for name in names}
        return Outcome(chain("*", [a.probability, b.probability]), assignments, rewards)

    outcomes = tuple(outcome(a, b) for a, b in product(first.outcomes, second.outcomes))
    return Command(guard, outcomes, f"{first.name}+{second.name}", first.place)


def _meet(boxes: Iterable[Box]) -> Box:
    found: dict[Hashable, int] = {}
    for box in boxes:
        for subject, bits in box.items():
            found[subject] = found.get(subject, bits) & bits
    return found


def _join(boxes: Sequence[Box]) -> Box:
    found = boxes[0]
    for box in boxes[1:]:
        found = {subject: bits | box[subject] for subject, bits in found.items() if subject in box}
    return found
