"""Reading formulas, plans and states. What `<`, `|` and `(` mean depends on where they stand."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import islice, pairwise
from typing import NoReturn, TypeVar

from cpp.formula import (
    MAX_DEPTH,
    TOO_DEEP,
    And,
    Atom,
    Box,
    Comparison,
    Constant,
    Diamond,
    Formula,
    Iff,
    Implies,
    Is,
    Knows,
    Not,
    Or,
    Plan,
    Side,
    Surely,
    Term,
)
from madd.meta.numbers import TOO_LONG, exact, fraction, is_too_long
from madd.runtime import limits
from madd.runtime.errors import InputError, Place

T = TypeVar("T")

_TAIL = r"\w*(?:-[^\W_]\w*)*"  # a hyphen belongs to a name only before a letter or digit
_END = r"(?!\w|-[^\W_])"
_WORD = rf"[^\W\d]{_TAIL}"
_OBJECT = rf"[@-]?\w{_TAIL}"
KEYWORD = re.compile(rf"(?:true|false|B|K){_END}")
NAME = re.compile(rf"{_WORD}(?:\(\s*(?:{_OBJECT}(?:\s*,\s*{_OBJECT})*\s*)?\))?")
VALUE = re.compile(_OBJECT)

_ACTION = re.compile(rf"\d{_TAIL}|{NAME.pattern}")  # no number can stand in a plan, so "0 1" names actions
_SPACE = re.compile(r"\s*")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_PDDL_STEP = re.compile(rf"\(\s*({_WORD}(?:\s+{_OBJECT})*)\s*\)")
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_BRACKETED = re.compile(rf"\((?=[\s+−-]*{_NUMBER.pattern}(?:\s*/\s*{_NUMBER.pattern})?\s*\))")  # (1/2)
_RELATION = re.compile(r">=|<=|!=|==?|>|<(?!->)|[≥≤≠]")
_SPELLINGS = {"≥": ">=", "≤": "<=", "≠": "!=", "==": "="}
_SIGN = re.compile(r"[+−]|-(?!>)")
_TIMES, _OVER, _PLUS, _COMMA = map(re.compile, (r"[*·]", "/", r"\+", "[,;]"))
_OPEN, _CLOSE, _OPEN_PLAN, _CLOSE_PLAN = map(re.compile, (r"\(", r"\)", r"\{", r"\}"))
_NOT, _AND, _OR = map(re.compile, ("[~¬!]", "&&?|∧", r"\|\|?|∨"))
_IMPLIES, _IFF = map(re.compile, ("->|→", "<->|↔"))
_B, _K, _IS = (re.compile(word + _END) for word in ("B", "K", "is"))
_CONSTANT = re.compile(rf"(?:true|false){_END}|[⊤⊥]")
_EQUALS = re.compile(rf"=|is{_END}")
_FINISH = re.compile(r"\Z")
_MODALITIES = [
    (Box, re.compile(r"\["), re.compile(r"\]"), "']'"),
    (Diamond, re.compile("[<⟨]"), re.compile("[>⟩]"), "'>'"),
    (Surely, re.compile(r"\(\||⦇"), re.compile(r"\|\)|⦈"), "'|)'"),
]


def parse(text: str, place: Place | None = None) -> Formula:
    """The formula that the text spells. `place` is where the text starts, if in a file."""
    reader = _Reader(text, place or Place("formula"))
    formula = reader.formula()
    reader.expect(_FINISH, "an operator or the end of the formula")
    return formula


def parse_plan(text: str, place: Place | None = None) -> Plan:
    """Actions apart by spaces or commas, each written `dunk(b1,t1)` or `(dunk b1 t1)`."""
    return _Reader(text, place or Place("plan")).plan(_FINISH, "the end of the plan")


def parse_state(text: str) -> list[Atom | Is]:
    """True atoms, and `x is v` or `x=v` for finite-domain variables, apart by spaces or commas."""
    reader, items = _Reader(text, Place("state")), []
    while not reader.sees(_FINISH):
        items.append(reader.atom(_EQUALS, "an atom"))
        reader.take(_COMMA)
    return items


class _Reader:
    def __init__(self, text: str, start: Place) -> None:
        self.text, self.start = text, start
        self.position = self.nesting = 0
        self._move(0)

    def _move(self, position: int) -> None:
        self.position = _SPACE.match(self.text, position).end()  # type: ignore[union-attr]

    def sees(self, token: re.Pattern[str]) -> re.Match[str] | None:
        return token.match(self.text, self.position)

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.sees(token):
            self._move(found.end())
        return found

    def expect(self, token: re.Pattern[str], wanted: str) -> re.Match[str]:
        return self.take(token) or self.miss(wanted)

    def miss(self, wanted: str) -> NoReturn:
        found = self.sees(re.compile(r"\w{1,30}|\S"))
        self.fail(f"expected {wanted}, found {repr(found[0]) if found else 'the end'}")

    def fail(self, reason: str, position: int | None = None) -> NoReturn:
        lines = self.text[: self.position if position is None else position].split("\n")
        column = len(lines[-1]) + ((self.start.column or 1) if len(lines) == 1 else 1)
        raise InputError(reason, Place(self.start.file, (self.start.line or 1) + len(lines) - 1, column))

    def shallow(self, formula: Formula) -> Formula:
        return formula if formula.depth <= MAX_DEPTH else self.fail(TOO_DEEP)

    def nested(self, read: Callable[[], T]) -> T:
        self.nesting += 1
        if self.nesting > MAX_DEPTH:
            self.fail(TOO_DEEP)
        result = read()
        self.nesting -= 1
        return result

    def formula(self) -> Formula:
        conjuncts, disjuncts, premises, sides = [], [], [], []
        while True:  # each operator closes the groups of those that bind tighter
            limits.check("reading a formula")
            conjuncts.append(self.prefixed())
            if self.take(_AND):
                continue
            disjuncts.append(And.of(conjuncts))
            conjuncts.clear()
            if self.take(_OR):
                continue
            premises.append(Or.of(disjuncts))
            disjuncts.clear()
            if self.take(_IMPLIES):
                continue
            sides.append(self.to_the_right(Implies, premises))
            if not self.take(_IFF):
                return self.to_the_right(Iff, sides)

    def to_the_right(self, join: Callable[[Formula, Formula], Formula], operands: list[Formula]) -> Formula:
        formula = self.shallow(operands.pop())
        while operands:
            formula = self.shallow(join(operands.pop(), formula))
        return formula

    def prefixed(self) -> Formula:
        operators = list(islice(iter(self.prefix, None), MAX_DEPTH + 1))
        if len(operators) > MAX_DEPTH:
            self.fail(TOO_DEEP)
        formula: Formula
        if not self.sees(_BRACKETED) and self.take(_OPEN):
            formula = self.nested(self.formula)
            self.expect(_CLOSE, "an operator or ')'")
        elif constant := self.take(_CONSTANT):
            formula = Constant(constant[0] in ("true", "⊤"))
        elif any(map(self.sees, (_B, _NUMBER, _SIGN, _BRACKETED))):
            formula = self.comparison()
        else:
            formula = self.atom(_IS, "a formula")
        for operator in reversed(operators):
            formula = self.shallow(operator(formula))
        return formula

    def prefix(self) -> Callable[[Formula], Formula] | None:
        if self.take(_NOT):
            return Not
        if self.take(_K):
            return Knows
        for modality, opening, closing, spelt in _MODALITIES:
            if self.take(opening):
                return partial(modality, self.plan(closing, spelt))
        return None

    def atom(self, equals: re.Pattern[str], wanted: str) -> Atom | Is:
        name = self.name(NAME, wanted)
        return Is(name, self.name(VALUE, "a value")) if self.take(equals) else Atom(name)

    def name(self, bare: re.Pattern[str], wanted: str) -> str:
        if quoted := self.take(_QUOTED):
            return re.sub(r"\\(.)", r"\1", quoted[1], flags=re.DOTALL)
        if self.text.startswith('"', self.position):
            self.fail("this quotation mark is never closed")
        return "".join(self.expect(bare, wanted)[0].split()).removesuffix("()")

    def plan(self, closing: re.Pattern[str], spelt: str) -> Plan:
        actions = []
        while not self.take(closing):
            joint = [self.action(f"an action or {spelt}")]
            while self.take(_PLUS):
                joint.append(self.action("an action"))
            actions.append("+".join(joint))
            self.take(_COMMA)
        return tuple(actions)

    def action(self, wanted: str) -> str:
        if step := self.take(_PDDL_STEP):
            name, *objects = step[1].split()
            return f"{name}({','.join(objects)})" if objects else name
        return self.name(_ACTION, wanted)

    def comparison(self) -> Formula:
        """One comparison, or a chain such as `0 < B(p) < 1`."""
        sides, relations = [self.side()], []
        while found := self.take(_RELATION):
            relations.append(_SPELLINGS.get(found[0], found[0]))
            sides.append(self.side())
        if not relations:
            self.miss("one of >= <= > < =")
        return And.of(
            Not(Comparison(left, "=", right)) if relation == "!=" else Comparison(left, relation, right)
            for relation, (left, right) in zip(relations, pairwise(sides))
        )

    def side(self) -> Side:
        summands: list[tuple[Fraction, Term | None]] = []
        while not summands or self.sees(_SIGN):
            weight, term = Fraction(1), None
            while sign := self.take(_SIGN):
                weight *= 1 if sign[0] == "+" else -1
            if self.sees(_B):
                term = self.term()
            else:
                weight *= self.number("a number or a term such as B(p)")
            while True:
                limits.check("reading a formula")
                if is_too_long(weight):
                    self.fail(TOO_LONG)
                if self.take(_OVER):
                    start = self.position
                    weight /= self.number("a number") or self.fail("division by zero", start)
                elif not self.take(_TIMES) and (term or not self.sees(_B)):
                    break
                elif term is None and self.sees(_B):
                    term = self.term()
                else:
                    weight *= self.number("a number" if term else "a number or a term such as B(p)")
            summands.append((weight, term))
        return tuple(summands)

    def number(self, wanted: str) -> Fraction:
        if self.take(_BRACKETED):
            [(value, _)] = self.side()
            self.take(_CLOSE)
            return value
        found = self.expect(_NUMBER, wanted)
        try:
            return fraction(exact(found[0]))
        except InputError as error:
            self.fail(error.reason, found.start())

    def term(self) -> Term:
        self.take(_B)
        plan = self.plan(_CLOSE_PLAN, "'}'") if self.take(_OPEN_PLAN) else ()
        bracketed = self.sees(_OPEN) and not self.text.startswith("(|", self.position)
        return Term(plan, self.prefixed() if bracketed else self.nested(self.prefixed))
