"""A property's value, by interval arithmetic on the bounds of its measures.

Where that is too vague the measures are solved again, more closely and then exactly. A measure is solved only
from the states at which its value is wanted.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from madd.base.structure import Indices
from madd.meta.numbers import mpq
from madd.meta.rows import from_rows
from madd.model.checked.model import CommandModel
from madd.model.commands.properties import Filter, Measure, Property, operators
from madd.model.commands.system import ends
from madd.model.expressions.terms import Term, embedded, substitution, subterms
from madd.model.expressions.values import Undefined
from madd.model.mdp import MDP
from madd.model.query import DEFAULT_TOLERANCE, Query
from madd.model.states import initial_states
from madd.runtime import limits, work
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.text import counted
from madd.solving.checking.exact import certainties, exact_values
from madd.solving.checking.intervals import ANYTHING, Interval, evaluate
from madd.solving.checking.results import Check, Checks
from madd.solving.solution import Solution
from madd.statespace.explore import Exploration
from madd.statespace.sources import generator_of

Solve = Callable[[MDP, Query], Solution]

# Solving stops at the goal. After a small solve the states beyond it are looked at too, for faulty commands.
_SMALL, _LOOK_BEYOND = 10_000, 0.05 * work.SECOND
_FEW = 1000  # states, in which a condition is tested sooner than it is compiled
_CLOSE = 1e-13
_NEGLIGIBLE = 1e-280  # an error that no relative bound is asked of
_TINY = mpq(1, 2**4000)  # nearer to 0 than any float


class _Vague(Exception):
    """The bounds are too wide to go on with."""


def check(model: CommandModel, query: Query, solve: Solve) -> Solution | Check | Checks:
    """The result of the query's property, or of all. One that is just an optimal value has a Solution."""
    names = model.properties if query.property is None else (query.property,)
    results: dict[str, Any] = {}
    if not names:
        raise InputError(
            "the model has no properties; give --property, as in 'Pmax=? [ F x=1 ]', or --properties FILE"
        )
    if len(names) == 1:
        return _check(model, replace(query, property=names[0]), solve)
    for name in names:
        try:
            results[name] = _check(model, replace(query, property=name), solve)
        except InputError as error:
            results[name] = error
        except LimitReached as error:
            known = {name: each.value for name, each in results.items() if not isinstance(each, InputError)}
            error.best |= {"property": name, "checked": known}
            raise
    if all(isinstance(each, InputError) and str(each) == str(results[names[0]]) for each in results.values()):
        raise results[names[0]]  # the fault is the model's
    return Checks(model.name, results)


def _check(model: CommandModel, query: Query, solve: Solve) -> Solution | Check:
    watch, given = Stopwatch(), model
    model = model if query.start is None else model.starting_in(query.start)
    wanted = model.property_of(query.property or "")
    checker = _Checker(model, replace(query, property=None, start=None), solve)
    is_plain = model.measure_of(wanted) is not None and checker.has_one_start
    try:
        found, is_precise = _refined(checker, wanted, query.tolerance or DEFAULT_TOLERANCE)
    except LimitReached as error:
        if not is_plain:  # what is known is about a part of the property
            error.best, error.solution = {}, None
        raise
    solutions = tuple(solution for solution, _ in checker.solved.values())
    if all((each.explored or 0) < _SMALL for each in solutions):
        assert model.source
        work.optional(_LOOK_BEYOND, model.source.networks.verify)
    if is_plain and checker.tolerance:
        [solution] = solutions
        asked = replace(solution.problem.query, property=query.property, start=query.start)
        solution.problem, solution.mdp = replace(solution.problem, query=asked), given
        solution.property, solution.seconds = wanted.name, watch.seconds
        return solution
    value, error_bound = (bool(found.low), 0.0) if wanted.is_boolean else (found.middle, found.error)
    notes = ("the model is too large for the exact arithmetic that a closer bound needs",) * (not is_precise)
    return Check(model.name, value, error_bound, solutions, notes, watch.seconds, wanted.name)


