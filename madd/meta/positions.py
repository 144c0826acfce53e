"""Assignments given by where their values stand in the variables' domains."""

from collections.abc import Mapping

from madd.base.variables import Variable
from madd.meta.diagram import Diagram

Positions = Mapping[Variable, int]


def fix(diagram: Diagram, positions: Positions) -> Diagram:
    """The diagram with some of its variables fixed."""
    return diagram.fix(positions)


def some_assignment(diagram: Diagram) -> dict[Variable, int]:
    """Positions for all tested variables, at which a simplified diagram other than 0 is not 0."""
    return dict.fromkeys(diagram.variables, 0) | diagram.shape.first_path(diagram.values)
