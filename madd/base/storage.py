"""The stored form of a diagram: a JSON object with its variables, its structure's arrays and its values."""

import json
import math
import re
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.layers import canonical, distinct_rows, is_ordered, layers
from madd.base.structure import MADD, MMADD
from madd.base.variables import Variable
from madd.runtime import files
from madd.runtime.errors import InputError, Place

FORMAT = "madd-diagram"
VERSION = 1


def save(path: files.PathLike, shape: MADD, values: Any = None) -> None:
    """Write a structure and any values. Floats, infinities and fractions come back exactly."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "variables": [{"name": x.name, "values": encode_value(x.values)} for x in shape.variables],
        "levels": shape.meta.levels.tolist(),
        "children": shape.meta.children.tolist(),
        "values": None if values is None else [encode_value(value) for value in np.asarray(values).tolist()],
    }
    text = json.dumps(document, separators=(",", ":")) + "\n"
    if len(text) > files.MAX_FILE_BYTES:
        raise InputError(f"the diagram is over the limit of {files.MAX_FILE_BYTES >> 20} MB for a file")
    files.write_text(path, text)


def encode_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, float) and not math.isnan(value):
        return value if math.isfinite(value) else {"infinity": 1 if value > 0 else -1}
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Rational):
        return {"fraction": f"{value.numerator}/{value.denominator}"}
    if isinstance(value, tuple):
        return [encode_value(item) for item in value]
    raise InputError(f"cannot store {value!r}: expected a number, text, None or a tuple of those")


def decode_value(item: Any) -> Any:
    match item:
        case float() if math.isfinite(item):
            return item
        case None | int() | str():
            return item
        case list():
            return tuple(map(decode_value, item))
        case {"infinity": 1 | -1 as sign}:
            return sign * math.inf
        case {"fraction": str(text)} if re.fullmatch(r"-?\d+/[1-9]\d*", text):
            return Fraction(text)
    raise InputError(f"expected a value, found {item!r:.40}")


def load(path: files.PathLike) -> tuple[MADD, NDArray[Any] | None]:
    """The structure in a file, with variables ranked from 0, and its values if it has any."""
    text = files.read_text(path)
    try:
        return _read(files.parse_json(text))
    except json.JSONDecodeError as error:
        raise InputError(f"expected JSON: {error.msg}", Place(str(path), error.lineno, error.colno)) from None
    except InputError as error:
        raise error.at(Place(str(path))) from None
    except (RecursionError, ValueError):
        raise InputError("a value is too long or too deeply nested", Place(str(path))) from None


def _read(document: Any) -> tuple[MADD, NDArray[Any] | None]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'expected a stored diagram, with "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        raise InputError(f"expected version {VERSION} of the format, found {document.get('version')!r:.40}")
    variables = [decode_variable(item, rank) for rank, item in enumerate(list_under(document, "variables"))]
    if len(set(variables)) < len(variables):
        raise InputError("expected variables with different names")
    levels = _integers(document, "levels", 0, len(variables))
    edges = sum(variables[level].arity for level in levels)
    children = _integers(document, "children", -edges, len(levels))
    if len(children) != edges:
        raise InputError(f"expected {edges} children, found {len(children)}")
    meta = MMADD([variable.arity for variable in variables], levels, children)
    if not is_ordered(meta):
        raise InputError("expected every path to test the variables in their order")
    for level, _, rows in layers(meta):
        if (rows == rows[:, :1]).all(axis=1).any() or len(distinct_rows(rows)[0]) < len(rows):
            raise InputError(f"expected a reduced diagram, found a needless test of '{variables[level]}'")
    shape, _ = canonical(variables, meta.levels, meta.children, meta.root)
    if shape.meta != meta:
        raise InputError("expected nodes and slots in the order of a depth-first walk, with none unused")
    if document.get("values") is None:
        return shape, None
    values = [decode_value(item) for item in list_under(document, "values")]
    if len(values) != shape.slots:
        raise InputError(f"expected {shape.slots} values, found {len(values)}")
    return shape, np.fromiter(values, float if set(map(type, values)) == {float} else object)


def list_under(document: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(document.get(key), list):
        raise InputError(f'expected a list under "{key}", found {document.get(key)!r:.40}')
    return document[key]


def _integers(document: dict[str, Any], key: str, start: int, stop: int) -> list[int]:
    items = list_under(document, key)
    if items and (set(map(type, items)) != {int} or min(items) < start or max(items) >= stop):
        raise InputError(f'expected integers from {start} to {stop - 1} under "{key}"')
    return items


def decode_variable(item: Any, rank: int) -> Variable:
    match item:
        case {"name": str(name), "values": list(values)}:
            return Variable(name, decode_value(values), rank)
    raise InputError(f'expected a variable with a "name" and "values", found {item!r:.40}')
