"""Objects as pictures when they are the value of a notebook's cell."""

import sys
from typing import Any

from viz.kinds import DRAWERS

LIMITS = {"max_nodes": 120, "max_states": 20}  # larger pictures are for files
REPORTS = ("madd.similarity.comparison.Comparison", "madd.similarity.many.Similarities")

_WIDEST = 16  # inches; a wider picture scrolls instead of shrinking


def register() -> None:
    """Tell the running IPython, if there is one, how to show each class."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["image/svg+xml"]
        for name in DRAWERS:
            formatter.for_type(name, _picture)
        html = shell.display_formatter.formatters["text/html"]
        for name in REPORTS:
            html.for_type(name, _report)
        # A notebook would prefer a trace's table to its picture.
        html.for_type("cpp.semantics.reports.Trace", lambda _: None)


def _report(result: Any) -> str:
    from viz.reports.page import embedded

    return embedded(result)


def _picture(thing: Any) -> tuple[str, dict[str, bool]]:
    from viz.drawing import picture_of, to_svg
    from viz.scenes.canvas import show

    figure = show(picture_of(thing, LIMITS, set()))
    return to_svg(figure), {"unconfined": bool(figure.get_figwidth() > _WIDEST)}
