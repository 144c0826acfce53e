"""What a model says about plans and formulas, as data that also prints well."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from html import escape
from typing import Any

from cpp.semantics.vocabulary import State, show_state
from cpp.syntax.formula import Plan
from cpp.syntax.printing import TEXT, decimal, rational
from madd.runtime.results import Result, plain
from madd.runtime.text import amount, columns

Cell = Fraction | bool | None

_STATES_SHOWN, _REASONS_SHOWN, _DIGITS_SHOWN = 4, 20, 40


def show(value: Cell) -> str:
    """A value for people: a fraction with its decimal, or just the decimal if the fraction is long."""
    if value is None or isinstance(value, bool):
        return "-" if value is None else str(value).lower()
    exact = rational(value)
    if value.denominator == 1:
        return exact
    near = decimal(value)
    if len(exact) > _DIGITS_SHOWN:
        return f"about {near}"
    return f"{exact} {'=' if Fraction(near) == value else '~'} {near}"


class _Table(Result, ABC):
    @abstractmethod
    def _rows(self) -> Sequence[Sequence[str]]:
        """The cells, row by row."""

    def __repr__(self) -> str:
        return columns(self._rows())

    def _repr_html_(self) -> str:
        lines = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for i, row in enumerate(self._rows())
            for tag in ["td" if i else "th"]
        )
        return '<table class="tex2jax_ignore">' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


@dataclass(frozen=True, repr=False)
class Verification(_Table):
    """A plan's `probability` is that it is `executable`, times that it then `succeeds`."""

    plan: Plan
    probability: Fraction
    executable: Fraction

    _keys = "probability executable succeeds"

    @property
    def succeeds(self) -> Fraction | None:
        """The probability of the goal, given that the plan can be executed; None if it cannot."""
        return self.probability / self.executable if self.executable else None

    def _rows(self) -> Sequence[Sequence[str]]:
        return [
            ("probability", show(self.probability)),
            ("can be executed", show(self.executable)),
            ("succeeds if executed", show(self.succeeds)),
        ]


@dataclass(frozen=True)
class TraceStep(Result):
    """The situation after an action, or at the start if that is None."""

    action: str | None
    mass: Fraction  # that has come this far
    lost: Fraction  # in this step
    model: Any  # the updated cpp.Model, or None once there is no mass

    _keys = "action mass likeliest"

    def likeliest(self, count: int = 10) -> list[dict[str, Any]]:
        """The `count` most probable states, each with its probability."""
        found = self.model.likeliest(count) if self.model else {}
        return [{"state": state, "probability": p} for state, p in found.items()]


@dataclass(frozen=True, repr=False)
class Trace(_Table, Sequence[TraceStep]):
    """The beliefs along a plan, starting with the first."""

    steps: tuple[TraceStep, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.steps[index]

    def __len__(self) -> int:
        return len(self.steps)

    def to_json(self) -> dict[str, Any]:
        """What `verify --trace` adds to the JSON."""
        return {"trace": plain(self.steps)}

    def _rows(self) -> Sequence[Sequence[str]]:
        rows = [
            (str(i), step.action or "", show(step.mass), _belief(step.model)) for i, step in enumerate(self)
        ]
        return [("step", "action", "mass", "belief"), *rows]


def _belief(model: Any) -> str:
    if model is None:
        return "none"
    listed = [
        f"{show_state(state)}: {rational(p) if p.denominator < 10**6 else decimal(p)}"
        for state, p in model.likeliest(_STATES_SHOWN).items()
    ]
    others = model.belief.size - len(listed)
    return ", ".join(listed) + (f", and {amount(others)} more" if others else "")


@dataclass(frozen=True, repr=False)
class PlanTable(_Table):
    """Plans by criteria: `table["a b"]["executable"]`."""

    rows: dict[str, dict[str, Cell]]

    def __getitem__(self, plan: str) -> dict[str, Cell]:
        return self.rows[plan]

    def to_json(self) -> dict[str, Any]:
        """What `verify` prints with `--json` for several plans."""
        return {"plans": plain(self.rows)}

    def _rows(self) -> Sequence[Sequence[str]]:
        head = ["plan", *next(iter(self.rows.values()), ())]
        return [head, *([plan or "(empty)", *map(show, row.values())] for plan, row in self.rows.items())]


@dataclass(frozen=True)
class Reason:
    """The value of a term, or the truth of a subformula, in the model updated by `history`."""

    text: str
    value: Fraction | bool
    history: Plan = ()

    def to_json(self) -> dict[str, Any]:
        return plain({"term": self.text, "after": self.history, "value": self.value})

    def __str__(self) -> str:
        where = f"after {TEXT.write_plan(self.history)}: " if self.history else ""
        return f"{where}{self.text} is {show(self.value)}"


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """Whether a formula holds, a state at which it fails if it does, and the values behind that."""

    holds: bool
    state: State | None
    terms: tuple[Reason, ...]
    parts: tuple[Reason, ...]  # the truth at `state` of the atoms and modal formulas at the top

    _keys = "holds state terms"

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        verdict = show(self.holds) + ("" if self.state is None else f" at {show_state(self.state)}")
        lines = [verdict]
        for reasons in (sorted(self.parts, key=lambda part: part.value), self.terms):
            lines.extend(map(str, reasons[:_REASONS_SHOWN]))
            if len(reasons) > _REASONS_SHOWN:
                lines.append(f"and {len(reasons) - _REASONS_SHOWN:,} more")
        return "\n  ".join(lines)
