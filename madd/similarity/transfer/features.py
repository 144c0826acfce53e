"""Features that mean the same in any model with the same motifs, so that their weights carry over.

Each is a sum over all the variables that follow one rule. For Booleans it is how many have their worse value:
now, and a step or two later by the motif's usual CPT. For variables with more values it is how many stand
near some point of a scaled range, or how near they are to their destination.
"""

import math
from collections.abc import Iterator
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import completed
from madd.policies.lookahead.programs import ONE, Assembler, Cell, Marginal, Program
from madd.runtime.grouping import grouped
from madd.runtime.work import spend
from madd.similarity.motifs.influence import mean_reward
from madd.similarity.motifs.neighbourhoods import Census, Neighbourhood
from madd.similarity.motifs.overlap import nearest_rule
from madd.similarity.motifs.rules import Rule, telling

_STEPS = ("now", "a step later", "two steps later")
_KNOTS = 32  # at most, along a range


class Feature(NamedTuple):
    rule: Rule | None  # None for the model as a whole
    what: str
    is_table: bool = False  # whether it is one of several that together say just where a variable stands

    def __str__(self) -> str:
        return f"{', '.join(telling(self.rule.mechanisms))}: {self.what}" if self.rule else self.what


class Basis:
    """The features of one model's rules, which `program` can work out in any model."""

    def __init__(self, problem: Problem, census: Census) -> None:
        self._weights = census.weights
        walks = sorted((x for x in census.neighbourhoods if x.moves is not None), key=lambda x: x.bits)
        self._walks = {each.rule: each for each in walks}  # the longest of each rule sets its scale
        self.features = list(dict.fromkeys(x for x, _, _ in self._terms(problem, census, _State(census))))

    def program(self, problem: Problem, census: Census) -> Program:
        """From the marginals of a model's variables to the features. The first one is the constant."""
        cells = (state := _State(census)).cells
        terms = self._terms(problem, census, state)
        sums = grouped(((cells.constant(factor), cell), feature) for feature, factor, cell in terms)
        return cells.program(state.now.values(), [cells.dot(sums.get(x, ())) for x in self.features])

    def _counterpart(self, rule: Rule, is_boolean: bool) -> Rule | None:
        """The rule of this basis whose weights a variable of any model takes."""
        of_its_kind = {x: own for x, own in self._weights.items() if (x not in self._walks) == is_boolean}
        return nearest_rule(rule, of_its_kind)

    def _terms(
        self, problem: Problem, census: Census, state: "_State"
    ) -> Iterator[tuple[Feature, Any, Cell]]:
        """Amounts are in units of the most that one Boolean has at stake, so the scale of rewards may differ."""
        mdp, cells = problem.mdp, state.cells
        flags = {each.variables[0]: each.payoffs for each in census.neighbourhoods if each.moves is None}
        payoffs = (high - low for low, high in flags.values() if problem.objective == "reward")
        unit = float(max(payoffs, default=0)) or 1.0
        yield Feature(None, "constant"), unit, ONE
        if mdp.goal is not None:
            reached = cells.product(cells.mean(x, state.now) for x in mdp.goal)
            yield Feature(None, "at the goal", True), unit, reached
        for term, weight in mean_reward(mdp).items():
            for step, when in enumerate(_STEPS if flags.keys() & term.variables else ()):
                yield Feature(None, f"reward {when}"), weight, cells.mean(term, state.of(term, step))
        counterpart = cache(self._counterpart)
        for each in census.neighbourhoods:
            if (rule := counterpart(each.rule, each.moves is None)) is None:
                continue
            if each.moves is None:
                x, worse = each.values[0]
                for step, when in enumerate(_STEPS):
                    yield Feature(rule, f"worse value {when}"), unit, state.after(x, step)[worse]
            else:
                holds = [state.now[x][index] for x, index in each.values]
                holds.append(cells.difference(ONE, cells.sum(holds)))  # a group's token may be lost
                for value, what, factor in _places(each, self._walks[rule]):
                    yield Feature(rule, what, True), factor, holds[value]


class _State:
    """The marginals of a state, and those that follow under the usual CPTs if variables are independent."""

    def __init__(self, census: Census) -> None:
        self.cells, self._usual = Assembler(), census.influences.usual
        self.now = {x: self.cells.marginal(x) for x in census.influences.mdp.variables}
        self.after = cache(self._after)

    def of(self, diagram: Any, step: int) -> dict[Variable, Marginal]:
        return {x: self.after(x, step) for x in diagram.variables}

    def _after(self, x: Variable, step: int) -> Marginal:
        if not step:
            return self.now[x]
        cpt, cells = self._usual(x), self.cells
        leaves = ({i: cells.constant(p) for i, p in leaf.items() if i} for leaf in cpt.values.tolist())
        return completed(cells, x, cells.expected(cpt, self.of(cpt, step - 1), leaves))


