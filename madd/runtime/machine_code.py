"""Machine code in this process: compiled from LLVM's language, or loaded from what numba has compiled before."""

import ctypes
import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.worker_thread import WorkerThread

_DOING = "generating machine code"
_LLVM_BYTES, _BYTES_PER_CHARACTER = 60 * limits.MEGABYTE, 40
# The letters that `struct` and `ctypes` have for LLVM's types.
_LETTERS = {"ptr": "P", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "float": "f", "double": "d"}
_C_TYPES = {letter: np.ctypeslib.as_ctypes_type(np.dtype(letter)) for letter in "bhiqfd"}


class MachineCode:
    """The `address` of one function of a module, valid for as long as this object lives.

    The code is not optimised: that would take longer than running it on millions of states.
    """

    def __init__(self, module: str, function: str) -> None:
        limits.reserve(_BYTES_PER_CHARACTER * len(module), _DOING)
        self._engine = WorkerThread(_DOING).run(lambda: _engine(module))
        self.address: int = self._engine.get_function_address(function)


def standalone(dispatcher: Any, arguments: tuple[Any, ...]) -> bytes:
    """A `NativeLoop`'s code, from a function that numba has just compiled for these arguments.

    It is empty if the function needs numba while it runs, which it does to allocate.
    """
    [signature], [text] = dispatcher.nopython_signatures, dispatcher.inspect_llvm().values()
    llvm, machine = _llvm(), _machine(optimised=True)
    # The caller holds every array, so references need no counting.
    module = llvm.parse_assembly(re.sub(r"(?m)^.*call void @NRT_(in|de)cref\(.*$", "", text))
    [loop, *others] = (each for each in module.functions if not each.is_declaration)
    loop.name = "loop"
    for each in (*others, *(each for each in module.global_variables if not each.is_declaration)):
        each.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))

    needed = (each.name for each in (*module.functions, *module.global_variables) if each.is_declaration)
    takes = "".join(_LETTERS.get(str(each.type), "!") for each in loop.arguments)
    kind = signature.return_type
    is_tuple = type(kind).__name__ in ("Tuple", "UniTuple") and len(kind) > 1
    results = [str(each) for each in (kind if is_tuple else [kind]) if str(each) != "none"]
    if (
        not all(map(_is_at_hand, needed))
        or "!" in takes
        or len(takes) > 1024  # for ctypes
        or len(takes) != 2 + len(list(_flattened(arguments)))
        or not all(each in np.sctypeDict for each in results)
    ):
        return b""
    gives = "".join(np.dtype(each).char for each in results)
    return f"{takes} {gives}\n".encode() + machine.emit_object(module)


def _is_at_hand(symbol: str) -> bool:
    """Whether any process has it: it is an instruction, or part of the C library."""
    if symbol.startswith(("llvm.", "Py", "_Py")):
        return symbol.startswith("llvm.") and not symbol.startswith("llvm.powi")  # which calls libgcc
    return hasattr(ctypes.pythonapi, symbol)


class NativeLoop:
    """A `standalone` function, called by numba's convention. A call releases the GIL."""

    def __init__(self, code: bytes) -> None:
        header, _, code = code.partition(b"\n")
        takes, gives = header.decode().split(" ")
        self._engine, self._result = _engine("", code), struct.Struct(gives)
        kind = ctypes.CFUNCTYPE(ctypes.c_int32, *(_C_TYPES.get(x, ctypes.c_void_p) for x in takes))
        self._function = kind(self._engine.get_function_address("loop"))

    def __call__(self, *arguments: Any) -> Any:
        result, error = (ctypes.c_int64 * (1 + len(self._result.format)))(), (ctypes.c_void_p * 1)()
        if self._function(result, error, *_flattened(arguments)) not in (0, -2):  # -2 stands for None
            raise RuntimeError("a compiled loop has failed")
        values = self._result.unpack_from(result)
        return values if values[1:] else values[0] if values else None


def _flattened(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """A tuple is passed as its items. An array is its two owners, which it can do without, and its extent."""
    for each in arguments:
        if type(each) is np.ndarray:
            yield from (None, None, each.size, each.itemsize, each.ctypes.data, *each.shape, *each.strides)
        elif isinstance(each, tuple):
            yield from _flattened(each)
        else:
            yield each.item() if isinstance(each, np.generic) else each


@cache
def processor() -> tuple[str, str, str]:
    """The platform, the processor's name and its features, to which optimised code is fitted."""
    llvm = _llvm()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine(optimised: bool) -> Any:
    triple, name, features = processor()
    options = {"opt": 3, "cpu": name, "features": features} if optimised else {"opt": 0}
    return _llvm().Target.from_triple(triple).create_target_machine(jit=True, **options)


def _engine(module: str, code: bytes = b"") -> Any:
    """What holds a module once it is compiled, and some object code."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(module), _machine(optimised=False))
    if code:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


@cache
def _llvm() -> Any:
    limits.reserve(_LLVM_BYTES, _DOING)
    with setting_up():
        from llvmlite import binding
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding
