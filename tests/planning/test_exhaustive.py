"""Answers and each of their ingredients, against exhaustive search on random models."""

import math
from fractions import Fraction
from functools import cache
from itertools import islice, product
from random import Random

import pytest

import cpp
from cpp.planning.beam import Beam
from cpp.planning.bounds import UpperBound
from cpp.planning.curves import within
from cpp.planning.goals import Goal
from cpp.planning.schedule import Schedule
from cpp.planning.space import Space
from madd.meta.numbers import exact
from madd.runtime.work import Meter
from tests.planning.support import READINGS, bombs, by_distributions, exhaustive, pddl, random_task, task_of

HORIZON, SEEDS = 4, range(20)
TINY = Fraction(1, 10**30)
tasks = pytest.mark.parametrize(("reading", "epistemic"), list(product(READINGS, (False, True))))


@cache
def samples(reading, epistemic):
    """Models, each with its oracle, a goal, and the best probability for each horizon."""
    drawn = (random_task(Random(f"{seed} {reading} {epistemic}"), reading, epistemic) for seed in SEEDS)
    return [(model, paths, goal, exhaustive(paths, goal, HORIZON)) for model, paths, goal in drawn]


@tasks
def test_both_modes_equal_exhaustive_search(reading, epistemic):
    for model, paths, goal, curve in samples(reading, epistemic):
        best = cpp.plan(model, goal, horizon=HORIZON)
        assert (best.status, best.optimal, best.upper_bound) == ("found", True, curve[-1])
        assert list(best.curve) == list(best.curve_bounds) == curve
        assert paths.value(best.plan, goal) == best.probability == curve[-1]
        assert len(best.plan) == curve.index(curve[-1])
        for threshold in set(curve):
            found = cpp.plan(model, goal, threshold=threshold, shortest=True)
            assert (found.status, found.optimal, len(found.plan)) == ("found", True, curve.index(threshold))
            assert paths.value(found.plan, goal) == found.probability >= threshold
        if curve[-1] < 1:
            beyond = cpp.plan(model, goal, threshold=curve[-1] + TINY, horizon=HORIZON)
            assert (beyond.status, beyond.plan) == ("none", None)
            assert curve[-1] <= beyond.upper_bound <= curve[-1] + TINY


@tasks
def test_certainty_is_decided_without_a_horizon(reading, epistemic):
    for model, paths, goal, curve in samples(reading, epistemic):
        if Goal(model, goal).ignores_weights:
            found = cpp.plan(model, goal, threshold=1)
            assert found.upper_bound >= curve[-1]
            assert curve[-1] < 1 if found.status == "none" else paths.value(found.plan, goal) == 1


@tasks
def test_search_beliefs_agree_with_the_oracle(reading, epistemic):
    for model, paths, goal, _ in samples(reading, epistemic):
        space = Space(task_of(model, goal))
        for plan in product(space.task.operators, repeat=3):
            if belief := space.follow(plan):
                assert space.chance(belief) == paths.value(tuple(step.name for step in plan), goal)


def prepared(bound, cap):
    """All bounds, which a small task is otherwise solved without."""
    for search in (bound.relax(), bound.relax_jointly(), bound.flatten()):
        list(search)
    list(bound.reach(bound.flat))
    list(islice(bound.look_ahead(bound.flat, lambda: HORIZON, cap), 60))
    return bound


@tasks
def test_bounds_never_fall_below_a_plan(reading, epistemic):
    tight = 0
    for model, _, goal, curve in samples(reading, epistemic):
        for cap in (1, 50):
            bound = prepared(UpperBound(Space(task_of(model, goal))), cap)
            assert all(within(bound.first, n) >= best for n, best in enumerate(curve))
            tight += within(bound.first, 2) == curve[2] < 1
    assert tight


@tasks
def test_pruning_by_bounds_loses_no_plan(reading, epistemic):
    for model, _, goal, curve in samples(reading, epistemic):
        for threshold in (0, exact(curve[2]), exact(curve[-1])):
            task = task_of(model, goal)
            beam, schedule = Beam(task, threshold, lambda: HORIZON), Schedule(meter := Meter())
            prepared(beam.bound, 1)
            beam.join(schedule, 1)
            with meter.counting():
                while beam.proved < HORIZON:
                    schedule.turn()
            for n, best in enumerate(curve):
                assert beam.best.at(n).probability == best or best < threshold
                assert beam.limit(n) >= best
            assert beam.limit(math.inf) >= curve[-1]


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("chances", [["1/3"] * 3, ["1/3", "1/3", "1/2"], ["1/5", "1/3", "1/2"]])
def test_symmetry_loses_no_plan(tmp_path, reading, chances):
    model = pddl(tmp_path, bombs(chances, 2, "(probabilistic 3/4 (clogged ?t))"), reading)
    assert list(cpp.plan(model, horizon=4).curve) == by_distributions(model, 4)


def test_independent_parts_share_the_steps_in_the_best_way(tmp_path):
    text = """
    (define (domain lamps) (:predicates (a) (b) (c) (ready))
      (:action try-a :effect (probabilistic 1/2 (a)))
      (:action try-b :effect (probabilistic 1/5 (b)))
      (:action prepare :effect (probabilistic 2/3 (ready)))
      (:action try-c :precondition (ready) :effect (probabilistic 9/10 (c))))
    (define (problem three) (:domain lamps) (:init (probabilistic 1/4 (b))) (:goal (and (a) (b) (c))))"""
    model = pddl(tmp_path, text)
    assert len(task_of(model, None).parts()) == 3
    curve = by_distributions(model, 8)
    assert list(cpp.plan(model, horizon=8).curve) == curve
    for best in curve:
        assert len(cpp.plan(model, threshold=best, shortest=True).plan) == curve.index(best)
