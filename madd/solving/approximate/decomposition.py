"""A bound on the optimum, by Lagrangian decomposition.

A block is a small MDP over one or two variables. At each step it picks the action, and the values of its
variables' other parents, as it likes. But it pays for them: for each variable or pair that it sees, at prices
that add up to zero over all blocks; and for the action, to a master who picks the action that pays most.
Along any real episode the payments cancel, so whatever the prices are, no policy earns more than the blocks
and the master together. Subgradient steps on the prices lower that sum.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets
from madd.model.dbn import DBN
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.runtime import work
from madd.runtime.kernels import Loop
from madd.solving.approximate.factors import DOING, Factor, Factors, assignments, ordered

Group = tuple[Variable, ...]

_WINDOW = 128  # the most steps that have prices of their own
_ROUNDS = 400  # of new prices, that the blocks should be small enough to leave work for
_WORK_PER_ENTRY = 5e-4  # of a block's table of probabilities, in one step
_FIRST_RATE = 0.01  # of change of a price in a round, relative to the widest range of a block's reward
_FASTER, _SLOWER = 1.05, 0.87  # the rate, after a round that lowered the bound and after one that did not
_ROUNDING = 1e-10  # far above the error of the sums, relative to all that they add


def upper_bounds(problem: Problem, factors: Factors, budget: float) -> Iterator[float]:
    """Bounds on the greatest expected reward from the start, mostly falling, for about this much work."""
    mdp, horizon, discount = problem.mdp, problem.horizon, problem.discount
    if horizon == 0 or np.isinf(factors.bonus).any():
        return
    if problem.is_total:
        if problem.objective == "average-reward" and not _may_end(mdp):  # no window of steps averages more
            yield from (each / _WINDOW for each in _totals(factors, DBN(), _WINDOW, 1.0, budget))
        return
    fading = math.log(1e-4) / math.log(discount) if 0 < discount < 1 else math.inf if discount else 0
    steps = int(min(_WINDOW, fading + 1, horizon or math.inf))
    start, covered = mdp.initial or DBN.uniform(mdp.variables), problem.weight_of(steps)
    if start.draws or (steps != horizon and discount**steps > 0.02):
        # The bound for one window of steps from any state serves for each window in turn.
        start, covered = DBN(), problem.weight_of(horizon and horizon - horizon % steps)
    low, high = problem.reward_range
    rest = (problem.weight_of(horizon) - covered) * max(high, 0)
    if _may_end(mdp):
        rest += max(float(mdp.goal_reward), 0) - covered * min(low, 0)  # what ending early can gain and spare
    final = sum(float(max(term.values)) for term in mdp.final_reward)
    rest += 0 if horizon is None else discount**horizon * max(final, 0)
    for bound in _totals(factors, start, steps, discount, budget):
        yield bound * covered / problem.weight_of(steps) + rest


def _may_end(mdp: MDP) -> bool:
    if (terms := mdp.description) and mdp.is_unlisted:
        return terms.goal is not None or terms.terminal != 0 or not mdp.must_act
    may_be_stuck = not mdp.must_act and all(action.precondition for action in mdp.actions)
    return mdp.goal is not None or mdp.terminal is not None or may_be_stuck


@dataclass(eq=False)
class _Block:
    """Its rows are the assignments to its scope, in which its own variables come first."""

    cases: Indices  # for each action, the case that it is to this block
    chances: Vector  # by case, next own state and row
    rewards: Vector  # by case and row; minus infinity where the case does not apply
    start: Vector  # the chance of each own state; zeros, if it may pick one
    goods: list[Any]  # the functions of the state that have a price
    amounts: Vector  # by row and good

    def respond(self, prices: Vector, fees: Vector, bought: Vector, acted: Vector, discount: float) -> float:
        """The most that it can earn at these `prices` by good and step, and `fees` by case and step.

        It adds to `bought` and `acted` the expected goods and cases of a policy that earns this.
        """
        (cases, states, rows), steps = self.chances.shape, prices.shape[1]
        values, mass = np.zeros((2, steps + 1, states))
        mass[0] = self.start
        scratch = values, mass, np.empty((cases + 1, rows)), np.empty((steps, states, 2), int)
        tables = self.chances, self.rewards, self.amounts, prices.T @ self.amounts.T
        arguments = *tables, fees, bought, acted, discount, *scratch
        _BEST_RESPONSE.compiled(*arguments)(*arguments)
        return float(mass[0] @ values[0])


def _totals(factors: Factors, start: DBN, steps: int, discount: float, budget: float) -> Iterator[float]:
    """What the blocks and the master earn in so many steps, at the prices of each round in turn.

    Prices change by Adam, at a rate that follows its success, and dies away as the budget is used up.
    """
    blocks, bonus = _decomposed(factors, start, budget / (_ROUNDS * steps * _WORK_PER_ENTRY))
    unit = max((float(np.ptp(b.rewards[b.rewards > -math.inf])) for b in blocks), default=0.0)
    numbers: dict[Any, int] = {}
    goods = np.array([numbers.setdefault(x, len(numbers)) for b in blocks for x in b.goods], int)
    # There is a row of prices for each good of each block, and then for each case of each block.
    ends = offsets([*(len(b.goods) for b in blocks), *(len(b.rewards) for b in blocks)])
    places = [slice(*each) for each in pairwise(ends.tolist())]
    cases = ends[len(blocks) : -1, None] + np.array([b.cases for b in blocks], int).reshape(-1, len(bonus))
    prices, slopes, momentum, energy = np.zeros((4, ends[-1], steps))
    weights, buyers = discount ** np.arange(steps), np.bincount(goods)[goods, None]
    size = sum(b.chances.size + b.amounts.size / 8 for b in blocks) + 2 * cases.size + 20 * len(prices)
    cost = 100 + 10 * len(blocks) + _WORK_PER_ENTRY * steps * size
    rounds = min(int(budget / cost), 5 * _ROUNDS) if unit else 1

    def balance(each: Vector) -> None:
        """Make the rows of each good add up to zero."""
        totals = np.zeros((len(numbers), steps))
        np.add.at(totals, goods, each[: len(goods)])
        each[: len(goods)] -= totals[goods] / buyers

    rate, last = _FIRST_RATE * unit, math.inf
    for turn in range(1, rounds + 1):
        work.spend(cost, DOING)
        slopes[:] = 0
        offers = bonus[:, None] - sum(prices[each] for each in cases)
        slopes[cases[:, offers.argmax(axis=0)], np.arange(steps)] = -1
        total = float((offers.max(axis=0) * weights).sum())
        for b, own, acts in zip(blocks, places, places[len(blocks) :]):
            total += b.respond(prices[own], prices[acts], slopes[own], slopes[acts], discount)
        magnitude = np.abs(prices).sum() + steps * (len(blocks) * unit + np.abs(bonus).max())
        yield total + _ROUNDING * (abs(total) + float(magnitude))
        balance(slopes)
        momentum += 0.2 * (slopes - momentum)
        energy += 0.02 * (slopes**2 - energy)
        rate, last = rate * (_FASTER if total < last else _SLOWER), total
        direction = momentum / (np.sqrt(energy / (1 - 0.98**turn)) + 0.01)
        prices -= rate * min(1, 3 * (1 - turn / rounds)) * direction
        balance(prices)


def _decomposed(factors: Factors, start: DBN, room: float) -> tuple[list[_Block], Vector]:
    """Blocks with about so many entries in all; and the most that each action earns outside them."""
    groups, bonus, seeing = _groups(factors, room), factors.bonus.copy(), dict[Variable, list[Any]]()
    owners = [(own, _scope(factors, own), list[tuple[Factor, float]]()) for own in groups]
    for owner in owners:
        for x in owner[1]:
            seeing.setdefault(x, []).append(owner)
    for term in factors.rewards:  # each is shared among the blocks that own its variables, or else see them
        scope = term.scope
        near = [
            each for each in min((seeing.get(x, []) for x in scope), key=len, default=[]) if scope <= each[1]
        ]
        takers = [each for each in near if scope <= set(each[0])] or near
        if not takers and scope and assignments(scope) * len(term.diagrams) <= room / 8:
            owners += (takers := [((), scope, [])])
        for _, _, terms in takers:
            terms.append((term, 1 / len(takers)))
        if not takers:
            bonus += np.array([float(max(each.values)) for each in term.diagrams])[term.cases]
    pairs: set[Group] = {own for own in groups if len(own) == 2}
    return [_block(factors, start, pairs, *each) for each in owners], bonus


def _scope(factors: Factors, own: Group) -> set[Variable]:
    return set(own).union(*(factors.transitions[x].scope for x in own))


def _groups(factors: Factors, room: float) -> list[Group]:
    """The cheapest pairs of a variable and a parent that there is room for, and the other variables alone."""
    transitions = factors.transitions
    scopes = {x: _scope(factors, (x,)) for x in transitions}

    def size(own: Group) -> float:
        cases = sum(len(transitions[x].diagrams) for x in own) + 1 - len(own)
        return 40 + assignments(set().union(*map(scopes.__getitem__, own))) * (assignments(own) * cases + 2)

    def cheapest(groups: Any, room: float) -> dict[Group, float]:
        work.spend(10 * len(groups), DOING)
        sizes, taken = {own: size(own) for own in groups}, {}
        for own in sorted(sizes, key=sizes.__getitem__):
            if sizes[own] > room:
                break
            taken[own] = sizes[own]
            room -= sizes[own]
        return taken

    singles = cheapest([(x,) for x in transitions], 4 * room)
    edges = [
        ordered((x, y))
        for (x,) in singles
        for y in ordered(scopes[x] - {x})
        if (y,) in singles and not (transitions[x].is_correlated and transitions[y].is_correlated)
    ]
    pairs = cheapest(edges, room - sum(singles.values()) / 2)
    paired = {x for pair in pairs for x in pair}
    return [*pairs, *(own for own in singles if own[0] not in paired)]


def _block(
    factors: Factors,
    start: DBN,
    pairs: set[Group],
    own: Group,
    seen: set[Variable],
    terms: Sequence[tuple[Factor, float]],
) -> _Block:
    scope = (*own, *ordered(seen - set(own)))
    rows = np.indices([x.arity for x in scope], np.int32).reshape(len(scope), -1).T
    conditions = [each for each in factors.conditions if each.scope <= set(own)]
    parts = [*(factors.transitions[x] for x in own), *(term for term, _ in terms), *conditions]
    _, actions, cases = np.unique([each.cases for each in parts], True, True, axis=1)
    entries = len(parts) * len(actions) * (50 + 0.1 * len(rows))
    work.spend(300 + len(factors.conditions) + len(factors.bonus) + entries, DOING)
    chances, first = np.ones((len(actions), len(rows), 1)), np.ones(1)
    for x in own:
        chances = _row_products(chances, factors.transitions[x].table(scope, rows, actions))
        given = start.effects[x].values[0] if x in start.effects else None
        first = np.outer(first, [float(given.probability(i)) if given else 0 for i in range(x.arity)]).ravel()
    rewards = np.zeros((len(actions), len(rows)))
    for term, share in terms:
        rewards += share * term.table(scope, rows, actions)
    for condition in conditions:
        rewards[condition.table(scope, rows, actions) == 0] = -math.inf

    # Prices go by cosines of the value indices, which are orthogonal, and which vary slowly at first.
    waves = {
        x: np.cos(np.pi / x.arity * np.outer(column + 0.5, np.arange(1, min(x.arity, 16)))) * math.sqrt(2)
        for x, column in zip(scope, rows.T)
    }
    regions = [*((x,) for x in scope), *(each for each in combinations(ordered(scope), 2) if each in pairs)]
    amounts = [reduce(_row_products, map(waves.__getitem__, region)) for region in regions]
    goods = [(region, i) for region, each in zip(regions, amounts) for i in range(each.shape[1])]
    return _Block(cases.ravel(), chances.transpose(0, 2, 1).copy(), rewards, first, goods, np.hstack(amounts))


def _row_products(one: Vector, other: Vector) -> Vector:
    """The Kronecker product of each pair of rows."""
    return (one[..., None] * other[..., None, :]).reshape(*one.shape[:-1], -1)


def _best_response(
    chances: Any,
    rewards: Any,
    amounts: Any,
    paid: Any,
    fees: Any,
    bought: Any,
    acted: Any,
    discount: float,
    values: Any,
    mass: Any,
    worth: Any,
    picks: Any,
) -> None:
    """Backward induction `picks` a row and a case for each step and state. Then the `mass` flows along those."""
    cases, states, rows = chances.shape
    steps, width, best = len(paid), rows // states, worth[cases]
    for t in range(steps - 1, -1, -1):
        for case in range(cases):
            fee = fees[case, t]
            for row in range(rows):
                worth[case, row] = rewards[case, row] + paid[t, row] + fee
            for state in range(states):
                later = discount * values[t + 1, state]
                for row in range(rows):
                    worth[case, row] += chances[case, state, row] * later
            for row in range(rows):
                best[row] = max(best[row], worth[case, row]) if case else worth[case, row]
        for state in range(states):
            top, row, case = -np.inf, 0, 0
            for i in range(state * width, (state + 1) * width):
                if best[i] > top:
                    top, row = best[i], i
            while worth[case, row] < top:
                case += 1
            values[t, state], picks[t, state, 0], picks[t, state, 1] = top, row, case
    if not mass[0].any():
        finest = 0
        for state in range(states):
            finest = state if values[0, state] > values[0, finest] else finest
        mass[0, finest] = 1
    for t in range(steps):
        for state in range(states):
            if mass[t, state] > 0:
                row, case, share = picks[t, state, 0], picks[t, state, 1], mass[t, state]
                acted[case, t] += share
                for good in range(len(bought)):
                    bought[good, t] += share * amounts[row, good]
                for other in range(states):
                    mass[t + 1, other] += share * chances[case, other, row]


_BEST_RESPONSE = Loop(_best_response)
