import csv
import json
import math
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest

import madd
from madd.model.building.builder import Builder
from madd.model.building.quantities import where
from madd.policies.simulation import simulate
from madd.solving.evaluation import evaluate
from tests import flat
from tests.mdp.drawn import PROBLEMS, drawn_model
from tests.mdp.test_tables import follow

problems = pytest.mark.parametrize("problem", PROBLEMS, ids=str)


def any_policy(mdp, seed):
    pick = random.Random(seed)
    return {
        state: pick.choice(list(each)) for state in flat.states(mdp) if (each := flat.choices(mdp, state))
    }


def brute_value(mdp, tables, objective, horizon=None, discount=1):
    """The value of taking the tables in turn, by powers of explicit matrices."""
    index = {state: i for i, state in enumerate(flat.states(mdp))}
    goal = np.array([flat.is_goal(mdp, state) for state in index])
    going = np.array([state in tables[0] for state in index])
    start = np.array([float(flat.initial(mdp).get(state, 0)) for state in index])
    payoff = goal * {"reward": float(mdp.goal_reward), "goal-probability": 1.0}.get(objective, 0.0)
    steps = []
    for table in tables:
        matrix, earned = np.zeros((len(index), len(index))), payoff.copy()
        for state, action in table.items():
            reward, successors = flat.choices(mdp, state)[action]
            earned[index[state]] = {"goal-probability": 0, "goal-steps": -1}.get(objective, reward)
            for successor, p in successors.items():
                matrix[index[state], index[successor]] = discount * p
        steps.append((matrix, earned))
    if horizon is not None:
        final = [float(sum(term(flat.named(mdp, state)) for term in mdp.final_reward)) for state in index]
        value = np.where(going, np.array(final) * (objective == "reward"), payoff)
        for step in reversed(range(horizon)):
            matrix, earned = steps[step % len(steps)]
            value = earned + matrix @ value
        return start @ value
    matrix, value = steps[0]
    for _ in range(24):
        matrix, value = matrix @ matrix, value + matrix @ value
    if objective in ("goal-steps", "goal-cost"):
        return -start @ value if brute_value(mdp, tables, "goal-probability") > 1 - 1e-9 else math.inf
    return start @ value if start @ value > -1e4 else -math.inf


@problems
def test_any_policy_gets_its_brute_force_value(problem):
    for seed in range(6):
        mdp = drawn_model(seed, problem)
        tables = [any_policy(mdp, seed), any_policy(mdp, seed + 100)]
        expected = brute_value(mdp, tables[:1], **problem)
        for policy in (tables[0], lambda state, table=tables[0]: table[tuple(state.values())]):
            found = evaluate(mdp, policy, **problem)
            assert found.value == pytest.approx(expected, abs=found.error_bound + 1e-7)
            assert found.error_bound <= 1e-6
        if "horizon" in problem:
            found = evaluate(
                mdp, lambda state, step, both=tables: both[step % 2][tuple(state.values())], **problem
            )
            assert found.value == pytest.approx(brute_value(mdp, tables, **problem))


@problems
def test_the_optimal_policy_has_the_optimal_value_also_after_loading(tmp_path, problem):
    for seed in range(4):
        mdp = drawn_model(seed, problem)
        found = madd.solve(mdp, **problem)
        found.policy.save(tmp_path / "p.json")
        loaded = madd.Policy.load(tmp_path / "p.json")
        assert evaluate(mdp, found).value == pytest.approx(found.value, abs=2e-6)
        assert evaluate(mdp, loaded, **problem).value == pytest.approx(found.value, abs=2e-6)
        rows = np.array(list(np.ndindex(*(x.arity for x in mdp.variables))))
        for step in range(found.horizon or 1):
            assert np.array_equal(
                loaded.at_step(step).at(rows), found.policy.at_step(step).at(rows), equal_nan=True
            )
        assert loaded.to_json() == json.loads((tmp_path / "p.json").read_text())


@problems
def test_the_simulated_interval_holds_the_exact_value(problem):
    for seed in range(5):
        mdp = drawn_model(seed, problem)
        policy = any_policy(mdp, seed)
        low, high = simulate(mdp, policy, episodes=400, confidence=0.9999, max_steps=100, **problem).interval
        assert low - 1e-6 <= brute_value(mdp, [policy], **problem) <= high + 1e-6


def walk(**terms):
    """From 0 to the goal 3. Stepping costs 1 and works half the time; a jump from 1 costs 5."""
    model = Builder(**terms)
    x = model.integer("x", 0, 3, initial=0)
    model.action("step", {x: x + model.chance(0.5)}, cost=1)
    model.action("jump", {x: 3}, when=x == 1, cost=5)
    model.action("wait")
    model.goal(x == 3)
    return model.build(), x


