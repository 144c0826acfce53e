"""A model without its names and numbers: what a knowledge base keeps in order to recognise it again."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import blake2b
from itertools import islice, pairwise
from typing import Any

from madd.base.structure import MADD, MMADD
from madd.base.variables import BOOLEAN, Variable
from madd.meta.diagram import Diagram
from madd.meta.knowledge_base.validation import Damaged, check_structure, require
from madd.meta.numbers import Number, divide, exact
from madd.meta.operators import objects
from madd.model.dbn import DBN, auxiliary_variable, is_auxiliary
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.runtime import limits

Row = tuple[int, ...]


@dataclass(frozen=True)
class Sketch:
    """A diagram: its shape's number, its variables' columns, and what each slot makes possible.

    A table's slots hold positions, a condition's (0,) or (1,), and a reward's nothing. Draws have the columns
    after the state variables'. For each number there is its rank among the model's probabilities or rewards.
    """

    shape: int
    columns: Row
    supports: tuple[Row, ...]
    ranks: Row


@dataclass(frozen=True)
class Step:
    """An action, or the drawing of the first state, as numbers of sketches."""

    subjects: Row  # the columns of the variables that have `effects`
    effects: Row
    draw_arities: Row
    draws: Row
    precondition: Row
    reward: Row


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Ranks say which numbers are equal, and so which of a shape's symmetries a copy of the model has too."""

    arities: Row
    shapes: tuple[MMADD, ...]
    sketches: tuple[Sketch, ...]
    actions: tuple[Step, ...]
    reward: Row
    final_reward: Row
    goal: Row | None
    terminal: int | None
    initial: Step | None

    @classmethod
    def of(cls, mdp: MDP) -> "Skeleton":
        ranks = [{number: rank for rank, number in enumerate(each)} for each in _numbers(mdp)]
        shapes: dict[MMADD, int] = {}
        sketches: dict[Sketch, int] = {}

        def column(x: Variable) -> int:
            return len(mdp.variables) + x.number if is_auxiliary(x) else x.number

        def sketching(leaf: Callable[[Any], tuple[Row, Iterable[int]]]) -> Callable[[Iterable[Diagram]], Row]:
            @cache
            def number(diagram: Diagram) -> int:
                limits.check()
                supports, numbers = zip(*map(leaf, diagram.values.tolist()))
                shape = shapes.setdefault(diagram.shape.meta, len(shapes))
                flat = tuple([rank for each in numbers for rank in each])
                sketch = Sketch(shape, tuple(map(column, diagram.variables)), supports, flat)
                return sketches.setdefault(sketch, len(sketches))

            return lambda diagrams: tuple(map(number, diagrams))

        tables = sketching(lambda each: (each.support, map(ranks[0].__getitem__, each.probabilities)))
        starts = sketching(lambda each: (each.support, [0] * len(each.support)))
        terms = sketching(lambda value: ((), [ranks[1][value]]))
        conditions = sketching(lambda holds: ((int(bool(holds)),), ()))

        def step(action: Action, tables: Callable[[Iterable[Diagram]], Row]) -> Step:
            effects, draws = action.transition.effects, action.transition.draws
            return Step(
                tuple([x.number for x in effects]),
                tables(effects.values()),
                tuple([x.arity for x in draws]),
                tables(draws.values()),
                conditions(action.precondition),
                terms(action.reward),
            )

        rest = (
            tuple([step(action, tables) for action in mdp.actions]),
            terms(mdp.reward),
            terms(mdp.final_reward),
            None if mdp.goal is None else conditions(mdp.goal),
            None if mdp.terminal is None else conditions([mdp.terminal])[0],
            None if mdp.initial is None else step(Action("", mdp.initial), starts),
        )
        return cls(tuple([x.arity for x in mdp.variables]), tuple(shapes), tuple(sketches), *rest)

    @cached_property
    def outline(self) -> bytes:
        """A digest that models share if they differ only in names, numbers and first states."""
        known: dict[Any, int] = {}

        def plain(numbers: Iterable[int]) -> list[int]:
            own = (self.sketches[i] for i in numbers)
            return [known.setdefault((each.shape, each.columns, each.supports), len(known)) for each in own]

        rows: list[Any] = [
            (a.subjects, a.draw_arities, *map(plain, (a.effects, a.draws, a.precondition, a.reward)))
            for a in self.actions
        ]
        rows += map(plain, (self.reward, self.final_reward, self.goal or ()))
        rows += self.goal is None, self.terminal is not None and plain([self.terminal])
        return _digest(self.arities, rows, [(self.shapes[shape].digest, *rest) for shape, *rest in known])

    @cached_property
    def ties(self) -> bytes:
        """A digest of which numbers occur together, whatever the order of variables, values and actions."""
        together = [sorted(sketch.ranks) for sketch in self.sketches]
        rows = (self.reward, *(step.effects + step.draws + step.reward for step in self.actions))
        numbers = {ranks: i for i, ranks in enumerate(sorted(set(map(tuple, together))))}
        own = [numbers[tuple(ranks)] for ranks in together]
        return _digest(list(numbers), sorted(sorted([own[i] for i in row]) for row in rows))

    @cached_property
    def nbytes(self) -> int:
        rows = sum(len(step.effects) + len(step.precondition) + len(step.reward) for step in self.actions)
        leaves = sum(len(sketch.supports) + len(sketch.ranks) for sketch in self.sketches)
        records = len(self.sketches) + len(self.actions)
        return sum(shape.nbytes for shape in self.shapes) + 16 * (rows + leaves) + 300 * records

    def filled(self, donor: MDP) -> MDP:
        """A model with this skeleton, and with the donor's numbers wherever they fit their ranks.

        If the donor is a copy of the model behind the skeleton, the result is that model but for its names.
        Raises Damaged if there is no such model.
        """
        require(sorted(self.arities) == sorted(x.arity for x in donor.variables), "variables")
        for shape in self.shapes:
            check_structure(shape)
        try:
            return _Filling(self, donor).model()
        except IndexError:
            raise Damaged("wrong index") from None


