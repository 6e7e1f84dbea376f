"""The models that the benchmarks time. The tests use them too."""
