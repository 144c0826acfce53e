"""The finest splits of conjunctions, sums and joint distributions, which depend on the function alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from madd.base.variables import Variable
from madd.meta.diagram import Diagram, combine, reduce
from madd.meta.order import by_rank
from madd.model.cone_of_influence import necessary_literals
from madd.runtime.grouping import components
from madd.runtime.work import spend
from madd.similarity.matching.closeness import NOISE, are_close

Block = tuple[Any, ...]
Joint = Mapping[tuple[int, ...], Any]  # the probability of each tuple of positions

DOING = "putting a model in normal form"
MAX_NODES = 20_000


class TooLarge(Exception):
    """A function has no small normal form."""


def bounded(diagram: Diagram) -> Diagram:
    spend(10 + diagram.size / 8, DOING)
    if diagram.size > MAX_NODES:
        raise TooLarge
    return diagram


def finest(units: Sequence[Block], stands_apart: Callable[[Block, Block], bool]) -> list[Block]:
    """The finest partition into unions of units, given whether a block is independent of some other members.

    When a unit joins, the blocks so far either stay independent of everything or become one with it.
    """
    if len(units) < 2:
        return list(units)
    everything = tuple(x for unit in units for x in unit)
    alone = [unit for unit in units if stands_apart(unit, _without(everything, unit))]
    rest = [unit for unit in units if unit not in alone]
    if len(rest) < 4:  # two blocks would need two units each
        return alone + ([tuple(x for unit in rest for x in unit)] if rest else [])
    blocks: list[Block] = []
    seen: Block = ()
    for unit in rest:
        spend(10 + len(seen), DOING)
        seen += unit
        blocks = [block for block in blocks if stands_apart(block, _without(seen, block))]
        blocks.append(_without(seen, [x for block in blocks for x in block]))
    return alone + blocks


def _without(members: Block, dropped: Iterable[Any]) -> Block:
    gone = set(dropped)
    return tuple(x for x in members if x not in gone)


def conjuncts(condition: Sequence[Diagram]) -> list[Diagram] | None:
    """The finest conjunction over disjoint sets of variables; None for a condition that never holds."""
    factors = []
    for group in components(condition, lambda diagram: diagram.variables):
        whole = group[0].map(lambda value: int(bool(value)))
        for other in group[1:]:
            whole = bounded(whole & other)
        literals = necessary_literals([whole])
        if literals is None:
            return None
        if len(whole.variables) > 1:
            pinned = {x: x.values[position] for x, position in sorted(literals)}
            factors += [Diagram.indicator(x, value) for x, value in pinned.items()]
            whole = whole.restrict(pinned)
        factors += _factors(whole) if len(whole.variables) > 1 else [whole] * len(whole.variables)
    return factors


def _factors(whole: Diagram) -> list[Diagram]:
    anchor = witness(whole)

    def on(block: Block) -> Diagram:
        return whole.restrict({x: anchor[x] for x in _without(whole.variables, block)})

    blocks = finest([(x,) for x in whole.variables], lambda a, b: on(a) & on(b) == on(a + b))
    return [on(block) for block in blocks]


def witness(condition: Diagram) -> dict[Variable, Any]:
    """Values for the condition's variables under which it holds."""
    return {x: x.values[position] for x, position in condition.witness().items()}


