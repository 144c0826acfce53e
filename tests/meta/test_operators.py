"""Expand, replay and simplify must give exactly the diagram that CUDD gives."""

import math
import pickle
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import madd
from madd.meta.operators import OPERATORS
from madd.runtime import kernels

ARITIES = [2, 3, 2, 2, 4, 2]
VALUES = [0.0, 0.0, 1.0, 1.0, -2.0, 0.5, 3.0, 1e-200, math.inf]


@pytest.fixture(autouse=True, params=["interpreted", "compiled"])
def tier(request, monkeypatch):
    monkeypatch.setattr(kernels, "PATIENCE", math.inf if request.param == "interpreted" else 0)


def manager_of(prefix="x"):
    manager = madd.Manager()
    for i, arity in enumerate(ARITIES):
        manager.variable(f"{prefix}{i}", None if arity == 2 else range(arity))
    return manager


@st.composite
def tables(draw, values=VALUES):
    """Some of the variables' numbers, and a table over them that is rich in ties and zeros."""
    support = sorted(draw(st.sets(st.integers(0, len(ARITIES) - 1), max_size=3)))
    shape = [ARITIES[i] for i in support]
    size = math.prod(shape)
    return support, np.reshape(draw(st.lists(st.sampled_from(values), min_size=size, max_size=size)), shape)


def add_of(manager, table, prefix="x"):
    return manager.from_numpy(table[1], *(f"{prefix}{i}" for i in table[0]))


def outcome(work):
    try:
        return work()
    except madd.UndefinedValue:
        return "undefined"


def pair(add):
    return madd.Diagram(*add.split())


@given(tables(), tables(), st.sampled_from(sorted(OPERATORS)), st.randoms(use_true_random=False))
def test_a_binary_abr_serves_other_values_and_other_names(first, second, symbol, rng):
    kb = madd.KnowledgeBase()
    shapes = [add_of(manager_of(), table).split()[0] for table in (first, second)]
    kb.apply(symbol, *shapes)
    manager = manager_of("y")
    shapes = [
        shape.split()[0].bind([manager.lookup(f"y{x[1:]}") for x in shape.variables]) for shape in shapes
    ]
    vectors = [[rng.choice(VALUES) for _ in range(shape.slots)] for shape in shapes]
    abr = kb.apply(symbol, *shapes)
    assert kb.counts.computed == 1
    f, g = (shape.bind(vector, manager) for shape, vector in zip(shapes, vectors))
    expected = outcome(lambda: pair(f.apply(symbol, g)))
    assert outcome(lambda: abr.expand(*vectors).simplify()) == expected
    assert outcome(lambda: pair(f).apply(symbol, pair(g))) == expected


@given(tables(), st.integers(0, len(ARITIES) - 1), st.sampled_from(["+", "max", "min"]))
def test_elimination_agrees_with_cudd_at_all_orders(table, number, symbol):
    f, kb, name = (
        add_of(manager_of(), (table[0], np.where(table[1] == 1e-200, 4, table[1]))),
        madd.KnowledgeBase(),
        f"x{number}",
    )
    (shape, values), expected = f.split(), pair(f.eliminate(symbol, name))
    abr = kb.eliminate(symbol, shape, name)
    assert abr.expand(values).simplify() == expected == pair(f).eliminate(symbol, f.manager.lookup(name))
    if name in shape.variables:
        third = kb.eliminate(symbol, shape.split()[0], shape.variables.index(name))
        assert third.result == abr.result.meta and (third(values) == abr(values)).all()


@given(tables(), tables())
def test_mmadds_with_places_give_the_abr_of_the_named_operands(first, second):
    manager, kb = manager_of(), madd.KnowledgeBase()
    shapes = [add_of(manager, table).split()[0] for table in (first, second)]
    named = kb.apply("max", *shapes)
    nameless = kb.apply(
        "max", *(shape.split()[0] for shape in shapes), [[int(x[1:]) for x in s.variables] for s in shapes]
    )
    assert nameless.result == named.result.meta and nameless.relations() == named.relations()
    assert (kb.counts.computed, kb.counts.third_order) == (1, 1)


@given(tables(), tables())
def test_abrs_of_the_cofactors_are_put_together_into_the_same_abr(first, second):
    manager, kb = manager_of(), madd.KnowledgeBase()
    f, g = (add_of(manager, table) for table in (first, second))
    order = sorted({*f.support, *g.support})
    if len(order) < 2:
        return
    parts = [(f.restrict({order[0]: value}), g.restrict({order[0]: value})) for value in order[0].values]
    for part in parts:
        kb.apply("+", *part)
    before, fresh = kb.counts.copy(), madd.KnowledgeBase().apply("+", f, g)
    joined = kb.apply("+", f, g)
    assert joined.result == fresh.result and (joined.sources == fresh.sources).all()
    assert (kb.counts - before).third_order == len(parts)


