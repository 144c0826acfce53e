"""Rounds of fitting values, each on more states and more products than the last."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.meta.circuit import Vector, offsets
from madd.model.controls import are_actions
from madd.model.problem import Problem
from madd.policies.episodes import DOING, step_cost
from madd.policies.lookahead.aggregate import Aggregate, aggregate_of, one_hot
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import FittedValues, Product
from madd.runtime import limits, work
from madd.runtime.clock import setting_up
from madd.solving.approximate.fitting import Fit, literals_of, varying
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


def aggregate_for(problem: Problem, simulator: Simulator, random: Generator) -> Aggregate:
    """The aggregate model that has the simulator's kind of action. Random play gives joint ones their scale."""
    if not simulator.controls:
        return aggregate_of(problem)
    with setting_up():
        from madd.policies.lookahead.terms import FromTerms
    steps, legal = [None] * min(problem.horizon or _STEPS, _STEPS), cast(Any, simulator).legal
    states = walk(simulator, first_states(problem.mdp, 16, random), None, steps, np.ones(16), random)
    actions = simulator.any_action(states, random)
    going = simulator.goes_on(states) & are_actions(actions)
    scale = float(np.abs(simulator.reward(states[going], actions[going])).max(initial=0)) or 1.0
    played = actions[going] if going.any() else np.array([simulator.controls.defaults])
    usual = one_hot(offsets([x.arity for x in simulator.controls.variables]), played).mean(axis=1)
    return Aggregate(simulator.variables, (), *FromTerms(problem, scale).programs(), scale, usual, legal)


class Learner:
    """The sample mixes episodes of the `guide`, the best policy so far, with states that the last fit knows least."""

    def __init__(
        self,
        problem: Problem,
        simulator: Simulator,
        greedy: Lookahead,
        guide: Callable[[], Lookahead],
        random: Generator,
    ) -> None:
        self._problem, self._simulator, self._random = problem, simulator, random
        self._greedy, self._guide = greedy, guide
        self._steps = min(problem.horizon or math.ceil(4 / max(problem.decay, 1 / _STEPS)), _STEPS)
        self._length = min(problem.horizon or 2 * self._steps, 200)  # of an episode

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
        between = 0.0
        for turn in range(_MAX_ROUNDS):
            steps = self._steps if turn % 3 == 1 else min(self._steps, SHORT)  # which finds products sooner
            with work.Meter().counting() as meter:
                fit = Fit(self._greedy, products, random.permutation(states), steps)
            yield fit.values
            if (budget := budget - meter.done - between) < meter.done + between:
                return
            room = min(_MAX_CELLS, limits.bytes_left() / 24)
            size = min(_GROWTH * size, room / (len(products) + len(singles)))
            with work.Meter().counting() as meter:
                count = int(min(size, 2 * len(states)) / _STATES_PER_NEW_PRODUCT) + 8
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
            roots, count = pool[self._drawn(novelty, size // 6 + 1)], len(pool)
            steps = random.integers(2, max(self._steps, 2) + 1, _BRANCH).tolist()
            branches = walk(self._simulator, roots, latest, steps, random.random(len(roots)), random)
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
        noises = np.linspace(noise, noise + 0.3, count)
        return walk(self._simulator, starts, self._guide(), steps, noises, self._random)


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
