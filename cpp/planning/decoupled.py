"""Decoupled search, for many goals that share a resource. It proves nothing.

The shared variables are the centre of a star. Each leaf is a goal with the variables that only it depends on, and is
searched alone with the centre. A price on steps then divides the threshold among the leaves.
"""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cpp.planning.belief import PackedBelief, PackedFactor
from cpp.planning.curves import Path
from cpp.planning.space import Space
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.statespace.packed.effort import TooManyStates
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.trees import Condition, bits, linked, union

MOST_TRIES = 3_000  # of operators, in one search of a leaf
LEAST_PRICE = 1e-18
_SPREAD = 0.01  # of the leaves' prices, so that equal leaves do not all take one more step at once


@dataclass(eq=False)
class _Leaf:
    mask: int
    wanted: Condition
    operators: list[Operator] = field(default_factory=list)
    releasing: list[Operator] = field(default_factory=list)  # those that may give the centre back
    factors: list[PackedFactor] = field(default_factory=list)


class _Centre(NamedTuple):
    """What one leaf leaves to the next: the shared variables, and the leaf that may still hold some."""

    known: int
    factors: tuple[PackedFactor, ...]
    holder: _Leaf | None


class _Option(NamedTuple):
    path: Path
    gain: float  # the logarithm of the leaf's probability
    centre: _Centre


@dataclass
class _Search:
    """A breadth-first search that has found the best options of under `depth` steps."""

    layers: Iterator[list[_Option]]
    options: list[_Option] = field(default_factory=list)
    depth: float = 0


class DecoupledSearch:
    def __init__(self, task: Task) -> None:
        self._task, self._space, masks = task, Space(task), _leaves(task)
        self._centre, self._uncertain = ~sum(masks), sum(task.factor_masks)
        self.leaves = [_Leaf(mask, task.wanted.within(mask)) for mask in masks]
        self._owners = {shift: leaf for leaf in self.leaves for shift in bits(leaf.mask)}
        self._shared: list[Operator] = []
        for operator in task.operators if masks else ():
            owners = dict.fromkeys(self._owners.get(field.shift) for field, _ in operator.tables)
            central = [tree for field, tree in operator.tables if field.mask & self._centre]
            for leaf in filter(None, owners):
                leaf.operators.append(operator)
                if any((tree.reads | operator.precondition.reads) & leaf.mask for tree in central):
                    leaf.releasing.append(operator)
            self._shared += [] if any(owners) else [operator]
        self.leaves.sort(key=self._turn)
        self._searches: dict[tuple[_Leaf, _Centre], _Search] = {}

    def _turn(self, leaf: _Leaf) -> tuple[bool, list[int]]:
        """A leaf that holds the centre at the start goes first, and those that need the same of it go together."""
        known, uncertain = self._task.known, self._uncertain
        holds = any(operator.may_apply(known, uncertain) for operator in leaf.releasing)
        return not holds, [operator.precondition.value & self._centre for operator in leaf.operators[:1]]

    def plan(self, threshold: Number) -> Generator[None, None, list[Operator] | None]:
        """A plan that reaches the threshold, unless the leaves disturb each other."""
        task, start = self._task, self._space.start
        for factor in start.factors:
            if leaf := self._owners.get(next(bits(factor.mask))):
                leaf.factors.append(factor)
        own = tuple(tree for tree in task.wanted.trees if not tree.reads & ~self._centre)
        leaves = [*self.leaves, _Leaf(0, task.wanted.within(self._centre)._replace(trees=own))]
        first = _Centre(start.known & self._centre, start.touched_by(self._centre), None)
        wanted = _logarithm(threshold) * (1 - 1e-9)
        low, high, best = 0.0, 4 * max(-wanted, 1 / len(leaves)), None
        while high > max(LEAST_PRICE, low * (1 + _SPREAD / len(leaves))):
            price = math.sqrt(low * high) or high / 8
            if chosen := (yield from self._choose(leaves, first, price, wanted)):
                low, best = price, chosen
            else:
                high = price
        return [operator for option in best for operator in option.path.operators()] if best else None

    def _choose(
        self, leaves: list[_Leaf], centre: _Centre, price: float, wanted: float
    ) -> Generator[None, None, list[_Option] | None]:
        """For each leaf in turn, the option with the greatest gain less the price of its steps."""
        chosen, rise = [], price * _SPREAD / len(leaves)
        for leaf in leaves:
            if (search := self._searches.get((leaf, centre))) is None:
                search = self._searches[leaf, centre] = _Search(self._layers(leaf, centre))
            best, worth, price = None, -math.inf, price + rise
            for option in _while_worthwhile(search, lambda: -worth / price):  # noqa: B023
                if (net := option.gain - price * option.path.length) > worth:
                    best, worth = option, net
            if best is None or (search.depth == math.inf and search.options[-1].gain < wanted):
                raise TooManyStates  # at any price, this leaf is too hard for so plain a search
            if (wanted := wanted - best.gain) > 0:
                return None
            chosen.append(best)
            centre = best.centre
        yield
        return chosen

    def _layers(self, leaf: _Leaf, centre: _Centre) -> Iterator[list[_Option]]:
        space, factors = self._space, sorted([*leaf.factors, *centre.factors], key=lambda factor: factor.mask)
        carried = self._centre | (centre.holder.mask if centre.holder else 0)
        known = centre.known | space.start.known & ~carried
        layer = {PackedBelief(1, known, sum(factor.mask for factor in factors), tuple(factors)): Path()}
        operators = [*leaf.operators, *(centre.holder.releasing if centre.holder else ()), *self._shared]
        seen, best, tries = set(layer), 0, 0
        while layer and tries < MOST_TRIES:
            options = []
            for belief, path in layer.items():
                shared = tuple(factor for factor in belief.factors if factor.mask & self._centre)
                is_apart = not any(factor.mask & leaf.mask for factor in shared)
                if is_apart and (chance := belief.mass * space.probability(belief, leaf.wanted)) > best:
                    holder = leaf if leaf.releasing else None
                    left = _Centre(belief.known & (self._centre | leaf.mask * bool(holder)), shared, holder)
                    options.append(_Option(path, _logarithm(best := chance), left if path.length else centre))
            yield options
            earlier, layer = layer, {}
            for belief, path in earlier.items():
                for operator in operators:
                    if operator.may_apply(belief.known, belief.uncertain):
                        tries += 1
                        if (child := space.after(belief, operator)) and child not in seen:
                            seen.add(child)
                            layer[child] = path.then(operator)


