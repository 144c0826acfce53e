"""Figures of diagrams, models, solutions and beliefs. Once it is imported, a notebook shows them unasked."""

import lazy_loader

from madd.runtime.interrupts import guarding_ctrl_c
from viz import notebook

# The names in __init__.pyi load on first use, so that importing this package does not import matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = guarding_ctrl_c()(__getattr__)

notebook.register()
