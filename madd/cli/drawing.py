"""The command that draws."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from madd.cli.command import OUTPUT, AllStates, Answer, Model, Query, Reading, command, group, option
from madd.runtime.errors import InputError

commands = group()


class View(StrEnum):
    DEPENDENCIES = "dependencies"
    SOLUTION = "solution"
    POLICY = "policy"
    VALUES = "values"
    CONVERGENCE = "convergence"
    BELIEF = "belief"


_USUAL_VIEW = "Default: belief for a JSON model or with a plan, else dependencies."
_FUNCTIONS = (View.POLICY, View.VALUES, View.SOLUTION)
_SOLVED = (*_FUNCTIONS, View.CONVERGENCE)
_GOES_WITH = {
    "plan": (View.BELIEF,),
    **dict.fromkeys(("step", "form", "over", "at"), _FUNCTIONS),
    "max-size": (*_FUNCTIONS, View.BELIEF),
}


@command(commands)
def draw(
    model: Model,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="An SVG, PDF or PNG file, or a GIF."), OUTPUT],
    reading: Reading,
    query: Query,
    show: Annotated[View | None, option("VIEW", f"{', '.join(View)}. {_USUAL_VIEW}")] = None,
    plan: Annotated[
        str | None, option("ACTIONS", "Draw the beliefs along this plan; a GIF animates them.")
    ] = None,
    step: Annotated[int, typer.Option(metavar="N", min=0, help="The step of a policy or values.")] = 0,
    form: Annotated[
        str | None, option("NAME", "chart or diagram. Default: as the variables suggest.")
    ] = None,
    over: Annotated[list[str] | None, option("VARIABLE", "An axis of a chart. May be given twice.")] = None,
    at: Annotated[str | None, option("NAME=VALUE,...", "Fix variables that are not on an axis.")] = None,
    all_states: AllStates = False,
    max_size: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most nodes or states to draw.")
    ] = None,
) -> Answer:
    """Draw a model, its solution, or the beliefs along a plan."""
    import cpp
    import viz
    from cpp.loading import explicit_file
    from madd.model.states import assignment
    from viz.drawing import format_of

    animated = format_of(out, animated=plan is not None and out.suffix.lower() == ".gif") == "gif"
    listed = explicit_file(model) is not None
    view = show or (View.BELIEF if plan is not None or listed else View.DEPENDENCIES)
    shape: dict[str, Any] = {"form": form, "over": over or None, "at": at and assignment(at)}
    others = {"plan": plan, "step": step or None, "max-size": max_size, "all-states": all_states or None}
    for name, given in (shape | others | query.given).items():
        if given is not None and view not in (views := _GOES_WITH.get(name, _SOLVED)):
            raise InputError(f"--{name} goes with --show {' or '.join(views)}, not {view}")
    if view != View.BELIEF and listed:
        raise InputError(f"an explicit model has no {view} to draw; expected --show belief")
    size = "max_states" if view == View.BELIEF else "max_nodes"
    limit: dict[str, Any] = {size: max_size} if max_size else {}
    figure: Any
    if view == View.BELIEF:
        loaded = reading.load(model, cpp.load)
        figure = (
            viz.animate(loaded.trace(plan), **limit) if animated else viz.draw(loaded, plan=plan, **limit)
        )
    elif view == View.DEPENDENCIES:
        figure = viz.draw(reading.load(model))
    else:
        from madd.api.solving import optimum

        solution = optimum(reading.load(model), query, all_states=all_states)
        if view == View.CONVERGENCE:
            figure = viz.convergence(solution)
        else:
            figure = viz.draw(getattr(solution, view, solution), step=step, **shape, **limit)
    viz.save(figure, out)
    return Answer({"file": str(out), "shows": str(view)}, f"drew the {view} in {out}")
