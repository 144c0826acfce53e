import contextlib
import copy
import gc
import pickle
import random
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import madd
from madd import InputError, LimitReached, MaddError, Manager, MemoryLimit, TimeLimit
from madd.base import cudd
from madd.base.guards import MAX_BITS
from tests.base.support import far_apart, leaked_nodes
from tests.support import ctrl_c


@contextlib.contextmanager
def alarm(seconds, handler):
    """Run a signal handler after so much processor time, wherever the process then is."""
    previous = signal.signal(signal.SIGVTALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def work(m, a, b, turn):
    """One of the kinds of operation, on operands that no cache has seen."""
    f = a + b * (1 + turn)
    names = list(m.order)
    match turn % 9:
        case 0:
            return f * a - b
        case 1:
            return (0 - f) / (a + 1)
        case 2:
            return f.sum_out(*names[::3])
        case 3:
            return f.rename(dict(zip(names, reversed(names))))
        case 4:
            return f.map(lambda value: value // 3)
        case 5:
            return (f > 1000).ite(f, a).max_out(*names[-3:])
        case 6:
            return f.compose({names[-1]: a > b}).restrict({names[-2]: True})
        case 7:
            return m.reorder() if turn % 2 else m.reorder(names[::-1])
    return [m.variable(names[0]) * i + i for i in range(300)]


@pytest.mark.parametrize(
    ("stop", "error"), [(madd.limits, TimeLimit), (ctrl_c, KeyboardInterrupt)], ids=["time", "ctrl-c"]
)
def test_stops_at_random_points_leave_the_manager_right_and_leak_nothing(stop, error):
    m, chance = Manager(), random.Random(0)
    a, b = far_apart(m, 6)
    for turn in range(90):
        with pytest.raises(error), stop(chance.uniform(0, 0.02)):
            for again in range(turn, 10**6, 9):
                work(m, a, b, again)
        assert (a + b * (1 + turn)).sum_out(*m.order) == 2**11 * (1365 + 2730 * (1 + turn))
    del a, b
    assert leaked_nodes(m) == 0


@pytest.mark.parametrize(
    ("stop", "error"),
    [
        (lambda: madd.limits(seconds=0.05), TimeLimit),
        (lambda: madd.limits(megabytes=20), MemoryLimit),
        (lambda: ctrl_c(0.05), KeyboardInterrupt),
    ],
    ids=["time", "memory", "ctrl-c"],
)
def test_one_operation_with_millions_of_leaves_is_stopped(stop, error):
    m = Manager()
    a, b = far_apart(m, 13)
    with pytest.raises(error), stop():
        a + b
    assert (a + a).max() == 2 * a.max()
    del a, b
    assert leaked_nodes(m) == 0


def test_the_leak_check_sees_a_live_diagram():
    m = Manager()
    f = m.variable("p") + 2
    assert leaked_nodes(m) == 3
    del f


def test_a_signal_handler_cannot_enter_cudd_in_the_middle_of_an_operation():
    m = Manager()
    a, b = far_apart(m, 13)
    with pytest.raises(MaddError, match="signal handler"), alarm(0.05, lambda *_: a * 2):
        a + b


def test_threads_share_a_manager():
    m = Manager()
    a, b = far_apart(m, 4)

    def total(turn):
        work(m, a, b, turn)
        return float((a * turn + b).sum_out(*m.order))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(90))) == [2**7 * (85 * turn + 170) for turn in range(90)]
    a = b = None
    assert leaked_nodes(m) == 0


def test_a_dropped_manager_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        f = Manager().variable("x", "abc").eq("a").sum_out("x")
        engine = weakref.ref(f.manager._engine)
        assert f == 1
        del f
        assert engine() is None
    finally:
        gc.enable()


def test_a_finaliser_in_a_cycle_can_still_use_its_diagrams():
    totals = []

    class Cycle:
        def __init__(self, f):
            self.f, self.itself = f, self

        def __del__(self):
            totals.append(float((self.f * 2).sum_out("n")))

    Cycle(Manager().variable("n", range(5)) + 1)
    gc.collect()
    assert totals == [30]


def test_an_operation_that_outgrows_the_cache_finishes():
    a, b = far_apart(Manager(), 70, lambda i: 1 + i // 2 % 2)
    with madd.limits(seconds=20):
        assert a.maximum(b).max() == 105


def test_the_deepest_diagram_fits_the_stack_and_a_small_stack_is_refused():
    m = Manager()
    bits = m.variables(*map(str, range(MAX_BITS)))
    f = m.constant(1)
    for bit in reversed(bits):
        f = bit.ite(f, 0.5)
    g = f.rename({bits[-1]: bits[0]}).compose({bits[0]: f.eq(1)}) + f
    assert (g.max(), f.size, f.split()[0].bind([1, 0.5])) == (2, MAX_BITS + 2, f)
    assert f.eq(1).sum_out(*bits) == 1
    with pytest.raises(InputError, match="at most 16,000"):
        m.variable("one more")
    previous = threading.stack_size(2**18)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: far_apart(Manager(), 3)[0].max()).result() == 21
            with pytest.raises(LimitReached, match="stack"):
                pool.submit(lambda: f * 3).result()
    finally:
        threading.stack_size(previous)


def test_copies_share_their_node_and_pickling_is_refused():
    p = Manager().variable("p")
    assert copy.copy(p) == copy.deepcopy(p) == p
    with pytest.raises(TypeError, match="split"):
        pickle.dumps(p + 1)


@pytest.mark.parametrize("module", [None, "libm.so.6"])
def test_a_dd_without_cudd_is_explained(monkeypatch, module):
    monkeypatch.setattr(cudd, "compiled_module", lambda: module)
    monkeypatch.setattr(cudd, "library", cudd.library.__wrapped__)
    with pytest.raises(MaddError, match=r"pip install .* Linux x86-64"):
        Manager()
