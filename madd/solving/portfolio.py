"""Choosing among engines. None wins everywhere and few can foretell their cost, so they take turns.

Turns are measured in counted work, so that the choice is the same on every machine and under any load.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from madd.model.dead_ends import DeadEnd
from madd.model.expressions.drafts import TooLarge
from madd.model.problem import Problem
from madd.runtime import limits, work
from madd.runtime.errors import InputError, LimitReached, MemoryLimit, TimeLimit, unknown
from madd.runtime.interpreter import holding
from madd.runtime.notes import tell
from madd.solving.approximate.engine import ApproximateEngine
from madd.solving.engine import MANY_STATES, Cost, Engine, turn
from madd.solving.explicit.engine import EpochEngine, ExplicitEngine
from madd.solving.explicit.matrices import MatrixEngine
from madd.solving.qualitative.engine import BddEngine
from madd.solving.search.engine import SearchEngine
from madd.solving.solution import Solution
from madd.solving.symbolic.engine import FirstOrderEngine, SymbolicEngine

PORTFOLIO: list[Engine] = [MatrixEngine(), EpochEngine(), ExplicitEngine(), SymbolicEngine(), BddEngine()]
# Search may never end, so it joins the portfolio only where an inexact engine stands behind.
_SEARCH = SearchEngine()
_APPROXIMATE = ApproximateEngine(exact=lambda problem: _exactly(problem, (*PORTFOLIO, _SEARCH)))
ENGINES = {engine.name: engine for engine in (*PORTFOLIO, FirstOrderEngine(), _SEARCH, _APPROXIMATE)}
DEFAULT = "meta"  # the method that stands for the whole portfolio

Method = str | Engine | Sequence[str | Engine]

_HEAD_START = work.SECOND  # of the leading engine, before any other gets a turn
_SHORTEST = 0.3 * work.SECOND  # of a turn that is worth giving
_GROWTH = 4  # from one turn to the next; also by how much an engine may exceed the most that another expects
_LISTING = 3 * work.SECOND  # the most for listing the actions of a model with many states
_LAST_WORD = 1.0  # seconds past a time limit, for the inexact engine


def engines_of(method: Method) -> list[Engine]:
    """The engines that a name, an engine, or a list of those stands for."""
    if isinstance(method, str):
        if method != DEFAULT and method not in ENGINES:
            raise unknown("method", method, [DEFAULT, *ENGINES])
        return list(PORTFOLIO) if method == DEFAULT else [ENGINES[method]]
    if isinstance(method, Sequence) and method:
        return [engine for each in method for engine in engines_of(each)]
    if not all(hasattr(method, part) for part in ("name", "is_exact", "objection", "cost", "solve")):
        raise InputError(f"expected an engine, or its name, as the method; found {method!r:.60}")
    return [method]  # type: ignore[list-item]


def patience() -> float:
    """The work beyond which an exact answer would surely come after the time limit."""
    return 2 * work.SECOND * limits.seconds_given()


def answer(problem: Problem, method: Method = DEFAULT, first: str | None = None) -> Solution:
    """The solution of whichever of the method's engines finishes. The one named `first` leads, if any.

    If the problem has a `patience`, the approximate engine stands behind the default ones.
    """
    engines = engines_of(method)
    if method == DEFAULT and problem.patience is not None:
        engines += _SEARCH, ApproximateEngine()
    objections = [(engine, engine.objection(problem)) for engine in engines]
    willing = [engine for engine, objection in objections if objection is None]
    if not willing:
        raise InputError("; ".join(f"the {engine.name} engine {why}" for engine, why in objections))
    exact = [engine for engine in willing if engine.is_exact]
    inexact = [engine for engine in willing if not engine.is_exact]
    try:
        if not exact:
            return _solved_by(inexact[0], problem)
        return _exactly(problem if inexact else replace(problem, patience=None), exact, first)
    except LimitReached as error:
        failure = _with_bounds(error, problem)
    if exact and inexact:
        tell(["exact solving was given up; looking for a good policy instead"])
        _fall_back(failure, inexact[0], problem)
        if failure.solution and failure.solution.exact:
            return failure.solution
    if isinstance(failure, TimeLimit | MemoryLimit):
        failure.args = (f"{failure}. Try a higher limit, a smaller instance, or a short horizon",)
    if failure.solution:
        failure.args = (
            f"{failure}. The method '{inexact[0].name}' goes straight to an inexact answer like this one",
        )
    raise failure


def _exactly(problem: Problem, engines: Sequence[Engine], first: str | None = None) -> Solution:
    """With a `patience`, a model whose diagrams are out of reach is a limit that was reached, and no mistake."""
    mdp = problem.mdp
    try:
        is_vast = problem.patience is not None and mdp.is_unlisted and mdp.states > MANY_STATES
        if is_vast and work.attempt(_LISTING, lambda: mdp.actions) is None:
            raise LimitReached("the model has too many states and joint actions to list")
        return _Race(problem, [each for each in engines if not each.objection(problem)], first).run()
    except TooLarge as error:
        if problem.patience is None:
            raise
        raise LimitReached(error.reason) from None


@dataclass(eq=False)
class _Entrant:
    engine: Engine
    cost: Cost
    is_outrun: bool = False  # it has spent far more than another expects to


class _Race:
    """The engine that may be cheapest leads, until it finishes, gives up or is outrun.

    A turn of another is not lost when it ends, as the knowledge base keeps what it has compiled.
    """

    def __init__(self, problem: Problem, engines: Sequence[Engine], first: str | None) -> None:
        self._problem, self._failures = problem, list[LimitReached]()
        self._entrants = [_Entrant(each, each.cost(problem) if engines[1:] else Cost()) for each in engines]
        self._entrants.sort(key=lambda each: (each.engine.name != first, each.cost.least))
        self._found: Solution | None = None

    def run(self) -> Solution:
        for each in [each for each in self._entrants if each.cost.trial]:
            self._give_turn(each, each.cost.trial)
        while self._entrants and self._found is None:
            leader = min(self._entrants, key=lambda each: each.is_outrun)
            others = [each.cost.most for each in self._entrants if each is not leader and not each.is_outrun]
            limit = work.Meter(_GROWTH * min(others, default=math.inf))
            turns = work.Meter(_HEAD_START, partial(self._give_turns, leader))
            with limit.counting(), turns.counting():
                self._try(leader)
            leader.is_outrun = True
        return self._found or self._fail()

    def _give_turns(self, leader: _Entrant, meter: work.Meter) -> None:
        for each in [each for each in self._entrants if each is not leader]:
            if (budget := each.cost.share * meter.due) >= max(each.cost.least, _SHORTEST):
                self._give_turn(each, budget)
            if self._found:
                meter.stop()
        meter.due *= _GROWTH

    def _give_turn(self, entrant: _Entrant, budget: float) -> None:
        with work.Meter(budget).counting() as meter, holding(turn, meter):
            if self._found is None:
                self._try(entrant)

    def _try(self, entrant: _Entrant) -> None:
        try:
            self._found = _solved_by(entrant.engine, self._problem)
        except TimeLimit as error:
            if not self._failures:
                raise
            self._failures.append(_detached(error))
            self._fail()
        except LimitReached as error:
            self._failures.append(_detached(error))
            self._entrants.remove(entrant)

    def _fail(self) -> NoReturn:
        """Raise the last failure that names a limit, if any does, with the reasons and the best bounds of all."""
        *earlier, last = sorted(self._failures, key=lambda each: isinstance(each, TimeLimit | MemoryLimit))
        last.args = ("; then ".join(map(str, self._failures)),)
        for error in earlier:
            last.best = _tighter(last.best, error.best)
        self._failures = []
        raise last


def _solved_by(engine: Engine, problem: Problem) -> Solution:
    solution = engine.solve(problem)
    solution.route = engine.name
    return solution


def _detached(error: LimitReached) -> LimitReached:
    """The error without the frames that would keep an engine's states alive."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def _tighter(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    shared = [(key, pick) for key, pick in (("lower", max), ("upper", min)) if key in one and key in other]
    return other | one | {key: pick(one[key], other[key]) for key, pick in shared}


def _with_bounds(error: LimitReached, problem: Problem) -> LimitReached:
    """Complete what the engines knew of the greatest reward, and restate it in the objective's terms."""
    best = error.best = _tighter(error.best, dict(zip(("lower", "upper"), problem.first_bounds())))
    best["lower"], best["upper"] = sorted(problem.sign * best[key] + 0.0 for key in ("lower", "upper"))
    return _detached(error)


def _fall_back(failure: LimitReached, engine: Engine, problem: Problem) -> None:
    """Add an inexact engine's solution to the failure of the exact ones, unless it gives up too."""
    try:
        with limits.grace(max(0, _LAST_WORD - max(limits.seconds_left(), 0)), megabytes=0):
            found = failure.solution = _solved_by(engine, problem)
    except (LimitReached, TooLarge, DeadEnd):
        return
    side = "upper" if problem.sign > 0 else "lower"
    failure.best = _tighter(failure.best, {side: found.optimum_bound})
    found.optimum_bound = failure.best[side]
    for key in "value", "interval", "optimum_bound", "action", "episodes", "unfinished", "goal_rate":
        if key == "action" or getattr(found, key) is not None:
            failure.best[key] = getattr(found, key)
