"""Machine code in this process: compiled from LLVM's language, or loaded from what numba has compiled before."""

import ctypes
from functools import cache
from typing import Any

from madd.runtime import address_space, limits
from madd.runtime.clock import setting_up
from madd.runtime.worker_thread import WorkerThread

_DOING = "generating machine code"
_LLVM_BYTES, _BYTES_PER_CHARACTER = 60 * limits.MEGABYTE, 40


class MachineCode:
    """The `address` of one function of a module, valid for as long as this object lives.

    The code is not optimised: that would take longer than running it on millions of states.
    """

    def __init__(self, module: str, function: str) -> None:
        limits.reserve(_BYTES_PER_CHARACTER * len(module), _DOING)
        self._engine = WorkerThread(_DOING).run(lambda: loaded(module))
        self.address: int = self._engine.get_function_address(function)


def extracted(text: str, function: str) -> tuple[bytes, bool]:
    """Object code for one function of a module, and whether every process has the symbols that it needs."""
    llvm, machine = _llvm(), _machine(optimised=True)
    module = llvm.parse_assembly(text)
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != function:
            each.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    for _ in range(2):  # Constant arguments make calls idle, and without those more arguments are constant.
        passes.add_global_dead_code_eliminate_pass()
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
        passes.add_post_order_function_attributes_pass()
        passes.add_instruction_combine_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    return machine.emit_object(module), all(map(_is_at_hand, needed))


def _is_at_hand(symbol: str) -> bool:
    """Whether any process has it: it is an instruction, or part of the C library."""
    if symbol.startswith(("llvm.", "Py", "_Py")):
        return symbol.startswith("llvm.") and not symbol.startswith("llvm.powi")  # which calls libgcc
    return hasattr(ctypes.pythonapi, symbol)


def has_room() -> bool:
    """Whether LLVM is loaded, or would fit within the limits on memory."""
    if _llvm.cache_info().currsize:
        return True
    return limits.bytes_left() >= _LLVM_BYTES and address_space.has_room_for("llvmlite")


@cache
def processor() -> tuple[str, str, str]:
    """The platform, the processor's name and its features, to which optimised code is fitted."""
    llvm = _llvm()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _machine(optimised: bool) -> Any:
    triple, name, features = processor()
    options = {"opt": 3, "cpu": name, "features": features} if optimised else {"opt": 0}
    return _llvm().Target.from_triple(triple).create_target_machine(jit=True, **options)


def loaded(module: str = "", code: bytes = b"") -> Any:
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
