"""Helpers for all tests: the reference tables, the command line as a user runs it, and Ctrl-C."""

import csv
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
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


@contextmanager
def ctrl_c(seconds):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    try:
        timer.start()
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
