"""Textbook problems, written for this project, against the values that their authors print."""

import numpy as np
import pytest

import cpp
import madd

# Russell and Norvig, Artificial Intelligence, 3rd edition, figure 17.3: the 4x3 world's utilities, from the top row.
UTILITIES = [[0.812, 0.868, 0.918, 1], [0.762, None, 0.660, -1], [0.705, 0.655, 0.611, 0.388]]
CELLS = {(x, 3 - i): u for i, row in enumerate(UTILITIES) for x, u in enumerate(row, 1) if u is not None}

GRID = """
domain grid {
    types { way : {@north, @east, @south, @west}; };
    pvariables {
        DX(way) : {non-fluent, int, default = 0};
        DY(way) : {non-fluent, int, default = 0};
        SLIP(way, way) : {non-fluent, real, default = 0.0};
        x : {state-fluent, int, default = 1};
        y : {state-fluent, int, default = 1};
        over : {state-fluent, bool, default = false};
        taken : {interm-fluent, way};
        free : {interm-fluent, bool};
        go : {action-fluent, way, default = @north};
    };
    cpfs {
        taken = Discrete_{?w : way}(SLIP(go, ?w));
        free = ~(x + DX(taken) == 2 ^ y + DY(taken) == 2);
        x' = if (free) then min[4, max[1, x + DX(taken)]] else x;
        y' = if (free) then min[3, max[1, y + DY(taken)]] else y;
        over' = x == 4 ^ y >= 2;
    };
    reward = if (x == 4 ^ y == 3) then 1 else if (x == 4 ^ y == 2) then -1 else -0.04;
    state-invariants { x >= 1; x <= 4; y >= 1; y <= 3; };
    termination { over; };
}
instance grid {
    domain = grid;
    non-fluents {
        DX(@east) = 1; DX(@west) = -1; DY(@north) = 1; DY(@south) = -1;
        SLIP(@north, @north) = 0.8; SLIP(@north, @east) = 0.1; SLIP(@north, @west) = 0.1;
        SLIP(@south, @south) = 0.8; SLIP(@south, @east) = 0.1; SLIP(@south, @west) = 0.1;
        SLIP(@east, @east) = 0.8; SLIP(@east, @north) = 0.1; SLIP(@east, @south) = 0.1;
        SLIP(@west, @west) = 0.8; SLIP(@west, @north) = 0.1; SLIP(@west, @south) = 0.1;
    };
    horizon = 100; discount = 1.0;
}
"""


def assert_utilities(mdp):
    found = madd.solve(mdp, all_states=True)
    values = {(x, y): found.values({"x": x, "y": y, "over": False}) for x, y in CELLS}
    assert values == pytest.approx(CELLS, abs=5e-4)


def test_the_4x3_world_in_rddl(tmp_path):
    (path := tmp_path / "grid.rddl").write_text(GRID)
    assert_utilities(madd.load(path))


def test_the_4x3_world_from_the_builder():
    model = madd.Builder(horizon=100)
    x, y, over = model.integer("x", 1, 4), model.integer("y", 1, 3), model.boolean("over")

    def move(dx, dy):
        is_free = ~((x + dx == 2) & (y + dy == 2))
        return {x: (x + dx * is_free).clip(1, 4), y: (y + dy * is_free).clip(1, 3)}

    for dx, dy in (0, 1), (0, -1), (1, 0), (-1, 0):
        model.action(f"{dx},{dy}", [(0.8, move(dx, dy)), (0.1, move(dy, dx)), (0.1, move(-dy, -dx))])
    model.always({over: (x == 4) & (y >= 2)})
    model.reward(madd.where(over.next, madd.where(y == 3, 1, -1), -0.04))
    model.terminal(over)
    assert_utilities(model.build())


def test_the_gambler_wins_as_sutton_and_barto_draw_it():
    """Example 4.3: with a chance of 0.4, bold play is optimal."""
    model = madd.Builder()
    capital, wins = model.integer("capital", 0, 100), model.chance(0.4)
    for stake in range(1, 51):
        after = capital + madd.where(wins, stake, -stake)
        model.action(f"stake{stake}", {capital: after}, when=(capital >= stake) & (capital + stake <= 100))
    model.goal(capital == 100)
    found = madd.solve(model.build())
    assert [found.values({"capital": x}) for x in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64], abs=1e-6)


def forest():
    waiting = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    return madd.from_arrays([waiting, [[1, 0, 0]] * 3], [[0, 0], [0, 1], [4, 2]], 0.9)


def test_the_forest_has_the_values_in_the_manual_of_pymdptoolbox():
    found = madd.solve(forest())
    assert [found.values(state) for state in range(3)] == pytest.approx([26.244, 29.484, 33.484], abs=1e-5)