def _refined(checker: "_Checker", wanted: Property, tolerance: float) -> tuple[Interval, bool]:
    """The property's interval, and whether that is as narrow as is wanted."""
    found = ANYTHING
    for checker.tolerance in (tolerance, *[_CLOSE] * (tolerance > _CLOSE), 0):
        with suppress(_Vague):
            found = checker.at_start(wanted)
        relative = max(tolerance * abs(found.middle) / (1 + tolerance), _NEGLIGIBLE)
        allowed = 0 if wanted.is_boolean else relative
        if found.is_point or found.error <= allowed < math.inf:
            return found, True
    if wanted.is_boolean or found.error == math.inf:
        solutions = (solution for solution, _ in checker.solved.values())
        known = ", ".join(f"{x.value:.16g} (error at most {x.error_bound:.1e})" for x in solutions)
        raise LimitReached(
            f"the property rests on {known}, which is too close to call; the model is too large for exact arithmetic"
        )
    return found, False


class _Checker:
    """States are rows of value indices. `tolerance` is that of the measures, and 0 for exact values."""

    def __init__(self, model: CommandModel, query: Query, solve: Solve) -> None:
        assert model.source
        self._model, self._system, self._query, self._solve = model.plain(), model.source.system, query, solve
        self._variables = tuple(self._system.states.values())
        assert self._model.initial
        self._first = initial_states(self._model.initial, self._variables)[0]
        self.has_one_start = len(self._first) == 1
        self.tolerance: float = DEFAULT_TOLERANCE
        self.solved: dict[Any, tuple[Solution, float]] = {}
        self._known: dict[Any, Any] = {}

    def at_start(self, wanted: Property) -> Interval:
        """A truth value must hold in every initial state, and a number be the same in all."""
        values = self._values(wanted.term, self._first)
        lows, highs = zip(*values)
        if wanted.is_boolean:
            return Interval(min(lows), min(highs))
        if max(lows) > min(highs):
            least, greatest = min(values).middle, max(values).middle
            raise InputError(
                f"the {len(values):,} initial states have values from {least:.7g} to {greatest:.7g}; "
                'say which is wanted, as in filter(max, PROPERTY, "init")'
            )
        return Interval(min(lows), max(highs))

    @cached_property
    def _reachable(self) -> Indices:
        generator = generator_of(self._model)
        return generator.layout.unpack(Exploration(generator, self._first).run().states)

    def _values(self, term: Any, states: Indices) -> list[Interval]:
        """A term's interval in each state. States that look the same to it are worked out once."""
        atoms = self._atoms(term, len(states))
        limits.reserve(400 * len(states) * max(len(atoms), 1), "checking the property")
        columns = [self._column(atom, states) for atom in atoms]
        if atoms and atoms[0] is term:
            return columns[0]
        known: dict[Any, Interval] = {}
        rows = list(zip(*columns)) if atoms else [()] * len(states)
        for state, row in zip(states, rows):
            if row not in known:
                limits.check("checking the property")
                known[row] = evaluate(term, dict(zip(atoms, row)))
                if type(undefined := known[row].low) is Undefined:  # which raises, with the state
                    self._system.value(undefined, [x.values[i] for x, i in zip(self._variables, state)])
        return [known[row] for row in rows]

    def _atoms(self, term: Any, states: int) -> list[Term]:
        """The parts that a term's value follows from. In many states, a whole condition on the variables is one."""
        needed, atoms = {term}, []
        for each in reversed(list(subterms(term))):
            if each in needed:
                is_plain = states > _FEW and each.type == "bool" and not operators(each)
                if not each.parts or (is_plain and self._system.range_of(each)):
                    atoms.append(each)
                else:
                    needed.update(each.parts)
        return atoms[::-1]

    def _column(self, atom: Term, states: Indices) -> list[Interval]:
        if atom.parts:  # machine code tests it, as the goal of a model
            generator = generator_of(self._model.measuring(Measure("until", "greatest", atom)))
            truths = Interval(0, 0), Interval(1, 1)
            return [truths[holds] for holds in generator.is_goal(states).tolist()]
        if type(atom.tag) is Measure:
            return self._measured(atom.tag, states)
        if type(atom.tag) is Filter:
            if (key := (atom, self.tolerance)) not in self._known:
                self._known[key] = self._filtered(atom.tag)
            return [self._known[key]] * len(states)
        variable = self._system.states[atom]
        indices, positions = np.unique(states[:, variable.number], return_inverse=True)
        points = [Interval(value, value) for value in (indices.astype(int) + ends(variable)[0]).tolist()]
        return [points[i] for i in positions.tolist()]

    def _satisfying(self, term: Any) -> Indices:
        if term is self._system.initial:
            return self._first
        truths = self._values(term, self._reachable)
        if not all(each.is_point for each in truths):
            raise _Vague
        return self._reachable[np.array([bool(each.low) for each in truths])]

    def _filtered(self, own: Filter) -> Interval:
        states, function = self._satisfying(own.states), own.function
        if function == "first":
            states = states[np.lexsort(states.T[::-1])[:1]]
        if (function in ("state", "first") and len(states) != 1) or (function == "avg" and not len(states)):
            found = counted(len(states), "state")
            raise InputError(f"the filter {function} needs one state, but its condition holds in {found}")
        values = self._values(own.values, states) if len(states) else []
        return Interval(*(_folded(function, [each[end] for each in values]) for end in (0, 1)))

    def _term_of(self, states: Indices) -> Any:
        if not len(states):
            return 0
        diagram = from_rows(self._variables, states, np.ones(len(states), int), 0)
        return embedded(diagram, {x: atom for atom, x in self._system.states.items()})

    def _flattened(self, term: Any) -> Any:
        """A condition without measures and filters that holds in the same reachable states."""
        if not (nested := operators(term)):
            return term
        if all(type(each.tag) is Filter for each in nested):
            constants = {each: self._column(each, self._first[:1])[0] for each in nested}
            if all(each.is_point for each in constants.values()):
                return substitution({each: value.low for each, value in constants.items()})(term)
        return self._term_of(self._satisfying(term))

    def _solution(self, measure: Measure, states: Indices) -> Solution:
        """One from these states that is close enough."""
        key = measure, None if states is self._first else states.tobytes()
        known, tolerance = self.solved.get(key, (None, math.inf))
        # Under a horizon a probability's errors are those of rounding, whatever the tolerance.
        if known is not None and (
            not 0 < self.tolerance < tolerance or (known.horizon is not None and measure.kind == "until")
        ):
            return known
        model = self._model if states is self._first else self._model.starting(self._term_of(states))
        flat = {name: self._flattened(vars(measure)[name]) for name in ("goal", "hold", "earning")}
        query = replace(self._query, tolerance=self.tolerance or _CLOSE)
        self.solved[key] = self._solve(model.measuring(replace(measure, **flat)), query), self.tolerance
        return self.solved[key][0]

    def _measured(self, measure: Measure, states: Indices) -> list[Interval]:
        solution = self._solution(measure, states)
        if solution.interval and solution.error_bound == math.inf:
            raise InputError(
                "simulated values prove nothing, so the property must be one value of F, U or a reward"
            )
        problem, counters = solution.problem, len(solution.problem.mdp.variables) - states.shape[1]
        states = np.pad(states, ((0, 0), (0, counters)))  # which start at 0
        is_exact = not self.tolerance and measure.kind != "average"
        if is_exact and (exact := exact_values(problem, states)) is not None:
            return [Interval.around(value) for value in exact]
        found = _intervals(solution, states)
        if measure.kind != "until":
            return found
        if solution.errors:  # graph analysis has found every 0 and every 1, and gives them no error
            return [each if each.is_point else _inside(each) for each in found]
        if problem.horizon is not None and self.tolerance < (self._query.tolerance or DEFAULT_TOLERANCE):
            rows = zip(found, *certainties(problem, states))
            return [_inside(x) if may and not must else Interval.around(int(must)) for x, may, must in rows]
        return [Interval(max(each.low, 0), min(each.high, 1)) for each in found]


def _intervals(solution: Solution, states: Indices) -> list[Interval]:
    if len(states) == 1:
        return [Interval.around(solution.value, solution.start_error_bound)]
    errors = solution.errors.at(states).tolist() if solution.errors else repeat(solution.global_error_bound)
    return list(map(Interval.around, solution.values.at_step(0).at(states).tolist(), errors))


def _inside(chance: Interval) -> Interval:
    return Interval(max(chance.low, _TINY), min(chance.high, 1 - _TINY))


def _folded(function: str, values: Sequence[Any]) -> Any:
    if function in ("sum", "count", "avg"):
        return sum(values) * (mpq(1, len(values)) if function == "avg" else 1)
    if function in ("min", "forall"):
        return min(values, default=math.inf if function == "min" else 1)
    return max(values, default=-math.inf if function == "max" else 0)
