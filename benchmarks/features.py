"""Every public feature, at a usual size and at ten times that, through Python and the command line.

Inputs are generated here, and no other suite or test uses them. Python times are the lesser of two runs in
one process, each with an empty knowledge base. Command-line times are of one whole process, start-up
included. The last table shows a first use after installing, when numba has nothing cached.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import cpp
import madd
import viz
from benchmarks.harness import fastest, print_table, shared

Case = tuple[str, str, Callable[[], Any], list[Any] | None]  # feature, size, Python call, command

RDDL = """
domain belts {{
  types {{ belt : object; }};
  pvariables {{
    JAM : {{ non-fluent, real, default = 0.07 }};
    FEEDS(belt, belt) : {{ non-fluent, bool, default = false }};
    moving(belt) : {{ state-fluent, bool, default = true }};
    clear(belt) : {{ action-fluent, bool, default = false }};
  }};
  cpfs {{
    moving'(?b) = if (clear(?b)) then KronDelta(true)
      else Bernoulli(moving(?b) * (1 - JAM * (1 + [sum_{{?c : belt}} (FEEDS(?b, ?c) ^ ~moving(?c))])));
  }};
  reward = sum_{{?b : belt}} [moving(?b) - 0.4 * clear(?b)];
}}
non-fluents line {{ domain = belts; objects {{ belt : {{ {belts} }}; }}; non-fluents {{ {links} }}; }}
instance plant {{ domain = belts; non-fluents = line; max-nondef-actions = 1; horizon = 30; discount = 1.0; }}
"""
PDDL = """
(define (domain valves) (:requirements :probabilistic-effects :conditional-effects :typing)
  (:types valve) (:predicates (shut ?v - valve) (greased))
  (:action grease :effect (greased))
  (:action turn :parameters (?v - valve) :precondition (greased)
    :effect (and (probabilistic 0.9999 (shut ?v)) (not (greased)))))
(define (problem plant) (:domain valves) (:objects {valves} - valve)
  (:init {chances}) (:goal (forall (?v - valve) (shut ?v))))
"""


def depot(size: int) -> madd.MDP:
    """Two stocks under random demand, with about 1,000 * size states."""
    model = madd.Builder("depot", horizon=30)
    busy = model.parameter("busy", 0.6)
    stocks = [model.integer("crates", 0, 40 * size - 1), model.integer("drums", 0, 24)]
    for stock, top in zip(stocks, (40 * size - 1, 24)):
        model.always({stock: (stock - model.chance(busy)).maximum(0)})
        model.action(f"order{top}", {stock: (stock + 3).minimum(top)}, cost=1.5)
        model.reward((stock > 0) - 0.01 * stock)
    model.action("wait")
    model.initial(stocks[0] >= 0)
    return model.build()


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
    yield "draw a diagram as SVG", f"{picture.size} nodes", lambda: viz.to_svg(picture), None


def readers(size: int, folder: Path) -> Iterator[Case]:
    count = 50 * size
    belts, valves = [f"b{i}" for i in range(count)], [f"v{i}" for i in range(count)]
    links = " ".join(f"FEEDS({a}, {b});" for a, b in pairwise(belts))
    files = {kind: folder / f"plant{size}.{kind}" for kind in ("rddl", "pddl", "spudd")}
    files["rddl"].write_text(RDDL.format(belts=", ".join(belts), links=links))
    files["pddl"].write_text(
        PDDL.format(
            valves=" ".join(valves), chances=" ".join(f"(probabilistic 0.3 (shut {v}))" for v in valves)
        )
    )
    madd.save(depot(size), files["spudd"])
    for kind, path in files.items():
        amount = f"{path.stat().st_size // 1024:,} kB" if kind == "spudd" else f"{count} objects"
        yield f"read {kind.upper()}", amount, lambda path=path: madd.load(path), ["info", path]
    plant, twin = madd.load(files["rddl"]), madd.load(files["rddl"], parameters={"JAM": 0.1})
    other = folder / f"twin{size}.rddl"
    other.write_text(files["rddl"].read_text().replace("0.07", "0.1"))
    yield "compare", f"{count} objects", lambda: madd.compare(plant, twin), ["compare", files["rddl"], other]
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
    plan = " ".join(f"grease turn({v})" for v in valves)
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
    family, path, kb = depot(size), folder / f"plant{size}.spudd", folder / f"abr{size}.db"
    states = f"{family.states:,} states"
    slot = next(name for name in madd.open_slots(madd.load(path)).parameters if name.startswith("P("))
    yield "build", states, lambda: depot(size), None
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


def logic(size: int, folder: Path) -> Iterator[Case]:
    count, path = 1000 * size, folder / f"walk{size}.json"
    transitions = {
        f"s{i}": {"a": {f"s{(i + 1) % count}": "2/3", f"s{7 * i % count}": "1/3"}} for i in range(count)
    }
    labels = {f"s{i}": ["p"] for i in range(0, count, 3)}
    path.write_text(
        json.dumps(
            {
                "belief": {f"s{i}": f"1/{count}" for i in range(count)},
                "labels": labels,
                "transitions": transitions,
            }
        )
    )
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


def whole(command: list[Any], **environment: str) -> float:
    arguments = [Path(sys.executable).with_name("madd"), *map(str, command)]
    return fastest(
        lambda: subprocess.run(arguments, check=True, capture_output=True, env=os.environ | environment), 1
    )


def afresh(call: Callable[[], Any]) -> None:
    with madd.KnowledgeBase().in_use():
        call()


def rows(folder: Path) -> Iterator[tuple[Any, ...]]:
    def cases(size: int) -> Iterator[Case]:
        for suite in (diagrams(size), readers(size, folder), solvers(size, folder), logic(size, folder)):
            yield from suite

    for usual, large in zip(cases(1), cases(10)):
        python = [fastest(lambda case=case: afresh(case[2]), 2) for case in (usual, large)]
        commands = [whole(case[3]) if case[3] else None for case in (usual, large)]
        yield usual[0], f"{usual[1].split()[0]}; {large[1]}", *python, python[1] / python[0], *commands


def first_use() -> Iterator[tuple[Any, ...]]:
    for command in (
        ["solve", "ippc2011:SysAdmin:1"],
        ["solve", "ippc2011:GameOfLife:4"],
        ["solve", str(shared() / "corpus/spudd/spudd362/factory.dat")],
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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        columns = ["feature", "usual; large", "Python, s", "large, s", "growth", "command, s", "large, s"]
        print_table(columns, rows(Path(folder)))
    print_table(["madd ...", "first time, s", "later, s"], first_use())
