import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import cpp
import madd
from madd.runtime import kernels
from madd.runtime.clock import setting_up
from madd.runtime.interrupts import guarding_ctrl_c
from tests.robustness.work import answer, pigeons, plane, ring
from tests.support import ctrl_c

SPAWN = multiprocessing.get_context("spawn")


def simulating():
    model = ring(3, 1000)
    return partial(madd.simulate, model, madd.solve(model).policy, episodes=10**6)


LONG = {
    "explore": lambda: partial(madd.solve, ring(22)),
    "iterate": lambda: partial(madd.solve, ring(3, 10**9)),
    "cudd": lambda: partial(madd.solve, ring(22), method="first-order"),
    "eliminate": lambda: partial(madd.solve, plane(400)),
    "sweep": lambda: partial(madd.sweep, ring(8), {"fail": np.linspace(0.1, 0.2, 10**5)}),
    "simulate": simulating,
    "decide": lambda: partial(cpp.decide, pigeons(12)),
    "z3": lambda: partial(cpp.check_proof, f"1. ~({pigeons(14)}) by TAUT"),
}


@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_ends_long_work_and_later_answers_are_right(name):
    expected, job = answer(0), LONG[name]()
    with pytest.raises(KeyboardInterrupt), ctrl_c(0.2), guarding_ctrl_c():  # Python drops one in a finaliser
        job()
    assert answer(0) == expected


def test_ctrl_c_is_heard_while_a_kernel_hands_over_its_results(monkeypatch):
    monkeypatch.setattr(kernels, "PATIENCE", 0)
    halves = (
        sum(madd.Diagram.table(madd.Variable(f"x{i}", number=i), [0, 2**i]) for i in range(k, 13, 2))
        for k in (0, 1)
    )
    f, g = (each.shape for each in halves)  # too small a product for the kernel to poll
    madd.KnowledgeBase().apply("+", f, g)
    for _ in range(20):
        with pytest.raises(KeyboardInterrupt), ctrl_c(0.01):
            for _ in range(10_000):
                madd.KnowledgeBase().apply("+", f, g)


def test_ctrl_c_waits_for_the_end_of_an_import(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nwhole = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out deaf to it
    with pytest.raises(KeyboardInterrupt), setting_up():
        import_module("fragile")
    assert sys.modules.pop("fragile").whole


def test_ctrl_c_that_lands_in_a_finaliser_is_not_lost():
    class Fleeting:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), guarding_ctrl_c():
        Fleeting()
        madd.solve(ring(3, 10**9))


def test_a_memory_limit_with_no_room_for_numba_leaves_kernels_interpreted():
    script = """
import sys, madd
from madd.runtime import kernels

kernels.PATIENCE = 0
x, y = (madd.Diagram.indicator(madd.Variable(name)) for name in "xy")
with madd.limits(megabytes=40):
    print((x * y).size, "numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "4 False\n"


LOOPS = """
import signal, sys, threading, numpy as np
from madd.runtime import kernels

@kernels.Loop
def total(numbers, options):
    numbers[0, 1] = options[0]
    return numbers[1, 0] + STEP, options[1], options[2] / 2

def interrupted(self, definitions):
    BaseContext.insert_func_defn = install
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    install(self, definitions)

STEP, kernels.PATIENCE, numbers = int(sys.argv[1]), 0, np.arange(6).reshape(3, 2).T
if sys.argv[2:]:
    from numba.core.base import BaseContext
    signal.signal(signal.SIGINT, signal.default_int_handler)
    install, BaseContext.insert_func_defn = BaseContext.insert_func_defn, interrupted
    try:
        total(1, numbers, (0, True, 0.5))
    except KeyboardInterrupt:
        print("interrupted", end=" ")
print(total(1, numbers, (np.int64(-7), True, 0.5)), numbers[0, 1], "numba" in sys.modules)
"""


def test_a_loop_survives_ctrl_c_while_numba_loads_and_is_then_stored_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (script := tmp_path / "loops.py").write_text(LOOPS)

    def printed(*arguments):
        return subprocess.check_output([sys.executable, script, *arguments], text=True)

    assert printed("10", "interrupt") == "interrupted (11, True, 0.25) -7 True\n"
    assert printed("10") == "(11, True, 0.25) -7 False\n"
    [stored] = tmp_path.glob("__pycache__/*.loop")
    stored.write_bytes(stored.read_bytes()[:-100])
    assert printed("10") == "(11, True, 0.25) -7 True\n"
    assert printed("20") == "(21, True, 0.25) -7 True\n"


def test_a_loop_whose_file_changes_under_a_process_is_not_stored_as_the_new_one(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "new.py").write_text(LOOPS.replace("+ STEP", "+ STEP + 100"))
    upgrade = "import shutil; shutil.copy('new.py', __file__)\n"
    (tmp_path / "loops.py").write_text(LOOPS.replace("if sys.argv[2:]", upgrade + "if sys.argv[2:]"))
    printed = [subprocess.check_output([sys.executable, "loops.py", "10"], cwd=tmp_path) for _ in range(2)]
    assert [each.split(b",")[0] for each in printed] == [b"(11", b"(111"]


def test_threads_and_processes_give_the_answers_of_one():
    turns = range(6)
    expected = list(map(answer, turns))
    assert len(set(expected)) == len(turns)
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, SPAWN)):
        with pool:
            assert list(pool.map(answer, turns)) == expected


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=SPAWN)])
def test_ctrl_c_ends_the_tasks_that_workers_have_begun(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pool(1) as executor:
        executor.submit(ring, 2).result()
        with pytest.raises(KeyboardInterrupt), ctrl_c(0.5):
            madd.sweep(ring(3, 10**9), {"fail": [0.1, 0.2]}, executor=executor)
        assert executor.submit(abs, -1).result(timeout=60) == 1
    assert not list(tmp_path.glob("madd-*"))


def test_solving_again_and_again_leaves_nothing_behind():
    def blocks(turns):
        for turn in turns:
            madd.solve(ring(2, 3).bind({"fail": turn / 1000}))
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks(range(1, 50))
    assert blocks(range(50, 250)) - before < 200


def test_answers_do_not_depend_on_the_hash_seed():
    program = [sys.executable, "-c", "from tests.robustness.work import answer; print(answer(1))"]
    root, environment = Path(__file__).parents[2], os.environ | {"PYTHONHASHSEED": "1"}
    assert subprocess.check_output(program, cwd=root, env=environment, text=True).strip() == answer(1)


def test_a_path_serves_as_a_knowledge_base(tmp_path):
    assert [madd.solve(ring(3), kb=tmp_path / "kb").abr.computed for _ in range(2)] == [1, 0]
