"""The factored model that every reader produces, and that solvers, similarity and `cpp` work on."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from madd.base.variables import Role, Variable, spell
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number, exact, substitute
from madd.model.action import Action, Condition, Reward, Sum
from madd.model.dbn import DBN, are_diagrams, from_add, is_add, is_auxiliary, rebound
from madd.model.deferred import Deferred, after, is_deferred, made, on_demand, replace, restating
from madd.model.distribution import Distribution
from madd.model.expressions.description import Description
from madd.model.expressions.drafts import TooLarge
from madd.model.expressions.terms import chain
from madd.model.matrices import Matrices
from madd.model.provenance import Provenance
from madd.model.query import OWN, Objective, Query, taking_query_fields, with_query
from madd.model.states import whole_state
from madd.runtime import work
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.text import counted

if TYPE_CHECKING:
    from madd.model.commands.system import System

MAX_GROUND = 1_000_000  # variables, and actions, that a file may give a model

DYNAMICS = ("variables", "actions", "reward", "final_reward", "goal", "terminal")


@taking_query_fields
@dataclass(frozen=True, eq=False)
class MDP:
    """A Markov decision process whose states are the settings of some variables.

    `load`, `Builder.build` and `from_arrays` make one. A condition is a tuple of diagrams that must all be 1,
    and a reward is a tuple of diagrams to add up. An ADD may stand for a diagram.

    - `variables`: the state variables; the i-th has number i
    - `actions`: each with its precondition, reward and transition
    - `reward`: what a step from a state earns, besides the action's reward
    - `final_reward`: what a state earns at the horizon
    - `goal`: the condition that ends an episode and earns `goal_reward`, or None
    - `terminal`: a diagram that is 1 where an episode ends and earns nothing, or None
    - `initial`: a DBN that gives every variable its first value; with None, all states are solved
    - `labels`: named conditions, which a query may pick as its goal
    - `rewards`: named rewards, which a query may pick in place of the model's own
    - `query`: what is asked by default; its fields, such as `horizon=`, may be given one by one
    - `parameters`: the open parameters, which numbers may be expressions over, with their present values
    - `must_act`: whether a policy must avoid states where no action applies; otherwise an episode ends there
    - `provenance`: what the reader knows beyond the dynamics

    A reader may also hold the dynamics as expressions (`description`), as `matrices` or as guarded `commands`.
    The diagrams are then made only when they are first read, as they are by pickling but not by `replace`.
    """

    name: str
    variables: tuple[Variable, ...]
    actions: tuple[Action, ...] = on_demand()
    reward: Sum = on_demand(())
    final_reward: Sum = on_demand(())
    goal: Condition | None = on_demand(None)
    goal_reward: Number = 0
    terminal: Diagram | None = on_demand(None)
    initial: DBN | None = None
    labels: Mapping[str, Condition] = field(default_factory=dict)
    rewards: Mapping[str, Reward] = field(default_factory=dict)
    query: Query = OWN
    parameters: Mapping[str, Number] = field(default_factory=dict)
    must_act: bool = False
    provenance: Provenance = field(default_factory=Provenance)
    description: Description | None = restating(*DYNAMICS)  # noqa: RUF009
    matrices: Matrices | None = restating(*DYNAMICS)  # noqa: RUF009
    commands: "System | None" = restating(*DYNAMICS)  # noqa: RUF009

    def __post_init__(self) -> None:
        listed = () if is_deferred(self, "actions") else self.actions
        for kind, things in (("variable", self.variables), ("action", listed)):
            for name, count in Counter(each.name for each in things).items():
                if count > 1:
                    raise InputError(f"{kind} '{name}' is declared twice")
        for number, variable in enumerate(self.variables):
            if (variable.role, variable.number) != (Role.STATE, number):
                raise InputError(
                    f"variable '{variable}' is number {number} of the model, but is {variable.role.name.lower()} "
                    f"variable number {variable.number}"
                )
        self._take_adds()
        if self.provenance.origin or self.provenance.defined:
            self.as_read(origin=None, defined={})
        vars(self).update(actions=self.provenance.admitted(vars(self)["actions"], self.horizon))
        if self.initial is not None:
            for variable in self.variables:
                table = self.initial.effects.get(variable)
                if table is None or not all(map(is_auxiliary, table.variables)):
                    raise InputError(f"the initial distribution does not settle '{variable}'")

    def diagram_of(self, given: Any) -> Diagram:
        """A `given` ADD as a Diagram with exact numbers over the model's own variables. A Diagram stays as it is."""
        if isinstance(given, Diagram):
            return given
        if not is_add(given):
            raise InputError(f"expected a Diagram or an ADD, found {given!r:.40}")
        return from_add(given, [self.variable(x.name) for x in given.split()[0].variables])

    def _take_adds(self) -> None:
        def taken(given: Any) -> Any:
            is_kept = not given or type(given) is Deferred or are_diagrams(given)
            return given if is_kept else tuple(map(self.diagram_of, given))

        def action(given: Action) -> Action:
            own = vars(given)
            network, precondition = own["transition"], taken(own["precondition"])
            reward = taken(own["reward"])
            if type(network) is not Deferred and network.has_adds:
                network = network.map(lambda cpt: rebound(cpt, self._variables))
            elif precondition is own["precondition"] and reward is own["reward"]:
                return given
            return Action(given.name, network, precondition, reward)

        parts = vars(self)
        parts.update({name: taken(parts[name]) for name in ("reward", "final_reward", "goal")})
        if type(parts["actions"]) is not Deferred:
            parts["actions"] = tuple(map(action, self.actions))
        if type(parts["terminal"]) not in (Deferred, type(None)):
            parts["terminal"] = self.diagram_of(self.terminal)

    def replace(self, **changes: Any) -> "MDP":
        """A copy with these `changes` to its fields or to those of its query, such as `horizon=10`.

        Unlike `dataclasses.replace`, this makes no diagram that has not been made yet.
        """
        return replace(self, **with_query(changes, self.query))

    __replace__ = replace  # for copy.replace

    @property
    def objective(self) -> Objective:
        """What the model's own query optimises."""
        return self.query.objective or self.query.over(OWN).objective or "reward"

    @property
    def horizon(self) -> int | None:
        """The number of steps in the model's own query, if they are limited."""
        return None if self.query.horizon in (None, math.inf) else int(self.query.horizon or 0)

    @property
    def discount(self) -> Number:
        """The discount of the model's own query."""
        return 1 if self.query.discount is None else self.query.discount

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader assumed."""
        return self.provenance.notes

    @property
    def adjustable(self) -> tuple[str, ...]:
        """The real-valued parameters that the reader could have left open."""
        return self.provenance.adjustable

    def noting(self, *notes: str) -> "MDP":
        """The model with more notes."""
        return replace(self, provenance=replace(self.provenance, notes=(*self.notes, *notes)))

    def as_read(self, **parts: Any) -> "MDP":
        """For readers: gives this very model the `parts` that a changed copy may lose.

        They are its `description` and `matrices`, and the `origin` and `defined` of its provenance.
        """
        forms: dict[str, Any] = {
            name: parts.pop(name) for name in ("description", "matrices") if name in parts
        }
        vars(self).update(forms, provenance=replace(self.provenance, **parts))
        return self

    @property
    def is_tabulated(self) -> bool:
        """Whether it has matrices. Its diagrams may then take far longer to make than solving does."""
        return self.matrices is not None

    def asking(self, query: Query = OWN) -> "MDP":
        """The model whose own goal, reward and query are those that this query asks for.

        A goal that the model had still ends an episode, since a file need not say what happens beyond it.
        """
        if query.property is not None:
            raise InputError("a property can be asked only of a PRISM or JANI model, as it was read")
        asked = query.over(self.query.over(OWN))
        changes: dict[str, Any] = {"query": replace(asked, goal=None, reward=None, start=None)}
        if asked.start is not None:
            first = whole_state(self.variables, asked.start, self.initial_state)
            changes["initial"] = DBN.certain({x: first[x] for x in self.variables})
        if asked.goal is not None:
            changes |= {"goal": self.condition(asked.goal), "goal_reward": 0}
            if self.goal is not None:
                reached = reduce("&", self.goal, 1)
                changes["terminal"] = reached if self.terminal is None else reached | self.terminal
        if asked.reward is not None:
            if asked.reward not in self.rewards:
                raise unknown("reward", asked.reward, self.rewards)
            own = self.rewards[asked.reward]
            actions = tuple(replace(a, reward=own.actions.get(a.name, ())) for a in self.actions)
            changes |= {
                "reward": vars(own)["state"],
                "actions": actions,
                "final_reward": (),
                "goal_reward": 0,
            }
        elif asked.goal is not None and (terms := self.description):
            ended = chain("or", [terms.terminal, terms.goal or 0])
            changes["description"] = replace(terms, goal=terms.joined("and", changes["goal"]), terminal=ended)
        if (matrices := self.matrices) and asked.goal is not None:
            matrices = changes["matrices"] = matrices.towards(self.variables, changes["goal"])
        if matrices and asked.reward is not None:
            sums = (own.state + action.reward for action in actions)
            changes["matrices"] = None if self.parameters else matrices.paying(self.variables, list(sums))
        return self if changes == {"query": self.query} else replace(self, **changes)

    def earning(self, step: int | None, goal_reward: Number) -> "MDP":
        """The model that earns only `goal_reward` at the end, and `step` for each step, or with None its own."""
        changes: dict[str, Any] = {"final_reward": (), "goal_reward": goal_reward}
        terms = self.description and replace(self.description, final_reward=0)
        if step is not None:
            changes["reward"] = (Diagram.constant(step),) if step else ()
            changes["actions"] = self._each(
                "actions", lambda a: replace(a, reward=()) if vars(a)["reward"] else a
            )
            terms = terms and terms.earning(lambda _: 0, reward=step)
        return replace(
            self, description=terms, matrices=self.matrices and self.matrices.earning(step), **changes
        )

    def negated(self) -> "MDP":
        """The model with minus every reward of its own."""
        minus = cache(lambda diagram: diagram.map(operator.neg))
        negative = cache(lambda diagrams: tuple(map(minus, diagrams)))
        return replace(
            self,
            actions=self._each("actions", lambda a: replace(a, reward=after(vars(a)["reward"], negative))),
            reward=self._each("reward", minus),
            final_reward=self._each("final_reward", minus),
            goal_reward=-self.goal_reward,
            description=self.description and self.description.earning(lambda term: chain("*", [term, -1])),
            matrices=self.matrices and self.matrices.negated(),
        )

    def _each(self, name: str, function: Callable[[Any], Any]) -> Any:
        """A field with the function applied to each of its items, which waits if the field does."""
        return after(vars(self)[name], lambda items: tuple(map(function, items)))

    @property
    def is_unlisted(self) -> bool:
        """Whether the model has a `description`, and has not made its actions and their diagrams so far."""
        return self.description is not None and is_deferred(self, "actions")

    def is_listable(self, budget: float) -> bool:
        """Whether the actions and their diagrams can be made within a `budget` of counted work, as in `spend`."""
        with suppress(TooLarge):
            return work.attempt(budget, lambda: self.actions) is not None
        return False

    def condition(self, text: str) -> Condition:
        """The condition that a `text` names: a label, a Boolean variable, or "VARIABLE=VALUE"."""
        if text in self.labels:
            return tuple(made(self.labels[text]))
        if text in self.provenance.derived:
            return (self.provenance.derived[text],)
        name, _, word = (text, "", "true") if text in self._variables else text.rpartition("=")
        if not name:
            raise unknown(
                "label or variable", text, (*self.labels, *self.provenance.derived, *self.variables)
            )
        variable = self.variable(name.strip())
        if name == text and not variable.is_boolean:
            raise InputError(
                f"'{name}' is not Boolean; give it a value, as in {name}={spell(variable.values[0])}"
            )
        return (Diagram.indicator(variable, word.strip()),)

    @property
    def states(self) -> int:
        """The number of assignments to the variables, reachable or not."""
        return math.prod(variable.arity for variable in self.variables)

    @property
    def may_get_stuck(self) -> bool:
        """Whether dead ends are forbidden, and no action rules them out by applying everywhere."""
        return self.must_act and all(action.precondition for action in self.actions)

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.variables}

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        """The names of the actions, in order."""
        return tuple(action.name for action in self.actions)

    @cached_property
    def _actions(self) -> dict[str, Action]:
        return {action.name: action for action in self.actions}

    def variable(self, name: str) -> Variable:
        """The variable of this name, with its values."""
        if (found := self._variables.get(str(name))) is None:
            raise unknown("variable", name, self.variables)
        return found

    def action(self, name: str) -> Action:
        """The action of this name."""
        if name not in self._actions:
            raise unknown("action", name, self._actions)
        return self._actions[name]

    @cached_property
    def initial_state(self) -> dict[str, Any] | None:
        """The first state, if there is exactly one."""
        if self.initial is None:
            return None
        tables = self.initial.effects
        if not all(table.is_constant and table.values[0].is_certain for table in tables.values()):
            return None
        return {x.name: x.values[tables[x].values[0].support[0]] for x in self.variables}

    def diagrams(self) -> Iterator[Diagram]:
        """Every diagram of the model; a shared one comes as often as it is used."""
        yield from (*self.reward, *self.final_reward, *(self.goal or ()))
        if self.terminal is not None:
            yield self.terminal
        for action in self.actions:
            yield from (*action.precondition, *action.reward)
        for network in (*(action.transition for action in self.actions), self.initial or DBN()):
            yield from network.cpts.values()

    def to_networkx(self) -> Any:
        """The directed graph of the variables, by name, and of nodes such as ("action", name) and ("reward", 0).

        Nodes and edges have a `kind`. A term has its `diagram` and that one's `mmadd`, and so has a variable for
        its usual CPT. An edge from an action to a variable has the CPT that the action puts in its place.
        """
        from madd.model.graph import to_networkx

        return to_networkx(self)

    def map(self, function: Callable[[Diagram], Diagram], lazily: bool = False) -> "MDP":
        """The model with the function applied, once, to each distinct diagram; `lazily`, when that is made."""
        once = cache(function)

        def part(given: Any, change: Callable[[Any], Any] = lambda each: tuple(map(once, each))) -> Any:
            return after(given if lazily else made(given), lambda x: None if x is None else change(x))

        def action(given: Action) -> Action:
            own = vars(given)
            return Action(
                given.name, network(own["transition"]), part(own["precondition"]), part(own["reward"])
            )

        network = partial(part, change=lambda given: given.map(once))
        actions = Deferred(lambda: tuple(map(action, self.actions)))
        mapped = replace(
            self,
            actions=actions if lazily else actions(),
            **{name: part(vars(self)[name]) for name in ("reward", "final_reward", "goal")},
            terminal=part(vars(self)["terminal"], once),
            initial=network(self.initial),
            labels={name: part(label) for name, label in self.labels.items()},
            rewards={
                name: Reward(part(vars(x)["state"]), {a: part(own) for a, own in x.actions.items()})
                for name, x in self.rewards.items()
            },
        )
        vars(mapped).update(action_names=self.action_names)
        return mapped

    def bind(self, values: Mapping[str, Any] | None = None) -> "MDP":
        """The model in which the open parameters have these `values`, by name, or else their present ones.

        A value for an atom such as `P(den)` wins over one for its fluent `P`.
        """
        values = self.provenance.by_atom(values or {}) if self.parameters else values or {}
        for name in values:
            if name not in self.parameters:
                if self.provenance.origin and not self.parameters:
                    raise InputError(f"no parameter is open; load the model with leave_open=[{name!r}]")
                raise unknown("parameter", name, self.parameters)
        if not self.parameters:
            return self
        return self.closed({name: exact(value) for name, value in {**self.parameters, **values}.items()})

    def closed(self, given: Mapping[str, Number]) -> "MDP":
        """As `bind`, `given` an exact value for every parameter."""

        def close(value: Any) -> Any:
            if isinstance(value, Distribution):
                return Distribution.checked(zip(value.support, substitute(value.probabilities, given)))
            return substitute([value], given)[0]

        matrices = self.matrices if given == self.parameters else None
        if self.matrices and not matrices and self.description:
            from madd.model.tabulation.choices import tabulate

            matrices = tabulate(self.description, given)
        # Tabulating checks every probability, so the diagrams can then wait.
        closed = self.map(lambda diagram: diagram.map(close), lazily=matrices is not None)
        vars(closed).update(goal_reward=close(self.goal_reward), parameters={}, matrices=matrices)
        return closed

    def __repr__(self) -> str:
        if self.is_listable(work.SECOND / 2):
            actions = counted(len(self.actions), "action")
        else:
            controls = len(self.description.controls) if self.description else 0
            actions = counted(controls, "action variable") if controls else "actions not listed"
        return f"MDP({self.name!r}, {counted(len(self.variables), 'variable')}, {actions})"


def require_model(given: object) -> MDP:
    if not isinstance(given, MDP):
        remedy = "call its build()" if hasattr(given, "build") else "read one with madd.load"
        kind = f"{type(given).__module__.partition('.')[0]}.{type(given).__name__}".removeprefix("builtins.")
        raise InputError(f"expected a model, found {kind}; {remedy}")
    return given


def require_few(count: int, things: str, place: Place | None = None) -> None:
    """Readers ask as soon as they have counted this many variables or actions, before they build them."""
    if count > MAX_GROUND:
        raise InputError(f"there are {count:,} {things} or more; the limit is {MAX_GROUND:,}", place)
