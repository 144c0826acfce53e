"""RDDL files as people keep them, and refusals that name the construct and its place."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from madd.formats.load import load
from madd.formats.rddl import competition_files, parser
from madd.runtime.errors import InputError
from tests.formats.rddl_support import domain_text, first_step, instance_text, reading
from tests.formats.test_rddl_simulator import DEPOT
from tests.support import run

KEEP = "p' = p; q' = q;"
COUNTER = "n : {state-fluent, int, default = 0};"
WEIGHT = "W(thing) : {non-fluent, real, default = 0}; N : {non-fluent, int, default = 1};"


@pytest.mark.parametrize(
    ("parts", "line", "reason"),
    [
        ({"fluents": "x : {state-fluent, real, default = 0.0};"}, 4, "'x' is real-valued"),
        ({"fluents": "x : {action-fluent, real, default = 0.0};"}, 4, "continuous actions"),
        ({"fluents": "o : {observ-fluent, bool};"}, 4, "'o' is an observation"),
        ({"fluents": "x(thng) : {non-fluent, int};"}, 4, "unknown type 'thng'; did you mean 'thing'"),
        ({"fluents": "p : {non-fluent, int};"}, 4, "'p' is declared twice"),
        ({"fluents": "row : {non-fluent, int};"}, 4, "'row', which is a reserved word"),
        ({"fluents": "x : {non-fluent, int, default = 0.5};"}, 4, "expected a whole number"),
        ({"fluents": COUNTER}, 4, "'n' has no cpf"),
        (
            {"fluents": COUNTER, "cpfs": f"{KEEP} n' = n + 1;", "horizon": "pos-inf"},
            4,
            "'n' has no known bounds",
        ),
        ({"fluents": "n : {action-fluent, int, default = 0};"}, 4, "bound it in action-preconditions"),
        (
            {
                "fluents": COUNTER,
                "cpfs": f"{KEEP} n' = 0.5;",
                "sections": "state-invariants { n >= 0; n <= 2; };",
            },
            5,
            "from 0 to 2 for 'n', found 0.5",
        ),
        ({"cpfs": "p = p; q' = q;"}, 5, "expected p' on the left"),
        ({"cpfs": "p' = q'; q' = p';"}, 5, "depends on itself"),
        ({"cpfs": "p' = @red; q' = q;"}, 5, "expected a truth value, found a value of type colour"),
        ({"cpfs": "p' = Bernoulli(1.5); q' = q;"}, 5, "from 0 to 1, found 1.5"),
        ({"cpfs": "p' = Bernoulli(0.5 + q); q' = true;"}, 5, "reachable state where q is true"),
        ({"reward": "Cauchy(0, 1)"}, 6, "distribution 'Cauchy'"),
        ({"reward": "if (false) then ghost else 0"}, 6, "unknown fluent 'ghost'"),
        ({"reward": "p(a)"}, 6, "takes 0 arguments, found 1"),
        ({"fluents": WEIGHT, "reward": "W(?t)"}, 6, "unknown variable '?t'"),
        ({"fluents": WEIGHT, "reward": "W(@red)"}, 6, "expected a value of type thing"),
        ({"reward": "@red == a"}, 6, "cannot compare"),
        ({"reward": "expo[1]"}, 6, "unknown function 'expo'"),
        ({"reward": "$f[?x]"}, 6, "calls Python"),
        ({"reward": "1 / p"}, 6, "1 / 0 is undefined"),
        ({"reward": "ln[0]"}, 6, "ln[0] is undefined"),
        ({"reward": "Discrete(colour, @red : 0.5, @blue : 0.4) == @red"}, 6, "a sum of 0.9"),
        ({"reward": "sum_{?c : colour} switch (?c) { case @red : 1 }"}, 6, "no case for 'blue'"),
        ({"reward": "1 +"}, 6, "expected an expression, found ';'"),
        ({"reward": "(1"}, 6, "expected ')' or an operator, found ';'"),
        ({"reward": "1 − 2"}, 6, "found the character '−'"),
        ({"reward": "abs[" * 3000 + "p" + "]" * 3000}, 6, "nested deeper than the limit of 250"),
        ({"reward": "Dirichlet(colour, 1)"}, 6, "distribution 'Dirichlet'"),
        ({"reward": "Discrete(colour, @red : otherwise, @blue : otherwise) == @red"}, 6, "two cases"),
        ({"reward": "Discrete(colour, @red : 0.5, @blue : otherwise(a)) == @red"}, 6, "unknown fluent"),
        ({"reward": "Discrete(colour, @red : 1.5, @blue : otherwise) == @red"}, 6, "found 1.5"),
        ({"reward": "exp[1000]"}, 6, "the reward is infinite"),
        ({"cpfs": "p' = true; q' = q;", "sections": "state-invariants { 1 / (1 - p) > 0; };"}, 7, "1 / 0"),
        ({"sections": "state-invariants { p; };"}, 7, "the initial state breaks"),
        ({"sections": "termination { Bernoulli(0.5); };"}, 7, "cannot be random"),
        ({"fluents": WEIGHT, "sections": "state-action-constraints { N > 1; };"}, 7, "non-fluents break"),
        ({"settings": "init-state { r; };"}, 9, "unknown state-fluent 'r'"),
        ({"settings": "init-state { p; ~p; };"}, 9, "two different values"),
        ({"fluents": WEIGHT, "settings": "non-fluents { W(z) = 1; };"}, 9, "unknown thing 'z'"),
        ({"settings": "non-fluents = facts;"}, 9, "unknown non-fluents block 'facts'"),
        ({"settings": "horizon = 4;"}, 9, "horizon twice"),
        ({"settings": "discount = 1.5;"}, 9, "discount from 0 to 1"),
    ],
)
def test_a_refusal_names_the_construct_and_its_line(tmp_path, parts, line, reason):
    with pytest.raises(InputError, match=re.escape(reason)) as caught:
        reading(tmp_path)(**parts)
    assert (caught.value.place.file, caught.value.place.line) == (str(tmp_path / "model.rddl"), line)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"parameters": {"V": 1}}, "unknown non-fluent 'V'"),
        ({"parameters": {"p": True}}, "found the state-fluent 'p'"),
        ({"parameters": {"N": "1.5"}}, "expected a whole number"),
        ({"parameters": {"W": "high"}}, "expected a number"),
        ({"parameters": {"W(z)": 1}}, "unknown thing 'z'"),
        ({"leave_open": ["W(a,b)"]}, "takes 1 argument, found 2"),
        ({"leave_open": ["N"]}, "a test depends on the open parameter"),
    ],
)
def test_a_bad_setting_is_refused(tmp_path, options, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        reading(tmp_path)(fluents=WEIGHT, reward="N > 0", options=options)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ippc2012:SysAdmin:1", "unknown competition"),
        ("ippc2011:SysAdmn:1", "did you mean 'SysAdmin'"),
        ("ippc2011:SysAdmin:11", "no instance '11'"),
        ("ippc2011:SysAdmin", "like ippc2011:SysAdmin:1"),
        ("ippc2023:Reservoir:1", "continuous"),
    ],
)
def test_a_bad_competition_name_is_refused(name, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        load(name)


def test_joint_actions_are_listed_only_when_they_are_asked_for(tmp_path):
    mdp = reading(tmp_path)(fluents="go(thing, thing, thing) : {action-fluent, bool, default = false};")
    assert repr(mdp) == "MDP('i', 2 variables, 27 action variables)"
    with pytest.raises(InputError, match=r"model.rddl:9.*134,217,728 joint actions"):
        mdp.action("noop")


def test_an_instance_reads_alike_by_name_and_by_path():
    assert load("IPPC2011:elevators:2").actions == load(competition_files("ippc2011:Elevators:2")[1]).actions


def test_the_domain_is_the_given_one_or_the_nearest(tmp_path):
    (folder := tmp_path / "instances").mkdir()
    (instance := folder / "i.rddl").write_text(instance_text())
    with pytest.raises(InputError, match=r"i\.rddl:1:23: no file .* domain 'd'"):
        load(instance)
    (folder / "other.rddl").write_text(domain_text(reward="1").replace("domain d", "domain e"))
    assert "domain 'e'" in load(instance).notes[0]
    for reward, path, more in [
        (2, tmp_path / "above.rddl", ""),
        (3, folder / "both.rddl", instance_text()),
        (4, folder / "z", ""),
    ]:
        path.write_text(domain_text(reward=reward) + more)
        assert first_step(load(instance))[0] == reward
    assert first_step(load(folder / "both.rddl", domain=tmp_path / "above.rddl"))[0] == 2
    with pytest.raises(InputError, match="found only domain 'd'"):
        load(tmp_path / "above.rddl")


def test_one_of_several_instances_must_be_picked(tmp_path):
    path = tmp_path / "all.rddl"
    path.write_text(domain_text() + instance_text(name="one") + instance_text("init-state { q; };", "two"))
    assert load(path, problem="two").initial_state == {"p": False, "q": True}
    with pytest.raises(InputError, match="--problem: one, two"):
        load(path)


def test_two_non_fluents_blocks_of_one_name_are_refused(tmp_path):
    (path := tmp_path / "all.rddl").write_text(
        domain_text() + "non-fluents f { domain = d; }\n" * 2 + instance_text("non-fluents = f;")
    )
    with pytest.raises(InputError, match=r"all.rddl:10:13: non-fluents 'f' is defined twice"):
        load(path)


def test_empty_sections_are_read_among_others(tmp_path):
    settings = "init-state { }; non-fluents { // none\n }; discount = 1; init-state { q; };"
    assert reading(tmp_path)(settings=settings).initial_state == {"p": False, "q": True}


def test_threads_parse_at_once_and_keep_their_errors_apart(tmp_path):
    def read(n):
        (folder := tmp_path / str(n)).mkdir()
        try:
            return first_step(reading(folder)(reward=" + ".join(["1"] * (2000 + n)) + " +" * (n % 2)))[0]
        except InputError as error:
            return error.place.column

    before = sys.getrecursionlimit()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(read, range(8)))
    assert found == [4 * (2000 + n) + 9 if n % 2 else 2000 + n for n in range(8)]
    assert sys.getrecursionlimit() == before


def test_spacing_comments_and_empty_sections_change_nothing(tmp_path):
    (clean := tmp_path / "clean.rddl").write_text(DEPOT)
    text = DEPOT.replace("discount = 1.0;", "discount = 1; init-state { };").replace(" ", "\u00a0\t")
    messy = b"\xef\xbb\xbf" + text.encode().replace(b"\n", b" // caf\xe9 { \r\n") + b"// the end"
    (tmp_path / "messy").write_bytes(messy)
    assert load(tmp_path / "messy").actions == load(clean).actions


WORDS = re.findall(r"[?@]?[\w.'-]+|[<=>]+|\S", DEPOT.replace("_{", " _{"))


@settings(max_examples=150)
@given(st.integers(0, len(WORDS) - 1), st.sampled_from(["", *sorted(set(WORDS))]))
def test_a_slip_gives_a_model_or_an_error_with_its_file(tmp_path, position, word):
    (path := tmp_path / "slip.rddl").write_text(" ".join([*WORDS[:position], word, *WORDS[position + 1 :]]))
    try:
        assert load(path).actions
    except InputError as error:
        assert error.place.file == str(path)


def test_the_command_line_refuses_a_pomdp_with_status_2():
    done = run("info", competition_files("ippc2011:SysAdmin:1")[1].parents[1] / "POMDP" / "instance1.rddl")
    assert done.returncode == 2
    assert re.search(r"domain\.rddl:\d+:\d+: 'running-obs' is an observation", done.stderr)


def test_python_without_docstrings_gets_a_clear_refusal(monkeypatch):
    monkeypatch.setattr(parser, "sys", SimpleNamespace(flags=SimpleNamespace(optimize=2)))
    with pytest.raises(InputError, match="-OO"):
        parser._grammar.__wrapped__()


def test_reading_is_silent_and_leaves_pyrddlgym_importable():
    code = (
        "import sys, madd; madd.load('ippc2011:SysAdmin:1');"
        "assert not {'pygame', 'matplotlib', 'gymnasium', 'rddlrepository', 'pyRDDLGym'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print('read'); from pyRDDLGym import RDDLEnv"], capture_output=True
    )
    assert (done.returncode, done.stdout.split()[0]) == (0, b"read")
