"""The first verdict that holds for two models, with its proof."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from madd.mdp.matching.graph import Graph
from madd.mdp.matching.renaming import Prover, Renaming, labelling
from madd.mdp.matching.search import OutOfBudget, find_mapping, within
from madd.runtime import limits
from madd.runtime.errors import InputError, LimitReached, MemoryLimit
from madd.similarity.bisimulation import Lumped, is_proved, refinements
from madd.similarity.bridges import Bridge, Listed, Renamed
from madd.similarity.profile import Profile
from madd.similarity.score import score
from madd.similarity.wording import brief, counted

Verdict = Literal[
    "identical", "isomorphic", "same-class", "same-meta-class", "homomorphic", "different", "undecided"
]
SAME_SHAPES = ("identical", "isomorphic", "same-class", "same-meta-class")
SAME_PROBLEM = ("identical", "isomorphic", "homomorphic")

BUDGET = 60.0  # seconds
MAX_STATES = 100_000
_FEW_STATES = 4096  # that are listed before the values of the starts are compared
_GLIMPSE = 6  # steps


@dataclass(frozen=True)
class Effort:
    budget: float = BUDGET
    max_states: int = MAX_STATES

    def __post_init__(self) -> None:
        for name, amount in (("a budget", self.budget), ("a number of states", self.max_states)):
            if not (isinstance(amount, Real) and amount >= 0):
                raise InputError(f"expected {name} of zero or more, found {amount!r}")


@dataclass(frozen=True)
class Finding:
    """`mapping` is between the `graphs`, and `reason` says why there is, or is not, a common reduction."""

    verdict: Verdict
    reason: str = ""
    bridge: Bridge | None = None
    graphs: tuple[Graph, ...] = ()
    mapping: Renaming | None = None
    notes: tuple[str, ...] = ()

    def similarity(self, a: Profile, b: Profile) -> float:
        return 1.0 if self.verdict in SAME_SHAPES else score(a.graph, a.features, b.graph, b.features)


def decide(a: Profile, b: Profile, effort: Effort) -> Finding:
    try:
        return within(effort.budget, lambda: _renaming(a, b) or _reducing(a, b) or _merging(a, b, effort))
    except OutOfBudget:
        return Finding("undecided", f"the search used up its budget of {effort.budget:g} s")
    except LimitReached as error:
        error.best["verdict"] = "undecided"
        raise


def _renaming(a: Profile, b: Profile) -> Finding | None:
    is_normal = a.graph.form.is_normal and b.graph.form.is_normal
    graphs = (a.graph, b.graph) if is_normal else (a.written, b.written)
    if graphs[0].fingerprint != graphs[1].fingerprint:
        return None
    for verdict, mapping in _candidates(*graphs):
        if mapping is not None:
            return Finding(verdict, "", Renamed.of(a.mdp, b.mdp, mapping), graphs, mapping)
    return None


def _candidates(a: Graph, b: Graph) -> Iterator[tuple[Verdict, Renaming | None]]:
    yield "identical", _by_name(a, b, numbers=True)
    yield "isomorphic", find_mapping(a, b, numbers=True)
    yield "same-class", _by_name(a, b, numbers=False)
    yield "same-meta-class", find_mapping(a, b, numbers=False)


def _by_name(a: Graph, b: Graph, numbers: bool) -> Renaming | None:
    names = Renaming.by_name(a.form.variables, b.form.variables)
    proved = names and Prover(b.form, labelling(a.form, b.form) if numbers else None)(a.form, names)
    return proved if proved and all(x == y for x, y in proved.actions.items()) else None


def _reducing(a: Profile, b: Profile) -> Finding | None:
    if not (a.reduction.changes or b.reduction.changes):
        return None
    if (mapping := find_mapping(a.reduced, b.reduced, numbers=True)) is None:
        return None
    bridge = Renamed.of(a.mdp, b.mdp, mapping, (a.reduction.kept_for, b.reduction.kept_for))
    steps = [f"{step} in {side}" for side, each in zip("AB", (a, b)) for step in each.reduction.steps()]
    reason = f"they are isomorphic with {' and '.join(steps)}"
    return Finding("homomorphic", reason, bridge, (a.reduced, b.reduced), mapping)


def _merging(a: Profile, b: Profile, effort: Effort) -> Finding:
    """Whether the reachable states are bisimilar. Cheap refutations come before long lists."""
    few = min(_FEW_STATES, effort.max_states)
    if reason := _unearned(a, b, "AB") or _unearned(b, a, "BA"):
        return _different(a, b, reason)
    resemble = a.numbers.resembles(b.numbers)
    try:
        if found := _bisimilar(a, b, few) or (_bisimilar(a, b, effort.max_states) if resemble else None):
            return found
        if reason := _starts_differ(a, b, few):
            return _different(a, b, reason)
        if found := _bisimilar(a, b, effort.max_states):
            return found
    except MemoryLimit:
        return Finding("undecided", "their reachable states do not fit in memory")
    untried = f"the reachable states are too many to list within the limit of {effort.max_states:,}"
    # Models beyond the default limit are compared as factored ones, unless they look like two encodings.
    if effort.max_states < MAX_STATES or (_encoding(a) != _encoding(b) and resemble):
        return Finding("undecided", f"no renaming makes them one, but merging states might, and {untried}")
    return _different(a, b, "", (f"Merging states was not tried, as {untried}.",))


def _encoding(profile: Profile) -> tuple[list[int], int]:
    return sorted(x.arity for x in profile.mdp.variables), len(profile.mdp.actions)


def _different(a: Profile, b: Profile, reason: str, notes: tuple[str, ...] = ()) -> Finding:
    if not (a.graph.form.is_normal and b.graph.form.is_normal) and _encoding(a) == _encoding(b):
        return Finding(
            "undecided", "they differ as written, and a function is too large to put in normal form"
        )
    return Finding("different", reason, notes=notes)


def _unearned(a: Profile, b: Profile, sides: str) -> str | None:
    for reward, step in a.walk.earned.items():
        if b.numbers.rules_out(reward):
            return f"{sides[0]} can earn {reward:.10g} in step {step}, which no step of {sides[1]} earns"
    return None


def _starts_differ(a: Profile, b: Profile, most: int) -> str | None:
    for steps in range(1, _GLIMPSE + 1) if a.may_fit(most) and b.may_fit(most) else ():
        limits.check()
        if (mine := a.lister.best_totals(most, steps)) is None:
            break
        if (theirs := b.lister.best_totals(most, steps)) is None:
            break
        if not np.isclose(mine, theirs, rtol=1e-7, atol=1e-7):
            return (
                f"the best expected reward over {counted(steps, 'step')} from the start "
                f"is {mine:.10g} in A and {theirs:.10g} in B"
            )
    return None


def _bisimilar(a: Profile, b: Profile, most: int) -> Finding | None:
    """None if the states cannot be listed."""
    if not (b.may_fit(most) and (mine := a.listing(most)) and (theirs := b.listing(most))):
        return None
    for steps, lumps in enumerate(refinements((mine, theirs)), 1):
        if reason := _unmatched(lumps, "AB", steps) or _unmatched(lumps[::-1], "BA", steps):
            return _different(a, b, reason)
    if not is_proved(lumps):
        return Finding("undecided", "whether they reduce to one model hangs on differences of about 1e-9")
    reason = (
        f"the {counted(len(mine), 'reachable state')} of A and the {len(theirs):,} of B "
        f"merge into the same {lumps[0].count:,}"
    )
    return Finding("homomorphic", reason, Listed(a.mdp, b.mdp, *lumps))


def _unmatched(lumps: list[Lumped], sides: str, steps: int) -> str | None:
    here, there = lumps
    alone = np.flatnonzero(there.representatives[here.blocks] < 0)
    if not len(alone):
        return None
    state = brief(here.listing.route.lowering.variables, here.listing.rows[alone[0]])
    which = "start" if alone[0] == 0 and here.listing.mdp.initial_state else f"state {state}"
    return f"no reachable state of {sides[1]} behaves like the {which} of {sides[0]} for {counted(steps, 'step')}"
