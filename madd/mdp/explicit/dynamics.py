"""A model's transitions as integer arrays: no names and no numbers, so one exploration serves them all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from operator import ne

import numpy as np

from madd.base.structure import MADD, Indices
from madd.base.variables import Variable
from madd.mdp.distribution import Distribution
from madd.mdp.explicit.layout import Layout
from madd.mdp.explicit.ordering import settling_order
from madd.mdp.model import MDP, Action
from madd.mdp.network import DRAW_RANK, is_draw, unchanged
from madd.mdp.relevance import necessary_literals
from madd.meta import memory
from madd.meta.diagram import Diagram, combine
from madd.meta.mixture import offsets, spans
from madd.meta.numbers import Number
from madd.meta.rows import Forest
from madd.runtime import limits

_MANY_ACTIONS = 32  # from here on it pays to find out where each action is just the default one


@dataclass(frozen=True, eq=False)
class Lists:
    """Lists of integers, end to end."""

    starts: Indices
    items: Indices

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> "Lists":
        lists = list(lists)
        return cls(
            offsets([len(each) for each in lists]), np.array([i for each in lists for i in each], np.int64)
        )

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def spread(self, chosen: Indices) -> tuple[Indices, Indices]:
        """For every item of the chosen lists: its list's index within `chosen`, and its own within `items`."""
        sizes = self.sizes.take(chosen)
        return np.repeat(np.arange(len(chosen)), sizes), spans(self.starts.take(chosen), sizes)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Diagrams are numbers in `forest`, whose columns are the variables and then the draws.

    A table's label is a code for its variable's field, a draw's is a row of `outcomes`, a condition's is
    0 or 1, and a reward's is an index into the model's reward values. Actions are told as changes to a
    base table for each variable, because most of them share most tables.
    """

    layout: Layout
    forest: Forest
    subjects: Indices  # of each diagram that is a table: its variable
    base: Indices  # the base tables of the variables that do not just keep their value
    changes: Lists  # of each action: its tables that are not the base's
    draws: Lists
    preconditions: Lists
    triggers: (
        Lists  # of each action: literals without which it is inapplicable, or no different from `default`
    )
    literals: Indices  # a row of variables over a row of positions
    idle: Indices  # the actions that never differ from `default`
    default: Indices  # none, or one that always applies and has the base tables
    endings: Lists  # the goal's conjuncts, and the terminal condition
    has_goal: Indices
    outcomes: Lists  # each row's possible positions; weights are numbered as its items are
    first_rows: Indices  # of each variable: the row of its distribution number 0
    reward_terms: (
        Lists  # of each action: its terms that not all actions have; then the common; then the final
    )

    @cached_property
    def digest(self) -> bytes:
        parts = [getattr(self, field.name) for field in fields(self)]
        nested = [
            [part] if isinstance(part, np.ndarray) else [getattr(part, f.name) for f in fields(part)]
            for part in parts
        ]
        return memory.digest(*(array for arrays in nested for array in arrays))


class Lowering:
    """A model split into its Dynamics and the numbers that those leave open."""

    def __init__(self, mdp: MDP, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        self.weights: list[Number] = []
        self.rewards: list[Number] = []
        self._columns: dict[Variable, int] = {x: i for i, x in enumerate(variables)}
        self._shapes: list[MADD] = []
        self._labels: list[list[int]] = []
        self._subjects: list[int] = []
        self._numbers: dict[tuple[object, Diagram], int] = {}
        self._outcomes: list[tuple[int, ...]] = []
        self.dynamics = self._lower(mdp)

    def _lower(self, mdp: MDP) -> Dynamics:
        actions = mdp.actions
        base = self._base_tables(actions)
        changes = [self._changes(action, base) for action in actions]
        uncertain: dict[Variable, dict[Distribution, int]] = {x: {} for x in self.variables}
        for x, table in dict.fromkeys(pair for tables in (base, *changes) for pair in tables.items()):
            known = uncertain[x]
            for each in table.values:
                if not each.is_certain:
                    known.setdefault(each, len(known))
        counts = [len(each) for each in uncertain.values()]
        layout = Layout.of(
            [x.arity for x in self.variables], counts, settling_order(self.variables, base, changes)
        )
        first_rows = offsets(counts)[:-1]
        for known in uncertain.values():
            for each in known:
                self._row(each)

        def table(x: Variable, diagram: Diagram) -> int:
            column = self._columns[x]
            flag = int(layout.flags[column])
            codes = (d.support[0] if d.is_certain else flag | uncertain[x][d] for d in diagram.values)
            return self._number(x, diagram, codes, column)

        def condition(diagram: Diagram) -> int:
            return self._number(0, diagram, (int(bool(value)) for value in diagram.values))

        def term(diagram: Diagram) -> int:
            return self._number(1, diagram, map(self._reward, diagram.values))

        def draw(diagram: Diagram) -> int:
            return self._number(2, diagram, map(self._row, diagram.values))

        own = [Counter(action.reward) for action in actions]
        common = Counter(own[0] if own else ())
        for terms in own[1:]:
            common &= terms
        own = [terms - common for terms in own]
        everywhere = [(*mdp.reward, *common.elements()), mdp.final_reward]
        plain = (i for i, a in enumerate(actions) if not (changes[i] or a.precondition or a.transition.draws))
        default = next(plain, None)
        triggers = [necessary_literals(action.precondition) for action in actions]
        if default is not None and len(actions) > _MANY_ACTIONS:
            for i, literals in enumerate(triggers):
                if i != default and own[i] == own[default] and literals is not None:
                    needed = _needed_to_differ(changes[i], base)
                    triggers[i] = None if needed is None else literals | needed
        literals = {
            each: i for i, each in enumerate(sorted(set().union(*filter(None, triggers)), key=self._sortable))
        }

        arrays = {
            "base": np.array([table(x, each) for x, each in base.items()], np.int64),
            "changes": Lists.of([table(x, each) for x, each in tables.items()] for tables in changes),
            "draws": Lists.of(
                [draw(each) for each in action.transition.draws.values()] for action in actions
            ),
            "preconditions": Lists.of(
                [condition(each) for each in action.precondition] for action in actions
            ),
            "endings": Lists.of(
                [condition(each) for each in part]
                for part in (mdp.goal or (), () if mdp.terminal is None else (mdp.terminal,))
            ),
            "reward_terms": Lists.of(
                [term(each) for each in terms] for terms in (*(each.elements() for each in own), *everywhere)
            ),
        }
        draw_columns = {
            x: len(self.variables) + int(x.rank - DRAW_RANK)
            for shape in self._shapes
            for x in shape.variables
            if is_draw(x)
        }
        return Dynamics(
            layout=layout,
            forest=Forest.of(self._shapes, self._labels, self._columns | draw_columns),
            subjects=np.array(self._subjects, np.int64),
            triggers=Lists.of(
                sorted(literals[each] for each in own_literals or ()) for own_literals in triggers
            ),
            literals=np.array([self._sortable(each) for each in literals], np.int64).reshape(-1, 2).T,
            idle=np.flatnonzero([each is None for each in triggers]),
            default=np.array([] if default is None else [default], np.int64),
            has_goal=np.array([mdp.goal is not None]),
            outcomes=Lists.of(self._outcomes),
            first_rows=first_rows,
            **arrays,  # type: ignore[arg-type]
        )

    def _base_tables(self, actions: Sequence[Action]) -> dict[Variable, Diagram]:
        """Each variable's commonest table, where that is commoner than keeping the value."""
        tables: dict[Variable, Counter[Diagram]] = {x: Counter() for x in self.variables}
        for action in actions:
            limits.check("preparing the model")
            for x, table in action.transition.effects.items():
                if x in tables:
                    tables[x][table] += 1
        base = {}
        for x, counts in tables.items():
            for table, count in counts.most_common(1):
                if count >= len(actions) - counts.total() and not any(map(is_draw, table.variables)):
                    base[x] = table
        return base

    def _changes(self, action: Action, base: dict[Variable, Diagram]) -> dict[Variable, Diagram]:
        effects = action.transition.effects
        changed = {x: table for x, table in effects.items() if x in self._columns and base.get(x) != table}
        changed |= {x: unchanged(x) for x in base if x not in effects}
        return dict(sorted(changed.items(), key=lambda item: self._columns[item[0]]))

    def _sortable(self, literal: tuple[Variable, int]) -> tuple[int, int]:
        return self._columns[literal[0]], literal[1]

    def _number(self, role: object, diagram: Diagram, labels: Iterable[int], subject: int = -1) -> int:
        number = self._numbers.setdefault((role, diagram), len(self._shapes))
        if number == len(self._shapes):
            self._shapes.append(diagram.shape)
            self._labels.append(list(labels))
            self._subjects.append(subject)
        return number

    def _row(self, distribution: Distribution) -> int:
        self._outcomes.append(distribution.support)
        self.weights.extend(distribution.probabilities)
        return len(self._outcomes) - 1

    def _reward(self, value: Number) -> int:
        self.rewards.append(value)
        return len(self.rewards) - 1


def _needed_to_differ(
    changes: dict[Variable, Diagram], base: dict[Variable, Diagram]
) -> set[tuple[Variable, int]] | None:
    """Literals that hold wherever one of the changes matters; None if none ever does."""
    needed = None
    for x, table in changes.items():
        literals = necessary_literals([combine(ne, table, base[x] if x in base else unchanged(x))])
        if literals is not None:
            needed = literals if needed is None else needed & literals
        if needed == set():
            break
    return needed
