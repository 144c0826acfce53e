"""What comparisons need to know of one model, worked out once and only when it is asked for."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from madd.base.structure import Indices
from madd.meta.diagram import Diagram
from madd.model.cone_of_influence import relevant_variables
from madd.model.functions import NO_ACTION
from madd.model.mdp import MDP
from madd.runtime.work import spend
from madd.similarity.matching.form import Form
from madd.similarity.matching.graph import Graph
from madd.similarity.motifs.neighbourhoods import Census
from madd.similarity.reducing.bisimulation import Explored, explore
from madd.similarity.reducing.reduction import Reduction
from madd.statespace.generator import NextStateGenerator
from madd.statespace.sources import first_states, generator_of

Method = TypeVar("Method", bound=Callable[..., Any])

TRYING = "trying the model out"

_EPISODES, _STEPS = 4, 40  # of the random walk


class Walk(NamedTuple):
    """What a short random walk met: `states`, rewards `earned` with their steps, and a choice of 2**bits outcomes."""

    states: Indices
    earned: dict[float, int]
    bits: float


def remembered(function: Method) -> Method:
    """For a function of a profile, which keeps its results: a model takes part in many comparisons."""

    @wraps(function)
    def recalling(profile: "Profile", *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in profile.results:
            profile.results[key] = function(profile, *arguments)
        return profile.results[key]

    return cast(Method, recalling)


class Profile:
    """A model with its normal form, its motifs, its reduction and its states."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp.bind()
        self.form = Form.of(self.mdp)
        self.results: dict[Any, Any] = {}

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.form)

    @remembered
    def written(self, tolerance: float) -> Graph:
        return Graph(Form.as_written(self.mdp, tolerance))

    @cached_property
    def without_ending(self) -> "Profile":
        """The model without a final reward that just goes with the horizon.

        That is one that is never paid, or the state's reward once more, as classic SPUDD has it.
        """
        mdp = self.mdp
        is_own = pays_at_horizon(mdp) and Counter(mdp.final_reward) != Counter(mdp.reward)
        return self if is_own or not mdp.final_reward else Profile(replace(mdp, final_reward=()))

    @cached_property
    def census(self) -> Census:
        return Census(self.mdp) if self.without_ending is self else self.without_ending.census

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction.of(self.form)

    @cached_property
    def reduced(self) -> Graph:
        return Graph(self.reduction.small) if self.reduction.steps else self.graph

    @cached_property
    def rewards(self) -> list[Counter[Diagram]]:
        """For each action of the reduced model, the terms of all that it earns: None where it does not apply."""
        *owned, whole = self.reduction.small.owned
        term = cache(lambda part: part.diagram.map(lambda leaf: float(leaf[0][1]) if leaf else None))
        return [Counter(term(part) for part in (*parts, *whole) if part.role == "reward") for parts in owned]

    @cached_property
    def generator(self) -> NextStateGenerator:
        return generator_of(self.reduction.stripped, relevant_variables(self.reduction.stripped))

    @cached_property
    def walk(self) -> Walk:
        mdp, generator, random = self.reduction.stripped, self.generator, np.random.default_rng(0)
        states = first_states(mdp, _EPISODES, random)[:, [x.number for x in generator.variables]]
        met, earned, most = [states], dict[float, int](), 0.0
        for step in range(1, min(_STEPS, mdp.states) + 1):
            spend(1000 + len(mdp.actions), TRYING)
            states = states[generator.goes_on(states)]
            actions = generator.any_action(states, random)
            states, actions = states[actions != NO_ACTION], actions[actions != NO_ACTION]
            if not len(states):
                break
            for reward in generator.reward(states, actions).tolist():
                earned.setdefault(reward, step)
            # A rare outcome is as good a witness as any.
            states, bits = generator.sample(states, actions, random, evenly=True)
            met.append(states)
            most = max(most, bits.max())
        return Walk(np.concatenate(met), earned, most)

    def may_fit(self, most: int) -> bool:
        """False if the walk shows that over so many states can be reached."""
        return self.walk.bits <= math.log2(most + 0.5)

    @remembered
    def explored(self, most: int, depth: int | None = None) -> Explored | None:
        return explore(self.reduction.stripped, self.generator, most, depth) if self.may_fit(most) else None


def pays_at_horizon(mdp: MDP) -> bool:
    return mdp.horizon is not None and any(value != 0 for term in mdp.final_reward for value in term.values)


def on_equal_terms(a: Profile, b: Profile) -> tuple[Profile, Profile]:
    """The profiles to compare. Final rewards count only if a horizon makes them matter to both."""
    if all(pays_at_horizon(each.mdp) for each in (a, b)):
        return a, b
    return a.without_ending, b.without_ending
