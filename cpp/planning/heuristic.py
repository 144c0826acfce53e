"""What the relaxed task says about a belief: an estimate of the steps left, and a bound on the probability."""

import math
from functools import cache
from random import Random
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from cpp.planning.belief import PackedBelief, PackedFactor
from cpp.planning.task import Task
from madd.meta.numbers import Number
from madd.runtime import limits
from madd.statespace.packed.effort import DOING, count
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.relaxation import Relaxation
from madd.statespace.packed.trees import bits

MAX_WORDS = 8  # of 64 sampled worlds each
REMEMBERED = 2_000  # samples of factors, besides a few for each of the first belief
_TABLES = 16  # as large as the labels, which one exploration needs at once; unpacked bits count as eight
_AROUND = 120  # what NumPy's calls for one estimate cost, in items


class Estimate(NamedTuple):
    length: int  # of a relaxed plan that serves all sampled worlds
    mean: float  # the part of it that one world needs
    hope: float  # the mass that can still reach the goal
    helpful: list[Operator]  # the plan's first steps, the most needed first


class Heuristic:
    def __init__(self, task: Task) -> None:
        self._task, self._relaxation = task, Relaxation(task)
        literals = self._relaxation.literals
        widest = max((field.ones.bit_length() for field, _ in literals), default=1)
        # For each literal, the bits that it tests and their values. Narrow ones repeat their last.
        places = [[min(i, field.ones.bit_length() - 1) for i in range(widest)] for field, _ in literals]
        shifts, positions = np.array([(f.shift, i) for f, i in literals], np.int64).reshape(-1, 2).T
        offsets = np.array(places, np.int64).reshape(-1, widest)
        self._places, self._values = shifts[:, None] + offsets, positions[:, None] >> offsets & 1
        self._facts = np.array(list(literals.values()), np.int64)
        self._bytes = task.forest.width // 8 + 1
        self._samples: dict[tuple[PackedFactor, int, float], tuple[Any, Any, Any]] = {}

    def estimate(
        self, belief: PackedBelief, strict: bool, negligible: float, enough: float
    ) -> Estimate | None:
        """None if some part of the goal is out of reach in all sampled worlds.

        States of a factor that have a `negligible` probability are not sampled. If a share of
        the worlds is `enough`, the estimate is for those that reach the goal first.
        """
        largest = max((len(factor.states) for factor in belief.factors), default=1)
        words = min(MAX_WORDS, -(-largest // 64))
        labels, weights = self._known(belief, words), np.ones(64 * words)
        if samples := [self._sample(factor, words, negligible) for factor in belief.factors]:
            facts, rows, corrections = map(np.concatenate, zip(*samples))
            labels[facts], weights = rows, corrections.reshape(len(samples), -1).prod(axis=0)
        count(_AROUND + 6 * len(belief.factors))
        weights /= weights.sum() or 1
        length, mean, first, shares, arrivals = self._relaxation.explore(
            labels, weights, strict, True, enough
        )
        if length < 0:
            return None
        alive = [0] * words
        for word, worlds in zip(arrivals[1::3], arrivals[2::3]):
            alive[word] |= worlds
        hope = 1.0 if alive.count(-1) == words else float(weights @ _unpacked(alive))
        hope = 1.0 if hope >= enough else hope  # the others were not waited for
        ranked = sorted(zip(shares, first), key=lambda pair: (-round(pair[0], 9), pair[1]))
        helpful = _harmless_first([self._task.operators[i] for _, i in ranked], belief)
        return Estimate(length, mean, hope * float(belief.mass), helpful)

    def bounds(self, belief: PackedBelief) -> list[Number]:
        """For 0, 1, ... steps, a bound on the wanted mass. The last holds for any number.

        Each state of each factor is one world, in which the other factors have all their values at once.
        """
        sizes = [len(factor.states) for factor in belief.factors]
        words = sum(sizes) // 64 + 1
        labels, offset = self._known(belief, words), 0
        for factor in belief.factors:
            facts, truths = self._truths(factor.mask, factor.states)
            table = np.repeat(truths.any(axis=1)[:, None], 64 * words, axis=1)
            table[:, offset : offset + len(factor.states)] = truths
            labels[facts], offset = _packed(table), offset + len(factor.states)
        arrivals = self._relaxation.explore(
            labels, np.zeros(64 * words), self._task.reading == "certain", False
        )[-1]
        layers: dict[int, int] = {}
        for layer, word, worlds in zip(arrivals[::3], arrivals[1::3], arrivals[2::3]):
            layers[layer] = layers.get(layer, 0) | worlds % 2**64 << 64 * word
        owners = [(i, weight) for i, factor in enumerate(belief.factors) for weight in factor.weights]
        arrived, total = [0] * len(sizes), math.prod(factor.total for factor in belief.factors)
        bounds: list[Number] = []
        for layer, worlds in layers.items():
            for world in bits(worlds & (1 << offset) - 1):
                arrived[owners[world][0]] += owners[world][1]
            bounds += [bounds[-1] if bounds else 0] * (layer - len(bounds))
            bounds.append(belief.mass * mpq(math.prod(arrived), total))
        return bounds or [0]

    def _known(self, belief: PackedBelief, words: int) -> Any:
        limits.reserve(_TABLES * 8 * self._relaxation.rows * words, DOING)
        labels = np.zeros((self._relaxation.facts, words), np.int64)
        holds = (self._bits([belief.known])[0][self._places] == self._values).all(axis=1)
        labels[self._facts[holds]] = -1
        return labels

    def _bits(self, states: Any) -> Any:
        data = np.frombuffer(b"".join([state.to_bytes(self._bytes, "little") for state in states]), np.uint8)
        return np.unpackbits(data, bitorder="little").reshape(len(states), -1)

    def _truths(self, mask: int, states: Any) -> tuple[Any, Any]:
        """The facts about the variables in a mask, and for each the states in which it holds."""
        own = self._bits([mask])[0][self._places[:, 0]].nonzero()[0]
        limits.reserve(len(states) * (10 * self._bytes + 3 * self._places[own].size), DOING)
        truths = (self._bits(states)[:, self._places[own]] == self._values[own]).all(axis=2)
        return self._facts[own], truths.T

    def _sample(self, factor: PackedFactor, words: int, negligible: float) -> tuple[Any, Any, Any]:
        """Deal a factor's states to the worlds: one each if there is room, and the rest by probability."""
        key, worlds = (factor, words, negligible), 64 * words
        if key not in self._samples:
            if len(self._samples) > REMEMBERED + 4 * len(self._task.factors):
                self._samples.clear()
            chances = np.array([weight / factor.total for weight in factor.weights])
            kept = chances >= min(negligible, chances.max() / 4)
            chances = chances * kept / chances[kept].sum()
            counts = kept.astype(np.int64) * (fits := kept.sum() <= worlds)
            counts += np.diff(np.rint(chances.cumsum() * (worlds - counts.sum())), prepend=0).astype(np.int64)
            used = counts.nonzero()[0]
            dealt = np.repeat(np.arange(len(used)), counts[used])[_shuffle(next(bits(factor.mask)), worlds)]
            facts, truths = self._truths(factor.mask, [factor.states[i] for i in used.tolist()])
            corrections = (chances[used] * worlds / counts[used])[dealt] if fits else np.ones(worlds)
            self._samples[key] = facts, _packed(truths[:, dealt]), corrections
        return self._samples[key]


def _harmless_first(operators: list[Operator], belief: PackedBelief) -> list[Operator]:
    """Put off the operators that would undo the precondition of another."""
    once = twice = 0
    for operator in operators:
        once, twice = once | operator.precondition.mask, twice | once & operator.precondition.mask

    def is_harmful(operator: Operator) -> bool:
        case = operator.case(belief.known, belief.uncertain)
        return case is None or bool(case.flips & (twice | once & ~operator.precondition.mask))

    return sorted(operators, key=is_harmful)


@cache
def _shuffle(seed: int, size: int) -> Any:
    return np.array(Random(seed).sample(range(size), size))


def _packed(truths: Any) -> Any:
    return np.packbits(np.ascontiguousarray(truths), axis=1, bitorder="little").view("<i8")


def _unpacked(words: list[int]) -> Any:
    return np.unpackbits(np.array(words, "<i8").view(np.uint8), bitorder="little")