def _while_worthwhile(search: _Search, depth: Callable[[], float]) -> Iterator[_Option]:
    """The options, as far as the search must go for there to be none better."""
    yield from search.options
    while search.depth < depth():
        found = next(search.layers, None)
        search.depth += math.inf if found is None else 1
        search.options += found or ()
        yield from found or ()


def _logarithm(chance: Number) -> float:
    return math.log1p(float(chance - 1)) if chance > 0.5 else math.log(max(float(chance), 1e-300))


def _leaves(task: Task) -> list[int]:
    """Each open goal claims what it depends on, a step at a time. What three goals claim is the centre."""
    parents: dict[int, int] = {}
    for mask in task.factor_masks:
        parents |= dict.fromkeys(bits(mask), mask)
    for operator in task.operators:
        reads = operator.precondition.reads | union(tree.reads for _, tree in operator.draws)
        for (shift, _), tree in operator.tables:
            parents[shift] = parents.get(shift, 0) | (reads | tree.reads) & operator.scope
    wanted = task.wanted
    unmet = task.widened(wanted.mask & (wanted.value ^ task.known | sum(task.factor_masks)))
    goals = [*dict.fromkeys(task.masks[shift] for shift in bits(unmet)), *(t.reads for t in wanted.trees)]
    centre, (claims, contested) = 0, _claims(goals, parents, 0)
    while contested:  # anew, since a claim that has passed through the centre joins all leaves
        claims, contested = _claims(goals, parents, centre := centre | contested)
    return linked(filter(None, claims))


def _claims(goals: list[int], parents: dict[int, int], centre: int) -> tuple[list[int], int]:
    """The claims outside the centre, until three meet; and then the variables that are most contested."""
    claims = [goal & ~centre for goal in goals]
    news, claimants = claims.copy(), Counter[int]()
    while any(news):
        claimants.update(shift for new in news for shift in bits(new))
        if (most := max(claimants.values())) >= 3:
            return claims, sum(1 << shift for shift, count in claimants.items() if count >= max(3, most / 2))
        for i, new in enumerate(news):
            news[i] = union(parents.get(shift, 0) for shift in bits(new)) & ~claims[i] & ~centre
            claims[i] |= news[i]
    return claims, 0
