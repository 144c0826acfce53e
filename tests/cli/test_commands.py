import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

import madd
from madd.cli.app import app
from madd.formats.examples import locate
from tests.support import answer, run

LONG = ["solve", "example:pumps", "--horizon", "1e9"]


def test_solve_prints_the_keys_that_scripts_rely_on():
    printed = answer("solve", "example:pumps")
    assert (
        printed["value"] == madd.solve(madd.load("example:pumps")).value
        and printed["action"] == "repair_west"
    )
    assert printed["error_bound"] <= 1e-6 and "mean" not in printed
    assert printed["abr"] == {"computed": 1, "reused": 0} and printed["seconds"].keys() == {"read", "solve"}


def test_both_methods_agree_over_all_states():
    ours, textbook = (answer("solve", "example:kettle", "--method", each) for each in ("meta", "first-order"))
    assert ours["value"] is None and ours["action"] is None
    assert [ours[key] for key in ("min", "max", "mean")] == pytest.approx(
        [textbook[key] for key in ("min", "max", "mean")], abs=1e-6
    )


def test_a_small_solve_loads_no_heavy_library():
    script = "import sys, madd; madd.solve(madd.load('example:greenhouse')); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "scipy", "networkx", "matplotlib", "z3", "dd"} & set(loaded)


def test_info_and_examples_describe_the_bundled_models():
    assert {"example:pumps", "example:gripper"} <= answer("examples")["examples"].keys()
    info = answer("info", "example:greenhouse")
    assert (info["states"], info["actions"][0], info["variables"]["air"]) == (
        54,
        "wait",
        ["cool", "warm", "hot"],
    )


def test_bad_input_exits_with_2_and_its_place(tmp_path):
    path = tmp_path / "cut.dat"
    path.write_text("\n".join(locate("example:pumps").read_text().split("\n")[:6]))
    done = run("solve", path, "--json")
    assert done.returncode == 2 and f"{path}:6:" in done.stderr and json.loads(done.stdout)["line"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "missing.dat"], "No such file"),
        (["solve", "example:pump"], "did you mean 'pumps'"),
        (["solve", "example:pumps", "--set", "X=1"], "no parameters"),
        (["solve", "example:pumps", "--time-limit", "-1"], "zero or more"),
        (["sweep", "example:pumps", "--vary", "R=0:1"], "LOW:HIGH:COUNT"),
    ],
)
def test_bad_arguments_exit_with_2(arguments, message):
    done = run(*arguments)
    assert done.returncode == 2 and message in done.stderr and not done.stdout


def test_a_limit_exits_with_3_and_the_bounds_so_far():
    done = run(*LONG, "--time-limit", "3", "--json")
    printed = json.loads(done.stdout)
    assert done.returncode == 3 and 0 <= printed["lower"] <= printed["upper"] <= 4e9 + 4


def test_a_model_out_of_exact_reach_exits_with_3_and_a_policy(tmp_path):
    path = tmp_path / "policy.json"
    done = run(
        "solve", "ippc2011:SysAdmin:10", "--memory-limit", 400, "--time-limit", 3, "--policy", path, "--json"
    )
    assert done.returncode == 3 and "memory limit" in done.stderr and "Try" in done.stderr
    found = json.loads(done.stdout)
    assert found["lower"] <= found["interval"][0] < found["value"] < found["optimum_bound"] == found["upper"]
    assert madd.Policy.load(path)(madd.load("ippc2011:SysAdmin:10").initial_state) == found["action"]


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_ends_cleanly():
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "madd", *LONG], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while b"backing up values" not in shown and time.monotonic() < deadline:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"backing up values" in shown and b"Traceback" not in os.read(screen, 1 << 16)
    os.close(screen)


def test_sweep_takes_a_grid_or_a_table_and_writes_csv(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"\xef\xbb\xbfR;R#2\r\n1;1\r\n\r\n2;1/2;\r\n")
    grid = answer(
        "sweep", "example:pumps", "--vary", "R=1:2:2", "--vary", "R#2=0.5,1", "--gradient", "--jobs", 2
    )
    table = answer("sweep", "example:pumps", "--points", tmp_path / "in.csv", "--csv", tmp_path / "out.csv")
    assert [point["value"] for point in table["points"]] == [point["value"] for point in grid["points"][1:3]]
    assert grid["points"][3]["parameters"] == {"R": 2, "R#2": 1} and grid["points"][3]["gradient"]["R"] > 0
    assert (tmp_path / "out.csv").read_text().startswith("R,R#2,value,action")


