"""Every action in every state: where it applies, what it earns, and the product of what its effects do."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector, offsets, spans
from madd.meta.numbers import Expression, Number, substitute
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Term, chain, operands, values_of
from madd.model.expressions.values import Function
from madd.model.matrices import EPSILON, INDEX, Matrices, row_sums, summing_error
from madd.model.states import all_states, count_states
from madd.model.tabulation.columns import DOING, Column, concatenated, distinct_rows, evaluator
from madd.model.tabulation.outcomes import (
    Listing,
    Splitter,
    Template,
    listed,
    require_room,
)
from madd.runtime import progress
from madd.runtime.errors import InputError, MemoryLimit
from madd.runtime.grouping import components
from madd.runtime.interpreter import rare_collections, room_on_the_stack

MAX_VARIABLES = 6  # with more, a matrix has far more entries than exploring makes partial sums
_BYTES_PER_CHOICE = 200


def tabulate(description: Description, parameters: Mapping[str, Number]) -> Matrices | None:
    """The matrices for these values of the parameters, if they are small enough and all their entries defined.

    The description has no action variables, and its chance is all in auxiliary terms.
    """
    if not 0 < len(description.states) <= MAX_VARIABLES:
        return None
    try:
        require_room(
            count_states([*description.states.values()]) * len(description.operators), _BYTES_PER_CHOICE
        )
        with room_on_the_stack(), rare_collections():
            return _Tabulation(description, parameters).matrices()
    except (InputError, MemoryLimit, OverflowError, RecursionError):
        return None  # the diagrams do better, or can say what is wrong


class _Use(NamedTuple):
    """A template in some choices. It gives a factor of their transitions, or a summand of their rewards."""

    choices: slice
    arguments: list[Column]
    role: Any  # which factor it is, or what the summand is multiplied by


class _Tabulation:
    """Choices are numbered action by action until the end."""

    def __init__(self, description: Description, parameters: Mapping[str, Number]) -> None:
        self._description, self._parameters = description, parameters
        self._split = Splitter()
        arities = [x.arity for x in description.states.values()]
        indices = zip(description.states.items(), all_states(arities).T)
        self._atoms = {atom: Column.of(own, values_of(x)) for (atom, x), own in indices}
        self._size = math.prod(arities)
        self._strides = [math.prod(arities[i + 1 :]) for i in range(len(arities))]
        self._indices = [
            {value: i for i, value in enumerate(values_of(x))} for x in description.states.values()
        ]
        # The uses of each template, by the variables that it gives values, of which a reward has none.
        self._uses: dict[tuple[Template, tuple[Variable, ...]], list[_Use]] = defaultdict(list)
        self._steps = 0  # the most draws and sums that a choice has, each of which rounds twice at most

    def matrices(self) -> Matrices:
        description, size = self._description, self._size
        everywhere = evaluator(size, self._atoms)
        goals, terminal = (_holds(everywhere(x)) for x in (description.goal or 0, description.terminal))
        going = np.flatnonzero(~goals & ~terminal)
        owners, bases = self._choices(going)
        count = len(bases)
        rewards, sizes = np.zeros(count), np.zeros(count)
        factors, widest = _Factors(count), 0
        for (template, variables), uses in self._uses.items():
            counts = [use.choices.stop - use.choices.start for use in uses]
            arguments = list(map(concatenated, zip(*(use.arguments for use in uses))))
            listing = listed(template, sum(counts), arguments, self._parameters)
            widest = max(widest, int(np.bincount(listing.owners).max()))
            keys = np.split(listing.keys, offsets(counts)[1:-1])
            if variables:
                first = factors.add(listing, sum(map(self._offsets, variables, listing.columns)), size)
                for use, own in zip(uses, keys):
                    factors.pick(use.role, use.choices, first + own)
            else:
                terms = listing.chances * self._floats(*listing.columns)
                firsts = np.flatnonzero(np.diff(listing.owners, prepend=-1))
                means, scales = row_sums(terms, firsts), row_sums(abs(terms), firsts)
                for use, own in zip(uses, keys):
                    rewards[use.choices] += use.role * means[own]
                    sizes[use.choices] += abs(use.role) * scales[own]
        rows, indptr, successors, probabilities = factors.products(bases)
        final = np.zeros(size)
        final[going] = self._floats(everywhere(description.final_reward).at(going))
        if not sizes.max(initial=0) < math.inf:
            raise OverflowError
        states = np.concatenate(owners)
        order = np.argsort(states, kind="stable")
        actions = np.repeat(np.arange(len(owners), dtype=INDEX), list(map(len, owners)))
        roundoff = self._steps * (EPSILON / 2 + summing_error(widest))
        return Matrices(
            offsets(np.bincount(states, minlength=size)).astype(INDEX),
            actions[order],
            rewards[order],
            rows[order].astype(INDEX),
            indptr.astype(INDEX),
            successors.astype(INDEX),
            probabilities.clip(min=np.finfo(float).tiny),  # what is possible stays so
            goals,
            final,
            roundoff,
            roundoff * float(max(sizes.max(initial=0), abs(final).max())),
        )

    def _choices(self, going: Indices) -> tuple[list[Indices], Indices]:
        """The states in which each action applies, and what the certain next values add to a successor's number."""
        owners, bases, count = [], [], 0
        for number, operator in enumerate(self._description.operators):
            progress.report(DOING, number, len(self._description.operators))
            evaluate = evaluator(self._size, self._atoms)
            owners.append(states := going[_holds(evaluate(chain("and", operator.precondition)))[going]])
            choices = slice(count, count := count + len(states))
            bases.append(self._add(operator, choices, states, evaluate) if len(states) else states)
        return owners, np.concatenate(bases)

    def _add(self, operator: Operator, choices: slice, rows: Indices, evaluate: Function) -> Indices:
        """Record the uses of templates by an action's choices, and return their bases."""
        states, draws = self._description.states, self._split.draws
        effects = {x: operator.effects.get(atom, atom) for atom, x in states.items()}
        certain = {x: term for x, term in effects.items() if not draws(term)}
        groups = components([x for x in effects if x not in certain], lambda x: draws(effects[x]))
        # Each independent factor is likely to double the entries at least, so this spares a hopeless attempt.
        require_room(len(rows) * len(self._description.operators) * 2 ** len(groups), 0)
        parts: list[tuple[tuple[Variable, ...], Any, Template, list[Term]]] = [
            (tuple(group), i, *self._split([effects[x] for x in group])) for i, group in enumerate(groups)
        ]
        earned = _scaled(chain("+", [operator.reward, self._description.reward]), self._parameters)
        parts += [((), factor, *self._split([term])) for factor, term in earned]
        for variables, role, template, arguments in parts:
            self._uses[template, variables].append(
                _Use(choices, [evaluate(x).at(rows) for x in arguments], role)
            )
        self._steps = max(self._steps, sum(1 + len(part[2].lotteries) for part in parts) + 2)
        moves = (self._offsets(x, evaluate(term).at(rows)) for x, term in certain.items())
        return sum(moves, np.zeros(len(rows), int))

    def _offsets(self, variable: Variable, column: Column) -> Indices:
        """What a variable's next values add to the numbers of successors."""
        index = self._indices[variable.number].get
        return (
            _defined(column.mapped(lambda value: index(value, math.nan))).astype(int)
            * self._strides[variable.number]
        )

    def _floats(self, column: Column) -> Vector:
        closed = substitute(column.values.tolist(), self._parameters)
        return _defined(
            np.array([x if isinstance(x, Real) else math.nan for x in closed], float)[column.codes]
        )


