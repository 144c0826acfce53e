import os
import re
import shutil
from dataclasses import replace

import pytest
from gmpy2 import mpq
from typer.testing import CliRunner

import madd
import viz
from madd.cli.app import app
from madd.similarity.matching import form
from madd.similarity.shapes import Shared
from tests.cases import FILES
from tests.cases.models import cut_poisson, inventory
from viz.reports.page import embedded


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def compared(first, second):
    return madd.compare(madd.load(FILES / first), madd.load(FILES / second))


def bets(*chances, prize=1, **settings):
    """One bet, with an action for each of these chances of winning the prize at every later step."""
    model = madd.Builder("bets", **settings or {"horizon": 2})
    won, over = model.boolean("won", initial=False), model.boolean("over", initial=False)
    for i, chance in enumerate(chances):
        model.action(f"bet{i}", {won: model.chance(chance), over: True}, when=~over)
    model.action("rest", when=over)
    model.reward(prize * won)
    return model.build()


def paying(*amounts, fee=0, **settings):
    """A choice of the level, each of which pays its amount."""
    model = madd.Builder("levels", **settings or {"horizon": 2})
    level = model.integer("level", 0, len(amounts) - 1, initial=0)
    for i in range(len(amounts)):
        model.action(f"to{i}", {level: i}, cost=fee * i)
    model.reward(sum(amount * (level == i) for i, amount in enumerate(amounts)))
    return model.build()


def test_a_rare_failure_is_not_an_impossible_one():
    assert compared("rare_a.spudd", "rare_b.spudd").verdict == "different"


def test_tiny_chances_are_told_apart():
    found = compared("tiny_a.pddl", "tiny_b.pddl")
    assert (found.verdict, found.actions) == ("isomorphic", {"a": "b", "b": "a"})
    assert found.transfer().value == pytest.approx(9e-10, abs=0)


TINY = mpq(1, 10**30)
UNEQUAL = {
    "tiny chances": (bets(TINY), bets(2 * TINY)),
    "chances near 1": (bets(1 - TINY), bets(1 - 2 * TINY)),
    "tiny rewards": (bets(0.5, prize=1e-20), bets(0.5, prize=2e-20)),
    "a tiny reward beside a cost": (paying(-1, 0), paying(-1, 1e-11)),
    "a tiny reward beside a penalty": (paying(-1e9, 1e-12), paying(-1e9, 2e-12)),
    "a tiny fee beside a large reward": (paying(1e9, 2e9, fee=1e-12), paying(1e9, 2e9, fee=2e-12)),
    "a small fee beside a large reward": (paying(1e9, 2e9, fee=0.25), paying(1e9, 2e9, fee=0.5)),
}


@pytest.mark.parametrize("case", UNEQUAL)
def test_numbers_differ_by_their_size(case):
    found = madd.compare(*UNEQUAL[case])
    assert found.verdict == "same-class"
    assert found.differences and all(each.a != each.b for each in found.differences)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_rounding_makes_no_difference_at_any_scale(scale):
    a, b = paying(-0.3 * scale, 0, scale / 3), paying(-(0.1 + 0.2) * scale, 0, scale * (1 - 2 / 3))
    assert madd.compare(a, b).verdict == "identical"


@pytest.mark.parametrize("discounts", [(1 - 1e-10, 1 - 1e-11), (1 - 1e-12, 1), (0, 1e-12)])
def test_discounts_near_their_ends_are_told_apart(discounts):
    found = madd.compare(*(bets(0.5, horizon=2, discount=each) for each in discounts))
    assert found.settings["discount"].same is False
    assert "discount" in found.summary and not found.transfer().is_exact
    shown = re.search(r"<td>discount</td><td>(.*?)</td><td>(.*?)</td>", embedded(found))
    assert tuple(map(float, shown.groups())) == discounts


def lottery(*chances):
    """The start leads to a booth for each chance, from which that is the chance of the prize."""
    model = madd.Builder("lottery", horizon=3)
    place = model.integer("place", 0, len(chances) + 3, initial=0)
    won, lost = len(chances) + 1, len(chances) + 2
    for i, chance in enumerate(chances, 1):
        model.action(f"visit{i}", {place: i}, when=place == 0)
        model.action(f"draw{i}", {place: madd.where(model.chance(chance), won, lost)}, when=place == i)
    model.action("collect", {place: lost}, when=place == won, reward=1)
    return model.build()


