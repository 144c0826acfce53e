"""The part of a model's transition system that is small enough to draw."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cpp.belief import Belief, Point
from cpp.dynamics import drawn
from cpp.model import Model
from madd.mdp.network import Network
from madd.meta.numbers import Number
from madd.runtime import limits

MAX_STATES = 40

_OUTCOMES_PER_STATE, _CHOICES_PER_STATE = 8, 100  # of the limit on states
_ARROWS_PER_STATE = 3


@dataclass(frozen=True)
class System:
    """`depths` counts the steps from a first state; `moves[s, t]` has each action's probability."""

    model: Model
    actions: Sequence[str]
    depths: dict[Point, int]
    moves: dict[tuple[Point, Point], dict[str, Number]]
    from_start: bool  # and not merely from the present belief

    def applies(self, action: str, state: Point) -> bool:
        return any(action in own for (source, _), own in self.moves.items() if source == state)


def support(belief: Belief) -> dict[Point, Number]:
    return dict(belief.likeliest(belief.size))


def explore(model: Model, actions: Sequence[str], max_states: int) -> System | None:
    """As much as fits: all of an explicit model, or what can be reached from its start, or from here.

    Only the last depends on the present belief, so states stay put from one update to the next.
    """
    if model.belief.size > max_states:
        return None
    start = drawn(model.mdp.initial or Network(), len(model.mdp.variables))
    here = sorted(support(model.belief))
    if start.size <= max_states:
        first = sorted(support(start))
        attempts = [here]
        if model.is_explicit and model.mdp.states <= max_states:
            attempts.insert(0, [(number,) for number in range(model.mdp.states)])
        for others in attempts:
            if found := _reach(model, actions, first, others, max_states):
                return System(model, actions, *found, from_start=True)
        if here == first:
            return None
    found = _reach(model, actions, here, (), max_states)
    return found and System(model, actions, *found, from_start=False)


def _reach(
    model: Model, actions: Sequence[str], first: list[Point], others: Iterable[Point], max_states: int
) -> tuple[dict[Point, int], dict[tuple[Point, Point], dict[str, Number]]] | None:
    """Breadth first from the first states, and then from any of the others that they do not reach."""
    depths: dict[Point, int] = {}
    moves: dict[tuple[Point, Point], dict[str, Number]] = {}
    outcomes = arrows = 0
    for roots in (first, *([state] for state in others)):
        queue = deque(state for state in roots if state not in depths)
        depths |= dict.fromkeys(queue, 0)
        while queue:
            source = queue.popleft()
            if len(depths) * len(actions) > _CHOICES_PER_STATE * max_states:
                return None
            for action in actions:
                limits.check("listing states")
                after = model.after([action], Belief(1, source))
                if after.size > max_states:
                    return None
                for target, probability in sorted(support(after).items()):
                    if target not in depths:
                        depths[target] = depths[source] + 1
                        queue.append(target)
                    if target != source:
                        outcomes, arrows = outcomes + 1, arrows + ((source, target) not in moves)
                    moves.setdefault((source, target), {})[action] = probability
                if max(len(depths), outcomes / _OUTCOMES_PER_STATE, arrows / _ARROWS_PER_STATE) > max_states:
                    return None
    return depths, moves
