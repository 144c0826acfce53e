"""An instance as a description in terms."""

import math
from collections.abc import Set
from dataclasses import replace
from functools import cached_property

from madd.formats.rddl.grounding import Grounding
from madd.formats.rddl.integers import Integers, Moves
from madd.formats.rddl.provenance import Facts, adjustable
from madd.formats.rddl.syntax import Word
from madd.model.dbn import DBN
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.joint_actions import JointActions, count_joint_actions
from madd.model.expressions.rewards import summands
from madd.model.expressions.tails import cut
from madd.model.expressions.terms import (
    Specialiser,
    Term,
    chain,
    draws,
    has_actions,
    relation,
    users_in,
)
from madd.model.expressions.translator import Translator
from madd.model.mdp import MDP
from madd.model.provenance import Provenance
from madd.model.query import Query
from madd.runtime import limits
from madd.runtime.errors import Place
from madd.runtime.grouping import reachable

_BYTES_PER_VARIABLE = 500  # in the initial state, and in an action's table of effects


class GroundTask:
    """The ground terms of an instance, and the ranges of its atoms so far."""

    def __init__(self, grounding: Grounding, spilling: Set[Term] = frozenset()) -> None:
        """The integers that are `spilling` may leave their bounds."""
        self.grounding, self.instance = grounding, (instance := grounding.instance)
        self.constraints = grounding.conjuncts(instance.constraints)
        self.ending = chain("or", [grounding.condition(node, False) for node in instance.endings])
        self.invariants = grounding.conjuncts(instance.invariants, False)
        for term, word in self.invariants.items():
            if grounding.initially(term) != 1:
                raise word.error("the initial state breaks this invariant")
        self.integers = Integers(grounding, list(self.invariants), list(self.constraints), spilling)
        effects = {atom: self.integers.next_value(atom) for atom in grounding.states}
        reward = grounding.reward()
        if grounding.expressions.has_tails:
            values = [(term, f"the next value of '{atom.tag.name}'") for atom, term in effects.items()]
            finite = cut(values, [reward], self.integers.enclosing(), instance.parameters)
            effects, reward = {atom: finite(term) for atom, term in effects.items()}, finite(reward)
        earned = list(summands(reward))
        self._reward = chain("+", [term for term in earned if not has_actions(term)])
        self.reward_word: Word = instance.domain.sections["reward"].word
        paid = chain("+", filter(has_actions, earned))
        self.operator = Operator("", tuple(self.constraints), effects, paid, self._place)

    def _place(self, part: Term | str) -> Place:
        return (self.grounding.cpf_word(part) if isinstance(part, Term) else self.reward_word).place

    def description(self) -> Description:
        """On the ranges that the atoms have at present, and without the invariants."""
        grounding, variables = self.grounding, self.integers.variables()
        most = grounding.instance.block.sections.get("max_nondef_actions", "pos-inf")
        return Description(
            {atom: variables[atom] for atom in grounding.states},
            (self.operator,),
            {atom: variables[atom] for atom in grounding.actions},
            {atom: atom.tag.default for atom in grounding.actions},
            math.inf if most == "pos-inf" else most,
            self._reward,
            terminal=self.ending,
        )

    def outline(self, description: Description) -> MDP:
        """The model without its diagrams."""
        instance, block = self.instance, self.instance.block
        limits.reserve(_BYTES_PER_VARIABLE * len(description.states), "building the model")
        return MDP(
            str(block.name),
            tuple(description.states.values()),
            (),
            initial=DBN.certain({x: atom.tag.default for atom, x in description.states.items()}),
            query=Query(horizon=instance.horizon, discount=block.sections.get("discount", 1)),
            parameters=instance.parameters,
            must_act=True,
            provenance=Provenance(
                facts=Facts(instance),
                adjustable=adjustable(instance),
                uneven=instance.uneven,
                wholes=instance.wholes,
            ),
        )

    def is_plainly_bounded(self, description: Description, translator: Translator) -> bool:
        """Whether little work shows that the integers stay within their bounds, and that the invariants hold."""
        effects, states = self.operator.effects, description.states
        wanted = [(effects[atom], states[atom].values) for atom in states if atom.type == "number"]
        wanted += [(term, (1,)) for term in self.invariants]
        return not self.integers.growing and all(translator.stays_within(*each) for each in wanted)

    def is_plainly_defined(self, description: Description, translator: Translator) -> bool:
        """Whether little work shows that all terms are defined in every state, and finds no other fault."""
        conditions = (*self.constraints, self.ending, *self.invariants)
        terms = (*conditions, *self.operator.effects.values(), self.operator.reward, self._reward)
        if not all(map(translator.range, terms)) or draws(chain("+", conditions)):
            return False
        is_idle_legal = all(self.grounding.initially(term) == 1 for term in self.constraints)
        return is_idle_legal or 0 not in (*self.constraints, count_joint_actions(description))

    def with_invariants(self, description: Description) -> Description:
        """Policies must keep the invariants that actions bear on. Breaking another ends the episode."""
        broken = (relation("not", term) for term in self.invariants if term not in self.steered)
        kept = (term for term in self.invariants if term in self.steered)
        operator = replace(self.operator, precondition=(*self.constraints, *kept))
        return replace(description, operators=(operator,), terminal=chain("or", [self.ending, *broken]))

    @cached_property
    def steered(self) -> set[Term]:
        """The terms within the invariants and the cpfs that some action influences, now or in later steps."""
        following = {atom: self.integers.next_value(atom) for atom in self.grounding.states}
        users = users_in([*following.values(), *self.invariants])
        for atom, term in following.items():
            users.setdefault(term, []).append(atom)
        return reachable(self.grounding.actions, lambda term: users.get(term, ()))

    def moves(self, drafts: Drafts) -> Moves:
        """For each growing atom, the distinct forms of its next value, each with the condition for taking it."""
        if not self.integers.growing:
            return {}
        description = self.description()
        # While the values of some state atoms are unknown, constraints on states can rule out nothing.
        known = [term for term in self.constraints if has_actions(term) and not term.size]
        joint = JointActions(description, known, Translator(description.variables, drafts)).listed()
        legal = chain("and", [relation("not", self.ending), *self.constraints])
        specialise, effects = Specialiser(description.defaults), self.operator.effects
        return {
            atom: list(dict.fromkeys((specialise(legal, x), specialise(effects[atom], x)) for x in joint))
            for atom in self.integers.growing
        }
