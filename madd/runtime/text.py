"""Plain-text tables."""

from collections.abc import Sequence
from typing import Any


def columns(rows: Sequence[Sequence[Any]]) -> str:
    """Rows of text and numbers, aligned."""
    texts = [
        [f"{x:.10g}" if isinstance(x, float) else "" if x is None else str(x) for x in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts)
