"""Which function draws which class. Both are given by name, so that nothing loads before it is drawn."""

from inspect import signature
from pkgutil import resolve_name

# Classes whose function takes the object and its options, and returns a Scene.
SCENES = {
    "madd.base.add.ADD": "viz.diagrams:diagram",
    "madd.base.structure.MADD": "viz.diagrams:diagram",
    "madd.base.structure.MMADD": "viz.diagrams:diagram",
    "madd.meta.diagram.Diagram": "viz.diagrams:diagram",
    "madd.meta.abr.ABR": "viz.operators:abr",
    "madd.mdp.model.MDP": "viz.network:dependencies",
    "madd.mdp.policies.policy.Policy": "viz.solutions:policy",
    "madd.mdp.policies.policy.ValueFunction": "viz.solutions:values",
    "madd.mdp.solution.Solution": "viz.solutions:solution",
    "madd.mdp.classes.results.Sensitivities": "viz.sweeps:sensitivities",
    "madd.similarity.comparison.Comparison": "viz.similarity:comparison",
    "cpp.model.Model": "viz.beliefs:belief",
    "cpp.deciding.Decision": "viz.witnesses:decision",
    "cpp.deciding.Witness": "viz.witnesses:witness",
    "cpp.reports.Trace": "viz.beliefs:trace",
}

# Classes whose function takes the object, axes or None, and its options, and returns as `draw` does.
CHARTS = {
    "madd.mdp.classes.results.Sweep": "viz.sweeps:sweep",
    "madd.similarity.many.Similarities": "viz.similarity:heat_map",
    "cpp.planning.result.PlanResult": "viz.plans:plan_result",
}


def kind_of(thing: object) -> str | None:
    """The name under which the object's class, or the nearest of its bases, is listed."""
    names = (f"{each.__module__}.{each.__qualname__}" for each in type(thing).__mro__)
    return next((name for name in names if name in SCENES or name in CHARTS), None)


def options_of(kind: str) -> list[str]:
    """The options that the function for this class takes."""
    parameters = signature(resolve_name((SCENES | CHARTS)[kind])).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
