"""Random tables to compare ADDs with, and CUDD's own checks of a manager."""

import ctypes
import gc

import numpy as np
from hypothesis import strategies as st

from madd import Manager
from madd.base.cudd import library

DOMAINS = {
    "p": (False, True),
    "x": ("r", "g", "b"),
    "q": (False, True),
    "n": (1, 2, 4, 8, 9),
    "one": ("only",),
}
NAMES = list(DOMAINS)
SIZES = tuple(map(len, DOMAINS.values()))
FINITE = [0.0, 1.0, -1.0, 2.0, 0.5, -3.0]
EXTREME = [0.0, 1.0, -2.0, np.inf, -np.inf, 1e308, -1e308, 5e-324]

orders = st.permutations(NAMES)


def manager(order=NAMES):
    made = Manager()
    for name in order:
        made.variable(name, DOMAINS[name])
    return made


@st.composite
def tables(draw, pool=FINITE):
    """A table over all the variables that ignores some of them and repeats its values."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    values = random.choice(pool, random.integers(1, 5), replace=False)
    return np.broadcast_to(random.choice(values, [n if random.random() < 0.7 else 1 for n in SIZES]), SIZES)


def assert_is(f, table):
    """The ADD has these values, and is the one canonical diagram that does."""
    assert np.array_equal(f.to_numpy(*NAMES), np.broadcast_to(table, SIZES))
    assert f == f.manager.from_numpy(np.broadcast_to(table, SIZES), *NAMES)


def far_apart(made, count, weight=lambda i: 2.0**i):
    """Two small sums over interleaved variables, any combination of which has 2**(2 * count) leaves."""
    bits = made.variables(*(f"b{i}" for i in range(2 * count)))
    return [sum(bits[i] * weight(i) for i in reversed(range(side, 2 * count, 2))) for side in (0, 1)]


def leaked_nodes(made):
    """The nodes that are still referenced once all ADDs are gone. It leaves the manager unusable."""
    engine, cudd = made._encoding, ctypes.CDLL(library.compiled_module())
    gc.collect()
    with engine.lock:
        engine.in_worker(lambda: None)
        assert cudd.Cudd_DebugCheck(ctypes.c_void_p(engine.table)) == 0
        engine.variables.clear()
        engine.owners.clear()
        engine.zero = engine.one = None
        engine.released.extend(engine.bits)
        engine.in_worker(lambda: None)
    return cudd.Cudd_CheckZeroRef(ctypes.c_void_p(engine.table))
