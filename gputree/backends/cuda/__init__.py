"""The CUDA backend. Nothing outside this package imports CuPy."""
