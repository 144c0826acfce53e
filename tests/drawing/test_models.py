import numpy as np
import pytest
from matplotlib.figure import Figure

import madd
import viz
from tests.drawing.support import assert_tidy, boxes, contents, paths, svg_words, words
from viz.models.dbn import parents
from viz.models.solutions import _pruned, _without_noise


@pytest.fixture(scope="module")
def kettle():
    return madd.load("example:kettle")


def class_of(names, points, values, actions, axes=None):
    points, values = np.array(points, float), np.array(values, float)
    return madd.Sweep(
        "$m_1$", "reward", names, points, values, tuple(actions), None, 0.0, axes, None, 0.0, None
    )


def test_the_graph_has_an_arrow_for_each_dependency(kettle):
    figure = viz.draw(kettle)
    assert_tidy(figure)
    nodes = contents(figure)

    def name_at(point):
        return next(lines[0] for box, lines in nodes if box.padded(0.1).contains(*point))

    arrows = zip(paths(figure, "edge"), paths(figure, "arrow"))
    assert {(name_at(edge.vertices[0]), name_at(head.vertices[0])) for edge, head in arrows} == {
        ("filled", "filled′"),
        ("filled", "boiled′"),
        ("boiled", "tea′"),
        ("tea", "tea′"),
        ("filled", "reward"),
        ("tea", "reward"),
    }


def test_dependencies_pass_through_shared_draws():
    found = parents(madd.load("example:greenhouse"))
    assert set(found["air"]) == {"air", "sun"}


def test_variables_take_the_given_colours_and_order(kettle):
    figure = viz.draw(kettle, colours={"tea": "#ff0000"}, order=["tea"])
    [nodes] = [each for each in figure.axes[0].collections if each.get_gid() == "node"]
    red = [lines for (_, lines), fill in zip(contents(figure), nodes.get_facecolor()) if fill[1] == 0]
    assert red == [["tea"], ["tea′"]]
    assert min(contents(figure), key=lambda node: node[0].y0)[1] == ["tea"]
    with pytest.raises(madd.InputError, match="did you mean 'tea'"):
        viz.draw(kettle, colours={"tee": "red"})


@pytest.mark.parametrize(
    ("count", "sign"), [(0, "0 variables, 1 action"), (30, "x29′"), (90, "most parents")]
)
def test_larger_models_get_a_matrix_and_then_a_summary(count, sign):
    variables = tuple(madd.Variable(f"x{i}", number=i) for i in range(count))
    figure = viz.draw(madd.MDP("idle", variables, (madd.Action("wait"),)))
    assert_tidy(figure)
    assert sign in words(figure)
    assert not boxes(figure)


def test_a_solution_shows_its_actions_and_values(kettle):
    solution = madd.solve(kettle)
    figure = viz.draw(solution)
    assert_tidy(figure)
    assert {"fill", "boil", "pour", f"{solution.max:.4g}", f"{solution.min:.4g}"} <= set(words(figure))
    assert "with 2 steps to go" in words(viz.draw(madd.solve(kettle, horizon=5).policy, step=3))
    assert "policy" not in words(viz.draw(madd.solve(kettle, horizon=0)))


def test_values_that_differ_by_rounding_are_one_leaf():
    noisy = madd.Diagram.table(madd.Variable("x", range(4)), [0.1 + 0.2, 0.3, 0.3001, None])
    assert _without_noise(noisy).values.tolist() == [0.3, 0.3001, None]


def test_convergence_plots_every_change(kettle):
    solution = madd.solve(kettle)
    [line] = viz.convergence(solution).axes[0].lines
    assert line.get_ydata().tolist() == solution.changes


def test_a_sweep_over_one_parameter_marks_each_points_action():
    found = class_of(("$p_1$",), [[3], [1], [2]], [30, 10, 20], ["_go", "stay", "_go"])
    figure = viz.draw(found)
    lines = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert [[1, 10], [2, 20], [3, 30]] in lines
    assert [[3, 30], [2, 20]] in lines
    assert {"$p_1$", "$m_1$", "_go", "stay"} <= set(svg_words(viz.to_svg(figure)))


