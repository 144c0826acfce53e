"""From whatever names a model to the model."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from madd.formats import examples
from madd.formats.request import Request
from madd.model.mdp import MDP
from madd.runtime import notes
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, Place, placed
from madd.runtime.files import PathLike, as_path, read_text
from madd.runtime.grouping import several
from madd.runtime.interpreter import rare_collections, room_on_the_stack

_SUFFIXES = {".dat": "spudd", ".spudd": "spudd", ".rddl": "rddl", ".pddl": "pddl", ".ppddl": "pddl"}
_SUFFIXES |= dict.fromkeys((".prism", ".nm", ".pm", ".sm", ".ma"), "prism") | {".jani": "jani"}
_OPENINGS = {
    "spudd": re.compile(r"\(?\s*variables\b"),
    "pddl": re.compile(r"\(\s*define\b", re.IGNORECASE),
    "rddl": re.compile(r"(domain|instance|non-fluents)\s"),
    "prism": re.compile(
        r"((po|ct|i)?mdp|[cd]tmc|ma|(po)?pta|smg|csg|probabilistic|nondeterministic|const|module)\s"
    ),
}


def load(
    model: PathLike,
    *,
    domain: PathLike | None = None,
    problem: str | None = None,
    properties: PathLike | None = None,
    parameters: Mapping[str, Any] | None = None,
    leave_open: Collection[str] = (),
    fallbacks: Mapping[str, Any] | None = None,
) -> MDP:
    """Read a `model`, and return it as an MDP.

    It is a SPUDD, RDDL, PDDL, PRISM or JANI file, `example:NAME`, or an instance like `ippc2011:SysAdmin:1`.

    `domain` is the domain file of an RDDL instance or PDDL problem, if it is not found nearby. `problem`
    picks one of several in a file. `properties` is a PRISM property file. `parameters` overrides RDDL
    non-fluents and sets constants, and those in `leave_open` stay symbolic, which makes a class of models.
    `fallbacks` has values for constants that are undefined otherwise; its other names are ignored.
    """
    if not isinstance(parameters, Mapping | None):
        raise InputError(f"expected parameters as {{name: value}}, found {parameters!r:.40}")
    names = tuple(several(leave_open))
    domain_file, property_file = (
        None if each is None else Path(as_path(each)) for each in (domain, properties)
    )
    request = Request(domain_file, problem, parameters or {}, names, property_file, fallbacks or {})
    name = as_path(model)
    if re.match(r"ippc\d+:", name, re.IGNORECASE):
        return _Source("rddl", name, None, request)()
    path = examples.locate(name)
    text = read_text(path)
    with placed(Place(str(path))):
        return _Source(_format_of(path, text), text, path, request)()


@dataclass(frozen=True)
class _Source:
    """A file's text, or without a path a competition instance's name. Calling it reads the model."""

    kind: str
    text: str
    path: Path | None
    request: Request

    def __call__(
        self, parameters: Mapping[str, Any] | None = None, leave_open: Collection[str] | None = None
    ) -> MDP:
        request = replace(
            self.request,
            parameters={**self.request.parameters, **(parameters or {})},
            leave_open=self.request.leave_open if leave_open is None else tuple(leave_open),
        )
        if request.properties and self.kind not in ("prism", "jani"):
            raise InputError("only a PRISM or JANI model has a property file")
        with setting_up():
            reader = import_module(f"madd.formats.{self.kind}")
        with room_on_the_stack(), rare_collections():
            if self.path is None:
                mdp: MDP = reader.read_competition(self.text, request)
            else:
                mdp = reader.read(self.text, self.path, request)
        if self.kind in ("rddl", "prism", "jani"):  # the formats with parameters
            mdp.as_read(origin=replace(self, request=request))
        notes.tell(mdp.notes)
        return mdp


def _format_of(path: Path, text: str) -> str:
    """The format that the text opens in, or else the one that the suffix promises."""
    code = re.sub(r"(//|;).*", "", text[:200_000]).lstrip()
    for kind, opening in _OPENINGS.items():
        if opening.match(code):
            return kind
    if path.suffix.lower() in _SUFFIXES:
        return _SUFFIXES[path.suffix.lower()]
    if code.startswith("{") and '"jani-version"' in text:
        return "jani"
    if path.suffix.lower() in (".props", ".pctl"):
        raise InputError("this is a property file, not a model; give it as --properties")
    if path.suffix.lower() == ".proof":
        raise InputError("this is a derivation, not a model; it is for `madd cpp proof` and cpp.read_proof")
    if path.suffix.lower() == ".json" or code.startswith("{"):
        raise InputError(
            "expected a SPUDD, RDDL, PDDL, PRISM or JANI model, found other JSON; "
            "an explicit model of the logic is for the `madd cpp` commands and cpp.load"
        )
    found = repr(code.split()[0][:30]) if code else "an empty file"
    raise InputError(f"expected a SPUDD, RDDL, PDDL, PRISM or JANI model, found {found}")
