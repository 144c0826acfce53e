import csv
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from gmpy2 import mpq

import madd
from madd.meta.numbers import FUNCTIONS, Expression, call
from madd.parametric import batch
from madd.parametric.points import Points
from tests import flat
from tests.mdp import generate
from tests.mdp.test_totals import explicit_model

TIMINGS = [{"horizon": 5}, {"horizon": 4, "discount": mpq(1, 2)}, {"discount": mpq(4, 5)}]
REPAIR = "P(west=true|repair_west)"


@pytest.mark.parametrize("seed", range(18))
def test_a_sweep_equals_brute_force_at_every_point_and_at_both_ends(seed):
    family = madd.open_slots(generate.model(seed, arities=[2, 2, 2], **TIMINGS[seed % 3]))
    names = [name for name in family.parameters if name.startswith("P(x")][:1] + [
        n for n in family.parameters if n[0] == "R"
    ][:1]
    found = madd.sweep(family, {name: [0, 0.25, 0.5, 1] for name in names}, tolerance=1e-10)
    assert found.shape == (4,) * len(names)
    for row, value in enumerate(found.values):
        member = family.bind(found.parameters(row))
        assert value == pytest.approx(flat.initial_value(member, flat.optimal_reward(member)), abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_gradients_match_finite_differences(seed):
    rewards = [-mpq(k, 97) for k in range(1, 200)]  # no ties between actions
    timing = [*TIMINGS, {"objective": "goal-probability"}, {"objective": "goal-cost"}, {}][seed % 6]
    family = madd.open_slots(generate.model(seed, arities=[2, 3], rewards=rewards, goal=True, **timing))
    found, step = madd.sensitivities(family), 1e-6
    assert found.value == pytest.approx(madd.solve(family).value, abs=1e-6)
    for name, at in list(found.parameters.items())[::2] if math.isfinite(found.value) else ():
        low, high = (
            madd.solve(family.bind({name: at + side * step}), tolerance=1e-12).value for side in (-1, 1)
        )
        assert found.gradient[name] == pytest.approx((high - low) / (2 * step), abs=1e-4, rel=1e-4), name


def test_gradients_of_a_batch_equal_those_of_single_points():
    mdp, points = madd.load("example:pumps"), [{REPAIR: p, "R": 2 * p} for p in np.linspace(0.05, 0.95, 20)]
    together = madd.sweep(mdp, points, gradient=True)
    for row, point in enumerate(points):
        alone = madd.sweep(mdp, [point], gradient=True)
        assert (
            alone.gradients[0] == pytest.approx(together.gradients[row])
            and alone.actions[0] == together.actions[row]
        )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_function_has_its_derivative(function):
    a, b = Expression.parameter("a"), Expression.parameter("b")
    number = call(function, a * b, b) if function in "+ - * / pow min max".split() else call(function, a * b)  # noqa: SIM905
    points = Points({"a": 0.7, "b": 1.3})
    points([number])
    points.pull([number], [1.0])
    moved = [Points({"a": 0.7 + da, "b": 1.3 + db})([number])[0] for da, db in ((1e-7, 0), (0, 1e-7), (0, 0))]
    assert points.gradient(["a", "b"]) == pytest.approx((np.array(moved[:2]) - moved[2]) / 1e-7, abs=1e-5)


def test_a_goal_objective_is_right_where_a_probability_vanishes():
    mdp = explicit_model({"try": {"s": {"s": "1/2", "won": "1/2"}}}, "won")
    found = madd.sweep(mdp, {"P(state=won|try)": [0, 0.25, 1]}, objective="goal-steps", gradient=True)
    assert found.values == pytest.approx([math.inf, 4, 1]) and found.gradients[1] == pytest.approx([-16])


def test_rddl_non_fluents_are_opened_on_demand_and_equal_separate_solves():
    found = madd.sweep(madd.load("ippc2011:SysAdmin:1"), {"REBOOT-PROB": np.linspace(0, 1, 9)})
    for row in (0, 3, 8):
        alone = madd.solve(madd.load("ippc2011:SysAdmin:1", parameters=found.parameters(row)))
        assert (
            found.values[row] == pytest.approx(alone.value, abs=1e-9) and found.actions[row] == alone.action
        )


def test_a_parameter_that_decides_the_structure_is_swept_by_reading_again():
    found = madd.sweep(madd.load("ippc2011:SysAdmin:1"), {"CONNECTED(c1,c2)": [0, 1]}, horizon=3)
    wired = madd.load("ippc2011:SysAdmin:1", parameters={"CONNECTED(c1,c2)": True})
    assert found.values[0] != found.values[1] == pytest.approx(madd.solve(wired, horizon=3).value)


def test_without_a_start_the_value_is_the_mean_on_either_route(monkeypatch):
    mdp, grid = madd.load("example:kettle"), {"P(filled=true|fill)": [0.95, 0.5]}
    listed = madd.sweep(mdp, grid)
    monkeypatch.setattr(batch, "_EXPLORED_UP_TO", 0)
    assert madd.sweep(mdp, grid).values == pytest.approx(listed.values, abs=1e-6)
    assert listed.values[0] == pytest.approx(madd.solve(mdp).mean, abs=1e-6)


def test_switches_and_the_csv_show_where_the_first_action_changes(tmp_path):
    found = madd.sweep(madd.load("example:pumps"), {REPAIR: np.linspace(0, 1, 21)})
    (switch,) = found.switches()
    assert (found.actions[switch.before], found.actions[switch.after]) == ("repair_north", "repair_west")
    found.to_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["value"]) for row in rows] == found.values.tolist() and rows[-1][
        "action"
    ] == "repair_west"


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({REPAIR: np.linspace(0.5, 1.5, 11)}, "=1.1: the model has a probability outside"),
        ({"P(west=true|repair_wets)": [0.5]}, "did you mean"),
        ({REPAIR: []}, "found 0"),
        ({REPAIR: [math.nan]}, "finite number"),
        ([{REPAIR: 0.5}, {"R": 1}], "point 2"),
    ],
)
def test_bad_points_are_named(points, message):
    with pytest.raises(madd.InputError, match=message):
        madd.sweep(madd.load("example:pumps"), points)


