"""The knowledge base: abstract results, kept at third order so that they serve other numbers and other names."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from madd.base.structure import MADD, MMADD, named
from madd.base.variables import Variable
from madd.meta import cofactor_reuse, computed_table, expand
from madd.meta.abr import ABR, Structure
from madd.meta.diagram import Diagram
from madd.meta.knowledge_base.cache import Memory, chosen
from madd.meta.operators import folding, operator_named
from madd.meta.order import interleave
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError, unknown
from madd.runtime.files import PathLike
from madd.runtime.limits import MEGABYTE
from madd.runtime.text import counted


class KnowledgeBaseWarning(UserWarning):
    """An entry was damaged, or the file could not be read or written. Results are right all the same."""


def knowledge_for(kb: "KnowledgeBase | PathLike | None") -> Memory | None:
    """What an argument `kb` stands for: itself, the one in that file, or the one that is in use, if any."""
    if isinstance(kb, str | os.PathLike):
        return KnowledgeBase(kb)
    if not isinstance(kb, Memory | None):
        raise InputError(f"expected a KnowledgeBase or the path of one, found {type(kb).__name__}")
    return chosen() if kb is None else kb


def _warn(trouble: str) -> None:
    warnings.warn(trouble, KnowledgeBaseWarning, stacklevel=2)


class KnowledgeBase(Memory):
    """A store of abstract results (ABRs): the part of an operation or a solve that depends on shapes alone.

    Pass it to `solve` and its like as `kb=`, or use `with kb.in_use():`. Work that it holds is not done again for
    other numbers or other names. `counts` says how many ABRs it has `computed` and `reused`.

    - `path`: a file to keep them in too, which is made if missing, and which processes may share
    - `max_bytes`: the most that it holds in memory
    - `max_file_bytes`: the most that the file may take, which the file remembers; at first 4,096 MB
    - `report`: is called with a sentence on any trouble with the file; by default that is a warning

    What a call has computed is in the file when it returns, so nothing needs closing.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        max_bytes: int = 1024 * MEGABYTE,
        max_file_bytes: float | None = None,
        report: Callable[[str], None] = _warn,
    ) -> None:
        super().__init__(max_bytes)
        self.path: Path | None = None
        if path is not None:
            with setting_up():
                from madd.meta.knowledge_base import archive, maintenance
            self._archive = opened = archive.Archive(path, maintenance.checked_budget(max_file_bytes), report)
            self.path = opened.path
        elif max_file_bytes is not None:
            raise InputError("max_file_bytes needs a path; max_bytes bounds what is kept in memory")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Commit what is pending, and let go of the file until it is next needed."""
        self.flush()

    def apply(
        self, operator: str, first: Any, second: Any, places: Sequence[Sequence[int]] | None = None
    ) -> ABR:
        """The abstract result of an `operator`, such as "+" or "max", on a `first` and a `second` operand.

        An operand is an ADD, a Diagram, a MADD, an MMADD, or an ABR, which stands for its result.
        MMADDs have no names to say which placeholders they share, so `places` gives each operand's
        placeholders their rising places in one common order. By default the i-th ones are shared.
        """
        operands = _operand(first), _operand(second)
        structures = [_structure(each) for each in operands]
        metas = [each.meta if isinstance(each, MADD) else each for each in structures]
        shapes = [each for each in structures if isinstance(each, MADD)]
        if len(shapes) == 1 or (shapes and places is not None):
            raise InputError("expected two operands with variable names, or two MMADDs and their places")
        order, merged = (
            interleave([each.variables for each in shapes]) if shapes else (None, _packed(metas, places))
        )
        with self.in_use():
            found = computed_table.product_of(metas, merged, order, cofactor_reuse.product)
        home = structures[0].home or structures[1].home
        return ABR(operator_named(operator), operands, _homed(found.result, order, home), found.sources)

    def eliminate(self, operator: str, operand: Any, variable: Any) -> ABR:
        """The abstract result of joining an `operand`'s values, for all values of a `variable`, by an `operator`.

        The operand is as for `apply`. For an MMADD, the variable is the number of a placeholder.
        """
        folded, operand = folding(operator), _operand(operand)
        structure = _structure(operand)
        shape = named(structure)
        if shape is not structure:
            if variable not in range(len(shape.variables)):
                raise unknown("placeholder", variable, range(len(shape.variables)))
            variable = shape.variables[variable]
        with self.in_use():
            result, sources = computed_table.cofactors(shape, _variable(shape, variable))
        names = result.variables if shape is structure else None
        return ABR(folded, (operand,), _homed(result.meta, names, structure.home), sources)

    def expand(self, operator: str, first: Any, second: Any) -> Diagram:
        """An `operator` on a `first` and a `second` ADD or Diagram, with a slot for each pair of their leaves."""
        (one, values), (other, more) = first.split(), second.split()
        return self.apply(operator, one, other).expand(values, more)

    def __repr__(self) -> str:
        counts, file = self.counts, "" if self.path is None else f"{str(self.path)!r}, "
        return (
            f"KnowledgeBase({file}{counted(len(self), 'entry', 'entries')} in {self.nbytes:,} bytes; "
            f"{counts.computed:,} computed, {counts.reused:,} reused; {counts.second_order:,} hits at second order "
            f"and {counts.third_order:,} at third)"
        )


def _operand(given: Any) -> Structure | ABR:
    if isinstance(given, MADD | MMADD | ABR):
        return given
    if isinstance(given, str) or not hasattr(given, "split"):
        raise InputError(f"expected a diagram, a MADD, an MMADD or an ABR, found {given!r}")
    return given.split()[0]


def _structure(operand: Structure | ABR) -> Structure:
    return operand.result if isinstance(operand, ABR) else operand


def _homed(meta: MMADD, names: tuple[Variable, ...] | None, home: Any) -> Structure:
    shape = MADD(meta, names or (), home)
    return shape.split()[0] if names is None else shape


def _variable(shape: MADD, name: Any) -> Variable:
    name = getattr(name, "variable", name)  # a variable's own ADD
    known = [*shape.variables, shape.home.lookup(name) if shape.home else None, name]
    for candidate in known:
        if isinstance(candidate, Variable) and candidate == name:
            return candidate
    raise unknown("variable", name, shape.variables)


def _packed(metas: Sequence[MMADD], places: Sequence[Sequence[int]] | None) -> tuple[expand.Places, ...]:
    places = [range(len(meta.arities)) for meta in metas] if places is None else places
    if len(places) != len(metas) or any(
        len(own) != len(meta.arities) or list(own) != sorted(set(own)) for meta, own in zip(metas, places)
    ):
        raise InputError(
            f"expected rising places for {' and '.join(str(len(m.arities)) for m in metas)} placeholders"
        )
    return expand.packed(places)
