"""The aggregate model of a description in terms, whose joint actions and diagrams may be out of reach.

The operands of a term are taken to be independent. A number with many values is taken to lie at its mean.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from itertools import pairwise, product
from numbers import Real
from typing import Any

import numpy as np

from madd.base.variables import Variable
from madd.model.expressions.drafts import UNLIMITED, Drafts
from madd.model.expressions.functions import named
from madd.model.expressions.terms import Term, branches, call, chain, substitution, subterms, values_of
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import CHAINS, TESTS, Function, Undefined, outcomes
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import Compiler, completed
from madd.policies.lookahead.programs import ONE, ZERO, Cell, Marginal, Program
from madd.runtime import work
from madd.runtime.interpreter import room_on_the_stack

Chances = Mapping[Any, Cell]  # the probability of each value

_VALUES = 48  # of a sum or a product that keeps its distribution
_PAIRS = 2048  # combinations of its operands' values, that one operator may go through
_CONDITIONED = 8000  # terms, in the copies of a next value for all outcomes of a shared draw
_FAR = 1e6  # stands in for a bound that interval analysis does not find


class FromTerms(Compiler):
    """Makes cells for the `mean` of a term, and for the `chances` of its values. Undefined values are left out."""

    def __init__(self, problem: Problem, scale: float) -> None:
        super().__init__(problem, scale)
        terms = problem.mdp.description
        assert terms is not None
        self._terms, self._variables = terms, terms.variables
        self._chosen = {x: self._cells.marginal(x) for x in terms.controls.values()}
        self._marginals = self._state | self._chosen
        self._translator = Translator(terms.variables, Drafts(UNLIMITED))
        self.mean, self._known = cache(self._mean), cache(self._distribution)
        self._bounds = cache(self._find_bounds)

    def programs(self) -> tuple[Program, Program, Program]:
        """Those of an Aggregate whose actions are joint ones."""
        terms, (operator,) = self._terms, self._terms.operators
        with room_on_the_stack():
            ends = self.mean(terms.goal or 0), self.mean(terms.terminal), ZERO
            rewards = chain("+", [terms.reward, operator.reward]), terms.final_reward
            earned, last = (self.mean(chain("*", [each, 1 / self._scale])) for each in rewards)
            following = [self._next(x, operator.effects.get(atom, atom)) for atom, x in terms.states.items()]
        return self._programs(self._chosen.values(), following, (earned, last), ends)

    def _next(self, variable: Variable, term: Any) -> Marginal:
        """The marginal of a variable whose next value is this term."""
        cases = [(ONE, term)]
        for draw in (each for each in subterms(term) if each.operator == "auxiliary" and each is not term):
            # All parts of the term see the same outcome, so they are taken to be independent given that.
            drawn = self._known(draw) or {}
            if len(cases) == 1 and 0 < len(drawn) * sum(1 for _ in subterms(term, [draw])) <= _CONDITIONED:
                cases = [(p, substitution({draw: value})(term)) for value, p in drawn.items()]
        chances = self._cells.mixture(
            (p, self._known(each) or self._spread(each, sorted(values_of(variable)))) for p, each in cases
        )
        others = {i: chances[x] for i, x in enumerate(values_of(variable)) if i and x in chances}
        return completed(self._cells, variable, others)

    def chances(self, term: Any, most: int = _VALUES) -> Chances:
        """Its distribution. For a number with too many values, one on `most` values that has the same mean."""
        known = self._known(term)
        if known is not None and (len(known) <= most or not all(isinstance(x, Real) for x in known)):
            return known
        low, high, is_whole = self._bounds(term)
        knots = np.linspace(low, high, most).round() if is_whole else np.linspace(low, high, most)
        return self._spread(term, sorted({int(x) if is_whole else x for x in knots.tolist()}))

    def _spread(self, term: Any, knots: Sequence[Any]) -> Chances:
        """The distribution on the two knots around the term's mean, that has this mean."""
        above = [ONE, *(self._ramp(self.mean(term), a, b) for a, b in pairwise(knots)), ZERO]
        return {x: self._cells.difference(a, b) for x, (a, b) in zip(knots, pairwise(above))}

    def _ramp(self, cell: Cell, start: Any, stop: Any) -> Cell:
        """0 up to the start, 1 from the stop on, and linear between them."""
        slope, constant = 1 / float(stop - start), self._cells.constant
        pairs = (constant(slope), cell), (constant(-slope * float(start)), ONE)
        return self._cells.dot(pairs, clamped=True)

    def _leaf(self, value: Any) -> Chances:
        return {x: self._cells.constant(p) for x, p in outcomes(value) if type(x) is not Undefined}

    def _mean(self, term: Any) -> Cell:
        cells, operator = self._cells, term.operator if type(term) is Term else None
        work.spend(10, "compiling expectations")
        if operator in ("+", "auxiliary"):
            return cells.sum(map(self.mean, term.parts))
        if operator and term.type != "bool":
            if operator == "*":
                return cells.product(map(self.mean, term.parts))
            if operator in ("if", "lookup"):
                return self._branching(term, lambda part: {0: self.mean(part)}).get(0, ZERO)
            if operator == "call" and term.tag.name == "/" and type(term.parts[0]) is Term:
                return cells.product([self.mean(term.parts[0]), self.mean(call(term.tag, 1, term.parts[1]))])
        chances = self._known(term)
        assert chances is not None
        return cells.dot((cells.constant(x), p) for x, p in chances.items() if math.isfinite(x))

    def _distribution(self, term: Any) -> Chances | None:
        """None for a sum or a product of too many values."""
        cells = self._cells
        if type(term) is not Term:
            return self._leaf(term)
        work.spend(10, "compiling expectations")
        if not term.parts:
            return dict(zip(values_of(x := self._variables[term]), self._marginals[x].values()))
        operator = term.operator
        if operator == "auxiliary":
            return self._known(term.parts[0])
        if operator in ("if", "lookup"):
            is_known = all(self._known(x) is not None for x in branches(operator, term.parts))
            return self._branching(term, self._known) if is_known else None
        if operator in ("and", "or"):
            decisive = int(operator == "or")
            decided, still_open = ZERO, ONE
            for part in map(self.chances, term.parts):
                decided = cells.dot([(ONE, decided), (still_open, part.get(decisive, ZERO))])
                still_open = cells.product([still_open, part.get(1 - decisive, ZERO)])
            return {decisive: decided, 1 - decisive: still_open}
        if operator in ("+", "*"):
            return self._folded(term)
        if operator in CHAINS:
            parts = (self._known(x) or self.chances(x) for x in term.parts)
            return reduce(lambda a, b: self._applied(CHAINS[operator][0], [a, b]), parts)
        if operator in TESTS and None in map(self._known, term.parts):
            return self._compared(term)
        if operator == "call" and term.tag.name in ("Bernoulli", "Discrete", "UnnormDiscrete"):
            return self._drawn(term)
        known = list(map(self._known, term.parts))
        is_few = math.prod(math.inf if each is None else len(each) for each in known) <= _PAIRS
        share = int(_PAIRS ** (1 / max(1, sum(type(x) is Term for x in term.parts))))
        most = _PAIRS if is_few else min(_VALUES, share)
        function = term.tag.function if operator == "call" else TESTS[operator]
        return self._applied(function, [self.chances(x, most) for x in term.parts])

    def _applied(self, function: Function, parts: Sequence[Chances]) -> Chances:
        *first, last = parts
        pairs: dict[Any, list[tuple[Cell, Cell]]] = {}
        for picked in product(*(each.items() for each in first)):
            work.spend(5 * len(last), "compiling expectations")
            weight = self._cells.product(cell for _, cell in picked)
            for value, cell in last.items():
                for result, p in self._leaf(function(*(x for x, _ in picked), value)).items():
                    pairs.setdefault(result, []).append((weight, self._cells.product([p, cell])))
        return {result: self._cells.dot(each) for result, each in pairs.items()}

    def _folded(self, term: Term) -> Chances | None:
        total = self._known(term.parts[0])
        for part in map(self._known, term.parts[1:]):
            if total is None or part is None or len(total) * len(part) > _PAIRS:
                return None
            most = max(_VALUES, 2 * len(total) if len(total) > _VALUES else 0, 2 * len(part))
            total = self._applied(CHAINS[term.operator][0], [total, part])
            total = total if len(total) <= most else None
        return total

    def _branching(self, term: Term, of: Callable[[Any], Any]) -> Chances:
        """The mixture of what a function gives for the branches of an `if` or a `lookup`."""
        cells, weights = self._cells, list[Cell]()
        if term.operator == "lookup":
            subject = dict(self.chances(term.parts[0], _PAIRS))
            weights = [*(subject.pop(key, ZERO) for key in term.tag), cells.sum(subject.values())]
        else:
            rest = ONE
            for test in map(self.chances, term.parts[:-1:2]):
                weights.append(cells.product([rest, test.get(1, ZERO)]))
                rest = cells.product([rest, test.get(0, ZERO)])
            weights.append(rest)
        return cells.mixture(zip(weights, map(of, branches(term.operator, term.parts))))

    def _compared(self, term: Term) -> Chances:
        """A ramp in the mean of the difference, which is exact at whole numbers."""
        gap = chain("+", [term.parts[0], chain("*", [term.parts[1], -1])])
        low, high, is_whole = self._bounds(gap)
        width = 1 if is_whole else (high - low) / 1024 or 1
        positive, natural = self._ramp(self.mean(gap), 0, width), self._ramp(self.mean(gap), -width, 0)
        zero, negative = self._cells.difference(natural, positive), self._cells.difference(ONE, natural)
        signs = {1: positive, 0: zero, -1: negative}
        return self._applied(lambda sign: TESTS[term.operator](sign, 0), [signs])

    def _drawn(self, term: Term) -> Chances:
        chances = list(map(self.mean, term.parts))
        if term.tag.name == "Bernoulli":
            return {0: self._cells.difference(ONE, chances[0]), 1: chances[0]}
        if term.tag.name == "UnnormDiscrete":
            share = self.mean(call(named("/"), 1, chain("+", term.parts)))
            chances = [self._cells.product([each, share]) for each in chances]
        return dict(zip(term.tag.labels, chances))

    def _find_bounds(self, term: Any) -> tuple[float, float, bool]:
        """The least and the greatest value of a number, and whether all are whole."""
        if known := self._known(term):
            low, high = max(float(min(known)), -(_FAR**5)), min(float(max(known)), _FAR**5)
            return low, high, not any(x % 1 for x in known)
        if type(term) is Term and term.operator == "+":
            lows, highs, wholes = zip(*map(self._bounds, term.parts))
            return sum(lows), sum(highs), all(wholes)
        found = self._translator.bounds(term)
        return max(float(found.low), -_FAR), min(float(found.high), _FAR), found.is_whole
