"""Formulas of known verdict, and random valid ones of several kinds."""

from itertools import cycle
from operator import ge, gt, le, lt

import cpp
from cpp.proving.prover import BASIC
from tests.logic import oracle

VERDICTS = {
    "valid": [
        "K[a]p -> [a]K p",
        "<a>K p -> K[a]p",
        "B{a b}(true) <= B{a}(true)",
        "<a>p -> B{a}(p) > 0",
        "<a>true -> ([a](B(p) = 1/2) <-> B{a}(p) = 1/2 * B(<a>true))",
        "B{a}(B(p) >= 1/2) = 0 | B{a}(B(p) >= 1/2) = B{a}(true)",
        "B(x is u) + B(x is v) <= 1",
        "p is false -> ~p",
        "true",
    ],
    "satisfiable": [
        "[a](B(p) = 1/2) <-> B{a}(p) = 1/2 * B(<a>true)",
        "[a]K p -> K[a]p",
        "B{a}(p) = B(<a>p)",
        "B{a b}(true) <= B{b}(true)",
        "B([a]p) <= B{a}(p)",
        "K p & B{a}(p) = 1/2 & B{a a}(p) = 1/3 & B{a a a}(p) = 1",
        "K<a>p & B{a}(p) < 1/1000000",
        "x is u | x is v",
        "~p -> p is false",
        "x & [a]x is v",
        'state is s2 & "two words"',
    ],
    "unsatisfiable": [
        "p & B(p) = 0",
        "B(B(p) >= 1/2) = 1/2",
        "<a>K p & <a>~p",
        "B(<a>p) = 1/2 & B{a}(p) = 1/2 & <a>p & <a>~p",
        "B{a}(true) = 1/2 & <a>(B{b}(p) = 1/2) & B{a b}(p) > 1/4",
        "x is u & x is v",
        "x & x is v",
        "x is false & x is v",
        "<a>(x is u) & [a](x is v)",
        "false",
    ],
}
KNOWN = [
    *VERDICTS["valid"][:6],
    *(f"~({text})" for text in VERDICTS["unsatisfiable"][:5]),
]  # those about beliefs
DERIVED = [name for name in cpp.SCHEMAS if name not in (*BASIC, "DET")]


def instances(name, random):
    return cpp.SCHEMAS[name].instances(
        f=oracle.random_formula(random, 2),
        g=oracle.random_formula(random, 1),
        c=oracle.random_comparison(random, 1),
        x=oracle.random_plan(random),
        a=random.choice("ab"),
    )


def _nested(random):
    return oracle.random_formula(random, 3)


def _implication(random):
    atoms = random.choice([("p", "q"), ("p",), ("x is u", "x is v", "x")])
    return oracle.random_formula(random, 3, atoms) >> oracle.random_formula(random, 2, atoms)


def _about_one_action(random):
    """Claims about what an action does to a few events, which need the axioms on flows."""

    def event():
        return cpp.parse(random.choice(["p", "q", "~p", "~q", "p & q", "p | q", "p <-> q", "r", "true"]))

    def box():
        return random.choice([cpp.box, cpp.diamond])("a", event())

    def term():
        return random.choice([cpp.B(event(), "a"), cpp.B(box()), cpp.B(box() & box())])

    def claim():
        compare = random.choice([ge, gt, le, lt, lambda x, y: x == y, lambda x, y: x == y])
        return random.choice([box(), compare(term(), term()), compare(term(), random.choice(["1/3", "1/2"]))])

    claims = [claim()]
    while len(claims) < 12 and not cpp.entails(claims, False):
        claims.append(claim())
    return ~cpp.all_of(claims)


def random_theorems(random):
    """Valid formulas, of each kind in turn, that are no propositional tautologies."""
    models = [oracle.random_paths(random) for _ in range(8)]  # which refute most candidates quickly
    for kind in cycle([_nested, _implication, _about_one_action]):
        while True:
            formula = kind(random)
            if kind is _nested and any(each.where(formula) != set(each.belief) for each in models):
                continue
            if cpp.entails([], formula) and not cpp.check_proof(f"1. {formula} by TAUT"):
                break
        yield formula
