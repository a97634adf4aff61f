"""Index: from a collection to vectors and graphs, in the stages catalog to embed. step.py runs them."""
