"""The engine for systems of commands whose states may be far too many to explore."""

import math

from madd.model.problem import Problem
from madd.runtime.clock import setting_up
from madd.runtime.work import SECOND
from madd.solving.engine import Cost
from madd.solving.solution import Solution

_LEAST, _PER_COMMAND = 0.11 * SECOND, 300  # units of counted work until it has found many states
_SMALL = 32  # values of a variable
_FEW_STATES = 2**18  # that are explored at once


class BddEngine:
    name, is_exact = "bdd", True

    def objection(self, problem: Problem) -> str | None:
        system = problem.mdp.commands
        is_unbounded = problem.objective == "goal-probability" and problem.is_total
        if not (system and is_unbounded) or problem.everywhere:
            return (
                "needs a PRISM or JANI model, and a probability from its initial states without a step bound"
            )
        with setting_up():
            from madd.statespace.symbolic.relations import objection
        return objection(system)

    def cost(self, problem: Problem) -> Cost:
        """BDDs do best where many small processes move one at a time."""
        from madd.model.commands.composition import assigned  # other models need none of that package

        system = problem.mdp.commands
        assert system
        commands, moves = list(system.commands), system.synchronisations
        arities, work = (
            [system.states[x].arity for x in assigned(commands)],
            _LEAST + _PER_COMMAND * len(commands),
        )
        is_interleaved = 2 * sum(len(each.participants) == 1 for each in moves) > len(moves)
        is_promising = is_interleaved and math.prod(arities) > _FEW_STATES and max(arities) <= _SMALL
        return Cost(work, trial=work * is_promising)

    def solve(self, problem: Problem) -> Solution:
        with setting_up():
            from madd.solving.qualitative.answers import solve_qualitatively
        return solve_qualitatively(problem)
