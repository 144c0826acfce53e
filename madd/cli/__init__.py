"""The `madd` command."""

import atexit
import gc
import io
import json
import sys


def main() -> None:
    # Looking for garbage among the imported modules, on the way and again at exit, would take a fifth of a small run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    from madd.cli.app import app
    from madd.runtime import address_space

    address_space.economise()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of some name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="madd")
    except SystemExit as end:
        # A mistake in the arguments ends the run before any command could answer.
        if describe := getattr(end.__context__, "format_message", None):
            if "extra argument" in describe() and any(x.endswith((".pctl", ".props")) for x in sys.argv):
                print("A property file goes after --properties.", file=sys.stderr)
            if "--json" in sys.argv:
                print(json.dumps({"error": describe(), "notes": []}))
        raise
