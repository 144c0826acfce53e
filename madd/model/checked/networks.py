"""From commands to diagrams: a dynamic Bayesian network for each action, its rewards, and the first state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

from madd.base.variables import LONGEST_LISTED
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression, Number, divide
from madd.model.commands.composition import Overlaps
from madd.model.commands.system import Command, Synchronisation, System, ends
from madd.model.dbn import DBN
from madd.model.deferred import Deferred
from madd.model.distribution import Distribution
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.expansion import Expansion
from madd.model.expressions.functions import named
from madd.model.expressions.terms import (
    Term,
    auxiliary,
    call,
    cases,
    chain,
    lookup,
    operands,
    relation,
    substitution,
)
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import Undefined, is_partial, mixture
from madd.model.mdp import Action, Condition, Sum
from madd.runtime import work
from madd.runtime.errors import InputError

_WORK_PER_COMMAND = 500
_DIVIDE = named("/")


class Networks:
    """Makes each diagram when it is first read.

    Where a command is at fault its diagram has a stand-in. So unless no state at all is, `verify` is called
    first, and has to refuse the system if such a state can be reached.
    """

    def __init__(self, system: System, verify: Callable[[], object]) -> None:
        self._system, self.verify, self._overlaps = system, verify, Overlaps()
        self._draw = cache(self._drawn)

    @cached_property
    def _translator(self) -> Expansion:
        return Expansion(self._system.states, Drafts())

    def condition(self, term: Any) -> Condition:
        return self._checked(self._translator.condition(term))

    def diagram(self, term: Any) -> Diagram:
        return (*self._checked(self._translator.truth(term, 0)), Diagram.constant(0))[0]

    def sum(self, term: Any) -> Sum:
        return self._translator.merged("+", self._checked(self._translator.reward(term))) if term != 0 else ()

    def _checked(self, part: Any) -> tuple[Diagram, ...]:
        if part.gaps:
            self.verify()
        return tuple(part.diagrams)

    def actions(self, rewards: Mapping[str, Any]) -> tuple[Action, ...]:
        """The actions with these rewards, by name."""
        pairs = zip(self._system.action_names, self._dynamics)
        return tuple(Action(name, *parts, rewards.get(name, ())) for name, parts in pairs)

    @cached_property
    def _dynamics(self) -> list[tuple[Any, Any]]:
        """Each action's network and precondition."""
        if self._system.is_chain:
            return [(Deferred(self._chain), ())]
        picked = [(Deferred(self._network, x), Deferred(self._enabled, x)) for _, x in self._picks()]
        return [*picked, (DBN(), Deferred(lambda: self.condition(relation("not", self._system.enabled))))]

    def action_rewards(self, name: str) -> dict[str, Any]:
        """What each action adds to a state's reward of this name."""
        system = self._system
        if system.is_chain:
            return {system.action_names[0]: Deferred(self._mean_reward, name)}

        def earned(own: Synchronisation, picked: Sequence[Sequence[Command]]) -> Sum:
            drawn = (cases([*(x for c in each for x in (c.guard, _expected(c, name))), 0]) for each in picked)
            return self.sum(chain("+", [own.rewards.get(name, 0), *drawn]))

        return {action: Deferred(earned, *pick) for action, pick in zip(system.action_names, self._picks())}

    def _picks(self) -> Iterator[tuple[Synchronisation, Any]]:
        for own in self._system.synchronisations:
            yield from ((own, picked) for picked in product(*own.participants))

    def _enabled(self, picked: Sequence[Sequence[Command]]) -> Condition:
        return self.condition(chain("and", (chain("or", (c.guard for c in each)) for each in picked)))

    def _network(self, picked: Sequence[Sequence[Command]]) -> DBN:
        return self._dbn([(1, [[(c.guard, c) for c in each] for each in picked])])

    def _chain(self) -> DBN:
        """A synchronisation is drawn by its number of choices, and then an enabled command of each participant."""
        synchronisations = self._system.synchronisations
        taken = self._taken([own.enabled for own in synchronisations], list(map(_choices, synchronisations)))

        def among(group: list[Command]) -> list[tuple[Any, Command]]:
            guards = [command.guard for command in group]
            return list(zip(self._taken(guards, guards), group))

        return self._dbn([(test, list(map(among, own.groups))) for test, own in zip(taken, synchronisations)])

    def _taken(self, guards: Sequence[Any], weights: Sequence[Any]) -> list[Any]:
        """For each guard, the term that says that it holds and is the one drawn."""
        rivals = [i for i, is_lone in enumerate(self._overlaps.lone(guards)) if not is_lone]
        taken = list(guards)
        if rivals:
            drawn = auxiliary(object(), self._lottery(rivals, [weights[i] for i in rivals]))
            for i in rivals:
                taken[i] = chain("and", [guards[i], relation("==", drawn, i)])
        return taken

    def _mean_reward(self, name: str) -> Sum:
        synchronisations, parts = self._system.synchronisations, []
        lone = self._overlaps.lone([own.enabled for own in synchronisations])
        total = chain("+", (_choices(own) for own, is_lone in zip(synchronisations, lone) if not is_lone))
        for own, is_lone in zip(synchronisations, lone):
            means = [own.rewards.get(name, 0)]
            for group in own.groups:
                paid = chain("+", (chain("*", [c.guard, _expected(c, name)]) for c in group))
                means.append(_share(paid, chain("+", (c.guard for c in group))))
            chance = own.enabled if is_lone else _share(_choices(own), total)
            parts.append(chain("*", [chance, chain("+", means)]))
        return self.sum(chain("+", parts))

    def _dbn(self, options: Sequence[tuple[Any, Sequence[Sequence[tuple[Any, Command]]]]]) -> DBN:
        """The network of commands by participant, each with its test, under each of some exclusive tests."""
        branches: dict[Term, list[Any]] = {}
        for is_taken, participants in options:
            for commands in participants:
                drawn = self._draw(tuple(commands)) if len(options) == 1 else None
                for test, command in commands:
                    work.spend(_WORK_PER_COMMAND, "building actions")
                    self._check(command)
                    outcome = drawn if drawn is not None else self._draw(((command.guard, command),))
                    for x in dict.fromkeys(x for each in command.outcomes for x in each.assignments):
                        *values, value = (each.assignments.get(x, x) for each in command.outcomes)
                        if any(other != value for other in values):
                            value = lookup(outcome, dict(enumerate(values)), value)
                        branches.setdefault(x, []).extend([chain("and", [is_taken, test]), value])
        translator, states = self._translator, self._system.states
        changed = ((states[x], cases([*branches[x], x])) for x in states if x in branches)
        return translator.dbn({x: translator.cpt(x, translator(term)) for x, term in changed})

    def _drawn(self, commands: Sequence[tuple[Any, Command]]) -> Any:
        """The number of the outcome of whichever command is enabled."""
        parts: list[Any] = []
        for _, command in commands:
            chances = [each.probability for each in command.outcomes]
            parts += command.guard, self._lottery(range(len(chances)), chances)
        return auxiliary(object(), cases([*parts, 0]))

    def _lottery(self, labels: Sequence[int], weights: Sequence[Any]) -> Any:
        pick = named("UnnormDiscrete", None, self._system.parameters, labels, partial(_weighted, labels))
        return call(pick, *weights)

    def _check(self, command: Command) -> None:
        def can_hold(term: Any) -> bool:
            return bool(self._translator(term).values.any())

        tests = (fault.test for fault in self._system.faults(command))
        if is_partial(self._translator(command.guard)) or any(
            can_hold(test) and can_hold(chain("and", [command.guard, test])) for test in tests
        ):
            self.verify()


