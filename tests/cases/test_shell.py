"""What surrounds every command: its files, notes, counts of reuse, memory limits and executors."""

import json
import math
import os
import resource
import shutil
import subprocess
import sys

import psutil
import pytest

import madd
from madd.formats.examples import locate
from madd.formats.rddl import competition_files
from madd.runtime import cgroups, files, limits
from tests.cases import FILES
from tests.support import answer, run

DOMAIN = """(define (domain coin) (:requirements :probabilistic-effects) (:predicates (heads))
  (:action toss :effect (probabilistic 0.5 (heads))))"""
PROBLEM = "(define (problem p) (:domain coin) (:init) (:goal (heads)) (:metric maximize (goal-achieved)))"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a problem and its domain."""
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(madd.__path__[0]))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "domain.pddl").write_text(DOMAIN)
    (tmp_path / "p.pddl").write_text(PROBLEM)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "solve p.pddl --policy domain.pddl",
        "solve below/p.pddl --policy below/../domain.pddl",
        "solve p.pddl --policy link.svg",
        "solve p.pddl --policy missing/../domain.pddl",
        "solve p.pddl --policy hard.html",
        "solve p.pddl --policy here/domain.pddl",
        "solve p.pddl --domain link.svg --policy domain.pddl",
        "solve rddl/instance.rddl --policy rddl/domain.rddl",
        "convert p.pddl domain.pddl --format prism",
        "draw p.pddl link.svg",
        "compare p.pddl example:pumps --report hard.html",
        "sensitivities p.pddl --horizon 2 --csv domain.pddl",
        "sensitivities p.pddl --horizon 2 --plot link.svg",
        "sweep example:pumps --points points.csv --csv here/points.csv",
        "cpp verify p.pddl --plan @empty --kb empty",
    ],
)
def test_no_input_is_overwritten_however_it_was_found(folder, command):
    for name in ("below", "rddl"):
        os.mkdir(name)
    shutil.copy("p.pddl", "below")
    for source, name in zip(competition_files("ippc2011:SysAdmin:1"), ("domain", "instance")):
        shutil.copy(source, f"rddl/{name}.rddl")
    os.symlink("domain.pddl", "link.svg")
    os.link("domain.pddl", "hard.html")
    os.symlink(".", "here")
    (folder / "points.csv").write_text("R\n1\n")
    (folder / "empty").touch()
    before, done = contents(folder), run(*command.split())
    assert (done.returncode, done.stdout) == (2, "") and "would overwrite it" in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("model", ["example:pumps", "ippc2011:SysAdmin:1"])
def test_the_files_behind_a_name_are_inputs_too(model):
    installed = locate(model) if model.startswith("example") else competition_files(model)[0]
    with files.to_be_written([installed]), pytest.raises(madd.InputError, match="would overwrite it"):
        madd.load(model)


@pytest.mark.parametrize(
    "options",
    [
        "--csv a.svg --plot a.svg",
        "--csv a.svg --plot here/a.svg",
        "--csv a.csv --kb dangling",
        "--csv a.csv --kb ~/a.csv",
    ],
)
def test_two_outputs_may_not_be_one_file(folder, options, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    os.symlink(".", "here")
    os.symlink("a.csv", "dangling")
    before, done = contents(folder), run("sensitivities", "example:pumps", *options.split())
    assert done.returncode == 2 and "named twice" in done.stderr and contents(folder) == before


def test_an_earlier_output_is_replaced_though_the_search_for_the_domain_looks_at_it(folder):
    (folder / "policy.txt").write_text("old")
    answer("solve", "p.pddl", "--policy", "policy.txt", "--kb", "known.db")
    answer("solve", "p.pddl", "--policy", "policy.txt", "--kb", "known.db")
    assert "toss" in (folder / "policy.txt").read_text()


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("info p.pddl", 0),
        ("solve p.pddl", 0),
        ("evaluate p.pddl --action toss", 0),
        ("simulate p.pddl --episodes 5", 0),
        ("convert p.pddl out.prism", 0),
        ("minimize p.pddl", 0),
        ("sensitivities p.pddl --horizon 2", 0),
        ("draw p.pddl out.svg", 0),
        ("cpp verify p.pddl --plan toss", 0),
        ("cpp plan p.pddl --horizon 1", 0),
        ("solve p.pddl --goal none", 2),
        ("solve p.pddl --policy missing/out.json", 2),
        ("cpp verify p.pddl --plan leap", 2),
        ("simulate p.pddl --action toss --episodes 20000000 --memory-limit 150", 3),
    ],
)
def test_what_a_reader_assumed_is_told_once_in_text_and_json_however_the_command_ends(
    folder, command, status
):
    shutil.copy("domain.pddl", "rival.pddl")
    note = madd.load("p.pddl").notes[0]
    done = run(*command.split(), "--json")
    assert done.returncode == status
    assert json.loads(done.stdout)["notes"].count(note) == done.stderr.count(f"note: {note}\n") == 1


def test_a_comparison_says_which_model_a_note_is_about(folder):
    shutil.copy("domain.pddl", "rival.pddl")
    expected = [f"p.pddl: {note}" for note in madd.load("p.pddl").notes]
    assert answer("compare", "example:pumps", "p.pddl")["notes"] == expected != []


def test_a_guessed_domain_is_told_even_if_reading_then_fails(folder):
    (folder / "domain.pddl").write_text(DOMAIN.replace("coin", "die").replace("heads", "six"))
    printed = json.loads(run("solve", "p.pddl", "--json").stdout)
    assert "heads" in printed["error"] and "domain 'die'" in printed["notes"][0]


@pytest.mark.parametrize(
    "command", ["examples", "solve example:pumps", "solve missing", "solve --no-such-option"]
)
def test_the_list_of_notes_is_there_even_if_empty(folder, command):
    assert json.loads(run(*command.split(), "--json").stdout)["notes"] == []


def test_a_solve_on_diagrams_reuses_only_what_an_earlier_call_left(tmp_path):
    mdp = madd.load("example:pumps")
    assert madd.solve(mdp, method="symbolic").abr.reused == 0
    with madd.KnowledgeBase(tmp_path / "kb").in_use():
        cold, warm = madd.solve(mdp, method="symbolic").abr, madd.solve(mdp, method="symbolic").abr
    from_file = madd.solve(mdp, method="symbolic", kb=tmp_path / "kb").abr
    assert cold.reused == 0 < cold.third_order
    assert warm.reused == from_file.reused == cold.computed > 1


@pytest.mark.parametrize(
    "command",
    [
        ["solve", "ippc2011:SysAdmin:1"],
        ["sweep", "example:pumps", "--vary", "R=0:1:40"],
        ["cpp", "verify", "example:sandcastle", "--plan", "dig build dig build"],
    ],
)
def test_a_command_reuses_what_the_one_before_it_computed_and_no_more(command, tmp_path):
    cold, warm = (answer(*command, "--kb", tmp_path / "kb")["abr"] for _ in range(2))
    assert cold["reused"] == warm["computed"] == 0
    assert warm["reused"] == cold["computed"] > 0


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
NO_LIMIT = 2**63 - 4096  # as version 1 says it


@pytest.mark.parametrize(
    ("groups", "mounts", "texts", "least"),
    [
        ("0::/job/step", {"m": ("/", V2)}, {"m/job/step/memory.max": 5}, 5),
        ("0::/job/step", {"m": ("/", V2)}, {"m/job/step/memory.max": "max", "m/job/memory.max": 6}, 6),
        ("0::/job/step", {"m": ("/", V2)}, {"m/job/step/memory.max": 9, "m/memory.max": 7}, 7),
        ("0::/a.slice", {"m": ("/", V2)}, {"m/a.slice/memory.max": 9, "m/a.slice/memory.high": 8}, 8),
        ("0::/job", {"m": ("/", V2)}, {"m/other/memory.max": 1, "m/job/child/memory.max": 1}, math.inf),
        ("0::/a:b c", {"m n": ("/", V2)}, {"m n/a:b c/memory.max": 4}, 4),
        (
            "5:cpu:/other\n4:memory:/slurm/job\n0::/",
            {"m": ("/", V1), "unified": ("/", V2)},
            {
                "m/slurm/job/memory.limit_in_bytes": NO_LIMIT,
                "m/slurm/memory.limit_in_bytes": 3,
                "m/other/memory.limit_in_bytes": 1,
            },
            3,
        ),
        ("4:cpu,memory:/docker/c/job", {"m": ("/docker/c", V1)}, {"m/job/memory.limit_in_bytes": 2}, 2),
        ("4:memory:/mine", {"m": ("/another", V1)}, {"m/memory.limit_in_bytes": 2}, math.inf),
    ],
)
def test_the_least_limit_of_the_own_control_group_and_its_ancestors_counts(
    tmp_path, groups, mounts, texts, least
):
    (tmp_path / "cgroup").write_text(groups + "\n")
    with (tmp_path / "mountinfo").open("w") as table:
        for name, (root, kind) in mounts.items():
            print(
                "40 36 0:36",
                root,
                str(tmp_path / name).replace(" ", r"\040"),
                "rw shared:4 -",
                kind,
                file=table,
            )
    for name, value in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert cgroups.memory_limit(tmp_path) == least


def test_a_system_without_control_groups_has_no_such_limit(tmp_path):
    assert cgroups.memory_limit(tmp_path) == math.inf


def test_the_default_limit_is_a_share_of_the_control_groups(monkeypatch):
    monkeypatch.setattr(limits, "_default_ceiling", limits._default_ceiling.__wrapped__)
    size = psutil.Process().memory_info().rss
    limits.reserve(size)
    monkeypatch.setattr(cgroups, "memory_limit", lambda: 2 * size)
    with pytest.raises(madd.MemoryLimit):
        limits.reserve(size)


def test_a_dask_client_serves_as_an_executor():
    distributed = pytest.importorskip("distributed")
    pumps, kettle = madd.load("example:pumps"), madd.load("example:kettle")
    models, points = {"a": pumps, "b": kettle, "c": pumps}, {"R": [0, 1, 2]}
    with distributed.Client(
        processes=False, n_workers=1, dashboard_address=None, set_as_default=False
    ) as client:
        assert (
            madd.sweep(pumps, points, executor=client).values.tolist()
            == madd.sweep(pumps, points).values.tolist()
        )
        assert madd.compare_all(models, executor=client).verdicts == madd.compare_all(models).verdicts
        assert (
            madd.compare(pumps, kettle, pumps, executor=client).verdicts == madd.compare_all(models).verdicts
        )
        assert madd.nearest(pumps, models, executor=client) == madd.nearest(pumps, models)


def within_address_space(megabytes, *arguments):
    def bound():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))  # ends a library that retries for ever

    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, preexec_fn=bound)


@pytest.mark.parametrize(
    "command",
    [
        "solve ippc2011:GameOfLife:4",
        "simulate example:pumps --episodes 5",
        "cpp decide B{a}(p)>=0.5&B{b}(p)<0.2",
        "draw example:pumps out.png",
    ],
)
def test_a_command_answers_or_names_the_limit_under_any_bound_on_address_space(folder, command):
    statuses = []
    for megabytes in (100, 200, 240, 340, 440, 1000):
        done = within_address_space(megabytes, "-m", "madd", *command.split())
        assert done.returncode == 0 or (done.returncode == 3 and "ulimit -v" in done.stderr), done.stderr
        statuses.append(done.returncode)
    assert (statuses[0], statuses[-1]) == (3, 0)


def test_python_gets_a_memory_limit_where_numba_does_not_fit_and_can_go_on():
    script = """
