"""Everyday PDDL files and plans: what is read, what is refused, and what is said."""

import pickle
import random
from fractions import Fraction
from itertools import product

import pytest

import cpp
from cpp.syntax.parser import parse_plan
from madd import InputError, load, solve
from madd.runtime.errors import Place
from tests import flat
from tests.cases import FILES


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "task.pddl").write_text(text)
        return load(tmp_path / "task.pddl", **options)

    return read


def edited(name, *changes):
    text = (FILES / f"{name}.pddl").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def says(mdp, words):
    return any(words in note for note in mdp.notes)


@pytest.mark.parametrize(
    ("name", "value", "note"),
    [
        ("nometric", 99, "default objective is reward"),
        ("derived", 0.8, "default objective is goal-probability"),
        ("same_action_name", 0.9, "2 actions are named 'climb'"),
        ("undeclared_type", 1, "type 'book' is not declared"),
        ("no_domain_line", 0.75, "domain 'match'"),
    ],
)
def test_an_everyday_file_is_solved_and_its_assumption_noted(name, value, note):
    mdp = load(FILES / f"{name}.pddl")
    assert solve(mdp).value == pytest.approx(value) and says(mdp, note)


@pytest.mark.parametrize(
    ("changes", "objective"),
    [
        ([(":rewards", ":mdp")], "reward"),
        ([(":rewards", ":strips"), ("(:init)", "(:requirements :REWARDS) (:init)")], "reward"),
        ([(":rewards", ":strips")], "goal-probability"),
    ],
)
def test_the_requirements_decide_the_default_metric(read, changes, objective):
    mdp = read(edited("nometric", *changes))
    assert mdp.objective == objective
    assert says(mdp, "leaves out (reward) and the :goal-reward") == (objective != "reward")


