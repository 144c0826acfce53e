"""Planning under uncertainty on algebraic decision diagrams."""

import lazy_loader

from madd.runtime.interrupts import guarding_ctrl_c

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = guarding_ctrl_c()(__getattr__)
