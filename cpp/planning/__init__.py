"""Finding conformant probabilistic plans."""

from cpp.planning.planner import plan
from cpp.planning.result import PlanResult

__all__ = ["PlanResult", "plan"]
