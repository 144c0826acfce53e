"""The values that each atom can take."""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

from madd.base.variables import BOOLEAN, Role, Variable
from madd.formats.rddl.grounding import Grounding
from madd.formats.rddl.integers import UNBOUNDED, Interval, tighten
from madd.meta.diagram import combine
from madd.meta.numbers import Expression
from madd.model.expressions.drafts import Drafts, TooLarge
from madd.model.expressions.ranges import LABEL, Range, enclosures
from madd.model.expressions.terms import Term, chain, relation
from madd.model.expressions.translator import Translator, possible
from madd.runtime import limits
from madd.runtime.errors import InputError

MAX_VALUES = 10_000  # of one integer atom
_NARROWINGS = 4
MAX_ROUNDS = 256  # steps for which the values of an integer that has no stated bounds are followed


class Ranges:
    """Integers lie within the bounds that invariants give states, and that preconditions give actions.

    Those that are `spilling` have one more value at each end, which stands for all beyond it. No state with
    such a value meets the conditions that gave the bounds, so an episode ends there.
    """

    def __init__(
        self, grounding: Grounding, invariants: list[Any], constraints: list[Any], spilling: Set[Term]
    ) -> None:
        self._grounding = grounding
        integers = [atom for atom in grounding.ordered if atom.tag.fluent.type == "int"]
        self._bounds: dict[Term, Interval] = dict.fromkeys(integers, UNBOUNDED)
        on_states = [each for each in constraints if type(each) is Term and not each.actions]
        tighten(self._bounds, (atom for atom in integers if not atom.actions), invariants + on_states)
        tighten(self._bounds, (atom for atom in integers if atom.actions), constraints)
        self.spilling = {*spilling, *(self._outgrown() if grounding.has_tails else ())}
        for atom in self.spilling:
            self._bounds[atom] = self._bounds[atom][0] - 1, self._bounds[atom][1] + 1
        self.exceeded: set[Term] = set()  # the atoms that some CPT takes out of their bounds
        self.growing: list[Term] = []  # the state atoms whose values must be found by iteration
        self.values: dict[Term, Sequence[Any]] = {atom: self._declared(atom) for atom in grounding.ordered}

    def _outgrown(self) -> list[Term]:
        """The bounded state atoms whose next values have no bound, so that only spilling can give a tail one effect."""
        bounds = self.enclosing()
        return [
            atom
            for atom in self._grounding.states
            if atom in self._bounds
            and any(
                math.isinf(end) and math.isfinite(limit)
                for end, limit in zip(bounds(self._grounding.next_value(atom)), self._bounds[atom])
            )
        ]

    def enclosing(self) -> Callable[[Term], Range]:
        """Bounds on the atoms in all reachable states: a fixed point, found by widening and then narrowing."""
        found = {
            x: Range(min(a, x.tag.default), max(b, x.tag.default), True) for x, (a, b) in self._bounds.items()
        }
        given = {
            x: found[x]
            for x in self._grounding.states
            if x in found and math.isinf(found[x][1] - found[x][0])
        }
        found |= {x: Range(x.tag.default, x.tag.default, True) for x in given}

        def stepped() -> dict[Term, Range]:
            bounds = enclosures(lambda atom: found.get(atom, LABEL))
            ends = {x: (*bounds(self._grounding.next_value(x))[:2], x.tag.default) for x in given}
            return {
                x: Range(max(min(y), given[x].low), min(max(y), given[x].high), True) for x, y in ends.items()
            }

        while wider := {x: y for x, y in stepped().items() if not y.within(*found[x][:2])}:
            for x, (low, high, *_) in wider.items():
                old, most = found[x], given[x]
                found[x] = Range(
                    most.low if low < old.low else old.low, most.high if high > old.high else old.high, True
                )
        for _ in range(_NARROWINGS):
            found |= stepped()
        return enclosures(lambda atom: found.get(atom, LABEL))

    def _declared(self, term: Term) -> Sequence[Any]:
        atom, types = term.tag, self._grounding.instance.types
        if term not in self._bounds:
            return BOOLEAN if atom.fluent.type == "bool" else tuple(types[atom.fluent.type])
        low, high = self._bounds[term]
        if high - low < MAX_VALUES:
            return sorted({*range(low, high + 1), atom.default})
        if term.actions:
            raise self.refusal(term, "action-preconditions")
        self.growing.append(term)
        return [atom.default]

    def variables(self) -> dict[Term, Variable]:
        """For the values found so far. State variables are numbered, and action variables stand between them."""
        variables, states = {}, 0
        for number, (atom, values) in enumerate(self.values.items()):
            limits.check("grounding")
            role, tie = (Role.STATE, 0) if atom.operator == "state" else (Role.ACTION, number)
            variables[atom] = Variable(atom.tag.name, values, states, role, tie)
            states += role is Role.STATE
        return variables

    def next_value(self, atom: Term) -> Any:
        term = self._grounding.next_value(atom)
        if atom not in self.spilling:
            return term
        low, high = self._bounds[atom]
        return chain("max", [chain("min", [term, high]), low])

    def inside(self) -> list[Any]:
        """The conditions that no atom has spilt over its bounds."""
        return [
            relation(symbol, atom, end)
            for atom in self._grounding.states
            if atom in self.spilling
            for symbol, end in zip((">", "<"), self._bounds[atom])
            if math.isfinite(end)
        ]

    def note_stray(self, atom: Term, value: Any) -> None:
        """Take note of a next value that is none of the atom's."""
        low, high = self._bounds[atom]
        if not isinstance(value, Expression) and not low <= value <= high:
            self.exceeded.add(atom)

    def refusal(self, term: Term, section: str) -> InputError:
        low, high = self._bounds[term]
        reason = (
            f"has no known bounds; bound it in {section}"
            if math.isinf(high - low)
            else f"has over {MAX_VALUES:,} values"
        )
        return term.tag.fluent.name.error(f"the integer fluent '{term.tag.name}' {reason}")

    def grow(self, moves: dict[Term, list[tuple[Any, Any]]], rounds: int, drafts: Drafts) -> Term | None:
        """Give the growing atoms the values that so many steps can, and return one that may need more.

        An atom's moves are pairs of a condition and a next value.
        """
        unfinished = next(iter(moves), None)
        for _ in range(rounds if moves else 0):
            diagrams, unfinished = Translator(self.variables(), drafts), None
            for atom, pairs in moves.items():
                try:
                    values = {*self.values[atom], *self._next_values(atom, pairs, diagrams)}
                except TooLarge:
                    raise self.refusal(atom, "state-invariants") from None
                if len(values) > MAX_VALUES or max(map(abs, values)) > 2**63:
                    raise self.refusal(atom, "state-invariants")
                if len(values) > len(self.values[atom]):
                    self.values[atom], unfinished = sorted(values), unfinished or atom
            if not unfinished:
                break
        return unfinished

    def _next_values(self, atom: Term, moves: list[tuple[Any, Any]], diagrams: Translator) -> Iterator[int]:
        low, high = self._bounds[atom]
        for condition, term in moves:
            kept = combine(
                lambda holds, value: value if holds else atom.tag.default,
                diagrams(condition),
                diagrams.marginal(term),
            )
            whole = (x for x in possible(kept) if not isinstance(x, Expression) and x % 1 == 0)
            yield from (int(x) for x in whole if low <= x <= high)
