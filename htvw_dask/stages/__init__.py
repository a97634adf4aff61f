"""The stages of a run. Each reads the store, calls the methods on the workers, and writes the store."""
