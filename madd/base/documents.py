"""What the stored forms of diagrams and policies share: a JSON object with a format, a version and variables."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any, TypeVar

import numpy as np

from madd.base.variables import Variable
from madd.runtime import files
from madd.runtime.errors import InputError, Place

Document = dict[str, Any]
Content = TypeVar("Content")


@dataclass(frozen=True)
class Format:
    """The format "madd-" + `noun`. The `hint` is for those who offer a file that is no JSON."""

    noun: str
    version: int
    hint: str = ""

    def document(self, variables: Sequence[Variable], **fields: Any) -> Document:
        encoded = list(map(encode_variable, variables))
        return {"format": f"madd-{self.noun}", "version": self.version, "variables": encoded, **fields}

    def write(self, path: files.PathLike, variables: Sequence[Variable], **fields: Any) -> None:
        self.save(path, self.document(variables, **fields))

    def save(self, path: files.PathLike, document: Document) -> None:
        text = json.dumps(document, separators=(",", ":")) + "\n"
        if len(text) > files.MAX_FILE_BYTES:
            raise InputError(
                f"the {self.noun} is over the limit of {files.MAX_FILE_BYTES >> 20} MB for a file"
            )
        files.write_text(path, text)

    def read(self, path: files.PathLike, content: Callable[[Document, list[Variable]], Content]) -> Content:
        """What `content` makes of the document and its variables, numbered from 0. Errors name the file."""
        return read_any(path, {self: content})

    def variables_of(self, document: Any) -> list[Variable]:
        if not isinstance(document, dict) or document.get("format") != f"madd-{self.noun}":
            raise InputError(f'expected a stored {self.noun}, with "format": "madd-{self.noun}"')
        if (version := document.get("version")) != self.version:
            raise InputError(
                f"expected version {self.version} of the {self.noun} format, found {version!r:.40}"
            )
        variables = [
            decode_variable(item, number) for number, item in enumerate(list_under(document, "variables"))
        ]
        if len({x.name for x in variables}) < len(variables):
            raise InputError("expected variables with different names")
        return variables


def read_any(
    path: files.PathLike, contents: Mapping[Format, Callable[[Document, list[Variable]], Content]]
) -> Content:
    """Read a document in whichever of these formats it names. Errors speak of the first, if it names none."""
    text, first = files.read_text(path), next(iter(contents))
    try:
        document = files.parse_json(text)
        named = document.get("format") if isinstance(document, dict) else None
        found = next((each for each in contents if named == f"madd-{each.noun}"), first)
        return contents[found](document, found.variables_of(document))
    except json.JSONDecodeError as error:
        place = Place(str(path), error.lineno, error.colno)
        raise InputError(f"expected JSON{first.hint}: {error.msg}", place) from None
    except InputError as error:
        raise error.at(Place(str(path))) from None
    except ValueError:
        raise InputError("a number has too many digits", Place(str(path))) from None


def encode_variable(variable: Variable) -> Document:
    return {"name": variable.name, "values": encode_value(variable.values)}


def decode_variable(item: Any, number: int) -> Variable:
    match item:
        case {"name": str(name), "values": list(values)}:
            return Variable(name, decode_value(values), number)
    raise InputError(f'expected a variable with a "name" and "values", found {item!r:.40}')


def list_under(document: Document, key: str) -> list[Any]:
    if not isinstance(document.get(key), list):
        raise InputError(f'expected a list under "{key}", found {document.get(key)!r:.40}')
    return document[key]


def numbers_under(
    document: Document, key: str, axes: int, low: float, high: float, kinds: str = "if"
) -> np.ndarray:
    try:
        found = np.array(document.get(key))
    except ValueError:  # rows of different lengths
        found = np.array(None)
    fits = not found.size or (found.dtype.kind in kinds and low <= found.min() <= found.max() <= high)
    if found.ndim != axes or not fits:
        noun = ("a {}number", "a list of {}numbers", "equally long lists of {}numbers")[axes]
        raise InputError(
            f'expected {noun.format("whole " * (kinds == "i"))} from {low:g} to {high:g} under "{key}"'
        )
    return found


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
