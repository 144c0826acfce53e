"""Sweeps beside Storm and beside separate solves, and gradients beside one solve.

The sweep is 1,000 values of REBOOT-PROB on sysadmin 1, in a new process, including reading the class.
Storm builds and checks one point. Every 50th point is compared with a solve of its own.
"""

import numpy as np

import madd
from benchmarks.harness import isolated, print_table, shared
from benchmarks.storm import storm

MODEL, NAME = "ippc2011:SysAdmin:1", "REBOOT-PROB"


def sweeping(count: int) -> tuple[float, float, float]:
    found = madd.sweep(madd.load(MODEL), {NAME: np.linspace(0, 1, count)})
    rows = range(0, count, 50)
    alone = [madd.solve(madd.load(MODEL, parameters=found.parameters(row))) for row in rows]
    gap = max(abs(found.values[row] - each.value) for row, each in zip(rows, alone))
    return found.seconds / count, min(each.seconds for each in alone), gap


def gradients():
    for name in (
        "ippc2011:SysAdmin:1",
        "ippc2011:GameOfLife:4",
        "ippc2011:Elevators:5",
        "ippc2014:Wildfire:1",
    ):
        mdp = madd.load(name)
        family = madd.load(name, leave_open=list(madd.sensitivities(mdp).parameters))
        found = min((madd.sensitivities(family) for _ in range(3)), key=lambda each: each.seconds)
        solve = min(madd.solve(mdp).seconds for _ in range(3))
        top = found.ranking()[0]
        low, high = (madd.solve(family.bind({top.name: top.at + step})).value for step in (-1e-7, 1e-7))
        yield (
            name,
            len(found.gradient),
            solve,
            found.seconds,
            found.seconds / solve,
            abs((high - low) / 2e-7 / top.derivative - 1),
        )


def main() -> None:
    isolated(sweeping, 16)  # compiles the kernels, once per installation
    (point, alone, gap), memory = isolated(sweeping, 1000)
    (_, peer), _ = isolated(storm, shared() / "peers/prism/sysadmin_1.prism")
    print_table(
        ["sweep, ms a point", "MB", "one solve, ms", "Storm, ms", "ratio to Storm", "greatest difference"],
        [(1e3 * point, memory, 1e3 * alone, 1e3 * peer, peer / point, gap)],
    )
    print_table(
        [
            "model",
            "parameters",
            "solve, s",
            "value and all derivatives, s",
            "ratio",
            "off finite differences by",
        ],
        gradients(),
    )
