"""A table of points for a sweep: a row of parameters' names, then a row of numbers for each point."""

import csv
import io
import re

from madd.meta.numbers import NUMERAL, Number, exact
from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.files import PathLike, read_text


def read_points(path: PathLike) -> list[dict[str, Number]]:
    """Cells are parted by tabs, semicolons or commas. Titles above the names and `#` comments are skipped."""
    text = re.sub(r"(?m)^[^\S\n]*(#|```).*", "", read_text(path))
    last = text.rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in "\t;" if mark in last), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    names: list[str] = []
    points: list[dict[str, Number]] = []
    try:
        for row in reader:
            limits.check("reading the points")
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            # Spreadsheets part cells by semicolons where the comma is the decimal mark.
            numerals = [cell.replace(",", ".") if delimiter == ";" else cell for cell in cells]
            if cells and not points and not any(map(NUMERAL.fullmatch, numerals)):
                names = _names(cells, delimiter)
            elif cells:
                if len(set(names)) < len(names) or "" in names or not names:
                    raise InputError("expected a different parameter's name above each column")
                if len(cells) != len(names):
                    raise InputError(
                        f"expected a number for each of {', '.join(names)}, found {len(cells)} cells"
                    )
                points.append(dict(zip(names, map(exact, numerals))))
    except (InputError, csv.Error) as error:
        raise InputError(str(error), Place(str(path), reader.line_num)) from None
    if not points:
        raise InputError(
            "expected a row of parameters' names and then a row for each point", Place(str(path))
        )
    return points


def _names(cells: list[str], delimiter: str) -> list[str]:
    """The cells, with a name such as `NOISE(x1,y1)` whole again if it was typed without quotes."""
    names: list[list[str]] = []
    unclosed = 0
    for cell in cells:
        if not unclosed:
            names.append([])
        names[-1].append(cell)
        unclosed = max(0, unclosed + cell.count("(") - cell.count(")"))
    return list(map(delimiter.join, names))
