"""The `madd` command."""


def main() -> None:
    from madd.cli.app import app

    app(prog_name="madd")
