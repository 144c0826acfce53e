"""One way to name a model, to ask a query of it, and to get a result as JSON."""

import json
import math
import pickle
import re
from dataclasses import replace

import pytest
from gmpy2 import mpq
from typer.testing import CliRunner

import cpp
import madd
from madd import DBN, MDP, Action, Diagram, Distribution, Query, Reward, Variable
from madd.cli.app import app
from madd.formats.examples import locate
from tests.support import answer

X = Variable("x", range(4), number=0)


def walk(**more):
    """From 0, `step` moves one up with chance 1/2, and `wait` stays."""
    half = mpq(1, 2)
    up = Diagram.table(X, [Distribution([(x, half), (min(x + 1, 3), half)]) for x in X.values])
    return MDP(
        "walk",
        (X,),
        (Action("step", DBN({X: up}), reward=(Diagram.constant(-7),)), Action("wait")),
        initial=DBN.certain({X: 0}),
        labels={"top": (Diagram.indicator(X, 3),)},
        rewards={"fuel": Reward((Diagram.constant(1),), {"step": (Diagram.constant(2),)})},
        **more,
    )


@pytest.mark.parametrize(
    ("asked", "value"),
    [
        ({"goal": "top", "horizon": 3}, 1 / 8),
        ({"goal": "x=2", "horizon": 3}, 1 / 2),
        ({"goal": "top", "direction": "least"}, 0),
        ({"goal": "top", "objective": "goal-steps"}, 6),
        ({"goal": "top", "objective": "goal-cost"}, 42),
        ({"reward": "fuel", "horizon": 2}, 6),
        ({"reward": "fuel", "discount": 0.5, "direction": "least"}, 2),
    ],
)
def test_a_query_means_the_same_wherever_it_is_given(asked, value):
    mdp, query = walk(), Query(**asked)
    found = madd.solve(mdp, **asked)
    others = madd.solve(mdp, query=query), madd.solve(mdp.asking(query)), madd.solve(walk(query=query))
    for each in (found, *others, madd.evaluate(mdp, found), madd.evaluate(mdp, found.policy, **asked)):
        assert each.value == pytest.approx(value, abs=1e-6)


def test_a_sweep_takes_a_goal_and_a_direction():
    (name,) = [name for name in madd.open_slots(walk()).parameters if name.startswith("P(x=1")]
    for direction, values in (("greatest", [0.25, 0.75]), ("least", [0, 0])):
        found = madd.sweep(walk(), {name: [0.25, 0.75]}, goal="x=1", horizon=1, direction=direction)
        assert found.values.tolist() == pytest.approx(values)


def test_the_goal_of_the_model_still_ends_an_episode():
    assert madd.solve(walk(goal=(Diagram.indicator(X, 1),)), goal="top").value == 0


def test_replace_sets_the_fields_of_the_query():
    mdp = replace(walk(horizon=3), discount=0.5)
    assert (mdp.horizon, mdp.discount, replace(mdp, horizon=None).horizon) == (3, 0.5, None)
    assert mdp.asking(Query(horizon=math.inf)).horizon is None


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"goal": "tpo"}, "top"),
        ({"goal": "x=9"}, "value of x"),
        ({"goal": "x"}, "x=0"),
        ({"reward": "feul"}, "fuel"),
        ({"reward": "fuel", "objective": "goal-steps"}, "takes no reward"),
        ({"horizn": 3}, "horizon"),
        ({"query": "top"}, "madd.Query"),
    ],
)
def test_a_bad_query_is_explained(asked, message):
    with pytest.raises(madd.InputError, match=message):
        madd.solve(walk(), **asked)


def test_names_and_paths_do_for_models_and_results_are_json(tmp_path):
    name = "example:greenhouse"
    path = locate(name)
    results = [
        solution := madd.solve(name),
        madd.evaluate(path, solution),
        madd.simulate(name, solution, episodes=5),
        madd.sensitivities(name),
        madd.sweep(name, {"R": [1, 2]}),
        madd.compare(name, path),
        madd.compare(name, path, name),
        *madd.nearest(name, [path]),
        madd.minimize(name),
        madd.symmetries(name),
        madd.save(name, tmp_path / "a.prism"),
        cpp.plan("example:sandcastle", horizon=2),
        cpp.decide("p"),
    ]
    for result in results:
        assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json() != {}
        assert " at 0x" not in repr(result)
    assert pickle.loads(pickle.dumps(madd.sweep)) is madd.sweep


def test_the_command_line_prints_the_result_of_the_same_query():
    printed = answer("solve", "example:greenhouse", "--goal", "soil=dry", "--horizon", 3)
    found = madd.solve("example:greenhouse", goal="soil=dry", horizon=3).to_json()
    assert found["objective"] == "goal-probability" and 0 < found["value"] <= 1
    assert printed | {"seconds": 0} == found | {"seconds": 0}


@pytest.mark.parametrize("command", ["solve", "evaluate --action go"])
def test_the_printed_value_is_within_the_printed_bound(tmp_path, command):
    (path := tmp_path / "m.spudd").write_text(
        "(variables (x a b)) init (x (a (1)) (b (0))) action go endaction reward (1234567.1234567)"
        " discount 0.9 tolerance 0.000001"
    )
    printed = CliRunner().invoke(app, [*command.split(), str(path)]).stdout
    value, bound = (mpq(re.search(rf"^{row} +(\S+)", printed, re.M)[1]) for row in ("value", "error bound"))
    assert abs(value - mpq("12345671.234567")) <= bound <= 1e-6


def test_a_comparison_has_the_notes_of_its_models():
    assert madd.compare(walk().noting("assumed"), walk()).notes == ("walk: assumed",)


def test_a_changed_copy_of_a_model_makes_no_diagrams():
    mdp = madd.load("ippc2011:SysAdmin:1")
    short = mdp.replace(horizon=2, name="short")
    assert (short.name, short.horizon, mdp.horizon) == ("short", 2, 40)
    assert short.is_unlisted and mdp.is_unlisted
    assert madd.solve(short).value == madd.solve(mdp, horizon=2).value
