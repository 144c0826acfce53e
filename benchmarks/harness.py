"""Timing, isolation and tables for all suites."""

import csv
import math
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any


def shared() -> Path:
    if "MADD_SHARED" not in os.environ:
        sys.exit("set MADD_SHARED to the folder that holds corpus/, reference/ and peers/")
    return Path(os.environ["MADD_SHARED"])


def table(name: str) -> list[dict[str, str]]:
    """The rows of a table in the shared folder, such as "reference/ippc.csv"."""
    with (shared() / name).open(newline="") as file:
        return list(csv.DictReader(file))


def fastest(work: Callable[[], Any], runs: int = 3) -> float:
    """The least wall time of some runs."""
    times = []
    for _ in range(runs):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def isolated(function: Callable[..., Any], *arguments: Any, timeout: float = 600) -> tuple[Any, float]:
    """What a module-level function returns in a new process, and that process's peak MB; None at the timeout."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_measured, (function, arguments)).get(timeout)
        except multiprocessing.TimeoutError:
            return None, math.nan


def _measured(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, float]:
    result = function(*arguments)
    # Unlike ru_maxrss, VmHWM starts afresh at exec, and so leaves out the parent's peak.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return result, int(peak) / 1024


def geometric_mean(ratios: Sequence[float]) -> float:
    return math.exp(sum(map(math.log, ratios)) / len(ratios))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(columns) + " |\n|" + "---|" * len(columns), flush=True)
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)
    print()


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)
