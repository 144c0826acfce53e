"""Finding conformant probabilistic plans, beside the recorded figures of Probabilistic-FF and pCPCES.

Each problem gets a new process. Our time is CPU seconds for reading the files, searching, shortening and
checking the plan exactly. It includes loading compiled loops where that happens, but not starting Python or
importing cpp, and the compiled loops are cached beforehand. The peers were not run here: Probabilistic-FF's
figures were recorded on a machine like this one, and pCPCES's are those that its authors published.

Against Probabilistic-FF, preconditions must be certain, and the limits are 15 s and 2 GB. Against pCPCES,
the threshold is 0.9 and the limit 60 s. The last table sums up the problems with known optimal answers.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, NamedTuple

from benchmarks.harness import geometric_mean, isolated, print_table, shared, table
from cpp import load, plan
from madd import limits
from madd.runtime.kernels import expect_heavy_use
from tests.planning.problems import bombs, sweep, tools, workshop

MEGABYTES = 2_000


class Run(NamedTuple):
    status: str
    length: int | None
    probability: Fraction | None
    optimal: bool
    seconds: float
    megabytes: float = 0


def measure(file: str, preconditions: Any, options: dict[str, Any]) -> Run:
    start = process_time()
    model = load(shared() / "corpus" / file, preconditions=preconditions)
    with limits(options.pop("seconds", None), MEGABYTES):
        found = plan(model, **options)
    length = len(found.plan or ()) if found.status == "found" else None
    return Run(found.status, length, found.probability, found.optimal, process_time() - start)


def run(file: str, preconditions: str, **options: Any) -> Run:
    found, megabytes = isolated(measure, file, preconditions, options)
    return found._replace(megabytes=megabytes)


def against_probabilistic_ff() -> None:
    pairs: list[tuple[dict[str, str], Run]] = []

    def lines() -> Iterator[tuple[Any, ...]]:
        for row in table("peers/probabilistic-ff.csv"):
            pairs.append((row, ours := run(row["file"], "certain", threshold=row["threshold"], seconds=15)))
            theirs = row["plan_length"] or row["outcome"], row["cpu_seconds"]
            yield row["file"], row["threshold"], *theirs, *cells(ours)

    print_table(["problem", "threshold", "recorded steps", "recorded s", "steps", "s", "MB"], lines())
    solved = [(row, ours) for row, ours in pairs if row["outcome"] == "plan"]
    failed = [ours.status for row, ours in pairs if row["outcome"] != "plan"]
    both = [(row, ours) for row, ours in solved if ours.length is not None]
    slow = [(row, ours) for row, ours in both if float(row["cpu_seconds"]) > 1]
    speed = geometric_mean([float(row["cpu_seconds"]) / ours.seconds for row, ours in slow])
    print(f"Where Probabilistic-FF has a plan, so do we in {len(both)} of {len(solved)} rows.")
    print(
        f"Of its {len(failed)} failures, {failed.count('found')} get a plan and {failed.count('none')} a refutation."
    )
    print(
        f"On the {len(slow)} rows where it needs over a second, we are {speed:.1f} times as fast (geometric mean)."
    )
    for name, chosen in (("these rows", slow), ("all its rows", both)):
        theirs = mean(int(row["plan_length"]) for row, _ in chosen)
        print(
            f"Mean steps on {name}: {mean(ours.length or 0 for _, ours in chosen):.1f} against {theirs:.1f}."
        )
    print()


def against_pcpces() -> None:
    runs = []

    def lines() -> Iterator[tuple[Any, ...]]:
        for row in table("peers/pcpces.csv"):
            runs.append(run(row["file"], "lose", threshold="0.9", seconds=60))
            yield row["file"], row["plan_length"], row["published_seconds"], *cells(runs[-1])

    print_table(["problem", "published steps", "published s", "steps", "s", "MB"], lines())
    print(f"Solved: {sum(each.status == 'found' for each in runs)} of {len(runs)}.\n")


def optimal_answers() -> Iterator[tuple[Any, ...]]:
    for name, column in (("horizon", "best_probability"), ("shortest", "shortest_plan")):
        times, ratios, right = [], [], 0
        for row in table(f"reference/cpp-{name}.csv"):
            asked = (
                {"horizon": int(row[name])} if name in row else {"threshold": row["threshold"], name: True}
            )
            ours = measure(row["file"], "lose", asked | {"seconds": 60})
            right += ours.optimal and Fraction(row[column]) == (
                ours.probability if name in row else ours.length
            )
            times.append(ours.seconds)
            if name == "shortest":
                default = measure(row["file"], "lose", {"threshold": row["threshold"]}).length or 0
                ratios.append(max(default, 1) / max(int(row[column]), 1))
        yield name, len(times), right, geometric_mean(times), max(times), mean(ratios) if ratios else None


def shared_resources() -> Iterator[tuple[Any, ...]]:
    families = {
        "bombs": bombs,
        "bombs, unsure dunks": partial(bombs, success="0.9"),
        "workshop": workshop,
        "tools": tools,
    }
    texts = {
        f"{name}, {count:,} goals": make(count) for name, make in families.items() for count in (1000, 4000)
    }
    for side, count, greedy in product((5, 6), (2, 3), (False, True)):
        texts[f"side {side}, {count} objects{', any that is there' * greedy}"] = sweep(side, count, greedy)
    with TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(file := f"{folder}/problem.pddl").write_text(text)
            yield name, *cells(run(file, "lose", threshold="0.9", seconds=60))


def cells(ours: Run) -> tuple[Any, ...]:
    return ours.status if ours.length is None else ours.length, ours.seconds, ours.megabytes


def main() -> None:
    expect_heavy_use()
    for file in ("grid-aips98/2-25", "safe/uni-70-25"):  # compile the loops
        measure(f"cpp/pff/det/{file}", "certain", {"threshold": "0.5"})
    print_table(["problem at threshold 0.9", "steps", "s", "MB"], shared_resources())
    against_probabilistic_ff()
    against_pcpces()
    columns = [
        "request",
        "problems",
        "right and proved",
        "mean s (geometric)",
        "most s",
        "default / shortest",
    ]
    print_table(columns, optimal_answers())
