"""From what a builder was told to a model: checked at once, and with its diagrams made on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number
from madd.model.building.diagrams import Diagrams
from madd.model.building.quantities import StateVariable
from madd.model.dbn import DBN, is_auxiliary
from madd.model.deferred import later
from madd.model.distribution import Distribution
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.ranges import enclosures
from madd.model.expressions.rewards import summands
from madd.model.expressions.tails import cut
from madd.model.expressions.terms import Term, chain, lookup, relation, substitution, subterms
from madd.model.mdp import MDP, Action, Reward
from madd.model.query import Query
from madd.model.tabulation.choices import tabulate
from madd.runtime import limits
from madd.runtime.errors import InputError, naming

NextValues = dict[StateVariable, Any]  # a term for each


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


class DeclaredAction(NamedTuple):
    outcomes: Outcomes
    precondition: Any
    rewards: dict[str | None, Any]


@dataclass
class Declarations:
    """All in terms. Among rewards, the model's own has the name None."""

    variables: dict[str, StateVariable] = field(default_factory=dict)
    parameters: dict[str, Number] = field(default_factory=dict)
    actions: dict[str, DeclaredAction] = field(default_factory=dict)
    common: NextValues = field(default_factory=dict)
    first: NextValues = field(default_factory=dict)
    weights: list[Any] = field(default_factory=list)
    rewards: dict[str | None, list[Any]] = field(default_factory=dict)
    final_reward: list[Any] = field(default_factory=list)
    goal: Any = None
    goal_reward: Any = 0
    terminal: list[Any] = field(default_factory=list)
    labels: dict[str, Any] = field(default_factory=dict)
    has_laws: bool = False  # whether a draw may have infinitely many outcomes

    def finite(self) -> "Declarations":
        """The same model, in which the outcomes of a tail that all have one effect are taken together."""
        if not self.has_laws:
            return self
        values, rewards = list[tuple[Any, str]](), list[Any]()
        self._mapped(lambda term, role: values.append((term, role)) if role else rewards.append(term))
        finite = cut(values, rewards, enclosures(), self.parameters)
        return self._mapped(lambda term, _: finite(term))

    def _mapped(self, function: Callable[[Any, str], Any]) -> "Declarations":
        """With a function of each term that may be random, and of the words for it unless it is a reward."""

        def assigned(values: NextValues, role: str) -> NextValues:
            return {x: function(term, role.format(x.variable)) for x, term in values.items()}

        def action(name: str, given: DeclaredAction) -> DeclaredAction:
            which = function(given.outcomes.which, f"the probabilities of action '{name}'")
            assignments = [assigned(each, "the next value of '{}'") for each in given.outcomes.assignments]
            rewards = {key: function(term, "") for key, term in given.rewards.items()}
            return DeclaredAction(Outcomes(which, assignments), given.precondition, rewards)

        return replace(
            self,
            actions={name: action(name, each) for name, each in self.actions.items()},
            common=assigned(self.common, "the next value of '{}'"),
            first=assigned(self.first, "the first value of '{}'"),
            rewards={name: [function(term, "") for term in terms] for name, terms in self.rewards.items()},
            goal_reward=function(self.goal_reward, ""),
        )


