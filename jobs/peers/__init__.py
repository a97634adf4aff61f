"""Other implementations that tests and benchmarks run beside ours."""
