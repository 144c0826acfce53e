"""A derivation or a countermodel for every formula."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from cpp.deciding.validity import Verdict, Witness, decide, entails
from cpp.proofs.derivations import check_proof
from cpp.proofs.schemas import SCHEMAS
from cpp.proving.additivity import conclude, small_families, whole_families
from cpp.proving.outline import leaves, opposite, outline, terms
from cpp.proving.search import LemmaSearch
from cpp.proving.steps import Derivation, Step, instances
from cpp.proving.theory import Theory
from cpp.syntax.build import all_of
from cpp.syntax.formula import Box, Formula, FormulaLike, Knows, as_formula, is_inequality
from madd.runtime.errors import InputError, unknown
from madd.runtime.grouping import several

BASIC = ("DIST", "NONNEG", "ONE", "ADD", "T", "BOUND", "TIGHT", "INTRO")  # the others follow from these


@dataclass(frozen=True, repr=False)
class ProofSearch:
    """True if the `verdict` is "valid", and then `proof` is a derivation. Otherwise there is a `countermodel`."""

    verdict: Verdict
    countermodel: Witness | None = None
    _derivation: Derivation | None = field(default=None, compare=False)

    @property
    def proof(self) -> str | None:
        """The derivation, as text that `cpp.check_proof` accepts."""
        return self._derivation.text() if self._derivation else None

    def latex(self) -> str | None:
        """The derivation as an array, for LaTeX's math mode."""
        return self._derivation.latex() if self._derivation else None

    def to_json(self) -> dict[str, Any]:
        """The `verdict`, the `proof` and the `countermodel`, of which one is None."""
        countermodel = self.countermodel and self.countermodel.to_json()
        return {"verdict": self.verdict, "proof": self.proof, "countermodel": countermodel}

    def __bool__(self) -> bool:
        return self.verdict == "valid"

    def __repr__(self) -> str:
        return (self.proof or f"ProofSearch({self.verdict!r}, with a countermodel)").rstrip()

    def _repr_latex_(self) -> str | None:
        return f"$${self.latex()}$$" if self else None


def prove(
    formula: FormulaLike,
    given: FormulaLike | Iterable[FormulaLike] = (),
    *,
    without: str | Iterable[str] = (),
) -> ProofSearch:
    """A derivation of the formula if it is valid, and otherwise a countermodel.

    With premises `given`, the theorem is that they imply the formula. The derivation uses none of the derived
    schemas that are named in `without`, and has been through the checker.
    """
    premises, goal = [given] if isinstance(given, FormulaLike) else list(given), as_formula(formula)
    goal = all_of(premises) >> goal if premises else goal
    withheld = {str(name).upper() for name in several(without)}
    for name in sorted(withheld):
        if name not in SCHEMAS:
            raise unknown("schema", name, SCHEMAS)
        if name in BASIC:
            raise InputError(f"{name} cannot be withheld: proofs rest on {', '.join(BASIC)}")
    if not entails([], goal):
        decision = decide(goal)
        return ProofSearch(decision.verdict, decision.countermodel)
    derivation = Derivation(_derived(goal, withheld | {"DET"}))
    if (checked := check_proof(derivation.text())).theorem is not goal:
        raise AssertionError(f"the derivation that was found for {goal} is {checked}")
    return ProofSearch("valid", None, derivation)


def _derived(goal: Formula, withheld: Collection[str]) -> Step:
    """The short routes come first: an instance, then the instances that the goal suggests, then the search."""
    theory = Theory()
    for name, schema in SCHEMAS.items():
        if name not in withheld and schema.covers(goal, theory.expand):
            return Step(goal, name)
    theory.learn(moments := outline([goal]))
    hints = [
        step
        for name, letters in _suggested(goal)
        if name not in withheld
        for step in instances(name, **letters)
    ]
    if step := conclude(theory, goal, hints, small_families(terms(goal))):
        return step
    wanted, lemmas = LemmaSearch(theory, goal, moments, withheld).run()
    theory.learn(outline([goal, *(lemma.formula for lemma in lemmas)]))
    wanted = list(dict.fromkeys([*wanted, *(term for lemma in lemmas for term in terms(lemma.formula))]))
    for families in (small_families(wanted), whole_families(theory, wanted)):
        if step := conclude(theory, goal, [*hints, *lemmas], families):
            return step
    raise AssertionError(f"the lemmas that were found for {goal} do not prove it")


def _suggested(goal: Formula) -> Iterator[tuple[str, dict[str, Any]]]:
    """Schemas, and values for their letters, that speak of the goal's own terms and boxes."""
    for plan, body in terms(goal):
        yield "NONNEG", {"x": plan, "f": body}
    for leaf in dict.fromkeys(leaves(goal)):
        if isinstance(leaf, Knows):
            yield "T", {"f": leaf.body}
        for body in (leaf.body, opposite(leaf.body)) if isinstance(leaf, Box) else ():
            letters = {"a": leaf.plan, "c": body}  # type: ignore[attr-defined]
            if isinstance(body, Knows):
                yield from ((name, letters | {"f": body.body}) for name in ("RECALL", "NOLEARN"))
            if is_inequality(body):
                yield from ((name, letters) for name in ("AGREE", "SHIFT"))
    for plan, body in terms(goal):
        if plan:
            letters = {"x": plan[:-1], "a": plan[-1:], "f": body}
            yield from ((name, letters) for name in ("EXEC", "BOUND", "POS", "TIGHT"))
            yield from ((name, {"x": plan, "f": body}) for name in ("SANDWICH", "SURE"))
