"""The part of a model's transition system that is small enough to draw."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cpp.model import Model
from cpp.semantics.belief import Belief, Point
from cpp.semantics.dynamics import initial_belief
from cpp.semantics.reports import Trace
from madd.meta.numbers import Number
from madd.runtime import limits

MAX_STATES = 40

_OUTCOMES_PER_STATE, _CHOICES_PER_STATE = 8, 100  # of the limit on states
_ARROWS_PER_STATE = 3


class _TooLarge(Exception):
    pass


@dataclass
class System:
    """`depths` counts the steps from a first state; `moves[s, t]` has each action's probability."""

    model: Model
    actions: Sequence[str]
    max_states: int
    omission: str | None = None  # what is left out, for the reader
    depths: dict[Point, int] = field(default_factory=dict)
    moves: dict[tuple[Point, Point], dict[str, Number]] = field(default_factory=dict)
    _outcomes: int = 0
    _arrows: int = 0

    def applies(self, action: str, state: Point) -> bool:
        return any(action in own for (source, _), own in self.moves.items() if source == state)

    def start(self, states: Iterable[Point]) -> list[Point]:
        """Add these as first states, and return those that are new."""
        new = [state for state in states if state not in self.depths]
        self.depths |= dict.fromkeys(new, 0)
        return new

    def follow(self, source: Point, action: str) -> list[Point]:
        """Add the arrows of an action from a state, and return the new states that they lead to."""
        limits.check("listing states")
        after, new = self.model.after([action], Belief(1, source)), []
        if after.size > self.max_states:
            raise _TooLarge
        for target, probability in sorted(support(after).items()):
            if target not in self.depths:
                self.depths[target] = self.depths[source] + 1
                new.append(target)
            own = self.moves.setdefault((source, target), {})
            if target != source:
                self._arrows += not own
                self._outcomes += action not in own
            own[action] = probability
        load = len(self.depths), self._outcomes / _OUTCOMES_PER_STATE, self._arrows / _ARROWS_PER_STATE
        if max(load) > self.max_states:
            raise _TooLarge
        return new

    def reach(self, first: Iterable[Point], others: Iterable[Point]) -> "System":
        """Breadth first from the first states, and then from any of the others that they do not reach."""
        for roots in (first, *([state] for state in others)):
            queue = deque(self.start(roots))
            while queue:
                if len(self.depths) * len(self.actions) > _CHOICES_PER_STATE * self.max_states:
                    raise _TooLarge
                source = queue.popleft()
                for action in self.actions:
                    queue += self.follow(source, action)
        return self


def support(belief: Belief) -> dict[Point, Number]:
    return dict(belief.likeliest(belief.size))


def explore(
    model: Model, actions: Sequence[str], max_states: int, steps: Trace | None = None
) -> System | None:
    """As much as fits: all of an explicit model, or what can be reached from its start, from here, or by `steps`.

    The first two do not depend on the present belief, so states stay put from one update to the next.
    """
    if model.belief.size > max_states:
        return None
    start, here = initial_belief(model.mdp), sorted(support(model.belief))
    unreached = "States that cannot be reached are left out."
    attempts: list[tuple[list[Point], list[Point], str | None]] = []
    if start.size <= max_states:
        if model.is_explicit and model.mdp.states <= max_states:
            attempts.append((sorted(support(start)), [(i,) for i in range(model.mdp.states)], None))
        attempts.append((sorted(support(start)), here, unreached if model.is_explicit else None))
    attempts += [(here, [], unreached)] * (start != model.belief)
    for first, others, omission in attempts:
        with suppress(_TooLarge):
            return System(model, actions, max_states, omission).reach(first, others)
    if steps is not None and (plan := [step.action for step in steps[1:]]):
        omission = "Only the states and arrows that the plan can take."
        system = System(model, list(dict.fromkeys(plan)), max_states, omission)
        system.start(here)
        with suppress(_TooLarge):
            for before, action in zip(steps, plan):
                for state in sorted(support(before.model.belief)) if before.model else ():
                    system.follow(state, action)
            return system
    return None
