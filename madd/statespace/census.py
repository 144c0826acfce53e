"""How many states are reachable, estimated from samples without listing them."""

from itertools import product

import numpy as np

from madd.base.structure import Indices
from madd.meta.circuit import Vector
from madd.model.functions import NO_ACTION
from madd.runtime import work
from madd.statespace.generator import NextStateGenerator

_DOING = "estimating the number of states"
_STEPS = 40


def reachable_states(
    generator: NextStateGenerator, first: Indices, depth: int | None, budget: float
) -> tuple[float, float]:
    """An estimate that errs low, by capture and recapture; and the most bits of chance that one step had.

    Two independent samples of sizes m and n from N states are expected to share at least m n / N of them.
    """
    random, steps = np.random.default_rng(0), min(_STEPS, _STEPS if depth is None else depth)
    (ones, bits), (others, _) = (_walk(generator, first, steps, budget / 2, random) for _ in range(2))
    best = 2.0 ** min(bits, 200)
    # Walks meet in the first layers, which are small, and may meet again where they all end up.
    for start, width in product(range(0, min(len(ones), len(others)), 4), (16, _STEPS)):
        one, other = (np.unique(np.concatenate(each[start : start + width])) for each in (ones, others))
        best = max(best, len(one) * len(other) / (len(np.intersect1d(one, other, assume_unique=True)) + 3))
    return best, bits


def _walk(
    generator: NextStateGenerator, states: Indices, steps: int, budget: float, random: "np.random.Generator"
) -> tuple[list[Vector], float]:
    """Hashes of the states after each step of some random walks, and the most bits of chance in a step.

    Walks that meet are dealt out afresh, to keep the sample even.
    """
    per_state = 0.5 + 0.07 * len(generator.variables) + 0.002 * generator.actions
    count, layers, most = int(budget / _STEPS / per_state) + 1, [], 0.0
    salt = np.random.default_rng(0).integers(2**63, size=len(generator.variables), dtype=np.uint64)
    for _ in range(steps):
        work.spend(300 + count * per_state, _DOING)
        if not len(states := states[generator.goes_on(states)]):
            break
        states = states[np.resize(random.permutation(len(states)), count)]
        actions = generator.any_action(states, random)
        going = actions != NO_ACTION
        states, bits = generator.sample(states[going], actions[going], random, evenly=True)
        hashes, distinct = np.unique(states.astype(np.uint64) @ salt, return_index=True)
        states, most = states[distinct], max(most, bits.max(initial=0))
        layers.append(hashes)
    return layers, most
