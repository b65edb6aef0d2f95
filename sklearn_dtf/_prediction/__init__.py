"""Running a fitted model over tiles, batches and Dask arrays."""
