"""`madd solve`."""

import math
import sys
from contextlib import nullcontext
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from pathlib import Path
from typing import Annotated, Any

import madd
from madd.cli.command import (
    BAD_INPUT,
    LIMIT_REACHED,
    OUTPUT,
    AllStates,
    Answer,
    Csv,
    Model,
    Query,
    Reading,
    Rules,
    command,
    failure,
    group,
    option,
    table,
)
from madd.cli.knowledge import Kb, knowledge_base
from madd.runtime import limits
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.text import columns, counted

commands = group()

_METHODS = (
    "explicit, symbolic, first-order, search or approximate. With meta, madd picks among the exact ones."
)
_SAVING_SECONDS = 10


@command(commands)
def solve(
    model: Model,
    reading: Reading,
    query: Query,
    all_states: AllStates = False,
    method: Annotated[str, option("NAME", _METHODS)] = "meta",
    seed: Annotated[int, option("N", "Fixes the random numbers of an approximate answer.")] = 0,
    kb: Kb = None,
    policy: Annotated[
        Path | None, option("FILE", "Write the policy: JSON, a .csv or .txt rules."), OUTPUT
    ] = None,
    rules: Rules = False,
    csv_file: Csv = None,
) -> Answer:
    """Find the optimal value and policy of an MDP."""
    watch = Stopwatch()
    mdp = reading.load(model)
    read = watch.seconds
    stopped = Answer({}, "")
    hidden = {"first action": None} if mdp.commands and mdp.commands.is_chain else {}  # a chain has no choice
    try:
        with knowledge_base(kb) as known:
            found = madd.solve(mdp, query=query, all_states=all_states, method=method, seed=seed, kb=known)
    except LimitReached as error:
        if (found := error.solution) is None:
            raise
        stopped = failure(str(error), error.best, LIMIT_REACHED)
    if not isinstance(found, madd.Solution):
        if rules or csv_file:
            raise InputError(
                "--rules and --csv need a policy, so give one --property that asks for an optimum"
            )
        return _checks(found, policy) if hasattr(found, "refused") else _check(found, read, policy, hidden)
    data: dict[str, Any] = (
        stopped.data | found.to_json() | {"seconds": {"read": read, "solve": found.seconds}}
    )
    head = {
        "model": mdp.name,
        "property": found.property,
        "objective": f"{found.direction} " * found.problem.is_opposite + describe(found),
    }
    rows = _simulated_rows(found) if found.episodes else _exact_rows(found)
    if stopped.status:
        rows["optimum"] = f"from {_outward(data['lower'], -1)} to {_outward(data['upper'], 1)}, proved"
    work = {
        "method": found.route + (f", {counted(len(found.changes), 'iteration')}" if found.changes else ""),
        "knowledge base": kb
        and f"{counted(found.abr.reused, 'result')} reused, {found.abr.computed:,} computed",
        "seconds": f"{read:.3f} to read, {found.seconds:.3f} to solve",
    }
    text = table(rows | head | work | hidden)
    if rules:
        data["rules"] = found.policy.rules()
        text += f"\n\n{data['rules'].rstrip()}"
    return Answer(data, text, stopped.status, then=lambda: _save(found, policy, csv_file))


def _check(found: Any, read: float, policy: Path | None, hidden: dict[str, None]) -> Answer:
    """The answer for one property of a PRISM or JANI model."""
    value, error = _verdict(found)
    rows = {"value": value, "first action": found.action, "error bound": error}
    rows |= {"model": found.model, "property": found.property}
    rows["seconds"] = f"{read:.3f} to read, {found.seconds:.3f} to solve"
    data = found.to_json() | {"seconds": {"read": read, "solve": found.seconds}}
    return Answer(data, table(rows | hidden), then=lambda: policy and found.policy.save(policy))


