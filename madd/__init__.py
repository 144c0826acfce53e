"""Planning under uncertainty on algebraic decision diagrams."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for the libraries that it needs.
_EXPORTS = {
    "base.add": ["ADD"],
    "base.manager": ["Manager"],
    "formats.load": ["load"],
    "base.structure": ["MADD", "MMADD"],
    "base.variables": ["Variable"],
    "mdp.classes.results": ["Sensitivities", "Sweep"],
    "mdp.classes.slots": ["open_slots"],
    "mdp.classes.sweeping": ["sensitivities", "sweep"],
    "formats.rddl.agent": ["Agent"],
    "formats.save": ["save"],
    "mdp.arrays": ["from_arrays", "from_gymnasium"],
    "mdp.builder": ["Builder"],
    "mdp.evaluation": ["Evaluation", "evaluate"],
    "mdp.simulation": ["Simulation", "simulate"],
    "mdp.terms": ["apply", "where"],
    "mdp.model": ["MDP", "Action"],
    "mdp.policy": ["Policy", "ValueFunction"],
    "mdp.solution": ["Solution"],
    "mdp.solver": ["solve"],
    "meta.abr": ["ABR"],
    "meta.knowledge": ["KnowledgeBase", "KnowledgeBaseWarning"],
    "meta.recurring": ["recurring"],
    "meta.diagram": ["Diagram"],
    "runtime.errors": [
        "InputError",
        "LimitReached",
        "MaddError",
        "MemoryLimit",
        "TimeLimit",
        "UndefinedValue",
    ],
    "runtime.limits": ["limits"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'madd' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"madd.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