def test_a_name_a_diagram_and_a_start_can_be_given():
    mdp, x = walk(objective="goal-cost")
    assert evaluate(mdp, "step").value == pytest.approx(6)
    assert evaluate(mdp, "step", start={"x": 2}).value == pytest.approx(2)
    assert evaluate(mdp, where(x == 1, "jump", "step").diagram).value == pytest.approx(7)
    assert evaluate(mdp, "wait").value == math.inf
    everywhere = evaluate(mdp, {0: "step", 1: "jump", 2: "step"}, all_states=True)
    assert [everywhere.values(i) for i in range(4)] == pytest.approx([7, 5, 2, 0], abs=1e-6)


def test_a_stepwise_policy_is_evaluated_without_a_backup_of_all_steps_for_each(monkeypatch):
    monkeypatch.delattr("madd.solving.explicit.backups.Explicit.backup")
    model = Builder(horizon=300)
    lit = model.boolean("lit", initial=False)
    model.action("toss", {lit: model.chance(0.25)})
    model.action("cash", reward=lit)
    found = evaluate(model.build(), lambda _, step: "cash" if step % 2 else "toss")
    assert abs(found.value - 37.5) <= found.error_bound < 1e-6
    assert found.values(True, step=297) == pytest.approx(1.25)


def test_a_stepwise_policy_has_values_for_all_first_states():
    found = evaluate(walk(horizon=2)[0], lambda _, step: ["wait", "step"][step], all_states=True)
    assert (found.min, found.max, found.mean, found.values(1, step=1)) == (-1, 0, -0.75, -1)


def test_a_policy_may_read_a_variable_that_the_model_ignores():
    model = Builder(discount=0.5)
    odd = model.boolean("odd", initial=False)
    model.always({odd: ~odd})
    model.action("earn", reward=3)
    model.action("rest")
    for policy in (where(odd, "earn", "rest").diagram, {False: "rest", True: "earn"}):
        assert evaluate(model.build(), policy).value == pytest.approx(2)


@pytest.mark.parametrize("follow", [evaluate, simulate])
@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("jump", "picks 'jump', which does not apply, in a state that it reaches at step 0: x=0"),
        ({0: "step", 1: "step", 2: "jump"}, "picks 'jump'.*x=2"),
        ({0: "step"}, "gives no action .*x=1"),
        ("stepp", "did you mean 'step'"),
        (3.5, "expected a policy"),
    ],
)
def test_a_policy_that_cannot_be_followed_is_refused(follow, policy, message):
    with pytest.raises(madd.InputError, match=message):
        follow(walk()[0], policy)


def test_a_policy_is_asked_only_where_it_leads():
    mdp, _ = walk()
    assert evaluate(mdp, lambda state: {0: "step", 1: "jump"}[state["x"]]).value == pytest.approx(-7)
    assert evaluate(mdp, {0: "step"}, horizon=1).value == -1
    with pytest.raises(madd.InputError, match="covers 2 steps"):
        evaluate(mdp, madd.solve(mdp, horizon=2).policy, horizon=3)


def test_a_policy_carries_over_to_a_model_declared_in_another_order():
    mdp, _ = walk(objective="goal-cost")
    other = Builder(objective="goal-cost")
    other.boolean("extra", initial=True)
    x = other.enumerated("x", [3, 2, 1, 0], initial=0)
    other.action("wait")
    other.action("step", {x: x + 1}, cost=1)
    other.goal(x == 3)
    assert evaluate(other.build(), madd.solve(mdp).policy).value == pytest.approx(3)


def test_intervals_have_their_stated_confidence_and_seeds_repeat():
    mdp, _ = walk()
    runs = [simulate(mdp, "step", episodes=200, seed=seed, confidence=0.8) for seed in range(100)]
    assert 70 <= sum(run.interval[0] <= -6 <= run.interval[1] for run in runs) <= 90
    assert (simulate(mdp, "step", episodes=200).returns == runs[0].returns).all()


def test_random_is_uniform_over_the_actions_that_apply():
    model = Builder(horizon=1)
    x = model.integer("x", 0, 1, initial=0)
    for i in range(60):
        model.action(f"a{i}", when=x == int(i > 2), reward=i)
    returns = simulate(model.build(), "random", episodes=6000).returns
    assert np.bincount(returns.astype(int)) == pytest.approx([2000] * 3, abs=150)


