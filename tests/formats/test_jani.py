"""JANI, on networks whose values are known in closed form."""

import json
from pathlib import Path

import pytest

import madd
from tests.formats.drawn_commands import Program

SAMPLE = (Path(__file__).parent.parent / "robustness" / "samples" / "relay.jani").read_text(encoding="utf-8")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.jani").write_text(text, encoding="utf-8")
        return madd.load(tmp_path / "m.jani", **options)

    return read


@pytest.mark.parametrize("seed", range(30, 33))
def test_drawn_programs_have_the_values_of_brute_force(read, seed):
    program = Program(seed)
    mdp = read(program.jani())
    for text, expected in program.expected().items():
        assert madd.solve(mdp, property=text).value == pytest.approx(expected, rel=1e-6, abs=1e-12), text


def test_a_value_passes_through_a_transient_variable_to_a_later_level(read):
    """The sender puts 1 or 2 on the wire, and the receiver adds it to its total in the same step."""
    mdp = read(SAMPLE)
    assert mdp.variables == ("total", "sender_location")
    assert [action.name for action in mdp.actions] == ["sender.2", "pass", "deadlock"]
    values = {name: found.value for name, found in madd.solve(mdp).items()}
    expected = {"exactly": 3 / 4, "cost": 2 * 3 / 2 + 2 * 10, "cheaply": 1 / 4, "steps": 2, "soon": False}
    assert values == pytest.approx(expected)


def test_assignments_of_one_level_read_the_old_values(read):
    same_level = SAMPLE.replace('"index": 1', '"index": 0')
    assert madd.solve(read(same_level), property="Pmax=? [ F total>0 ]").value == 0


def test_an_input_is_taken_where_no_edge_takes_it(read):
    model = json.loads(SAMPLE)
    wanted = 'Pmax=? [ F "deadlock" ]'
    assert madd.solve(read(SAMPLE), property=wanted).value == 1
    model["system"]["elements"][1]["input-enable"] = ["take"]
    assert madd.solve(read(json.dumps(model)), property=wanted).value == 0


def test_each_instance_has_its_own_variables_and_functions_may_recurse(read):
    def op(symbol, left, right):
        return {"op": symbol, "left": left, "right": right}

    def factorial(n):
        return {"op": "call", "function": "f", "args": [n]}

    body = {"op": "ite", "if": op("≤", "n", 1), "then": 1, "else": op("*", "n", factorial(op("-", "n", 1)))}
    step = {"location": "l", "assignments": [{"ref": "x", "value": op("+", "x", 1)}]}
    automaton = {
        "name": "a",
        "variables": [
            {"name": "x", "type": {"kind": "bounded", "base": "int", "lower-bound": 0, "upper-bound": 6}}
        ],
        "restrict-initial": {"exp": op("≥", "x", 4)},
        "locations": [{"name": "l"}],
        "initial-locations": ["l"],
        "edges": [{"location": "l", "guard": {"exp": op("<", "x", factorial(3))}, "destinations": [step]}],
    }
    model = {
        "type": "dtmc",
        "functions": [
            {"name": "f", "type": "int", "parameters": [{"name": "n", "type": "int"}], "body": body}
        ],
        "automata": [automaton],
        "system": {"elements": [{"automaton": "a"}] * 2},
    }
    mdp = read(json.dumps(model))
    assert mdp.variables == ("a_1_x", "a_2_x")
    assert madd.solve(mdp, property='filter(sum, T=? [ F "deadlock" ], "init")').value == pytest.approx(18)
    with pytest.raises(madd.InputError, match="nested over the limit"):
        read(json.dumps(model).replace('"args": [3]', '"args": ["x"]'))


@pytest.mark.parametrize(
    ("old", "new", "line_of", "words"),
    [
        ('"type": "mdp"', '"type": "ma"', "{", "continuous time"),
        ('"type": "real", "transient": true', '"type": "clock"', '"clock"', "clocks"),
        ('"type": "real", "transient": true', '"type": "real"', '"name": "cost", "type"', "only a transient"),
        (
            '"upper-bound": 3',
            '"upper-bound": 2',
            '"action": "put"',
            r"sets 'total' to 3.*in the state \(total=1",
        ),
        ('{"exp": 0.5}', '{"exp": 0.6}', '"action": "put"', "sum to 1.2"),
        ('{"exp": 0.5}', '{"exp": NaN}', "NaN", "expected an expression, found NaN"),
        ('{"exp": 0.5}', '{"exp": [null, 0.5, 1e400]}', "1e400", r"found \[null, 0.5, Infinity\]"),
        ('"location": "resting", "dest', '"location": "rest", "dest', '"rest"', "did you mean 'resting'"),
        ('"ref": "total"', '"ref": {"op": "aa"}', '"aa"', "arrays"),
        ('["put", "take"]', '["put"]', '["put"]', "for each of the 2 automata"),
        (', "value": 2}],', "}],", '"name": "K"', "--set K=VALUE"),
        ('"edges": [', '"edges": [,', "[,", "malformed"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, old, new, line_of, words):
    text = SAMPLE.replace(old, new)
    with pytest.raises(madd.InputError, match=words) as caught:
        madd.solve(read(text), property="cost")
    assert caught.value.place.line == text[: text.index(line_of)].count("\n") + 1
