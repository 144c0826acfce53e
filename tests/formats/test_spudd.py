import random

import pytest
from gmpy2 import mpq

import madd
from tests import flat

PLAIN = """// a comment
(variables (lamp off on) (fuse true false))
action press 0.5
  lamp (fuse (true (lamp (off (0.1 0.9))
                         (on (1 0))))
             (false (1 0)))
  fuse (fuse (true (0.75 0.25)) (false (0 1)))
endaction
action "wait a bit"
endaction
reward (lamp (on (2)) (off (0)))
discount 0.9
tolerance 0.1
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "model.dat"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return madd.load(path)

    return read


def behaviour(mdp):
    return flat.explore(mdp, flat.states(mdp))


def test_numbers_stay_exact_and_costs_are_subtracted(read):
    mdp = read(PLAIN)
    reward, outcomes = flat.choices(mdp, ("off", True))["press"]
    assert reward == mpq(-1, 2) and outcomes[("on", False)] == mpq(9, 40)
    assert flat.choices(mdp, ("on", True))["wait a bit"] == (2, {("on", True): 1})
    assert madd.solve(mdp).error_bound <= 1e-6  # the file's looser tolerance is not followed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(0.1 0.9)", "(lamp' (on (0.9)) (off (.1)))"),
        ("(false (1 0))", "(false (lampoff))"),
        ("(0.75 0.25)", "[+ [* (0.75) (fusetrue)] [*(25e-2) (fusefalse)]]"),
        ('a bit"', 'a bit" lamp (SAMElamp)'),
        ("press 0.5", "press cost [+ (0.25) (fuse (true (0.25)) (false (1/4)))]"),
        (
            "reward (lamp (on (2)) (off (0)))",
            "dd lit (lamp (on (1)) (off (0))) enddd reward [+ (lit) [* (lit) (1)]]",
        ),
        (
            "action press 0.5\n  lamp (fuse (true (lamp (off (0.1 0.9))",
            "unnormalized action press 0.5 lamp (fuse (true (lamp (off (1 9))",
        ),
        ("\n", "\r\n"),
        ("\n", "\r"),
        (" ", "\t\t"),
        ("// a comment", "\ufeff// a (comment"),
    ],
)
def test_other_spellings_give_the_same_model(read, old, new):
    text = PLAIN.replace(old, new).replace("wait\t\ta\t\tbit", "wait a bit")
    assert text != PLAIN and behaviour(read(text)) == behaviour(read(PLAIN))


def test_the_old_dialect_lists_true_first_and_gives_its_probability(read):
    mdp = read(
        "variables (a b) action go a (b (0.2) (0.7)) endaction reward (a (1) (0)) discount 0.5 horizon 2"
    )
    assert flat.choices(mdp, (True, False))["go"] == (
        1,
        {(True, False): mpq(7, 10), (False, False): mpq(3, 10)},
    )


def test_a_table_may_test_other_next_values(read):
    mdp = read(PLAIN.replace("lamp (fuse (true", "lamp (fuse' (true"))
    assert flat.choices(mdp, ("off", True))["press"][1] == {
        ("on", True): mpq(27, 40),
        ("off", True): mpq(3, 40),
        ("off", False): mpq(1, 4),
    }


def test_brackets_in_a_quoted_name_are_part_of_it(read):
    tree = 'x (x ("a))" (1 0)) (b ({})))'.format
    mdp = read(
        f'(variables (x "a))" b)) action stay {tree("0 1")} endaction action go {tree("1 0")} endaction '
        "reward (0) discount 0.5 horizon 1"
    )
    assert flat.choices(mdp, ("b",)) == {"stay": (0, {("b",): 1}), "go": (0, {("a))",): 1})}


def test_a_sum_that_misses_by_rounding_is_rescaled(read):
    values, chances = " ".join(map(str, range(144))), " 0.0069444" * 144
    mdp = read(f"(variables (x {values})) action a x ({chances}) endaction reward (0) discount 0.5 horizon 1")
    assert set(flat.choices(mdp, ("0",))["a"][1].values()) == {mpq(1, 144)}


def test_the_initial_distribution_is_any_product(read):
    init = "init [* (lamp (off (0.25)) (on (0.75))) (lamp (on (fuse (true (1)) (false (0)))) (off (0.5)))]\nreward"
    assert flat.initial(read(PLAIN.replace("reward", init))) == {
        ("on", True): mpq(3, 4),
        ("off", True): mpq(1, 8),
        ("off", False): mpq(1, 8),
    }


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("lamp (fuse", "lamp (fuze", 4, "unknown variable 'fuze'; did you mean 'fuse'"),
        ("  fuse (fuse", "  fuze (fuse", 7, "unknown variable 'fuze'"),
        ("(on (1 0))", "", 4, "no branch for on"),
        ("(on (1 0))", "(off (1 0))", 5, "two branches for off"),
        ("(on (1 0))", "(dim (1 0))", 5, "unknown value of lamp 'dim'"),
        ("(on (1 0))", "(on (0.5 0.4))", 5, "sum of 0.9"),
        ("(on (1 0))", "(on (0.25 0.74))", 5, "sum of 0.99"),
        ("(on (1 0))", "(on (0.490000 0.500000))", 5, "sum of 0.99"),
        ("(on (1 0))", "(on (1.5 -0.5))", 5, "from 0 to 1"),
        ("(on (1 0))", "(on (1 0 0))", 5, "expected 2 probabilities for lamp, found 3"),
        ("(on (1 0))", "(on (1 nan))", 5, "expected a number"),
        ("(on (2))", "(on (fuse' (true (1)) (false (0))))", 11, "current state"),
        ("(on (2))", "(on (bonus))", 11, "unknown tree 'bonus'"),
        ("(on (2))", "(on " + "[+ " * 5000, 11, "nested deeper"),
        ("(fuse true false)", "(lamp a b)", 2, "declared twice"),
        ('"wait a bit"', "press", 9, "declared twice"),
        ("0.9\ntol", "1.9\ntol", 12, "discount from 0 to 1"),
        ("tolerance 0.1", "horizon 2.5", 13, "whole steps"),
        ("reward", "init (lamp (on (1)) (off (0)))\nreward", 11, "say nothing of fuse"),
        ("action press", "(observations (seen yes no))\naction press", 3, "POMDP"),
        ("fuse (fuse (true (0.75 0.25))", "fuse (lamp' (on (0.75 0.25)) (off (0 1))) //", 3, "cycle"),
    ],
)
def test_faults_are_named_with_their_line(read, old, new, line, message):
    text = PLAIN.replace(old, new).replace("lamp (fuse (", "lamp (fuse' (")
    with pytest.raises(madd.InputError, match=message) as caught:
        read(text)
    assert caught.value.place.line == line and caught.value.place.file.endswith("model.dat")


def test_every_truncation_is_refused(read):
    for end in range(PLAIN.index("(variables") + 1, PLAIN.index("tolerance 0.1") + len("tolerance ")):
        with pytest.raises(madd.InputError) as caught:
            read(PLAIN[:end])
        assert caught.value.place.line


def test_other_encodings_are_named(read):
    with pytest.raises(madd.InputError, match="UTF-16"):
        read(PLAIN.encode("utf-16"))
    assert behaviour(read(PLAIN.replace("comment", "r\xe9sum\xe9").encode("latin-1"))) == behaviour(
        read(PLAIN)
    )


def _random_tree(pick, depth):
    kind = pick.choice("+*t" if depth else "nrrr")
    if kind in "nr":
        names = ["SAMEx", "SAMEx", "xa", "xb", "xc", "xb", "ya", "SAMEy"]
        return f"({pick.choice(['0', '1', '0.5'] if kind == 'n' else names)})"
    a, b, c = (_random_tree(pick, depth - 1) for _ in range(3))
    variable = pick.choice(["x", "y", "x", "y", "x'", "y'"])
    return f"({variable} (a {a}) (b {b}) (c {c}))" if kind == "t" else f"[{kind} {a} {b}]"


def test_predefined_trees_mean_the_same_for_wide_and_narrow_variables(read, monkeypatch):
    def outcome(tree, narrow):
        monkeypatch.setattr("madd.formats.spudd.trees.NARROW", narrow)
        try:
            return behaviour(
                read(
                    f"(variables (x a b c) (y a b c)) unnormalised dd t {tree} enddd action go x [+ (t) (xa)] "
                    "y [+ (ya) (SAMEy)] endaction reward (0) discount 0.9 horizon 1"
                )
            )
        except madd.InputError as error:
            return error.reason

    pick = random.Random(0)
    for tree in (_random_tree(pick, pick.randrange(4)) for _ in range(60)):
        assert outcome(tree, 0) == outcome(tree, 3), tree


def test_a_wide_variable_takes_no_branch_for_each_pair_of_values(read):
    count = 3000
    rows = "".join(f"(v{i} [+ [* (0.25) (xv{i // 2})] [* (0.75) (xv{count - 1 - i})]])" for i in range(count))
    values = " ".join(f"v{i}" for i in range(count))
    with madd.limits(megabytes=200):
        mdp = read(
            f"(variables (x {values})) action go x (x {rows}) endaction action stay x (SAMEx) endaction "
            "reward (0) discount 0.9 horizon 1"
        )
    assert flat.choices(mdp, ("v10",))["go"][1] == {("v5",): mpq(1, 4), ("v2989",): mpq(3, 4)}
    assert not mdp.action("stay").transition.effects
