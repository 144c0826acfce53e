"""The models and derivations that come with the logic."""

import json
from pathlib import Path

from madd.formats import examples

FOLDER = Path(__file__).parent / "examples"


def files(suffix: str) -> dict[str, Path]:
    """The bundled files of one kind, under the names that users give them."""
    return {name: path for name, path in examples.bundled(FOLDER).items() if path.suffix == suffix}


def bundled() -> dict[str, str]:
    """What each bundled model and derivation is, by the NAME in `example:NAME`."""
    models = {name: json.loads(path.read_bytes())["description"] for name, path in files(".json").items()}
    return models | {name: examples.describe(path).lstrip("# ") for name, path in files(".proof").items()}
