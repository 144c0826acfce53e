"""The normal form, in which no inequality stands under an action or inside a belief term.

An inequality has one truth value in all possible states, and its shift predicts that value from before
the plan. So it can be moved out by a case distinction. That is done from the inside out, on the smallest
formula that needs it and for whole Boolean combinations at once; equal subformulas are shared.
"""

from collections.abc import Generator, Sequence
from fractions import Fraction

from cpp.syntax.formula import (
    FALSE,
    RELATIONS,
    TRUE,
    And,
    Box,
    Comparison,
    Constant,
    Diamond,
    Formula,
    FormulaLike,
    Junction,
    Modal,
    Not,
    Or,
    Plan,
    Side,
    Surely,
    Term,
    as_formula,
    is_connective,
    is_inequality,
    subformulas,
    terms_of,
)
from cpp.syntax.rewriting import as_comparison, assigning, folded, junction, members, negation, shifted
from madd.runtime.recursion import each, recursive

Reduction = Generator[Formula, Formula, Formula]


def reduce(formula: FormulaLike) -> Formula:
    """An equivalent formula in normal form. Written out, it can be exponentially longer."""
    return recursive(_reduced)(as_formula(formula))


def is_reduced(formula: FormulaLike) -> bool:
    """Whether the formula is in normal form: no inequality stands under an action or inside a belief term."""
    top = subformulas(as_formula(formula), into=is_connective)
    return all(child.is_objective for part in top if not is_connective(part) for child in part.children)


def _reduced(formula: Formula) -> Reduction:
    children: list[Formula] = yield from each(formula.children)
    if is_connective(formula):
        return folded(formula, children)
    formula = formula.over(children)
    if isinstance(formula, Modal):
        return (yield from _modal(formula))
    nested = next((term for term in terms_of(formula) if not term.body.is_objective), None)
    if nested is None:
        return _evaluated(formula) if is_inequality(formula) else formula
    return (yield from _cases(formula, [term.plan for term in terms_of(formula)], *nested))


def _modal(formula: Modal) -> Reduction:
    plan, body, kind = formula.plan, formula.body, type(formula)
    if not plan or body is (TRUE if kind is Box else FALSE):
        return body
    if body.is_objective:
        return formula
    if kind is Surely:
        plain, subjective, mixed = _sorted(body, And)
        rest = yield Box(plan, And.of(subjective + mixed))
        return junction(And, [Surely(plan, And.of(plain)), rest])
    over, out_of = (Or, And) if kind is Diamond else (And, Or)
    plain, subjective, mixed = _sorted(body, out_of)
    if subjective:  # [x](f | c) is [x]f | c^x
        rest = yield kind(plan, out_of.of(plain + mixed))
        return junction(out_of, [rest, (yield shifted(out_of.of(subjective), plan))])
    plain, subjective, mixed = _sorted(body, over)
    groups = [over.of(group) for group in (plain, subjective) if group] + mixed
    if len(groups) > 1:  # [x](f & g) is [x]f & [x]g
        return junction(over, (yield from each(kind(plan, group) for group in groups)))
    return (yield from _cases(formula, [plan], plan, body))


def _sorted(body: Formula, kind: type[Junction]) -> tuple[list[Formula], ...]:
    """The conjuncts or disjuncts that have no inequalities, only those, and both kinds of part."""
    groups: tuple[list[Formula], ...] = [], [], []
    for part in members(body, kind):
        groups[0 if part.is_objective else 1 if part.is_subjective else 2].append(part)
    return groups


def _cases(formula: Formula, plans: Sequence[Plan], plan: Plan, body: Formula) -> Reduction:
    """Distinguish on a subjective part of the body, in each child that lies behind the same plan."""
    case = _largest_subjective(body)
    branches = []
    for value in (True, False):
        assign = assigning({case: value})
        children = (assign(child) if own == plan else child for own, child in zip(plans, formula.children))
        branches.append((yield formula.over(children)))
    return _choice((yield shifted(case, plan) if plan else case), *branches)


def _largest_subjective(body: Formula) -> Formula:
    while not body.is_subjective:
        group = [child for child in body.children if child.is_subjective]
        if len(group) > 1 and isinstance(body, Junction):
            return body.of(group)
        body = next(child for child in body.children if not child.is_objective)
    return body.body if isinstance(body, Not) else body


def _choice(test: Formula, then: Formula, otherwise: Formula) -> Formula:
    if then is otherwise:
        return then
    if then is TRUE:
        return junction(Or, [test, otherwise])
    if otherwise is TRUE:
        return junction(Or, [negation(test), then])
    return junction(Or, [junction(And, [test, then]), junction(And, [negation(test), otherwise])])


def _evaluated(inequality: Formula) -> Formula:
    """The inequality without the terms whose value is plain, or its truth value if bounds settle that."""

    def plain(side: Side) -> Side:
        kept = ((q, None if t == Term((), TRUE) else t) for q, t in side if not t or t.body is not FALSE)
        return tuple(kept) or ((Fraction(0), None),)

    given = as_comparison(inequality)
    comparison = Comparison(plain(given.left), given.relation, plain(given.right))
    weights = comparison.difference
    constant = weights.pop(None, 0)
    low = constant + sum(q for q in weights.values() if q < 0)
    high = constant + sum(q for q in weights.values() if q > 0)
    truths = {RELATIONS[given.relation](value, 0) for value in (low, high, min(max(low, 0), high))}
    return Constant(*truths) if len(truths) == 1 else inequality if comparison is given else comparison
