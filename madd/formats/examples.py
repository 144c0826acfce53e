"""The models that come with madd."""

from pathlib import Path

from madd.runtime.errors import unknown

PREFIX = "example:"
FOLDER = Path(__file__).parent.parent / "examples"


def bundled(folder: Path = FOLDER) -> dict[str, Path]:
    """The example files by name."""
    return {path.stem: path for path in sorted(folder.iterdir()) if path.is_file()}


def locate(model: str) -> Path:
    """The file that `example:NAME` stands for."""
    name, files = model[len(PREFIX) :].lower(), bundled()
    if name not in files:
        raise unknown("example", name, files)
    return files[name]


def describe(path: Path) -> str:
    """An example's first line, which is a comment that says what it is."""
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("/; ")
