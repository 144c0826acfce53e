"""The values of integer atoms: from the bounds that linear constraints imply, or else found step by step."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Any

from madd.base.variables import BOOLEAN, Role, Variable
from madd.formats.rddl.grounding import Grounding
from madd.meta.diagram import combine
from madd.meta.numbers import Expression, divide, mpq
from madd.model.expressions.drafts import Drafts, TooLarge
from madd.model.expressions.ranges import LABEL, Range, enclosures
from madd.model.expressions.terms import Term, chain, operands, relation
from madd.model.expressions.translator import Translator, possible
from madd.runtime import limits
from madd.runtime.errors import InputError

Interval = tuple[Any, Any]
Weights = dict[Term | None, Any]  # of the atoms in a linear sum, whose constant is under None
Moves = dict[Term, list[tuple[Any, Any]]]  # for each atom, pairs of a condition and a next value

MAX_VALUES = 10_000  # of one integer atom
MAX_ROUNDS = 256  # steps for which the values of an integer that has no stated bounds are followed
_TIGHTENINGS, _NARROWINGS = 8, 4
_SIGNS = {"<": (1,), "<=": (1,), ">": (-1,), ">=": (-1,), "==": (1, -1)}


class Integers:
    """Integers lie within the bounds that invariants give states, and that preconditions give actions.

    Those that are `spilling` have one more value at each end, which stands for all beyond it. No state with
    such a value meets the conditions that gave the bounds, so an episode ends there.
    """

    def __init__(
        self, grounding: Grounding, invariants: list[Any], constraints: list[Any], spilling: Set[Term]
    ) -> None:
        self._grounding = grounding
        integers = [atom for atom in grounding.ordered if atom.tag.fluent.type == "int"]
        self._bounds: dict[Term, Interval] = dict.fromkeys(integers, (-math.inf, math.inf))
        on_states = [each for each in constraints if type(each) is Term and not each.actions]
        _tighten(self._bounds, (atom for atom in integers if not atom.actions), invariants + on_states)
        _tighten(self._bounds, (atom for atom in integers if atom.actions), constraints)
        self.spilling = {*spilling, *(self._outgrown() if grounding.expressions.has_tails else ())}
        for atom in self.spilling:
            self._bounds[atom] = self._bounds[atom][0] - 1, self._bounds[atom][1] + 1
        self.exceeded: set[Term] = set()  # the atoms that some CPT takes out of their bounds
        self.growing: list[Term] = []  # the state atoms whose values must be found by iteration
        self.values: dict[Term, Sequence[Any]] = {atom: self._declared(atom) for atom in grounding.ordered}

    def _outgrown(self) -> Iterator[Term]:
        """The bounded state atoms whose next values have no bound, so that only spilling can give a tail one effect."""
        bounds = self.enclosing()
        for atom in filter(self._bounds.__contains__, self._grounding.states):
            ends = zip(bounds(self._grounding.next_value(atom)), self._bounds[atom])
            if any(math.isinf(end) and math.isfinite(limit) for end, limit in ends):
                yield atom

    def enclosing(self) -> Callable[[Any], Range]:
        """Bounds on terms in all reachable states: a fixed point, found by widening and then narrowing."""
        stated = {x: (min(a, x.tag.default), max(b, x.tag.default)) for x, (a, b) in self._bounds.items()}
        free = [x for x, (low, high) in stated.items() if math.isinf(high - low) and not x.actions]
        found = stated | {x: (x.tag.default, x.tag.default) for x in free}

        def analysis() -> Callable[[Any], Range]:
            return enclosures(lambda atom: Range(*found[atom], True) if atom in found else LABEL)

        def stepped() -> dict[Term, Interval]:
            bounds = analysis()
            ends = {x: (*bounds(self._grounding.next_value(x))[:2], x.tag.default) for x in free}
            return {x: (max(min(y), stated[x][0]), min(max(y), stated[x][1])) for x, y in ends.items()}

        def widened(x: Term, low: Any, high: Any) -> Interval:
            return (stated if low < found[x][0] else found)[x][0], (stated if high > found[x][1] else found)[
                x
            ][1]

        while (wider := found | {x: widened(x, *ends) for x, ends in stepped().items()}) != found:
            found = wider
        for _ in range(_NARROWINGS):
            found |= stepped()
        return analysis()

    def _declared(self, term: Term) -> Sequence[Any]:
        atom, types = term.tag, self._grounding.instance.types
        if term not in self._bounds:
            return BOOLEAN if atom.fluent.type == "bool" else tuple(types[atom.fluent.type])
        low, high = self._bounds[term]
        if high - low < MAX_VALUES:
            return sorted({*range(low, high + 1), atom.default})
        if term.actions:
            raise self.refusal(term)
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

    def refusal(self, atom: Term) -> InputError:
        low, high = self._bounds[atom]
        reason = f"has over {MAX_VALUES:,} values"
        if math.isinf(high - low):
            section = "action-preconditions" if atom.actions else "state-invariants"
            reason = f"has no known bounds; bound it in {section}"
        return atom.tag.fluent.name.error(f"the integer fluent '{atom.tag.name}' {reason}")

    def grow(self, moves: Moves, rounds: int, drafts: Drafts) -> Term | None:
        """Give the growing atoms the values that so many steps can, and return one that may need more."""
        unfinished = next(iter(moves), None)
        for _ in range(rounds if moves else 0):
            diagrams, unfinished = Translator(self.variables(), drafts), None
            for atom, pairs in moves.items():
                try:
                    values = {*self.values[atom], *self._next_values(atom, pairs, diagrams)}
                except TooLarge:
                    raise self.refusal(atom) from None
                if len(values) > MAX_VALUES or max(map(abs, values)) > 2**63:
                    raise self.refusal(atom)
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


def _tighten(bounds: dict[Term, Interval], atoms: Iterable[Term], constraints: Iterable[Any]) -> None:
    """Narrow the intervals of these atoms. Any other atom without an interval is a truth value."""
    wanted = set(atoms)
    inequalities = [each for x in constraints for each in _inequalities(x)] if wanted else []
    for _ in range(_TIGHTENINGS):
        for weights, is_strict in inequalities:
            least = {x: w * (1 if x is None else bounds.get(x, (0, 1))[w < 0]) for x, w in weights.items()}
            for atom in wanted.intersection(weights):
                rest = sum(value for x, value in least.items() if x is not atom)
                if math.isinf(rest):
                    continue
                room = divide(-rest, abs(weights[atom]))
                limit = int(room // 1) - (is_strict and room % 1 == 0)
                low, high = bounds[atom]
                bounds[atom] = (low, min(high, limit)) if weights[atom] > 0 else (max(low, -limit), high)


def _inequalities(constraint: Any) -> Iterator[tuple[Weights, bool]]:
    """Sums that are at most zero if the constraint holds, each with whether it is even below zero."""
    if type(constraint) is Term:
        for sign in _SIGNS.get(constraint.operator, ()):
            weights: Weights = {}
            if _add(weights, constraint.parts[0], sign) and _add(weights, constraint.parts[1], -sign):
                yield {x: w for x, w in weights.items() if w}, constraint.operator in ("<", ">")


def _add(weights: Weights, term: Any, factor: Any) -> bool:
    """Add a multiple of a term to a weighted sum of atoms, if it is linear."""
    if isinstance(term, int | mpq):
        weights[None] = weights.get(None, 0) + factor * term
        return True
    if type(term) is not Term:
        return False
    if not term.parts:
        weights[term] = weights.get(term, 0) + factor
        return term.tag.fluent.type in ("bool", "int")
    if term.operator == "+":
        return all(_add(weights, part, factor) for part in operands("+", term))
    is_multiple = term.operator == "*" and len(term.parts) == 2 and isinstance(term.parts[1], int | mpq)
    return is_multiple and _add(weights, term.parts[0], factor * term.parts[1])
