"""Fitted value iteration on a few features, each of which many variables share."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.dead_ends import DeadEnd
from madd.model.problem import Problem
from madd.policies.following import chooser_of
from madd.policies.lookahead import loops
from madd.policies.lookahead.aggregate import aggregate_of
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.programs import Program
from madd.policies.lookahead.values import FeatureValues, weighted
from madd.policies.policy import LookaheadPolicy
from madd.policies.simulation import Episodes
from madd.runtime.work import spend
from madd.similarity.transfer.features import Feature
from madd.statespace.generator import Simulator
from madd.statespace.sources import first_states, generator_of

_DOING = "fitting weights on motifs"
_STEPS = 60  # the most that get weights of their own, and that an episode takes
_STATES = 2000  # about so many join the sample in each round
_ROUNDS = 3
_RIDGE, _TABLE_RIDGE = (
    0.1,
    1e-6,
)  # shares of a feature's variance; features that say nearly the same need much
_DIVERGED = 1e4  # times what all the steps can earn
_TRIALS = 200  # episodes by which a round's policy is judged
_HASTE = 0.99  # the discount of a policy that would otherwise have no reason to get anywhere


def acting_on(problem: Problem, values: FeatureValues | None) -> Lookahead:
    """What takes the action that is best for one step, and then by these values."""
    return Lookahead(aggregate_of(problem), _HASTE if problem.is_total else problem.discount, values=values)


def fitted(problem: Problem, program: Program, features: Sequence[Feature]) -> Vector:
    """The weights of the round whose policy does best. Each round adds that policy's states to the sample."""
    greedy, simulator, random = acting_on(problem, None), generator_of(problem.mdp), np.random.default_rng(0)
    steps = max(min(problem.horizon or _STEPS, _STEPS), 1)

    def worth(values: FeatureValues) -> tuple[float, float]:
        chooser = chooser_of(problem.mdp, LookaheadPolicy(replace(greedy, values=values), problem.horizon))
        try:
            run = Episodes(problem, simulator, chooser, _TRIALS, steps, np.random.default_rng(1))
        except DeadEnd:
            return -math.inf, -math.inf
        return run.succeeded.mean() * (problem.needs_goal or problem.puts_goal_first), run.earned.mean()

    worths: dict[FeatureValues, tuple[float, float]] = {}
    sample, best = list[Indices](), None
    ridge = np.array([_TABLE_RIDGE if each.is_table else _RIDGE for each in features])
    for _ in range(_ROUNDS):
        sample += _visited(problem, simulator, replace(greedy, values=best), steps, random)
        values = FeatureValues(program, _backups(greedy, program, np.concatenate(sample), steps, ridge))
        worths[values] = worth(values)
        best = max(worths, key=worths.__getitem__)
    assert best is not None
    return best.weights


def _visited(
    problem: Problem, simulator: Simulator, guide: Lookahead, steps: int, random: Generator
) -> list[Indices]:
    """The states of some episodes, whose actions are all random until the guide has values, and then a few."""
    seen = [states := first_states(problem.mdp, _STATES // steps, random)]
    for step in range(steps):
        spend(400 + states.size / 10, _DOING)
        actions = simulator.any_action(states, random)
        going = simulator.goes_on(states) & (actions >= 0)
        if (
            guide.values
            and (obeyed := going & (random.random(len(states)) > np.linspace(0, 0.3, len(states)))).any()
        ):
            actions[obeyed] = guide.choose(states[obeyed], step, steps)
        states = first_states(problem.mdp, len(states), random)  # where an episode has ended, the next begins
        if going.any():
            states[going] = simulator.sample(seen[-1][going], actions[going], random)[0]
        seen.append(states)
    return seen


def _backups(greedy: Lookahead, program: Program, states: Indices, steps: int, ridge: Vector) -> Vector:
    """A row of weights for each number of steps to go: the least-squares fit to a backup of the row before."""
    model, marginals = greedy.model, greedy.model.marginals(states)
    features = loops.run(program, marginals).astype(float)
    means, spreads = features.mean(axis=1), features.std(axis=1)
    spreads[spreads <= 1e-6 * np.abs(means)] = math.inf  # such a feature gets no weight
    scores = (features - means[:, None]) / spreads[:, None]
    solver = np.linalg.solve(scores @ scores.T + np.diag(ridge * len(states)), scores)
    rows, last = list[Vector](), model.final
    for _ in range(steps):
        targets = greedy.best(states, marginals, last)[1].astype(float)
        if rows and not np.abs(targets).max() < _DIVERGED * steps:
            break
        weights = solver @ targets / spreads
        weights[0] = (targets.mean() - weights @ means) / means[0]
        rows.append(weights)
        last = weighted(program, weights)
    return model.scale * np.array(rows)
