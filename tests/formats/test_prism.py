"""The PRISM language, on models whose values are known in closed form."""

import math
import pickle
from fractions import Fraction

import pytest

import madd
from madd.formats.prism.syntax import MAX_NESTING
from madd.model.states import all_states, state_of
from tests.formats.drawn_commands import Program
from tests.statespace.definition import choices

COIN = "mdp\nmodule m\n x : [0..2];\n [] x=0 -> 0.25:(x'=1) + 0.75:(x'=2);\nendmodule\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.prism").write_text(text)
        return madd.load(tmp_path / "m.prism", **options)

    return read


def value(mdp, text):
    return madd.solve(mdp, property=text).value


@pytest.mark.parametrize("seed", [0, 1, 5, 7])
def test_drawn_programs_have_the_values_of_brute_force(read, seed):
    program = Program(seed)
    mdp = read(program.prism())
    for text, expected in program.expected().items():
        assert value(mdp, text) == pytest.approx(expected, rel=1e-6, abs=1e-12), text


@pytest.mark.parametrize("seed", range(10, 16))
def test_the_diagrams_agree_with_the_commands(read, seed):
    program = Program(seed)
    mdp = read(program.prism())
    plain = pickle.loads(pickle.dumps(mdp))  # which keeps the diagrams alone
    assert mdp.commands and not plain.commands
    for row in all_states([3, 3]):
        state = state_of(mdp.variables, row)
        offered = choices(mdp.commands, tuple(state.values()))
        applicable = [
            i for i, action in enumerate(plain.actions) if all(x(state) for x in action.precondition)
        ]
        assert applicable == sorted(offered)
    for direction, name in (("least", "min"), ("greatest", "max")):
        found = madd.solve(plain, reward="r", horizon=3, direction=direction).value
        assert found == pytest.approx(program.expected(0)[f"R{name}=? [ C<=3 ]"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 - 5", -2),
        ("22/7/2", Fraction(11, 7)),
        ("2 * 3 ^ 2 + -2^2", 22),
        ("round(-1.5) + 10 * round(2.5)", 29),
        ("floor(-0.5) + 10 * ceil(0.5)", 9),
        ("mod(-1, 5) + 10 * (7 % 4)", 34),
        ("log(8, 2) + pow(9, 0.5) + func(max, 1, 2, 3)", 9),
        ("false ? 1 : false ? 2 : 3", 3),
        ("!1=2 & 1<2 = true", True),
        ("true | false & false", True),
        ("false => false => false", True),
        ("false <=> true => true", True),
        ("0.1 + 0.2 = .3 & 1e2 = 100", True),
        ("x > 0 & 1/x > 0", False),
    ],
)
def test_expressions(read, text, expected):
    assert value(read(COIN), text) == pytest.approx(expected)


def test_formulas_are_expanded_before_a_module_is_renamed(read):
    mdp = read("""dtmc const double p = 1/2; const double q = 1/3; formula waiting = x=0;
        module a x : [0..2]; [go] waiting -> p:(x'=1) + 1-p:(x'=2); endmodule
        module b = a [x=y, p=q, go=run] endmodule
        module c = b [y=z] endmodule""")
    assert value(mdp, "P=? [ F x=1 & y=1 & z=2 ]") == pytest.approx(1 / 9)


def test_a_chain_picks_evenly_among_all_combinations(read):
    mdp = read("""dtmc global won : [0..2];
        module a x : [0..3]; [s] won+x=0 -> (x'=1); [s] won+x=0 -> (x'=2); [] won+x=0 -> (won'=1); endmodule
        module b [s] true -> true; [s] true -> (won'=2); endmodule
        rewards [s] true : 10; [] true : 5; endrewards""")
    assert value(mdp, "P=? [ F won=1 ]") == pytest.approx(1 / 5)
    assert value(mdp, "P=? [ X won=2 & x=1 ]") == pytest.approx(1 / 5)
    assert value(mdp, "R=? [ C ]") == pytest.approx(9)


@pytest.mark.parametrize(
    ("system", "names"),
    [
        ("a || b", ["s", "t"]),
        ("a ||| b", ["s", "t", "s#2", "t#2"]),
        ("a |[t]| b", ["s", "t", "s#2"]),
        ("a / {s} || b {t <- u}", ["a.1", "t", "s", "u"]),
    ],
)
def test_a_system_block_says_what_synchronises(read, system, names):
    mdp = read(f"""mdp module a x : bool; [s] !x -> (x'=true); [t] x -> true; endmodule
        module b = a [x=y] endmodule system {system} endsystem""")
    assert [action.name for action in mdp.actions] == [*names, "deadlock"]
    assert value(mdp, "Pmax=? [ F x & !y ]") == (system != "a || b")


def test_a_policy_names_labels_and_the_commands_that_compete(read):
    mdp = read("""mdp module m x : [-1..2] init 0;
        [go] x=0 -> (x'=-1); [go] x<=0 -> (x'=1); [go] x=2 -> true; [] x=1 -> (x'=2); endmodule""")
    policy = madd.solve(mdp, property="Tmin=? [ F x=2 ]").policy
    assert (policy({"x": 0}), policy({"x": 1})) == ("go[m.2]", "m.4")


def test_an_integer_needs_no_bounds(read):
    mdp = read("dtmc module m x : int; [] x>-3000000 -> 0.5:(x'=x-1000000) + 0.5:true; endmodule")
    found = madd.solve(mdp, property='T=? [ F "deadlock" ]')
    assert (found.value, found.values({"x": -2000000})) == pytest.approx((6, 2))


