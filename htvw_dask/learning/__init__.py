"""Concept classifiers, their cross-validation and their measures. Arrays in, arrays out."""
