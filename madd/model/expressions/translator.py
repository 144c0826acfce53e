"""The one translation from terms to diagrams."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from madd.base.variables import LONGEST_LISTED, Role, Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import mpq
from madd.meta.order import by_rank
from madd.model.dbn import DBN, is_auxiliary
from madd.model.distribution import Distribution
from madd.model.expressions.drafts import Draft, Drafts, TooLarge
from madd.model.expressions.ranges import Range, enclosures, hull
from madd.model.expressions.terms import (
    FAN_OUT,
    SHALLOW,
    Term,
    draws,
    embedded,
    function_of,
    is_random,
    memoised,
    operands,
    unary,
    values_of,
)
from madd.model.expressions.values import (
    CHAINS,
    TESTS,
    Function,
    Lottery,
    Undefined,
    choose,
    expected,
    mixture,
    outcomes,
)
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.runtime.grouping import in_pairs, reachable

SMALL_WORK = 20_000  # for a diagram that its user can do without

_WORK_PER_OUTCOME = 4


class Translator:
    """Gives each term its diagram, once. The leaves are values, which may be lotteries or Undefined.

    An atom stands for its entry in `variables`, or else for its tag. Each auxiliary term gets a variable.
    """

    def __init__(self, variables: Mapping[Term, Variable], drafts: Drafts) -> None:
        self.variables, self.drafts = variables, drafts
        self.bounds = enclosures(lambda atom: hull(self._variable(atom).values), self._tabulated_range)
        self._draft, self._finished = memoised(self._build, drafts.leaf), cache(Draft.finished)
        self._false, self._true = drafts.leaf(0), drafts.leaf(1)
        self._distributions = cache(_distributions)
        self._correlated = cache(self._correlate)
        self._subjects: dict[Variable, Term] = {}
        self._auxiliaries: dict[Term, Variable] = {}  # each after those that it depends on
        self._interned: dict[Diagram, Diagram] = {}

    def __call__(self, term: Any) -> Diagram:
        limits.check("building diagrams")
        return self._finished(self._draft(term))

    def marginal(self, term: Any) -> Diagram:
        """The diagram of lotteries in which the term's auxiliary variables are drawn afresh."""
        return self._finished(self._marginal(term))

    def expectation(self, term: Any) -> Diagram:
        draft = self._marginal(term)
        is_drawn = self._auxiliaries or is_random(term)
        return self._finished(self.drafts.apply(expected, draft) if is_drawn else draft)

    def embedded(self, diagram: Diagram) -> Any:
        """A diagram over variables that this translator has used, as a term."""
        return embedded(diagram, self._subjects)

    def intern(self, diagram: Diagram) -> Diagram:
        """One object for all diagrams that are equal."""
        return self._interned.setdefault(diagram, diagram)

    def if_small(self, make: Callable[[Any], Diagram], term: Any) -> Diagram | None:
        """`make(term)`, if that takes this translator little work."""
        with suppress(TooLarge), self.drafts.within(SMALL_WORK):
            return make(term)
        return None

    def range(self, term: Any) -> Range | None:
        """A term's bounds, if they show that it is always defined."""
        return found if (found := self.bounds(term)).is_defined else None

    def stays_within(self, term: Any, values: Sequence[Any]) -> bool:
        """Whether little work shows that a term is always defined, and one of these numbers."""

        def fits(found: Range | None) -> bool:
            if not (found and found.is_defined and found.is_whole and found.high - found.low < len(values)):
                return False
            return set(values).issuperset(range(int(found.low), int(found.high) + 1))

        return fits(self.bounds(term)) or fits(self._tabulated_range(term))

    def _tabulated_range(self, term: Any) -> Range | None:
        diagram = self.if_small(self, term)
        return None if diagram is None else hull(diagram.values.tolist())

    def _variable(self, atom: Term) -> Variable:
        return self.variables.get(atom, atom.tag)

    def _build(self, term: Term) -> Draft:
        operator, apply = term.operator, self.drafts.apply
        if operator == "unbounded":
            raise InputError(
                f"the distribution '{term.tag.law.name}' has infinitely many outcomes; bound it first"
            )
        if not term.parts:
            self._subjects[variable := self._variable(term)] = term
            if variable.arity > LONGEST_LISTED:
                raise TooLarge(
                    f"a diagram cannot test '{variable}', which has over {LONGEST_LISTED:,} values"
                )
            return self._identity(variable, values_of(variable))
        if operator == "auxiliary":
            return self._draw(term)
        if operator in TESTS and operator != "not" and (capped := self._capped(term)):
            return apply(TESTS[operator], *capped)
        if composed := self._composed(term):
            return composed
        parts = [self._draft(part) for part in term.parts]
        if operator == "lookup":
            return self._looked_up(term.tag, *parts)
        if operator == "if":
            result = parts.pop()
            while parts:
                then, test = parts.pop(), parts.pop()
                result = apply(choose, test, then, result, shortcut=self._chosen)
            return result
        if operator in CHAINS:
            return self._fold(parts, *CHAINS[operator])
        return apply(function_of(term), *parts)

    def _composed(self, term: Term) -> Draft | None:
        """A function of a function ... of one term, in a single pass over that term's draft."""
        steps: list[Function] = []
        key = []
        while len(steps) < SHALLOW and not (steps and term.operator in TESTS) and (inner := unary(term)):
            key.append((term.operator, term.tag, *[None if x is inner[0] else x for x in term.parts]))
            term, step = inner
            steps.insert(0, step)

        def compute(value: Any) -> Any:
            for step in steps:
                value = step(value)
            return value

        return self.drafts.apply(compute, self._draft(term), key=tuple(key)) if steps else None

    def _looked_up(self, keys: Sequence[Any], subject: Draft, *entries: Draft) -> Draft:
        index = {key: i for i, key in enumerate(keys)}

        def entry(key: Any, *row: Any) -> Any:
            if type(key) is Undefined:
                return key
            return mixture((row[index.get(value, -1)], p) for value, p in outcomes(key))

        def settled(key: Draft, *row: Draft) -> Draft | None:
            is_open = key.children or type(key.value) in (Lottery, Undefined)
            return None if is_open else row[index.get(key.value, -1)]

        return self.drafts.apply(entry, subject, *entries, shortcut=settled, key=("lookup", keys))

    def _identity(self, variable: Variable, values: Sequence[Any]) -> Draft:
        return self.drafts.test(variable, tuple(map(self.drafts.leaf, values)))

    def _chosen(self, test: Draft, then: Draft, otherwise: Draft) -> Draft | None:
        return then if test is self._true else otherwise if test is self._false else None

    def _fold(self, parts: list[Draft], function: Function, neutral: Any, absorbing: int | None) -> Draft:
        """An associative operator, from the deepest operand up, so that each step adds to the top."""
        unit, zero = self.drafts.leaf(neutral), None if absorbing is None else self.drafts.leaf(absorbing)

        def shortcut(a: Draft, b: Draft) -> Draft | None:
            return b if a is unit or b is zero else a if b is unit or a is zero else None

        parts.sort(key=lambda part: part.rank)
        result = parts.pop()
        while parts:
            result = self.drafts.apply(function, parts.pop(), result, shortcut=shortcut)
        return result

    def _capped(self, comparison: Term) -> list[Draft] | None:
        """The sides of a comparison with a long count, which stops once it passes the other side."""
        sides = [list(operands("+", part)) for part in comparison.parts]
        long = int(len(sides[1]) > len(sides[0]))
        other = comparison.parts[1 - long]
        if len(sides[long]) <= FAN_OUT or not all(_is_natural(self(x)) for x in (*sides[long], other)):
            return None
        cap = max(self(other).values) + 1
        parts = sorted(map(self._draft, sides[long]), key=lambda part: part.rank)
        count = in_pairs(partial(self.drafts.apply, lambda a, b: min(a + b, cap)), parts)
        return [self._draft(other), count] if long else [count, self._draft(other)]

    def _draw(self, drawn: Term) -> Draft:
        (term,) = drawn.parts
        values, number = possible(self(term)) or [0], len(self._auxiliaries)
        variable = Variable(f"#auxiliary{number}", values, number, Role.AUXILIARY)
        self._auxiliaries[drawn], self._subjects[variable] = variable, drawn
        return self.drafts.apply(_if_defined, self._draft(term), self._identity(variable, values))

    def _marginal(self, term: Any) -> Draft:
        limits.check("building diagrams")
        draft = self._draft(term)
        behind = (self._auxiliaries[x] for x in draws(term)) if self._auxiliaries else ()
        for variable in sorted(behind, key=by_rank, reverse=True):
            draft = self._summed_out(variable, draft)
        return draft

    def _summed_out(self, variable: Variable, draft: Draft) -> Draft:
        """The variable is the last that the draft may test, so the children of its nodes are leaves."""

        def mixed(lottery: Draft, node: Draft) -> Draft | None:
            if not node.children:
                return node
            if node.variable is not variable or lottery.children:
                return None
            chances = self._distributions(variable.values)(lottery.value)
            self.drafts.spend(_WORK_PER_OUTCOME * len(chances.support))
            return self.drafts.leaf(mixture((node.children[i].value, p) for i, p in chances.items()))

        drawn = self._subjects[variable]
        return self.drafts.apply(mixed, self._draft(*drawn.parts), draft, shortcut=mixed, key=(drawn, self))

    def cpt(self, variable: Variable, lotteries: Diagram) -> Diagram:
        """A diagram of lotteries as one of distributions. Where it is undefined, it takes the first value."""
        return lotteries.map(self._distributions(variable.values))

    def dbn(self, cpts: Mapping[Variable, Diagram]) -> DBN:
        """The network of these CPTs. An auxiliary variable that only one of them tests is summed out."""
        if not self._auxiliaries:
            return DBN(cpts)
        drawn = {x: each for x, each in cpts.items() if each.variables and is_auxiliary(each.variables[-1])}
        network = self._correlated(*drawn.items())
        kept = (x for x in cpts if x in network.effects or x not in drawn)
        return DBN({x: network.effects.get(x, cpts[x]) for x in kept}, network.draws)

    def _correlate(self, *cpts: tuple[Variable, Diagram]) -> DBN:
        def lotteries(variable: Variable) -> Diagram:
            return self(*self._subjects[variable].parts)

        tested = (x for _, cpt in cpts for x in cpt.variables if is_auxiliary(x))
        behind = reachable(tested, lambda x: filter(is_auxiliary, lotteries(x).variables))
        tables = {x: self.cpt(x, lotteries(x)) for x in sorted(behind, key=by_rank)}
        return DBN.of(dict(cpts), tables).map(self.intern)


def _if_defined(lottery: Any, value: Any) -> Any:
    return lottery if type(lottery) is Undefined else value


def _is_natural(diagram: Diagram) -> bool:
    return all(isinstance(value, int | mpq) and value >= 0 for value in diagram.values)


def possible(diagram: Diagram) -> list[Any]:
    """The defined values that a diagram of lotteries can come to."""
    found = (value for lottery in diagram.values.tolist() for value, _ in outcomes(lottery))
    return [value for value in dict.fromkeys(found) if type(value) is not Undefined]


def _distributions(values: Sequence[Any]) -> Callable[[Any], Distribution]:
    """From a lottery of these values to the distribution of their indices. The same few lotteries keep recurring."""
    index = {value: i for i, value in enumerate(values)}
    return cache(lambda lottery: Distribution((index.get(x, 0), p) for x, p in outcomes(lottery)))
