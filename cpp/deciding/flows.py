"""All models of a formula, unravelled along its histories, as flows through one network.

At each history, mass flows down a decision diagram that tests atoms and box formulas until it is plain
which belief terms a state counts for. A node remembers only what is still undecided, so types, which are
the paths, are never listed: n terms over different atoms take n nodes. An inequality is tested like an
atom, but only the branch that agrees with its truth value is open.

What a state has committed to about an action, which boxes hold and which fail, is a `Promise`. Mass under
a promise enters the next history in streams: all must satisfy the bodies of the boxes that hold, and for
each box that fails, a stream of positive mass must also refute its body.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from cpp.deciding.smt import Constraints, inequality, total
from cpp.syntax.formula import (
    FALSE,
    TRUE,
    And,
    Atom,
    Box,
    Comparison,
    Constant,
    Formula,
    Is,
    Not,
    Plan,
    Term,
    is_connective,
    subformulas,
    terms_of,
)
from cpp.syntax.rewriting import assigning, junction, members, negation
from madd.runtime import limits

Answers = tuple[tuple[Formula, bool], ...]
Commitments = frozenset[tuple[Box, bool]]


class Residue(NamedTuple):
    """What is left of a state's requirement and of the terms' bodies, and the boxes answered so far."""

    required: Formula
    bodies: tuple[Formula, ...]
    committed: Commitments

    @property
    def undecided(self) -> list[Formula]:
        return [formula for formula in (self.required, *self.bodies) if not isinstance(formula, Constant)]


@dataclass(eq=False)
class Edge:
    flow: str  # its symbol
    target: "list[Edge] | None"  # the edges that continue it, or None at the end of a path
    labels: list[Formula] = field(default_factory=list)  # the atoms that it makes true
    promises: dict[str, "Promise"] = field(default_factory=dict)


@dataclass(eq=False)
class Promise:
    kept: list[Formula]  # true in every successor
    refuted: list[Formula]  # each false in some successor
    sources: list[str] = field(default_factory=list)
    streams: list[Edge] = field(default_factory=list)


@dataclass(eq=False)
class Layer:
    """The part of the network at one history."""

    counted: dict[Formula, list[str]] = field(default_factory=dict)  # the flows where each term's body holds
    promises: dict[str, dict[Commitments, Promise]] = field(default_factory=dict)  # for each next action
    entries: list[tuple[Edge, Formula]] = field(default_factory=list)
    gates: list[tuple[Edge, Formula]] = field(default_factory=list)  # open only if the formula is true


NOTHING: Commitments = frozenset()


class FlowNetwork:
    """The constraints for a formula without abbreviations to hold at some state of some model."""

    def __init__(self, formula: Formula) -> None:
        self.constraints = Constraints()
        self.layers = _layers(formula)
        self._order: dict[Formula, int] = {}
        self._rivals: dict[str, list[Formula]] = {}
        for part in subformulas(formula):
            if isinstance(part, Atom | Is):  # `x` is `x is true`
                self._rivals.setdefault(part.name, []).append(part)
        self._tests, self._assigning = cache(_find_tests), cache(self._assignment)
        self._fold = assigning({})

        # All constraints are homogeneous, so masses need no scale, and "positive" can be "at least 1".
        self.point, self.others = (self._enter(self.layers[()], required) for required in (formula, TRUE))
        self.constraints.require(f"(>= {self.point.flow} 1.0)")
        for history, layer in self.layers.items():
            self._spread(layer)
            for action, promises in layer.promises.items():
                self._pass_on(layer, promises, self.layers[(*history, action)])
        for history, layer in self.layers.items():
            truth = self.constraints.truths(partial(self._inequality, history))
            for edge, condition in layer.gates:
                self.constraints.require(f"(or {truth(condition)} (<= {edge.flow} 0.0))")

    def _edge(self) -> Edge:
        edge = Edge(self.constraints.declare("Real"), None)
        self.constraints.require(f"(>= {edge.flow} 0.0)")
        return edge

    def _enter(self, layer: Layer, required: Formula) -> Edge:
        edge = self._edge()
        layer.entries.append((edge, self._fold(required)))
        return edge

    def _spread(self, layer: Layer) -> None:
        """Build the layer's diagram, from its entries down."""
        nodes: dict[Residue, tuple[list[str], list[Edge]]] = {}
        waiting: list[Residue] = []

        def arrive(edge: Edge, node: Residue) -> None:
            while forced := _forced(node.required):  # without a choice, the edge just goes on
                node = self._answer(layer, edge, node, forced)
            if node.required is FALSE:
                self.constraints.require(f"(<= {edge.flow} 0.0)")
                return
            for flows, body in zip(layer.counted.values(), node.bodies):
                if body is TRUE:
                    flows.append(edge.flow)
            bodies = tuple(FALSE if body is TRUE else body for body in node.bodies)
            node = Residue(node.required, bodies, self._promise(layer, edge, node))
            if node.undecided:
                if node not in nodes:
                    nodes[node] = [], []
                    waiting.append(node)
                nodes[node][0].append(edge.flow)
                edge.target = nodes[node][1]

        for edge, required in layer.entries:
            arrive(edge, Residue(required, tuple(map(self._fold, layer.counted)), NOTHING))
        while waiting:
            limits.check("encoding a formula")
            node = waiting.pop()
            for value in (False, True):
                nodes[node][1].append(edge := self._edge())
                arrive(edge, self._answer(layer, edge, node, ((self._tests(node.undecided[0])[0], value),)))
        for incoming, outgoing in nodes.values():
            self.constraints.require(f"(= {total(incoming)} {total(edge.flow for edge in outgoing)})")

    def _answer(self, layer: Layer, edge: Edge, node: Residue, answers: Answers) -> Residue:
        """Note on the edge that tests have these values, and return what is then left."""
        boxes = []
        for test, value in answers:
            if isinstance(test, Box):
                self._order.setdefault(test, len(self._order))
                boxes.append((test, value))
            elif test.is_subjective:
                layer.gates.append((edge, test if value else negation(test)))
            elif value:
                edge.labels.append(test)
        assign = self._assigning(answers)
        return Residue(assign(node.required), tuple(map(assign, node.bodies)), node.committed.union(boxes))

    def _assignment(self, answers: Answers) -> Callable[[Formula], Formula]:
        """A variable that has one value has no other, even if the answers say so."""
        chosen = (test for test, value in answers if value and isinstance(test, Atom | Is))
        excluded = {rival: False for test in chosen for rival in self._rivals[test.name] if rival is not test}
        return assigning(dict(answers) | excluded)

    def _promise(self, layer: Layer, edge: Edge, node: Residue) -> Commitments:
        """Hand over the commitments about actions that will not be asked about again; return the rest."""
        if not (committed := node.committed):
            return committed
        asked = {test.plan[0] for f in node.undecided for test in self._tests(f) if isinstance(test, Box)}
        for action in sorted({test.plan[0] for test, _ in committed} - asked):
            own = frozenset(pair for pair in committed if pair[0].plan[0] == action)
            committed -= own
            if own not in layer.promises[action]:
                bodies: dict[bool, list[Formula]] = {True: [], False: []}
                for test, value in sorted(own, key=lambda pair: self._order[pair[0]]):
                    bodies[value].append(test.after(1))
                layer.promises[action][own] = Promise(bodies[True], bodies[False])
            edge.promises[action] = layer.promises[action][own]
            edge.promises[action].sources.append(edge.flow)
        return committed

    def _pass_on(self, layer: Layer, promises: dict[Commitments, Promise], following: Layer) -> None:
        """Feed the next layer. Mass that need not have successors may stop here."""
        promised = total(flow for promise in promises.values() for flow in promise.sources)
        promises[NOTHING] = Promise([], [], [f"(- {total(layer.counted[TRUE])} {promised})"])
        for promise in promises.values():
            limits.check("encoding a formula")
            for refuted in (FALSE, *promise.refuted):
                promise.streams.append(
                    self._enter(following, junction(And, [*promise.kept, negation(refuted)]))
                )
            mass, onward = total(promise.sources), total(edge.flow for edge in promise.streams)
            self.constraints.require(f"({'=' if promise.refuted else '<='} {onward} {mass})")
            if promise.refuted:
                witnessed = " ".join(f"(>= {edge.flow} 1.0)" for edge in promise.streams[1:])
                self.constraints.require(f"(or (<= {mass} 0.0) (and {witnessed}))")

    def _inequality(self, history: Plan, comparison: Formula) -> str:
        def value(term: Term | None) -> str:
            plan, body = term or ((), TRUE)
            return total(self.layers[history + plan].counted[body])

        assert isinstance(comparison, Comparison)
        return inequality(comparison, value)


