"""What value iteration needs from a way of holding value functions."""

from typing import Any, Protocol

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.functions import StateFunction
from madd.solving.narrowing import Scoring


class Bellman(Scoring, Protocol):
    """A Bellman operator. The `value` that it passes around is its own kind of value function."""

    noise: float  # bounds the error of one backup, relative to the largest number in it
    # Bounds on the sum of a step's positive reward terms, and on that of its negative ones.
    reward_bounds: tuple[float, float]

    def start(self) -> Any:
        """The value with no steps to go."""

    def backup(self, value: Any, steps: int | None = None) -> Any:
        """The value with `steps` to go, if `value` is what follows."""

    def leap(self, value: Any, count: int) -> tuple[Any, list[float], float] | None:
        """So many like backups, if there is a quick way.

        Gives the value after them, the largest change that each made, and by how much a value on the way was larger.
        """
        return None

    def extremes(self, value: Any) -> tuple[float, float]: ...

    def mean(self, value: Any) -> float: ...

    def at_start(self, value: Any) -> float:
        """The expectation under the initial distribution."""

    def function(self, value: Any, steps: int | None) -> StateFunction:
        """The value, which is that of `steps` to go, for users to query."""

    def greedy(self, value: Any, steps: int | None) -> StateFunction:
        """The number of the first best action with `steps` to go, if `value` is what follows."""

    def q_values(self, value: Any, states: Indices, steps: int | None) -> Vector:
        """Each action's worth in each solved state, if `value` is what follows; NaN if it is no open choice."""

    def rounding(self, value: Any, change: float = 0) -> float:
        """A bound on the error of a backup between values that are within `change` of these.

        Only the best actions' errors count. Their rewards are no larger than the values, but for terms that
        cancel, so a prohibitive cost on another action costs no accuracy.
        """
        size = max(map(abs, self.extremes(value))) + change
        return self.noise * (size + min(sum(self.reward_bounds), 2 * (size + min(self.reward_bounds))))
