"""Models of the logic: a factored MDP, with what the agent now believes about its state."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from fractions import Fraction
from itertools import pairwise, product
from typing import Any

from cpp import dynamics, events, explicit
from cpp.admission import admitted
from cpp.belief import Belief, Point, settle
from cpp.build import Sum
from cpp.checker import Checker
from cpp.dynamics import READINGS, Preconditions
from cpp.explicit import ListedVocabulary, Listing
from cpp.focus import Focus
from cpp.formula import (
    Atom,
    Comparison,
    Formula,
    FormulaLike,
    Is,
    Knows,
    Modal,
    PlanLike,
    Term,
    as_formula,
    as_plan,
    atom_of,
    subformulas,
)
from cpp.printing import TEXT, rational
from cpp.reports import Cell, Explanation, PlanTable, Reason, Step, Trace, Verification
from cpp.vocabulary import State, StateLike, Vocabulary, show_state
from madd.mdp.model import MDP, Action
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, exact, fraction
from madd.runtime.errors import InputError, unknown

MAX_LISTED = 10**6  # states that a method will put in one collection


class Model:
    """An MDP and a belief of mass 1. Models are immutable: `update` returns another.

    Formulas and plans may be given as text. A goal that is left out is the model's own.
    """

    def __init__(self, mdp: MDP, preconditions: Preconditions = "lose") -> None:
        self._start(Vocabulary(admitted(mdp)), preconditions)

    def _start(self, vocabulary: Vocabulary, preconditions: Preconditions) -> None:
        if preconditions not in READINGS:
            raise unknown("reading of preconditions", preconditions, READINGS)
        self.vocabulary, self.mdp, self.preconditions = vocabulary, vocabulary.mdp, preconditions
        self.name, self.notes = self.mdp.name, self.mdp.notes
        self.threshold = None if self.mdp.threshold is None else fraction(exact(self.mdp.threshold))
        self.goal: Formula | None = None  # an explicit model's; a factored one has `mdp.goal`
        self.belief = dynamics.initial_belief(self.mdp)

    @classmethod
    def explicit(
        cls,
        belief: Mapping[Any, Any],
        labels: Mapping[Any, Iterable[str]] | None = None,
        transitions: Mapping[Any, Mapping[str, Mapping[Any, Any]]] | None = None,
        *,
        name: str = "model",
        preconditions: Preconditions = "lose",
        **more: Any,
    ) -> "Model":
        """From listed states; the arguments are the keys of the JSON format. The float 0.7 means 7/10."""
        for key in more:
            if key not in explicit.KEYS:
                raise unknown("key", key, explicit.KEYS)
        given = {"belief": belief, "labels": labels, "transitions": transitions, **more}
        data = {key: value for key, value in given.items() if value is not None}
        model = cls.__new__(cls)
        model._start(ListedVocabulary(Listing.of(data), name), preconditions)
        with explicit.entry("goal"):
            model.goal = model._formula(data["goal"]) if "goal" in data else None
        with explicit.entry("threshold"):
            model.threshold = fraction(exact(data["threshold"])) if "threshold" in data else None
            if not 0 <= (model.threshold or 0) <= 1:
                raise InputError(f"expected a probability from 0 to 1, found {data['threshold']}")
        return model

    @classmethod
    def from_networkx(cls, graph: Any, **more: Any) -> "Model":
        """From a directed graph or multigraph.

        Nodes may have a `belief` and `labels`. Edges have an `action`, and a `probability` unless it is 1.
        """
        return cls.explicit(**explicit.from_graph(graph), **more)

    def to_json(self) -> dict[str, Any]:
        """An explicit model, with its present belief, in the form that `load` reads."""
        if not isinstance(self.vocabulary, ListedVocabulary):
            raise InputError("only an explicit model can be written as JSON")
        return {
            "belief": {state: rational(p) for state, p in self.distribution().items()},
            **self.vocabulary.listing.described(),
            **({} if self.goal is None else {"goal": str(self.goal)}),
            **({} if self.threshold is None else {"threshold": rational(self.threshold)}),
        }

    @property
    def is_explicit(self) -> bool:
        return isinstance(self.vocabulary, ListedVocabulary)

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(action.name for action in self.mdp.actions)

    @property
    def propositions(self) -> tuple[str, ...]:
        return self.vocabulary.propositions

    @property
    def states(self) -> list[State]:
        """All states, possible or not."""
        _require_listable(self.mdp.states)
        return list(map(self.vocabulary.state, product(*(range(x.arity) for x in self.mdp.variables))))

    def labels(self, state: StateLike) -> list[str]:
        """The propositions that hold at a state."""
        return list(self.vocabulary.labels(self.vocabulary.point(state, self.belief.parts)))

    def successors(self, state: StateLike, action: str) -> dict[State, Fraction]:
        """Where an action leads from a state; nowhere if it cannot be executed there."""
        point = self.vocabulary.point(state, self.belief.parts)
        return self._named(_listed(self.after([action], Belief(1, point))))

    def distribution(self) -> dict[State, Fraction]:
        """The possible states and their probabilities, the likeliest first."""
        return self._named(_listed(self.belief))

    def likeliest(self, count: int) -> dict[State, Fraction]:
        """The first entries of `distribution`, however many states are possible."""
        return self._named(self.belief.likeliest(count))

    def marginals(self) -> dict[str, Fraction]:
        """The probability of each proposition."""
        checker = self.checker()
        return {p: fraction(checker.value(Term((), atom_of(p)))) for p in self.propositions}

    def after(self, plan: PlanLike, belief: Belief | None = None) -> Belief:
        """The unnormalised belief after a plan, from the present belief unless another is given."""
        return dynamics.after(belief or self.belief, self._steps(plan), self.preconditions)

    def mass(self, plan: PlanLike) -> dict[State, Fraction]:
        """The unnormalised mass of each state after a plan."""
        belief = self.after(plan)
        return self._named((point, belief.mass * p) for point, p in _listed(belief))

    def believing(self, belief: Belief) -> "Model":
        """This model with another belief, rescaled to mass 1."""
        if not belief.mass:
            raise InputError("a belief without mass cannot be rescaled")
        model = copy(self)
        model.belief = Belief(1, belief.parts)
        return model

    def update(self, plan: PlanLike) -> "Model":
        """The model as the agent sees it once the plan has been executed."""
        actions = as_plan(plan)
        if (belief := self.after(actions)).mass:
            return self.believing(belief)
        number = next(i for i, step in enumerate(self.trace(actions)) if not step.mass)
        where = "every" if self.preconditions == "certain" else "any"
        step = f" (step {number})" if len(actions) > 1 else ""
        raise InputError(f"action '{actions[number - 1]}'{step} cannot be executed in {where} possible state")

    def trace(self, plan: PlanLike) -> Trace:
        """The belief before the plan and after each of its steps."""
        actions, beliefs = self._steps(plan), [self.belief]
        for action in actions:
            beliefs.append(dynamics.after(beliefs[-1], [action], self.preconditions))
        steps = (
            Step(
                a.name,
                fraction(new.mass),
                fraction(old.mass - new.mass),
                self.believing(new) if new.mass else None,
            )
            for a, (old, new) in zip(actions, pairwise(beliefs))
        )
        return Trace((Step(None, Fraction(1), Fraction(0), self), *steps))

    def paths(self, plan: PlanLike) -> Iterator[tuple[tuple[State, ...], Fraction]]:
        """Each complete execution of the plan, as its states and its probability."""
        actions = self._steps(plan)
        starts = _listed(self.belief) if self.after(action.name for action in actions).mass else []
        stack: list[tuple[tuple[Point, ...], Number]] = [((point,), p) for point, p in reversed(starts)]
        while stack:
            path, p = stack.pop()
            if len(path) > len(actions):
                yield tuple(map(self.vocabulary.state, path)), fraction(p)
            else:
                belief = dynamics.after(Belief(1, path[-1]), [actions[len(path) - 1]], self.preconditions)
                stack.extend(((*path, point), p * q) for point, q in reversed(_listed(belief)))

    def checker(self, belief: Belief | None = None) -> Checker:
        return Checker(self.vocabulary, belief or self.belief, self.preconditions)

    def check(self, formula: FormulaLike, at: StateLike | None = None) -> bool:
        """Whether the formula holds at a possible state, or else at all of them."""
        event = self._event(formula)
        if at is None:
            return events.probability(event, self.belief.parts) == 1
        return events.contains(event, self._possible(at))

    def truth(self, formula: FormulaLike) -> Diagram:
        """The diagram that is 1 at the possible states where the formula holds, and 0 at all others."""
        known = [
            Diagram.indicator(x, x.values[part])
            for x, part in zip(self.mdp.variables, self.belief.parts)
            if isinstance(part, int)
        ]
        event = self._event(formula)
        return events.as_diagram(
            events.meet([event, *known, *(each.support for each in self.belief.factors)])
        )

    def where(self, formula: FormulaLike) -> set[State]:
        """The possible states at which the formula holds."""
        belief = dynamics.given(self.belief, self._event(formula))
        return set(self._named(_listed(belief)))

    def value(self, terms: Sum) -> Fraction:
        """The value of a sum of belief terms, such as `B(p, after="a") - B(p)`."""
        checker = self._checker_of(self._formula(terms >= 0))
        return sum((q * (fraction(checker.value(term)) if term else 1) for q, term in terms.side), Fraction())

    def chance(self, belief: Belief, goal: Formula | None = None) -> Number:
        """The mass of the states at which the goal holds in the model that has this belief."""
        goal = self.goal if goal is None else goal
        if goal is None and self.mdp.goal is None:
            raise InputError("the model has no goal of its own, so one must be given")
        if not belief.mass:
            return 0
        if goal is None:
            event = events.meet(settle(condition, belief.parts) for condition in self.mdp.goal or ())
        else:
            event = self.checker(belief).event(goal)
        return belief.mass * events.probability(event, belief.parts)

    def verify(self, plan: PlanLike, goal: FormulaLike | None = None) -> Verification:
        """The probability that the plan reaches the goal, and that it can be executed."""
        actions, formula = as_plan(plan), None if goal is None else self._formula(goal)
        belief = self._towards(actions, [formula])
        return Verification(actions, fraction(self.chance(belief, formula)), fraction(belief.mass))

    def probability(self, plan: PlanLike, goal: FormulaLike | None = None) -> Fraction:
        """`B{plan}(goal)`."""
        return self.verify(plan, goal).probability

    def compare(
        self, plans: Iterable[PlanLike], goal: FormulaLike | None = None, criteria: Iterable[FormulaLike] = ()
    ) -> PlanTable:
        """For each plan: its `verify` figures, and its probability for each further goal in `criteria`."""
        first = None if goal is None else self._formula(goal)
        others = list(map(self._formula, [criteria] if isinstance(criteria, str | Formula) else criteria))
        rows: dict[str, dict[str, Cell]] = {}
        for plan in map(as_plan, [plans] if isinstance(plans, str) else plans):
            belief = self._towards(plan, [first, *others])
            found = Verification(plan, fraction(self.chance(belief, first)), fraction(belief.mass))
            rows[TEXT.write_plan(plan)] = {
                "probability": found.probability,
                "executable": found.executable,
                "succeeds if executed": found.succeeds,
                **{f"B({other})": fraction(self.chance(belief, other)) for other in others},
            }
        return PlanTable(rows)

    def explain(self, formula: FormulaLike, at: StateLike | None = None) -> Explanation:
        """As `check`, with a state where the formula fails, and the value of each term."""
        checker = self._checker_of(checked := self._formula(formula))
        event, point = checker.event(checked), None if at is None else self._possible(at)
        if point is None and events.probability(event, self.belief.parts) < 1:
            point = events.example(events.complement(event), self.belief)
        terms = tuple(
            Reason(TEXT.write_term(term), fraction(value), history)
            for history, term, value in checker.terms(checked)
        )
        if point is None:
            return Explanation(True, None, terms, ())
        parts = tuple(
            Reason(str(part), events.contains(checker.event(part), point))
            for part in subformulas(checked, into=lambda f: not isinstance(f, Modal | Comparison | Knows))
            if isinstance(part, Atom | Is | Modal) and part is not checked
        )
        return Explanation(events.contains(event, point), self.vocabulary.state(point), terms, parts)

    def _checker_of(self, formula: Formula) -> Checker:
        return Checker(self.vocabulary, self.belief, self.preconditions, Focus(self.vocabulary, [formula]))

    def _event(self, formula: FormulaLike) -> events.Event:
        checked = self._formula(formula)
        return self._checker_of(checked).event(checked)

    def _towards(self, plan: PlanLike, goals: list[Formula | None]) -> Belief:
        """The belief after a plan, as far as these goals depend on it. None is the model's own goal."""
        actions, formulas = self._steps(plan), [self.goal if goal is None else goal for goal in goals]
        tests = self.mdp.goal if None in formulas else None
        focus = Focus(self.vocabulary, [each for each in formulas if each is not None], actions, tests or ())
        return dynamics.after(self.belief, focus.narrowed(actions), self.preconditions)

    def _formula(self, formula: FormulaLike) -> Formula:
        formula = as_formula(formula)
        self.vocabulary.verify(formula)
        return formula

    def _steps(self, plan: PlanLike) -> list[Action]:
        return list(map(self.vocabulary.action, as_plan(plan)))

    def _possible(self, state: StateLike) -> Point:
        point = self.vocabulary.point(state, self.belief.parts)
        if not self.belief.probability_of(point):
            name = show_state(self.vocabulary.state(point))
            raise InputError(f"state {name} has probability 0, and formulas are evaluated at possible states")
        return point

    def _named(self, weights: Iterable[tuple[Point, Number]]) -> dict[State, Fraction]:
        return {self.vocabulary.state(point): fraction(weight) for point, weight in weights}

    def __repr__(self) -> str:
        size = f"{self.mdp.states} states" if self.is_explicit else f"{len(self.mdp.variables)} variables"
        return f"Model({self.name!r}, {size}, {len(self.mdp.actions)} actions)"


def _require_listable(count: int) -> None:
    if count > MAX_LISTED:
        raise InputError(
            f"there are more than {MAX_LISTED:,} states to list; use likeliest, marginals or truth"
        )


def _listed(belief: Belief) -> list[tuple[Point, Number]]:
    _require_listable(belief.size)
    return belief.likeliest(belief.size)
