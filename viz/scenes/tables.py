"""Columns of text and bars, for vectors and for the summaries that stand in for large pictures."""

from collections.abc import Sequence

from viz.scenes import text
from viz.scenes.colours import BLUE, MUTED, PAPER, tint
from viz.scenes.scene import Box, Label, Scene, above, note

MAX_ROWS = 24

_BAR, _PITCH = 110.0, 14.0


def cells(names: Sequence[str], entries: Sequence[str], fills: Sequence[str] | None, total: int) -> Scene:
    """The first of a vector's `total` entries as a column of cells, each with its name on the left."""
    scene, width = Scene(), max(map(text.width, entries), default=0) + 12
    for row, (name, entry) in enumerate(zip(names, entries)):
        box = Box(0, 18 * row, width, 18 * (row + 1))
        scene.node(box, entry, fills[row] if fills else PAPER, radius=0)
        scene.labels.append(Label(name, -5, box.y, align="right"))
    return with_rest(scene, total - len(entries))


def bars(
    rows: Sequence[tuple[str, float, str]], fills: Sequence[str] | None = None, longest: float = 0
) -> Scene:
    """A bar for each name, length and caption. A negative one points to the left."""
    scene, lengths = Scene(), [0, *(length for _, length, _ in rows)]
    unit = _BAR / (longest or max(map(abs, lengths)) or 1)
    for row, (name, length, caption) in enumerate(rows):
        y, (start, end) = row * _PITCH, sorted((0, unit * length))
        scene.patch(Box(start, y - 4.5, end, y + 4.5), fills[row] if fills else tint(BLUE, 0.7))
        scene.labels.append(Label(text.shorten(name), unit * min(lengths) - 5, y, text.SMALL, align="right"))
        scene.labels.append(Label(caption, end + 4, y, text.SMALL, MUTED, "left"))
    return scene


def with_rest(scene: Scene, rest: int) -> Scene:
    """A list, and under it how many entries it leaves out."""
    return above([scene, note(f"and {rest:,} more")], 5) if rest > 0 else scene
