"""The model of a system of commands. It keeps its commands in step with whatever is asked of it."""

from collections import UserDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from madd.meta.numbers import Number
from madd.model.checked.networks import Networks, initial_network
from madd.model.commands.posing import REWARD, measuring, posed, uncounted
from madd.model.commands.properties import Filter, Measure, Property, operators
from madd.model.commands.system import System
from madd.model.deferred import Deferred, later, replace, restating
from madd.model.expressions.drafts import TooLarge
from madd.model.expressions.terms import Term, chain, relation
from madd.model.mdp import DYNAMICS, MDP, Reward, Sum, require_few
from madd.model.provenance import Provenance
from madd.model.query import OWN, Query
from madd.model.states import whole_state
from madd.runtime import notes, work
from madd.runtime.errors import InputError, unknown

Verify = Callable[[MDP], object]  # refuses a model that can reach a state in which a command is at fault


@dataclass(frozen=True)
class Original:
    """The system as it was read, its diagrams, and which of its rewards the model has for its own."""

    system: System
    networks: Networks
    verify: Verify
    reward: str | None = None
    earning: Any = 0
    measure: Measure | None = None  # the one that the model was made for

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


@dataclass(frozen=True, eq=False, repr=False)
class CommandModel(MDP):
    """A copy whose dynamics were changed has neither `source` nor `commands`, and is a model like any other."""

    source: Original | None = restating(*DYNAMICS)  # noqa: RUF009

    @classmethod
    def of(cls, name: str, system: System, verify: Verify, provenance: Provenance) -> "CommandModel":
        """The model whose own reward is the system's first."""
        require_few(system.first_actions[-1], "actions")
        networks = Networks(system, cache(lambda: verify(model)))
        names = [each for each in system.rewards if not each.startswith("#")]
        labels: Any = {each: Deferred(networks.condition, term) for each, term in system.labels.items()}
        variables, initial = tuple(system.states.values()), initial_network(system)
        earned = {x: Reward(later(networks.sum, system.rewards[x]), _ByAction(networks, x)) for x in names}
        shell = cls(
            name, variables, (), initial=initial, labels=labels, rewards=earned, provenance=provenance
        )
        source = Original(system, networks, verify, next(iter(names), None))
        model: CommandModel = shell._with(
            source, posed(system, source.reward), parameters=dict(system.parameters)
        )
        return model

    def _with(self, source: Original, commands: System, **changes: Any) -> "CommandModel":
        """The model whose diagrams are those of these posed commands."""
        networks = Networks(commands, cache(lambda: source.verify(model)))
        is_counting = len(commands.states) > len(source.system.states)
        dynamics, goal, terminal = (
            networks if is_counting else source.networks,
            commands.goal,
            commands.terminal,
        )
        if tuple(commands.states.values()) != self.variables:
            changes |= {"variables": tuple(commands.states.values()), "initial": initial_network(commands)}
        changes |= {
            "actions": Deferred(lambda: dynamics.actions(networks.action_rewards(REWARD))),
            "reward": Deferred(networks.sum, commands.rewards[REWARD]),
            "goal": None if goal is None else Deferred(networks.condition, goal),
            "terminal": None if terminal == 0 else Deferred(networks.diagram, terminal),
        }
        model: CommandModel = replace(self, **changes)
        vars(model).update(source=source, commands=commands)
        return model

    def plain(self) -> "CommandModel":
        """The model without any goal, reward or counter."""
        assert self.source
        return self._with(self.source, posed(self.source.system), query=Query(objective="reward"))

    def starting(self, states: Any) -> "CommandModel":
        """The model whose initial states are those that satisfy this term."""
        assert self.source and self.commands
        system, known = self.source.system, self.source.system.properties
        counters = (relation("==", x, 0) for x in self.commands.states if x not in system.states)
        return self._remade(
            replace(system, initial=states, properties=known and known.starting(states)),
            replace(self.commands, initial=chain("and", [states, *counters])),
        )

    def starting_in(self, start: Any) -> "CommandModel":
        """The model that starts in one state, given as for a Query."""
        assert self.source
        atoms, own = self.source.system.states, self.plain()
        state = whole_state(own.variables, start, own.initial_state)
        return self.starting(chain("and", (relation("==", atom, int(state[x])) for atom, x in atoms.items())))

    def _remade(self, system: System, commands: System) -> "CommandModel":
        """The same question about another system."""
        assert self.source
        model = self.of(self.name, system, self.source.verify, self.provenance)
        assert model.source
        source = replace(self.source, system=system, networks=model.source.networks)
        return model._with(source, commands, query=self.query, goal_reward=self.goal_reward)

    @property
    def properties(self) -> tuple[str, ...]:
        """The names of its properties. One that has none goes by its text."""
        known = self.source and self.source.system.properties
        return tuple(known.listed()) if known else ()

    def property_of(self, wanted: str) -> Property:
        """The property of this name or text."""
        assert self.source and self.source.system.properties
        return self.source.system.properties(wanted)

    def measuring(self, measure: Measure, name: str | None = None) -> "CommandModel":
        """The model whose own query asks for a measure, which may be the property of this name or text."""
        assert self.source
        commands, query = measuring(self.source.system, measure)
        source = replace(self.source, reward=measure.reward, earning=measure.earning, measure=measure)
        query = replace(query, tolerance=self.query.tolerance, property=name)
        return self._with(source, commands, query=query, goal_reward=0)

    def uncounted(self) -> "CommandModel | None":
        """If its last variable only counts a reward up to a bound, the model without it, which earns that reward."""
        source = self.source
        if not (source and source.measure and len(self.variables) > len(source.system.states)):
            return None
        if not (commands := uncounted(source.system, source.measure)):
            return None
        return self._with(source, commands, query=Query(objective="reward"), goal_reward=0)

    def asking(self, query: Query = OWN) -> MDP:
        """As for any model. Under the objective goal-cost, a reward counts as the cost.

        A property sets all that the query's other fields leave open. If nothing has been asked, the first
        property that is a single measure is.
        """
        if not (source := self.source) or not (commands := self.commands):
            return super().asking(query)
        if query.start is not None:
            return self.starting_in(query.start).asking(replace(query, start=None))
        if query.property is not None:
            found = self.property_of(query.property)
            if (measure := self.measure_of(found)) is None:
                raise InputError(
                    f"only solving checks the property {found.name!r:.60}; "
                    "here it must be one value of F, U or a reward, as in Pmax=? [ F x=1 ]"
                )
            return self.measuring(measure, query.property).asking(replace(query, property=None))
        if self.query == OWN and not query.is_question and self.properties:
            first = next((x for x in self.properties if self.measure_of(self.property_of(x))), None)
            taken = f"the property {first}" if first else "the first reward, as no property is a single value"
            notes.tell([note := f"nothing was asked, so madd takes {taken}"])
            own = replace(query, property=first) if first else replace(query, objective="reward")
            return self.asking(own).noting(note)
        asked = query.over(self.query.over(OWN))
        changes = {"query": replace(asked, goal=None, reward=None)}
        if asked.reward is not None:
            if asked.reward not in self.rewards:
                raise unknown("reward", asked.reward, self.rewards)
            source = replace(source, reward=asked.reward, earning=0)
        is_cost = asked.objective == "goal-cost"
        if asked.goal is None and asked.reward is None and is_cost == (self.objective == "goal-cost"):
            return self if changes["query"] == self.query else replace(self, **changes)
        goal, terminal = commands.goal, commands.terminal
        if asked.goal is not None:
            goal, terminal = self._condition(asked.goal), 0
        elif len(commands.states) > len(source.system.states):
            raise InputError(
                "a property with a bound on a reward cannot be given another reward or objective"
            )
        sign = -1 if is_cost else 1
        commands = posed(source.system, source.reward, source.earning, sign, goal=goal, terminal=terminal)
        own = replace(changes["query"], property=None)
        return self._with(replace(source, measure=None), commands, goal_reward=0, query=own)

    def _condition(self, text: str) -> Any:
        assert self.source
        if text in self.source.system.labels:
            return self.source.system.labels[text]
        if text.isidentifier() and text not in self.variables:
            with suppress(InputError):
                return self._condition(f'"{text}"')
        found = self.property_of(text)
        if not found.is_boolean or operators(found.term):
            raise InputError(
                f"expected a label or a condition on the variables as the goal, found {text!r:.60}"
            )
        return found.term

    def measure_of(self, found: Property) -> Measure | None:
        """The measure that a property is, if it is no more than one."""
        assert self.source
        tag = found.term.tag if type(found.term) is Term else None
        if type(tag) is Filter and tag.states is self.source.system.initial and type(tag.values) is Term:
            is_alone = self.initial_state is not None and tag.function != "count"
            tag = tag.values.tag if is_alone or tag.function == "avg" else None
        return tag if type(tag) is Measure and not tag.operators else None

    def is_listable(self, budget: float) -> bool:
        with suppress(TooLarge):
            return work.attempt(budget, lambda: list(self.diagrams())) is not None
        return False

    def earning(self, step: int | None, goal_reward: Number) -> MDP:
        if not (self.source and self.commands):
            return super().earning(step, goal_reward)
        commands = self.commands if step is None else posed(self.commands, earning=step)
        return self._with(self.source, commands, goal_reward=goal_reward)

    def negated(self) -> MDP:
        if not (self.source and self.commands):
            return super().negated()
        return self._with(self.source, posed(self.commands, REWARD, sign=-1), goal_reward=-self.goal_reward)

    def closed(self, given: Mapping[str, Number]) -> MDP:
        if not (self.source and self.commands):
            return super().closed(given)
        return self._remade(self.source.system.closed(given), self.commands.closed(given))


class _ByAction(UserDict[str, Sum]):
    """What each action earns of a reward. It is made when it is first read."""

    def __init__(self, networks: Networks, name: str) -> None:
        self._networks, self._name = networks, name

    @cached_property
    def data(self) -> dict[str, Sum]:  # type: ignore[override]
        return {action: part() for action, part in self._networks.action_rewards(self._name).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)
