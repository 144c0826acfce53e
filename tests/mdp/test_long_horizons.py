"""Horizons of many thousand steps on small models, against plain backward induction in long doubles."""

import numpy as np
import pytest

import madd
from madd.solving.explicit import backups

HORIZON = 12_345


def induction(moves, rewards, discount):
    """The values with each number of steps to go."""
    values, moves = [np.zeros(len(rewards), np.longdouble)], moves.astype(np.longdouble)
    for _ in range(HORIZON):
        values.append((rewards + np.longdouble(discount) * (moves @ values[-1]).T).max(axis=1))
    return values


@pytest.mark.parametrize("discount", [1, 1 - 2**-13])
@pytest.mark.parametrize("kind", ["mixing", "periodic", "absorbing"])
def test_values_of_all_steps_are_within_the_bound(kind, discount):
    random = np.random.default_rng(1)
    moves = random.multinomial(8, np.ones(4) / 4, (2, 4)) / 8
    rewards = random.integers(1, 9, (4, 2)) / 8
    if kind == "periodic":
        moves[:] = np.roll(np.eye(4), 1, axis=1)
    if kind == "absorbing":  # two states keep to themselves, with different gains
        moves[:, :2], rewards[:2] = np.eye(4)[:2], [[1], [0.25]]
    mdp = madd.from_arrays(moves, rewards, discount, initial=3)
    found, right = madd.solve(mdp, horizon=HORIZON, all_states=True), induction(moves, rewards, discount)
    assert found.error_bound <= 1e-6 and (found.iterations < 1000) == (kind == "mixing")
    for step in 0, 1, 777, HORIZON - 100, HORIZON - 1:
        values = [found.values((state,), step) for state in range(4)]
        assert np.abs(values - right[HORIZON - step]).max() <= found.global_error_bound
        assert found.q_values((3,), step)[found.policy((3,), step)] == pytest.approx(values[3], abs=1e-6)


def test_values_that_swing_do_not_widen_the_bound():
    swing = madd.from_arrays([[[0, 1], [1, 0]]], [1000, -1000], initial=0)
    found = madd.solve(swing, horizon=HORIZON, method="matrix")
    assert found.value == 1000 and found.error_bound < 2e-7


def test_without_room_to_compile_backups_stay_in_numpy(monkeypatch):
    monkeypatch.setattr(backups, "has_room_for_numba", lambda: False)
    monkeypatch.delattr(backups, "repeated")
    swing = madd.from_arrays([[[0, 1], [1, 0]]], [1, -1], 0.875, initial=0)
    assert madd.solve(swing, horizon=HORIZON).value == pytest.approx(8 / 15)
