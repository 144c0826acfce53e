"""A model's dynamics and rewards as terms, which stay small where diagrams and lists of actions do not."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.controls import Controls
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Term, chain, embedded
from madd.model.expressions.translator import Translator
from madd.runtime.errors import Place


@dataclass(frozen=True, eq=False)
class Operator:
    """An action; or, with the empty name, one action for each assignment to the action atoms.

    `precondition` is a conjunction. `effects` has the next values of the state atoms that may change.
    `place` says where a file has an atom's effect, or the "reward".
    """

    name: str
    precondition: tuple[Any, ...] = ()
    effects: Mapping[Term, Any] = field(default_factory=dict)
    reward: Any = 0
    place: Callable[[Term | str], Place | None] = lambda _: None


@dataclass(frozen=True, eq=False)
class Description:
    """`states` and `controls` give the state and action atoms their variables. All else is as in an MDP.

    A step takes an operator, and sets at most `concurrency` controls to other values than their `defaults`.
    """

    states: Mapping[Term, Variable]
    operators: tuple[Operator, ...]
    controls: Mapping[Term, Variable] = field(default_factory=dict)
    defaults: Mapping[Term, Any] = field(default_factory=dict)
    concurrency: float = math.inf
    reward: Any = 0
    final_reward: Any = 0
    goal: Any = None
    terminal: Any = 0

    @property
    def variables(self) -> dict[Term, Variable]:
        return {**self.states, **self.controls}

    @property
    def control_variables(self) -> Controls:
        defaults = (x.position(self.defaults[atom]) for atom, x in self.controls.items())
        return Controls(tuple(self.controls.values()), tuple(defaults))

    def earning(self, function: Callable[[Any], Any], **changes: Any) -> "Description":
        """With the function applied to each reward, and then these changes."""
        operators = tuple(replace(each, reward=function(each.reward)) for each in self.operators)
        rewards = {"reward": function(self.reward), "final_reward": function(self.final_reward)}
        return replace(self, operators=operators, **rewards | changes)

    @cached_property
    def reward_ranges(self) -> list[tuple[float, float]]:
        """Bounds on the final reward, on a state's reward, and on each operator's."""
        translator = Translator(self.variables, Drafts())

        def bounds(reward: Any) -> tuple[float, float]:
            found = list(map(translator.bounds, summands(reward)))
            return sum(float(x.low) for x in found), sum(float(x.high) for x in found)

        return [
            bounds(x) for x in (self.final_reward, self.reward, *(each.reward for each in self.operators))
        ]

    def joined(self, operator: str, diagrams: Iterable[Diagram]) -> Any:
        """A sum or a conjunction of diagrams over the state variables, as a term."""
        atoms = {x: atom for atom, x in self.states.items()}
        return chain(operator, (embedded(diagram, atoms) for diagram in diagrams))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # terms hold functions, so a pickled model has only its diagrams
