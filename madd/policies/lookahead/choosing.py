"""Choosing actions by looking ahead in the aggregate model."""

from dataclasses import dataclass

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.controls import NOOP, are_actions, no_actions
from madd.model.functions import NO_ACTION
from madd.policies.lookahead import loops
from madd.policies.lookahead.aggregate import Aggregate, one_hot
from madd.policies.lookahead.loops import Weighted
from madd.policies.lookahead.values import DecisionList, FeatureValues
from madd.runtime import work
from madd.runtime.text import counted

SHORTLIST = 4  # first actions that are tried, of those that the derivatives rank highest

_NUMBERS = 1 << 21  # in the marginals and actions of one batch
_DEAD_END = -100.0  # what a state without a legal joint action is taken to be worth, in the model's units


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Takes the first action of the best plan of `depth` steps, after which `values` count, if there are any.

    The later steps of a plan are random. At depth 0 it does nothing, or else as little as it may. Where one of
    the `rules` matches, that comes first.
    """

    model: Aggregate
    discount: float
    depth: int = 1
    values: FeatureValues | None = None
    rules: DecisionList | None = None

    @property
    def cost(self) -> float:
        """The work of one decision on its own."""
        last = self.model.final if self.values is None else self.values.program
        size = self.depth * self.model.step.size + 2 * last.size
        passes = 1 + SHORTLIST if self.model.legal else 1
        return loops.cost(4 * passes * size, 1) + loops.cost(size, SHORTLIST)

    def __str__(self) -> str:
        if self.rules:
            return f"{counted(len(self.rules.actions), 'rule')} from plans that reach the goal"
        if not self.depth:
            has_noop = self.model.legal or NOOP in self.model.actions
            return "doing nothing, wherever that is legal" if has_noop else "the first action that applies"
        ahead = f"aggregate lookahead of {counted(self.depth, 'step')}"
        if self.values is None:
            return ahead
        fitted = f"fitted values on {counted(self.values.weights.shape[1], self.values.noun)}"
        return fitted if self.depth == 1 else f"{ahead}, then {fitted}"

    def choose(self, states: Indices, step: int = 0, horizon: int | None = None) -> Indices:
        """Each state's action after `step` steps, as a number or a row; NO_ACTION where none is due."""
        steps = horizon and horizon - step
        model, depth, last = self.model, min(self.depth, steps or self.depth), self.model.ending
        if self.values is not None and steps != depth:
            weights = self.values.with_steps(steps and steps - depth)
            last = Weighted(self.values.program, weights / model.scale)
        batch = max(1, _NUMBERS // (2 * SHORTLIST * model.step.inputs))
        parts = np.split(states, range(batch, len(states), batch))
        return np.concatenate([self.best(part, model.marginals(part), last, depth)[0] for part in parts])

    def best(
        self, states: Indices, marginals: Vector, last: Weighted, depth: int = 1
    ) -> tuple[Indices, Vector]:
        """For states, which are also given as marginals: the best action, and its worth in the model's units."""
        allowed = loops.run(self.model.legality, marginals) > 0.5
        if self.model.legal:
            actions, worth = self._best_joint(states, marginals, last, depth)
            worth[allowed[0] & ~are_actions(actions)] = _DEAD_END
        else:
            actions, worth = self._best_listed(allowed[1:], marginals, last, depth)
        if self.rules:
            actions = self.rules.choose(marginals, actions)
        actions[~allowed[0]] = NO_ACTION
        return actions, worth

    def _tried(
        self, states: Vector, actions: Vector, last: Weighted, depth: int, derive: bool = False
    ) -> tuple[Vector, Vector]:
        """The worth of these mixtures of first actions, and if asked its derivatives by them."""
        inputs, later = (
            np.vstack((states, actions), dtype=np.float32),
            np.tile(self.model.usual, (depth - 1, 1)),
        )
        work.spend(30 + 1e-3 * inputs.size)
        return loops.look_ahead(self.model.step, last, self.discount, inputs, later, derive)

    def _best_listed(
        self, legal: Vector, states: Vector, last: Weighted, depth: int
    ) -> tuple[Indices, Vector]:
        names, count = self.model.actions, states.shape[1]
        if not (depth and count):
            idle = names.index(NOOP) if NOOP in names else 0
            return np.where(legal[idle], idle, legal.argmax(axis=0)), np.zeros(count)
        slopes, tries, columns = np.zeros(1), len(names), np.arange(count)
        if tries >= SHORTLIST + 3:  # the derivatives cost as much as three tries
            evenly = legal / np.maximum(legal.sum(axis=0, dtype=np.float32), 1)
            slopes, tries = self._tried(states, evenly, last, depth, derive=True)[1], SHORTLIST
        ranks, shortlist = (
            np.ascontiguousarray(np.where(legal, slopes, -np.inf).T),
            np.empty((tries, count), int),
        )
        work.spend(4e-3 * ranks.size)
        for row in shortlist:  # faster than sorting
            row[:] = ranks.argmax(axis=1)
            ranks[columns, row] = -np.inf
        first = one_hot(self.model.action_firsts, shortlist.reshape(-1, 1))
        worth = self._tried(np.tile(states, tries), first, last, depth)[0].reshape(tries, count)
        best = np.where(legal[shortlist, columns], worth, -np.inf).argmax(axis=0)
        return shortlist[best, columns], worth[best, columns]

    def _best_joint(
        self, states: Indices, marginals: Vector, last: Weighted, depth: int
    ) -> tuple[Indices, Vector]:
        """Local search. Each try is the legal action that is best by the derivatives at the best one so far.

        Controls that help alike would all move at once, so a try keeps two in three of those that are set.
        """
        legal, firsts, count = self.model.legal, self.model.action_firsts, len(states)
        assert legal
        idle = one_hot(firsts, np.array([legal.controls.defaults]))
        if not (depth and count):
            return legal.best(states, idle.T.astype(float)), np.zeros(count)
        _, slopes = self._tried(
            marginals, np.tile(self.model.usual[:, None], count), last, depth, derive=True
        )
        actions, worth = no_actions(count, legal.controls), np.full(count, -np.inf, np.float32)
        kept = np.zeros(slopes.shape, bool)
        for turn in range(SHORTLIST):
            work.spend(70 + 0.011 * slopes.size)
            size = np.abs(slopes).max(axis=0, initial=1e-30).astype(float)
            tried = legal.best(states, (slopes / size + 1e-9 * idle + 1e3 * kept).T)
            goes_on = turn < SHORTLIST - 1
            value, pull = self._tried(marginals, one_hot(firsts, tried.clip(0)), last, depth, derive=goes_on)
            better = (value > worth) | (turn == 0)
            actions[better], worth[better] = tried[better], value[better]
            if goes_on:
                slopes[:, better], active = pull[:, better], one_hot(firsts, actions.clip(0)) > idle
                kept = active & (active.cumsum(axis=0, dtype=np.int16) % 3 != (turn + 1) % 3)
        return actions, worth