def test_maps_put_each_point_in_its_cell():
    axes = np.array([2.0, 1.0]), np.array([5.0, 6.0, 7.0])
    points = [(x, y) for x in axes[0] for y in axes[1]]
    found = class_of(("x", "y"), points, [10 * x + y for x, y in points], "aabbbb", axes)
    assert viz.draw(found).axes[0].collections[0].get_array().tolist() == [[15, 25], [16, 26], [17, 27]]
    assert viz.draw(found, over=["y", "x"]).axes[0].collections[0].get_array()[0].tolist() == [15, 16, 17]
    fills = viz.regions(found).axes[0].collections[0].get_array()
    assert (fills == fills[0, 0]).all(axis=-1).tolist() == [[True, False], [True, False], [True, True]]
    with pytest.raises(madd.InputError, match="unknown parameter"):
        viz.draw(found, over="z")


@pytest.mark.parametrize("draw", [viz.draw, viz.regions])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 2), (20, 2), (20, 3)])
def test_any_table_of_points_can_be_drawn_on_given_axes(draw, rows, columns):
    points = np.random.default_rng(0).random((rows, columns))
    values = [np.inf, *range(rows - 1)]
    found = class_of(tuple("xyz"[:columns]), points, values, [None, *(f"a{i}" for i in range(rows - 1))])
    ax = Figure().add_subplot()
    assert draw(found, ax) is ax
    assert "x" in svg_words(viz.to_svg(ax))


def test_sensitivities_are_bars_in_proportion_to_their_effects():
    found = madd.Sensitivities("m", "reward", 1.0, {"a": 2.0, "b": 0.5}, {"a": -3.0, "b": 4.0}, 0.0)
    figure = viz.draw(found)
    assert_tidy(figure)
    first, second = (path.get_extents() for path in paths(figure, "mark"))
    assert first.width == pytest.approx(3 * second.width)
    assert first.x1 == pytest.approx(second.x0)


def test_a_policy_for_reachable_states_keeps_only_the_tests_that_tell_them_apart():
    solution = madd.solve(madd.load("ippc2011:Navigation:1"))
    for full in (solution.policy.diagram(), solution.values.diagram()):
        pruned = _pruned(full)
        solved = [(state, value) for state, value in full.paths() if value is not None]
        assert len(solved) == 13
        assert all(pruned(state) == value for state, value in solved)
        assert len(pruned.shape.meta.levels) < len(solved)
    assert_tidy(viz.draw(solution, form="diagram"))


@pytest.mark.parametrize(
    ("xs", "scale"),
    [
        ([0.01, 0.1, 1, 10], "log"),
        ([1, 2, 5, 10, 20, 50], "log"),
        (range(1, 101), "linear"),
        ([0, 1, 100], "linear"),
    ],
)
@pytest.mark.parametrize("draw", [viz.draw, viz.regions])
def test_a_map_covers_just_what_was_swept_on_a_scale_that_suits_it(draw, xs, scale):
    axes = np.array(xs, float), np.array([0.1, 0.9])
    points = [(x, y) for x in axes[0] for y in axes[1]]
    chart = draw(class_of(("x", "p"), points, range(len(points)), "ab" * len(xs), axes)).axes[0]
    assert (chart.get_xscale(), chart.get_yscale()) == (scale, "linear")
    assert (*chart.get_xlim(), *chart.get_ylim()) == pytest.approx((xs[0], xs[-1], 0.1, 0.9))


def test_a_sweep_says_that_infinite_values_are_not_shown():
    found = class_of(("p",), [[0], [0.5], [1]], [np.inf, 2, 1], [None, "go", "go"])
    assert "infinite at 1 of 3 points, not drawn" in svg_words(viz.to_svg(found))


def test_each_panel_gets_the_options_that_it_takes(kettle):
    p, q = madd.Manager().variables("p", "q")
    drawn = words(viz.draw({"model": kettle, "sum": p + q}, max_nodes=2, order="tea"))
    assert {"model", "sum", "tea′", "Too large to draw with max_nodes=2."} <= set(drawn)


@pytest.mark.parametrize(
    "options",
    [{"step": 1}, {"max_nodes": "9"}, {"max_nodes": 0}, {"colours": {"tea": "teal-ish"}}, {"colours": "red"}],
)
def test_an_option_that_cannot_be_used_is_refused_by_name(kettle, options):
    with pytest.raises(madd.InputError, match=next(iter(options))):
        viz.draw([kettle, kettle.reward[0]], **options)
