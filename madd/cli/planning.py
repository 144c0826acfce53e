"""`madd cpp plan`."""

import sys
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

import typer

from madd.cli.command import LIMIT_REACHED, Answer, Model, Reading, command, group, table
from madd.cli.knowledge import Kb, knowledge_base
from madd.cli.logic import Failure, Goal, Preconditions, load_model, read_formula
from madd.runtime.errors import LimitReached
from madd.runtime.text import columns

if TYPE_CHECKING:
    from cpp import PlanResult

commands = group("Find conformant probabilistic plans.")

CURVE_DIGITS = 10


@command(commands)
def plan(
    model: Model,
    reading: Reading,
    goal: Goal = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="Q", help="The probability to reach, such as 0.9 or 2/3. Default: the model's, or 1."
        ),
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most steps. Without --threshold, find the most probable plan."),
    ] = None,
    shortest: Annotated[bool, typer.Option("--shortest", help="Prove that no shorter plan will do.")] = False,
    preconditions: Preconditions = Failure.LOSE,
    kb: Kb = None,
) -> Answer:
    """Find a plan that reaches a goal with some probability, or the most probable plan within a horizon."""
    import cpp

    try:
        wanted = None if goal is None else read_formula(goal)
        loaded = load_model(model, reading, preconditions)
        with knowledge_base(kb):
            found = cpp.plan(loaded, wanted, threshold=threshold, horizon=horizon, shortest=shortest)
    except LimitReached as error:  # before the search began
        error.best = {
            "status": "gave-up",
            "plan": None,
            "probability": None,
            "optimal": False,
            "upper_bound": "1",
            "seconds": 0.0,
        }
        raise
    if found.reason:
        print(f"madd: {found.reason}", file=sys.stderr)
    return Answer(found.to_json(), _text(found), LIMIT_REACHED if found.reason else 0)


def _text(found: "PlanResult") -> str:
    from cpp.semantics.reports import show
    from cpp.syntax.printing import TEXT, decimal

    rows: dict[str, Any] = {"plan": "none reaches the threshold"}
    if found.plan is not None:
        quality = "the most probable" if found.threshold is None else "shortest"
        rows = {
            "best so far" if found.reason else "plan": TEXT.write_plan(found.plan) or "(empty)",
            "probability": show(found.probability),
            "steps": f"{len(found.plan)}, {'' if found.optimal else 'not '}proved {quality}",
        }
    says_nothing = found.status == "found" or (found.status == "none" and found.upper_bound == 1)
    rows |= {
        "upper bound": None if says_nothing else show(found.upper_bound),
        "threshold": None if found.threshold is None else show(found.threshold),
        "horizon": found.horizon,
        "seconds": f"{found.seconds:.3g}",
    }
    points = list(enumerate(zip(found.curve, found.curve_bounds)))
    changes = [points[0], *(new for old, new in pairwise(points) if new[1] != old[1])] if points else []
    curve = [
        (n, decimal(best, CURVE_DIGITS), None if best == bound else f"at most {decimal(bound, CURVE_DIGITS)}")
        for n, (best, bound) in changes
    ]
    return table(rows) + ("\n\n" + columns([("horizon", "probability", None), *curve]) if curve else "")
