"""Whether models are one problem in disguise, how near they are if not, and what carries over."""

from madd.similarity.comparison import Comparison, compare
from madd.similarity.many import Similarities, compare_all, nearest
from madd.similarity.minimizing import Homomorphism, minimize
from madd.similarity.symmetry import Symmetries, symmetries
from madd.similarity.transfer import Transfer

__all__ = [
    "Comparison",
    "Homomorphism",
    "Similarities",
    "Symmetries",
    "Transfer",
    "compare",
    "compare_all",
    "minimize",
    "nearest",
    "symmetries",
]