@pytest.mark.parametrize("rare", [mpq(1, 10**10), TINY])
def test_states_are_merged_only_if_their_rare_outcomes_agree(rare):
    mdp = lottery(rare, 3 * rare, 2 * rare, 3 * rare)
    small = madd.minimize(mdp).mdp
    assert small.states == 6
    assert madd.solve(small).value == pytest.approx(float(3 * rare), abs=0)
    assert madd.compare(mdp, lottery(rare, 2 * rare, 3 * rare)).verdict == "homomorphic"
    assert madd.compare(mdp, lottery(rare, 2 * rare, 4 * rare)).verdict == "different"


def test_tiny_rewards_keep_states_and_actions_apart():
    assert madd.minimize(paying(0, 1e-20, 2e-20, 2e-20)).mdp.states == 3
    assert madd.symmetries(paying(0, 1e-20, 2e-20, 2e-20)).order == 2
    assert madd.symmetries(paying(-1e9, 0, 1e-12)).order == 1
    assert madd.symmetries(lottery(TINY, 2 * TINY)).order == 1
    assert len(madd.minimize(bets(TINY, 2 * TINY), max_states=0).mdp.actions) == 3


@pytest.mark.parametrize("settings", [{"horizon": 2}, {"discount": 0.5}])
@pytest.mark.parametrize(("chance", "prize"), [(1e-12, 1), (0.1, 1e-11)])
def test_a_tiny_loss_is_a_loss(chance, prize, settings):
    a, b = (bets(x * chance, y * chance, prize=prize, **settings) for x, y in ((2, 1), (1, 3)))
    assert madd.compare(a, b).transfer().loss == pytest.approx(2e-12, rel=1e-5, abs=0)


def test_renaming_only_the_draws_of_a_large_model_is_no_symmetry(monkeypatch):
    model = madd.Builder("dice", horizon=2)
    a, b = model.boolean("a", initial=False), model.boolean("b", initial=False)
    die = model.choice(dict.fromkeys(range(4), 0.25))
    model.action("roll", {a: die == 0, b: die <= 1})
    model.reward(a + 2 * b)
    monkeypatch.setattr(form, "_MAX_OUTCOMES", 0)
    assert madd.symmetries(model.build()).order == 1


def backwards(mdp):
    return replace(mdp, actions=mdp.actions[::-1])


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (bets(TINY, 0.5), bets(2 * TINY, 3 * TINY)),
        (bets(TINY, 2 * TINY), bets(TINY, 3 * TINY)),
        (paying(0, 1e-20), paying(0, 2e-20)),
        (paying(0, -1, 1e-15), paying(0, -1, 2e-15)),
    ],
)
def test_a_knowledge_base_lends_no_numbers(known, new):
    kb = madd.KnowledgeBase()
    padded = replace(known, reward=(*known.reward, *known.reward, *(-term for term in known.reward)))
    madd.solve(backwards(padded), kb=kb)
    assert madd.solve(new, kb=kb).value == pytest.approx(madd.solve(new).value, abs=0)


def rental(size, *means):
    model = madd.Builder("rental", discount=0.9)
    a, b = model.integer("cars1", 0, size), model.integer("cars2", 0, size)
    ask_a, ask_b, back_a, back_b = (model.choice(cut_poisson(mean, size)) for mean in means)
    for k in (0, 1):
        x, y = (a - k).clip(0, size), (b + k).clip(0, size)
        out_a, out_b = x.minimum(ask_a), y.minimum(ask_b)
        effects = {a: (x - out_a + back_a).minimum(size), b: (y - out_b + back_b).minimum(size)}
        model.action(f"move{k}", effects, when=a >= k, reward=10 * (out_a + out_b) - 2 * k)
    return model.build()


def tandem(arrive, first, holding, squared):
    model = madd.Builder("tandem", discount=0.9)
    a, b = model.integer("q1", 0, 4), model.integer("q2", 0, 4)
    event = model.choice({"arrive": arrive, "first": first, "second": 1 - arrive - first})
    moves, leaves = (event == "first") & (a > 0) & (b < 4), (event == "second") & (b > 0)
    model.action("reject", {a: a - moves, b: b + moves - leaves})
    model.action("admit", {a: a - moves + (event == "arrive"), b: b + moves - leaves}, when=a < 4, reward=3)
    model.reward(holding * (a + b) - squared * a * a)
    return model.build()


def ring(both, one, none, cost):
    model = madd.Builder("ring", horizon=5)
    up = [model.boolean(f"up{i}", initial=True) for i in range(4)]
    for i, machine in enumerate(up):
        left, right = up[i - 1], up[(i + 1) % 4]
        chance = madd.where(left & right, both, madd.where(left | right, one, none))
        model.always({machine: machine & model.chance(chance)})
        model.action(f"repair{i}", {machine: True}, cost=cost * machine)
    model.reward(sum(up))
    return model.build()