def _checks(found: Any, policy: Path | None) -> Answer:
    """The answer for several properties. If one was refused, the status says so."""
    rows = [
        (name, *(("refused", None) if name in found.refused else _verdict(found[name]))) for name in found
    ]
    text, errors = columns([("property", "value", "error bound"), *rows]), []
    for error in found.refused.values():
        print(f"madd: {error}", file=sys.stderr)
    if found.refused:
        errors.append(f"{counted(len(found.refused), 'property', 'properties')} could not be checked")
    if policy:
        errors.append("a policy belongs to one property; name it with --property")
    if not errors:
        return Answer(found.to_json(), text)
    return Answer(found.to_json() | failure("; ".join(errors), {}, BAD_INPUT).data, text, BAD_INPUT)


def _verdict(check: Any) -> tuple[str | None, str | None]:
    """A property's value, and its error bound if it has one."""
    is_truth = isinstance(check.value, bool)
    value = str(check.value).lower() if is_truth else rounded(check.value, check.error_bound)
    return value, bound(check.error_bound) if check.to_json()["error_bound"] else None


def _save(found: Any, path: Path | None, csv_file: Path | None) -> None:
    """A simulated policy is small, and comes when the time may be up."""
    with limits.grace(_SAVING_SECONDS, megabytes=64) if found.episodes else nullcontext():
        if path:
            found.policy.save(path)
        if csv_file:
            found.to_csv(csv_file)


def _simulated_rows(found: Any) -> dict[str, str | None]:
    low, high = found.interval
    return {
        "value": f"{found.value:.6g} (the mean of {counted(found.episodes, 'fresh episode')})",
        "95% interval": f"{low:.6g} to {high:.6g}",
        "unfinished": found.unfinished
        and f"{found.unfinished:,} (cut off; the interval allows for the rest)",
        "goal rate": None if found.goal_rate is None else f"{found.goal_rate:.4g}",
        "optimum bound": f"{_outward(found.optimum_bound, found.problem.sign)} (no policy can beat it)",
        "first action": found.action,
        "policy": str(found.policy),
    }


def _outward(bound: float, sign: int) -> str:
    """Six digits, rounded so that the bound still holds."""
    rounding = Context(6, ROUND_CEILING if sign > 0 else ROUND_FLOOR)
    return f"{float(rounding.create_decimal(repr(bound))):g}"


def _exact_rows(found: Any) -> dict[str, str | None]:
    rows = {
        "value": rounded(found.value, found.start_error_bound),
        "reason": found.reason,
        "first action": found.action,
        **value_rows(found),
        "policy's loss": None,
        "exact": "yes: the optimum was within reach" if found.exact else None,
    }
    allowed = found.problem.tolerance * (max(1, abs(found.value or 0)) if found.problem.is_checked else 1)
    coarse = "(floating point allows no closer bound for this model)"
    if rows["error bound"] and found.error_bound > allowed:
        rows["error bound"] = f"{bound(found.error_bound)} {coarse}"
    if rows["error bound"] and found.loss_bound > allowed:
        rows["policy's loss"] = f"at most {bound(found.loss_bound)} {coarse}"
    return rows


def describe(problem: Any) -> str:
    horizon = "" if problem.horizon is None else f", horizon {problem.horizon}"
    discount = "" if problem.discount == 1 else f", discount {problem.discount:.16g}"
    return f"{problem.objective}{horizon}{discount}"


def value_rows(found: Any) -> dict[str, str | None]:
    """What a solution and an evaluation say beside the value of the start."""
    chance, has_bound = found.goal_probability, found.to_json()["error_bound"] is not None
    never = chance == 0 and f"0 (the goal is not reached within {counted(found.horizon, 'step')})"
    return {
        "goal probability": None if chance is None else never or f"{chance:.10g}",
        **{
            f"{name} value": rounded(getattr(found, name), found.error_bound)
            for name in ("min", "max", "mean")
        },
        "error bound": bound(found.error_bound) if has_bound else None,
    }


def rounded(value: float | None, error: float) -> str | None:
    """A value in as few digits as move it by at most a twentieth of its error."""
    if value is None:
        return None
    forms = (float(f"{value:.{digits}g}") for digits in range(1, 17))
    near = (x for x in (0.0, *forms) if abs(x - value) <= error / 20 < math.inf)
    return repr(next(near, float(value))).removesuffix(".0")


def bound(error: float) -> str:
    """An error bound, rounded up so that it holds of the `rounded` value too."""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(1.05 * error)):.1e}"
