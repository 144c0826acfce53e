from .deciding.validity import Decision, Entailment, Witness, decide, entails
from .loading import bundled, load
from .model import Model
from .planning.planner import plan
from .planning.result import PlanResult
from .proofs.derivations import ProofResult, check_proof, read_proof
from .proofs.schemas import SCHEMAS
from .proving.prover import ProofSearch, prove
from .semantics.belief import Belief
from .semantics.reports import Explanation, PlanTable, Trace, Verification
from .syntax.build import B, K, all_of, any_of, atoms, box, diamond, surely
from .syntax.formula import FALSE, TRUE, Formula
from .syntax.normal_form import is_reduced, reduce
from .syntax.parser import parse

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
    "ProofSearch",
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
    "prove",
    "read_proof",
    "reduce",
    "surely",
]
