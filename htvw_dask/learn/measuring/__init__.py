"""Measure a concept by a random sample: what is drawn, and what its answers show."""
