"""Abstract results: what an operator does to structures, remembered so that it can be replayed on vectors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import MADD, MMADD, Indices, named
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.operators import LeafOperator, batched, fold, vector
from madd.runtime.errors import InputError, UndefinedValue
from madd.runtime.recursion import Recursion, recursive

Structure = MADD | MMADD
_Term = tuple["ABR", int, int]  # a slot of its result, and the number of its first input

_LETTERS = "vwxyzu"
_SHOWN = 12  # relations in a repr
_TERMS_SHOWN = 40


@dataclass(frozen=True, eq=False)
class ABR:
    """An abstract result: what an `operator` does to the shapes of its `operands`, whatever their values are.

    Call it with a vector of values for each of its `inputs` to get the values in the slots of the shape `result`.
    Slot s is the operator over the operands' slots `sources[:, s]`: a row for each of two operands, or for each
    value of an eliminated variable. An operand may be another ABR, which stands for its result.
    """

    operator: LeafOperator
    operands: tuple["Structure | ABR", ...]
    result: Structure
    sources: Indices

    @cached_property
    def inputs(self) -> tuple[Structure, ...]:
        """The operands' shapes from left to right, with the inputs of each ABR in its place."""
        return tuple(part for part in self._parts() if not isinstance(part, ABR))

    def __call__(self, *vectors: Any) -> Vector:
        """The result's vector. Vectors hold floats or exact numbers, and a batch has a column per instance."""
        if len(vectors) != len(self.inputs):
            raise InputError(f"expected {len(self.inputs)} vectors, found {len(vectors)}")
        arrays = [vector(each) for each in vectors]
        for number, (structure, array) in enumerate(zip(self.inputs, arrays), 1):
            if len(array) != structure.slots:
                raise InputError(
                    f"operand {number} has {structure.slots} slots, but its vector has {len(array)} values"
                )
            if array.dtype == object and type(None) in map(type, array.flat):
                raise InputError(f"expected numbers in the vector of operand {number}, found None")
            if array.dtype != object and np.isnan(array.min(initial=0)):
                raise UndefinedValue(f"the vector of operand {number} holds NaN")
        return self._replay(iter(batched(arrays)))

    def _replay(self, vectors: Iterator[Vector]) -> Vector:
        done: list[Vector] = []
        for part in self._parts():
            if isinstance(part, ABR):
                operands = [done.pop() for _ in part.operands][::-1]
                if len(operands) == 1:
                    done.append(fold(part.operator, operands[0].take(part.sources, axis=0)))
                else:
                    taken = (each.take(row, axis=0) for each, row in zip(operands, part.sources))
                    done.append(part.operator(*taken))
            else:
                done.append(next(vectors))
        return done[0]

    def _parts(self) -> list["Structure | ABR"]:
        """The expression in postfix order."""
        parts: list[Structure | ABR] = []
        stack: list[Structure | ABR] = [self]
        while stack:
            parts.append(stack.pop())
            stack.extend(getattr(parts[-1], "operands", ()))
        return parts[::-1]

    def expand(self, *vectors: Any) -> Diagram:
        """The result for these `vectors`, one for each input, as a Diagram that is yet to be simplified."""
        if not isinstance(self.result, MADD):
            raise InputError("a third-order result has no variable names; bind its names first")
        return Diagram(self.result, self(*vectors))

    def relations(self, slots: Sequence[int] | None = None) -> list[str]:
        """For these `slots` of the result, or for all, equations such as `s1 = v1 + w2`. Each input has a letter."""
        chosen = np.arange(self.result.slots) if slots is None else np.asarray(slots)
        return [self._relation(slot, math.inf) for slot in chosen.tolist()]

    def _relation(self, slot: int, most: float) -> str:
        """A slot's equation, with "..." for all after the first `most` terms: each elimination multiplies them."""
        written = 0

        def formula(at: _Term) -> Recursion[_Term, str]:
            nonlocal written
            abr, slot, first = at
            terms = []
            for row, source in enumerate(abr.sources[:, slot].tolist()):
                if (written := written + 1) > most:
                    terms.append("...")
                    break
                part = abr.operands[min(row, len(abr.operands) - 1)]
                if row and len(abr.operands) > 1:
                    first += len(getattr(abr.operands[0], "inputs", [None]))
                if isinstance(part, ABR):
                    inner = yield part, source, first
                    terms.append(inner if part.operator.symbol.isalpha() else f"({inner})")
                else:
                    letter = _LETTERS[first] if first < len(_LETTERS) else f"v{first + 1}_"
                    terms.append(f"{letter}{source + 1}")
            return abr.operator.write(terms)

        return f"s{slot + 1} = {recursive(formula, memoise=False)((self, slot, 0))}"

    def __repr__(self) -> str:
        count = self.result.slots
        more = [f"... {count - _SHOWN:,} more"] if count > _SHOWN else []
        lines = [*(self._relation(slot, _TERMS_SHOWN) for slot in range(min(count, _SHOWN))), *more]
        shape = named(self.result)
        sketch = shape.meta.sketch(shape.variables, lambda slot: f"s{slot + 1}")
        return "\n  ".join([f"ABR of {self.operator.symbol}, giving {sketch}", *lines])
