"""What a knowledge base's file saves a new process.

Each row solves a second model in a new process, with an empty file and with one that a first model has
filled. Times are `Solution.seconds`, which includes reading and writing the file but not imports; each is
the least of three runs on a fresh copy of the file. The share reused is that of the ABRs which the second
model computes when the file is empty. A copy has other names, and its variables, values, actions and
reward terms in another order.
"""

import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import madd
from benchmarks.harness import isolated, print_table, shared
from madd.meta.diagram import combine
from madd.meta.numbers import divide
from madd.model.dbn import DBN, unchanged
from madd.model.distribution import Distribution
from madd.similarity.matching.renaming import Renaming, renamed

RUNS = 3


def copy_of(mdp: madd.MDP) -> madd.MDP:
    rng = random.Random(0)

    def shuffled(items: Any) -> tuple[Any, ...]:
        return tuple(rng.sample(items, len(items)))

    variables = {x: madd.Variable(f"v{i}", x.values, i) for i, x in enumerate(shuffled(mdp.variables))}
    actions = {action.name: f"a{i}" for i, action in enumerate(mdp.actions)}
    copy = renamed(mdp, Renaming(variables, {x: shuffled(range(x.arity)) for x in variables}, actions))
    return replace(copy, actions=shuffled(copy.actions), reward=shuffled(copy.reward))


def with_action_replaced(mdp: madd.MDP, name: str) -> madd.MDP:
    """The model in which this action does nothing half of the time, for each variable apart."""

    def unreliable(x: madd.Variable, table: madd.Diagram) -> madd.Diagram:
        def mixed(each: Distribution, kept: Distribution) -> Distribution:
            return Distribution((i, divide(p, 2)) for i, p in (*each.items(), *kept.items()))

        return combine(mixed, table, unchanged(x))

    old = mdp.action(name)
    new = replace(old, transition=DBN({x: unreliable(x, t) for x, t in old.transition.effects.items()}))
    return replace(mdp, actions=tuple(new if action is old else action for action in mdp.actions))


def _solve(mdp: madd.MDP, path: Path) -> tuple[float, int, float]:
    found = madd.solve(mdp, kb=madd.KnowledgeBase(path))
    return found.seconds, found.abr.computed, found.mean if found.value is None else found.value


def _row(label: str, first: madd.MDP, second: madd.MDP) -> list[Any]:
    with TemporaryDirectory() as folder:
        filled, work = Path(folder, "filled"), Path(folder, "work")
        _solve(first, filled)
        colds, warms = [], []
        for _ in range(RUNS):
            work.unlink(missing_ok=True)
            colds.append(isolated(_solve, second, work)[0])
            shutil.copy(filled, work)
            warms.append(isolated(_solve, second, work)[0])
        stored, added = filled.stat().st_size, work.stat().st_size - filled.stat().st_size
    (cold, needed, value), (warm, computed, same) = min(colds), min(warms)
    assert abs(value - same) <= 2e-6, (value, same)
    share = f"{1 - computed / needed:.0%}"
    return [label, needed, computed, share, stored, added, cold, warm, cold - warm, cold / warm]


def _rows() -> Iterator[list[Any]]:
    life = {number: madd.load(f"ippc2011:GameOfLife:{number}") for number in (4, 5, 6)}
    yield _row("game of life 4, then 5", life[4], life[5])
    yield _row("game of life 4, then 6", life[4], life[6])
    yield _row("game of life 4, then a copy of 5", life[4], copy_of(life[5]))
    folder = shared() / "corpus/spudd/agrum"
    factory = madd.load(folder / "factoryB.dat")
    yield _row("factoryB, then a copy", factory, copy_of(factory))
    for name in ("shapea", "glue"):
        yield _row(f"factoryB, then with {name} replaced", factory, with_action_replaced(factory, name))
    for name in ("factory1B", "tiny-factory"):
        other = madd.load(folder / f"{name}.dat")
        yield _row(f"factoryB, then {name} ({madd.compare(factory, other).verdict})", factory, other)


def main() -> None:
    counts = "ABRs needed", "computed", "share reused", "bytes stored", "bytes added"
    print_table(("models", *counts, "empty file (s)", "filled (s)", "saved (s)", "speed-up"), _rows())
