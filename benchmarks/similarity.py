"""How well the score finds a model's relatives, what transfer and reuse win, and how fast models are matched.

A disguise is a copy with new names and with variables, values, actions and terms shuffled. Every time is the
least of three runs, each with an empty store of expansions. Reading is `madd.load` on the RDDL files, with the
parser already built, and with the diagrams made unless it says otherwise. VF2 and VF2++ are networkx's, on the
graph that madd refines: variables, values, actions, parts and leaves, each labelled with its kind. They get no
refined colours, and prove nothing of the diagrams. Which models should be near each other is model-labelled.
"""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, product
from time import perf_counter
from typing import Any
from unittest.mock import patch

import gymnasium
import networkx as nx
import numpy as np

import madd
from benchmarks.harness import fastest, isolated, print_table, shared
from madd import compare, compare_all
from madd.model.mdp import MDP
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import aggregate_of
from madd.similarity.deciding import verdicts
from madd.similarity.deciding.profile import Profile, on_equal_terms
from madd.similarity.matching.form import Form
from madd.solving.approximate.engine import ApproximateEngine
from tests.cases.models import inventory, queues, ring, step
from tests.similarity.models import disguised, rings

DOMAINS = {
    "ippc2011": "CooperativeRecon CrossingTraffic Elevators GameOfLife Navigation SkillTeaching SysAdmin Traffic",
    "ippc2014": "AcademicAdvising Tamarisk TriangleTireworld Wildfire",
}
SYMMETRIC = {
    "a ring of 200, disguised": ((200,), (200,)),
    "50 rings of 4, disguised": ((4,) * 50, (4,) * 50),
    "200 lone machines, disguised": ((1,) * 200, (1,) * 200),
    "a ring of 200, and two of 100": ((200,), (100, 100)),
}
TRANSFERRED = "ippc2011:SysAdmin", "ippc2011:GameOfLife", "ippc2014:Tamarisk", "ippc2014:Wildfire"
GOAL_DOMAINS = [
    f"ippc2008/{name}"
    for name in ("blocksworld", "ex-blocksworld", "triangle-tireworld", "search-and-rescue")
]
GOAL_DOMAINS += ["ippc2006/elevators", "ippc2006/tireworld"]
OWN_SECONDS = 10  # of counted work, for `--method approximate` on the larger model
PATIENCE = 20  # seconds for networkx


def cold(work: Callable[[], Any]) -> float:
    def run() -> None:
        with madd.KnowledgeBase().in_use():
            work()

    return fastest(run)


def disguises() -> Iterator[list[Any]]:
    for domain in ("SysAdmin", "GameOfLife", "Navigation"):
        name = f"ippc2011:{domain}:10"
        mdp = madd.load(name)
        copy = disguised(mdp)
        reading = 2 * cold(lambda name=name: with_diagrams([madd.load(name)]))
        matching = cold(lambda mdp=mdp, copy=copy: compare(mdp, copy))
        yield [name, len(mdp.variables), compare(mdp, copy).verdict, reading, matching, matching / reading]


def networkx_graph(mdp: MDP) -> nx.Graph:
    form, graph = Form.of(mdp), nx.Graph()

    def add(node: Any, kind: Any, *neighbours: Any) -> None:
        graph.add_node(node, kind=str(kind))
        graph.add_edges_from((node, each) for each in neighbours)

    for x in form.variables:
        add(x, "variable")
        for i in range(x.arity):
            add((x, i), "value", x)
    for part in form.parts:
        add(part, part.role, *part.diagram.variables)
        for leaf in part.diagram.values:
            add((part, leaf), "leaf", part, *(each for row, _ in leaf for each in zip(part.subjects, row)))
    for number, parts in enumerate(form.owned):
        add(number, "action" if number < len(mdp.actions) else "model", *parts)
    return nx.convert_node_labels_to_integers(graph)


