"""Fitted value iteration on a sample of states, with products that are added where the fit is worst."""

from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.policies.lookahead import loops
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import FittedValues, Literal, Product, products_program
from madd.runtime import work
from madd.runtime.clock import setting_up

_DOING = "fitting values"
_THRESHOLDS = 128  # at most, for a variable whose values are numbers
_SUPPORT = 8  # states that must lie on each side of a new test
_LONGEST = 6  # literals in a product
_RIDGE = 1.0  # further states, that are taken to ask for a weight of 0
_DIVERGED = 1e4  # times what all the steps can earn
_JUDGES = 6000  # states by which new products are chosen
_PARENTS = 1500  # products that are tried with another test
_LITERALS = 600  # tests that they are tried with
_TURNOVER = 0.6  # products that are dropped, for each new test
_UNCONTROLLED = 0.03  # the weight of the novelty of a state where the action makes no difference
_PROJECTIONS = 16  # random directions, by which novelty is estimated
_PIECE = 1024  # states
_WORK_PER_FLOP = 2e-5


def literals_of(variables: Sequence[Variable]) -> list[Literal]:
    """The tests to make products of: thresholds on numbers, and else single values."""
    literals = []
    for column, x in enumerate(variables):
        last = x.arity - 1
        if x.arity == 2 or all(isinstance(value, Real) for value in x.values):
            lows = np.unique(np.linspace(1, last, min(last, _THRESHOLDS)).round().astype(int)).tolist()
            literals += [Literal(column, low, last) for low in lows]
        elif last:
            literals += [Literal(column, i, i) for i in range(x.arity)]
    return literals


def varying(literals: Sequence[Literal], states: Indices) -> list[Literal]:
    """The tests that come out both ways among these states, up to a limit: those that are most even."""
    columns, lows, highs = np.array(literals, int).reshape(-1, 3).T
    found = states[:, columns]
    evenness = ((found >= lows) & (found <= highs)).var(axis=0)
    return [literals[i] for i in np.sort(np.argsort(-evenness, kind="stable")[:_LITERALS]) if evenness[i]]


