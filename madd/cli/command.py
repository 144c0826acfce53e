"""What all commands share: the options that name a model, limits, progress, output and exit status."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import madd
from madd.cli.bars import progress_bars
from madd.runtime import limits, notes
from madd.runtime.address_space import guarding_imports
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, LimitReached, MemoryLimit
from madd.runtime.files import to_be_written
from madd.runtime.interrupts import guarding_ctrl_c
from madd.runtime.notes import tell
from madd.runtime.results import plain
from madd.runtime.text import columns

BAD_INPUT, LIMIT_REACHED, INTERRUPTED = 2, 3, 130

_OBJECTIVES = "reward, average-reward, goal-probability, goal-steps or goal-cost"

OUTPUT = object()  # marks, within Annotated, a file that a command writes

Query = Any  # a madd.Query, which is too slow to import for the sake of --help
Csv = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Write the result as a table."), OUTPUT
]
AllStates = Annotated[
    bool, typer.Option("--all-states", help="Also solve states that the start cannot reach.")
]
Rules = Annotated[bool, typer.Option("--rules", help="Print the policy as rules.")]
Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A file, example:NAME, or an instance such as ippc2011:SysAdmin:1."),
]


@dataclass(frozen=True)
class Answer:
    """A command's result, for scripts and for people."""

    data: dict[str, Any]
    text: str
    status: int = 0
    then: Callable[[], object] | None = None  # writes files; if that fails, the result is still printed


Work = Callable[..., Answer]


@dataclass(frozen=True)
class Reading:
    """How to read a model."""

    domain: Path | None
    problem: str | None
    parameters: dict[str, str]
    properties: Path | None = None
    is_for_several: bool = False  # then each note names its model

    def load(self, model: str, loader: Callable[..., Any] | None = None, **more: Any) -> Any:
        """The model, whose notes reach the user."""
        with setting_up():
            from madd.formats.load import load

        more |= {"properties": self.properties} if self.properties else {}
        with notes.about(model) if self.is_for_several else nullcontext():
            loaded = (loader or load)(
                model, domain=self.domain, problem=self.problem, parameters=self.parameters, **more
            )
            tell(loaded.notes)  # the logic adds its own to the reader's
        return loaded


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def _reading_options(
    domain: Annotated[Path | None, option("FILE", "The RDDL or PDDL domain, if it is not nearby.")] = None,
    problem: Annotated[str | None, option("NAME", "One of several problems in a file.")] = None,
    settings: Annotated[
        list[str] | None, option("NAME=VALUE", "Set a constant or an RDDL non-fluent.", "--set")
    ] = None,
    properties: Annotated[Path | None, option("FILE", "A PRISM property file, if it is not nearby.")] = None,
) -> Reading:
    # A comma also parts settings, unless it stands in brackets, as in N=16,MAX=2 but not in P(a,b)=1.
    settings = [part for each in settings or () for part in re.split(r",(?![^(]*\))(?=.*=)", each)]
    for setting in settings:
        if "=" not in setting:
            raise InputError(f"--set expects NAME=VALUE, found '{setting}'")
    pairs = (setting.partition("=") for setting in settings)
    return Reading(domain, problem, {name.strip(): value.strip() for name, _, value in pairs}, properties)


def _query_options(
    property: Annotated[str | None, option("TEXT", "A PRISM or JANI property, by name or as text.")] = None,
    objective: Annotated[str | None, option("NAME", f"{_OBJECTIVES}. Default: the model's.")] = None,
    direction: Annotated[str | None, option("WAY", "least or greatest. Default: the better one.")] = None,
    goal: Annotated[str | None, option("NAME", "A label, a Boolean variable, or VARIABLE=VALUE.")] = None,
    reward: Annotated[str | None, option("NAME", "One of the model's named rewards.")] = None,
    start: Annotated[str | None, option("NAME=VALUE,...", "Give some variables other first values.")] = None,
    horizon: Annotated[float | None, option("N", "The number of steps, or inf for no limit.")] = None,
    discount: Annotated[str | None, option("G", "From 0 to 1. Default: the model's.")] = None,
    tolerance: Annotated[float | None, option("E", "The greatest error allowed. Default: 1e-6.")] = None,
) -> Query:
    return madd.Query(**locals())


# A command that takes one of these parameters gets the options of its function.
_GROUPS: dict[str, Callable[..., Any]] = {"query": _query_options, "reading": _reading_options}


