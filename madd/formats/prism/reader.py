"""A PRISM file as a model, and what its reader shares with JANI's."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from madd.base.variables import LONGEST_LISTED, Variable
from madd.formats.prism.modules import Modules
from madd.formats.prism.program import read_program
from madd.formats.prism.properties import PropertyScope
from madd.formats.prism.scope import Reading, Scope
from madd.formats.prism.syntax import Phrase, Text, Tokens
from madd.formats.request import Request
from madd.model.checked.model import CommandModel
from madd.model.commands.system import System
from madd.model.mdp import MDP
from madd.model.provenance import Provenance
from madd.model.states import initial_states
from madd.runtime import work
from madd.runtime.errors import InputError
from madd.runtime.files import read_text
from madd.statespace.backup import Backup
from madd.statespace.explore import Exploration
from madd.statespace.generator import NextStateGenerator
from madd.statespace.sources import generator_of

Span = tuple[Text, int, int] | None  # the part of a text that has the properties

_SUFFIXES = (".props", ".pctl", ".prctl")
_NARROWING = 0.02 * work.SECOND


def read(text: str, path: Path, request: Request) -> MDP:
    """The model in a file's text, with the properties of the file that the request names or that lies beside it."""
    source = Text(str(path), text)
    modules = Modules(read_program(Tokens(source)), Reading(request))
    system, file = modules.system(), request.properties or _beside(path)
    stated = re.search(r"^// Property: (.*)", text[:2000], re.MULTILINE)  # as madd's own output has it
    span = (source, *stated.span(1)) if stated and not request.properties else _whole(file, request)
    return model_of(path, request, system, modules.scope, {}, span)


def _beside(path: Path) -> Path | None:
    """For consensus.2.prism, the first of consensus.2.prism.props, consensus.2.props and consensus.props."""
    stems = (path.name, path.stem, path.name.partition(".")[0])
    return next(
        filter(Path.is_file, (path.parent / (stem + end) for stem in stems for end in _SUFFIXES)), None
    )


def _whole(file: Path | None, request: Request) -> Span:
    if file is None:
        return None
    if "properties" not in request.taken:
        request.taken["properties"] = read_text(file)
    return Text(str(file), request.taken["properties"]), 0, len(request.taken["properties"])


def model_of(
    path: Path, request: Request, system: System, scope: Scope, own: Mapping[str, Phrase], span: Span = None
) -> MDP:
    """The model of a system, with its `own` properties and those in a span of text or in the request's file."""
    if request.domain or request.problem:
        raise InputError("a PRISM or JANI model has no domain file, and no problems to pick from")
    span, adjustable = span or _whole(request.properties, request), scope.reading.adjustable()
    properties = PropertyScope(scope, system, own, lambda: span and Tokens(*span))
    properties.check_settings()
    provenance = Provenance(adjustable=adjustable)
    model = CommandModel.of(path.stem, replace(system, properties=properties), _explored, provenance)
    if any(x.arity > LONGEST_LISTED for x in model.variables):
        return work.optional(_NARROWING, lambda: _narrowed(model.plain())) or model
    return model


def _explored(mdp: MDP) -> tuple[NextStateGenerator, Backup]:
    assert mdp.initial
    generator = generator_of(mdp)
    return generator, Exploration(generator, initial_states(mdp.initial, mdp.variables)[0]).run()


def _narrowed(mdp: CommandModel) -> MDP:
    """The model in which each vast range is cut to the values that occur, so that diagrams can test it."""
    assert mdp.source
    (generator, explored), system = _explored(mdp), mdp.source.system
    rows, states = generator.layout.unpack(explored.states), dict(system.states)
    for atom, x in system.states.items():
        if x.arity > LONGEST_LISTED:
            column = rows[:, x.number]
            states[atom] = Variable(x.name, x.values[int(column.min()) : int(column.max()) + 1], x.number)
    return CommandModel.of(mdp.name, replace(system, states=states), _explored, mdp.provenance)