class Fit:
    """Values for 1 to `steps` steps to go, each the least-squares fit to a backup of the one before.

    One sample, in random order, serves every step, so the normal equations are factored once.
    """

    def __init__(self, greedy: Lookahead, products: Sequence[Product], states: Indices, steps: int) -> None:
        with setting_up():
            from scipy.linalg import cho_factor, cho_solve
        model = self._model = greedy.model
        self._states = states[:_JUDGES]
        marginals = model.marginals(states)
        program = products_program(model.variables, products)
        holds = loops.run(program, marginals)
        work.spend(_WORK_PER_FLOP * len(products) ** 2 * (len(states) + len(products)), _DOING)
        gram = (holds @ holds.T).astype(float)
        gram[np.diag_indices(len(gram))] += [_RIDGE if each else 1e-9 for each in products]
        self._factor = factor = cho_factor(gram, overwrite_a=True, check_finite=False)

        rows, errors, last = [], [], model.ending
        for _ in range(steps):
            _, targets = greedy.best(states, marginals, last)
            work.spend(10 * _WORK_PER_FLOP * len(products) * (len(states) + 3 * len(products)), _DOING)
            level = targets.mean()  # sums of single precision would lose the differences beside it
            weights = cho_solve(factor, holds @ (targets - level), check_finite=False)
            errors.append(targets - level - weights.astype(np.float32) @ holds)
            weights[products.index(())] += level
            rows.append(weights)
            last = loops.Weighted(program, weights)
            if not np.abs(weights).max() < _DIVERGED * steps:
                break
        self._marginals, self._errors = marginals[:, :_JUDGES].copy(), np.array(errors)[:, :_JUDGES]
        self._weights = np.array(rows)
        self.values = FittedValues(program, model.scale * self._weights, model.variables, tuple(products))

    def novelty(self, states: Indices, random: Generator) -> Vector:
        """Each state's leverage, by random projection: how little the sample says about its value.

        It counts for little where the action makes no difference, as episodes linger in such states.
        """
        from scipy.linalg import solve_triangular

        directions = random.standard_normal((len(self.values.products), _PROJECTIONS))
        sketch = solve_triangular(self._factor[0], directions, check_finite=False).T.astype(np.float32)
        parts = []
        for i in range(0, len(states), _PIECE):
            marginals = self._model.marginals(states[i : i + _PIECE])
            leverage = np.square(sketch @ loops.run(self.values.program, marginals)).mean(axis=0)
            parts.append(leverage * np.where(self._is_controllable(marginals), 1, _UNCONTROLLED))
        return np.concatenate(parts)

    def _is_controllable(self, marginals: Vector) -> Vector:
        """Whether, in each of these states, the usual and a random mixture of actions lead to different results."""
        model, random = self._model, np.random.default_rng(0)
        drawn = np.concatenate([random.dirichlet(np.ones(arity)) for arity in np.diff(model.action_firsts)])
        one, other = (
            loops.run(
                model.step, np.vstack((marginals, np.tile(x[:, None], marginals.shape[1])), dtype=np.float32)
            )
            for x in (model.usual, drawn)
        )
        return np.abs(one - other).max(axis=0) > 1e-6

    def _kept(self, count: int) -> list[Product]:
        """The products but for about `count`: those whose loss would add least to the squared error."""
        from scipy.linalg.lapack import dpotri

        products = self.values.products
        work.spend(2 * _WORK_PER_FLOP * len(products) ** 3, _DOING)
        losses = np.square(self._weights).sum(axis=0) / dpotri(self._factor[0])[0].diagonal()
        dropped = set(np.argsort(losses, kind="stable")[:count].tolist())
        return [each for i, each in enumerate(products) if i not in dropped or len(each) < 2]

    def refined(self, count: int, most: int, random: Generator) -> list[Product]:
        """About `most` products at most. The least useful make way for `count` with one more test each."""
        variables, products = self._model.variables, self.values.products
        literals = varying(literals_of(variables), self._states)
        parents = list(dict.fromkeys(_relatives(variables, products)))
        parents = [parents[i] for i in random.permutation(len(parents))[:_PARENTS]]
        inside, tests = (
            loops.run(products_program(variables, each), self._marginals)
            for each in (parents, [(literal,) for literal in literals])
        )
        # The errors of all steps, in their few principal directions.
        strengths, mixes = np.linalg.eigh(self._errors @ self._errors.T)
        errors = mixes[:, strengths > strengths[-1] / 20][:, -3:].T @ self._errors
        work.spend(2 * _WORK_PER_FLOP * (1 + len(errors)) * inside.size * len(literals), _DOING)
        both, sizes = inside @ tests.T, np.maximum(inside.sum(axis=1, keepdims=True), 1)
        gains = np.zeros(both.shape)
        for error in errors:
            gains += (inside @ (tests * error).T - both / sizes * (inside @ error)[:, None]) ** 2
        gains /= both * (1 - both / sizes) + 1
        gains[np.minimum(both, sizes - both) < _SUPPORT] = 0

        kept = self._kept(max(int(_TURNOVER * count), len(products) + count - most))
        known, found = set(kept), list[Product]()
        order = np.argsort(-gains, axis=None, kind="stable")[: 6 * count]
        order = order[gains.ravel()[order] > 1e-10]
        rows, columns = np.unravel_index(order, gains.shape)
        # Candidates that say the same thing are taken once: forward selection among the best.
        features = inside[rows] * (tests[columns] - (both / sizes)[rows, columns, None])
        work.spend(_WORK_PER_FLOP * len(features) * features.size, _DOING)
        for i in _forward_selection(features @ features.T, features @ errors.T, count):
            product = _joined(parents[rows[i]], literals[columns[i]])
            for each in (parents[rows[i]], product):
                if each not in known:
                    known.add(each)
                    found.append(each)
        return [*kept, *found]


def _forward_selection(gram: Vector, covariances: Vector, count: int) -> list[int]:
    """Orthogonal least squares: in turn, the feature that explains most of what those before it leave."""
    left, chosen = gram.diagonal().astype(float), list[int]()
    basis = np.zeros((count, len(gram)))
    covariances = covariances.astype(float)
    for turn in range(min(count, len(gram))):
        gains = (covariances**2).sum(axis=1) / (np.maximum(left, 0) + 1) * (left > 1)
        if gains[best := int(gains.argmax())] <= 0:
            break
        work.spend(30 + 3e-4 * turn * len(gram), _DOING)
        basis[turn] = (gram[best] - basis[:turn, best] @ basis[:turn]) / np.sqrt(left[best])
        covariances -= np.outer(basis[turn], covariances[best] / np.sqrt(left[best]))
        left -= basis[turn] ** 2
        chosen.append(best)
    return chosen


def _relatives(variables: Sequence[Variable], products: Iterable[Product]) -> Iterable[Product]:
    """What a new test may be added to: a product, or one in which a threshold is turned round."""
    for product in products:
        if len(product) < _LONGEST:
            yield product
            for i, (column, low, high) in enumerate(product):
                last = variables[column].arity - 1
                if (low == 0) != (high == last):
                    opposite = Literal(column, 0, low - 1) if low else Literal(column, high + 1, last)
                    yield (*product[:i], opposite, *product[i + 1 :])


def _joined(product: Product, literal: Literal) -> Product:
    """The product with one more test. Two tests of one variable become one, since they are not independent."""
    column, low, high = literal
    for other in product:
        if other.column == column:
            low, high = max(low, other.low), min(high, other.high)
    others = (other for other in product if other.column != column)
    return tuple(sorted([*others, Literal(column, low, high)]))
