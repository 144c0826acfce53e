"""Finding the file that defines the domain of an RDDL instance or a PDDL problem."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.files import read_text

# The names of the domains that a text defines, and whether it holds nothing else. Any text may come.
Survey = Callable[[str], tuple[Collection[str], bool]]

MAX_SURVEYED_BYTES = 16 * 2**20  # larger neighbours are data, and would only slow the search


def find_domain(path: Path, wanted_name: str, survey: Survey) -> tuple[Path, str | None]:
    """The file beside `path` or one folder up that defines the domain, and a note if that took a guess.

    The nearer folder wins, then a file that holds only a domain. Names are compared without regard to case.
    """
    folder = path.parent
    beside = list(_domain_files(folder, path, survey))
    above = _domain_files(folder.resolve().parent, path, survey)
    for candidates in (beside, above):
        matches = [
            (not alone, file.stem.lower() != "domain", file)
            for file, names, alone in candidates
            if wanted_name.lower() in map(str.lower, names)
        ]
        if matches:
            *best, file = min(matches)
            rivals = [other.name for *rank, other in matches if rank[0] == best[0] and other != file]
            if rivals:
                return file, f"domain '{wanted_name}' was read from {file}, but {rivals[0]} defines it too"
            return file, None
    if len(beside) == 1 and len(beside[0][1]) == 1:
        file, (name,), _ = beside[0]
        return file, f"no file defines domain '{wanted_name}', so domain '{name}' of {file} was used"
    raise InputError(
        f"no file in this folder or the one above defines domain '{wanted_name}'; name one with --domain",
        Place(str(path)),
    )


def _domain_files(folder: Path, skipped: Path, survey: Survey) -> Iterator[tuple[Path, list[str], bool]]:
    """The files of a folder that define a domain, with their surveys. What cannot be read defines none."""
    try:
        files = sorted(folder.iterdir())
    except OSError:
        return
    for file in files:
        limits.check("looking for the domain")
        try:
            if file == skipped or file.name.startswith(".") or not file.is_file():
                continue
            if file.stat().st_size > MAX_SURVEYED_BYTES:
                continue
            text = read_text(file)
        except (InputError, OSError):
            continue
        names, alone = survey(text)
        if names:
            yield file, list(names), alone
