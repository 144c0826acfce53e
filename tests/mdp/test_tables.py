"""Policies and values as rules, tables and arrays."""

import re
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import madd
from madd import Diagram, Policy, Variable
from madd.base.variables import spell
from madd.meta.rows import from_rows
from madd.model.functions import DiagramFunction
from madd.policies.rules import as_rules, paths_of


def inventory(capacity=30):
    model = madd.Builder("inventory", discount=0.9)
    stock = model.integer("stock", 0, capacity, initial=0)
    setup, demand = model.parameter("setup", 20), model.choice(dict.fromkeys(range(10), 0.1))
    for k in range(capacity + 1):
        left = stock + k - demand
        cost = (setup if k else 0) + left.maximum(0) + 9 * (-left).maximum(0)
        model.action(f"order{k}", {stock: left.maximum(0)}, when=stock + k <= capacity, cost=cost)
    return model.build()


def room(width=4, height=3, **query):
    """Sure steps to the far corner, so that most states have two best actions. `lamp` bears on nothing."""
    model = madd.Builder("room", **query)
    x, y = model.integer("x", 0, width - 1, initial=0), model.integer("y", 0, height - 1, initial=0)
    model.boolean("lamp", initial=False)
    for name, dx, dy in [("a", 0, 1), ("b", 0, -1), ("c", 1, 0), ("d", -1, 0)]:
        model.action(name, {x: (x + dx).clip(0, width - 1), y: (y + dy).clip(0, height - 1)}, cost=1)
    model.goal((x == width - 1) & (y == height - 1))
    return model.build()


def holds(test, state):
    if found := re.fullmatch(r"(?:(-?\d+) <= )?(\w+)(?: <= (-?\d+)| >= (-?\d+))", test):
        return float(found[1] or found[4] or "-inf") <= state[found[2]] <= float(found[3] or "inf")
    if found := re.fullmatch(r"(\w+) (?:is|in) \{?(.*?)\}?", test):
        value, spans = state[found[1]], (each.partition(" to ") for each in found[2].split(", "))
        return any(int(a) <= value <= int(b) if b else a == spell(value) for a, _, b in spans)
    return state[test.removeprefix("not ")] != test.startswith("not ")


def follow(rules, state):
    """The action that the text gives, read as the manual describes it."""
    for line in rules.splitlines()[1:]:
        tests, action = line.partition("  #")[0].rsplit(": ", 1)
        if not tests.startswith("if ") or all(holds(test, state) for test in tests[3:].split(" and ")):
            return re.sub(r"\{(.*)\}", lambda formula: str(eval(formula[1], {}, state)), action)
    return None


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3]), st.booleans())
def test_rules_give_one_of_the_best_actions_in_every_solved_state(seed, tie_rate, is_smooth):
    random = np.random.default_rng(seed)
    domains = {"u": range(-2, 5), "b": (False, True), "e": ("p", "q", "r"), "v": (1, 2, 4, 8)}
    variables = [Variable(name, values, i) for i, (name, values) in enumerate(domains.items())]
    rows = np.array(list(product(*(range(x.arity) for x in variables))))
    rows = rows[random.random(len(rows)) < 0.7]
    smooth = (random.integers(8) + random.choice([-1, 1]) * rows[:, 0] + rows[:, 1]).clip(-1, 5)
    numbers = smooth if is_smooth else random.integers(-1, 6, len(rows))
    names, ties = [f"go{k}" for k in range(-2, 4)], random.random((7, 2, 3, 4, 6)) < tie_rate
    function = DiagramFunction(variables, from_rows(variables, rows, numbers))
    policy = Policy(variables, names, None, lambda _: function)
    policy.ties = lambda states, _: ties[*states.T]
    covered, paths = policy.rules(), as_rules([(range(1), paths_of(policy.diagram()))], False)
    for row, number in zip(rows[numbers >= 0], numbers[numbers >= 0]):
        state = {x.name: x.values[i] for x, i in zip(variables, row)}
        chosen = names.index(follow(covered, state))
        assert (chosen == number or ties[*row, chosen]) and follow(paths, state) == names[number]
    table = policy.columns()
    assert list(zip(table["u"] + 2, table["action"])) == [
        (row[0], names[number] if number >= 0 else None) for row, number in zip(rows, numbers)
    ]


def test_an_order_up_to_policy_is_one_rule():
    policy = madd.solve(inventory()).policy
    orders = policy.numbers().astype(int)
    low, level = np.flatnonzero(orders).max(), orders[0]
    assert policy.rules().splitlines()[1:] == [
        f"if stock <= {low}: order{{{level} - stock}}",
        "otherwise: order0",
    ]


@pytest.mark.parametrize("method", ["meta", "explicit", "symbolic", "first-order"])
def test_ties_are_shown(method):
    found = madd.solve(room(discount=0.9), method=method)
    assert found.policy.best_actions((0, 0, False)) == ["a", "c"]
    assert found.policy.best_actions((3, 0, False)) == ["a"] and not found.policy.best_actions((3, 2, False))
    assert len(found.policy.rules().splitlines()) == 3 and "# ties with" in found.policy.rules()
    frame = found.to_frame()
    assert (frame.ties == np.where((frame.x < 3) & (frame.y < 2), "c", "")).all()


def test_actions_that_only_wait_do_not_tie():
    """Every action keeps the goal sure, but rules that mixed them freely might never get there."""
    mdp = room()
    rules = madd.solve(mdp, objective="goal-probability").policy.rules()
    followed = madd.evaluate(mdp, lambda state: follow(rules, state), objective="goal-probability")
    assert "ties" not in rules and followed.value == 1
    assert madd.solve(mdp, objective="goal-steps").policy.best_actions((0, 0, False)) == ["a", "c"]


def test_arrays_have_an_axis_for_each_variable():
    found = madd.solve(room(), objective="goal-steps", all_states=True)
    steps = np.add.outer(range(3, -1, -1), range(2, -1, -1))
    assert found.values.to_numpy() == pytest.approx(np.dstack([steps, steps]))
    assert found.values.to_numpy("y", "x") == pytest.approx(steps.T)
    assert found.policy.to_numpy("y", at={"x": 3, "lamp": True}).tolist() == ["a", "a", None]
    for axes, at, message in [(["x"], {}, "'y' once"), (["x", "y"], {"x": 1}, "'x' once"), (["z"], {}, "z")]:
        with pytest.raises(madd.InputError, match=message):
            found.values.to_numpy(*axes, at=at)


def test_a_frame_has_each_solved_state_at_each_step():
    found = madd.solve(room(horizon=2))
    frame = found.to_frame()
    assert list(frame.step) == [0, 1, 1, 1] and len(found.to_frame(step=2)) == 6
    for row in frame.itertuples():
        state = (row.x, row.y, False)
        assert (row.action, row.value) == (found.policy(state, row.step), found.values(state, row.step))
    assert np.isnan(found.values.to_numpy("x", "y")).sum() == 11
    assert found.values.to_json() == {"horizon": 2, "table": found.values.to_frame().to_dict("list")}


def test_a_variable_may_be_called_as_a_column_is():
    value = Variable("value", range(2))
    mdp = madd.MDP("m", (value,), (madd.Action("stay"),), (Diagram.table(value, [1, 2]),), discount=0.5)
    table = madd.solve(mdp).columns()
    assert table["value"].tolist() == [0, 1] and table["optimal value"] == pytest.approx([2, 4], abs=1e-6)
    assert madd.evaluate(mdp, "stay").to_frame().shape == (2, 2)


def test_without_pandas_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"madd\[pandas\]"):
        madd.solve(room(horizon=1)).to_frame()
