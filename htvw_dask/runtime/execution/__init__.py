"""Runs tasks here or on Dask workers, through the loss of workers. It knows nothing of the methods."""