def test_a_vast_range_shrinks_to_the_values_that_occur_unless_they_never_end(read):
    text = "mdp module m x : int init 2; [a] x<5 -> (x'=x+1); [b] x=2 -> (x'=4); endmodule"
    mdp = read(text)
    assert mdp.variables[0].values == (2, 3, 4, 5)
    assert "x is 2: b" in madd.solve(mdp, property="Tmin=? [ F x=5 ]").policy.rules()
    endless = read(text.replace("x<5", "true"))
    assert madd.simulate(endless, madd.solve(endless, property="Tmax=? [ F x=9 ]"), episodes=2).mean == 7


def test_constants_are_set_overridden_and_left_open(read):
    text = (
        COIN.replace("0.25", "q").replace("0.75", "1-q")
        + "const N; const double p = 0.5; const double q = p/N;"
    )
    assert value(read(text, parameters={"N": "1+1"}), "Pmin=? [ F x=1 ]") == pytest.approx(1 / 4)
    family = read(text, parameters={"N": 4}, leave_open=["p"])
    assert value(family.bind({"p": 0.1}), "Pmin=? [ F x=1 ]") == pytest.approx(1 / 40)
    table = madd.sweep(family, {"p": [0.2, 1]}, property="Pmin=? [ F x=1 ]")
    assert list(table.values) == pytest.approx([1 / 20, 1 / 4])
    for settings, words in (
        ({}, "--set N=VALUE"),
        ({"N": 1.5}, "integer"),
        ({"N": 1, "n": 1}, "unknown constant"),
    ):
        with pytest.raises(madd.InputError, match=words):
            read(text, parameters=settings)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("mdp", "ctmc", 1, "continuous time"),
        ("mdp", "pomdp", 1, "observations"),
        ("mdp", "smg", 1, "games"),
        ("[0..2]", "clock", 3, "clocks"),
        ("[0..2]", "[0..N]", 3, "unknown name 'N'"),
        ("[0..2]", "[2..0]", 3, "is empty"),
        ("[0..2]", "[0..2] init 3", 3, "starts at 3"),
        ("[0..2]", "[0..2^40]", 3, "32 bits"),
        ("x=0 ->", "x ->", 4, "expected true or false, found an integer"),
        ("x'=1)", "x'=1)&(x'=2)", 4, "update of 'x' is declared twice"),
        ("(x'=2);", "(x'=2)", 5, "expected ';', found 'endmodule'"),
        ("x'=2", "x'=x+3", 4, r"sets 'x' to 3, outside \[0..2\], in the state \(x=0\)"),
        ("x'=2", "x'=x+0.5", 4, "no integer"),
        ("x'=2", "x'=1/x>0 ? 1 : 2*floor(1/x)", 4, r"undefined, in the state \(x=0\)"),
        ("0.75", "0.7", 4, r"sum to 0.95, not 1, in the state \(x=0\)"),
        ("0.25:(x'=1) + 0.75", "-1:(x'=1) + 2", 4, "negative"),
        ("endmodule", "[] x=1 -> (x'=x+2); endmodule", 5, r"sets 'x' to 3.*\(x=1\)"),
        ("endmodule", "endmodule module n [] true -> (x'=0); endmodule", 5, "belongs to 'm'"),
        ("endmodule", "endmodule module n = m [a=b] endmodule", 3, "'n' must rename it"),
        ("endmodule", 'endmodule formula f = g; formula g = f; label "l" = f;', 5, "in terms of itself"),
        ("endmodule", "endmodule rewards [go] true : 1; endrewards", 5, "unknown action 'go'"),
        (
            "endmodule",
            "[a] true -> (g'=1); endmodule global g : [0..1]; module n [a] true -> (g'=0); endmodule",
            5,
            "both assign 'g'",
        ),
        ("x=0", "(" * (MAX_NESTING + 1) + "true" + ")" * (MAX_NESTING + 1), 4, "nested over the limit"),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_mistake_is_refused_with_its_line(read, old, new, line, words):
    with pytest.raises(madd.InputError, match=words) as caught:
        value(read(COIN.replace(old, new)), "Pmax=? [ F x=1 ]")
    assert caught.value.place.line == line


def test_a_fault_counts_just_if_it_can_be_reached_and_also_for_diagrams(read, tmp_path):
    harmless = COIN.replace("[0..2]", "[0..3]").replace("endmodule", "[] x=3 -> (x'=4); endmodule")
    madd.save(read(harmless), tmp_path / "fine.spudd", goal="x=1")
    with pytest.raises(madd.InputError, match="sets 'x' to 4"):
        madd.save(read(harmless.replace("x'=2", "x'=3")), tmp_path / "wrong.spudd", goal="x=1")


def test_long_and_deep_expressions_within_the_limits(read):
    depth = MAX_NESTING - 10
    doubling = "".join(f"formula f{i + 1} = f{i} + f{i};" for i in range(50))
    mdp = read(
        COIN.replace("x=0", "(" * depth + "x" + "+0" * 5000 + ")" * depth + "=0")
        + "formula f0 = x;"
        + doubling
    )
    assert value(mdp, "Pmax=? [ F f50 = 2^50 ]") == 0.25
    with pytest.raises(madd.InputError, match="100,000 digits"):
        read(
            COIN
            + "const c0 = 99;"
            + "".join(f"const c{i + 1} = c{i}*c{i};" for i in range(40))
            + "init x<c40 endinit"
        )


def test_a_goal_and_a_reward_can_be_asked_for_without_a_property():
    found = madd.solve("example:uplink", goal="sent>0 | charge=0", reward="energy", objective="goal-cost")
    assert found.value == pytest.approx((1 - 0.4**6) / 0.6)
    assert madd.solve("example:uplink", goal="done", objective="goal-steps").value == math.inf
