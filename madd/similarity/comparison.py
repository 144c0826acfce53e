"""Comparing two models."""

import math
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from madd.meta.knowledge import KnowledgeBase, knowledge_for
from madd.model.mdp import MDP
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.files import PathLike
from madd.runtime.interpreter import rare_collections
from madd.runtime.results import Result, Tabular, plain
from madd.runtime.text import counted
from madd.runtime.work import SECOND, attempt
from madd.similarity.deciding.profile import Profile, on_equal_terms
from madd.similarity.deciding.verdicts import PROVED, SAME_PROBLEM, SAME_SHAPES, Effort, decide
from madd.similarity.differences import Difference, differences
from madd.similarity.matching.renaming import Renaming
from madd.similarity.motifs.common import Motif, Pairs, common_actions, common_part, shared_motifs
from madd.similarity.motifs.neighbourhoods import Neighbourhood
from madd.similarity.motifs.overlap import FAMILY, Overlap
from madd.similarity.reducing.maps import Function, Merged, Renamed, StateImage
from madd.similarity.settings import Setting, settings
from madd.similarity.shapes import Classes, Shared, classes_of, shared_shapes, why_no_renaming
from madd.similarity.transfer.mapped import Transfer, transfer
from madd.similarity.wording import listed, value_maps

if TYPE_CHECKING:  # it brings the compiled loops with it
    from madd.similarity.transfer.weighted import MotifTransfer

_EXAMPLES = 50
_SOLVABLE = 2**24  # outcomes of one step, past which exact solving is tried only briefly
_NO_TRANSFER = "nothing carries over, as the models share no motif"
_SPOKEN = {"initial": "start", "dead ends": "rule on dead ends"}
_SENTENCES = {
    "identical": "have the same names, transitions and rewards",
    "isomorphic": "are one problem in disguise: renamed, their transitions and rewards are the same",
    "same-class": "are members of one class: they have the same names, and differ in {numbers}",
    "same-meta-class": "have the same shapes after renaming, and differ in {numbers}",
    "homomorphic": "are two encodings of one problem: both reduce to the same model",
    "different": "They are different problems",
    "undecided": "Whether they are one problem is undecided",
}


class Partial(NamedTuple):
    """The common connected part has `matched` of the `parts` of A: its variables that are not trivial."""

    matched: int
    parts: int


