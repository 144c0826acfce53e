"""Whether two models are one up to names and order: their graphs, the search for a mapping, and its proof."""