RELATIVES = {
    "inventories": lambda: (inventory(20, 3, 20), inventory(20, 4, 20)),
    "inventories with long tails": lambda: (inventory(25, 1, 15), inventory(25, 6, 15)),
    "rentals": lambda: (rental(14, 1, 1, 3, 2), rental(14, 3, 4, 2, 2)),
    "queues": lambda: (tandem(0.3, 0.36, -0.02, 0.002), tandem(0.25, 0.25, -1, 1)),
    "queues whose rewards tie": lambda: (tandem(0.3, 0.36, 4, 1), tandem(0.3, 0.36, 4.5, 1)),
    "rings whose chances tie": lambda: (ring(0.9, 0.8, 0.6, 0.5), ring(0.9, 0.6, 0.6, 0.5)),
    "rings where a cost cancels a reward": lambda: (ring(0.9, 0.8, 0.6, 0.5), ring(0.9, 0.8, 0.6, 1)),
}


@pytest.mark.parametrize("case", RELATIVES)
def test_one_model_with_other_numbers_is_of_the_same_class(case):
    a, b = RELATIVES[case]()
    for found in (madd.compare(a, b), madd.compare(b, a)):
        assert found.verdict == "same-class" and found.differences
    assert found.transfer().optimum == pytest.approx(madd.solve(a).value or madd.solve(a).mean, abs=1e-5)


def test_a_tie_is_listed_where_it_is_broken():
    (only,) = madd.compare(paying(0, 1, 1), paying(0, 1, 2)).differences
    assert (only.where, only.a, only.b) == ("level = 2", 1, 2)


def drawn(shape: Shared):
    return [label.text for label in viz.reports.similarity.shared(shape).labels]


def test_figures_show_the_models_own_rewards():
    found = madd.compare(madd.load("ippc2014:Wildfire:1"), madd.load("ippc2011:GameOfLife:1"))
    shape = next(each for each in found.shared if each.role == "reward")
    assert "-5" in drawn(shape) and "5" not in drawn(shape)
    (shape, *_) = (
        each for each in madd.compare(paying(3, 7), paying(-2, -9)).shared if each.role == "reward"
    )
    assert {"3", "7", "-2", "-9"} <= set(drawn(shape))


def test_figures_do_not_round_a_chance_to_certainty():
    found = madd.compare(bets(1 - TINY), bets(0.99999))
    shape = next(each for each in found.shared if each.in_a == ["the table of won"])
    assert "1" not in drawn(shape) and "1 - 1e-30" in drawn(shape)


def test_a_report_claims_no_reuse_that_it_has_not_measured():
    a, b = madd.load("ippc2011:SysAdmin:1"), madd.load("ippc2011:SysAdmin:2")
    assert "ABR" not in embedded(madd.compare(a, b), transfer_seconds=0)


def test_an_optimal_policy_is_promised_only_under_the_same_settings():
    a = paying(0, 1, fee=0.5, horizon=1)
    found = madd.compare(a, replace(a, horizon=9))
    assert found.transfer().loss > 0
    assert "differ in the horizon" in found.summary
    assert "optimal policy carries over" not in embedded(found)
    assert "optimal policy carries over" in embedded(madd.compare(a, a))


def test_a_forbidden_dead_end_is_no_ordinary_end():
    model = madd.Builder("ends", horizon=3)
    place = model.integer("place", 0, 5, initial=0)
    for target, reward in ((1, 1), (2, 5), (3, 5)):
        model.action(f"to{target}", {place: target}, when=place == 0, reward=reward)
    model.terminal(place == 1)
    free = model.build()
    strict = replace(free, must_act=True)
    assert [madd.solve(madd.minimize(each).mdp).value for each in (free, strict)] == [5, 1]
    found = madd.compare(free, strict)
    assert "dead ends" in found.summary and not found.keeps_optimality


@pytest.mark.parametrize("others", [1, 2])
def test_a_file_name_that_is_not_utf8_gets_a_report(tmp_path, others):
    path = shutil.copy(FILES / "rare_a.spudd", tmp_path / os.fsdecode(b"caf\xe9.spudd"))
    report = tmp_path / os.fsdecode(b"r\xe9.html")
    done = invoke("compare", path, *[FILES / "rare_b.spudd"] * others, "--report", report, "--json")
    assert done.exit_code == 0
    assert "caf" in report.read_text(encoding="utf-8")
    for kind in ("svg", "png", "pdf"):
        viz.save(madd.load(path), tmp_path / f"model.{kind}")
