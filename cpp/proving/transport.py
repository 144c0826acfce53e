"""Whether an action can carry one history's masses to the next: Hall's condition, with witnesses.

A source is a case of the action's boxes. All its mass goes where the bodies of its true boxes hold, and for each
false box some of it goes where that body fails.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from cpp.proving.outline import opposite
from cpp.proving.theory import Theory
from cpp.syntax.formula import And, Box, Formula, Or
from cpp.syntax.rewriting import junction
from madd.base.cudd.add import ADD
from madd.meta.numbers import Number
from madd.runtime import limits


class _Source(NamedTuple):
    meaning: ADD
    kept: Formula  # true in every successor
    witnesses: list[Formula]  # each true in some successor


class Transport:
    def __init__(self, theory: Theory, action: str, bodies: list[Formula]) -> None:
        self._theory, self._sources, self._cases = theory, list[_Source](), cache(self._within)
        self._targets = [theory.meaning(And.of(conjuncts)) for _, conjuncts in theory.cells(bodies)]
        boxes = [Box((action,), body) for body in bodies]
        for cell, conjuncts in theory.cells(boxes):
            holds = {box.body: not theory.excludes(cell & theory.meaning(box)) for box in boxes}
            kept = junction(And, (body for body in bodies if holds[body]))
            witnesses = [junction(And, [kept, opposite(body)]) for body in bodies if not holds[body]]
            if witnesses:  # else the action cannot be executed
                self._sources.append(_Source(theory.meaning(And.of(conjuncts)), kept, witnesses))

    def _within(self, formula: Formula) -> set[int]:
        """The targets in some of whose states a formula holds."""
        meaning = self._theory.key(formula)
        return {u for u, target in enumerate(self._targets) if target & meaning != self._theory.never}

    def sources_of(self, target: Formula) -> tuple[list[ADD], list[ADD]]:
        """The sources that may have a successor in the target, and those of them that surely have one outside."""
        inside = self._cases(target)
        reaching = [source for source in self._sources if self._cases(source.kept) & inside]
        torn = (s for s in reaching if any(inside.isdisjoint(self._cases(each)) for each in s.witnesses))
        return [source.meaning for source in reaching], [source.meaning for source in torn]

    def obstacle(self, before: Callable[[ADD], Number], after: Callable[[ADD], Number]) -> Formula | None:
        """Targets that cannot take the mass that must go there, or that it fills although a witness needs room."""
        import networkx as nx

        sources = [source for source in self._sources if before(source.meaning)]
        network: Any = nx.DiGraph()
        network.add_nodes_from(("in", "out"))
        network.add_edges_from(
            (u, "out", {"capacity": after(target)}) for u, target in enumerate(self._targets)
        )
        for t, source in enumerate(sources):
            network.add_edge("in", ~t, capacity=before(source.meaning))
            network.add_edges_from((~t, u) for u in sorted(self._cases(source.kept)))
        flow = nx.maximum_flow(network, "in", "out")[1]
        residual: Any = nx.DiGraph()
        residual.add_nodes_from(range(-len(sources), len(self._targets)))
        for t in range(len(sources)):
            residual.add_edges_from((~t, u) for u in flow[~t])
            residual.add_edges_from((u, ~t) for u, amount in flow[~t].items() if amount)

        def closure(formula: Formula) -> set[int]:
            """The sources that fill these targets, and those that fill any other target of theirs."""
            limits.check("looking for a lemma")
            layers = nx.bfs_layers(residual, sorted(self._cases(formula)))
            return {~node for layer in layers for node in layer if node < 0}

        stuck = [s.kept for t, s in enumerate(sources) if flow["in"][~t] < before(s.meaning)]
        crowded = (w for t, s in enumerate(sources) for w in s.witnesses if t not in closure(w))
        for first in stuck[:1] or crowded:
            return self._simplified([first, *(sources[t].kept for t in sorted(closure(first)))])
        return None

    def _simplified(self, disjuncts: list[Formula]) -> Formula:
        kept, whole = list(dict.fromkeys(disjuncts)), self._theory.key(Or.of(disjuncts))
        for disjunct in kept[::-1]:
            if self._theory.key(Or.of(fewer := [f for f in kept if f is not disjunct])) == whole:
                kept = fewer
        return Or.of(kept)
