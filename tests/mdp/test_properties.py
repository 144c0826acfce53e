"""Properties of PRISM models, against closed forms, published values and the reference tables."""

import json
import math
from fractions import Fraction
from pathlib import Path

import pytest

import madd
from madd.solving.checking import exact
from tests.support import answer, reference, run

RING = Path(__file__).parent.parent / "robustness" / "samples" / "ring.prism"
# A fair walk from 1 that ends at 0 or 3, or may instead be given up for a sure loss.
WALK = """mdp const double p = 1/2;
module m x : [0..3] init 1;
  [bet] x>0 & x<3 -> p:(x'=x+1) + 1-p:(x'=x-1);
  [quit] x=2 -> (x'=0);
endmodule
rewards "fee" [bet] true : x/2; endrewards
rewards "wealth" true : x; endrewards"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.nm").write_text(text)
        return madd.load(tmp_path / "m.nm", **options)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pmax=? [ F x=3 ]", 1 / 3),
        ("Pmin=? [ G x<3 ]", 2 / 3),
        ("Pmax=? [ G<=2 x>0 ]", 1 / 2),
        ("Pmax=? [ x>0 W x=3 ]", 1 / 3),
        ("Pmin=? [ x=2 R x>0 ]", 1 / 2),
        ("Pmax=? [ X x=2 ]", 1 / 2),
        ("Pmax=? [ F=4 x=3 ]", 5 / 16),
        ("Pmax=? [ x>0 & x<3 U[3,4] x=3 ]", 1 / 16),
        ("Pmax=? [ F>2 x=1 ]", 1 / 16),
        ("Pmax=? [ !(F x=3) & x=1 ]", 1),
        ('Pmax=? [ F{"fee"}<=3 x=3 ]', 5 / 16),
        ('Pmax=? [ F{"fee"}<3 x=3 ]', 1 / 4),
        ('Pmax=? [ F^{rew{"fee"}>=2, steps<=4} x=3 ]', 1 / 16),
        ('Pmin=? [ F{"wealth"}<=4 x=0 ]', 1 / 2 + 1 / 8),
        ("Rmax=? [ F x=0 | x=3 ]", 4 / 3),
        ("R{1}min=? [ F x=0 ]", 1 / 2),
        ("Rmax=? [ F x=0 ]", math.inf),
        ('R{"wealth"}max=? [ C ]', math.inf),
        ('R{"wealth"}min=? [ C ]', 2),
        ('R{"wealth"}max=? [ I=2 ]', 1),
        ('R{"wealth"}max=? [ S ]', 1),
        ("Smin=? [ x=0 ]", 2 / 3),
        ('Tmax=? [ F "deadlock" ]', 2),
        ("P<=1/3 [ F x=3 ] & !P<1/3 [ F x=3 ]", True),
        ("P<1/3 + 1e-40 [ F x=3 ]", True),
        ("P<5/16 [ F<=4 x=3 ] | P>0 [ F<=4 x=3 ]", False),
        ("R>=1/2 [ C<=1 ]", True),
        ("P>=1 [ F x=0 | x=3 ]", True),
        ("E [ F x=3 ] & A [ G x<=3 ] & A [ X x!=1 ] & E [ G<=5 x>0 & x<3 ]", True),
        ("E [ x<2 U x=3 ] | A [ G x<3 ] | A [ F<=9 x=0 | x=3 ]", False),
        ("floor(3 * Pmax=? [ F x=3 ])", 1),
        ("Pmax=? [ F x=3 ] = Pmax=? [ F x=3 {x=2} ] / 2", True),
        ("Pmax=? [ F Pmax>=2/3 [ F x=3 ] ]", 1 / 2),
        ("filter(avg, Pmax=? [ F x=3 ])", 1 / 2),
        ("filter(count, P<1 [ F x=3 ])", 3),
        ("filter(first, Pmax=? [ F x=3 ], x>1)", 2 / 3),
        ('filter(min, R{"wealth"}max=? [ C ])', 0),
        ("Pmax=? [ F x = filter(max, x) ]", 1 / 3),
    ],
)
def test_closed_forms(read, text, expected):
    found = madd.solve(read(WALK), property=text)
    assert found.value == pytest.approx(expected, rel=1e-6) and isinstance(found.value, bool) == isinstance(
        expected, bool
    )
    assert not math.isfinite(expected) or abs(found.value - expected) <= found.error_bound + 1e-16


@pytest.mark.parametrize("p", ["1e-9", "1e-30"])
def test_tiny_values_keep_their_digits_and_differ_from_zero(read, p):
    mdp, p = read(WALK + ' rewards "dust" x=2 : p; endrewards', parameters={"p": p}), Fraction(p)
    for text, expected in (
        ("Pmax=? [ G x>0 ]", p * p / (1 - p + p * p)),
        ('R{"dust"}min=? [ F x=0 ]', p * p),
    ):
        found = madd.solve(mdp, property=text)
        assert max(abs(found.value - expected), found.error_bound) <= 1e-6 * expected


def test_what_the_graph_settles_needs_no_exact_arithmetic(read, monkeypatch):
    monkeypatch.setattr(exact, "MAX_TRANSITIONS", 0)
    monkeypatch.setattr(exact, "MAX_BACKED_UP", 0)
    mdp = read(WALK, parameters={"p": "1e-30"})
    for text, expected in (
        ("P>=1 [ F x=0 ]", False),
        ("P>=1 [ F<=9 x=0 ]", False),
        ("P>=1 [ F<=2 x!=1 ]", True),
    ):
        assert madd.solve(mdp, property=text).value is expected
    with pytest.raises(madd.LimitReached, match="too close to call"):
        madd.solve(read(WALK), property="P<=1/3 [ F x=3 ]")


def test_a_filter_over_many_states_tests_whole_conditions(read):
    grid = read("mdp module m x:[0..39]; y:[0..39]; [] x<39 -> (x'=x+1); [] y<39 -> (y'=y+1); endmodule")
    inside = [(x, y) for x in range(40) for y in range(40) if x * x + y * y < 900]
    assert madd.solve(grid, property="filter(count, x*x + y*y < 900)").value == len(inside)
    text = "filter(count, x*x + y*y < 900 & (x=0 | y/x > 1) & Pmax>0 [ F x=9 ])"
    assert madd.solve(grid, property=text).value == sum(x <= 9 and (x == 0 or y > x) for x, y in inside)


def test_hermans_ring_of_three_stabilises_in_four_thirds_of_a_step():
    assert [found.value for found in madd.solve(RING).values()] == pytest.approx(
        [4 / 3, False, 4 / 7 - 1 / 112]
    )
    with pytest.raises(madd.InputError, match=r"7 initial states have values from 0 to 1.333"):
        madd.solve(RING, property='R=? [ F "stable" ]')


def test_epochs_agree_with_a_counter_and_both_policies_earn_their_value():
    mdp = madd.load("example:uplink", parameters={"CHARGE": 8})
    for text in ('Pmax=? [ F{"energy"}<=7 "done" ]', 'Pmin=? [ sent<2 | charge>2 U{"energy"}<7 "done" ]'):
        epochs, counter = (madd.solve(mdp, property=text, method=name) for name in ("epochs", "explicit"))
        assert 0 < epochs.value == pytest.approx(counter.value)
        assert [madd.evaluate(mdp, each).value for each in (epochs, counter)] == pytest.approx(
            [epochs.value] * 2
        )


def test_a_bound_counts_the_reward_of_the_command_that_a_chain_draws(read):
    mdp = read("""dtmc module m x : [0..1]; [cheap] x=0 -> (x'=1); [dear] x=0 -> (x'=1); endmodule
        rewards "r" [cheap] true : 1; [dear] true : 3; endrewards""")
    assert madd.solve(mdp, property='P=? [ F{"r"}<=2 x=1 ]').value == pytest.approx(1 / 2)


def test_the_policy_of_a_failed_comparison_shows_how_it_fails(read):
    found = madd.solve(read(WALK), property="P>0 [ F x=3 ]")
    assert found.value is False and found.policy({"x": 2}) == "quit"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("P=? [ F x=3 ]", "Pmin or Pmax"),
        ("Pmax=? [ G F x=3 ]", "LTL"),
        ("Pmax=? [ (F x=3) & (F x=2) ]", "LTL"),
        ("A [ F x=3 ]", "CTL"),
        ("E [ G x<3 ]", "CTL"),
        ("filter(range, x)", "several values"),
        ("Pmax=? [ F x=3 {x>0}{min}{max} ]", "several values"),
        ("2", "unknown property"),
        ("multi(Pmax=? [ F x=3 ], R<=2 [ C ])", "multi-objective"),
        ("<<1,2>> Pmax=? [ F x=3 ]", "games"),
        ("Pmax=? [ F x=3 || F x=2 ]", "conditional"),
        ('Pmax=? [ F "won" ]', "unknown label 'won'"),
        ('R{"fees"}max=? [ C ]', "did you mean 'fee'"),
        ("Pmax=? [ F<=x x=3 ]", "expected a constant"),
        ("Pmax=? [ F<=0.5 x=3 ]", "expected an integer"),
        ("filter(state, x, x>0)", "holds in 3 states"),
        ("1 / Pmin=? [ F x=3 ]", "undefined"),
        ("winning", "unknown property"),
    ],
)
def test_what_cannot_be_checked_is_refused_by_name(read, text, words):
    with pytest.raises(madd.InputError, match=words):
        madd.solve(read(WALK), property=text)


def test_the_command_line_checks_a_whole_file_past_what_it_refuses(tmp_path):
    (tmp_path / "walk.nm").write_text(WALK)
    (tmp_path / "asked.pctl").write_text(
        'const k; label "won" = x=3;\n"soon": Pmax=? [ F<=k "won" ]\nPmax=? [ G F "won" ]\n'
        'Rmax=? [ F "won" ]; "soon" > 0.5'
    )
    done = run(
        "solve", tmp_path / "walk.nm", "--properties", tmp_path / "asked.pctl", "--set", "k=2,p=3/4", "--json"
    )
    rows = json.loads(done.stdout)["properties"]
    assert done.returncode == 2 and "asked.pctl:3" in rows[1]["error"]
    assert [row.get("value") for row in rows] == [9 / 16, None, "inf", True]


def test_a_sweep_varies_undefined_constants_of_the_model_and_of_its_property(tmp_path):
    (tmp_path / "walk.nm").write_text(WALK.replace("p = 1/2", "p"))
    (tmp_path / "walk.props").write_text("const k; Pmax=? [ F<=k x=3 ]")
    points = answer("sweep", tmp_path / "walk.nm", "--vary", "k=1,2", "--vary", "p=0.5,1")["points"]
    assert [each["value"] for each in points] == pytest.approx([0, 0, 1 / 4, 1])


@pytest.mark.skipif(not reference("reference/qvbs.csv"), reason="MADD_SHARED is not set")
def test_a_sample_of_the_reference_tables():
    from benchmarks import properties

    chosen = [*list(properties.cases(0))[::16], *list(properties.cases(700, 250))[::11]]
    assert len(chosen) > 25
    for _, *case, expected in chosen:
        assert properties.agrees(properties.answer(*case), expected), case


@pytest.mark.parametrize("digits", [200, 310, 400])
def test_a_cycle_whose_only_exits_underflow_keeps_their_odds(digits, tmp_path):
    (path := tmp_path / "rare.prism").write_text(f"""mdp module m s : [0..3];
      [try] s=0 -> 9e-{digits}:(s'=2) + 1e-{digits}:(s'=3) + 1-10e-{digits}:(s'=1);
      [back] s=1 -> (s'=0);
      [quit] s=0 -> 0.6:(s'=2) + 0.4:(s'=3);
    endmodule""")
    assert madd.solve(path, property="Pmax=? [ F s=2 ]").value == pytest.approx(0.9)
