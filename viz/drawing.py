"""Drawing and saving any of the project's objects."""

import os
from collections.abc import Mapping, Sequence
from itertools import repeat
from numbers import Integral
from pathlib import Path
from typing import Any

from matplotlib.animation import Animation
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

import cpp
import madd
from cpp.loading import explicit_file
from madd.base.structure import MADD, MMADD
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import PathLike, as_path, replacing
from madd.runtime.interrupts import guarding_ctrl_c
from viz.diagrams.orders import pair
from viz.kinds import drawer_of, options_of
from viz.scenes import canvas, files
from viz.scenes.canvas import Chart
from viz.scenes.scene import Scene

FORMATS = (".svg", ".pdf", ".png")

_COUNTS, _PALETTES = ("max_nodes", "max_states", "top"), ("colours", "fills")  # kinds of options


@guarding_ctrl_c()
def draw(thing: Any, ax: Axes | None = None, *, title: str | None = None, **options: Any) -> Any:
    """Draw a `thing` on the axes `ax` and return them, or else return a new figure, which pyplot does not manage.

    The thing is a diagram, a model or its name, a solution, a policy, a sweep, a belief or another of madd's
    results. A list of them gives panels side by side, as does a dictionary from titles to things. `title`
    heads the picture. The `options` depend on the thing; the manual's page on drawing lists them.
    """
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"expected matplotlib axes to draw on, found {type(ax).__name__}")
    for name, given in options.items():
        if name in _COUNTS and not (isinstance(given, Integral) and int(given) >= 1):
            raise InputError(f"expected {name} to be a whole number from 1, found {given!r}")
        is_palette = isinstance(given, Mapping) and all(map(is_color_like, given.values()))
        if name in _PALETTES and given is not None and not is_palette:
            raise InputError(f"expected {name} to map to matplotlib's colours, found {given!r}")
    picture = picture_of(thing, options, accepted := set[str]())
    for name in options:
        if name not in accepted:
            raise unknown("option", name, ["title", *sorted(accepted)])
    return canvas.show(picture, ax, title)


def picture_of(thing: Any, options: Mapping[str, Any], accepted: set[str]) -> Scene | Chart:
    """Each of several panels gets those of the options that it takes. All that it could take become `accepted`."""
    if isinstance(thing, Scene):
        return thing
    if isinstance(thing, str | os.PathLike):
        thing = cpp.load(thing) if explicit_file(as_path(thing)) else madd.load(thing)
    if drawer := pair if _is_split(thing) else drawer_of(thing):
        accepted.update(own := options_of(drawer))
        return drawer(thing, **{name: options[name] for name in own if name in options})
    if not (isinstance(thing, list | tuple | Mapping) and thing):
        raise InputError(
            f"cannot draw this {type(thing).__name__}; expected a diagram, an ABR, a model, a solution, "
            "a sweep, a long run, a comparison, a trace, a plan's result, or a list of these"
        )
    titles, parts = (map(str, thing), thing.values()) if isinstance(thing, Mapping) else (repeat(None), thing)
    return canvas.side_by_side([picture_of(part, options, accepted) for part in parts], titles)


def _is_split(thing: Any) -> bool:
    if not (isinstance(thing, list | tuple) and len(thing) == 2 and isinstance(thing[0], MADD | MMADD)):
        return False
    vector = thing[1]
    return hasattr(vector, "dtype") or (isinstance(vector, Sequence) and not any(map(drawer_of, vector)))


@guarding_ctrl_c()
def save(thing: Any, path: PathLike, *, dpi: float | None = None, **options: Any) -> None:
    """Write a `thing` that `draw` takes, a figure or axes as SVG, PDF or PNG, or an animation as GIF.

    The suffix of `path` picks the format, and the `options` are those of `draw`. `dpi` replaces the default
    resolution; a huge figure gets less, to stay within 40 million pixels. The bytes are the same every time.
    """
    if dpi is not None and not (isinstance(dpi, int | float) and dpi >= 10):
        raise InputError(f"expected a resolution of 10 dpi or more, found {dpi!r}")
    kind = format_of(path, isinstance(thing, Animation))
    with replacing(path) as draft:
        if isinstance(thing, Animation):
            files.write_gif(thing, draft, dpi)
        else:
            draft.write_bytes(files.encoded(_figure(thing, options), kind, dpi))


def format_of(path: PathLike, animated: bool = False) -> str:
    formats, suffix = (".gif",) if animated else FORMATS, Path(as_path(path)).suffix.lower()
    if suffix not in formats:
        reason = f"expected a file name that ends in {' or '.join(formats)}, found '{Path(path).name}'"
        raise InputError(reason, Place(str(path)))
    return suffix[1:]


def to_svg(thing: Any, **options: Any) -> str:
    """The text of an `<svg>` element for a `thing` that `save` takes. The `options` are those of `draw`."""
    return files.svg(_figure(thing, options))


def _figure(thing: Any, options: dict[str, Any]) -> Any:
    if not isinstance(thing, Figure | Axes):
        return draw(thing, **options)
    if options:
        raise InputError(
            f"a figure is drawn already, so '{next(iter(options))}' does not apply; use its savefig"
        )
    return thing.figure