@given(tables(), tables(), tables(), st.permutations(range(len(ARITIES))), st.data())
def test_ite_restrict_rename_and_compose_agree_with_cudd(first, second, third, ranks, data):
    manager = manager_of()
    f, g, h = (add_of(manager, table) for table in (first, second, third))
    assert pair(f).ite(pair(g), pair(h)) == pair(f.ite(g, h))
    fixed = {x: data.draw(st.sampled_from(x.values)) for x in f.support[::2]}
    assert pair(f).restrict(fixed) == pair(f.restrict(fixed))
    assert pair(f).compose({"x2": pair(g > 0)}) == pair(f.compose(x2=g > 0))
    before = pair(f)
    manager.reorder([f"x{i}" for i in ranks])
    assert before.rename({x: x for x in manager.order}) == pair(f)


def test_the_worked_example_splits_and_binds():
    manager = madd.Manager()
    p, q, wet, cold = manager.variables("p", "q", "wet", "cold")
    f, g = p.ite(0.1, q.ite(0.2, 0.3)), wet.ite(5, cold.ite(7, 9))
    (shape, values), other = f.split(), g.split()[0]
    meta, names = shape.split()
    assert values.tolist() == [0.1, 0.2, 0.3] and names == ("p", "q")
    assert shape.bind(values) == f and meta.bind(names) == shape
    assert other != shape and len({meta, other.split()[0]}) == 1
    assert meta.bind(["wet", "cold"]).bind([5, 7, 9]) == g
    assert shape.relabel({"p": "wet", "q": "cold"}) == other
    assert shape.relabel({"p": "q", "q": "p"}).bind(values) == q.ite(0.1, p.ite(0.2, 0.3))
    assert pickle.loads(pickle.dumps(shape)) == shape


def test_an_abr_prints_its_relations_and_shows_the_unsimplified_result():
    p, q = madd.Manager().variables("p", "q")
    kb = madd.KnowledgeBase()
    abr = kb.apply("+", p.ite(1, 2), q.ite(1, 2))
    assert abr.relations() == ["s1 = v1 + w1", "s2 = v1 + w2", "s3 = v2 + w1", "s4 = v2 + w2"]
    assert "p ? (q ? s1 : s2) : (q ? s3 : s4)" in repr(abr)
    expanded = kb.expand("+", p.ite(1, 2), q.ite(1, 2))
    assert expanded.values.tolist() == [2, 3, 3, 4] and expanded.simplify().values.tolist() == [2, 3, 4]


def test_abrs_replay_on_rationals_and_batches_and_compose():
    p, q = madd.Manager().variables("p", "q")
    kb, a, b = madd.KnowledgeBase(), p.split()[0], q.split()[0]
    abr = kb.eliminate("max", kb.apply("/", kb.apply("+", a, b), a), "p")
    assert abr.relations()[0] == "s1 = max(((v2 + w1) / x2), ((v1 + w1) / x1))"
    exact = abr([Fraction(1, 10), Fraction(2, 10)], [Fraction(2, 10), 0], [Fraction(3), 7])
    assert exact.tolist() == [Fraction(1, 10), Fraction(1, 30)] and {type(each) for each in exact} == {
        Fraction
    }
    batch = np.arange(1.0, 7.0).reshape(2, 3)
    assert abr(batch, [1, 2], batch).T.tolist() == [
        abr(column, [1, 2], column).tolist() for column in batch.T
    ]


def test_sharing_a_variable_is_part_of_the_key():
    p, q = madd.Manager().variables("p", "q")
    kb = madd.KnowledgeBase()
    assert [
        kb.apply("+", *operands).result.slots for operands in ((p, p), (p, q), (q, p), (q, q), (p, p))
    ] == [2, 4, 4, 2, 2]
    assert (kb.counts.computed, kb.counts.second_order, kb.counts.third_order) == (3, 1, 1)


def test_the_knowledge_base_stays_within_its_bytes():
    xs, kb = madd.Manager().variables(*"abcdefgh"), madd.KnowledgeBase(max_bytes=6000)
    for count in range(1, 8):
        kb.apply("+", sum(xs[:count]), xs[-1])
        assert 0 < kb.nbytes <= 6000
    assert len(kb) < kb.counts.computed == 7


def test_recurring_substructures_are_listed_at_both_orders():
    p, q, r, s = madd.Manager().variables("p", "q", "r", "s")
    f = p.ite(q.ite(r.ite(1, 2), r.ite(3, 4)), s.ite(5, 6))
    (second,), (third,) = madd.recurring(f, 2), madd.recurring(f, 3)
    assert (second.structure, len(second.nodes)) == (r.split()[0], 2)
    assert (third.structure, len(third.nodes)) == (r.split()[0].meta, 3)


