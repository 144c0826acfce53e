"""The tree of commands."""

from typing import Annotated

import typer

from madd import __version__
from madd.cli import comparing, drawing, knowledge, logic, models, planning, policies, solving, sweeping
from madd.cli.command import group

app = group(
    """Find the best decisions under uncertainty.

    Try `madd solve example:greenhouse`. `madd COMMAND --help` lists a command's options.
    """
)
app.add_typer(solving.commands)
app.add_typer(sweeping.commands)
app.add_typer(policies.commands)
app.add_typer(comparing.commands)
app.add_typer(models.commands)
app.add_typer(drawing.commands)
logic.commands.add_typer(planning.commands)
app.add_typer(logic.commands, name="cpp")
app.add_typer(knowledge.commands, name="kb")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"madd {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