def networkx_seconds(name: str, is_plus: bool) -> float | None:
    """The time of the search alone, or None if it outlasts the patience."""

    def give_up(*_: Any) -> None:
        raise TimeoutError

    mine, theirs = SYMMETRIC[name]
    a, b = networkx_graph(rings(*mine)), networkx_graph(disguised(rings(*theirs)))
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    start = perf_counter()
    with suppress(TimeoutError):
        if is_plus:
            nx.vf2pp_is_isomorphic(a, b, node_label="kind")
        else:
            nx.is_isomorphic(a, b, node_match=lambda x, y: x["kind"] == y["kind"])
        return perf_counter() - start
    return None


def symmetric() -> Iterator[list[Any]]:
    for name, (mine, theirs) in SYMMETRIC.items():
        a, b = rings(*mine), disguised(rings(*theirs))
        peers = [isolated(networkx_seconds, name, plus)[0] for plus in (False, True)]
        seconds = cold(lambda a=a, b=b: compare(a, b))
        yield [name, compare(a, b).verdict, seconds, *(each or f"over {PATIENCE}" for each in peers)]


def competition(instances: Sequence[int] = (1, 5, 10)) -> dict[str, MDP]:
    names = (
        f"{year}:{domain}:{k}" for year, own in DOMAINS.items() for domain in own.split() for k in instances
    )
    return {name: madd.load(name) for name in names}


def with_diagrams(models: Iterable[MDP]) -> list[Any]:
    return [list(each.diagrams()) for each in models]


def families() -> Iterator[list[Any]]:
    for label, instances in ("instances 1, 5 and 10", (1, 5, 10)), ("instances 2, 4 and 7", (2, 4, 7)):
        matrix = compare_all(models := competition(instances))
        domains = np.array([name.split(":")[1] for name in models])
        within, across = np.triu(domains == domains[:, None], 1), np.triu(domains != domains[:, None])
        renamed = compare_all({name: disguised(each) for name, each in models.items()})
        yield [
            label,
            *(f"{matrix.same_family[pairs].sum()} of {pairs.sum()}" for pairs in (within, across)),
            float(np.abs(matrix.similarity - renamed.similarity).max()),
        ]


def nearness() -> Iterator[list[Any]]:
    known = {name.split(":")[1]: each for name, each in competition([1]).items()}
    known |= {"FrozenLake": madd.from_gymnasium(gymnasium.make("FrozenLake-v1"))}
    known |= {
        f"{make.__name__}({n})": make(n)
        for make, sizes in ((ring, (5, 8)), (queues, (10, 20)))
        for n in sizes
    }
    for a, others in {
        "ring(5)": ["ring(8)"],
        "queues(10)": ["queues(20)"],
        "FrozenLake": ["Navigation", "queues(10)", "GameOfLife"],
        "Wildfire": ["SysAdmin", "Navigation"],
    }.items():
        for b in others:
            found = compare(known[a], known[b])
            yield [a, b, found.similarity, found.same_family, found.motifs[0].name if found.motifs else None]


def transfers() -> Iterator[list[Any]]:
    shares = []
    for domain, k in product(TRANSFERRED, (5, 10)):
        found: Any = compare(f"{domain}:1", f"{domain}:{k}").transfer(seconds=OWN_SECONDS)
        shares.append(found.share)
        yield [
            f"{domain} 1 to {k}",
            *found.baselines.values(),
            found.value,
            found.optimum,
            f"{found.share:.0%}",
        ]
    yield ["mean", *[None] * 5, f"{np.mean(shares):.0%}"]


def exact_transfers() -> Iterator[list[Any]]:
    for label, a, b in (
        ("ring(5) to ring(8)", ring(5), ring(8)),
        ("inventory(20, 3, 20) to (30, 3, 20)", inventory(20, 3, 20), inventory(30, 3, 20)),
    ):
        found: Any = compare(a, b).transfer()
        random, value = found.baselines["random play"], madd.evaluate(b, found.policy).value
        yield [label, random, value, found.optimum, f"{(value - random) / (found.optimum - random):.1%}"]


