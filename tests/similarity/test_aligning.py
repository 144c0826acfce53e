import os
import subprocess
import sys
from dataclasses import replace

import pytest
from gmpy2 import mpq
from hypothesis import given
from hypothesis import strategies as st

import madd
from madd.meta.diagram import Diagram
from madd.similarity.matching.form import Form
from madd.similarity.matching.graph import Graph
from madd.similarity.reuse.aligning import align
from madd.statespace.sources import generator_of
from tests import flat
from tests.similarity.models import disguised, grid, random_model, rings

seeds = st.integers(0, 10**6)


def fingerprint(mdp):
    return Graph(Form.of(mdp)).fingerprint


def behaviour(mdp):
    """All that a model does, by names."""

    def named(state):
        return frozenset(flat.named(mdp, state).items())

    return {
        named(state): {
            action: (reward, {named(successor): p for successor, p in outcomes.items()})
            for action, (reward, outcomes) in flat.choices(mdp, state).items()
        }
        for state in flat.states(mdp)
    }, {named(state): p for state, p in flat.initial(mdp).items()}


def structure(mdp):
    """The key under which the solver keeps a model's backup."""
    return generator_of(mdp).digest


@given(seeds, seeds)
def test_a_disguise_keeps_the_fingerprint_and_aligning_keeps_the_model(seed, disguise):
    mdp = random_model(seed, size=4)
    copy = disguised(mdp, disguise)
    aligned = align(copy, mdp)
    assert fingerprint(copy) == fingerprint(mdp)
    assert behaviour(aligned) == behaviour(copy)
    assert structure(aligned) == structure(mdp)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (rings(4, 3), rings(3, 4, failure=mpq(1, 7), cost=2)),
        (grid(3, 4, True), grid(4, 3, True, slip=mpq(1, 3))),
    ],
)
def test_other_numbers_in_another_order_find_the_abstract_results(first, second):
    second = disguised(second)
    aligned = align(second, first)
    assert structure(second) != structure(first) == structure(aligned)
    assert madd.solve(aligned).value == pytest.approx(madd.solve(second).value, abs=1e-9)


@pytest.mark.parametrize(("file", "instance"), [("sysadmin", "SysAdmin:1"), ("game_of_life", "GameOfLife:2")])
def test_another_format_finds_the_abstract_results(shared, file, instance):
    spudd = madd.load(shared / f"corpus/spudd/ippc2011/{file}_inst_mdp__1.spudd")
    rddl = madd.load(f"ippc2011:{instance}")
    assert fingerprint(spudd) == fingerprint(rddl)
    assert structure(align(rddl, spudd)) == structure(spudd)
    assert madd.solve(align(rddl, spudd)).value == pytest.approx(madd.solve(rddl).value, abs=1e-9)


def test_unlike_models_are_not_aligned():
    assert align(rings(6), rings(3, 3)) is None
    assert fingerprint(rings(6)) != fingerprint(rings(5, 1))


def test_the_fingerprint_is_the_same_in_another_process():
    code = "import madd, tests.similarity.test_aligning as m; print(m.fingerprint(madd.load('example:pumps')).hex())"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == fingerprint(madd.load("example:pumps")).hex()


@given(seeds)
def test_rewards_that_are_written_in_other_terms_stay_the_same_function(seed):
    like, mdp = random_model(seed), random_model(seed, numbers=1)
    doubled = tuple(replace(action, reward=action.reward + mdp.reward) for action in mdp.actions)
    copy = disguised(
        replace(mdp, actions=doubled, reward=(*mdp.reward, mdp.goal_reward + Diagram.constant(1)))
    )
    if aligned := align(copy, like):
        assert behaviour(aligned) == behaviour(copy)
