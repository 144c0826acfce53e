import contextlib
import copy
import ctypes
import gc
import itertools
import math
import multiprocessing
import pickle
import random
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import madd
from madd import InputError, LimitReached, MaddError, Manager, MemoryLimit, TimeLimit
from madd.base.cudd import guards, library
from madd.base.cudd.guards import MAX_BITS
from madd.runtime import worker_thread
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


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Managers as they are, and ones that count as large from the start, where all work is done in a worker thread."""
    if request.param == "large":
        start = guards.Poll.__init__
        monkeypatch.setattr(guards, "LARGE", 0)
        monkeypatch.setattr(guards, "_BRIEF", 1)
        monkeypatch.setattr(guards.Poll, "__init__", lambda *a: start(*a) or setattr(a[0], "is_large", True))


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
def test_stops_at_random_points_leave_the_manager_right_and_leak_nothing(stop, error, any_size):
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
def test_one_operation_with_millions_of_leaves_is_stopped(stop, error, any_size):
    m = Manager()
    a, b = far_apart(m, 13)
    with pytest.raises(error), stop():
        a + b
    assert (a + a).max() == 2 * a.max()
    del a, b
    assert leaked_nodes(m) == 0


def test_a_subtraction_that_negates_its_operand_stops_at_once():
    m = Manager()
    a, b = far_apart(m, 9)
    f, fields = a + b, m._encoding.fields
    before = fields.memory
    with pytest.raises(MemoryLimit), madd.limits(megabytes=0):
        0 - f
    assert fields.memory - before < 2**21
    assert (0 - f).min() == 1 - 2**18


def test_dropped_diagrams_make_room_before_the_memory_limit_is_reached():
    m = Manager()
    a, b = far_apart(m, 8)
    a + b
    with madd.limits(megabytes=2):
        for factor in (3, 5, 7):
            assert (a * factor + b * factor)(dict.fromkeys(m.order, True)) == factor * (2**16 - 1)


def test_an_operation_goes_on_as_a_worker_when_the_manager_grows_large(monkeypatch):
    monkeypatch.setattr(guards, "LARGE", 24 * 2**20)
    m = Manager()
    a, b = far_apart(m, 9)
    f = a + b
    assert m._encoding.poll.worker and (f.size, f.max()) == (2**19 - 1, 2**18 - 1)
    del a, b, f
    assert leaked_nodes(m) == 0


@contextlib.contextmanager
def stuck_in_cudd(m, monkeypatch):
    """Until the block ends, a sift stays in a step of CUDD's that has no polls."""
    engine, entered, free = m._encoding, threading.Event(), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(engine.cudd, "cuddGarbageCollect", lambda *_: (entered.set(), free.wait(20)))
        try:
            yield entered
        finally:
            free.set()


@pytest.mark.parametrize(
    ("stop", "error"), [(madd.limits, TimeLimit), (ctrl_c, KeyboardInterrupt)], ids=["time", "ctrl-c"]
)
def test_a_stop_does_not_wait_for_cudd_but_the_next_operation_does(stop, error, monkeypatch):
    m = Manager()
    a, b = far_apart(m, 3)
    with stuck_in_cudd(m, monkeypatch):
        for use in (m.reorder, lambda: a + b, lambda: m.order, a.split):
            with pytest.raises(error), stop(0.05):
                use()
            assert m._encoding.poll.worker.is_running
    assert (a + b).max() == 63


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_of_a_fork_uses_idle_managers_and_refuses_one_that_a_thread_was_in(monkeypatch):
    idle, busy = Manager().variable("p"), Manager().variable("p")

    def child():
        assert (idle + 1).max() == 2
        with pytest.raises(MaddError, match="forked"):
            busy + 1

    with ThreadPoolExecutor(1) as pool, stuck_in_cudd(busy.manager, monkeypatch) as entered:
        pool.submit(busy.manager.reorder)
        entered.wait()
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(10)
    assert process.exitcode == 0 and (busy + 1).max() == 2


def test_a_reordering_that_does_not_fit_stops_with_every_variable_whole():
    m = Manager()
    xs, ys = zip(*[(m.variable(f"x{i}", range(3)), m.variable(f"y{i}", range(3))) for i in range(12)])
    same = math.prod(x.eq(y) for x, y in zip(xs, ys))
    with pytest.raises(MemoryLimit), madd.limits(megabytes=1):
        m.reorder(xs)
    engine = m._encoding
    assert all(engine.level(bit) + 1 == engine.level(bit + 1) for bit in range(0, len(engine.bits), 2))
    assert m.order[:3] == ("x0", "x1", "x2")
    m.reorder(itertools.chain(*zip(xs, ys)))
    assert same == math.prod(x.eq(y) for x, y in zip(xs, ys)) and same.sum_out(*m.order) == 3**12


