"""The backend protocol on a Dask cluster. Only `session` and `partitions` import Dask."""