def test_episodes_that_are_cut_off_widen_the_interval():
    mdp, _ = walk()
    steps = simulate(mdp, "step", objective="goal-steps", max_steps=4)
    assert steps.unfinished == round(1000 * (1 - steps.goal_rate)) > 0
    assert steps.interval[0] < 4 and steps.interval[1] == math.inf
    assert simulate(mdp, "step", objective="goal-probability", max_steps=4).interval[1] == 1
    stuck = simulate(mdp, "wait", objective="goal-probability")
    assert (stuck.unfinished, stuck.interval) == (0, (0, pytest.approx(1 - 0.025**0.001)))
    assert simulate(mdp, "wait", objective="goal-steps").mean == math.inf


def test_a_model_without_a_start_is_simulated_from_all_states():
    low, high = simulate(replace(walk()[0], initial=None), "step", episodes=4000, confidence=0.999).interval
    assert -3.3 < low < -3 < high < -2.7


@pytest.mark.parametrize("seed", range(5))
def test_rules_and_rows_give_the_policy(tmp_path, seed):
    mdp = drawn_model(seed, PROBLEMS[2])
    policy = madd.solve(mdp, discount=0.8).policy
    policy.save(tmp_path / "p.txt")
    policy.save(tmp_path / "p.csv")
    rules = (tmp_path / "p.txt").read_text()
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    for state in (flat.named(mdp, state) for state, choices in flat.explore(mdp).items() if choices):
        assert follow(rules, state) in policy.best_actions(state)
        fitting = [
            row for row in rows if all(row.get(x, "") in ("", str(v).lower()) for x, v in state.items())
        ]
        assert [row["action"] for row in fitting] == [policy(state)]


def test_text_in_a_table_is_no_formula(tmp_path):
    model = Builder(horizon=3)
    x = model.enumerated("@x", ["+a", -1])
    model.action("=1+1", when=x == -1)
    model.action("b", when=x != -1)
    madd.solve(model.build()).policy.save(tmp_path / "p.csv")
    lines = (tmp_path / "p.csv").read_text().splitlines()
    assert sorted(lines) == ["0,2,'+a,b", "0,2,-1,'=1+1", "first step,last step,'@x,action"]


@pytest.mark.parametrize(
    "change",
    [
        {"format": "other"},
        {"version": 2},
        {"horizon": -1},
        {"horizon": True},
        {"actions": ["step", "step", "wait"]},
        {"actions": [[], 1, 2]},
        {"variables": [{"name": "x", "values": [{}]}]},
        {"nodes": [[0, -1, -1, -1]]},
        {"nodes": [[0, 0, -1, -1, -1]]},
        {"nodes": [[0, -9, -1, -1, -1]]},
        {"nodes": [[1, -1, -1, -1, -1]]},
        {"nodes": [[]]},
        {"steps": []},
        {"steps": [[0, 99]]},
        {"steps": [[0, 0], [1, 0]]},
    ],
    ids=str,
)
def test_a_damaged_file_is_refused(tmp_path, change):
    path = tmp_path / "p.json"
    madd.solve(walk(objective="goal-cost")[0]).policy.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(madd.InputError, match=r"p\.json: .*expected"):
        madd.Policy.load(path)


@pytest.mark.parametrize("horizon", [0, 1, 200])
def test_a_model_without_variables_works_at_any_horizon(tmp_path, horizon):
    model = Builder(horizon=horizon)
    model.action("earn", reward=2)
    mdp = model.build()
    madd.solve(mdp).policy.save(tmp_path / "p.json")
    policy = madd.Policy.load(tmp_path / "p.json")
    assert evaluate(mdp, policy).mean == simulate(mdp, policy, episodes=2).mean == 2 * horizon


@pytest.mark.parametrize("name", ["pumps", "greenhouse", "warehouse", "kettle"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_results_can_be_sent_to_another_process(name, symbolic, tmp_path):
    mdp = madd.load(f"example:{name}")
    found = (
        madd.solve(mdp, horizon=3, all_states=True, method="symbolic")
        if symbolic
        else madd.solve(mdp, kb=madd.KnowledgeBase())
    )
    found.policy.save(tmp_path / "policy.json")
    for result in (found.policy, found.values, madd.Policy.load(tmp_path / "policy.json")):
        assert result.diagram() == pickle.loads(pickle.dumps(result)).diagram()
    for result in (found, madd.evaluate(mdp, found)):
        copy = pickle.loads(pickle.dumps(result))
        assert (copy.value, copy.values.diagram()) == (result.value, result.values.diagram())


def test_states_and_actions_are_taken_in_every_form():
    mdp = madd.load("example:pumps")
    found, start = madd.solve(mdp), mdp.initial_state
    assert found.q_values(tuple(start.values())) == found.q_values(start)
    assert madd.evaluate(mdp, lambda _: mdp.actions[1]).value == madd.evaluate(mdp, mdp.actions[1].name).value
