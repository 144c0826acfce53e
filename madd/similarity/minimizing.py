"""The smallest model that a homomorphism leads to."""

import sys
from collections import deque
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, exact
from madd.model.dbn import DBN
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.model.states import State, row_of, state_of
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError
from madd.runtime.results import Result
from madd.runtime.text import counted
from madd.similarity.deciding.profile import Profile
from madd.similarity.reducing.bisimulation import DOING, Partition, explore, refinements, transitions
from madd.similarity.reducing.maps import Function, Merged, ModelMap, Renamed
from madd.similarity.wording import too_many
from madd.statespace.sources import generator_of

_ENTRIES_PER_STATE = 10  # of the transition table, for each state that is allowed


class Homomorphism(Result):
    """A map of the `source` model onto the smaller `mdp` that keeps rewards and probabilities, and so optimal values.

    `steps` says in words what was reduced, and `notes` what was not tried. `before` and `after` have each
    model's numbers of variables, states and actions.
    """

    _keys = "before after steps notes"

    def __init__(self, model_map: ModelMap, steps: tuple[str, ...], notes: tuple[str, ...] = ()) -> None:
        self._map, self.source, self.mdp = model_map, model_map.source, model_map.target
        self.steps, self.notes = steps, notes
        self.before, self.after = (
            {"variables": len(each.variables), "states": each.states, "actions": len(each.actions)}
            for each in (self.source, self.mdp)
        )

    def state(self, state: State) -> dict[str, Any]:
        """The smaller model's state for a `state` of the original. Both map variables' names to values."""
        images, known = self._map.states(row_of(self.source.variables, state)[None, :])
        if not known[0]:
            raise InputError("that state cannot be reached from the initial one, so it has no image")
        return state_of(self.mdp.variables, images[0])

    def action(self, state: State, action: str) -> str:
        """The name of the smaller model's action that does what `action` does in a `state` of the original."""
        source, row = self.source, row_of(self.source.variables, state)
        chosen, image = source.action(action), row_of(self.mdp.variables, self.state(state))
        here = state_of(source.variables, row)
        has_ended = source.goal is not None and all(each(here) for each in source.goal)
        has_ended |= source.terminal is not None and bool(source.terminal(here))
        if has_ended or not all(each(here) for each in chosen.precondition):
            raise InputError(f"the action '{action}' does not apply in that state")
        number = source.action_names.index(chosen.name)
        return self.mdp.actions[self._map.actions(row[None, :], np.array([number]), image[None, :])[0]].name

    def lift(self, function: Function) -> Function:
        """The original's policy or value function that matches a `function` of the smaller model."""
        return self._map.back.carry(function)

    def __repr__(self) -> str:
        return f"Homomorphism({self.source.name!r}: {'; '.join(self.steps) or 'nothing reduced'})"


def minimize(profile: Profile, most: int) -> Homomorphism:
    """The factored reduction, or the quotient by bisimulation if at `most` so many states give a smaller one."""
    mdp, reduction = profile.mdp, profile.reduction
    small, steps = reduction.small.mdp, reduction.steps
    factored = Renamed.by_name(mdp, small, reduction.kept_for)

    def untried(reason: str) -> Homomorphism:
        return Homomorphism(factored, steps, (f"States were not merged, as {reason}.",))

    if (space := profile.explored(most)) is None:
        return untried(too_many(most))
    for proved in (False, True):  # the first table shows whether a proof can be afforded
        for partitions in refinements([space], proved):
            if partitions[0].count == small.states:
                return Homomorphism(factored, steps)
        # Blocks are numbered by their distance from the start.
        partition = replace(
            partitions[0], blocks=partitions[0].representatives.argsort().argsort()[partitions[0].blocks]
        )
        choices = _representative_choices(partition)
        if (matrix := _table(partition, choices, _ENTRIES_PER_STATE * most)) is None:
            return untried(
                f"the table of transitions between the {partition.count:,} blocks would be too large"
            )
        quotient = _quotient(partition, choices, matrix)
        image = explore(quotient, generator_of(quotient), sys.maxsize)
        assert image is not None
        (partitions,) = deque(refinements([space, image], proved=True), maxlen=1)
        if min(each.representatives.min() for each in partitions) >= 0:
            count = partition.count
            done = f"merged into {count:,}" if count < len(space) else "kept, none of them alike"
            merging = f"{counted(len(space), 'reachable state')} {done}"
            return Homomorphism(Merged(mdp, quotient, *partitions), (*steps, merging))
    return untried("which are alike hangs on differences too small for floating point")


