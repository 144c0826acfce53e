from fractions import Fraction

import numpy as np
import pytest

import madd
from madd.model.building.builder import Builder
from madd.model.building.quantities import apply, where
from madd.runtime import work
from tests import flat


def outcomes(mdp, action, *state):
    return flat.outcomes(mdp, mdp.action(action).transition, state)


def tenths(*counts):
    return [Fraction(count, 10) for count in counts]


def test_separate_chances_are_independent_and_a_shared_one_correlates():
    model = Builder()
    p, q = model.boolean("p"), model.boolean("q")
    coin = model.chance(0.7)
    model.action("apart", {p: model.chance(0.7), q: model.chance(0.5)})
    model.action("together", {p: coin, q: ~coin})
    model.action("follow", {p: coin, q: p.next})
    model.action("listed", [(0.1, {p: True, "q": True}), (0.2, {p: True}), (0.7, {})])
    mdp = model.build()
    assert outcomes(mdp, "apart", False, False)[True, True] == Fraction(35, 100)
    assert not mdp.action("apart").transition.draws
    assert outcomes(mdp, "together", False, False) == dict(zip([(True, False), (False, True)], tenths(7, 3)))
    assert outcomes(mdp, "follow", False, False) == dict(zip([(True, True), (False, False)], tenths(7, 3)))
    assert outcomes(mdp, "listed", False, False) == dict(
        zip([(True, True), (True, False), (False, False)], tenths(1, 2, 7))
    )


def test_common_effects_hold_wherever_an_action_is_silent():
    model = Builder()
    x, y = model.integer("x", 0, 2), model.boolean("y")
    model.always({x: (x + 1) % 3, y: ~y})
    model.action("wait")
    model.action("reset", [(0.4, {x: 0}), (0.6, {})])
    mdp = model.build()
    assert outcomes(mdp, "wait", 1, False) == {(2, True): 1}
    assert outcomes(mdp, "reset", 1, False) == dict(zip([(0, True), (2, True)], tenths(4, 6)))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: 3 - x * y + 2 * x - y,
        lambda x, y: (x + y) * (x - 1) / 4,
        lambda x, y: x // y + x % y + 7 // y + 7 % y,
        lambda x, y: abs(x) ** y + y**2 + 2**y,
        lambda x, y: (x < y) + 2 * (x >= 0) + 4 * (x >= 1) + 8 * (x != y) + 16 * (x == y),
        lambda x, y: ((x > 0) & (y > 1)) | ((x == -2) ^ (y == 3)),
        lambda x, y: np.float64(0.5) * -x + np.int64(2) * y,
    ],
)
def test_operators_mean_what_they_do_in_python(formula):
    model = Builder()
    model.action("a", reward=formula(model.integer("x", -2, 2), model.integer("y", 1, 3)))
    mdp = model.build()
    for state in flat.states(mdp):
        assert flat.choices(mdp, state)["a"][0] == formula(*state)


def test_labels_can_be_tested_mapped_and_passed_to_python():
    model = Builder()
    sky = model.enumerated("sky", ["sun", "rain", "snow"])
    earned = (
        sky.map({"sun": 1, "rain": 2, "snow": 3}) + 10 * sky.isin(["rain", "snow"]) + 100 * apply(len, sky)
    )
    model.action("a", {sky: where(sky == "sun", model.uniform(["rain", "snow"]), "sun")}, reward=earned)
    mdp = model.build()
    assert flat.choices(mdp, ("sun",))["a"] == (301, {("rain",): 0.5, ("snow",): 0.5})
    assert flat.choices(mdp, ("snow",))["a"] == (413, {("sun",): 1})


def test_a_reward_on_next_values_is_its_expectation():
    model = Builder()
    x = model.integer("x", 0, 5)
    gain = model.choice({0: 0.5, 2: 0.5})
    model.action("a", {x: (x + gain).clip(0, 5)}, reward=x.next * gain)
    model.action("b")
    model.reward(100 * x.next)
    choices = flat.choices(model.build(), (4,))
    assert (choices["a"][0], choices["b"][0]) == (5 + 450, 400)