@pytest.mark.parametrize(
    "pool", [lambda: ThreadPoolExecutor(3), lambda: ProcessPoolExecutor(2, get_context("spawn"))]
)
def test_workers_give_the_same_values_and_compile_nothing(pool):
    mdp, grid = madd.load("example:pumps"), {REPAIR: np.linspace(0, 1, 70)}
    with pool() as executor:
        spread = madd.sweep(mdp, grid, executor=executor)
    local = madd.sweep(mdp, grid)
    assert spread.values.tolist() == local.values.tolist() and spread.abr.computed == local.abr.computed


def die_once(marker, work, *arguments):
    try:
        marker.mkdir()
    except FileExistsError:
        return work(*arguments)
    time.sleep(0.1)
    os._exit(1)


class Fatal:
    """An executor whose first task kills its worker."""

    def __init__(self, executor, marker):
        self.submit = lambda *task: executor.submit(die_once, marker, *task)


def test_a_dead_pool_is_a_clear_error(tmp_path):
    with (
        ProcessPoolExecutor(1, get_context("fork")) as pool,
        pytest.raises(madd.LimitReached, match="worker died"),
    ):
        madd.sweep(madd.load("example:pumps"), {REPAIR: [0.5]}, executor=Fatal(pool, tmp_path / "died"))


def test_a_dask_cluster_finishes_the_sweep_though_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    from tests.support import answer

    mdp, grid = madd.load("example:pumps"), {REPAIR: np.linspace(0, 1, 65)}
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        "local_directory": str(tmp_path),
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        found = madd.sweep(mdp, grid, executor=Fatal(client.get_executor(pure=False), tmp_path / "died"))
        printed = answer(
            "sweep", "example:pumps", "--vary", f"{REPAIR}=0:1:65", "--scheduler", cluster.scheduler_address
        )
    assert (tmp_path / "died").exists()
    assert found.values == pytest.approx(madd.sweep(mdp, grid).values)
    assert [point["value"] for point in printed["points"]] == pytest.approx(found.values)
