"""What all results share: a form in JSON, whose keys are their attributes, and for some a table."""

from collections.abc import Iterable
from fractions import Fraction
from inspect import ismethod
from itertools import chain
from math import isfinite
from typing import Any, ClassVar

from madd.runtime.files import PathLike, write_csv


class Result:
    """A subclass lists its `_keys`, and marks with "?" those that are left out when they are None."""

    _keys: ClassVar[str]

    def to_json(self) -> dict[str, Any]:
        """What the command line prints with `--json`. Fractions and infinities are text."""
        found = {}
        for key in self._keys.split():
            value = getattr(self, name := key.rstrip("?"))
            if value is not None or name == key:
                found[name] = plain(value() if ismethod(value) else value)
        return found


def plain(value: Any) -> Any:
    """The value in strict JSON."""
    if isinstance(value, float):
        return float(value) if isfinite(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    for method in ("to_json", "tolist", "_asdict"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | frozenset):
        return [plain(each) for each in (sorted(value) if isinstance(value, frozenset) else value)]
    if isinstance(value, Fraction):
        from gmpy2 import mpq  # which, unlike Python, writes any number of digits

        return str(mpq(value))
    return str(value)


class Tabular:
    """A result that is also a table."""

    def columns(self) -> dict[str, Any]:
        """The table, as a sequence of cells under each heading."""
        raise NotImplementedError

    def to_frame(self, *which: Any, **named: Any) -> Any:
        """The table as a pandas DataFrame. The arguments `which` and `named` are those of `columns`."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            error.msg = (
                "to_frame needs pandas, which the extra madd[pandas] installs; columns() needs nothing"
            )
            raise
        return pandas.DataFrame(self.columns(*which, **named))

    def to_csv(self, path: PathLike, *which: Any, **named: Any) -> None:
        """Write the table to the CSV file at `path`. The arguments `which` and `named` are those of `columns`."""
        table = self.columns(*which, **named)
        write_csv(path, chain([list(table)], zip(*table.values())))


def beside(left: dict[str, Any], right: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Both tables as one. A heading on the right that is taken gets the prefix, or failing that underscores."""
    table = dict(left)
    for name, column in right.items():
        name = prefix + name if name in table else name
        while name in table:
            name += "_"
        table[name] = column
    return table


def stacked(tables: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The rows of all the tables, under the headings that they have in common."""
    import numpy as np

    first, *others = [*tables] or [{}]
    shared = (name for name in first if all(name in table for table in others))
    return {name: np.concatenate([table[name] for table in (first, *others)]) for name in shared}
