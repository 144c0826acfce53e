from random import Random

import pytest

import cpp
import madd
from tests.logic import oracle
from tests.logic.theorems import VERDICTS


def confirmed(formula):
    """The decision, once the oracle has evaluated the formula in its models as they are written out."""
    decision = cpp.decide(formula)
    for witness, truth in ((decision.model, True), (decision.countermodel, False)):
        if witness:
            data = witness.to_json()
            assert data["state"] in data["model"]["belief"]
            assert oracle.from_json(data["model"]).holds(formula, data["state"]) == truth, formula
            assert cpp.load(data["model"]).check(formula, at=data["state"]) == truth
    return decision


@pytest.mark.parametrize(("verdict", "text"), [(v, text) for v, texts in VERDICTS.items() for text in texts])
def test_known_verdicts_come_with_small_models(verdict, text):
    formula = cpp.parse(text)
    decision = confirmed(formula)
    assert decision.verdict == verdict
    assert all(len(each.model.states) <= 6 for each in (decision.model, decision.countermodel) if each)


def test_no_random_model_contradicts_a_verdict():
    random = Random(4)
    models = [oracle.random_paths(random) for _ in range(25)]
    verdicts = set()
    for _ in range(60):
        formula = oracle.random_formula(random) & oracle.random_formula(random)
        formula = ~formula if random.random() < 0.3 else formula
        verdicts.add(verdict := confirmed(formula).verdict)
        if verdict != "satisfiable":
            assert all(
                paths.where(formula) == (set(paths.belief) if verdict == "valid" else set())
                for paths in models
            )
    assert verdicts == set(VERDICTS)


def test_what_holds_in_a_model_is_never_found_unsatisfiable():
    random = Random(5)
    for _ in range(25):
        paths = oracle.random_paths(random)
        state, facts = next(iter(paths.belief)), []
        for _ in range(4):
            formula, plan = oracle.random_formula(random, 2), oracle.random_plan(random)
            facts += [
                formula if paths.holds(formula, state) else ~formula,
                cpp.B(formula, plan) == paths.value(plan, formula),
            ]
        assert not cpp.entails(facts, False)


def test_entailment_is_about_one_state():
    assert cpp.entails(["K(p -> q)", "B(p) >= 0.7"], "B(q) >= 0.7")
    failed = cpp.entails("p", "K p")
    assert not failed
    assert failed.countermodel.model.check("p & ~K p", at=failed.countermodel.state)


def test_a_name_cannot_be_a_proposition_and_a_test():
    with pytest.raises(madd.InputError, match="cannot be both"):
        cpp.decide('"x is v" & ~(x is v)')


def test_a_variable_may_be_neither_true_nor_false():
    model = madd.Builder("vote")
    model.enumerated("x", ["true", "false", "open"], initial="open")
    model.action("wait")
    either = "x is true | x is false"
    assert not cpp.load(model.build()).check(either)
    assert cpp.decide(either).verdict == "satisfiable" and not cpp.check_proof(f"1. {either} by TAUT")
    assert cpp.decide("x is true <-> x").verdict == "valid" and cpp.check_proof("1. x is true <-> x by TAUT")


@pytest.mark.parametrize("form", ["[{}]p", "<c {}>p", "(|{}|)p", "B{{{}}}(p) > 1/2"])
def test_the_order_within_a_joint_action_does_not_matter(form):
    same = f"{form.format('a+b')} <-> {form.format('b+a')}"
    assert cpp.decide(same).verdict == "valid" and cpp.check_proof(f"1. {same} by TAUT")
    assert cpp.decide(f"{form.format('b+a')} <-> {form.format('a+c')}").verdict == "satisfiable"
    with pytest.raises(madd.InputError, match="one joint action"):
        cpp.Model.explicit({"s": 1}, actions=["a+b", "b+a"])


def test_forty_propositions_need_no_list_of_types():
    formula = cpp.all_of(cpp.B(f"p{i}", "a b") == "1/2" for i in range(40))
    assert cpp.entails(formula, "B{a}(<b>p7) >= 1/2")


def test_long_conjunctions_and_plans_are_decided():
    assert cpp.decide(cpp.all_of(f"p{i} & ~q{i}" for i in range(600))).verdict == "satisfiable"
    assert cpp.entails(cpp.surely(["a"] * 120, "p"), cpp.B("p", ["a"] * 120) > 0)


def test_a_limit_while_trimming_a_model_leaves_the_verdict(monkeypatch):
    def full(*arguments):
        raise madd.MemoryLimit("full")

    monkeypatch.setattr("cpp.deciding.validity.trim", full)
    assert confirmed(cpp.parse("B(p) = 1/3")).verdict == "satisfiable"
