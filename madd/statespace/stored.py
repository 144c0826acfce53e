"""What a backup from a knowledge base's file must satisfy before it is replayed."""

import numpy as np

from madd.meta.knowledge_base.validation import Fit, check_circuit, check_indices, check_runs, require
from madd.statespace.backup import Backup
from madd.statespace.generator import NextStateGenerator
from madd.statespace.layout import Layout
from madd.statespace.numbering import Keys


def of_backup(generator: NextStateGenerator, first: Keys | None = None, horizon: int | None = None) -> Fit:
    """For a closed set of states; or, given `first` states, for one that may be cut off at the horizon."""

    def check(found: Backup) -> None:
        rewards = len(generator.rewards)
        _check_states(found.states, generator.layout)
        states, choices, layers = len(found), found.actions.size, found.layers
        check_indices(layers, (layers.size,), states + 1, "layers")
        check_runs(np.append(0, layers), states, "layers")
        require(not found.cut or (horizon is not None and len(layers) == horizon + 1), "depth")
        require(first is None or (found.find(first) >= 0).all(), "first states")

        for flags in (found.goals, found.ended):
            require(flags.shape == (states,) and flags.dtype == bool, "endings")
        require(found.starts.shape == (states + 1,), "choices")
        check_runs(found.starts, choices, "choices", may_be_empty=True)
        check_indices(found.actions, (choices,), generator.actions, "actions")
        check_circuit(found.circuit, states, len(generator.weights), choices)

        _, common, final = generator.reward_terms
        check_indices(found.state_rewards, (common, states), rewards, "rewards")
        check_indices(found.final_rewards, (final, states), rewards, "rewards")
        terms = found.kind_rewards
        require(0 <= terms.count <= choices + generator.actions, "rewards")
        check_indices(found.kinds, (choices,), terms.count, "rewards")
        check_indices(terms.places, (terms.slots.size,), terms.count, "rewards")
        check_indices(terms.slots, (terms.slots.size,), rewards, "rewards")

    return Fit(Backup, check)


def _check_states(keys: Keys, layout: Layout) -> None:
    """Keys of the layout's width, whose fields all hold value indices."""
    require(keys.dtype == np.uint64 and keys.ndim == 2 and len(keys) == layout.width and keys.size, "states")
    bits = np.array([2 ** (arity - 1).bit_length() - 1 for arity in layout.arities.tolist()], np.int64)
    require(
        not (np.bitwise_or.reduce(keys, axis=1, keepdims=True) & ~layout.pack(bits[None])).any(), "states"
    )
    for x in np.flatnonzero(bits >= layout.arities):  # its bits can spell more than its values
        indices = (keys[layout.words[x]] >> layout.shifts[x]) & layout.masks[x]
        require(indices.max() < layout.arities[x], "states")
