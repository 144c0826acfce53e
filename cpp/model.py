"""Models of the logic as users see them: text and names go in, and names and fractions come out."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from fractions import Fraction
from itertools import product
from typing import Any

from cpp.semantics import dynamics, events, explicit
from cpp.semantics.belief import Belief, Point, listable
from cpp.semantics.checker import Checker
from cpp.semantics.dynamics import READINGS, Preconditions
from cpp.semantics.explicit import ExplicitVocabulary
from cpp.semantics.reports import Cell, Explanation, PlanTable, Reason, Trace, TraceStep, Verification
from cpp.semantics.validation import admitted
from cpp.semantics.vocabulary import GOAL, State, StateLike, Vocabulary, show_state
from cpp.syntax.build import Sum
from cpp.syntax.formula import (
    TRUE,
    Atom,
    Formula,
    FormulaLike,
    Is,
    Modal,
    PlanLike,
    Term,
    atom_of,
    is_connective,
    subformulas,
)
from cpp.syntax.parser import as_plan
from cpp.syntax.printing import TEXT, rational
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, exact, fraction
from madd.model.mdp import MDP
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several
from madd.runtime.text import counted


class Model:
    """An MDP and a belief over its states, as `cpp.load` gives them. Models are immutable: `update` returns another.

    A formula may be given as text, and a plan as text ("a b") or as a list of actions. A goal that is left out is
    the model's own. A state is its name in an explicit model, and otherwise the set of the propositions that hold.
    """

    def __init__(self, mdp: MDP, preconditions: Preconditions = "lose") -> None:
        self._start(Vocabulary(admitted(mdp)), preconditions)

    def _start(self, vocabulary: Vocabulary, preconditions: Preconditions) -> None:
        if preconditions not in READINGS:
            raise unknown("reading of preconditions", preconditions, READINGS)
        self.vocabulary, self.preconditions, self.mdp = vocabulary, preconditions, vocabulary.mdp
        self.name, self.notes, threshold = self.mdp.name, self.mdp.notes, self.mdp.query.threshold
        self.threshold = None if threshold is None else fraction(exact(threshold))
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
        """The model of listed states, with a `name` and with `preconditions` as for `load`. 0.7 means 7/10.

        `belief[s]` is the probability of the state s, `labels[s]` the propositions that hold there, and
        `transitions[s][a][t]` the probability that a leads from s to t. `more` are the other keys of the JSON format.
        """
        data = explicit.known_entries(
            {"belief": belief, "labels": labels, "transitions": transitions, **more}
        )
        model = cls.__new__(cls)
        model._start(ExplicitVocabulary(data, name), preconditions)
        with explicit.entry("goal"):
            model.goal = model.vocabulary.formula(data["goal"]) if "goal" in data else None
        with explicit.entry("threshold"):
            model.threshold = fraction(checked_threshold(data["threshold"])) if "threshold" in data else None
        return model

    @classmethod
    def from_networkx(cls, graph: Any, **more: Any) -> "Model":
        """The explicit model of a directed graph or multigraph, with `more` arguments for `explicit`.

        Nodes may have a `belief` and `labels`. Edges have an `action`, and a `probability` unless it is 1.
        """
        return cls.explicit(**explicit.from_graph(graph), **more)

    def to_json(self) -> dict[str, Any]:
        """An explicit model, with its present belief, in the form that `load` reads."""
        if not isinstance(self.vocabulary, ExplicitVocabulary):
            raise InputError("only an explicit model can be written as JSON")
        return {
            "belief": {state: rational(p) for state, p in self.distribution().items()},
            **self.vocabulary.described(),
            **({} if self.goal is None else {"goal": str(self.goal)}),
            **({} if self.threshold is None else {"threshold": rational(self.threshold)}),
        }

    @property
    def is_explicit(self) -> bool:
        """Whether the model lists its states by name."""
        return isinstance(self.vocabulary, ExplicitVocabulary)

    @property
    def actions(self) -> tuple[str, ...]:
        """The names of the actions."""
        return tuple(action.name for action in self.mdp.actions)

    @property
    def propositions(self) -> tuple[str, ...]:
        """The propositions that describe a state, such as `p` and `x is v`."""
        return self.vocabulary.propositions

    @property
    def states(self) -> list[State]:
        """All states, possible or not."""
        listable(self.mdp.states)
        return list(map(self.vocabulary.state, product(*(range(x.arity) for x in self.mdp.variables))))

    def labels(self, state: StateLike) -> list[str]:
        """The propositions that hold at a state."""
        return list(self.vocabulary.labels(self.vocabulary.point(state, self.belief.parts)))

    def successors(self, state: StateLike, action: str) -> dict[State, Fraction]:
        """Where an action leads from a state, with what probabilities; nowhere if it cannot be executed there."""
        point = self.vocabulary.point(state, self.belief.parts)
        return self._named(self.after([action], Belief(1, point)).likeliest())

    def distribution(self) -> dict[State, Fraction]:
        """The possible states and their probabilities, the likeliest first."""
        return self._named(self.belief.likeliest())

    def likeliest(self, count: int) -> dict[State, Fraction]:
        """The first `count` entries of `distribution`, however many states are possible."""
        return self._named(self.belief.likeliest(count))

    def marginals(self) -> dict[str, Fraction]:
        """The probability of each proposition."""
        checker = self._checker()
        return {p: fraction(checker.value(Term((), atom_of(p)))) for p in self.propositions}

    def after(self, plan: PlanLike, belief: Belief | None = None) -> Belief:
        """The unnormalised belief after a plan, from the present belief unless another is given."""
        return dynamics.after(
            belief or self.belief, map(self.vocabulary.action, as_plan(plan)), self.preconditions
        )

    def mass(self, plan: PlanLike) -> dict[State, Fraction]:
        """The unnormalised mass of each state after a plan."""
        belief = self.after(plan)
        return self._named((point, belief.mass * p) for point, p in belief.likeliest())

    def update(self, plan: PlanLike) -> "Model":
        """The model as the agent sees it once the plan has been executed."""
        actions = as_plan(plan)
        if updated := self._believing(self.after(actions)):
            return updated
        number = next(i for i, step in enumerate(self.trace(actions)) if not step.mass)
        where = "every" if self.preconditions == "certain" else "any"
        step = f" (step {number})" if len(actions) > 1 else ""
        raise InputError(f"action '{actions[number - 1]}'{step} cannot be executed in {where} possible state")

    def trace(self, plan: PlanLike) -> Trace:
        """The belief before the plan and after each of its steps."""
        steps, belief = [TraceStep(None, Fraction(1), Fraction(0), self)], self.belief
        for action in map(self.vocabulary.action, as_plan(plan)):
            before, belief = belief.mass, dynamics.after(belief, [action], self.preconditions)
            mass, lost = fraction(belief.mass), fraction(before - belief.mass)
            steps.append(TraceStep(action.name, mass, lost, self._believing(belief)))
        return Trace(tuple(steps))

    def paths(self, plan: PlanLike) -> Iterator[tuple[tuple[State, ...], Fraction]]:
        """Each complete execution of the plan, as its states and its probability."""
        actions = as_plan(plan)
        starts = self.belief.likeliest() if self.after(actions).mass else []

        def executions() -> Iterator[tuple[tuple[State, ...], Fraction]]:
            stack: list[tuple[tuple[Point, ...], Number]] = [((point,), p) for point, p in reversed(starts)]
            while stack:
                path, p = stack.pop()
                if len(path) > len(actions):
                    yield tuple(map(self.vocabulary.state, path)), fraction(p)
                else:
                    after = self.after([actions[len(path) - 1]], Belief(1, path[-1]))
                    stack += (((*path, point), p * q) for point, q in reversed(after.likeliest()))

        return executions()

    def check(self, formula: FormulaLike, at: StateLike | None = None) -> bool:
        """Whether the formula holds `at` a possible state, or else at all of them."""
        event = self._event(formula)
        if at is None:
            return events.probability(event, self.belief.parts) == 1
        return events.contains(event, self._possible(at))

    def explain(self, formula: FormulaLike, at: StateLike | None = None) -> Explanation:
        """As `check`, also `at` one state, with a state where the formula fails and the value of each term."""
        formula, point = self.vocabulary.formula(formula), None if at is None else self._possible(at)
        checker = self._checker(Term((), formula))
        event = checker.event(formula)
        if point is None and events.probability(event, self.belief.parts) < 1:
            point = events.example(events.complement(event), self.belief)
        terms = tuple(
            Reason(TEXT.write_term(term), fraction(value), history)
            for history, term, value in checker.terms(formula)
        )
        if point is None:
            return Explanation(True, None, terms, ())
        parts = tuple(
            Reason(str(part), events.contains(checker.event(part), point))
            for part in subformulas(formula, into=is_connective)
            if isinstance(part, Atom | Is | Modal) and part is not formula
        )
        return Explanation(events.contains(event, point), self.vocabulary.state(point), terms, parts)

    def truth(self, formula: FormulaLike) -> Diagram:
        """The diagram that is 1 at the possible states where the formula holds, and 0 at all others."""
        possible = events.support(self.belief, self.mdp.variables)
        return events.as_diagram(events.meet([self._event(formula), possible]))

    def where(self, formula: FormulaLike) -> set[State]:
        """The possible states at which the formula holds."""
        return set(self._named(dynamics.given(self.belief, self._event(formula)).likeliest()))

    def value(self, terms: Sum) -> Fraction:
        """The value of a sum of belief terms, such as `B(p, after="a") - B(p)`."""
        if not isinstance(terms, Sum):
            raise InputError(f"expected belief terms, such as cpp.B('p'), found {terms!r:.40}")
        checker = self._checker(Term((), self.vocabulary.formula(terms >= 0)))
        return sum((q * (fraction(checker.value(term)) if term else 1) for q, term in terms.side), Fraction())

    def verify(self, plan: PlanLike, goal: FormulaLike | None = None) -> Verification:
        """The probability that the plan reaches the goal, and that it can be executed."""
        return self._verifications(plan, [goal])[0]

    def probability(self, plan: PlanLike, goal: FormulaLike | None = None) -> Fraction:
        """The probability that the plan can be executed and ends where the goal holds: `B{plan}(goal)`."""
        return self.verify(plan, goal).probability

    def compare(
        self, plans: Iterable[PlanLike], goal: FormulaLike | None = None, criteria: Iterable[FormulaLike] = ()
    ) -> PlanTable:
        """A table of the plans: their `verify` figures, and their probability for each further goal in `criteria`."""
        criteria = [criteria] if isinstance(criteria, str | Formula) else criteria
        goals = [goal, *map(self.vocabulary.formula, criteria)]
        rows: dict[str, dict[str, Cell]] = {}
        for plan in several(plans):
            found, *others = self._verifications(plan, goals)
            rows[TEXT.write_plan(found.plan)] = {
                "probability": found.probability,
                "executable": found.executable,
                "succeeds if executed": found.succeeds,
                **{f"B({criterion})": other.probability for criterion, other in zip(goals[1:], others)},
            }
        return PlanTable(rows)

    def _verifications(self, plan: PlanLike, goals: list[FormulaLike | None]) -> list[Verification]:
        actions = as_plan(plan)
        terms = [Term(actions, goal_of(self, goal)) for goal in goals]
        checker = self._checker(*terms)
        executable = fraction(checker.value(Term(actions, TRUE)))
        return [Verification(actions, fraction(checker.value(term)), executable) for term in terms]

    def _checker(self, *only: Term) -> Checker:
        return Checker(self.vocabulary, self.preconditions, self.belief, only)

    def _event(self, formula: FormulaLike) -> events.Event:
        checked = self.vocabulary.formula(formula)
        return self._checker(Term((), checked)).event(checked)

    def _believing(self, belief: Belief) -> "Model | None":
        """This model with another belief, rescaled to mass 1 if it has any."""
        if not belief.mass:
            return None
        model = copy(self)
        model.belief = Belief(1, belief.parts)
        return model

    def _possible(self, state: StateLike) -> Point:
        point = self.vocabulary.point(state, self.belief.parts)
        if not self.belief.probability_of(point):
            name = show_state(self.vocabulary.state(point))
            raise InputError(f"state {name} has probability 0, and formulas are evaluated at possible states")
        return point

    def _named(self, weights: Iterable[tuple[Point, Number]]) -> dict[State, Fraction]:
        return {self.vocabulary.state(point): fraction(weight) for point, weight in weights}

    def __repr__(self) -> str:
        mdp = self.mdp
        size = counted(mdp.states, "state") if self.is_explicit else counted(len(mdp.variables), "variable")
        return f"Model({self.name!r}, {size}, {counted(len(mdp.actions), 'action')})"


def goal_of(model: Model, given: FormulaLike | None) -> Formula:
    """The goal that is given, or else the model's own."""
    own = GOAL if model.goal is None else model.goal
    return model.vocabulary.formula(own if given is None else given)


def checked_threshold(given: Any) -> Number:
    if not 0 <= (threshold := exact(given)) <= 1:
        raise InputError(f"expected a threshold from 0 to 1, found {given}")
    return threshold
