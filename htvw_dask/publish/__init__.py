"""Publish: from classifiers to tables, the model and the report, in the stage annotate. step.py runs it."""
