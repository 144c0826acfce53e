"""Policies and values as curves, heat maps, slices and maps."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from typer.testing import CliRunner

import madd
import viz
from madd.cli.app import app
from tests.drawing.support import svg_words
from tests.mdp.test_tables import inventory, room
from viz.models.solutions import plane_of

COMPASS = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}


def arrows(ax):
    """The directions that are drawn in each cell."""
    found = {}
    for quiver in (each for each in ax.collections if isinstance(each, Quiver)):
        for x, y, dx, dy in zip(quiver.X, quiver.Y, quiver.U, quiver.V):
            found.setdefault((round(x), round(y)), set()).add((np.sign(dx), np.sign(dy)))
    return found


def test_one_ordered_variable_gives_curves():
    found = madd.solve(inventory())
    policy, values = viz.draw(found).axes
    assert (policy.get_xlabel(), policy.get_ylabel()) == ("stock", "order")
    assert policy.lines[-1].get_ydata().tolist() == found.policy.numbers().tolist()
    assert values.lines[0].get_ydata().tolist() == found.values.to_numpy().tolist()
    assert not viz.draw(found.policy, form="diagram").axes[0].axison


def test_more_variables_give_a_slice_that_says_where_it_is():
    model = madd.Builder("$x^$", discount=0.5)
    a, b, c = (model.integer(name, 0, high, initial=1) for name, high in (("a", 7), ("_b", 2), ("$c", 8)))
    model.action("stay", reward=a + 10 * b + 100 * c)
    values = madd.solve(model.build(), all_states=True).values
    for options, level, title in (({}, 1, "_b = 1"), ({"at": {"_b": 2}}, 2, "_b = 2")):
        ax = viz.draw(values, title="mine", **options).axes[0]
        expected = 2 * (np.add.outer(100 * np.arange(9), np.arange(8)) + 10 * level)
        assert (
            np.allclose(ax.collections[0].get_array(), expected) and ax.get_title() == f"mine\nwhere {title}"
        )
    assert "$c" in svg_words(viz.to_svg(values, over=["$c", "_b"]))
    for options in ({"over": "z"}, {"over": "a", "at": {"a": 1}}, {"at": {"a": 99}}, {"form": "pie"}):
        with pytest.raises(madd.InputError):
            viz.draw(values, **options)


def test_a_grid_of_integers_is_a_map_with_every_best_arrow():
    drawn = arrows(viz.draw(madd.solve(room(), objective="goal-steps").policy).axes[0])
    assert drawn == {
        (x, y): {move for move, has_room in (((1, 0), x < 3), ((0, 1), y < 2)) if has_room}
        for x in range(4)
        for y in range(3)
        if (x, y) != (3, 2)
    }


def test_objects_are_laid_out_by_their_moves_and_not_by_their_names():
    rows, columns = ["mid", "top", "low"], ["q", "a", "z"]
    heights = ["low", "mid", "top"]
    model = madd.Builder("field", discount=0.9)
    at = {
        (r, c): model.boolean(f"at({r},{c})", initial=(r, c) == ("low", "q")) for r in rows for c in columns
    }
    for name, (dx, dy) in COMPASS.items():
        effects = dict.fromkeys(at.values(), False)
        for (r, c), here in at.items():
            there = at[
                heights[np.clip(heights.index(r) + dy, 0, 2)], columns[np.clip(columns.index(c) + dx, 0, 2)]
            ]
            effects[there] = here | effects[there]
        model.action(name, effects)
    model.reward(at["top", "z"])
    plane = plane_of(madd.solve(model.build()))
    assert [list(axis.values) for axis in plane.axes] == [columns, heights] and plane.moves == COMPASS


def test_numbered_cells_are_folded_into_rows_but_an_inventory_is_not():
    cells = np.arange(12).reshape(3, 4)
    ends = [np.roll(np.pad(cells, 1, "edge"), (dy, -dx), (0, 1))[1:-1, 1:-1] for dx, dy in COMPASS.values()]
    mdp = madd.from_arrays([np.eye(12)[end.ravel()] for end in ends], cells.ravel() == 3, 0.9)
    drawn = arrows(viz.draw(madd.solve(mdp).policy).axes[0])
    assert drawn[0, 2] == {(1, 0)} and drawn[3, 0] == {(0, 1)}
    assert len(plane_of(madd.solve(inventory(15))).axes) == 1


def test_navigation_is_a_map_even_without_its_model(tmp_path):
    policy = madd.solve("ippc2011:Navigation:1").policy
    assert arrows(viz.draw(policy).axes[0])[3, 0] == {(-1, 0)}
    policy.save(tmp_path / "p.json")
    assert {"x21", "move-west"} <= set(svg_words(viz.to_svg(madd.Policy.load(tmp_path / "p.json"))))


def test_charts_go_in_panels_and_on_given_axes():
    found, ax = madd.solve(inventory(8)), Figure().add_subplot()
    assert viz.draw(found, ax) is ax and len(ax.child_axes) == 2
    figure = viz.draw({"one": found.policy, "two": found.values, "three": found.policy.diagram()})
    assert [each.get_title() for each in figure.axes[:2]] == ["one", "two"] and len(figure.axes) == 3


def test_the_policies_of_a_sweep_are_a_heat_map():
    ax = viz.draw(madd.sweep(inventory(8), {"setup": [0, 20, 90]}).policies).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.collections[0].get_array().shape) == (
        "setup",
        "stock",
        (9, 3, 4),
    )


def test_a_diagram_too_wide_to_read_is_drawn_only_on_request():
    wide = madd.Diagram.table(madd.Variable("x", range(120)), np.arange(120) / 7)
    assert viz.draw(wide).get_figwidth() < 10 < 20 < viz.draw(wide, max_nodes=1000).get_figwidth()


def test_the_command_draws_a_slice(tmp_path):
    options = ["--show", "solution", "--over", "soil", "--over", "air", "--at", "plant=wilted,sun"]
    CliRunner().invoke(app, ["draw", "example:greenhouse", str(out := tmp_path / "a.svg"), *options])
    assert "where plant = wilted, sun" in svg_words(out.read_text())


@pytest.mark.filterwarnings("error")
def test_infinite_values_are_counted_and_not_drawn():
    mdp = madd.from_arrays([np.eye(5)[[0, 0, 2, 2, 3]]], np.zeros(5), goal=[0])
    words = svg_words(viz.to_svg(madd.solve(mdp, objective="goal-steps")))
    assert "infinite in 3 states, not drawn" in words


def test_a_long_run_shows_the_share_of_each_value():
    mdp = madd.from_arrays([[[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]]], np.zeros(3), 0.9)
    found = madd.long_run(mdp, madd.solve(mdp).policy)
    assert viz.draw(found).axes[0].lines[0].get_ydata().tolist() == pytest.approx([0.25, 0.5, 0.25])
    found = madd.long_run("example:greenhouse", madd.solve("example:greenhouse").policy)
    assert f"{found.mean('soil=dry'):.3g}" in svg_words(viz.to_svg(found))
    assert viz.draw(found, over=["soil", "air"]).axes[0].collections[0].get_array().sum() == pytest.approx(1)
