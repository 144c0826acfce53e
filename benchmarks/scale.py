"""The competition instances that can be solved exactly, and every PPDDL reference problem.

Reading plus solving, each in a new process with an empty knowledge base. Values are checked against the
reference tables where those have them.
"""

import madd
from benchmarks.harness import isolated, print_table, shared, table
from benchmarks.storm import agree, ours
from madd.runtime.clock import Stopwatch

INSTANCES = {
    "ippc2011:SysAdmin": 2,
    "ippc2011:GameOfLife": 6,
    "ippc2011:Elevators": 10,
    "ippc2011:Navigation": 10,
    "ippc2011:SkillTeaching": 10,
    "ippc2011:CrossingTraffic": 6,
    "ippc2011:CooperativeRecon": 2,
    "ippc2014:AcademicAdvising": 2,
    "ippc2014:Tamarisk": 1,
    "ippc2014:TriangleTireworld": 6,
    "ippc2014:Wildfire": 2,
}


def competition():
    known = {row["model"]: float(row["value"]) for row in table("reference/ippc.csv")}
    for domain, count in INSTANCES.items():
        runs = {f"{domain}:{k}": isolated(ours, f"{domain}:{k}") for k in range(1, count + 1)}
        for name in runs.keys() & known.keys():
            agree(runs[name][0][0], known[name])
        seconds = [read + solve for (_, read, solve), _ in runs.values()]
        yield (
            domain,
            f"1-{count}" if count > 1 else "1",
            sum(seconds),
            max(seconds),
            max(memory for _, memory in runs.values()),
        )


def towards_goal(file: str, objective: str) -> tuple[float, float]:
    load, solve = madd.load, madd.solve
    watch = Stopwatch()
    return solve(load(shared() / "corpus" / file), objective=objective).value, watch.seconds


def ppddl():
    for objective in ("goal-probability", "goal-steps"):
        runs = []
        for row in table("reference/ppddl.csv"):
            if expected := row[objective.replace("-", "_")]:
                (value, seconds), memory = isolated(towards_goal, row["file"], objective)
                agree(value, float(expected))
                runs.append((seconds, memory, row["file"]))
        yield (
            objective,
            len(runs),
            sum(run[0] for run in runs),
            max(runs)[0],
            max(runs)[2],
            max(run[1] for run in runs),
        )


def main() -> None:
    print_table(["domain", "instances", "all, s", "slowest, s", "most MB"], competition())
    print_table(["PPDDL objective", "problems", "all, s", "slowest, s", "slowest", "most MB"], ppddl())
