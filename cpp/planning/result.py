"""What planning returns."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from cpp.syntax.formula import Plan
from cpp.syntax.printing import decimal
from madd.runtime.results import Result
from madd.runtime.text import counted

Status = Literal["found", "none", "gave-up"]


@dataclass(frozen=True)
class PlanResult(Result):
    """The answer to a request for a plan. It is true if one was found. Every probability is exact, and the checker's.

    Attributes:
        status: "found"; "none" if it is proved that no plan reaches the threshold; or "gave-up" at a limit.
        plan: The actions, or None with "none". With "gave-up", it is the best plan so far.
        probability: That the plan can be executed and reaches the goal.
        optimal: Whether the plan is proved shortest for a threshold, or else most probable within the horizon.
        upper_bound: No plan within the horizon has a higher probability.
        curve: Without a threshold, `curve[n]` is the probability of the best known plan of at most n steps.
        curve_bounds: No plan of at most n steps exceeds `curve_bounds[n]`.
        reason: What made the search give up.
    """

    status: Status
    plan: Plan | None
    probability: Fraction | None
    optimal: bool
    upper_bound: Fraction
    threshold: Fraction | None
    horizon: int | None
    curve: tuple[Fraction, ...]
    curve_bounds: tuple[Fraction, ...]
    reason: str | None = None
    seconds: float = 0.0

    _keys = "status plan probability optimal upper_bound threshold horizon curve curve_bounds reason seconds"

    def __bool__(self) -> bool:
        return self.status == "found"

    def __repr__(self) -> str:
        if self.plan is None or self.probability is None:
            return f"PlanResult({self.status}, upper bound {decimal(self.upper_bound)})"
        facts = f"{counted(len(self.plan), 'step')}, probability {decimal(self.probability)}"
        return f"PlanResult({self.status}, {facts}{', optimal' if self.optimal else ''})"
