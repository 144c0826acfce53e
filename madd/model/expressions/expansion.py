"""From a description to the diagrams of a model: its listed actions, its reward, and where those are undefined."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from madd.base.variables import Variable
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import show
from madd.model.controls import joint_name
from madd.model.dbn import DBN, is_auxiliary, is_unchanged
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.joint_actions import JointAction, JointActions
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Call, Specialiser, Term, call, operands, type_of
from madd.model.expressions.translator import Translator
from madd.model.expressions.undefined import Undefined, gaps_of, is_partial, patched
from madd.model.expressions.values import outcomes
from madd.runtime import progress, work
from madd.runtime.errors import InputError

_WORK_PER_PART = 100


class Translated(NamedTuple):
    """What a term comes to: its diagrams, and diagrams that are Undefined where it is, and else 0."""

    diagrams: tuple[Diagram, ...] = ()
    gaps: tuple[Diagram, ...] = ()


class _Family:
    """Terms that are built once for each form that actions give them. An action visits only its readers."""

    def __init__(
        self, terms: Sequence[Any], specialise: Specialiser, build: Callable[[int, Any], Translated]
    ) -> None:
        self._terms, self._specialise, self._build = terms, specialise, cache(build)
        self._readers: dict[Term, list[int]] = {}
        for i, term in enumerate(terms):
            for atom in term.actions if type(term) is Term else ():
                self._readers.setdefault(atom, []).append(i)
        parts = (self._build(i, specialise(term, {})) for i, term in enumerate(terms))
        self._idle = {i: part for i, part in enumerate(parts) if any(part)}

    def __call__(self, action: JointAction) -> dict[int, Translated]:
        """The parts that are not empty under the action, by the number of their term."""
        touched = {i for atom in action for i in self._readers.get(atom, ())}
        if not touched:
            return self._idle
        parts = self._idle | {i: self._build(i, self._specialise(self._terms[i], action)) for i in touched}
        return {i: parts[i] for i in sorted(parts) if any(parts[i])}


class Expanded(NamedTuple):
    """The parts of an action."""

    name: str
    transition: DBN
    precondition: tuple[Diagram, ...]
    reward: tuple[Diagram, ...]
    demands: list[tuple[Diagram, int]]  # the diagrams of the precondition's conjuncts, with their numbers
    gaps: list[Diagram]


class Expansion:
    """Makes a description's diagrams. Where a term is undefined they have a stand-in, and a gap says so."""

    def __init__(self, description: Description, drafts: Drafts) -> None:
        self.description = description
        self._translator = Translator(description.variables, drafts)
        self._specialise = Specialiser(description.defaults)
        self._merged, self._joined = cache(self.merged), cache(self._join)
        self._confining = cache(self._confine)
        self.strays: set[tuple[Term, Any]] = set()  # the next values that are none of their atom's

    def actions(self, operator: Operator) -> Iterator[Expanded]:
        """The operator's actions, but for those whose precondition is plainly false."""
        description, atoms = self.description, list(operator.effects)
        joint = JointActions(description, operator.precondition, self._translator).listed()

        def family(
            terms: Sequence[Any], build: Callable[[Any, Any], Translated], keys: Sequence[Any]
        ) -> _Family:
            def placed(i: int, term: Any) -> Translated:
                work.spend(_WORK_PER_PART, "building actions")
                try:
                    return build(keys[i], term)
                except InputError as error:
                    error.place = error.place or operator.place(keys[i])
                    raise

            return _Family(terms, self._specialise, placed)

        earning = list(summands(operator.reward))
        rewards = family(earning, lambda _, term: self.reward(term), ["reward"] * len(earning))
        effects = family(list(operator.effects.values()), partial(self._effect, operator), atoms)
        numbers = range(len(operator.precondition))
        conditions = family(operator.precondition, lambda _, term: self.condition(term), numbers)
        for number, action in enumerate(joint):
            progress.report("building actions", number, len(joint))
            required = conditions(action)
            demands = [(each, i) for i, part in required.items() for each in part.diagrams]
            precondition = self._merged("&", tuple([each for each, _ in demands]))
            if any(each.is_constant for each in precondition):
                continue
            changed, earned = effects(action), rewards(action).values()
            work.spend((len(required) + len(changed) + len(earned)) / 2, "building actions")
            cpts = {description.states[atoms[i]]: x.diagrams[0] for i, x in changed.items() if x.diagrams}
            reward = self._merged("+", tuple(each for part in earned for each in part.diagrams))
            name = operator.name or joint_name((description.controls[x], action[x]) for x in action)
            gaps = [gap for part in (*required.values(), *changed.values(), *earned) for gap in part.gaps]
            yield Expanded(name, self._translator.dbn(cpts), precondition, reward, demands, gaps)

    def condition(self, term: Any) -> Translated:
        """A conjunction with a diagram for each conjunct that can fail."""
        return _together([self.truth(each, 1) for each in operands("and", term)])

    def truth(self, term: Any, neutral: int) -> Translated:
        """One diagram for a condition, or none if it always has the neutral value."""
        diagram = self._translator(term)
        if any(map(is_auxiliary, diagram.variables)):
            raise InputError("a constraint or a termination condition cannot depend on a random fluent")
        return self._defined(diagram, neutral)

    def reward(self, term: Any) -> Translated:
        """An expected reward as a sum."""
        diagrams = [self._translator.expectation(each) for each in summands(term)]
        if any(isinstance(x, float) and not math.isfinite(x) for each in diagrams for x in each.values):
            raise InputError("the reward is infinite")
        return _together([self._defined(diagram, 0) for diagram in diagrams])

    def merged(self, symbol: str, diagrams: tuple[Diagram, ...]) -> tuple[Diagram, ...]:
        """A sum or a conjunction, with one diagram for each set of variables."""
        groups: dict[tuple[Variable, ...], list[Diagram]] = {}
        for diagram in diagrams:
            groups.setdefault(diagram.variables, []).append(diagram)
        merged = (self._joined(symbol, *group) if group[1:] else group for group in groups.values())
        return tuple(chain.from_iterable(merged))

    def _join(self, symbol: str, *diagrams: Diagram) -> tuple[Diagram, ...]:
        neutral = int(symbol == "&")
        return self._defined(reduce(symbol, diagrams, neutral), neutral).diagrams

    def _defined(self, diagram: Diagram, neutral: int) -> Translated:
        """The diagram with the neutral value where it is undefined, unless it has no other."""
        if gaps := gaps_of(diagram):
            diagram = patched(diagram, neutral)
        return Translated(() if _is(diagram, neutral) else (self._translator.intern(diagram),), gaps)

    def _effect(self, operator: Operator, atom: Term, term: Any) -> Translated:
        if term is atom:
            return Translated()
        translator, variable = self._translator, self.description.states[atom]
        if not (variable.is_boolean and type_of(term) == "bool"):
            term = call(self._confining(operator, atom), term)
        lotteries = translator(term)
        cpt = translator.cpt(variable, lotteries)
        gaps = gaps_of(translator.marginal(term)) if is_partial(lotteries) else ()
        return Translated(() if is_unchanged(variable, cpt) else (translator.intern(cpt),), gaps)

    def _confine(self, operator: Operator, atom: Term) -> Call:
        variable = self.description.states[atom]
        values = frozenset(variable.values)

        def within(lottery: Any) -> Any:
            strays = [x for x, _ in outcomes(lottery) if x not in values and type(x) is not Undefined]
            if not strays:
                return lottery
            self.strays.add((atom, strays[0]))
            return Undefined(stray_reason(variable, strays[0]), operator.place(atom))

        return Call("", within)


def stray_reason(variable: Variable, value: Any) -> str:
    """The words for a next value that is none of the variable's."""
    values: Sequence[Any] = variable.values
    if all(type(each) is int for each in values):
        return f"expected a whole number from {min(values)} to {max(values)} for '{variable}', found {show(value)}"
    return f"expected a value of '{variable}', found {show(value)}"


def _is(diagram: Diagram, constant: int) -> bool:
    return diagram.is_constant and diagram.values[0] == constant


def _together(parts: list[Translated]) -> Translated:
    return Translated(*(tuple(chain.from_iterable(field)) for field in zip(*parts)))
