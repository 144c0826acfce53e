"""What a sweep and a sensitivity analysis return."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from textwrap import indent
from typing import Any, NamedTuple

import numpy as np

from madd.meta.circuit import Vector
from madd.meta.knowledge_base.cache import Counts
from madd.policies.policy import Policy
from madd.policies.rules import HEADING
from madd.runtime import progress
from madd.runtime.results import Result, Tabular, beside, plain, stacked
from madd.runtime.text import counted
from madd.solving.solution import Solution


class Switch(NamedTuple):
    """Two neighbouring points, by their rows, between which the best first action changes."""

    before: int
    after: int


@dataclass(frozen=True, eq=False)
class Sweep(Result, Tabular):
    """A class of models solved at some points: each array has a row per point, and a column per name.

    A value is that of the start, or the mean over all states if the model has no start. For a grid, `axes`
    has each parameter's values, the last of which changes fastest, and `values.reshape(shape)` is the grid.
    """

    model: str
    objective: str
    names: tuple[str, ...]
    points: Vector
    values: Vector
    actions: tuple[str | None, ...]
    gradients: Vector | None
    error_bound: float
    axes: tuple[Vector, ...] | None
    abr: Counts
    seconds: float
    solver: Callable[[int], Solution]
    goal_probabilities: Vector | None = None  # if the objective is steps or cost under a horizon

    _keys = "model objective error_bound abr seconds"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of a grid's axes, or the number of a table's rows."""
        return (len(self),) if self.axes is None else tuple(map(len, self.axes))

    def parameters(self, row: int) -> dict[str, float]:
        """The point in this row, by name."""
        return dict(zip(self.names, self.points[row].tolist()))

    def solution(self, row: int) -> Solution:
        """The whole solution at the point in this row. A sweep keeps none, so it is solved again."""
        return self.solver(range(len(self))[row])

    @cached_property
    def policies(self) -> "Policies":
        """The whole policy at each point."""
        return Policies(self)

    def switches(self) -> list[Switch]:
        """Where the best first action changes, along any axis of a grid or from row to row of a table."""
        rows, found = np.arange(len(self)).reshape(self.shape), []
        for axis in range(rows.ndim):
            along = np.moveaxis(rows, axis, 0)
            neighbours = zip(along[:-1].ravel().tolist(), along[1:].ravel().tolist())
            found += [Switch(a, b) for a, b in neighbours if self.actions[a] != self.actions[b]]
        return sorted(found)

    def columns(self) -> dict[str, Any]:
        """A row for each point."""
        table: dict[str, Any] = dict(zip(self.names, self.points.T))
        results: dict[str, Any] = {"value": self.values, "action": self.actions}
        if self.goal_probabilities is not None:
            results["goal probability"] = self.goal_probabilities
        if self.gradients is not None:
            results |= {f"d value / d {name}": column for name, column in zip(self.names, self.gradients.T)}
        return beside(table, results, "optimal ")

    def to_json(self) -> dict[str, Any]:
        """What the command line prints with `--json`."""
        points = [
            {"parameters": self.parameters(row), "value": value, "action": action}
            for row, (value, action) in enumerate(zip(self.values, self.actions))
        ]
        for point, chance in zip(points, () if self.goal_probabilities is None else self.goal_probabilities):
            point["goal_probability"] = chance
        for point, slopes in zip(points, () if self.gradients is None else self.gradients):
            point["gradient"] = dict(zip(self.names, slopes))
        switches = [{"before": points[a], "after": points[b]} for a, b in self.switches()]
        return super().to_json() | plain({"points": points, "switches": switches})

    def __repr__(self) -> str:
        return (
            f"Sweep({self.model!r}, {counted(len(self), 'point')} over {', '.join(self.names)}, "
            f"values from {self.values.min():.8g} to {self.values.max():.8g})"
        )


@dataclass(frozen=True, eq=False)
class Policies(Sequence[Policy], Tabular):
    """The optimal policy at each point of a sweep, solved when it is read."""

    sweep: Sweep

    def __len__(self) -> int:
        return len(self.sweep)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return self.sweep.solution(row).policy

    def _solutions(self) -> Iterator[tuple[dict[str, float], Solution]]:
        for row in range(len(self)):
            progress.report("solving for the policies", row, len(self))
            with progress.muted():
                found = self.sweep.solution(row)
            yield self.sweep.parameters(row), found

    def columns(self, step: int | None = None) -> dict[str, Any]:
        """A row for each point and solved state: the parameters, and then a solution's columns."""

        def table(point: dict[str, float], own: dict[str, Any]) -> dict[str, Any]:
            count = len(next(iter(own.values())))
            return beside({name: np.full(count, value) for name, value in point.items()}, own)

        return stacked(table(point, found.columns(step)) for point, found in self._solutions())

    def rules(self, step: int | None = None) -> str:
        """The rules at each point in turn. Neighbours with the same rules are listed together."""
        texts = (
            (point, found.policy.rules(step).removeprefix(HEADING).strip("\n"))
            for point, found in self._solutions()
        )
        lines = [f"{HEADING}\n"]
        for body, run in groupby(texts, itemgetter(1)):
            places = [", ".join(f"{name}={x:g}" for name, x in point.items()) for point, _ in run]
            span = places[0] if len(places) == 1 else f"{places[0]} to {places[-1]} ({len(places):,} points)"
            lines.append(f"at {span}:\n{indent(body, '  ')}\n")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"Policies({self.sweep.model!r}, {counted(len(self), 'point')} over {', '.join(self.sweep.names)})"


class Sensitivity(NamedTuple):
    """`effect` is the derivative times the parameter: about 100 times what raising it by 1% adds."""

    name: str
    at: float
    derivative: float
    effect: float


@dataclass(frozen=True, eq=False)
class Sensitivities(Result, Tabular):
    """The optimal value, and its derivative with respect to each parameter at that parameter's value."""

    model: str
    objective: str
    value: float
    parameters: dict[str, float]
    gradient: dict[str, float]
    seconds: float

    _keys = "model objective value gradient ranking seconds"

    def ranking(self) -> list[Sensitivity]:
        """The parameters that matter most come first. Effects, unlike derivatives, do not depend on units."""
        rows = [
            Sensitivity(name, x, self.gradient[name], x * self.gradient[name] + 0.0)
            for name, x in self.parameters.items()
        ]
        return sorted(
            rows, key=lambda x: (1, 0) if math.isnan(x.effect) else (-abs(x.effect), -abs(x.derivative))
        )

    def columns(self) -> dict[str, Any]:
        """The `ranking`."""
        return dict(zip(("parameter", "at", "derivative", "effect"), zip(*self.ranking())))

    def __repr__(self) -> str:
        top = ", ".join(f"{row.name}: {row.derivative:.4g}" for row in self.ranking()[:3])
        return f"Sensitivities({self.model!r}, value {self.value:.8g}, {top}{', ...' * (len(self.gradient) > 3)})"
