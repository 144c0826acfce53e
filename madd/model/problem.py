"""What is to be solved: every objective, restated as the greatest expected reward."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from madd.meta.numbers import exact, show
from madd.model.dbn import is_auxiliary
from madd.model.deferred import replace
from madd.model.mdp import MDP, Sum, require_model
from madd.model.query import COSTS, DEFAULT_TOLERANCE, OWN, Objective, Query
from madd.runtime.errors import InputError

LARGEST_REWARD = 1e290  # leaves room to add them up in floats
_STEP_REWARDS = {"goal-probability": 0, "goal-steps": -1}


@dataclass(frozen=True)
class Problem:
    """A model and a query, as an `Engine` gets them: every objective is restated as the greatest expected reward.

    The value that was asked for is `sign` times the greatest expected reward of `mdp`, over `horizon` steps
    (None for no end) under the `discount`, and is wanted to within the `tolerance`.
    """

    mdp: MDP
    objective: Objective
    horizon: int | None
    discount: float
    tolerance: float
    is_opposite: bool = False  # whether the worst policy is asked for: the least reward, or the greatest cost
    query: Query = field(default=OWN, compare=False)  # as it was asked, with the names of goal and reward
    all_states: bool = False  # whether the unreachable ones are asked for too
    seed: int = 0  # for an engine that simulates
    # If an inexact answer would do: the work beyond which an exact one comes too late, which may be infinite.
    patience: float | None = None

    @classmethod
    def of(cls, mdp: MDP, query: Query = OWN) -> "Problem":
        """The problem that a `query` poses of an `mdp`, whose open parameters take their present values."""
        diagrams = () if require_model(mdp).commands or mdp.description or mdp.matrices else mdp.diagrams()
        for variable in dict.fromkeys(x for diagram in diagrams for x in diagram.variables):
            if not is_auxiliary(variable):
                mdp.variable(variable)  # refuses one that the model does not declare
        problem = cls.of_class(mdp.bind(), query)
        if not (mdp.is_unlisted or mdp.commands):
            problem.first_bounds()  # refuses rewards that floats cannot hold
        return problem

    @classmethod
    def of_class(cls, mdp: MDP, query: Query = OWN) -> "Problem":
        """The problem that a `query` poses of an `mdp`, whose parameters stay open."""
        tolerance = query.tolerance or min(DEFAULT_TOLERANCE, mdp.query.tolerance or math.inf)
        own, mdp = mdp.query, mdp.asking(query)
        asked = query.over((mdp.query if mdp.commands else own).over(OWN))  # a property may have set the rest
        chosen = mdp.objective
        if chosen == "average-reward":
            mdp = _endless(mdp, query)
        elif chosen != "reward":
            if vars(mdp)["goal"] is None:
                raise InputError(f"the objective {chosen} needs a goal, and the model has none")
            if mdp.discount != 1 and (chosen != "goal-cost" or mdp.horizon is None):
                # Under a discount alone, putting off the goal would always be cheaper than reaching it.
                rule = f"the objective {chosen} takes no discount{' without a horizon' * (chosen == 'goal-cost')}"
                if query.discount is not None:
                    raise InputError(rule)
                note = f"{rule}, so the model's discount of {show(mdp.discount)} was not applied"
                mdp = mdp.asking(Query(discount=1)).noting(note)
            mdp = mdp.earning(_STEP_REWARDS.get(chosen), int(chosen == "goal-probability"))
        if mdp.horizon is None and float(mdp.discount) == 1 != mdp.discount:
            raise InputError("the discount is too near 1 for floating point; give 1, or a horizon")
        is_opposite = asked.direction == ("greatest" if chosen in COSTS else "least")
        if is_opposite:
            if chosen in COSTS and mdp.horizon is not None:
                raise InputError(f"the greatest {chosen} takes no horizon; ask for the least reward")
            mdp = replace(mdp.negated(), query=replace(mdp.query, direction=None))
        return cls(mdp, chosen, mdp.horizon, float(mdp.discount), tolerance, is_opposite, asked)

    @property
    def everywhere(self) -> bool:
        """Whether all states are to be solved, as they are in a model without a start."""
        return self.all_states or self.mdp.initial is None

    @property
    def is_checked(self) -> bool:
        """Whether model checkers' conventions hold: the tolerance is relative, and a total may be infinite."""
        return self.mdp.commands is not None

    @property
    def sign(self) -> int:
        """-1 if the least value is asked for, else 1."""
        return -1 if (self.objective in COSTS) != self.is_opposite else 1

    @property
    def direction(self) -> str:
        """Which value is asked for: "least" or "greatest"."""
        return "least" if self.sign < 0 else "greatest"

    @property
    def may_escape(self) -> bool:
        """Whether a policy that can miss the goal makes the value infinitely great."""
        return self.objective in COSTS and self.is_opposite

    @property
    def needs_goal(self) -> bool:
        """Whether only policies that surely reach the goal count."""
        return self.objective in COSTS and not self.is_opposite and self.horizon is None

    @property
    def puts_goal_first(self) -> bool:
        """Whether only the policies count that reach the goal within the horizon as surely as any."""
        return self.objective in COSTS and self.horizon is not None

    @property
    def is_total(self) -> bool:
        """Whether neither a horizon nor a discount keeps the sum of rewards finite."""
        return self.horizon is None and self.discount == 1

    @cached_property
    def decay(self) -> float:
        """1 - discount. Near 1, the discount's own float has lost most of these digits."""
        return float(1 - exact(self.mdp.discount))

    def weight_of(self, steps: int | None) -> float:
        """The sum of the discounts of this many steps, or of all."""
        if steps is None:
            return 1 / self.decay if self.decay else math.inf
        if self.decay in (0, 1):
            return min(steps, 1) if self.decay else steps
        return -math.expm1(steps * math.log1p(-self.decay)) / self.decay

    @cached_property
    def reward_bounds(self) -> tuple[float, float]:
        """Bounds on the sum of the positive terms of a reward, and on that of the negative ones."""
        mdp = self.mdp
        own = [_reward_bounds(terms) for terms in {id(a.reward): a.reward for a in mdp.actions}.values()]
        gains, losses = (
            max(final, common + max(others, default=0))
            for final, common, *others in zip(
                _reward_bounds(mdp.final_reward), _reward_bounds(mdp.reward), *own
            )
        )
        return gains, losses

    @property
    def reward_range(self) -> tuple[float, float]:
        """Bounds on what one step earns. They are tighter once the model has its diagrams."""
        if (matrices := self.mdp.matrices) and len(rewards := matrices.rewards):
            low, high = _extremes([rewards.min(), rewards.max()])
            return low - matrices.reward_error, high + matrices.reward_error
        if self.mdp.commands:
            from madd.model.commands.posing import REWARD  # other models need none of that package

            if found := self.mdp.commands.reward_range(REWARD):
                return found
        if not (self.mdp.is_unlisted and self.mdp.description):
            return self._listed_range
        _, (low, high), *own = self.mdp.description.reward_ranges
        return low + min(each[0] for each in own), high + max(each[1] for each in own)

    @cached_property
    def _listed_range(self) -> tuple[float, float]:
        ranges = [_range(terms) for terms in {id(a.reward): a.reward for a in self.mdp.actions}.values()]
        low, high = _range(self.mdp.reward)
        return low + min((r[0] for r in ranges), default=0), high + max((r[1] for r in ranges), default=0)

    def first_bounds(self) -> tuple[float, float]:
        """Bounds on every state's expected reward that take no solving."""
        ends = (0, *_extremes([self.mdp.goal_reward]), *_range(self.mdp.final_reward))
        low, high = self.reward_range
        if self.objective == "average-reward":  # an episode that has ended earns nothing
            return min(low, 0), max(high, 0)
        weight = self.weight_of(self.horizon)
        return (
            -math.inf if self.needs_goal else min(ends) + (low * weight if low < 0 else 0),
            math.inf if self.may_escape else max(ends) + (high * weight if high > 0 else 0),
        )


