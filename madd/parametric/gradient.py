"""Derivatives of the optimal value, by one reverse pass through the backups.

An optimal policy stays optimal under small changes, unless actions tie, so the pass follows its choices.
"""

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.loops import aligned
from madd.parametric.points import Points
from madd.runtime import progress
from madd.runtime.clock import setting_up
from madd.solving.explicit.backups import Explicit, PerState
from madd.solving.outcome import Outcome
from madd.solving.ties import ROUNDING


def pull_back(bellman: Explicit, outcome: Outcome, points: Points) -> None:
    """Tell `points` the derivatives of the value at the start, or the mean value, by the model's numbers."""
    problem, explored, value = bellman.problem, bellman.explored, outcome.value
    if problem.mdp.initial is None:
        presence = np.full(value.shape, 1 / len(explored))
    else:
        states, chances = bellman.initial
        presence = np.zeros(value.shape)
        np.add.at(presence, states, points(chances))
        points.pull(chances, value[states])
    tape = _Tape(bellman)
    if problem.horizon is None:
        choices = _choices_of(outcome, bellman)
        presence, endless = _visits(bellman, choices, presence)
        tape.undo(bellman.cells(np.nan_to_num(value, posinf=0, neginf=0)), choices, presence)
        tape.never_ends(choices, endless)
    else:
        for steps in range(problem.horizon, 0, -1):
            progress.report("differentiating", problem.horizon - steps, problem.horizon)
            if steps > len(outcome.changes) and presence[bellman.going].max(initial=0) < ROUNDING**2:
                break  # values settled long before the horizon, and so have the derivatives
            cells = bellman.cells(outcome.with_steps(steps - 1))
            presence = tape.undo(cells, bellman.first_best(cells, steps), presence)
        tape.spread(explored.final_rewards[:, ~explored.ended], presence[~explored.ended])
    points.pull([problem.mdp.goal_reward], [presence[explored.goals].sum(axis=0)])
    points.pull(bellman.generator.weights, tape.on_weights)
    points.pull(bellman.generator.rewards, tape.on_rewards())


class _Tape:
    """The derivatives gathered so far. That by a state's value is the discounted chance of being there."""

    def __init__(self, bellman: Explicit) -> None:
        self._bellman, batch = bellman, bellman.weights.shape[1:]
        self._lanes = np.ix_(*map(range, batch)) if batch else ()
        self.on_weights, self._on_rewards = aligned(bellman.weights.shape), np.zeros_like(bellman.rewards)
        self._on_states = np.zeros((len(bellman.going), *batch))
        self._on_kinds = np.zeros((bellman.explored.kind_rewards.count, *batch))
        self._on_cells = aligned((bellman.explored.circuit.cells, *batch))

    def undo(self, cells: Vector, choices: Indices, presence: Vector) -> Vector:
        """Go back through one backup, and return the presence one step later."""
        bellman, here = self._bellman, presence[self._bellman.going]
        self._on_states += here
        np.add.at(self._on_kinds, (bellman.explored.kinds[choices], *self._lanes), here)
        self._on_cells[:] = 0
        np.add.at(self._on_cells, (bellman.explored.circuit.outputs[choices], *self._lanes), here)
        bellman.replay.reverse(cells, self._on_cells, self.on_weights)
        later = presence.copy()
        later[bellman.going] = 0
        return later + bellman.problem.discount * self._on_cells[: len(presence)]

    def never_ends(self, choices: Indices, endless: Indices) -> None:
        """A reward that is collected for ever has no finite derivative."""
        self._on_states[endless] = self._on_kinds[self._bellman.explored.kinds[choices[endless]]] = np.nan

    def spread(self, slots: Indices, derivatives: Vector) -> None:
        for row in slots:
            np.add.at(self._on_rewards, row, derivatives)

    def on_rewards(self) -> Vector:
        explored = self._bellman.explored
        self.spread(explored.state_rewards[:, self._bellman.going], self._on_states)
        self.spread(explored.kind_rewards.slots[None, :], self._on_kinds[explored.kind_rewards.places])
        return self._on_rewards


def _choices_of(outcome: Outcome, bellman: Explicit) -> Indices:
    if not isinstance(outcome.policy, PerState):
        return bellman.first_best(bellman.cells(outcome.following(None)))
    choices = bellman.explored.starts[:-1].copy()  # a state that was not solved is never visited
    chosen = np.flatnonzero(bellman.explored.actions == outcome.policy.numbers[bellman.explored.owners])
    choices[bellman.explored.owners[chosen]] = chosen
    return choices[bellman.going]


def _visits(bellman: Explicit, choices: Indices, presence: Vector) -> tuple[Vector, Indices]:
    """Each state's expected discounted visits, and which of the choices would be made for ever."""
    with setting_up():
        from madd.solving.explicit.flattening import Flattened
        from madd.solving.topological.visits import expected_visits

    flat = Flattened(bellman)
    policy, first = ~flat.steps, np.zeros(flat.mdp.vertices)
    policy[np.flatnonzero(flat.steps)[choices]], first[flat.states] = True, presence
    visits, trapped = (each[flat.states] for each in expected_visits(flat.mdp, policy, flat.numbers, first))
    return np.where(trapped, 0, visits), np.flatnonzero((trapped & (visits > 0))[bellman.going])
