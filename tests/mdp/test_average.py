"""Average reward and long-run distributions, against a linear programme and against powers of matrices."""

import numpy as np
import pytest
from scipy.optimize import linprog

import madd
from tests import flat
from tests.cases import models
from tests.cases.models import queues
from tests.mdp import generate

AVERAGE = {"objective": "average-reward"}


def arrays(seed):
    """Few successors, mostly ahead, give several end components; certain steps give periods."""
    random = np.random.default_rng(seed)
    states, actions = random.integers(2, 10), random.integers(1, 4)
    weights = np.zeros((actions, states, states))
    for row in np.ndindex(actions, states):
        least = row[1] // 3 * 3 if seed % 4 else 0
        most = min(least + 3, states) if seed % 4 and random.random() < 0.7 else states
        np.add.at(weights[row], random.integers(least, most, 1 + random.integers(3) * (seed % 3 > 0)), 1)
    return weights / weights.sum(axis=2, keepdims=True), random.integers(-3, 4, (states, actions)) * 1.0


def optimal_gains(choices, count):
    """The multichain programme (Puterman, 9.3.1), from triples of a state, a reward and a row of probabilities."""
    moves = np.array([row - np.eye(count)[state] for state, _, row in choices])
    own = np.eye(count)[[state for state, _, _ in choices]]
    limits = [0] * len(choices) + [-reward for _, reward, _ in choices]
    matrix = np.block([[moves, 0 * moves], [-own, moves]])
    return linprog([1] * count + [0] * count, matrix, limits, bounds=(None, None)).x[:count]


def limit_of(chain):
    limit = (chain + np.eye(len(chain))) / 2
    for _ in range(40):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit


@pytest.mark.parametrize("seed", range(30))
def test_gain_bias_and_distribution_of_random_arrays(seed):
    (P, R), sign = arrays(seed), -1 if seed % 5 == 0 else 1
    count, mdp = len(R), madd.from_arrays(P, R, 0.9)
    found = madd.solve(mdp, direction="least" if sign < 0 else "greatest", **AVERAGE)
    gains = sign * optimal_gains([(s, sign * R[s, a], P[a, s]) for s, a in np.ndindex(R.shape)], count)
    assert found.error_bound <= 1e-6 and found.loss_bound <= 1e-6
    assert [found.gain(s) for s in range(count)] == pytest.approx(gains, abs=found.error_bound + 1e-10)

    taken = [found.policy.actions.index(found.policy(s)) for s in range(count)]
    chain, rewards = P[taken, range(count)], R[range(count), taken]
    limit = limit_of(chain)
    assert limit @ rewards == pytest.approx(gains, abs=found.loss_bound + 1e-10)
    bias = np.linalg.solve(np.eye(count) - chain + limit, rewards - limit @ rewards)
    assert [found.bias(s) for s in range(count)] == pytest.approx(bias, abs=1e-4)
    assert found.q_values(0)[found.policy(0)] == pytest.approx(bias[0], abs=1e-4)
    run = madd.long_run(mdp, found, start=0)
    assert [run.probability(s) for s in range(count)] == pytest.approx(limit[0], abs=1e-7)


@pytest.mark.parametrize("seed", range(15))
def test_gains_of_factored_models_whose_episodes_may_end(seed):
    mdp = generate.model(seed, arities=[2, 3, 2])
    states = list(flat.states(mdp))
    choices = []
    for s, state in enumerate(states):
        for reward, outcomes in flat.choices(mdp, state).values() or [(0, {state: 1})]:
            choices.append((s, float(reward), np.array([float(outcomes.get(t, 0)) for t in states])))
    gains, found = optimal_gains(choices, len(states)), madd.solve(mdp, all_states=True, **AVERAGE)
    assert [found.gain(flat.named(mdp, each)) for each in states] == pytest.approx(gains, abs=1e-6)
    start = flat.initial_value(mdp, dict(zip(states, gains)))
    assert madd.solve(mdp, **AVERAGE).value == pytest.approx(start, abs=1e-6)
    assert madd.evaluate(mdp, found).value == pytest.approx(start, abs=2e-6)
    assert madd.long_run(mdp, found).shares.sum() == pytest.approx(1)


