"""Search from the start, against the engine that explores every state."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import madd
from madd.model.problem import Problem
from madd.solving.approximate.engine import ApproximateEngine
from madd.solving.search.engine import SearchEngine
from tests.mdp.generate import model


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from(["goal-probability", "goal-steps", "reward"]))
def test_search_finds_the_optimum_or_bounds_it(seed, objective):
    cost = (madd.Diagram.constant(-1),)
    mdp = model(seed, [2, 2, 3, 2], 4, (0, -1, -2), True, reward=cost, objective=objective)
    problem, best = replace(Problem.of(mdp), patience=2e4), madd.solve(mdp, method="explicit")
    try:
        found = SearchEngine().solve(problem)
    except madd.LimitReached as error:
        assert error.best["upper"] >= problem.sign * best.value - 1e-6
    else:
        assert found.value == pytest.approx(best.value, abs=2e-6)
        assert madd.evaluate(mdp, found).value == pytest.approx(best.value, abs=2e-6)


def switches(objective):
    """Of 40 switches, three matter. They work only in order, and only half the time."""
    builder = madd.Builder("switches", objective=objective)
    on = [builder.boolean(f"on {i}", initial=False) for i in range(40)]
    for i, switch in enumerate(on):
        builder.action(f"press {i}", {switch: builder.chance(0.5)}, when=on[i - 1] if i in (1, 2) else True)
    builder.action("short cut", {on[2]: builder.chance(0.01)}, when=sum(on[3:]) == 37)
    builder.goal(on[2])
    return builder.build()


@pytest.mark.parametrize(("objective", "value"), [("goal-probability", 1), ("goal-steps", 6)])
def test_search_closes_the_gap_among_a_trillion_states(objective, value):
    found = madd.solve(switches(objective), method=ApproximateEngine(seconds=1.5))
    assert found.exact and found.value == pytest.approx(value)


def roads(length):
    """A short road on which a flat tyre is the end, and a long one with a spare at each stop."""
    builder = madd.Builder("roads", objective="goal-probability")
    at, flat = builder.integer("at", -2, length, initial=0), builder.boolean("flat", initial=False)
    spares = [builder.boolean(f"spare {i}", initial=True) for i in range(length)]
    for start, end in [(0, -1), (-1, -2), (-2, length), *((i, i + 1) for i in range(length))]:
        builder.action(
            f"drive {start} {end}", {at: end, flat: builder.chance(0.5)}, when=(at == start) & ~flat
        )
    for i, spare in enumerate(spares):
        builder.action(f"change {i}", {flat: False, spare: False}, when=(at == i) & spare)
    builder.goal(at == length)
    return builder.build()


def test_rules_keep_clear_of_dead_ends_and_are_stored(tmp_path):
    mdp = roads(30)
    found = madd.solve(mdp, method="search")
    assert found.value == 1 and "if at is 0 and" in found.policy.rules()
    found.policy.save(tmp_path / "policy.json")
    assert madd.simulate(mdp, madd.Policy.load(tmp_path / "policy.json"), episodes=50).goal_rate == 1
