import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from IPython.core.interactiveshell import InteractiveShell
from typer.testing import CliRunner

import madd
import viz
from madd import compare
from madd.base.variables import Variable
from madd.cli.app import app
from madd.similarity.matching.renaming import Renaming, renamed
from tests.similarity.models import grid, rings
from viz.reports.page import write_report

HOSTILE = ["<script>alert(1)</script>", "$x$", '"><img src=x> {{ 7 }} $\\frac$']


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data.strip())


def hostile(mdp):
    variables = {x: Variable(name, x.values, x.number) for x, name in zip(mdp.variables, HOSTILE)}
    actions = {action.name: name for action, name in zip(mdp.actions, HOSTILE)}
    renaming = Renaming(variables, dict.fromkeys(variables, (0, 1)), actions)
    return replace(renamed(mdp, renaming), name=HOSTILE[0])


def written(result, folder):
    write_report(result, folder / "report.html")
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    return page


def test_names_stay_text_in_tables_and_figures(tmp_path):
    result = compare(hostile(rings(3)), rings(3, cost=2))
    page = written(result, tmp_path)
    assert page.texts["h1"] == [result.summary]
    assert set(HOSTILE) <= set(page.texts["td"]) & set(page.texts["text"])
    assert page.texts["h2"][:5] == [
        "Mapping",
        "Dependencies",
        "Shared diagrams",
        "Numbers that differ",
        "Transfer",
    ]
    assert any("homomorphic structure" in each for texts in page.texts.values() for each in texts)


def test_names_stay_text_in_the_heat_map(tmp_path):
    page = written(compare(*(replace(rings(i + 2), name=name) for i, name in enumerate(HOSTILE))), tmp_path)
    assert set(HOSTILE) <= set(page.texts["td"]) & set(page.texts["text"])


@pytest.fixture
def shown(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    viz.notebook.register()
    yield lambda thing: Page(shell.display_formatter.format(thing, include=["text/html"])[0]["text/html"])
    InteractiveShell.clear_instance()


def test_a_notebook_shows_the_report_for_many_models(shown):
    result = compare(rings(2), rings(3), rings(4))
    assert shown(result).texts["h1"] == [result.summary]


@pytest.mark.parametrize(
    ("a", "b", "budget"),
    [(grid(2, 2, True), grid(2, 2, False), 60), (rings(2), grid(2, 2, True), 60), (rings(2), rings(2), 0)],
)
def test_a_notebook_shows_the_report_for_each_verdict(a, b, budget, shown):
    result = compare(a, b, budget=budget)
    page = shown(result)
    assert page.texts["h1"] == [result.summary]
    assert result.verdict in page.texts["span"]
    assert "svg" in page.tags


def test_mapped_variables_have_one_colour_on_both_sides():
    result = compare(madd.load("example:pumps"), madd.load("example:outbreak"))
    left, right = (viz.to_svg(side) for side in viz.reports.similarity.sides(result))
    for fill in viz.reports.similarity.colours(result).values():
        assert left.count(fill) == right.count(fill) == 2


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_command_gives_the_mapping_the_transfer_and_the_report(tmp_path):
    done = invoke(
        "compare",
        "example:pumps",
        "example:outbreak",
        "--transfer",
        "--json",
        "--report",
        tmp_path / "r.html",
    )
    found = json.loads(done.stdout)
    assert (found["verdict"], found["similarity"], found["transfer"]["loss"]) == ("isomorphic", 1, 0)
    assert found["variables"]["west"] == "infected(birch)"
    assert found["actions"]["repair_west"] == "treat(birch)"
    assert "true and false swapped" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_command_compares_many_ranks_and_minimises():
    models = ["example:pumps", "example:kettle", "example:classroom"]
    found = json.loads(invoke("compare", *models, "--json").stdout)
    assert (found["models"], found["verdicts"][0]) == (models, ["identical", "different", "same-meta-class"])
    assert invoke("compare", *models, "--nearest").stdout.startswith("example:classroom")
    found = json.loads(invoke("minimize", "example:pumps", "--json").stdout)
    assert (found["after"]["states"], found["symmetries"]["order"]) == (6, 4)


@pytest.mark.parametrize("more", [[], ["example:pumps", "--report", "model.dat"], ["nowhere.dat"]])
def test_the_command_refuses_bad_input(more):
    assert invoke("compare", "example:pumps", *more).exit_code == 2


def test_the_command_keeps_the_abstract_results_of_a_transfer(tmp_path):
    arguments = "compare", "example:outbreak", "example:classroom", "--kb", tmp_path / "known.kb"
    assert invoke(*arguments).exit_code == 2
    work = json.loads(invoke(*arguments, "--transfer", "--json").stdout)["transfer"]
    assert work["warm"]["computed"] == 0 < work["cold"]["computed"]
    solved = invoke("solve", "example:outbreak", "--kb", tmp_path / "known.kb", "--json")
    assert json.loads(solved.stdout)["abr"]["computed"] == 0


def test_a_cluster_gives_the_same_matrix():
    distributed = pytest.importorskip("distributed")
    arguments = "compare", "example:pumps", "example:kettle", "example:classroom"
    with distributed.LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    ) as cluster:
        spread = invoke(*arguments, "--scheduler", cluster.scheduler_address)
    assert (spread.exit_code, spread.stdout) == (0, invoke(*arguments).stdout)
