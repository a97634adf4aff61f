"""A corpus in shards: WebDataset's tars, and Parquet files with the pictures in their cells."""