TRIP = """(define (domain trip) (:predicates (half) (done)) (:constants car)
  (:functions (fuel ?v) (Money) (price))
  (:action fly :effect (and (done) (increase (fuel car) 10) (decrease money 1)))
  (:action walk :effect (and (half) (when (half) (done)) (increase (fuel car) 1) (decrease (money) 2)))
  (:action quit))
(define (problem p) (:domain trip) (:init (= (price) 3) {}) (:goal (done)) (:metric {}))"""


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("minimize (fuel car)", 2),
        ("minimize (* (fuel car) (price))", 6),
        ("minimize (+ (fuel car) (* 20 (total-time)))", 30),
        ("minimize (- (/ (fuel car) 2) (money))", 5),
        ("maximize (money)", 1),
    ],
)
def test_a_metric_is_a_weighted_sum_of_any_quantities(read, metric, value):
    assert solve(read(TRIP.format("", metric))).value == pytest.approx(value)
    assert solve(load(FILES / "cost_with_other_name.pddl")).value == pytest.approx(3)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TRIP.format("", "minimize (* (money) (fuel car))"), "not linear"),
        (TRIP.format("", "minimize (/ 1 (fuel car))"), "not linear"),
        (TRIP.format("", "minimize (+ 1 (fuel car))"), "constant part"),
        (TRIP.format("(= (money) 5)", "maximize (money)"), "0 as the first value of 'money'"),
        (TRIP.format("", "minimize (fuel car)").replace("car) 10", "car) (money)"), "numeric fluents"),
        (edited("derived", ("(live ?b)", "(not (live ?b))")), "'live' depends on its own negation"),
        (edited("derived", ("(not (spare))", "(live ?b)")), "'live' is derived"),
        (edited("derived", ("(mains socket)", "(live socket)")), "'live' is derived"),
        (edited("derived", ("(mains socket)", "(oneof (live lamp) (live switch))")), "in ':init'"),
        (edited("undeclared_type", ("novel - book", "- book novel - bok")), "did you mean 'book'"),
        (edited("undeclared_type", ("?x - book", "?x - shelf")), "unknown type 'shelf'"),
        (edited("door", ("0.75", "2/3"), ("0.125", "3/7")), "found 1.095238095$"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(read, text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("illtyped_init", [], "type parcel, but 'depot' is of type place"),
        ("illtyped_precondition", [], r"type parcel, but '\?p' is of type place"),
        ("untyped_objects", [], "type place, but 'home' is declared without a type"),
        ("goal_unreachable", [("(:goal (in box home", "(:goal (in box box")], "argument 2 .* 'box'"),
        ("goal_unreachable", [(":effect (and (holding ?x", ":effect (and (holding ?p")], r"'\?p'"),
        ("goal_unreachable", [("(:goal (in box home)", "(:goal (exists (?y - parcel) (at ?y))")], r"'\?y'"),
        (
            "goal_unreachable",
            [
                ("(:types place parcel)", "(:types place parcel van) (:constants v - van)"),
                ("(at ?p - place)", "(at ?p - (either place parcel))"),
                (":precondition (flat)", ":precondition (at v)"),
            ],
            "type place or parcel, but 'v' is of type van",
        ),
        (
            "goal_unreachable",
            [("(:action", "(:functions (toll ?p - place)) (:action"), ("(:init", "(:init (= (toll box) 1)")],
            r"'\(toll box\)' must be of type place",
        ),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(read, name, changes, reason):
    with pytest.raises(InputError, match=reason):
        read(edited(name, *changes))


def test_a_wider_variable_and_a_declaration_that_every_use_contradicts_are_accepted(read):
    reachable = ("(road depot shop)", "(road depot shop) (road shop depot)")
    value = solve(read(edited("goal_unreachable", reachable))).value
    wider = read(
        edited("goal_unreachable", reachable, (":parameters (?a ?b - place)", ":parameters (?a ?b)"))
    )
    slip = read(edited("goal_unreachable", reachable, ("(road ?a ?b - place)", "(road ?a ?b - parcel)")))
    assert solve(wider).value == solve(slip).value == pytest.approx(value)
    assert (
        says(slip, "'road' is declared as parcel, but is taken as place")
        and slip.provenance.facts["road(home,shop)"]
    )


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        ("(and (at shop) (in box home))", ": 'in(box,home)' is never true"),
        ("(not (road home shop))", "'road(home,shop)' is never false"),
        ("(forall (?p - place) (at ?p))", ": 'at(depot)' is never true"),
        ("(or (at depot) (holding box))", "'at(depot)' is never true; 'holding(box)' is never true"),
        ("(exists (?x - parcel) (holding ?x))", "'holding(?x)'"),
        ("(and (flat) (not (flat)))", "no state meets it"),
    ],
)
def test_a_goal_that_cannot_be_reached_is_explained(read, goal, reason):
    (note,) = read(edited("goal_unreachable", ("(:goal (in box home)", f"(:goal {goal}"))).notes
    assert note.startswith("the goal cannot be reached") and note.endswith(reason)


def test_actions_with_one_name_and_the_same_arguments_are_both_kept(read):
    mdp = read(edited("nometric", ("taxi", "walk")))
    assert [action.name for action in mdp.actions] == ["walk", "walk-2"]
    assert solve(mdp).value == pytest.approx(99)


GRAPH = """(define (domain g) (:predicates (edge ?a ?b) (root ?a) (seen ?a) (cut ?a) (safe ?a) (hit ?a))
  (:derived (cut ?a) (not (seen ?a)))
  (:derived (safe ?a) (forall (?b) (imply (edge ?a ?b) (and (safe ?b) (not (cut ?b))))))
  (:derived (seen ?a) (root ?a))
  (:derived (seen ?a) (exists (?b) (and (seen ?b) (edge ?b ?a))))
  (:action link :parameters (?a ?b) :effect (edge ?a ?b))
  (:action test :parameters (?a) :precondition (cut ?a) :effect (when (safe ?a) (hit ?a))))
(define (problem p) (:domain g) (:objects a b c) (:init (root a)) (:goal (and (seen c) (not (safe b)))))"""


