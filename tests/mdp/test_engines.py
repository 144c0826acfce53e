"""Engines of a user's own, and the portfolio's choice among them, through the public protocol alone."""

import pytest

import madd


class Myopic:
    """Exact for one step from one state: it takes the action that earns most."""

    name, is_exact = "myopic", True

    def objection(self, problem):
        return None if problem.horizon == 1 else "looks only one step ahead"

    def cost(self, problem):
        return madd.Cost(1, len(problem.mdp.actions))

    def solve(self, problem):
        mdp = problem.mdp

        def earned(state):
            legal = [each for each in mdp.actions if all(test(state) for test in each.precondition)]
            return {each.name: sum(term(state) for term in (*mdp.reward, *each.reward)) for each in legal}

        policy = madd.Policy.computed(mdp, lambda state, step: max(earned(state), key=earned(state).get))
        best = float(max(earned(mdp.initial_state).values()))
        return madd.Solution.bounded(problem, policy, best, best)


class Plodding(Myopic):
    """Needs so many seconds of counted work, and then finishes or fails."""

    def __init__(self, name, seconds, expects=None, failure=None):
        self.name, self.seconds, self.expects, self.failure, self.spent = name, seconds, expects, failure, 0

    def cost(self, problem):
        return self.expects or madd.Cost()

    def solve(self, problem):
        for _ in range(round(10 * self.seconds)):
            madd.spend(1e5)
            self.spent += 0.1
        if self.failure:
            raise self.failure
        return super().solve(problem)


class Guessing(Myopic):
    name, is_exact = "guessing", False

    def solve(self, problem):
        found = super().solve(problem)
        mean = problem.sign * found.value
        return madd.Solution.simulated(problem, found.policy, mean, (mean - 1, mean + 1), mean + 0.5)


@pytest.fixture
def shop():
    model = madd.Builder("shop", horizon=1)
    stock = model.integer("stock", 0, 3, initial=2)
    model.action("sell", {stock: stock - 1}, when=stock > 0, reward=5)
    model.action("wait", reward=1)
    model.action("burn", {stock: 0}, cost=2)
    return model.build()


@pytest.mark.parametrize(("direction", "value", "action"), [("greatest", 5, "sell"), ("least", -2, "burn")])
def test_an_engine_of_ones_own_gives_an_ordinary_solution(shop, direction, value, action, tmp_path):
    found = madd.solve(shop, method=Myopic(), direction=direction)
    assert (found.route, found.value, found.action, found.error_bound) == ("myopic", value, action, 0)
    assert madd.solve(shop, direction=direction).value == madd.simulate(shop, found, episodes=3).mean == value
    found.policy.save(tmp_path / "policy.json")
    assert madd.Policy.load(tmp_path / "policy.json")({"stock": 0}) == found.policy({"stock": 0}) != "sell"


def test_an_engine_that_objects_is_passed_over_or_says_why(shop):
    assert madd.solve(shop, horizon=2, method=[Myopic(), "explicit"]).route == "explicit"
    with pytest.raises(madd.InputError, match="the myopic engine looks only one step ahead"):
        madd.solve(shop, horizon=2, method=Myopic())
    with pytest.raises(madd.InputError, match="expected an engine"):
        madd.solve(shop, method=3)


def test_a_quick_engine_overtakes_a_slow_leader_in_one_of_its_turns(shop):
    slow, quick = Plodding("slow", 1000), Plodding("quick", 1, madd.Cost(1))
    assert madd.solve(shop, method=[quick, slow]).route == "quick"
    assert slow.spent == pytest.approx(16)


def test_turns_cost_a_leader_that_finishes_little(shop):
    leader, other = Plodding("leader", 300), Plodding("other", 1000, madd.Cost(1))
    assert madd.solve(shop, method=[leader, other]).route == "leader"
    assert 0 < other.spent < 0.14 * leader.spent


def test_a_leader_is_dropped_for_an_engine_of_known_cost_and_resumed_if_that_fails(shop):
    for failure, winner in ((None, "sure"), (madd.MemoryLimit("full"), "hopeful")):
        engines = Plodding("hopeful", 3), Plodding("sure", 0.5, madd.Cost(5e5, 5e5), failure)
        assert madd.solve(shop, method=engines).route == winner


@pytest.mark.parametrize(("direction", "sign", "value"), [("greatest", 1, 5), ("least", -1, -2)])
def test_an_inexact_engine_answers_when_the_exact_ones_give_up(shop, direction, sign, value):
    assert madd.solve(shop, method=[Guessing(), "explicit"]).route == "explicit"
    hopeless = [Plodding(name, 1, failure=madd.LimitReached(f"{name} gave up")) for name in "ab"]
    with pytest.raises(madd.LimitReached, match="a gave up; then b gave up") as caught:
        madd.solve(shop, method=[*hopeless, Guessing()], direction=direction)
    best, found = caught.value.best, caught.value.solution
    assert best["lower"] <= value <= best["upper"] and found.route == "guessing"
    assert (best["value"], best["interval"]) == (value, (value - 1, value + 1))
    assert 0 <= sign * (best["optimum_bound"] - value) <= 1 / 2


def test_the_limit_that_stopped_an_engine_names_the_error(shop):
    failures = madd.MemoryLimit("full"), madd.LimitReached("gave up")
    with pytest.raises(madd.MemoryLimit, match="full; then gave up"):
        madd.solve(shop, method=[Plodding(str(each), 1, failure=each) for each in failures])


def test_the_first_order_engine_expands_no_diagram():
    mdp = madd.load("example:pumps")
    found = madd.solve(mdp, method="first-order", all_states=True)
    assert found.abr.total == 0 and found.mean == pytest.approx(madd.solve(mdp, all_states=True).mean)


def test_an_engine_with_a_greater_share_gets_its_turn_sooner(shop):
    slow, quick = Plodding("slow", 1000), Plodding("quick", 1, madd.Cost(1, share=0.3))
    assert madd.solve(shop, method=[quick, slow]).route == "quick"
    assert slow.spent == pytest.approx(4)