def _run(
    work: Callable[[], Answer],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    time_limit: Annotated[float | None, option("SECONDS", "Stop after this long.")] = None,
    memory_limit: Annotated[
        float | None, option("MB", "Stop at this size. Default: 3/4 of the memory.")
    ] = None,
) -> int:
    told: list[str] = []

    def show(note: str) -> None:
        if note not in told:  # a sweep reads its model again and again
            told.append(note)
            print(f"note: {note}", file=sys.stderr)

    try:
        with (
            notes.listening(show),
            guarding_imports(),
            limits.limits(time_limit, _room_below(memory_limit)),
            guarding_ctrl_c(),
            progress_bars(),
        ):
            answer = work()
            tell(answer.data.get("notes", ()))
            try:
                if answer.then:
                    answer.then()
            except (InputError, LimitReached) as error:
                status = BAD_INPUT if isinstance(error, InputError) else LIMIT_REACHED
                answer = Answer(answer.data | failure(str(error), {}, status).data, answer.text, status)
    except InputError as error:
        place = vars(error.place) if error.place else {}
        answer = failure(str(error), place, BAD_INPUT)
    except LimitReached as error:
        answer = failure(str(error), error.best, LIMIT_REACHED)
        if error.best:
            known = {
                key: f"{len(x):,} (see --json)" if isinstance(x, list) and len(str(x)) > 400 else x
                for key, x in error.best.items()
            }
            answer = replace(answer, text="best so far:\n" + table(known))
    except MemoryError:
        answer = failure("the system refused to give more memory", {}, LIMIT_REACHED)
    except KeyboardInterrupt:
        answer = failure("interrupted", {}, INTERRUPTED)
    data = answer.data | {"notes": told}
    return _printed(json.dumps(plain(data), allow_nan=False) if as_json else answer.text, answer.status)


def _room_below(megabytes: float | None) -> float | None:
    """What the work may add, as the option bounds the whole process."""
    if megabytes is None or not megabytes >= 0:
        return megabytes
    if megabytes < (used := limits.resident() / limits.MEGABYTE):
        raise MemoryLimit(
            f"the memory limit of {megabytes:g} MB is below the {used:.0f} MB that madd starts with"
        )
    return megabytes - used


def failure(message: str, details: dict[str, Any], status: int) -> Answer:
    print(f"madd: {message}", file=sys.stderr)
    return Answer({"error": message, **details}, "", status)


def _printed(text: str, status: int) -> int:
    """The exit status, once the text has been printed."""
    try:
        if text:
            print(text, flush=True)
    except OSError as error:
        # Python would otherwise complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # whose reader has just seen enough
            return failure(f"cannot write the output: {error.strerror}", {}, BAD_INPUT).status
    return status


def table(rows: dict[str, Any]) -> str:
    """Labels and values in two columns, leaving out the values that are None."""
    return columns([row for row in rows.items() if row[1] is not None])


def command(app: typer.Typer, name: str | None = None) -> Callable[[Work], Work]:
    """Register a function that returns an Answer. It should import what it needs in its body."""

    def register(function: Work) -> Work:
        own = dict(inspect.signature(function).parameters)
        groups = {key: inspect.signature(_GROUPS[key]).parameters for key in _GROUPS if own.pop(key, None)}
        common = list(inspect.signature(_run).parameters.values())[1:]

        outputs = [key for key, each in own.items() if OUTPUT in getattr(each.annotation, "__metadata__", ())]

        def run(**given: Any) -> None:
            def work() -> Answer:
                extra = {key: _GROUPS[key](*map(given.get, options)) for key, options in groups.items()}
                if "models" in own:
                    extra["reading"] = replace(extra["reading"], is_for_several=True)
                with to_be_written(filter(None, map(given.get, outputs))):
                    return function(**{key: given[key] for key in own}, **extra)

            raise typer.Exit(_run(work, *(given[each.name] for each in common)))

        shared = [each for options in groups.values() for each in options.values()]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *shared, *common)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        text = inspect.getdoc(function) or ""
        app.command(name or function.__name__, help=text, short_help=text.partition("\n")[0])(run)
        return function

    return register


def group(help: str = "") -> typer.Typer:
    """An empty set of commands."""
    return typer.Typer(
        help=help,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
