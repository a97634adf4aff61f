"""Vector instructions for the numba kernels, and float16."""
