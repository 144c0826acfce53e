"""Each objective as a total reward whose optimum is the only fixed point of a backup.

Graph analysis settles the values that are 0, 1 or infinite, and makes one vertex of each end component in
which nothing is earned.
"""

from dataclasses import dataclass, replace

import numpy as np

from madd.base.structure import Indices
from madd.runtime.errors import InputError
from madd.solving.topological.arithmetic import DOUBLES, Numbers
from madd.solving.topological.bounds import Bounds, Precision, attempts, greatest, is_bounded
from madd.solving.topological.graph import UNREACHED, almost_surely, attractor, end_components, towards
from madd.solving.topological.sparse import SINK, Mask, SparseMDP

_NEAR_ENOUGH = 0.02  # of the steps, where speed only breaks ties between policies that are worth the same
_WIDENED_UP_TO = 20_000  # edges; beyond, breaking such a tie is not worth interpreted arithmetic


@dataclass(frozen=True)
class Objectives:
    """The solvers for the `wanted` vertices of an MDP, a set that no choice leaves.

    `goals` are the choices that end an episode at a goal, and `steps` those that take a step of the model.
    """

    mdp: SparseMDP
    numbers: Numbers
    wanted: Mask
    goals: Mask
    steps: Mask
    tolerance: float
    is_checked: bool = False  # then the tolerance is relative, and gains for ever make a value infinite

    @property
    def _choices(self) -> Mask:
        return self.wanted.take(self.mdp.owners)

    def greatest_probability(self) -> Bounds:
        """For rewards of 1 at the goals."""
        mdp, choices = self.mdp, self._choices
        possible = attractor(mdp, choices, mdp.owning(self.goals & choices))
        sure = almost_surely(mdp, choices & possible.take(mdp.owners), self.goals & choices)
        sure[SINK] = False
        found = self._probability(possible & ~sure, sure, collapse=True)
        return self._hurried(found, mdp.within(sure) & ~mdp.stops, mdp.owning(self.goals & choices))

    def least_probability(self) -> Bounds:
        """For rewards of -1 at the goals, so the values are minus the probabilities."""
        forced, sure, escapes = self._escaping()
        found = self._probability(forced & ~sure, sure, collapse=False)
        found.policy[~forced] = escapes[~forced]
        return found

    def _escaping(self) -> tuple[Mask, Mask, Indices]:
        """Where every policy may reach the goal, where every policy surely does, and elsewhere a way to miss it."""
        mdp, choices = self.mdp, self._choices
        forced = attractor(mdp, choices, mdp.owning(self.goals & choices), forced=True)
        escapes = towards(mdp, choices & ~self.goals, np.flatnonzero(self.wanted & ~forced))[1]
        avoiding = np.flatnonzero(mdp.within(~forced))[::-1]
        escapes[mdp.owners[avoiding]] = avoiding
        return forced, forced & (escapes == UNREACHED), escapes

    def _probability(self, unknown: Mask, sure: Mask, collapse: bool) -> Bounds:
        """The sure vertices become one goal, and those that are neither sure nor unknown become the sink."""
        mdp, signs = self.mdp, self.numbers.rewards(DOUBLES)
        choices, goal = unknown.take(mdp.owners), np.flatnonzero(self.goals & sure.take(mdp.owners))[:1]
        blocks, inside = end_components(mdp, choices & collapse)
        blocks = np.where(unknown, blocks + 1, sure)
        choices[goal] = True
        found = self._solved(blocks, choices, inside, None, Precision.relative(self.tolerance))
        found.values[sure], found.errors[sure] = signs[goal], 0
        found.policy[~unknown] = UNREACHED
        top = signs[goal].sum()
        return replace(found, values=found.values.clip(min(0, top), max(0, top)))

    def greatest_reward(self, needs_goal: bool) -> Bounds:
        """Over the policies that surely reach a goal, or else over all. Then to idle for ever is to stop."""
        mdp, choices, rewards = self.mdp, self._choices, self.numbers.rewards(DOUBLES)
        endless = np.full(mdp.vertices, UNREACHED)
        if self.is_checked and not needs_goal and rewards[choices].min(initial=0) == 0:
            endless = self._gaining_for_ever(choices)
            choices &= (endless == UNREACHED).take(mdp.owners)
        elif (rewards[choices & ~mdp.stops] > 0).any():
            safe = mdp.within(almost_surely(mdp, choices, self.goals & choices)) if needs_goal else True
            self._refuse_paying_cycles(choices & safe)
        blocks, inside = end_components(mdp, choices & (rewards == 0) & (self.steps & (rewards == 0)).any())
        stops = self.goals if needs_goal else mdp.stops | (inside & self.steps)
        finite = almost_surely(mdp, choices, stops & choices)
        choices &= mdp.within(finite) & (stops | ~mdp.stops)
        found = self._solved(blocks, choices, inside & choices, stops, self._precision(choices, True))
        found.values[~finite], found.policy[~finite] = -np.inf, endless[~finite]
        found.values[endless != UNREACHED] = np.inf
        return found

    def _precision(self, choices: Mask, sharpens_gains: bool) -> Precision:
        """A relative error can be asked only of rewards that do not cancel."""
        rewards = self.numbers.rewards(DOUBLES)[choices]
        is_positive = rewards.min(initial=0) == 0
        if self.is_checked and (is_positive or rewards.max(initial=0) == 0):
            return Precision.relative(self.tolerance, np.inf)
        if is_positive and sharpens_gains:
            return Precision.relative(self.tolerance)
        return Precision(self.tolerance)

    def _gaining_for_ever(self, choices: Mask) -> Indices:
        """A choice for each vertex that can reach an end component in which something is earned, and stay there."""
        mdp = self.mdp
        cyclic = end_components(mdp, choices)[1]
        paying = np.flatnonzero(cyclic & (self.numbers.rewards(DOUBLES) > 0))
        inside, circling = towards(mdp, cyclic, np.unique(mdp.owners[paying]))
        circling[mdp.owners[paying]] = paying
        return np.where(circling == UNREACHED, towards(mdp, choices, inside)[1], circling)

    def greatest_reward_or_escape(self) -> Bounds:
        """Infinite where some policy may miss the goal, as for the greatest expected cost of reaching it."""
        _, finite, escapes = self._escaping()
        choices = finite.take(self.mdp.owners)
        found = greatest(self.mdp, choices, self.numbers, self._precision(choices, False))
        found.values[~finite], found.policy[~finite] = np.inf, escapes[~finite]
        return found

    def discounted(self) -> Bounds:
        """Every policy ends, so there is nothing to analyse."""
        return greatest(self.mdp, self._choices, self.numbers, Precision(self.tolerance, first_of_ties=True))

    def _solved(
        self, blocks: Indices, choices: Mask, inside: Mask, stops: Mask | None, precision: Precision
    ) -> Bounds:
        """The bounds of the quotient. In an end component, one vertex takes its choice and the others head there."""
        mdp = self.mdp
        if inside.any() or (blocks != np.arange(mdp.vertices)).any():
            mdp = mdp.quotient(blocks, choices, stops)
            choices = mdp.everything
        found = greatest(mdp, choices, self.numbers, precision).at(blocks)
        acting = self.mdp.owners[found.policy] == np.arange(self.mdp.vertices)
        return self._hurried(found, inside, acting & self.mdp.owning(inside))

    def _hurried(self, found: Bounds, choices: Mask, targets: Mask) -> Bounds:
        """With a policy that reaches the targets by these choices: nearly the quickest, if doubles can tell."""
        mdp = self.mdp
        choices = choices & ~targets.take(mdp.owners)
        if not choices.any():
            return found
        policy, moving = towards(mdp, choices, np.flatnonzero(targets))[1], mdp.owning(choices)
        if np.count_nonzero(choices) > np.count_nonzero(moving):
            merged = mdp.quotient(np.where(moving, np.arange(mdp.vertices), SINK), choices)
            numbers, precision = self.numbers.earning(-1.0 * self.steps), Precision(_NEAR_ENOUGH, (1, np.inf))
            tries = attempts(merged, merged.everything, numbers, precision)
            if quick := next(filter(None, tries) if merged.size <= _WIDENED_UP_TO else tries):
                policy = np.append(quick.policy, np.zeros(mdp.vertices - merged.vertices, int))
        return replace(found, policy=np.where(moving, policy, found.policy))

    def _refuse_paying_cycles(self, choices: Mask) -> None:
        mdp, rewards = self.mdp, self.numbers.rewards(DOUBLES)
        cyclic = end_components(mdp, choices)[1]
        if not (rewards[cyclic] > 0).any():
            return
        surely_pays = (rewards[end_components(mdp, cyclic & (rewards >= 0))[1]] > 0).any()
        free = end_components(mdp, cyclic & (rewards == 0))[0]
        if surely_pays or not is_bounded(mdp.quotient(free, cyclic), self.numbers):
            raise InputError(
                "the total reward is unbounded or has no limit: some policy earns rewards for ever; "
                "give a horizon, or a discount below 1"
            )
