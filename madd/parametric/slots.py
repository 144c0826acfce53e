"""A model as a class: its file's constants, or else the numbers in its slots, left open as parameters."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression, Number
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action, Sum
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several

_SLOT = re.compile(r"P\(.*=.*\|.*\)(#\d+)?|(R|F|R\(.*\))(#\d+)?")


def opened(mdp: MDP, names: Sequence[str], is_apart: bool = False) -> MDP:
    """The class over these names: parameters that are open, that the model's file can leave open, or slots.

    Each name is one parameter, for a caller that gives it values. With `is_apart`, a fluent whose atoms differ
    has a parameter for each instead, so that the class keeps the model's numbers.
    """
    missing = [name for name in names if name not in mdp.parameters]
    read = mdp.provenance
    if missing and read.origin is not None:
        evened = {} if is_apart else {x: read.uneven[x.strip()] for x in missing if x.strip() in read.uneven}
        covered = {atom for atoms in read.wholes.values() for atom in atoms}.difference(names)
        kept = {name: value for name, value in mdp.parameters.items() if name not in covered}
        try:
            return read.origin(parameters=kept | evened, leave_open=[*kept, *read.wholes, *missing])
        except InputError:
            if not any(map(_SLOT.fullmatch, missing)):
                raise
    return open_slots(mdp, missing) if missing else mdp


def class_at_present(mdp: MDP, names: Sequence[str]) -> tuple[MDP, list[str]]:
    """The class over these names that keeps the model's numbers, and the parameters that they stand for."""
    family = opened(mdp, names, is_apart=True)
    is_read = family.provenance.origin is not None  # else `R(a)` is a slot, and no atom of `R`
    found = []
    for name in names:
        found += [name] if name in family.parameters else []
        found += [each for each in family.parameters if is_read and each.startswith(f"{name.strip()}(")]
    return family, list(dict.fromkeys(found))


def natural_class(mdp: MDP) -> MDP:
    """The class over the open parameters; failing those, the ones that the file could leave open; else the slots.

    Of the file's, those at 0 are left out: their effect is 0, and opening one can add many reachable states.
    """
    if mdp.parameters:
        return mdp
    families = _smooth(mdp)
    names = [name for family in families for name, value in family.parameters.items() if value != 0]
    if not names:
        return open_slots(mdp)
    return families[0] if names == list(families[0].parameters) else opened(mdp, names)


def _smooth(mdp: MDP) -> list[MDP]:
    """Classes over the file's parameters on which no test depends: one for all, or else one for each."""
    origin = mdp.provenance.origin
    if not (mdp.adjustable and origin):
        return []
    with suppress(InputError):
        return [origin(leave_open=mdp.adjustable)]
    families = []
    for _, atoms in groupby(mdp.adjustable, lambda name: name.partition("(")[0]):
        with suppress(InputError):
            families.append(origin(leave_open=list(atoms)))
    return families


def open_slots(mdp: MDP, names: Collection[str] | None = None) -> MDP:
    """The class in which the probabilities and rewards of `mdp` that have these `names` are open, or all of them.

    `P(x=v|a)` is the chance that action a gives x the value v, and `R` or `R(a)` is a reward, other than 0,
    of states or of a. Where a name fits several numbers, `#2`, `#3`, ... follow it. Actions that share a
    table share its parameters. In each distribution, the first possible value takes up the rest.
    """
    names = None if names is None else several(names)
    opener = _Opener(names)
    reward = opener.terms(mdp.reward, "R")
    actions = tuple(opener.action(action) for action in mdp.actions)
    final_reward = opener.terms(mdp.final_reward, "F")
    for name in names or ():
        if name not in opener.parameters:
            raise unknown("parameter", name, [*mdp.parameters, *opener.offered])
    parameters = {**mdp.parameters, **opener.parameters}
    return replace(mdp, reward=reward, actions=actions, final_reward=final_reward, parameters=parameters)


class _Opener:
    def __init__(self, wanted: Collection[str] | None) -> None:
        self._wanted = None if wanted is None else set(wanted)
        self._uses: Counter[str] = Counter()
        self._done: dict[tuple[Variable | None, Diagram], Diagram] = {}
        self.offered: list[str] = []
        self.parameters: dict[str, Number] = {}

    def action(self, action: Action) -> Action:
        effects, draws = (
            {x: self._table(x, table, action.name) for x, table in tables.items()}
            for tables in (action.transition.effects, action.transition.draws)
        )
        return replace(
            action, transition=DBN(effects, draws), reward=self.terms(action.reward, f"R({action.name})")
        )

    def terms(self, terms: Sum, name: str) -> Sum:
        def opened(term: Diagram) -> Diagram:
            key = None, term
            if key not in self._done or term.is_constant:  # equal costs of two actions are a coincidence
                self._done[key] = term.map(lambda value: value if value == 0 else self._number(name, value))
            return self._done[key]

        return tuple(map(opened, terms))

    def _table(self, variable: Variable, table: Diagram, action: str) -> Diagram:
        def opened(distribution: Distribution) -> Distribution:
            first, *others = distribution.support
            chances: list[Any] = [
                self._number(f"P({variable}={spell(variable.values[i])}|{action})", p)
                for i, p in zip(others, distribution.probabilities[1:])
            ]
            return Distribution([(first, 1 - sum(chances)), *zip(others, chances)])

        if (variable, table) not in self._done:
            self._done[variable, table] = table.map(opened)
        return self._done[variable, table]

    def _number(self, name: str, value: Number) -> Number:
        if isinstance(value, Expression):
            return value
        self._uses[name] += 1
        name = name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"
        self.offered.append(name)
        if self._wanted is not None and name not in self._wanted:
            return value
        self.parameters[name] = value
        return Expression.parameter(name)
