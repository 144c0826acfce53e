"""The bindings that can matter to an aggregate, found by joining the static facts that guard its body."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from madd.formats.rddl.instance import Fluent, Instance, Objects
from madd.formats.rddl.syntax import Node, Word
from madd.runtime import limits

Binding = dict[str, str]  # from ?variables to objects
Extender = Callable[[Binding], Sequence[Objects]]

MAX_BINDINGS = 20_000_000  # of one aggregate, after its guards


def guards(node: Node, neutral: Any, instance: Instance) -> Iterator[tuple[Fluent, list[Word]]]:
    """Sparse non-fluents, with their arguments, such that the node is `neutral` wherever one is zero."""
    parts = node.parts
    if node.kind == "if" and len(parts) == 3 and parts[2].kind == "constant" and parts[2].detail == neutral:
        yield from guards(parts[0], 0, instance)
    elif neutral == 1:
        if node.kind in ("=>", "not"):
            yield from guards(parts[0], 0, instance)
    elif neutral == 0 and node.kind in ("and", "*", "neg"):
        for part in parts:
            yield from guards(part, 0, instance)
    elif neutral == 0 and node.kind == "name" and (fluent := instance.fluents.get(node.word)):
        is_sparse = fluent.kind == "non-fluent" and fluent.default == 0
        if is_sparse and all(part.word[0] == "?" for part in parts):
            yield fluent, [part.word for part in parts]


def bindings(node: Node, neutral: Any, instance: Instance) -> Callable[[Binding], Iterator[Binding]]:
    """For an aggregate, the function from an outer binding to the extensions where its body may count."""
    free = {variable: instance.objects(type_name) for variable, type_name in node.detail}
    types = dict(free)
    steps: list[tuple[Sequence[str], Extender]] = []
    waiting = list(guards(node.parts[0], neutral, instance))
    while waiting := [guard for guard in waiting if any(variable in free for variable in guard[1])]:
        fluent, arguments = max(waiting, key=lambda guard: sum(each not in free for each in guard[1]))
        new = list(dict.fromkeys(variable for variable in arguments if variable in free))
        steps.append((new, _lookup(fluent, arguments, {variable: types[variable] for variable in new})))
        for variable in new:
            del free[variable]
    if (count := math.prod(map(len, free.values()))) > MAX_BINDINGS:
        raise node.word.error(f"'{node.word}' ranges over {count:,} bindings; the limit is {MAX_BINDINGS:,}")

    def extend(binding: Binding, depth: int = 0) -> Iterator[Binding]:
        if depth < len(steps):
            variables, rows = steps[depth]
            for row in rows(binding):
                binding.update(zip(variables, row))
                yield from extend(binding, depth + 1)
        elif free:
            for number, row in enumerate(product(*free.values())):
                if not number & 0x3FF:
                    limits.check("grounding")
                binding.update(zip(free, row))
                yield binding
        else:
            yield binding

    return lambda outer: extend(dict(outer))


def _lookup(fluent: Fluent, arguments: Sequence[str], new: dict[str, dict[str, int]]) -> Extender:
    """From a binding of the other arguments to the objects for the new ones where the fluent is not zero."""
    known = [variable for variable in arguments if variable not in new]
    index: dict[Objects, list[Objects]] = {}
    for objects, value in fluent.given.items():
        row = dict(zip(arguments, objects))
        fits = len(row) == len(objects) or tuple(map(row.get, arguments)) == objects
        if value != 0 and fits and all(row[variable] in members for variable, members in new.items()):
            index.setdefault(tuple([row[x] for x in known]), []).append(tuple([row[x] for x in new]))
    for rows in index.values():  # the order of a file's lines changes nothing
        rows.sort(key=lambda row: [members[name] for members, name in zip(new.values(), row)])
    return lambda binding: index.get(tuple([binding[variable] for variable in known]), ())