def _holds(column: Column) -> Vector:
    return (column.values == 1)[column.codes]


def _defined(numbers: Vector) -> Vector:
    if np.isnan(numbers).any():
        raise InputError("a value is undefined")
    return numbers


def _scaled(reward: Any, parameters: Mapping[str, Number]) -> Iterator[tuple[float, Any]]:
    """A reward's summands, each as a constant and the rest, which is then more often whole."""
    for summand in summands(reward):
        factors = list(operands("*", summand))
        is_constant = [isinstance(each, Real | Expression) for each in factors]
        (constant,) = substitute([math.prod(itertools.compress(factors, is_constant))], parameters)
        yield float(constant), chain("*", (each for each, skip in zip(factors, is_constant) if not skip))


class _Factors:
    """Distributions of what some variables add to a successor's number. Number 0 adds nothing."""

    def __init__(self, choices: int) -> None:
        self._picks: dict[int, Indices] = defaultdict(lambda: np.zeros(choices, int))
        self._parts = [(np.ones(1, int), np.zeros(1, int), np.ones(1))]  # sizes, offsets and chances
        self._count = 1

    def add(self, listing: Listing, moves: Any, states: int) -> int:
        """Add a distribution for each key of the listing, and return the number of the first."""
        pairs = listing.owners * states + moves
        order = pairs.argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        sizes = np.bincount(listing.owners[order[firsts]])
        self._parts.append((sizes, moves[order[firsts]], row_sums(listing.chances[order], firsts)))
        self._count += len(sizes)
        return self._count - len(sizes)

    def pick(self, factor: int, choices: slice, numbers: Indices) -> None:
        self._picks[factor][choices] = numbers

    def products(self, bases: Indices) -> tuple[Indices, Indices, Indices, Vector]:
        """Each choice's row, and the sparse matrix of the distinct products."""
        sizes, moves, chances = map(np.concatenate, zip(*self._parts))
        rows, examples = distinct_rows(len(bases), [bases, *self._picks.values()])
        picks = [each[examples] for each in self._picks.values()]
        require_room(int(math.prod((sizes[each] for each in picks), start=np.ones(len(examples))).sum()), 50)
        successors, probabilities, widths = (
            bases[examples],
            np.ones(len(examples)),
            np.ones(len(examples), int),
        )
        for each in picks:
            own = np.repeat(each, widths)
            entries, counts = spans(offsets(sizes)[own], sizes[own]), sizes[own]
            successors = np.repeat(successors, counts) + moves[entries]
            probabilities = np.repeat(probabilities, counts) * chances[entries]
            widths = widths * sizes[each]
        return rows, offsets(widths), successors, probabilities
