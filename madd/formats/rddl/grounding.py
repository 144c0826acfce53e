"""An instance as ground terms: one for each state atom's next value, the reward, and the constraints."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from madd.formats.rddl.expressions import Code, Expressions
from madd.formats.rddl.instance import Fluent, Instance, Objects, arity_reason, ground_name
from madd.formats.rddl.syntax import MAX_DEPTH, Node, Word
from madd.model.expressions.terms import (
    Term,
    Type,
    atom,
    auxiliary,
    has_actions,
    is_random,
    operands,
    substitution,
    subterms,
)
from madd.model.expressions.values import Function
from madd.model.mdp import require_few
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

MAX_LINKED_DEPTH = 2 * MAX_DEPTH  # of a cpf, with those of the fluents that it mentions put in

_DEFINED = ("state-fluent", "interm-fluent", "derived-fluent")
_ROLES: tuple[Literal["state", "action"], ...] = ("state", "action")
_TYPES: dict[str, Type] = {"bool": "bool", "int": "number"}
_PENDING = object()


@dataclass(frozen=True, eq=False)
class Atom:
    fluent: Fluent
    objects: Objects

    @property
    def name(self) -> str:
        return ground_name(self.fluent.name, self.objects)

    @property
    def default(self) -> Any:
        """An action atom's value when it is not used, or a state atom's at first."""
        return self.fluent.value(self.objects)


def _too_deep(word: Word) -> InputError:
    return word.error(
        f"the cpfs that lead through {word} are together nested deeper than the limit of {MAX_LINKED_DEPTH}"
    )


class Grounding:
    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self._atoms: dict[tuple[Fluent, Objects], Term] = {}
        for kind in _ROLES:
            require_few(sum(map(instance.count, instance.of_kind(f"{kind}-fluent"))), f"ground {kind} atoms")
            for fluent in instance.of_kind(f"{kind}-fluent"):
                values = _TYPES.get(fluent.type, "any")
                for objects in limits.watched(
                    instance.groundings(fluent), instance.count(fluent), "grounding"
                ):
                    self._atoms[fluent, objects] = atom(kind, Atom(fluent, objects), values)
        self.actions = [x for x in self._atoms.values() if x.operator == "action"]
        self.ordered = self._order()
        self.states = [x for x in self.ordered if x.operator == "state"]
        self.expressions = Expressions(instance, self._atom)
        self._definitions: dict[Fluent, tuple[Word, list[Word], Code, int]] = {}
        self._defined: dict[tuple[Fluent, Objects], Any] = {}
        self._depth = 0  # of the cpfs that are being ground, each for the one before
        self._observed: set[str] = set()  # the fluents whose next value an expression mentions

    def _order(self) -> list[Term]:
        """The atoms, with those of one object together, as they are what expressions relate.

        An atom goes with its object of the largest type, which also sweeps a grid along its longer side.
        Atoms of small types or none are like modes, and come first.
        """
        types = self.instance.types
        rank = {name: (len(types[name]), -i) for i, name in enumerate(types)}

        def key(term: Term) -> Any:
            limits.check("grounding")
            fluent, objects = term.tag.fluent, term.tag.objects
            pairs = sorted(zip(fluent.parameters, objects), key=lambda pair: rank[pair[0]], reverse=True)
            return [(rank[type_name], types[type_name][name]) for type_name, name in pairs]

        return sorted(self._atoms.values(), key=key)

    def define(self) -> None:
        """Check the cpfs. Non-fluents must have their final values, which from here on are folded in."""
        domain, fluents = self.instance.domain, self.instance.fluents
        for cpf in domain.listed("cpfs"):
            word, variables = cpf.pvar[1][0], cpf.pvar[1][1] or []
            fluent = fluents.get(word.removesuffix("'"))
            if fluent is None:
                raise unknown("fluent", word, fluents, word.place)
            if fluent.kind not in _DEFINED:
                raise word.error(f"'{fluent.name}' is a {fluent.kind}, which cannot have a cpf")
            if word != (wanted := fluent.name + "'" * (fluent.kind == "state-fluent")):
                raise word.error(f"expected {wanted} on the left of this cpf, found {word}")
            if fluent in self._definitions:
                raise word.error(f"'{fluent.name}' has two cpfs")
            if len(variables) != len(fluent.parameters):
                raise word.error(arity_reason(fluent, len(variables)))
            if len(set(variables)) < len(variables):
                raise word.error(f"the cpf of '{fluent.name}' binds a variable twice")
            type_named = self.expressions.type_named
            scope = dict(zip(variables, map(type_named, fluent.parameters)))
            code = self.expressions.expect(cpf.expr, scope, type_named(fluent.type))
            self._definitions[fluent] = word, variables, code, cpf.expr.depth + 1
        for fluent in self.instance.of_kind(*_DEFINED):
            if fluent not in self._definitions:
                raise fluent.name.error(f"'{fluent.name}' has no cpf")
        if "reward" not in domain.sections:
            raise domain.name.error(f"domain '{domain.name}' has no reward")
        for root in (domain.sections["reward"], *(cpf.expr for cpf in domain.listed("cpfs"))):
            self._observed |= {node.word[:-1] for node in root.walk() if node.word[-1:] == "'"}

    def _atom(self, fluent: Fluent, primed: bool, objects: Objects) -> Any:
        key = fluent, objects
        if not primed and key in self._atoms:
            return self._atoms[key]
        word, variables, code, depth = self._definitions[fluent]
        if key not in self._defined:
            limits.check("grounding")
            self._defined[key] = _PENDING
            self._depth += depth
            if self._depth > MAX_LINKED_DEPTH:
                raise _too_deep(word)
            term = code(dict(zip(variables, objects)))
            self._depth -= depth
            if type(term) is Term and term.depth > MAX_LINKED_DEPTH:
                raise _too_deep(word)
            if not primed or fluent.name in self._observed:
                term = auxiliary(ground_name(word, objects), term)
            self._defined[key] = term
        if self._defined[key] is _PENDING:
            raise word.error(f"{ground_name(word, objects)} depends on itself")
        return self._defined[key]

    def next_value(self, state: Term) -> Any:
        return self._atom(state.tag.fluent, True, state.tag.objects)

    def cpf_word(self, state: Term) -> Word:
        return self._definitions[state.tag.fluent][0]

    def reward(self) -> Any:
        node = self.instance.domain.sections["reward"]
        return self.expressions.expect(node, {}, "real")({})

    def condition(self, node: Node, may_test_actions: bool = True) -> Any:
        for each in node.walk():
            if each.kind == "name" and each.word[-1] == "'":
                raise each.word.error(f"a condition cannot mention the next value {each.word}")
        term = self.expressions.expect(node, {}, "bool")({})
        if is_random(term) or (
            self.expressions.has_tails and any(x.operator == "unbounded" for x in subterms(term))
        ):
            raise node.word.error("a condition cannot be random")
        if not may_test_actions and has_actions(term):
            raise node.word.error("a condition on states cannot mention an action")
        return term

    def conjuncts(self, nodes: list[Node], may_test_actions: bool = True) -> dict[Any, Word]:
        """The conjuncts of those conditions that mention a state or an action, each with its condition's word."""
        varying = (node for node in nodes if not self.instance.is_static(node))
        return {
            x: node.word for node in varying for x in operands("and", self.condition(node, may_test_actions))
        }

    @cached_property
    def initially(self) -> Function:
        """From a term to its value in the first state, where no action is taken."""
        return substitution({x: x.tag.default for x in self.ordered})
