from .belief import Belief
from .build import B, K, all_of, any_of, atoms, box, diamond, surely
from .bundle import bundled
from .deciding import Decision, Entailment, Witness, decide, entails
from .formula import FALSE, TRUE, Formula
from .loading import load
from .model import Model
from .normal_form import is_reduced, reduce
from .parser import parse
from .planning import PlanResult, plan
from .proofs import ProofResult, check_proof, read_proof
from .reports import Explanation, PlanTable, Trace, Verification
from .schemas import SCHEMAS

__all__ = [
    "FALSE",
    "SCHEMAS",
    "TRUE",
    "B",
    "Belief",
    "Decision",
    "Entailment",
    "Explanation",
    "Formula",
    "K",
    "Model",
    "PlanResult",
    "PlanTable",
    "ProofResult",
    "Trace",
    "Verification",
    "Witness",
    "all_of",
    "any_of",
    "atoms",
    "box",
    "bundled",
    "check_proof",
    "decide",
    "diamond",
    "entails",
    "is_reduced",
    "load",
    "parse",
    "plan",
    "read_proof",
    "reduce",
    "surely",
]
