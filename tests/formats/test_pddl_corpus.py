"""The reader on other people's files, against values that were computed without it."""

import re
from fractions import Fraction

import pytest

from madd import InputError, load
from tests import flat
from tests.support import reference

REFUSED = {"mdpsim/examples/test.pddl": "numeric fluents", "coins/instances/p15.pddl": "a sum of 0.1"}
SMALL = [row for row in reference("reference/ppddl.csv") if int(row["reachable_states"]) < 1000]
SHORT = [row for row in reference("reference/cpp-horizon.csv") if int(row["horizon"]) <= 5]


@pytest.mark.parametrize("collection", ["ppddl", "cpp"])
def test_every_problem_is_read_or_refused_for_a_fault_of_its_own(shared, collection):
    files = [file for file in sorted((shared / "corpus" / collection).rglob("*")) if file.is_file()]
    # Many problems come in copies that differ only in their threshold.
    distinct = {
        (file.parent, re.sub(r";.*|:goal\s+[\d.]+", "", file.read_text("latin-1"))): file for file in files
    }
    count = 0
    for (_, code), file in distinct.items():
        for name in re.findall(r"(?i)\(\s*problem\s+([^\s)]+)", code):
            if reason := REFUSED.get("/".join(file.parts[-3:])):
                with pytest.raises(InputError, match=reason):
                    load(file)
            else:
                assert load(file, problem=name).actions, file
            count += 1
    assert count > 100


@pytest.mark.parametrize("row", SMALL, ids=lambda row: row["file"])
def test_the_reachable_states_are_those_of_the_reference(shared, row):
    assert len(flat.explore(load(shared / "corpus" / row["file"]))) == int(row["reachable_states"])


@pytest.mark.parametrize("row", SHORT, ids=lambda row: f"{row['file']}@{row['horizon']}")
def test_the_best_short_plan_has_the_probability_of_the_reference(shared, row):
    mdp = load(shared / "corpus" / row["file"])

    def best(belief, steps):
        values = [sum(p for state, p in belief.items() if flat.is_goal(mdp, state))]
        for action in mdp.actions if steps else ():
            moved = {}
            for state, p in belief.items():
                if flat.holds(action.precondition, flat.named(mdp, state)):
                    for successor, q in flat.outcomes(mdp, action.transition, state).items():
                        moved[successor] = moved.get(successor, 0) + p * q
            values.append(best(moved, steps - 1))
        return max(values)

    assert best(flat.initial(mdp), int(row["horizon"])) == Fraction(row["best_probability"])


@pytest.mark.parametrize("domain", ["navigation", "skill_teaching"])
def test_a_translated_competition_instance_has_the_value_of_its_original(shared, domain):
    mdp = load(shared / f"corpus/ppddl/ippc2011/{domain}_inst_mdp__1.ppddl")
    (row,) = [row for row in reference("reference/ippc.csv") if row["name"] == f"{domain}_1"]
    assert flat.initial_value(mdp, flat.optimal_reward(mdp, 40)) == pytest.approx(
        float(row["value"]), abs=1e-6
    )
