"""The legal joint actions of a batch of states, drawn and maximised over without being listed.

They are paths of a decision diagram, on which a state allows only some values of each variable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from madd.base.documents import Document, numbers_under
from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets, spans
from madd.model.controls import NOOP, Controls, are_actions
from madd.model.expressions.drafts import TooLarge
from madd.model.expressions.tape import Tape
from madd.model.functions import NO_ACTION
from madd.runtime import work
from madd.runtime.errors import InputError
from madd.runtime.kernels import Loop

MAX_TRIES = 10_000

_ARRAYS = {"columns": -1, "arities": 1, "sizes": 1, "children": 0}  # with their least entries
_CELLS = 2**21  # states times values of variables, at a time
_PIECE = 2**25  # states times edges


class _Layers(NamedTuple):
    """A diagram that skips no variable. Nodes are numbered from the root, and the last two are false and true."""

    nodes: Indices  # the first of each variable
    values: Indices  # the first column of each variable, among the columns for all values
    edges: Indices  # the first of each variable; a node has one for each value
    children: Indices


@dataclass(frozen=True, eq=False)
class LegalActions:
    """An action is a row with a value index for each control. A row of NO_ACTION means that none is legal."""

    controls: Controls
    check: Tape  # from a state and an action, whether it meets all constraints
    allowed: Tape  # from a state, whether any action is legal, and whether each value of each variable is
    columns: Indices  # for each variable of the diagram, its control, or -1 if it depends on the state alone
    arities: Indices
    sizes: Indices  # how many nodes each variable has
    children: Indices
    is_complete: bool  # else the diagram lacks some constraints, which are met by rejection sampling

    @cached_property
    def _layers(self) -> _Layers:
        edges = offsets(self.sizes * self.arities)
        return _Layers(offsets(self.sizes), offsets(self.arities), edges, self.children)

    @cached_property
    def _scored(self) -> Indices:
        """The score of each value of each variable, by its column. The last one, which is 0, serves for none."""
        starts = offsets([x.arity for x in self.controls.variables])
        own = spans(starts[self.columns], self.arities)
        return np.where(np.repeat(self.columns, self.arities) < 0, -1, own)

    def to_json(self) -> Document:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        tapes = {"check": self.check.to_json(), "allowed": self.allowed.to_json()}
        return arrays | tapes | {"complete": self.is_complete}

    @classmethod
    def from_json(cls, document: Any, states: Sequence[Variable], controls: Controls) -> "LegalActions":
        """What `to_json` gave. Compiled loops check no bounds, so every index is checked here."""
        if not isinstance(document, dict) or type(document.get("complete")) is not bool:
            raise InputError("expected the diagram of the legal actions")
        columns, arities, sizes, children = (
            numbers_under(document, name, 1, low, 2**24, "i").astype(int) for name, low in _ARRAYS.items()
        )
        own = [x.arity for x in controls.variables]
        is_sound = len(columns) == len(arities) == len(sizes) and sum((sizes * arities).tolist()) == len(
            children
        )
        is_sound &= all(i < len(own) and (i < 0 or own[i] == n) for i, n in zip(columns, arities))
        if is_sound:
            below = children - np.repeat(offsets(sizes)[1:], sizes * arities)
            is_sound = bool(((below >= 0) & (below < np.repeat([*sizes, 2][1:], sizes * arities))).all())
        if not is_sound:
            raise InputError("expected a diagram of the legal actions whose edges lead to the next variable")
        check = Tape.from_json(document.get("check"), len(states) + len(own), 1)
        allowed = Tape.from_json(document.get("allowed"), len(states), 1 + int(arities.sum()))
        return cls(
            controls, check, allowed, columns, arities, sizes, children.astype(np.int32), document["complete"]
        )

    def holds(self, states: Indices, actions: Indices) -> Vector:
        """Whether each state's action is legal there."""
        return self.check.run(np.hstack((states, actions)))[:, 0] == 1

    def sample(self, states: Indices, random: Generator) -> Indices:
        """A legal action for each state, all equally likely."""
        actions = self._walk(states, None, random)
        waiting, failures = np.flatnonzero(are_actions(actions) & (not self.is_complete)), 0
        while len(waiting):
            wrong = waiting[~self.holds(states[waiting], actions[waiting])]
            if (failures := failures + len(wrong) if len(wrong) == len(waiting) else 0) > MAX_TRIES:
                raise TooLarge(
                    f"the constraints on actions are too tangled to draw from: {MAX_TRIES:,} tries all broke one"
                )
            waiting, actions[wrong] = wrong, self._walk(states[wrong], None, random)
        return actions

    def best(self, states: Indices, scores: Vector) -> Indices:
        """The legal action of each state whose values have the greatest sum of `scores`.

        Those have a column for each value of each control, and a row for each state or one for all.
        Where the action breaks a constraint that the diagram lacks, some other legal action takes its place.
        """
        actions = self._walk(states, scores, None)
        if not self.is_complete:
            wrong = are_actions(actions) & ~self.holds(states, np.maximum(actions, 0))
            actions[wrong] = self.sample(states[wrong], np.random.default_rng(0))
        return actions

    def _walk(self, states: Indices, scores: Vector | None, random: Generator | None) -> Indices:
        """The path with the best scores, or else a random one."""
        layers, levels, edges = self._layers, len(self.sizes), len(self.children) + 1
        actions, own = np.tile(self.controls.row(NOOP), (len(states), 1)), self.columns >= 0
        batch = max(1, min(_CELLS // (len(self._scored) + 1), _PIECE // edges))
        for piece in (slice(first, first + batch) for first in range(0, len(states), batch)):
            allowed = self.allowed.run(states[piece]) == 1
            count, weights = len(allowed), allowed[:, 1:].astype(float)
            if scores is not None:
                given = np.pad(scores if len(scores) == 1 else scores[piece], ((0, 0), (0, 1)))
                weights = np.ascontiguousarray(np.where(allowed[:, 1:], given[:, self._scored], -np.inf))
            uniforms = random.random((count, levels)) if random else np.zeros((count, levels))
            chosen, below = np.zeros((count, levels), np.int32), np.empty(layers.nodes[-1] + 2)
            _walk(
                count * edges,
                layers,
                weights,
                uniforms,
                not random,
                below,
                chosen,
                found := np.empty(count, bool),
            )
            actions[piece, self.columns[own]] = chosen[:, own]
            actions[piece][~(found & allowed[:, 0])] = NO_ACTION
            work.spend(50 + count * edges / 500, "choosing legal actions")
        return actions


@Loop
def _walk(
    layers: _Layers,
    weights: Vector,
    uniforms: Vector,
    is_greedy: bool,
    below: Vector,
    chosen: Indices,
    found: Vector,
) -> None:
    """For each row, a path to true if one is `found`: that with the greatest sum of weights, or else one that is
    drawn in proportion to their product. `below` is room for the value of each node.
    """
    nodes, values, edges, children = layers
    levels, nothing = len(nodes) - 1, -math.inf if is_greedy else 0.0
    for row in range(len(found)):
        below[nodes[levels]], below[nodes[levels] + 1] = nothing, 0.0 if is_greedy else 1.0
        top = 1.0  # of the level below; dividing by it keeps the sums within the range of floats
        for level in range(levels - 1, -1, -1):
            first, arity = nodes[level], values[level + 1] - values[level]
            count = nodes[level + 1] - first
            for node in range(count):
                below[first + node] = nothing
            for value in range(arity):
                weight, edge = weights[row, values[level] + value] / top, edges[level] + value
                for node in range(count if weight != nothing else 0):
                    rest, own = below[children[edge + node * arity]], below[first + node]
                    below[first + node] = max(own, weight + rest) if is_greedy else own + weight * rest
            if not is_greedy:
                top = 1e-300
                for node in range(count):
                    top = max(top, below[first + node])
        found[row], node = below[0 if levels else 1] != nothing, 0
        for level in range(levels):
            arity = values[level + 1] - values[level]
            edge = edges[level] + (node - nodes[level]) * arity
            best, pick, point = nothing, 0, 0.0
            for value in range(0 if is_greedy else arity):
                point += weights[row, values[level] + value] * below[children[edge + value]]
            point *= uniforms[row, level]
            for value in range(arity):
                weight, rest = weights[row, values[level] + value], below[children[edge + value]]
                if is_greedy and weight + rest > best:
                    best, pick = weight + rest, value
                elif not is_greedy and weight * rest > 0 and point >= 0:
                    point, pick = point - weight * rest, value
            chosen[row, level], node = pick, children[edge + pick]
