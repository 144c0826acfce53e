"""The limits on nesting, which neither long chains nor the caller's stack can reach."""

import inspect
import sys

import pytest

from madd.formats.rddl.grounding import MAX_LINKED_DEPTH
from madd.formats.rddl.syntax import MAX_DEPTH
from madd.runtime.errors import InputError
from tests.formats.rddl_support import first_step, reading

FLUENTS = "go : {action-fluent, bool, default = false}; SELF(one) : {non-fluent, one, default = @it};"
TYPES = "types { one : {@it}; };"

# What stands before and after an expression to nest it, and how many levels that adds.
WRAPPERS = {
    "function": ("abs[", "]", 1),
    "quotient": ("(", ") / (1 + q)", 1),
    "then": ("if (go | ~q) then (", ") else q", 1),
    "test": ("if ((", ") > 0) then 1 else q", 2),
    "aggregate": ("sum_{?x : one} [q + ", "]", 2),
    "product": ("(1 + q) * (q + ", ")", 2),
    "switch": ("switch (SELF(@it)) { default : ", " }", 1),
    "draw": ("Bernoulli(", ")", 1),
}


def at_the_end_of_the_stack(function, room=60):
    def descend(frames):
        return descend(frames - 1) if frames else function()

    return descend(sys.getrecursionlimit() - len(inspect.stack(0)) - room)


@pytest.fixture
def read(tmp_path):
    reading(tmp_path)()  # imports need more room than `at_the_end_of_the_stack` leaves
    return lambda **parts: at_the_end_of_the_stack(lambda: reading(tmp_path)(**parts))


@pytest.mark.parametrize("name", WRAPPERS)
def test_nesting_reads_up_to_the_limit_and_no_further(read, name):
    before, after, levels = WRAPPERS[name]

    def nested(count):
        return read(fluents=FLUENTS, sections=TYPES, reward=f"{before * count}go{after * count}")

    mdp = nested(MAX_DEPTH // levels - 2)
    assert [first_step(mdp, action)[0] for action in ("noop", "go")] == [0, 1]
    with pytest.raises(InputError, match=r"model.rddl:6:\d+: .* nested deeper than the limit of 250"):
        nested(MAX_DEPTH // levels + 1)


@pytest.mark.parametrize(
    ("before", "after", "value"),
    [
        ("1 + (", ")", 3001),
        ("(", " - 1)", -2999),
        ("(1 + q) + (", ")", 3001),
        ("max[q, ", "]", 1),
        ("min[", ", 2]", 1),
        ("q | (", ")", 1),
        ("if (q) then 5 else [", "]", 1),
    ],
)
def test_a_chain_is_one_level_however_it_is_bracketed(read, before, after, value):
    assert first_step(read(reward=f"{before * 3000}~p{after * 3000}"))[0] == value


@pytest.mark.parametrize("is_met_from_the_top", [True, False])
def test_cpfs_that_mention_each_other_share_a_limit(read, is_met_from_the_top):
    def linked(count):
        fluents = "".join(f"x{i} : {{interm-fluent, real}};" for i in range(count + 1))
        links = "".join(f"x{i + 1} = abs[x{i}];" for i in range(count))
        first = "q" if is_met_from_the_top else " + ".join(f"x{i}" for i in range(count)) + " < 0"
        cpfs = f"p' = p; q' = {first}; x0 = go + q; {links}"
        return read(fluents=FLUENTS + fluents, sections=TYPES, cpfs=cpfs, reward=f"x{count}")

    longest = MAX_LINKED_DEPTH // (2 if is_met_from_the_top else 1) - 5
    assert first_step(linked(longest), "go")[0] == 1
    with pytest.raises(
        InputError, match=r"model.rddl:5:\d+: the cpfs that lead through x\d+ .* limit of 500"
    ):
        linked(longest + 10)
