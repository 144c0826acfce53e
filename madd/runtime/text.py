"""Plain text for people: counts and tables."""

from collections.abc import Sequence
from typing import Any


def amount(count: int, exact_below: int = 10**15) -> str:
    """Such as "12,000" or "about 2^70"."""
    return f"{count:,}" if count < exact_below else f"about 2^{count.bit_length() - 1}"


def counted(count: int, noun: str, plural: str | None = None, exact_below: int = 10**15) -> str:
    """Such as "1 node" or "12,000 nodes"."""
    return f"{amount(count, exact_below)} {noun if count == 1 else plural or noun + 's'}"


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """Rows of text and numbers, aligned."""
    texts = [
        [f"{x:.10g}" if isinstance(x, float) else "" if x is None else str(x) for x in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)