import madd
try:
    madd.solve(madd.load("ippc2011:SysAdmin:3"), method="explicit")
except madd.MemoryLimit:
    print(madd.solve(madd.load("example:kettle")).mean)
"""
    done = within_address_space(440, "-c", "import os; os.environ['OPENBLAS_NUM_THREADS'] = '2'" + script)
    assert float(done.stdout) == madd.solve(madd.load("example:kettle")).mean


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("info @.dat", 0),
        ("solve @.dat --policy @.txt --kb @.db", 0),
        ("convert @.dat @.prism", 0),
        ("convert @.dat @.spudd", 0),
        ("sensitivities @.dat --csv @.csv --plot @.svg", 0),
        ("sweep @.rddl --vary P=0:1:3 --plot @.png", 0),
        ("compare @.dat @.rddl", 0),
        ("solve @.missing", 2),
    ],
)
def test_a_file_name_need_not_be_utf_8(folder, command, status):
    name = os.fsdecode(b"caf\xe9")
    shutil.copy(locate("example:pumps"), f"{name}.dat")
    shutil.copy(FILES / "heat.rddl", f"{name}.rddl")
    arguments = command.replace("@", name).split()
    assert run(*arguments).returncode == status
    assert ("error" in json.loads(run(*arguments, "--json").stdout)) == bool(status)


def test_a_rival_domain_is_an_input_too(folder):
    shutil.copy("domain.pddl", "other.pddl")
    before = contents(folder)
    assert run("solve", "p.pddl", "--policy", "other.pddl").returncode == 2
    assert contents(folder) == before
