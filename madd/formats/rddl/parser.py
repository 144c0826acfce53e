"""pyRDDLGym's grammar, fed with tokens that know their place and numerals that stay exact."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from itertools import pairwise
from typing import Any, NoReturn

from madd.formats.rddl.syntax import Block, Node, Source, Word, bracket_advice, expression
from madd.meta.numbers import exact
from madd.model.expressions.functions import FUNCTIONS
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError

_SPACE = r"(?:[\s\ufeff\u200b]+|//.*)*+"
_EMPTY = rf"(?:init-state|non-fluents|objects){_SPACE}\{{{_SPACE}\}}{_SPACE};"  # which the grammar lacks
_TOKEN = re.compile(
    rf"{_SPACE}(?:{_EMPTY}{_SPACE})*+"
    r"""(?:
        (?:\$(?![\w-]+\s*\[))?  # $c1 is the object c1, but $f[...] calls Python
        (?P<IDENT>[A-Za-z](?:[A-Za-z0-9_-]*[A-Za-z0-9])?'?)
      | (?P<VAR>\?[A-Za-z0-9_-]*[A-Za-z0-9])
      | (?P<ENUM_VAL>@[A-Za-z0-9_-]*[A-Za-z0-9])
      | (?P<DOUBLE>(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
      | (?P<INTEGER>[0-9]+)
      | (?P<symbol><=>|=>|[~<>=]=|.|\Z))""",
    re.VERBOSE,
)
_KINDS = {"IDENT": "a name", "VAR": "a ?variable", "ENUM_VAL": "an @value"} | dict.fromkeys(
    ("INTEGER", "DOUBLE"), "a number"
)
_building = threading.Lock()


class _Token:
    __slots__ = ("lexer", "type", "value")

    def __init__(self, kind: str, value: Any) -> None:
        self.type, self.value = kind, value


class _Lexer:
    """The tokens of a text, as the parser asks for them."""

    def __init__(self, source: Source, spelt: dict[str, str]) -> None:
        self._source, self.token = source, partial(next, self._scan(source, spelt), None)

    def last(self) -> Word:
        """The word that the parser took last."""
        word = Word(self._match[group := self._match.lastindex or 0])
        word.source, word.offset = self._source, self._match.start(group)
        return word

    def _scan(self, source: Source, spelt: dict[str, str]) -> Iterator[_Token]:
        earlier = previous = ""  # the kinds of the last two tokens that are no punctuation
        punctuation = {
            text: _Token(spelt[text], text) for text in "(){}[],;:"
        }  # of which no node needs the place
        for number, match in enumerate(_TOKEN.finditer(source.text)):
            if not number & 0xFF:
                limits.check("reading RDDL")
            if (text := match["symbol"]) == "":
                return
            self._match = match
            if text in punctuation:
                yield punctuation[text]
                continue
            kind = spelt.get(word := self.last(), str(match.lastgroup))
            if kind == "symbol":
                raise word.error(f"expected RDDL, found the character {word!r}")
            if kind in ("INTEGER", "DOUBLE"):
                # The grammar has no whole discount.
                yield _Token("DOUBLE" if earlier == "DISCOUNT" else kind, _number(word))
            else:
                yield _Token(kind, word)
            earlier, previous = previous, kind


def _number(word: Word) -> Any:
    try:
        return int(word) if word.isdigit() and len(word) < 19 else exact(word)
    except InputError as error:
        raise error.at(word.place) from None


def parse(text: str, file: str) -> list[Block]:
    """The blocks of a file, in order."""
    with _building:
        shared, spelt = _grammar()
    parser, lexer = copy(shared), _Lexer(Source(file, text), spelt)

    def refuse(token: _Token | None) -> NoReturn:
        word = lexer.last()
        found = "the end of the file" if token is None else f"'{word[:40]}'"
        if token and word.isalpha() and word in spelt and "IDENT" in parser.action[parser.state]:
            found += ", which is a reserved word"
        for name, bracket in pairwise(parser.symstack):  # the forms that are still open
            if (name.type, bracket.type) == ("IDENT", "LPAREN") and name.value in (*FUNCTIONS, "min", "max"):
                found += f"; {bracket_advice(name.value)}"
                break
        raise word.error(f"expected {_expected(parser, spelt)}, found {found}")

    parser.errorfunc = refuse
    blocks: list[Block] = parser.parse(lexer=lexer)
    return blocks


def _expected(parser: Any, spelt: dict[str, str]) -> str:
    kinds = [kind for kind in parser.action[parser.state] if _can_shift(parser, kind)]
    if "BERNOULLI" in kinds:
        return "an expression"
    names = {kind: f"'{text}'" for text, kind in spelt.items()} | _KINDS | {"$end": "the end of the file"}
    if "TIMES" in kinds:
        names = {kind: names[kind] for kind in ("SEMI", "COMMA", "RPAREN", "RBRACK", "RCURLY", "ELSE")}
    *most, last = sorted({names.get(kind, "an operator") for kind in kinds}) or ["something else"]
    return f"{', '.join(most)} or {last}" if most else last


def _can_shift(parser: Any, kind: str) -> bool:
    """Whether a token fits here. The table alone also lists tokens that fit only in other contexts."""
    stack = list(parser.statestack)
    while (move := parser.action[stack[-1]].get(kind)) is not None and move < 0:
        rule = parser.productions[-move]
        del stack[len(stack) - rule.len :]
        stack.append(parser.goto[stack[-1]][rule.name])
    return move is not None


@cache
def _grammar() -> tuple[Any, dict[str, str]]:
    """The LALR parser, and the kind of token for each keyword and symbol."""
    if sys.flags.optimize > 1:
        raise InputError("RDDL cannot be read under python -OO, which drops the docstrings of its grammar")
    with setting_up(), _bare_package("pyRDDLGym"):
        module = import_module("pyRDDLGym.core.parser.parser")
        grammar, yacc = module.RDDLParser(), module.yacc
        parser = yacc.yacc(module=grammar, debug=False, write_tables=False, errorlog=yacc.NullLogger())
    for production in parser.productions:
        production.callable = _REDUCTIONS.get(production.name, production.callable)
    patterns = {kind: getattr(grammar.lexer, f"t_{kind}", None) for kind in grammar.tokens}
    symbols = {text.replace("\\", ""): kind for kind, text in patterns.items() if isinstance(text, str)}
    del grammar.lexer.reserved["otherwise"]  # as a name, it may be any case of a Discrete, not just the first
    return parser, symbols | grammar.lexer.reserved


@contextmanager
def _bare_package(package: str) -> Iterator[None]:
    """Lets a block import a package's modules without its __init__, which here loads a graphics stack."""
    if package in sys.modules or (spec := find_spec(package)) is None:
        yield
        return
    sys.modules[package] = module_from_spec(spec)
    try:
        yield
    finally:  # a later import gets the whole package
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]


def _same(p: Any) -> None:
    p[0] = p[1]


def _gather(p: Any) -> None:
    p[0] = p[1] or []
    p[0] += [p[2]] if len(p) > 2 else []


def _block(p: Any) -> None:
    sections: dict[str, Any] = {}
    for name, section in p[len(p) - 2]:
        content = section[1] if name == "cpfs" else section
        if name in sections and not (isinstance(content, list) and isinstance(sections[name], list)):
            raise p[2].error(f"{p[1]} '{p[2]}' gives its {name.replace('_', '-')} twice")
        sections[name] = sections[name] + content if name in sections else content
    p[0] = Block(str(p[1]), p[2], sections)


def _expression(p: Any) -> None:
    p[0] = expression(p[1], p.lexer.last)


def _discrete_over(p: Any) -> None:
    p[0] = Node("aggregate", p[1], [p[6]], [pair for _, pair in p[4]])


def _python_call(p: Any) -> None:
    raise p[2].error(f"'${p[2]}' calls Python, which is not supported")


def _random_vector(p: Any) -> None:
    raise p[1].error(f"the distribution '{p[1]}' is not supported")


# In place of pyRDDLGym's own, which keep one block of each kind, and drop repeated sections.
_REDUCTIONS: dict[str, Callable[[Any], None]] = {
    "rddl": _same,
    **dict.fromkeys(("rddl_block", "domain_list", "instance_list", "nonfluent_list", "policy_list"), _gather),
    **dict.fromkeys(("domain_block", "instance_block", "nonfluent_block", "policy_block"), _block),
    **dict.fromkeys(("expr", "term_list_item"), _expression),
    "randomvar_from_pvar_expr": _discrete_over,
    "pyfunction_expr": _python_call,
    "randomvector_expr": _random_vector,
}
