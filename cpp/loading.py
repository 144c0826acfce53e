"""From whatever names a model of the logic to the model."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from cpp.model import Model
from cpp.semantics.dynamics import Preconditions
from cpp.semantics.explicit import BadEntry, known_entries
from madd.formats import examples
from madd.formats.load import load as load_mdp
from madd.formats.request import Request
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.files import PathLike, as_path, parse_json, read_text

_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}\[\]]')
_OPENING = re.compile(r"(?:\s|//.*|/\*(?s:.*?)\*/)*+\{")
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*"?)|//.*|/\*(?s:.*?)(?:\*/|\Z)')  # or a string, which hides none


def load(
    model: PathLike | MDP | Mapping[str, Any],
    *,
    domain: PathLike | None = None,
    problem: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    leave_open: Collection[str] = (),
    preconditions: Preconditions = "lose",
) -> Model:
    """Read a model of the logic, and return it with its initial belief.

    `model` is an explicit model in JSON (a file, or the dictionary that it holds), `example:NAME`, an MDP,
    or anything that `madd.load` reads; `domain`, `problem`, `parameters` and `leave_open` are as there.
    `preconditions` says what happens if an action cannot be executed in some possible states: their mass is
    lost ("lose"), the action does nothing there ("skip"), or it cannot be executed at all ("certain").
    """
    if isinstance(model, MDP):
        return Model(model.bind(parameters) if parameters else model, preconditions)
    path = None if isinstance(model, Mapping) else explicit_file(as_path(model))
    if path is None and not isinstance(model, Mapping):
        mdp = load_mdp(model, domain=domain, problem=problem, parameters=parameters, leave_open=leave_open)
        return Model(mdp, preconditions)
    Request(parameters=parameters or {}, leave_open=tuple(leave_open)).refuse_parameters("JSON")
    if domain is not None or problem is not None:
        raise InputError("an explicit model has no domain or problem to choose")
    return _described(model, "model", preconditions) if path is None else _read(path, preconditions)


def bundled() -> dict[str, str]:
    """A description of each model and derivation that comes with madd, by the NAME in `example:NAME`."""
    return {name: examples.describe(path) for name, path in examples.bundled().items()}


def explicit_file(name: str) -> Path | None:
    """The JSON file behind a model's name, or None if it names a factored model."""
    path = examples.locate(name)
    if path.suffix.lower() == ".json" or (os.path.isfile(path) and _OPENING.match(read_text(path))):
        return path
    return None


def _described(data: Any, name: str, preconditions: Preconditions) -> Model:
    if not isinstance(data, Mapping):
        raise InputError('expected an object with "belief", "labels" and "transitions"')
    given: dict[str, Any] = {"belief": None, **known_entries(data)}
    return Model.explicit(**given, name=name, preconditions=preconditions)


def _read(path: Path, preconditions: Preconditions) -> Model:
    text = read_text(path)
    if "//" in text or "/*" in text:  # blanks keep the places of errors
        text = _COMMENT.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        limits.check("reading a model")
        if len(entries := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f'the key "{key}" is given twice', _locate(text, path, None))
        return entries

    if (damaged := text.find("\ufffd")) >= 0:
        raise InputError("expected UTF-8 text", Place.in_text(str(path), text, damaged))
    try:  # numbers stay text until they are read exactly
        data = parse_json(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        found = repr(text[error.pos]) if error.pos < len(text) else "the end of the file"
        raise InputError(
            f"not JSON: {error.msg.lower()}, found {found}", Place.in_text(str(path), text, error.pos)
        ) from None
    except InputError as error:
        raise error.at(Place(str(path))) from None
    try:
        return _described(data, path.stem, preconditions)
    except InputError as error:
        place = _locate(text, path, error.keys) if isinstance(error, BadEntry) else Place(str(path))
        raise error.at(place) from None


def _locate(text: str, path: Path, keys: tuple[str, ...] | None) -> Place:
    """The place of the entry that these keys lead to, or without keys, of the first repeated key."""
    levels: list[dict[str, None]] = []  # the keys so far of each open object or list
    for token in _TOKEN.finditer(text):
        if token[0] in "{[":
            levels.append({})
        elif token[0] in "}]":
            levels.pop()
        elif token[2]:
            key = json.loads(token[1])
            repeated, levels[-1][key] = key in levels[-1], None
            if repeated or tuple(next(reversed(level), None) for level in levels) == keys:
                return Place.in_text(str(path), text, token.start())
    return Place(str(path))
