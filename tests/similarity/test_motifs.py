from dataclasses import replace
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import madd
from madd import compare
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.problem import Problem
from madd.policies.lookahead.aggregate import aggregate_of
from madd.policies.lookahead.programs import Assembler
from madd.similarity.motifs.groups import one_hot_groups
from madd.similarity.motifs.influence import Influences, _causes
from madd.similarity.motifs.neighbourhoods import Census
from madd.similarity.motifs.overlap import Overlap
from tests import flat
from tests.similarity.models import disguised, function, grid, random_model, rings

seeds = st.integers(0, 10**6)


def epidemic(network, catching=0.3):
    """People catch it from each neighbour and get over it, and one at a time can be cured."""
    model = madd.Builder("epidemic", horizon=15)
    ill = {x: model.boolean(f"ill{x}", initial=x == 0) for x in network}
    for x in network:
        caught = sum(ill[y] & model.chance(catching) for y in network[x]) > 0
        model.always({ill[x]: madd.where(ill[x], model.chance(0.9), caught)})
        model.action(f"cure{x}", {ill[x]: False}, cost=0.2)
    model.action("watch")
    model.reward(-sum(ill.values()))
    return model.build()


def shop(size):
    model = madd.Builder("shop", discount=0.9)
    stock, demand = model.integer("stock", 0, size, initial=0), model.choice(dict.fromkeys(range(4), 0.25))
    for k in range(size + 1):
        left = stock + k - demand
        cost = 6 * bool(k) + 0.5 * left.maximum(0) + 5 * (-left).maximum(0)
        model.action(f"order{k}", {stock: left.maximum(0)}, when=stock + k <= size, cost=cost)
    return model.build()


def coins(count):
    model = madd.Builder("coins", horizon=3)
    model.action("toss", {model.boolean(f"heads{i}", initial=False): model.chance(0.5) for i in range(count)})
    return model.build()


def test_the_graph_of_a_model_has_its_variables_actions_and_terms():
    graph = rings(3).to_networkx()
    assert (
        sorted(kind for _, kind in graph.nodes("kind")) == ["action"] * 4 + ["reward"] * 4 + ["variable"] * 3
    )
    assert {x: own["kind"] for x, own in graph.pred["up1"].items()} == {
        "up0": "parent",
        "up1": "parent",
        ("action", "restart-up1"): "effect",
    }
    assert graph.nodes["up1"]["mmadd"] == graph.nodes["up2"]["mmadd"]
    assert graph.edges[("action", "restart-up1"), "up1"]["mmadd"].slots == 1
    assert nx.is_isomorphic(graph, disguised(rings(3)).to_networkx())


@settings(max_examples=40)
@given(seeds)
def test_the_direction_of_each_cause_is_that_of_the_table(seed):
    table = np.random.default_rng(seed).integers(0, 3, (2, 2, 2))
    table = np.sort(table, axis=seed % 3) if seed % 4 else table
    variables = [Variable(name, number=i) for i, name in enumerate("xyz")]
    diagram, expected = function(variables, lambda *at: int(table[at])), {}
    for axis, x in enumerate(variables):
        if signs := set(np.sign(np.diff(table, axis=axis)).ravel()) - {0}:
            expected[x] = None if len(signs) == 2 else int(1 in signs)
    assert dict(_causes(diagram, diagram.values.tolist())) == expected


@settings(max_examples=25)
@given(seeds)
def test_names_and_orders_play_no_part(seed):
    mdp = random_model(seed, size=4)
    assert Census(mdp).weights == Census(disguised(mdp, seed)).weights


@pytest.mark.parametrize(
    "name", ["ippc2011:Elevators:1", "ippc2014:TriangleTireworld:1", "ippc2011:Navigation:1"]
)
def test_no_two_members_of_a_group_are_ever_hot(name):
    mdp = disguised(madd.load(name))
    (group,) = one_hot_groups(Influences(mdp))
    holders = [
        [x for x, hot in group.hot.items() if flat.named(mdp, s)[x] == x.values[hot]]
        for s in flat.explore(mdp)
    ]
    assert max(map(len, holders)) == 1
    assert {x for own in holders for x in own} == group.hot.keys()


def test_a_token_that_can_split_makes_no_group():
    def relay(splits):
        model = madd.Builder("relay")
        a, b, c, d = (model.boolean(name, initial=name == "a") for name in "abcd")
        model.action("ab", {a: False, b: True}, when=a)
        model.action("bc", {b: False, c: True}, when=b)
        model.action("cd", {c: False, d: True}, when=c)
        model.action("back", {d: splits, a: True}, when=d)
        return one_hot_groups(Influences(model.build()))

    assert [len(group.hot) for group in relay(False)] == [4]
    assert relay(True) == []


def test_one_rule_is_found_at_other_sizes_and_in_other_networks():
    found = compare(epidemic(nx.cycle_graph(4)), disguised(epidemic(nx.complete_graph(6), 0.1)))
    (motif,) = found.motifs
    assert (found.verdict, found.same_family, found.coverage) == ("different", True, (1, 1))
    assert (motif.match, motif.name, len(motif.a), len(motif.b)) == ("rule", "contagion, decay, repair", 4, 6)
    assert motif.variables == {}  # two neighbours are not five
    (motif,) = compare(epidemic(nx.cycle_graph(4)), disguised(epidemic(nx.cycle_graph(5)))).motifs
    assert len(motif.variables) == 3
    assert compare(shop(9), shop(14)).same_family
    assert compare(grid(3, 3, True), disguised(grid(4, 5, True))).same_family