class Comparison(Result, Tabular):
    """The `verdict` on models `a` and `b`, their `similarity` from 0 to 1, and the evidence.

    `same_family` says whether they are one domain, perhaps at other sizes. Maps go from the names of A to those
    of B. Where nothing is proved alike, they map the largest connected part that was found in both.
    """

    _keys = """verdict similarity same_family coverage motifs left_over summary reason variables actions states
        partial differences settings"""

    def __init__(self, a: MDP, b: MDP, effort: Effort) -> None:
        self.a, self.b = a, b
        self._profiles = on_equal_terms(Profile(a), Profile(b))
        self._finding = decide(*self._profiles, effort)
        self.verdict = self._finding.verdict
        self.similarity = 1.0 if self.verdict in PROVED else self._overlap.score
        self.same_family = self.similarity >= FAMILY
        self._transfers: dict[tuple[bool, float], Transfer | MotifTransfer] = {}

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(*(each.census.weights for each in self._profiles))

    @property
    def coverage(self) -> tuple[float, float]:
        """The shares of A and of B that their common motifs cover, each from 0 to 1."""
        return (1.0, 1.0) if self.verdict in SAME_SHAPES else self._overlap.coverage

    @property
    def notes(self) -> tuple[str, ...]:
        """What the readers assumed, each after the name of its model."""
        return tuple(dict.fromkeys(f"{mdp.name}: {note}" for mdp in (self.a, self.b) for note in mdp.notes))

    @property
    def summary(self) -> str:
        """A sentence or two that say what the models share, and the verdict."""
        found = _SENTENCES[self.verdict].format(numbers=counted(len(self.differences), "number"))
        if self.verdict not in PROVED:
            found = f"{self._sharing()}. {found}"
        elif self.verdict in SAME_PROBLEM:
            unlike = [_SPOKEN.get(name, name) for name, each in self.settings.items() if each.same is False]
            found += f". They still differ in the {' and the '.join(unlike)}" if unlike else ""
        return f"{self.a.name} (A) and {self.b.name} (B) {found}."

    def _sharing(self) -> str:
        if not (mechanisms := listed(self._overlap.mechanisms, 4)):
            return "share no motif"
        cover = "cover {:.0%} of A and {:.0%} of B".format(*self.coverage)
        if self.same_family:
            return f"are of one family, whose common motifs ({mechanisms}) {cover}"
        return f"share mechanisms ({mechanisms}) that {cover}"

    @property
    def neighbourhoods(self) -> list[list[Neighbourhood]]:
        """For each model, its variables with their rules. A one-hot group counts as one."""
        return [each.census.neighbourhoods for each in self._profiles]

    @cached_property
    def motifs(self) -> list[Motif]:
        """The rules that variables of both models follow, and the mechanisms that their other rules share."""
        a, b = self._profiles
        return shared_motifs(a.census, b.census, (a.form, b.form))

    @property
    def left_over(self) -> tuple[list[str], list[str]]:
        """The variables of each model that are neither trivial nor in a shared motif."""
        covered = {each for motif in self.motifs for side in motif.sides for each in side}
        mine, theirs = (
            [x.name for each in own if each.rule.mechanisms and each not in covered for x in each.variables]
            for own in self.neighbourhoods
        )
        return mine, theirs

    @cached_property
    def reason(self) -> str | None:
        """What makes the models homomorphic, different or undecided, or of one class despite their shapes."""
        parts = [self._finding.reason]
        if self._finding.no_renaming:
            a, b = self._profiles
            parts.insert(0, next(why_no_renaming(a.graph, b.graph, self._classes)))
        is_refuted = self.verdict == "different"
        link = "; merging states cannot make them equal, as " if is_refuted else "; so no renaming fits, but "
        text = link.join(filter(None, parts))
        return f"{text[0].upper()}{text[1:]}." if text else None

    @property
    def variables(self) -> dict[str, str]:
        """The variable of B for each of A. Empty where states were merged, as no variable then stands for another."""
        common = {x.name: y.name for x, y in self.common_part.items() if len(x.variables + y.variables) == 2}
        return common or {x.name: y.name for x, y in self._renaming.variables.items() if x in self.values}

    @cached_property
    def values(self) -> dict[str, dict[Any, Any]]:
        """For each mapped variable, the image of each of its values. A partial map has those of Booleans."""
        pairs = ((x, y) for x, y in self.common_part.items() if x.moves is None)
        common = {
            x.name: {u.values[i]: v.values[j] for (u, i), (v, j) in zip(x.values, y.values)} for x, y in pairs
        }
        return common or value_maps(self._renaming)

    @property
    def actions(self) -> dict[str, str]:
        """The action of B for each action of A that has an image."""
        return dict(self._renaming.actions) or common_actions(self.common_part)

    @cached_property
    def states(self) -> list[StateImage]:
        """Where states were merged, the images of those nearest the start."""
        model_map = self._finding.model_map
        return model_map.examples(_EXAMPLES) if isinstance(model_map, Merged) else []

    @property
    def _renaming(self) -> Renaming:
        model_map = self._finding.model_map
        return model_map.renaming if isinstance(model_map, Renamed) else Renaming({}, {})

    @cached_property
    def common_part(self) -> Pairs:
        """The largest connected part that was found in both models, if nothing maps them whole."""
        return {} if self._finding.model_map else common_part(*(each.census for each in self._profiles))

    @property
    def partial(self) -> Partial | None:
        """The size of the common connected part, for models that nothing maps whole. A one-hot group counts once."""
        parts = sum(bool(each.rule.mechanisms) for each in self.neighbourhoods[0])
        return None if self._finding.model_map else Partial(len(self.common_part), parts)

    @cached_property
    def differences(self) -> list[Difference]:
        """The numbers that differ between models of one class or meta-class, largest gap first."""
        if self.verdict not in ("same-class", "same-meta-class"):
            return []
        (a, b), mapping = self._finding.graphs, self._finding.mapping
        assert mapping is not None
        return differences(a.form, b.form, mapping)

    @cached_property
    def _classes(self) -> Classes:
        graphs = (
            self._finding.graphs if self.verdict in SAME_SHAPES else (each.graph for each in self._profiles)
        )
        return classes_of(*graphs)

    @cached_property
    def shared(self) -> list[Shared]:
        """The shapes of transitions, rewards and conditions that both models have."""
        return shared_shapes(self._classes)

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """The start, horizon, discount and objective, which have no bearing on the verdict."""
        return settings(self.a.bind(), self.b.bind(), self._finding)

    @property
    def keeps_optimality(self) -> bool:
        """Whether the verdict and the settings prove that an optimal policy of A carries over as one of B."""
        others = (each.same for name, each in self.settings.items() if name != "initial")
        return self.verdict in SAME_PROBLEM and all(others)

    @property
    def can_transfer(self) -> bool:
        """Whether a mapping is proved, or the models share a motif."""
        return self._finding.model_map is not None or any(self.coverage)

    def carry(self, function: Function) -> Function:
        """The policy or value function of B that matches a `function` of A. It needs a proved mapping."""
        if self._finding.model_map is None:
            raise InputError(f"nothing carries over without a mapping, and the verdict is {self.verdict}")
        return self._finding.model_map.carry(function)

    def transfer(
        self, *, kb: KnowledgeBase | PathLike | None = None, measure: bool = False, seconds: float = 4.0
    ) -> "Transfer | MotifTransfer":
        """A policy for B from what is learnt in A, and how it fares there.

        It is the optimal policy of A if a mapping is proved and A can be solved. Otherwise it acts on weights that
        are fitted on the motifs of A, and is judged by what `seconds` of counted work find for B. B uses the abstract
        results of A, which `kb` keeps; to `measure` what they save, its work is also done without them.
        """
        if not self.can_transfer:
            raise InputError(_NO_TRANSFER)
        if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
            raise InputError(f"expected a positive number of seconds, found {seconds!r}")
        given, key = knowledge_for(kb), (measure, seconds)
        if given is not None or key not in self._transfers:
            self._transfers[key] = self._transfer(KnowledgeBase() if given is None else given, *key)
        return self._transfers[key]

    def _transfer(self, kb: KnowledgeBase, measure: bool, seconds: float) -> "Transfer | MotifTransfer":
        a, b = self._profiles
        budget = seconds * SECOND if a.census.weights and not b.may_fit(_SOLVABLE) else math.inf
        mapped = partial(transfer, a, b, self.b, self._finding, kb, measure, self.keeps_optimality)
        if self._finding.model_map and (found := attempt(budget, mapped)):
            return found
        with setting_up():
            from madd.similarity.transfer import weighted
        return weighted.transfer(a.census, b.census, (self.a, self.b), kb, measure, seconds)

    def try_transfer(self, seconds: float) -> "tuple[Transfer | MotifTransfer | None, str]":
        """The measured transfer if it takes at most so many seconds of counted work, or else why there is none."""
        if not self.can_transfer:
            return None, f"{_NO_TRANSFER.capitalize()}."

        def judged() -> "Transfer | MotifTransfer":
            _ = (found := self.transfer(measure=True)).optimum
            return found

        try:
            found = attempt(seconds * SECOND, judged)
        except (InputError, LimitReached) as error:
            limits.check()
            return None, f"The transfer was not measured: {error}."
        late = f"The models were not solved within {seconds:.3g} s of counted work, so the transfer was not measured."
        return found, "" if found else late

    def columns(self) -> dict[str, Any]:
        """What stands for what: a row for the models, and for each setting, variable, action and number."""
        rows = [
            ("model", self.verdict, self.a.name, self.b.name),
            *(("setting", name, each.a, each.b) for name, each in self.settings.items()),
            *(("variable", None, x, y) for x, y in self.variables.items()),
            *(("action", None, a, b) for a, b in self.actions.items()),
            *(("number", d.what + f" where {d.where}" * bool(d.where), d.a, d.b) for d in self.differences),
        ]
        return dict(zip(("kind", "what", "a", "b"), zip(*rows)))

    @rare_collections()
    def to_json(self) -> dict[str, Any]:
        """What `madd compare A B --json` prints."""
        shared = self.shared if self._finding.no_renaming else []
        reshaped = {
            "values": {x: list(own.items()) for x, own in self.values.items()},
            "shared": [{"order": s.order, "role": s.role, "a": s.in_a, "b": s.in_b} for s in shared],
        }
        return {"models": [self.a.name, self.b.name], **super().to_json(), **plain(reshaped)}

    def __repr__(self) -> str:
        found = f"{self.verdict}, similarity {self.similarity:.3f}"
        return f"Comparison({self.a.name!r}, {self.b.name!r}, {found})"
