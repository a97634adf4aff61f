"""The mathematics: arrays in, arrays out, without Dask, Zarr, settings or files."""
