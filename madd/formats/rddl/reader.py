"""Finds the blocks that make up an instance, in one file or several, and reads them as a model."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from madd.formats.domains import find_domain
from madd.formats.rddl.instance import Instance
from madd.formats.rddl.parser import parse
from madd.formats.rddl.syntax import Block, Word
from madd.formats.rddl.translation import translate
from madd.formats.request import Request
from madd.model.mdp import MDP
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import read_text
from madd.runtime.notes import tell


def competition_files(name: str) -> tuple[Path, Path]:
    """The domain file and the instance file of a `name` like `ippc2011:SysAdmin:1`, as rddlrepository ships them."""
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


def read_competition(name: str, request: Request) -> MDP:
    domain, path = competition_files(name)
    return read(read_text(path), path, replace(request, domain=request.domain or domain))


def read(text: str, path: Path, request: Request) -> MDP:
    blocks = parse(text, str(path))
    block = _instance_block(blocks, request.problem, path)
    if (wanted := block.sections.get("domain")) is None:
        raise block.name.error(f"instance '{block.name}' names no domain")
    if "domain" not in request.taken:
        file, note = request.domain, None
        if file is None and not any(each.kind == "domain" for each in blocks):
            try:
                file, note = find_domain(path, wanted, _survey)
            except InputError as error:
                raise wanted.error(error.reason) from None
        request.taken["domain"] = file, file and read_text(file), note
    file, domain_text, note = request.taken["domain"]
    notes = [note] if note else []
    tell(notes)  # at once, as a wrong guess may be the cause of an error
    beside = blocks if file is None else parse(domain_text, str(file))
    domain = _domain_block(beside, wanted, file or path)
    if domain.name != wanted and not notes:
        notes.append(f"the instance names domain '{wanted}', but domain '{domain.name}' was used")
    non_fluents = _non_fluents_block(block, blocks, beside)
    if non_fluents and (named := non_fluents.sections.get("domain", wanted)) not in (wanted, domain.name):
        notes.append(
            f"non-fluents '{non_fluents.name}' name domain '{named}', but serve '{domain.name}' here"
        )
    instance = Instance(domain, block, non_fluents)
    instance.notes |= dict.fromkeys(notes)
    return translate(instance, request)


def _survey(text: str) -> tuple[list[str], bool]:
    code = re.sub(r"//.*", "", text)
    return re.findall(r"\bdomain\s+([\w-]+)\s*\{", code), not re.search(r"\binstance\s+[\w-]+\s*\{", code)


def _by_name(kind: str, blocks: list[Block]) -> dict[str, Block]:
    found: dict[str, Block] = {}
    for block in blocks:
        if block.kind == kind and found.setdefault(block.name, block) is not block:
            raise block.name.error(f"{kind} '{block.name}' is defined twice")
    return found


def _instance_block(blocks: list[Block], name: str | None, path: Path) -> Block:
    instances = _by_name("instance", blocks)
    if not instances:
        found = f"only {blocks[0].kind} '{blocks[0].name}'; give the instance's file" if blocks else "nothing"
        raise InputError(f"expected an RDDL instance, found {found}", Place(str(path)))
    if name is None and len(instances) > 1:
        raise InputError(f"the file holds several instances; pick one with --problem: {', '.join(instances)}")
    if name is not None and name not in instances:
        raise unknown("instance", name, instances)
    return instances[name or next(iter(instances))]


def _domain_block(blocks: list[Block], wanted: Word, file: Path) -> Block:
    domains = [block for block in blocks if block.kind == "domain"]
    matches = [block for block in domains if block.name == wanted] or domains
    if len(matches) != 1:
        found = ", ".join(f"'{block.name}'" for block in matches) or "none"
        raise InputError(f"expected one domain '{wanted}', found {found}", Place(str(file)))
    return matches[0]


def _non_fluents_block(instance: Block, own: list[Block], beside: list[Block]) -> Block | None:
    if "non_fluents" not in instance.sections:
        taken = {block.sections.get("non_fluents") for block in (*own, *beside)}
        for block in () if instance.listed("init_non_fluent") else (*own, *beside):
            is_meant = block.sections.get("domain") == instance.sections["domain"] and block.name not in taken
            if block.kind == "non-fluents" and is_meant and len(block.sections) > 1:
                raise instance.name.error(
                    f"instance '{instance.name}' names no non-fluents, and nothing uses the block "
                    f"'{block.name}'; add 'non-fluents = {block.name};' to the instance"
                )
        return None
    wanted = instance.sections["non_fluents"]
    known = _by_name("non-fluents", beside) | _by_name("non-fluents", own)
    if wanted not in known:
        raise unknown("non-fluents block", wanted, known, wanted.place)
    return known[wanted]
