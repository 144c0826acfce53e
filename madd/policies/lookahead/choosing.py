"""Choosing actions by looking ahead in the aggregate model."""

from dataclasses import dataclass

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.controls import NOOP, are_actions
from madd.model.functions import NO_ACTION
from madd.policies.lookahead import loops
from madd.policies.lookahead.aggregate import Aggregate, JointActions, one_hot
from madd.policies.lookahead.decision_list import DecisionList
from madd.policies.lookahead.programs import Program
from madd.policies.lookahead.values import FittedValues, Values, weighted
from madd.runtime import work
from madd.runtime.text import counted

SHORTLIST = 4  # first actions that are tried, of those that the derivatives rank highest

_NUMBERS = 1 << 21  # in the plans and marginals of one batch
_DEAD_END = -100.0  # what a state without a legal joint action is taken to be worth, in the model's units


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Takes the first action of the best plan of `depth` steps, after which `values` count, if there are any.

    The later steps of a plan start out random. If actions are listed, they are improved in so many `sweeps`.
    At depth 0 it does nothing, or else as little as it may. Where one of the `rules` matches, that comes first.
    """

    model: Aggregate
    discount: float
    depth: int = 1
    sweeps: int = 0
    values: Values | None = None
    rules: DecisionList | None = None

    @property
    def cost(self) -> float:
        """The work of one decision on its own."""
        last = self.model.final if self.values is None else self.values.program
        size = self.depth * self.model.step.size + 2 * last.size
        if not self.depth:
            return loops.cost(self.model.legality.size, 1)
        passes = 1 + SHORTLIST if self.model.joint else 1 + self.sweeps
        return loops.cost(4 * passes * size, 1) + loops.cost(size, SHORTLIST)

    def __str__(self) -> str:
        if self.rules:
            return f"{counted(len(self.rules.actions), 'rule')} from plans that reach the goal"
        if not self.depth:
            has_noop = self.model.joint or NOOP in self.model.actions
            return "doing nothing, wherever that is legal" if has_noop else "the first action that applies"
        ahead = f"aggregate lookahead of {counted(self.depth, 'step')}"
        ahead += f" with {counted(self.sweeps, 'sweep')}" * bool(self.sweeps)
        if self.values is None:
            return ahead
        kind = "product" if isinstance(self.values, FittedValues) else "feature"
        fitted = f"fitted values on {counted(self.values.weights.shape[1], kind)}"
        return fitted if self.depth == 1 else f"{ahead}, then {fitted}"

    def choose(self, states: Indices, step: int = 0, horizon: int | None = None) -> Indices:
        """Each state's action after `step` steps, as a number or a row; NO_ACTION where none is due."""
        steps = horizon and horizon - step
        model, depth, last = self.model, min(self.depth, steps or self.depth), self.model.final
        if self.values is not None and steps != depth:
            last = weighted(
                self.values.program, self.values.with_steps(steps and steps - depth) / model.scale
            )
        batch, chosen = max(1, _NUMBERS // (SHORTLIST * (1 + depth) * model.step.inputs)), []
        for first in range(0, len(states) or 1, batch):
            part = states[first : first + batch]
            chosen.append(self.best(part, model.marginals(part), last, depth)[0])
        return np.concatenate(chosen)

    def best(
        self, states: Indices, marginals: Vector, last: Program, depth: int = 1
    ) -> tuple[Indices, Vector]:
        """For states, which are also given as marginals: the best action, and its worth in the model's units."""
        allowed = loops.run(self.model.legality, marginals) > 0.5
        if joint := self.model.joint:
            actions, worth = self._best_joint(joint, states, marginals, last, depth)
            worth[allowed[0] & ~are_actions(actions)] = _DEAD_END
        else:
            actions, worth = self._best_listed(allowed[1:], marginals, last, depth)
        if self.rules:
            self.rules.overrule(marginals, actions)
        actions[~allowed[0]] = NO_ACTION
        return actions, worth

    def _best_listed(
        self, legal: Vector, states: Vector, last: Program, depth: int
    ) -> tuple[Indices, Vector]:
        model, count = self.model, states.shape[1]
        if not (depth and count):
            idle = model.actions.index(NOOP) if NOOP in model.actions else 0
            return np.where(legal[idle], idle, legal.argmax(axis=0)), np.zeros(count)
        plans = np.full((depth, *legal.shape), 1 / len(legal), np.float32)
        plans[0] = legal / np.maximum(legal.sum(axis=0, dtype=np.float32), 1)
        ranks, tried = (
            np.zeros(legal.shape, np.float32),
            len(legal) if len(legal) < SHORTLIST + 3 else SHORTLIST,
        )
        if (sweeps := self.sweeps * (depth > 1)) or tried < len(legal):
            _, ranks = loops.look_ahead(model.step, last, self.discount, states, plans, 1 + sweeps)
        ranks, columns = np.ascontiguousarray(np.where(legal, ranks, -np.inf).T), np.arange(count)
        shortlist = np.empty((tried, count), int)
        for row in shortlist:
            row[:] = ranks.argmax(axis=1)
            ranks[columns, row] = -np.inf
        plans = np.tile(plans, tried)
        plans[0] = 0
        plans[0, shortlist.ravel(), np.arange(shortlist.size)] = 1
        work.spend(60 + 1e-3 * (plans.size + tried * states.size + 4 * ranks.size))
        worth, _ = loops.look_ahead(model.step, last, self.discount, np.tile(states, tried), plans, 0)
        worth = worth.reshape(tried, count)
        best = np.where(legal[shortlist, columns], worth, -np.inf).argmax(axis=0)
        return shortlist[best, columns], worth[best, columns]

    def _best_joint(
        self, joint: JointActions, states: Indices, marginals: Vector, last: Program, depth: int
    ) -> tuple[Indices, Vector]:
        """Local search. Each try is the legal action that is best by the derivatives at the best one so far.

        Controls that help alike would all move at once, so a try keeps two in three of those that are set.
        """
        legal, count, idle = joint.legal, len(states), joint.idle
        if not (depth and count):
            return legal.best(states, idle.T.astype(float)), np.zeros(count)
        plans = np.tile(joint.usual[None, :, None], (depth, 1, count))
        _, slopes = loops.look_ahead(self.model.step, last, self.discount, marginals, plans, 1)
        actions, worth = (
            np.zeros((count, legal.controls.width), np.int32),
            np.full(count, -np.inf, np.float32),
        )
        kept = np.zeros(slopes.shape, bool)
        for turn in range(SHORTLIST):
            work.spend(100 + 0.012 * slopes.size)
            size = np.abs(slopes).max(axis=0, initial=1e-30).astype(float)
            tried = legal.best(states, (slopes / size + 1e-9 * idle + 1e3 * kept).T)
            plans[0] = one_hot(joint.firsts, tried.clip(0))
            sweeps = int(turn < SHORTLIST - 1)
            value, pull = loops.look_ahead(self.model.step, last, self.discount, marginals, plans, sweeps)
            better = (value > worth) | (turn == 0)
            actions[better], worth[better], slopes[:, better] = tried[better], value[better], pull[:, better]
            active = one_hot(joint.firsts, actions.clip(0)) > idle
            kept = active & (active.cumsum(axis=0, dtype=np.int16) % 3 != (turn + 1) % 3)
        return actions, worth
