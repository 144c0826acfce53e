"""Episodes of a model on its terms, with joint actions as rows, so that it needs no diagram and no list."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.controls import Controls
from madd.model.dead_ends import describe
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.expansion import stray_reason
from madd.model.expressions.rewards import summands
from madd.model.expressions.tape import Tape
from madd.model.expressions.terms import (
    Term,
    chain,
    is_random,
    lookup,
    relation,
    substitution,
    subterms,
    values_of,
)
from madd.model.expressions.translator import Translator, possible
from madd.model.expressions.values import Undefined
from madd.model.mdp import MDP
from madd.model.states import state_of
from madd.runtime.errors import InputError
from madd.statespace.constraints import legal_actions
from madd.statespace.generator import Simulator
from madd.statespace.legal import LegalActions


class FactoredSimulator(Simulator):
    """For a model whose description has one operator. An undefined value is an error once an episode meets it."""

    controls: Controls

    def __init__(self, mdp: MDP) -> None:
        assert mdp.description is not None
        self._mdp, self._description, self.variables = mdp, mdp.description, mdp.variables
        (self._operator,) = mdp.description.operators
        self.controls = mdp.description.control_variables
        self._noise = np.random.default_rng(0)

    @cached_property
    def legal(self) -> LegalActions:
        return legal_actions(self._description, self._mdp.parameters)

    def _tape(self, terms: Iterable[Any]) -> Tape:
        return Tape.of(self._description.variables, list(terms), self._mdp.parameters)

    @cached_property
    def _endings(self) -> Tape:
        goal = self._description.goal or 0
        return self._tape([goal, relation("not", chain("or", [goal, self._description.terminal]))])

    @cached_property
    def _final_reward(self) -> Tape:
        return self._tape([self._description.final_reward])

    @cached_property
    def _reward(self) -> Tape:
        """The expected reward. Only a random summand that has no small diagram is drawn instead."""
        translator = Translator(self._description.variables, Drafts())

        def mean(term: Any) -> Any:
            diagram = translator.if_small(translator.expectation, term) if _is_drawn(term) else None
            return term if diagram is None else translator.embedded(diagram)

        return self._tape([chain("+", map(mean, summands(self._earned)))])

    @property
    def _earned(self) -> Any:
        return chain("+", [self._description.reward, self._operator.reward])

    @cached_property
    def _successor(self) -> Tape:
        def index(atom: Term) -> Any:
            term, x = self._operator.effects.get(atom, atom), self._description.states[atom]
            indices = {value: i for i, value in enumerate(values_of(x))}
            return term if x.is_boolean else lookup(term, indices, Undefined("no value of the variable"))

        return self._tape(map(index, self._description.states))

    def is_goal(self, states: Indices) -> Vector:
        return self._endings.run(states)[:, 0] == 1

    def goes_on(self, states: Indices) -> Vector:
        going = self._endings.run(states)[:, 1]
        for row in np.flatnonzero(np.isnan(going))[:1]:
            raise self._fault(self._description.terminal, None, states[row], self.controls.row("noop"))
        return going == 1

    def applies(self, states: Indices, actions: Indices) -> Vector:
        return self.legal.holds(states, actions)

    def any_action(self, states: Indices, random: Generator) -> Indices:
        return self.legal.sample(states, random)

    def reward(self, states: Indices, actions: Indices) -> Vector:
        rewards = self._reward.run(np.hstack((states, actions)), self._noise)[:, 0]
        for row in np.flatnonzero(~np.isfinite(rewards))[:1]:
            raise self._fault(self._earned, "reward", states[row], actions[row])
        return rewards

    def final_reward(self, states: Indices) -> Vector:
        return self._final_reward.run(states, self._noise)[:, 0]

    def sample(self, states: Indices, actions: Indices, random: Generator) -> tuple[Indices, Vector]:
        """The number of outcomes is not known, so each draw of the model counts as one bit."""
        following = self._successor.run(np.hstack((states, actions)), random)
        if np.isnan(following.sum()):
            row, column = np.argwhere(np.isnan(following))[0]
            atom = list(self._description.states)[column]
            raise self._fault(self._operator.effects[atom], atom, states[row], actions[row])
        return following.astype(states.dtype), np.full(len(states), float(self._successor.draws))

    def _fault(self, term: Any, part: Term | str | None, state: Indices, action: Indices) -> InputError:
        """The error for a term that came to no value, with the cause that exact arithmetic finds."""
        variables, indices = self._description.variables, [*state.tolist(), *action.tolist()]
        closed = substitution({atom: values_of(x)[i] for (atom, x), i in zip(variables.items(), indices)})(
            term
        )
        translator = Translator(variables, Drafts())
        diagram = translator.marginal(closed)
        cause = Undefined("a value is too large for floating point")
        if type(diagram.values[0]) is Undefined:
            cause = diagram.values[0]
        elif isinstance(part, Term):
            strays = (x for x in possible(diagram) if x not in variables[part].values)
            cause = next((Undefined(stray_reason(variables[part], x)) for x in strays), cause)
        where = describe(self._mdp, state_of(self.variables, state))
        return InputError(
            f"{cause.reason}, for action {self.controls.name(action)} in a reachable state: {where}",
            cause.place or (None if part is None else self._operator.place(part)),
        )


def _is_drawn(term: Any) -> bool:
    return is_random(term) or any(each.operator == "auxiliary" for each in subterms(term))
