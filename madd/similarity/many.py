"""Comparing many models: every pair, clusters, and the nearest known model."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, combinations, product
from numbers import Real
from typing import Any

import numpy as np

from madd.model.mdp import MDP
from madd.runtime import progress
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import components, grouped
from madd.runtime.results import Result, Tabular, plain
from madd.runtime.tasks import results
from madd.runtime.text import counted
from madd.similarity.deciding.profile import Profile, on_equal_terms
from madd.similarity.deciding.verdicts import PROVED, Effort, Verdict, decide
from madd.similarity.motifs.overlap import FAMILY, Overlap, Weights, mechanism_shares
from madd.similarity.motifs.rules import telling
from madd.similarity.wording import listed

Pair = tuple[int, int]
Outcomes = dict[Pair, tuple[Verdict, Overlap]]

DOING = "comparing the models"
_ORDERED_UP_TO = 300  # models; nothing can stop SciPy's ordering of the leaves, whose time is cubic
_BANDS = 6  # a task compares two bands of models, and so profiles each of them once


@dataclass(frozen=True)
class Neighbour(Result):
    """Another model, how near it is, and the `mechanisms` that both have, the main ones first."""

    name: str
    similarity: float
    verdict: Verdict
    same_family: bool
    mechanisms: tuple[str, ...]

    _keys = "name similarity verdict same_family mechanisms"

    @classmethod
    def of(cls, name: str, verdict: Verdict, overlap: Overlap) -> "Neighbour":
        similarity = _score(verdict, overlap)
        return cls(name, similarity, verdict, similarity >= FAMILY, tuple(overlap.mechanisms))

    @property
    def reason(self) -> str:
        """Why it is near, in a few words."""
        if self.verdict in PROVED:
            return f"proved {self.verdict}"
        return f"both have {listed(self.mechanisms, 4)}" if self.mechanisms else "nothing in common"


@dataclass(frozen=True, eq=False)
class Similarities(Tabular):
    """Every pair of the `models`, which are names, compared.

    `similarity` is the matrix of scores from 0 to 1, and `verdicts` has a row of verdicts for each model.
    """

    models: tuple[str, ...]
    similarity: Any
    verdicts: tuple[tuple[Verdict, ...], ...]
    _weights: Mapping[int, Weights]

    @property
    def same_family(self) -> Any:
        """A matrix that says for each pair whether they are one domain, perhaps at other sizes."""
        return self.similarity >= FAMILY

    @cached_property
    def families(self) -> list[list[str]]:
        """The models that `same_family` links, directly or through others. Near ones are next to each other."""
        order = [self.models.index(name) for cluster in self.clusters() for name in cluster]
        same = self.same_family
        groups = components(order, lambda i: np.flatnonzero(same[i]).tolist())
        return [[self.models[i] for i in sorted(group)] for group in groups]

    @cached_property
    def motifs(self) -> dict[str, dict[str, float]]:
        """For each model, the share of it that has each mechanism."""
        return {name: mechanism_shares(self._weights[i]) for i, name in enumerate(self.models)}

    def nearest(self, model: str) -> Neighbour:
        """The `Neighbour` that is nearest to the `model` of this name."""
        return self._nearest(model, [model])[0]

    def nearest_outside(self, model: str) -> Neighbour | None:
        """The nearest model of another family, if any shares a mechanism with the one of this name."""
        found = self._nearest(model, next((own for own in self.families if model in own), []))
        return found[0] if found and found[0].similarity else None

    def _nearest(self, model: str, barred: list[str]) -> list[Neighbour]:
        if model not in self.models:
            raise unknown("model", model, self.models)
        i, weights = self.models.index(model), self._weights
        others = [j for j, name in enumerate(self.models) if name not in barred]
        others.sort(key=lambda j: _distance(self.verdicts[i][j], self.similarity[i, j]))
        return [
            Neighbour.of(self.models[j], self.verdicts[i][j], Overlap(weights[i], weights[j]))
            for j in others[:1]
        ]

    @cached_property
    def linkage(self) -> Any:
        """SciPy's average-linkage tree."""
        with setting_up():
            from scipy.cluster.hierarchy import linkage
        pairs = 1 - self.similarity[np.triu_indices(len(self.models), 1)]
        return linkage(pairs, "average", optimal_ordering=len(self.models) <= _ORDERED_UP_TO)

    def clusters(self, threshold: float = FAMILY) -> list[list[str]]:
        """Groups whose mean score is at least the threshold, with near models next to each other."""
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"expected a threshold from 0 to 1, found {threshold!r}")
        tree = self.linkage
        from scipy.cluster.hierarchy import fcluster, leaves_list

        labels = fcluster(tree, 1 - threshold, "distance")
        return list(grouped((self.models[i], labels[i]) for i in leaves_list(tree)).values())

    @property
    def summary(self) -> str:
        """A few sentences on the families, the mechanisms that they share, and the proved pairs."""
        families = "one family" if len(self.families) == 1 else f"{len(self.families):,} families"
        text = f"The {len(self.models):,} models form {families}."
        kinds = [{x for name in family for x in self.motifs[name]} for family in self.families]
        spread = Counter(name for own in kinds for name in telling(own))
        shared = [name for name, count in spread.most_common() if count > 1]
        if len(kinds) > 1:
            text += f" Several families have {listed(shared, 4)}." if shared else " No two share a mechanism."
        if proved := sum(verdict in PROVED for i, row in enumerate(self.verdicts) for verdict in row[:i]):
            text += f" {counted(proved, 'pair is', 'pairs are')} proved to be one problem, or of one shape."
        return text

    def columns(self) -> dict[str, Any]:
        """A row for each ordered pair of models."""
        a, b = zip(*product(self.models, repeat=2))
        pairs = {"a": a, "b": b, "similarity": self.similarity.ravel(), "verdict": [*chain(*self.verdicts)]}
        return pairs | {"same_family": self.same_family.ravel()}

    def to_json(self) -> dict[str, Any]:
        """What `madd compare A B C --json` prints."""
        return {
            "models": list(self.models),
            "similarity": self.similarity.tolist(),
            "verdicts": [list(row) for row in self.verdicts],
            "clusters": self.clusters(),
            "nearest": {name: self.nearest(name).name for name in self.models},
            "same_family": self.same_family.tolist(),
            "families": self.families,
            "motifs": self.motifs,
            "nearest_outside": {name: plain(self.nearest_outside(name)) for name in self.models},
        }

    def __repr__(self) -> str:
        return f"Similarities({len(self.models)} models)"


