"""Finite-domain variables as runs of bits, and the passage between CUDD's nodes and ⟨S, v⟩.

A variable's bits spell the position of its value, highest bit first. Patterns past the last position
stand for the last value as well, so that every function of the variables has one diagram.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.cudd import library, reordering
from madd.base.cudd.operations import Addresses, Operations
from madd.base.cudd.runner import Node
from madd.base.layers import canonical, groups, is_ordered, layers
from madd.base.structure import MADD, MMADD, Indices
from madd.base.variables import Variable
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.runtime.worker_thread import WorkerThread

Floats = NDArray[np.float64]

_NEUTRAL = {"+": 0.0, "*": 1.0, "^": 0.0}  # the other folds do not mind meeting the last value twice
_SPLITTING = 100  # bytes for each node
_SLOW_TO_SORT = 2**20  # nodes


@dataclass(eq=False, slots=True)
class EncodedVariable:
    """A declared variable and its bits."""

    variable: Variable
    bits: range
    valid: Node | None  # 1 on the patterns that spell a position, unless all of them do

    def spell(self, position: Any) -> dict[int, Any]:
        """The value of each bit at a position, or at an array of them."""
        return {bit: position >> (self.bits[-1] - bit) & 1 for bit in self.bits}


class Encoding(Operations):
    """A manager's ADDs as functions of its variables."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[str, EncodedVariable] = {}
        self.owners: dict[int, EncodedVariable] = {}  # of each bit
        self._ranked = True

    def declare(self, variable: Variable) -> EncodedVariable:
        with self.lock:
            if variable.name not in self.variables:
                bits = self.add_bits((variable.arity - 1).bit_length())
                field = EncodedVariable(Variable(variable, variable.values, len(self.variables)), bits, None)
                if variable.arity < 1 << len(bits):
                    _claim, claimed = self.claim()
                    row = np.repeat([self.one.address, self.zero.address], [variable.arity, 1])
                    field.valid = self.hold(int(self._tests(claimed, bits, row[None])[0]))
                self.owners.update(dict.fromkeys(bits, field))
                self.variables[variable.name] = field
            field = self.variables[variable.name]
        if field.variable.values != variable.values:
            raise InputError(
                f"'{variable}' is declared with the values {field.variable.values}, not {variable.values}"
            )
        return field

    def from_the_root(self, fields: Iterable[EncodedVariable]) -> list[EncodedVariable]:
        return sorted(fields, key=lambda field: self.ranked(field).rank)

    def ranked(self, field: EncodedVariable) -> Variable:
        """The field's variable, with its present place in the order as its number."""
        with self.lock:
            if not self._ranked:
                for number, each in enumerate(sorted(self.variables.values(), key=self._level)):
                    each.variable = Variable(each.variable, each.variable.values, number)
                self._ranked = True
            return field.variable

    def _level(self, field: EncodedVariable) -> int:
        return self.level(field.bits.start) if field.bits else len(self.bits)

    def reorder(self, first: Sequence[EncodedVariable] | None) -> None:
        with self.lock:
            self._ranked = False
            if first is None:
                reordering.sift(self, [each.bits for each in self.variables.values() if len(each.bits) > 1])
            else:
                reordering.put_first(self, [field.bits for field in first])

    def _tested(self, bits: Indices) -> list[EncodedVariable]:
        """The fields that own these bits, from the root down."""
        return self.from_the_root({self.owners[bit] for bit in np.flatnonzero(np.bincount(bits)).tolist()})

    def support(self, f: Node) -> tuple[Variable, ...]:
        with self.lock:
            bits = self.read(f)[1]["bit"]
            return tuple(field.variable for field in self._tested(bits[bits != library.LEAF_BIT]))

    def size(self, f: Node) -> int:
        with self.lock:
            if all(len(field.bits) < 2 for field in self.variables.values()):
                return self.count(f)
        return self.split(f)[0].size

    def eliminate(self, symbol: str, f: Node, fields: Iterable[EncodedVariable]) -> Node:
        """Fold an associative, commutative operator over all values of the variables."""
        fields = self.from_the_root(fields)[::-1]
        for field in fields:
            if field.valid and symbol in _NEUTRAL:
                f = self.ite(field.valid, f, self.constant(_NEUTRAL[symbol]))
        bits = [bit for field in fields for bit in reversed(field.bits)]
        if symbol == "+" and (total := self.sum_out(f, bits)):
            return total
        for bit in bits:
            f = self.apply(symbol, self.restrict(f, {bit: 0}), self.restrict(f, {bit: 1}))
        return f

    def split(self, f: Node) -> tuple[MADD, Floats]:
        with self.lock:
            addresses, records = self.read(f)
            if is_large := len(addresses) > _SLOW_TO_SORT:
                limits.reserve(_SPLITTING * len(addresses), "splitting an ADD")
            is_leaf = records["bit"] == library.LEAF_BIT
            inner = ~is_leaf
            bits, values = records["bit"][inner].astype(np.int64), records["value"][is_leaf]
            fields = self._tested(bits)
            variables = tuple(field.variable for field in fields)
            level_of = np.zeros(len(self.bits), np.int32)
        for level, field in enumerate(fields):
            level_of[field.bits.start : field.bits.stop] = level
        levels = level_of[bits]
        numbers = np.where(is_leaf, -is_leaf.cumsum(), inner.cumsum() - 1)
        targets = np.stack((records["otherwise"][inner], records["then"][inner]), axis=1)
        look_up = partial(_look_up, addresses, numbers, targets)
        children = WorkerThread().run(look_up) if is_large else look_up()
        if all(len(field.bits) == 1 for field in fields):  # then CUDD's walk is the canonical one
            return MADD(MMADD([2] * len(fields), levels, children.ravel()), variables), values
        shape, leaves = canonical(variables, *_join_bits(fields, bits, levels, children))
        return shape, values[leaves]

    def bind(self, shape: MADD, values: Floats) -> Node:
        """The node of ⟨S, v⟩. The caller sets its bound."""
        meta = shape.meta
        with self.lock:
            fields = [self.declare(variable) for variable in shape.variables]
            if meta.arities != tuple(field.variable.arity for field in fields):
                raise InputError("the structure's tests do not fit the domains of its variables")
            if len(set(fields)) < len(fields) or not is_ordered(meta):
                return shape.fold(map(self.constant, values.tolist()), self._select)
            # It is built on its bits in this manager's order, where some may stand in for others until the end.
            wanted = [bit for field in fields for bit in field.bits]
            stand_ins = dict(zip(wanted, sorted(wanted, key=self.level)))
            _claim, claimed = self.claim()
            leaves = self.make_many(claimed, self.cudd.Cudd_addConst, values)
            addresses = np.concatenate((np.zeros(len(meta.levels), np.int64), leaves[::-1]))  # by child
            for level, nodes, children in layers(meta):
                bits = [stand_ins[bit] for bit in fields[level].bits]
                addresses[nodes] = self._tests(claimed, bits, addresses[children])
            f = self.hold(int(addresses[meta.root]))
            moved = {stand_in: self.bits[bit] for bit, stand_in in stand_ins.items() if bit != stand_in}
            return self.compose(f, moved) if moved else f

    def _tests(self, claimed: list[int], bits: Sequence[int], rows: Addresses) -> Addresses:
        """A test of a variable's bits above each row of children, which all lie below them in the order."""
        column = rows[:, np.minimum(np.arange(1 << len(bits)), rows.shape[1] - 1)].ravel()
        for bit in reversed(bits):
            then, column = column[1::2], column[::2].copy()
            differ = np.flatnonzero(then != column)
            tests = np.full(len(differ), bit), then[differ], column[differ]
            column[differ] = self.make_many(claimed, self.cudd.cuddUniqueInter, *tests)
        return column

    def _select(self, variable: Variable, branches: list[Node]) -> Node:
        """The function that agrees with the i-th branch at the variable's i-th value."""
        bits = self.variables[variable].bits
        branches += branches[-1:] * ((1 << len(bits)) - len(branches))
        for test in map(self.bit, reversed(bits)):
            branches = [self.ite(test, f, g) for f, g in zip(branches[1::2], branches[::2])]
        return branches[0]


