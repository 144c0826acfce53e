"""The only calls into z3, within the time and memory limits and open to Ctrl-C.

z3's objects live and die in other threads. That leaves the caller's free to watch the limits, and keeps
Ctrl-C out of their finalisers, where Python would drop it.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from threading import Event, Thread
from typing import Any

from gmpy2 import mpq

from madd.meta.numbers import Number
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import LimitReached, MemoryLimit

Solution = dict[str, Number]

_DOING = "solving constraints"
_POLL = 0.005  # seconds
_PATIENCE = 0.15  # seconds; on very long numbers z3 is slower to stop, and is left to do so unattended
_BATCH = 2000  # lines; z3's parser cannot be interrupted
_GROWTH = 0.25  # the share of its memory that z3 may add at once, as a table doubles
_NO_BOUND = 2**32 - 1
# z3's defaults, in place of what the user may have set globally for other work.
_SETTINGS = {
    "timeout": 0,
    "rlimit": 0,
    "max_conflicts": _NO_BOUND,
    "restart.max": _NO_BOUND,
    "arith.solver": 6,
}


def solve(lines: Sequence[str], assumed: Sequence[str]) -> Solution | list[int]:
    """The symbols' values in a solution of an SMT-LIB script, where truth is 1 and those left out may be 0.

    If there is none in which the `assumed` symbols are true, the places of a minimal set that rules it out.
    """
    limits.check(_DOING)
    with setting_up():
        import z3
    run, others = _Run(z3, lines, assumed), z3.Z3_get_estimated_alloc_size()
    try:
        Thread(target=run.supervise, daemon=True).start()
        while not run.ended.wait(_POLL):
            limits.reserve(_GROWTH * (z3.Z3_get_estimated_alloc_size() - others), _DOING)
    finally:
        run.is_wanted = False
        run.ended.wait(_PATIENCE)
    if run.error:
        raise run.error
    return run.found


class _Run:
    """One script in a context of its own. Once it has `ended`, z3 has freed its memory."""

    def __init__(self, z3: Any, lines: Sequence[str], assumed: Sequence[str]) -> None:
        self._z3, self._lines, self._assumed = z3, lines, assumed
        self.is_wanted, self.ended = True, Event()
        self.found: Solution | list[int] = []
        self.error: Exception | None = None

    def supervise(self) -> None:
        try:
            context = self._z3.Context(model=True, proof=False, rlimit=0)
            worker = Thread(target=self._work, args=[context], daemon=True)
            worker.start()
            while worker.is_alive():
                if not self.is_wanted:  # again and again, as a search forgets what came before its start
                    with suppress(self._z3.Z3Exception):  # which would be the worker's last error
                        context.interrupt()
                worker.join(_POLL)
            del context
        except Exception as error:
            self.error = error
        finally:
            self.ended.set()

    def _work(self, context: Any) -> None:
        try:
            self.found = self._solve(context)
        except self._z3.Z3Exception as error:
            self.error = _gave_up(os.fsdecode(error.value))
        except Exception as error:
            self.error = error.with_traceback(None)  # whose frames hold z3's objects

    def _solve(self, context: Any) -> Solution | list[int]:
        z3, solver = self._z3, self._z3.SimpleSolver(context)
        solver.set(ctrl_c=False, **_SETTINGS)
        for start in range(0, len(self._lines), _BATCH):
            self._go_on()
            solver.from_string("\n".join(self._lines[start : start + _BATCH]))
        symbols = [z3.Bool(name, context) for name in self._assumed]
        places = {symbol.get_id(): place for place, symbol in enumerate(symbols)}

        def core(chosen: Sequence[int]) -> list[int] | None:
            self._go_on()
            # `check` would be slow to convert them.
            array = (z3.Ast * len(chosen))(*(symbols[i].ast for i in chosen))
            verdict = z3.Z3_solver_check_assumptions(context.ref(), solver.solver, len(chosen), array)
            if verdict == z3.Z3_L_UNDEF:
                raise _gave_up(solver.reason_unknown())
            if verdict == z3.Z3_L_TRUE:
                return None
            return sorted(places[symbol.get_id()] for symbol in solver.unsat_core())

        if (left := core(range(len(symbols)))) is not None:
            kept: list[int] = []
            while left:  # the last one stays only if all before it cannot take its place
                last = left.pop()
                if (other := core([*range(last), *kept])) is None:
                    kept.insert(0, last)
                else:
                    left = [place for place in other if place < last]
            return kept
        model, values = solver.model(), {}
        for symbol in model:
            self._go_on()
            value = model[symbol]  # linear constraints have rational solutions
            values[symbol.name()] = mpq(z3.is_true(value) if z3.is_bool(value) else value.as_string())
        return values

    def _go_on(self) -> None:
        if not self.is_wanted:
            raise _gave_up("no longer wanted")


def _gave_up(reason: str) -> LimitReached:
    return (MemoryLimit if "mem" in reason else LimitReached)(f"z3 gave up: {reason}")