class Elaboration:
    """Puts next values in the place of their atoms, and refuses what is undefined in a state where it counts."""

    def __init__(self, declared: Declarations) -> None:
        self._declared, self._diagrams = declared, Diagrams()
        self._owners = {x.next_atom: x for x in declared.variables.values()}
        self._ahead = cache(lambda term: [self._owners[x] for x in subterms(term) if x.operator == "next"])
        self._terminal, self._final_reward = chain("or", declared.terminal), chain("+", declared.final_reward)
        self._going = [relation("not", declared.goal or 0), relation("not", self._terminal)]
        self._checks: list[tuple[str, Any, list[Any], StateVariable | None]] = []  # of effects and rewards
        # Of each reward, the summands that all actions share, and those that read next values.
        self._shared, self._own = dict[str | None, Any](), dict[str | None, Any]()
        for name in dict.fromkeys(
            [*declared.rewards, *(x for a in declared.actions.values() for x in a.rewards)]
        ):
            parts = list(summands(chain("+", declared.rewards.get(name, ()))))
            self._shared[name] = chain("+", (each for each in parts if not self._ahead(each)))
            self._own[name] = chain("+", filter(self._ahead, parts))

    def model(self, name: str, query: Query) -> MDP:
        declared, diagrams, goal = self._declared, self._diagrams, self._declared.goal
        conditions = {"the goal": goal or 0, "the terminal condition": self._terminal}
        for subject, term in (conditions | {f"label '{x}'": y for x, y in declared.labels.items()}).items():
            with naming(subject):
                diagrams.check(term, [])
        with naming("the final reward"):
            self._check_sum(self._final_reward, self._going)
        with naming("the goal's reward"):
            paid = self._sum(self._resolved({})[1](declared.goal_reward))
            if not paid.is_constant:
                raise InputError("expected a number, found a function of the state")
        operators, earned = zip(*map(self._operator, declared.actions))
        with naming("the initial state"):
            initial = self._initial()
        rewards = paid.values[0], self._final_reward, self._shared[None], *(each.reward for each in operators)
        is_rewarded = goal is None or any(each != 0 for each in rewards)
        description = Description(
            {x.atom: x.variable for x in declared.variables.values()},
            operators,
            reward=self._shared[None],
            final_reward=self._final_reward,
            goal=goal,
            terminal=self._terminal,
        )

        # An endless process is solved for all states. Any other is tabulated only to check it, which diagrams
        # do more slowly.
        is_endless = query.horizon is None and (
            query.discount != 1 or (goal is None and not declared.terminal)
        )
        is_wanted = is_endless or not all(
            diagrams.is_plain(term, target) for _, term, _, target in self._checks
        )
        matrices = tabulate(description, declared.parameters) if is_wanted else None
        for subject, term, used, target in () if matrices else self._checks:
            limits.check("building the model")
            with naming(subject):
                diagrams.check(term, used, target)

        def action(operator: Operator) -> Action:
            transition, reward = (
                later(diagrams.network, operator.effects),
                later(diagrams.reward, operator.reward),
            )
            return Action(
                operator.name, transition, later(diagrams.condition, *operator.precondition), reward
            )

        def reward(name: str) -> Reward:
            own = {a.name: later(diagrams.reward, each[name]) for a, each in zip(operators, earned)}
            return Reward(later(diagrams.reward, self._shared[name]), own)

        return (
            MDP(
                name,
                tuple(description.states.values()),
                tuple(map(action, operators)),
                reward=later(diagrams.reward, description.reward),
                final_reward=later(diagrams.reward, description.final_reward),
                goal=None if goal is None else later(lambda: (diagrams.indicator(goal),)),
                goal_reward=paid.values[0],
                terminal=later(diagrams.indicator, self._terminal) if declared.terminal else None,
                initial=initial,
                labels={key: later(diagrams.condition, term) for key, term in declared.labels.items()},
                rewards={key: reward(key) for key in self._shared if key is not None},
                query=replace(
                    query, objective=query.objective or ("reward" if is_rewarded else "goal-probability")
                ),
                parameters=dict(declared.parameters),
            )
            .described(description)
            .with_matrices(matrices)
        )

    def _operator(self, name: str) -> tuple[Operator, dict[str | None, Any]]:
        """An action, and what it adds to each reward."""
        limits.check("building the model")
        (outcomes, applies, rewards), common = self._declared.actions[name], self._declared.common
        used = [applies, *self._going]
        with naming(f"action '{name}'"):
            with naming("its precondition"):
                self._diagrams.check(applies, self._going)
            values, resolve = self._resolved(common | outcomes.merged(common))
            self._diagrams.check(resolve(outcomes.which), used)
            earned = {key: resolve(chain("+", [rewards.get(key, 0), own])) for key, own in self._own.items()}
            for key in filter(None, earned):
                with naming(f"its reward '{key}'"):
                    self._check_sum(chain("+", [earned[key], self._shared[key]]), used)
        subject, parts = f"action '{name}'", summands(chain("+", [earned[None], self._shared[None]]))
        self._checks += [(f"{subject}: variable '{x.variable}'", term, used, x) for x, term in values.items()]
        self._checks += [(f"{subject}: its reward", part, used, None) for part in parts]
        return Operator(name, (applies,), _effects(values), earned[None]), earned

    def _resolved(self, values: NextValues) -> tuple[NextValues, Callable[[Any], Any]]:
        """The next values as terms over the present state, and the function that makes any term so."""
        done: NextValues = {}

        def resolve(term: Any) -> Any:
            known = {x.next_atom: x.stored(done[x]) if x in done else x.atom for x in self._ahead(term)}
            return substitution(known)(term) if known else term

        parents = {
            x.variable: [y.variable for y in self._ahead(term) if y in values] for x, term in values.items()
        }
        try:
            for x in map(self._declared.variables.__getitem__, TopologicalSorter(parents).static_order()):
                done[x] = resolve(values[x])
        except CycleError as error:
            raise InputError(
                f"the next values of {', '.join(error.args[1][1:])} depend on each other"
            ) from None
        return done, resolve

    def _check_sum(self, term: Any, used: list[Any]) -> None:
        for part in summands(term):
            self._diagrams.check(part, used)

    def _sum(self, term: Any) -> Diagram:
        self._check_sum(term, [])
        return reduce("+", self._diagrams.reward(term), 0)

    def _initial(self) -> DBN | None:
        declared = self._declared
        variables = [each.variable for each in declared.variables.values()]
        if declared.weights and declared.first:
            raise InputError("expected first values or weights, found both")
        if declared.weights:
            network = DBN.from_weights(variables, [self._sum(chain("*", declared.weights))])[0]
        elif declared.first:
            first = self._resolved(declared.first)[0]
            for each, term in first.items():
                with naming(f"variable '{each.variable}'"):
                    self._diagrams.check(term, [], each)
            network = self._diagrams.network(_effects(first))
        else:
            return None
        only = Diagram.constant(Distribution.certain(0))
        tables = {x: only if x.arity == 1 else network.effects.get(x) for x in variables}
        for x, table in tables.items():
            if table is None or not all(map(is_auxiliary, table.variables)):
                raise InputError(f"'{x}' needs a first value, which cannot depend on a state before it")
        return DBN(tables, network.draws)  # type: ignore[arg-type]


def _effects(values: NextValues) -> dict[Term, Any]:
    return {x.atom: x.stored(term) for x, term in values.items()}
