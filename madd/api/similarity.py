"""Comparing and reducing models."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Unpack, overload

from madd.api.models import Model, model_of
from madd.model.mdp import MDP
from madd.model.query import Asked, query_of
from madd.runtime.errors import InputError
from madd.runtime.interpreter import rare_collections
from madd.similarity import many, minimizing, symmetry
from madd.similarity.comparison import Comparison
from madd.similarity.deciding.profile import Profile
from madd.similarity.deciding.verdicts import BUDGET, MAX_STATES, Effort
from madd.similarity.matching.form import Form
from madd.similarity.matching.graph import Graph
from madd.similarity.wording import distinct

Models = Iterable[Model] | Mapping[str, Model]


@rare_collections()
def symmetries(mdp: Model) -> symmetry.Symmetries:
    """The renamings of variables and values that give `mdp` again, as a group. The start may move."""
    return symmetry.symmetries(Graph(Form.of(model_of(mdp))))


@rare_collections()
def minimize(mdp: Model, *, max_states: int = MAX_STATES, **asked: Unpack[Asked]) -> minimizing.Homomorphism:
    """A smaller model that behaves like `mdp`, with the map onto it. What is `asked` applies as in `solve`.

    Irrelevant variables are dropped and duplicate actions merged. If at most `max_states` states can be reached,
    those that behave alike are then merged, which gives a model with one variable, `state`.
    """
    return minimizing.minimize(Profile(_posed(mdp, asked)), Effort(max_states=max_states).max_states)


@overload
def compare(a: Model, b: Model, /, **options: Any) -> Comparison: ...
@overload
def compare(a: Model, b: Model, c: Model, /, *more: Model, **options: Any) -> many.Similarities: ...
@rare_collections()
def compare(
    *models: Model,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Any,
) -> Comparison | many.Similarities:
    """What two `models` share, and whether they are one problem in disguise.

    The verdict is `undecided` if the search takes over `budget` seconds of counted work. States are merged
    only in models with at most `max_states` reachable ones. What is `asked`, such as `horizon=`, applies to
    each model as in `solve`. Three or more models go to `compare_all`, with the `executor`.
    """
    if len(models) != 2:
        return compare_all(models, budget=budget, max_states=max_states, executor=executor, **asked)
    return Comparison(_posed(models[0], asked), _posed(models[1], asked), Effort(budget, max_states))


@rare_collections()
def compare_all(
    models: Models,
    *,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Unpack[Asked],
) -> many.Similarities:
    """The score and verdict of every pair of `models`: a list, or a dictionary from names to models.

    `budget`, `max_states` and what is `asked` apply to each pair, as in `compare`. An `executor` spreads the pairs
    over processes or machines.
    """
    return many.all_pairs(_named(models, asked), Effort(budget, max_states), executor)


@rare_collections()
def nearest(
    mdp: Model,
    known: Models,
    *,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Unpack[Asked],
) -> list[many.Neighbour]:
    """The `known` models, nearest to `mdp` first: those with a proved mapping, and then the others by score.

    `budget`, `max_states`, `executor` and what is `asked` are as in `compare_all`.
    """
    return many.ranking(_posed(mdp, asked), _named(known, asked), Effort(budget, max_states), executor)


def _posed(model: Model, asked: Mapping[str, Any]) -> MDP:
    return model_of(model).asking(query_of(asked))


def _named(models: Models, asked: Mapping[str, Any]) -> dict[str, MDP]:
    if isinstance(models, Mapping):
        return {str(name): _posed(model, asked) for name, model in models.items()}
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise InputError(f"expected a list or a dictionary of models, found {type(models).__name__}")
    mdps = [_posed(model, asked) for model in models]
    return dict(zip(distinct([mdp.name for mdp in mdps]), mdps))
