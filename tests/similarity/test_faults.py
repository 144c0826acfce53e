from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq

import madd
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.similarity.deciding.profile import Profile
from madd.similarity.matching.graph import Graph
from madd.similarity.reducing import bisimulation
from tests.cases.test_compare import lottery
from tests.similarity.models import chain, disguised, grid, rings
from tests.similarity.test_reducing import check_homomorphism
from tests.similarity.test_refutations import with_idling
from tests.support import ctrl_c

RARE = mpq(1, 10**10)


def waiting(*chances):
    """A wait for a failure, with an action for each of these chances of it."""
    failed = Variable("failed")
    tables = (Diagram.table(failed, [Distribution.bernoulli(p), Distribution.certain(1)]) for p in chances)
    return MDP(
        "waiting",
        (failed,),
        tuple(Action(f"wait{i}", DBN({failed: table})) for i, table in enumerate(tables)),
        goal=(Diagram.indicator(failed),),
        initial=DBN.certain({failed: False}),
        objective="goal-probability",
    )


def test_minimising_keeps_an_outcome_however_rare():
    assert madd.solve(madd.minimize(waiting(0, RARE)).mdp).value == 1


def test_a_policy_follows_an_outcome_however_rare():
    found = madd.compare(waiting(RARE, 0), waiting(0, RARE))
    assert (found.verdict, found.actions) == ("isomorphic", {"wait0": "wait1", "wait1": "wait0"})
    assert (found.transfer().value, found.transfer().is_exact) == (1, True)


def test_rounding_in_large_rewards_tells_no_states_apart():
    mdp = rings(7)
    large = (term.map(lambda up: mpq(10**9, 7) + mpq(up, 3)) for term in mdp.reward)
    cancelling = replace(mdp, reward=(*large, Diagram.constant(-(10**9))))
    assert madd.minimize(cancelling).mdp.states == madd.minimize(mdp).mdp.states == 20


def test_a_bisimulation_is_checked_in_pieces(monkeypatch):
    monkeypatch.setattr(bisimulation, "_ENTRIES", 0)
    mdp = rings(6)
    check_homomorphism(mdp, madd.minimize(mdp))
    *_, (partition,) = bisimulation.refinements([Profile(mdp).explored(100)])
    pieces = [each.toarray() for each in bisimulation.transitions([partition])]
    assert len(pieces) > 2
    assert np.hstack(pieces).sum(axis=1) == pytest.approx(1)
    assert madd.minimize(lottery(RARE**3, 2 * RARE**3, 3 * RARE**3)).mdp.states == 6


def test_a_chain_takes_no_round_for_each_link(monkeypatch):
    rounds, step = [], Graph.step
    monkeypatch.setattr(Graph, "step", lambda *arguments: rounds.append(1) or step(*arguments))
    assert madd.compare(chain(200), disguised(chain(200))).verdict == "isomorphic"
    assert len(rounds) < 50


def test_a_path_keeps_the_abstract_results_of_a_transfer(tmp_path):
    madd.compare(rings(3), disguised(rings(3))).transfer(kb=tmp_path / "kb")
    assert madd.solve(rings(3), kb=tmp_path / "kb").abr.computed == 0


def test_workers_obey_the_time_limit():
    models, stopped = [grid(200, 200, False), with_idling(grid(200, 200, False))], []

    class Pool(ThreadPoolExecutor):
        def submit(self, *arguments):
            stopped.append(super().submit(*arguments))
            return stopped[-1]

    with Pool(1) as pool, pytest.raises(madd.TimeLimit), madd.limits(seconds=0.2):
        madd.compare_all(models, executor=pool)
    assert isinstance(stopped[0].exception(), madd.TimeLimit)


def test_ctrl_c_ends_a_comparison_and_the_next_is_right():
    a = grid(200, 200, False)
    with pytest.raises(KeyboardInterrupt), ctrl_c(0.2):
        madd.compare(a, with_idling(a))
    assert madd.compare(grid(3, 3, True), grid(3, 3, False)).verdict == "homomorphic"
