"""The outcomes of random terms, listed once for all the choices that they treat alike.

The stock `max(0, stock + order - demand)` depends on the state and the action only through `stock + order`.
So a random term is split into a *template*, which has an atom in the place of each greatest part without
chance, and those parts, its *arguments*. Their values are what dynamic programming calls a post-decision state.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets, spans
from madd.meta.numbers import Expression, Number, substitute
from madd.model.distribution import Distribution
from madd.model.expressions.drafts import TooLarge
from madd.model.expressions.terms import Term, atom, chain, memoised, operands, rebuilt
from madd.model.expressions.values import CHAINS, outcomes
from madd.model.tabulation.columns import DOING, Column, distinct_rows, evaluator
from madd.runtime import limits

MAX_ENTRIES = 2**24


class Template(NamedTuple):
    """`terms` over the first atoms. The `lotteries` give the atoms that stand for auxiliary terms, in order."""

    arguments: tuple[Term, ...]
    lotteries: tuple[tuple[Term, Any], ...]
    terms: tuple[Any, ...]


class Listing(NamedTuple):
    """Case i has the outcomes whose `owners` entry is `keys[i]`, each with a chance and the terms' values."""

    keys: Indices
    owners: Indices
    chances: Vector
    columns: list[Column]


class Splitter:
    def __init__(self) -> None:
        self._atom = cache(lambda number: atom("state", number, "any"))
        self.draws = memoised(self._draws, lambda _: frozenset())  # the auxiliary terms within a term

    def _draws(self, term: Term) -> frozenset[Term]:
        return frozenset([term] if term.operator == "auxiliary" else ()).union(*map(self.draws, term.parts))

    def __call__(self, terms: Sequence[Any]) -> tuple[Template, list[Term]]:
        """The template of some terms, and its arguments."""
        arguments, lotteries = dict[Term, Term](), list[tuple[Term, Any]]()

        @cache
        def abstract(term: Any) -> Any:
            if type(term) is not Term:
                return term
            if not self.draws(term):
                return arguments.setdefault(term, self._atom(len(arguments)))
            if term.operator == "auxiliary":
                lottery = abstract(*term.parts)
                lotteries.append((self._atom(~len(lotteries)), lottery))
                return lotteries[-1][0]
            if term.operator not in CHAINS:
                return rebuilt(term, abstract)
            parts = list(operands(term.operator, term))
            certain = chain(term.operator, (part for part in parts if not self.draws(part)))
            return chain(term.operator, map(abstract, [certain, *filter(self.draws, parts)]))

        abstracted = tuple(map(abstract, terms))
        return Template(tuple(arguments.values()), tuple(lotteries), abstracted), list(arguments)


def listed(
    template: Template, count: int, arguments: Sequence[Column], parameters: Mapping[str, Number]
) -> Listing:
    """The outcomes in each of `count` cases, given the values of the arguments."""
    keys, examples = distinct_rows(count, [each.codes for each in arguments])
    columns = {x: each.at(examples) for x, each in zip(template.arguments, arguments)}
    owners, chances = np.arange(len(examples)), np.ones(len(examples))
    for drawn, lottery in template.lotteries:
        which, lotteries = evaluator(len(owners), columns)(lottery)
        tables = [_closed(each, parameters) for each in lotteries.tolist()]
        sizes = np.array(list(map(len, tables)))
        require_room(int(sizes[which].sum()), 100 + 8 * len(columns))
        picks = spans(offsets(sizes)[which], sizes[which])
        parents = np.repeat(np.arange(len(owners)), sizes[which])
        values, probabilities = zip(*(outcome for each in tables for outcome in each))
        columns = {x: each.at(parents) for x, each in columns.items()} | {drawn: Column.of(picks, values)}
        owners, chances = owners[parents], chances[parents] * np.array(probabilities, float)[picks]
    return Listing(keys, owners, chances, list(map(evaluator(len(owners), columns), template.terms)))


def _closed(lottery: Any, parameters: Mapping[str, Number]) -> list[tuple[Any, Number]]:
    """A lottery's outcomes, with these values for the open parameters in their probabilities."""
    limits.check(DOING)
    values, chances = zip(*outcomes(lottery))
    if Expression not in map(type, chances):
        return list(zip(values, chances))
    return [
        (values[i], p) for i, p in Distribution.checked(enumerate(substitute(chances, parameters))).items()
    ]


def require_room(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES:
        raise TooLarge(f"the matrices would have over {MAX_ENTRIES:,} entries")
    limits.reserve(entries * size, DOING)
