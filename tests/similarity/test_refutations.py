from dataclasses import replace
from functools import partial
from itertools import permutations

import pytest
from gmpy2 import mpq
from hypothesis import given, settings
from hypothesis import strategies as st

import madd
from madd import compare
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN
from madd.similarity.deciding import lookahead, refutations
from madd.similarity.deciding.profile import Profile
from tests import flat
from tests.similarity import oracle
from tests.similarity.models import disguised, grid, random_model, rings

REFUTATIONS = (
    refutations.by_reward,
    refutations.by_offers,
    partial(refutations.by_first_steps, most=100),
    partial(refutations.by_goal, most=100),
    partial(refutations.by_chances, most=100),
    lookahead.by_lookahead,
    refutations.by_values,
)


def started(mdp, state):
    return replace(mdp, initial=DBN.certain(dict(zip(mdp.variables, state))))


def with_idling(mdp):
    """A bisimilar model that no factored reduction leads to: an action comes again, in some states only."""
    test = Diagram.indicator(mdp.variables[0], mdp.variables[0].values[0])
    again = replace(mdp.actions[0], name="again", precondition=(*mdp.actions[0].precondition, test))
    return replace(mdp, actions=(*mdp.actions, again))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans())
def test_bisimilar_models_are_never_refuted(seed, additive):
    a = random_model(seed)
    if additive:
        costs = [(Diagram.constant(-i),) for i in range(len(a.actions))]
        actions = tuple(replace(each, precondition=(), reward=cost) for each, cost in zip(a.actions, costs))
        a = replace(a, goal=None, actions=actions)
    later = started(a, list(flat.explore(a))[-1])
    others = [madd.minimize(a).mdp, disguised(a, seed)] + [later] * oracle.are_bisimilar(a, later)
    for b in others:
        assert not any(
            each(x, y, "AB") for x, y in permutations(map(Profile, (a, b))) for each in REFUTATIONS
        )


@pytest.mark.parametrize("rows", [2048, 8])
def test_the_ranges_of_the_next_reward_are_those_of_flat_states(rows, monkeypatch):
    monkeypatch.setattr(lookahead, "_ROWS", rows)
    mdp, expected = rings(4, 3), {}
    for state in flat.states(mdp):
        reward, outcomes = flat.choices(mdp, state)["wait"]
        expected.setdefault(reward, []).append(float(sum(p * sum(t) for t, p in outcomes.items())))
    (found,) = lookahead._ranges(Profile(disguised(mdp)), True)
    assert sorted(found.now) == sorted(now for now in expected if now > found.floor)
    assert len(found.now) > 1 and (len(found.now) == 8) == (rows > 8)
    for now, least, greatest in zip(found.now, found.least, found.greatest):
        assert (least, greatest) == pytest.approx((min(expected[now]), max(expected[now])))


def test_bisimilar_models_that_are_too_large_to_list_are_undecided():
    found = compare(rings(24), with_idling(rings(24)))
    assert found.verdict == "undecided"
    assert found.reason.startswith("A has 25 actions and B has 26; so no renaming fits, but merging")
    assert len(found.variables) == 24


def test_starts_of_unequal_value_prove_nothing():
    a, b = grid(8, 8, True), grid(8, 8, False, (7, 7))
    assert compare(a, b).verdict == "homomorphic"
    assert compare(a, b, max_states=20).verdict == "undecided"


@pytest.mark.parametrize(
    ("a", "b", "evidence"),
    [
        ("ippc2011:SysAdmin:9", "ippc2011:SysAdmin:10", "a state whose best reward is 49"),
        ("ippc2011:Traffic:1", "ippc2014:AcademicAdvising:2", "differ by at most 0"),
        ("ippc2011:CrossingTraffic:3", "ippc2011:Navigation:1", "behaves like"),
    ],
)
def test_large_instances_are_told_apart_with_evidence(a, b, evidence):
    found = compare(madd.load(a), madd.load(b))
    assert found.verdict == "different"
    assert evidence in found.reason


def test_a_large_ring_is_not_two_of_half_its_size():
    found = compare(rings(60), disguised(rings(30, 30)))
    assert found.verdict == "different"
    assert "best reward is 30, and after earning that can expect a best reward of 27," in found.reason


def test_models_without_a_start_are_told_apart_on_diagrams():
    a, b = (replace(grid(5, 6, False, slip=slip), initial=None) for slip in (mpq(1, 10), mpq(1, 5)))
    found = compare(a, with_idling(b), max_states=0)
    assert found.verdict == "different"
    assert "over 2 steps is 0.9 from a state that A reaches" in found.reason


@pytest.mark.parametrize(
    ("slip", "pays", "evidence"),
    [
        (mpq(1, 10), 2, "A reaches a goal that pays 1, and B has none that does"),
        (mpq(1, 4), 1, "every probability in B is a multiple of 1/4"),
    ],
)
def test_a_small_model_with_only_a_goal_is_told_from_a_large_one(slip, pays, evidence):
    def aimed(mdp, pays):
        return replace(mdp, reward=(), goal=mdp.reward, goal_reward=pays)

    found = compare(aimed(grid(7, 7, False), 1), aimed(grid(30, 30, False, slip=slip), pays), max_states=100)
    assert found.verdict == "different"
    assert evidence in found.reason