class Region:
    """The states in which independent factors hold. What a function is elsewhere does not count."""

    def __init__(self, factors: Sequence[Diagram] = ()) -> None:
        self.factor_of = {x: factor for factor in factors for x in factor.variables}

    @cached_property
    def _anchor(self) -> dict[Variable, Any]:
        return {x: v for factor in dict.fromkeys(self.factor_of.values()) for x, v in witness(factor).items()}

    def touching(self, variables: Iterable[Variable]) -> tuple[Diagram, ...]:
        return tuple(dict.fromkeys(self.factor_of[x] for x in variables if x in self.factor_of))

    def unit(self, variable: Variable) -> Block:
        return self.factor_of[variable].variables if variable in self.factor_of else (variable,)

    def anchored(self, diagram: Diagram, variables: Iterable[Variable]) -> Diagram:
        """The diagram with these variables fixed as they are in one state of the region."""
        return diagram.restrict({x: self._anchor.get(x, x.values[0]) for x in variables})

    def pinned(self, diagram: Diagram) -> Diagram:
        """The diagram without the Boolean variables that the region fixes."""
        return self.anchored(diagram, (x for x in diagram.variables if self._pins(x)))

    def _pins(self, x: Variable) -> bool:
        return x.arity == 2 and x in self.factor_of and len(self.factor_of[x].variables) == 1

    def masked(self, diagram: Diagram, outside: Any) -> Diagram:
        """One diagram for all that agree on the region: `outside` where a factor that matters fails."""
        diagram, blank = self.pinned(diagram), Diagram.constant(outside)
        factors = self.touching(diagram.variables)
        for factor in factors:
            diagram = bounded(factor.ite(diagram, blank))
        for factor in factors:
            free = self.anchored(diagram, factor.variables)
            if factor.ite(free, blank) == diagram:
                diagram = free
        return diagram


def summands(terms: Sequence[Diagram], region: Region) -> tuple[Any, list[Diagram]]:
    """A constant and the finest sum over disjoint sets of variables that make up the terms in the region."""
    whole = terms[0]
    for term in terms[1:]:
        whole = bounded(whole + term)
    constant = region.anchored(whole, whole.variables).values[0]

    largest = sum(max(map(abs, term.values)) for term in terms)

    def on(block: Block, function: Diagram = whole) -> Diagram:
        return region.anchored(function, _without(function.variables, block))

    def interplay(function: Diagram, a: Block, b: Block) -> tuple[Diagram, ...]:
        both, mine, theirs = (on(block, function) for block in (a + b, a, b))
        return bounded(both - mine - theirs) + on((), function), both, mine, theirs

    def stands_apart(a: Block, b: Block) -> bool:
        # Only terms that test both sides can tie them, and a few of those are quicker to look at than the sum.
        tying = [term for term in terms if all(not set(side).isdisjoint(term.variables) for side in (a, b))]
        if 2 * len(tying) < len(terms) and not region.factor_of:
            gap = max(map(abs, interplay(reduce("+", tying, 0), a, b)[0].values))
            if not 0 < gap <= NOISE * largest:
                return not gap
        excess, both, mine, theirs = interplay(whole, a, b)
        if any(excess.values):  # in each state, noise goes by the size of the amounts there
            excess = bounded(combine(is_felt, excess, both, mine, theirs))
        for factor in region.touching(excess.variables):
            excess = bounded(excess * factor)
        return not any(excess.values)

    def is_felt(excess: Any, *amounts: Any) -> int:
        return int(abs(excess) > NOISE * max(map(abs, (constant, *amounts))))

    blocks = finest(list(dict.fromkeys(map(region.unit, whole.variables))), stands_apart)
    return constant * (1 - len(blocks)), [on(block) for block in blocks]


def independent(joints: Sequence[Joint], width: int, tolerance: float) -> list[Block]:
    """The finest partition of the columns that makes each of these distributions a product."""

    def stands_apart(a: Block, b: Block) -> bool:
        for joint in joints:
            both, left, right = marginal(joint, a + b), marginal(joint, a), marginal(joint, b)
            for s, p in left.items():
                if not all(are_close(both.get(s + t, 0), p * q, tolerance) for t, q in right.items()):
                    return False
        return True

    return [tuple(sorted(block)) for block in finest([(i,) for i in range(width)], stands_apart)]


def marginal(joint: Joint, columns: Block) -> Joint:
    result: dict[tuple[int, ...], Any] = {}
    for outcome, p in joint.items():
        key = tuple([outcome[i] for i in columns])
        result[key] = result.get(key, 0) + p
    return result


def in_order(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    return tuple(sorted(variables, key=by_rank))