def test_parameters_stay_open_until_the_model_is_solved():
    model = Builder(horizon=1)
    won = model.boolean("won", initial=False)
    model.action(
        "play", {won: model.chance(1 - model.parameter("risk", 0.3))}, cost=model.parameter("fee", 1)
    )
    model.goal(won, reward=model.parameter("prize", 10))
    mdp = model.build()
    assert mdp.parameters == {"risk": Fraction(3, 10), "fee": 1, "prize": 10}
    assert madd.solve(mdp).value == pytest.approx(6)
    assert madd.solve(mdp.bind({"risk": 0.5, "prize": 4})).value == pytest.approx(1)


def test_a_start_can_be_correlated_or_weighted():
    def start(given):
        model = Builder()
        x, y = model.integer("x", 0, 2), model.boolean("y")
        model.action("a")
        model.initial(given(x, y))
        return flat.initial(model.build())

    listed = start(lambda x, y: [(0.2, {x: 0, y: True}), (0.8, {x: 2, y: False})])
    assert listed == dict(zip([(0, True), (2, False)], tenths(2, 8)))
    assert start(lambda x, y: x * y) == {(1, True): Fraction(1, 3), (2, True): Fraction(2, 3)}
    with pytest.raises(madd.InputError, match="'y' needs a first value"):
        start(lambda x, y: {x: 0})


def test_undefined_values_do_no_harm_where_they_are_not_used():
    model = Builder()
    x = model.integer("x", 0, 3, initial=1)
    model.action("down", {x: x - model.chance(1 / x)}, when=x > 0, reward=6 / x)
    model.action("up", {x: x + model.choice({1: 1, 9: 0})})
    model.goal(x == 3)
    assert flat.choices(model.build(), (2,)) == {"down": (3, {(1,): 0.5, (2,): 0.5}), "up": (0, {(3,): 1})}


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda m, x, c: m.action("a", {x: x + 1}), "action 'a': variable 'x': .* found 4, where x is 3"),
        (lambda m, x, c: m.action("a", {x: x - m.chance(0.1)}, when=x < 2), "'x': .* found -1, where x is 0"),
        (lambda m, x, c: m.action("a", {c: "blue"}), "action 'a': variable 'c': .* red, green, found blue"),
        (
            lambda m, x, c: m.action("a", {x: m.chance(x / 2)}),
            "action 'a': variable 'x': .* 1.5, where x is 3",
        ),
        (lambda m, x, c: m.action("a", [(0.5, {x: 0}), (0.4, {x: 1})]), "action 'a': .* sum of 0.9"),
        (lambda m, x, c: m.action("a", [(0.5, {}), (0.4, {})]), "action 'a': .* sum of 0.9"),
        (lambda m, x, c: m.action("a", {x: m.chance(m.parameter("p", 2))}), "action 'a': variable 'x': .* 2"),
        (lambda m, x, c: m.action("a", reward=1 / x), "action 'a': its reward: 1 / 0 .* where x is 0"),
        (lambda m, x, c: m.action("a", reward=5 // x), "5 // 0 is undefined"),
        (lambda m, x, c: m.action("a", reward=(x - 1) ** 0.5), r"\(-1\) \*\* 0.5 is undefined"),
        (lambda m, x, c: m.action("a", reward=x % m.parameter("p", 2)), "'%' cannot take an open parameter"),
        (lambda m, x, c: m.action("a", reward=c), "action 'a': its reward: expected a number"),
        (lambda m, x, c: m.action("a", {"y": 1}), "action 'a': unknown variable 'y'"),
        (lambda m, x, c: m.action("a", {x: x.next}), "action 'a': the next values of x"),
        (lambda m, x, c: m.action("a", when=m.chance(0.5)), "action 'a': its precondition: .* chance"),
        (lambda m, x, c: m.action("a", when=Builder().boolean("z")), "'z' belongs to another builder"),
        (lambda m, x, c: c == "gren", "did you mean 'green'"),
        (lambda m, x, c: 0 < x < 2, "no single truth value"),
        (lambda m, x, c: m.action("a", when=x > m.parameter("p", 1)), "its precondition: .* open parameter"),
        (lambda m, x, c: m.boolean("x"), "declared twice"),
        (lambda m, x, c: m.integer("y", 3, 1), "variable 'y': expected a range"),
        (lambda m, x, c: None, "no action"),
    ],
)
def test_mistakes_are_named(declare, message):
    model = Builder()
    with pytest.raises(madd.InputError, match=message):
        declare(model, model.integer("x", 0, 3), model.enumerated("c", ["red", "green"]))
        model.build()


