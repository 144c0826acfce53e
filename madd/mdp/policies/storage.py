"""The stored form of a policy: JSON with one graph of tests, which the diagrams of all steps share.

A node is a variable's number and then a child for each value. A child or root is the number of an earlier
node, or -1 for a state that was not solved, -2 where the episode has ended, and -3 - i for action i.
`steps` pairs each step at which the policy changes with its root from then on.
"""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from madd.base.storage import decode_variable, encode_value, list_under
from madd.base.variables import Variable
from madd.mdp.route import DiagramFunction, StateFunction
from madd.meta.diagram import Diagram
from madd.runtime import files, limits
from madd.runtime.errors import InputError, Place

FORMAT = "madd-policy"
VERSION = 1

Parts = tuple[Sequence[Variable], Sequence[str], int | None, Callable[[int], StateFunction]]


def as_json(
    variables: Sequence[Variable],
    actions: Sequence[str],
    horizon: int | None,
    stages: Iterable[tuple[range, Diagram]],
) -> str:
    numbers, nodes, steps = {x: i for i, x in enumerate(variables)}, dict[tuple[int, ...], int](), []
    for span, diagram in stages:
        leaves = [-1 if value is None else -3 - int(value) for value in diagram.values]
        tested, inner = [numbers[x] for x in diagram.variables], list[int]()
        for level, children in diagram.shape.meta.nodes():
            node = (tested[level], *[inner[child] if child >= 0 else leaves[~child] for child in children])
            inner.append(nodes.setdefault(node, len(nodes)))
        steps.append([span.start, (inner or leaves)[-1]])
    document = {
        "format": FORMAT,
        "version": VERSION,
        "variables": [{"name": x.name, "values": encode_value(x.values)} for x in variables],
        "actions": list(actions),
        "horizon": horizon,
        "steps": steps,
        "nodes": list(nodes),
    }
    text = json.dumps(document, separators=(",", ":")) + "\n"
    if len(text) > files.MAX_FILE_BYTES:
        raise InputError(f"the policy is over the limit of {files.MAX_FILE_BYTES >> 20} MB for a file")
    return text


def read(path: files.PathLike) -> Parts:
    text = files.read_text(path)
    try:
        return _parts(files.parse_json(text))
    except json.JSONDecodeError as error:
        place = Place(str(path), error.lineno, error.colno)
        raise InputError(
            f"expected a policy in JSON (rules and CSV do not load): {error.msg}", place
        ) from None
    except InputError as error:
        raise error.at(Place(str(path))) from None
    except (RecursionError, ValueError):
        raise InputError("a value is too long or too deeply nested", Place(str(path))) from None


def _parts(document: Any) -> Parts:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'expected a policy, with "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        raise InputError(
            f"expected version {VERSION} of the policy format, found {document.get('version')!r:.40}"
        )
    variables = [decode_variable(item, rank) for rank, item in enumerate(list_under(document, "variables"))]
    actions, horizon = list_under(document, "actions"), document.get("horizon", "nothing")
    for kind, names in (("variables", variables), ("actions", actions)):
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(f"expected {kind} with different names")
    if horizon is not None and not (type(horizon) is int and horizon >= 0):
        raise InputError(f'expected null or a number of steps under "horizon", found {horizon!r:.40}')

    nodes, steps, lowest = list_under(document, "nodes"), list_under(document, "steps"), -2 - len(actions)
    for number, node in enumerate(nodes):
        if not number & 0xFFF:
            limits.check("reading the policy")
        if not (
            _are_integers(node)
            and 0 <= node[0] < len(variables)
            and len(node) == 1 + variables[node[0]].arity
            and all(
                lowest <= child < 0 or (0 <= child < number and nodes[child][0] > node[0])
                for child in node[1:]
            )
        ):
            raise InputError(
                f"node {number}: expected a variable and, for each value, a leaf or an earlier node that tests "
                f"a later variable; found {node!r:.40}"
            )
    if not all(_are_integers(step) and len(step) == 2 and lowest <= step[1] < len(nodes) for step in steps):
        raise InputError('expected pairs of a step and a root under "steps"')
    firsts, count = [step[0] for step in steps], 1 if horizon is None else horizon
    if firsts != sorted(set(firsts)) or [*firsts, count][0] != 0 or (firsts and firsts[-1] >= count):
        raise InputError(f"expected steps that rise from 0 and stay below {count}")

    @lru_cache(2)
    def function(root: int) -> StateFunction:
        diagram = Diagram.from_graph(
            root,
            lambda i: (variables[nodes[i][0]], nodes[i][1:]) if i >= 0 else None,
            lambda leaf: None if leaf == -1 else -3 - leaf,
        )
        return DiagramFunction(variables, diagram)

    return variables, actions, horizon, lambda step: function(steps[bisect_right(firsts, step) - 1][1])


def _are_integers(item: Any) -> bool:
    return isinstance(item, list) and set(map(type, item)) == {int}
