"""How the time to draw grows with the size of the picture.

Diagrams are random tables over Boolean variables, which have far more crossings than those of real models.
Transition systems are random, with two actions of two outcomes, and a third of their states possible.
Limits on size are lifted, except in the last row. Each time is the least of three runs in one process, so
it leaves out importing matplotlib. "draw" lays out and builds the figure; the other columns also write it.
"""

import io
import random
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

import cpp
import madd
import viz
from benchmarks.harness import fastest, print_table


def random_diagram(bits: int) -> madd.ADD:
    manager = madd.Manager()
    variables = manager.variables(*(f"x{i}" for i in range(bits)))
    return manager.from_numpy(np.random.default_rng(0).choice(3, [2] * bits, p=[0.8, 0.1, 0.1]), *variables)


def random_system(size: int) -> cpp.Model:
    rng, states = random.Random(0), [f"s{i}" for i in range(size)]
    moves = {s: {a: dict.fromkeys(rng.sample(states, 2), 0.5) for a in "ab"} for s in states}
    return cpp.Model.explicit(dict.fromkeys(rng.sample(states, size // 3), Fraction(1, size // 3)), {}, moves)


def row(kind: str, size: int, thing: Any, **options: Any) -> list[Any]:
    return [
        kind,
        size,
        fastest(lambda: viz.draw(thing, **options)),
        fastest(lambda: viz.to_svg(thing, **options)),
        fastest(lambda: viz.draw(thing, **options).savefig(io.BytesIO(), format="png")),
    ]


def rows() -> Iterator[list[Any]]:
    for f in map(random_diagram, (7, 9, 11, 12, 14)):
        yield row("diagram", f.size, f, max_nodes=10_000)
    for size in (10, 20, 40, 80):
        yield row("belief bubble", size, random_system(size), max_states=2 * size)
    f = random_diagram(20)
    yield row("summary of a diagram", f.size, f)


def main() -> None:
    print_table(["picture", "nodes or states", "draw (s)", "SVG (s)", "PNG (s)"], rows())
