"""The sub-structures that recur within a diagram, up to values (second order) or names too (third)."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from madd.base.structure import MADD, MMADD, named, trace
from madd.base.variables import Variable
from madd.meta.abr import Structure
from madd.runtime import limits
from madd.runtime.errors import InputError


@dataclass(frozen=True)
class Recurrence:
    """A structure, and the nodes of the diagram that are the roots of instances of it."""

    structure: Structure
    nodes: tuple[int, ...]


def recurring(diagram: Any, order: int = 2) -> list[Recurrence]:
    """The shapes that occur under more than one node of a `diagram`, largest first, each with those nodes.

    At `order` 2 the shapes are MADDs, so only values may differ. At order 3 they are MMADDs, and variables may too.
    """
    if order not in (2, 3):
        raise InputError(f"expected order 2 or 3, found {order}")
    if isinstance(diagram, MADD | MMADD):
        shape = named(diagram)
    elif hasattr(diagram, "split") and not isinstance(diagram, str):
        shape = diagram.split()[0]
    else:
        raise InputError(f"expected a diagram or a structure, found {type(diagram).__name__}")
    nodes = shape.meta.nodes()

    # Only nodes whose unfolded trees agree can match, which spares most of them the cutting out.
    outlines: dict[tuple[Any, ...], int] = {}
    outline_of: list[int] = []
    alike = defaultdict(list)
    for node, (level, children) in enumerate(nodes):
        below = [outline_of[child] if child >= 0 else -1 for child in children]
        ties = [children.index(child) for child in children] if len(children) < 64 else []
        outline_of.append(outlines.setdefault((level if order == 2 else None, *below, *ties), len(outlines)))
        alike[outline_of[-1]].append(node)

    instances = defaultdict(list)
    ranked = [Variable(x, x.values, i) for i, x in enumerate(shape.variables)]
    for root in (node for group in alike.values() if len(group) > 1 for node in group):
        limits.check("listing sub-structures")
        part, _ = trace(root, lambda node: (ranked[nodes[node][0]], nodes[node][1]) if node >= 0 else None)
        names = tuple(shape.variables[x.number] for x in part.variables)
        instances[MADD(part.meta, names, shape.home) if order == 2 else part.meta].append(root)
    found = [Recurrence(structure, tuple(roots)) for structure, roots in instances.items() if len(roots) > 1]
    return sorted(found, key=lambda each: (-each.structure.size, -len(each.nodes), each.nodes))
