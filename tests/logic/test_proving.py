import json
import re
from itertools import islice
from random import Random

import pytest
from typer.testing import CliRunner

import cpp
import madd
from madd.cli.app import app
from tests.logic import oracle
from tests.logic.theorems import DERIVED, KNOWN, instances, random_theorems


def proved(formula, **options):
    proof = cpp.prove(formula, **options).proof
    assert cpp.check_proof(proof).theorem is cpp.parse(str(formula))
    return proof


def rules(proof):
    return set(re.findall(r"  by (\w+)[ \d]*$", proof, re.MULTILINE))


@pytest.mark.parametrize("formula", KNOWN)
def test_known_theorems_follow_from_the_basic_schemas(formula):
    assert not rules(proved(formula, without=DERIVED)) & set(DERIVED)


@pytest.mark.parametrize("name", DERIVED)
def test_each_derived_schema_follows_from_the_others(name):
    for formula in instances(name, Random(name)):
        assert name not in rules(proved(formula, without=name))


def test_random_theorems_get_proofs_whose_steps_are_all_used():
    random = Random(1)
    for formula in islice(random_theorems(random), 6):
        steps = re.findall(r"^ *(\d+)\. (.*?) +by \w+([ \d]*)$", proved(formula), re.MULTILINE)
        assert {step for step, _, _ in steps[:-1]} == {n for _, _, cited in steps for n in cited.split()}


@pytest.mark.parametrize(
    "formula",
    [
        "B([a]p | [a]q | [a]r) - B([a]false) <= B{a}(p | q | r)",  # Hall's condition for a union
        "B([a]p | [a]q) = B{a}(p | q) & K<a>true & <a>p -> [a]p | [a]q",  # a full union leaves no room
        "K([a]p | [a]q | [a]r) & K([a]r -> [a]false) & B{a}(p & q) = 0 -> B{a}(p) + B{a}(q) = B{a}(true)",
        "B([a]p | [a]q | [a]r | [a]s | [a]t | [a]u) - B([a]false) <= B{a}(p | q | r | s | t | u)",
        "B(x is u) + B(x is v) + B(x) <= 1",
        "x is u -> ~(x is v)",
        "B{a+b}(p) <= B(<b+a>p & true) & ([]p -> p)",
        'B{"by x"}("# by") <= 1',
        "B(p | q | r) = B(p) + B(q) + B(r) - B(p & q) - B(p & r) - B(q & r) + B(p & q & r)",
        f"B({' & '.join(f'p{i}' for i in range(16))}) + 15 >= {' + '.join(f'B(p{i})' for i in range(16))}",
    ],
)
def test_harder_theorems(formula):
    proved(formula)


def test_short_routes_come_first():
    assert proved("K[a]p -> [a]K p").count("\n") == 1
    assert proved("K[a]p -> [a]K p", without="recall").count("\n") <= 15
    assert rules(proved("[a](p & q) -> [a]p")) == {"TAUT", "NEC", "DIST", "MP"}


@pytest.mark.parametrize(
    ("formula", "verdict"), [("[a]K p -> K[a]p", "satisfiable"), ("p & B(p) = 0", "unsatisfiable")]
)
def test_any_other_formula_gets_a_countermodel(formula, verdict):
    found = cpp.prove(formula)
    assert (bool(found), found.verdict, found.proof) == (False, verdict, None)
    counter = found.countermodel
    assert not oracle.from_json(counter.model.to_json()).holds(cpp.parse(formula), counter.state)


def test_premises_are_part_of_the_theorem():
    found = cpp.prove("B(q) >= 0.7", ["K(p -> q)", "B(p) >= 0.7"])
    assert cpp.check_proof(found.proof).theorem is cpp.parse("K(p -> q) & B(p) >= 0.7 -> B(q) >= 0.7")
    assert not cpp.prove("K p", "p")


def test_long_subformulas_get_names_that_the_formula_does_not_use():
    long = "(F1 & cold | wind & snow | storm & ~sunshine)"
    proof = proved(f"B{{a}}({long} & ice) <= B(<a>{long})")
    assert proof.startswith("let F2 = ") and "let F1" not in proof


def test_names_and_values_cannot_prove_what_is_false():
    assert cpp.check_proof("let p = true\n1. p by TAUT").theorem is cpp.TRUE
    for wrong in ("~(x is u & x is u)", "~(x is u & y is v)", "~(x & x is true)", "~(p & q)"):
        assert not cpp.check_proof(f"1. {wrong} by VALUE")
    with pytest.raises(madd.InputError, match="already names"):
        cpp.check_proof("let F = p\nlet F = q\n1. F -> F by TAUT")
    for step, message in ("F{0} & F{0}", "100,000 parts"), ("[a]~F{0}", "nested"):
        with pytest.raises(madd.InputError, match=message):
            cpp.check_proof(
                "".join(f"let F{i + 1} = {step.format(i)}\n" for i in range(60)) + "1. true by TAUT"
            )


@pytest.mark.parametrize(("name", "message"), [("ADD", "cannot be withheld"), ("RECAL", "RECALL")])
def test_only_derived_schemas_can_be_withheld(name, message):
    with pytest.raises(madd.InputError, match=message):
        cpp.prove("p | ~p", without=name)


def test_the_command_writes_a_proof_that_the_checker_reads(tmp_path):
    def run(*words):
        result = CliRunner().invoke(app, ["cpp", *map(str, words), "--json"])
        assert result.exit_code == 0
        return json.loads(result.stdout)

    found = run("prove", "B{a}(p) > 0", "--given", "<a>p", "--out", tmp_path / "found.proof")
    assert (found["verdict"], found["countermodel"]) == ("valid", None)
    assert (tmp_path / "found.proof").read_text() == found["proof"]
    assert run("proof", tmp_path / "found.proof")["accepted"]
    assert r"\text{NONNEG}" in run("prove", "B(p & q) <= B(p)", "--latex")["latex"]
    assert run("prove", "p", "--out", tmp_path / "none.proof")["countermodel"]["state"]
    assert not (tmp_path / "none.proof").exists()


def test_long_formulas_are_neither_matched_term_by_term_nor_put_into_a_bdd():
    xs, ys = (cpp.any_of(f"{letter}{i}" for i in range(40)) for letter in "xy")
    with madd.limits(seconds=60, megabytes=300):
        assert rules(proved(cpp.all_of([xs, *(f"x{i} <-> y{i}" for i in range(40))]) >> ys)) == {"TAUT"}
        assert not cpp.check_proof(f"1. {' + '.join(f'B(p{i})' for i in range(500))} = 1 by ADD")
