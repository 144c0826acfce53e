"""Which function draws which class. Both are given by name, so that nothing loads before it is drawn."""

from collections.abc import Callable
from inspect import signature
from pkgutil import resolve_name
from typing import Any

# Each function takes the object and its options, and returns a Scene or a Chart.
DRAWERS = {
    "madd.base.cudd.add.ADD": "viz.diagrams.orders:diagram",
    "madd.base.structure.MADD": "viz.diagrams.orders:diagram",
    "madd.base.structure.MMADD": "viz.diagrams.orders:diagram",
    "madd.meta.diagram.Diagram": "viz.diagrams.orders:diagram",
    "madd.meta.abr.ABR": "viz.diagrams.operators:abr",
    "madd.model.mdp.MDP": "viz.models.dbn:dependencies",
    "madd.policies.policy.Policy": "viz.models.solutions:solution",
    "madd.policies.policy.ValueFunction": "viz.models.solutions:solution",
    "madd.policies.lookahead.values.FittedValues": "viz.models.solutions:fitted_values",
    "madd.solving.solution.Solution": "viz.models.solutions:solution",
    "madd.parametric.results.Sensitivities": "viz.models.sweeps:sensitivities",
    "madd.similarity.comparison.Comparison": "viz.reports.similarity:comparison",
    "cpp.model.Model": "viz.beliefs.pictures:belief",
    "cpp.deciding.validity.Decision": "viz.beliefs.pictures:decision",
    "cpp.deciding.validity.Witness": "viz.beliefs.pictures:witness",
    "cpp.semantics.reports.Trace": "viz.beliefs.pictures:trace",
    "madd.solving.long_run.LongRun": "viz.models.long_run:long_run",
    "madd.parametric.results.Policies": "viz.models.solutions:policies",
    "madd.parametric.results.Sweep": "viz.models.sweeps:sweep",
    "madd.similarity.many.Similarities": "viz.reports.similarity:heat_map",
    "cpp.planning.result.PlanResult": "viz.beliefs.plans:plan_result",
}


def drawer_of(thing: object) -> Callable[..., Any] | None:
    """The function for the object's class, or for the nearest of its bases."""
    names = (f"{each.__module__}.{each.__qualname__}" for each in type(thing).__mro__)
    return next((resolve_name(DRAWERS[name]) for name in names if name in DRAWERS), None)


def options_of(drawer: Callable[..., Any]) -> list[str]:
    return [each.name for each in signature(drawer).parameters.values() if each.kind is each.KEYWORD_ONLY]
