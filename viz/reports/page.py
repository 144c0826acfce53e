"""A comparison as one HTML page that needs no other file, no script and no network."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from madd import Comparison, Similarities
from madd.runtime.errors import InputError
from madd.runtime.files import PathLike, write_text
from madd.runtime.interrupts import guarding_ctrl_c
from madd.similarity.motifs.rules import MECHANISMS
from madd.similarity.wording import listed, value_changes
from viz.drawing import to_svg
from viz.models.dbn import MAX_MATRIX
from viz.reports import motifs, similarity
from viz.scenes import text

Result = Comparison | Similarities

TRANSFER_SECONDS = 10.0
_FIGURES = 4  # of shared shapes


def write_report(result: Result, path: PathLike, *, transfer_seconds: float = TRANSFER_SECONDS) -> None:
    """Write one HTML page at `path` for the `result` of comparing two or many models.

    It shows the transfer if that takes at most `transfer_seconds` of counted work.
    """
    body = Markup(embedded(result, transfer_seconds))
    title = (
        f"{result.a.name} and {result.b.name}" if isinstance(result, Comparison) else "Similarity of models"
    )
    write_text(path, _render("page.html", title=title, body=body))


@guarding_ctrl_c()
def embedded(result: Result, transfer_seconds: float = TRANSFER_SECONDS) -> str:
    """The report as an element of another page, such as a notebook."""
    if isinstance(result, Similarities):
        glossary = {name: MECHANISMS[name] for name in motifs.mechanisms(result)}
        figures = {"table": motifs.by_model(result), "marks": similarity.marks(result)}
        return _render("many.html", result=result, glossary=glossary, **figures)
    if not isinstance(result, Comparison):
        raise InputError(f"expected what madd.compare returns, found {type(result).__name__}")
    transfer, obstacle = result.try_transfer(transfer_seconds)
    third = [each for each in result.shared if each.order == 3]
    return _render(
        "pair.html",
        result=result,
        colours=similarity.colours(result),
        sides=[] if result.partial else similarity.sides(result),
        overview=motifs.overview(result),
        fill=motifs.fill,
        is_coloured=max(len(result.a.variables), len(result.b.variables)) <= MAX_MATRIX,
        third=third,
        figures=[(each, similarity.shared(each)) for each in third[:_FIGURES]],
        transfer=transfer,
        obstacle=obstacle,
    )


def _render(template: str, **names: Any) -> str:
    return _templates().get_template(template).render(names)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("viz.reports"),
        autoescape=True,
        finalize=_encodable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": _svg, "listed": listed, "number": _number, "changes": value_changes}
    environment.globals["count"] = text.count
    return environment


def _encodable(value: Any) -> Any:
    """Bytes of a file's name that are not UTF-8 become escapes, as in figures."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return value.encode(errors="backslashreplace").decode()
    return value


def _svg(thing: Any) -> Markup:
    return Markup(to_svg(thing))  # matplotlib has escaped the text in it


def _number(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).replace("None", "none")
