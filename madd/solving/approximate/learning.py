"""Rounds of fitting values, each on more states and more products than the last."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.controls import are_actions
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import Aggregate, JointActions, aggregate_of, one_hot
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import FittedValues, Product
from madd.runtime import limits, work
from madd.runtime.clock import setting_up
from madd.solving.approximate.fitting import Fit, literals_of, varying
from madd.solving.approximate.race import DOING, step_cost
from madd.statespace.generator import Simulator
from madd.statespace.sources import first_states

_STEPS = 60  # the most that get weights of their own
_FIRST_STATES, _FEWEST_STATES = 3000, 100
SHORT = 13  # backups, in a quick round
_MAX_ROUNDS, _MAX_PRODUCTS = 60, 2000
_GROWTH = 1.1  # of the sample, from round to round
_STATES_PER_NEW_PRODUCT = 33
_MAX_CELLS = 6e7  # states times products
_ON_POLICY = 0.4  # the share of a sample that comes from whole episodes
_BRANCH, _BRANCHINGS = 8, 3  # steps from each novel state, and how often at most to go on from there
_RIDGES = (0.3, 2.0)  # in turn, since a light one finds rare rewards and a heavy one does not diverge


def aggregate_for(problem: Problem, simulator: Simulator, random: Generator) -> Aggregate:
    """The aggregate model that has the simulator's kind of action. Random play gives joint ones their scale."""
    if not simulator.controls:
        return aggregate_of(problem)
    with setting_up():
        from madd.policies.lookahead.terms import programs_of
    steps, legal = [None] * min(problem.horizon or _STEPS, _STEPS), cast(Any, simulator).legal
    states = walk(simulator, first_states(problem.mdp, 16, random), None, steps, np.ones(16), random)
    actions = simulator.any_action(states, random)
    going = simulator.goes_on(states) & are_actions(actions)
    scale = float(np.abs(simulator.reward(states[going], actions[going])).max(initial=0)) or 1.0
    joint = JointActions(legal, np.zeros(0))
    usual = one_hot(joint.firsts, actions[going]).mean(axis=1) if going.any() else joint.idle[:, 0]
    return Aggregate(simulator.variables, (), *programs_of(problem, scale), scale, JointActions(legal, usual))


class Learner:
    """The sample mixes episodes of the best policy so far with the states that the last fit knows least."""

    def __init__(self, problem: Problem, simulator: Simulator, greedy: Lookahead, random: Generator) -> None:
        self._problem, self._simulator, self._greedy, self._random = problem, simulator, greedy, random
        self._steps = min(problem.horizon or math.ceil(4 / max(problem.decay, 1 / _STEPS)), _STEPS)
        self._length = min(problem.horizon or 2 * self._steps, 200)  # of an episode
        self.is_farsighted = False  # whether many backups have proved better than few
        self.is_overfitted = False  # whether the last values did far worse than earlier ones
        self.guide = greedy  # the policy whose episodes to learn from

    def rounds(self, budget: float) -> Iterator[FittedValues]:
        """Ever finer values, for about this much work."""
        random, variables = self._random, self._greedy.model.variables
        with work.Meter().counting() as meter:
            self._greedy.choose(first_states(self._problem.mdp, 128, random))
        if (size := min(_FIRST_STATES, budget / 8 / self._steps / (meter.done / 128))) < _FEWEST_STATES:
            return
        states = _distinct(np.concatenate([self._episodes(size / 2, 1.0), self._episodes(size / 2, 0.0)]))
        singles = varying(literals_of(variables), states)
        products: list[Product] = [(), *((each,) for each in singles)]
        short, between = min(self._steps, SHORT), 0.0
        for turn in range(_MAX_ROUNDS):
            steps = (
                self._steps if self.is_farsighted or turn % 3 == 1 else short
            )  # which finds products sooner
            with work.Meter().counting() as meter:
                ridge = _RIDGES[self.is_overfitted or turn // 2 % 2]
                fit = Fit(self._greedy, products, random.permutation(states), steps, ridge)
            yield fit.values
            if (budget := budget - meter.done - between) < meter.done + between:
                return
            room = min(_MAX_CELLS, limits.bytes_left() / 24)
            size = min(_GROWTH * size, room / (len(products) + len(singles)))
            with work.Meter().counting() as meter:
                count = int(min(size, 2 * len(states)) / _STATES_PER_NEW_PRODUCT) + 8
                count //= 4 if self.is_overfitted else 1
                products = fit.refined(count, min(_MAX_PRODUCTS, int(size) // 4), random)
                states = self._resampled(fit, states, int(size))
            between = meter.done

    def _resampled(self, fit: Fit, old: Indices, size: int) -> Indices:
        random, latest = self._random, replace(self._greedy, values=fit.values)
        usual = self._episodes(3 * _ON_POLICY * size, 0.0)
        pool = _distinct(np.concatenate((old, usual)))
        usual = usual[self._drawn(np.sqrt(fit.novelty(usual, random)), int(_ON_POLICY * size))]
        novelty = fit.novelty(pool, random)
        for _ in range(_BRANCHINGS):
            roots = pool[self._drawn(novelty, size // 6 + 1)]
            steps = random.integers(2, max(self._steps, 2) + 1, _BRANCH).tolist()
            count, branches = (
                len(pool),
                walk(self._simulator, roots, latest, steps, random.random(len(roots)), random),
            )
            pool = _distinct(np.concatenate((pool, branches)))
            novelty = fit.novelty(pool, random)
            if (novelty > novelty.mean() / 4).sum() > 1.5 * size or len(pool) == count:
                break
        return np.concatenate((usual, pool[self._drawn(novelty, size - len(usual))]))

    def _drawn(self, weights: Vector, count: int) -> Indices:
        """A weighted sample of indices without replacement, by a race of exponential clocks."""
        return np.argsort(self._random.exponential(size=len(weights)) / (weights + 1e-12))[:count]

    def _episodes(self, size: float, noise: float) -> Indices:
        """About so many states of the guide's episodes, in which at least this share of actions is random."""
        count, horizon = math.ceil(size / (self._length + 1)), self._problem.horizon
        steps = [horizon and horizon - t for t in range(self._length)]
        starts = first_states(self._problem.mdp, count, self._random)
        return walk(
            self._simulator, starts, self.guide, steps, np.linspace(noise, noise + 0.3, count), self._random
        )


def walk(
    simulator: Simulator,
    states: Indices,
    policy: Lookahead | None,
    steps: Sequence[int | None],
    noise: Vector,
    random: Generator,
) -> Indices:
    """The states on a walk from each of these, on which a share `noise` of the actions is random.

    `steps` has what the policy is told is left, at each step.
    """
    seen = [states]
    for left in steps:
        work.spend(1.5 * step_cost(simulator, len(states)), DOING)
        actions = simulator.any_action(states, random)
        going = simulator.goes_on(states) & are_actions(actions)
        states, actions, noise = states[going], actions[going], noise[going]
        if not len(states):
            break
        if policy and (obeyed := random.random(len(states)) >= noise).any():
            actions[obeyed] = policy.choose(states[obeyed], horizon=left)
        seen.append(states := simulator.sample(states, actions, random)[0])
    return np.concatenate(seen)


def _distinct(states: Indices) -> Indices:
    work.spend(len(states) * (0.5 + 0.02 * states.shape[1]))
    if not states.size:
        return states[:1]
    rows = np.ascontiguousarray(states)
    return rows[np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)[1]]
