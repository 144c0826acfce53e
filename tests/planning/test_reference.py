"""Other people's problems, with answers that were computed independently."""

from fractions import Fraction

import pytest

import cpp
from tests.support import reference


def rows(table, key):
    return pytest.mark.parametrize("row", reference(table), ids=lambda row: f"{row['file']}-{row[key]}")


@rows("reference/cpp-horizon.csv", "horizon")
def test_the_most_probable_plan_has_the_reference_value(shared, row):
    found = cpp.plan(shared / "corpus" / row["file"], horizon=int(row["horizon"]))
    assert (found.optimal, found.probability) == (True, Fraction(row["best_probability"]))
    assert found.curve == found.curve_bounds


@rows("reference/cpp-shortest.csv", "threshold")
def test_the_shortest_plan_has_the_reference_length(shared, row):
    found = cpp.plan(shared / "corpus" / row["file"], threshold=row["threshold"], shortest=True)
    assert (found.optimal, len(found.plan)) == (True, int(row["shortest_plan"]))
    assert found.probability >= Fraction(row["threshold"])


@pytest.mark.parametrize(
    ("file", "threshold", "most"),
    [
        ("pff/det/logistics/2-25", "0.75", 72),  # the lengths of the peers' plans
        ("pff/nondet/logistics/bacchus/p2-2-2-25", "0.75", 17),
        ("pcpces/dispose/instances/p_4_2.pddl", "0.75", 80),
        ("pcpces/coins/instances/p10.pddl", "0.9", 29),
    ],
)
def test_plans_for_large_problems_are_short(shared, file, threshold, most):
    model = cpp.load(shared / "corpus/cpp" / file, preconditions="certain")
    found = cpp.plan(model, threshold=threshold)
    assert model.probability(found.plan) == found.probability >= Fraction(threshold)
    assert len(found.plan) <= most
