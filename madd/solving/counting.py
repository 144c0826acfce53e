"""Models with a step counter, in which what depends on the step depends on the state alone."""

from dataclasses import replace

from madd.base.variables import Clock
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.runtime import limits
from madd.runtime.errors import InputError
from madd.solving.dead_ends import require_legal_policy
from madd.solving.symbolic.backups import Symbolic


def with_counter(mdp: MDP, horizon: int) -> MDP:
    """The model with one more variable, which counts the steps taken."""
    limits.reserve(1000 * horizon, "unrolling the steps")
    clock = Clock("#step", range(horizon + 1), len(mdp.variables))

    def with_clock(network: DBN, table: Diagram) -> DBN:
        return DBN({**network.effects, clock: table}, network.draws)

    tick = Diagram.table(clock, [Distribution.certain(min(step + 1, horizon)) for step in range(horizon + 1)])
    return replace(
        mdp,
        variables=(*mdp.variables, clock),
        actions=tuple(replace(each, transition=with_clock(each.transition, tick)) for each in mdp.actions),
        initial=mdp.initial and with_clock(mdp.initial, Diagram.constant(Distribution.certain(0))),
    )


def narrowed(problem: Problem) -> Problem:
    """For tools that know one criterion: the problem whose preconditions allow only the open choices.

    If the goal came first, the objective becomes the reward, which is minus the steps or the cost.
    """
    mdp, horizon = problem.mdp, problem.horizon
    if not (mdp.may_get_stuck or problem.puts_goal_first):
        return problem
    bellman = Symbolic(problem)
    require_legal_policy(bellman)
    narrowing = bellman.narrowing
    if not problem.puts_goal_first and narrowing.doom is None:
        return problem
    if mdp.initial is None:
        raise InputError(
            "forbidden dead ends, and steps or cost under a horizon, are written only for a start"
        )
    if not problem.puts_goal_first and all(each == narrowing.open(1) for each in narrowing.choices[2:]):
        return problem
    mdp = mdp if horizon is None else with_counter(mdp, horizon)

    def allowed(action: int) -> Diagram:
        where = narrowing.open(horizon)[action]
        for steps in range(1, narrowing.depth) if horizon else ():
            is_now = Diagram.indicator(mdp.variables[-1], (horizon or 0) - steps)
            where = is_now.ite(narrowing.open(steps)[action], where)
        return where.map(int)

    if narrowing.depth:
        actions = (replace(a, precondition=(*a.precondition, allowed(i))) for i, a in enumerate(mdp.actions))
        mdp = replace(mdp, actions=tuple(actions))
    return replace(problem, mdp=mdp, objective="reward" if problem.puts_goal_first else problem.objective)
