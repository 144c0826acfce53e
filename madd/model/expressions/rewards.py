"""Splitting a reward into small summands. Expectation is linear, so chance does not get in the way."""

from collections.abc import Iterator
from typing import Any

from madd.model.expressions.terms import Term, cases, chain, operands

SMALL = 6  # a sum that mentions state atoms no more often than this is not multiplied out


def summands(term: Any) -> Iterator[Any]:
    for part in operands("+", term):
        if type(part) is Term and part.operator == "*" and part.depth > 1:
            yield from _of_product(part)
        elif type(part) is Term and part.operator == "if" and any(map(_is_wide, part.parts)):
            yield from _of_cases(part)
        elif part != 0:
            yield part


def _is_wide(term: Any) -> bool:
    """Whether a term holds a long sum that could be split."""
    if type(term) is not Term or term.size <= SMALL:
        return False
    return term.operator == "+" or (term.operator in ("*", "if") and any(map(_is_wide, term.parts)))


def _of_product(product: Term) -> Iterator[Any]:
    factors = list(operands("*", product))
    varying = [factor for factor in factors if type(factor) is Term]
    wide = varying if len(varying) == 1 else list(filter(_is_wide, varying))
    if len(wide) != 1:  # a product of long sums has too many terms
        yield product
        return
    factors.remove(wide[0])
    for part in summands(wide[0]):
        yield chain("*", [part, *factors])


def _of_cases(term: Term) -> Iterator[Any]:
    parts = term.parts
    wide = [i for i in (*range(1, len(parts), 2), len(parts) - 1) if _is_wide(parts[i])]
    for branch in wide:
        tests = [0 if i % 2 else part for i, part in enumerate(parts[:branch])]
        for part in summands(parts[branch]):
            yield cases([*tests, part, 0] if branch % 2 else [*tests, part])
    if (rest := cases([0 if i in wide else part for i, part in enumerate(parts)])) != 0:
        yield rest
