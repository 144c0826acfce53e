"""Sampling terms on batches of states, in floats: they are lowered to code for the register machine."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from madd.base.documents import Document, list_under, numbers_under
from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.numbers import Expression, Number, substitute
from madd.model.distribution import FLOAT_SLACK
from madd.model.expressions import machine
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.machine import LANES, Op, registers_read
from madd.model.expressions.terms import SHALLOW, Term, subterms, values_of
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import Lottery, Undefined, outcomes
from madd.runtime import work
from madd.runtime.errors import InputError
from madd.runtime.interpreter import room_on_the_stack

_FIRST_LABEL = 2**40  # labels are numbered from here, far from the numbers that they might be compared with
_PIECE = 2**26  # instructions times cases, between two checks of the limits
_WORK = 1e-3  # of an instruction on a case
_MISS = 0.01  # by which the probabilities of a Discrete may miss 1; readers have stricter rules of their own

_CHAINS = {"and": Op.MULTIPLY, "or": Op.OR, "+": Op.ADD, "*": Op.MULTIPLY, "min": Op.MIN, "max": Op.MAX}
_CALLS = {"/": Op.DIVIDE, "pow": Op.POWER, "floor": Op.FLOOR, "round": Op.ROUND, "exp": Op.EXP, "ln": Op.LN}


@dataclass(frozen=True, eq=False)
class Tape:
    """The values of some terms, as floats with NaN where they are undefined. Chance is sampled."""

    code: Indices
    table: Vector
    outputs: int
    draws: int = 0  # the random numbers that it takes for each case

    @classmethod
    def of(
        cls,
        inputs: Mapping[Term, Variable],
        outputs: Sequence[Any],
        parameters: Mapping[str, Number] | None = None,
    ) -> "Tape":
        """`inputs` has the atoms in the order of their columns. Open `parameters` take these values."""
        lowering = _Lowering(inputs, parameters or {})
        with room_on_the_stack():
            for column, term in enumerate(outputs):
                lowering.emit(Op.OUTPUT, lowering(term), column)
        return cls(_allocated(lowering.code), np.array(lowering.table, float), len(outputs), lowering.draws)

    def to_json(self) -> Document:
        return {"code": self.code.ravel().tolist(), "table": list(map(repr, self.table.tolist()))}

    @classmethod
    def from_json(cls, document: Any, inputs: int, outputs: int) -> "Tape":
        """A tape without chance. The machine checks no bounds, so every operand is checked here."""
        try:
            code = numbers_under(document, "code", 1, 0, 2**31 - 1, "i").astype(np.int32).reshape(-1, 5)
            table = np.array([float(each) for each in list_under(document, "table")])
        except (AttributeError, TypeError, ValueError, OverflowError):
            raise InputError('expected instructions of five numbers under "code", and a "table"') from None
        op, target, a, b, c = code.T.astype(int)
        last = min(target.max(initial=0), LANES * len(code))
        within = np.select(
            [op == Op.CONSTANT, op == Op.INPUT, op == Op.OUTPUT, op == Op.TABLE],
            [a < len(table), a < inputs, (a <= last) & (b < outputs), (a <= last) & (b + c < len(table))],
            (np.maximum(np.maximum(a, b), c) <= last)
            & (op <= Op.SELECT)
            & ~np.isin(op, (Op.UNIFORM, Op.DRAW)),
        )
        if not (within & (target <= last)).all() or sorted(b[op == Op.OUTPUT]) != list(range(outputs)):
            raise InputError(
                f"expected code with {inputs} inputs and {outputs} outputs, that stays within bounds"
            )
        return cls(code, table, outputs)

    @cached_property
    def _cells(self) -> int:
        return int(self.code[:, 1].max(initial=0)) + LANES

    def run(self, rows: Indices, random: Generator | None = None) -> Vector:
        """A row of outputs for each row of value indices."""
        outputs, registers = np.empty((len(rows), self.outputs)), np.zeros(self._cells)
        cases = LANES * max(1, _PIECE // (LANES * (len(self.code) + 1)))
        for first in range(0, len(rows) * bool(self.outputs), cases):
            inputs = np.ascontiguousarray(rows[first : first + cases], np.int32)
            uniforms = random.random((len(inputs), self.draws)) if random and self.draws else np.empty((1, 1))
            assert random or not self.draws
            size = len(self.code) * len(inputs)
            with np.errstate(all="ignore"):
                machine.run(size, self.code, self.table, registers, inputs, uniforms, outputs[first:])
            work.spend(10 + _WORK * (size + 10 * len(self.code)), "evaluating expressions")
        return outputs


class _Lowering:
    """Gives each term the line of code that computes it. A random term gets new lines at every use."""

    def __init__(self, inputs: Mapping[Term, Variable], parameters: Mapping[str, Number]) -> None:
        self._inputs, self._parameters = inputs, parameters
        self._columns = {atom: column for column, atom in enumerate(inputs)}
        self._lines: dict[Any, int] = {}
        self._numbered: dict[tuple[int, ...], int] = {}
        self._stored: dict[tuple[float, ...], int] = {}
        self._labels: dict[Any, int] = {}
        self.code: list[tuple[int, int, int, int]] = []
        self.table: list[float] = [0.0]
        self.draws = 0
        for values in dict.fromkeys(x.values for x in inputs.values() if not isinstance(x.values[0], Real)):
            list(map(self._number, values))  # so that the labels of a type are neighbours

    def emit(self, op: int, a: int, b: int = 0, c: int = 0) -> int:
        line = self._numbered.setdefault(instruction := (op, a, b, c), len(self.code))
        if line == len(self.code):
            self.code.append(instruction)
            if not line & 0x3FF:
                work.spend(4 * 0x400, "compiling expressions")
        return line

    def __call__(self, term: Any) -> int:
        if type(term) is Lottery:
            return self.emit(Op.DRAW, self._uniform(), self(self._lottery(term)))
        if term in self._lines:
            return self._lines[term]
        if type(term) is not Term:
            line = self.emit(Op.CONSTANT, self._store([self._number(term)]))
        elif term.is_random:
            return self._lower(term)
        elif term.depth > SHALLOW:
            for each in subterms(term, self._lines, SHALLOW):
                if not each.is_random:
                    line = self._lines[each] = self._lower(each)
        else:
            line = self._lower(term)
        self._lines[term] = line
        return line

    def _number(self, value: Any) -> float:
        if isinstance(value, Expression):
            (value,) = substitute([value], self._parameters)
        if isinstance(value, Real):
            return float(value)
        if type(value) is Undefined:
            return math.nan
        return self._labels.setdefault(value, _FIRST_LABEL + len(self._labels))

    def _store(self, numbers: Iterable[float]) -> int:
        start = self._stored.setdefault(row := tuple(numbers), len(self.table))
        if start == len(self.table):
            self.table += row
        return start

    def _uniform(self) -> int:
        self.draws += 1
        return self.emit(Op.UNIFORM, self.draws - 1)

    def _lottery(self, lottery: Any) -> Any:
        if type(lottery) is Undefined:
            return lottery
        values, chances = (list(map(self._number, each)) for each in zip(*outcomes(lottery)))
        return self._store([len(values), *accumulate(chances), *values])

    def _lower(self, term: Term) -> int:
        operator, emit = term.operator, self.emit
        if not term.parts:
            index, values = emit(Op.INPUT, self._columns[term]), values_of(self._inputs[term])
            is_plain = tuple(values) == tuple(range(len(values)))
            return index if is_plain else self._looked_up(index, range(len(values)), [*values, math.nan])
        if operator == "lookup":
            return self._looked_up(self(term.parts[0]), term.tag, term.parts[1:])
        if operator == "call":
            return self._call(term)
        parts = list(map(self, term.parts))
        if operator in _CHAINS:
            return reduce(partial(emit, _CHAINS[operator]), parts)
        if operator in ("auxiliary", "if"):
            return self._cases(parts)
        if operator == "not":
            return emit(Op.NOT, *parts)
        a, b = parts[::-1] if operator in (">", "<=") else parts
        test = emit(Op.EQUAL if operator in ("==", "!=") else Op.LESS, a, b)
        return emit(Op.NOT, test) if operator in ("!=", "<=", ">=") else test

    def _cases(self, parts: list[int]) -> int:
        result = parts.pop()
        while parts:
            then = parts.pop()
            result = self.emit(Op.SELECT, parts.pop(), then, result)
        return result

    def _looked_up(self, subject: int, keys: Sequence[Any], entries: Sequence[Any]) -> int:
        numbers = list(map(self._number, keys))
        low, high = min(numbers, default=0), max(numbers, default=0)
        is_dense = high - low < 4 * len(numbers) + 64 and not any(x % 1 for x in numbers)
        if len(keys) < 2 or not is_dense or not {Term, Lottery}.isdisjoint(map(type, entries)):
            pairs = ((self.emit(Op.EQUAL, subject, self(key)), self(x)) for key, x in zip(keys, entries))
            return self._cases([*(line for pair in pairs for line in pair), self(entries[-1])])
        row = [self._number(entries[-1])] * int(high - low + 2)
        for number, entry in zip(numbers, entries):
            row[int(number - low)] = self._number(entry)
        index = self.emit(Op.ADD, subject, self(-low)) if low else subject
        return self.emit(Op.TABLE, index, self._store(row), len(row) - 1)

    def _call(self, term: Term) -> int:
        name, emit, parts = term.tag.name, self.emit, map(self, term.parts)
        negated, less = partial(emit, Op.MULTIPLY, self(-1)), partial(emit, Op.LESS)
        match name:
            case _ if name in _CALLS:
                return emit(_CALLS[name], *parts)
            case "sqrt":
                return emit(Op.POWER, next(parts), self(0.5))
            case "abs":
                return emit(Op.MAX, x := next(parts), negated(x))
            case "sgn":
                return emit(Op.ADD, less(self(0), x := next(parts)), negated(less(x, self(0))))
            case "ceil":
                return negated(emit(Op.FLOOR, negated(*parts)))
            case "div" | "mod" | "fmod":
                a, b = parts
                times = emit(Op.FLOOR, emit(Op.DIVIDE, a, b))
                rest = emit(Op.ADD, a, negated(emit(Op.MULTIPLY, b, times)))
                return times if name == "div" else self._unless(emit(Op.EQUAL, b, self(0)), rest)
            case "Bernoulli":
                p = next(parts)
                is_bad = emit(Op.OR, less(p, self(-FLOAT_SLACK)), less(self(1 + FLOAT_SLACK), p))
                return self._unless(is_bad, less(self._uniform(), p))
            case "Discrete" | "UnnormDiscrete":
                return self._looked_up(self._weighted(list(parts), name), *_by_index(term.tag.labels))
            case "argmin" | "argmax":
                scores = list(parts)
                best = reduce(partial(emit, Op.MIN if name == "argmin" else Op.MAX), scores)
                pairs = ((emit(Op.EQUAL, x, best), self(label)) for x, label in zip(scores, term.tag.labels))
                return self._cases([*(line for pair in pairs for line in pair), best])
        return self._tabulated(term)

    def _unless(self, is_bad: int, value: int) -> int:
        return self.emit(Op.SELECT, is_bad, self(Undefined("")), value)

    def _weighted(self, weights: list[int], name: str) -> int:
        """An index that is drawn in proportion to the weights."""
        add, less = partial(self.emit, Op.ADD), partial(self.emit, Op.LESS)
        *bounds, total = accumulate(weights, add)
        faults = [less(reduce(partial(self.emit, Op.MIN), weights), self(-FLOAT_SLACK))]
        if name == "Discrete":
            faults += less(total, self(1 - _MISS)), less(self(1 + _MISS), total)
        faults.append(self.emit(Op.EQUAL, total, self(0)))
        point = self.emit(Op.MULTIPLY, self._uniform(), total)
        index = reduce(add, [less(bound, point) for bound in bounds], self(0))
        return self._unless(reduce(partial(self.emit, Op.OR), faults), index)

    @cached_property
    def _translator(self) -> Translator:
        return Translator(self._inputs, Drafts())

    def _tabulated(self, term: Term) -> int:
        """Any other function, through its diagram."""
        diagram = self._translator(term)
        if Lottery not in map(type, diagram.values):
            return self(self._translator.embedded(diagram))
        return self.emit(
            Op.DRAW, self._uniform(), self(self._translator.embedded(diagram.map(self._lottery)))
        )


def _by_index(labels: Sequence[Any]) -> tuple[range, list[Any]]:
    return range(len(labels)), [*labels, math.nan]


def _allocated(lines: list[tuple[int, int, int, int]]) -> Indices:
    """The lines that outputs need, with registers in place of lines. Going back, one is taken at its last use."""
    register: dict[int, int] = {}
    free, count, code = list[int](), 1, []
    for line in reversed(range(len(lines))):
        op, *operands = lines[line]
        if op != Op.OUTPUT and line not in register:
            continue
        for i in range(registers_read(op)):
            if operands[i] not in register:
                register[operands[i]], count = (free.pop(), count) if free else (count, count + 1)
            operands[i] = register[operands[i]] * LANES
        target = register.pop(line, 0)
        free += [target] * (op != Op.OUTPUT)  # only now, as loops over the same register are not vectorised
        code.append((op, target * LANES, *operands))
    return np.array(code[::-1], np.int32).reshape(-1, 5)
