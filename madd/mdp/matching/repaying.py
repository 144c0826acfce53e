"""Writing one model's rewards in the terms of another, as abstract results depend on how a sum is spelt."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from madd.base.variables import Variable
from madd.mdp.matching.form import Form, Part
from madd.mdp.model import MDP, Sum
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact

Changes = Mapping[tuple[Variable, ...], Diagram]  # what to add to a reward, by the variables that it tests

_NOTHING = Diagram.constant(0)


def repaid(mdp: MDP, old: Form, new: Form) -> MDP | None:
    """The model of the `old` normal form with the rewards of the `new`, if its terms can keep their shapes."""
    numbers, minus = cache(_numbers), cache(Diagram.__sub__)

    def rewards(parts: Iterable[Part]) -> Changes:
        return {part.diagram.variables: numbers(part) for part in parts if part.role == "reward"}

    def less(a: Changes, b: Changes) -> Changes:
        gaps = {scope: minus(a.get(scope, _NOTHING), b.get(scope, _NOTHING)) for scope in {**a, **b}}
        return {scope: gap for scope, gap in gaps.items() if any(abs(v) > new.tolerance for v in gap.values)}

    changes = [less(rewards(after), rewards(before)) for after, before in zip(new.owned, old.owned[:-1])]
    # The state's terms take what they can of the change to the action that has the fewest of its own.
    plainest = min(zip(mdp.actions, changes), key=lambda pair: len(pair[0].reward))[1]
    reward, left = _absorbed(mdp.reward, plainest)
    shared, actions = less(plainest, left), []
    for action, own in zip(mdp.actions, changes):
        terms, left = _absorbed(action.reward, less(own, shared))
        if left:
            return None
        actions.append(replace(action, reward=terms))
    return replace(mdp, reward=reward, actions=tuple(actions))


def _numbers(part: Part) -> Diagram:
    return part.diagram.map(lambda leaf: exact(leaf[0][1]) if leaf else 0)


def _absorbed(terms: Sum, changes: Changes) -> tuple[Sum, Changes]:
    """The terms, with each change added to the smallest that keeps its shape, and the changes that fit none."""
    result, left = list(terms), {}
    by_size = sorted(range(len(terms)), key=lambda i: terms[i].size)
    for scope, change in changes.items():
        for i in by_size:
            if (
                set(scope) <= set(terms[i].variables)
                and (total := result[i] + change).shape == terms[i].shape
            ):
                result[i] = total
                break
        else:
            left[scope] = change
    return tuple(result), left
