"""Objects as pictures when they are the value of a notebook's cell."""

import sys
from typing import Any

from viz.kinds import CHARTS, SCENES, kind_of

MAX_NODES = 120  # a cell shrinks a larger diagram until it cannot be read


def register() -> None:
    """Tell the running IPython, if there is one, how to show each class."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["image/svg+xml"]
        for name in SCENES | CHARTS:
            formatter.for_type(name, _picture)


def _picture(thing: Any) -> str:
    from viz.drawing import to_svg

    module = SCENES.get(kind_of(thing) or "", "").partition(":")[0]
    has_diagrams = module in ("viz.diagrams", "viz.operators", "viz.solutions")
    return to_svg(thing, max_nodes=MAX_NODES) if has_diagrams else to_svg(thing)
