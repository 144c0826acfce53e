"""`madd sweep` and `madd sensitivities`."""

from collections.abc import Sequence
from itertools import accumulate, repeat
from pathlib import Path
from typing import Annotated, Any

import typer

import madd
from madd.cli.command import (
    OUTPUT,
    AllStates,
    Answer,
    Csv,
    Model,
    Query,
    Reading,
    Rules,
    command,
    group,
    option,
)
from madd.cli.knowledge import Kb, knowledge_base
from madd.cli.workers import Jobs, Scheduler, executor_for
from madd.runtime.clock import Stopwatch, setting_up
from madd.runtime.errors import InputError
from madd.runtime.text import columns, counted

commands = group()

Plot = Annotated[Path | None, option("FILE", "Draw the result as SVG, PDF or PNG."), OUTPUT]

_VARY = (
    "COUNT evenly spaced values of a parameter, or NAME=A,B,C. NAME may be discount. Repeat it for a grid."
)
_SHOWN = 40  # rows of text


@command(commands)
def sweep(
    model: Model,
    reading: Reading,
    query: Query,
    vary: Annotated[list[str] | None, option("NAME=LOW:HIGH:COUNT", _VARY)] = None,
    points: Annotated[Path | None, option("FILE", "A CSV file with a column for each parameter.")] = None,
    gradient: Annotated[bool, typer.Option("--gradient", help="Add the derivatives at every point.")] = False,
    csv_file: Csv = None,
    plot: Plot = None,
    rules: Rules = False,
    policies: Annotated[
        Path | None, option("FILE", "Write all policies: a .csv, or a figure."), OUTPUT
    ] = None,
    all_states: AllStates = False,
    kb: Kb = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> Answer:
    """Solve a model for many values of its parameters."""
    from madd.formats.points import read_points

    if bool(vary) == bool(points):
        raise InputError("give either --vary NAME=LOW:HIGH:COUNT or --points FILE")
    policy_files = (policies, None) if policies and policies.suffix.lower() == ".csv" else (None, policies)
    _check_format(plot)
    _check_format(policy_files[1])
    if points:
        wanted: Any = read_points(points)
        first = wanted[0]
    else:
        wanted, first = _grid(vary or [])
    watch = Stopwatch()
    mdp = reading.load(model, fallbacks=first)
    read = watch.seconds
    with knowledge_base(kb) as known, executor_for(jobs, scheduler) as executor:
        found = madd.sweep(
            mdp, wanted, gradient=gradient, all_states=all_states, kb=known, executor=executor, query=query
        )

    def place(row: int) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in found.parameters(row).items())

    switches = found.switches()
    data: dict[str, Any] = found.to_json() | {"seconds": {"read": read, "solve": found.seconds}}
    table = found.columns()
    lines = [_some(list(table), list(zip(*table.values()))), ""]
    for a, b in switches[:10]:
        lines.append(f"{found.actions[a]} at {place(a)} gives way to {found.actions[b]} at {place(b)}")
    if len(switches) > 10:
        lines.append(f"... and {len(switches) - 10:,} more changes of the first action")
    lines.append(f"The values are the optimal {found.objective}, within {found.error_bound:.1e}.")
    lines.append(f"{counted(len(found), 'point')} took {found.seconds:.3f} s.")
    if rules:
        data["rules"] = found.policies.rules()
        lines += ["", data["rules"].rstrip()]

    def write() -> None:
        _save(found, csv_file, plot)
        _save(found.policies, *policy_files)

    return Answer(data, "\n".join(lines), then=write)


@command(commands)
def sensitivities(
    model: Model,
    reading: Reading,
    query: Query,
    parameter: Annotated[list[str] | None, option("NAME", "Rank only this one. May be repeated.")] = None,
    csv_file: Csv = None,
    plot: Plot = None,
    kb: Kb = None,
) -> Answer:
    """Rank a model's parameters by their effect on the optimal value."""
    _check_format(plot)
    mdp = reading.load(model)
    with knowledge_base(kb) as known:
        found = madd.sensitivities(mdp, parameter or None, kb=known, query=query)
    text = _some(["parameter", "at", "derivative", "effect"], found.ranking())
    text += f"\n\nThe optimal {found.objective} is {found.value:.10g}."
    text += " Raising a parameter by 1% adds about 1% of its effect."
    return Answer(found.to_json(), text, then=lambda: _save(found, csv_file, plot))


def _some(heads: list[str], rows: Sequence[Sequence[Any]]) -> str:
    rest = f"\n... {len(rows) - _SHOWN:,} more rows; --csv and --json give them all"
    return columns([heads, *rows[:_SHOWN]]) + rest * (len(rows) > _SHOWN)


def _check_format(plot: Path | None) -> None:
    if plot:
        with setting_up():
            from viz.drawing import format_of
        format_of(plot)


def _save(found: Any, csv_file: Path | None, plot: Path | None) -> None:
    if csv_file:
        found.to_csv(csv_file)
    if plot:
        import viz

        viz.save(found, plot)


def _grid(axes: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each parameter's values, which are made as they are read, and its first value."""
    from madd.meta.numbers import exact
    from madd.parametric.sweeping import MAX_POINTS

    grid, first = dict[str, Any](), dict[str, Any]()
    for axis in axes:
        name, _, values = (part.strip() for part in axis.rpartition("="))
        *ends, count = values.split(":")
        is_range = len(ends) == 2 and count.strip().isdecimal() and 0 < float(count) <= MAX_POINTS
        if not name or (ends and not is_range):
            raise InputError(
                f"--vary expects NAME=LOW:HIGH:COUNT with a count from 1 to {MAX_POINTS:,}, "
                f"or NAME=A,B,C; found '{axis}'"
            )
        if name in grid:
            raise InputError(f"--vary names {name} twice")
        if ends:  # exact steps, so that 0:1:11 has 0.3 and not 0.30000000000000004
            low, high = map(exact, ends)
            if int(count) == 1 and low != high:
                raise InputError(f"--vary needs a count of 2 or more to include both ends, found '{axis}'")
            step = (high - low) / max(int(count) - 1, 1)
            grid[name], first[name] = accumulate(repeat(step, int(count) - 1), initial=low), low
        else:
            grid[name] = values.split(",")
            first[name] = grid[name][0]
    return grid, first
