"""The engines that hold values as diagrams."""

import math
from contextlib import AbstractContextManager

from madd.model.problem import Problem
from madd.runtime import work
from madd.runtime.clock import setting_up
from madd.runtime.errors import LimitReached
from madd.runtime.kernels import expect_heavy_use
from madd.solving.bellman import Bellman
from madd.solving.dead_ends import require_legal_policy
from madd.solving.engine import Cost
from madd.solving.explicit.backups import Explicit
from madd.solving.explicit.compiling import compile_backup
from madd.solving.explicit.engine import iterate, work_for_diagrams
from madd.solving.solution import Solution
from madd.solving.symbolic.backups import Symbolic
from madd.solving.value_iteration import by_backups

_FIRST_LOOK = 1.5 * work.SECOND
_GROWTH = 3  # of the work so far with each backup, that counts as exploding
_LEAST = 0.05 * work.SECOND
_SECOND_OPINION = 4 * work.SECOND  # and four times the work on diagrams


class SymbolicEngine:
    """Value iteration on structures, whose backups are compiled once and replayed."""

    name, is_exact = "symbolic", True

    def objection(self, problem: Problem) -> str | None:
        return "needs a horizon, or a discount below 1" if problem.is_total else None

    def cost(self, problem: Problem) -> Cost:
        return Cost(_LEAST + work_for_diagrams(problem))

    def backups(self, problem: Problem) -> Bellman:
        expect_heavy_use()
        return Symbolic(problem)

    def solve(self, problem: Problem) -> Solution:
        with work.Meter().counting() as meter:
            bellman = self.backups(problem)
            require_legal_policy(bellman)
            with _forecasting(problem, bellman):
                outcome = by_backups(bellman)
        # Diagrams hold only doubles. Where those cannot vouch for the policy, explored states get a turn to.
        if outcome.loss > problem.tolerance:
            outcome.finer = work.optional(
                _SECOND_OPINION + 4 * meter.done, lambda: iterate(Explicit(problem, *compile_backup(problem)))
            )
        return outcome.solution()


def _forecasting(problem: Problem, bellman: Bellman) -> AbstractContextManager[object]:
    """Where another engine would then answer, give up once each backup takes far more work than the last."""
    if problem.patience is None or not isinstance(bellman, Symbolic):
        return work.Meter().counting()

    def look(meter: work.Meter) -> None:
        costs = bellman.costs
        # It is the present backup against all before it, or the last two against all before them.
        before = min(_GROWTH * sum(costs), _GROWTH**2 * sum(costs[:-1]) or math.inf) if costs else 1.4 * first
        if meter.done > before and len(costs) + 2 < (problem.horizon or math.inf):
            raise LimitReached(f"the value's diagram grew too fast in backup {len(costs) + 1}")
        meter.due = 1.5 * meter.done

    first = min(_FIRST_LOOK, problem.patience / 8)
    return work.Meter(first, look).counting()


class FirstOrderEngine(SymbolicEngine):
    """Value iteration on CUDD's ADDs, as in SPUDD."""

    name = "first-order"

    def backups(self, problem: Problem) -> Bellman:
        with setting_up():
            from madd.solving.symbolic.first_order import FirstOrder
        return FirstOrder(problem)
