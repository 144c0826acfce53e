"""Commands that compare and reduce models."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

import madd
from madd.cli.command import OUTPUT, Answer, Csv, Model, Query, Reading, command, group, table
from madd.cli.knowledge import Kb, knowledge_base
from madd.cli.workers import Jobs, Scheduler, executor_for
from madd.runtime import limits
from madd.runtime.clock import Stopwatch, setting_up
from madd.runtime.errors import InputError
from madd.runtime.text import columns, counted

if TYPE_CHECKING:
    from madd import Comparison, MotifTransfer, Similarities, Transfer

commands = group("")

MaxStates = Annotated[
    int | None,
    typer.Option(metavar="N", help="Merge states in models with up to N reachable ones. Default: 100000."),
]
_ROWS = 20


@command(commands)
def compare(
    models: Annotated[list[str], typer.Argument(metavar="MODEL MODEL...", help="Two or more models.")],
    reading: Reading,
    query: Query,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report with figures."), OUTPUT
    ] = None,
    transfer: Annotated[
        bool, typer.Option("--transfer", help="Learn in the first model, and act on that in the second.")
    ] = False,
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Only rank the other models by nearness to the first.")
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Call a pair undecided after this much counted work. Default: 60."
        ),
    ] = None,
    max_states: MaxStates = None,
    csv_file: Csv = None,
    kb: Kb = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> Answer:
    """Say what models have in common, and whether they are one problem in disguise."""
    from madd.similarity.wording import distinct

    if len(models) < 2:
        raise InputError("expected two or more models to compare, found one")
    if transfer and (len(models) > 2 or nearest):
        raise InputError("--transfer needs just two models, and no --nearest")
    if kb and not transfer:
        raise InputError("--kb holds the abstract results of solving, so it needs --transfer")
    if nearest and (report or csv_file):
        raise InputError("--nearest writes no report or table; leave it out for a report on all pairs")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report expects a file name that ends in .html, found '{report}'")
    watch, options = Stopwatch(), _given(budget=budget, max_states=max_states)
    named = dict(zip(distinct(models), (reading.load(each).asking(query) for each in models)))
    read, (first, *others) = watch.seconds, named.items()

    result: Comparison | Similarities
    if nearest:
        with executor_for(jobs, scheduler) as executor:
            ranking = madd.nearest(first[1], dict(others), executor=executor, **options)
        data: dict[str, Any] = {"model": first[0], "nearest": ranking}
        text = columns([(each.name, f"{each.similarity:.3f}", each.verdict, each.reason) for each in ranking])
    elif len(others) == 1:
        result = madd.compare(first[1], others[0][1], **options)
        with knowledge_base(kb) as known:
            carried = result.transfer(kb=known, measure=True) if transfer and result.can_transfer else None
        data = result.to_json() | ({"transfer": carried and carried.to_json()} if transfer else {})
        outcome = _transfer(carried) if carried else result.try_transfer(0)[1] if transfer else ""
        text = "\n\n".join(filter(None, [*_pair(result), outcome]))
    else:
        with executor_for(jobs, scheduler) as executor:
            result = madd.compare_all(named, executor=executor, **options)
        data, text = result.to_json(), _many(result)

    def write() -> None:
        if csv_file:
            result.to_csv(csv_file)
        if not report:
            return
        with setting_up():
            from viz.reports.page import TRANSFER_SECONDS, write_report
        write_report(result, report, transfer_seconds=min(TRANSFER_SECONDS, limits.seconds_left() / 2))

    data["seconds"] = {"read": read, "compare": watch.seconds - read}
    return Answer(data, text, then=write)


@command(commands)
def minimize(model: Model, reading: Reading, query: Query, max_states: MaxStates = None) -> Answer:
    """Merge the states and actions that behave alike, and list the model's symmetries."""
    from madd.similarity.wording import listed

    mdp = reading.load(model).asking(query)
    found, group = madd.minimize(mdp, **_given(max_states=max_states)), madd.symmetries(mdp)
    data = found.to_json() | {"symmetries": group.to_json()}
    rows = {x: ", ".join(counted(n, noun[:-1]) for noun, n in data[x].items()) for x in ("before", "after")}
    rows |= {
        "steps": "; ".join(found.steps) or "none",
        "symmetries": f"{counted(group.order, 'renaming')}, counting the identity",
    }
    orbits = _section("variables that can stand in for each other", [[listed(x, 12)] for x in group.orbits])
    cycles = _section(
        "renamings that generate the others, as cycles", [[str(each)] for each in group.generators]
    )
    return Answer(data, "\n\n".join(filter(None, [table(rows), orbits, cycles])))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _section(heading: str, rows: list[list[Any]]) -> str:
    if not rows:
        return ""
    more = [f"and {len(rows) - _ROWS:,} more (see --json)"] if len(rows) > _ROWS else []
    return "\n  ".join([heading, *columns(rows[:_ROWS]).split("\n"), *more])