def test_derived_atoms_are_the_least_fixed_point_of_each_stratum(read):
    mdp, chance = pickle.loads(pickle.dumps(read(GRAPH))), random.Random(0)
    for _ in range(150):
        edges = {pair for pair in product("abc", repeat=2) if chance.random() < 0.3}
        seen, safe = {"a"}, set()
        for _ in "abc":
            seen |= {b for a, b in edges if a in seen}
        for _ in "abc":
            safe |= {x for x in "abc" if all(b in safe & seen for a, b in edges if a == x)}
        state = tuple(x in {f"edge({a},{b})" for a, b in edges} for x in mdp.variables)
        assert flat.is_goal(mdp, state) == ("c" in seen and "b" not in safe)
        for x in "bc":
            action = mdp.action(f"test({x})")
            assert flat.holds(action.precondition, flat.named(mdp, state)) == (x not in seen)
            (after,) = flat.outcomes(mdp, action.transition, state)
            assert flat.named(mdp, after)[f"hit({x})"] == (x in safe)


def test_the_logic_and_the_planner_know_derived_atoms():
    model = cpp.load(FILES / "derived.pddl")
    assert model.check("live(socket) & ~live(lamp) & B{join(socket,switch)}(LIVE(lamp)) = 0.8")
    assert cpp.plan(model, threshold=0.8).plan == ("join(socket,switch)",)
    assert cpp.plan(model, "live(lamp) & ~live(switch)", threshold=0.8).plan == ("join(socket,lamp)",)


def test_an_unreadable_domain_stops_the_search(tmp_path):
    with pytest.raises(InputError, match=r"v2.domain.pddl may hold the domain.*UTF-16"):
        load(FILES / "utf16/v2/p.pddl")
    domain, problem = edited("door").split("(define (problem")
    (tmp_path / "v2").mkdir()
    (tmp_path / "domain.pddl").write_text(domain)
    (tmp_path / "v2/p.pddl").write_text("(define (problem" + problem)
    (tmp_path / "v2/picture.png").write_bytes(b"\0\1")
    assert says(load(tmp_path / "v2/p.pddl"), f"was read from {tmp_path.resolve() / 'domain.pddl'}")
    for name, data in (("doors.pddl", domain.encode("utf-16")), ("domain.pddl", b"")):
        (tmp_path / "v2" / name).write_bytes(data)
        with pytest.raises(InputError, match=f"v2.{name} may hold the domain"):
            load(tmp_path / "v2/p.pddl")
        (tmp_path / "v2" / name).unlink()


def test_a_problem_that_names_no_domain_takes_the_only_one_nearby(read, tmp_path):
    domain, problem = edited("no_domain_line").split("(define (problem")
    (tmp_path / "a.pddl").write_text(domain)
    assert says(read("(define (problem" + problem), "domain 'match' of")
    (tmp_path / "b.pddl").write_text(domain.replace("match", "other"))
    with pytest.raises(InputError, match="there are several"):
        read("(define (problem" + problem)
    assert says(read("(define (problem" + problem, domain=tmp_path / "b.pddl"), "domain 'other'")


