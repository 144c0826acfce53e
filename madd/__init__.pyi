from .base.add import ADD
from .base.manager import Manager
from .base.structure import MADD, MMADD
from .base.variables import Variable
from .formats.load import load
from .formats.rddl.agent import Agent
from .formats.save import save
from .mdp.building.arrays import from_arrays
from .mdp.building.builder import Builder
from .mdp.building.terms import apply, where
from .mdp.building.toy_text import from_gymnasium
from .mdp.classes.results import Sensitivities, Sweep
from .mdp.classes.slots import open_slots
from .mdp.classes.sweeping import sensitivities, sweep
from .mdp.model import MDP, Action
from .mdp.policies.evaluation import Evaluation, evaluate
from .mdp.policies.policy import Policy, ValueFunction
from .mdp.policies.simulation import Simulation, simulate
from .mdp.solution import Solution
from .mdp.solver import solve
from .meta.abr import ABR
from .meta.diagram import Diagram
from .meta.knowledge import KnowledgeBase, KnowledgeBaseWarning
from .meta.recurring import recurring
from .runtime.errors import InputError, LimitReached, MaddError, MemoryLimit, TimeLimit, UndefinedValue
from .runtime.limits import limits
from .similarity import (
    Comparison,
    Homomorphism,
    Similarities,
    Symmetries,
    Transfer,
    compare,
    compare_all,
    minimize,
    nearest,
    symmetries,
)

__version__: str

__all__ = [
    "ABR",
    "ADD",
    "MADD",
    "MDP",
    "MMADD",
    "Action",
    "Agent",
    "Builder",
    "Comparison",
    "Diagram",
    "Evaluation",
    "Homomorphism",
    "InputError",
    "KnowledgeBase",
    "KnowledgeBaseWarning",
    "LimitReached",
    "MaddError",
    "Manager",
    "MemoryLimit",
    "Policy",
    "Sensitivities",
    "Similarities",
    "Simulation",
    "Solution",
    "Sweep",
    "Symmetries",
    "TimeLimit",
    "Transfer",
    "UndefinedValue",
    "ValueFunction",
    "Variable",
    "apply",
    "compare",
    "compare_all",
    "evaluate",
    "from_arrays",
    "from_gymnasium",
    "limits",
    "load",
    "minimize",
    "nearest",
    "open_slots",
    "recurring",
    "save",
    "sensitivities",
    "simulate",
    "solve",
    "sweep",
    "symmetries",
    "where",
]
