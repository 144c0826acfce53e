"""What is to be solved: every objective, restated as the greatest expected reward."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from madd.mdp.model import MDP, OBJECTIVES, Objective, Sum
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact
from madd.runtime.errors import InputError, unknown

DEFAULT_TOLERANCE = 1e-6
_LARGEST_REWARD = 1e290  # leaves room to add them up in floats


@dataclass(frozen=True)
class Problem:
    """The objective's value is `sign` times the greatest expected reward of `mdp`."""

    mdp: MDP
    objective: Objective
    horizon: int | None
    discount: float
    tolerance: float

    @classmethod
    def of(cls, mdp: MDP, *settings: Any, **named: Any) -> "Problem":
        """The problem of a model, whose open parameters take their present values."""
        if not isinstance(mdp, MDP):
            raise InputError(f"expected a model, found {type(mdp).__name__}; read one with madd.load")
        problem = cls.of_class(mdp.bind(), *settings, **named)
        problem.first_bounds()  # refuses rewards that floats cannot hold
        return problem

    @classmethod
    def of_class(
        cls,
        mdp: MDP,
        objective: str | None = None,
        horizon: float | None = None,
        discount: Any = None,
        tolerance: float | None = None,
    ) -> "Problem":
        """The model's own problem, but for what is given here. A horizon of infinity lifts the model's."""
        chosen: Any = objective or mdp.objective
        if chosen not in OBJECTIVES:
            raise unknown("objective", chosen, OBJECTIVES)
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
            raise InputError(f"expected a tolerance above 0, found {tolerance}")
        if chosen != "reward":
            if mdp.goal is None:
                raise InputError(f"the objective {chosen} needs a goal, and the model has none")
            if discount is not None and discount != 1:
                raise InputError(f"the objective {chosen} takes no discount")
            if chosen != "goal-probability" and horizon not in (None, math.inf):
                raise InputError(
                    f"the objective {chosen} takes no horizon; ask for goal-probability or reward"
                )
            mdp = _restated(mdp, chosen)
        if horizon is not None:
            mdp = replace(mdp, horizon=None if horizon == math.inf else horizon)  # type: ignore[arg-type]
        if discount is not None:
            mdp = replace(mdp, discount=exact(discount))
        tolerance = tolerance or min(DEFAULT_TOLERANCE, mdp.tolerance or math.inf)
        return cls(
            mdp, chosen, None if mdp.horizon is None else int(mdp.horizon), float(mdp.discount), tolerance
        )

    @property
    def sign(self) -> int:
        return -1 if self.needs_goal else 1

    @property
    def needs_goal(self) -> bool:
        """Whether only policies that surely reach the goal count."""
        return self.objective in ("goal-steps", "goal-cost")

    @property
    def is_total(self) -> bool:
        """Whether neither a horizon nor a discount keeps the sum of rewards finite."""
        return self.horizon is None and self.discount == 1

    def weight_of(self, steps: int | None) -> float:
        """The sum of the discounts of this many steps, or of all."""
        if self.discount == 1:
            return math.inf if steps is None else steps
        return (1 - (0 if steps is None else self.discount**steps)) / (1 - self.discount)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on what one step earns."""
        ranges = [_range(terms) for terms in {id(a.reward): a.reward for a in self.mdp.actions}.values()]
        low, high = _range(self.mdp.reward)
        return low + min((r[0] for r in ranges), default=0), high + max((r[1] for r in ranges), default=0)

    def first_bounds(self) -> tuple[float, float]:
        """Bounds on every state's expected reward that take no solving."""
        ends = (
            0,
            *_range((Diagram.constant(self.mdp.goal_reward),)),
            *_range(self.mdp.final_reward),
        )
        low, high = self.reward_range
        weight = self.weight_of(self.horizon)
        return (
            -math.inf if self.needs_goal else min(ends) + (low * weight if low < 0 else 0),
            max(ends) + (high * weight if high > 0 else 0),
        )


def _restated(mdp: MDP, objective: Objective) -> MDP:
    mdp = replace(mdp, final_reward=(), goal_reward=int(objective == "goal-probability"), discount=1)
    if objective != "goal-probability":
        mdp = replace(mdp, horizon=None)
    if objective == "goal-cost":
        return mdp
    step = (Diagram.constant(-1),) if objective == "goal-steps" else ()
    return replace(
        mdp, reward=step, actions=tuple(replace(a, reward=()) if a.reward else a for a in mdp.actions)
    )


def _range(terms: Sum) -> tuple[float, float]:
    low = high = 0.0
    for term in terms:
        least, greatest = min(term.values), max(term.values)
        if max(-least, greatest) > _LARGEST_REWARD:
            raise InputError("the model has a reward that is infinite, or too large for floating point")
        low, high = low + float(least), high + float(greatest)
    return low, high
