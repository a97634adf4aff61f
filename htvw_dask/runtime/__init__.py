"""What every step runs on: settings, storage and Dask. It knows nothing of photos' meaning."""