def _endless(mdp: MDP, query: Query) -> MDP:
    """The model without its own horizon and discount, which a long-run average has no use for."""
    if query.horizon not in (None, math.inf) or query.discount not in (None, 1):
        raise InputError("the objective average-reward takes no horizon and no discount")
    own = [f"horizon of {mdp.horizon}"] * (mdp.horizon is not None)
    own += [f"discount of {show(mdp.discount)}"] * (mdp.discount != 1)
    notes = (f"the objective average-reward leaves the model's {each} aside" for each in own)
    return mdp.asking(Query(horizon=math.inf, discount=1)).noting(*notes)


def _reward_bounds(terms: Sum) -> tuple[float, float]:
    ranges = [_range((term,)) for term in terms]
    return sum(max(high, 0) for _, high in ranges), sum(max(-low, 0) for low, _ in ranges)


def _range(terms: Sum) -> tuple[float, float]:
    ranges = [_extremes(term.values) for term in terms]
    return sum((low for low, _ in ranges), 0.0), sum((high for _, high in ranges), 0.0)


def _extremes(rewards: Any) -> tuple[float, float]:
    require_floats(rewards)
    return float(min(rewards)), float(max(rewards))


def require_floats(rewards: Any) -> None:
    """Refuse rewards that are too large to add up in floating point."""
    if not all(abs(value) <= LARGEST_REWARD for value in rewards):
        raise InputError("the model has a reward that is not finite, or too large for floating point")