def _representative_choices(partition: Partition) -> Indices:
    """One choice of each kind that each block has."""
    owners = partition.space.owners
    own = np.flatnonzero(partition.representatives[partition.blocks[owners]] == owners)
    return own[
        np.sort(np.unique(np.stack((owners[own], partition.kinds[own])), axis=1, return_index=True)[1])
    ]


def _table(partition: Partition, choices: Indices, most: int) -> Any:
    """These choices' rows of the transitions between blocks, or None if they have too many entries."""
    with setting_up():
        from scipy.sparse import hstack
    pieces, entries = [], 0
    for piece in transitions([partition]):
        pieces.append(piece[choices])
        if (entries := entries + pieces[-1].nnz) > most:
            return None
    limits.reserve(32 * entries, DOING)
    return hstack(pieces, "csr")


def _quotient(partition: Partition, choices: Indices, matrix: Any) -> MDP:
    space, first = partition.space, partition.representatives
    mdp, bellman = space.mdp, space.bellman
    state = Variable("state", range(partition.count))
    blocks, actions = partition.blocks[space.owners[choices]], space.backup.actions[choices]
    turns = np.arange(len(choices)) - blocks.searchsorted(blocks)
    if len(set(actions.tolist())) <= turns.max(initial=0) + 1:
        names = [mdp.actions[i].name for i in actions.tolist()]
    else:  # recoding leaves fewer actions
        names = [f"choice{turn + 1}" for turn in turns.tolist()]
    offers: dict[str, dict[int, int]] = {}
    for choice, (name, block) in enumerate(zip(names, blocks.tolist())):
        offers.setdefault(name, {})[block] = choice
    rewards, number = bellman.choice_rewards()[choices], cache(_number)

    def spread(positions: Any, chances: Any) -> Distribution:
        return Distribution.checked(zip(positions.tolist(), map(number, chances.tolist())))

    def numeric(values: Any) -> tuple[Diagram, ...]:
        return (Diagram.table(state, [number(float(each)) for each in values]),) if np.any(values) else ()

    def action(name: str, own: dict[int, int]) -> Action:
        table = [Distribution.certain(block) for block in range(state.arity)]
        applies, earns = np.zeros(state.arity, int), np.zeros(state.arity)
        for block, choice in own.items():
            limits.check(DOING)
            row = slice(*matrix.indptr[choice : choice + 2])
            table[block] = spread(matrix.indices[row], matrix.data[row])
            applies[block], earns[block] = 1, rewards[choice]
        precondition = () if applies.all() else numeric(applies)
        return Action(name, DBN({state: Diagram.table(state, table)}), precondition, numeric(earns))

    terminal = space.backup.ended & ~space.backup.goals & ~space.dead_ends & mdp.must_act
    start, initial = partition.start, None
    if start is not None:
        initial = DBN({state: Diagram.constant(spread(np.flatnonzero(start), start[start > 0]))})
    return MDP(
        f"{mdp.name}, minimised",
        (state,),
        tuple(action(name, own) for name, own in offers.items()),
        final_reward=numeric(np.where(space.backup.ended, 0, bellman.start())[first]),
        goal=None if mdp.goal is None else numeric(space.backup.goals[first]) or (Diagram.constant(0),),
        goal_reward=mdp.goal_reward,
        terminal=next(iter(numeric(terminal[first])), None),
        must_act=mdp.must_act,
        initial=initial,
        query=mdp.query,
    )


def _number(value: float) -> Number:
    """A float without the noise of its last digits."""
    return exact(f"{value:.15g}")
