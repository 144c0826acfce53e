"""Solving a model, with whatever a knowledge base recognises of it."""

from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

from madd.api.models import Model, model_of
from madd.meta.knowledge import KnowledgeBase, knowledge_for
from madd.model.mdp import MDP
from madd.model.query import Asked, Query, query_of
from madd.runtime.clock import setting_up
from madd.runtime.files import PathLike
from madd.solving import solver
from madd.solving.portfolio import DEFAULT, Method, patience
from madd.solving.solution import Solution

if TYPE_CHECKING:
    from madd.model.checked.model import CommandModel
    from madd.solving.checking.results import Check, Checks


def solve(
    mdp: Model,
    *,
    all_states: bool = False,
    method: Method = DEFAULT,
    seed: int = 0,
    kb: KnowledgeBase | PathLike | None = None,
    **asked: Unpack[Asked],
) -> "Solution | Check | Checks":
    """The optimal values and a policy of `mdp`, which is a model or its name, as a Solution.

    It covers the states that the start can reach, or `all_states`.
    What is `asked` is a `query`, or fields of one such as `horizon=10`; see `Query`. The `method` is an
    engine, its name, or a list of those; by default the whole portfolio. "approximate" finds a good policy
    for a model of any size, by simulations that follow from the `seed`. Structural work is kept
    in `kb`, which may be a path, or else in the knowledge base that is in use, if any.

    If the default method finds the model out of exact reach, or meets a limit, it raises LimitReached. The
    `solution` of that error is then the approximate one.

    A PRISM or JANI `property` that is more than one optimal value gives a Check. If nothing is asked of a model
    with several properties, all are checked.
    """
    mdp, query = model_of(mdp), query_of(asked)
    options: dict[str, Any] = {
        "all_states": all_states,
        "method": method,
        "seed": seed,
        "kb": knowledge_for(kb),
    }
    is_property = query.property is not None or not (query.is_question or mdp.query.is_question)
    if (
        mdp.commands
        and is_property
        and query.property is None
        and query.given.keys() & {"horizon", "discount"}
    ):
        is_property = bool(cast("CommandModel", mdp).properties)  # else the first reward is meant
    if not (mdp.commands and is_property) or method == "approximate":
        return optimum(mdp, query, patience=patience(), **options)
    with setting_up():
        from madd.solving.checking.checker import check
    return check(cast("CommandModel", mdp), query, partial(optimum, **options))


def optimum(mdp: MDP, query: Query, kb: KnowledgeBase | PathLike | None = None, **options: Any) -> Solution:
    """As `solve`, for a query that must be one optimal value."""
    if (known := knowledge_for(kb)) is not None:
        with setting_up():
            from madd.similarity.reuse.recognition import solve_with
        options |= {"kb": known, "answer": partial(solve_with, known)}
    return solver.solve(mdp, query, **options)
