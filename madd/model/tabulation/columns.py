"""The exact values of terms in many cases at once.

A term seldom has many values, so a column lists them once, and an operator is computed for each combination
that occurs: by NumPy on small whole numbers, and else by the operator's own function.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.meta.operators import objects, operator_named
from madd.model.expressions.terms import Term, function_of, memoised, unary
from madd.model.expressions.values import Function, Undefined
from madd.model.matrices import INDEX
from madd.runtime import limits

DOING = "tabulating the model"

_SMALL = 2**31  # so that no product overflows
_SPREAD = 4  # numbers that lie this close together are counted, and not sorted
_BYTES_PER_CASE, _BYTES_PER_OBJECT = 30, 300  # while an operator is computed


class Column(NamedTuple):
    """Case i has the value `values[codes[i]]`. The values are distinct, and either small integers or objects."""

    codes: Indices
    values: Vector

    @classmethod
    def of(cls, codes: Indices, values: Iterable[Any]) -> "Column":
        """From values that may repeat."""
        if isinstance(values, np.ndarray) and values.dtype != object:
            numbers, distinct = _factorised(values.astype(np.int64))
            are_small = abs(distinct).max(initial=0) < _SMALL
        else:
            found: dict[Any, int] = {}
            numbers = np.fromiter((found.setdefault(value, len(found)) for value in values), INDEX)
            distinct, are_small = objects(found), all(type(x) is int and abs(x) < _SMALL for x in found)
        return cls(numbers.astype(INDEX)[codes], distinct.astype(np.int64 if are_small else object))

    def at(self, cases: Indices) -> "Column":
        return Column(self.codes[cases], self.values)

    def mapped(self, function: Callable[[Any], Any]) -> Vector:
        return np.fromiter(map(function, self.values.tolist()), float)[self.codes]


def concatenated(columns: Sequence[Column]) -> Column:
    starts = offsets([len(each.values) for each in columns])
    codes = np.concatenate([each.codes + start for each, start in zip(columns, starts)])
    return Column.of(codes, np.concatenate([each.values for each in columns]))


def _factorised(numbers: Indices) -> tuple[Indices, Indices]:
    """Codes for whole numbers, and the distinct ones in order. Sorting is avoided where they lie close."""
    if not len(numbers) or int(numbers.max()) - int(low := numbers.min()) > _SPREAD * len(numbers):
        distinct, codes = np.unique(numbers, return_inverse=True)
        return codes, distinct
    occurs = np.bincount(shifted := numbers - low) > 0
    return (occurs.cumsum() - 1)[shifted], np.flatnonzero(occurs) + low


def distinct_rows(count: int, columns: Sequence[Indices]) -> tuple[Indices, Indices]:
    """A number for each of `count` rows of codes, the same for equal ones, and an example for each number."""
    numbers: Indices = np.zeros(count, np.int64)
    for codes in columns:
        width = int(codes.max(initial=0)) + 1
        if int(numbers.max(initial=0)) * width > _SPREAD * count:
            numbers = _factorised(numbers)[0]
        numbers = numbers * width + codes
    numbers, distinct = _factorised(numbers)
    examples = np.empty(len(distinct), np.int64)
    examples[numbers] = np.arange(count)
    return numbers, examples


def evaluator(count: int, atoms: Mapping[Term, Column]) -> Callable[[Any], Column]:
    """The function from a term without auxiliary parts to its values in `count` cases, given those of the atoms."""

    def define(term: Term) -> Column:
        operator = term.operator
        if not term.parts:
            return atoms[term]
        limits.reserve(_BYTES_PER_CASE * count, DOING)
        if operator in ("call", "lookup", "not") and (inner := unary(term)):
            return _computed(inner[1], evaluate(inner[0]))
        parts = list(map(evaluate, term.parts))
        if operator == "lookup":
            return _selected(term.tag, *parts)
        if operator == "if":
            result = parts.pop()
            while parts:
                then, test = parts.pop(), parts.pop()
                result = _selected([1], test, then, result)
            return result
        if operator == "call":
            return _computed(function_of(term), *parts)
        return reduce(partial(_binary, term), parts)

    zeros = np.zeros(count, INDEX)
    evaluate = memoised(define, lambda constant: Column.of(zeros[:0], [constant])._replace(codes=zeros))
    return evaluate


def _binary(term: Term, a: Column, b: Column) -> Column:
    if object in (a.values.dtype, b.values.dtype):
        return _computed(function_of(term), a, b)
    ufunc = operator_named(term.operator).on_floats
    if len(a.values) * len(b.values) <= len(a.codes):
        return Column.of(a.codes * len(b.values) + b.codes, ufunc(a.values[:, None], b.values).ravel())
    return Column.of(np.arange(len(a.codes)), ufunc(a.values[a.codes], b.values[b.codes]))


def _computed(function: Function, *columns: Column) -> Column:
    codes, examples = distinct_rows(len(columns[0].codes), [x.codes for x in columns if len(x.values) > 1])
    limits.reserve(_BYTES_PER_OBJECT * len(examples), DOING)
    values = map(function, *(x.values[x.codes[examples]].tolist() for x in columns))
    return Column.of(codes, limits.watched(values, len(examples), DOING))


def _selected(keys: Sequence[Any], subject: Column, *entries: Column) -> Column:
    """The entry for the subject's value, or else the last one. An undefined subject is its own entry."""
    index, options = {key: i for i, key in enumerate(keys)}, [*entries, subject]
    picks = subject.mapped(
        lambda x: len(entries) if type(x) is Undefined else index.get(x, len(keys))
    ).astype(int)
    codes = offsets([len(each.values) for each in options])[picks]
    for i, each in enumerate(options):
        if len(each.values) > 1:
            codes += each.codes * (picks == i)
    return Column.of(codes, np.concatenate([each.values for each in options]))
