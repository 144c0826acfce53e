"""Where a text whose brackets do not balance went wrong.

Counting only shows that a bracket is missing by the end. Keywords narrow that down, since each stands at
one depth; within their bounds, the number of a form's parts and the indentation tell which form it is.
"""

from collections.abc import Iterator

from madd.formats.pddl.lists import UNCLOSED, List, sketch, within
from madd.meta.numbers import NUMERAL
from madd.runtime.errors import InputError

ACTION_KEYS = (":parameters", ":precondition", ":effect")
_PARTS = {
    **dict.fromkeys(("reward", "total-cost"), 0),
    **dict.fromkeys(("not", "unknown", ":goal-reward"), 1),
    **dict.fromkeys(("when", "whenp", "imply", "forall", "exists", "increase", "decrease", "="), 2),
    **dict.fromkeys((":metric", ":derived"), 2),
    "whenpc": 3,
}
_JUNCTIONS = ("and", "or", "oneof", "multi", ":init", ":predicates")
_OTHER_NESTS = ("define", ":action", ":functions", ":goal", "cpt", "+", "-", "*", "/", "<", "<=", ">", ">=")


def require_balance(top: List) -> None:
    if ")" in top:
        raise _closed_early(top)
    if top and isinstance(top[-1], List) and top[-1].end == UNCLOSED:
        raise _left_open(top)


def _items(form: List) -> Iterator[tuple[List, int]]:
    """The place of everything within a form, in the order of the text."""
    for index, item in enumerate(form):
        yield form, index
        if isinstance(item, List):
            yield from _items(item)


def _is_section(item: str | List) -> bool:
    return isinstance(item, List) and item.head.startswith(":")


def _left_open(top: List) -> InputError:
    for form, index in _items(top):
        item = form[index]
        if form is not top and (
            (isinstance(item, List) and item.head == "define")
            or (_is_section(item) and form.head != "define")
            or (item in ACTION_KEYS and form.head != ":action")
        ):
            limit = f"'{sketch(item)}' in line {form.place(index).line}"
            del form[index:]
            break
    else:
        form, limit = top[-1], "the end of the file"
        while form and isinstance(form[-1], List) and form[-1].end == UNCLOSED:
            form = form[-1]
    # A form that lacks its bracket swallows what follows it, and takes its parent's.
    last = form[-1] if form.head == "define" and isinstance(form[-1], List) else form
    suspects = list(within(last))
    evident = [*filter(_is_overfull, suspects)]
    evident += [each[-1] for each in suspects if _is_underfull(each) and isinstance(each[-1], List)]
    evident = evident or [each for each in suspects if each.end != UNCLOSED and _is_outdented(each)]
    if not evident and last is not form:
        reason = f"expected ')' to close '{sketch(last)}' or the 'define' around it, before {limit}"
        return InputError(reason, last.place())
    form = evident[0] if evident else form
    return InputError(f"'{sketch(form)}' is left open: a ')' is missing before {limit}", form.place())


def _closed_early(top: List) -> InputError:
    # The first item that stands too far out follows the form that ended too soon.
    form, index = next(place for place in _items(top) if _is_stray(*place, top))
    item, before = form[index], form[index - 1] if index else None
    if isinstance(item, str) and (item == "define" or (item.startswith(":") and item not in ACTION_KEYS)):
        return InputError(f"expected '(' before '{item}'", form.place(index))
    if not isinstance(before, List):
        return InputError("a ')' closes nothing; a '(' may be missing near here", form.place(index))
    last = before[-1] if before.head == "define" and isinstance(before[-1], List) else before
    suspects = list(within(last))
    for each in suspects:
        if each.head in (*_JUNCTIONS, "not", "when", "probabilistic", ":goal"):
            for i, word in enumerate(each[1:], 1):
                if isinstance(word, str) and not NUMERAL.fullmatch(word):
                    return InputError(f"a ')' closes nothing; expected '(' before '{word}'", each.place(i))
    evident = [*filter(_is_underfull, suspects)] + [
        each[i - 1]
        for each in suspects
        for i in range(2, len(each))
        if each.head in _JUNCTIONS and isinstance(each[i], str) and isinstance(each[i - 1], List)
    ]
    if not evident and item == ")":
        return InputError("found a ')' that closes nothing", form.place(index))
    closed = evident[0] if evident else before
    if closed is before and last is not before and _margin(before, len(before))[2]:
        closed = last  # a bracket on a line of its own is meant, so the slip is in what it follows
    return InputError(
        f"there is a ')' too many here or just before, so '{sketch(closed)}' closes early",
        closed.place(len(closed)),
    )


def _is_stray(form: List, index: int, top: List) -> bool:
    item = form[index]
    if form is top:
        return not (isinstance(item, List) and item.head in ("define", "in-package"))
    if form.head == "define":
        return index > 1 and not _is_section(item)
    if form.head == ":action":
        return index > 1 and index % 2 == 0 and item not in ACTION_KEYS
    return form.head == ":goal" and index > 1 and isinstance(form[index - 1], List)


def _is_overfull(form: List) -> bool:
    if form.head in _PARTS:
        return len(form) - 1 > _PARTS[form.head]
    if form.head in _JUNCTIONS:
        return any(isinstance(item, str) and NUMERAL.fullmatch(item) for item in form)
    if form.head == "probabilistic":  # its probabilities may be lists too, but then the first one is
        return len(form) > 1 and isinstance(form[1], str) and any(isinstance(p, List) for p in form[1::2])
    return form.head not in _OTHER_NESTS and any(isinstance(x, List) and x.head != "either" for x in form)


def _is_underfull(form: List) -> bool:
    return form.head in _PARTS and len(form) - 1 < _PARTS[form.head]


def _is_outdented(form: List) -> bool:
    """Whether the form's last part, or its closing bracket, is indented as if it were its parent's."""
    first, own, _ = _margin(form, None)
    last, width, _ = _margin(form, max(len(form) - 1, 0))
    _, end, leads = _margin(form, len(form))
    return (last > first and width <= own) or (leads and end < own)


def _margin(form: List, index: int | None) -> tuple[int, int, bool]:
    """Where an item's line starts in the text, how far it is indented, and whether the item leads it."""
    code, offset = form.source.code, form.offset(index)
    start = code.rfind("\n", 0, offset) + 1
    before = code[start:offset]
    return start, len(before.expandtabs()) - len(before.expandtabs().lstrip()), not before.strip()
