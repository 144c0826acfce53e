"""Writing a factored model in Python."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from madd.base.variables import BOOLEAN, Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression, exact
from madd.model.building.distributions import MAX_VALUES, discrete, from_scipy
from madd.model.building.elaboration import Declarations, Elaboration, Outcomes, Rewards
from madd.model.building.quantities import Foreign, Quantity, StateVariable, numeric, term_of, truth
from madd.model.dbn import is_add
from madd.model.expressions.terms import lookup, substitution, subterms
from madd.model.mdp import MDP
from madd.model.query import Objective, Query
from madd.runtime.errors import InputError, naming, unknown
from madd.runtime.text import counted

Assignments = Mapping[Any, Any]  # from variables, or their names, to values
Effects = Assignments | Sequence[tuple[Any, Assignments]]  # or outcomes, each with its probability


class Builder:
    """Declare variables, actions and rewards in any order, and then `build` the model.

    Every expression reads the state before the step. A variable without an effect keeps its value.
    """

    def __init__(
        self,
        name: str = "model",
        *,
        horizon: int | None = None,
        discount: Any = 1,
        objective: Objective | None = None,
    ) -> None:
        """An empty model of this `name`, with a `horizon` in steps, or none, and a `discount` for each step.

        Unless given, the `objective` is goal-probability for a model with a goal and no rewards, and else reward.
        """
        self.name, self.horizon, self.discount, self.objective = name, horizon, discount, objective
        self._declared = Declarations()

    def boolean(self, name: str, initial: Any = None) -> StateVariable:
        """A new variable of this `name` that is false or true, and may have an `initial` value."""
        return self.enumerated(name, BOOLEAN, initial)

    def integer(self, name: str, low: int, high: int, initial: Any = None) -> StateVariable:
        """A new variable of this `name` from `low` to `high`, both included, which may have an `initial` value."""
        if not (isinstance(low, Integral) and isinstance(high, Integral) and 0 <= high - low < MAX_VALUES):
            raise InputError(
                f"variable '{name}': expected a range of 1 to {MAX_VALUES:,} integers, found {low!r} to {high!r}"
            )
        return self.enumerated(name, range(low, high + 1), initial)

    def enumerated(self, name: str, values: Iterable[Hashable], initial: Any = None) -> StateVariable:
        """A new variable of this `name` that takes one of these `values`, and may have an `initial` one."""
        known = self._declared.variables
        if not isinstance(name, str) or not name or name[0] == "#" or name[-1] == "'":
            raise InputError(f"expected a variable's name, without a leading # or a final ', found {name!r}")
        if name in known:
            raise InputError(f"variable '{name}' is declared twice")
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            raise InputError(f"variable '{name}': expected a list of values, found {values!r:.40}")
        known[name] = StateVariable(Variable(name, values, len(known)))
        if initial is not None:
            self.initial({name: initial})
        return known[name]

    def parameter(self, name: str, value: Any) -> Quantity:
        """A number for probabilities and rewards that has this `value` now, and that `bind` can change by `name`."""
        if name in self._declared.parameters:
            raise InputError(f"parameter '{name}' is declared twice")
        with naming(f"parameter '{name}'"):
            self._declared.parameters[name] = exact(value)
        return Quantity(Expression.parameter(name))

    def chance(self, probability: Any) -> Quantity:
        """A condition that holds with this `probability`, drawn anew in each step.

        Each call is independent of the others. Effects that use the result of one call are correlated.
        """
        return Quantity(self._draw([1 - Quantity(term_of(probability)), probability]))

    def choice(self, outcomes: Any, *shape: Any) -> Quantity:
        """A random value, which is drawn as by `chance`.

        `outcomes` is `{value: probability}`, pairs (probability, value), the probabilities of 0, 1, 2 and so on,
        or a discrete distribution of SciPy. That may be a family, such as `binom`, with expressions as its `shape`.
        """
        if hasattr(outcomes, "support") and hasattr(outcomes, "mean"):
            self._declared.has_tails = True
            return Quantity(from_scipy(outcomes, [self._own(numeric(each)) for each in shape]))
        if shape:
            raise InputError("only a family of SciPy's distributions takes parameters")
        if hasattr(outcomes, "items"):
            outcomes = [(p, value) for value, p in outcomes.items()]
        listed = list(outcomes) if isinstance(outcomes, Iterable) else [outcomes]
        if isinstance(outcomes, Sequence | np.ndarray) and all(
            isinstance(p, Real | Quantity) for p in listed
        ):
            return Quantity(self._draw(listed))
        which = self._draw([p for p, _ in _pairs(listed)])
        *values, last = (self._own(term_of(value)) for _, value in listed)
        return Quantity(lookup(which, dict(enumerate(values)), last))

    def uniform(self, values: Iterable[Any]) -> Quantity:
        """One of the `values`, each as likely as the others, which is drawn as by `chance`."""
        values = list(values)
        return self.choice([(Quantity(1) / len(values), value) for value in values])

    def action(
        self,
        name: str,
        effects: Effects | None = None,
        *,
        when: Any = True,
        reward: Any = 0,
        cost: Any = 0,
        rewards: Mapping[str, Any] | None = None,
    ) -> None:
        """Add an action of this `name`. It applies `when` a condition holds, and earns its `reward` less its `cost`.

        `effects` maps variables to their next values, or lists outcomes as (probability, such a mapping).
        `rewards` has what it adds to named rewards.
        """
        if _name("an action", name) in self._declared.actions:
            raise InputError(f"action '{name}' is declared twice")
        if not isinstance(rewards, Mapping | None):
            raise InputError(f"action '{name}': expected rewards as {{name: amount}}, found {rewards!r:.40}")
        with naming(f"action '{name}'"):
            outcomes = self._outcomes({} if effects is None else effects)
            with naming("its precondition"):
                applies = self._plain(truth(when))
            with naming("its reward"):
                earned: Rewards = {None: self._own((Quantity(numeric(reward)) - cost).term)}
                for key, amount in (rewards or {}).items():
                    earned[_name("a reward", key)] = self._own(numeric(amount))
                    self._declared.rewards.setdefault(key, [])
            self._declared.actions[name] = outcomes, applies, earned

    def always(self, effects: Effects) -> None:
        """Add `effects` to every action, for the variables to which the action itself gives no value."""
        with naming("the common effects"):
            _extend(self._declared.common, self._outcomes(effects).merged({}))

    def initial(self, start: Effects | Quantity) -> None:
        """Set the `start`: first values, written as effects; or an expression that weighs each state's chance."""
        with naming("the initial state"):
            if isinstance(start, Quantity | Diagram) or is_add(start):
                self._declared.weights.append(self._plain(numeric(start)))
            else:
                _extend(self._declared.first, self._outcomes(start).merged({}))

    def reward(self, amount: Any, name: str | None = None) -> None:
        """Add an `amount` to what every step earns; with a `name`, to another reward, which a query can ask for."""
        with naming("the reward" if name is None else f"reward '{_name('a reward', name)}'"):
            self._declared.rewards.setdefault(name, []).append(self._own(numeric(amount)))

    def final_reward(self, amount: Any) -> None:
        """Add an `amount` to what the state at the horizon earns."""
        with naming("the final reward"):
            self._declared.final_reward.append(self._plain(numeric(amount)))

    def goal(self, condition: Any, reward: Any = 0) -> None:
        """Episodes succeed where the `condition` holds, and then earn the `reward`."""
        if self._declared.goal is not None:
            raise InputError("the model has a goal already; join conditions with & or |")
        with naming("the goal's reward"):
            self._declared.goal_reward = self._own(numeric(reward))
        with naming("the goal"):
            self._declared.goal = self._plain(truth(condition))

    def terminal(self, condition: Any) -> None:
        """Episodes also end, with no reward, where the `condition` holds."""
        with naming("the terminal condition"):
            self._declared.terminal.append(self._plain(truth(condition)))

    def label(self, name: str, condition: Any) -> None:
        """Give a `name` to the states where the `condition` holds, which a query can take as its goal."""
        if _name("a label", name) in self._declared.labels:
            raise InputError(f"label '{name}' is declared twice")
        with naming(f"label '{name}'"):
            self._declared.labels[name] = self._plain(truth(condition))

    def build(self) -> MDP:
        """The model, as declared so far."""
        if not self._declared.actions:
            raise InputError("the model has no action")
        with naming("the discount"):
            discount = exact(self.discount)
        if self.horizon is not None and not isinstance(self.horizon, Integral):
            raise InputError(f"expected a horizon of zero or more whole steps, found {self.horizon!r:.40}")
        query = Query(objective=self.objective, horizon=self.horizon, discount=discount)
        return Elaboration(self._declared).model(self.name, query)

    def _own(self, term: Any) -> Any:
        """The term, in which the variables of ADDs are this builder's. It must have no other builder's."""
        known, replacements = self._declared.variables, {}
        for atom in (each for each in subterms(term) if each.operator in ("state", "next")):
            name = atom.tag.partition(" ")[2] if isinstance(atom.tag, Foreign) else atom.tag.name
            own = known.get(name.removesuffix("'"))
            if not isinstance(atom.tag, Foreign):
                if own is None or atom not in (own.atom, own.next_atom):
                    raise InputError(f"'{name}' belongs to another builder")
            elif own is None:
                raise unknown("variable", name, known)
            elif not set(own.variable.values) <= set(atom.tag.values):
                raise InputError(f"the ADD's variable '{name}' lacks some values of the model's")
            else:
                replacements[atom] = own.next_atom if name.endswith("'") else own.atom
        return substitution(replacements)(term) if replacements else term

    def _plain(self, term: Any) -> Any:
        term = self._own(term)
        if any(each.operator in ("next", "auxiliary", "unbounded") for each in subterms(term)):
            raise InputError("expected a function of the present state, found chance or a next value")
        return term

    def _draw(self, probabilities: Sequence[Any]) -> Any:
        return discrete([self._own(term_of(p)) for p in probabilities], self._declared.parameters)

    def _outcomes(self, effects: Effects) -> Outcomes:
        pairs = [(1, effects)] if isinstance(effects, Mapping) else _pairs(effects)
        return Outcomes(self._draw([p for p, _ in pairs]), [self._assignments(each) for _, each in pairs])

    def _assignments(self, given: Any) -> dict[StateVariable, Any]:
        if not isinstance(given, Mapping):
            raise InputError(f"expected a mapping from variables to values, found {given!r:.40}")
        known, assignments = self._declared.variables, dict[StateVariable, Any]()
        for key, value in given.items():
            name = key.variable if isinstance(key, StateVariable) else key
            if not isinstance(name, str):
                raise InputError(f"expected a variable to assign to, found {key!r:.40}")
            if name not in known:
                raise unknown("variable", name, known)
            if isinstance(key, StateVariable) and key is not known[name]:
                raise InputError(f"'{name}' belongs to another builder")
            with naming(f"variable '{name}'"):
                assigned = self._own(term_of(value))
            _extend(assignments, {known[name]: assigned})
        return assignments

    def __repr__(self) -> str:
        variables = counted(len(self._declared.variables), "variable")
        return f"Builder({self.name!r}, {variables}, {counted(len(self._declared.actions), 'action')})"


def _name(kind: str, name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"expected {kind}'s name, found {name!r}")
    return name


def _pairs(given: Any) -> list[Any]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"expected a mapping, or pairs of a probability and an outcome, found {pair!r:.40}"
            )
    return pairs


def _extend(assignments: dict[StateVariable, Any], more: Mapping[StateVariable, Any]) -> None:
    for x in more:
        if x in assignments:
            raise InputError(f"'{x.variable}' is given a value twice")
    assignments.update(more)
