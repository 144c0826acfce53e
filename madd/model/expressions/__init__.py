"""The ground expression language that readers and the builder write, and its translation to diagrams.

`values` and `functions` define each operator on exact values. `translator` applies those definitions to diagrams,
`ranges` bounds their results, and `tape` computes them in floats, for models that have no diagrams.
"""
