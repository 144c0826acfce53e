"""Finding conformant probabilistic plans."""