def test_an_inventory_is_filled_to_40_from_6_or_less():
    mdp = models.inventory()
    found = madd.solve(mdp, **AVERAGE)
    assert found.value == pytest.approx(-35.021555, abs=1e-6) and "discount of 0.95" in found.notes[-1]
    assert [found.policy(stock) for stock in range(101)] == [
        f"order{(40 - s) * (s <= 6)}" for s in range(101)
    ]
    simulated = madd.simulate(mdp, found, episodes=50, max_steps=400)
    assert simulated.mean == pytest.approx(found.value, rel=0.02) and not simulated.unfinished


def queue(size, arrival=0.3, service=0.5):
    model = madd.Builder("queue")
    length = model.integer("length", 0, size, initial=size)
    arrival = model.parameter("arrival", arrival)
    change = model.choice({1: arrival, -1: service, 0: 1 - service - arrival})
    model.action("serve", {length: (length + change).clip(0, size)}, cost=length)
    return model.build(), length


def test_a_long_queue_has_its_geometric_distribution():
    mdp, length = queue(500)
    run = madd.long_run(mdp, "serve")
    assert madd.solve(mdp, **AVERAGE).value == pytest.approx(-1.5, abs=1e-6)
    assert [run.mean(each) for each in (length, "length", lambda state: state["length"])] == pytest.approx(
        [1.5] * 3
    )
    assert run.mean(length > 2) == pytest.approx(0.6**3) and run.mean("length=0") == pytest.approx(0.4)
    assert run.distribution(length.minimum(2)) == pytest.approx({0: 0.4, 1: 0.24, 2: 0.36})


def test_a_sweep_gives_the_gain_at_each_point():
    found = madd.sweep(queue(100)[0], {"arrival": [0.1, 0.25]}, **AVERAGE)
    assert found.values == pytest.approx([-0.25, -1], abs=1e-6)


@pytest.mark.parametrize("rare", [1e-9, 1e-30])
def test_two_states_that_hardly_ever_swap_share_one_gain(rare):
    model = madd.Builder("moods")
    good = model.boolean("good", initial=False)
    model.action("wait", {good: good ^ model.chance(madd.where(good, rare, 3 * rare))}, reward=8 * good)
    found = madd.solve(mdp := model.build(), **AVERAGE)
    assert found.value == pytest.approx(6, abs=1e-6) and found.error_bound <= 1e-6
    assert madd.long_run(mdp, found).mean(good) == pytest.approx(0.75)


@pytest.mark.parametrize("options", [{"horizon": 5}, {"discount": 0.5}, {"method": "symbolic"}])
def test_what_does_not_go_with_an_average_is_refused(options):
    with pytest.raises(madd.InputError, match="horizon"):
        madd.solve("example:pumps", **AVERAGE, **options)


@pytest.mark.parametrize("rent", [-3, 0, 2])
def test_a_simulated_episode_that_stays_put_earns_at_each_step(rent):
    model = madd.Builder(**AVERAGE)
    x = model.integer("x", 0, 2, initial=0)
    model.action("go", {x: (x + 1).minimum(2)}, reward=madd.where(x == 2, rent, 1))
    run = madd.simulate(mdp := model.build(), "go", episodes=2, max_steps=10, record=1)
    assert run.mean == run.recorded[0].total == pytest.approx((2 + 8 * rent) / 10)
    assert repr(madd.evaluate(mdp, "go")).startswith(f"Evaluation(average-reward, value {rent}, error")


def test_a_long_run_starts_where_the_solution_does():
    model = madd.Builder(**AVERAGE)
    model.action("stay", reward=model.integer("x", 0, 2, initial=0))
    found = madd.solve(mdp := model.build(), start="x=2", all_states=True)
    assert madd.long_run(mdp, found).mean("x") == pytest.approx(found.value) == 2
    assert madd.long_run(mdp, found, start="x=1").mean("x") == pytest.approx(1)


def test_a_long_run_is_found_though_mass_first_gathers_in_a_state_that_is_rare():
    """The policy keeps both queues far from their ends, so more room changes nothing."""
    small, large = (madd.long_run(mdp, madd.solve(mdp)).mean("q2") for mdp in (queues(100), queues(200)))
    assert large == pytest.approx(small, rel=1e-3)
