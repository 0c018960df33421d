"""Work that grows with the rows: Numba in `cpu/`, its CUDA twin in `cuda/`."""
