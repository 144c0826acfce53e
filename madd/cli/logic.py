"""Commands for the logic of conformant probabilistic plans."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from madd.cli.command import OUTPUT, Answer, Model, Reading, command, group, table
from madd.cli.knowledge import Kb, knowledge_base
from madd.runtime.errors import InputError, Place
from madd.runtime.files import read_text, write_text

if TYPE_CHECKING:
    import cpp
    from cpp.deciding.validity import Witness

commands = group("Reason about conformant probabilistic plans.")


class Failure(StrEnum):
    LOSE = "lose"
    SKIP = "skip"
    CERTAIN = "certain"


Preconditions = Annotated[
    Failure,
    typer.Option(
        help="If an action cannot be executed in some possible states: their mass is lost, "
        "it does nothing there, or it needs its precondition to be certain."
    ),
]
Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "B{a b}(p) >= 0.9", or @FILE.')]
Goal = Annotated[str | None, typer.Option(metavar="FORMULA", help="Default: the model's goal.")]


def load_model(model: str, reading: Reading, preconditions: Failure) -> "cpp.Model":
    import cpp

    return reading.load(model, cpp.load, preconditions=preconditions.value)


def read_formula(text: str) -> "cpp.Formula":
    """The formula in the text, or in the file that `@FILE` names."""
    import cpp

    return cpp.parse(read_text(text[1:]), Place(text[1:])) if text.startswith("@") else cpp.parse(text)


@command(commands)
def check(
    model: Model,
    formula: Formula,
    reading: Reading,
    at: Annotated[
        str | None, typer.Option(metavar="STATE", help="A state's name, or its true atoms. Default: all.")
    ] = None,
    preconditions: Preconditions = Failure.LOSE,
    kb: Kb = None,
) -> Answer:
    """Say whether a formula holds at the states that are possible at first, and why."""
    parsed = read_formula(formula)
    loaded = load_model(model, reading, preconditions)
    with knowledge_base(kb) as known:
        found = loaded.explain(parsed, at)
    return Answer(found.to_json() | _reuse(known), str(found))


@command(commands)
def verify(
    model: Model,
    reading: Reading,
    plan: Annotated[
        list[str],
        typer.Option(metavar="ACTIONS", help='Such as "a b", or @FILE. Repeat it to compare plans.'),
    ],
    goal: Goal = None,
    criterion: Annotated[
        list[str] | None, typer.Option(metavar="FORMULA", help="A further goal to compare plans by.")
    ] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show the belief after each step.")] = False,
    preconditions: Preconditions = Failure.LOSE,
    kb: Kb = None,
) -> Answer:
    """Give the exact probability that a plan reaches a goal."""
    plans, wanted = list(map(_read_plan, plan)), None if goal is None else read_formula(goal)
    if trace and len(plans) > 1:
        raise InputError("--trace follows one plan, but several were given")
    loaded = load_model(model, reading, preconditions)
    data: dict[str, Any] = {}
    texts = []
    with knowledge_base(kb) as known:
        if len(plans) == 1:
            found = loaded.verify(plans[0], wanted)
            data, texts = found.to_json(), [str(found)]
        if len(plans) > 1 or criterion:
            compared = loaded.compare(plans, wanted, map(read_formula, criterion or ()))
            data |= compared.to_json()
            texts = [str(compared)]
        if trace:
            steps = loaded.trace(plans[0])
            data |= steps.to_json()
            texts.insert(0, str(steps))
    return Answer(data | _reuse(known), "\n\n".join(texts))


@command(commands)
def reduce(
    formula: Formula,
    latex: Annotated[bool, typer.Option("--latex", help="Write the result in LaTeX.")] = False,
) -> Answer:
    """Move every inequality out of the actions and belief terms around it."""
    import cpp

    reduced = cpp.reduce(read_formula(formula))
    data = {"formula": str(reduced)} | ({"latex": reduced.latex()} if latex else {})
    return Answer(data, data["latex" if latex else "formula"])


@command(commands)
def decide(
    formula: Formula,
    given: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FORMULA", help="A premise. Then 'valid' means that the premises entail FORMULA."
        ),
    ] = None,
) -> Answer:
    """Say whether a formula is valid, satisfiable or unsatisfiable, with a model and a countermodel."""
    import cpp

    parsed = read_formula(formula)
    decision = cpp.decide(cpp.all_of(map(read_formula, given)) >> parsed if given else parsed)
    texts: list[str] = [decision.verdict]
    if decision.model and decision.countermodel:
        texts += _listing(decision.model, True), _listing(decision.countermodel, False)
    return Answer(decision.to_json(), "\n\n".join(texts))


@command(commands)
def prove(
    formula: Formula,
    given: Annotated[
        list[str] | None, typer.Option(metavar="FORMULA", help="A premise, from which FORMULA is to follow.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="SCHEMA", help="A derived schema that the proof may not use.")
    ] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Give the proof in LaTeX.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the proof there."), OUTPUT] = None,
) -> Answer:
    """Find a derivation of a valid formula, or else a countermodel."""
    import cpp

    found = cpp.prove(read_formula(formula), map(read_formula, given or ()), without=without or ())
    if counter := found.countermodel:
        return Answer(found.to_json(), f"not valid, so there is no proof\n\n{_listing(counter, False)}")
    proof = (found.latex() if latex else found.proof) or ""
    return Answer(
        found.to_json() | ({"latex": proof} if latex else {}),
        f"valid\n\n{proof.rstrip()}",
        then=partial(write_text, out, proof) if out else None,
    )


@command(commands)
def proof(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A derivation, or example:NAME.")],
) -> Answer:
    """Check a Hilbert-style derivation."""
    import cpp

    outcome = cpp.read_proof(file)
    return Answer(outcome.to_json(), str(outcome))


for _each in commands.registered_commands:  # a formula may start with a minus sign, and then hold an h
    _each.context_settings = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def _read_plan(text: str) -> tuple[str, ...]:
    from cpp.syntax.parser import parse_plan

    if not text.startswith("@"):
        return parse_plan(text)
    return parse_plan(read_text(text[1:]), Place(text[1:]))


def _reuse(known: Any) -> dict[str, Any]:
    return {} if known is None else {"abr": known.counts}


def _listing(witness: "Witness", holds: bool) -> str:
    data = witness.model.to_json()
    rows = {}
    for state, labels in data["labels"].items():
        moves = (
            f"{action} -> " + ", ".join(f"{target} {p}" for target, p in outcomes.items())
            for action, outcomes in data["transitions"].get(state, {}).items()
        )
        belief = [f"belief {data['belief'][state]}"] if state in data["belief"] else []
        rows[f"  {state} {{{', '.join(labels)}}}"] = "; ".join([*belief, *moves])
    return f"{'model, true' if holds else 'countermodel, false'} at {witness.state}:\n{table(rows)}"
