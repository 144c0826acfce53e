"""The result of solving a model, whichever engine found it."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.knowledge_base.cache import Counts
from madd.model.functions import StateFunction
from madd.model.problem import Problem
from madd.model.query import Objective
from madd.model.states import State, row_of
from madd.policies.policy import Policy, ValueFunction
from madd.runtime.errors import InputError
from madd.runtime.results import Result, Tabular
from madd.solving.ties import tied

if TYPE_CHECKING:
    from madd.policies.lookahead.values import FittedValues


class Valued(Result, Tabular):
    """A result with a `value` or a range of values, and a bound on their error."""

    @property
    def _found(self: Any) -> str:
        return (
            f"values from {self.min:.8g} to {self.max:.8g}"
            if self.value is None
            else f"value {self.value:.10g}"
        )

    def to_json(self) -> dict[str, Any]:
        """What the command line prints with `--json`. The error bounds of infinite or simulated values are null."""
        found = super().to_json()
        is_finite = any(isinstance(found.get(key), float) for key in ("value", "min", "max"))
        if "episodes" in found or not is_finite:
            found |= dict.fromkeys(found.keys() & {"error_bound", "loss_bound"})
        return found


@dataclass(eq=False)
class Solution(Valued):
    """A policy, what it is worth, and how far that may be from the optimum.

    `value` and `action` are those of the start, and None without one. `min`, `max` and `mean` range over
    all states, and are None if only the reachable ones were solved. These are within `error_bound` of the
    optimum, and every state's value is within `global_error_bound`, which differs only if some are huge.
    The policy is worth at most `loss_bound` less than the optimum at the start, or anywhere without one.
    If `value` is infinite, `reason` says why, and there is no `action`.
    """

    problem: Problem
    policy: Policy
    _: KW_ONLY
    value: float | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    error_bound: float = math.inf
    start_error_bound: float = math.inf  # for `value` alone
    global_error_bound: float = math.inf
    loss_bound: float = math.inf
    interval: tuple[float, float] | None = None  # at 95% confidence, if `value` comes from simulation
    optimum_bound: float | None = None  # no policy can beat it; given with an interval
    episodes: int | None = None  # from which `value` comes; None if it is exact
    unfinished: int | None = None  # those that were cut off, if any; the interval allows for their rest
    goal_rate: float | None = None  # the share of those episodes that reached the goal
    fitted: "FittedValues | None" = None  # the best that were found, even if another policy won
    goal_probability: float | None = None  # the policy's, if the objective is steps or cost under a horizon
    reason: str | None = None
    table: ValueFunction | None = None  # None if the engine keeps no value for each state
    bias: ValueFunction | None = None  # under average reward: the total that the policy earns beyond its gain
    errors: StateFunction | None = None  # of a property's values; 0 where the graph settles them
    # From rows of solved states and a step to each action's worth, a column each; NaN if it is no open choice.
    lookahead: Callable[[Indices, int], Vector] | None = None
    changes: list[float] = field(default_factory=list)  # the largest change of any value, by backup
    explored: int | None = None  # the number of states, if the engine explored them
    route: str = ""  # the name of the engine
    abr: Counts = field(default_factory=Counts)
    seconds: float = 0.0

    _keys = """model property? objective direction horizon discount value action goal_probability? reason?
        min? max? mean? interval? optimum_bound? exact? episodes? unfinished? goal_rate?
        error_bound loss_bound route
        iterations abr seconds notes"""

    def __post_init__(self) -> None:
        self.mdp, start = self.problem.mdp, self.problem.mdp.initial_state
        self.policy.mdp = self.mdp
        self.policy.ties = self.lookahead and partial(tied, self.lookahead, self.problem)
        for name, function in (("gain" if self.bias else "value", self.table), ("bias", self.bias)):
            if function:
                function.mdp, function.name = self.mdp, name
        has_action = self.horizon != 0 and math.isfinite(self.value or 0)
        self.action = self.policy(start) if start is not None and has_action else None

    @classmethod
    def bounded(cls, problem: Problem, policy: Policy, lower: float, upper: float) -> "Solution":
        """For a policy that earns at least `lower` from the start of `problem.mdp`, where none beats `upper`."""
        gap = upper - lower if upper > lower else 0.0
        value = problem.sign * (lower + upper) / 2 + 0.0
        return cls(
            problem, policy, value=value, error_bound=gap / 2, start_error_bound=gap / 2, loss_bound=gap
        )

    @classmethod
    def simulated(
        cls, problem: Problem, policy: Policy, mean: float, interval: tuple[float, float], upper: float
    ) -> "Solution":
        """For a policy that earned this mean, with its 95% interval, in `problem.mdp`, where none beats `upper`."""
        value, bound, *ends = (problem.sign * each + 0.0 for each in (mean, upper, *interval))
        return cls(problem, policy, value=value, interval=(min(ends), max(ends)), optimum_bound=bound)

    @property
    def model(self) -> str:
        """The model's name."""
        return self.mdp.name

    @property
    def exact(self) -> bool | None:
        """Whether an answer with an interval was proved optimal, and not simulated. None for other answers."""
        return None if self.interval is None else self.loss_bound < math.inf or self.reason is not None

    @property
    def iterations(self) -> int:
        """How many backups or sweeps the engine noted in `changes`."""
        return len(self.changes)

    @property
    def all_states(self) -> bool:
        """Whether all states were solved, and not only the reachable ones."""
        return self.mean is not None

    @property
    def objective(self) -> Objective:
        """What was optimised, such as "reward" or "goal-probability"."""
        return self.problem.objective

    @property
    def direction(self) -> str:
        """Whether the values are the "least" or the "greatest" that a policy can have."""
        return self.problem.direction

    @property
    def horizon(self) -> int | None:
        """The number of steps that count, or None if there is no limit."""
        return self.problem.horizon

    @property
    def discount(self) -> float:
        """What a reward is worth for each step that it comes later."""
        return self.problem.discount

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader assumed, and what of the model the objective left aside."""
        return self.problem.mdp.notes

    @property
    def values(self) -> ValueFunction:
        """What each solved state is worth."""
        if self.table is None:
            raise InputError(f"the {self.route} engine keeps no value for each state")
        return self.table

    @property
    def gain(self) -> ValueFunction | None:
        """Under average reward, the long-run reward per step from each solved state."""
        return self.bias and self.values

    def columns(self, step: int | None = None) -> dict[str, Any]:
        """Each solved state with its action, the actions that tie, and its value, after `step` steps."""
        if self.horizon == (step or 0):  # nothing is left to do
            return self.values.columns(step)
        return self.policy.columns(step, [each for each in (self.table, self.bias) if each])

    def q_values(self, state: State, step: int = 0) -> dict[str, float]:
        """What each action that applies in the state is worth after `step` steps, if the best ones follow it.

        Left out are those that risk a forbidden dead end, or make a goal that comes first less likely.
        Under average reward, it is the bias if the action is taken first; those that lose gain are left out.
        """
        if self.lookahead is None:
            raise InputError(f"the {self.route} engine keeps no value for each action")
        if self.policy(state, step) is None:
            return {}
        worth = self.lookahead(row_of(self.policy.variables, state)[None, :], step)[0].tolist()
        return {name: q for name, q in zip(self.policy.actions, worth) if not math.isnan(q)}

    def __repr__(self) -> str:
        if self.reason:
            return f"Solution({self.mdp.name!r}, {self.objective}, value {self.value}: {self.reason})"
        found = self._found if self.value is None else f"{self._found}, action {self.action!r}"
        if self.goal_probability is not None:
            found += f", goal probability {self.goal_probability:.6g}"
        if self.interval and not self.exact:
            low, high = self.interval
            found += f", 95% interval {low:.6g} to {high:.6g}, no policy beats {self.optimum_bound:.6g}"
        else:
            found += f", error at most {self.error_bound:.1e}"
        return f"Solution({self.mdp.name!r}, {self.objective}, {found})"

    property: str | None = None  # of a PRISM or JANI model, by name or text; last, as it hides the decorator
