"""What formulas ask of the states that each history leads to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cpp.syntax.formula import (
    FALSE,
    TRUE,
    Box,
    Constant,
    Diamond,
    Formula,
    Modal,
    Plan,
    Surely,
    Term,
    in_order,
    is_connective,
    is_inequality,
    subformulas,
    terms_of,
)
from cpp.syntax.rewriting import negation
from madd.runtime import limits


@dataclass
class Moment:
    """The formulas that are evaluated at one history. The dictionaries are ordered sets."""

    bodies: dict[Formula, None] = field(default_factory=dict)  # of terms, and of the boxes one step before
    leaves: dict[Formula, None] = field(default_factory=dict)  # their atoms and inequalities
    boxes: dict[str, dict[Formula, None]] = field(default_factory=dict)  # for each action, its boxes' bodies


def outline(formulas: Iterable[Formula]) -> dict[Plan, Moment]:
    """A moment for each history. An inequality that stands in no term or box is no leaf: it is arithmetic."""
    moments: dict[Plan, Moment] = {(): Moment()}
    seen = set()
    stack: list[tuple[Formula, Plan, bool]] = [(formula, (), False) for formula in reversed(list(formulas))]

    def after(history: Plan, plan: Plan, body: Formula) -> None:
        for action in plan:
            moments[history].boxes.setdefault(action, {FALSE: None, TRUE: None})
            moments.setdefault(history := (*history, action), Moment())
        moments[history].bodies[body] = None
        stack.append((body, history, True))

    while stack:
        limits.check("reading the formula's histories")
        if (item := stack.pop()) in seen:
            continue
        seen.add(item)
        formula, history, is_nested = item
        for leaf in leaves(formula):
            if isinstance(leaf, Box):
                after(history, leaf.plan, leaf.body)
                moments[history].boxes[leaf.plan[0]][leaf.body] = None
            elif is_nested or not is_inequality(leaf):
                moments[history].leaves[leaf] = None
        for term in terms(formula):
            after(history, *term)
    return moments


def is_open(formula: Formula) -> bool:
    """Whether the formula's children are evaluated at the same state as itself."""
    return is_connective(formula) or (isinstance(formula, Modal) and not formula.plan)


def leaves(formula: Formula) -> Iterator[Formula]:
    """The atoms, inequalities and boxes of one action that connectives combine into the formula."""
    for part in subformulas(formula, into=is_open):
        if isinstance(part, Modal) and part.plan:
            action, body = (in_order(part.plan[0]),), part.after(1)
            yield Box(action, opposite(body) if isinstance(part, Diamond) else body)
            if isinstance(part, Surely):
                yield Box(action, FALSE)
        elif not is_open(part) and not isinstance(part, Constant):
            yield part


def terms(formula: Formula) -> list[Term]:
    """The terms that stand in no other term or box."""
    found = (term for part in subformulas(formula, into=is_open) for term in terms_of(part))
    return list(dict.fromkeys(Term(tuple(map(in_order, plan)), body) for plan, body in found))


def opposite(formula: Formula) -> Formula:
    """The negation as a person would write it: `<a>p` rather than `~[a]~p`."""
    if isinstance(formula, Box | Diamond):
        return (Diamond if isinstance(formula, Box) else Box)(formula.plan, opposite(formula.body))
    return negation(formula)
