"""The models and derivations that come with madd, all of which the logic reads."""

from madd.formats import examples


def bundled() -> dict[str, str]:
    """What each bundled model and derivation is, by the NAME in `example:NAME`."""
    return {name: examples.describe(path) for name, path in examples.bundled().items()}
