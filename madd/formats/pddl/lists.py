"""PDDL text as nested lists of lower-case words, which can say where they stand."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from madd.runtime import limits
from madd.runtime.errors import InputError, Place
from madd.runtime.text import counted

MAX_DEPTH = 100
UNCLOSED = -1  # the `end` of a list that lacks its closing parenthesis

COMMENT = re.compile(r";.*")
_TOKEN = re.compile(r"[()]|\?*[^\s()?\ufeff]+|\?+")


class Source:
    """A file's text. Places are counted in tokens, and become lines and columns only for an error."""

    def __init__(self, text: str, path: Path) -> None:
        self.code = COMMENT.sub("", text)
        self.path = path

    @cached_property
    def offsets(self) -> list[int]:
        """Where each token starts."""
        return [match.start() for match in _TOKEN.finditer(self.code)]


class List(list[Any]):
    """The words and lists between a pair of parentheses, which are tokens `start` and `end` of the source."""

    __slots__ = ("end", "source", "start")
    source: Source
    start: int
    end: int

    @property
    def head(self) -> str:
        """The first item, if that is a word."""
        return self[0] if self and isinstance(self[0], str) else ""

    def place(self, index: int | None = None) -> Place:
        """Where the list stands, or one of its items; past the last item is the closing parenthesis."""
        return Place.in_text(str(self.source.path), self.source.code, self.offset(index))

    def offset(self, index: int | None) -> int:
        widths = (1 if isinstance(item, str) else item.end - item.start + 1 for item in self[: index or 0])
        token = self.start if index is None else self.start + 1 + sum(widths)
        return self.source.offsets[min(token, len(self.source.offsets) - 1)]

    def expected(self, what: str, index: int | None = None) -> InputError:
        """The error for this list, or one of its items, being something else."""
        found = sketch(self) if index is None else sketch(self[index]) if index < len(self) else ")"
        return InputError(f"expected {what}, found '{found}'", self.place(index))

    def unsupported(self, what: str) -> InputError:
        return InputError(f"{what} are not supported: '{sketch(self)}'", self.place())

    def require(self, length: int, form: str) -> None:
        if len(self) != length:
            raise self.expected(form)

    def word(self, index: int, what: str) -> str:
        if index >= len(self) or not isinstance(self[index], str):
            raise self.expected(what, index)
        return str(self[index])

    def sublist(self, index: int, what: str) -> "List":
        if index >= len(self) or not isinstance(self[index], List):
            raise self.expected(what, index)
        found: List = self[index]
        return found

    def form(self, index: int, what: str) -> "List":
        """An item that may be written without its parentheses, as `dead` for `(dead)`."""
        if index >= len(self):
            raise self.expected(what, index)
        item: str | List = self[index]
        return item if isinstance(item, List) else _Bare(self, index)


class _Bare(List):
    """A word that stands for the list of itself."""

    __slots__ = ("parent", "position")

    def __init__(self, parent: List, position: int) -> None:
        super().__init__([parent[position]])
        self.parent, self.position = parent, position

    def place(self, index: int | None = None) -> Place:
        return self.parent.place(self.position)


def sketch(item: str | List) -> str:
    """The start of an item, for a message."""
    if isinstance(item, str):
        return item[:40]
    if isinstance(item, _Bare):
        return sketch(item[0])
    parts = [sketch(part) if _is_short(part) else f"({sketch(part.head)} ...)" for part in item[:4]]
    return f"({' '.join(parts)}{' ...' if len(item) > 4 else ''})"


def _is_short(item: str | List) -> bool:
    return isinstance(item, str) or (len(item) <= 2 and all(isinstance(part, str) for part in item))


def within(form: List) -> Iterator[List]:
    """The form and all lists inside it, in the order in which they close."""
    for item in form:
        if type(item) is List:
            yield from within(item)
    yield form


def parse(text: str, path: Path) -> List:
    """The list of a file's outermost items. Among them is each ")" that closes nothing."""
    source = Source(text, path)
    limits.reserve(40 * len(source.code), "reading PDDL")
    current = top = List()
    top.source, top.start = source, -1
    enclosing: list[List] = []
    for position, token in enumerate(_TOKEN.findall(source.code.lower())):
        if token == "(":
            inner = List()
            inner.source, inner.start, inner.end = source, position, UNCLOSED
            current.append(inner)
            enclosing.append(current)
            current = inner
            if len(enclosing) > MAX_DEPTH:
                raise InputError(f"parentheses nest deeper than the limit of {MAX_DEPTH}", inner.place())
        elif token != ")" or not enclosing:
            current.append(token)
        else:
            current.end = position
            current = enclosing.pop()
        if not position & 0xFFFF:
            limits.check("reading PDDL")
    return top


class Notes:
    """What the reader assumed. Each sentence comes once, with the first place that it is about."""

    def __init__(self) -> None:
        self._forms: dict[str, dict[int, List]] = {}

    def add(self, sentence: str, form: List | None = None) -> None:
        forms = self._forms.setdefault(sentence, {})
        if form is not None:
            forms[id(form)] = form

    def __iter__(self) -> Iterator[str]:
        for sentence, forms in self._forms.items():
            place = f"{next(iter(forms.values())).place()}: " if forms else ""
            others = f" (also in {counted(len(forms) - 1, 'other place')})" if len(forms) > 1 else ""
            yield place + sentence + others
