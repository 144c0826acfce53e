"""The aggregate model: one step on each variable's marginal, as if the variables were independent.

From a single state under a single action, that is exact unless variables share a random draw.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets
from madd.meta.diagram import Diagram
from madd.model.dbn import is_auxiliary, unchanged
from madd.model.mdp import MDP, Action
from madd.model.problem import Problem
from madd.policies.lookahead.loops import Weighted
from madd.policies.lookahead.programs import ONE, ZERO, Assembler, Cell, Marginal, Program
from madd.runtime import work

if TYPE_CHECKING:
    from madd.statespace.legal import LegalActions

CPT = tuple[Diagram, tuple[tuple[Variable, Diagram], ...]]  # with the auxiliary variables that it may test
Given = tuple[tuple[Variable, int], ...]  # value indices that are known

_PATIENCE = 100  # steps whose rewards a forbidden dead end outweighs, if no horizon bounds them


def one_hot(firsts: Indices, rows: Indices) -> Vector:
    """Rows of value indices as columns of marginals, given where each starts and where the last one ends."""
    marginals = np.zeros((firsts[-1], len(rows)), np.float32)
    marginals[rows.T + firsts[:-1, None], np.arange(len(rows))] = 1
    return marginals


@dataclass(frozen=True, eq=False)
class Aggregate:
    """Programs whose inputs are the marginals of the `variables`, end to end, with rewards in units of `scale`.

    `step` also takes the probability of each action. It gives the next marginals, the reward, and the chance
    that the episode goes on. `final` gives what is earned at the horizon. `legality` gives the chance that
    the episode goes on, and then that each action applies. `usual` has the probabilities of random play.

    Joint actions that are too many to list come as a diagram of the `legal` ones. The marginals of the controls then
    stand for the probabilities of actions.
    """

    variables: tuple[Variable, ...]
    actions: tuple[str, ...]
    step: Program
    final: Program
    legality: Program
    scale: float
    usual: Vector
    legal: "LegalActions | None" = None

    @cached_property
    def firsts(self) -> Indices:
        """Where the marginal of each variable starts, and where the last one ends."""
        return offsets([x.arity for x in self.variables])

    @cached_property
    def action_firsts(self) -> Indices:
        """The same for the controls. Listed actions are the values of a single one."""
        return offsets(
            [x.arity for x in self.legal.controls.variables] if self.legal else [len(self.actions)]
        )

    @property
    def ending(self) -> Weighted:
        """What states are worth at the horizon."""
        return Weighted(self.final, np.ones(1))

    def marginals(self, states: Indices) -> Vector:
        """Rows of value indices as columns of marginals."""
        return one_hot(self.firsts, states)


class Compiler:
    """What compiling from diagrams and from terms share: how an episode ends, and what that earns."""

    def __init__(self, problem: Problem, scale: float) -> None:
        self._problem, self._mdp, self._scale, self._cells = problem, problem.mdp, scale, Assembler()
        self._state = {x: self._cells.marginal(x) for x in problem.mdp.variables}

    def _programs(
        self,
        chosen: Iterable[Marginal],
        following: Iterable[Marginal],
        rewards: tuple[Cell, Cell],
        ends: tuple[Cell, Cell, Cell],
        applies: Sequence[Cell] = (),
    ) -> tuple[Program, Program, Program]:
        """An Aggregate's programs, given a step's and the horizon's `rewards`.

        `ends` are the chances that the state is a goal, that it is terminal, and that no action applies.
        """
        problem, cells, state = self._problem, self._cells, list(self._state.values())
        (earned, last), (goal, terminal, stuck) = rewards, ends
        unfinished = cells.difference(ONE, goal)
        unended = cells.product([unfinished, cells.difference(ONE, terminal)])
        going = cells.product([unended, cells.difference(ONE, stuck)])
        must_reach = problem.needs_goal or problem.puts_goal_first
        failed = cells.difference(unfinished, going) if must_reach else cells.product([unended, stuck])
        won = goal, cells.constant(float(self._mdp.goal_reward) / self._scale)
        failure = cells.constant(self._failure() if must_reach or self._mdp.must_act else 0)
        reward = cells.dot([won, (failed, failure), (going, earned)])
        final = cells.dot([won, (unfinished if problem.puts_goal_first else ZERO, failure), (going, last)])
        outputs = [*(cell for marginal in following for cell in marginal.values()), reward, going]
        step = cells.program([*state, *chosen], outputs)
        return step, cells.program(state, [final]), cells.program(state, [going, *applies])

    def _failure(self) -> float:
        """What a dead end that has to be avoided is taken to earn."""
        low, high = self._problem.reward_range
        width = min(max(high - low, -low, self._scale) / self._scale, 1e4)
        return -2 * width * self._problem.weight_of(self._problem.horizon or _PATIENCE)


def aggregate_of(problem: Problem) -> Aggregate:
    """The aggregate model of a problem whose actions are listed."""
    return _FromDiagrams(problem).aggregate()


class _FromDiagrams(Compiler):
    """Actions that share a CPT share its expectation. Each adds how it differs from the usual one."""

    def __init__(self, problem: Problem) -> None:
        ends = [
            problem.mdp.goal_reward,
            *(value for term in problem.mdp.final_reward for value in term.values),
        ]
        super().__init__(problem, max(abs(float(each)) for each in (*problem.reward_range, *ends)) or 1.0)
        self._mean = cache(lambda diagram, scale: self._cells.mean(diagram, self._state, scale))
        self._marginal, self._required = cache(self._expected), list(map(_required, problem.mdp.actions))

    def aggregate(self) -> Aggregate:
        mdp, cells, count = self._mdp, self._cells, len(self._mdp.actions)
        chosen = cells.marginal(Variable("action", range(count)))
        applies = [self._holds(action.precondition) for action in mdp.actions]
        taken = [cells.product(pair) for pair in zip(chosen.values(), applies)]
        goal = ZERO if mdp.goal is None else self._holds(mdp.goal)
        terminal = ZERO if mdp.terminal is None else self._holds([mdp.terminal])
        stuck = cells.product(cells.difference(ONE, each) for each in dict.fromkeys(applies))
        following = [self._next(x, users, taken) for x, users in users_of_cpts(mdp).items()]
        rewards = self._reward(taken), self._earned(mdp.final_reward)
        programs = self._programs([chosen], following, rewards, (goal, terminal, stuck), applies)
        return Aggregate(
            mdp.variables, mdp.action_names, *programs, self._scale, np.full(count, 1 / count, np.float32)
        )

    def _holds(self, condition: Iterable[Diagram]) -> Cell:
        return self._cells.product(sorted(self._mean(each, 1.0) for each in condition))

    def _earned(self, terms: Iterable[Diagram]) -> Cell:
        return self._cells.sum(self._mean(term, self._scale) for term in terms)

    def _reward(self, taken: list[Cell]) -> Cell:
        """An action that does not apply earns what the worst one can, so that no plan waits by trying it."""
        cells, actions, takers = self._cells, self._mdp.actions, dict[Diagram, list[Cell]]()
        for action, share in zip(actions, taken):
            for term in action.reward:
                takers.setdefault(term, []).append(share)
        least = {term: float(min(term.values)) / self._scale for term in takers}
        worst = min(0, *(sum(least[term] for term in action.reward) for action in actions))
        is_partial = any(action.precondition for action in actions)
        idle = cells.difference(ONE, cells.sum(taken)) if is_partial else ZERO
        own = [(cells.sum(shares), self._earned([term])) for term, shares in takers.items()]
        return cells.dot([(ONE, self._earned(self._mdp.reward)), (idle, cells.constant(worst)), *own])

    def _next(self, x: Variable, users: Mapping[CPT, list[int]], taken: list[Cell]) -> Marginal:
        cells, is_always_written = self._cells, sum(map(len, users.values())) == len(taken)
        usual = max(users, key=lambda cpt: len(users[cpt])) if is_always_written else (unchanged(x), ())
        takers: dict[tuple[CPT, Given], list[Cell]] = {}
        for cpt in (each for each in users if each != usual):
            tested = {*cpt[0].variables, *usual[0].variables}
            for number in users[cpt]:
                given = tuple(each for each in self._required[number] if each[0] in tested)
                takers.setdefault((cpt, given), []).append(taken[number])
        parts = [(ONE, self._marginal(*usual, ()))]
        for (cpt, given), shares in takers.items():
            sides = (ONE, self._marginal(*cpt, given)), (cells.constant(-1), self._marginal(*usual, given))
            parts.append((cells.sum(shares), cells.mixture(sides)))
        return completed(cells, x, cells.mixture(parts))

    def _expected(self, table: Diagram, draws: Any, given: Given) -> Marginal:
        """The chances of a CPT's values but the first. What is `given` keeps an action's part of the program small."""
        known: dict[Variable, Marginal] = {x: {position: ONE} for x, position in given}
        for i, (x, own) in enumerate(draws):
            if x in table.variables:
                known[x] = completed(self._cells, x, self._marginal(own, draws[:i], given))
        leaves = (
            {i: self._cells.constant(p) for i, p in each.items() if i} for each in table.values.tolist()
        )
        return self._cells.expected(table, ChainMap(known, self._state), leaves)


def _required(action: Action) -> Given:
    """The values that the precondition leaves no choice about, as far as single conjuncts show it."""
    singles = (each for each in action.precondition if len(each.variables) == 1)
    allowed = ((each.variables[0], np.flatnonzero(each.to_numpy())) for each in singles)
    return tuple((x, int(values[0])) for x, values in allowed if len(values) == 1)


def users_of_cpts(mdp: MDP) -> dict[Variable, dict[CPT, list[int]]]:
    """For each variable, its CPTs, with the numbers of the actions that have each. Other actions leave it as it is."""
    users: dict[Variable, dict[CPT, list[int]]] = {x: {} for x in mdp.variables}
    for number, action in enumerate(mdp.actions):
        work.spend(2 + len(action.transition.effects), "compiling expectations")
        draws = tuple(action.transition.draws.items())
        for x, table in action.transition.effects.items():
            is_drawn = draws and any(map(is_auxiliary, table.variables))
            users[x].setdefault((table, draws if is_drawn else ()), []).append(number)
    return users


def completed(cells: Assembler, variable: Variable, others: Mapping[int, Cell]) -> Marginal:
    """A marginal from the probabilities of all values but the first."""
    first = cells.difference(ONE, cells.sum(others.values()))
    return {i: others.get(i, ZERO) if i else first for i in range(variable.arity)}
