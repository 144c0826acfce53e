"""What a user sees of planning: verdicts, limits, refusals and the command."""

import gc
import json
import math
from fractions import Fraction
from itertools import count, pairwise

import pytest

import cpp
import madd
from cpp.planning import portfolio
from cpp.planning.curves import Curve
from cpp.planning.greedy import STYLES, Greedy
from cpp.planning.heuristic import Heuristic
from cpp.planning.planner import Certifier
from cpp.planning.shorten import Shortener
from cpp.planning.space import Space
from cpp.planning.symmetry import Symmetry
from madd.meta.numbers import exact
from madd.runtime import limits, progress
from madd.runtime.errors import InputError, MemoryLimit, TimeLimit
from madd.runtime.interpreter import rare_collections
from madd.runtime.work import Meter
from tests.planning.support import bombs, pddl, task_of
from tests.support import answer, run


def errands(places, things):
    """Each thing lies in one of the places of a ring, and must be picked up. One hand holds them all."""
    names, items = [f"p{i}" for i in range(places)], [f"o{i}" for i in range(things)]
    links = " ".join(f"(next {a} {b}) (next {b} {a})" for a, b in zip(names, names[1:] + names[:1]))
    spread = " ".join("(oneof " + " ".join(f"(lies {o} {p})" for p in names) + ")" for o in items)
    return f"""
    (define (domain errands) (:types place thing)
      (:predicates (at ?p - place) (next ?p ?q - place) (lies ?o - thing ?p - place) (held ?o - thing) (dirty))
      (:action go :parameters (?p ?q - place) :precondition (and (at ?p) (next ?p ?q))
        :effect (and (not (at ?p)) (at ?q)))
      (:action wash :effect (not (dirty)))
      (:action sweep :parameters (?p - place) :precondition (at ?p)
        :effect (forall (?o - thing) (when (and (lies ?o ?p) (not (dirty)))
          (and (held ?o) (dirty) (not (lies ?o ?p)))))))
    (define (problem some) (:domain errands) (:objects {" ".join(names)} - place {" ".join(items)} - thing)
      (:init (at p0) {links} {spread}) (:goal (forall (?o - thing) (held ?o))))"""


def test_the_models_own_threshold_is_the_default_unless_a_horizon_is_given():
    found = cpp.plan("example:sandcastle")
    assert (found.threshold, len(found.plan), found.curve) == (Fraction(9, 10), 7, ())
    best = cpp.plan("example:sandcastle", horizon=2)
    assert (best.threshold, best.plan, best.curve) == (
        None,
        ("dig", "build"),
        (0, Fraction(1, 5), Fraction(1, 2)),
    )


@pytest.mark.parametrize(
    ("reading", "plan", "probability"),
    [
        ("lose", "dunk(p1) dunk(p2) dunk(p3)", "729/1000"),  # 0.9 * 0.9 of the mass gets through
        ("skip", "dunk(p1) dunk(p2) dunk(p3)", "104/125"),  # 0.4 + 0.9 * 0.3 + 0.81 * 0.2
        ("certain", "dunk(p1) flush dunk(p2)", "7/10"),
    ],
)
def test_each_reading_of_preconditions_has_its_own_best_plan(reading, plan, probability):
    found = cpp.plan(cpp.load("example:bomb", preconditions=reading), horizon=3)
    assert (found.plan, found.probability) == (tuple(plan.split()), Fraction(probability))


def test_an_agent_learns_from_an_action_that_changes_nothing():
    model = cpp.Model.explicit({"s": "1/3", "t": "2/3"}, {"s": ["p"]}, {"s": {"test": {"s": 1}}})
    found = cpp.plan(model, "K p", threshold="1/3")
    assert (found.plan, found.probability) == (("test",), Fraction(1, 3))
    assert cpp.plan(model, "K p", threshold="1/2").status == "none"


def test_an_epistemic_goal_is_as_easy_as_its_threshold(tmp_path):
    model = pddl(tmp_path, bombs(["1/20"] * 30, 2))
    safe = " & ".join(f"~armed(b{i})" for i in range(30))
    found = cpp.plan(model, f"B({safe}) >= 1/2", shortest=True)
    assert (found.probability, found.optimal) == (1, True)
    assert len(found.plan) == 17 + 15  # 0.95 ** 13 > 1/2 > 0.95 ** 14, and two toilets are free at first


@pytest.mark.parametrize(
    ("model", "goal", "threshold", "bound"),
    [
        ("example:gripper", "BH", "0.96", "19/20"),  # the beliefs are endless, and so a bound is needed
        ("example:gripper", "BH", "0.95", "19/20"),  # approached, but never reached
        ("example:sandcastle", None, 1, 1),
        ("example:sandcastle", "K castle", "0.1", 0),
        ("example:sandcastle", "B(castle) > B(castle)", "0.1", 0),
        ("example:bomb", "armed(p1) & armed(p2)", "0.001", 0),
    ],
)
def test_none_comes_with_a_proof(model, goal, threshold, bound):
    found = cpp.plan(model, goal, threshold=threshold)
    assert (found.status, found.plan, found.probability) == ("none", None, None)
    assert found.upper_bound == Fraction(bound)


