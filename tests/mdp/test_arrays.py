import pickle

import gymnasium
import numpy as np
import pytest
from scipy.sparse import coo_matrix, csr_array

import madd
from madd.model.building.arrays import from_arrays
from madd.model.building.toy_text import from_gymnasium
from madd.model.deferred import is_deferred
from madd.solving.evaluation import evaluate

RANDOM = np.random.default_rng(0)
P = RANDOM.random((3, 5, 5)) * (RANDOM.random((3, 5, 5)) < 0.5) + np.eye(5)
P /= P.sum(axis=2, keepdims=True)
R = RANDOM.normal(size=(3, 5, 5))
EXPECTED = (P * R).sum(axis=2).T


def values(mdp, count):
    found = madd.solve(mdp, all_states=True)
    return [found.values(state) for state in range(count)]


@pytest.mark.parametrize(
    "transitions",
    [P, P.tolist(), list(P), [csr_array(p) for p in P], tuple(map(coo_matrix, P)), P.astype("f4")],
)
@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        (R, EXPECTED),
        ([csr_array(r) for r in R], EXPECTED),
        (EXPECTED.tolist(), EXPECTED),
        (csr_array(EXPECTED), EXPECTED),
        (EXPECTED[:, 0], EXPECTED[:, :1]),
    ],
)
def test_every_layout_gives_the_values_of_plain_value_iteration(transitions, rewards, expected):
    value = np.zeros(5)
    for _ in range(100):
        value = (expected + 0.7 * (P @ value).T).max(axis=1)
    assert values(from_arrays(transitions, rewards, 0.7), 5) == pytest.approx(value, abs=2e-6)


def test_states_and_actions_can_have_names_masks_and_a_goal():
    moves = [[[0.5, 0.5, 0], [0, 0, 1], [0, 0, 1]], [[0, 0, 0], [1, 0, 0], [0, 0, 0]]]
    mdp = from_arrays(
        moves,
        [0, 0, 0],
        initial=[0.5, 0.5, 0],
        goal=["c"],
        applicable=[[1, 0], [1, 1], [1, 0]],
        states=["a", "b", "c"],
        actions=["on", "back"],
    )
    found = madd.solve(mdp, objective="goal-steps")
    assert (found.value, found.policy("b")) == (pytest.approx(2), "on")


@pytest.mark.parametrize(
    ("transitions", "rewards", "message"),
    [
        (P[0], R, r"shape \(A, S, S\)"),
        (P.transpose(1, 0, 2), R, "action '0': expected a matrix of shape"),
        (P * [[[1]], [[0.5]], [[1]]], R, "action '1': state 0: .* sum to 1"),
        (P * np.nan, EXPECTED, "action '0': state 0: expected a finite number"),
        ([[[2, -1], [0, 1]]], [0, 0], "probability from 0 to 1"),
        (P, EXPECTED.T, r"the rewards: .* found \(3, 5\)"),
        (P, [np.inf] * 5, "the rewards: expected a finite number"),
        ([[[1], [0, 1]]], [0, 0], "rectangular"),
    ],
)
def test_bad_arrays_are_refused(transitions, rewards, message):
    with pytest.raises(madd.InputError, match=message):
        from_arrays(transitions, rewards)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_gymnasium_values_count_nothing_after_termination(name):
    environment = gymnasium.make(name)
    table = environment.unwrapped.P
    value = np.zeros(len(table))
    for _ in range(25):
        value = np.array(
            [
                max(
                    sum(p * (r + (not done) * 0.9 * value[t]) for p, t, r, done in each)
                    for each in table[s].values()
                )
                for s in table
            ]
        )
    start = value @ environment.unwrapped.initial_state_distrib
    assert madd.solve(from_gymnasium(environment, 0.9, horizon=25)).value == pytest.approx(start)
    assert values(from_gymnasium(table, 0.9, horizon=25), len(table)) == pytest.approx(value)


def test_a_gymnasium_model_takes_a_goal_and_an_array_of_actions():
    mdp = from_gymnasium(gymnasium.make("FrozenLake-v1"), goal=[15])
    found = madd.solve(mdp, objective="goal-probability", all_states=True)
    assert found.value == pytest.approx(14 / 17)
    assert evaluate(mdp, np.array([int(found.policy(s) or 0) for s in range(16)])).value == pytest.approx(
        14 / 17
    )


@pytest.mark.parametrize("table", [{0: {0: [(1.0, 3, 0, False)]}}, {0: {0: [(1.0, 0)]}}, {0: 1}, {}, 7])
def test_bad_tables_are_refused(table):
    with pytest.raises(madd.InputError, match="expected"):
        from_gymnasium(table)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_rewards_may_be_a_numpy_matrix_and_a_policy_whole_floats():
    mdp = madd.from_arrays([np.eye(2), np.eye(2)], np.matrix([[1, 3], [0, 2]]), 0.5, initial=0)
    assert madd.evaluate(mdp, np.ones(2)).value == pytest.approx(6)


def test_a_flat_model_is_pickled_without_making_its_diagrams():
    copy = pickle.loads(pickle.dumps(mdp := from_arrays(P, R)))
    assert all(is_deferred(action, "transition") for action in (*mdp.actions, *copy.actions))
    assert copy.actions == mdp.actions