CRAMPED = """
import resource, madd, psutil
from tests.base.support import far_apart
m = madd.Manager()
a, b = far_apart(m, 9)
f, kept = a + b, []
room = psutil.Process().memory_info().vms + 8 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (room, room))
for use in (f.max, f.split, lambda: m.reorder(m.order[::-1]), lambda: kept.extend(iter(madd.Manager, 0))):
    try:
        use()
    except madd.MemoryLimit:
        print("refused")
"""


def test_cudd_is_not_left_to_end_the_process_when_it_cannot_allocate():
    done = subprocess.run([sys.executable, "-c", CRAMPED], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "refused\n" * 4, "")


def test_the_cache_grows_only_where_the_memory_limit_has_room(monkeypatch):
    slots = []
    for room in (2**30, 2**22):
        m = Manager()
        monkeypatch.setattr(madd.runtime.limits, "bytes_left", lambda room=room: room)
        a, b = far_apart(m, 9)
        a + b
        slots.append(m._encoding.fields.cache_slots)
    assert slots[0] > slots[1] == 2**16


def test_the_fields_that_are_read_in_place_agree_with_the_routines_of_cudd():
    m = Manager()
    a, b = far_apart(m, 5)
    f, engine, cudd = a + b, m._encoding, ctypes.CDLL(library.compiled_module())

    def read(name, kind=ctypes.c_uint):
        routine = cudd[f"Cudd_Read{name}"]
        routine.restype = kind
        return routine(ctypes.c_void_p(engine.table))

    fields = engine.fields
    assert (fields.cache_slots, fields.slots, fields.nodes) == tuple(
        map(read, ("CacheSlots", "Slots", "Keys"))
    )
    assert fields.dead == read("Dead") > 0
    assert fields.hits == read("CacheHits", ctypes.c_double) and fields.min_hit == 30 / 70
    lookups, fields.misses = read("CacheLookUps", ctypes.c_double), fields.misses + 7
    assert read("CacheLookUps", ctypes.c_double) == lookups + 7
    assert 512 <= fields.levels[9].nodes < fields.nodes and f.size == 2047


def test_a_worker_works_under_the_limits_of_its_caller():
    with pytest.raises(MemoryLimit), madd.limits(megabytes=1):
        worker_thread.WorkerThread().run(lambda: madd.runtime.limits.reserve(2**24))


def test_the_leak_check_sees_a_live_diagram():
    m = Manager()
    f = m.variable("p") + 2
    assert leaked_nodes(m) == 3
    del f


def test_a_signal_handler_cannot_enter_cudd_in_the_middle_of_an_operation(any_size):
    m = Manager()
    a, b = far_apart(m, 13)
    with pytest.raises(MaddError, match="signal handler"), alarm(0.05, lambda *_: a * 2):
        a + b


def test_threads_share_a_manager(any_size):
    m = Manager()
    a, b = far_apart(m, 4)

    def total(turn):
        work(m, a, b, turn)
        return float((a * turn + b).sum_out(*m.order))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(90))) == [2**7 * (85 * turn + 170) for turn in range(90)]
    a = b = None
    assert leaked_nodes(m) == 0


def test_a_dropped_manager_is_freed_without_the_cycle_collector(any_size):
    gc.disable()
    try:
        f = Manager().variable("x", "abc").eq("a").sum_out("x")
        engine = weakref.ref(f._encoding)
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


def test_no_finaliser_runs_in_a_worker_where_it_would_wait_for_the_caller(monkeypatch):
    m, totals = Manager(), []
    p, _ = m.variables("p", "q")

    class Cycle:
        def __del__(self):
            totals.append((p * 2).max())

    def litter(*_):
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        return len([[] for _ in range(20_000)])

    with monkeypatch.context() as patch, madd.limits(seconds=5):
        patch.setattr(m._encoding.cudd, "cuddGarbageCollect", litter)
        m.reorder()
    gc.collect()
    assert totals == [2]


def test_an_operation_that_outgrows_the_cache_finishes():
    a, b = far_apart(Manager(), 70, lambda i: 1 + i // 2 % 2)
    with madd.limits(seconds=20):
        assert a.maximum(b).max() == 105


def test_the_deepest_diagram_fits_the_stack_and_a_small_stack_is_refused(any_size):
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
    monkeypatch.setattr(library, "compiled_module", lambda: module)
    monkeypatch.setattr(library, "library", library.library.__wrapped__)
    with pytest.raises(MaddError, match=r"pip install .* Linux x86-64"):
        Manager()
