"""The logic of conformant probabilistic plans, exact and on madd's diagrams."""

from importlib import import_module
from typing import Any

# Names load on first use, so that a command pays only for the libraries that it needs.
_EXPORTS = {
    "belief": ["Belief"],
    "build": ["B", "K", "all_of", "any_of", "atoms", "box", "diamond", "surely"],
    "bundle": ["bundled"],
    "deciding": ["Decision", "decide", "entails"],
    "normal_form": ["is_reduced", "reduce"],
    "proofs": ["check_proof", "read_proof"],
    "schemas": ["SCHEMAS"],
    "formula": ["FALSE", "TRUE", "Formula"],
    "loading": ["load"],
    "model": ["Model"],
    "parser": ["parse"],
    "planning": ["PlanResult", "plan"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cpp' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"cpp.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