def _find_tests(formula: Formula) -> list[Formula]:
    """The atoms, boxes and largest subjective parts that the formula's connectives combine."""

    def is_open(part: Formula) -> bool:
        return is_connective(part) and not part.is_subjective

    return [part for part in subformulas(formula, into=is_open) if not is_open(part)]


def _forced(required: Formula) -> Answers:
    """The tests to which a requirement plainly allows only one answer, with that answer."""
    literals = (
        (part.body, False) if isinstance(part, Not) else (part, True) for part in members(required, And)
    )
    return tuple(
        (test, value)
        for test, value in literals
        if not is_connective(test) and not isinstance(test, Constant)
    )


def _layers(formula: Formula) -> dict[Plan, Layer]:
    """A layer for each history in the formula, after those of its prefixes, that knows what to count."""
    layers: dict[Plan, Layer] = {(): Layer({TRUE: []})}
    stack: list[tuple[Formula, Plan]] = [(formula, ())]
    seen = set(stack)
    while stack:
        limits.check("encoding a formula")
        part, history = stack.pop()
        inner = [(part.plan, part.body)] if isinstance(part, Box) else terms_of(part)
        for plan, body in inner or [((), child) for child in part.children]:
            there = history
            for action in plan:
                layers[there].promises.setdefault(action, {})
                layers.setdefault(there := (*there, action), Layer({TRUE: []}))
            if isinstance(part, Comparison):
                layers[there].counted.setdefault(body, [])
            if (body, there) not in seen:
                seen.add((body, there))
                stack.append((body, there))
    return layers
