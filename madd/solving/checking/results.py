"""The results of properties that are more than one optimal value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from madd.policies.policy import Policy
from madd.runtime.errors import InputError
from madd.runtime.results import Result
from madd.solving.solution import Solution


@dataclass(eq=False)
class Check(Result):
    """A property's `value`, which is true, false, or a number within `error_bound` of the right one.

    `model` and `property` are their names. `solutions` has a Solution for each P and R in the property,
    `notes` says where the bound is wider than was asked for, and `seconds` is the time that checking took.
    """

    model: str
    value: bool | float
    error_bound: float
    solutions: tuple[Solution, ...]
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    _keys = "model property value error_bound action route seconds notes"

    @property
    def policy(self) -> Policy:
        """The one that is optimal for the property's only P or R. If a comparison fails, it shows how."""
        if len(self.solutions) != 1:
            raise InputError(f"a policy belongs to one P or R, but the property has {len(self.solutions)}")
        return self.solutions[0].policy

    @property
    def action(self) -> str | None:
        """The first action of the `policy`, or None if the property has no single P or R."""
        return self.solutions[0].action if len(self.solutions) == 1 else None

    @property
    def route(self) -> str | None:
        """The names of the engines that took part."""
        return ", ".join(dict.fromkeys(each.route for each in self.solutions)) or None

    def to_json(self) -> dict[str, Any]:
        """What the command line prints with `--json`. A truth value and an infinite one have a null bound."""
        found = super().to_json()
        return found if isinstance(found["value"], float) else found | {"error_bound": None}

    def __repr__(self) -> str:
        error = f", error at most {self.error_bound:.1e}" * (self.error_bound > 0)
        return f"Check({self.model!r}, {self.property!r}, value {self.value}{error})"

    property: str = ""  # last, as it hides the decorator


@dataclass(eq=False)
class Checks(Result, Mapping[str, Solution | Check]):
    """The result of each of a model's properties, by name. Reading one that was `refused` raises its error."""

    model: str
    results: dict[str, Solution | Check | InputError]

    _keys = "model properties"

    @property
    def refused(self) -> dict[str, InputError]:
        """The error of each property that could not be checked, by name."""
        return {name: each for name, each in self.results.items() if isinstance(each, InputError)}

    @property
    def properties(self) -> list[dict[str, Any]]:
        """A row for each, with its value or its error."""
        return [
            {"property": name, "error": str(each)} if isinstance(each, InputError) else each.to_json()
            for name, each in self.results.items()
        ]

    def __getitem__(self, name: str) -> Solution | Check:
        if isinstance(found := self.results[name], InputError):
            raise found
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.results

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        rows = (f"{name!r}: {getattr(each, 'value', 'refused')}" for name, each in self.results.items())
        return f"Checks({self.model!r}, {', '.join(rows)})"
