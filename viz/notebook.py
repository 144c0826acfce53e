"""Objects as pictures when they are the value of a notebook's cell."""

import sys
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from viz.kinds import CHARTS, SCENES, kind_of

LIMITS = {"max_nodes": 120, "max_states": 20}  # a cell shrinks larger pictures until they cannot be read


def register() -> None:
    """Tell the running IPython, if there is one, how to show each class."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        formatter = shell.display_formatter.formatters["image/svg+xml"]
        for name in SCENES | CHARTS:
            formatter.for_type(name, _picture)
        # A notebook would prefer a trace's HTML table to its picture.
        shell.display_formatter.formatters["text/html"].for_type("cpp.reports.Trace", lambda _: None)


def _picture(thing: Any) -> str:
    from viz.drawing import to_svg

    kind = kind_of(thing)
    accepted = signature(resolve_name((SCENES | CHARTS)[kind or ""])).parameters
    return to_svg(thing, **{option: limit for option, limit in LIMITS.items() if option in accepted})
