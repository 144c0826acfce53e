from .beliefs import animate
from .drawing import draw, save, to_svg
from .operators import operation
from .report import write_report
from .solutions import convergence
from .sweeps import regions

__all__ = ["animate", "convergence", "draw", "operation", "regions", "save", "to_svg", "write_report"]
