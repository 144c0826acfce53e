"""Terms on batches of states, against their diagrams; and legal joint actions, against a list of all."""

import json
import math
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest

from madd.base.variables import Role, Variable
from madd.meta.numbers import mpq
from madd.model.expressions.description import Description, Operator
from madd.model.expressions.drafts import Drafts
from madd.model.expressions.functions import named
from madd.model.expressions.tape import Tape
from madd.model.expressions.terms import (
    atom,
    atom_of,
    auxiliary,
    call,
    cases,
    chain,
    lookup,
    relation,
    substitution,
    values_of,
)
from madd.model.expressions.translator import Translator
from madd.model.expressions.values import Undefined, outcomes
from madd.model.states import all_states
from madd.runtime.errors import InputError
from madd.statespace.constraints import legal_actions
from madd.statespace.legal import LegalActions

COLOURS = ("red", "green", "blue")
VARIABLES = [
    Variable("p"),
    Variable("n", range(-2, 3), 1),
    Variable("c", COLOURS, 2),
    Variable("k", (0, 49), 3),
]
P, N, C, K = ATOMS = list(map(atom_of, VARIABLES))
STATES = dict(zip(ATOMS, VARIABLES))
ROWS = all_states([x.arity for x in VARIABLES])


def number(pick, depth):
    if not depth:
        return pick.choice([N, K, P, mpq(1, 10), mpq(1, 49), mpq(-3, 10), 2])
    a, b = number(pick, depth - 1), number(pick, depth - 1)
    match pick.randrange(6):
        case 0:
            return call(named(pick.choice(["abs", "sgn", "floor", "ceil", "round", "sqrt", "atan"])), a)
        case 1:
            return call(named(pick.choice(["/", "div", "mod"])), a, b)
        case 2:
            return cases([condition(pick, depth - 1), a, b])
        case 3:
            return lookup(call(named("argmax", labels=COLOURS), a, b, N), {"red": a, "blue": 7}, 1)
    return chain(pick.choice(["+", "*", "min", "max"]), [a, b])


def condition(pick, depth):
    test = relation(pick.choice(["<", "<=", ">", ">=", "==", "!="]), number(pick, depth), number(pick, depth))
    return chain(pick.choice(["and", "or"]), [test, relation("==", C, pick.choice(COLOURS))])


def exactly(term):
    diagram = Translator(STATES, Drafts())(term)
    return [diagram({x: x.values[i] for x, i in zip(VARIABLES, row)}) for row in ROWS.tolist()]


@pytest.mark.parametrize("seed", range(4))
def test_a_tape_computes_what_exact_arithmetic_does(seed):
    pick = random.Random(seed)
    terms = [number(pick, 3) for _ in range(25)]
    for term, found in zip(terms, Tape.of(STATES, terms).run(ROWS).T):
        wanted = [math.nan if type(x) is Undefined else float(x) for x in exactly(term)]
        assert found.tolist() == pytest.approx(wanted, nan_ok=True, abs=1e-9)


def test_rounding_decides_no_step():
    tenths = chain("+", [chain("*", [P, mpq(1, 10)]), mpq(2, 10)])
    terms = [relation("==", tenths, mpq(3, 10)), call(named("floor"), chain("*", [K, mpq(1, 49)]))]
    assert Tape.of(STATES, terms).run(np.array([[1, 0, 0, 1]])).tolist() == [[1, 1]]


COIN = call(named("Bernoulli"), chain("+", [chain("*", [P, mpq(1, 2)]), mpq(1, 5)]))


@pytest.mark.parametrize(
    "term",
    [
        chain("+", [COIN, COIN]),
        chain("+", [auxiliary("once", COIN)] * 2),
        call(named("UnnormDiscrete", labels=(3, 5, 8)), P, 0, N),
        call(named("Discrete", labels=(3, 5)), chain("*", [N, mpq(1, 8)]), mpq(3, 4)),
        chain(
            "+", [call(named("Binomial"), chain("+", [N, auxiliary(1, COIN)]), mpq(1, 3)), auxiliary(1, COIN)]
        ),
        chain("*", [N, call(named("Binomial"), 3, mpq(1, 4))]),
    ],
)
def test_a_tape_draws_with_the_exact_chances(term):
    translator, count = Translator(STATES, Drafts()), 4000
    chances = translator.marginal(term)({"p": True, "n": 2, "c": "red", "k": 0})
    drawn = Tape.of(STATES, [term]).run(np.tile([1, 4, 0, 0], (count, 1)), np.random.default_rng(0))
    found = Counter(drawn[:, 0].tolist())
    assert set(found) <= {x for x, _ in outcomes(chances)}
    for value, p in outcomes(chances):
        assert abs(found[value] - count * p) <= 4 * math.sqrt(count * p * (1 - p))


