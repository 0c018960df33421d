"""The backend protocol on a Dask cluster."""
