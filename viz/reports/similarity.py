"""Figures of comparisons: two models in matching colours, the shapes that they share, and heat maps."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Rectangle

from madd import Comparison, Similarities
from madd.base.variables import spell
from madd.similarity.matching.form import Leaf, Part
from madd.similarity.motifs.overlap import FAMILY
from madd.similarity.shapes import Shared
from madd.similarity.wording import title
from viz.diagrams.orders import diagram
from viz.models.dbn import dependencies
from viz.reports.motifs import overview
from viz.scenes import canvas, text
from viz.scenes.colours import SCALE, VERMILION, category, ink_on, tint
from viz.scenes.scene import Scene, beside, titled

_MARKS = {
    "identical": "=",
    "isomorphic": "≅",
    "same-class": "c",
    "same-meta-class": "m",
    "homomorphic": "h",
    "undecided": "?",
}

_MAX_NODES = 60
_MAX_NUMBERED, _MAX_NAMED = 12, 80  # models


def colours(comparison: Comparison) -> dict[str, str]:
    """A fill for each mapped variable of A."""
    return {x: tint(category(i), 0.55) for i, x in enumerate(comparison.variables)}


def sides(comparison: Comparison) -> list[Scene]:
    """Both dependency graphs. A variable and its image have one colour and one row."""
    mine, images = colours(comparison), comparison.variables
    theirs = {images[x]: fill for x, fill in mine.items()}
    return [
        dependencies(mdp, colours=fills, order=list(fills))
        for mdp, fills in ((comparison.a, mine), (comparison.b, theirs))
    ]


def comparison(comparison: Comparison) -> Scene:
    """The mapping, or the shared motifs where there is none."""
    verdict = "one family" if comparison.partial and comparison.same_family else comparison.verdict
    picture = overview(comparison) if comparison.partial else beside(sides(comparison), 48, 0)
    return titled(picture, f"{verdict}, similarity {comparison.similarity:.2f}")


def shared(shape: Shared) -> Scene:
    """An example of the shape from each model."""
    return beside([_part(parts[0], side) for parts, side in zip(shape.parts, "AB")], 36, 0)


def _part(part: Part, side: str) -> Scene:
    is_flag = len(part.subjects) == 1 and part.subjects[0].is_boolean

    def chance(p: float) -> str:
        return text.probability(min(p, math.nextafter(1, 0)))

    def shown(leaf: Leaf) -> Any:
        if not leaf:
            return None if part.subjects or "reward" in part.role else 0
        if is_flag or not part.subjects:
            return _chance(leaf) if is_flag else leaf[0][1]
        rows = ((" ".join(spell(x.values[i]) for x, i in zip(part.subjects, row)), p) for row, p in leaf)
        return text.shorten(
            ", ".join(row if len(leaf) == 1 else f"{row}: {chance(p)}" for row, p in rows), 32
        )

    heading = f"P({part.subjects[0]}′)" if is_flag else title(part).removeprefix("the ")
    own = part.diagram.map(shown) if part.amounts is None else part.amounts
    return titled(diagram(own, max_nodes=_MAX_NODES), text.shorten(f"{side}: {heading}", 48))


def _chance(flag: Leaf) -> Any:
    """The probability of true. Near 1 its digits are those of the complement."""
    chances = dict(flag)
    true, false = chances.get((1,), 0.0), chances.get((0,), 0.0)
    return f"1 - {text.value(false)}" if false and text.value(true) == "1" else true


def marks(similarities: Similarities) -> dict[str, str]:
    """The marks of verdicts in the heat map, if it has room for any."""
    return _MARKS if len(similarities.models) <= _MAX_NAMED else {}


def heat_map(similarities: Similarities, *, threshold: float = FAMILY) -> canvas.Chart:
    """The scores, with near models next to each other and each cluster in a frame."""
    clusters = similarities.clusters(threshold)
    names = [name for cluster in clusters for name in cluster]
    order, count = [similarities.models.index(name) for name in names], len(names)
    scores, labels = similarities.similarity[np.ix_(order, order)], [text.shorten(name, 40) for name in names]
    margin = max(text.width(label, text.SMALL) for label in labels) / 72
    side = min(12, count * (0.55 if count <= _MAX_NUMBERED else 0.27))

    def paint(axes: Axes) -> None:
        image = axes.imshow(scores, SCALE, vmin=0, vmax=1, interpolation="none")
        axes.figure.colorbar(image, ax=axes, shrink=0.6, label="similarity")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        named = range(count if count <= _MAX_NAMED else 0)
        axes.set_xticks(named, labels[: len(named)], rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(named, labels[: len(named)])
        canvas.literal([*axes.get_xticklabels(), *axes.get_yticklabels()])
        for row, column in np.ndindex(len(named), len(named)):
            mark = "" if row == column else _MARKS.get(similarities.verdicts[order[row]][order[column]], "")
            if label := (f"{scores[row, column]:.2f}\n{mark}".strip() if count <= _MAX_NUMBERED else mark):
                ink = ink_on(to_hex(SCALE(scores[row, column])))
                canvas.inscribe(
                    axes,
                    column,
                    row,
                    label,
                    ha="center",
                    va="center",
                    color=ink,
                    **text.style(mark, text.SMALL),
                )
        first = -0.5
        for cluster in clusters:
            frame = Rectangle((first, first), len(cluster), len(cluster), fill=False, clip_on=False)
            axes.add_patch(frame).set(edgecolor=VERMILION, linewidth=1.4)
            first += len(cluster)

    return canvas.Chart([paint], side + margin + 1.3, side + margin * 0.75 + 0.4)