def test_a_result_is_printed_though_its_file_cannot_be_written(tmp_path):
    done = run("sensitivities", "example:pumps", "--csv", tmp_path / "absent" / "out.csv")
    assert done.returncode == 2 and "cannot write" in done.stderr and "derivative" in done.stdout


def test_a_result_is_printed_though_a_limit_is_reached_while_writing(tmp_path, monkeypatch):
    def too_slow(*_):
        raise madd.TimeLimit("too slow")

    monkeypatch.setattr(madd.Solution, "to_csv", too_slow)
    done = CliRunner().invoke(app, ["solve", "example:pumps", "--csv", str(tmp_path / "out.csv"), "--json"])
    printed = json.loads(done.stdout)
    assert (done.exit_code, printed["error"], printed["action"]) == (3, "too slow", "repair_west")


@pytest.mark.parametrize("axis", ["R=1e999", "R=0:1e999:3"])
def test_a_sweep_refuses_a_value_that_floats_cannot_hold(axis):
    done = run("sweep", "example:kettle", "--vary", axis)
    assert done.returncode == 2 and "too large for floating point" in done.stderr


def test_info_prints_a_count_of_states_that_has_thousands_of_digits(tmp_path):
    names, path = " ".join(f"v{i}" for i in range(15_000)), tmp_path / "wide.dat"
    path.write_text(f"variables ({names}) action a endaction reward (1) discount 0.5 horizon 1")
    assert answer("info", str(path))["states"] == "about 2^15000"


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "MODEL", "--policy"],
        ["convert", "MODEL"],
        ["solve", "example:pumps", "--kb", "MODEL", "--policy"],
    ],
)
def test_an_output_never_replaces_an_input(arguments, tmp_path):
    path, text = tmp_path / "model.dat", locate("example:pumps").read_text()
    path.write_text(text)
    done = run(*(path if each == "MODEL" else each for each in arguments), f"{tmp_path}/./model.dat")
    assert done.returncode == 2 and "another name" in done.stderr and path.read_text() == text


def test_the_planning_examples_are_models_for_every_command():
    assert "flush" in answer("info", "example:bomb")["actions"]
    assert answer("solve", "example:sandcastle", "--horizon", 2)["value"] > 0


def test_files_of_the_logic_are_sent_to_its_commands():
    for name in ("example:gripper", locate("example:icu1"), "example:monotony"):
        done = run("solve", name)
        assert done.returncode == 2 and "`madd cpp" in done.stderr


@pytest.mark.parametrize(
    "mistake", [["example:pumps", "--horizn", "3"], [], ["example:pumps", "--horizon", "x"]]
)
def test_a_mistake_in_the_arguments_is_json_too(mistake):
    done = run("solve", *mistake, "--json")
    assert done.returncode == 2 and json.loads(done.stdout)["error"] in done.stderr


def test_output_survives_an_encoding_that_lacks_its_letters(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run("compare", "example:pumps", "example:classroom")
    assert done.returncode == 0 and "\\u2032" in done.stdout


def test_a_full_disk_under_the_output_is_a_clear_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "madd", "examples"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"madd: cannot write the output: No space left on device\n")


def test_a_memory_limit_that_is_passed_from_the_start_says_so():
    done = run("solve", "example:pumps", "--memory-limit", 5)
    assert done.returncode == 3 and "limit of 5 MB is below" in done.stderr


def test_a_formula_that_starts_with_a_minus_is_no_option():
    assert answer("cpp", "decide", "-B(heads) >= -1")["verdict"] == "valid"


def test_a_markov_chain_has_no_first_action(tmp_path):
    chain = "dtmc module coin x : [0..2]; [] x=0 -> 0.25 : (x'=1) + 0.75 : (x'=2); endmodule"
    (path := tmp_path / "coin.pm").write_text(chain)
    printed = CliRunner().invoke(app, ["solve", str(path), "--property", "P=? [F x=1]"]).stdout
    assert printed.split()[:2] == ["value", "0.25"] and "first action" not in printed
