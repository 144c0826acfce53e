"""SPUDD files by replay, beside first-order value iteration on CUDD and beside Storm.

Solve times, without reading: the least of three runs (one where a run takes over two seconds), each in a
new process with an empty knowledge base. Storm's is building plus checking. Then one ABR's replay beside
CUDD's apply on the same operands, and a whole small `madd solve` beside importing NumPy.
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import madd
from benchmarks.harness import fastest, isolated, print_table, shared
from benchmarks.storm import agree, ours, storm

COMPETITION = ["sysadmin", "game_of_life", "elevators"]
FACTORIES = [
    *(f"spudd362/factory{each}.dat" for each in ("", "0", "2", "3")),
    *(f"agrum/factory{each}.dat" for each in ("B", "1", "1B", "2B", "3B")),
]


def best_of(function, *arguments):
    """The value, the least seconds and the peak memory of a few isolated runs."""
    runs = [isolated(function, *arguments)]
    while len(runs) < 3 and runs[0][0][-1] < 2:
        runs.append(isolated(function, *arguments))
    return runs[0][0][0], min(result[-1] for result, _ in runs), max(memory for _, memory in runs)


def solving():
    corpus = shared() / "corpus/spudd"
    models = [
        (f"{name} 1", corpus / f"ippc2011/{name}_inst_mdp__1.spudd", f"{name}_1.prism")
        for name in COMPETITION
    ]
    for name, path, prism in models + [(each, corpus / each, None) for each in FACTORIES]:
        value, seconds, memory = best_of(ours, path)
        baseline, slower, more = best_of(ours, path, "first-order")
        peer = best_of(storm, shared() / "peers/prism" / prism) if prism else None
        agree(value, baseline, peer[0] if peer else value)
        beside = (peer[1], peer[1] / seconds, peer[2]) if peer else (None,) * 3
        yield name, seconds, memory, slower, slower / seconds, more, *beside


def replaying():
    rng = np.random.default_rng(0)
    for bits, leaves in ((17, None), (20, None), (20, 40)):
        manager = madd.Manager()
        variables = manager.variables(*(f"x{i}" for i in range(bits)))
        tables = (
            rng.random(leaves or 2**bits).take(rng.integers(leaves or 2**bits, size=(2,) * len(half)))
            for half in (variables[::2], variables[1::2])
        )
        f, g = (
            manager.from_numpy(table, *half) for table, half in zip(tables, (variables[::2], variables[1::2]))
        )
        start = perf_counter()
        result = f * g  # timed once, since CUDD's cache would answer a second time
        apply = perf_counter() - start
        abr, vectors = madd.KnowledgeBase().apply("*", f, g), (f.split()[1], g.split()[1])
        replay = fastest(lambda abr=abr, vectors=vectors: abr(*vectors), 20)
        if abr.result.bind(abr(*vectors)) != result:
            raise SystemExit("replay and apply disagree")
        yield abr.result.size, abr.result.slots, 1e3 * apply, 1e3 * replay, apply / replay


def starting():
    def whole(*command):
        return fastest(lambda: subprocess.run(command, check=True, capture_output=True), 10)

    numpy = whole(sys.executable, "-c", "import numpy")
    for model in (
        "example:greenhouse",
        shared() / "corpus/spudd/ippc2011/sysadmin_inst_mdp__1.spudd",
        "ippc2011:SysAdmin:1",
    ):
        seconds = whole(Path(sys.executable).with_name("madd"), "solve", model)
        yield Path(model).name, seconds, numpy, seconds / numpy


def main() -> None:
    isolated(ours, shared() / "corpus/spudd" / FACTORIES[0])  # compiles the kernels, once per installation
    print_table(
        ["model", "madd, s", "MB", "first-order, s", "ratio", "MB", "Storm, s", "ratio", "MB"], solving()
    )
    print_table(["result nodes", "slots", "CUDD's apply, ms", "replay, ms", "ratio"], replaying())
    print_table(["whole process of `madd solve`", "s", "`import numpy`, s", "ratio"], starting())
