"""The parts of benchmark.py. Each takes `quick` and yields lines to print."""
