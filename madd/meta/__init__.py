"""Operators on structures: expand, simplify, abstract results and the knowledge base."""