def test_thresholds_are_compared_exactly():
    best = cpp.plan("example:sandcastle", horizon=9).probability
    assert len(cpp.plan("example:sandcastle", threshold=best, shortest=True).plan) == 9
    assert len(cpp.plan("example:sandcastle", threshold=best + Fraction(1, 10**40), shortest=True).plan) == 10


@pytest.mark.parametrize("style", STYLES)
def test_each_greedy_search_finds_a_plan_alone(tmp_path, style):
    model = pddl(tmp_path, errands(6, 2))
    task, threshold = task_of(model, None), exact("0.9")
    search = Greedy(Space(task), Heuristic(task), Symmetry(task), style, True, threshold).find(
        threshold, Curve()
    )
    with pytest.raises(StopIteration) as stop:
        for _ in range(10_000):
            next(search)
    assert model.probability([step.name for step in stop.value.value.operators()]) >= threshold


def test_a_search_on_samples_still_returns_a_true_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(portfolio, "FIRST_CAP", 2)
    monkeypatch.setattr(portfolio.Beam, "join", lambda *_: None)
    model = pddl(tmp_path, errands(5, 2))
    for threshold in (Fraction(3, 5), 1):
        found = cpp.plan(model, threshold=threshold)
        assert model.probability(found.plan) == found.probability >= threshold


def test_shortening_drops_detours_and_what_the_threshold_does_not_need(tmp_path):
    task = task_of(pddl(tmp_path, errands(3, 1)), None)
    operators = {operator.name: operator for operator in task.operators}
    plan = "wash sweep(p0) go(p0,p1) go(p1,p2) wash sweep(p2) go(p2,p1) sweep(p1) go(p1,p0)"
    shortener = Shortener(Space(task), [operators[name] for name in plan.split()], exact("2/3"))
    list(shortener.run())
    assert (len(shortener.plan), shortener.probability) == (3, exact("2/3"))


@pytest.mark.parametrize("request_", [{"threshold": 1, "shortest": True}, {"horizon": 14}])
def test_at_a_limit_the_best_plan_and_a_bound_are_given(tmp_path, request_):
    model, reports = pddl(tmp_path, bombs([f"1/{n}" for n in range(2, 20)], 2)), count()

    def listener(doing, done, total):
        if next(reports) == 200:
            raise TimeLimit("enough")

    with progress.listening(listener):
        found = cpp.plan(model, **request_)
    assert (found.status, found.optimal, found.reason) == ("gave-up", False, "enough")
    assert 0 < model.probability(found.plan) == found.probability <= found.upper_bound


