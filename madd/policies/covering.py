"""A short decision list for a policy that is given state by state, by sequential covering.

The first state that the default action does not serve grows into the largest box that one action serves. States
that earlier rules have taken, or that were not solved, stand in no box's way. So ranges become thresholds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.policies.rules import Rule
from madd.runtime import work

_NUMBERED = re.compile(r"(.*?)(-?\d{1,15})(\D*)", re.ASCII)
_MOST_TIED = 6  # actions that are tried for one rule
_FORMULA_FROM = 3  # actions, which one rule with a formula must replace


@dataclass(frozen=True)
class Series:
    """Actions whose names differ only in a number, such as order0 to order9. `numbers` is NaN for all others."""

    prefix: str
    suffix: str
    numbers: Vector

    @classmethod
    def of(cls, names: Sequence[str]) -> "Series | None":
        """The longest one, if it has three actions or more. A number within an object's name does not count."""
        groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        for action, name in enumerate(names):
            if (parts := _NUMBERED.fullmatch(name)) and not re.search(r"\(.*[A-Za-z_]$", parts[1]):
                groups[parts[1], parts[3]][action] = parts[2]
        (prefix, suffix), digits = max(groups.items(), key=lambda item: len(item[1]), default=(("", ""), {}))
        if prefix and all(each.startswith("-") for each in digits.values()):  # a hyphen, and no sign
            prefix, digits = f"{prefix}-", {action: each[1:] for action, each in digits.items()}
        numbers = np.full(len(names), np.nan)
        for action, each in digits.items():
            numbers[action] = int(each) if str(int(each)) == each else np.nan
        return cls(prefix, suffix, numbers) if np.isfinite(numbers).sum() >= _FORMULA_FROM else None

    def actions(self, numbers: Vector) -> Indices:
        """The actions with these numbers, or -1."""
        order = self.numbers.argsort()
        found = order.take(self.numbers[order].searchsorted(numbers), mode="clip")
        return np.where(self.numbers[found] == numbers, found, -1)


@dataclass
class Covering:
    """`best` has a row for each of the `states`, and says which of the actions `names` will do there."""

    variables: Sequence[Variable]
    states: Indices
    best: Vector
    names: Sequence[str]

    def __post_init__(self) -> None:
        self._series = Series.of(self.names)
        self._integers = {
            column: np.array(x.values, float)
            for column, x in enumerate(self.variables)
            if x.is_ordered and x.arity >= _FORMULA_FROM and all(type(value) is int for value in x.values)
        }

    def rules(self) -> list[Rule]:
        """With the last state's action as the default, rules come in order; the commonest may need fewer."""
        if not len(self.states):
            return []
        served = self.best.sum(axis=0)
        defaults = dict.fromkeys((int((served * self.best[-1]).argmax()), int(served.argmax())))
        return min((list(self._rules(default)) for default in defaults), key=len)

    def _rules(self, default: int) -> Iterator[Rule]:
        left = np.arange(len(self.states))
        while (wanting := ~self.best[left, default]).any():
            states, seed, gain = self.states[left], int(wanting.argmax()), 0
            for name, actions, is_formula in self._candidates(left, seed):
                box = self._grown(states[seed], states[~self.best[left, actions] | (actions < 0)])
                inside = np.ones(len(left), bool)
                for column, kept in box.items():
                    inside &= kept[states[:, column]]
                if is_formula and len(np.unique(actions[inside & wanting])) < _FORMULA_FROM:
                    continue
                if (own := (inside & wanting).sum()) > gain:
                    gain, winner = own, (name, actions, box, inside)
            name, actions, box, inside = winner
            tests = [self._test(column, box[column], states[inside, column]) for column in sorted(box)]
            yield self._rule(tests, name, left[inside], actions[inside])
            left = left[~inside]
        if len(left):
            yield self._rule([], self.names[default], left, np.full(len(left), default))

    def _candidates(self, left: Indices, seed: int) -> Iterator[tuple[str, Indices, bool]]:
        """What a rule might do in each state: one action, or one of the series by a formula."""
        own, series = np.flatnonzero(self.best[left[seed]])[:_MOST_TIED], self._series
        for action in own:
            yield self.names[action], np.full(len(left), action), False
        if series is None or np.isnan(number := series.numbers[own[0]]):
            return
        for column, domain in self._integers.items():
            x, values = self.variables[column], domain[self.states[left, column]]
            for slope in (-1, 1):
                offset = int(number - slope * values[seed])
                rising = f"{x} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else x
                name = f"{series.prefix}{{{rising if slope > 0 else f'{offset} - {x}'}}}{series.suffix}"
                yield name, series.actions(offset + slope * values), True

    def _grown(self, seed: Indices, blockers: Indices) -> dict[int, Vector]:
        """A maximal box around the seed without any blocker: for each column that it tests, the positions kept."""
        work.spend(len(seed) * (30 + len(self.states) / 100), "writing the rules")
        outside = blockers != seed
        reasons, box = outside.sum(axis=1), {}
        # What is true goes last and so stays, since "at(a)" says more than a list of where else it is not.
        for column in sorted(range(len(seed)), key=lambda i: (self.variables[i].is_boolean and seed[i], -i)):
            x, here = self.variables[column], int(seed[column])
            barred = blockers[outside[:, column] & (reasons == 1), column].astype(int)
            kept = np.ones(x.arity, bool)
            kept[barred] = False
            if x.is_ordered:
                kept[: barred[barred < here].max(initial=0)] = False
                kept[barred[barred > here].min(initial=x.arity) :] = False
            reasons -= outside[:, column] & kept[blockers[:, column]]
            if len(barred):
                box[column] = kept
        return box

    def _test(self, column: int, kept: Vector, seen: Indices) -> tuple[Variable, Sequence[int]]:
        """A test for the positions that were seen. A range that reaches an end of the domain stays open there."""
        x = self.variables[column]
        if not x.is_ordered:
            return x, np.unique(seen).tolist()
        return x, range(0 if kept[0] else int(seen.min()), x.arity if kept[-1] else int(seen.max()) + 1)

    def _rule(
        self, tests: Sequence[tuple[Variable, Sequence[int]]], name: str, rows: Indices, actions: Indices
    ) -> Rule:
        counts = self.best[rows].sum(axis=0) - np.bincount(actions, minlength=len(self.names))
        tied = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return Rule(tests, name, len(rows), [(self.names[action], int(counts[action])) for action in tied])
