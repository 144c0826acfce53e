"""The factored model and its solvers."""
