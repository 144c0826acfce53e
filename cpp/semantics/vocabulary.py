"""From the names in formulas, plans and states to a factored model's diagrams, actions and values."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from cpp.semantics.belief import Parts, Point
from cpp.semantics.events import ALWAYS, NEVER
from cpp.syntax.formula import (
    Atom,
    Formula,
    FormulaLike,
    Is,
    actions_in,
    as_formula,
    atom_of,
    in_order,
    subformulas,
)
from cpp.syntax.parser import parse_state
from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram, reduce
from madd.model.mdp import MDP, Action
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

T = TypeVar("T")

# An explicit model's states have names. A factored model's are sets of true atoms and of `x is v`.
State = str | frozenset[str]
StateLike = str | Collection[str] | Mapping[str, Any]
Conjunction = tuple[Diagram, ...]


class _OwnGoal(Atom):
    """Stands for the goal of a factored model, which no text names."""


GOAL = _OwnGoal("goal")


class Vocabulary:
    """A name is looked up as written, and then without regard to case or to the order of a joint action."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._tests: dict[Formula, Conjunction] = {} if mdp.goal is None else {GOAL: tuple(mdp.goal)}

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        return self._index({x: x for x in self.mdp.variables})

    @cached_property
    def _actions(self) -> dict[str, Action]:
        return self._index({action.name: action for action in self.mdp.actions})

    def _loosely(self, name: str) -> str:
        return in_order(name.lower().replace("@", ""))

    def _index(self, named: dict[str, T]) -> dict[str, T]:
        alike: dict[str, list[T]] = {}
        for name, thing in named.items():
            alike.setdefault(self._loosely(name), []).append(thing)
        return {name: things[0] for name, things in alike.items() if len(things) == 1} | named

    @property
    def propositions(self) -> tuple[str, ...]:
        """The tests that describe a state: each Boolean variable, and `x is v` for the others."""
        return tuple(
            label for x in self.mdp.variables for i in range(x.arity) if (label := _label(x, i)) is not None
        )

    def action(self, name: str) -> Action:
        if found := self._actions.get(name) or self._actions.get(self._loosely(name)):
            return found
        if any(form in self.mdp.provenance.impossible_actions for form in (name, self._loosely(name))):
            return Action(name, precondition=(NEVER,))
        raise unknown("action", name, (action.name for action in self.mdp.actions))

    def test(self, atom: Atom | Is) -> Conjunction:
        """The diagrams that are all 1 where the atom holds."""
        if atom not in self._tests:
            self._tests[atom] = self._test(atom)
        return self._tests[atom]

    def _test(self, atom: Atom | Is) -> Conjunction:
        if atom is GOAL:
            raise InputError("the model has no goal of its own, so one must be given")
        if (variable := self._variable(atom.name)) is not None:
            return (Diagram.indicator(variable, variable.values[self._position(variable, atom)]),)
        truth = self._proposition(atom.name)
        return truth if self._position(Variable(atom.name), atom) else (~reduce("&", truth, 1),)

    def _variable(self, name: str) -> Variable | None:
        return self._variables.get(name) or self._variables.get(self._loosely(name))

    def _proposition(self, name: str) -> Conjunction:
        """A proposition that is no variable."""
        derived, facts = self.mdp.provenance.derived, self.mdp.provenance.facts
        for form in (name, self._loosely(name)):
            if form in derived or form in self.mdp.labels:
                return tuple(self.mdp.condition(form))
            if form in facts:
                return () if facts[form] else (NEVER,)
        raise unknown("proposition", name, (*self.mdp.variables, *self.mdp.labels, *derived))

    def _position(self, variable: Variable, atom: Atom | Is) -> int:
        positions = self._index({spell(value): i for i, value in enumerate(variable.values)})
        value = atom.value if isinstance(atom, Is) else "true"
        for form in (value, self._loosely(value)):
            if form in positions:
                return positions[form]
        if isinstance(atom, Is):
            raise unknown(f"value of {variable}", value, map(spell, variable.values))
        raise InputError(f"'{variable}' is not Boolean; test it as in '{_label(variable, 0)}'")

    def formula(self, given: FormulaLike) -> Formula:
        """The formula, once all its names have been found, even those that do not affect its truth."""
        for each in subformulas(formula := as_formula(given)):
            if isinstance(each, Atom | Is):
                self.test(each)
        for name in actions_in(formula):
            self.action(name)
        return formula

    def state(self, point: Point) -> State:
        limits.check("listing states")
        return frozenset(self.labels(point))

    def labels(self, point: Point) -> list[str]:
        return [label for label in map(_label, self.mdp.variables, point) if label is not None]

    def point(self, state: StateLike, parts: Parts) -> Point:
        """Unlisted atoms are false. An unlisted finite-domain variable must be certain in `parts`."""
        given: dict[Variable, int] = {}
        for atom in self._listed(state):
            variable = self._variable(atom.name)
            if variable is None:
                if not (truth := reduce("&", self.test(atom), 1)).is_constant:
                    raise InputError(f"'{atom}' is derived; give a state by the atoms that it follows from")
                if truth != ALWAYS:
                    raise InputError(f"'{atom}' is false in every state")
            elif given.setdefault(variable, self._position(variable, atom)) != self._position(variable, atom):
                raise InputError(f"the state gives '{variable}' two values")
        for variable, part in zip(self.mdp.variables, parts):
            if variable not in given:
                if _is_atom(variable):
                    part = self._position(variable, Is(variable.name, "false"))
                if not isinstance(part, int):
                    raise InputError(
                        f"the state needs a value for '{variable}', as in '{_label(variable, 0)}'"
                    )
                given[variable] = part
        return tuple(given[x] for x in self.mdp.variables)

    def _listed(self, state: StateLike) -> Iterable[Atom | Is]:
        if isinstance(state, Mapping):
            return [Is(str(name), spell(value)) for name, value in state.items()]
        if isinstance(state, str):
            return parse_state(state.strip().removeprefix("{").removesuffix("}"))
        return list(map(atom_of, state))


def _is_atom(variable: Variable) -> bool:
    return variable.arity == 2 and set(map(spell, variable.values)) == {"true", "false"}


def _label(variable: Variable, position: int) -> str | None:
    value = spell(variable.values[position])
    if _is_atom(variable):
        return variable.name if value == "true" else None
    return f"{variable} is {value}"


def show_state(state: State) -> str:
    return state if isinstance(state, str) else "{" + ", ".join(sorted(state)) + "}"
