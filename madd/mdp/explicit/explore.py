"""Finding the reachable states and compiling their backup, in one breadth-first pass.

What an action does in a state is a product of distributions, which the layout packs into a key. Its
expected value is a weighted sum over the first uncertain variable's values, each again such a key, and so
on down to states. Keys are numbered per count of uncertain variables, so each distinct sum is built once
however many states and actions lead to it, and a variable that is certain costs no step.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.mdp.explicit.backup import Backup, Terms
from madd.mdp.explicit.dynamics import Dynamics, Lists
from madd.mdp.explicit.numbering import Keys, Numbering
from madd.mdp.states import all_states, position_type
from madd.meta.mixture import Mixture, Stage, offsets, spans
from madd.runtime import limits, progress
from madd.runtime.errors import LimitReached

DOING = "listing the reachable states"

_WORK = 1 << 18  # pairs of a state and a diagram in one piece of work
_BYTES_PER_STATE = 60  # at the very least
_FEW_LAYERS = 64
_CHOICES_PER_LAYER = 4000  # that can be listed in the time that even the smallest layer takes
_LEVEL = 32  # a cell is (level << _LEVEL) + its number within the level

Pairs = tuple[Indices, Indices]  # rows of states, in order, and an action for each
# From a matrix of states, the rows in which the episode goes on, and their distance from the first states.
Choose = Callable[[Indices, Indices, int], Pairs]


class Exploration:
    """Iterate to explore a piece at a time; `backup` is the result.

    States more than `depth` steps away are left out. With `spill`, a search that advances by only a few
    states at a time takes in all states instead, once that has become the cheaper way. With `choose`, only the
    pairs that it gives are followed, and not all that are `applicable`.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        first: Keys,
        depth: int | None,
        spill: bool = False,
        choose: Choose | None = None,
    ) -> None:
        self._model, self._layout, self._depth = dynamics, dynamics.layout, depth
        self._levels: dict[int, Numbering] = defaultdict(lambda: Numbering(dynamics.layout.width, DOING))
        self._done: dict[int, int] = defaultdict(int)
        self._states.add(first)
        self._layers: list[int] = []
        self._parts: dict[Any, list[Any]] = defaultdict(list)
        self._choices = 0
        self._spill = spill
        self._choose = choose
        self._draws = int(dynamics.draws.sizes.max(initial=0))
        self._top_level = len(dynamics.layout.arities) + self._draws
        self._weight_type = position_type(len(dynamics.outcomes.items) + 1)
        self._slot_type = position_type(
            -int(min(dynamics.forest.table.min(initial=-1), dynamics.forest.roots.min(initial=-1)))
        )
        self._actions = len(dynamics.changes.sizes)
        self._unguarded = np.setdiff1d(np.flatnonzero(dynamics.triggers.sizes == 0), dynamics.idle)
        self._guarded = np.flatnonzero(dynamics.triggers.sizes)
        owners, terms = dynamics.reward_terms.spread(every := np.arange(self._actions))
        self._varies = np.isin(every, owners[dynamics.forest.roots[dynamics.reward_terms.items[terms]] >= 0])
        self._kinds = 0
        self._add_kinds(self._layout.unpack(first[:, :1]), np.zeros_like(every), every)

    @property
    def _states(self) -> Numbering:
        return self._levels[0]

    @property
    def states(self) -> int:
        return self._states.count

    def __iter__(self) -> Iterator[None]:
        try:
            yield from self._search()
        except LimitReached as error:
            sums = sum(numbering.count for level, numbering in self._levels.items() if level)
            error.args = (
                f"{error}, with {self.states:,} states and {sums:,} partial expectations found so far",
            )
            raise

    def _search(self) -> Iterator[None]:
        piece, arities = 64, self._layout.arities.tolist()
        layers_worth_all = max(_FEW_LAYERS, math.prod(arities) * self._actions // _CHOICES_PER_LAYER)
        while self._done[0] < self.states:
            if self._spill and len(self._layers) == layers_worth_all:
                self._states.add(self._layout.pack(all_states(arities)))
                self._depth = None
            self._layers.append(self.states)
            last = self._depth is not None and len(self._layers) > self._depth
            while (start := self._done[0]) < self._layers[-1]:
                progress.report(DOING, start, self.states)
                self._done[0] = stop = min(start + piece, self._layers[-1])
                work = self._visit(self._states.keys[:, start:stop], last)
                piece = max(1, min(8 * piece, _WORK * (stop - start) // max(work, 1), 1 << 15))
                yield
            for level in range(max(self._levels), 0, -1):
                while (start := self._done[level]) < self._levels[level].count:
                    progress.report(DOING, self._done[0], self.states)
                    self._done[level] = stop = min(start + (1 << 15), self._levels[level].count)
                    self._settle_one(level, self._levels[level].keys[:, start:stop])
                    yield

    def _visit(self, keys: Keys, last: bool) -> int:
        """Record the choices of these states, and return the work that took."""
        model, parts = self._model, self._parts
        matrix = self._layout.unpack(keys)
        goal = self._grid(matrix, model.endings, 0).all(axis=0) & model.has_goal[0]
        ended = goal | self._grid(matrix, model.endings, 1).any(axis=0)
        parts["goals"].append(goal)
        for name, index in (("state_rewards", self._actions), ("final_rewards", self._actions + 1)):
            parts[name].append(self._grid(matrix, model.reward_terms, index).astype(self._slot_type))
        going, steps = np.flatnonzero(~ended), len(self._layers) - 1
        states, actions = (
            self._choose(matrix, going, steps) if self._choose else self.applicable(matrix, going)
        )
        parts["ended"].append(np.bincount(states, minlength=len(matrix)) == 0)
        if last:
            parts["counts"].append(np.zeros(len(matrix), np.uint8))
            return len(matrix) + len(states)

        cells, work = self._successors(keys, matrix, states, actions)
        if len(model.default):
            fallback = np.zeros(len(matrix), np.int64)
            is_default = actions == model.default[0]
            fallback[states[is_default]] = cells[is_default]
            needed = is_default | (cells != fallback[states]) | ~self._earns_as_default[actions]
            states, actions, cells = states[needed], actions[needed], cells[needed]
        kinds, varying = actions.copy(), np.flatnonzero(self._varies.take(actions))
        kinds[varying] = self._kinds + np.arange(len(varying))
        work += self._add_kinds(matrix, states[varying], actions[varying])
        parts["kinds"].append(kinds.astype(position_type(self._kinds + 1)))
        parts["counts"].append(
            np.bincount(states, minlength=len(matrix)).astype(position_type(self._actions + 1))
        )
        parts["actions"].append(actions.astype(position_type(self._actions + 1)))
        parts["outputs"].append(cells)
        self._choices += len(cells)
        return work + len(matrix) * (len(model.base) + 1)

    def _add_kinds(self, matrix: Indices, states: Indices, actions: Indices) -> int:
        """Give each pair a kind of reward of its own, and return the work that took."""
        pairs, terms = self._model.reward_terms.spread(actions)
        slots = self._model.forest.labels(matrix, states[pairs], self._model.reward_terms.items[terms])
        self._parts["reward_places"].append((self._kinds + pairs).astype(np.uint32))
        self._parts["reward_slots"].append(slots.astype(self._slot_type))
        self._kinds += len(actions)
        return len(slots)

    @cached_property
    def _earns_as_default(self) -> Indices:
        terms = self._model.reward_terms
        lists = [sorted(each.tolist()) for each in np.split(terms.items, terms.starts[1:-1])]
        return np.array([each == lists[self._model.default[0]] for each in lists])

    def _grid(self, matrix: Indices, lists: Lists, index: int) -> Indices:
        return self._model.forest.grid(matrix, lists.items[lists.starts[index] : lists.starts[index + 1]])

    def applicable(self, matrix: Indices, going: Indices) -> Pairs:
        """The pairs of one of these rows and an action that applies there."""
        model = self._model
        states, actions = np.repeat(going, len(self._unguarded)), np.tile(self._unguarded, len(going))
        if len(self._guarded) and len(going):
            # An action is tried only in the states that have the rarest of its literals.
            columns, positions = model.literals
            holds = matrix[going].T[columns] == positions.astype(matrix.dtype)[:, None]
            counts, literals = np.count_nonzero(holds, axis=1), model.triggers.items
            ranked = counts[literals] * len(counts) + literals
            rarest = np.minimum.reduceat(ranked, model.triggers.starts[self._guarded]) % len(counts)
            used, which = np.unique(rarest, return_inverse=True)
            owners = Lists(offsets(counts[used]), np.nonzero(holds[used])[1])
            tried, items = owners.spread(which)
            states = np.concatenate((states, going[owners.items[items]]))
            actions = np.concatenate((actions, self._guarded[tried]))
        conditions, checked = model.preconditions, 0
        states_ok, actions_ok = [], []
        while len(conditions.items) and len(actions):
            done = conditions.sizes[actions] <= checked
            states_ok.append(states[done])
            actions_ok.append(actions[done])
            states, actions = states[~done], actions[~done]
            holds = (
                model.forest.labels(matrix, states, conditions.items[conditions.starts[actions] + checked])
                > 0
            )
            states, actions, checked = states[holds], actions[holds], checked + 1
        if not states_ok and not len(self._guarded):
            return states, actions
        pairs = np.concatenate([states, *states_ok]) * self._actions + np.concatenate([actions, *actions_ok])
        return np.divmod(np.sort(pairs), self._actions)

    def _successors(
        self, keys: Keys, matrix: Indices, states: Indices, actions: Indices
    ) -> tuple[Indices, int]:
        """The cell that will hold the expected next value of each pair, and the work done."""
        model, layout = self._model, self._layout
        keys = layout.overwrite(keys, model.subjects[model.base], model.forest.grid(matrix, model.base))

        rows, forks = states, []
        if self._draws:  # one branch for each outcome of the draws, with those as further columns
            wide = np.promote_types(matrix.dtype, position_type(int(model.outcomes.items.max(initial=0)) + 1))
            matrix = np.concatenate((matrix, np.zeros((len(matrix), self._draws), wide)), axis=1)[states]
            for number in range(self._draws):
                drawing = np.flatnonzero(model.draws.sizes[actions] > number)
                drawn = model.forest.labels(
                    matrix, drawing, model.draws.items[model.draws.starts[actions[drawing]] + number]
                )
                sizes, firsts = np.ones(len(actions), int), np.zeros(len(actions), int)
                sizes[drawing], firsts[drawing] = model.outcomes.sizes[drawn], model.outcomes.starts[drawn]
                limits.reserve(int(sizes.sum()) * (matrix.itemsize * matrix.shape[1] + 100), DOING)
                weights = spans(firsts, sizes)
                matrix, states, actions = (
                    np.repeat(each, sizes, axis=0) for each in (matrix, states, actions)
                )
                matrix[:, len(layout.arities) + number] = model.outcomes.items[weights]
                forks.append((sizes, weights))
            rows = np.arange(len(actions))

        keys = keys.take(states, axis=1)
        branches, items = model.changes.spread(actions)
        tables = model.changes.items.take(items)
        subjects = model.subjects.take(tables)
        change = model.forest.labels(matrix, rows.take(branches), tables)
        change -= layout.field(keys, branches, subjects).view(np.int64)
        moved = np.flatnonzero(change)
        subjects = subjects.take(moved)
        np.add.at(
            keys.reshape(-1),
            layout.words.take(subjects) * keys.shape[1] + branches.take(moved),
            change.take(moved).view(np.uint64) << layout.shifts.take(subjects),
        )

        cells = self._cells(keys)
        for number, (sizes, weights) in reversed(list(enumerate(forks))):
            level, split = self._top_level - number, sizes > 1
            terms = np.repeat(split, sizes)
            self._add_sums(level, sizes[split], cells[terms], weights[terms])
            cells = cells[offsets(sizes)[:-1]]
            cells[split] = (level << _LEVEL) + self._done[level] + np.arange(split.sum())
            self._done[level] += int(split.sum())
        return cells, len(items) + len(actions)

    def _cells(self, keys: Keys) -> Indices:
        levels = self._layout.uncertain(keys)
        cells = np.empty(len(levels), np.int64)
        for level in np.flatnonzero(np.bincount(levels)).tolist():
            doing = f"{DOING}, as one step can lead to 2^{level} states" if level > 20 else DOING
            limits.reserve(_BYTES_PER_STATE * 2.0 ** min(level, 99), doing)
            members = np.flatnonzero(levels == level)
            cells[members] = self._levels[level].add(keys.take(members, axis=1)) + np.int64(level << _LEVEL)
        return cells

    def _settle_one(self, level: int, keys: Keys) -> None:
        """Turn keys into sums over the values of their first uncertain variable."""
        model, layout, count = self._model, self._layout, keys.shape[1]
        subjects = layout.first_uncertain(keys)
        words, shifts = layout.words.take(subjects), layout.shifts.take(subjects)
        keys, here = keys.copy(), words * count + np.arange(count)
        codes = layout.field(keys, np.arange(count), subjects)
        keys.reshape(-1)[here] -= codes << shifts
        rows = model.first_rows.take(subjects) + (codes ^ layout.flags.take(subjects)).view(np.int64)
        sizes = model.outcomes.sizes.take(rows)
        limits.reserve(int(sizes.sum()) * (8 * layout.width + 48), DOING)
        parents, weights = model.outcomes.spread(rows)
        keys = keys.take(parents, axis=1)
        values = model.outcomes.items.take(weights).view(np.uint64) << shifts.take(parents)
        if layout.width == 1:
            keys |= values
        else:
            keys.reshape(-1)[words.take(parents) * len(parents) + np.arange(len(parents))] |= values
        self._add_sums(level, sizes, self._levels[level - 1].add(keys), weights)

    def _add_sums(self, level: int, sizes: Indices, sources: Indices, weights: Indices) -> None:
        if len(sizes):
            self._parts[level].append(
                (sizes.astype(self._weight_type), sources, weights.astype(self._weight_type))
            )

    def backup(self) -> Backup:
        limits.reserve(self._levels[0].keys.nbytes, DOING)
        parts, states = self._parts, self._levels[0].keys.copy()
        self._levels.clear()
        firsts = offsets([self._done[level] for level in range(self._top_level + 1)])
        if max(firsts[-1], self._choices) >= 2**31:
            limits.reserve(np.inf, DOING)

        def joined(name: str, axis: int = 0) -> Any:
            pieces = parts.pop(name, [np.empty(0, np.int64)])
            limits.reserve(sum(piece.nbytes for piece in pieces), DOING)
            return np.concatenate(pieces, axis)

        def resolved(cells: Indices) -> Indices:
            return (firsts.take(cells >> _LEVEL) + (cells & (2**_LEVEL - 1))).astype(np.int32)

        stages = []
        for level in sorted(key for key in parts if isinstance(key, int)):
            parts.update(zip(("sizes", "sources", "weights"), map(list, zip(*parts.pop(level)))))
            sources = joined("sources")
            drawn = level > len(self._layout.arities)
            sources = resolved(sources) if drawn else sources + np.int32(firsts[level - 1])
            narrow: Any = np.int32 if len(sources) < 2**31 else np.int64
            starts = offsets(joined("sizes")).astype(narrow)
            stages.append(Stage(starts, sources, joined("weights")))
        parts["outputs"] = list(map(resolved, parts["outputs"] or [np.empty(0, np.int64)]))
        ended = joined("ended")
        last = self._layers[-2] if len(self._layers) > 1 else 0
        return Backup(
            states=states,
            layers=np.array(self._layers),
            cut=self._depth is not None and len(self._layers) > self._depth and not ended[last:].all(),
            goals=joined("goals"),
            ended=ended,
            starts=offsets(joined("counts")),
            actions=joined("actions"),
            mixture=Mixture(states.shape[1], tuple(stages), joined("outputs")),
            state_rewards=joined("state_rewards", 1),
            final_rewards=joined("final_rewards", 1),
            kinds=joined("kinds"),
            kind_rewards=Terms(self._kinds, joined("reward_places"), joined("reward_slots")),
        )
