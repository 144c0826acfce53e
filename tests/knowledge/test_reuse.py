"""What a knowledge base that starts from a file alone can reuse."""

from dataclasses import replace

import pytest
from gmpy2 import mpq

import madd
from benchmarks.reuse import with_action_replaced
from madd.meta.knowledge_base import encoding
from madd.meta.knowledge_base.database import Database
from madd.model.dbn import DBN
from madd.model.deferred import is_deferred
from madd.runtime import limits
from tests import flat
from tests.cases import models
from tests.knowledge.support import entries, names_in, solve, sql
from tests.mdp import generate
from tests.similarity.models import disguised, grid, rings
from tests.support import answer


@pytest.mark.parametrize("seed", range(15))
def test_a_solved_model_is_solved_again_without_computing(route, seed, tmp_path):
    mdp = generate.model(seed, horizon=3)
    cold, _ = solve(mdp, tmp_path / "kb", all_states=True)
    warm, trouble = solve(mdp, tmp_path / "kb", all_states=True)
    assert (warm.route, warm.value, warm.mean, warm.action) == (route, cold.value, cold.mean, cold.action)
    assert cold.abr.computed > 0 == warm.abr.computed and not trouble
    assert names_in(tmp_path) == ["kb"]


@pytest.mark.parametrize("seed", range(25))
def test_a_disguised_copy_computes_nothing_and_answers_in_its_own_names(route, seed, tmp_path):
    mdp = generate.model(seed, horizon=3)
    mdp = replace(mdp, initial=DBN.certain({x: x.values[-1] for x in mdp.variables}))
    copy = disguised(mdp, seed)
    solve(mdp, tmp_path / "kb", all_states=True)
    found, trouble = solve(copy, tmp_path / "kb", all_states=True)
    assert (found.route, found.abr.computed, trouble) == (route, 0, [])
    assert found.mdp is copy and found.problem.mdp.variables == copy.variables

    truth, later = (flat.optimal_reward(copy, steps, starts=flat.states(copy)) for steps in (3, 2))
    values, policy = found.values.diagram(), found.policy.diagram()
    assert found.value == pytest.approx(flat.initial_value(copy, truth))
    assert found.action == found.policy(copy.initial_state)
    for x in (*values.variables, *policy.variables):
        assert (x.number, x.values) == (copy.variable(x).number, copy.variable(x).values)
    for state in flat.states(copy):
        here = flat.named(copy, state)
        q = {
            name: float(reward + sum(p * later[t] for t, p in outcomes.items()))
            for name, (reward, outcomes) in flat.choices(copy, state).items()
        }
        assert values(here) == found.values(here) == pytest.approx(truth[state])
        assert found.values(here, 1) == pytest.approx(later[state])
        assert found.q_values(here) == pytest.approx(q)
        assert policy(here) == found.policy(here)
        assert q[policy(here)] == pytest.approx(truth[state]) if q else policy(here) is None


@pytest.mark.parametrize("horizon", [1, 2, 30])
@pytest.mark.parametrize("seed", range(8))
def test_reachable_states_are_reused_by_a_copy_whether_or_not_the_horizon_cuts_them(horizon, seed, tmp_path):
    mdp = grid(3, 3, one_hot=seed % 2, start=(0, 1)) if seed < 2 else generate.model(seed)
    solve(mdp, tmp_path / "kb", horizon=horizon)
    copy = disguised(mdp, seed)
    found, trouble = solve(copy, tmp_path / "kb", horizon=horizon)
    assert (found.abr.computed, trouble) == (0, [])
    assert found.value == pytest.approx(flat.initial_value(copy, flat.optimal_reward(copy, horizon)))


def test_a_copy_with_a_goal_gets_a_policy_that_reaches_it(tmp_path):
    mdp = grid(3, 2, one_hot=False)
    mdp = replace(mdp, goal=mdp.reward, horizon=None, objective="goal-steps")
    solve(mdp, tmp_path / "kb")
    copy = disguised(mdp, 3)
    found, _ = solve(copy, tmp_path / "kb")
    assert found.abr.computed == 0 and found.value == pytest.approx(3 / 0.9)
    for state, choices in flat.explore(copy).items():
        if choices:
            _, outcomes = choices[found.policy(flat.named(copy, state))]
            after = sum(p * found.values(flat.named(copy, t)) for t, p in outcomes.items())
            assert found.values(flat.named(copy, state)) == pytest.approx(1 + float(after))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("failure", [mpq(1, 7), mpq(3, 4)])
def test_a_copy_with_other_numbers_computes_nothing_and_keeps_its_numbers(failure, seed, tmp_path):
    solve(rings(2, 3), tmp_path / "kb")
    copy = disguised(rings(2, 3, failure=failure, cost=3), seed)
    found, _ = solve(copy, tmp_path / "kb")
    assert found.abr.computed == 0 and found.value == pytest.approx(madd.solve(copy).value, abs=1e-12)


def test_a_model_that_only_looks_alike_is_solved_for_itself(tmp_path):
    solve(rings(8), tmp_path / "kb")
    found, trouble = solve(rings(4, 4), tmp_path / "kb")
    assert (found.value, found.abr.computed, trouble) == (madd.solve(rings(4, 4)).value, 1, [])
    for mdp in (rings(8), rings(4, 4)):
        assert solve(disguised(mdp), tmp_path / "kb")[0].abr.computed == 0


