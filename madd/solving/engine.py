"""What a way of solving must offer, to be named as a `method` or to join the portfolio."""

import math
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from madd.model.problem import Problem
from madd.runtime.work import Meter
from madd.solving.solution import Solution

MANY_STATES = 2**24  # beyond this, exploring a model may never end
_WORK_PER_STATE = 0.15  # a tenth of what exploring and solving take

turn: ContextVar[Meter | None] = ContextVar("turn", default=None)  # of the engine that is not the leader


class Cost(NamedTuple):
    """The range of counted work that an engine expects, in units of about a microsecond.

    `least` and `most` are its ends. An engine with a `trial` gets that much work before any other leads.
    While another leads, its turns are a `share` of that one's work.
    """

    least: float = 0.0
    most: float = math.inf
    trial: float = 0.0
    share: float = 0.1


class Engine(Protocol):
    """A way to find the greatest expected reward of `problem.mdp`, as which every objective is restated."""

    name: str
    is_exact: bool  # whether its values are within the tolerance; if not, it is the portfolio's last resort

    def objection(self, problem: Problem) -> str | None:
        """Why it cannot answer the problem, in words that follow "the NAME engine"; None if it can."""

    def cost(self, problem: Problem) -> Cost:
        """What it expects to spend on the problem. Finding that out must take next to no work."""

    def solve(self, problem: Problem) -> Solution:
        """A policy for the problem, with bounds.

        It counts its work with `spend`, and may give up by raising LimitReached.
        """


def prove_size(states: float) -> None:
    """For an engine that lists no states: it has found so many more, each of which lengthens its turn."""
    if meter := turn.get():
        meter.due += _WORK_PER_STATE * states
