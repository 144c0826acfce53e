"""Commands that describe, convert and list models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import madd
from madd.cli.command import OUTPUT, Answer, Model, Query, Reading, command, group, option, table
from madd.runtime.text import amount
from madd.runtime.work import SECOND, optional

commands = group()

_LISTING = 2 * SECOND
_PRINTABLE = 10**4000  # Python neither writes nor reads much longer integers


@command(commands)
def info(model: Model, reading: Reading) -> Answer:
    """Describe a model without solving it."""
    from madd.model.expressions.joint_actions import count_joint_actions

    mdp = reading.load(model)
    terms = mdp.description
    is_listed = not (mdp.is_unlisted or mdp.commands) or mdp.is_listable(_LISTING)
    distinct = set(mdp.diagrams() if is_listed else ())
    shapes = {diagram.shape for diagram in distinct}
    counts = {
        "first_order": len(distinct),
        "second_order": len(shapes),
        "third_order": len({x.meta for x in shapes}),
    }
    initial = (
        "none" if mdp.initial is None else "a distribution" if mdp.initial_state is None else "one state"
    )
    states = amount(mdp.states)
    reachable = _count_reachable(mdp.commands) if mdp.commands else None
    data: dict[str, Any] = {
        "name": mdp.name,
        "variables": {x: _values(x.values) for x in mdp.variables},
        "states": mdp.states if mdp.states < _PRINTABLE else states,
        **({} if reachable is None else {"reachable_states": reachable}),
        "actions": [action.name for action in mdp.actions] if is_listed or mdp.commands else None,
        "action_variables": {x: list(x.values) for x in terms.controls.values()} if terms else {},
        "objective": mdp.objective,
        "horizon": mdp.horizon,
        "discount": float(mdp.discount),
        "initial": initial,
        "labels": list(mdp.labels),
        "rewards": list(mdp.rewards),
        "properties": list(getattr(mdp, "properties", ())),
        "diagrams": counts if is_listed else None,
    }
    actions = _some(data["actions"])
    if terms and not is_listed:
        count = count_joint_actions(terms, _LISTING)
        actions = "not listed" if count is None else f"up to {amount(count)}, not listed"
    diagrams = "{first_order:,} different ones, in {third_order:,} shapes ({second_order:,} if names count)"
    rows = {
        "name": mdp.name,
        "variables": _some(mdp.variables),
        "states": states,
        "reachable states": None if reachable is None else amount(reachable, 10**30),
        "actions": actions,
        "action variables": None if is_listed else _some(list(data["action_variables"])),
        **{key: data[key] for key in ("objective", "horizon", "discount", "initial")},
        **{key: _some(data[key]) for key in ("labels", "rewards", "properties")},
        "diagrams": diagrams.format(**counts) if is_listed else "too large or too many to make quickly",
    }
    return Answer(data, table(rows))


def _count_reachable(system: Any) -> int | None:
    from madd.statespace.symbolic.relations import count_reachable

    return optional(_LISTING, lambda: count_reachable(system))


def _values(values: Any) -> Any:
    return {"from": values[0], "to": values[-1]} if isinstance(values, range) else list(values)


@command(commands)
def convert(
    model: Model,
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A .spudd, .dat, .prism, .nm or .pm file."), OUTPUT
    ],
    reading: Reading,
    query: Query,
    format: Annotated[str | None, option("NAME", "spudd or prism, whatever the suffix.")] = None,
) -> Answer:
    """Write a model as SPUDD or PRISM, to check its value with another tool."""
    mdp = reading.load(model)
    export = madd.save(mdp, out, format=format, query=query)
    data = {"model": mdp.name, "file": out} | export.to_json()
    return Answer(data, table({"wrote": f"{out} ({len(export.text):,} bytes)", "property": export.property}))


@command(commands)
def examples() -> Answer:
    """List the bundled models."""
    from madd.formats.examples import PREFIX, bundled, describe

    found = {PREFIX + name: describe(path) for name, path in bundled().items()}
    return Answer({"examples": found}, table(found))


def _some(names: Sequence[str] | None) -> str | None:
    return f"{len(names):,}: {', '.join(names[:6])}{', ...' * (len(names) > 6)}" if names else None
