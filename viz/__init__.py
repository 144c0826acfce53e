"""Figures of diagrams, models, solutions and beliefs. Once it is imported, a notebook shows them unasked."""

from importlib import import_module
from typing import Any

from viz import notebook

# Names load on first use, so that importing this package does not import matplotlib.
_EXPORTS = {
    "beliefs": ["animate"],
    "drawing": ["draw", "save", "to_svg"],
    "operators": ["operation"],
    "solutions": ["convergence"],
    "sweeps": ["regions"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'viz' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"viz.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__


notebook.register()