def test_a_disjunction_over_many_factors_is_not_multiplied_out(tmp_path):
    model = pddl(tmp_path, bombs(["9/10"] * 40, 1))
    found = cpp.plan(model, " | ".join(f"~armed(b{i})" for i in range(40)), threshold=1)
    assert (len(found.plan), found.optimal) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold from 0 to 1"),
        ({"threshold": "likely"}, "finite number"),
        ({"horizon": -1}, "horizon from 0"),
        ({"horizon": 2.5}, "horizon from 0"),
        ({"horizon": 10**9}, "horizon from 0"),
        ({"goal": "K castel"}, "did you mean 'castle'"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cpp.plan("example:sandcastle", **options)


def test_a_model_without_a_goal_needs_one():
    with pytest.raises(InputError, match="no goal"):
        cpp.plan(cpp.Model.explicit({"s": 1}))


def test_the_command_gives_the_same_plan_whatever_the_hash_seed(tmp_path, monkeypatch):
    model = pddl(tmp_path, errands(4, 2), "certain")
    expected = cpp.plan(model, threshold="2/3")
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        found = answer(
            "cpp", "plan", tmp_path / "task.pddl", "--threshold", "2/3", "--preconditions", "certain"
        )
        assert (found["status"], tuple(found["plan"])) == ("found", expected.plan)
        assert Fraction(found["probability"]) == expected.probability


def test_the_command_prints_the_curve_and_exits_with_3_at_a_limit():
    lines = run("cpp", "plan", "example:sandcastle", "--horizon", 2).stdout.splitlines()
    assert ["plan", "dig", "build"] in map(str.split, lines)
    assert lines[-1].split() == ["2", "0.5"]
    done = run("cpp", "plan", "example:sandcastle", "--time-limit", 0, "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "gave-up")
    assert {"plan", "probability", "optimal", "seconds"} <= json.loads(done.stdout).keys()


def test_many_independent_goals_take_effort_in_proportion_to_their_number(tmp_path):
    def effort(size):
        text = f"""
        (define (domain valves) (:predicates (shut ?v))
          (:action turn :parameters (?v) :effect (probabilistic 9/10 (shut ?v))))
        (define (problem all) (:domain valves) (:objects {" ".join(f"v{i}" for i in range(size))})
          (:init) (:goal (forall (?v) (shut ?v))))"""
        model = pddl(tmp_path, text)
        task = task_of(model, None)
        search = portfolio.Portfolio(task, exact("0.9"), math.inf, False, Certifier(task.goal).probability)
        with (meter := Meter()).counting():
            search.run()
        plan = [step.name for path in search.answer.parts for step in path.operators()]
        assert model.probability(plan) == search.answer.probability >= exact("0.9")
        assert len(plan) <= 4 * size
        return meter.done

    assert effort(200) < 4 * effort(50)


@pytest.mark.parametrize("goal", ["p", "B(p) >= 0.6"])
def test_rare_outcomes_do_not_hold_up_a_proof(goal):
    rare = Fraction(1, 10**9)
    moves = {"s": {"won": rare, "lost": rare, "s": 1 - 2 * rare}, "won": {"won": 1}, "lost": {"lost": 1}}
    model = cpp.Model.explicit({"s": 1}, {"won": ["p"]}, {state: {"a": row} for state, row in moves.items()})
    with madd.limits(60):
        assert cpp.plan(model, goal, threshold="0.6").status == "none"


def test_a_limit_in_the_last_check_of_an_epistemic_goal_is_named(monkeypatch):
    add = Certifier.add

    def interrupted(checker, names):
        if checker.goal.formula == cpp.parse("B(castle) >= 1/2"):
            raise TimeLimit("enough")
        return add(checker, names)

    monkeypatch.setattr(Certifier, "add", interrupted)
    found = cpp.plan("example:sandcastle", "B(castle) >= 1/2")
    assert (found.status, found.reason) == ("gave-up", "enough")


def test_the_search_leaves_room_within_the_memory_limit_for_checking_its_plan(monkeypatch):
    run, confirm, room = portfolio.Portfolio.run, Certifier.confirm, {}

    def search(self):
        room["search"] = limits.allowance()[1]
        run(self)
        raise MemoryLimit("full")

    def check(self, *arguments):
        room["check"] = limits.allowance()[1]
        confirm(self, *arguments)

    monkeypatch.setattr(portfolio.Portfolio, "run", search)
    monkeypatch.setattr(Certifier, "confirm", check)
    with madd.limits(megabytes=4000):
        assert cpp.plan("example:sandcastle", horizon=2).plan == ("dig", "build")
    assert room["search"] + 50 < room["check"] < 4020


def test_searches_that_overlap_leave_the_garbage_collector_as_it_was():
    before, first, second = gc.get_threshold(), rare_collections(), rare_collections()
    for step in (first.__enter__, second.__enter__):
        step()
    assert gc.get_threshold() != before
    for search in (first, second):
        search.__exit__(None, None, None)
    assert gc.get_threshold() == before


def test_a_level_curve_holds_its_number_once():
    curve = cpp.plan("example:gripper", "BH & ~GD", horizon=50).curve
    assert len(curve) == 51 and len(set(map(id, curve))) == len(set(curve))


def test_planning_keeps_the_checkers_work_in_a_knowledge_base():
    kb = madd.KnowledgeBase()
    cpp.plan("example:sandcastle", horizon=2, kb=kb)
    assert kb.counts.computed > 0


@pytest.mark.parametrize(
    ("chance", "shown"), [(1 - Fraction(1, 10**50), "0.999999"), (Fraction(1, 10**400), "1e-400")]
)
def test_rounding_never_shows_a_plan_as_certain_or_hopeless(chance, shown):
    model = cpp.Model.explicit({"s": 1}, {"t": ["p"]}, {"s": {"a": {"t": chance, "u": 1 - chance}}})
    assert repr(cpp.plan(model, "p", horizon=1)) == f"PlanResult(found, 1 step, probability {shown}, optimal)"
    assert f"about {shown}" in repr(model.verify("a", "p"))


def test_a_first_belief_that_is_too_large_to_list_is_sampled(tmp_path):
    lamps = [f"l{i}" for i in range(30)]
    clauses = " ".join(f"(or (on {a}) (on {b}))" for a, b in pairwise(lamps))
    text = f"""(define (domain d) (:predicates (on ?l) (shut))
        (:action off :parameters (?l) :effect (not (on ?l))) (:action close :effect (shut)))
        (define (problem p) (:domain d) (:objects {" ".join(lamps)}) (:init {clauses})
          (:goal (and (shut) (forall (?l) (not (on ?l))))))"""
    assert len(cpp.plan(pddl(tmp_path, text), threshold=1).plan) == 31
