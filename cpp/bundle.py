"""The models and derivations that come with the logic."""

import json
from pathlib import Path

from madd.formats import examples

FOLDER = Path(__file__).parent / "examples"


def files(suffix: str) -> dict[str, Path]:
    """The bundled files of one kind, under the names that users give them."""
    return {name: path for name, path in examples.bundled(FOLDER).items() if path.suffix == suffix}


def locate(name: str) -> str | Path:
    """The file behind the name of a bundled PDDL problem; any other name as it is."""
    return {examples.PREFIX + example: path for example, path in files(".pddl").items()}.get(
        name.lower(), name
    )


def bundled() -> dict[str, str]:
    """What each bundled model and derivation is, by the NAME in `example:NAME`."""
    models = {name: json.loads(path.read_bytes())["description"] for name, path in files(".json").items()}
    commented = files(".pddl") | files(".proof")
    return models | {name: examples.describe(path).lstrip("# ") for name, path in commented.items()}
