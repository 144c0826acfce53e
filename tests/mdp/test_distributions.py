"""Arrays of probabilities and SciPy's distributions in the builder, against sums over their outcomes."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import madd
from tests import flat

LAWS = [
    stats.poisson(2.5),
    stats.geom(0.05),
    stats.nbinom(3, 0.4, loc=-2),
    stats.skellam(2, 3),
    stats.binom(9, 0.3),
    stats.Binomial(n=9, p=0.3),
    stats.rv_discrete(values=([-1, 3, 700], [0.2, 0.7, 0.1])),
    stats.rv_discrete(values=([0, 3], [0.2, 0.8]))(loc=1),
]
OUTCOMES = np.arange(-100, 1000)


def one_step(declare, stock):
    model = madd.Builder(discount=0.9)
    x = model.integer("x", 0, 6)
    value, reward = declare(model, x)
    model.action("a", {x: value}, reward=reward)
    mdp = model.build()
    assert mdp.is_tabulated
    earned, outcomes = flat.choices(mdp, (stock,))["a"]
    assert mdp.matrices.rewards[stock] == pytest.approx(float(earned), rel=1e-12)
    return float(earned), {state[0]: float(p) for state, p in outcomes.items()}


def totals(values, chances):
    found = Counter()
    for value, p in zip(values, chances):
        found[value] += p
    return pytest.approx(+found, rel=1e-11)


@pytest.mark.parametrize("law", LAWS)
def test_a_tail_with_one_effect_and_a_linear_cost_is_exact(law):
    def declare(model, x):
        demand = model.choice(law)
        return (x - demand).clip(0, 6), 3 * x.minimum(demand) - 9 * (demand - x).maximum(0)

    chances = law.pmf(OUTCOMES)
    earned, outcomes = one_step(declare, 4)
    assert earned == pytest.approx(
        chances @ (3 * OUTCOMES.clip(max=4) - 9 * (OUTCOMES - 4).clip(0)), rel=1e-11
    )
    assert outcomes == totals((4 - OUTCOMES).clip(0, 6), chances)


@pytest.mark.parametrize(
    "demand",
    [
        lambda where, x, a, b: where(x > 3, a, b),
        lambda where, x, a, b: where(x > 3, a, where(x == 1, 2, 0)) + b,
        lambda where, x, a, b: (x > 3) * a + (x <= 3) * b,
        lambda where, x, a, b: x * a,
        lambda where, x, a, b: where(where(x > 3, a, 0) > 20, 0, where(x > 3, b, 1)),
    ],
)
@pytest.mark.parametrize("stock", [0, 1, 5])
def test_a_draw_may_count_in_some_states_only(demand, stock):
    laws = stats.poisson(7), stats.poisson(3)

    def declare(model, x):
        wanted = demand(madd.where, x, *map(model.choice, laws))
        return x - x.minimum(wanted), 2 * (wanted - x).maximum(0)

    a, b = np.indices((80, 80)).reshape(2, -1)
    wanted, chances = demand(np.where, stock, a, b), laws[0].pmf(a) * laws[1].pmf(b)
    earned, outcomes = one_step(declare, stock)
    assert earned == pytest.approx(chances @ (2 * (wanted - stock).clip(0)), rel=1e-11)
    assert outcomes == totals((stock - wanted).clip(0), chances)


def test_a_family_takes_expressions_and_a_function_takes_a_bounded_draw():
    def declare(model, x):
        sold = model.choice(stats.poisson, 1 + x / 2).minimum(x)
        return model.choice(stats.binom, x - sold, 0.9), madd.apply(lambda n, left: n**2 * left, sold, x.next)

    sold = np.minimum(np.arange(60), 5)
    joint = stats.poisson.pmf(np.arange(60), 3.5)[:, None] * stats.binom.pmf(
        np.arange(6), 5 - sold[:, None], 0.9
    )
    earned, outcomes = one_step(declare, 5)
    assert earned == pytest.approx(sold**2 @ joint @ np.arange(6), rel=1e-11)
    assert outcomes == totals(range(6), joint.sum(axis=0))


@pytest.mark.parametrize(
    "serve",
    [
        lambda m, x: m.choice(stats.binom, x.minimum(2), x / 10),
        lambda m, x: m.choice([(1 - x / 10) ** 2, x / 5 * (1 - x / 10), (x / 10) ** 2]),
    ],
)
def test_a_draw_that_depends_on_the_state_may_stand_beside_a_tail(serve):
    _, outcomes = one_step(lambda m, x: ((x - serve(m, x) + m.choice(stats.poisson(2))).clip(0, 6), 0), 3)
    change = np.convolve(stats.binom.pmf([2, 1, 0], 2, 0.3), stats.poisson.pmf(np.arange(60), 2))
    assert outcomes == totals(np.arange(1, 63).clip(max=6), change)


@pytest.mark.parametrize("kind", [list, tuple, np.array, lambda row: dict(enumerate(row))])
def test_an_array_gives_the_probabilities_of_0_1_2(kind):
    assert one_step(lambda m, x: (m.choice(kind([0.2, 0, 0.8])), 0), 0) == (0, {0: 0.2, 2: 0.8})


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda m, x: (x + m.choice(stats.poisson(2)), 0), "next value of 'x' .* bound it"),
        (lambda m, x: (x, m.choice(stats.poisson(2)) ** 2), "the reward .* bound it"),
        (lambda m, x: (m.choice(stats.poisson(2)) % 2, 0), "bound it"),
        (lambda m, x: (x, madd.apply(abs, m.choice(stats.poisson(2)))), "bound it"),
        (lambda m, x: (x, m.choice(stats.norm())), "'norm' is continuous"),
        (lambda m, x: (x, m.choice(stats.Normal())), "continuous"),
        (lambda m, x: (x, m.choice(stats.poisson)), r"shape parameters \(mu\)"),
        (lambda m, x: (x, m.choice(stats.poisson(-1))), "outside its domain: -1"),
        (lambda m, x: (m.choice(stats.binom, x, x / 4), 0), "variable 'x': binom: .* 5, 1.25, where x is 5"),
        (lambda m, x: (x, m.choice(stats.poisson, m.parameter("rate", 2))), "cannot stay open"),
        (lambda m, x: (x, m.choice(stats.poisson([1, 2]))), "an array"),
        (lambda m, x: (m.choice([0.2, 0.7]), 0), "sum of 0.9"),
        (lambda m, x: (m.choice(np.eye(3)), 0), "expected"),
    ],
)
def test_mistakes_are_named(declare, message):
    with pytest.raises(madd.InputError, match=message):
        one_step(declare, 0)


@pytest.mark.parametrize("moves", [False, True])
def test_a_reward_that_grows_with_a_draw_of_infinite_mean_is_refused(moves):
    model = madd.Builder(discount=0.9)
    x, draw = model.integer("x", 0, 10), model.choice(stats.zipf(1.5))
    model.action("a", {x: draw.minimum(10)} if moves else {}, reward=draw)
    with pytest.raises(madd.InputError, match="'zipf' has no finite mean, and a reward grows with it"):
        model.build()


@pytest.mark.parametrize(
    "asked",
    [
        {"goal": "full", "objective": "goal-steps", "discount": 1},
        {"goal": "full", "objective": "goal-probability", "discount": 1, "horizon": 3},
        {"goal": "level=5", "horizon": 4},
        {"reward": "spilt", "direction": "least"},
        {"reward": "spilt", "goal": "full", "horizon": 5},
        {"reward": "spilt", "objective": "average-reward", "discount": 1},
    ],
)
@pytest.mark.parametrize("has_goal", [False, True])
def test_a_label_or_a_named_reward_keeps_the_matrices(asked, has_goal):
    model = madd.Builder(discount=0.9)
    level, rain = model.integer("level", 0, 9, initial=2), model.choice(stats.poisson(1.5))
    for rate in range(3):
        after = level - rate + rain
        earns = {"reward": rate, "rewards": {"spilt": (after - 9).maximum(0) + rate / 3}}
        model.action(f"release{rate}", {level: after.minimum(9)}, when=level >= rate, **earns)
    model.reward(level / 7, name="spilt")
    model.final_reward(level)
    model.label("full", level >= 8)
    if has_goal and asked.get("objective") != "average-reward":
        model.goal(level == 0, reward=model.parameter("prize", 2))
    found, right = (madd.solve(model.build(), method=each, **asked) for each in ("meta", "explicit"))
    assert found.route == "matrix" and found.value == pytest.approx(right.value, abs=2e-6)


def test_the_far_end_of_a_tail_needs_no_more_than_doubles():
    model = madd.Builder(discount=0.9)
    level = model.integer("level", 0, 300, initial=0)
    model.action("wait", {level: (level + model.choice(stats.poisson(4))).minimum(300)})
    model.label("full", level == 300)
    found = madd.solve(model.build(), goal="full", objective="goal-steps", discount=1, method="matrix")
    assert found.value == pytest.approx(1 + stats.poisson.cdf(299, 4 * np.arange(1, 500)).sum(), abs=1e-6)
