"""Solving a model as a knowledge base has seen it solved: in the same order, and by the same engine.

Abstract results ignore names and numbers, but not order. So each solved model leaves its skeleton under its
order-free fingerprint, and a model in an order not yet seen is aligned to that before it is solved.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice, takewhile, tee
from typing import TypeVar

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.knowledge_base.cache import Key, Memory
from madd.meta.knowledge_base.validation import Damaged, Fit, require
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.runtime import limits, work
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError
from madd.similarity.matching.form import Form
from madd.similarity.matching.graph import Graph
from madd.similarity.reducing.maps import Renamed
from madd.similarity.reuse.aligning import align
from madd.similarity.reuse.skeleton import Skeleton
from madd.solving.portfolio import DEFAULT, ENGINES, Method, answer
from madd.solving.solution import Solution

# Seconds of counted work for a skeleton, for a fingerprint, and for aligning unless the solve to be spared took longer.
_PATIENCE = 2.0
_GLANCE = 0.25  # seconds for the normal form, which few models need and some are slow to give
_SHELF = 8  # models under one key

Result = TypeVar("Result")


@dataclass(frozen=True)
class Precedent:
    """How a problem of some outline was first solved."""

    symbolic: bool
    seconds: float

    nbytes = 0


@dataclass(frozen=True, eq=False)
class Acquaintance:
    """A solved model, and the seconds of counted work that took."""

    skeleton: Skeleton
    seconds: float

    @property
    def nbytes(self) -> int:
        return self.skeleton.nbytes


_PRECEDENT = Fit(Precedent, lambda found: require(0 <= found.seconds < 1e9, "seconds"))


def solve_with(kb: Memory, problem: Problem, method: Method) -> Solution:
    """What the method makes of the problem, in the order that the knowledge base knows, if any."""

    def precedent_key(skeleton: Skeleton) -> Key:
        return "route", skeleton.outline, problem.everywhere, problem.horizon, problem.is_total

    # Commands are known by their machine code, and matrices leave no work to keep. Neither needs diagrams.
    if problem.mdp.commands or (method in (DEFAULT, "matrix") and not ENGINES["matrix"].objection(problem)):
        return answer(problem, method)
    watch, mdp = Stopwatch(), problem.mdp
    if (skeleton := _attempt(partial(Skeleton.of, mdp), _PATIENCE)) is None:  # its diagrams are out of reach
        return answer(problem, method)
    shelves = _Shelves(kb, mdp, skeleton)
    precedent = kb.peek(precedent_key(skeleton), _PRECEDENT)
    if precedent is None and (aligned := shelves.aligned()):
        mdp, skeleton = aligned, Skeleton.of(aligned)
        precedent = kb.peek(precedent_key(skeleton), _PRECEDENT)

    preparing, before = watch.seconds, kb.counts.computed
    first = precedent and ("symbolic" if precedent.symbolic else "explicit")
    with work.Meter().counting() as meter:
        solution = answer(replace(problem, mdp=mdp), method, first)
    seconds, symbolic = meter.done / work.SECOND, solution.route == "symbolic"
    if method == DEFAULT and (precedent is None or precedent.symbolic != symbolic):
        kb.keep(precedent_key(skeleton), Precedent(symbolic, seconds), seconds=preparing)
    if kb.counts.computed > before:  # a known outline is under the wider keys already
        shelves.add(Acquaintance(skeleton, seconds), preparing, keys=1 if precedent else None)
    # A simulated policy goes by names alone, so the order is nothing to it.
    return solution if mdp is problem.mdp or solution.episodes else _restored(solution, problem)


def _restored(solution: Solution, problem: Problem) -> Solution:
    """The solution of the reordered problem, as one of the problem itself."""
    model_map = Renamed.by_name(solution.mdp, problem.mdp)
    return replace(
        solution,
        problem=problem,
        policy=model_map.carry(solution.policy),
        table=solution.table and model_map.carry(solution.table),
        bias=solution.bias and model_map.carry(solution.bias),
        lookahead=solution.lookahead and partial(_q_values, model_map.back, solution.lookahead),
    )


def _q_values(
    to_solved: Renamed, solved: Callable[[Indices, int], Vector], states: Indices, step: int
) -> Vector:
    return solved(to_solved.states(states)[0], step)[:, to_solved.numbers]


def _keys(mdp: MDP, skeleton: Skeleton) -> Iterator[Key]:
    """Where to find ever more distant relatives: with the same ties, diagrams, and at last functions."""
    if written := _attempt(lambda: Graph(Form.as_written(mdp)).fingerprint, _PATIENCE):
        yield "model", written, skeleton.ties
        yield "model", written
    if normal := _attempt(lambda: Graph(Form.of(mdp)).fingerprint, _GLANCE):
        yield "model", normal, "normal"


class _Shelves:
    """The acquaintances under each key: several, because unlike models may share a fingerprint."""

    def __init__(self, kb: Memory, mdp: MDP, skeleton: Skeleton) -> None:
        self._kb, self._mdp, self._outline = kb, mdp, skeleton.outline
        self._lookups, self._keys = tee(_keys(mdp, skeleton))
        self._filled = filled = cache(lambda known: known.skeleton.filled(mdp))
        self._fit = Fit(Acquaintance, lambda known: require(filled(known) and known.seconds < 1e9, "seconds"))

    def _on(self, key: Key) -> Iterator[Acquaintance]:
        return takewhile(bool, (self._kb.peek((*key, place), self._fit) for place in range(_SHELF)))

    def aligned(self) -> MDP | None:
        """The model in the order of its nearest acquaintance, unless that is its own."""
        tried, meter = set(), work.Meter()
        for known in chain.from_iterable(map(self._on, self._lookups)):
            if known.skeleton.outline == self._outline:
                break
            budget = max(_PATIENCE, known.seconds) - meter.done / work.SECOND
            if known.skeleton.outline not in tried and budget > 0:
                tried.add(known.skeleton.outline)
                with meter.counting():
                    if found := _attempt(partial(align, self._mdp, self._filled(known)), budget):
                        return found
        return None

    def add(self, new: Acquaintance, seconds: float, keys: int | None) -> None:
        """Put it under the first so many keys, in the place of one with the same outline if there is one."""
        for key in islice(self._keys, keys):
            others = takewhile(lambda known: known.skeleton.outline != new.skeleton.outline, self._on(key))
            self._kb.keep((*key, min(len(list(others)), _SHELF - 1)), new, seconds=seconds)


def _attempt(function: Callable[[], Result], seconds: float) -> Result | None:
    """Work that a solve can do without. Its diagrams are of no later use, so nothing of them is kept."""
    with suppress(InputError, Damaged), Memory(64 * limits.MEGABYTE).in_use():
        return work.optional(seconds * work.SECOND, function)
    return None
