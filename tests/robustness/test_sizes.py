import json

import pytest

import cpp
import madd
from madd.formats.examples import bundled
from madd.formats.points import read_points
from madd.runtime import files

MANY = 1_000_001
CLASSROOM = bundled()["classroom"].read_text()


def pddl(predicate, parameters, effect, objects):
    return (
        f"(define (domain d) (:predicates {predicate}) (:action a :parameters ({parameters}) :effect {effect}))"
        f"(define (problem p) (:domain d) (:objects {' '.join(f'o{i}' for i in range(objects))}) (:init))"
    )


def rddl(fluents, pupils):
    """The classroom, with so many more fluents of three pupils each."""
    declared = "".join(
        f"z{i}(pupil, pupil, pupil) : {{state-fluent, bool, default = false}};" for i in range(fluents)
    )
    defined = "".join(f"z{i}'(?a, ?b, ?c) = false;" for i in range(fluents))
    text = CLASSROOM.replace("pvariables {", "pvariables {" + declared).replace("cpfs {", "cpfs {" + defined)
    return text.replace("{p1,", "{" + "".join(f"q{i}, " for i in range(pupils)) + "p1,")


def squares(count):
    return "variables (x) dd t0 (3) enddd " + "".join(
        f"dd t{i + 1} [* (t{i}) (t{i})] enddd " for i in range(count)
    )


def formula(path):
    return cpp.parse(path.read_text())


OVERSIZED = {
    "spudd variables": (madd.load, lambda: f"(variables {'(x a)' * MANY})", "1,000,001 variables"),
    "old spudd variables": (madd.load, lambda: f"variables ({'x ' * MANY})", "1,000,001 variables"),
    "spudd actions": (
        madd.load,
        lambda: "variables (x) " + "action a endaction " * MANY,
        "1,000,001 actions",
    ),
    "spudd nesting": (madd.load, lambda: "variables (x) reward " + "[+ " * 10**5, "limit of 250"),
    "spudd product": (madd.load, lambda: squares(60), "100,000 digits"),
    "pddl actions": (madd.load, lambda: pddl("(p)", "?x ?y", "(p)", 1001), "1,002,001 ground actions"),
    "pddl atoms": (
        madd.load,
        lambda: pddl("(p ?x ?y)", "", "(forall (?x ?y) (p ?x ?y))", 1001),
        "ground atoms",
    ),
    "pddl bindings": (madd.load, lambda: pddl("(p)", "?x ?y ?z", "(p)", 300), "27,000,000 bindings"),
    "pddl nesting": (madd.load, lambda: "(define " + "(" * 10**5, "limit of 100"),
    "rddl fluent": (madd.load, lambda: rddl(1, 196), "'z0' has 8,000,000 ground atoms"),
    "rddl fluents": (madd.load, lambda: rddl(2, 96), "2,000,100 ground state atoms"),
    "rddl nesting": (
        madd.load,
        lambda: CLASSROOM.replace("FOCUS)", "-(" * 5000 + "0" + ")" * 5001),
        "nested",
    ),
    "formula brackets": (formula, lambda: "(" * 10**5, "limit of 100"),
    "formula prefixes": (formula, lambda: "~" * 10**7, "limit of 100"),
    "formula product": (formula, lambda: "1e999 * " * 10**5, "100,000 digits"),
    "model nesting": (cpp.load, lambda: '{"belief": ' + "[" * 10**6, "nested"),
    "policy nesting": (madd.Policy.load, lambda: "[" * 10**6, "nested"),
    "policy lists": (madd.Policy.load, lambda: "[" * 20_000_001, "20,000,000 lists"),
    "diagram nesting": (lambda path: madd.Manager().load(path), lambda: "[" * 10**6, "nested"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused_in_little_memory(name, tmp_path):
    read, text, message = OVERSIZED[name]
    (path := tmp_path / "file").write_text(text())
    with madd.limits(megabytes=600), pytest.raises(madd.InputError, match=message):
        read(path)


@pytest.mark.parametrize("read", [madd.load, cpp.load, cpp.read_proof, madd.Policy.load, read_points])
def test_every_reader_bounds_the_size_of_a_file(read, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2**20)
    (path := tmp_path / "file").write_text(" " * (2**20 + 1))
    with pytest.raises(madd.InputError, match="limit of 1 MB"):
        read(path)


def test_a_table_may_have_very_many_blank_lines(tmp_path):
    (path := tmp_path / "points.csv").write_text("a\n" + "\n" * 200_000 + "1\n")
    assert read_points(path) == [{"a": 1}]


@pytest.mark.parametrize("leaf", ["0", '"[{[{"', r'"\"[[\\"', '"]]]é"'])
def test_json_may_nest_up_to_its_limit_whatever_its_strings_hold(leaf):
    def nested(depth):
        return f"[{leaf}, " * depth + leaf + "]" * depth

    assert files.parse_json(nested(200)) == json.loads(nested(200))
    with pytest.raises(madd.InputError, match="limit of 200 levels"):
        files.parse_json(nested(201))
