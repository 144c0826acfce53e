"""The stored form of a diagram: a JSON object with its variables, its structure's arrays and its values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from madd.base.documents import Document, Format, decode_value, encode_value, list_under, numbers_under
from madd.base.layers import canonical, distinct_rows, is_ordered, layers
from madd.base.structure import MADD, MMADD
from madd.base.variables import Variable
from madd.runtime import files
from madd.runtime.errors import InputError

FORMAT = Format("diagram", version=1)


def save(path: files.PathLike, shape: MADD, values: Any = None) -> None:
    """Write a structure and any values. Floats, infinities and fractions come back exactly."""
    FORMAT.write(
        path,
        shape.variables,
        levels=shape.meta.levels.tolist(),
        children=shape.meta.children.tolist(),
        values=None if values is None else [encode_value(value) for value in np.asarray(values).tolist()],
    )


def load(path: files.PathLike) -> tuple[MADD, NDArray[Any] | None]:
    """The structure in a file, with variables ranked from 0, and its values if it has any."""
    return FORMAT.read(path, _diagram)


def _diagram(document: Document, variables: list[Variable]) -> tuple[MADD, NDArray[Any] | None]:
    levels = numbers_under(document, "levels", 1, 0, len(variables) - 1, "i").tolist()
    edges = sum(variables[level].arity for level in levels)
    children = numbers_under(document, "children", 1, -edges, len(levels) - 1, "i")
    if len(children) != edges:
        raise InputError(f"expected {edges} children, found {len(children)}")
    meta = MMADD([variable.arity for variable in variables], levels, children)
    if not is_ordered(meta):
        raise InputError("expected every path to test the variables in their order")
    for level, _, rows in layers(meta):
        if (rows == rows[:, :1]).all(axis=1).any() or len(distinct_rows(rows)[0]) < len(rows):
            raise InputError(f"expected a reduced diagram, found a needless test of '{variables[level]}'")
    shape, _ = canonical(variables, meta.levels, meta.children, meta.root)
    if shape.meta != meta:
        raise InputError("expected nodes and slots in the order of a depth-first walk, with none unused")
    if document.get("values") is None:
        return shape, None
    values = [decode_value(item) for item in list_under(document, "values")]
    if len(values) != shape.slots:
        raise InputError(f"expected {shape.slots} values, found {len(values)}")
    return shape, np.fromiter(values, float if set(map(type, values)) == {float} else object)
