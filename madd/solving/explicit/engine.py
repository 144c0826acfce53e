"""The engine that explores the state space, and keeps a number for each state."""

from dataclasses import replace
from typing import Any

from madd.model.cone_of_influence import count_choices
from madd.model.problem import Problem
from madd.runtime.clock import setting_up
from madd.solving.dead_ends import require_legal_policy
from madd.solving.engine import Cost
from madd.solving.explicit.backups import Explicit
from madd.solving.explicit.compiling import compile_backup
from madd.solving.explicit.precision import sharpened
from madd.solving.outcome import Outcome
from madd.solving.solution import Solution
from madd.solving.value_iteration import by_backups

_WORK_PER_ENTRY = 4
_WORK_PER_CHOICE = 0.4  # to explore and solve


class ExplicitEngine:
    name, is_exact = "explicit", True

    def objection(self, problem: Problem) -> str | None:
        return None

    def cost(self, problem: Problem) -> Cost:
        if least := work_for_diagrams(problem):
            return Cost(least)
        most = _WORK_PER_CHOICE * min(count_choices(problem.mdp), 2**80)
        return Cost(most, most) if problem.everywhere else Cost(0)

    def solve(self, problem: Problem) -> Solution:
        bellman = Explicit(problem, *compile_backup(problem))
        require_legal_policy(bellman)
        return iterate(bellman).solution(explored=len(bellman.explored))


class EpochEngine:
    """For the probability of a goal within a bound on a reward."""

    name, is_exact = "epochs", True

    def objection(self, problem: Problem) -> str | None:
        mdp: Any = problem.mdp
        fits = problem.objective == "goal-probability" and problem.is_total and not problem.all_states
        if fits and mdp.commands and mdp.initial_state is not None and mdp.uncounted():
            return None
        return (
            "needs one initial state, and a property with one upper bound on a reward of states and actions"
        )

    def cost(self, problem: Problem) -> Cost:
        return Cost(0)

    def solve(self, problem: Problem) -> Solution:
        with setting_up():
            from madd.solving.explicit.epochs import solve_epochs
        return solve_epochs(problem, problem.mdp.uncounted())  # type: ignore[attr-defined]


def work_for_diagrams(problem: Problem) -> float:
    """What it takes to make the diagrams of a model that came as matrices."""
    matrices = problem.mdp.matrices
    return _WORK_PER_ENTRY * (len(matrices.successors) + len(matrices.rows) + 1) if matrices else 0


def iterate(bellman: Explicit) -> Outcome:
    """The optimum, by whichever iteration the problem calls for."""
    problem = bellman.problem
    if problem.horizon is not None:
        return by_backups(bellman) if problem.is_checked else sharpened(by_backups(bellman), by_backups)
    bellman = bellman.pruned()
    first = None if problem.is_total else bellman.converged()
    if first and first.converged and first.loss <= problem.tolerance:
        return first
    with setting_up():
        from madd.solving.explicit.total_reward import solve_total
    outcome = solve_total(bellman)
    return replace(outcome, changes=first.changes + outcome.changes) if first else outcome
