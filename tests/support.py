"""Helpers for all tests: the reference tables, and the command line as a user runs it."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path


def reference(table):
    """The rows of a table under MADD_SHARED, such as "reference/spudd.csv"; none if that is unset."""
    if "MADD_SHARED" not in os.environ:
        return []
    with (Path(os.environ["MADD_SHARED"]) / table).open(newline="") as file:
        return list(csv.DictReader(file))


def run(*arguments):
    """`madd ARGUMENTS` in a process of its own."""
    done = subprocess.run(
        [sys.executable, "-m", "madd", *map(str, arguments)], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def answer(*arguments):
    """The JSON object that a successful command prints."""
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