def _pair(result: "Comparison") -> list[str]:
    """What the models share comes first, and then the verdict with its evidence."""
    from madd.similarity.wording import listed, value_changes

    facts: dict[str, Any] = {"verdict": result.verdict, "similarity": f"{result.similarity:.3f}"}
    same_family = "yes" if result.same_family else "no"
    facts |= {"same family": result.partial and same_family, "reason": result.reason}
    for name, (a, b, same) in result.settings.items():
        if same is False:
            both = f"{'none' if a is None else a} in A, {'none' if b is None else b} in B"
            facts[name] = "the starts do not correspond" if a == b else both
    sections, heading = [result.summary, table(facts)], "variables of A and of B"
    if part := result.partial:
        sections[1:1] = _motifs(result)
        heading = f"the largest part found in both, with {part.matched} of the {part.parts} variables that count in A"
    if result.verdict not in ("identical", "same-class"):
        images = result.variables.items()
        sections += [
            _section(
                heading, [[x, "->", y, value_changes(result.values.get(x, {}), "->")] for x, y in images]
            ),
            _section("actions of A and of B", [[a, "->", b] for a, b in result.actions.items()]),
            _section("some states of A and of B", [[each.a, "->", each.b] for each in result.states[:_ROWS]]),
        ]
    numbers = [
        [
            what,
            f"{a:.15g}",
            "->",
            f"{b:.15g}",
            where and f"where {where}",
            f"under {listed(actions, 2)}" if actions else "",
        ]
        for what, where, actions, a, b in result.differences
    ]
    return [*sections, _section("numbers that differ, in A and in B", numbers)]


def _motifs(result: "Comparison") -> Iterator[str]:
    from madd.similarity.wording import listed

    for motif in result.motifs[:_ROWS]:
        rules = "the same rule in both" if motif.match == "rule" else "the rules differ in other ways"
        members = [f"in A: {listed(motif.a, 3)}", f"in B: {listed(motif.b, 3)}"]
        yield "\n  ".join([f"shared motif: {motif.name} ({rules})", *wrap(motif.description, 100), *members])
    left = [[f"in {side}: {listed(names, 3)}"] for side, names in zip("AB", result.left_over) if names]
    yield _section("variables in no shared motif", left if result.motifs else [])


def _transfer(found: "Transfer | MotifTransfer") -> str:
    rows, doing = {}, "solving B"
    if not isinstance(found, madd.Transfer):
        returns = {"transfer": found.value, **found.baselines, found.yardstick: found.optimum}
        rows, doing = {label: f"{value:.6g}" for label, value in returns.items()}, "making the policy of B"
    for label, work in (("alone", found.cold), ("after A", found.warm)):
        assert work is not None
        rows[f"{doing} {label}"] = (
            f"{counted(work.computed, 'abstract result')} computed, {work.seconds:.3f} s"
        )
    return f"{found.summary}\n{table(rows)}"


def _many(result: "Similarities") -> str:
    rows: list[list[Any]] = [["family", "model", "nearest", "", "nearest in another family", "", ""]]
    for number, family in enumerate(result.families, 1):
        for name in family:
            near, far = result.nearest(name), result.nearest_outside(name)
            outside = [far.name, f"{far.similarity:.3f}", far.reason] if far else ["none", "", ""]
            rows.append([number, name, near.name, f"{near.similarity:.3f} {near.verdict}", *outside])
    sections = [result.summary, columns(rows)]
    if len(result.models) <= _ROWS // 2:
        numbers = range(1, len(result.models) + 1)
        matrix = [
            [i, name, *(f"{x:.2f}" for x in row)]
            for i, name, row in zip(numbers, result.models, result.similarity)
        ]
        sections.append(columns([["", "similarity", *numbers], *matrix]))
    return "\n\n".join(sections)
