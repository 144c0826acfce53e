"""From a ground instance to the factored model."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from madd.base.variables import Variable
from madd.formats.rddl.actions import JointAction, action_name, joint_actions
from madd.formats.rddl.diagrams import Diagrams
from madd.formats.rddl.grounding import Grounding
from madd.formats.rddl.instance import Instance
from madd.formats.rddl.parameters import adjustable
from madd.formats.rddl.ranges import Ranges
from madd.formats.rddl.rewards import summands
from madd.formats.rddl.syntax import Node
from madd.formats.rddl.terms import Specialiser, Term, operands
from madd.formats.rddl.undefined import settle
from madd.formats.rddl.values import Undefined, outcomes
from madd.formats.request import Request
from madd.mdp.model import MDP, Action
from madd.mdp.network import Network, is_draw, is_unchanged
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import show
from madd.runtime import progress
from madd.runtime.errors import InputError


def translate(instance: Instance, request: Request) -> MDP:
    instance.override(request)
    grounding, domain, block = Grounding(instance), instance.domain, instance.block
    constraints, invariants = (
        domain.listed("constraints") + domain.listed("preconds"),
        domain.listed("invariants"),
    )
    for node in filter(grounding.is_static, constraints + invariants):
        if grounding.condition(node) != 1:
            raise node.word.error("the non-fluents break this constraint")
    instance.leave_open(request.leave_open)
    grounding.define()
    horizon, endings = block.sections.get("horizon", "pos-inf"), domain.listed("terminals")
    if isinstance(horizon, Node):
        horizon, endings = "pos-inf", [*endings, horizon]
    try:
        model = _Translation(grounding, constraints, invariants, endings)
        mdp = MDP(
            name=str(block.name),
            variables=tuple(model.variables),
            actions=model.actions(),
            reward=model.reward,
            terminal=model.terminal,
            initial=Network.certain(
                {x: atom.tag.default for x, atom in zip(model.variables, grounding.states)}
            ),
            horizon=None if horizon == "pos-inf" else int(horizon),
            discount=block.sections.get("discount", 1),
            parameters=instance.parameters,
            adjustable=adjustable(
                instance, [x for x in constraints + invariants + endings if not grounding.is_static(x)]
            ),
            notes=tuple(instance.notes),
        )
    except InputError as error:
        raise error.at(block.name.place) from None
    return settle(mdp, model.gaps) if model.gaps else mdp


class _Part(NamedTuple):
    """What a term comes to: its diagrams, and diagrams that are Undefined where it is, and else 0."""

    diagrams: tuple[Diagram, ...] = ()
    gaps: tuple[Diagram, ...] = ()


class _Family:
    """Terms that are built once for each form that actions give them. An action visits only its readers."""

    def __init__(self, terms: list[Any], specialise: Specialiser, build: Callable[[int, Any], _Part]) -> None:
        self._terms, self._specialise, self._build = terms, specialise, cache(build)
        self._readers: dict[Term, list[int]] = {}
        for i, term in enumerate(terms):
            for atom in term.actions if type(term) is Term else ():
                self._readers.setdefault(atom, []).append(i)
        parts = (self._build(i, specialise(term, {})) for i, term in enumerate(terms))
        self._idle = {i: part for i, part in enumerate(parts) if any(part)}

    def __call__(self, action: JointAction) -> dict[int, _Part]:
        """The parts that are not empty under the action, by the number of their term."""
        touched = {i for atom in action for i in self._readers.get(atom, ())}
        if not touched:
            return self._idle
        parts = self._idle | {i: self._build(i, self._specialise(self._terms[i], action)) for i in touched}
        return {i: parts[i] for i in sorted(parts) if any(parts[i])}


class _Translation:
    def __init__(
        self, grounding: Grounding, constraints: list[Node], invariants: list[Node], endings: list[Node]
    ) -> None:
        self._grounding, self._terms = grounding, grounding.terms
        self._specialise = Specialiser(grounding.terms)
        self._constraints = list(dict.fromkeys(grounding.conjuncts(constraints)))
        self._ending = self._terms.chain("or", [grounding.condition(node, False) for node in endings])
        self._next = [grounding.next_value(atom) for atom in grounding.states]
        for node in invariants:
            grounding.check_initially(node)
        ranges = Ranges(grounding, list(grounding.conjuncts(invariants)), self._constraints)
        self._joint = self._joint_actions(ranges)
        if ranges.growing:
            ranges.grow(self._steps)
            self._diagrams = Diagrams(ranges.values)
        self.variables = [self._diagrams.variables[atom] for atom in grounding.states]
        self._interned: dict[Diagram, Diagram] = {}
        self._merged = cache(self._merge)
        self._network = cache(self._correlated)
        self._summands = list(summands(grounding.reward(), self._terms))
        common = [self._reward(0, term) for term in self._summands if not _has_actions(term)]
        self.reward = self._merge("+", tuple(diagram for part in common for diagram in part.diagrams))
        ending = self._defined(self._certain(self._ending), 0)
        self.terminal = ending.diagrams[0] if ending.diagrams else None
        self._common_gaps = [gap for part in (*common, ending) for gap in part.gaps]
        self.gaps: dict[str, list[Diagram]] = {}

    def _joint_actions(self, ranges: Ranges) -> list[JointAction]:
        self._diagrams = Diagrams(ranges.values)
        most = self._grounding.instance.block.sections.get("max_nondef_actions", "pos-inf")
        # While the values of some state atoms are unknown, constraints on states can rule out nothing.
        known = [
            each for each in self._constraints if not (ranges.growing and _has_actions(each) and each.size)
        ]
        return joint_actions(
            self._grounding.actions,
            known,
            math.inf if most == "pos-inf" else most,
            self._terms,
            self._diagrams,
        )

    def _steps(self, atom: Term) -> list[tuple[Any, Any]]:
        """The distinct forms of an atom's next value, each with the condition under which it is taken."""
        following, going_on = self._grounding.next_value(atom), self._terms.test("not", self._ending)
        legal = self._terms.chain("and", [going_on, *self._constraints])
        return list(
            dict.fromkeys((self._specialise(legal, a), self._specialise(following, a)) for a in self._joint)
        )

    def actions(self) -> tuple[Action, ...]:
        conditions = _Family(self._constraints, self._specialise, self._condition)
        effects = _Family(self._next, self._specialise, self._effect)
        rewards = _Family(list(filter(_has_actions, self._summands)), self._specialise, self._reward)
        actions = []
        for number, joint in enumerate(self._joint):
            progress.report("building actions", number, len(self._joint))
            required = conditions(joint).values()
            precondition = self._merged("&", tuple(each for part in required for each in part.diagrams))
            if any(each.is_constant for each in precondition):
                continue
            name, tables, earned = action_name(joint), effects(joint), rewards(joint).values()
            reward = self._merged("+", tuple(each for part in earned for each in part.diagrams))
            actions.append(Action(name, self._transition(tables), precondition, reward))
            gaps = [gap for part in (*required, *tables.values(), *earned) for gap in part.gaps]
            if gaps or self._common_gaps:
                self.gaps[name] = gaps + self._common_gaps
        if not actions:
            raise InputError("no action meets the constraints in any state")
        return tuple(actions)

    def _intern(self, diagram: Diagram) -> Diagram:
        return self._interned.setdefault(diagram, diagram)

    def _merge(self, symbol: str, diagrams: tuple[Diagram, ...]) -> tuple[Diagram, ...]:
        """A sum or a conjunction, with one diagram for each set of variables."""
        groups: dict[tuple[Variable, ...], list[Diagram]] = {}
        for diagram in diagrams:
            groups.setdefault(diagram.variables, []).append(diagram)
        neutral = int(symbol == "&")
        merged = (reduce(symbol, group, neutral) for group in groups.values())
        return tuple(self._intern(diagram) for diagram in merged if not _is(diagram, neutral))

    def _defined(self, diagram: Diagram, neutral: int) -> _Part:
        """The diagram with the neutral value where it is undefined, unless it has no other."""
        gaps = _gaps(diagram)
        if gaps:
            diagram = diagram.map(lambda value: neutral if type(value) is Undefined else value)
        return _Part(() if _is(diagram, neutral) else (self._intern(diagram),), gaps)

    def _certain(self, condition: Any) -> Diagram:
        diagram = self._diagrams(condition)
        if self._diagrams.ancestors([diagram]):
            raise InputError("a constraint or a termination condition cannot depend on a random fluent")
        return diagram

    def _condition(self, _: int, term: Any) -> _Part:
        return _together([self._defined(self._certain(each), 1) for each in operands("and", term)])

    def _reward(self, _: int, term: Any) -> _Part:
        diagrams = [self._diagrams.expectation(each) for each in summands(term, self._terms)]
        if any(isinstance(x, float) and not math.isfinite(x) for each in diagrams for x in each.values):
            raise self._grounding.instance.domain.sections["reward"].word.error("the reward is infinite")
        return _together([self._defined(diagram, 0) for diagram in diagrams])

    def _effect(self, number: int, term: Any) -> _Part:
        atom, variable = self._grounding.states[number], self.variables[number]
        if term is atom:
            return _Part()
        lotteries = self._diagrams(term)
        if atom.tag.fluent.type == "int":
            lotteries = lotteries.map(partial(self._within, atom, frozenset(variable.values)))
        result = self._diagrams.table(variable, lotteries)
        gaps = _gaps(self._diagrams.marginal(lotteries)) if _gaps(lotteries) else ()
        return _Part(() if is_unchanged(variable, result) else (self._intern(result),), gaps)

    def _within(self, atom: Term, values: frozenset[Any], lottery: Any) -> Any:
        for value, _ in outcomes(lottery):
            if value not in values and type(value) is not Undefined:
                reason = f"expected a whole number from {min(values)} to {max(values)} for '{atom.tag.name}'"
                return Undefined(f"{reason}, found {show(value)}", self._grounding.cpf_word(atom).place)
        return lottery

    def _transition(self, parts: dict[int, _Part]) -> Network:
        effects = {self.variables[i]: part.diagrams[0] for i, part in parts.items() if part.diagrams}
        if not self._diagrams.hidden:
            return Network(effects)
        drawn = {x: each for x, each in effects.items() if each.variables and is_draw(each.variables[-1])}
        network = self._network(*drawn.items())
        kept = (x for x in effects if x in network.effects or x not in drawn)
        return Network({x: network.effects.get(x, effects[x]) for x in kept}, network.draws)

    def _correlated(self, *tables: tuple[Variable, Diagram]) -> Network:
        hidden = self._diagrams.ancestors(each for _, each in tables)
        return Network.of(dict(tables), {x: self._diagrams.hidden_table(x) for x in hidden}).map(self._intern)


def _is(diagram: Diagram, constant: int) -> bool:
    return diagram.is_constant and diagram.values[0] == constant


def _has_actions(term: Any) -> bool:
    return type(term) is Term and bool(term.actions)


def _gaps(diagram: Diagram) -> tuple[Diagram, ...]:
    if Undefined not in map(type, diagram.values):
        return ()
    return (diagram.map(lambda value: value if type(value) is Undefined else 0),)


def _together(parts: list[_Part]) -> _Part:
    return _Part(*(tuple(chain.from_iterable(field)) for field in zip(*parts)))
