"""From the analysis to a solution, whose values and policy stay on BDDs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from madd.base.cudd.sets import BDD, DOING
from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.model.functions import NO_ACTION, DiagramFunction
from madd.model.problem import Problem
from madd.policies.policy import Policy, ValueFunction
from madd.runtime import limits
from madd.runtime.errors import InputError, LimitReached
from madd.solving.engine import prove_size
from madd.solving.qualitative.analysis import Analysis, Layer, layer_of
from madd.solving.solution import Solution
from madd.solving.ties import ROUNDING
from madd.statespace.symbolic.encoding import Encoding, width
from madd.statespace.symbolic.relations import SymbolicSpace

_BETWEEN = "the bdd engine finds only the probabilities 0 and 1"


def solve_qualitatively(problem: Problem) -> Solution:
    """Raises LimitReached if the probability of an initial state is neither 0 nor 1."""
    system, mdp = problem.mdp.commands, problem.mdp
    assert system
    space = SymbolicSpace(system)
    encoding, initial = space.encoding, space.initial
    goal = encoding.where(system.goal)
    going = ~(goal | encoding.where(system.terminal))
    reached = space.reachable(going, prove_size)
    space.verify(reached, going)
    analysis = Analysis(space, reached, going, goal)
    zero, one, layers = analysis.least() if problem.is_opposite or system.is_chain else analysis.greatest()
    if initial - zero - one:
        raise LimitReached(f"{_BETWEEN}, and this one lies between")
    value = encoding.count(initial & one) / encoding.count(initial)
    error = ROUNDING * value if initial & one and initial & zero else 0.0
    policy, values = _Policy(encoding, layers, reached - going), _Values(encoding, reached, zero, one)
    return Solution(
        problem,
        Policy(mdp.variables, system.action_names, None, partial(_always, policy)),
        value=value,
        error_bound=error,
        start_error_bound=error,
        global_error_bound=error,
        loss_bound=0.0,
        table=ValueFunction(mdp.variables, None, partial(_always, values)),
        explored=encoding.count(reached),
    )


def _always(function: Any, step: int) -> Any:
    return function


@dataclass(frozen=True, eq=False)
class _OnSets:
    encoding: Encoding

    columns = None

    def __reduce__(self) -> tuple[Any, ...]:
        return DiagramFunction, (tuple(self.encoding.states.values()), self.diagram())  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class _Values(_OnSets):
    reached: BDD
    zero: BDD
    one: BDD

    def at(self, states: Indices) -> Vector:
        return np.array([self._value(self.encoding.bits_of(row)) for row in states.tolist()])

    def _value(self, bits: Sequence[int]) -> float:
        limits.check(DOING)
        if bits not in self.reached:
            return np.nan
        if bits not in self.zero and bits not in self.one:
            raise InputError(f"{_BETWEEN}, and has not settled that state's; solve with method='explicit'")
        return float(bits in self.one)

    def diagram(self) -> Diagram:
        shape, slots = self.encoding.structure([self.zero, self.one])
        return Diagram.of(shape, [1.0 if one else 0.0 if zero else None for zero, one in slots])


@dataclass(frozen=True, eq=False)
class _Policy(_OnSets):
    layers: list[Layer]
    ended: BDD

    def __post_init__(self) -> None:
        vars(self).update(_action=cache(self._action))

    def at(self, states: Indices) -> Vector:
        return np.array([self._action(tuple(row)) for row in states.tolist()], float)

    def _action(self, row: tuple[int, ...]) -> float:
        limits.check(DOING)
        if (bits := self.encoding.bits_of(row)) in self.ended:
            return NO_ACTION
        if (layer := layer_of(self.layers, bits)) is None:
            return np.nan
        choices, actions = layer.choices(), enumerate(layer.relation.actions)
        return next(action for place, action in actions if self.encoding.bits_of(row, place) in choices)

    def diagram(self) -> Diagram:
        """There is a set for each bit of an action's number."""
        encoding, covered = self.encoding, self.ended
        most = max((max(layer.relation.actions) for layer in self.layers), default=0)
        digits = [encoding.false] * width(most + 1)
        for layer in self.layers:
            new, choices = layer.states - covered, layer.choices()
            covered |= new
            for place, action in enumerate(layer.relation.actions):
                taken = new & layer.relation.anyhow(choices, encoding.spelt(encoding.choice_bits, place))
                new -= taken
                digits = [own | taken if action >> i & 1 else own for i, own in enumerate(digits)]
        shape, slots = encoding.structure([covered, self.ended, *digits])

        def number(is_covered: bool, has_ended: bool, *bits: bool) -> float | None:
            action = NO_ACTION if has_ended else sum(bit << i for i, bit in enumerate(bits))
            return float(action) if is_covered else None

        return Diagram.of(shape, [number(*slot) for slot in slots])
