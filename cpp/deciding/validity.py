"""Validity, satisfiability and entailment, with models that the checker has confirmed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from cpp.deciding.flows import FlowNetwork
from cpp.deciding.witness import Draft, drafted, single_states, trim
from cpp.model import Model
from cpp.syntax.build import all_of
from cpp.syntax.formula import (
    Atom,
    Formula,
    FormulaLike,
    Is,
    actions_in,
    as_formula,
    in_order,
    label_of,
    subformulas,
)
from cpp.syntax.rewriting import expansion, negation
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.results import Result

Verdict = Literal["valid", "satisfiable", "unsatisfiable"]

_POINT = "s1"


@dataclass(frozen=True)
class Witness(Result):
    """An explicit model, and one of its possible states."""

    model: Model
    state: str

    _keys = "model state"


@dataclass(frozen=True)
class Decision(Result):
    """A formula is true in its `model` and false in its `countermodel`, where these exist."""

    model: Witness | None
    countermodel: Witness | None

    _keys = "verdict model? countermodel?"

    @property
    def verdict(self) -> Verdict:
        """The formula is "valid" without a countermodel, "unsatisfiable" without a model, or else "satisfiable"."""
        if self.model is None:
            return "unsatisfiable"
        return "valid" if self.countermodel is None else "satisfiable"

    def __bool__(self) -> bool:
        raise InputError("a decision is neither true nor false; compare its verdict, or use cpp.entails")

    def __repr__(self) -> str:
        return f"Decision({self.verdict!r})"


@dataclass(frozen=True)
class Entailment(Result):
    """True, unless there is a `countermodel`: a state where the premises hold and the conclusion fails."""

    countermodel: Witness | None

    _keys = "holds countermodel?"

    @property
    def holds(self) -> bool:
        """Whether the premises entail the conclusion."""
        return self.countermodel is None

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return f"Entailment({bool(self)})"


def decide(formula: FormulaLike) -> Decision:
    """Whether the formula holds at every state of every model, at some, or at none; with a model and a countermodel."""
    formula = as_formula(formula)
    true = _Search(formula, True)
    try:
        false = _Search(formula, False)
    except LimitReached as error:
        error.best["satisfiable"] = true.found is not None
        raise
    return Decision(true.witness(), false.witness())


def entails(premises: FormulaLike | Iterable[FormulaLike], conclusion: FormulaLike) -> Entailment:
    """Whether the conclusion holds at every state, of every model, at which the premises do."""
    given = as_formula(premises) if isinstance(premises, FormulaLike) else all_of(premises)
    return Entailment(_Search(given >> conclusion, False).witness())


def _require_distinct(atoms: list[Atom | Is]) -> None:
    """Refuse a proposition whose quoted name is the label that stands for a test."""
    propositions = {atom.name for atom in atoms if isinstance(atom, Atom)}
    for test in atoms:
        if isinstance(test, Is) and label_of(test) in propositions:
            raise InputError(f"'{label_of(test)}' cannot be both the name of a proposition and a test")


class _Search:
    """The search for a state at which a formula has the wanted truth value."""

    def __init__(self, formula: Formula, wanted: bool) -> None:
        self._formula, self._wanted = formula, wanted
        self._actions = list(dict.fromkeys(map(in_order, actions_in(formula))))
        expand = expansion()
        atoms: list[Any] = [
            *dict.fromkeys(expand(part) for part in subformulas(formula) if isinstance(part, Atom | Is))
        ]
        _require_distinct(atoms)
        self._propositions = list(map(label_of, atoms))
        self.found: tuple[Draft, Model] | None = None
        compatible = {part.name: label_of(part) for part in atoms}
        if any(map(self._accept, single_states(list(compatible.values()), self._actions))):
            return
        network = FlowNetwork(expand(formula) if wanted else negation(expand(formula)))
        solution = network.constraints.solve()
        if solution is not None and not self._accept(drafted(network, solution)):
            raise AssertionError(f"the checker rejects the model that was found for {formula}")

    def _accept(self, draft: Draft) -> bool:
        model = Model.explicit(**draft.described(), propositions=self._propositions, actions=self._actions)
        if right := model.check(self._formula, at=_POINT) == self._wanted:
            self.found = draft, model
        return right

    def witness(self) -> Witness | None:
        if self.found is None:
            return None
        with suppress(LimitReached):  # the answer stands, with a larger model
            trim(self.found[0], self._accept, len(list(subformulas(self._formula))))
        return Witness(self.found[1], _POINT)
