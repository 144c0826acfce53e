"""The aggregate model and the policies that look ahead in it, against brute force."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import madd
import viz
from madd.model.problem import Problem
from madd.model.states import row_of
from madd.policies.lookahead import loops
from madd.policies.lookahead.aggregate import aggregate_of
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.values import DecisionList, FittedValues, Literal, products_program
from madd.policies.policy import LookaheadPolicy
from tests import flat
from tests.cases.models import ring
from tests.mdp.generate import model


def rows(mdp, states):
    return np.array([row_of(mdp.variables, flat.named(mdp, state)) for state in states])


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_one_step_from_one_state_has_the_exact_reward_and_marginals(seed):
    mdp = model(seed, horizon=3)
    aggregate = aggregate_of(Problem.of(mdp))
    for state in flat.states(mdp)[:6]:
        marginals, choices = aggregate.marginals(rows(mdp, [state])), flat.choices(mdp, state)
        going, *legal = loops.run(aggregate.legality, marginals)[:, 0]
        assert [name for name, ok in zip(aggregate.actions, legal) if ok and going] == list(choices)
        for name, (reward, outcomes) in choices.items():
            chosen = np.float32([[each == name] for each in aggregate.actions])
            *following, earned, _ = loops.run(aggregate.step, np.vstack((marginals, chosen)))[:, 0]
            assert earned * aggregate.scale == pytest.approx(float(reward), abs=1e-4)
            if len(mdp.action(name).transition.draws) < 2:  # a draw may depend on another
                exact = aggregate.marginals(rows(mdp, outcomes)) @ np.array(list(outcomes.values()), float)
                assert following == pytest.approx(exact, abs=1e-5)


def fitted(mdp):
    products = (), (Literal(0, 1, 1),), (Literal(1, 0, 0), Literal(2, 1, 1))
    weights = np.array([[1.0, 2.0, -3.0], [0.5, 4.0, 7.0]])
    return FittedValues(products_program(mdp.variables, products), weights, mdp.variables, products)


def test_derivatives_by_the_first_step_are_differences_between_actions():
    mdp = ring(4)
    aggregate, values, random = aggregate_of(Problem.of(mdp)), fitted(mdp), np.random.default_rng(0)
    last, count = loops.Weighted(values.program, values.weights[1]), len(mdp.actions)
    states = np.tile(aggregate.marginals(np.array([[1, 0, 1, 0]])), count)
    plan = random.dirichlet(np.ones(count), 3).astype(np.float32)
    first = np.tile(plan[0, :, None], count)
    inputs = (
        np.vstack((states, x), dtype=np.float32) for x in (first, first + 0.01 * (np.eye(count) - first))
    )
    (worth, slopes), (moved, _) = (
        loops.look_ahead(aggregate.step, last, 0.9, x, plan[1:], True) for x in inputs
    )
    assert (moved - worth) / 0.01 == pytest.approx(slopes[:, 0] - slopes[:, 0] @ plan[0], abs=3e-3)
    assert np.ptp(slopes[:, 0]) > 0.1


def test_fitted_values_are_maximised_in_expectation():
    mdp = ring(4)
    policy = LookaheadPolicy(Lookahead(aggregate_of(Problem.of(mdp)), 1.0, values=fitted(mdp)), 9)

    def value(state):
        return 0.5 + 4 * state[0] + 7 * (not state[1] and state[2])

    for state in flat.states(mdp):
        worth = {
            name: float(reward + sum(p * value(each) for each, p in outcomes.items()))
            for name, (reward, outcomes) in flat.choices(mdp, state).items()
        }
        assert worth[policy(flat.named(mdp, state))] == pytest.approx(max(worth.values()))


def test_the_diagrams_of_fitted_values_add_up_to_them():
    values = fitted(mdp := ring(4))
    for state in (flat.named(mdp, each) for each in flat.states(mdp)):
        assert sum(each(state) for each in values.diagrams(1)) == values(state, 1)
    assert str(values) == "  0.5\n+ up1 ? 0 : (up2 ? 7 : 0)\n+ up0 ? 4 : 0"
    assert "and 1 smaller one" in viz.to_svg(values, top=1)


def test_the_later_steps_of_a_plan_are_random():
    builder = madd.Builder("combination lock", horizon=7)
    at = builder.integer("at", 0, 6)
    for digit in range(3):
        builder.action(f"press {digit}", {at: madd.where((at % 3 == digit) & (at < 6), at + 1, 0)})
    builder.reward(at == 6)
    builder.initial({at: 0})
    mdp = builder.build()
    random = Lookahead(aggregate_of(Problem.of(mdp)), 1.0, depth=7)
    start = np.array([[0]]), random.model.marginals(np.array([[0]])), random.model.ending
    assert random.best(*start, 7)[1] == pytest.approx(3**-5)


def test_the_knowledge_base_supplies_the_expectations_of_known_shapes(tmp_path):
    problems = [Problem.of(ring(n)) for n in (5, 8)]
    for problem, is_first in zip(problems, (True, False)):
        with madd.KnowledgeBase(tmp_path / "kb.sqlite").in_use() as kb:
            aggregate_of(problem)
        assert bool(kb.counts.computed) == is_first != bool(kb.counts.reused)


@pytest.fixture
def stored(tmp_path):
    mdp = ring(4)
    rules = DecisionList(mdp.variables, ((Literal(0, 1, 1),),), np.array([2]))
    policy = LookaheadPolicy(Lookahead(aggregate_of(Problem.of(mdp)), 1.0, 2, fitted(mdp), rules), 5)
    policy.save(path := tmp_path / "policy.json")
    return policy, path


def test_a_stored_policy_acts_alike(stored):
    policy, path = stored
    loaded = madd.Policy.load(path)
    assert [loaded.rules(step) for step in range(5)] == [policy.rules(step) for step in range(5)]
    assert str(loaded) == str(policy)


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (["version"], 2, "version 1"),
        (["depth"], 10**9, "depth"),
        (["scale"], 0, "scale"),
        (["actions"], ["a"], "inputs"),
        (["step", "left", 0], 10**6, "earlier cells"),
        (["step", "right", 0], -1, "right"),
        (["step", "starts", 1], 0, "earlier cells"),
        (["final", "outputs"], [], "outputs"),
        (["rules", 0, 0], [0, 1, 2], "range of its values"),
        (["ruled", 0], 9, "ruled"),
        (["ruled"], [0, 0], "rules"),
        (["legality"], None, "program"),
        (["products", 1, 0], [9, 0, 0], "variable"),
        (["weights", 0], [1], "weights"),
        (["weights", 0, 0], math.nan, ""),
    ],
)
def test_a_damaged_file_is_refused(stored, keys, value, words):
    _, path = stored
    place = document = json.loads(path.read_text())
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(madd.InputError, match=f"policy.json.*{words}"):
        madd.Policy.load(path)
