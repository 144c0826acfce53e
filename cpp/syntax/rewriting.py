"""Rewritings that keep a formula's meaning: folding constants, shifting, and spelling out abbreviations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from cpp.syntax.formula import (
    FALSE,
    TRUE,
    And,
    Atom,
    Box,
    Comparison,
    Constant,
    Diamond,
    Formula,
    Iff,
    Implies,
    Is,
    Junction,
    Knows,
    Not,
    Or,
    Plan,
    Surely,
    Term,
    in_order,
    is_connective,
    rewriter,
)
from madd.runtime.recursion import Recursion, each, recursive

ONE = Fraction(1)


def negation(formula: Formula) -> Formula:
    if isinstance(formula, Constant):
        return Constant(not formula.value)
    return formula.body if isinstance(formula, Not) else Not(formula)


def junction(kind: type[Junction], parts: Iterable[Formula]) -> Formula:
    """A conjunction or disjunction without constants, repeated parts, or a part beside its negation."""
    whole, neutral = kind.of(parts), Constant(kind is And)
    kept = dict.fromkeys(whole.parts if isinstance(whole, kind) else [whole])
    if negation(neutral) in kept or any(isinstance(part, Not) and part.body in kept for part in kept):
        return negation(neutral)
    return kind.of(part for part in kept if part is not neutral)


def folded(connective: Formula, children: Sequence[Formula]) -> Formula:
    """The connective over these children, with constants worked out."""
    if isinstance(connective, Not):
        return negation(*children)
    if isinstance(connective, Junction):
        return junction(type(connective), children)
    left, right = children
    if left is right:
        return TRUE
    if isinstance(connective, Iff):
        for side, other in ((left, right), (right, left)):
            if isinstance(side, Constant):
                return other if side.value else negation(other)
    elif isinstance(left, Constant) or isinstance(right, Constant):
        return junction(Or, [negation(left), right])
    return connective.over(children)


def assigning(values: Mapping[Formula, bool]) -> Callable[[Formula], Formula]:
    """The function that puts these values in wherever only connectives stand above, and folds the result."""
    groups = [key for key in values if isinstance(key, Junction)]

    def define(formula: Formula) -> Recursion[Formula, Formula]:
        if formula in values:
            return Constant(values[formula])
        if not is_connective(formula):
            return formula
        children = formula.children
        for group in groups:  # junctions are flat, so a group may be some of another's parts
            if type(group) is type(formula) and (inside := set(group.parts)) <= set(children):
                children = (Constant(values[group]), *(child for child in children if child not in inside))
        return folded(formula, (yield from each(children)))

    return recursive(define)


def members(formula: Formula, kind: type[Junction]) -> list[Formula]:
    """The formula's conjuncts or disjuncts, seen through negation and implication."""
    found, stack = [], [formula]
    while stack:
        match part := stack.pop():
            case Junction(parts) if isinstance(part, kind):
                stack.extend(reversed(parts))
            case Not(Junction(parts) as dual) if not isinstance(dual, kind):
                stack.extend(map(negation, reversed(parts)))
            case Implies(left, right) if kind is Or:
                stack.extend([right, negation(left)])
            case Not(Implies(left, right)) if kind is And:
                stack.extend([negation(right), left])
            case _:
                found.append(part)
    return found


def as_comparison(inequality: Formula) -> Comparison:
    if isinstance(inequality, Knows):
        return Comparison(((ONE, Term((), inequality.body)),), "=", ((ONE, None),))
    assert isinstance(inequality, Comparison)
    return inequality


def shifted(formula: Formula, plan: Plan) -> Formula:
    """What a subjective formula must say now to hold after the plan, provided that can be executed."""

    def rule(part: Formula, children: list[Formula]) -> Formula:
        if is_connective(part):
            return part.over(children)
        comparison = as_comparison(part)
        left, right = (
            tuple((q, Term(plan + t.plan, t.body) if t else Term(plan, TRUE) if q else None) for q, t in side)
            for side in (comparison.left, comparison.right)
        )
        return Comparison(left, comparison.relation, right)

    return rewriter(rule, into=is_connective)(formula)


def box(plan: Plan, body: Formula) -> Formula:
    """`[plan]body`, with directly nested boxes as one."""
    if not plan:
        return body
    return Box(plan + body.plan, body.body) if isinstance(body, Box) else Box(plan, body)


def expansion() -> Callable[[Formula], Formula]:
    """The function that leaves only atoms, connectives, boxes, and comparisons `sum >= 0`.

    Formulas that differ only in abbreviations, double negations or the arrangement of terms and joint
    actions get the same result from one such function. `x is false` is not `~x`, as x may have more values.
    """
    order: dict[Term | None, int] = {}

    def steps(plan: Plan) -> Plan:
        return tuple(map(in_order, plan))

    def at_least(comparison: Comparison, sign: int) -> Comparison:
        weights = comparison.difference
        terms = sorted(weights, key=lambda term: order.setdefault(term, len(order)))
        zero = ((Fraction(0), None),)
        return Comparison(tuple((sign * weights[term], term) for term in terms) or zero, ">=", zero)

    def rule(formula: Formula, children: list[Formula]) -> Formula:
        match formula:
            case Is(name, "true"):
                return Atom(name)
            case Not():
                return negation(*children)
            case Box(plan):
                return box(steps(plan), *children)
            case Diamond(plan):
                return negation(box(steps(plan), negation(*children)))
            case Surely(plan):
                [body] = children
                for action in reversed(steps(plan)):
                    body = And.of([box((action,), body), Not(Box((action,), FALSE))])
                return body
            case Comparison() | Knows():
                comparison = as_comparison(formula.over(children))
                comparison = comparison.with_terms(lambda term: term and Term(steps(term.plan), term.body))
                above, below = at_least(comparison, 1), at_least(comparison, -1)
                if comparison.relation == "=":
                    return And.of([above, below] if above.left[0][0] > 0 else [below, above])
                return {">=": above, "<=": below, "<": Not(above), ">": Not(below)}[comparison.relation]
        return formula.over(children)

    return rewriter(rule)