def _places(walk: Neighbourhood, model: Neighbourhood) -> Iterator[tuple[int, str, float]]:
    """Values of the `walk`, each with a feature of the `model` and how much of it they have, in its rewards."""
    if "destination" in model.rule.mechanisms:
        near, (mine, theirs) = (
            _nearness(walk),
            (float(max(x.payoffs) - min(x.payoffs)) for x in (walk, model)),
        )
        for v in range(len(walk.payoffs)):
            yield v, "nearness" if v in near else "cut off", near.get(v, 1) * mine / theirs
    elif length := _ranks(model).max():
        (stretch, worth), last = _scales(walk, model), min(length, _KNOTS)
        for v, place in enumerate((_ranks(walk) / stretch / length * last).tolist()):
            knot = min(int(place), last - 1)  # past the end, the last piece goes on
            for near_knot, share in (knot, knot + 1 - place), (knot + 1, place - knot):
                yield v, f"at {near_knot / last:.3f} of the range", worth * share


def _ranks(walk: Neighbourhood) -> Vector:
    """Numbers go by their size, and other values by their reward."""
    values = walk.variables[0].values
    is_numeric = len(walk.variables) == 1 and all(isinstance(value, Real) for value in values)
    return np.unique(np.array(values if is_numeric else walk.payoffs, float), return_inverse=True)[1]


def _scales(walk: Neighbourhood, model: Neighbourhood) -> tuple[float, float]:
    """How many steps along the one range stand for a step along the other, and how much reward for one of its.

    A longer range may be the same problem at a finer grain, or just have more room at its end. So it is scaled
    by its length or by its moves, whichever makes the rewards along it fit better.
    """
    (mine, earned), (theirs, wanted) = (
        (np.sort(ranks := _ranks(x)), np.array(x.payoffs, float)[np.argsort(ranks)]) for x in (walk, model)
    )

    def fit(stretch: float) -> tuple[float, float, float]:
        inside = mine <= stretch * theirs[-1] + 1e-9
        given, found = np.interp(mine[inside] / stretch, theirs, wanted), earned[inside]
        if not (np.ptp(given) and np.ptp(found)):
            return 0, stretch, 1
        return round(np.corrcoef(given, found)[0, 1], 12), stretch, found.std() / given.std()

    by_moves, by_length = fit(_stride(walk) / _stride(model)), fit(max(mine[-1], 1) / theirs[-1])
    return (by_length if by_length[0] > by_moves[0] else by_moves)[1:]


def _stride(walk: Neighbourhood) -> float:
    """The most that a step is expected to move it in its slower direction, and at least 1."""
    ranks = _ranks(walk).tolist()
    rows = ((v, row) for moves in walk.moves or () for v, row in moves.items())
    shifts = [sum(p * (ranks[w] - ranks[v]) for w, p in row.items()) / sum(row.values()) for v, row in rows]
    return float(max(min(max(shifts), -min(shifts)), 1))


def _nearness(walk: Neighbourhood) -> dict[int, float]:
    """The chance of passing no trap on the best path to the best value, times a discount of 1/e for the longest."""
    best = max(walk.payoffs)
    targets = [v for v, payoff in enumerate(walk.payoffs) if payoff == best]
    rows = [(v, row) for moves in walk.moves or () for v, row in moves.items()]
    backwards = nx.DiGraph((w, v) for v, row in rows for w in row)
    backwards.add_nodes_from(targets)
    steps = nx.multi_source_dijkstra_path_length(backwards, targets)
    pace, costs = 1 / max(*steps.values(), 1), dict[tuple[int, int], float]()
    for v, row in rows:
        spend(10 + 5 * len(row), "measuring distances")
        # Other variables may decide a move, and then its chances add up to more than 1.
        safe = sum(p for w, p in row.items() if w in steps) / sum(row.values())
        costs |= {(w, v): min(pace - math.log(safe), costs.get((w, v), math.inf)) for w in row if w in steps}
    lengths = nx.multi_source_dijkstra_path_length(backwards, targets, weight=lambda w, v, _: costs[w, v])
    return {v: math.exp(-length) for v, length in lengths.items()}