class _Filling:
    """Makes the diagrams of a skeleton, and trusts none of its numbers, as a file may have held them."""

    def __init__(self, skeleton: Skeleton, donor: MDP) -> None:
        self._skeleton, self._goal_reward = skeleton, donor.goal_reward
        self._probabilities, self._rewards = _numbers(donor)
        domains = (BOOLEAN if arity == 2 else range(arity) for arity in skeleton.arities)
        self.variables = tuple(Variable(f"x{i}", values, i) for i, values in enumerate(domains))
        self._tables: dict[tuple[int, int], Diagram] = {}

    def model(self) -> MDP:
        own = self._skeleton
        return MDP(
            "",
            self.variables,
            tuple(self.action(f"a{i}", step) for i, step in enumerate(own.actions)),
            reward=self.terms(own.reward),
            final_reward=self.terms(own.final_reward),
            goal=None if own.goal is None else self.conditions(own.goal),
            goal_reward=self._goal_reward,
            terminal=None if own.terminal is None else self.conditions((own.terminal,))[0],
            initial=None if own.initial is None else self.action("", own.initial).transition,
        )

    def action(self, name: str, step: Step) -> Action:
        limits.check()
        require((len(step.subjects), len(step.draw_arities)) == (len(step.effects), len(step.draws)), "CPTs")
        draws: dict[Variable, Diagram] = {}
        for arity, number in zip(step.draw_arities, step.draws):
            require(0 < arity < 2**24, "draws")
            table = self._table(number, arity, draws)
            draws[auxiliary_variable(len(draws), arity)] = table
        subjects = [self.variables[column] for column in step.subjects]
        effects = {x: self._table(number, x.arity, draws) for x, number in zip(subjects, step.effects)}
        return Action(name, DBN(effects, draws), self.conditions(step.precondition), self.terms(step.reward))

    def conditions(self, numbers: Row) -> tuple[Diagram, ...]:
        sketches = [self._skeleton.sketches[number] for number in numbers]
        return tuple(self._diagram(each, [int(row == (1,)) for row in each.supports]) for each in sketches)

    def terms(self, numbers: Row) -> tuple[Diagram, ...]:
        sketches = [self._skeleton.sketches[number] for number in numbers]
        return tuple(self._diagram(each, list(map(self._reward, each.ranks))) for each in sketches)

    def _reward(self, rank: int) -> Number:
        require(0 <= rank < 2**31, "ranks")
        known = self._rewards
        return known[rank] if rank < len(known) else max(known, default=0) + rank + 1

    def _table(self, number: int, arity: int, draws: dict[Variable, Diagram]) -> Diagram:
        if (number, arity) not in self._tables:
            sketch = self._skeleton.sketches[number]
            require(len(sketch.ranks) == sum(map(len, sketch.supports)), "ranks")
            ranks = iter(sketch.ranks)
            values = [self._distribution(x, list(islice(ranks, len(x))), arity) for x in sketch.supports]
            self._tables[number, arity] = self._diagram(sketch, values, may_draw=True)
        table = self._tables[number, arity]
        require(all(x in draws for x in table.variables if is_auxiliary(x)), "draws")
        return table

    def _distribution(self, support: Row, ranks: list[int], arity: int) -> Distribution:
        require(support and _rise(support, arity) and all(0 <= rank < 2**31 for rank in ranks), "outcomes")
        chances = [self._probabilities[rank] for rank in ranks if rank < len(self._probabilities)]
        if len(chances) < len(ranks) or abs(sum(chances) - 1) > 1e-15:
            weights = [exact(rank + math.pi) for rank in ranks]  # other ranks give other ratios
            chances = [divide(weight, sum(weights)) for weight in weights]
        return Distribution(zip(support, chances))

    def _diagram(self, sketch: Sketch, values: list[Any], may_draw: bool = False) -> Diagram:
        meta, count = self._skeleton.shapes[sketch.shape], len(self.variables)
        require(_rise(sketch.columns, 2**24 if may_draw else count) and len(values) == meta.slots, "diagrams")
        variables = tuple(
            self.variables[column] if column < count else auxiliary_variable(column - count, arity)
            for column, arity in zip(sketch.columns, meta.arities)
        )
        require(tuple(x.arity for x in variables) == meta.arities, "arities")
        return Diagram(MADD(meta, variables), objects(values))


def _numbers(mdp: MDP) -> tuple[list[Number], list[Number]]:
    """The different probabilities of the actions' outcomes, and the different rewards, both rising."""
    networks = [action.transition for action in mdp.actions]
    tables = {table for each in networks for table in (*each.effects.values(), *each.draws.values())}
    terms = {*mdp.reward, *mdp.final_reward, *(term for action in mdp.actions for term in action.reward)}
    distributions = {each for table in tables for each in table.values}
    return (
        sorted({p for each in distributions for p in each.probabilities}),
        sorted({value for term in terms for value in term.values}),
    )


def _digest(*parts: Any) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=24).digest()


def _rise(row: Row, bound: int) -> bool:
    return all(a < b for a, b in pairwise((-1, *row, bound)))
