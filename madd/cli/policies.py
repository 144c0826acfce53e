"""`madd simulate` and `madd evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import madd
from madd.cli.command import Answer, Csv, Model, Query, Reading, command, group, table
from madd.cli.knowledge import Kb, knowledge_base
from madd.cli.solving import describe, rounded, value_rows
from madd.runtime import limits
from madd.runtime.errors import InputError, LimitReached, TimeLimit
from madd.runtime.notes import tell

commands = group("")

_SOLVING_SECONDS = 10.0

Action = Annotated[str | None, typer.Option(metavar="NAME", help="Take this action in every state.")]


def _is_action(mdp: Any, name: str) -> bool:
    terms = mdp.description
    try:
        terms.control_variables.row(name) if terms and terms.controls else mdp.action(name)
    except InputError:
        return False
    return True


def _given(mdp: Any, file: str | None, action: str | None) -> tuple[Any, str]:
    """The policy that the options name, and what to call it."""
    if action is not None and file is None:
        return action, f"always {action}"
    if file is None or action is not None:
        raise InputError("expected either --policy or --action")
    if not Path(file).exists() and _is_action(mdp, file):
        return _given(mdp, None, file)
    if file in ("random", "optimal") and not Path(file).exists():
        raise InputError(f"the {file} policy is for `madd {'simulate' if file == 'random' else 'solve'}`")
    return madd.Policy.load(file), file


@command(commands)
def simulate(
    model: Model,
    reading: Reading,
    query: Query,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A saved policy, or optimal, or random. Default: optimal if found within 10 s, else random.",
        ),
    ] = None,
    action: Action = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="How many episodes to run.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same episodes.")] = 0,
    confidence: Annotated[float, typer.Option(metavar="P", help="The confidence of the interval.")] = 0.95,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="Cut episodes off here. Default: the horizon, or 10,000.")
    ] = None,
    show: Annotated[
        int, typer.Option(metavar="N", min=0, help="Print the first N episodes, step by step.")
    ] = 0,
    csv_file: Csv = None,
    kb: Kb = None,
) -> Answer:
    """Run a policy, and estimate its value with a confidence interval."""
    from madd.api import solving
    from madd.model.expressions.drafts import TooLarge
    from madd.policies.simulation import RANDOM

    mdp, notes = reading.load(model), []
    followed, label, optimum = None, RANDOM, None
    if action is not None or policy not in (None, "optimal", RANDOM):
        followed, label = _given(mdp, policy, action)
    elif policy != RANDOM:
        try:
            with knowledge_base(kb) as known, limits.limits(None if policy else _SOLVING_SECONDS):
                followed, label = solving.optimum(mdp, query, known), "optimal"
            optimum = followed.mean if followed.value is None else followed.value
        except (LimitReached, TooLarge) as error:
            if policy or limits.seconds_left() <= 0:
                raise
            within = f"{_SOLVING_SECONDS:g} s" if isinstance(error, TimeLimit) else "the solver's limits"
            notes.append(
                f"no optimal policy was found within {within}, so actions were picked at random; "
                "--policy optimal solves for as long as it takes"
            )
    found = madd.simulate(
        mdp,
        followed,
        episodes=episodes,
        seed=seed,
        confidence=confidence,
        max_steps=max_steps,
        record=show,
        query=query,
    )
    if mdp.initial is None:
        notes.append("the model has no initial state, so episodes started uniformly at random")
    if found.unfinished:
        notes.append(
            f"{found.unfinished:,} episodes were cut off after {found.steps.max():,} steps; the mean counts what "
            "they had earned by then, and the interval allows for the rest (see --max-steps)"
        )
    tell(notes)
    data = {"model": mdp.name, "policy": label, "optimal_value": optimum, "seed": seed} | found.to_json()
    rows = {
        "mean": f"{found.mean:.6g}",
        f"{100 * confidence:g}% interval": "{:.6g} to {:.6g}".format(*found.interval),
        "optimal value": optimum,
        "reached the goal": None if found.goal_rate is None else f"{found.goal_rate:.1%}",
        "episodes": f"{episodes:,} of {found.mean_steps:.4g} steps on average, seed {seed}",
        "policy": label,
        "model": mdp.name,
        "objective": describe(found),
    }
    shown = [f"episode {number}\n{episode}" for number, episode in enumerate(found.recorded)]
    text = "\n\n".join([*shown, table(rows)])
    return Answer(data, text, then=lambda: found.to_csv(csv_file, steps=show > 0) if csv_file else None)


@command(commands)
def evaluate(
    model: Model,
    reading: Reading,
    query: Query,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="A policy that solve saved as JSON.")
    ] = None,
    action: Action = None,
    all_states: Annotated[bool, typer.Option("--all-states", help="Start from every state.")] = False,
    csv_file: Csv = None,
) -> Answer:
    """Find the exact value of a given policy."""
    mdp = reading.load(model)
    followed, label = _given(mdp, policy, action)
    found = madd.evaluate(mdp, followed, query=query, all_states=all_states)
    data = {"model": mdp.name, "policy": label} | found.to_json()
    rows = {"value": rounded(found.value, found.error_bound)} | value_rows(found)
    text = table(rows | {"policy": label, "model": mdp.name, "objective": describe(found)})
    return Answer(data, text, then=lambda: found.to_csv(csv_file) if csv_file else None)
