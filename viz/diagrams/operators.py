"""An operator at work on diagrams, and the abstract result that remembers it."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from madd.base.structure import MMADD
from madd.meta.abr import ABR
from madd.meta.diagram import Diagram
from madd.meta.knowledge import KnowledgeBase
from madd.meta.operators import vector
from madd.runtime.errors import InputError
from viz.diagrams.orders import MAX_NODES, diagram
from viz.scenes import canvas, text
from viz.scenes.colours import MUTED, by_value
from viz.scenes.scene import ROW_WIDTH, Box, Scene, above, beside, lines, note
from viz.scenes.tables import MAX_ROWS, with_rest

_SIGNS = {"*": "×", "-": "−", "<=": "≤", ">=": "≥", "!=": "≠", "&": "∧", "|": "∨", "^": "⊕"}
_LETTERS = "vwxyzu"  # as relations call the inputs
_MOST_TERMS = 64  # in a relation


def operation(
    symbol: str, first: Any, second: Any, ax: Axes | None = None, *, max_nodes: int = MAX_NODES
) -> Any:
    """Draw the operator with this `symbol`, such as "+", at work on the diagrams `first` and `second`.

    The picture has the operands, the expanded result and the simplified one, each in full up to `max_nodes`.
    The result is `ax` if that is given, and else a new figure.
    """
    for operand in (first, second):
        if not hasattr(operand, "sum_out"):
            raise InputError(f"expected two diagrams with values, found {type(operand).__name__}")
    (one, values), (other, more) = first.split(), second.split()
    found = KnowledgeBase().apply(symbol, one, other)
    return canvas.show(abr(found, values=[values, more], max_nodes=max_nodes), ax)


def abr(found: ABR, *, values: Sequence[Any] | None = None, max_nodes: int = MAX_NODES) -> Scene:
    """The structures and their relations; or, with a vector for each input in `values`, the replay."""
    inputs, rest = found.inputs[: len(_LETTERS)], len(found.inputs) - len(_LETTERS)
    if values is None:
        operands = [
            _captioned(diagram(each, letter=letter, max_nodes=max_nodes), f"operand {letter}")
            for each, letter in zip(inputs, _LETTERS)
        ]
        result = _captioned(diagram(found.result, letter="s", max_nodes=max_nodes), "result")
        results = [result, _relations(found)]
    else:
        expanded = found.expand(*values)
        given = [Diagram(shape, vector(own)) for shape, own in zip(inputs, values)]  # type: ignore[arg-type]
        stages = [*given, expanded, expanded.simplify()]
        drawn = [
            x for each in stages if each.size <= max_nodes and expanded.values.ndim == 1 for x in each.values
        ]
        fills = dict(zip(drawn, by_value(drawn)))  # one scale, so that a colour is one value throughout
        captions = [*["operand"] * len(given), "expanded", "simplified"]
        *operands, first, last = (
            _captioned(diagram(each, fills=fills, max_nodes=max_nodes), caption)
            for each, caption in zip(stages, captions)
        )
        results = [first, _sign("→"), last]
    symbol = _SIGNS.get(found.operator.symbol, found.operator.symbol)
    if any(isinstance(each, ABR) for each in found.operands):
        left = [*operands, *([_sign(f"and {rest:,} more")] if rest > 0 else [])]
    elif operands[1:]:
        left = [operands[0], _sign(symbol), operands[1]]
    else:
        left = [_sign(f"fold {symbol}"), *operands]
    halves = [beside(left, 14, 1), beside([_sign("→"), *results], 14, 1)]
    scene = beside(halves, 14, 1) if sum(half.box.width for half in halves) < ROW_WIDTH else above(halves, 22)
    if isinstance(found.result, MMADD):
        return above([scene, note("Each structure numbers its own placeholders.")])
    return scene


def _captioned(scene: Scene, caption: str) -> Scene:
    return above([scene, note(caption)], 8)


def _sign(symbol: str) -> Scene:
    """A sign that stands above the leaves when panels are level at the bottom."""
    scene = lines([symbol], 16 if len(symbol) == 1 else 12, MUTED)
    scene.reserve(Box(0, 0, 0, 62))
    return scene


def _relations(found: ABR) -> Scene:
    total = found.result.slots
    if _has_many_terms(found):
        return note(text.count(total, "relation"), f"of more than {_MOST_TERMS} terms")
    shown = [text.shorten(each) for each in found.relations(range(min(total, MAX_ROWS // 2)))]
    return _captioned(with_rest(lines(shown, align="left"), total - len(shown)), "relations")


def _has_many_terms(found: ABR) -> bool:
    terms, stack = 0, [found]
    while stack and terms + len(stack) <= _MOST_TERMS:
        part = stack.pop()
        rows = part.operands * (len(part.sources) // len(part.operands))
        stack += [each for each in rows if isinstance(each, ABR)]
        terms += sum(not isinstance(each, ABR) for each in rows)
    return terms + len(stack) > _MOST_TERMS