@pytest.mark.parametrize(
    ("old", "new", "line", "reason"),
    [
        ("(road ?a ?b) (not", "(road ?a ?b (not", 6, "'(road ?a ?b (not ...))' is left open"),
        ("(not (at ?a)) (at", "(not (at ?a) (at", 7, "'(not (at ?a) (at ?b) "),
        ("(reward) 1)", "(reward 1)", 7, "'(reward 1)' is left open"),
        ("(?a ?b - place)\n", "(?a ?b - place\n", 5, "missing before ':precondition' in line 6"),
        ("place parcel)", "place parcel", 3, "'(:types place parcel)' is left open"),
        ("(road depot shop))", "(road depot shop)", 13, "'(:init (at home) "),
        ("(reward)))", "(reward))", 14, "'(:metric maximize (reward))' or the 'define' around it"),
        ("(at ?a) (road", "(at ?a)) (road", 6, "'(and (at ?a))' closes early"),
        ("(:init (at home)", "(:init (at home))", 13, "'(:init (at home))' closes early"),
        ("(at ?a) (road", "at ?a) (road", 6, "expected '(' before 'at'"),
        ("(:action fix", ":action fix", 8, "expected '(' before ':action'"),
    ],
)
def test_a_missing_or_extra_bracket_is_traced_to_its_form(read, old, new, line, reason):
    with pytest.raises(InputError) as caught:
        read(edited("goal_unreachable", (old, new)))
    assert reason in caught.value.reason and caught.value.place.line == line


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        (
            "0.75 (open ?d) 0.125",
            "0.667 (open ?d) 0.167 (and) 0.167",
            "task.pddl:6:13: probabilities that miss",
        ),
        (
            "probabilistic 0.75 (open ?d) 0.125",
            "oneof (open ?d)",
            "outcomes of 'oneof' are taken as equally likely",
        ),
        ("(:init)", "(:init (unknown (jammed)))", "initial states"),
        ("(:init)", "(:init (unknown (jammed)))", "no threshold"),
        ("(:init)", "(:init (multi (jammed) (open back)))", "'multi' without 'cpt' rows"),
        ("(:init)", "(:init) (:length (:serial 2))", ":length section is ignored"),
    ],
)
def test_each_assumption_is_noted(read, old, new, note):
    assert says(read(edited("door", (old, new))), note) and not says(load(FILES / "door.pddl"), note)


@pytest.mark.parametrize(
    "text",
    [
        (FILES / "trailing.plan").read_text(),
        "0: (PUSH FRONT)\n1: (PUSH BACK)",
        "step    0: PUSH FRONT\n        1: PUSH BACK\n",
        "; Time 0.1\n0.000: (push front)  [1.000]\n1.001: (push back) [D:1; C:1];last",
        "(push front );first\n(push back)\n; cost = 2 (unit cost)\n",
        "push front (1)\npush back (1)\n",
        "STEP 0: push(front)\nSTEP 1: push(back)",
        "# by hand\npush(front); push(back) ; both",
    ],
)
def test_a_plan_may_be_listed_as_planners_do(text):
    plan = parse_plan(text, Place("plan.txt"))
    assert cpp.load(FILES / "door.pddl").probability(plan) == Fraction(9, 16)


def test_steps_out_of_order_are_refused():
    with pytest.raises(InputError, match="2:1: step 0 follows a later one"):
        parse_plan("1: (a)\n0: (b)")


def test_a_variable_of_a_type_without_objects_gets_a_note(tmp_path):
    text = """(define (domain d) (:types car) (:predicates (clean ?c - car)))
        (define (problem p) (:domain d) (:objects {}) (:goal (forall (?c - car) (clean ?c))))"""
    for objects, is_noted in (("a b", True), ("a b - car", False)):
        (tmp_path / "p.pddl").write_text(text.format(objects))
        assert any("type 'car' has no objects" in x for x in load(tmp_path / "p.pddl").notes) == is_noted


def test_a_derived_atom_within_another_is_not_taken_for_a_constant(read):
    mdp = read("""(define (domain d) (:predicates (a) (b) (p) (is-a) (is-b) (both))
      (:derived (is-a) (a)) (:derived (is-b) (b)) (:derived (both) (and (a) (b)))
      (:action one :effect (and (when (is-b) (not (p))) (when (both) (p))))
      (:action two :effect (and (when (is-b) (not (p))) (when (is-a) (p)))))
    (define (problem t) (:domain d) (:init (unknown (a)) (unknown (b))))""")
    cpts = [mdp.action(name).transition.effects["p"] for name in ("one", "two")]
    assert [cpt(a=True, b=False, p=False).probability(1) for cpt in cpts] == [0, 1]
