import json
import os
import subprocess
import sys
from itertools import combinations
from pkgutil import resolve_name

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from matplotlib import rc_context
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from typer.testing import CliRunner

import cpp
import madd
import viz
from madd.cli.app import app
from tests.drawing.support import assert_tidy, random_add, svg_words
from viz import kinds, notebook
from viz.scenes import colours

NAMES = ["$x_1$", "cost in $", "a_b^c", r"\frac{", "<b>&amp;", "Ωμέγα", "состояние", "状態", "50%"]

SCRIPT = """
import sys, cpp, madd, viz
assert "matplotlib" not in sys.modules
kettle = madd.load("example:kettle")
viz.save([kettle, madd.solve(kettle), cpp.load(kettle).trace("fill")], sys.argv[1] + ".svg")
viz.convergence(madd.solve(kettle)).savefig(sys.argv[1] + ".chart.svg")
viz.draw(kettle).savefig(sys.argv[1] + ".pdf")
assert "matplotlib.pyplot" not in sys.modules
"""


def test_runs_give_the_same_bytes_without_pyplot(tmp_path):
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / seed], env=environment, check=True)
    for suffix in (".svg", ".chart.svg", ".pdf"):
        assert (tmp_path / f"1{suffix}").read_bytes() == (tmp_path / f"2{suffix}").read_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_names_are_drawn_as_typed(name):
    f = madd.Manager().variable(name, [name + "!", "other"]).eq("other")
    model = cpp.Model.explicit({name: 1}, {name: [name + "?"]}, {name: {name: {name: 1}}})
    with rc_context({"text.usetex": True}):
        found = svg_words(viz.to_svg([f, model], title=name + "."))
    assert found.count(name) == 2
    assert {name + "!", name + "?", name + ".", name + ": 1"} <= set(found)


def test_control_characters_and_huge_names_stay_printable():
    p, q = madd.Manager().variables("a\nb\0", "x" * 10_000)
    found = svg_words(viz.to_svg(p & q))
    assert "a\\nb\\x00" in found
    assert max(map(len, found)) <= 72


@pytest.mark.parametrize("inches", [(2, 2), (3, 9), (14, 10)])
def test_a_picture_fits_any_axes_even_after_resizing(inches):
    ax = Figure(dpi=300).add_subplot()
    assert viz.draw(random_add(5), ax) is ax
    ax.figure.set_size_inches(inches)
    ax.figure.draw_without_rendering()
    assert_tidy(ax.figure)


@pytest.mark.parametrize(("suffix", "magic"), [(".svg", b"<?xml"), (".PDF", b"%PDF"), (".png", b"\x89PNG")])
def test_the_suffix_picks_the_format(tmp_path, suffix, magic):
    viz.save(random_add(1), tmp_path / f"f{suffix}")
    assert (tmp_path / f"f{suffix}").read_bytes().startswith(magic)


def test_a_failure_leaves_the_old_file(tmp_path):
    (tmp_path / "f.svg").write_text("old")
    for thing, name in (
        (object(), "f.svg"),
        ([], "f.svg"),
        (random_add(1), "f.txt"),
        (random_add(1), "no/f.svg"),
    ):
        with pytest.raises(madd.InputError):
            viz.save(thing, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_each_listed_class_is_named_where_it_is_defined():
    for name, function in kinds.DRAWERS.items():
        found = resolve_name(name)
        assert f"{found.__module__}.{found.__qualname__}" == name
        assert callable(resolve_name(function))


def test_a_cells_value_shows_as_one_picture(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    try:
        notebook.register()
        f, kettle, gripper = random_add(5), madd.load("example:kettle"), cpp.load("example:gripper")
        solution, abr = madd.solve(kettle), madd.KnowledgeBase().apply("+", f, f)
        for thing in (
            f,
            f.split()[0],
            abr,
            kettle,
            solution,
            solution.policy,
            gripper,
            gripper.trace("a"),
            viz.draw(f),
        ):
            data, _ = shell.display_formatter.format(thing)
            assert set(data) == {"text/plain", "image/svg+xml"}
            assert svg_words(data["image/svg+xml"])
    finally:
        InteractiveShell.clear_instance()


# Machado, Oliveira and Fernandes (2009), at full severity, in linear RGB.
PROTANOPIA = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
DEUTERANOPIA = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]


@pytest.mark.parametrize("vision", [np.eye(3), PROTANOPIA, DEUTERANOPIA])
def test_colours_stay_apart_for_colour_blind_readers(vision):
    def seen(colour):
        return np.clip(vision @ np.array(to_rgb(colour)) ** 2.2, 0, 1) ** (1 / 2.2)

    assert min(np.linalg.norm(seen(a) - seen(b)) for a, b in combinations(colours.CATEGORIES[:6], 2)) > 0.15
    lightness = [seen(fill) @ (0.21, 0.72, 0.07) for fill in colours.by_value(range(10))]
    assert lightness == sorted(lightness, reverse=True)


@pytest.mark.parametrize(
    ("arguments", "view", "word"),
    [
        ("example:kettle", "dependencies", "tea′"),
        ("example:kettle --show policy", "policy", "pour"),
        ("example:pumps --show values --horizon 3 --step 1", "values", "with 2 steps to go"),
        ("example:kettle --show convergence", "convergence", "backup"),
        ("example:kettle --plan fill", "belief", "after fill"),
        ("example:gripper", "belief", "a: 0.8"),
        ("example:gripper --max-size 1", "belief", "2 possible states"),
    ],
)
def test_the_command_draws_each_view(tmp_path, arguments, view, word):
    model, *options = arguments.split()
    out = tmp_path / "out.svg"
    result = CliRunner().invoke(app, ["draw", model, str(out), *options, "--json"])
    assert json.loads(result.stdout) | {"notes": []} == {"file": str(out), "shows": view, "notes": []}
    assert word in svg_words(out.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "arguments",
    [
        "example:kettle out.doc",
        "example:kettle out.gif",
        "example:gripper out.svg --show policy",
        "example:gripper out.svg --plan fly",
        "example:kettle out.svg --show policy --plan fill",
        "example:pumps out.svg --show policy --step 99",
        "example:pumps out.svg --show policy --horizon 0",
        "example:pumps out.svg --horizon 3",
        "example:pumps out.svg --show convergence --step 1",
        "example:gripper out.svg --discount 0.5",
    ],
)
def test_the_command_refuses_bad_requests(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["draw", *arguments.split(), "--json"])
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"]
    assert not list(tmp_path.iterdir())


def test_the_command_knows_an_explicit_model_by_its_content(tmp_path):
    model, out = tmp_path / "model.txt", tmp_path / "out.svg"
    model.write_text(json.dumps({"belief": {"here": 1}, "transitions": {"here": {"stay": {"here": 1}}}}))
    assert CliRunner().invoke(app, ["draw", str(model), str(out)]).exit_code == 0
    assert "stay: 1" in svg_words(out.read_text(encoding="utf-8"))


def test_the_command_solves_for_the_settings_given(tmp_path):
    out, options = tmp_path / "out.svg", ["--show", "values", "--horizon", "inf", "--discount", "0.5"]
    assert CliRunner().invoke(app, ["draw", "example:kettle", str(out), *options]).exit_code == 0
    solution = madd.solve(madd.load("example:kettle"), horizon=float("inf"), discount=0.5)
    assert svg_words(out.read_text(encoding="utf-8")) == svg_words(viz.to_svg(solution.values))
