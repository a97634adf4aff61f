"""The parts of jobs/benchmark.py. Each yields the rows of its table."""
