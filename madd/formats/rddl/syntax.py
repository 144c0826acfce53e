"""The syntax tree of RDDL, in which every word knows its place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from madd.runtime.errors import InputError, Place

_CHAINS = {"+": "+", "-": "+", "*": "*", "^": "and", "&": "and", "|": "or"}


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


@dataclass(eq=False)
class Node:
    """An expression. Chains of one associative operator, and of `else if`, are single nodes."""

    kind: str  # an operator, or: constant, name, function, aggregate, if, switch, distribution, discrete
    word: Word
    parts: list["Node"] = field(default_factory=list)
    detail: Any = None  # a constant's value, an aggregate's typed variables, or the labels of cases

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


def expression(tree: Any, near: Word) -> Node:
    """The node for one of pyRDDLGym's tuples, whose operands are nodes already."""
    if isinstance(tree, Node):
        return tree
    head, body = tree
    if isinstance(head, Word):
        return _operation(head, body)
    if head in ("number", "boolean"):
        return Node("constant", near, [], body)
    word, parts = body
    if head != "randomvar":
        return Node("name" if head == "pvar_expr" else "function", word, parts or [])
    if isinstance(parts[0], Node):
        return Node("distribution", word, list(parts))
    (_, type_name), *cases = parts
    labels, chances = zip(*(case for _, case in cases))
    if isinstance(chances[0], Word):  # `otherwise` takes what the other cases leave
        rest = Node("neg", chances[0], [Node("+", chances[0], list(chances[1:]))])
        chances = (Node("+", word, [Node("constant", word, [], 1), rest]), *chances[1:])
    return Node("discrete", word, list(chances), (type_name, labels))


def _operation(word: Word, body: Any) -> Node:
    if word in ("det", "inverse", "pinverse", "cholesky"):
        raise word.error(f"the matrix operation '{word}' is not supported")
    if isinstance(body[0], tuple):
        return Node("aggregate", word, [body[-1]], [pair for _, pair in body[:-1]])
    if word == "if":
        test, then, otherwise = body
        return Node("if", word, [test, then, *(otherwise.parts if otherwise.kind == "if" else [otherwise])])
    if word == "switch":
        cases = [case if kind == "case" else (None, case) for kind, case in body[1:]]
        return Node("switch", word, [body[0], *(value for _, value in cases)], [label for label, _ in cases])
    if len(body) == 1:
        return body[0] if word == "+" else Node("neg" if word == "-" else "not", word, list(body))
    left, right = body
    if word == "-":
        right = Node("neg", word, [right])
    kind = _CHAINS.get(word)
    if kind == left.kind:
        left.parts.append(right)
        return left
    return Node(kind or str(word), word, [left, right])
