"""SPUDD files, in the old dialect, the many-valued one and the competitions'."""

from madd.formats.spudd.reader import read

__all__ = ["read"]
