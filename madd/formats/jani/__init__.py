"""JANI, the JSON format in which probabilistic model checkers exchange models."""

from pathlib import Path

from madd.formats.jani.automata import Network
from madd.formats.jani.document import Document
from madd.formats.prism.reader import model_of
from madd.formats.prism.scope import Reading
from madd.formats.request import Request
from madd.model.mdp import MDP


def read(text: str, path: Path, request: Request) -> MDP:
    """The model in a file's text, with its properties and those of any property file that the request names."""
    network = Network(Document(str(path), text), Reading(request))
    return model_of(path, request, *network.system(), network.properties)
