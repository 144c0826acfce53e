"""Changing the order of a manager's bits. That takes a worker thread, so Ctrl-C cannot land between swaps."""

from collections.abc import Sequence

from madd.base.cudd import library
from madd.base.cudd.runner import Runner

_GROWTH = 0.2  # at which CUDD's sifting turns round


def sift(runner: Runner, groups: Sequence[range]) -> None:
    """Look for an order with fewer nodes, in which each group of bits stays as it is."""
    routines, table, fields = runner.cudd, runner.table, runner.fields

    def job() -> None:
        routines.cuddGarbageCollect(table, 1)
        widest = max((fields.levels[level].nodes for level in range(len(runner.bits))), default=0)
        runner.poll.make_room(_GROWTH * fields.nodes + 2 * widest)  # it polls only between two variables
        try:
            for bits in groups:
                routines.Cudd_MakeTreeNode(table, bits.start, len(bits), library.FIXED_GROUP)
            runner.call(routines.Cudd_ReduceHeap, (table, library.SIFT, 0), gives_node=False)
        finally:
            routines.Cudd_FreeTree(table)

    runner.in_worker(job)


def put_first(runner: Runner, groups: Sequence[range]) -> None:
    """Move these groups of bits to the top, in this order.

    Cudd_ShuffleHeap would make the same swaps, but it cannot be stopped and knows no limit on memory.
    """
    routines, table, fields = runner.cudd, runner.table, runner.fields
    bits = [bit for group in groups for bit in group]

    def job() -> None:
        if all(routines.Cudd_ReadPerm(table, bit) == level for level, bit in enumerate(bits)):
            return
        routines.cuddCacheFlush(table)
        routines.cuddGarbageCollect(table, 0)
        routines.cuddInitInteract(table)
        try:
            top = 0
            for group in groups:
                _lift(runner, group, top)
                top += len(group)
        finally:
            routines.free(fields.interactions)
            fields.interactions = None

    runner.in_worker(job)


def _lift(runner: Runner, group: range, top: int) -> None:
    """Move the group up to a level. A stop undoes that, so that no variable's bits are left apart."""
    swap, table, levels = runner.cudd.cuddSwapInPlace, runner.table, runner.fields.levels
    done: list[int] = []
    try:
        for goal, bit in enumerate(group, top):
            for above in reversed(range(goal, runner.cudd.Cudd_ReadPerm(table, bit))):
                if (nodes := levels[above].nodes) > 1000 or not len(done) % 256:
                    runner.poll.make_room(2 * nodes)
                swap(table, above, above + 1)
                done.append(above)
    except BaseException:
        for above in reversed(done):
            swap(table, above, above + 1)
        raise
