"""One goal at a time, for goals that compete for a resource: serving them at once entangles the beliefs."""

from collections.abc import Generator
from copy import copy

from gmpy2 import mpq

from cpp.planning.curves import Curve
from cpp.planning.greedy import STYLES, Greedy
from cpp.planning.heuristic import Heuristic
from cpp.planning.space import Space
from cpp.planning.symmetry import Symmetry
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.trees import bits

ROOM = 512  # for the states of a factor


def one_by_one(
    task: Task, symmetry: Symmetry, threshold: Number
) -> Generator[None, None, list[Operator] | None]:
    """A plan whose parts each give a conjunct its share of the threshold, unless the beliefs still grow large."""
    wanted, space, plan = task.wanted, Space(part := copy(task), ROOM), list[Operator]()
    masks = dict.fromkeys(task.masks[i] for i in bits(wanted.mask))
    goals = [wanted.within(mask)._replace(trees=()) for mask in masks]
    goals += (task.forest.condition([tree]) for tree in wanted.trees)
    goals.sort(
        key=lambda goal: space.probability(space.start, goal) == 1
    )  # those that hold are restored last
    for done, goal in enumerate(goals if goals[1:] and not task.goal.is_epistemic else (), 1):
        part.wanted = goal
        left = sum(space.probability(space.start, later) < 1 for later in goals[done:])
        share = min(1, mpq(float(threshold) ** (1 / (left + 1)) + 1e-12)) if left else threshold
        if space.chance(space.start) < share:
            search = Greedy(space, Heuristic(part), symmetry, STYLES[0], True, share)
            if not (path := (yield from search.find(share, Curve()))):
                return None
            plan += path.operators()
            space.start = space.follow(path.operators()) or space.start
        threshold = min(1, threshold / space.chance(space.start))
    return plan
