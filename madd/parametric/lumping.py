"""Merging the states of a class that are worth the same at any values of its parameters, under a total reward.

States merge if they have the same choices, once their successors have merged; and a state whose one choice is a
free and certain step merges with its successor. That needs no numbers, so a sweep does it once for all points.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Circuit, Stage, offsets, spans
from madd.runtime import limits
from madd.runtime.kernels import Loop, helper, signed
from madd.solving.topological.graph import Components
from madd.solving.topological.sparse import Rows, head, span, sums_of
from madd.statespace.backup import Backup
from madd.statespace.numbering import HashTable, Numbering, number_keys

DOING = "merging states"

_WORTH_ANOTHER = 0.9  # of the states, that a pass must at most leave
_PIECE = 1 << 16  # states
_CHOICE, _STATE = -1, -2  # the beginnings of lists
_SELF = -(2**31)  # in place of the complement of a successor


def lumped(backup: Backup, goals: Any, lost: Any) -> tuple[Backup, Components]:
    """A smaller backup with the same first states, and its components, given what may count as goals and dead ends.

    The backup must be closed, have at most one stage, and have the reward 0 for its kind and slot 0. The result's
    states come in topological order, so that solving it runs through memory in a row.
    """
    ends = goals | lost
    backup = replace(backup, goals=backup.goals | goals, ended=backup.ended | ends)
    backup = _quotient(backup, np.arange(len(backup)), np.arange(len(backup)), ~ends[backup.owners])
    size, firsts = np.inf, int(backup.layers[0])
    while True:
        order, is_last = Components.of(
            Rows.of(backup.starts, backup.circuit), np.ones(len(backup.actions), bool)
        )
        if len(backup) >= _WORTH_ANOTHER * size:
            break
        size, (leaders, needed) = len(backup), _merged(backup, order)
        backup = _quotient(backup, np.flatnonzero(leaders == np.arange(size)), leaders, needed)
    states = np.append(np.arange(firsts), order[order >= firsts])
    backup = _quotient(backup, states, np.arange(len(states)), np.ones(len(backup.actions), bool))
    return backup, Components(states.argsort()[order].astype(order.dtype), is_last)


def _merged(backup: Backup, order: Indices) -> tuple[Indices, Any]:
    """The state that stands for each one, and the choices that differ from their state's earlier ones."""
    g, count = Rows.of(backup.starts, backup.circuit), len(backup)
    leaders = np.arange(count, dtype=np.int32)
    pairs, needed = Numbering(1, DOING), np.ones(len(g.outputs), bool)
    marks = np.where(backup.ended, -1 - backup.goals, backup.state_rewards.sum(axis=0, dtype=np.int32))
    widths = np.append(np.ones(count, np.uint32), np.diff(g.edges))
    costs = np.diff(offsets(2 + 2 * widths.take(g.outputs))[g.starts]) + 2  # the pairs that a state can add
    scratch = (
        np.empty(np.diff(g.starts).max() + 1, np.int64),
        np.empty((1, 1), np.int64),
        np.empty(1, np.int32),
    )
    lump = _Lumping(sums_of(backup.circuit).weights, backup.kinds, marks, leaders, needed, *scratch)
    owners = np.empty(0, np.int32)  # of each signature: the first state that had it
    for start in range(0, count, _PIECE):
        limits.check(DOING)
        states = order[start : start + _PIECE]
        table = pairs.table(int(costs[states].sum()))
        if len(owners) < table.keys.shape[1]:
            owners = np.append(owners, np.full(table.keys.shape[1] - len(owners), -1, np.int32))
        _merge(20 * len(g.outputs), g, table, lump, owners, states, int(backup.layers[0]))
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    return leaders, needed


class _Lumping(NamedTuple):
    weights: Any
    kinds: Any
    marks: Any  # of each state: its rewards, or how it ends
    leaders: Any
    needed: Any
    distinct: Any  # the numbers of the choices of the state at hand, in order
    key: Any
    number: Any


@helper
def _leader(leaders: Any, v: int) -> int:
    v = signed(v)
    while leaders[v] != v:
        leaders[v] = leaders[leaders[v]]
        v = signed(leaders[v])
    return v


@helper
def _pair(table: HashTable, key: Any, number: Any, first: int, second: int) -> int:
    """Lists are pairs of pairs, so equal ones get one number."""
    key[0, 0] = signed(first) << 32 | signed(second) & 0xFFFFFFFF
    number_keys(table, key, number, 0, 1, False)
    return signed(number[0])


@Loop
def _merge(g: Rows, table: HashTable, lump: _Lumping, owners: Any, states: Any, firsts: int) -> None:
    weights, kinds, marks, leaders, needed, distinct, key, number = lump
    for v in states:
        count, onward = 0, -1
        for c in range(signed(g.starts[v]), signed(g.starts[v + 1])):
            (start, stop), is_certain = span(g, c), True
            target = _leader(leaders, head(g, start))
            for e in range(start + 1, stop):
                is_certain &= _leader(leaders, head(g, e)) == target
            choice = _pair(table, key, number, _CHOICE, kinds[c])
            for e in range(start, start + 1 if is_certain else stop):
                target = _leader(leaders, head(g, e))
                choice = choice if is_certain else _pair(table, key, number, choice, weights[e])
                choice = _pair(table, key, number, choice, ~target if target != v else _SELF)
            at = count
            while at and distinct[at - 1] > choice:
                at -= 1
            needed[c] = not at or distinct[at - 1] != choice
            if needed[c]:
                for i in range(count, at, -1):
                    distinct[i] = distinct[i - 1]
                distinct[at], count = choice, count + 1
                onward = target if is_certain and not kinds[c] and not marks[v] and target != v else -1
        if v < firsts:
            continue
        if count == 1 and onward >= 0:
            leaders[v] = onward
            continue
        signature = _pair(table, key, number, _STATE, marks[v])
        for i in range(count):
            signature = _pair(table, key, number, signature, distinct[i])
        if owners[signature] < 0:
            owners[signature] = v
        leaders[v] = _leader(leaders, owners[signature])


def _quotient(backup: Backup, states: Indices, leaders: Indices, needed: Any) -> Backup:
    """These states with their needed choices, which lead to the leaders of their successors."""
    old, numbers = sums_of(backup.circuit), np.empty(len(backup), np.int32)
    limits.reserve(60 * len(needed), DOING)
    numbers[states] = np.arange(len(states))
    numbers, counts = numbers[leaders], np.diff(backup.starts)[states]
    choices = spans(backup.starts[states], counts)
    starts, choices = offsets(needed[choices])[offsets(counts)], choices[needed[choices]]
    outputs = backup.circuit.outputs[choices]
    is_sum = outputs >= len(backup)
    sums = outputs[is_sum] - len(backup)
    sizes = np.diff(old.starts)[sums]
    terms = spans(old.starts[sums], sizes)
    outputs[~is_sum], outputs[is_sum] = numbers[outputs[~is_sum]], len(states) + np.arange(len(sums))
    stage = Stage(offsets(sizes).astype(np.int32), numbers[old.sources[terms]], old.weights[terms])
    return replace(
        backup,
        states=backup.states[:, states],
        layers=np.array([backup.layers[0], len(states)]),
        goals=backup.goals[states],
        ended=backup.ended[states],
        starts=starts.astype(np.int32),
        actions=backup.actions[choices],
        circuit=Circuit(len(states), (stage,) if len(sums) else (), outputs),
        state_rewards=backup.state_rewards[:, states],
        final_rewards=backup.final_rewards[:, states],
        kinds=backup.kinds[choices],
    )
