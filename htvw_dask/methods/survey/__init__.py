"""Survey sampling: how many photos show a concept, from a random sample. It knows nothing of the learner."""
