"""What a reader knows of a model beyond its dynamics."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from madd.meta.diagram import Diagram
from madd.meta.numbers import Number
from madd.model.deferred import Deferred, is_deferred, made, on_demand
from madd.runtime.errors import InputError


class Doubt(NamedTuple):
    """A model is sure to be defined for so many `steps`. The error says what stands in the way of more."""

    steps: int
    error: InputError
    is_certain: bool

    def admit(self, horizon: int | None) -> None:
        if horizon is None or horizon > self.steps:
            advice = f"; the model is defined for a horizon of up to {self.steps}" * (self.steps > 0)
            raise InputError(self.error.reason + advice, self.error.place)


@dataclass(frozen=True, eq=False, repr=False)
class Provenance:
    """None of this changes a value. It lets formulas, sweeps and errors speak in the terms of the file."""

    notes: tuple[str, ...] = ()  # what the reader assumed, for the user to see
    facts: Mapping[str, bool] = field(default_factory=dict)  # atoms that never change, so are no variables
    derived: Mapping[str, Diagram] = field(default_factory=dict)  # atoms that follow from the variables
    impossible_actions: Container[str] = ()  # those that were left out because they never apply
    # Of dead ends. For each action, the conditions that it must meet as the file has them, with words for an error.
    causes: Mapping[str, Sequence[tuple[Diagram, str]]] | Deferred = field(default_factory=dict)
    doubt: Doubt | None = on_demand(None)  # if the model is defined up to some horizon only

    # A fluent such as `P` stands for atoms such as `P(den)`.
    adjustable: tuple[str, ...] = ()  # real-valued atoms that the reader could have left open
    uneven: Mapping[str, Number] = field(default_factory=dict)  # fluents whose atoms differ, and one's value
    wholes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # fluents left open, and their atoms

    # These hold only for the model as it was read, so a changed copy has neither.
    origin: Callable[..., Any] | None = None  # reads the file again with other `parameters` or `leave_open`
    # For each action, where the file defines it, if it may not be once an episode has ended.
    defined: "Mapping[str, tuple[Diagram, ...]] | Deferred" = field(default_factory=dict)

    def admitted(self, actions: Any, horizon: int | None) -> Any:
        """A model's actions, unless it is not defined for so many steps. That may show only as they are made."""

        def checked(actions: Any) -> Any:
            if self.doubt:
                self.doubt.admit(horizon)
            return actions

        return Deferred(lambda: checked(made(actions))) if is_deferred(self, "doubt") else checked(actions)

    def by_atom(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values of parameters, with that of a fluent spread over those of its atoms that have none."""
        spread = {atom: values[name] for name in values for atom in self.wholes.get(name, ())}
        return spread | {name: values[name] for name in values if name not in self.wholes}
