"""The instances of the planning competitions, as rddlrepository ships them."""

import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from madd.runtime.errors import InputError, unknown


def competition_files(name: str) -> tuple[Path, Path]:
    """The domain file and the instance file of a name like `ippc2011:SysAdmin:1`, in any letter case."""
    parts = [part.strip() for part in name.split(":")]
    if len(parts) != 3:
        raise InputError(f"expected a competition instance like ippc2011:SysAdmin:1, found '{name}'")
    spec = find_spec("rddlrepository")  # finds its folder without importing it
    assert spec is not None and spec.origin is not None
    year = _pick("competition", parts[0], (Path(spec.origin).parent / "archive" / "competitions").iterdir())
    folder = _pick(f"domain of {year.name}", parts[1], year.iterdir())
    paths = (folder / "MDP" if (folder / "MDP").is_dir() else folder).rglob("instance*.rddl")
    instances = {re.sub(r"^instance_?", "", path.stem): path for path in paths}
    if (instance := instances.get(parts[2].lower())) is None:
        numbers = ", ".join(sorted(instances, key=lambda number: (len(number), number)))
        raise InputError(f"{folder.name} has no instance '{parts[2]}'; expected one of {numbers}")
    return instance.with_name("domain.rddl"), instance


def _pick(kind: str, name: str, paths: Iterable[Path]) -> Path:
    folders = sorted(path for path in paths if path.is_dir() and not path.name.startswith("_"))
    for folder in folders:
        if folder.name.lower() == name.lower():
            return folder
    raise unknown(kind, name, (folder.name for folder in folders))
