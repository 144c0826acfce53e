"""From what a builder was told to a model: checked at once, and with its diagrams made on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from operator import eq
from typing import Any, NamedTuple

from madd.base.variables import spell
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number
from madd.model.building.quantities import StateVariable
from madd.model.dbn import DBN, is_auxiliary
from madd.model.deferred import later
from madd.model.distribution import Distribution
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.expansion import Expansion
from madd.model.expressions.ranges import enclosures
from madd.model.expressions.rewards import summands
from madd.model.expressions.tails import cut
from madd.model.expressions.terms import call, chain, lookup, relation, substitution, subterms
from madd.model.expressions.values import gaps_of, patched
from madd.model.mdp import MDP, Action, Condition, Reward, Sum
from madd.model.query import Query
from madd.model.tabulation.choices import tabulate
from madd.runtime import limits
from madd.runtime.errors import InputError, naming

NextValues = dict[StateVariable, Any]  # a term for each
Rewards = dict[str | None, Any]  # by name; the model's own has the name None


class Outcomes(NamedTuple):
    """The assignments number `which` take place."""

    which: Any
    assignments: list[NextValues]

    def merged(self, common: NextValues) -> NextValues:
        """One term for each variable that some outcome assigns."""
        tables: dict[StateVariable, dict[int, Any]] = {}
        for i, each in enumerate(self.assignments):
            for x, term in each.items():
                tables.setdefault(x, {})[i] = term
        return {x: lookup(self.which, table, common.get(x, x.term)) for x, table in tables.items()}


@dataclass
class Declarations:
    """What a builder was told, all in terms. An action has its outcomes, its precondition and its rewards."""

    variables: dict[str, StateVariable] = field(default_factory=dict)
    parameters: dict[str, Number] = field(default_factory=dict)
    actions: dict[str, tuple[Outcomes, Any, Rewards]] = field(default_factory=dict)
    common: NextValues = field(default_factory=dict)
    first: NextValues = field(default_factory=dict)
    weights: list[Any] = field(default_factory=list)
    rewards: dict[str | None, list[Any]] = field(default_factory=lambda: {None: []})
    final_reward: list[Any] = field(default_factory=list)
    goal: Any = None
    goal_reward: Any = 0
    terminal: list[Any] = field(default_factory=list)
    labels: dict[str, Any] = field(default_factory=dict)
    has_tails: bool = False  # whether a draw may have infinitely many outcomes


class Elaboration:
    """Puts next values in the place of their atoms, and refuses what is undefined in a state where it counts.

    The diagrams have a stand-in where a term is undefined, which that check shows to be harmless.
    """

    def __init__(self, declared: Declarations) -> None:
        self._declared, self._diagrams = declared, Expansion({}, Drafts(UNLIMITED))
        self._finite = self._cut() if declared.has_tails else lambda term: term
        owners = {x.next_atom: x for x in declared.variables.values()}
        self._ahead = cache(lambda term: [owners[x] for x in subterms(term) if x.operator == "next"])
        self._gaps = cache(self._find_gaps)
        self._terminal, self._final_reward = chain("or", declared.terminal), chain("+", declared.final_reward)
        self._going = [relation("not", declared.goal or 0), relation("not", self._terminal)]
        self._checks: list[tuple[str, Any, list[Any], StateVariable | None]] = []  # of effects and rewards
        # Of each reward, the summands that all actions share, and those that read next values.
        self._shared, self._own = Rewards(), Rewards()
        for name, terms in declared.rewards.items():
            parts = list(summands(self._finite(chain("+", terms))))
            self._shared[name] = chain("+", (each for each in parts if not self._ahead(each)))
            self._own[name] = chain("+", filter(self._ahead, parts))

    def _cut(self) -> Callable[[Any], Any]:
        """The function that takes together those outcomes of a tail that all have one effect."""
        declared = self._declared
        effects = [declared.common]
        rewards = [declared.goal_reward, *(term for terms in declared.rewards.values() for term in terms)]
        values = [(term, f"the first value of '{x.variable}'") for x, term in declared.first.items()]
        for name, (outcomes, _, earned) in declared.actions.items():
            values.append((outcomes.which, f"the probabilities of action '{name}'"))
            effects += outcomes.assignments
            rewards += earned.values()
        values += [(term, f"the next value of '{x.variable}'") for own in effects for x, term in own.items()]
        return cut(values, rewards, enclosures(), declared.parameters)

    def model(self, name: str, query: Query) -> MDP:
        declared, goal = self._declared, self._declared.goal
        conditions = {"the goal": goal or 0, "the terminal condition": self._terminal}
        for subject, term in (conditions | {f"label '{x}'": y for x, y in declared.labels.items()}).items():
            with naming(subject):
                self._check(term, [])
        with naming("the final reward"):
            self._check_sum(self._final_reward, self._going)
        with naming("the goal's reward"):
            paid = self._whole_sum(self._resolved({})[1](declared.goal_reward))
            if not paid.is_constant:
                raise InputError("expected a number, found a function of the state")
        operators, earned = zip(*map(self._operator, declared.actions))
        with naming("the initial state"):
            initial = self._initial()
        rewards = paid.values[0], self._final_reward, self._shared[None], *(each.reward for each in operators)
        if query.objective is None:
            is_rewarded = goal is None or any(each != 0 for each in rewards)
            query = replace(query, objective="reward" if is_rewarded else "goal-probability")
        description = Description(
            {x.atom: x.variable for x in declared.variables.values()},
            operators,
            reward=self._shared[None],
            final_reward=self._final_reward,
            goal=goal,
            terminal=self._terminal,
        )
        matrices = tabulate(description, declared.parameters) if self._wants_matrices(query) else None
        for subject, term, used, target in () if matrices else self._checks:
            with naming(subject):
                self._check(term, used, target)

        def reward(name: str) -> Reward:
            own = {a.name: later(self._sum, each[name]) for a, each in zip(operators, earned)}
            return Reward(later(self._sum, self._shared[name]), own)

        mdp = MDP(
            name,
            tuple(description.states.values()),
            tuple(map(self._action, operators)),
            reward=later(self._sum, description.reward),
            final_reward=later(self._sum, description.final_reward),
            goal=None if goal is None else later(lambda: (self._indicator(goal),)),
            goal_reward=paid.values[0],
            terminal=later(self._indicator, self._terminal) if declared.terminal else None,
            initial=initial,
            labels={key: later(self._condition, term) for key, term in declared.labels.items()},
            rewards={key: reward(key) for key in declared.rewards if key is not None},
            query=query,
            parameters=dict(declared.parameters),
        )
        return mdp.as_read(description=description, matrices=matrices)

    def _wants_matrices(self, query: Query) -> bool:
        """An endless process is solved for all states. Any other is tabulated only as the quicker way to check it."""
        may_end = self._declared.goal is not None or self._declared.terminal
        is_endless = query.horizon is None and (query.discount != 1 or not may_end)
        return is_endless or not all(self._is_plain(term, target) for _, term, _, target in self._checks)

    def _operator(self, name: str) -> tuple[Operator, Rewards]:
        """An action, and what it adds to each reward."""
        (outcomes, applies, rewards), common = self._declared.actions[name], self._declared.common
        subject, used = f"action '{name}'", [applies, *self._going]
        with naming(subject):
            with naming("its precondition"):
                self._check(applies, self._going)
            values, resolve = self._resolved(common | outcomes.merged(common))
            self._check(resolve(outcomes.which), used)
            earned = {key: resolve(chain("+", [rewards.get(key, 0), own])) for key, own in self._own.items()}
            for key in filter(None, earned):
                with naming(f"its reward '{key}'"):
                    self._check_sum(chain("+", [earned[key], self._shared[key]]), used)
        parts = summands(chain("+", [earned[None], self._shared[None]]))
        self._checks += [(f"{subject}: variable '{x.variable}'", term, used, x) for x, term in values.items()]
        self._checks += [(f"{subject}: its reward", part, used, None) for part in parts]
        effects = {x.atom: x.stored(term) for x, term in values.items()}
        return Operator(name, (applies,), effects, earned[None]), earned

    def _resolved(self, values: NextValues) -> tuple[NextValues, Callable[[Any], Any]]:
        """The next values as terms over the present state, and the function that makes any term so."""
        done: NextValues = {}

        def resolve(term: Any) -> Any:
            known = {x.next_atom: x.stored(done[x]) if x in done else x.atom for x in self._ahead(term)}
            return substitution(known)(self._finite(term)) if known else self._finite(term)

        parents = {x.variable: [y.variable for y in self._ahead(values[x]) if y in values] for x in values}
        try:
            for x in map(self._declared.variables.__getitem__, TopologicalSorter(parents).static_order()):
                done[x] = resolve(values[x])
        except CycleError as error:
            names = ", ".join(error.args[1][1:])
            raise InputError(f"the next values of {names} depend on each other") from None
        return done, resolve

    def _initial(self) -> DBN | None:
        declared = self._declared
        variables = [each.variable for each in declared.variables.values()]
        if declared.weights and declared.first:
            raise InputError("expected first values or weights, found both")
        if declared.weights:
            network = DBN.from_weights(variables, [self._whole_sum(chain("*", declared.weights))])[0]
        elif declared.first:
            first = self._resolved(declared.first)[0]
            for each, term in first.items():
                with naming(f"variable '{each.variable}'"):
                    self._check(term, [], each)
            network = self._diagrams.network({x.variable: x.stored(term) for x, term in first.items()})
        else:
            return None
        only = Diagram.constant(Distribution.certain(0))
        tables = {x: only for x in variables if x.arity == 1} | {**network.effects}
        for x in variables:
            if x not in tables or not all(map(is_auxiliary, tables[x].variables)):
                raise InputError(f"'{x}' needs a first value, which cannot depend on a state before it")
        return DBN({x: tables[x] for x in variables}, network.draws)

    def _action(self, operator: Operator) -> Action:
        transition = later(self._diagrams.network, {atom.tag: x for atom, x in operator.effects.items()})
        precondition = later(self._condition, *operator.precondition)
        return Action(operator.name, transition, precondition, later(self._sum, operator.reward))

    def _indicator(self, term: Any) -> Diagram:
        return patched(self._diagrams(term), 0)

    def _condition(self, term: Any) -> Condition:
        return self._diagrams.truth(term, 1).diagrams

    def _sum(self, term: Any) -> Sum:
        return self._diagrams.reward(term).diagrams

    def _whole_sum(self, term: Any) -> Diagram:
        self._check_sum(term, [])
        return reduce("+", self._sum(term), 0)

    def _check_sum(self, term: Any, used: Sequence[Any]) -> None:
        for part in summands(term):
            self._check(part, used)

    def _check(self, term: Any, used: Sequence[Any], target: StateVariable | None = None) -> None:
        """Refuse a term that may be undefined, or no value of the `target`, in a state where all of `used` hold."""
        limits.check("building the model")
        for gap in self._gaps(term, target):
            faults = reduce("&", map(self._indicator, used), 1).ite(gap, 0)
            for fault in filter(None, faults.values):
                path = next(path for path, holds in faults.map(partial(eq, fault)).paths() if holds)
                state = ", ".join(f"{x} is {spell(value)}" for x, value in path.items())
                raise InputError(fault.reason + (f", where {state}" if state else ""))

    def _is_plain(self, term: Any, target: StateVariable | None) -> bool:
        """Whether its bounds show that it passes the check everywhere. That spares most terms their diagram."""
        if target is None:
            return self._diagrams.bounds(term).is_defined
        return self._diagrams.stays_within(term, target.values)

    def _find_gaps(self, term: Any, target: StateVariable | None) -> tuple[Diagram, ...]:
        if self._is_plain(term, target):
            return ()
        return gaps_of(self._diagrams.marginal(term if target is None else call(target.confined, term)))
