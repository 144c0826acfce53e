"""From a model to a file that another tool reads."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from madd.formats.prism import writer as prism
from madd.formats.spudd import writer as spudd
from madd.formats.writing import Export
from madd.meta.numbers import show
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.model.query import Asked, query_of
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import PathLike, as_path, write_text
from madd.solving.counting import narrowed

_WRITERS = {"spudd": spudd.write, "prism": prism.write}
_SUFFIXES = {".spudd": "spudd", ".dat": "spudd", ".prism": "prism", ".nm": "prism", ".pm": "prism"}


def save(
    mdp: MDP,
    path: PathLike,
    *,
    format: str | None = None,
    **asked: Unpack[Asked],
) -> Export:
    """Write `mdp` to `path`, as `solve` would pose it, and return what another tool must be asked about it.

    The `format` is "spudd" or "prism", by default as the suffix says.
    """
    chosen = format or _SUFFIXES.get(Path(as_path(path)).suffix.lower())
    if chosen is None:
        raise InputError(
            f"expected a name that ends in one of {', '.join(_SUFFIXES)}, or a format", Place(str(path))
        )
    if chosen.lower() not in _WRITERS:
        raise unknown("format", chosen, _WRITERS)
    problem = Problem.of(mdp, query_of(asked))
    if problem.objective == "average-reward":
        raise InputError("the objective average-reward cannot be written; write the objective reward")
    if not problem.is_opposite:
        export = _WRITERS[chosen.lower()](narrowed(problem))
    elif chosen.lower() == "prism" and problem.objective != "reward":
        better = "least" if problem.direction == "greatest" else "greatest"
        export = prism.write(
            narrowed(Problem.of(mdp, replace(query_of(asked), direction=better))), is_opposite=True
        )
    else:
        raise InputError(
            f"the {problem.direction} {problem.objective} cannot be written in this format; leave out the direction"
        )
    export = replace(export, notes=(*problem.mdp.notes[len(mdp.notes) :], *export.notes))
    if problem.puts_goal_first:
        note = (
            "the file allows only the surest ways to the goal, and its value is minus the steps or the cost"
        )
        export = replace(export, sign=-export.sign, notes=(*export.notes, note))
    write_text(path, export.text)
    if mdp.parameters:
        values = ", ".join(f"{name} = {show(value)}" for name, value in mdp.parameters.items())
        return replace(export, notes=(*export.notes, f"the file has no open parameters; it is for {values}"))
    return export
