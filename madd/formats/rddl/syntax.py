"""The syntax tree of RDDL, in which every word knows its place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from madd.runtime.errors import InputError, Place

_CHAINS = {"+": "+", "-": "+", "*": "*", "^": "and", "&": "and", "|": "or"}

COMPARISONS = {"<", "<=", ">", ">=", "==", "~="}

MAX_DEPTH = 250
TOO_DEEP = f"this expression is nested deeper than the limit of {MAX_DEPTH}"


@dataclass(frozen=True, eq=False)
class Source:
    file: str
    text: str = field(repr=False)


class Word(str):
    """A token's text."""

    __slots__ = ("offset", "source")
    source: Source
    offset: int

    @property
    def place(self) -> Place:
        return Place.in_text(self.source.file, self.source.text, self.offset)

    def error(self, reason: str) -> InputError:
        return InputError(reason, self.place)


def bracket_advice(function: Word) -> str:
    """For a function that is called with round brackets."""
    arguments = "0, x" if function in ("min", "max") else "..."
    return f"a function takes its arguments in square brackets: write {function}[{arguments}]"


@dataclass(eq=False, slots=True)
class Node:
    """An expression. Chains of one associative operator, and of `else if`, are single nodes."""

    kind: str  # an operator, min, max, or: constant, name, function, aggregate, if, switch, distribution, discrete
    word: Word
    parts: list["Node"] = field(default_factory=list)
    detail: Any = None  # a constant's value, an aggregate's typed variables, or the labels of cases
    depth: int = 0

    def __post_init__(self) -> None:
        # Each variable of an aggregate is a loop within the last, and so is each argument of a fluent.
        levels = len(self.detail if self.kind == "aggregate" else self.parts if self.kind == "name" else ())
        labels = filter(None, self.detail) if self.kind == "switch" else ()
        self._cover([*self.parts, *labels], levels or 1)

    def _cover(self, parts: Sequence["Node"], levels: int = 1) -> None:
        for part in parts:
            self.depth = max(self.depth, part.depth + levels)
        if self.depth > MAX_DEPTH:
            raise self.word.error(TOO_DEEP)

    def with_first(self, *parts: "Node") -> "Node":
        """This chain, lengthened in place: copying it at each link would take quadratic time."""
        self.parts[:0] = parts
        self._cover(parts)
        return self

    def with_last(self, part: "Node") -> "Node":
        self.parts.append(part)
        self._cover([part])
        return self

    def walk(self) -> Iterator["Node"]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.parts))
            if node.kind == "switch":
                stack.extend(filter(None, node.detail))


@dataclass
class Block:
    """A `domain`, `non-fluents` or `instance` block, with its sections under pyRDDLGym's names."""

    kind: str
    name: Word
    sections: dict[str, Any]

    def listed(self, section: str) -> list[Any]:
        return self.sections.get(section, [])


def expression(tree: Any, near: Callable[[], Word]) -> Node:
    """The node for one of pyRDDLGym's tuples, whose operands are nodes already."""
    if isinstance(tree, Node):
        return tree
    head, body = tree
    if isinstance(head, Word):
        return _operation(head, body)
    if head in ("number", "boolean"):
        return Node("constant", near(), [], body)
    word, parts = body
    if head == "pvar_expr":
        return Node("name", word, parts or [])
    if head == "func" and word in ("min", "max"):
        return reduce(partial(_chain, str(word), word), parts) if parts[1:] else Node(str(word), word, parts)
    if head == "func":
        return Node("function", word, parts)
    if not isinstance(parts[0], tuple):
        return Node("distribution", word, [part for part in parts if isinstance(part, Node)])
    (_, type_name), *cases = parts
    labels, chances = zip(*(case for _, case in cases))
    return Node("discrete", word, list(chances), (type_name, labels))


def _operation(word: Word, body: Any) -> Node:
    if word in ("det", "inverse", "pinverse", "cholesky"):
        raise word.error(f"the matrix operation '{word}' is not supported")
    if isinstance(body[0], tuple):
        return Node("aggregate", word, [body[-1]], [pair for _, pair in body[:-1]])
    if word == "if":
        test, then, otherwise = body
        if otherwise.kind != "if":
            return Node("if", word, [test, then, otherwise])
        otherwise.word = word
        return otherwise.with_first(test, then)
    if word == "switch":
        cases = [case if kind == "case" else (None, case) for kind, case in body[1:]]
        return Node("switch", word, [body[0], *(value for _, value in cases)], [label for label, _ in cases])
    if len(body) == 1:
        return body[0] if word == "+" else Node("neg" if word == "-" else "not", word, list(body))
    left, right = body
    if word == "-":
        right = Node("neg", word, [right])
    return (
        _chain(_CHAINS[word], word, left, right) if word in _CHAINS else Node(str(word), word, [left, right])
    )


def _chain(kind: str, word: Word, left: Node, right: Node) -> Node:
    """An associative operator on two operands, one of which may be a chain of it already."""
    if left.kind == kind and (right.kind != kind or left.depth >= right.depth):
        return left.with_last(right)
    return right.with_first(left) if right.kind == kind else Node(kind, word, [left, right])