def _look_up(keys: Addresses, values: Indices, wanted: Addresses) -> Indices:
    """The value beside each wanted key. Sorting what is wanted keeps the search in the processor's cache."""
    by_key, by_wanted = keys.argsort(), wanted.argsort(axis=None)
    found = np.empty(wanted.size, np.int32)
    found[by_wanted] = values[by_key][keys[by_key].searchsorted(wanted.ravel()[by_wanted])]
    return found.reshape(wanted.shape)


def _join_bits(
    fields: list[EncodedVariable], bits: Indices, levels: Indices, children: Indices
) -> tuple[Any, ...]:
    """The levels, children and root of the graph with one node wherever a path enters a variable's bits."""
    inner = children >= 0
    crossing = inner & (levels[np.maximum(children, 0)] != levels[:, None])
    is_entry = np.zeros(len(levels), bool)
    is_entry[children[crossing]] = is_entry[-1] = True
    entries = np.flatnonzero(is_entry)
    by_level = [entries[group] for group in groups(levels[entries], len(fields))]
    parts = []
    for field, nodes in zip(fields, by_level):
        for bit in field.bits:
            safe = np.maximum(nodes, 0)
            nodes = np.where(((nodes >= 0) & (bits[safe] == bit))[:, None], children[safe], nodes[:, None])
            nodes = nodes.ravel()
        parts.append(nodes.reshape(-1, 1 << len(field.bits))[:, : field.variable.arity].ravel())
    entries, joined = np.concatenate(by_level), np.concatenate(parts)
    numbers = np.empty(len(levels), np.int64)
    numbers[entries] = np.arange(len(entries))
    return levels[entries], np.where(joined < 0, joined, numbers[np.maximum(joined, 0)]), int(numbers[-1])
