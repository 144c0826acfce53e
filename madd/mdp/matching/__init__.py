"""Whether two models are one up to names and order: their graphs, the search for a mapping, and its proof."""

from madd.mdp.matching.aligning import align, fingerprint

__all__ = ["align", "fingerprint"]
