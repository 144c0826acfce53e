"""The manual is true: its samples run in an empty folder, its links lead somewhere, and its API page is whole."""

import inspect
import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cpp
import madd
import viz
from madd.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for sample in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        exec(compile(sample, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = [link.partition("#")[0] for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]
    assert [target for target in targets if target and not (page.parent / target).exists()] == []


def shown_commands(page):
    """Each `$ ...` line of the page's console samples, with the lines that it is shown to print."""
    for sample in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        for shown in re.split(r"^\$ ", sample.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
            command, *lines = shown.splitlines()
            yield shlex.split(command, comments=True), lines


def rounded(text):
    """The text with single spaces, and with numbers that the order of a sum does not change."""
    number = r"\d+\.\d+(?:e[-+]\d+)?|\d+e[-+]\d+"
    return " ".join(re.sub(number, lambda x: f"{round(float(x[0]), 5):.4g}", text).split())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_commands_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (_, *arguments), lines in shown_commands(page):
        printed = rounded(CliRunner().invoke(app, arguments).output)
        for part in (part for line in lines for part in line.split("...")):
            assert rounded(part) in printed, arguments


def public_functions():
    for package in (madd, cpp, viz):
        for thing in map(partial(getattr, package), package.__all__):
            members = inspect.getmembers(thing) if inspect.isclass(thing) else [("function", thing)]
            for name, member in members:
                function = getattr(member, "fget", None) or getattr(member, "func", member)
                home = str(getattr(function, "__module__", "")).partition(".")[0]
                if name[0] != "_" and inspect.isroutine(function) and home in ("madd", "cpp", "viz"):
                    yield function


def test_docstrings_name_every_argument():
    lacking = {}
    for function in public_functions():
        words = set(re.findall(r"\w+", (inspect.getdoc(function) or "").lower()))
        missing = {name.lower() for name in inspect.signature(function).parameters} - words - {"self", "cls"}
        if missing or not words:
            lacking[function.__qualname__] = missing
    assert lacking == {}
