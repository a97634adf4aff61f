"""Learn: from the index and its labels to classifiers, in the stage train. step.py runs it."""