def test_a_precondition_is_no_cause_of_what_happens_under_nearly_every_action():
    free = epidemic(nx.cycle_graph(4))
    allowed = Diagram.indicator(free.variables[0]) >= Diagram.indicator(free.variables[1])
    guarded = replace(free, actions=tuple(replace(a, precondition=(allowed,)) for a in free.actions))
    assert compare(free, guarded).motifs[0].name == "contagion, decay, repair"


def test_proofs_come_first_and_then_families_mechanisms_and_the_rest():
    mdp = epidemic(nx.cycle_graph(4))
    others = disguised(mdp), epidemic(nx.path_graph(5)), rings(4), shop(9)
    scores = [compare(mdp, each).similarity for each in others]
    assert 1 == scores[0] > scores[1] >= 0.5 > scores[2] > scores[3] == 0
    assert compare(grid(3, 3, True), grid(3, 3, False)).similarity == 1
    assert compare(grid(3, 4, True), grid(5, 5, False)).motifs[0].name.startswith("grid, steering")


def test_trivial_shapes_count_for_nothing():
    found = compare(coins(2), coins(3), budget=0)
    assert (found.similarity, found.same_family, found.motifs) == (0, False, [])
    with pytest.raises(madd.InputError, match="share no motif"):
        found.transfer()


def test_the_common_part_has_the_same_dependencies_in_both():
    mine, theirs = nx.wheel_graph(6), nx.convert_node_labels_to_integers(nx.triangular_lattice_graph(3, 4))
    found = compare(epidemic(mine), epidemic(theirs))
    images = {int(x[3:]): int(y[3:]) for x, y in found.variables.items()}
    assert len(set(images.values())) == found.partial.matched == 5 and nx.is_connected(mine.subgraph(images))
    assert all(
        mine.has_edge(x, y) == theirs.has_edge(images[x], images[y]) for x, y in combinations(images, 2)
    )


def test_competition_instances_are_of_one_family_just_within_a_domain():
    domains = ["CrossingTraffic", "Elevators", "GameOfLife", "Navigation", "SysAdmin", "Traffic"]
    weights = {(d, k): Census(madd.load(f"ippc2011:{d}:{k}")).weights for d, k in product(domains, (1, 4))}
    for a, b in combinations(weights, 2):
        assert Overlap(weights[a], weights[b]).same_family == (a[0] == b[0])


@pytest.mark.parametrize(
    ("a", "b"), [(rings(4), disguised(rings(7))), (shop(9), shop(12)), (grid(3, 3, True), grid(4, 4, True))]
)
def test_weights_from_a_small_model_act_nearly_optimally_in_a_larger_one(a, b, tmp_path):
    found = compare(a, b).transfer()
    found.policy.save(tmp_path / "policy.json")
    value = madd.evaluate(b, madd.Policy.load(tmp_path / "policy.json")).value
    optimum, random = madd.solve(b).value, found.baselines["random play"]
    assert found.value == pytest.approx(value, abs=found.interval[1] - found.interval[0])
    assert value - random > 0.9 * (optimum - random)
    assert found.helps and found.is_optimum_proved and found.optimum == pytest.approx(optimum)
    assert found.to_json()["summary"].startswith("Transfer helps.")


def test_a_transfer_that_does_not_help_says_so():
    found = compare(rings(3), rings(5, cost=50)).transfer(measure=True)  # in B, no restart is worth its price
    assert not found.helps and found.summary.startswith("Transfer does not help.")
    assert found.baselines["doing nothing"] == pytest.approx(found.value)
    assert found.warm.computed == 0 < found.supplied


@settings(max_examples=25)
@given(seeds, st.integers(3, 10), st.integers(0, 2), st.booleans())
def test_the_mean_of_a_rule_that_counts_is_that_of_its_table(seed, size, switches, is_spoilt):
    random, variables = np.random.default_rng(seed), [Variable(f"x{i}", number=i) for i in range(size)]
    order, amounts = random.permutation(size), random.integers(0, 9, (2,) * switches + (size + 1,))
    bits = np.indices((2,) * size)[order]
    table = amounts[(*bits[:switches], bits[switches:].sum(axis=0))]
    table.flat[random.integers(table.size)] += is_spoilt
    cells, chances = Assembler(), random.random(size)
    marginals = {x: {0: cells.constant(1 - p), 1: cells.constant(p)} for x, p in zip(variables, chances)}
    mean = cells.mean(function(variables, lambda *at: int(table[at])), marginals)
    for p in chances:
        table = (1 - p) * table[0] + p * table[1]
    assert cells.program([], [mean]).constants.tolist() == pytest.approx([table], rel=1e-5)


def test_one_abstract_result_serves_a_rule_at_every_size():
    kb = madd.KnowledgeBase()
    small, large = (epidemic(nx.complete_graph(size)) for size in (3, 6))
    problems = [Problem.of(each) for each in (small, large) if list(each.diagrams())]
    with kb.in_use():
        aggregate_of(problems[0])
        before = kb.counts.computed
        aggregate_of(problems[1])
    assert kb.counts.computed == before > 0
