"""One variable order for several diagrams."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from operator import attrgetter

from madd.base.variables import Variable
from madd.runtime.errors import InputError

Order = tuple[Variable, ...]

by_rank = attrgetter("rank")


def interleave(orders: Sequence[Order]) -> tuple[Order, tuple[tuple[int, ...], ...]]:
    """An order that agrees with all of these and otherwise with rank, and the places of each in it."""
    known: dict[str, Variable] = {}
    for order in orders:
        for variable in order:
            first = known.setdefault(variable.name, variable)
            if first is not variable and first.values != variable.values:
                raise InputError(f"variable '{variable}' has other values in one operand than in another")
    merged = sorted(known.values(), key=by_rank)
    places = _places(merged, orders)
    if any(list(own) != sorted(own) for own in places):
        merged = _merge_against_rank(merged, places)
        places = _places(merged, orders)
    return tuple(merged), places


def _places(merged: list[Variable], orders: Sequence[Order]) -> tuple[tuple[int, ...], ...]:
    place = {x.name: i for i, x in enumerate(merged)}
    return tuple([tuple([place[x.name] for x in order]) for order in orders])


def _merge_against_rank(ranked: list[Variable], places: Sequence[Sequence[int]]) -> list[Variable]:
    """The topological order that takes, each time, the variable of least rank."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(ranked)), ()))
    for upper, lower in chain.from_iterable(map(pairwise, places)):
        sorter.add(lower, upper)
    try:
        sorter.prepare()
    except CycleError as error:
        names = ", ".join(ranked[place] for place in sorted(set(error.args[1])))
        raise InputError(
            f"the operands test {names} in different orders; split them under one order"
        ) from None
    merged, ready = [], sorted(sorter.get_ready())
    while ready:
        sorter.done(ready[0])
        merged.append(ranked[ready[0]])
        ready = sorted((*ready[1:], *sorter.get_ready()))
    return merged
