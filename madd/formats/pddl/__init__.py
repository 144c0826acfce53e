"""One reader for PPDDL, the dialect of Probabilistic-FF, and conformant PDDL."""

import re
from functools import partial
from pathlib import Path

from madd.formats.domains import find_domain
from madd.formats.pddl.brackets import require_balance
from madd.formats.pddl.definitions import read_task
from madd.formats.pddl.lists import COMMENT, List, Notes, parse
from madd.formats.pddl.translate import translate
from madd.formats.request import Request
from madd.model.mdp import MDP
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import read_text
from madd.runtime.notes import tell

__all__ = ["read"]

_DEFINITION = re.compile(r"\(\s*define\s*\(\s*(domain|problem)\s+([^\s()]+)", re.IGNORECASE)


def read(text: str, path: Path, request: Request) -> MDP:
    """The model of the problem in a file's text."""
    request.refuse_parameters("PDDL")
    domains, problems = _definitions(text, path)
    problem = _pick_problem(problems, domains, path, request.problem)
    domain, note = _pick_domain(problem, domains, path, request.domain)
    notes = Notes()
    if note:
        notes.add(note)
        tell([note])  # at once, as a wrong guess may be the cause of an error
    return translate(read_task(domain, problem, notes))


def _definitions(text: str, path: Path) -> tuple[dict[str, List], dict[str, List]]:
    """A file's domains and its problems, by name."""
    found: dict[str, dict[str, List]] = {"domain": {}, "problem": {}}
    top = parse(text, path)
    require_balance(top)
    for index in range(len(top)):
        form = top.sublist(index, "(define ...)")
        if form.head == "in-package":  # the Lisp header of early competition files
            continue
        if form.head != "define":
            raise form.expected("(define ...)")
        title = form.sublist(1, "(domain NAME) or (problem NAME)")
        if title.head not in found or len(title) != 2:
            raise title.expected("(domain NAME) or (problem NAME)")
        if found[title.head].setdefault(title.word(1, "a name"), form) is not form:
            raise InputError(f"{title.head} '{title[1]}' is defined twice", title.place())
    return found["domain"], found["problem"]


def _pick_problem(problems: dict[str, List], domains: dict[str, List], path: Path, name: str | None) -> List:
    if not problems:
        found = f"only domain '{next(iter(domains))}'" if domains else "no definition"
        advice = "; give the problem's file instead, and this one with --domain" if domains else ""
        raise InputError(f"expected a problem, found {found}{advice}", Place(str(path)))
    if name is not None:
        if name.lower() not in problems:
            raise unknown("problem", name, problems, Place(str(path)))
        return problems[name.lower()]
    if len(problems) > 1:
        names = ", ".join(list(problems)[:8]) + (", ..." if len(problems) > 8 else "")
        raise InputError(
            f"found {len(problems)} problems ({names}); pick one with --problem", Place(str(path))
        )
    return next(iter(problems.values()))


def _pick_domain(
    problem: List, own: dict[str, List], path: Path, file: Path | None
) -> tuple[List, str | None]:
    """The problem's domain, and a note if that took a guess."""
    section = next((each for each in problem if isinstance(each, List) and each.head == ":domain"), None)
    name = note = None
    if section is not None:
        section.require(2, "(:domain NAME)")
        name = section.word(1, "a domain's name")
    place = partial(problem.place) if section is None else partial(section.place, 1)
    if file is None and (name not in own if name else not own):
        try:
            file, note = find_domain(path, name, _survey)
        except InputError as error:
            if len(own) != 1:
                raise InputError(error.reason, place()) from None
    domains = own if file is None else _definitions(read_text(file), file)[0]
    if name in domains:
        return domains[name], note
    if note and len(own) == 1:  # of two guesses, the domain in the problem's own file is the better
        domains, file, note = own, None, None
    claim = f"the problem names domain '{name}'" if name else "the problem has no (:domain NAME)"
    if len(domains) != 1:
        raise InputError(f"{claim}, and {file or path} defines {', '.join(domains) or 'none'}", place())
    ((other, domain),) = domains.items()
    return domain, note or f"{claim}, {'but' if name else 'so'} domain '{other}' of {file or path} was used"


def _survey(text: str) -> tuple[list[str], bool]:
    found = [(kind.lower(), name) for kind, name in _DEFINITION.findall(COMMENT.sub("", text))]
    names = [name for kind, name in found if kind == "domain"]
    return names, len(names) == len(found)
