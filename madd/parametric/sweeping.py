"""Sweeps and sensitivities."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Unpack

import numpy as np

from madd.meta.circuit import Vector
from madd.meta.knowledge import KnowledgeBase, knowledge_for
from madd.meta.knowledge_base.cache import Counts, Key, Memory
from madd.meta.numbers import exact
from madd.model.mdp import MDP, require_model
from madd.model.problem import Problem
from madd.model.query import Asked, Query, query_of
from madd.parametric.batch import Answer, Job
from madd.parametric.results import Sensitivities, Sweep
from madd.parametric.slots import class_at_present, natural_class, opened
from madd.runtime import limits, progress
from madd.runtime.clock import Stopwatch
from madd.runtime.errors import InputError, LimitReached
from madd.runtime.files import PathLike
from madd.runtime.grouping import several
from madd.runtime.notes import tell
from madd.runtime.tasks import results
from madd.solving.solution import Solution

DOING = "sweeping"
MAX_POINTS = 10**7

_OF_THE_QUERY = ("discount", "horizon")
_BOUND_UP_TO = 100  # points of a model with matrices, which are solved sooner than its diagrams are made
_TASKS = 32  # for an executor; each carries the ABRs, so more would mostly move data


def sweep(
    mdp: MDP,
    points: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    *,
    gradient: bool = False,
    all_states: bool = False,
    kb: KnowledgeBase | PathLike | None = None,
    executor: Executor | None = None,
    **asked: Unpack[Asked],
) -> Sweep:
    """Solve the model `mdp` for every combination in `{name: values}`, or for every row in `[{name: value}]`.

    Names are open parameters, RDDL non-fluents, slots as `open_slots` names them, "discount" or "horizon".
    What is `asked` is as for `solve`. With `all_states`, the result's policies cover unreachable states too.
    `gradient` adds each point's derivatives, `kb` is a knowledge base or its path, and an `executor` spreads the
    points over processes or machines. The result has each point's value and first action.
    """
    watch = Stopwatch()
    problem = Problem.of(mdp, query := query_of(asked))
    tell(problem.mdp.notes[len(mdp.notes) :])
    names, matrix, axes = _table(points)
    given = knowledge_for(kb)
    used = KnowledgeBase() if given is None else given
    before, answers, jobs = used.counts.copy(), list[Answer](), list[Job]()
    try:
        with used.in_use():
            for found in _answers(jobs := _jobs(mdp, names, matrix, gradient, query), executor, used):
                answers += found
                progress.report(DOING, len(answers), len(matrix))
    except LimitReached as error:
        solved = zip((matrix[row].tolist() for job in jobs for row in job.rows), answers)
        error.best = {"points": [{"parameters": dict(zip(names, at)), "value": x.value} for at, x in solved]}
        raise
    order = np.concatenate([job.rows for job in jobs]).argsort()
    values, actions, gradients, errors, chances = zip(*(answers[i] for i in order))
    return Sweep(
        model=mdp.name,
        objective=problem.objective,
        names=names,
        points=matrix,
        values=np.array(values),
        actions=actions,
        gradients=np.array(gradients) if gradient else None,
        error_bound=max(errors),
        axes=axes,
        solver=partial(_solution, jobs, all_states),
        abr=used.counts - before,
        seconds=watch.seconds,
        goal_probabilities=None if None in chances else np.array(chances),
    )


def sensitivities(
    mdp: MDP,
    parameters: Sequence[str] | None = None,
    *,
    kb: KnowledgeBase | PathLike | None = None,
    **asked: Unpack[Asked],
) -> Sensitivities:
    """The derivatives of the optimal value of `mdp` by these parameters, all from one reverse pass.

    By default they are the open ones, or else the real-valued RDDL non-fluents other than 0, or else all slots.
    `kb` and what is `asked` are as for `solve`. The result has the `value`, the `gradient` and a `ranking`.
    """
    watch = Stopwatch()
    if parameters is None:
        family = natural_class(require_model(mdp))
        names = list(family.parameters)
    else:
        family, names = class_at_present(require_model(mdp), several(parameters))
    if not names:
        raise InputError("the model has no parameters, probabilities or rewards to vary")
    point = {name: float(family.parameters[name]) for name in names}
    found = sweep(family, [point], gradient=True, kb=kb, **asked)
    assert found.gradients is not None
    gradient = dict(zip(point, found.gradients[0].tolist()))
    return Sensitivities(mdp.name, found.objective, float(found.values[0]), point, gradient, watch.seconds)


def _table(points: Any) -> tuple[tuple[str, ...], Vector, tuple[Vector, ...] | None]:
    """The names, a row of their values for each point, and the axes if the points are a grid."""
    if hasattr(points, "to_dict"):  # a data frame
        points = points.to_dict("records")
    if isinstance(points, Mapping):
        axes = tuple(_floats(name, values) for name, values in points.items())
        count = math.prod(map(len, axes)) if axes else 0
        if not 0 < count <= MAX_POINTS:
            raise InputError(f"expected from 1 to {MAX_POINTS:,} points, found {count:,}")
        limits.reserve(16 * count * len(axes), DOING)
        grid = np.meshgrid(*axes, indexing="ij")
        return tuple(points), np.stack([each.ravel() for each in grid], axis=1), axes
    rows = list(points) if isinstance(points, Iterable) else []
    if not rows or not all(isinstance(row, Mapping) and row for row in rows):
        raise InputError("expected points as {name: values} for a grid, or as a list of {name: value}")
    names = tuple(rows[0])
    for number, row in enumerate(rows, 1):
        if row.keys() != rows[0].keys():
            raise InputError(f"point {number} names {', '.join(row)}, but the first names {', '.join(names)}")
    return names, np.stack([_floats(name, [row[name] for row in rows]) for name in names], axis=1), None


def _floats(name: str, values: Any) -> Vector:
    values = values if np.iterable(values) and not isinstance(values, str) else [values]

    def number(value: Any) -> float:
        limits.check(DOING)
        return value if isinstance(value, float) and math.isfinite(value) else float(exact(value))

    try:
        return np.fromiter(map(number, values), float)
    except InputError as error:
        raise InputError(f"{error.reason}, as a value of {name}") from None
    except OverflowError:
        raise InputError(f"a value of {name} is too large for floating point") from None


def _jobs(mdp: MDP, names: tuple[str, ...], matrix: Vector, gradient: bool, query: Query) -> list[Job]:
    fields = [name for name in names if name in _OF_THE_QUERY and name not in mdp.parameters]
    for name in fields:
        if gradient or name in query.given:
            refused = "gradient" if gradient else f"other {name}"
            raise InputError(f"a sweep over the {name} takes no {refused}")
    own = tuple(name for name in names if name not in fields)
    try:
        family = opened(mdp, own) if own else None
        if family is not None and family.commands:
            family.asking(query)  # refuses a property that rests on an open constant
    except InputError:
        if gradient or mdp.provenance.origin is None:
            raise
        family = None  # the parameter decides the structure, so each point is read
    is_field = np.array([name in fields for name in names], bool)
    columns, points = matrix[:, is_field], matrix[:, ~is_field]
    settings, owners = columns[:1], np.zeros(len(matrix), int)
    if fields:
        settings, owners = np.unique(columns, axis=0, return_inverse=True)
    jobs, groups = [], np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum())
    is_bound = family is None or (family.is_tabulated and not gradient and len(matrix) <= _BOUND_UP_TO)
    for values, rows in zip(settings, groups):
        limits.check(DOING)
        asked = replace(query, **(varied := dict(zip(fields, values.tolist()))))
        job = Job(mdp if family is None else family, asked, own, gradient, points[rows], rows, varied)
        jobs.append(job if is_bound else job.compiling())
    return jobs


def _solution(jobs: Sequence[Job], all_states: bool, row: int) -> Solution:
    job = next(job for job in jobs if row in job.rows)
    return job.solution(job.points[job.rows.searchsorted(row)], all_states)


def _answers(jobs: list[Job], executor: Executor | None, kb: Memory) -> Iterator[list[Answer]]:
    """Those of the jobs' points in turn, a few at a time."""
    if executor is None:
        yield from chain.from_iterable(job.answers() for job in jobs)
        return
    known: dict[Key, Any] = {}
    if (first := jobs[0]).compiled is None:  # one point here makes the ABRs that the workers start from
        before = kb.counts.copy()
        yield from first.part(slice(1)).answers()
        known, jobs = kb.recent(before), [first.part(slice(1, None)), *jobs[1:]]
    size = first.lanes * max(1, math.ceil(sum(len(job.rows) for job in jobs) / first.lanes / _TASKS))
    tasks = ((job.part(slice(i, i + size)), known) for job in jobs for i in range(0, len(job.rows), size))
    for answers, counts in results(executor, _work, tasks, DOING):
        kb.counts.add(counts)
        yield answers


def _work(job: Job, known: dict[Key, Any]) -> tuple[list[Answer], Counts]:
    kb = KnowledgeBase()
    for key, result in known.items():
        kb.keep(key, result)
    with kb.in_use():
        return list(chain.from_iterable(job.answers())), kb.counts
