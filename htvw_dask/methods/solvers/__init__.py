"""Linear classifiers and regressions, and the weights of their kernels."""
