"""Terms as LLVM instructions without branches. Nothing but numbers passes from a model into the code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from madd.model.expressions.ranges import ranges
from madd.model.expressions.terms import Term, cases, memoised, relation
from madd.model.expressions.values import CHAINS, TESTS, Function, Undefined
from madd.statespace.commands.memo import Memo, Table

UNDEFINED = -1  # in place of a truth value

_LARGEST = 2**62
_PREDICATES = {"<": "slt", "<=": "sle", ">": "sgt", ">=": "sge", "==": "eq", "!=": "ne"}
_ARITHMETIC = {"+": "add", "*": "mul"}
_EXTREMES = {"min": "slt", "max": "sgt"}


class Field(NamedTuple):
    """Where a key holds a variable, whose values run from `low` to `high`."""

    word: int
    shift: int
    mask: int
    low: int
    high: int


class Operand(NamedTuple):
    """A register or an integer. It is a bit, a 64-bit integer, or with a `table` the index of a value."""

    name: str | int
    is_bit: bool = False
    table: Table | None = None


class Emitter:
    """Writes the `lines` of one block after another. Words of the `frame` begin with the state's key.

    A term that interval analysis proves to be a machine integer is computed as one; all else goes to the memo.
    """

    def __init__(self, fields: Mapping[Term, Field], memo: Memo) -> None:
        self.lines: list[str] = []
        self._fields, self._memo, self._values = fields, memo, Table()
        self.range_of: Function = ranges(lambda atom: fields[atom][-2:])
        self._boxing, self._unboxing = cache(self._boxed), cache(_unboxed)

    def begin(self, label: str) -> None:
        """Start a block, which shares no register with the others."""
        self.lines.append(f"{label}:")
        self.value: Callable[[Any], Operand] = memoised(self._define, self._constant)
        self.word = cache(lambda index: self.emit(f"load i64, ptr {self._place(index)}"))

    def emit(self, instruction: str) -> str:
        """The register that holds the instruction's result."""
        register = f"%r{len(self.lines)}"
        self.lines.append(f"{register} = {instruction}")
        return register

    def store(self, index: int, value: str | int) -> None:
        self.lines.append(f"store i64 {value}, ptr {self._place(index)}")

    def _place(self, index: int) -> str:
        return self.emit(f"getelementptr i64, ptr %frame, i64 {index}") if index else "%frame"

    def integer(self, operand: Operand) -> str | int:
        if operand.is_bit and type(operand.name) is str:
            return self.emit(f"zext i1 {operand.name} to i64")
        return operand.name

    def bit(self, operand: Operand) -> str | int:
        return operand.name if operand.is_bit else self.emit(f"icmp ne i64 {operand.name}, 0")

    def truth(self, operand: Operand) -> str | int:
        """0, 1 or UNDEFINED."""
        return self.integer(operand) if operand.table is None else self.ask(_truth, operand)

    def ask(self, function: Callable[..., int], *operands: Operand) -> str | int:
        """The integer that a Python function gives for one or two operands' values."""
        operation = self._memo.operation(function, tuple(each.table for each in operands))
        a, b, *_ = *map(self.integer, operands), 0
        if isinstance(a, int) and isinstance(b, int):
            return self._memo(operation, a, b)
        return self.emit(f"call i64 @memo(i64 {operation}, i64 {a}, i64 {b})")

    def _is_integer(self, term: Any) -> bool:
        found = self.range_of(term)
        return bool(found and found.is_whole and found.within(-_LARGEST, _LARGEST))

    def _constant(self, value: Any) -> Operand:
        if self._is_integer(value):
            return Operand(int(value))
        return Operand(self._values.number(value), table=self._values)

    def _define(self, term: Term) -> Operand:
        operator, parts = term.operator, term.parts
        if not parts:
            return self._atom(self._fields[term])
        if operator == "lookup":
            tests = (relation("==", parts[0], key) for key in term.tag)
            return self.value(cases([*(x for pair in zip(tests, parts[1:]) for x in pair), parts[-1]]))
        is_integer = self._is_integer(term)
        if operator == "if":
            return self._cases(parts, is_integer)
        if is_integer and (found := self._natively(term)):
            return found
        function = term.tag.function if operator == "call" else TESTS.get(operator) or CHAINS[operator][0]
        function = self._unboxing(function) if is_integer else self._boxing(function)
        table = None if is_integer else self._values
        first, *others = map(self.value, parts)
        if not others:
            return Operand(self.ask(function, first), table=table)
        return reduce(lambda a, b: Operand(self.ask(function, a, b), table=table), others, first)

    def _boxed(self, function: Function) -> Callable[..., int]:
        values = self._values
        return lambda *operands: values.number(function(*operands))

    def _atom(self, field: Field) -> Operand:
        word = self.word(field.word)
        if field.shift:
            word = self.emit(f"lshr i64 {word}, {field.shift}")
        index = self.emit(f"and i64 {word}, {field.mask}")
        return Operand(self.emit(f"add i64 {index}, {field.low}") if field.low else index)

    def _cases(self, parts: Sequence[Any], is_integer: bool) -> Operand:
        def branch(part: Any) -> str | int:
            operand = self.value(part)
            if is_integer or operand.table is not None:
                return self.integer(operand)
            return self.ask(self._boxing(int), operand)

        result = branch(parts[-1])
        for i in reversed(range(0, len(parts) - 1, 2)):
            test, then = self.value(parts[i]), branch(parts[i + 1])
            if test.table is not None:  # an undefined test spreads, unless it makes no difference
                truth, differs = self.truth(test), self.emit(f"icmp ne i64 {then}, {result}")
                spreads = self.emit(f"and i1 {differs}, {self.emit(f'icmp eq i64 {truth}, {UNDEFINED}')}")
                then, test = self.emit(f"select i1 {spreads}, i64 {test.name}, i64 {then}"), Operand(truth)
            result = self.emit(f"select i1 {self.bit(test)}, i64 {then}, i64 {result}")
        return Operand(result, table=None if is_integer else self._values)

    def _natively(self, term: Term) -> Operand | None:
        """An operation whose result is an integer, if its operands are too and the machine has it."""
        operator, parts = term.tag.name if term.operator == "call" else term.operator, term.parts
        if operator == "floor" and parts[0].operator == "call" and parts[0].tag.name == "/":
            parts = parts[0].parts
        if not all(map(self._is_integer, parts)):
            return None
        operands = list(map(self.value, parts))
        if operator == "not":
            return Operand(self.emit(f"xor i1 {self.bit(operands[0])}, 1"), True)
        if operator in ("and", "or"):
            bits = map(self.bit, operands)
            return Operand(reduce(lambda a, b: self.emit(f"{operator} i1 {a}, {b}"), bits), True)
        first, *others = map(self.integer, operands)
        if operator in _PREDICATES:
            return Operand(self.emit(f"icmp {_PREDICATES[operator]} i64 {first}, {others[0]}"), True)
        if operator in _ARITHMETIC or operator in _EXTREMES:
            return Operand(reduce(lambda a, b: self._combined(operator, a, b), others, first))
        if operator in ("mod", "floor") and others and self.range_of(parts[1]).low > 0:
            rest = self.emit(f"srem i64 {first}, {others[0]}")  # which has the sign of the dividend
            is_negative, lifted = self.emit(f"icmp slt i64 {rest}, 0"), self._combined("+", rest, others[0])
            rest = self.emit(f"select i1 {is_negative}, i64 {lifted}, i64 {rest}")
            if operator == "mod":
                return Operand(rest)
            return Operand(self.emit(f"sdiv i64 {self.emit(f'sub i64 {first}, {rest}')}, {others[0]}"))
        return None

    def _combined(self, operator: str, a: str | int, b: str | int) -> str:
        if operator in _ARITHMETIC:
            return self.emit(f"{_ARITHMETIC[operator]} i64 {a}, {b}")
        is_first = self.emit(f"icmp {_EXTREMES[operator]} i64 {a}, {b}")
        return self.emit(f"select i1 {is_first}, i64 {a}, i64 {b}")


def _truth(value: Any) -> int:
    return UNDEFINED if type(value) is Undefined else int(bool(value))


def _unboxed(function: Function) -> Callable[..., int]:
    return lambda *operands: int(function(*operands))
