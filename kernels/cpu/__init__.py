"""Numba kernels. The caller owns memory and threads, and has validated the input."""
