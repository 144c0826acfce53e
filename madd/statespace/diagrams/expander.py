"""The choices of states as an arithmetic circuit, in which partial expectations are shared.

What an action does in a state is a product of distributions, which the layout packs into a key. Its
expected value is a weighted sum over the first uncertain variable's values, each again such a key, and so
on down to states. Keys are numbered per count of uncertain variables, so each distinct sum is built once
however many states and actions lead to it, and a variable that is certain costs no step.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Circuit, Stage, offsets, spans
from madd.model.states import position_type
from madd.runtime import limits
from madd.statespace.backup import Terms
from madd.statespace.diagrams.dynamics import Dynamics
from madd.statespace.generator import DOING, Choose, Expander, joined, require_32_bits
from madd.statespace.numbering import Keys, Numbering

_BYTES_PER_STATE = 60  # at the very least
_PER_PAIR, _PER_SUM = 0.03, 0.15  # units of counted work
_BYTES_PER_PAIR, _FIELDS_PER_PAIR = 64, 8  # that are copied, or unpacked, in the same time
_SUMS = 1 << 15  # in one piece of work
_LEVEL = 32  # until all are counted, a cell is (level << _LEVEL) + its number within the level


class DiagramExpander(Expander):
    """A level holds the sums with so many uncertain variables. Above those is one for each auxiliary variable."""

    def __init__(self, model: Dynamics, states: Numbering, first: Indices) -> None:
        super().__init__(states)
        layout, forest, actions = model.layout, model.forest, np.arange(model.actions)
        self._model, self._layout, self._top_level = (
            model,
            layout,
            len(layout.arities) + model.most_auxiliaries,
        )
        self._levels = defaultdict(lambda: Numbering(layout.width, DOING, layout.bits), {0: states})
        self._done: dict[int, int] = defaultdict(int)
        self._slots = -int(min(forest.table.min(initial=-1), forest.roots.min(initial=-1)))
        owners, terms = model.reward_terms.spread(actions)
        self._varies = (
            np.bincount(owners, forest.roots[model.reward_terms.items[terms]] >= 0, len(actions)) > 0
        )
        self._kinds = 0
        self._add_kinds(first[:1], np.zeros_like(actions), actions)  # for those that earn alike everywhere

    @property
    def sums(self) -> int:
        return sum(numbering.count for level, numbering in self._levels.items() if level)

    def expand(self, keys: Keys, choose: Choose | None, is_last: bool) -> float:
        model, matrix = self._model, self._layout.unpack(keys)
        goal = model.is_goal(matrix)
        going = np.flatnonzero(~goal & ~model.is_terminal(matrix))
        rows, actions = choose(matrix[going]) if choose else model.applicable(matrix[going], model.triggers)
        states = going.take(rows)
        self._done[0] += len(matrix)
        self._parts["goals"].append(goal)
        self._parts["ended"].append(np.bincount(states, minlength=len(matrix)) == 0)
        shared, final = (model.forest.grid(matrix, model.reward_terms.at(model.actions + i)) for i in (0, 1))
        self._keep(self._slots, state_rewards=shared, final_rewards=final)
        if is_last:
            self._keep(1, counts=np.zeros(len(matrix), int))
            return _PER_PAIR * (len(matrix) + len(states))
        cells, work = self._successors(keys, matrix, states, actions)
        if len(model.default) and not choose:  # leave out what does and earns just what the default does
            fallback = np.zeros(len(matrix), np.int64)
            is_default = actions == model.default[0]
            fallback[states[is_default]] = cells[is_default]
            needed = is_default | (cells != fallback[states]) | ~self._earns_as_default[actions]
            states, actions, cells = states[needed], actions[needed], cells[needed]
        kinds, varying = actions.copy(), np.flatnonzero(self._varies.take(actions))
        kinds[varying] = self._kinds + np.arange(len(varying))
        work += self._add_kinds(matrix, states[varying], actions[varying])
        self._keep(self._kinds + 1, kinds=kinds)
        self._keep(model.actions + 1, counts=np.bincount(states, minlength=len(matrix)), actions=actions)
        self._parts["outputs"].append(cells)
        return _PER_PAIR * (work + len(matrix) * (len(model.base) + 1) + matrix.size / _FIELDS_PER_PAIR)

    def _add_kinds(self, matrix: Indices, states: Indices, actions: Indices) -> int:
        """Give each pair a kind of reward of its own, and return the work that took."""
        pairs, terms = self._model.reward_terms.spread(actions)
        slots = self._model.forest.labels(matrix, states[pairs], self._model.reward_terms.items[terms])
        self._parts["places"].append((self._kinds + pairs).astype(np.uint32))
        self._keep(self._slots, slots=slots)
        self._kinds += len(actions)
        return len(slots)

    def _add_sums(self, level: int, sizes: Indices, sources: Indices, weights: Indices) -> None:
        """The sources are cells if the sums are over an auxiliary variable, and else numbers within the level below."""
        if len(sizes):
            self._keep(
                len(self._model.outcomes.items) + 1, **{f"sizes {level}": sizes, f"weights {level}": weights}
            )
            self._parts[f"sources {level}"].append(sources)

    def settle(self) -> Iterator[float]:
        for level in range(max(self._levels), 0, -1):
            while (start := self._done[level]) < self._levels[level].count:
                self._done[level] = stop = min(start + _SUMS, self._levels[level].count)
                self._settle_one(level, self._levels[level].keys[:, start:stop])
                yield _PER_SUM * (stop - start)

    @cached_property
    def _earns_as_default(self) -> Indices:
        terms = self._model.reward_terms
        lists = [sorted(each.tolist()) for each in np.split(terms.items, terms.starts[1:-1])]
        return np.array([each == lists[self._model.default[0]] for each in lists])

    def _successors(
        self, keys: Keys, matrix: Indices, states: Indices, actions: Indices
    ) -> tuple[Indices, int]:
        """The cell that will hold the expected next value of each pair, and the work done."""
        model, layout = self._model, self._layout
        keys = layout.overwrite(keys, model.subjects[model.base], model.forest.grid(matrix, model.base))

        rows, forks = states, []
        if (
            model.most_auxiliaries
        ):  # one branch for each outcome of the auxiliary variables, as further columns
            wide = np.promote_types(matrix.dtype, position_type(int(model.outcomes.items.max(initial=0)) + 1))
            matrix = np.concatenate((matrix, np.zeros((len(matrix), model.most_auxiliaries), wide)), axis=1)[
                states
            ]
            for number in range(model.most_auxiliaries):
                drawing, drawn = model.auxiliary(number, matrix, actions)
                sizes, firsts = np.ones(len(actions), int), np.zeros(len(actions), int)
                sizes[drawing], firsts[drawing] = model.outcomes.sizes[drawn], model.outcomes.starts[drawn]
                limits.reserve(int(sizes.sum()) * (matrix.itemsize * matrix.shape[1] + 100), DOING)
                weights = spans(firsts, sizes)
                matrix, states, actions = (x.repeat(sizes, axis=0) for x in (matrix, states, actions))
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
        return cells, len(items) + len(actions) + (keys.nbytes + matrix.nbytes) // _BYTES_PER_PAIR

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

    def _arithmetic(self, states: int) -> tuple[Circuit, Terms]:
        self._levels.clear()
        parts, firsts = self._parts, offsets([self._done[level] for level in range(self._top_level + 1)])
        require_32_bits(firsts[-1], sum(map(len, parts["outputs"])))

        def numbered(cells: Indices) -> Indices:
            return (firsts.take(cells >> _LEVEL) + (cells & (2**_LEVEL - 1))).astype(np.int32)

        def stage(level: int) -> Stage:
            sizes, cells, weights = (
                joined(parts[f"{name} {level}"]) for name in ("sizes", "sources", "weights")
            )
            cells = (
                numbered(cells) if level > len(self._layout.arities) else cells + np.int32(firsts[level - 1])
            )
            return Stage(offsets(sizes).astype(np.int32 if len(cells) < 2**31 else np.int64), cells, weights)

        stages = tuple(stage(level) for level in range(self._top_level + 1) if f"sizes {level}" in parts)
        parts["outputs"] = list(map(numbered, parts["outputs"] or [np.empty(0, np.int64)]))
        rewards = Terms(self._kinds, joined(parts["places"]), joined(parts["slots"]))
        return Circuit(states, stages, joined(parts["outputs"])), rewards
