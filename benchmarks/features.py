"""Every public feature, at a usual size and at ten times that, through Python and the command line.

`python -m benchmarks.features [WORD ...]` picks the features whose names have one of the words.

The inputs are those of `benchmarks/inputs.py`. Python times are the lesser of two runs in
one process, each with an empty knowledge base. Command-line times are of one whole process, start-up
included. The last table shows a first use after installing, when numba has nothing cached.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cpp
import madd
import viz
from benchmarks import inputs
from benchmarks.harness import fastest, print_table, shared

Case = tuple[str, str, Callable[[], Any], list[Any] | None]  # feature, size, Python call, command


def diagrams(size: int) -> Iterator[Case]:
    manager, rng = madd.Manager(), np.random.default_rng(size)
    x, y, z = (
        manager.variable(name, range(count)) for name, count in (("x", 20 * size), ("y", 32), ("z", 32))
    )

    def fresh() -> tuple[madd.ADD, madd.ADD]:
        return manager.from_numpy(rng.random((20 * size, 32)), x, y), manager.from_numpy(
            rng.random((32, 32)), y, z
        )

    f, g = fresh()
    h = f * g
    (shape, values), nodes = h.split(), f"{h.size:,} nodes"
    yield "ADD product and sum", nodes, lambda: madd.ADD.matmul(*fresh(), y), None
    yield "split", nodes, h.split, None
    yield "bind", nodes, lambda: shape.bind(values + rng.random()), None
    yield "expand", nodes, lambda: madd.KnowledgeBase().apply("*", f, g), None
    picture = manager.from_numpy(
        rng.integers(4, size=(2,) * (6 if size == 1 else 10)),
        *manager.variables(*"abcdefghij"[: 6 if size == 1 else 10]),
    )
    yield "draw a diagram as SVG", f"{picture.size} nodes", lambda: viz.to_svg(picture, max_nodes=1000), None


def written(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def readers(size: int, folder: Path) -> Iterator[Case]:
    count = 50 * size
    files = {kind: folder / f"plant{size}.{kind}" for kind in ("rddl", "pddl", "spudd")}
    files["rddl"].write_text(inputs.belts(count))
    files["pddl"].write_text(inputs.valves(count))
    madd.save(inputs.depot(size), files["spudd"])
    for kind, path in files.items():
        amount = f"{path.stat().st_size // 1024:,} kB" if kind == "spudd" else f"{count} objects"
        yield f"read {kind.upper()}", amount, lambda path=path: madd.load(path), ["info", path]
    plant, twin = madd.load(files["rddl"]), madd.load(files["rddl"], parameters={"JAM": 0.1})
    other = written(folder / f"twin{size}.rddl", inputs.belts(count, jam=0.1))
    small = written(folder / "small.rddl", inputs.belts(6))
    yield "compare", f"{count} objects", lambda: madd.compare(plant, twin), ["compare", files["rddl"], other]
    yield (
        "motifs and their report",
        f"{count} objects",
        lambda: viz.write_report(madd.compare(small, plant), folder / "out.html"),
        ["compare", small, files["rddl"], "--report", folder / "out.html"],
    )
    yield (
        "transfer from 6 objects",
        f"{count} objects",
        lambda: madd.compare(small, plant).transfer(),
        ["compare", small, files["rddl"], "--transfer"],
    )
    yield "to networkx", f"{count} objects", lambda: madd.load(files["rddl"]).to_networkx(), None
    yield (
        "approximate, with 2 s",
        f"{count} objects",
        lambda: madd.solve(plant, method=madd.ApproximateEngine(seconds=2)),
        ["solve", files["rddl"], "--method", "approximate", "--time-limit", 2],
    )
    quay = written(folder / f"quay{size}.pddl", inputs.crates(20 * size))
    yield (
        "search for a sure goal",
        f"{20 * size} objects",
        lambda: madd.solve(quay, objective="goal-probability"),
        ["solve", quay, "--objective", "goal-probability"],
    )
    yield (
        "simulate 1,000 episodes",
        f"{count} objects",
        lambda: madd.simulate(plant, "noop"),
        ["simulate", files["rddl"], "--action", "noop"],
    )
    yield (
        "draw a model",
        f"{count} objects",
        lambda: viz.to_svg(plant),
        ["draw", files["rddl"], folder / "out.svg"],
    )
    plan = " ".join(f"grease turn(v{i})" for i in range(count))
    blind = partial(cpp.load, files["pddl"])
    yield (
        "verify a plan",
        f"{2 * count} steps",
        lambda: blind().probability(plan),
        ["cpp", "verify", files["pddl"], "--plan", plan],
    )
    yield (
        "find a plan",
        f"{2 * count} steps",
        lambda: cpp.plan(blind(), threshold=0.9),
        ["cpp", "plan", files["pddl"], "--threshold", 0.9],
    )


def solvers(size: int, folder: Path) -> Iterator[Case]:
    family, path, kb = inputs.depot(size), folder / f"plant{size}.spudd", folder / f"abr{size}.db"
    states = f"{family.states:,} states"
    slot = next(name for name in madd.open_slots(madd.load(path)).parameters if name.startswith("P("))
    yield "build", states, lambda: inputs.depot(size), None
    yield "solve", states, lambda: madd.solve(family), ["solve", path]
    yield (
        "solve, discounted",
        states,
        lambda: madd.solve(family, horizon=np.inf, discount=0.99),
        ["solve", path, "--horizon", "inf", "--discount", 0.99],
    )
    madd.solve(family, kb=madd.KnowledgeBase(kb))
    madd.solve(madd.load(path), kb=madd.KnowledgeBase(kb))
    yield (
        "solve from a knowledge base",
        states,
        lambda: madd.solve(family, kb=madd.KnowledgeBase(kb)),
        ["solve", path, "--kb", kb],
    )
    policy = madd.solve(family).policy
    yield (
        "evaluate a policy",
        states,
        lambda: madd.evaluate(family, policy),
        ["evaluate", path, "--action", "wait"],
    )
    yield (
        "save a policy",
        states,
        lambda: policy.save(folder / "policy.json"),
        ["solve", path, "--policy", folder / "policy.json"],
    )
    yield (
        "convert to PRISM",
        states,
        lambda: madd.save(family, folder / "out.prism"),
        ["convert", path, folder / "out.prism"],
    )
    yield (
        "sweep 100 points",
        states,
        lambda: madd.sweep(family, {"busy": np.linspace(0, 1, 100)}),
        ["sweep", path, "--vary", f"{slot}=0:1:100"],
    )
    yield "sensitivities", states, lambda: madd.sensitivities(family), ["sensitivities", path]


def checkers(size: int, folder: Path) -> Iterator[Case]:
    path, states = (
        written(folder / f"printer{size}.prism", inputs.printer(500 * size)),
        f"{100_000 * size:,} states",
    )
    time = 'R{"time"}min=? [ F left=0 ]'
    for feature, wanted in (("PRISM reward", time), ("PRISM step bound", "Pmax=? [ F<=300 broken ]")):
        yield (
            feature,
            states,
            partial(madd.solve, path, property=wanted),
            ["solve", path, "--property", wanted],
        )
    yield (
        "PRISM sweep, 20 points",
        states,
        lambda: madd.sweep(path, {"crash": np.linspace(0.01, 0.2, 20)}, property=time),
        ["sweep", path, "--property", time, "--vary", "crash=0.01:0.2:20"],
    )
    ring, sure = written(folder / f"lamps{size}.prism", inputs.lamps(30 * size)), 'Pmax=? [ F "lit" ]'
    yield (
        "PRISM on BDDs",
        f"{30 * size} modules",
        lambda: madd.solve(ring, property=sure),
        ["solve", ring, "--property", sure],
    )


def everyday(size: int, folder: Path) -> Iterator[Case]:
    count = 1000 * size
    states, lake, arrays = f"{count:,} states", inputs.reservoir(count), inputs.wear(100 * count)
    yield "build and solve with Poisson", states, lambda: madd.solve(inputs.reservoir(count)), None
    yield "solve arrays", f"{100 * count:,} states", lambda: madd.solve(madd.from_arrays(*arrays, 0.99)), None
    path = folder / f"plant{size}.spudd"
    yield (
        "average reward",
        states,
        lambda: madd.solve(lake, objective="average-reward"),
        ["solve", path, "--objective", "average-reward", "--horizon", "inf"],
    )
    policy = madd.solve(lake).policy
    yield "long-run distribution", states, lambda: madd.long_run(lake, policy), None
    yield "policy as rules", states, lambda: madd.solve(lake).policy.rules(), ["solve", path, "--rules"]
    yield "policy as a table", states, policy.to_frame, ["solve", path, "--csv", folder / "out.csv"]
    yield (
        "draw a policy",
        states,
        lambda: viz.to_svg(policy),
        ["draw", path, folder / "out.svg", "--show", "policy"],
    )
    yield "minimize", states, lambda: madd.minimize(lake), ["minimize", path]


def logic(size: int, folder: Path) -> Iterator[Case]:
    count = 1000 * size
    path = written(folder / f"walk{size}.json", inputs.walk(count))
    formula = "[a](B{a a}(p) >= 1/4) | K <a>p"
    yield (
        "check an explicit model",
        f"{count:,} states",
        lambda: cpp.load(path).check(formula),
        ["cpp", "check", path, formula],
    )
    steps = 3 * size
    chain = " & ".join(f"B{{{'a ' * k}}}(p) >= {k}/{steps + 1}" for k in range(1, steps + 1))
    yield "decide", f"{steps} terms", lambda: cpp.decide(chain), ["cpp", "decide", chain]
    nested = " & ".join(f"[a{k}](B(p) >= 1/2)" for k in range(10 * size))
    yield "reduce", f"{10 * size} boxes", lambda: cpp.reduce(nested), ["cpp", "reduce", nested]
    facts = [f"p{k}" for k in range(2 * size)]
    union = f"B({' | '.join(facts)}) <= {' + '.join(f'B({fact})' for fact in facts)}"
    yield "prove the union bound", f"{2 * size} events", lambda: cpp.prove(union), ["cpp", "prove", union]


def whole(command: list[Any], **environment: str) -> float:
    arguments = [Path(sys.executable).with_name("madd"), *map(str, command)]
    return fastest(
        lambda: subprocess.run(arguments, check=True, capture_output=True, env=os.environ | environment), 1
    )


def afresh(call: Callable[[], Any]) -> None:
    with madd.KnowledgeBase().in_use():
        call()


def rows(folder: Path, words: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    def cases(size: int) -> Iterator[Case]:
        yield from diagrams(size)
        for suite in (readers, solvers, checkers, everyday, logic):
            yield from suite(size, folder)

    for usual, large in zip(cases(1), cases(10)):
        if words and not any(word in usual[0] for word in words):
            continue
        python = [fastest(lambda case=case: afresh(case[2]), 2) for case in (usual, large)]
        commands = [whole(case[3]) if case[3] else None for case in (usual, large)]
        yield usual[0], f"{usual[1].split()[0]}; {large[1]}", *python, python[1] / python[0], *commands


def first_use() -> Iterator[tuple[Any, ...]]:
    for command in (
        ["solve", "ippc2011:SysAdmin:1"],
        ["solve", "ippc2011:GameOfLife:4"],
        ["solve", str(shared() / "corpus/spudd/spudd362/factory.dat")],
        ["solve", "example:uplink", "--set", "N=300,CHARGE=1000", "--property", "energy"],
        [
            "cpp",
            "plan",
            str(shared() / "corpus/cpp/pcpces/dispose/instances/p_12_3.pddl"),
            "--threshold",
            "0.9",
        ],
        ["sweep", "ippc2011:SysAdmin:1", "--vary", "REBOOT-PROB=0:1:32", "--gradient"],
    ):
        with tempfile.TemporaryDirectory() as cache:
            yield (
                " ".join(Path(word).name for word in command),
                *(whole(command, NUMBA_CACHE_DIR=cache) for _ in range(2)),
            )


def main(*words: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        columns = ["feature", "usual; large", "Python, s", "large, s", "growth", "command, s", "large, s"]
        print_table(columns, rows(Path(folder), words))
    if not words:
        print_table(["madd ...", "first time, s", "later, s"], first_use())


if __name__ == "__main__":
    main(*sys.argv[1:])