@given(tables([0, 1, 2]), st.randoms(use_true_random=False))
def test_a_tree_in_any_order_gives_the_canonical_diagram(table, rng):
    manager = manager_of()
    f = add_of(manager, table)
    order = rng.choices(f.support, k=2) + rng.sample(f.support, len(f.support)) if f.support else []

    def branches(path):
        return (
            (order[len(path)], [(*path, v) for v in order[len(path)].values])
            if len(path) < len(order)
            else None
        )

    built = madd.Diagram.from_graph((), branches, lambda path: f(dict(zip(order, path))))
    assert built.floats() == pair(f)
    assert all(
        built(dict(zip(f.support, row))) == f(dict(zip(f.support, row)))
        for row in product(*(x.values for x in f.support))
    )


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda kb, p: kb.apply("%", p, p), "unknown operator"),
        (lambda kb, p: kb.apply("+", p, 3), "expected a diagram"),
        (lambda kb, p: kb.apply("+", p, p)([1, 2], [1, 2, 3]), "operand 2 has 2 slots"),
        (lambda kb, p: kb.apply("+", p, p)([1, 2]), "expected 2 vectors"),
        (lambda kb, p: kb.apply("+", p, p)([1, math.nan], [1, 2]), "NaN"),
        (lambda kb, p: kb.apply("/", p, p)([0, 1], [0, 1]), "undefined"),
        (lambda kb, p: kb.apply("+", p, p.split()[0].split()[0]), "two MMADDs"),
        (lambda kb, p: kb.eliminate("-", p, "p"), "associative"),
        (lambda kb, p: kb.eliminate("+", p, "z"), "unknown variable"),
    ],
)
def test_misuse_is_named(work, message):
    with pytest.raises(madd.InputError, match=message):
        work(madd.KnowledgeBase(), *madd.Manager().variables("p"))


def test_an_expansion_stops_at_the_time_limit():
    xs = [madd.Variable(f"x{i}", number=i) for i in range(30)]
    f, g = (
        sum(madd.Diagram.table(x, [0, 2**i]).floats() for i, x in enumerate(half[:13]))
        for half in (xs[::2], xs[1::2])
    )
    with pytest.raises(madd.TimeLimit), madd.limits(seconds=0.05):
        f + g
    assert (f + 1)(dict.fromkeys(xs, False)) == 1


def test_a_diagram_that_is_no_batch_serves_every_instance_of_one():
    shape = madd.Diagram.indicator(madd.Variable("p")).shape
    batch, single = madd.Diagram(shape, [[1, 2], [4, 8]]), madd.Diagram(shape, [10, 0])
    assert (batch * single).values.tolist() == (single * batch).values.tolist() == [[10, 20], [0, 0]]
    assert single.ite(batch, 7).values.tolist() == [[1, 2], [7, 7]]
    assert (8 / batch).values.tolist() == [[8, 4], [2, 1]]
    with pytest.raises(madd.InputError, match="batches of one size"):
        batch + madd.Diagram(shape, [[1, 2, 3], [4, 5, 6]])


def test_narrow_number_types_neither_wrap_nor_underflow():
    shape = madd.Diagram.indicator(madd.Variable("p")).shape
    small = madd.Diagram(shape, np.array([200, 100], np.uint8))
    assert (small + small).values.tolist() == [400, 200] and (-small).values.tolist() == [-200, -100]
    tiny = np.array([2.0**-100, 1], np.float32)
    assert madd.KnowledgeBase().apply("*", shape, shape)(tiny, tiny).tolist() == [2.0**-200, 1]


def test_a_diagram_compares_pointwise_and_refuses_a_fold_that_depends_on_order():
    x = madd.Variable("x", "abc")
    f = madd.Diagram.table(x, [-2, 0, Fraction(1, 2)])
    results = (f < 0, f <= 0, f > 0, f >= 0, f.eq(0), f.ne(0), f ^ 1, abs(f))
    tables = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [0, 1, 0], [1, 0, 1], [0, 1, 0], [2, 0, 0.5]]
    assert [each.to_numpy(x).tolist() for each in results] == tables
    with pytest.raises(madd.InputError, match="associative"):
        f.eliminate("-", x)


def test_an_abr_of_many_steps_has_a_short_repr_and_its_relations():
    kb, manager = madd.KnowledgeBase(), madd.Manager()
    bits = manager.variables(*(f"b{i}" for i in range(40)))
    chain = summed = kb.apply("+", bits[0], bits[0])
    for bit in bits:
        summed = kb.eliminate("+", summed, bit)
    for _ in range(1100):
        chain = kb.apply("*", bits[0], chain)
    assert len(repr(summed)) < 1000 and len(repr(chain)) < 2000
    assert chain.relations([0])[0].count("*") == 1100


def test_an_abr_can_be_sent_to_another_process():
    shape = madd.Diagram.indicator(madd.Variable("p")).shape
    abr = pickle.loads(pickle.dumps(madd.KnowledgeBase().apply("+", shape, shape)))
    assert abr([1, 2], [10, 20]).tolist() == [11, 22]


def test_an_operator_on_many_exact_values_obeys_the_limits():
    many = madd.Diagram.table(madd.Variable("x", range(70_000)), range(70_000))
    for work in (lambda: many + many, lambda: many.map(abs), many.simplify):
        with pytest.raises(madd.TimeLimit), madd.limits(seconds=0):
            work()
