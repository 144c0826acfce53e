"""Comparing and reducing models. What is `asked` applies to each of them, as in `solve`."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Unpack, overload

from madd.api.models import Model, by_name, model_of
from madd.model.mdp import MDP
from madd.model.query import Asked, query_of
from madd.runtime.errors import InputError
from madd.similarity import many, minimizing, symmetry
from madd.similarity.comparison import Comparison
from madd.similarity.deciding.profile import Profile
from madd.similarity.deciding.verdicts import BUDGET, MAX_STATES, Effort

Models = Iterable[Model] | Mapping[str, Model]

symmetries = by_name(symmetry.symmetries)


def minimize(mdp: Model, *, max_states: int = MAX_STATES, **asked: Unpack[Asked]) -> minimizing.Homomorphism:
    """Drop irrelevant variables, merge duplicate actions, and then merge the reachable states that are alike.

    The last step needs at most `max_states` reachable states, and gives a model with one variable, `state`.
    It is taken if it leaves fewer states.
    """
    return minimizing.minimize(Profile(_posed(mdp, asked)), Effort(max_states=max_states).max_states)


@overload
def compare(a: Model, b: Model, /, **options: Any) -> Comparison: ...
@overload
def compare(a: Model, b: Model, c: Model, /, *more: Model, **options: Any) -> many.Similarities: ...
def compare(
    *models: Model,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Any,
) -> Comparison | many.Similarities:
    """Whether two models are one problem in disguise. Three or more go to `compare_all`.

    The verdict is `undecided` if the search takes over `budget` seconds of counted work. States are merged
    only in models with at most `max_states` reachable ones.
    """
    if len(models) != 2:
        return compare_all(models, budget=budget, max_states=max_states, executor=executor, **asked)
    return Comparison(_posed(models[0], asked), _posed(models[1], asked), Effort(budget, max_states))


def compare_all(
    models: Models,
    *,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Unpack[Asked],
) -> many.Similarities:
    """Compare every pair of a list of models, or of a dictionary from names to models.

    `budget` is for each pair. An `executor` spreads the pairs over processes or machines.
    """
    return many.all_pairs(_named(models, asked), Effort(budget, max_states), executor)


def nearest(
    mdp: Model,
    known: Models,
    *,
    budget: float = BUDGET,
    max_states: int = MAX_STATES,
    executor: Executor | None = None,
    **asked: Unpack[Asked],
) -> list[many.Neighbour]:
    """The known models, nearest first: those with a proved mapping, and then the others by score.

    Each is compared with `mdp` under the `budget` and `max_states` of `compare`, on the `executor` if one is given.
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
    return dict(zip(many.distinct([mdp.name for mdp in mdps]), mdps))