def test_the_two_states_of_puterman_have_the_values_in_the_manual_of_quantecon():
    transitions = np.array([[0.5, 0.5], [0, 1], [0, 1]])
    found = madd.solve(
        madd.from_arrays(transitions, [5, 10, -1], 0.95, s_indices=[0, 0, 1], a_indices=[0, 1, 0])
    )
    assert [found.values(state) for state in range(2)] == pytest.approx([-8.57142857, -20], abs=1e-5)


def slips():
    """For each of the 4x3 world's actions, the shifts that it can make, with their chances."""
    for name, (dx, dy) in {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}.items():
        yield name, [(0.8, dx, dy), (0.1, dy, dx), (0.1, -dy, -dx)]


def moved(x, y, dx, dy):
    return f"c{x + dx}{y + dy}" if (x + dx, y + dy) in CELLS else f"c{x}{y}"


def test_the_4x3_world_in_spudd(tmp_path):
    exits = {(4, 3): 1, (4, 2): -1}
    text = f"(variables (at out {' '.join(moved(*cell, 0, 0) for cell in CELLS)}))"
    for name, shifts in slips():
        text += f" action {name} at (at (out (atout))"
        for x, y in CELLS:
            ends = " ".join(f"[* ({p}) (at{moved(x, y, dx, dy)})]" for p, dx, dy in shifts)
            text += f" (c{x}{y} (atout))" if (x, y) in exits else f" (c{x}{y} [+ {ends}])"
        text += ") endaction"
    rewards = " ".join(f"(c{x}{y} ({exits.get((x, y), -0.04)}))" for x, y in CELLS)
    (path := tmp_path / "grid.spudd").write_text(
        f"{text} reward (at (out (0)) {rewards}) discount 1 horizon 100"
    )
    values = madd.solve(path).values
    assert {(x, y): values({"at": f"c{x}{y}"}) for x, y in CELLS} == pytest.approx(CELLS, abs=5e-4)


def test_the_4x3_world_in_ppddl(tmp_path):
    text = """(define (domain grid) (:requirements :rewards) (:constants c42 c43)
      (:predicates (at ?c) (out) (leads ?a ?b ?left ?right))
      (:action move :parameters (?a ?b ?left ?right)
        :precondition (and (at ?a) (leads ?a ?b ?left ?right) (not (= ?a c42)) (not (= ?a c43)))
        :effect (and (decrease (reward) 0.04) (not (at ?a))
                     (probabilistic 0.8 (at ?b) 0.1 (at ?left) 0.1 (at ?right))))
      (:action leave :precondition (or (at c42) (at c43))
        :effect (and (out) (when (at c43) (increase (reward) 1)) (when (at c42) (decrease (reward) 1)))))
    (define (problem corner) (:domain grid) (:objects {}) (:init (at c11) {}) (:goal (out)))"""
    ends = ([moved(*cell, dx, dy) for _, dx, dy in [(1, 0, 0), *own]] for cell in CELLS for _, own in slips())
    facts = " ".join(f"(leads {' '.join(each)})" for each in ends)
    (path := tmp_path / "grid.pddl").write_text(text.format(" ".join(f"c{x}{y}" for x, y in CELLS), facts))
    assert madd.solve(path, horizon=100).value == pytest.approx(CELLS[1, 1], abs=5e-4)


GRIPPER = """
(define (domain gripper) (:predicates (dry) (clean) (held) (painted))
  (:action wipe :effect (probabilistic 0.8 (dry)))
  (:action paint :effect (and (painted) (when (held) (not (clean))) (probabilistic 0.1 (not (clean)))))
  (:action lift
    :effect (and (when (dry) (probabilistic 0.95 (held))) (when (not (dry)) (probabilistic 0.5 (held))))))
(define (problem block) (:domain gripper)
  (:init (clean) (probabilistic 0.7 (dry))) (:goal (and (held) (painted) (clean))))
"""


def test_the_slippery_gripper_of_kushmerick_hanks_and_weld(tmp_path):
    (path := tmp_path / "gripper.pddl").write_text(GRIPPER)
    plans = {"paint lift": 0.7335, "wipe paint lift": 0.8307}
    assert {plan: float(cpp.load(path).probability(plan)) for plan in plans} == pytest.approx(plans)


RIVER = """
(define (domain ford) (:predicates (here) (midway) (across))
  (:action swim :precondition (here) :effect (and (not (here)) (probabilistic 1/2 (across))))
  (:action wade :precondition (here) :effect (and (not (here)) (probabilistic 1/4 (across) 1/2 (midway))))
  (:action go-on :precondition (midway) :effect (and (not (midway)) (probabilistic 4/5 (across)))))
(define (problem once) (:domain ford) (:init (here)) (:goal (across)))
"""


def test_the_river_of_little_and_thiebaux_is_crossed_by_the_rocks(tmp_path):
    (path := tmp_path / "river.pddl").write_text(RIVER)
    found = madd.solve(path)
    assert (found.value, found.action) == (pytest.approx(0.65), "wade")
