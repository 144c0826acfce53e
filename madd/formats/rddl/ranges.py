"""The values that each atom can take."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from madd.base.variables import BOOLEAN
from madd.formats.rddl.diagrams import Diagrams, possible
from madd.formats.rddl.grounding import Grounding
from madd.formats.rddl.integers import UNBOUNDED, Interval, tighten
from madd.formats.rddl.terms import Term
from madd.meta.diagram import combine
from madd.meta.numbers import Expression

MAX_VALUES = 10_000  # of one integer atom
MAX_ROUNDS = 256  # steps after which an integer that has no stated bounds must have stopped growing


class Ranges:
    """Integers lie within the bounds that invariants give states, and that preconditions give actions."""

    def __init__(self, grounding: Grounding, invariants: list[Any], constraints: list[Any]) -> None:
        self._grounding = grounding
        integers = [atom for atom in grounding.ordered if atom.tag.fluent.type == "int"]
        self._bounds: dict[Term, Interval] = dict.fromkeys(integers, UNBOUNDED)
        on_states = [each for each in constraints if type(each) is Term and not each.actions]
        tighten(self._bounds, (atom for atom in integers if not atom.actions), invariants + on_states)
        tighten(self._bounds, (atom for atom in integers if atom.actions), constraints)
        self.growing: list[Term] = []  # the state atoms whose values must be found by iteration
        self.values: dict[Term, Sequence[Any]] = {atom: self._declared(atom) for atom in grounding.ordered}

    def _declared(self, term: Term) -> Sequence[Any]:
        atom, types = term.tag, self._grounding.instance.types
        if term not in self._bounds:
            return BOOLEAN if atom.fluent.type == "bool" else tuple(types[atom.fluent.type])
        low, high = self._bounds[term]
        if high - low < MAX_VALUES:
            return sorted({*range(low, high + 1), atom.default})
        if term.actions:
            raise self._refusal(term, "action-preconditions")
        self.growing.append(term)
        return [atom.default]

    def _refusal(self, term: Term, section: str) -> Exception:
        low, high = self._bounds[term]
        reason = (
            f"has no known bounds; bound it in {section}"
            if math.isinf(high - low)
            else f"has over {MAX_VALUES:,} values"
        )
        return term.tag.fluent.name.error(f"the integer fluent '{term.tag.name}' {reason}")

    def grow(self, steps: Callable[[Term], list[tuple[Any, Any]]]) -> None:
        """Close the growing atoms' values under their `steps`: pairs of a condition and a next value."""
        moves = {atom: steps(atom) for atom in self.growing}
        for round_ in range(MAX_ROUNDS + 1):
            diagrams, grew = Diagrams(self.values), False
            for atom, pairs in moves.items():
                (low, high), values = self._bounds[atom], set(self.values[atom])
                for condition, term in pairs:
                    kept = combine(
                        lambda holds, value, first=atom.tag.default: value if holds else first,
                        diagrams(condition),
                        diagrams.marginal(diagrams(term)),
                    )
                    whole = (x for x in possible(kept) if not isinstance(x, Expression) and x % 1 == 0)
                    values.update(int(x) for x in whole if low <= x <= high)
                if len(values) > len(self.values[atom]):
                    if round_ == MAX_ROUNDS or len(values) > MAX_VALUES or max(map(abs, values)) > 2**63:
                        raise self._refusal(atom, "state-invariants")
                    self.values[atom], grew = sorted(values), True
            if not grew:
                return
