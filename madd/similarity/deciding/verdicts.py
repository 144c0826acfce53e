"""The first verdict that holds for two models, with its proof."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Literal

from madd.runtime.errors import InputError, LimitReached, MemoryLimit
from madd.runtime.text import counted
from madd.runtime.work import SECOND, attempt
from madd.similarity.deciding import refutations
from madd.similarity.deciding.lookahead import by_lookahead
from madd.similarity.deciding.profile import Profile
from madd.similarity.differences import differences, fit_but_for_ties
from madd.similarity.matching.closeness import TOLERANCE
from madd.similarity.matching.graph import Graph
from madd.similarity.matching.renaming import Prover, Renaming, labelling
from madd.similarity.matching.search import find_mapping
from madd.similarity.reducing.bisimulation import refinements
from madd.similarity.reducing.maps import Merged, ModelMap, Renamed
from madd.similarity.wording import too_many

Verdict = Literal[
    "identical", "isomorphic", "same-class", "same-meta-class", "homomorphic", "different", "undecided"
]
SAME_SHAPES: tuple[Verdict, ...] = ("identical", "isomorphic", "same-class", "same-meta-class")
SAME_PROBLEM = ("identical", "isomorphic", "homomorphic")
PROVED = (*SAME_PROBLEM, "same-class", "same-meta-class")  # the nearest first

BUDGET = 60.0  # seconds of counted work
MAX_STATES = 100_000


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
    model_map: ModelMap | None = None
    graphs: tuple[Graph, ...] = ()
    mapping: Renaming | None = None
    no_renaming: bool = False  # whether it is proved that none takes the one's shapes to the other's


def decide(a: Profile, b: Profile, effort: Effort) -> Finding:
    def first_that_holds() -> Finding:
        return _renaming(a, b) or _tying(a, b) or _reducing(a, b) or _merging(a, b, effort.max_states)

    try:
        found = attempt(effort.budget * SECOND, first_that_holds)
    except LimitReached as error:
        error.best["verdict"] = "undecided"
        raise
    return found or Finding(
        "undecided", f"the search used up its budget of {effort.budget:g} s of counted work"
    )


def _renaming(a: Profile, b: Profile) -> Finding | None:
    is_normal = a.form.is_normal and b.form.is_normal
    graphs = (a.graph, b.graph) if is_normal else (a.written(TOLERANCE), b.written(TOLERANCE))
    if graphs[0].fingerprint != graphs[1].fingerprint:
        return None
    for verdict, (numbers, search) in zip(SAME_SHAPES, product((True, False), (_by_name, find_mapping))):
        if mapping := search(*graphs, numbers):
            return Finding(verdict, "", Renamed.of(a.mdp, b.mdp, mapping), graphs, mapping)
    return None


def _by_name(a: Graph, b: Graph, numbers: bool) -> Renaming | None:
    names = Renaming.by_name(a.form.variables, b.form.variables)
    proved = names and Prover(b.form, labelling(a.form, b.form) if numbers else None)(a.form, names)
    return proved if proved and all(x == y for x, y in proved.actions.items()) else None


def _tying(a: Profile, b: Profile) -> Finding | None:
    """Members of one class whose shapes differ, as numbers happen to be equal or to cancel in one of them."""
    actions = {name: name for name in a.mdp.action_names}
    if actions.keys() != set(b.mdp.action_names) or not Renaming.by_name(a.mdp.variables, b.mdp.variables):
        return None

    def pairs() -> Iterator[tuple[Graph, Graph]]:
        if a.form.is_normal and b.form.is_normal:
            yield a.graph, b.graph
        yield a.written(0), b.written(0)  # with no two numbers taken for one

    for mine, theirs in pairs():
        names = Renaming.by_name(mine.form.variables, theirs.form.variables)
        if names and fit_but_for_ties(mine.form, theirs.form, mapping := replace(names, actions=actions)):
            model_map = Renamed.of(a.mdp, b.mdp, mapping)
            if not differences(mine.form, theirs.form, mapping):
                return Finding("identical", "", model_map, (mine, theirs), mapping)
            reason = "their shapes differ only where numbers coincide or cancel in one of them"
            return Finding("same-class", reason, model_map, (mine, theirs), mapping)
    return None


def _reducing(a: Profile, b: Profile) -> Finding | None:
    if not (a.reduction.steps or b.reduction.steps):
        return None
    if (mapping := find_mapping(a.reduced, b.reduced, numbers=True)) is None:
        return None
    model_map = Renamed.of(a.mdp, b.mdp, mapping, (a.reduction.kept_for, b.reduction.kept_for))
    steps = [f"{step} in {side}" for side, each in zip("AB", (a, b)) for step in each.reduction.steps]
    reason = f"they are isomorphic with {' and '.join(steps)}"
    return Finding("homomorphic", reason, model_map, (a.reduced, b.reduced), mapping)


def _merging(a: Profile, b: Profile, most: int) -> Finding:
    """Whether the reachable states are bisimilar. Cheap refutations come before long explorations."""
    few = min(refutations.FEW_STATES, most)

    def refuted(refutation: Callable[..., str | None], *limit: int) -> Finding | None:
        reason = refutation(a, b, "AB", *limit) or refutation(b, a, "BA", *limit)
        return None if reason is None else _different(a, b, reason)

    try:
        found = (
            refuted(refutations.by_reward)
            or refuted(refutations.by_offers)
            or _bisimilar(a, b, few)
            or refuted(refutations.by_first_steps, few)
            or refuted(by_lookahead)
            or _bisimilar(a, b, most)
            or refuted(refutations.by_goal, most)
            or refuted(refutations.by_chances, most)
            or refuted(refutations.by_first_steps, most)
            or refuted(refutations.by_values)
        )
        obstacle = too_many(most)
    except MemoryLimit:
        found, obstacle = None, "the reachable states do not fit in memory"
    reason = f"merging states might make them one, and {obstacle}"
    return found or Finding("undecided", reason, no_renaming=_is_settled(a.graph, b.graph))


def _is_settled(a: Graph, b: Graph) -> bool:
    """Whether it proves anything that the search found no renaming."""
    sizes = [(sorted(x.arity for x in g.form.mdp.variables), len(g.form.mdp.actions)) for g in (a, b)]
    return (a.form.is_normal and b.form.is_normal) or sizes[0] != sizes[1]


def _different(a: Profile, b: Profile, reason: str) -> Finding:
    if _is_settled(a.graph, b.graph) and _is_settled(a.reduced, b.reduced):
        return Finding("different", reason, no_renaming=True)
    return Finding("undecided", "they differ as written, and a function is too large to put in normal form")


def _bisimilar(a: Profile, b: Profile, most: int) -> Finding | None:
    """None if the states cannot be listed."""
    if not (b.may_fit(most) and (mine := a.explored(most)) and (theirs := b.explored(most))):
        return None
    for steps, partitions in enumerate(refinements((mine, theirs), proved=True), 1):
        if reason := refutations.unmatched(partitions, "AB", steps) or refutations.unmatched(
            partitions[::-1], "BA", steps
        ):
            return _different(a, b, reason)
    reason = (
        f"the {counted(len(mine), 'reachable state')} of A and the {len(theirs):,} of B "
        f"merge into the same {partitions[0].count:,}"
    )
    if any(len(each.variables) < len(each.mdp.variables) for each in (mine, theirs)):
        reason = f"without irrelevant variables, {reason}"
    return Finding("homomorphic", reason, Merged(a.mdp, b.mdp, *partitions))
