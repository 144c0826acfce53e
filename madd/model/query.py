"""What is asked of a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, get_args

from madd.meta.numbers import exact, show
from madd.runtime.errors import InputError, unknown

Objective = Literal["reward", "average-reward", "goal-probability", "goal-steps", "goal-cost"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
REWARDED = ("reward", "average-reward", "goal-cost")  # the objectives that read a reward
COSTS = ("goal-steps", "goal-cost")  # those of which less is better
DIRECTIONS = ("least", "greatest")

DEFAULT_TOLERANCE = 1e-6
MAX_HORIZON = 10**15


@dataclass(frozen=True, kw_only=True)
class Query:
    """A question about a model, such as `Query(goal="done", horizon=20)`.

    Every function that takes `query=` also takes these fields as keywords. What is left as None comes from the
    model's own query.

    - `property`: of a PRISM or JANI model: its name, its number from 1, or a text such as 'Pmax=? [ F "done" ]'
    - `objective`: "reward", "average-reward", "goal-probability", "goal-steps" or "goal-cost"
    - `direction`: "least" or "greatest"; by default the one that is better
    - `goal`: a label of the model, a Boolean variable, or "VARIABLE=VALUE"
    - `reward`: the name of one of the model's `rewards`
    - `start`: a state to start from, in place of the model's; as text, "x=1,y=2" sets some of the first state
    - `horizon`: a number of steps; `math.inf` lifts the model's
    - `discount`: from 0 to 1
    - `tolerance`: the greatest error of a value, and the greatest relative error of a probability; by default 1e-6
    - `threshold`: the probability with which a conformant plan should reach the goal
    """

    objective: Objective | None = None
    direction: str | None = None
    goal: str | None = None
    reward: str | None = None
    start: Any = None
    horizon: float | None = None
    discount: Any = None
    tolerance: float | None = None
    threshold: Any = None

    def __post_init__(self) -> None:
        for kind, known in (("objective", OBJECTIVES), ("direction", DIRECTIONS)):
            if vars(self)[kind] not in (None, *known):
                raise unknown(kind, vars(self)[kind], known)
        if isinstance(self.property, Integral) and not isinstance(self.property, bool):
            vars(self).update(property=str(self.property))
        for kind, name in (("goal", self.goal), ("reward", self.reward), ("property", self.property)):
            if not isinstance(name, str | None):
                raise InputError(f"expected a name as the {kind}, found {name!r:.40}")
        if self.reward is not None and self.objective not in (None, *REWARDED):
            raise InputError(f"the objective {self.objective} takes no reward, but '{self.reward}' is named")
        horizon, tolerance = self.horizon, self.tolerance
        if horizon is not None and horizon != math.inf:
            if not isinstance(horizon, Real):
                raise InputError(f"expected a number of steps as the horizon, found {horizon!r}")
            if not (0 <= horizon <= MAX_HORIZON and horizon % 1 == 0):
                raise InputError(f"expected a horizon of 0 to 10^15 whole steps, found {show(horizon)[:30]}")
            vars(self).update(horizon=int(horizon))
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
            raise InputError(f"expected a tolerance above 0, found {tolerance}")
        for kind, given in (("discount", self.discount), ("threshold", self.threshold)):
            if given is not None:
                number = vars(self)[kind] = exact(given)
                if not 0 <= number <= 1:
                    raise InputError(f"expected a {kind} from 0 to 1, found {show(number)}")

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are not left to the model."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def is_question(self) -> bool:
        """Whether it says what is to be optimised, and not merely how or for how long."""
        return bool(self.given.keys() & {"property", "objective", "goal", "reward"})

    property: str | None = None  # last, as it hides the decorator

    def over(self, default: "Query") -> "Query":
        """This query, with the default's fields where it has none.

        A goal or a reward is never named in vain: unless an objective is given too, it replaces one that
        is not about it. The default's direction holds only for its own objective.
        """
        merged = default.given | self.given
        if self.objective is None and self.reward is not None:
            merged["objective"] = default.objective if default.objective in REWARDED else "reward"
        elif self.objective is None and self.goal is not None and default.objective in (None, "reward"):
            merged["objective"] = "goal-probability"
        if self.direction is None and merged.get("objective", "reward") != (default.objective or "reward"):
            merged.pop("direction", None)
        if merged.get("objective") not in (None, *REWARDED):
            merged.pop("reward", None)
        return Query(**merged)

    def __repr__(self) -> str:
        shown = (f"{name}={show(x) if isinstance(x, Real) else repr(x)}" for name, x in self.given.items())
        return f"Query({', '.join(shown)})"


OWN = Query()  # asks what the model's own query does


class Asked(TypedDict, total=False):
    """The keywords of every function that takes a query: a whole one, or fields that go before its own."""

    query: Query | None
    property: str | int | None
    objective: str | None
    direction: str | None
    goal: str | None
    reward: str | None
    start: Any
    horizon: float | None
    discount: Any
    tolerance: float | None


def query_of(asked: Mapping[str, Any]) -> Query:
    """The query that these keywords make."""
    for name in asked:
        if name not in Asked.__annotations__:
            raise unknown("option", name, Asked.__annotations__)
    given = {name: value for name, value in asked.items() if value is not None}
    if not isinstance(whole := given.pop("query", OWN), Query):
        raise InputError(f"expected a madd.Query, found {whole!r:.40}")
    return replace(whole, **given)


def with_query(named: dict[str, Any], query: Query) -> dict[str, Any]:
    """Keywords for a model, with `horizon=` and the other fields of a query moved into `query=`."""
    asked = {name: named.pop(name) for name in named.keys() & vars(OWN).keys() - {"goal", "reward"}}
    return named | {"query": replace(named.get("query", query), **asked)} if asked else named


def taking_query_fields(model: Any) -> Any:
    """Lets the constructor of a class of models take such keywords."""
    construct = model.__init__
    model.__init__ = wraps(construct)(lambda *parts, **named: construct(*parts, **with_query(named, OWN)))
    return model
