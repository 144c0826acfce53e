"""Competition instances beside Storm's sparse engine, for every model in peers/prism.

Ours is reading the RDDL plus solving, with an empty knowledge base. Storm's is building plus checking,
without parsing. Each runs in a new process, once; imports are left out of both. Storm gets 90 seconds,
and where it needs more the ratio is a lower bound.
"""

import math
from pathlib import Path
from time import perf_counter

import madd
from benchmarks.harness import geometric_mean, isolated, print_table, shared, table
from madd.runtime.clock import Stopwatch

TIMEOUT = 90


def storm(path: Path) -> tuple[float, float]:
    """The value at horizon 40, and the seconds to build and check."""
    import stormpy

    program = stormpy.parse_prism_program(str(path))
    properties = stormpy.parse_properties("Rmax=? [C<=40]", program)
    start = perf_counter()
    model = stormpy.build_model(program, properties)
    value = stormpy.model_checking(model, properties[0]).get_value(model.initial_states[0])
    return value, perf_counter() - start


def ours(model: str | Path, method: str = "meta") -> tuple[float, float, float]:
    """The value at the start or else the mean, and the seconds to read and to solve."""
    load, solve = madd.load, madd.solve
    watch = Stopwatch()
    mdp = load(model)
    read = watch.seconds
    found = solve(mdp, method=method)
    return found.mean if found.value is None else found.value, read, found.seconds


def agree(*values: float) -> None:
    if max(values) - min(values) > 2e-6:
        raise SystemExit(f"the solvers disagree: {values}")


def main() -> None:
    instances = {row["name"]: row["model"] for row in table("reference/ippc.csv")}
    isolated(ours, instances["game_of_life_4"])  # compiles the kernels, once per installation
    hard = []

    def rows():
        for path in sorted((shared() / "peers/prism").glob("*.prism")):
            (value, read, solve), memory = isolated(ours, instances[path.stem])
            theirs, their_memory = isolated(storm, path, timeout=TIMEOUT)
            their_value, seconds = theirs or (value, float(TIMEOUT))
            agree(value, their_value)
            ratio = seconds / (read + solve)
            hard.extend([ratio] * (seconds > 0.5))
            shown = (seconds, ratio) if theirs else (f"over {TIMEOUT}", f"over {math.floor(ratio)}")
            yield path.stem, read + solve, *shown, memory, their_memory

    print_table(["instance", "madd, s", "Storm, s", "ratio", "madd, MB", "Storm, MB"], rows())
    print(
        f"Where Storm needs over 0.5 s: {geometric_mean(hard):.0f}x in geometric mean, at least {min(hard):.0f}x."
    )
