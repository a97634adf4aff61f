"""Annotate: scores and decisions for every photo, and the saved model."""