def reuse() -> Iterator[list[Any]]:
    small, large = models = [madd.load(f"ippc2011:SysAdmin:{k}") for k in (5, 6)]
    with_diagrams(models)

    def after(earlier: list[MDP]) -> Any:
        with madd.KnowledgeBase().in_use() as kb:
            for each in earlier:
                aggregate_of(Problem.of(each))
        return kb

    def compiling(kb: Any) -> float:
        with kb.in_use():
            return fastest(lambda: aggregate_of(Problem.of(large)), runs=1)

    for label, earlier in ("alone", []), ("after SysAdmin 5", [small]):
        kb = madd.KnowledgeBase()
        *_, found = (madd.solve(x, method=ApproximateEngine(seconds=1), kb=kb) for x in (*earlier, large))
        yield [label, found.abr.computed, found.abr.reused, min(compiling(after(earlier)) for _ in range(9))]


def matrix() -> Iterator[list[Any]]:
    with_diagrams((models := competition()).values())
    loading, reading = cold(competition), cold(lambda: with_diagrams(competition().values()))
    seconds, found = cold(lambda: compare_all(models)), compare_all(models)
    undecided = sum(row.count("undecided") for row in found.verdicts) // 2
    yield [len(models), undecided, loading, reading, seconds, seconds / reading]


def chains() -> Iterator[list[Any]]:
    for n in (1_000, 10_000):
        moves, order = [step(n, 0.2), step(n, 0.8)], np.random.default_rng(0).permutation(n + 1)
        first, last = np.argsort(order)[[0, n]].tolist()
        a = madd.from_arrays(moves, np.zeros(n + 1), initial=0, goal=[n])
        b = madd.from_arrays(
            [each[order][:, order] for each in moves], np.zeros(n + 1), initial=first, goal=[last]
        )
        with_diagrams([a, b])
        found: list[str] = []
        seconds = cold(lambda a=a, b=b, found=found: found.append(compare(a, b).verdict))
        yield [n, found[0], seconds]


def refutations() -> Iterator[list[Any]]:
    """The verdicts that are lost without each refutation, but for that by one step's reward, which settles most."""
    folder = shared() / "corpus" / "ppddl"
    goals = [madd.load(path) for name in GOAL_DOMAINS for path in sorted(folder.glob(f"{name}/p0[15]*.pddl"))]
    twins = [madd.load(f"ippc2011:SysAdmin:{k}") for k in (3, 4, 7, 8, 9, 10)]  # pairs of one size
    sets = [*competition().values()], goals, twins, [rings(200), disguised(rings(100, 100))]
    pairs = [list(combinations(map(Profile, models), 2)) for models in sets]

    def settled() -> Any:
        found = (
            [verdicts.decide(*on_equal_terms(*x), verdicts.Effort()).verdict for x in own] for own in pairs
        )
        return np.array([own.count("different") for own in found])

    with_all = settled()
    for name in ("by_offers", "by_first_steps", "by_lookahead", "by_goal", "by_chances", "by_values"):
        with patch.object(
            verdicts if name == "by_lookahead" else verdicts.refutations, name, return_value=None
        ):
            yield [name, *(with_all - settled()).tolist()]


def main() -> None:
    print_table(
        ["models", "one family, within a domain", "across domains", "largest change in disguise"], families()
    )
    print_table(["A", "B", "similarity", "one family", "first motif"], nearness())
    baselines = ["random play", "zero weights", "doing nothing"]
    print_table(["transfer", *baselines, "transfer", "B's own", "share of the gain"], transfers())
    print_table(["transfer", "random play", "transfer", "optimum", "share of the gain"], exact_transfers())
    print_table(["SysAdmin 6", "ABRs computed", "reused", "compiling its expectations (s)"], reuse())
    print_table(
        ["models", "undecided pairs", "reading without diagrams (s)", "reading (s)", "matrix (s)", "ratio"],
        matrix(),
    )
    print_table(["states of a chain", "verdict", "seconds"], chains())
    print_table(
        ["verdicts lost without", "36 RDDL models", "12 PPDDL models", "6 of SysAdmin", "two rings"],
        refutations(),
    )
    print_table(["model", "variables", "verdict", "reading two (s)", "matching (s)", "ratio"], disguises())
    print_table(["models", "verdict", "madd (s)", "VF2 (s)", "VF2++ (s)"], symmetric())