def test_starts_that_reach_different_states_do_not_displace_each_other(tmp_path):
    mdp = grid(3, 2, one_hot=False)
    mdp = replace(mdp, actions=mdp.actions[:1])
    starts = [replace(mdp, initial=DBN.certain(dict(zip(mdp.variables, (0, y))))) for y in (0, 1)]
    assert [solve(each, tmp_path / "kb")[0].abr.computed for each in starts * 2] == [1, 1, 0, 0]


def test_the_file_holds_no_names_and_no_numbers(route, tmp_path):
    solve(rings(3, failure=mpq(123457, 10**6), cost=987654), tmp_path / "kb", all_states=True)
    data = b"".join(entry.data[0].tobytes() for entry in entries(tmp_path / "kb"))
    assert data and not any(word in data for word in (b"up0", b"restart", b"rings", b"123457", b"987654"))


def test_reuse_from_a_file_is_counted_at_its_order_and_needs_no_closing(tmp_path):
    def add(*names):
        p, q = madd.Manager().variables(*names)
        kb = madd.KnowledgeBase(tmp_path / "kb")
        abr = kb.apply("+", p.ite(1, 2), q.ite(10, 20))
        assert sorted(abr([1, 2], [10, 20])) == [11, 12, 21, 22]
        return kb.counts.computed, kb.counts.second_order, kb.counts.third_order

    assert [add("p", "q"), add("p", "q"), add("wet", "cold")] == [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
    assert sql(tmp_path / "kb", "SELECT uses FROM entries WHERE seconds > 0") == [(2,)]


def test_solve_takes_the_knowledge_base_in_use_and_else_keeps_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mdp = rings(3)
    assert [madd.solve(mdp).abr.computed for _ in range(2)] == [1, 1] and not names_in(tmp_path)
    with madd.KnowledgeBase("kb").in_use():
        assert [madd.solve(mdp).abr.computed for _ in range(2)] == [1, 0]
        assert solve(mdp, "kb")[0].abr.computed == 0


def test_what_does_not_fit_in_memory_still_reaches_the_file(tmp_path):
    kb = madd.KnowledgeBase(tmp_path / "kb", max_bytes=0)
    assert [madd.solve(rings(3), kb=kb).abr.computed for _ in range(2)] == [1, 0] and not len(kb)


def test_game_of_life_4_serves_5_and_6_in_new_processes_and_a_disguised_copy(tmp_path):
    path = tmp_path / "kb"
    assert solve(madd.load("ippc2011:GameOfLife:4"), path)[0].abr.computed == 1
    for number in (5, 6):
        found = answer("solve", f"ippc2011:GameOfLife:{number}", "--kb", path)
        copy, _ = solve(disguised(madd.load(f"ippc2011:GameOfLife:{number}"), number), path)
        assert found["abr"]["computed"] == copy.abr.computed == 0
        assert copy.value == pytest.approx(found["value"], abs=1e-9)
        assert copy.value == pytest.approx(madd.solve(copy.mdp).value, abs=1e-9)


@pytest.mark.parametrize("route", ["symbolic"], indirect=True)
def test_a_factory_with_one_action_replaced_reuses_the_other_actions(route, shared, tmp_path):
    mdp = madd.load(shared / "corpus/spudd/agrum/factoryB.dat")
    solve(mdp, tmp_path / "kb")
    assert solve(disguised(mdp), tmp_path / "kb")[0].abr.computed == 0
    changed = with_action_replaced(mdp, "glue")

    def regressions(path):
        return sum(entry.kind == "regress" for entry in entries(path))

    # The first backup starts from the reward's structure in both models; later ones differ.
    before = regressions(tmp_path / "kb")
    (helped, _), (alone, _) = (solve(changed, tmp_path / name, horizon=1) for name in ("kb", "empty"))
    assert helped.mean == alone.mean and helped.route == "symbolic"
    assert regressions(tmp_path / "kb") - before == 2  # through the new action, and for the mean
    assert regressions(tmp_path / "empty") > 10


@pytest.fixture
def slow_disk(monkeypatch):
    """On a clock that otherwise stands still, each entry takes an hour to read or write. Lists the hours."""
    hours = []

    def slowed(work):
        return lambda *arguments: (hours.append(1), work(*arguments))[1]

    monkeypatch.setattr(limits, "monotonic", lambda: 3600.0 * len(hours))
    monkeypatch.setattr(Database, "read", slowed(Database.read))
    monkeypatch.setattr(encoding, "encode", slowed(encoding.encode))
    return hours


def test_a_slow_file_counts_against_the_time_limit(slow_disk, tmp_path):
    with pytest.raises(madd.TimeLimit), madd.limits(seconds=60):
        solve(rings(2, 3), tmp_path / "kb")


def test_a_knowledge_base_makes_no_diagrams_for_a_model_that_its_matrices_solve():
    mdp, kb = models.inventory(30), madd.KnowledgeBase()
    assert [madd.solve(mdp, kb=kb).route for _ in range(2)] == ["matrix", "matrix"]
    assert all(is_deferred(action, "transition") for action in mdp.actions)


def test_a_knowledge_base_does_not_refuse_a_model_whose_actions_are_too_many_to_list():
    mdp, quickly = madd.load("ippc2018:AcademicAdvising:20"), madd.ApproximateEngine(seconds=0.01)
    assert madd.solve(mdp, method=quickly, kb=madd.KnowledgeBase()).route == "approximate"
