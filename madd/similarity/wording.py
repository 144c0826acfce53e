"""Parts, states and mappings in the model's own words."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.model.dbn import is_auxiliary
from madd.runtime.text import counted
from madd.similarity.matching.form import Part
from madd.similarity.matching.renaming import Renaming


def listed(names: Iterable[object], most: int = 6) -> str:
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after those that have come before."""
    seen: dict[str, None] = {}
    for name in names:
        forms = chain([name], (f"{name} ({n + 2})" for n in range(len(seen))))
        seen[next(form for form in forms if form not in seen)] = None
    return list(seen)


def literals(assignment: Mapping[str, Any]) -> str:
    return ", ".join(
        x if value is True else f"not {x}" if value is False else f"{x} = {spell(value)}"
        for x, value in assignment.items()
    )


def brief(variables: Iterable[Variable], row: Indices) -> str:
    """A state by its true atoms and its other variables' values."""
    values = {x: x.values[row[x.number]] for x in variables}
    shown = (x if x.is_boolean else f"{x}={spell(v)}" for x, v in values.items() if v or not x.is_boolean)
    return f"{{{', '.join(shown)}}}"


def value_changes(images: Mapping[Any, Any], arrow: str = "→") -> str:
    """A map of values in words; empty if it keeps them all."""
    pairs = [(spell(a), spell(b)) for a, b in images.items()]
    if sorted(pairs) == [("false", "true"), ("true", "false")]:
        return "true and false swapped"
    return listed(f"{a} {arrow} {b}" for a, b in pairs) if any(a != b for a, b in pairs) else ""


def too_many(most: int) -> str:
    return f"the reachable states or their transitions are too many to list with a limit of {counted(most, 'state')}"


def outcome(subjects: Sequence[Variable], positions: Sequence[int]) -> str:
    return literals({f"{x}′": x.values[i] for x, i in zip(subjects, positions)})


def title(part: Part) -> str:
    """Such as "the table of x" or "the reward on x, y"."""
    if part.subjects:
        return f"the table of {listed(part.subjects)}"
    tested = part.diagram.variables
    return f"the {part.role} on {listed(tested)}" if tested else f"the constant {part.role}"


def value_maps(renaming: Renaming) -> dict[str, dict[Any, Any]]:
    """For each state variable that is mapped, the image of each value."""
    return {
        x.name: {value: y.values[i] for value, i in zip(x.values, renaming.positions[x])}
        for x, y in renaming.variables.items()
        if not is_auxiliary(x)
    }
