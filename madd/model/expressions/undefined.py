"""Undefined values, which diagrams have only while a model is put together."""

from dataclasses import dataclass
from typing import Any

from madd.meta.diagram import Diagram
from madd.runtime.errors import Place


@dataclass(frozen=True)
class Undefined:
    """The result of a division by zero or the like. It is an error only where it decides something."""

    reason: str
    place: Place | None = None


def is_partial(diagram: Diagram) -> bool:
    return Undefined in map(type, diagram.values)


def patched(diagram: Diagram, stand_in: Any) -> Diagram:
    """The diagram with a stand-in where it is undefined."""
    return diagram.map(lambda value: stand_in if type(value) is Undefined else value)


def gaps_of(diagram: Diagram) -> tuple[Diagram, ...]:
    """If the diagram is undefined somewhere, one that is Undefined just there, and else 0."""
    return (diagram.map(lambda x: x if type(x) is Undefined else 0),) if is_partial(diagram) else ()