def _weighted(labels: Sequence[int], *weights: Number) -> Any:
    """The labels in proportion to the weights. Where those make no distribution, this is a stand-in."""
    if Expression in map(type, weights):
        return mixture((label, p) for label, p in zip(labels, weights) if p != 0)
    kept = [(label, p) for label, p in zip(labels, weights) if p > 0] or [(labels[0], 1)]
    total = sum(p for _, p in kept)
    return mixture((label, divide(p, total)) for label, p in kept)


def _choices(own: Synchronisation) -> Any:
    return chain("*", (chain("+", (c.guard for c in group)) for group in own.groups))


def _share(part: Any, whole: Any) -> Any:
    return chain("*", [part, call(_DIVIDE, 1, chain("max", [whole, 1]))])


def _expected(command: Command, name: str) -> Any:
    return chain("+", (chain("*", [x.probability, x.rewards.get(name, 0)]) for x in command.outcomes))


def initial_network(system: System) -> DBN:
    """The uniform distribution over the initial states. Most variables are simply given their value."""
    known, others = dict[Term, Any](), []
    for term in operands("and", system.initial):
        x, value = term.parts if type(term) is Term and term.operator == "==" else (None, None)
        if x in system.states and x not in known and type(value) is int and value in system.states[x].values:
            known[x] = value
        elif term != 1:
            others.append(term)
    free = [variable for x, variable in system.states.items() if x not in known]
    if any(x.arity > LONGEST_LISTED for x in free):
        raise InputError(f"a variable with over {LONGEST_LISTED:,} values needs a single initial value")
    translator, given = Translator(system.states, Drafts()), substitution(known)
    factors = [translator(given(term)) for term in others]
    for value in (x for factor in factors for x in factor.values if type(x) is Undefined):
        raise InputError(f"{value.reason}, in the condition on the initial states", value.place)
    try:
        drawn = DBN.from_weights(free, factors)[0] if free or factors else DBN()
    except InputError:
        raise InputError("no state satisfies the condition on the initial states") from None
    indices = {x: known[atom] - ends(x)[0] if atom in known else 0 for atom, x in system.states.items()}
    certain = {x: Diagram.constant(Distribution.certain(index)) for x, index in indices.items()}
    return DBN({**certain, **drawn.effects}, drawn.draws)
