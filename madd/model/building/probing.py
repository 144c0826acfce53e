"""Whether an environment's steps follow its table, found by running a copy of it."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import compress
from typing import Any

import numpy as np

from madd.runtime import limits
from madd.runtime.errors import InputError, MaddError

STEPS = 10_000  # in episodes, and as many again from chosen states
_EPISODE = 500  # steps

# Gymnasium's own classes that only follow the table, and those that only show or check what another does.
_FAITHFUL = {"FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv", "TimeLimit", "OrderEnforcing"}
_ONLOOKERS = {
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
}

Outcomes = Sequence[tuple[float, int, float, bool]]
Table = Mapping[tuple[int, int], Outcomes]  # by state and action


def check(source: Any, rows: Iterable[tuple[tuple[int, int], Outcomes]], starts: Any) -> tuple[str, ...]:
    """Refuse an environment that contradicts its table or its chances of `starts`, if any. Returns notes."""
    layers = [source]
    while layers[0] is not getattr(source, "unwrapped", source):
        layers.insert(0, layers[0].env)
    if getattr(layers[0], "fickle_passenger", False) and getattr(layers[0], "fickle_probability", 1):
        raise _refusal("with fickle_passenger, the destination changes in steps that the table P lacks")
    if any("step" in getattr(layer, "__dict__", ()) for layer in layers):
        raise _refusal("the environment's step was replaced, so it cannot be checked against the table P")
    doubted = [i for i, layer in enumerate(layers) if not _is_among(layer, _FAITHFUL | _ONLOOKERS)]
    if not doubted or not hasattr(source, "step"):
        return ()
    table = {pair: outcomes for pair, outcomes in rows if outcomes}
    if _fault(layers, table, starts):
        for i in (*doubted[:-1], len(layers) - 1):  # the innermost layer at fault is the cause
            if fault := _fault(layers[: i + 1], table, starts):
                raise _refusal(f"under {type(layers[min(i, doubted[-1])]).__name__}, {fault}")
    names = ", ".join(type(layers[i]).__name__ for i in doubted)
    return (f"the table P is taken to hold under {names}, since a sample of steps agreed with it",)


def _refusal(cause: str) -> InputError:
    return InputError(
        f"{cause}; pass a table that has the real steps, or env.unwrapped.P to solve P as it is"
    )


def _is_among(layer: Any, names: set[str]) -> bool:
    return type(layer).__module__.startswith("gymnasium.") and type(layer).__name__ in names


def _fault(layers: Sequence[Any], table: Table, starts: Any) -> str | None:
    shared = getattr(layers[0], "P", None)
    copies = {id(shared): shared}  # the table is large, and is only read
    try:
        base = outer = deepcopy(layers[0], copies)
        vars(base)["render_mode"] = None
        for layer in layers[1:]:
            outer = copies[id(layer)] = outer if _is_among(layer, _ONLOOKERS) else deepcopy(layer, copies)
        return _contradiction(outer, base, table, starts)
    except (MaddError, MemoryError):
        raise
    except Exception as error:  # the user's code may raise anything
        return f"a copy of the environment cannot be run to check the table P ({error!r:.100})"


def _contradiction(environment: Any, base: Any, table: Table, starts: Any) -> str | None:
    """Whole episodes show what depends on the past. Steps from chosen states show what episodes seldom reach."""
    pick, actions = random.Random(0), dict[int, list[int]]()
    for state, action in table:
        actions.setdefault(state, []).append(action)
    state = environment.reset(seed=0)[0]
    # Toy-text environments keep their state in `s`.
    chosen = _chosen(table, pick) if np.array_equal(getattr(base, "s", -1), state) else []
    tries, hits = Counter[tuple[int, float]](), Counter[tuple[int, float]]()
    is_over = True
    for step, pair in enumerate([*[None] * STEPS, *chosen]):
        limits.check("checking the environment")
        if is_over or not step % _EPISODE:
            state = environment.reset()[0]
            if not (_is_state(state) and int(state) in actions and (starts is None or starts[int(state)])):
                return f"reset gives {state!r:.40}, which is not one of the table's initial states"
        if pair:
            base.s = pair[0]
        state, action = pair or (int(state), pick.choice(actions[int(state)]))
        successor, reward, terminated, truncated, _ = environment.step(action)
        chances: dict[tuple[int, float, bool], float] = defaultdict(float)
        for p, t, r, ends in (outcome for outcome in table[state, action] if outcome[0]):
            chances[t, r, bool(ends)] += p
        seen = successor if _is_state(successor) else None, bool(terminated)
        fits = [seen == (t, ends) and math.isclose(reward, r, rel_tol=1e-6) for t, r, ends in chances]
        if not any(fits):
            return (
                f"action {action} in state {state} gives the next state {successor!s:.40}, reward {reward} and "
                f"terminated {bool(terminated)}, which the table P does not list"
            )
        tries.update(kinds := list(enumerate(chances.values())))
        hits.update(compress(kinds, fits))
        state, is_over = successor, terminated or truncated or int(successor) not in actions
    for (i, p), count in tries.items():
        if abs(hits[i, p] - p * count) > 3.5 * math.sqrt(count):  # by Hoeffding, a chance below 1e-10
            return f"outcomes of probability {p:.3g} in the table P occur in {hits[i, p]} of {count} steps"
    return None


def _is_state(observation: Any) -> bool:
    return np.isscalar(observation) or getattr(observation, "shape", None) == ()


def _chosen(table: Table, pick: random.Random) -> list[tuple[int, int]]:
    """States and actions: half evenly over the kinds of outcomes, so as to meet a lone goal, and half over all."""
    entered = {t for outcomes in table.values() for p, t, _, ends in outcomes if p and not ends}
    pairs = [pair for pair in table if pair[0] in entered]
    pick.shuffle(pairs)
    kinds: dict[tuple[int, float, bool], list[tuple[int, int]]] = {}
    for pair in pairs:
        for _, _, reward, ends in table[pair]:
            kinds.setdefault((pair[1], reward, ends), []).append(pair)
    groups = list(kinds.values())
    steps = range(STEPS // 2 if pairs else 0)
    return [*(pick.choice(groups[i % len(groups)]) for i in steps), *(pairs[i % len(pairs)] for i in steps)]