def all_pairs(named: Mapping[str, MDP], effort: Effort, executor: Executor | None) -> Similarities:
    if (count := len(named)) < 2:
        raise InputError(f"expected two or more models, found {count}")
    found = _outcomes(list(named.values()), list(combinations(range(count), 2)), effort, executor)
    similarity = np.eye(count)
    verdicts: list[list[Verdict]] = [["identical"] * count for _ in named]
    weights: dict[int, Weights] = {}
    for (i, j), (verdict, overlap) in found.items():
        similarity[i, j] = similarity[j, i] = _score(verdict, overlap)
        verdicts[i][j] = verdicts[j][i] = verdict
        weights |= {i: overlap.a, j: overlap.b}
    return Similarities(tuple(named), similarity, tuple(map(tuple, verdicts)), weights)


def ranking(mdp: MDP, named: Mapping[str, MDP], effort: Effort, executor: Executor | None) -> list[Neighbour]:
    found = _outcomes([mdp, *named.values()], [(0, i + 1) for i in range(len(named))], effort, executor)
    neighbours = (Neighbour.of(name, *found[0, i]) for i, name in enumerate(named, 1))
    return sorted(neighbours, key=lambda each: _distance(each.verdict, each.similarity))


def _score(verdict: Verdict, overlap: Overlap) -> float:
    return 1.0 if verdict in PROVED else overlap.score


def _distance(verdict: Verdict, similarity: float) -> tuple[int, float]:
    return PROVED.index(verdict) if verdict in PROVED else len(PROVED), -similarity


def _outcomes(
    mdps: Sequence[MDP], pairs: Sequence[Pair], effort: Effort, executor: Executor | None
) -> Outcomes:
    if executor is None:
        return _decide(dict(enumerate(mdps)), pairs, effort)
    size = math.ceil(len(mdps) / _BANDS)
    bands = grouped(((i, j), (i // size, j // size)) for i, j in pairs)
    tasks = (({i: mdps[i] for pair in own for i in pair}, own, effort) for own in bands.values())
    found: Outcomes = {}
    for outcomes in results(executor, _decide, tasks, DOING):
        found |= outcomes
        progress.report(DOING, len(found), len(pairs))
    return found


def _decide(mdps: Mapping[int, MDP], pairs: Sequence[Pair], effort: Effort) -> Outcomes:
    profile, found = cache(lambda i: Profile(mdps[i])), {}
    for done, (i, j) in enumerate(pairs):
        progress.report(DOING, done, len(pairs))
        pair = on_equal_terms(profile(i), profile(j))
        found[i, j] = decide(*pair, effort).verdict, Overlap(*(each.census.weights for each in pair))
    return found
