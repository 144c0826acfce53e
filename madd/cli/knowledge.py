"""`madd kb`, and the option `--kb` of other commands."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from madd.cli.command import OUTPUT, Answer, command, group, table
from madd.runtime.errors import InputError
from madd.runtime.limits import MEGABYTE
from madd.runtime.text import counted

if TYPE_CHECKING:
    from madd.meta.knowledge import KnowledgeBase

commands = group("Look after knowledge bases, the files that --kb writes.")

Kb = Annotated[
    Path | None,
    typer.Option(
        "--kb",
        metavar="FILE",
        readable=False,
        callback=lambda path: path and os.path.expanduser(path),  # as the knowledge base will
        help="A file that keeps work for later runs to reuse. It is made if missing.",
    ),
    OUTPUT,
]
File = Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="A knowledge base.")]


@contextmanager
def knowledge_base(path: Path | None) -> Iterator["KnowledgeBase | None"]:
    """The knowledge base that `--kb` names, in use. Damage and failures to write become warnings."""
    if path is None:
        yield None
        return
    from madd.meta.knowledge import KnowledgeBase

    with KnowledgeBase(path, report=_warn).in_use() as kb:
        yield kb


def _warn(trouble: str) -> None:
    print(f"warning: {trouble}", file=sys.stderr)


@command(commands)
def info(
    file: File, check: Annotated[bool, typer.Option("--check", help="Verify every checksum.")] = False
) -> Answer:
    """Show what a knowledge base holds, and the time that it has saved."""
    from madd.meta.knowledge_base import maintenance

    found = maintenance.info(file, check)
    rows = {
        "format version": found["version"],
        "size": f"{_size(found['file_bytes'])} of a budget of {_size(found['budget'])}",
        "entries": _totals(found),
        **{f"  {ascii(kind)[1:-1]}": _totals(totals) for kind, totals in found["kinds"].items()},
        "damaged": found.get("damaged"),
    }
    return Answer(found, table(rows))


@command(commands)
def merge(
    into: Annotated[Path, typer.Argument(metavar="INTO", readable=False, help="Made if missing.")],
    sources: Annotated[list[Path], typer.Argument(metavar="FROM...", readable=False, help="Left unchanged.")],
) -> Answer:
    """Add the entries of other knowledge bases to one."""
    from madd.meta.knowledge_base import maintenance

    done = maintenance.merge(into, sources)
    labels = {"present": "already there", "damaged": "damaged, left out", "entries": "entries now"}
    return Answer(done, table({labels.get(name, name): f"{count:,}" for name, count in done.items()}))


@command(commands)
def prune(
    file: File,
    budget: Annotated[
        float | None, typer.Option(metavar="MB", help="The most that the file may take, from now on.")
    ] = None,
) -> Answer:
    """Remove damaged entries, and keep to the budget by evicting what saves least time per byte."""
    from madd.meta.knowledge_base import maintenance

    if budget is not None and not budget >= 0:
        raise InputError(f"--budget expects zero or more megabytes, found {budget:g}")
    done = maintenance.prune(file, None if budget is None else budget * MEGABYTE)
    rows = {
        "damaged, removed": f"{done['damaged']:,}",
        "evicted": f"{done['evicted']:,}",
        "entries now": f"{done['entries']:,}",
        "size": f"{_size(done['file_bytes'])}, from {_size(done['file_bytes'] + done['freed_bytes'])}",
    }
    return Answer(done, table(rows))


def _totals(totals: dict[str, Any]) -> str:
    made = f"{totals['entries']:,} in {_size(totals['bytes'])}, computed in {totals['seconds']:.2f} s"
    return f"{made}; reused {counted(totals['uses'], 'time')}, which saved {totals['seconds_saved']:.2f} s"


def _size(count: int) -> str:
    return f"{count / MEGABYTE:,.1f} MB" if count >= MEGABYTE else f"{count / 1024:,.1f} kB"
