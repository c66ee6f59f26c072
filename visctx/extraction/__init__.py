"""From samples and extractors to cached features, on threads, a GPU or a Dask cluster."""
