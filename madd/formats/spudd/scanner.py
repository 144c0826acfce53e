"""The words and brackets of a SPUDD file, with their places."""

import re
from functools import cache

import numpy as np

from madd.runtime import limits
from madd.runtime.errors import InputError, Place

_TOKEN = re.compile(r'\s*("[^"\n]*"|\[\s*[+*#]|[()\[\]]|[^\s()\[\]]+|$)')
_QUOTED = re.compile(r'"(?<![^\s()\[\]]")[^"\n]*"')
_COMMENT = re.compile(r'("[^"\n]*")|//.*')

END = ""


class Scanner:
    """A cursor over the text. `token` is the word or bracket under it, and END past the last."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        limits.reserve(5 * len(text) + 48 * (text.count("(") + text.count("[")), "reading the model")
        self.text = _COMMENT.sub(lambda match: match[1] or "", text) if "//" in text else text
        bare = _QUOTED.sub(lambda match: " " * len(match[0]), self.text)  # a name's brackets pair with none
        characters = np.frombuffer(bare.encode("ascii", "replace"), np.uint8)
        opens = (characters == ord("(")) | (characters == ord("["))
        self._brackets = np.flatnonzero(opens | (characters == ord(")")) | (characters == ord("]")))
        self._depths = np.cumsum(np.where(opens[self._brackets], 1, -1))
        depths = self._depths
        self._returns_to = cache(lambda depth: np.flatnonzero(depths == depth))
        self.token, self.start = END, 0
        self.jump(0)

    def jump(self, offset: int) -> None:
        match = _TOKEN.match(self.text, offset)
        assert match
        self.token, self.start, self._end = match[1], match.start(1), match.end()

    def take(self) -> str:
        token = self.token
        self.jump(self._end)
        return token

    def skip(self, token: str) -> bool:
        """Step over this token, if it is next."""
        if self.token != token:
            return False
        self.jump(self._end)
        return True

    def expect(self, token: str, purpose: str = "") -> None:
        if not self.skip(token):
            raise self.expected(f"'{token}' {purpose}".strip())

    def name(self, what: str) -> str:
        if self.token == END or self.token[0] in "()[]":
            raise self.expected(what)
        if "\ufffd" in self.token:
            raise self.error("expected UTF-8 text, found a name in another encoding")
        return self.take().strip('"')

    def bracketed(self) -> str | None:
        """The text from the bracket under the cursor to its partner, if it has one."""
        if self.token[:1] not in ("(", "["):
            return None
        index = self._brackets.searchsorted(self.start)
        candidates = self._returns_to(int(self._depths[index]) - 1)
        partner = candidates.searchsorted(index)
        if partner == len(candidates):
            return None
        return self.text[self.start : self._brackets[candidates[partner]] + 1]

    def place(self, offset: int | None = None) -> Place:
        offset = min(self.start if offset is None else offset, len(self.text.rstrip()))
        return Place.in_text(self.file, self.text, offset)

    def error(self, reason: str, offset: int | None = None) -> InputError:
        return InputError(reason, self.place(offset))

    def expected(self, what: str) -> InputError:
        found = f"'{self.token[:40]}'" if self.token else "the end of the file"
        return self.error(f"expected {what}, found {found}")
