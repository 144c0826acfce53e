"""Benchmarks: `python -m benchmarks [SUITE ...]`. Suites that read other people's models need MADD_SHARED."""