def constrained(seed):
    """A description with random constraints, and for each state its legal rows."""
    pick = random.Random(seed)
    variables = [Variable(f"a{i}", number=0, role=Role.ACTION, tie=i) for i in range(4)]
    variables.append(Variable("amount", range(3), 0, Role.ACTION, 4))
    controls = {atom("action", x, "bool" if x.is_boolean else "number"): x for x in variables}
    *flags, _ = controls
    weighted = [chain("*", [x, pick.choice([1, 2, P])]) for x in pick.sample(list(controls), 3)]
    constraints = [
        relation("<=", chain("+", weighted), chain("+", [N, pick.choice([2, mpq(3, 2)])])),
        chain("or", [*pick.sample(flags, 2), relation("==", C, "red")]),
        chain("or", [relation("not", pick.choice(flags)), P]),
        relation("not", pick.choice([*flags, chain("and", [P, relation(">", K, 0)])])),
    ]
    defaults = dict.fromkeys(controls, 0) | {flags[0]: seed % 2}
    most = pick.choice([2, 3, math.inf])
    holds, legal = chain("and", constraints), []
    for row in ROWS.tolist():
        here = substitution({x: values_of(STATES[x])[i] for x, i in zip(ATOMS, row)})(holds)
        rows = (dict(zip(controls, each)) for each in product(*(range(x.arity) for x in variables)))
        few = (each for each in rows if sum(each[x] != defaults[x] for x in each) <= most)
        legal.append([tuple(each.values()) for each in few if substitution(each)(here) == 1])
    return Description(STATES, (Operator("", tuple(constraints)),), controls, defaults, most), legal


@pytest.mark.parametrize("seed", range(4))
def test_legal_actions_are_maximised_over_after_being_stored(seed):
    description, listed = constrained(seed)
    stored = json.loads(json.dumps(legal_actions(description).to_json()))
    legal = LegalActions.from_json(stored, VARIABLES, description.control_variables)
    scores = np.random.default_rng(seed).normal(size=(len(ROWS), 11))
    for own, rows, best in zip(scores, listed, legal.best(ROWS, scores).tolist()):
        assert tuple(best) == max(
            rows, key=lambda row: own[np.arange(0, 10, 2) + row].sum(), default=(-1,) * 5
        )


@pytest.mark.parametrize("nodes", [0, 1000])
def test_legal_actions_are_drawn_evenly_even_if_the_diagram_lacks_constraints(monkeypatch, nodes):
    monkeypatch.setattr("madd.statespace.constraints.MAX_NODES", nodes)
    description, listed = constrained(2)
    legal, state = legal_actions(description), max(range(len(ROWS)), key=lambda i: len(listed[i]))
    assert legal.is_complete == bool(nodes)
    drawn = legal.sample(np.tile(ROWS[state], (200 * len(listed[state]), 1)), np.random.default_rng(0))
    found = Counter(map(tuple, drawn.tolist()))
    assert set(found) == set(listed[state])
    assert max(abs(count - 200) for count in found.values()) < 60


def test_no_stored_index_leads_out_of_bounds():
    description, _ = constrained(0)
    text = json.dumps(legal_actions(description).to_json())
    for path in (["children"], ["sizes"], ["arities"], ["columns"], ["allowed", "code"], ["check", "code"]):
        for position in range(4):
            damaged = part = json.loads(text)
            for key in path:
                part = part[key]
            part[position - 5 if len(path) > 1 else position] = 10**6
            with pytest.raises(InputError):
                LegalActions.from_json(damaged, VARIABLES, description.control_variables)


def test_a_limit_on_concurrency_costs_a_few_nodes_for_each_control():
    variables = [Variable(f"a{i}", number=0, role=Role.ACTION, tie=i) for i in range(2000)]
    controls = {atom("action", x, "bool"): x for x in variables}
    legal = legal_actions(Description(STATES, (Operator(""),), controls, dict.fromkeys(controls, 0), 1))
    assert legal.sizes.max() == 3
    assert legal.sample(ROWS[:1], np.random.default_rng(0)).sum() <= 1