def test_a_sum_of_rewards_stays_a_sum():
    model = Builder()
    model.action("a")
    model.reward(sum(2**i * model.boolean(f"b{i}") for i in range(60)) / 2)
    assert sum(term.size for term in model.build().reward) == 3 * 60


@pytest.mark.parametrize(
    "slip",
    [lambda n, p: n >= 2 & p, lambda n, p: ~n == 2, lambda n, p: where(0.3, p, ~p), lambda n, p: p & -2],
)
def test_a_number_in_the_place_of_a_condition_is_refused(slip):
    model = Builder()
    with pytest.raises(madd.InputError, match="expected a condition"):
        slip(model.integer("n", 0, 3), model.boolean("p"))


def test_labels_and_named_rewards_answer_their_own_queries():
    model = Builder()
    x = model.integer("x", 0, 4, initial=0)
    model.action("walk", {x: x + 1}, when=x < 4, rewards={"time": -3})
    model.action("drive", {x: (x + 2 * model.chance(0.5)).minimum(4)}, rewards={"time": -1, "fuel": -2})
    model.reward(x - x.next, name="fuel")
    model.label("there", x == 4)
    mdp = model.build()
    costs = [madd.solve(mdp, objective="goal-cost", goal="there", reward=x).value for x in ("time", "fuel")]
    assert costs == pytest.approx([4, 4])
    assert madd.solve(mdp, goal="there", horizon=2).value == pytest.approx(0.25)


def test_wide_expressions_are_checked_without_their_diagrams():
    model = Builder()
    x, y, z = (model.integer(name, 0, 999) for name in "xyz")
    model.action("a", {x: (x + y + z).minimum(999)}, reward=x * y * z / (z + 1))
    with madd.limits(seconds=20):  # each diagram has a billion edges
        assert model.build().states == 10**9


def test_a_function_is_applied_at_once_and_keeps_a_chance_shared():
    model = Builder()
    x, coin = model.integer("x", 0, 3), model.chance(0.3)
    price = model.enumerated("price", [0.1, 0.2])
    for k in (1, 2):
        added = apply(lambda n, heads: min(n + k * heads, 3), x, coin)  # noqa: B023
        model.action(f"add{k}", {x: added, price: (1 + coin) / 10}, reward=price * 3 == 0.3)
    choices = flat.choices(model.build(), (0, 0.1))
    assert choices["add1"] == (1, dict(zip([(0, 0.1), (1, 0.2)], tenths(7, 3))))
    assert choices["add2"] == (1, dict(zip([(0, 0.1), (2, 0.2)], tenths(7, 3))))


def test_a_condition_on_a_long_sum_has_a_small_diagram():
    model = Builder()
    flags = [model.boolean(f"b{i}") for i in range(500)]
    model.action("a", when=sum(flags) <= 2)
    (holds,) = work.attempt(work.SECOND, lambda: model.build().actions[0].precondition)
    assert [holds({f"b{i}": i % step == 1 for i in range(500)}) for step in (250, 200)] == [1, 0]
