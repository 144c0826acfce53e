"""States as bits, and conditions as the sets of states in which they fail and hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

from madd.base.cudd.sets import BDD, Sets
from madd.base.structure import MADD, trace
from madd.base.variables import Variable
from madd.model.expressions.drafts import Drafts, TooLarge
from madd.model.expressions.terms import Term, memoised
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import Undefined, is_partial
from madd.runtime.errors import LimitReached


def width(count: int) -> int:
    return (count - 1).bit_length()


class Encoding:
    """First come the bits that number a choice. Each variable then has its value index, highest bit first,
    and each of those bits is followed by the one for the next state."""

    def __init__(self, states: Mapping[Term, Variable], choices: int) -> None:
        self.sets, self.states = (sets := Sets()), states
        self.true, self.false = sets.constant(True), sets.constant(False)
        self.choice_bits = tuple(sets.add_bit() for _ in range(width(choices)))
        self.now: dict[Term, tuple[int, ...]] = {}
        self.next: dict[Term, tuple[int, ...]] = {}
        for atom, variable in states.items():
            bits = [sets.add_bit() for _ in range(2 * width(variable.arity))]
            self.now[atom], self.next[atom] = tuple(bits[::2]), tuple(bits[1::2])
        self.spelt, self.kept = cache(self._spelt), cache(self._kept)
        self._bits = {variable: self.now[atom] for atom, variable in states.items()}
        self._translator = Translator(states, Drafts())
        self.truth: Callable[[Any], tuple[BDD, BDD]] = memoised(self._truth, cache(self._by_diagram))

    def _spelt(self, bits: tuple[int, ...], number: int) -> BDD:
        """Where these bits spell the number."""
        if not bits:
            return self.true
        first, rest = self.sets.bit(bits[0]), self.spelt(bits[1:], number % 2 ** (len(bits) - 1))
        return rest & first if number >> len(bits) - 1 else rest - first

    def _kept(self, atoms: frozenset[Term]) -> BDD:
        """Where these variables keep their values."""
        if len(atoms) != 1:
            return self.sets.intersection(self.kept(frozenset([x])) for x in reversed(self.now) if x in atoms)
        [atom] = atoms
        pairs = zip(*(map(self.sets.bit, bits[atom]) for bits in (self.now, self.next)))
        return self.sets.intersection(old.ite(new, ~new) for old, new in pairs)

    def valid(self) -> BDD:
        """Where each variable's bits spell one of its value indices."""
        valid = self.true
        for variable in reversed(self._bits):
            valid = self._switch(variable, [valid] * variable.arity)
        return valid

    def cube(self, bits: Iterable[int]) -> BDD:
        return self.sets.intersection(map(self.sets.bit, sorted(bits, reverse=True)))

    def where(self, term: Any) -> BDD:
        """The states in which a condition holds."""
        return self.truth(term)[1]

    def undefined(self, term: Any) -> BDD:
        return ~self.sets.union(self.truth(term))

    def _truth(self, term: Term) -> tuple[BDD, BDD]:
        """Where a condition fails, and where it holds. Elsewhere it is undefined."""
        if term.operator == "not":
            return self.truth(term.parts[0])[::-1]
        if term.operator not in ("and", "or"):
            return self._by_diagram(term)
        (fails, holds), union, intersection = (
            zip(*map(self.truth, term.parts)),
            self.sets.union,
            self.sets.intersection,
        )
        return (
            (union(fails), intersection(holds))
            if term.operator == "and"
            else (intersection(fails), union(holds))
        )

    def _by_diagram(self, term: Any) -> tuple[BDD, BDD]:
        holds = self.by_value(term, lambda value: self.true if value else self.false)
        defined = (
            self.by_value(term, lambda _: self.true) if is_partial(self._translator(term)) else self.true
        )
        return defined - holds, holds

    def by_value(self, term: Any, outcome: Callable[[Any], BDD]) -> BDD:
        """The set that agrees, wherever the term has a value, with the outcome for that value."""
        try:
            diagram = self._translator(term)
        except TooLarge:
            raise LimitReached("an expression combines too many values for BDDs") from None
        leaves = (self.false if type(x) is Undefined else outcome(x) for x in diagram.values.tolist())
        return diagram.shape.fold(leaves, self._switch)

    def _switch(self, variable: Variable, branches: list[BDD]) -> BDD:
        """The set that agrees, at each value index of the variable, with its branch."""
        for bit in map(self.sets.bit, reversed(self._bits[variable])):
            pairs = zip_longest(branches[::2], branches[1::2], fillvalue=self.false)
            branches = [low if low is high else bit.ite(high, low) for low, high in pairs]
        return branches[0]

    def bits_of(self, row: Iterable[int], choice: int = 0) -> list[int]:
        """The assignment to all bits for a state's value indices, and the number of a choice."""
        bits = [0] * len(self.sets.bits)
        for own, number in (*zip(self.now.values(), row), (self.choice_bits, choice)):
            for place, bit in enumerate(reversed(own)):
                bits[bit] = number >> place & 1
        return bits

    def count(self, states: BDD) -> int:
        return states.count(sum(map(len, self.now.values())))

    def any_of(self, states: BDD) -> list[Any]:
        """The values of the first state in a set."""
        values, address = [], states.address
        for atom, variable in self.states.items():
            branches = (self._branch(address, atom, i) for i in range(variable.arity))
            index, address = next(each for each in enumerate(branches) if each[1] != self.sets.false_address)
            values.append(variable.values[index])
        return values

    def _branch(self, address: int, atom: Term, index: int) -> int:
        for place, bit in enumerate(bits := self.now[atom]):
            address = self.sets.branch(address, bit, index >> len(bits) - 1 - place & 1)
        return address

    def structure(self, sets: Sequence[BDD]) -> tuple[MADD, list[list[bool]]]:
        """The structure that tells these sets of states apart, and which of them hold in each of its slots."""
        owners = {bit: atom for atom, bits in self.now.items() for bit in bits}

        def branches(node: tuple[int, ...]) -> tuple[Variable, list[tuple[int, ...]]] | None:
            if (atom := owners.get(min(map(self.sets.top, node)))) is None:
                return None
            indices = range(self.states[atom].arity)
            return self.states[atom], [tuple(self._branch(each, atom, i) for each in node) for i in indices]

        shape, leaves = trace(tuple(each.address for each in sets), branches)
        return shape, [[each != self.sets.false_address for each in leaf] for leaf in leaves]
