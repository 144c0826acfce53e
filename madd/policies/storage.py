"""The stored form of a policy: JSON with one graph of tests, which the diagrams of all steps share.

A node is a variable's number and then a child for each value. A child or root is the number of an earlier
node, or -1 for a state that was not solved, -2 where the episode has ended, and -3 - i for action i.
`steps` pairs each step at which the policy changes with its root from then on.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from madd.base.documents import Document, Format, list_under
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.functions import DiagramFunction, StateFunction
from madd.runtime import limits
from madd.runtime.errors import InputError

FORMAT = Format("policy", version=1, hint=" (a policy's rules and CSV do not load)")

Parts = tuple[Sequence[Variable], Sequence[str], int | None, Callable[[int], StateFunction]]


def document(
    variables: Sequence[Variable],
    actions: Sequence[str],
    horizon: int | None,
    stages: Iterable[tuple[range, Diagram]],
) -> Document:
    numbers = {x: i for i, x in enumerate(variables)}
    nodes: dict[tuple[int, ...], int] = {}

    def node(variable: Variable, children: list[int]) -> int:
        return nodes.setdefault((numbers[variable], *children), len(nodes))

    def leaf(action: Any) -> int:
        return -1 if action is None else -3 - int(action)

    steps = [[span.start, diagram.shape.fold(map(leaf, diagram.values), node)] for span, diagram in stages]
    return FORMAT.document(
        variables, actions=list(actions), horizon=horizon, steps=steps, nodes=[*map(list, nodes)]
    )


def header(document: Document) -> tuple[list[str], int | None]:
    """The actions and the horizon, which every kind of policy stores."""
    actions, horizon = list_under(document, "actions"), document.get("horizon", "nothing")
    if not all(isinstance(name, str) for name in actions) or len(set(actions)) < len(actions):
        raise InputError("expected actions with different names")
    if horizon is not None and not (type(horizon) is int and horizon >= 0):
        raise InputError(f'expected null or a number of steps under "horizon", found {horizon!r:.40}')
    return actions, horizon


def parts(document: Document, variables: list[Variable]) -> Parts:
    actions, horizon = header(document)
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
    return variables, actions, horizon, _Stored(variables, nodes, steps)


@dataclass
class _Stored:
    """The policy at each step. The last diagram is kept, since runs of steps share one."""

    variables: list[Variable]
    nodes: list[list[int]]
    steps: list[list[int]]
    _latest: dict[int, StateFunction] = field(default_factory=dict)

    def __call__(self, step: int) -> StateFunction:
        root = self.steps[bisect_right(self.steps, step, key=lambda pair: pair[0]) - 1][1]
        latest, nodes = self._latest, self.nodes
        if root not in latest:
            diagram = Diagram.from_graph(
                root,
                lambda i: (self.variables[nodes[i][0]], nodes[i][1:]) if i >= 0 else None,
                lambda leaf: None if leaf == -1 else -3 - leaf,
            )
            latest = self._latest = {root: DiagramFunction(self.variables, diagram)}
        return latest[root]


def _are_integers(item: Any) -> bool:
    return isinstance(item, list) and set(map(type, item)) == {int}
